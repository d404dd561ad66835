"""Running a long search from the host in short device calls, between which it can be stopped."""

import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import jax
import numpy as np

from jaxreg._core.arrays import Array
from jaxreg._selection.branch_and_bound import BranchAndBound
from jaxreg._selection.job import UNLIMITED, Found, Report, Solver
from jaxreg._selection.ranking import Shortlist
from jaxreg._selection.scores import Scored
from jaxreg._selection.solvers import Plan

_SECONDS_PER_CALL = 0.1
_SECONDS_BEFORE_BAR = 1.0
_MOST_THREADS = 8


@dataclasses.dataclass
class Supervisor:
    plan: Plan
    seconds_left: float
    progress: bool | None
    runs: list[Found | None] = dataclasses.field(default_factory=list)
    elapsed: float = 0.0

    def search(self, G: Scored) -> None:
        """Each stage takes every run in turn, so that a stop finds them all with an answer."""
        self.runs = [None] * len(G.value)
        for stage in self.plan.stages:
            for run, found in enumerate(self.runs):
                seconds = min(stage.seconds, self.seconds_left / (len(self.runs) - run))
                if found is None:
                    self.seconds_left -= self._run(stage.solver, G, run, math.inf)
                elif seconds > 0 and not found.optimal.all():
                    self.seconds_left -= self._run(stage.solver, G, run, seconds)

    def best_so_far(self) -> Found | None:
        if not self.runs or any(found is None for found in self.runs):
            return None
        return jax.tree.map(lambda *parts: np.stack(parts), *self.runs)

    def _run(self, solver: Solver, G: Scored, run: int, seconds: float) -> float:
        """Returns the time spent, without that of compiling."""
        earlier, spent, bar = self.runs[run], 0.0, None
        per_step = solver.step_cost(jax.tree.map(lambda a: np.empty(a.shape[1:], bool), G)) / 1e9
        compiled = _advance(solver, G, run, np.int32(0), _start(solver, G, run, earlier))
        states, threads = [jax.block_until_ready(compiled)[0]], _threads(solver)
        steps = _steps(per_step, min(seconds, _SECONDS_PER_CALL) / 2)
        retired: list[Report] = []  # what the threads found in parts that are finished
        with contextlib.ExitStack() as stack:
            pool = stack.enter_context(ThreadPoolExecutor(threads))
            while True:
                advance = functools.partial(_advance, solver, G, run, np.int32(steps))
                began = perf_counter()
                states, reports = map(list, zip(*_side_by_side(pool, advance, states), strict=True))
                reports, took = jax.device_get(reports), perf_counter() - began
                spent, self.elapsed = spent + took, self.elapsed + took
                report = functools.reduce(_joined, [*reports, *retired])
                self.runs[run] = _better(earlier, report)

                is_long = self.elapsed > _SECONDS_BEFORE_BAR and not report.finished
                if bar is None and (is_long if self.progress is None else self.progress):
                    bar = stack.enter_context(_bar(solver, self.progress))
                if bar is not None:
                    bar.update(round(100 * float(report.share)) - bar.n)
                if report.finished or spent >= seconds:
                    return spent
                if threads > 1 and spent > _SECONDS_PER_CALL:  # short searches lose by threads
                    if done := [part for part in (*retired, *reports) if part.finished]:
                        retired = [functools.reduce(_joined, done)]
                    states = _dealt(solver, states, reports, threads)
                per_step = max(took / steps, per_step / 8)
                steps = _steps(per_step, seconds - spent)


def _steps(per_step: float, seconds: float) -> int:
    return int(np.clip(min(seconds, _SECONDS_PER_CALL) / per_step, 1, UNLIMITED - 1))


@functools.partial(jax.jit, static_argnames="solver")
def _start(solver: Solver, G: Scored, run: int, seeds: Found | None) -> Any:
    return solver.start(jax.tree.map(lambda a: a[run], G), seeds)


@functools.partial(jax.jit, static_argnames="solver", donate_argnames="state")
def _advance(solver: Solver, G: Scored, run: int, steps: Array, state: Any) -> tuple[Any, Report]:
    G = jax.tree.map(lambda a: a[run], G)
    state = solver.advance(G, state, steps)
    return state, solver.report(G, state)


def _threads(solver: Solver) -> int:
    """A step of branch and bound keeps only one core of a CPU busy."""
    if not isinstance(solver, BranchAndBound) or jax.default_backend() != "cpu":
        return 1
    return min(os.cpu_count() or 1, _MOST_THREADS, max(1, 2**20 // solver.job.units.d**2))


_share = jax.jit(BranchAndBound.share, static_argnums=0)


def _dealt(solver: Solver, states: list[Any], reports: list[Report], threads: int) -> list[Any]:
    """Give each idle thread a part of a busy one's tree."""
    busy = [state for state, report in zip(states, reports, strict=True) if not report.finished]
    parts = threads - len(busy) + 1
    if parts == 1:
        return busy
    return [*busy[1:], *(_share(solver, busy[0], part, parts) for part in range(parts))]


def _side_by_side(pool: ThreadPoolExecutor, f: Callable[[Any], Any], items: Any) -> list[Any]:
    if len(items) == 1:
        return [f(items[0])]
    x64 = jax.enable_x64.value  # which is local to a thread

    def in_thread(item: Any) -> Any:
        with jax.enable_x64(x64):
            return jax.block_until_ready(f(item))

    return list(pool.map(in_thread, items))


def _joined(a: Report, b: Report) -> Report:
    """Of two parts of one search."""
    lists = _merged(Shortlist(*a.found[:2]), Shortlist(*b.found[:2]), a.margins)
    optimal = a.found.optimal & b.found.optimal
    found = Found(np.array(lists.masks), np.array(lists.scores), optimal)
    return Report(found, a.margins, optimal.all(), optimal.mean())


def _better(old: Found | None, report: Report) -> Found | None:
    """The report covers the first sizes. Where it proves nothing, its finds join the old ones."""
    new = report.found
    if old is None:
        return new if report.finished else None
    best, count = jax.tree.map(np.array, old), len(new.masks)
    lists = Shortlist(new.masks, new.scores)
    if not new.optimal.all():
        earlier = Shortlist(old.masks[:count], old.scores[:count])
        lists = jax.device_get(_merged(earlier, lists, report.margins))
    for ours, merged, proven in zip(best[:2], lists, new[:2], strict=True):
        ours[:count][~old.optimal[:count]] = merged[~old.optimal[:count]]
        ours[:count][new.optimal] = proven[new.optimal]
    best.optimal[:count] |= new.optimal
    return best


_merged = jax.jit(jax.vmap(Shortlist.merge))


def _bar(solver: Solver, progress: bool | None) -> Any:
    from tqdm.auto import tqdm  # late, as in a notebook without widgets the import warns

    return tqdm(
        desc=solver.label,
        total=100,
        bar_format="{l_bar}{bar}| {elapsed}",
        disable=False if progress else None,
        leave=False,
        miniters=0,
    )
