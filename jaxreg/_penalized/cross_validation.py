"""Choosing a penalty by held-out error, as users call it."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core import checks
from jaxreg._core.arrays import standard_error
from jaxreg._core.data import Problems
from jaxreg._core.results import CrossValidated
from jaxreg._core.status import Status, nan_if
from jaxreg._penalized import arguments
from jaxreg._penalized.arguments import MAX_ITER, TOL
from jaxreg._penalized.fitting import fit_kernel
from jaxreg._penalized.grid import Grid, read_grid
from jaxreg._penalized.held_out import Errors, held_out_errors, leave_one_out_errors
from jaxreg._penalized.model import Model, Solver

_FOLDS = 5


def ridge_cv(
    X: Any,
    y: Any,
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
    model = arguments.with_factor(arguments.ridge_model(standardize), penalty_factor)
    grid = read_grid(lams, n_lams, lam_min_ratio)
    return _choose(model, grid, X, y, sample_weight, fit_intercept, validation, cv, per_target)


def lasso_cv(
    X: Any,
    y: Any,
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
        arguments.lasso_model(standardize, solver, tol, max_iter), penalty_factor
    )
    grid = read_grid(lams, n_lams, lam_min_ratio)
    return _choose(model, grid, X, y, sample_weight, fit_intercept, validation, cv, per_target)


def elastic_net_cv(
    X: Any,
    y: Any,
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
        arguments.with_factor(model, penalty_factor),
        read_grid(lams, n_lams, lam_min_ratio),
    )
    return _choose(model, grid, X, y, sample_weight, fit_intercept, validation, cv, per_target)


def _choose(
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
    scored_by = "cross-validation" if validation is None else "validation"
    if isinstance(cv, str) and cv == "loo" and model.kind == "ridge" and validation is None:
        X = X if hasattr(X, "columns") else checks.matrix("X", X, check_values=False)
        if len(X) < 2:
            raise ValueError('cv is "loo", which needs at least 2 rows. Pass more rows.')
        # With standardize each row that is left out changes the penalty, so no formula holds.
        cv, scored_by = (len(X), scored_by) if model.standardize else (None, "leave-one-out")
    elif cv is None and validation is None:
        cv = _FOLDS
    data = arguments.read_model_data(
        model, X, y, weight, fit_intercept, validation, cv, others=grid.lams
    )
    arguments.check_factor(model, data)
    if scored_by == "leave-one-out" and not data.is_wide:
        data = data._replace(validation=data.rows)
    problems = data.problems(keep_validation_rows=True)
    if data.folds is None:
        problems = problems._replace(train=None)  # which is the whole
    per_target = per_target and data.rows.y.ndim == 2
    options = {
        "scored_by": scored_by,
        "per_target": per_target,
        "fit_intercept": data.fit_intercept,
    }
    result = data.run(_kernel, problems, model, grid, **options)
    if scored_by == "leave-one-out" and not per_target:  # whose rows may have been padded
        result = dataclasses.replace(result, fold_scores=result.fold_scores[: len(data.rows.y)])
    return dataclasses.replace(result, fit=data.finished(result.fit))


@functools.partial(jax.jit, static_argnames=("scored_by", "per_target", "fit_intercept"))
def _kernel(
    problems: Problems,
    model: Model,
    grid: Grid,
    *,
    scored_by: str,
    per_target: bool,
    fit_intercept: bool,
) -> CrossValidated:
    lams = grid.values(problems.whole, model)
    (whole, train, test), fixed, values = jax.lax.stop_gradient((problems, model, lams))
    fold_scores = None
    if scored_by == "leave-one-out":
        errors = leave_one_out_errors(
            fixed, whole, test or whole, values, per_target, fit_intercept
        )
        fold_scores = None if per_target else errors.by_row.T * whole.count
    elif train is None:
        errors = held_out_errors(fixed, whole, test, values, per_target)
    else:
        folds = jax.lax.map(
            lambda fold: held_out_errors(fixed, *fold, values, per_target), (train, test)
        )
        fold_scores, count = folds.mean, len(folds.mean)
        se = standard_error(fold_scores / count, jnp.full(count, 1 / count, lams.dtype))
        errors = Errors(fold_scores.mean(0), se, None, folds.unconverged.any(0))

    least, column = errors.mean.min(0), lams[:, None] if per_target else lams
    lam = jnp.where(errors.mean == least, column, 0).max(0)
    best = ((errors.mean == least) & (column == lam)).argmax(0)
    within = least + jnp.nan_to_num(jnp.take_along_axis(errors.se, best[None], 0)[0])
    lam_1se = jnp.where(errors.mean <= within, column, 0).max(0)

    status = jnp.maximum(
        jnp.where(
            least < jnp.inf,
            errors.unconverged.any(0) * int(Status.NOT_CONVERGED),
            int(Status.ILL_CONDITIONED),
        ),
        model.status(lams),
    )
    for part in whole, train, test:
        status = status if part is None else jnp.maximum(status, part.status())
    is_bad = status > Status.NOT_CONVERGED
    fit = fit_kernel(problems.whole, model, lam)
    status = jnp.maximum(status, fit.status).astype(jnp.int32)
    coef = nan_if(is_bad[..., None], fit.coef)
    anchor = fit.anchor._replace(prediction=nan_if(is_bad, fit.anchor.prediction))
    fit = dataclasses.replace(
        fit,
        status=jnp.where(is_bad, status, fit.status),
        anchor=anchor,
        coef=coef,
        intercept=nan_if(is_bad, fit.intercept),
    )

    failed = is_bad if per_target else is_bad.all()
    lam, lam_1se = (
        nan_if(failed, a)[..., None] if per_target else nan_if(failed, a) for a in (lam, lam_1se)
    )
    scores, se = nan_if(failed, errors.mean), jnp.where(errors.mean < jnp.inf, errors.se, jnp.inf)
    return CrossValidated(
        status, anchor, lams, scores, fold_scores, nan_if(failed, se), lam, lam_1se, fit, scored_by
    )
