"""`validation_loss`, as users call it."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax, numpy_or_jit
from jaxreg._core.backend.derivatives import nan_if
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.data import Data
from jaxreg._core.inputs.sparse import is_sparse
from jaxreg._core.modes import Outcome
from jaxreg._core.moments import Moments
from jaxreg._core.problem import Problems
from jaxreg._core.reading import lists_folds
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, worst
from jaxreg._penalized import arguments, host
from jaxreg._penalized.fits import elastic_net, fit_data, lasso, ridge
from jaxreg._penalized.grid import Grid
from jaxreg._penalized.model import Model
from jaxreg._tuning.errors import (
    Blocks,
    errors_of_problems,
    errors_of_rows,
    fit_folds,
    held_out_blocks,
)
from jaxreg._tuning.leave_one_out import left_out_loss

_MODELS: dict[Any, Callable[..., Model]] = {
    ridge: arguments.ridge_model,
    lasso: arguments.lasso_model,
    elastic_net: arguments.elastic_net_model,
}


def read_model(fit: Any, options: dict[str, Any]) -> Model:
    if not any(fit is known for known in _MODELS):
        raise TypeError(
            f"fit is {fit!r}. Pass jaxreg.ridge or jaxreg.lasso or jaxreg.elastic_net itself, "
            "with options as keywords."
        )
    if options and options.keys() - (valid := list(inspect.signature(_MODELS[fit]).parameters)):
        unknown = min(options.keys() - valid)
        raise TypeError(f"{fit.__name__} has no option {unknown!r}. Its options: {valid}.")
    return _MODELS[fit](**options)


@on_any_mesh
def validation_loss(
    fit: Callable[..., Fit],
    lam: Any,
    X: Any,
    y: Any = None,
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
            index pairs. The loss is then the mean over the folds. For ridge, "loo" leaves out each
            row in turn.
        sample_weight: Row weights, which with `cv` weigh the errors too.
        fit_intercept: Whether to fit an intercept.
        **options: The fit's own: `standardize`, `l1_ratio`, `solver`, `tol` and `max_iter`.

    Examples:
        >>> X, y = [[-1], [1], [-1], [1]], [-2, 2, -2, 2]
        >>> slope = jax.grad(lambda lam: validation_loss(lasso, lam, X, y, validation=(X, y)))
        >>> print(f"{slope(8.0):.4f}")
        0.2500
    """
    model, lam = read_model(fit, options), arguments.by_column("lam", lam, X)
    if validation is None and cv is None and not lists_folds(X):
        raise ValueError("validation and cv are both missing. Pass one of them.")
    data, scored_by = arguments.read_held_out(
        model, X, y, sample_weight, fit_intercept, validation, cv, others=lam
    )
    model, lam = arguments.split_lam(model, lam, data)
    if scored_by == arguments.LEAVE_ONE_OUT:
        problems, mode = arguments.held_out_problems(data, Grid(lam, 1).is_faint(model)), data.mode
        found = mode.call(_leave_one_out, problems, model, lam, fit_intercept=data.fit_intercept)
        return mode.checked(found).value
    held_out = data.validation or data.rows
    if isinstance(held_out, Moments) or is_sparse(held_out.X):
        found = data.mode.call(_from_products, data.problems("scores"), model, lam)
        return data.mode.checked(found).value
    if data.mode.on_host and data.folds is None:
        return _of_one_fit(data, model, lam)
    # Rows spare the held-out cross-products, but a new number of them compiles.
    problems = data.problems("fits", keep_validation_rows=has_jax(data.validation))
    fits = data.mode.checked(host.run(data, _fit_folds, problems, model, lam))
    return _mean_error(held_out_blocks(data, problems), fits)


def _of_one_fit(data: Data, model: Model, lam: Array) -> Array:
    rows, fit = data.validation, fit_data(data._replace(validation=None), model, lam)
    with np.errstate(all="ignore"):
        weight, total = rows.weights()
        loss = (weight / total @ (rows.y - fit.predict(rows.X)) ** 2).mean()
    if not np.isfinite(loss + total):
        raise ValueError((Status.BAD_DATA if total < np.inf else Status.BAD_WEIGHTS).message)
    return loss


@jax.jit
def _fit_folds(problems: Problems, model: Model, lam: Array) -> Outcome:
    assert problems.test is not None
    coefs, status = fit_folds(problems, model, lam, None)
    return Outcome(worst(status, problems.test.status()).max(), coefs)


@jax.jit
def _from_products(problems: Problems, model: Model, lam: Array) -> Outcome:
    assert problems.test is not None
    fits = _fit_folds(problems, model, lam)
    loss = errors_of_problems(problems.test, fits.value).mean()
    return Outcome(fits.status, nan_if(fits.status != Status.OK, loss))


@numpy_or_jit
def _mean_error(blocks: Blocks, fits: Outcome) -> Array:
    loss = errors_of_rows(blocks, fits.value).mean()
    return nan_if(fits.status != Status.OK, loss) if has_jax(loss) else loss


@jax.jit(static_argnames="fit_intercept")
def _leave_one_out(problems: Problems, model: Model, lam: Array, *, fit_intercept: bool) -> Outcome:
    losses, status = left_out_loss(problems, model, lam, fit_intercept)
    return Outcome(status.max(), nan_if(status.max() != Status.OK, losses.mean()))
