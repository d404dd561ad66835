"""Exact steps that take a solution from nearly right to optimal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, namespace, rounding
from jaxreg._penalized.quadratic import Quadratic
from jaxreg._penalized.systems.linear import factorise


class _State(NamedTuple):
    w: Array
    correlations: Array
    moved: Array
    n_iter: Array


def up_to_a_zero(w: Array, direction: Array, signs: Array, most: Array) -> tuple[Array, Array]:
    """The longest step, up to `most`, that keeps the signs, and the coefficients that stop it."""
    xp = namespace(w)
    to_zero = xp.where(direction * signs < 0, -w / direction, xp.inf)
    length = xp.minimum(most, to_zero.min())
    return xp.where(to_zero <= length, 0, w + length * direction), to_zero <= length


def finish(q: Quadratic, w: Array, largest: Array, max_iter: Array) -> tuple[Array, Array]:
    """Return the point reached and the number of steps.

    With the signs fixed the objective is quadratic, so a step heads for its minimum, and stops
    where a coefficient reaches zero. At that minimum the worst violator joins the support.
    `largest` is the largest eigenvalue of ZᵀZ.
    """
    # Damping copes with dependent columns: along a direction in which only the penalty changes,
    # the step is so long that it ends at a zero. The steps that follow remove its bias.
    damped = q._replace(l2=rounding(w) * largest + (jnp.zeros_like(w) if q.l2 is None else q.l2))
    free = q.l1 == 0

    def step(s: _State) -> _State:
        excess = q.excess(s.w, s.correlations)
        settled = jnp.all((s.w == 0) | (excess <= 0))
        joins = settled & (excess > 0) & (jnp.arange(len(w)) == excess.argmax())
        signs = jnp.sign(jnp.where(joins, s.correlations, s.w))
        system = factorise(damped, (signs != 0) | free, is_definite=True)
        direction = system.solve(s.correlations - signs * q.l1 / 2)
        w_next, _ = up_to_a_zero(s.w, direction, signs * ~free, 1)
        w_next = jnp.where(jnp.isfinite(direction).all(), w_next, s.w)
        moved = jnp.any(w_next != s.w)
        return _State(w_next, q.correlations(w_next), moved, s.n_iter + 1)

    def goes_on(s: _State) -> Array:
        # The first step is always taken: it sharpens a point that only just meets the conditions.
        unfinished = (s.n_iter == 0) | (q.excess(s.w, s.correlations) > 0).any()
        return (s.n_iter < max_iter) & s.moved & unfinished

    end = jax.lax.while_loop(
        goes_on, step, _State(w, q.correlations(w), jnp.bool_(True), jnp.int32(0))
    )
    return end.w, end.n_iter
