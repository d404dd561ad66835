"""Derivatives of a proximal gradient solution, from the equation w = prox(w − t ∇loss(w), t)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import gmres

from jaxreg._core.backend.arrays import Array

_MOST_RESTARTS = 200


def fixed_point(
    step: Callable[[Array, Array], Array],
    solve: Callable[[Array], tuple[Array, Array, Any]],
    w0: Array,
) -> tuple[Array, Array, Any]:
    """What `solve(w0)` returns: w, a length t for which w = step(w, t), and floats to report."""

    def imbalance(root: tuple[Array, Array]) -> tuple[Array, Array]:
        (w, t), fixed = root, jax.lax.stop_gradient(root[1])
        return w - step(w, fixed), t - fixed

    def find(_: Any, start: tuple[Array, Array]) -> tuple[tuple[Array, Array], Any]:
        w, t, report = solve(start[0])
        return (w, t), report

    def tangent(times: Callable[..., Any], b: tuple[Array, Array]) -> tuple[Array, Array]:
        zero = jnp.zeros_like(b[1])
        return jax.lax.custom_linear_solve(lambda v: times((v, zero))[0], b[0], _solve, _solve), b[
            1
        ]

    start = w0, jnp.ones((), w0.dtype)
    (w, t), report = jax.lax.custom_root(imbalance, start, find, tangent, has_aux=True)
    return w, t, report


def _solve(times: Callable[[Array], Array], b: Array) -> Array:
    """With no matrix, and NaN if it fails."""
    eps, size = jnp.finfo(b.dtype).eps, jnp.linalg.norm(b)
    b /= jnp.where(size > 0, size, 1)  # as GMRES has absolute thresholds
    restart = min(len(b), max(30, 2**17 // len(b)))
    options = {"restart": restart, "maxiter": _MOST_RESTARTS, "solve_method": "incremental"}
    x, _ = gmres(times, b, tol=eps**0.75, **options)
    return jnp.where(jnp.linalg.norm(times(x) - b) <= eps**0.4, x * size, jnp.nan)
