"""Held-out loss as a differentiable function of the penalty."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._core import checks
from jaxreg._core.arrays import Array, numpy_or_jit, take
from jaxreg._core.data import read_data
from jaxreg._core.folds import PADDING
from jaxreg._core.moments import Rows
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, nan_if, worst
from jaxreg._penalized.lasso import lasso, lasso_kernel, lasso_options
from jaxreg._penalized.ridge import ridge, ridge_kernel


def validation_loss(
    fit: Callable[..., Fit],
    lam: Any,
    X: Any,
    y: Any,
    *,
    validation: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    **options: Any,
) -> Array:
    """The held-out mean squared error of `fit` at `lam`, for use with `jax.grad`.

    The derivative comes from the fit's optimality conditions, and not from its iterations.
    A JAX result has no status beside it, so it is NaN if any fit failed or did not converge.

    Args:
        fit: `jaxreg.ridge` or `jaxreg.lasso`.
        lam: The penalty, the same in every fold.
        X: The features, of shape (n, d).
        y: The target, of shape (n,).
        validation: Held-out rows, as `(X, y)` or `(X, y, weights)`.
        cv: A number of contiguous folds, one fold label per row, a splitter, or (train, test)
            index pairs. The loss is then the mean over the folds.
        sample_weight: Row weights, which with `cv` weigh the errors too.
        fit_intercept: Whether to fit an intercept.
        **options: For the LASSO, `solver`, `tol` and `max_iter`.

    Examples:
        >>> X, y = [[-1], [1], [-1], [1]], [-2, 2, -2, 2]
        >>> slope = jax.grad(lambda lam: validation_loss(lasso, lam, X, y, validation=(X, y)))
        >>> print(f"{slope(8.0):.4f}")
        0.2500
    """
    if fit is not ridge and fit is not lasso:
        raise TypeError(
            f"fit is {fit!r}. Pass jaxreg.ridge or jaxreg.lasso itself, with options as keywords."
        )
    valid = lasso_options() if fit is lasso else {}
    if unknown := sorted(options.keys() - valid.keys()):
        raise TypeError(f"{fit.__name__} has no option {unknown[0]!r}. Its options: {list(valid)}.")
    if validation is None and cv is None:
        raise ValueError("validation and cv are both missing. Pass one of them.")
    lam = checks.nonnegative("lam", lam)
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv, others=lam)
    _, train, test = data.problems()
    kernel, options = (lasso_kernel, lasso_options(**options)) if valid else (ridge_kernel, {})
    fits = data.run(_fit_folds, train, test, lam, kernel=kernel, options=(*options.items(),))
    # Residuals keep digits that held-out cross-products lose when the fit is close.
    rows = data.validation or data.rows
    table = np.arange(len(rows.y))[None] if data.folds is None else data.folds.test
    fold, place = np.nonzero(table != PADDING)
    held_out = data.mode.cast(_held_out_rows(rows, table[fold, place], fold, train, test))
    loss = _mean_error(held_out, fold, fits.coef)
    return loss if data.mode.on_host else nan_if(fits.status != Status.OK, loss)


def _by_fold(problem: Problem) -> Problem:
    """A validation set is one fold."""
    return problem if problem.weight.ndim else take(problem, None)


@functools.partial(jax.jit, static_argnames=("kernel", "options"))
def _fit_folds(train: Problem, test: Problem, lam: Array, *, kernel: Any, options: Any) -> Fit:
    fits = jax.vmap(lambda problem: kernel(problem, lam, **dict(options)))(_by_fold(train))
    return dataclasses.replace(fits, status=worst(fits.status.max(), test.status()))


@numpy_or_jit
def _held_out_rows(rows: Rows, index: Array, fold: Array, train: Problem, test: Problem) -> Rows:
    """The rows at `index`, about their folds' training centres, with weights that sum to 1."""
    (X, y, weight), train, totals = rows.take(index), _by_fold(train), _by_fold(test).weight
    X = X - train.origin[fold] - train.x_centre[fold]
    return Rows(X, y - train.y_centre[fold], weight / totals[fold] / len(totals))


@numpy_or_jit
def _mean_error(rows: Rows, fold: Array, coefs: Array) -> Array:
    return (rows.weight * (rows.y - (rows.X * coefs[fold]).sum(1)) ** 2).sum()
