"""What both exhaustive routes share: elimination in lanes, and how many subsets they keep.

Arrays here have one lane per partial subset as their last axis, so that all work is elementwise.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, computed_once
from jaxreg._core.backend.batches import batch_size
from jaxreg._core.rows.projection import Projected
from jaxreg._core.rows.triangle import thresholds
from jaxreg._core.sweep import inverse, lowered
from jaxreg._selection.job import Job
from jaxreg._selection.scores import Scored, copies
from jaxreg._selection.units import Units


def lane_count(G: Scored, entries: int) -> int:
    """For a kernel with `entries` in each lane. Many folds get fewer lanes, to bound the memory."""
    return batch_size(entries * max(1, copies(G) // 32))


def places(job: Job) -> int:
    """More than were asked for, since ties show only among those that are kept."""
    return 2 * job.top


def least(a: Array, b: Array) -> Array:
    """One instruction on a CPU, where `jnp.minimum` takes several to pass NaN on."""
    return jnp.where(a < b, a, b)


def at_least(bound: Array, score: Array) -> Array:
    """Make all scores up to `bound` equal, so that they tie."""
    return jnp.where(score < bound, bound, score)


class Residuals(NamedTuple):
    """In place of S, the undecided columns of a `Projected`. Extra rows hold their coefficients."""

    vectors: Array  # (columns, rows, lanes)
    weight: Array
    threshold: Array  # squared, and 0 but for the extra rows

    def products(self, j: Array, weight: Array) -> Array:
        return (
            self.vectors * jnp.moveaxis(jnp.moveaxis(self.vectors[j], 0, -1) * weight, -1, 0)
        ).sum(1)

    def taking(self, j: Array, takes: Array) -> "Residuals":
        row = self.products(j, self.weight)
        takes &= row[j] > self.products(j, self.threshold)[j]
        ratios = row * (takes / jnp.where(takes, row[j], 1))
        return self._replace(vectors=self.vectors - ratios[:, None] * self.vectors[j])


Partial: TypeAlias = Array | Residuals


def in_lanes(S: Partial | Projected, fixed: int = 0) -> Partial:
    """With one more axis of lanes. Rows have yet to take in the `fixed` columns."""
    if isinstance(S, Projected):
        vectors = jnp.hstack([S.vectors, jnp.eye(len(S.noise), dtype=S.dtype)])
        weight = jnp.append(S.weight, 0 * S.noise)
        threshold = jnp.append(0 * S.weight, thresholds(S.noise) ** 2)
        S = eliminate(Residuals(vectors, weight, threshold), jnp.ones(fixed, bool))
    return S._replace(vectors=S.vectors[..., None]) if isinstance(S, Residuals) else S[..., None]


def after(S: Partial, count: int) -> Partial:
    """Without the first `count` columns."""
    return S._replace(vectors=S.vectors[count:]) if isinstance(S, Residuals) else S[count:, count:]


def rss(S: Partial) -> Array:
    """Once all columns are decided."""
    return S.products(0, S.weight)[0] if isinstance(S, Residuals) else S[0, 0]


def eliminate(S: Partial, takes: Array) -> Partial:
    """Decide the first `len(takes)` columns, each lane in its own way."""
    count, takes = len(takes), jnp.asarray(takes)

    def step(j: Array, S: Partial) -> Partial:
        if isinstance(S, Residuals):
            return S.taking(j, takes[j])
        row, scaled = computed_once((S[j], S[j] * (inverse(S[j, j]) * takes[j])))
        return S - row[:, None] * scaled

    def spread(M: Array) -> Array:
        return jnp.broadcast_to(
            M, (*M.shape[:2], *jnp.broadcast_shapes(M.shape[2:], takes.shape[1:]))
        )

    S = S._replace(vectors=spread(S.vectors)) if isinstance(S, Residuals) else spread(S)
    return after(jax.lax.fori_loop(0, count, step, S), count) if count else S


def free_part(G: Scored, units: Units) -> Scored:
    """`lowered` G, with the fixed columns taken in."""
    return G.map(lambda G: eliminate(lowered(G, units.d), jnp.ones(units.fixed, bool)))
