"""Held-out loss as a differentiable function of the penalty, and descent on it."""
