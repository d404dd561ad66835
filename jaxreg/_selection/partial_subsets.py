"""What both exhaustive routes share: elimination in lanes, and how many subsets they keep.

Arrays here have one lane per partial subset as their last axis, so that all work is elementwise.
"""

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, computed_once
from jaxreg._core.batches import batch_size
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


def eliminate(S: Array, takes: Array) -> Array:
    """Decide the first `len(takes)` columns, each lane in its own way."""
    count, takes = len(takes), jnp.asarray(takes)

    def step(j: Array, S: Array) -> Array:
        row, scaled = computed_once((S[j], S[j] * (inverse(S[j, j]) * takes[j])))
        return S - row[:, None] * scaled

    S = jnp.broadcast_to(S, (*S.shape[:2], *jnp.broadcast_shapes(S.shape[2:], takes.shape[1:])))
    return jax.lax.fori_loop(0, count, step, S)[count:, count:] if count else S


def free_part(G: Scored, units: Units) -> Scored:
    """`lowered` G, with the fixed columns taken in."""
    return G.map(lambda G: eliminate(lowered(G, units.d), jnp.ones(units.fixed, bool)))
