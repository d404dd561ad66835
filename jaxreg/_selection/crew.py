"""One solver at work from the host. On a CPU, branch and bound may share its tree among threads."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxreg._core.arrays import Array, take
from jaxreg._selection.branch_and_bound import BranchAndBound
from jaxreg._selection.job import Found, Report, Solver
from jaxreg._selection.ranking import Shortlist
from jaxreg._selection.scores import Scored

_MOST_THREADS = 8


@functools.partial(jax.jit, static_argnames="solver")
def _start(solver: Solver, G: Scored, run: int, seeds: Found | None) -> Any:
    return solver.start(take(G, run), seeds)


@functools.partial(jax.jit, static_argnames="solver", donate_argnames="state")
def _advance(solver: Solver, G: Scored, run: int, steps: Array, state: Any) -> tuple[Any, Report]:
    G = take(G, run)
    state = solver.advance(G, state, steps)
    return state, solver.report(G, state)


_share = jax.jit(BranchAndBound.share, static_argnums=0)
_merge = jax.jit(jax.vmap(Shortlist.merge))


def merged(a: Found, b: Found, margins: Array) -> Shortlist:
    return jax.device_get(_merge(Shortlist(*a[:2]), Shortlist(*b[:2]), margins))


class Crew:
    def __init__(self, solver: Solver, G: Scored, run: int, seeds: Found | None) -> None:
        """Takes no step, but compiles them, so that `advance` can be timed."""
        self.solver, self._advance = solver, functools.partial(_advance, solver, G, run)
        state, _ = self._advance(np.int32(0), _start(solver, G, run, seeds))
        self._states = [jax.block_until_ready(state)]
        self._finished: list[Report] = []  # what was found in the parts that are finished

    def advance(self, steps: int) -> Report:
        x64 = jax.enable_x64.value  # which is local to a thread

        def work(state: Any) -> tuple[Any, Report]:
            with jax.enable_x64(x64):
                state, report = self._advance(np.int32(steps), state)
                return state, jax.device_get(report)

        with ThreadPoolExecutor(len(self._states)) as pool:
            parts = list((pool.map if len(self._states) > 1 else map)(work, self._states))
        self._states = [state for state, report in parts if not report.finished]
        if finished := [report for _, report in parts if report.finished]:
            self._finished = [functools.reduce(_joined, self._finished + finished)]
        unfinished = [report for _, report in parts if not report.finished]
        return functools.reduce(_joined, self._finished + unfinished)

    def use_idle_cores(self) -> None:
        """A step of branch and bound keeps only one core of a CPU busy."""
        if not isinstance(self.solver, BranchAndBound) or jax.default_backend() != "cpu":
            return
        by_memory = 2**20 // self.solver.job.units.d**2
        parts = min(os.cpu_count() or 1, _MOST_THREADS, by_memory) - len(self._states) + 1
        if parts > 1:
            busy = self._states.pop(0)
            self._states += [_share(self.solver, busy, part, parts) for part in range(parts)]


def _joined(a: Report, b: Report) -> Report:
    """Of two parts of one tree."""
    masks, scores = merged(a.found, b.found, np.minimum(a.margins, b.margins))
    margins = np.where((masks[:, 0] == a.found.masks[:, 0]).all(1), a.margins, b.margins)
    optimal = a.found.optimal & b.found.optimal
    return Report(Found(masks, scores, optimal), margins, optimal.all(), optimal.mean())
