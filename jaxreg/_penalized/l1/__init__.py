"""The LASSO and the elastic net: proximal steps, exact steps and the homotopy."""
