"""Which solvers `best_subset` runs, and the searches that it refuses."""

import dataclasses
import decimal
import math

from jaxreg._core.backend.batches import batch_size
from jaxreg._core.backend.platforms import platform
from jaxreg._selection.enumeration import exhaustive
from jaxreg._selection.enumeration.exhaustive import Exhaustive
from jaxreg._selection.job import Job
from jaxreg._selection.planning.plan import Plan, Stage
from jaxreg._selection.pruning.branch_and_bound import BranchAndBound
from jaxreg._selection.runs import Search
from jaxreg._selection.swap import Swap

SOLVERS = "auto", "exhaustive", "branch_and_bound", "swap"

# Costs are rough nanoseconds on one CPU core.
_WORTH_THREADS, _SECOND, _HOUR = 4e7, 1e9, 3600e9
_USUALLY_PROVEN = 120  # units
_MOST_BOUNDED_COLUMNS = 1500  # which keeps branch and bound under 1 GiB


def make_plan(
    solver: str, job: Job, folds: int, rows: int, time_limit: float | None, on_host: bool
) -> Plan:
    """`folds` is 0 where training error ranks the candidates, and `rows` are those to spare."""
    if not job.units.count:
        return Plan((), is_short=True)
    units, cost = job.units, exhaustive.cost(job, folds)
    swap, enumerate_all = Stage(Swap(job)), Stage(Exhaustive(job))
    refit = len(job.sizes) * job.top * job.width**3 / 3 * max(1, 2 * folds)
    if solver == "branch_and_bound" and folds:
        raise ValueError(
            'solver="branch_and_bound" has bounds only for training error. Add '
            'rank_by="training" to let the held-out data choose the size, or use another solver.'
        )
    if solver == "branch_and_bound" and units.d > _MOST_BOUNDED_COLUMNS:
        raise ValueError(
            f'X has {units.d:,} columns, and solver="branch_and_bound" takes at most '
            f'{_MOST_BOUNDED_COLUMNS:,}. Pass exclude, or use solver="swap".'
        )
    if solver == "auto" and not folds and units.d <= _MOST_BOUNDED_COLUMNS:
        # Bounds say nothing while a node's columns outnumber the rows.
        pays = units.d < rows and cost > 400 * batch_size(1) + 2 * units.d**3
        if pays and (cost <= _HOUR or units.count <= _USUALLY_PROVEN or time_limit is not None):
            solver = "branch_and_bound"
            if cost <= _HOUR and (time_limit is None or 1 + 2 * cost / _SECOND < time_limit):
                bound = Stage(BranchAndBound(job), 0.2 + cost / _SECOND / 2)
                return Plan((swap, bound, enumerate_all), is_short=False)
    if solver in ("auto", "exhaustive") and time_limit is None:
        if cost > _HOUR:
            raise ValueError(_too_many_subsets(job, folds, rows))
        # NumPy results are waited for anyway, and the host can put every core to work.
        longest = _WORTH_THREADS if on_host and platform().threads > 1 else _SECOND
        return Plan((enumerate_all,), is_short=cost < longest)
    if refit > 60 * _SECOND:
        raise ValueError(
            f"Fitting the best subsets of {len(job.sizes):,} sizes, with up to {job.width:,} "
            "columns each, would take minutes. Lower max_k or top, or use forward_selection."
        )
    if solver == "swap":
        return Plan((swap,), is_short=units.d**2 * job.width * max(1, 2 * folds) < _SECOND / 50)
    if solver == "branch_and_bound":
        return Plan((swap, Stage(BranchAndBound(job))), is_short=False)
    assert time_limit is not None
    if cost < min(max(time_limit, 0.1), 1) * _SECOND / 10:
        return Plan((enumerate_all,), is_short=True)
    return Plan((swap, *_enumerations(job, folds, time_limit)), is_short=False)


def search_on_rows(
    solver: str, job: Job, folds: int, time_limit: float | None, on_host: bool
) -> Search | None:
    """For when cross-products cannot rank the subsets. As one device call, it must be short."""
    if solver == "swap" or not job.units.count:
        return None
    seconds = min(20 if on_host else 2, math.inf if time_limit is None else time_limit / 2)
    cost = exhaustive.cost(dataclasses.replace(job, on_rows=True), folds)
    return exhaustive.enumerate_on_rows if cost < seconds * _SECOND else None


def _enumerations(job: Job, folds: int, time_limit: float) -> list[Stage]:
    """The sizes that fit well within the time, and then the most that are worth attempting."""

    def within(cost: float) -> Job:
        stop = job.sizes.start
        while stop < job.sizes.stop:
            if exhaustive.cost(_up_to(job, stop + 1), folds) > cost:
                break
            stop += 1
        return _up_to(job, stop)

    jobs = within(time_limit * _SECOND / 4), within(max(_HOUR, 4 * time_limit * _SECOND))
    return [Stage(Exhaustive(part)) for part in dict.fromkeys(jobs) if part.sizes]


def _up_to(job: Job, stop: int) -> Job:
    return dataclasses.replace(job, sizes=range(job.sizes.start, stop))


def _too_many_subsets(job: Job, folds: int, rows: int) -> str:
    units, sizes = job.units, job.sizes
    everything = len(sizes) > units.count
    count = 2**units.count if everything else sum(math.comb(units.count, k) for k in sizes[:200])
    by_bounds = ""
    if units.d < rows and units.d <= _MOST_BOUNDED_COLUMNS:
        by_bounds = 'rank_by="training", ' if folds else 'solver="branch_and_bound", '
    return (
        f"best_subset might have to score {'over ' * (len(sizes) > 200 and not everything)}"
        f"{decimal.Decimal(count):.2g} subsets of the {units.count} "
        f"{'groups' if units.grouped else 'columns'} of X, which is too many. Lower k or "
        f'max_k, or use {by_bounds}time_limit, solver="swap" or forward_selection.'
    )
