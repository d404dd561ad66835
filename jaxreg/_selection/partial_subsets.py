"""What both exhaustive routes share: elimination in lanes, and keeping track of the leader.

Arrays here have one lane per partial subset as their last axis, so that all work is elementwise.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxreg._core.arrays import Array
from jaxreg._core.batches import batch_size
from jaxreg._selection.scores import Scored, copies


def lane_count(G: Scored, entries: int) -> int:
    """For a kernel with `entries` in each lane. Many folds get fewer lanes, to bound the memory."""
    return batch_size(entries * max(1, copies(G) // 32))


class Leader(NamedTuple):
    """The best of some candidates. Of equal scores the highest code wins."""

    score: Array
    code: Array  # which candidate; higher for lower column indices
    rival: Array  # the least score among the others

    @classmethod
    def alone(cls, score: Array, code: Array) -> "Leader":
        code = jnp.broadcast_to(jnp.int32(code), score.shape)
        return cls(score, code, jnp.full_like(score, jnp.inf))

    def against(self, other: "Leader") -> "Leader":
        wins = (self.score < other.score) | (self.score == other.score) & (self.code > other.code)
        loser = jnp.where(wins, other.score, self.score)
        return Leader(
            jnp.where(wins, self.score, other.score),
            jnp.where(wins, self.code, other.code),
            least(loser, least(self.rival, other.rival)),
        )

    def reduce(self, axis: int) -> "Leader":
        """The leader along `axis`. Codes along it must differ."""
        score = self.score.min(axis, keepdims=True)
        code = jnp.where(self.score == score, self.code, -1).max(axis, keepdims=True)
        rival = jnp.where(self.code == code, self.rival, self.score).min(axis)
        return Leader(score.squeeze(axis), code.squeeze(axis), rival)


def least(a: Array, b: Array) -> Array:
    """One instruction on a CPU, where `jnp.minimum` takes several to pass NaN on."""
    return jnp.where(a < b, a, b)


def at_least(bound: Array, score: Array) -> Array:
    """Make all scores up to `bound` equal, so that they tie."""
    return jnp.where(score < bound, bound, score)


class Winners(NamedTuple):
    """For each size."""

    masks: Array
    scores: Array
    rivals: Array
