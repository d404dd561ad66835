"""Which sizes a search covers, and which of them it returns."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._core.data import Data
from jaxreg._core.inputs import checks
from jaxreg._selection.job import Job
from jaxreg._selection.layout import Layout
from jaxreg._selection.masked import Models

CRITERIA = "bic", "aic", "cp", "adjr2", "ebic"


def largest_size(data: Data, layout: Layout, k: Any, max_k: Any) -> int:
    """In units, so without those that are included."""
    if k is not None and max_k is not None:
        raise ValueError(
            "k and max_k are both given. Pass k to fix the size, or max_k to limit it."
        )
    units, included, rows = layout.units, layout.included, data.fewest_rows - data.fit_intercept
    if units.fixed > rows:
        raise ValueError(
            f"include holds {units.fixed} columns, but {data.fewest_rows} training rows determine "
            f"at most {rows} coefficients. Include fewer."
        )
    by_rows = int((units.fixed + np.cumsum(sorted(units.widths)) <= rows).sum())
    if k is None and max_k is None:
        return by_rows
    name = "max_k" if k is None else "k"
    size = checks.whole_number(name, max_k if k is None else k)
    kind = "columns" if len(layout.columns) == included + units.count else "groups"
    if size < included:
        raise ValueError(
            f"{name} is {size}, but include holds {included} {kind}, which count toward the size. "
            f"Pass a {name} of at least {included}."
        )
    if k is not None and size > included + units.count:
        others = " besides those in exclude" * (len(layout.columns) < data.rows.d)
        raise ValueError(
            f"k is {size}, but X has {included + units.count} {kind}{others}. "
            f"Pass a k of at most {included + units.count}."
        )
    if k is not None and size > included + by_rows:
        raise ValueError(
            f"k is {size}, but {data.fewest_rows} training rows determine at most {rows} "
            f"coefficients. Pass a k of at most {included + by_rows}."
        )
    return min(size - included, by_rows)


def read_criterion(criterion: Any, data: Data, layout: Layout) -> str | None:
    held_out = data.validation is not None or data.folds is not None
    if criterion is None:
        return None if held_out else "bic"
    criterion = checks.one_of("criterion", criterion, CRITERIA)
    if held_out:
        raise ValueError(
            "criterion and held-out data are both given, and each would choose the size. "
            "Pass either criterion, or validation or cv."
        )
    if criterion == "cp" and layout.units.d + data.fit_intercept >= data.fewest_rows:
        raise ValueError(
            f'criterion="cp" takes the noise variance from the model of all {layout.units.d} '
            f'columns, which {data.fewest_rows} rows cannot give. Use "ebic", or cv.'
        )
    return criterion


def criteria(
    name: str,
    models: Models,
    full: Models | None,
    job: Job,
    unit: Array,
    rows: Array,
    intercept: bool,
) -> Array:
    """By size. A model with enough terms to interpolate gets the worst value there is."""
    terms = models.rank if job.units.grouped else job.units.fixed + np.array(job.sizes)
    spare = rows - terms - intercept
    rss = jnp.maximum(models.scores, models.margins)
    if name == "adjr2":
        return jnp.where(spare > 0, 1 - rss * (rows - intercept) / spare.clip(1), -jnp.inf)
    if name == "cp":
        assert full is not None
        variance = jnp.maximum(full.scores, full.margins) / (rows - full.rank - intercept)
        values = rss / variance - rows + 2 * (terms + intercept)
    else:
        values = rows * (jnp.log(rss) + jnp.log(unit))
        values += terms * (2 if name == "aic" else jnp.log(rows))
    if name == "ebic":
        values += jnp.array([2 * math.log(math.comb(job.units.count, k)) for k in job.sizes])
    return jnp.where(spare > 0, values, jnp.inf)


def choose_size(models: Models, name: str | None, values: Array | None) -> Array:
    """The position of the best size. Of tied scores the smaller model wins."""
    scores = jnp.where(jnp.isnan(models.scores), jnp.inf, models.scores)
    # Sizes need not share their huge coefficients, so here the error of those counts uncapped.
    ceilings = scores + models.errors
    if values is None:
        return (scores <= jnp.nanmin(ceilings)).argmax()
    # With groups, a model of more units may have fewer terms, and so win with a higher RSS.
    position = jnp.arange(len(scores))
    simpler = (position < position[:, None]) & (models.rank <= models.rank[:, None])
    best_simpler = jnp.where(simpler, scores, jnp.inf).min(1)
    losses = -values if name == "adjr2" else values
    return jnp.where(ceilings < best_simpler, losses, jnp.inf).argmin()
