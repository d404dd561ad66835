"""The three searches, as users call them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array
from jaxreg._core.data import Data, Problems, read_data
from jaxreg._core.results import Selection
from jaxreg._core.status import Status, flag, nan_if, worst
from jaxreg._selection.exhaustive import best_masks, refuse_if_too_long
from jaxreg._selection.masked import Models, fit_masks, fit_nested
from jaxreg._selection.scores import (
    Scored,
    Training,
    augmented,
    cross_products,
    data_status,
    score_unit,
    scored_by,
)
from jaxreg._selection.sizes import bic, choose_size, largest_size
from jaxreg._selection.stepwise import backward_search, forward_order


def best_subset(
    X: Any,
    y: Any,
    k: int | None = None,
    *,
    max_k: int | None = None,
    validation: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> Selection:
    """Fit least squares on every subset of the columns, and return the one of least error.

    Subsets are ranked by mean squared error: on `validation` or by `cv` if one is given, and
    otherwise on the training rows. Ties go to the smaller model, then to the lower columns.

    Args:
        X: The features, of shape (n, d).
        y: The target, of shape (n,) or (n, 1).
        k: Choose exactly this many columns.
        max_k: Choose at most this many: the size of least held-out error, or else of least BIC.
            By default, as many as the columns and rows allow.
        validation: Held-out rows, as `(X, y)` or `(X, y, weights)`. They are never fitted.
        cv: A number of contiguous folds, one fold label per row, a splitter, or (train, test)
            index pairs. The models returned are fitted on all rows.
        sample_weight: Row weights, in the fits and in the errors.
        fit_intercept: Whether every model has an intercept.

    Examples:
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> best_subset(X, X[:, 1] - 2 * X[:, 4], cv=5).names
        ('x1', 'x4')
    """
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv, allow_column=True)
    largest = largest_size(data, k, max_k)
    sizes = range(0 if k is None else largest, largest + 1)
    folds = int(validation is not None) if data.folds is None else len(data.folds.test)
    refuse_if_too_long(data.rows.X.shape[1], sizes, folds)
    return _select(_exhaustive, data, sizes, None if k is None else largest)


def forward_selection(
    X: Any,
    y: Any,
    k: int | None = None,
    *,
    max_k: int | None = None,
    validation: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> Selection:
    """From no columns, keep adding the one that gives the least error.

    The arguments are those of `best_subset`. With `k`, the result covers sizes 0 to `k`.

    Examples:
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> forward_selection(X, X[:, 1] - 2 * X[:, 4], k=1).names
        ('x4',)
    """
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv, allow_column=True)
    largest = largest_size(data, k, max_k)
    return _select(_forward, data, range(largest + 1), None if k is None else largest)


def backward_selection(
    X: Any,
    y: Any,
    k: int | None = None,
    *,
    max_k: int | None = None,
    validation: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> Selection:
    """From all columns, keep dropping the one that leaves the least error.

    The arguments are those of `best_subset`. With `k`, the result covers sizes `k` to d. Columns
    that depend on earlier ones go first. Every training part needs more rows than columns.

    Examples:
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> backward_selection(X, X[:, 1] - 2 * X[:, 4]).names
        ('x1', 'x4')
    """
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv, allow_column=True)
    d = data.rows.X.shape[1]
    if d >= data.fewest_rows:
        raise ValueError(
            f"X has {d} columns and only {data.fewest_rows} training rows, so the full model fits "
            "exactly and no column is better to drop than another. Use forward_selection."
        )
    largest = largest_size(data, k, max_k)
    if k is None:
        return _select(_backward, data, range(largest + 1), None)
    return _select(_backward, data, range(largest, d + 1), largest)


# Searching is not differentiable, and sweeping out piles up error, so winners are fitted afresh.
def _exhaustive(G: Scored, whole: Array, sizes: range) -> Models:
    return fit_masks(G, whole, best_masks(*jax.lax.stop_gradient((G, whole)), sizes), sizes[-1])


def _forward(G: Scored, whole: Array, sizes: range) -> Models:
    return fit_nested(G, whole, forward_order(jax.lax.stop_gradient(G), sizes[-1]), np.array(sizes))


def _backward(G: Scored, whole: Array, sizes: range) -> Models:
    found = backward_search(*jax.lax.stop_gradient((G, whole)), sizes[0])
    models = fit_nested(G, whole, jnp.argsort(found.last_size)[: sizes[-1]], np.array(sizes))
    models = models._replace(inflation=jnp.maximum(models.inflation, found.inflation))
    scores = found.deficient_scores[sizes.start : sizes.stop]
    return models._replace(scores=jnp.where(jnp.isnan(scores), models.scores, scores.clip(0)))


Search = Callable[[Scored, Array, range], Models]


def _select(search: Search, data: Data, sizes: range, k: int | None) -> Selection:
    options = {"search": search, "sizes": sizes, "k": k, "fit_intercept": data.fit_intercept}
    return data.run(_kernel, data.problems(), **options)


@functools.partial(jax.jit, static_argnames=("search", "sizes", "k"))
def _kernel(
    problems: Problems, *, search: Search, sizes: range, k: int | None, fit_intercept: bool
) -> Selection:
    whole, G, size = problems.whole, cross_products(problems), jnp.array(sizes)
    models, unit = search(G, augmented(whole), sizes), score_unit(whole)

    # Traced weights can leave fewer rows than the shapes promised.
    rows = (problems.train or whole).count.min()
    needed = len(whole.x_scale) + 1 if search is _backward else (k or 0) + fit_intercept
    models = models._replace(scores=jnp.where(size + fit_intercept <= rows, models.scores, jnp.inf))

    criteria = bic(models, size, unit, rows, fit_intercept) if isinstance(G, Training) else None
    chosen = choose_size(models, criteria) if k is None else sizes.index(k)
    status = worst(
        data_status(problems),
        flag(Status.TOO_FEW_ROWS, rows < needed),
        flag(Status.ILL_CONDITIONED, models.ruined[chosen]),
    )
    failed = status != Status.OK

    def reported(values: Array) -> Array:
        return nan_if(failed, jnp.where(models.ruined, jnp.inf, values))

    supports, scores = models.supports & ~failed, reported(models.scores * unit)
    coefs, intercepts, anchor = whole.unscale(nan_if((failed | models.ruined)[:, None], models.w))
    return Selection(
        status=status,
        anchor=anchor._replace(prediction=anchor.prediction[chosen]),
        support=supports[chosen],
        coef=coefs[chosen],
        intercept=intercepts[chosen],
        score=scores[chosen],
        sizes=size,
        supports=supports,
        coefs=coefs,
        intercepts=intercepts,
        scores=scores,
        criteria=None if criteria is None else reported(criteria),
        scored_by=scored_by(G),
    )
