"""Scoring every subset."""
