"""What users pass, checked: arrays, frames, sparse matrices, folds and groups."""
