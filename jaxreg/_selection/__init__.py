"""Feature selection by least squares on subsets of the columns."""
