"""Proving the best subsets by bounds on training error."""
