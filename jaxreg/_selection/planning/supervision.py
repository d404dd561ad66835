"""Running a long search from the host in short device calls, between which it can be stopped."""

import contextlib
import dataclasses
import math
import warnings
from time import perf_counter
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxreg._core.backend.arrays import Array, stacked, take
from jaxreg._core.modes import depth_in_package
from jaxreg._selection.job import UNLIMITED, Found, Report, Solver
from jaxreg._selection.planning.crew import crew_for, merged
from jaxreg._selection.planning.plan import Plan, cautious, revised
from jaxreg._selection.pruning.branch_and_bound import BranchAndBound
from jaxreg._selection.ranking import Shortlist
from jaxreg._selection.scores import Scored

_SECONDS_PER_CALL = 0.25
_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BEFORE_HINT = 10.0


@dataclasses.dataclass
class Supervisor:
    plan: Plan
    seconds_left: float
    progress: bool | None
    runs: list[Found | None] = dataclasses.field(default_factory=list)
    doubtful: Array = None  # by run and size
    elapsed: float = 0.0

    def search(self, G: Scored) -> None:
        self._stages(G)
        if self.doubtful.any():
            second = Supervisor(self.plan, self.seconds_left, self.progress, elapsed=self.elapsed)
            second._stages(cautious(G))
            for run, (old, new) in enumerate(zip(self.runs, second.runs, strict=True)):
                assert old is not None and new is not None
                self.runs[run] = revised(old, new, self.doubtful[run], self.doubtful[run])

    def _stages(self, G: Scored) -> None:
        """Each stage takes every run in turn, so that a stop finds them all with an answer."""
        self.doubtful = np.zeros((len(G.value), len(self.plan.stages[0].solver.job.sizes)), bool)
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
        runs = stacked(self.runs)
        return runs._replace(optimal=runs.optimal & ~self.doubtful)

    def _run(self, solver: Solver, G: Scored, run: int, seconds: float) -> float:
        """Returns the time spent, without that of compiling."""
        earlier, spent, bar = self.runs[run], 0.0, None
        per_step = solver.step_cost(jax.tree.map(lambda a: np.empty(a.shape[1:], bool), G)) / 1e9
        crew = crew_for(solver, G, run, earlier)
        steps = _steps(per_step, min(seconds, crew.seconds_of_first_call))
        with contextlib.ExitStack() as stack:
            while True:
                began = perf_counter()
                report, took = crew.advance(steps), perf_counter() - began
                if not G.value.is_fully_addressable:  # all processes must take the same steps
                    took = float(multihost_utils.broadcast_one_to_all(np.float32(took)))
                spent, self.elapsed = spent + took, self.elapsed + took
                self.doubtful[run, : len(report.margins)] = report.doubtful
                holds_seeds = isinstance(solver, BranchAndBound)
                self.runs[run] = report.found if holds_seeds else _better(earlier, report)

                is_long = self.elapsed > _SECONDS_BEFORE_BAR and not report.finished
                if bar is None and (is_long if self.progress is None else self.progress):
                    bar = stack.enter_context(_bar(solver, self.progress))
                if bar is not None:
                    bar.update(round(100 * float(report.share)) - bar.n)
                if report.finished or spent >= seconds:
                    return spent
                if spent - took <= _SECONDS_BEFORE_HINT < spent and self.seconds_left == math.inf:
                    _warn_of_dependent_columns(solver, G.value[run])
                per_step = max(took / steps, per_step / 8)
                steps = _steps(per_step, seconds - spent)


def _steps(per_step: float, seconds: float) -> int:
    return int(np.clip(min(seconds, _SECONDS_PER_CALL) / per_step, 1, UNLIMITED - 1))


def _better(old: Found | None, report: Report) -> Found | None:
    """The report covers the first sizes. Where it proves nothing, its finds join the old ones."""
    new = report.found
    if old is None:
        return new if report.finished else None
    best, count = jax.tree.map(np.array, old), len(new.masks)
    lists = Shortlist(new.masks, new.scores)
    if not new.optimal.all():
        lists = merged(take(old, slice(count)), new, report.margins)
    for ours, joined, proven in zip(best[:2], lists, new[:2], strict=True):
        ours[:count][~old.optimal[:count]] = joined[~old.optimal[:count]]
        ours[:count][new.optimal] = proven[new.optimal]
    best.optimal[:count] |= new.optimal
    return best


def _warn_of_dependent_columns(solver: Solver, G: Array) -> None:
    if not isinstance(solver, BranchAndBound) or solver.job.units.grouped:
        return
    xx = np.asarray(G)[:-1, :-1]
    dependent = np.count_nonzero(xx.diagonal()) - np.linalg.matrix_rank(xx, hermitian=True)
    if dependent > 1:
        warnings.warn(
            f"{dependent} columns of X depend on others, and each can multiply the search's time. "
            "If they are the dummies of factors, pass groups, or drop one level of each. "
            "time_limit returns the best so far.",
            RuntimeWarning,
            stacklevel=depth_in_package(),
        )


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
