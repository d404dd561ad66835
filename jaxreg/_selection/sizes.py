"""Which sizes a search covers, and which of them it returns."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core import checks
from jaxreg._core.arrays import Array
from jaxreg._core.data import Data
from jaxreg._selection.masked import Models


def largest_size(data: Data, k: Any, max_k: Any) -> int:
    d, by_rows = data.rows.X.shape[1], data.fewest_rows - data.fit_intercept
    if k is None:
        return min(d, by_rows, d if max_k is None else checks.whole_number("max_k", max_k))
    if max_k is not None:
        raise ValueError(
            "k and max_k are both given. Pass k to fix the size, or max_k to limit it."
        )
    k = checks.whole_number("k", k)
    if k > d:
        raise ValueError(f"k is {k}, but X has {d} columns. Pass a k of at most {d}.")
    if k > by_rows:
        raise ValueError(
            f"k is {k}, but {data.fewest_rows} training rows determine at most {by_rows} "
            f"coefficients. Pass a k of at most {by_rows}."
        )
    return k


def bic(models: Models, sizes: Array, unit: Array, rows: Array, fit_intercept: bool) -> Array:
    """n log(MSE) + size log(n), or inf for a model with enough terms to interpolate."""
    log_mse = jnp.log(jnp.maximum(models.scores, models.margins)) + jnp.log(unit)
    return jnp.where(sizes + fit_intercept < rows, rows * log_mse + sizes * jnp.log(rows), jnp.inf)


def choose_size(models: Models, criteria: Array | None) -> Array:
    """The position of the best size. Of tied scores the smaller model wins."""
    scores = jnp.where(jnp.isnan(models.scores), jnp.inf, models.scores)
    if criteria is None:
        best = scores.argmin()
        return (scores <= scores[best] + models.margins[best]).argmax()
    best_smaller = jnp.append(jnp.inf, jax.lax.cummin(scores)[:-1])
    return jnp.where(scores + models.margins < best_smaller, criteria, jnp.inf).argmin()
