"""Benchmarks. Run `python -m bench`."""
