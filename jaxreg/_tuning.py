"""Held-out loss as a differentiable function of the penalty."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core import checks
from jaxreg._core.arrays import Array, dot, numpy_or_jit, take
from jaxreg._core.folds import PADDING
from jaxreg._core.moments import Rows
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, nan_if
from jaxreg._penalized import arguments
from jaxreg._penalized.fits import elastic_net, lasso, ridge
from jaxreg._penalized.fitting import fit_kernel
from jaxreg._penalized.model import Model

_MODELS: dict[Any, Callable[..., Model]] = {
    ridge: arguments.ridge_model,
    lasso: arguments.lasso_model,
    elastic_net: arguments.elastic_net_model,
}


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
        fit: `jaxreg.ridge`, `jaxreg.lasso` or `jaxreg.elastic_net`.
        lam: The penalty, in any form that the fit takes, and the same in every fold.
        X: The features, of shape (n, d).
        y: The target, of shape (n,), or (n, t) for the mean loss of several.
        validation: Held-out rows, as `(X, y)` or `(X, y, weights)`.
        cv: A number of contiguous folds, one fold label per row, a splitter, or (train, test)
            index pairs. The loss is then the mean over the folds.
        sample_weight: Row weights, which with `cv` weigh the errors too.
        fit_intercept: Whether to fit an intercept.
        **options: The fit's own: `standardize`, `l1_ratio`, `solver`, `tol` and `max_iter`.

    Examples:
        >>> X, y = [[-1], [1], [-1], [1]], [-2, 2, -2, 2]
        >>> slope = jax.grad(lambda lam: validation_loss(lasso, lam, X, y, validation=(X, y)))
        >>> print(f"{slope(8.0):.4f}")
        0.2500
    """
    if not any(fit is known for known in _MODELS):
        raise TypeError(
            f"fit is {fit!r}. Pass jaxreg.ridge or jaxreg.lasso or jaxreg.elastic_net itself, "
            "with options as keywords."
        )
    if options.keys() - (valid := list(inspect.signature(_MODELS[fit]).parameters)):
        unknown = min(options.keys() - valid)
        raise TypeError(f"{fit.__name__} has no option {unknown!r}. Its options: {valid}.")
    if validation is None and cv is None:
        raise ValueError("validation and cv are both missing. Pass one of them.")
    lam, model = checks.nonnegative("lam", lam), _MODELS[fit](**options)
    data = arguments.read_model_data(
        model, X, y, sample_weight, fit_intercept, validation, cv, others=lam
    )
    _, train, test = data.problems()
    fits = data.run(_fit_folds, train, test, *arguments.split_lam(model, lam, data))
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


@jax.jit
def _fit_folds(train: Problem, test: Problem, model: Model, lam: Array) -> Fit:
    fits = jax.vmap(fit_kernel, (0, None, None))(_by_fold(train), model, lam)
    return dataclasses.replace(fits, status=jnp.maximum(fits.status.max(), test.status().max()))


@numpy_or_jit
def _held_out_rows(rows: Rows, index: Array, fold: Array, train: Problem, test: Problem) -> Rows:
    """The rows at `index`, about their folds' training centres, with weights that sum to 1."""
    (X, y, weight), train, totals = rows.take(index), _by_fold(train), _by_fold(test).weight
    X = X - train.origin[fold] - train.x_centre[fold]
    return Rows(X, y - train.y_centre[fold], weight / totals[fold] / len(totals))


@numpy_or_jit
def _mean_error(rows: Rows, fold: Array, coefs: Array) -> Array:
    if rows.y.ndim == 1:
        return (rows.weight * (rows.y - (rows.X * coefs[fold]).sum(1)) ** 2).sum()
    fitted = sum((fold == i)[:, None] * dot(rows.X, coef.T) for i, coef in enumerate(coefs))
    return dot(rows.weight, (rows.y - fitted) ** 2).mean()
