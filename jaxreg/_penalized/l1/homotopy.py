"""The LASSO's path, followed exactly from kink to kink.

Sweep the model's columns into the cross-products. Each of them then has a coefficient, and each
other column a correlation, of the form `level − lam slope`. That holds as lam falls, until a
coefficient reaches 0 or a correlation reaches its bound, and then that column is swept out or in.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot, rounding
from jaxreg._core.products import Products
from jaxreg._core.rows.limits import limits
from jaxreg._core.sweep import Deferred, most_inflation
from jaxreg._penalized.quadratic import Quadratic

_KINKS_PER_BLOCK = 32  # the sweeps of a block are applied together, as one matrix product
_KINKS_PER_COLUMN = 8


class _Line(NamedTuple):
    level: Array
    slope: Array
    signs: Array  # of the model's coefficients, and 0 for the other columns
    waiting: Array  # the signs of the columns that must enter before the path starts
    lam: Array
    inflation: Array  # all that entries have added to the trace of the inverse
    peak: Array  # the most that one has added, which is near the inverse's norm


def follow(
    products: Products, bounds: Array, lams: Array, start: Array, max_features: Array
) -> tuple[Array, Array, Array]:
    """The solutions at descending `lams`, which of them were reached, and which with few digits.

    A column's correlation may be lam × its bound. `start` holds the signs of a solution above
    `lams`. The path ends after a solution with more than `max_features` columns.
    """
    d, dtype, eps = len(bounds), bounds.dtype, jnp.finfo(bounds.dtype).eps
    block, lams = min(_KINKS_PER_BLOCK, 2 * d), lams.clip(0, jnp.finfo(dtype).max / 1e10)

    def kink(i: Array, line: _Line, sweeps: Deferred) -> tuple[_Line, Deferred]:
        level, slope, signs, waiting = line[:4]
        inside = signs != 0
        side = jnp.where(waiting != 0, waiting, jnp.sign(level))
        rate = jnp.where(inside, slope, slope + side * bounds)
        # Going by direction, and not by the next lam being smaller, copes with ties.
        nears = side * rate > jnp.where(inside, 0, eps ** (2 / 3) * bounds)
        happens = nears & (abs(level) > 8 * eps) & (side != signs) & (bounds > 0)
        at = jnp.where(waiting != 0, jnp.inf, jnp.where(happens, level / rate, 0))
        j = (at >= at.max() * (1 - rounding(at))).argmax()

        row, at_j, leaves = sweeps.row(j), jnp.arange(d) == j, inside[j]
        pivot, growth = row[j] - 2 * leaves, 1 + dot(row * signs, row * signs)
        moves = leaves | (pivot > rounding(row) * growth)
        scale = moves / jnp.where(moves, pivot, 1)
        sweeps, u = sweeps.enter(i, j, row, scale)
        slope = jnp.where(at_j & moves, rate - signs * bounds, slope)
        return _Line(
            jnp.where(at_j & ~moves, 0, level - scale * level[j] * u),
            slope - scale * rate[j] * u,
            jnp.where(at_j & moves, side * ~leaves, signs),
            jnp.where(at_j, 0, waiting),
            jnp.minimum(at[j], line.lam),
            line.inflation + scale.clip(0) * growth,
            jnp.maximum(line.peak, scale * growth),
        ), sweeps

    def step(state: tuple) -> tuple:
        i, line, sweeps, pieces = state
        after, sweeps = kink(i, line, sweeps)
        piece = line.level, line.slope, line.signs, after.lam, line.inflation
        pieces = tuple(a.at[i].set(b) for a, b in zip(pieces, piece, strict=True))
        return i + 1, after, sweeps, pieces

    def next_block(state: tuple) -> tuple:
        kinks, first, G, w, sound, doubtful = state
        vectors, scalars = jnp.zeros((block, d), dtype), jnp.zeros(block, dtype)
        start = 0, first, Deferred.empty(G, block), (*[vectors] * 3, scalars, scalars)
        _, line, sweeps, (level, slope, signs, ends, inflation) = jax.lax.while_loop(
            lambda s: (s[0] < block) & (s[1].lam > lams[-1]), step, start
        )
        piece = (ends > lams[:, None]).sum(1).clip(max=block - 1)
        new = level[piece] - lams[:, None] * slope[piece]
        is_used = new * signs[piece] > 8 * eps * abs(level[piece])
        new = jnp.where(is_used | (bounds == 0) & (signs[piece] != 0), new, 0)
        here = (lams < first.lam) & (lams >= line.lam)
        sound |= here & (inflation[piece] < most_inflation(G))
        doubtful |= here & (line.peak > 1 / limits(G).fits)
        w = jnp.where(here[:, None], new, w)
        return kinks + block, line, sweeps.applied(), w, sound, doubtful

    def goes_on(state: tuple) -> Array:
        kinks, line, _, w, *_ = state
        is_small = (w != 0).sum(1).max() <= max_features
        return (kinks < _KINKS_PER_COLUMN * d + 100) & (line.lam > lams[-1]) & is_small

    zeros, waiting = jnp.zeros(d, dtype), jnp.where(bounds == 0, 1, start)
    line = _Line(
        products.xy, zeros, zeros, waiting, jnp.full((), jnp.inf, dtype), *zeros[:1].repeat(2)
    )
    none = jnp.zeros(len(lams), bool)
    begin = 0, line, products.xx, jnp.zeros((len(lams), d), dtype), none, none
    return jax.lax.while_loop(goes_on, next_block, begin)[3:]


def has_ties(q: Quadratic, w: Array, correlations: Array) -> Array:
    """For each point: might an unused column enter, for all that cross-products can tell?"""
    is_tied = (w == 0) & q.may_use(w, correlations) & (q.design.squares > 0)
    return is_tied.any(-1) & (w != 0).any(-1)
