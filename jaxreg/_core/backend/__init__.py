"""How code runs: in NumPy or JAX, in batches, on a mesh, and under differentiation."""
