"""Ridge and the LASSO."""
