"""A lower bound on what it costs to drop any t units from a model.

Let b be the model's coefficients and C the inverse of its cross-products. Dropping the set T raises
the RSS by the most that 2 aᵀb − aᵀCa can be for a vector a that is zero outside T. Take a diagonal
D with Q = D − C positive semidefinite. Then for every a and every μ, the rise is at least

    t μ + Σ over T of (cost − μ) − aᵀQa,  where a unit's cost is Σ (b + Qa)² / D over its columns.

With min(cost − μ, 0) summed over all units, this holds for every T, and is the dual of the
perspective relaxation. A poor a or μ loses time and never the answer. A node starts from its
parent's, and then needs few steps.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot, outer
from jaxreg._selection.units import Units

_STEPS = 2
_DAMPING = 0.8


class Dual(NamedTuple):
    a: Array
    tau: Array  # the square root of μ


class Bound(NamedTuple):
    rise: Array
    surcharges: Array  # by unit, what the bound gains if that unit is among those dropped
    w: Array  # the relaxation's coefficients
    dual: Dual


def _times(M: Array, v: Array) -> Array:
    return dot(M, v[..., None])[..., 0]


def _total(v: Array) -> Array:
    """As a product, which on a CPU is one kernel where a sum is several."""
    return dot(v, jnp.ones(v.shape[-1], v.dtype))


def dominant_diagonal(C: Array, scale: Array) -> Array:
    """The D that makes Q diagonally dominant, on the columns whose `scale` is not 0."""
    return jnp.where(scale > 0, _times(abs(C), scale) / scale, jnp.inf)


def spectral_diagonal(C: Array, scale: Array) -> Array:
    """The least multiple of that D which will do. It also serves every node below this one."""

    def square(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        M, bound = state
        norm = jnp.sqrt((M * M).sum())
        return dot(M / norm, M / norm), bound * norm ** (0.5**i)

    # The norm of a high power bounds the largest eigenvalue, and wakes none of LAPACK's threads.
    D = dominant_diagonal(C, scale)
    start = C * outer(D**-0.5, D**-0.5), jnp.asarray(1.001, C.dtype)
    return D * jax.lax.fori_loop(0, 8, square, start)[1]


def tighter(D: Array, other: Array, scale: Array) -> Array:
    advantage = _total(jnp.where(scale > 0, (1 / other - 1 / D) / scale**2, 0))
    return jnp.where((advantage > 0)[:, None] & (scale > 0), other, D)


def least_rise(
    C: Array, b: Array, D: Array, units: Units, free: Array, t: Array, room: Array, dual: Dual
) -> Bound:
    """For a batch of nodes, each of which is pruned if its rise passes `room`.

    Columns whose D is inf cost nothing to drop.
    """
    inverse_D, D = 1 / D, jnp.where(jnp.isfinite(D), D, 0)

    def step(_: Array, bound: Bound) -> Bound:
        a, tau = bound.dual
        Ca = _times(C, a)
        Qa, w = D * a - Ca, b - Ca
        surcharges = units.sum((b + Qa) ** 2 * inverse_D) - tau[:, None] ** 2
        rise = t * tau**2 + _total(jnp.minimum(surcharges, 0) * free - units.sum(a * Qa))

        # Each unit's best share of being dropped, with the others held still, falls from 1 to 0
        # as its strength goes from τ/2 to τ. A Newton step on τ makes the shares add up to t.
        v = w + D * a / 2
        ratio = 2 * jnp.sqrt(units.sum(v**2 * inverse_D)) / tau[:, None]
        shares, slopes = (2 - ratio).clip(0, 1) * free, ratio * (ratio > 1) * (ratio < 2)
        growth = (1 + (t - _total(shares)) / (_total(slopes) + 1)).clip(2 / 3, 3 / 2)
        best_a = 2 * v * inverse_D * units.spread((2 * growth[:, None] / ratio - 1).clip(0, 1))
        return Bound(rise, surcharges, w, Dual(a + _DAMPING * (best_a - a), tau * growth))

    # To prune, μ must be at least room / t, and it need not pass room by much.
    room = room.clip(jnp.finfo(room.dtype).eps ** 2, 1)
    tau = dual.tau.clip(jnp.sqrt(room / t.clip(1) / 16), jnp.sqrt(2 * room))
    start = Bound(room, jnp.zeros(free.shape, b.dtype), b, Dual(dual.a * (D > 0), tau))
    return jax.lax.fori_loop(0, _STEPS, step, start)
