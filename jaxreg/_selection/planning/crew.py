"""One solver at work from the host. On a CPU, threads share out the steps or the tree."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxreg._core.backend.arrays import Array, stacked, take
from jaxreg._core.backend.meshes import mesh_of
from jaxreg._core.backend.platforms import platform
from jaxreg._selection.enumeration.exhaustive import Exhaustive
from jaxreg._selection.job import UNLIMITED, Found, Report, Solver
from jaxreg._selection.pruning.branch_and_bound import BranchAndBound
from jaxreg._selection.ranking import Ranked, Shortlist
from jaxreg._selection.scores import Scored


@functools.partial(jax.jit, static_argnames="solver")
def _start(solver: Solver, G: Scored, run: int, seeds: Found | None) -> Any:
    return solver.start(take(G, run), seeds)


@functools.partial(jax.jit, static_argnames="solver", donate_argnames="state")
def _advance(solver: Solver, G: Scored, run: int, steps: Array, state: Any) -> tuple[Any, Report]:
    G = take(G, run)
    state = solver.advance(G, state, steps)
    return state, solver.report(G, state)


@functools.partial(jax.jit, static_argnames=("solver", "parts"))
def _scan(
    solver: Exhaustive, G: Scored, run: int, state: Any, parts: int, steps: Array, part: Array
) -> Ranked:
    return solver.scan(take(G, run), state, steps, part, parts)


@functools.partial(jax.jit, static_argnames="solver")
def _settle(
    solver: Exhaustive, G: Scored, run: int, state: Any, steps: Array, found: list[Ranked]
) -> tuple[Any, Report]:
    G = take(G, run)
    state = solver.settle(G, state, steps, stacked(found))
    return state, solver.report(G, state)


_share = jax.jit(BranchAndBound.share, static_argnums=0)
_merge = jax.jit(jax.vmap(Shortlist.merge))


def merged(a: Found, b: Found, margins: Array) -> Shortlist:
    return jax.device_get(_merge(Shortlist(*a[:2]), Shortlist(*b[:2]), margins))


def _in_threads(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    x64 = jax.enable_x64.value  # which is local to a thread

    def run(item: Any) -> Any:
        with jax.enable_x64(x64):
            return jax.block_until_ready(work(item))

    with ThreadPoolExecutor(len(items)) as pool:
        others = pool.map(run, items[1:])
        return [run(items[0]), *others]


def crew_for(solver: Solver, G: Scored, run: int, seeds: Found | None) -> "Crew | Enumerators":
    """It takes no step, but compiles them, so that `advance` can be timed."""
    threads = 1 if mesh_of(G) else platform().threads
    if isinstance(solver, Exhaustive) and threads > 1:
        return Enumerators(solver, G, run, threads)
    return Crew(solver, G, run, seeds, threads)


class Enumerators:
    """Threads take the place of the devices of a mesh."""

    seconds_of_first_call = math.inf

    def __init__(self, solver: Exhaustive, G: Scored, run: int, threads: int) -> None:
        self._search, self._threads = (solver, G, run), threads
        self._state = _start(solver, G, run, None)
        none, found = np.int32(0), [self._state.leaders] * threads
        _scan.lower(*self._search, self._state, threads, none, none).compile()
        _settle.lower(*self._search, self._state, none, found).compile()

    def advance(self, steps: int) -> Report:
        count = np.int32(min(steps + -steps % self._threads, UNLIMITED))
        scan = functools.partial(_scan, *self._search, self._state, self._threads, count)
        found = _in_threads(scan, list(np.arange(self._threads, dtype=np.int32)))
        self._state, report = _settle(*self._search, self._state, count, found)
        return jax.device_get(report)


class Crew:
    """Branch and bound may split its tree among the threads. Other solvers use one."""

    seconds_of_first_call = 0.005  # a search that ends within it starts no threads

    def __init__(
        self, solver: Solver, G: Scored, run: int, seeds: Found | None, threads: int
    ) -> None:
        self.solver, self._advance = solver, functools.partial(_advance, solver, G, run)
        state, _ = self._advance(np.int32(0), _start(solver, G, run, seeds))
        self._states, self._threads = [jax.block_until_ready(state)], threads
        self._finished: list[Report] = []  # what was found in the parts that are finished
        self._has_run = False

    def advance(self, steps: int) -> Report:
        if self._has_run:
            self._use_idle_cores()
        self._has_run = True
        parts = _in_threads(functools.partial(self._advance, np.int32(steps)), self._states)
        parts = [(state, jax.device_get(report)) for state, report in parts]
        self._states = [state for state, report in parts if not report.finished]
        if finished := [report for _, report in parts if report.finished]:
            self._finished = [functools.reduce(_joined, self._finished + finished)]
        unfinished = [report for _, report in parts if not report.finished]
        return functools.reduce(_joined, self._finished + unfinished)

    def _use_idle_cores(self) -> None:
        if not isinstance(self.solver, BranchAndBound):
            return
        by_memory = 2**20 // self.solver.job.units.d**2
        parts = min(self._threads, by_memory) - len(self._states) + 1
        if parts > 1:
            busy = self._states.pop(0)
            self._states += [_share(self.solver, busy, part, parts) for part in range(parts)]


def _joined(a: Report, b: Report) -> Report:
    """Of two parts of one tree."""
    masks, scores = merged(a.found, b.found, np.minimum(a.margins, b.margins))
    margins = np.where((masks[:, 0] == a.found.masks[:, 0]).all(1), a.margins, b.margins)
    optimal = a.found.optimal & b.found.optimal
    return Report(Found(masks, scores, optimal), margins, optimal.all(), optimal.mean())
