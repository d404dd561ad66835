"""Exact steps that take a LASSO solution from nearly right to optimal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, rounding
from jaxreg._core.sweep import solve_on
from jaxreg._penalized.implicit import Quadratic


def slack(w: Array) -> Array:
    """The rounding error of a correlation at w."""
    return 8 * jnp.finfo(w.dtype).eps * (1 + abs(w).sum())


def _violations(q: Quadratic, w: Array, correlations: Array) -> Array:
    """Positive where an optimality condition fails by more than rounding error.

    A column in the model has correlation sign(w) l1 / 2, and no other has a larger one.
    """
    inside = abs(correlations - jnp.sign(w) * q.l1 / 2)
    return jnp.where(w != 0, inside, abs(correlations) - q.l1 / 2) - slack(w)


class _State(NamedTuple):
    w: Array
    correlations: Array
    moved: Array
    n_iter: Array


def finish(q: Quadratic, w: Array, largest: Array, max_iter: Array) -> tuple[Array, Array, Array]:
    """Return the point reached, the number of steps, and whether the point is optimal.

    With the signs fixed the objective is quadratic, so a step heads for its minimum, and stops
    where a coefficient reaches zero. At that minimum the worst violator joins the support.
    `largest` is the largest eigenvalue of G.
    """
    # Damping copes with dependent columns: along a direction in which only the penalty changes,
    # the step is so long that it ends at a zero. The steps that follow remove its bias.
    damped = q.G + rounding(w) * largest * jnp.eye(len(w), dtype=w.dtype)
    free = q.l1 == 0

    def step(s: _State) -> _State:
        violations = _violations(q, s.w, s.correlations)
        settled = jnp.all((s.w == 0) | (violations <= 0))
        joins = settled & (violations > 0) & (jnp.arange(len(w)) == violations.argmax())
        signs = jnp.sign(jnp.where(joins, s.correlations, s.w))
        direction = solve_on(damped, (signs != 0) | free, s.correlations - signs * q.l1 / 2)
        to_zero = jnp.where(~free & (direction * signs < 0), -s.w / direction, jnp.inf)
        length = jnp.minimum(1, to_zero.min())
        w_next = jnp.where(to_zero <= length, 0, s.w + length * direction)
        w_next = jnp.where(jnp.isfinite(direction).all(), w_next, s.w)
        moved = jnp.any(w_next != s.w)
        return _State(w_next, q.correlations(w_next), moved, s.n_iter + 1)

    def optimal(s: _State) -> Array:
        return ~jnp.any(_violations(q, s.w, s.correlations) > 0)

    # The first step is always taken: it sharpens a point that only just meets the conditions.
    end = jax.lax.while_loop(
        lambda s: (s.n_iter < max_iter) & s.moved & ((s.n_iter == 0) | ~optimal(s)),
        step,
        _State(w, q.correlations(w), jnp.bool_(True), jnp.int32(0)),
    )
    return end.w, end.n_iter, optimal(end)
