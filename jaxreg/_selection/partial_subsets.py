"""What both exhaustive routes share: elimination in lanes, and keeping track of the leader.

Arrays here have one lane per partial subset as their last axis, so that all work is elementwise.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, rounding


def lowered(G: Array) -> Array:
    """G with rounding error taken off the diagonal of X.

    That lowers each pivot by its own rounding error (`Swept.error`), so a pivot's sign then shows
    whether its column is dependent, without the cost of carrying coefficients along.
    """
    return G - jnp.diag(jnp.full(len(G), rounding(G), G.dtype).at[-1].set(0))


def inverse(pivot: Array) -> Array:
    """1 / pivot, or 0 to skip a dependent column."""
    return 1 / jnp.where(pivot > rounding(pivot), pivot, jnp.inf)


class Leader(NamedTuple):
    """The best of some candidates. Of equal scores the highest code wins."""

    score: Array
    code: Array  # which candidate; higher for lower column indices
    rival: Array  # the least score among the others

    @classmethod
    def alone(cls, score: Array, code: Array = 0) -> "Leader":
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

    def across_lanes(self, priority: Array) -> tuple["Leader", Array]:
        """The leader of all lanes, and its lane. Of equal scores the highest priority wins."""
        score = self.score.min(-1, keepdims=True)
        lane = jnp.where(self.score == score, priority, -1).argmax(-1, keepdims=True)
        is_winner = jax.lax.broadcasted_iota(lane.dtype, self.score.shape, lane.ndim - 1) == lane
        code = jnp.where(is_winner, self.code, 0).sum(-1, dtype=jnp.int32)
        rival = jnp.where(is_winner, self.rival, self.score).min(-1)
        return Leader(score[..., 0], code, rival), lane[..., 0]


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
