"""What every fit shares: the boundary, folds, moments, the sweep operator and results."""
