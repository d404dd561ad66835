"""Short lists of the best candidates, with ties going to the lower column indices."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array


def comes_first(mask: Array, other: Array) -> Array:
    """Does `mask` hold the lowest column on which the two differ?"""
    index, count = jnp.arange(mask.shape[-1]), mask.shape[-1]
    return jnp.where(mask & ~other, index, count).min(-1) < (
        jnp.where(other & ~mask, index, count).min(-1)
    )


def first_of_least(scores: Array, margin: Array, allowed: Array = True) -> Array:
    """The first position that ties with the least score."""
    return (allowed & ~(scores > scores.min() + margin)).argmax()


def beats(score: Array, mask: Array, rival: Array, rival_mask: Array, margin: Array) -> Array:
    tied = (score <= rival + margin) & (score < jnp.inf)
    return (score < rival - margin) | tied & comes_first(mask, rival_mask)


class Shortlist(NamedTuple):
    """Subsets of one size, best first. An empty place scores inf."""

    masks: Array
    scores: Array

    @classmethod
    def empty(cls, places: int, units: int, dtype: jnp.dtype) -> "Shortlist":
        return cls(jnp.zeros((places, units), bool), jnp.full(places, jnp.inf, dtype))

    def insert(self, mask: Array, score: Array, margin: Array) -> "Shortlist":
        listed = ((self.masks == mask).all(1) & (self.scores < jnp.inf)).any()
        place = jnp.arange(len(self.scores))
        own = jnp.where(beats(score, mask, self.scores, self.masks, margin) & ~listed, place, 2**30)
        here, source = place == own.min(), place - (place > own.min())
        return Shortlist(
            jnp.where(here[:, None], mask, self.masks[source]),
            jnp.where(here, score, self.scores[source]),
        )

    def merge(self, other: "Shortlist", margin: Array) -> "Shortlist":
        return jax.lax.scan(lambda best, new: (best.insert(*new, margin), None), self, other)[0]

    def best(self, places: int, margin: Array) -> "Shortlist":
        """The first few, once put in order."""
        if len(self.scores) == 1:
            return self
        return Shortlist.empty(places, self.masks.shape[1], self.scores.dtype).merge(self, margin)

    def offer(self, scores: Array, mask_at: Callable[[Array], Array], margin: Array) -> "Shortlist":
        """Take in the best of many candidates, which come in the order that breaks ties."""

        def next_best(state: tuple[Shortlist, Array, Array]) -> tuple[Shortlist, Array, Array]:
            best, scores, _ = state
            i = first_of_least(scores, margin)
            mask = mask_at(i)
            wanted = beats(scores[i], mask, best.scores[-1], best.masks[-1], margin)
            return best.insert(mask, scores[i], margin), scores.at[i].set(jnp.inf), wanted

        scores = among(True, scores)
        return jax.lax.while_loop(lambda state: state[2], next_best, (self, scores, True))[0]


class Ranked(NamedTuple):
    """Candidates known by a number, which is higher for lower column indices."""

    scores: Array
    codes: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: jnp.dtype) -> "Ranked":
        return cls(jnp.full(shape, jnp.inf, dtype), jnp.full(shape, -1, jnp.int32))

    def best(self, places: int) -> "Ranked":
        """Along the first axis, by a pass for each place, since XLA sorts slowly on a CPU."""

        def next_best(last: Ranked | None, _: None = None) -> tuple[Ranked, Ranked]:
            scores = self.scores
            if last is not None:
                later = (scores > last.scores) | (scores == last.scores) & (self.codes < last.codes)
                scores = jnp.where(later, scores, jnp.inf)
            score = scores.min(0)
            best = Ranked(score, jnp.where(scores == score, self.codes, -1).max(0))
            return best, best

        first, _ = next_best(None)
        _, others = jax.lax.scan(next_best, first, length=places - 1)
        return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, others)

    def against(self, other: "Ranked") -> "Ranked":
        both = jax.tree.map(lambda a, b: jnp.concatenate([a, b]), self, other)
        return both.best(len(self.scores))


def first_few(scores: Array, first: Array, count: int, margin: Array) -> tuple[Array, Array]:
    """Position `first`, then those of the least other scores, and the scores at all of them."""

    def next_best(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        i = first_of_least(left, margin)
        return left.at[i].set(jnp.inf), (i, left[i])

    _, (others, theirs) = jax.lax.scan(next_best, scores.at[first].set(jnp.inf), length=count - 1)
    return jnp.append(first, others), jnp.append(scores[first], theirs)


def among(allowed: Array, scores: Array) -> Array:
    return jnp.where(allowed & ~jnp.isnan(scores), scores, jnp.inf)
