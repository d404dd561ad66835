"""The linear systems of a penalised problem: primal, dual, and in NumPy."""
