"""The three searches, as users call them."""

import contextlib
import math
import numbers
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.data import Data
from jaxreg._core.inputs import checks
from jaxreg._core.modes import depth_in_package
from jaxreg._core.problem import Problems
from jaxreg._core.reading import read_data
from jaxreg._core.results import Selection
from jaxreg._selection.backward import backward_search
from jaxreg._selection.forward import forward_search, suits_rows
from jaxreg._selection.job import Found, Job
from jaxreg._selection.layout import Layout, read_layout
from jaxreg._selection.planning.plan import Plan
from jaxreg._selection.planning.solvers import SOLVERS, make_plan, search_on_rows
from jaxreg._selection.planning.supervision import Supervisor
from jaxreg._selection.pruning.breadth_first import breadth_first
from jaxreg._selection.report import select, with_validation_se
from jaxreg._selection.runs import Request, Search, rankings
from jaxreg._selection.sizes import largest_size, read_criterion

_MOST_TOP = 100


@on_any_mesh
def best_subset(
    X: Any,
    y: Any = None,
    k: int | None = None,
    *,
    max_k: int | None = None,
    validation: Any = None,
    cv: Any = None,
    criterion: str | None = None,
    rank_by: str = "score",
    include: Any = None,
    exclude: Any = None,
    groups: Any = None,
    top: int = 1,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    solver: str = "auto",
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Selection:
    """Find the subset of the columns whose least-squares fit has the least error.

    Subsets are ranked by mean squared error: on `validation` or by `cv` if one is given, and
    otherwise on the training rows. Ties go to the smaller model, then to the lower columns.

    Args:
        X: The features, of shape (n, d).
        y: The target, of shape (n,) or (n, 1).
        k: Choose exactly this many columns.
        max_k: Choose at most this many: the size of least held-out error, or else the best by
            `criterion`. By default, as many as the columns and rows allow.
        validation: Held-out rows, as `(X, y)` or `(X, y, weights)`. They are never fitted.
        cv: A number of contiguous folds, one fold label per row, a splitter, or (train, test)
            index pairs. The models returned are fitted on all rows.
        criterion: Without held-out data: "bic" (the default), "aic", "cp", "adjr2" or "ebic".
        rank_by: "training" ranks the subsets of each size by training error, and repeats the
            search in each fold, so that held-out data chooses only the size.
        include: Columns that every model holds, as indices, names or a mask. They count toward
            the size.
        exclude: Columns that no model holds.
        groups: One label per column, or a dict from labels to lists of columns. A group enters
            whole, and counts once toward the size.
        top: How many of the best subsets of each size to report, up to 100.
        sample_weight: Row weights, in the fits and in the errors.
        fit_intercept: Whether every model has an intercept.
        solver: "exhaustive" scores every subset. "branch_and_bound" is exact too, for training
            error, and skips most. "auto" takes the faster of the two. "swap" is a heuristic.
        time_limit: Seconds after which to return the best so far, with `optimal` saying which
            sizes are proven. Compilation does not count.
        progress: Whether to show a bar. By default a long search does, on a terminal or in a
            notebook.

    Raises:
        KeyboardInterrupt: On Ctrl-C, with the best so far, if any, as its attribute `selection`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> best_subset(X, X[:, 1] - 2 * X[:, 4], cv=5).names
        ('x1', 'x4')
    """
    solver = checks.one_of("solver", solver, SOLVERS)
    progress = checks.one_of("progress", progress, (None, True, False))
    time_limit = _read_time_limit(time_limit)
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv)
    layout = read_layout(data.rows.d, data.names, include, exclude, groups)
    largest = largest_size(data, layout, k, max_k)
    sizes = range(0 if k is None else largest, largest + 1)
    call = _read_call(data, layout, sizes, None if k is None else largest, criterion, rank_by, top)

    rows = data.fewest_rows - data.fit_intercept
    job, folds = call.request.job, data.fold_count * (rank_by != "training")
    plan = make_plan(solver, job, folds, rows, time_limit, data.mode.on_host)
    call = call._replace(on_rows=search_on_rows(solver, job, folds, time_limit, data.mode.on_host))
    problems = data.problems("subsets")
    if checks.is_traced(problems) and (time_limit is not None or progress):
        raise TypeError(
            "time_limit and progress need the host's clock, so they do not work under jit, vmap or "
            'grad. Leave them out, or call best_subset outside; solver="swap" is always quick.'
        )
    must_prove = data.mode.on_host and solver != "swap" and time_limit is None
    is_plain = data.mode.on_host and solver == "auto" and not (folds or progress)
    if is_plain and (runs := breadth_first(problems, layout.columns, call.request)):
        return call.run(problems, plan, runs)
    if checks.is_traced(problems) or (plan.is_short and not (progress and plan.stages)):
        return _warn_if_unproven(call.run(problems, plan), must_prove)

    supervisor = Supervisor(plan, math.inf if time_limit is None else time_limit, progress)
    try:
        with data.mode.scope():
            G, _ = rankings(data.mode.cast(problems), layout.columns, request=call.request)
            supervisor.search(jax.tree.map(jnp.asarray, G))
    except KeyboardInterrupt as stop:
        runs, vars(stop)["selection"] = supervisor.best_so_far(), None
        with contextlib.suppress(ValueError):  # which must not take the place of the interrupt
            vars(stop)["selection"] = runs and call._replace(on_rows=None).run(problems, plan, runs)
        stop.add_note("The best so far, if any, is this exception's attribute `selection`.")
        raise
    return _warn_if_unproven(call.run(problems, plan, supervisor.best_so_far()), must_prove)


def _warn_if_unproven(selection: Selection, must_prove: bool) -> Selection:
    if (
        must_prove
        and selection.optimal is not None
        and not selection.optimal[selection.size - selection.sizes[0]]
    ):
        warnings.warn(
            "The chosen subset is not proven the best: X is nearly dependent or fits y almost "
            "exactly, and has too many subsets to score from its rows. Lower k or max_k, or drop "
            "redundant columns. The coefficients and scores are right.",
            RuntimeWarning,
            stacklevel=depth_in_package(),
        )
    return selection


@on_any_mesh
def forward_selection(
    X: Any,
    y: Any = None,
    k: int | None = None,
    *,
    max_k: int | None = None,
    validation: Any = None,
    cv: Any = None,
    criterion: str | None = None,
    rank_by: str = "score",
    include: Any = None,
    exclude: Any = None,
    groups: Any = None,
    top: int = 1,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> Selection:
    """From no columns, or those in `include`, keep adding the one that gives the least error.

    The arguments are those of `best_subset`. With `k`, the result covers the sizes up to `k`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> print(forward_selection(X, X[:, 1] - 2 * X[:, 4], k=2).order)
        [4 1]
    """
    wide: Any = {"wide_side": lambda n: n, "suits_wide": suits_rows}
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv, **wide)
    layout = read_layout(data.rows.d, data.names, include, exclude, groups)
    largest = largest_size(data, layout, k, max_k)
    sizes, size = range(largest + 1), None if k is None else largest
    call = _read_call(data, layout, sizes, size, criterion, rank_by, top)
    return call.run(data.problems("subsets"), forward_search)


@on_any_mesh
def backward_selection(
    X: Any,
    y: Any = None,
    k: int | None = None,
    *,
    max_k: int | None = None,
    validation: Any = None,
    cv: Any = None,
    criterion: str | None = None,
    rank_by: str = "score",
    include: Any = None,
    exclude: Any = None,
    groups: Any = None,
    top: int = 1,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> Selection:
    """From all columns, keep dropping the one that leaves the least error.

    The arguments are those of `best_subset`. With `k`, the result covers sizes `k` to d. Columns
    that depend on earlier ones go first. Every training part needs more rows than columns.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> backward_selection(X, X[:, 1] - 2 * X[:, 4]).names
        ('x1', 'x4')
    """
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv)
    layout = read_layout(data.rows.d, data.names, include, exclude, groups)
    d = layout.units.d
    if d >= data.fewest_rows:
        raise ValueError(
            f"X has {d} columns and only {data.fewest_rows} training rows, so the full model fits "
            "exactly and no column is better to drop than another. Use forward_selection."
        )
    largest = largest_size(data, layout, k, max_k)
    sizes = range(largest + 1) if k is None else range(largest, layout.units.count + 1)
    size = None if k is None else largest
    call = _read_call(data, layout, sizes, size, criterion, rank_by, top, fewest_rows=d + 1)
    return call.run(data.problems("subsets"), backward_search)


class _Call(NamedTuple):
    data: Data
    layout: Layout
    request: Request
    on_rows: Search | None = None  # for a `Plan`; a stepwise search takes rows as it is

    def run(self, problems: Problems, search: Search, runs: Found | None = None) -> Selection:
        options = {"columns": self.layout.columns, "request": self.request, "runs": runs}
        on_rows = self.on_rows if isinstance(search, Plan) else search
        searches = {"search": None if runs else search, "search_on_rows": on_rows}
        selection = self.data.run(select, problems, **searches, **options)
        return with_validation_se(selection, self.data)


def _read_call(
    data: Data,
    layout: Layout,
    sizes: range,
    k: int | None,
    criterion: Any,
    rank_by: Any,
    top: Any,
    fewest_rows: int = 0,
) -> _Call:
    units, intercept = layout.units, data.fit_intercept
    criterion = read_criterion(criterion, data, layout)
    by_training = checks.one_of("rank_by", rank_by, ("score", "training")) == "training"
    if not 1 <= (top := checks.whole_number("top", top)) <= _MOST_TOP:
        raise ValueError(f"top is {top}. Pass a number from 1 to {_MOST_TOP}.")
    terms = units.d + 1 if criterion == "cp" else units.fixed + (k or 0)
    job, fewest_rows = Job(units, sizes, top, data.is_wide), max(fewest_rows, terms + intercept)
    is_wide = units.d + intercept >= data.fewest_rows
    request = Request(
        job, layout.included, k, criterion, by_training, intercept, fewest_rows, is_wide
    )
    return _Call(data, layout, request)


def _read_time_limit(value: Any) -> float | None:
    if checks.static("time_limit", value) is None:
        return None
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise ValueError(f"time_limit is {value!r}. Pass a number of seconds, at least 0.")
    return float(value)
