"""Exhaustive search: the choice of route, and the settling of ties."""

import dataclasses
import functools
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, either, take
from jaxreg._core.backend.meshes import WHOLE, in_parts, mesh_of
from jaxreg._selection.enumeration import all_subsets, small_subsets
from jaxreg._selection.enumeration.partial_subsets import free_part, places
from jaxreg._selection.job import UNLIMITED, Found, Job, Report, Steps
from jaxreg._selection.masked import fit_masks
from jaxreg._selection.ranking import Ranked, Shortlist
from jaxreg._selection.scores import Scored, copies

_COST_PER_FOLD = 4


def fastest_route(job: Job) -> ModuleType:
    return min(all_subsets, small_subsets, key=lambda route: route.cost(job))


@functools.lru_cache
def cost(job: Job, folds: int) -> float:
    """Rough nanoseconds on one CPU core."""
    return fastest_route(job).cost(job) * max(1, _COST_PER_FOLD * folds)


class _State(NamedTuple):
    step: Array
    leaders: Ranked
    lists: Shortlist  # one for each size
    margins: Array
    bounds: Array  # scores under these count as equal
    second_round: Array


@dataclasses.dataclass(frozen=True)
class Exhaustive:
    """Scores every subset. Of tied ones, the first in the order of column indices wins.

    What counts as a tie depends on the leader's coefficients. So a first round finds the leaders,
    and only if one has a close rival does a second count all scores near the leader's as equal.
    """

    job: Job
    label: ClassVar[str] = "Subsets scored"

    def start(self, G: Scored, seeds: Found | None) -> _State:
        job, none = self.job, jnp.zeros(len(self.job.sizes), G.value.dtype)
        lists = jax.vmap(lambda _: Shortlist.empty(places(job), job.units.count, none.dtype))(none)
        leaders = fastest_route(job).start(G, job)
        return _State(jnp.int32(0), leaders, lists, none, none - jnp.inf, jnp.array(False))

    def advance(self, G: Scored, state: _State, steps: Array) -> _State:
        """On a mesh, each device takes its share of the steps."""
        parts, axes = mesh.size if (mesh := mesh_of(G)) else 1, (WHOLE, WHOLE, WHOLE, 0)

        def scan(G: Scored, state: _State, steps: Array, part: Array) -> Ranked:
            return take(self.scan(G, state, steps, part[0], parts), None)

        def stretch(carry: tuple[_State, Array]) -> tuple[_State, Array]:
            old, steps = carry
            found = in_parts(scan, (G, old, steps, jnp.arange(parts, dtype=jnp.int32)), axes)
            return self.settle(G, old, steps, found), steps - (self._stop(G, old, steps) - old.step)

        def goes_on(carry: tuple[_State, Array]) -> Array:
            return (carry[0].step < self._total(G)) & (carry[1] > 0)

        return jax.lax.while_loop(goes_on, stretch, (state, jnp.int32(steps)))[0]

    def scan(self, G: Scored, state: _State, steps: Array, part: Array, parts: Array) -> Ranked:
        """The leaders among one in every `parts` of the next steps of this round."""
        route, own = (
            fastest_route(self.job),
            Steps(state.step + part, self._stop(G, state, steps), parts),
        )
        return route.advance(self._free(G), self.job, state.bounds, route.start(G, self.job), own)

    def settle(self, G: Scored, old: _State, steps: Array, found: Ranked) -> _State:
        """After those steps, given what each part found, along a leading axis."""
        job, route, stop = self.job, fastest_route(self.job), self._stop(G, old, steps)
        leaders = old.leaders.against(jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), found))
        lists, rivals = route.winners(self._free(G), job, old.bounds, leaders)
        margins = fit_masks(G, None, job.units.spread(lists.masks[:, 0]), job.width).margins
        bounds = lists.scores[:, 0] + margins
        tied = (jnp.minimum(rivals, lists.scores[:, 1]) <= bounds).any()
        again = (stop == self._total(G)) & tied & ~old.second_round
        lists = either(old.second_round & (stop < self._total(G)), old.lists, lists)
        going_on = old._replace(step=stop, leaders=leaders, lists=lists, margins=margins)
        restart = _State(jnp.int32(0), route.start(G, job), lists, margins, bounds, again)
        return either(again, restart, going_on)

    def _free(self, G: Scored) -> Scored:
        return G if self.job.on_rows else free_part(G, self.job.units)

    def _total(self, G: Scored) -> int:
        return int(fastest_route(self.job).ends(G, self.job)[-1])

    def _stop(self, G: Scored, state: _State, steps: Array) -> Array:
        return state.step + jnp.minimum(steps, self._total(G) - state.step)

    def report(self, G: Scored, state: _State) -> Report:
        job, ends = self.job, fastest_route(self.job).ends(G, self.job)

        lists = jax.tree.map(lambda a: a[:, :1], state.lists)
        if job.top > 1:  # the rounds settle only the ties for first place
            lists = jax.vmap(lambda a, margin: a.best(job.top, margin))(state.lists, state.margins)
        found = Found(lists.masks, lists.scores, state.second_round | (state.step >= ends))
        return Report(found, state.margins, state.step == ends[-1], state.step / int(ends[-1]))

    def step_cost(self, G: Scored) -> float:
        return cost(self.job, copies(G) // 2) / fastest_route(self.job).ends(G, self.job)[-1]


def enumerate_on_rows(G: Scored, whole: Any, job: Job) -> Found:
    solver = Exhaustive(job)
    return solver.report(G, solver.advance(G, solver.start(G, None), UNLIMITED)).found
