"""Forward and backward search: each step scores every column at once, then sweeps the best."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, dot
from jaxreg._core.sweep import Swept, inverse, lowered, sweep_all
from jaxreg._selection.scores import CrossValidation, Scored, held_out_diagonal, tie_margin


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
    size: Array  # of the model that is next to be scored
    last_size: Array  # by column, the size of the smallest model that holds it; 0 while it is kept
    inflation: Array  # of the full model, whose error every step inherits
    # By size, the score where a fold has dependent columns of its own, and NaN elsewhere. That fold
    # leaves out the highest of them, which a refit in another order may not.
    deficient_scores: Array


def backward_search(G: Scored, whole: Array, least: int) -> Backward:
    """Drop one column from each model, down to that of size `least`."""
    d = len(whole) - 1
    columns, by_folds = jnp.arange(d), isinstance(G, CrossValidation)
    independent = sweep_all(whole, columns >= 0).inside[:d] == 1 if by_folds else None

    def step(state: tuple[Backward, Scored]) -> tuple[Backward, Scored]:
        found, swept = state
        kept = found.last_size == 0
        left_out = kept & (swept.value.inside[..., :d] == 0)
        dependent = left_out if independent is None else kept & ~independent

        def rise(s: Swept) -> Array:
            rise = -(s.coefficients(d)[:d] ** 2) / jnp.where(s.inside == 1, s.diagonal, 1)[:d]
            return rise - _gain_of_stand_in(s, kept) if by_folds else rise

        scores = _among(kept, swept.score(rise))
        margin = tie_margin(G, slice(d), swept.map(lambda s: s.coefficients(d)[:d]))
        due = jnp.where(dependent.any(), dependent, kept & ~(scores > scores.min() + margin))
        j = jnp.where(due, columns, -1).max()

        def drop(s: Swept) -> Swept:
            s = s.sweep(j, s.inside[j] == 1)
            waiting = kept & (columns != j) & s.can_enter(slice(d))
            return s.sweep(waiting.argmax(), waiting.any()) if by_folds else s

        score = jnp.where(
            (left_out & ~dependent).any(), swept.score(lambda s: s.diagonal[d]), jnp.nan
        )
        return Backward(
            found.size - 1,
            jnp.where(columns == j, found.size, found.last_size),
            found.inflation,
            found.deficient_scores.at[found.size].set(score),
        ), swept.map(drop)

    def held_out_spread(found: Backward) -> Array:
        H = held_out_diagonal(G)
        return jnp.where(jnp.append(found.last_size == 0, True), H, 0).max()

    def from_fresh_sweeps(found: Backward) -> Backward:
        """A column with held-out outliers leaves large errors behind, so start again after it."""
        swept = G.map(lambda G: sweep_all(G, found.last_size == 0))
        found = found._replace(
            inflation=jnp.maximum(found.inflation, swept.value.inflation().max())
        )
        floor = held_out_spread(found) / 100

        def goes_on(state: tuple[Backward, Scored]) -> Array:
            return (state[0].size >= least) & ~(held_out_spread(state[0]) < floor)

        return jax.lax.while_loop(goes_on, step, (found, swept))[0]

    nothing = jnp.zeros(d + 1, whole.dtype)
    start = Backward(jnp.array(d), jnp.zeros(d, int), nothing[0], nothing)
    return jax.lax.while_loop(lambda found: found.size >= least, from_fresh_sweeps, start)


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
