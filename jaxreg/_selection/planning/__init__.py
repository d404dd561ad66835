"""Which solvers `best_subset` runs, and running them from the host."""
