"""Ridge: one solve, or one decomposition for many penalties."""
