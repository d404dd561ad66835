"""Stepwise search with swaps: up through the sizes and down again, exchanging units at each."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._core.sweep import Swept, sweep_all
from jaxreg._selection.job import Found, Job, Report
from jaxreg._selection.ranking import among, first_few, first_of_least
from jaxreg._selection.scores import Scored, copies, tie_margin
from jaxreg._selection.units import Units

_OVERSHOOT = 8  # sizes past the largest, so that the way down starts somewhere new


class _Walk(NamedTuple):
    inside: Array
    stage: Array  # the size on the way up; it keeps counting on the way down
    swaps: Array  # made at this stage
    masks: Array  # the best so far, by size
    scores: Array


@dataclasses.dataclass(frozen=True)
class Swap:
    """Finds, for each size, a subset that no exchange of one unit for another improves."""

    job: Job
    label: ClassVar[str] = "Swapping"

    @property
    def _turn(self) -> int:
        return min(self.job.units.count, self.job.sizes[-1] + _OVERSHOOT)

    @property
    def _last_stage(self) -> int:
        return 2 * self._turn - self.job.sizes[0]

    def start(self, G: Scored, seeds: Found | None) -> _Walk:
        masks = jnp.arange(self.job.units.count) < jnp.arange(self._turn + 1)[:, None]
        scores = jnp.full(len(masks), jnp.inf, G.value.dtype)
        return _Walk(masks[0], jnp.int32(0), jnp.int32(0), masks, scores)

    def advance(self, G: Scored, state: _Walk, steps: Array) -> _Walk:
        units, every = self.job.units, jnp.arange(self.job.units.count)

        def step(state: tuple[_Walk, Array, Scored, Array]) -> tuple[_Walk, Array, Scored, Array]:
            walk, steps, swept, peak = state
            score, margin = swept.score(lambda s: s.diagonal[-1]), _margin(G, swept)
            size, rising = walk.inside.sum(), walk.stage < self._turn
            better = score < walk.scores[size] - margin
            masks = walk.masks.at[size].set(jnp.where(better, walk.inside, walk.masks[size]))
            scores = walk.scores.at[size].set(jnp.where(better, score, walk.scores[size]))

            # Ties go to the lowest unit to enter, and to the highest to leave.
            added, dropped, exchanged = _moves(swept, units, walk.inside)
            by_entering = exchanged.min(0)
            swaps = (by_entering.min() < score - margin) & (walk.swaps < 2 * units.count)
            enters = first_of_least(jnp.where(swaps, by_entering, added), margin, ~walk.inside)
            leaving = jnp.where(swaps, exchanged[:, enters], dropped)
            leaves = units.count - 1 - first_of_least(leaving[::-1], margin, walk.inside[::-1])
            inside = walk.inside | (every == enters) & (swaps | rising)
            inside &= ~((every == leaves) & (swaps | ~rising))
            walk = _Walk(inside, walk.stage + ~swaps, (walk.swaps + 1) * swaps, masks, scores)
            peak = jnp.maximum(peak, _magnitude(swept))
            return walk, steps - 1, swept.map(lambda s: s.become(units.spread(inside))), peak

        def goes_on(state: tuple) -> Array:
            return (state[0].stage <= self._last_stage) & (state[1] > 0)

        def from_fresh_sweeps(state: tuple[_Walk, Array]) -> tuple[_Walk, Array]:
            """Entries that were large leave large errors behind, so start again after them."""
            swept = _swept(G, units, state[0].inside)

            def accurate(state: tuple[_Walk, Array, Scored, Array]) -> Array:
                return goes_on(state) & ~(state[3] > 100 * _magnitude(state[2]))

            return jax.lax.while_loop(accurate, step, (*state, swept, _magnitude(swept)))[:2]

        return jax.lax.while_loop(goes_on, from_fresh_sweeps, (state, jnp.int32(steps)))[0]

    def report(self, G: Scored, state: _Walk) -> Report:
        job, sizes, count = self.job, np.array(self.job.sizes), self.job.units.count

        def with_neighbours(inside: Array) -> tuple[Array, Array]:
            swept = _swept(G, job.units, inside)
            exchanged = _moves(swept, job.units, inside)[2][::-1].T
            scores = jnp.append(exchanged, swept.score(lambda s: s.diagonal[-1]))
            moves, scores = first_few(scores, count * count, job.top, _margin(G, swept))
            enters, from_end = jnp.divmod(moves[:, None], count)
            moved = (jnp.arange(count) == enters) | (jnp.arange(count)[::-1] == from_end)
            return inside ^ (moved & (enters < count)), scores

        finished = state.stage > self._last_stage
        masks = state.masks[sizes, None].repeat(job.top, 1)
        scores = state.scores[sizes, None].repeat(job.top, 1)
        if job.top > 1:
            masks, scores = jax.lax.cond(
                finished, lambda: jax.lax.map(with_neighbours, masks[:, 0]), lambda: (masks, scores)
            )
        all_tried = finished & ((sizes <= 1) | (sizes == count))
        share = state.stage / (self._last_stage + 1)
        return Report(
            Found(masks, scores, all_tried), jnp.zeros_like(scores[:, 0]), finished, share
        )

    def step_cost(self, G: Scored) -> float:
        units = self.job.units
        return 2e4 + copies(G) * units.d**2 * (self.job.width if units.grouped else 3)


def _swept(G: Scored, units: Units, inside: Array) -> Scored:
    return G.map(lambda G: sweep_all(G, units.spread(inside)))


def _margin(G: Scored, swept: Scored) -> Array:
    w = swept.map(lambda s: s.coefficients(-1)[:-1])
    return tie_margin(G, slice(-1), w, swept.score(lambda s: s.diagonal[-1]))


def _magnitude(swept: Scored) -> Array:
    """Of the largest entries that the columns in the model bring with them."""
    largest = [abs(part.diagonal * swept.value.inside).max() for part in swept]
    return jnp.stack(largest).max(initial=1)


def _moves(swept: Scored, units: Units, inside: Array) -> tuple[Array, Array, Array]:
    """The scores after adding each unit, dropping each, and exchanging each [out, in] pair."""
    d = units.d

    def rss_with_each(s: Swept) -> Array:
        blocks = units.blocks(s.diagonal * s.can_enter(slice(None)), s.off_diagonal)
        return s.diagonal[d] - units.gains(blocks, s.off_diagonal[d, :d])

    def without_group(s: Swept, unit: Array) -> tuple[Array, Array]:
        s = s.become(units.spread(inside & (jnp.arange(units.count) != unit)))
        return s.diagonal[d], rss_with_each(s)

    def without_column(s: Swept, row: Array, pivot: Array, is_in: Array) -> tuple[Array, Array]:
        ratio = row * (is_in / jnp.where(is_in == 1, pivot, 1))
        diagonal, with_y = s.diagonal - ratio * row, s.off_diagonal[d] - ratio * row[d]
        pivots = jnp.where(diagonal > s.error(slice(None)), diagonal, 0)
        return diagonal[d], diagonal[d] - units.gains(pivots[:d, None], with_y[:d])

    def rss(s: Swept) -> tuple[Array, Array, Array]:
        if units.grouped:
            without = jax.lax.map(lambda unit: without_group(s, unit), jnp.arange(units.count))
        else:
            rows = (a[units.fixed : d] for a in s)
            without = jax.vmap(without_column, (None, 0, 0, 0))(s, *rows)
        return rss_with_each(s), *without

    added, dropped, exchanged = swept.score(rss)
    return (
        among(~inside, added),
        among(inside, dropped),
        among(inside[:, None] & ~inside, exchanged),
    )
