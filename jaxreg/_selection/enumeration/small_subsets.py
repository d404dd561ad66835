"""Exhaustive search for few units out of many.

A subset of size k is a prefix of k − 2 columns and a pair of later ones. Each lane eliminates one
prefix, and a formula then scores its pairs, a square tile of them at a time. Groups and rows have
no such formula, so with those a prefix is the whole subset.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, take
from jaxreg._selection.enumeration.pairs import all_pairs, least_over_pairs
from jaxreg._selection.enumeration.partial_subsets import at_least, lane_count, places
from jaxreg._selection.job import Job, Steps
from jaxreg._selection.masked import fit_masks
from jaxreg._selection.ranking import Ranked, Shortlist
from jaxreg._selection.scores import Scored
from jaxreg._selection.units import Units

_MOST_PREFIXES = 2**31 - 2**24  # they are numbered in int32
_TILE = 8


class _Prefixes(NamedTuple):
    """The numbering of prefixes c₀ < c₁ < ... by Σᵢ C(cᵢ, i + 1). They are padded with −1.

    In this order a batch of prefixes ends at nearly the same column, and so shares its tiles.
    """

    among: int  # the first so many units
    lengths: list[int]  # by size

    @classmethod
    def of(cls, job: Job) -> "_Prefixes":
        closed = 2 if job.closes_pairs else 0
        return cls(max(job.units.count - closed, 0), [max(size - closed, 0) for size in job.sizes])

    def counts(self) -> list[int]:
        return [math.comb(self.among, length) for length in self.lengths]

    def _choose(self) -> np.ndarray:
        shape = self.lengths[-1], self.among
        binomials = [min(math.comb(c, i + 1), _MOST_PREFIXES) for i, c in np.ndindex(shape)]
        return np.array(binomials, np.int32).reshape(shape)

    def unrank(self, rank: Array, length: Array) -> Array:
        def step(rank: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
            i, binomials = item
            c = (binomials[:, None] <= rank).sum(0, dtype=jnp.int32) - 1
            return jnp.where(i < length, rank - binomials[c], rank), jnp.where(i < length, c, -1)

        if not self.lengths[-1]:
            return jnp.zeros((0, len(rank)), jnp.int32)
        items = jnp.arange(self.lengths[-1]), self._choose()
        return jax.lax.scan(step, rank, items, reverse=True)[1]

    def rank(self, prefix: Array) -> Array:
        terms = jnp.take_along_axis(self._choose(), prefix, axis=1)
        return jnp.where(prefix >= 0, terms, 0).sum(0, dtype=jnp.int32)

    def mirrored(self, prefix: Array, length: Array) -> Array:
        """With units counted from the other end, so that lower ones give a higher rank."""
        if not len(prefix):
            return prefix
        i = jnp.arange(len(prefix))
        return jnp.where(i[:, None] < length, self.among - 1 - prefix[length - 1 - i], -1)


def cost(job: Job) -> float:
    """Rough nanoseconds on one CPU core, for the training score."""
    d, prefixes = job.units.count, _Prefixes.of(job)
    if any(math.comb(prefixes.among, length) > _MOST_PREFIXES for length in prefixes.lengths):
        return math.inf
    p, count = prefixes.lengths[-1], sum(prefixes.counts())
    if job.on_rows:
        return count * (20 * job.units.d + 5 * (job.width + 3) ** 2 * (job.width + job.units.d))
    if job.units.grouped:
        return count * (20 * job.units.d + (job.width - job.units.fixed + 3) ** 3 / 2)
    per_prefix, per_pair = d * (2 * p + p * p / 4 + 4), 1.5 + p / 4
    subsets = sum(math.comb(d, size) for size in job.sizes)
    return count * (per_prefix + _TILE**2 * per_pair) + subsets * per_pair


def _lanes(G: Scored, job: Job) -> int:
    prefixes = _Prefixes.of(job)
    entries = max(256, prefixes.lengths[-1] * job.units.count // 32)
    return min(max(prefixes.counts()), lane_count(G, entries))


def ends(G: Scored, job: Job) -> np.ndarray:
    """For each size, the number of steps after which it is complete."""
    return np.cumsum(-(-np.array(_Prefixes.of(job).counts()) // _lanes(G, job)))


def start(G: Scored, job: Job) -> Ranked:
    """The best prefixes, by place and size."""
    return Ranked.empty((places(job), len(job.sizes)), G.value.dtype)


def advance(G: Scored, job: Job, bounds: Array, best: Ranked, steps: Steps) -> Ranked:
    """Take the steps, counting the scores under each size's bound as equal."""
    prefixes, lanes, last = _Prefixes.of(job), _lanes(G, job), ends(G, job)
    tile = min(job.units.count, _TILE * math.isqrt(lane_count(G, 256) // lanes))
    by_size = jnp.int32([job.sizes, prefixes.lengths, prefixes.counts(), [0, *last[:-1]]])

    def with_batch(step: Array, best: Ranked) -> Ranked:
        i = (step >= last).sum()
        size, length, count, begun = by_size[:, i]
        rank = (step - begun) * lanes + jnp.arange(lanes, dtype=jnp.int32)
        prefix = prefixes.unrank(jnp.minimum(rank, count - 1), length)
        if job.closes_pairs:
            scores = least_over_pairs(G, prefix, size, tile)
        else:
            scores = _scores_of_subsets(G, job, prefix)
        scores = jnp.where(rank < count, at_least(bounds[i], scores), jnp.inf)
        found = Ranked(scores, prefixes.rank(prefixes.mirrored(prefix, length)))
        row = take(best, (slice(None), i)).against(found)
        return jax.tree.map(lambda a, new: a.at[:, i].set(new), best, row)

    return steps.loop(with_batch, best)


def winners(G: Scored, job: Job, bounds: Array, best: Ranked) -> tuple[Shortlist, Array]:
    """The shortlist of each size, and the least score outside the winner's prefix."""
    d, prefixes = job.units.count, _Prefixes.of(job)

    def of_size(item: tuple[Array, Array, Array, Ranked]) -> Shortlist:
        size, length, bound, leaders = item

        # The steps kept only the least score over the pairs, so score the leaders' pairs again.
        def with_pairs(shortlist: Shortlist, leader: Ranked) -> tuple[Shortlist, None]:
            prefix = prefixes.mirrored(prefixes.unrank(leader.codes[None], length), length)
            if not job.closes_pairs:
                return shortlist.insert(_mask(prefix, d)[0], leader.scores, 0), None

            def mask_at(i: Array) -> Array:
                return _mask(jnp.append(prefix, jnp.stack(jnp.divmod(i, d))), d) & (size > 0)

            scores = at_least(bound, all_pairs(G, prefix, size).ravel())
            wanted = (leader.scores < jnp.inf) & ((size > 0) | (jnp.arange(d * d) == 0))
            return shortlist.offer(jnp.where(wanted, scores, jnp.inf), mask_at, 0), None

        empty = Shortlist.empty(places(job), d, bounds.dtype)
        return jax.lax.scan(with_pairs, empty, jax.tree.map(lambda a: a[:-1], leaders))[0]

    items = (
        np.array(job.sizes),
        np.array(prefixes.lengths),
        bounds,
        jax.tree.map(jnp.transpose, best),
    )
    return jax.lax.map(of_size, items), best.scores[1]


def _mask(chosen: Array, count: int) -> Array:
    return (chosen[..., None] == jnp.arange(count)).any(0)


def _scores_of_subsets(G: Scored, job: Job, subsets: Array) -> Array:
    """Cross-products come with the fixed columns taken in, and rows do not."""
    units = job.units if job.on_rows else Units(0, job.units.widths)
    masks = units.spread(_mask(subsets, units.count))
    return fit_masks(G, None, masks, units.most_columns(job.sizes[-1])).scores
