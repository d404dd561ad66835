"""Ridge, the LASSO and the elastic net."""
