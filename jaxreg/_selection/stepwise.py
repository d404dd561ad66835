"""Forward and backward search: each step scores every column at once, then sweeps the best."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, dot
from jaxreg._core.sweep import Swept, inverse, lowered, sweep_all
from jaxreg._selection.scores import Scored, Training, tie_margin


class _Deferred(NamedTuple):
    """Sweeps kept as rank-one terms, since forward search reads only one row at each step.

    The swept matrix is G − Σₜ scales[t] terms[t] terms[t]ᵀ, and a row of it costs k d, not d².
    """

    G: Array
    terms: Array
    scales: Array
    diagonal: Array
    with_y: Array  # for the columns that are in, their coefficients

    def enter(self, j: Array, t: Array) -> "_Deferred":
        row = self.G[j] - dot(self.terms[:, j] * self.scales, self.terms)
        u, scale = row - (jnp.arange(len(row)) == j), inverse(self.diagonal[j])
        return _Deferred(
            self.G,
            jax.lax.dynamic_update_index_in_dim(self.terms, u, t, 0),
            jnp.where(jnp.arange(len(self.scales)) == t, scale, self.scales),
            self.diagonal - scale * u * u,
            self.with_y - scale * self.with_y[j] * u,
        )


def forward_order(G: Scored, steps: int) -> Array:
    """The columns in the order that they enter."""
    d = G.value.shape[-1] - 1

    def start(G: Array) -> _Deferred:
        xx, terms = lowered(G[:d, :d], d), jnp.zeros((max(steps, 1), d), G.dtype)
        return _Deferred(xx, terms, terms[:, 0], jnp.diag(xx), G[d, :d])

    def step(state: tuple[Scored, Array], t: Array) -> tuple[tuple[Scored, Array], Array]:
        swept, outside = state
        scores = _among(outside, swept.score(lambda s: -(s.with_y**2) * inverse(s.diagonal)))
        leader = scores.argmin()
        stay_out = outside & (jnp.arange(d) != leader)
        w = swept.map(lambda s: jnp.where(stay_out, 0, s.enter(leader, t).with_y))
        j = (outside & (scores <= scores.min() + tie_margin(G, slice(d), w))).argmax()
        return (swept.map(lambda s: s.enter(j, t)), outside & (jnp.arange(d) != j)), j

    return jax.lax.scan(step, (G.map(start), jnp.ones(d, bool)), jnp.arange(steps))[1]


class Backward(NamedTuple):
    order: Array  # the columns that are never dropped, then the others, the last dropped first
    inflation: Array  # of the full model, whose error every step inherits
    # By size, the score where a fold has dependent columns of its own, and NaN elsewhere. That fold
    # leaves out the highest of them, which a refit in `order` may not.
    deficient_scores: Array


def backward_search(G: Scored, whole: Array, least: int) -> Backward:
    """Drop columns until `least` are left."""
    d = len(whole) - 1
    columns, full = jnp.arange(d), G.map(lambda G: sweep_all(G, d))
    by_training = isinstance(G, Training)
    dependent = (full.value if by_training else sweep_all(whole, d)).inside[:d] == 0

    def score_if_deficient(swept: Scored, kept: Array) -> Array:
        deficient = (kept & ~dependent & (swept.value.inside[..., :d] == 0)).any()
        return jnp.where(deficient, swept.score(lambda s: s.diagonal[d]), jnp.nan)

    def step(state: tuple[Scored, Array], _: None) -> tuple[tuple[Scored, Array], Any]:
        swept, kept = state

        def rise(s: Swept) -> Array:
            w = s.coefficients(d)[:d]
            rise = -(w**2) / jnp.where(s.inside == 1, s.diagonal, 1)[:d]
            return rise if by_training else rise - _gain_of_stand_in(s, kept)

        scores = _among(kept, swept.score(rise))
        margin = tie_margin(G, slice(d), swept.map(lambda s: s.coefficients(d)[:d]))
        due = jnp.where((kept & dependent).any(), dependent, scores <= scores.min() + margin)
        j = jnp.where(kept & due, columns, 0).max()
        still_kept = kept & (columns != j)

        def drop(s: Swept) -> Swept:
            s = s.sweep(j, s.inside[j] == 1)
            if by_training:
                return s
            waiting = still_kept & s.can_enter(slice(d))
            return s.sweep(waiting.argmax(), waiting.any())

        return (swept.map(drop), still_kept), (j, score_if_deficient(swept, kept))

    end, (dropped, scores) = jax.lax.scan(step, (full, jnp.ones(d, bool)), length=d - least)
    order = jnp.append(jnp.argsort(~end[1])[:least], dropped[::-1])
    scores = jnp.append(score_if_deficient(*end), scores[::-1])
    return Backward(order, full.value.inflation().max(), scores)


def _among(allowed: Array, scores: Array) -> Array:
    return jnp.where(allowed & ~jnp.isnan(scores), scores, jnp.inf)


def _gain_of_stand_in(swept: Swept, kept: Array) -> Array:
    """For each column, the RSS won back by the first kept column that can enter once it has left.

    That is a column which depends on it in this fold, though not in the whole data.
    """
    d = len(kept)
    S, j, inside = swept.off_diagonal, jnp.arange(d), swept.inside[:d] == 1
    ratios = S[:d, :d] / jnp.where(inside, swept.diagonal[:d], 1)[:, None]
    pivots = swept.diagonal[:d] - ratios * S[:d, :d]  # [j, s]: of column s once j has left
    revived = inside[:, None] & kept & ~inside & (pivots > swept.error(slice(d)))
    s = jnp.where(revived, j, d).min(1)
    with_y = S[d, s] - ratios[j, s] * S[d, j]
    return jnp.where(s < d, with_y**2 / jnp.where(s < d, pivots[j, s], 1), 0)
