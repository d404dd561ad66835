"""Least squares from the rows, for where cross-products lack the digits."""
