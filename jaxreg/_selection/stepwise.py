"""Forward and backward search: each step scores every column at once, then sweeps the best."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array
from jaxreg._core.sweep import Swept, independent
from jaxreg._selection.scores import Scored, tie_margin


def forward_order(G: Scored, steps: int) -> Array:
    """The columns in the order that they enter."""
    columns = jnp.arange(G.value.shape[-1] - 1)

    def changes(swept: Swept) -> Array:
        return _change(swept, swept.can_enter(columns))

    def step(state: tuple[Scored, Array], _: None) -> tuple[tuple[Scored, Array], Array]:
        swept, outside = state
        j = _tied_for_best(G, swept, changes, outside, Swept.can_enter).argmax()
        return (swept.map(lambda s: s.enter(j)), outside.at[j].set(False)), j

    start = G.map(Swept.empty), jnp.ones(len(columns), bool)
    return jax.lax.scan(step, start, length=steps)[1]


def backward_order(G: Scored, whole: Array, least: int) -> Array:
    """All columns: the `least` that are never dropped, then the others, the last dropped first."""
    d = len(whole) - 1
    columns = jnp.arange(d)
    dependent = ~independent(whole[:d, :d], jnp.ones(d, bool))

    def step(state: tuple[Scored, Array], _: None) -> tuple[tuple[Scored, Array], Array]:
        swept, kept = state

        def changes(swept: Swept) -> Array:
            loss = _change(swept, swept.inside[:d] == 1)
            return loss + _change_by_stand_in(swept, kept) if G.held_out else loss

        def drop(swept: Swept) -> Swept:
            swept = swept.sweep(j, swept.inside[j] == 1)
            if not G.held_out:
                return swept
            waiting = kept.at[j].set(False) & swept.can_enter(columns)
            return swept.enter(waiting.argmax(), waiting.any())

        best = _tied_for_best(G, swept, changes, kept, lambda s, j: s.inside[j] == 1)
        j = d - 1 - jnp.where((kept & dependent).any(), kept & dependent, best)[::-1].argmax()
        return (swept.map(drop), kept.at[j].set(False)), j

    full = G.map(lambda G: jax.lax.fori_loop(0, d, lambda j, s: s.enter(j), Swept.empty(G)))
    (_, kept), dropped = jax.lax.scan(step, (full, jnp.ones(d, bool)), length=d - least)
    return jnp.append(jnp.argsort(~kept)[:least], dropped[::-1])


def _change(swept: Swept, movable: Array) -> Array:
    """The change in RSS from sweeping each column: a fall on the way in, a rise on the way out."""
    pivots = jnp.where(movable, jnp.diag(swept.S)[:-1], 1)
    return jnp.where(movable, -(swept.S[-1, :-1] ** 2) / pivots, 0)


def _change_by_stand_in(swept: Swept, kept: Array) -> Array:
    """The change in RSS when a kept column takes the place of each dropped one.

    In one fold alone, a column may depend on others. It comes back once one of those has left.
    """
    S, j = swept.S, jnp.arange(len(kept))
    inside = swept.inside[:-1] == 1
    ratios = S[:-1, :-1] / jnp.where(inside, jnp.diag(S)[:-1], 1)[:, None]
    pivots = jnp.diag(S)[:-1] - ratios * S[:-1, :-1]  # [j, s]: of column s once j has left
    revives = inside[:, None] & kept & ~inside & (pivots > swept.error(j))
    s, found = revives.argmax(1), revives.any(1)
    with_y = S[-1, s] - ratios[j, s] * S[-1, j]
    return jnp.where(found, -(with_y**2) / jnp.where(found, pivots[j, s], 1), 0)


def _tied_for_best(
    G: Scored,
    swept: Scored,
    changes: Callable[[Swept], Array],
    allowed: Array,
    movable: Callable[[Swept, Array], Array],
) -> Array:
    """A mask of the allowed columns whose score is within rounding error of the least."""
    scores = swept.score(changes)
    scores = jnp.where(allowed & ~jnp.isnan(scores), scores, jnp.inf)
    j = scores.argmin()
    leader = swept.map(lambda s: s.coefficients_after(j, movable(s, j)))
    return allowed & (scores <= scores[j] + tie_margin(G, jnp.arange(len(allowed)), leader))
