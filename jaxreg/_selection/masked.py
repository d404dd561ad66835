"""Least squares on given columns: `fit_subsets`, and the refit of each search's winners."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from jaxreg._core.backend.arrays import Array, has_jax, largest, rounding, standard_error, take
from jaxreg._core.backend.batches import batch_size, map_in_batches
from jaxreg._core.backend.derivatives import nan_if, with_derivative_of
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.guard.gaps import augmented
from jaxreg._core.inputs import checks
from jaxreg._core.problem import Problems
from jaxreg._core.reading import read_data
from jaxreg._core.results import SubsetFits
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.projection import Projected
from jaxreg._core.status import Status, flag, worst
from jaxreg._core.sweep import Deferred, cholesky, independent, most_inflation, restricted
from jaxreg._selection.from_rows import again_if, projections
from jaxreg._selection.scores import (
    CrossValidation,
    Scored,
    copies,
    cross_products,
    data_status,
    is_on_rows,
    score_unit,
    scored_by,
    tie_margin,
)


class Models(NamedTuple):
    """Fits at unit diagonal, along a leading axis."""

    supports: Array
    w: Array
    rss: Array  # on the rows that gave w
    rank: Array
    least_rank: Array  # on those rows or in any fold
    scores: Array
    score_se: Array | None  # over the folds
    margins: Array  # scores this close are tied
    errors: Array  # how far rounding may have moved the scores, which is the margin with no cap
    inflation: Array  # the worst `Swept.inflation` that each fit went through

    @property
    def ruined(self) -> Array:
        return self.inflation > most_inflation(self.w)

    @property
    def lack_digits(self) -> Array:
        """That the rows would give them."""
        least = limits(self.w).fits
        is_ill = least * self.inflation > self.rank**0.5
        is_close = least * self.errors > 8 * rounding(self.w) * self.scores
        return is_ill | is_close | (self.least_rank < self.supports.sum(-1))

    def with_values_of(self, exact: "Models") -> "Models":
        """Derivatives stay those of cross-products, or are NaN where those lost the fit."""
        is_lost = self.ruined | (self.rank != exact.rank) | (self.least_rank != exact.least_rank)
        mine = [
            nan_if(is_lost[:, None], self.w),
            *(nan_if(is_lost, a) for a in (self.rss, self.scores)),
        ]
        w, rss, scores = with_derivative_of(lambda *a: a, (exact.w, exact.rss, exact.scores), *mine)
        return exact._replace(w=w, rss=rss, scores=scores)


class _Fits(NamedTuple):
    w: Array
    rss: Array
    rank: Array
    inflation: Array


def fit_nested(G: Scored, whole: Array | None, columns: Array, counts: Array) -> Models:
    """Fit the first `count` of `columns` for each of `counts`.

    Scores come from G. By folds, the fits are those of `whole`, or else of the first fold.
    """
    if is_on_rows(G):
        return _by_sweeps(G, whole, columns, counts)
    models = _by_sweeps(*jax.lax.stop_gradient((G, whole)), columns, counts)
    values = models.w, models.rss, models.scores
    w, rss, scores = with_derivative_of(_by_cholesky, values, G, whole, columns, counts)
    return models._replace(w=w, rss=rss, scores=scores)


def _by_cholesky(
    G: Scored, whole: Array | None, columns: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """w, the RSS and the scores once more. Reverse mode would keep a matrix for every sweep."""
    d, inside = G.value.shape[-1] - 1, jnp.arange(len(columns)) < counts[:, None]

    def fit(G: Array) -> tuple[Array, Array]:
        if not len(columns):
            return jnp.zeros(inside.shape, G.dtype), jnp.full(len(counts), G[d, d])
        xx, xy = G[columns[:, None], columns], G[d, columns]
        solved, _ = independent(xx, inside.any(0))
        root = cholesky(restricted(xx, solved))
        parts = solve_triangular(root, xy * solved, lower=True) * inside
        return solve_triangular(root.T, parts.T).T, G[d, d] - (parts * parts).sum(1)

    fits = G.map(fit)
    w, rss = fits.value
    if isinstance(fits, CrossValidation):
        w, rss = take(fits.value, 0) if whole is None else fit(whole)
    return _scattered(w, columns, d), rss, fits.score(lambda fit: fit[1])


def _scattered(values: Array, columns: Array, d: int) -> Array:
    return jnp.zeros((len(values), d), values.dtype).at[:, columns].set(values)


def _nested(G: Array) -> _Fits:
    def step(state: tuple[Deferred, Array, Array], j: Array) -> tuple[Any, _Fits]:
        sweeps, y_row, inflation = state
        inside, row = sweeps.scales != 0, sweeps.row(j)
        model = _Fits((y_row * inside)[:-1], y_row[-1], inside.sum(dtype=G.dtype), inflation)
        growth = 1 + ((row * inside) ** 2).sum()
        enters = row[j] > rounding(G) * growth  # as in `Swept.can_enter`
        scale = enters / jnp.where(enters, row[j], 1)
        sweeps, u = sweeps.enter(j, j, row, scale)
        return (sweeps, y_row - scale * y_row[j] * u, inflation + scale * growth), model

    start = Deferred.empty(G, len(G)), G[-1], jnp.zeros((), G.dtype)
    return jax.lax.scan(step, start, jnp.arange(len(G)))[1]


def _nested_on_rows(G: Projected) -> _Fits:
    def step(s: Projected, j: Array) -> tuple[Projected, _Fits]:
        inflation = jax.lax.stop_gradient(s).inflation()
        return s.enter(j), _Fits(s.coefficients(-1)[:-1], s.diagonal[-1], s.inside.sum(), inflation)

    # In blocks, so that reverse mode keeps the vectors of few steps.
    count, block = len(G.inside), math.isqrt(len(G.inside))
    steps = np.arange(count + -count % block).clip(max=count - 1).reshape(-1, block)
    run = jax.checkpoint(functools.partial(jax.lax.scan, jax.checkpoint(step)))
    _, fits = jax.lax.scan(run, G.started(), steps)
    return jax.tree.map(lambda a: a.reshape(steps.size, *a.shape[2:]), fits)


def _by_sweeps(G: Scored, whole: Array | None, columns: Array, counts: Array) -> Models:
    d = G.value.shape[-1] - 1
    with_y = jnp.append(columns, d)

    def fit(G: Any) -> _Fits:
        if isinstance(G, Projected):
            return take(_nested_on_rows(G.on(with_y)), counts)
        return take(_nested(G[with_y[:, None], with_y]), counts)

    def margin(i: Array) -> Array:
        return tie_margin(G, columns, fits.map(lambda fit: fit.w[i]), scores[i])

    fits = G.map(fit)
    scores = jnp.maximum(fits.score(lambda fit: fit.rss), 0)
    margins = jax.lax.stop_gradient(jax.vmap(margin)(jnp.arange(len(counts))))
    (w, rss, rank, inflation), se = fits.value, None
    if isinstance(fits, CrossValidation):
        se, in_folds = standard_error(fits.along_held_out.rss.T), inflation.max(0)
        first = take(fits.value, 0)
        w, rss, rank, inflation = first if whole is None else fit(whole)
        inflation = jnp.maximum(inflation, in_folds)
    least_rank = jnp.vstack([rank, fits.value.rank]).min(0)
    inside = jnp.arange(len(columns)) < counts[:, None]
    supports, w = _scattered(inside, columns, d), _scattered(w, columns, d)
    errors = margins + (0 if is_on_rows(G) else 8 * jnp.finfo(w.dtype).eps * (w**2).sum(1))
    return Models(
        supports, w, jnp.maximum(rss, 0), rank, least_rank, scores, se, margins, errors, inflation
    )


def fit_masks(G: Scored, whole: Array | None, masks: Array, width: int) -> Models:
    """Fit each mask, none of which holds more than `width` columns."""

    def fit(mask: Array) -> Models:
        return take(fit_nested(G, whole, largest(mask, width), mask.sum()[None]), 0)

    return map_in_batches(jax.checkpoint(fit), masks, batch_size(copies(G) * (width + 1) ** 2))


@on_any_mesh
def fit_subsets(
    X: Any,
    y: Any = None,
    masks: Any = None,
    *,
    validation: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> SubsetFits:
    """Fit least squares on each of a batch of column subsets, and score it.

    `masks` is boolean, of shape (subsets, d). A column that depends on earlier ones in its subset
    gets coefficient 0. The other arguments are those of `best_subset`.

    Examples:
        >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [1, 3, 5, 7]
        >>> print(fit_subsets(X, y, [[True, False], [False, True]]).scores.round(9))
        [0. 4.]
    """
    masks = checks.real_array("masks", checks.required("masks", masks))
    data = read_data(X, y, sample_weight, fit_intercept, validation, cv, others=masks)
    d = width = data.rows.d
    if masks.ndim != 2 or masks.shape[1] != d or not len(masks):
        raise ValueError(
            f"masks has shape {masks.shape}. Pass booleans of shape (subsets, {d}), "
            "with at least one subset."
        )
    if not has_jax(masks):
        if ((masks != 0) & (masks != 1)).any():
            raise ValueError(Status.BAD_MASKS.message)
        width = int(np.max(masks.sum(1)))
    return data.run(_fit_subsets, data.problems("subsets"), masks, width=width)


@functools.partial(jax.jit, static_argnames="width")
def _fit_subsets(problems: Problems, masks: Array, *, width: int) -> SubsetFits:
    whole, G = problems.whole, cross_products(problems)
    models = fit_masks(G, augmented(whole), masks == 1, width)
    if whole.source is not None:

        def by_rows(problems: Problems, masks: Array) -> Models:
            return fit_masks(*projections(problems), masks, width)

        exact = again_if(models.lack_digits.any(), by_rows, models, problems, masks == 1)
        models = models.with_values_of(exact)
    status = worst(data_status(problems), flag(Status.BAD_MASKS, (masks != 0) & (masks != 1)))
    ruined = (status != Status.OK) | models.ruined
    coefs, intercepts, anchor = whole.unscale(models.w, ruined)
    scores = nan_if(ruined, models.scores * score_unit(whole))
    status = worst(status, flag(Status.ILL_CONDITIONED, ruined))
    return SubsetFits(status, anchor, masks == 1, coefs, intercepts, scores, scored_by(problems))
