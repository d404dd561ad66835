"""The ends of the search tree, whose subsets a formula scores, and the best subsets found there."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, computed_once, diagonal_of, outer, take
from jaxreg._core.sweep import inverse, lowered
from jaxreg._selection.job import Found, Job
from jaxreg._selection.masked import Models, fit_masks
from jaxreg._selection.pruning.inverses import after_keeping
from jaxreg._selection.ranking import Shortlist, among, beats
from jaxreg._selection.scores import Scored
from jaxreg._selection.units import Units


def tree_units(job: Job) -> Units:
    """The fixed columns are eliminated beforehand, and y is a last unit."""
    return Units(0, (*job.units.widths, 1))


class Choices(NamedTuple):
    """What a batch of nodes has decided. The masks have a last entry for y, which is in neither."""

    size: Array  # its position among the sizes
    kept: Array
    free: Array
    left: Array  # units yet to keep

    def is_leaf(self, units: Units) -> Array:
        """There is a formula for up to two more columns, and none for groups."""
        has_group = (
            (self.free & (np.array(units.widths) > 1)).any(1) if units.grouped else np.False_
        )
        return (self.left == 0) | (self.left <= 2) & ~has_group


def leaf_scores(G: Array, units: Units, leaves: Choices, leaders: Array) -> Array:
    """Entry [leaf, i, j] is the RSS with columns i and j kept too, or inf if that is no subset.

    With one column left to keep it pairs with itself, and with none y does, which is no unit.
    The subsets in `leaders` are known already, so they get inf too.
    """
    S, j, left = after_keeping(G, units.spread(leaves.kept)), jnp.arange(units.d), leaves.left
    diagonal, with_y = diagonal_of(S), jnp.where(left[:, None] > 0, S[:, -1], 0)
    free = jnp.where(left[:, None] == 0, j == units.d - 1, units.spread(leaves.free))
    diagonal, with_y, scale, rss = computed_once(
        (diagonal, with_y, inverse(diagonal), S[:, -1, -1:] - with_y**2 * inverse(diagonal))
    )
    ratio = S * scale[..., None]
    gain = (with_y[:, None] - ratio * with_y[..., None]) ** 2 * inverse(
        diagonal[:, None] - ratio * S
    )
    in_order = jnp.where(left[:, None, None] == 2, j[:, None] < j, j[:, None] == j)
    leaders = jnp.pad(leaders, [(0, 0), (0, 1)], constant_values=True)
    known = units.spread(leaders & ~(leaves.kept & ~leaders).any(1, keepdims=True))
    scores, is_new = rss[..., None] - gain, outer(free, free) & in_order & ~outer(known, known)
    return jnp.where(is_new, jnp.where(scores < 0, 0, scores), jnp.inf)


def _fit(G: Scored, job: Job, masks: Array) -> Models:
    """On the same matrix as the leaves."""
    return fit_masks(G.map(lambda G: lowered(G, job.units.d)), None, masks, job.width)


class Incumbents(NamedTuple):
    """By size."""

    lists: Shortlist
    margins: Array  # scores this close are tied

    @classmethod
    def of(cls, G: Scored, job: Job, seeds: Found) -> "Incumbents":
        """The seeds are fitted afresh, as a score that was too low would prune the optimum."""
        masks = job.units.spread(seeds.masks).reshape(-1, job.units.d)
        models = _fit(G, job, masks)
        scores = among(seeds.scores < jnp.inf, models.scores.reshape(-1, job.top))
        lists, leaders = Shortlist(seeds.masks, scores), scores.argmin(1)
        margins = models.margins[job.top * jnp.arange(len(scores)) + leaders]
        return cls(jax.vmap(lambda a, m: a.best(job.top, m))(lists, margins), margins)

    def ceilings(self) -> Array:
        """No subset that scores more can get on its list."""
        return self.lists.scores[:, -1] + self.margins

    def may_yield(self, nodes: Choices, least: Array) -> Array:
        """For nodes whose subsets score `least` or more: might one of them get on its list?"""
        last, margin = self.lists.scores[nodes.size, -1], self.margins[nodes.size]
        within = least <= last + margin

        def by_tie() -> Array:
            earliest = nodes.kept | nodes.free & (nodes.free.cumsum(1) <= nodes.left[:, None])
            return beats(least, earliest[:, :-1], last, self.lists.masks[nodes.size, -1], margin)

        return jax.lax.cond((within & (least >= last - margin)).any(), by_tie, lambda: within)

    def with_leaf(
        self, G: Scored, job: Job, size: Array, kept: Array, scores: Array
    ) -> "Incumbents":
        """Offer the subsets of one leaf, given its `leaf_scores`."""
        unit = tree_units(job).of_column
        before = take(self.lists, size)

        def mask_at(i: Array) -> Array:
            pair = jnp.asarray(unit)[jnp.stack(jnp.divmod(i, len(unit)))]
            return kept[:-1] | (jnp.arange(job.units.count) == pair[:, None]).any(0)

        after = before.offer(scores.ravel(), mask_at, self.margins[size])
        margin = jax.lax.cond(
            (after.masks[0] != before.masks[0]).any(),
            lambda: _fit(G, job, job.units.spread(after.masks[:1])).margins[0],
            lambda: self.margins[size],
        )
        return jax.tree.map(lambda a, new: a.at[size].set(new), self, Incumbents(after, margin))
