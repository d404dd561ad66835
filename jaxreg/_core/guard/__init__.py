"""Whether cross-products have the digits for a problem."""
