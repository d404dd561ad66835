"""Choosing a penalty by held-out error, as users call it."""

import dataclasses
from typing import Any

from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.inputs import checks
from jaxreg._core.results import CrossValidated
from jaxreg._penalized import arguments, host
from jaxreg._penalized.arguments import LEAVE_ONE_OUT, MAX_ITER, TOL
from jaxreg._penalized.choice import choose
from jaxreg._penalized.grid import Grid, read_grid
from jaxreg._penalized.model import Model, Solver


@on_any_mesh
def ridge_cv(
    X: Any,
    y: Any = None,
    lams: Any = None,
    *,
    cv: Any = None,
    validation: Any = None,
    per_target: bool = False,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
) -> CrossValidated:
    """Score `ridge` at each of `lams` on held-out rows, and fit it at the best.

    The arguments are those of `ridge_path`, and:

    Args:
        cv: A number of contiguous folds (5 by default), one fold label per row, a splitter, or
            (train, test) index pairs. For ridge, "loo" leaves out each row in turn, exactly and at
            the cost of one fit. Every fold uses the same `lams`, and all rows give the final fit.
        validation: Held-out rows in place of `cv`, as `(X, y)` or `(X, y, weights)`. They are
            never fitted.
        per_target: Whether each of several targets gets its own penalty. Otherwise they share the
            one of least mean error.

    Examples:
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> print(ridge_cv(X, y, [0.1, 1, 10], cv="loo").lam)
        0.1
    """
    model = arguments.with_factor(arguments.ridge_model(standardize), penalty_factor, X)
    grid = read_grid(lams, n_lams, lam_min_ratio)
    return choose_penalty(
        model, grid, X, y, sample_weight, fit_intercept, validation, cv, per_target
    )


@on_any_mesh
def lasso_cv(
    X: Any,
    y: Any = None,
    lams: Any = None,
    *,
    cv: Any = None,
    validation: Any = None,
    per_target: bool = False,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    solver: Solver = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> CrossValidated:
    """Score `lasso` at each of `lams` on held-out rows, and fit it at the best.

    The arguments are those of `lasso_path` and `ridge_cv`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((50, 4))
        >>> print(lasso_cv(X, 2 * X[:, 1]).fit.coef.round(2))
        [0. 2. 0. 0.]
    """
    model = arguments.with_factor(
        arguments.lasso_model(standardize, solver, tol, max_iter), penalty_factor, X
    )
    grid = read_grid(lams, n_lams, lam_min_ratio)
    return choose_penalty(
        model, grid, X, y, sample_weight, fit_intercept, validation, cv, per_target
    )


@on_any_mesh
def elastic_net_cv(
    X: Any,
    y: Any = None,
    lams: Any = None,
    l1_ratio: Any = 0.5,
    *,
    cv: Any = None,
    validation: Any = None,
    per_target: bool = False,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    solver: Solver = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> CrossValidated:
    """Score `elastic_net` at each of `lams` on held-out rows, and fit it at the best.

    The arguments are those of `elastic_net_path` and `ridge_cv`.

    Examples:
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> print(elastic_net_cv(X, y, [0.1, 1, 10], cv=2).lam)
        0.1
    """
    model = arguments.elastic_net_model(l1_ratio, standardize, solver, tol, max_iter)
    model, grid = (
        arguments.with_factor(model, penalty_factor, X),
        read_grid(lams, n_lams, lam_min_ratio),
    )
    return choose_penalty(
        model, grid, X, y, sample_weight, fit_intercept, validation, cv, per_target
    )


def choose_penalty(
    model: Model,
    grid: Grid,
    X: Any,
    y: Any,
    weight: Any,
    fit_intercept: Any,
    validation: Any,
    cv: Any,
    per_target: Any,
) -> CrossValidated:
    per_target = checks.one_of("per_target", per_target, (True, False))
    data, scored_by = arguments.read_held_out(
        model, X, y, weight, fit_intercept, validation, cv, others=grid.lams
    )
    problems = arguments.held_out_problems(data, grid.is_faint(model))
    per_target = per_target and bool(data.rows.target_shape)
    options = {
        "scored_by": scored_by,
        "per_target": per_target,
        "fit_intercept": data.fit_intercept,
    }
    in_numpy = host.takes_scores(data, problems.whole, model)
    result = data.finished(
        host.run(data, choose, problems, model, grid, in_numpy=in_numpy, **options)
    )
    if scored_by == LEAVE_ONE_OUT and not per_target:  # whose rows may have been padded
        result = dataclasses.replace(result, fold_scores=result.fold_scores[: len(data.rows.y)])
    return dataclasses.replace(result, fit=data.finished(result.fit))
