"""Running a search, on all rows and perhaps inside each fold, and fitting what it finds."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, fixed, namespace, numpy_or_jit, standard_error, take
from jaxreg._core.backend.derivatives import with_derivative_of
from jaxreg._core.guard.gaps import augmented
from jaxreg._core.problem import Problems
from jaxreg._selection.from_rows import projections
from jaxreg._selection.job import Found, Job
from jaxreg._selection.masked import Models, fit_masks, fit_nested
from jaxreg._selection.scores import (
    CrossValidation,
    Scored,
    Training,
    Validation,
    cross_products,
)

Search = Callable[[Scored, Array, Job], Found]


@dataclasses.dataclass(frozen=True)
class Request:
    """All that is static in a search."""

    job: Job
    included: int
    k: int | None  # in units, as are the job's sizes
    criterion: str | None
    by_training: bool  # held-out data chooses only the size
    fit_intercept: bool
    fewest_rows: int  # that the search needs
    is_wide: bool  # so that some subsets have more columns than there are rows

    @property
    def on_rows(self) -> "Request":
        return dataclasses.replace(self, job=dataclasses.replace(self.job, on_rows=True))


def arranged(problems: Problems, columns: Array, job: Job) -> tuple[Scored, Any]:
    """For scoring and for fitting, with the columns in the order of the job's units."""
    d = len(problems.whole.x_scale)
    order = namespace(problems, columns).append(columns, np.int32(d))
    if job.on_rows:
        G, whole = projections(problems)
    else:
        G, whole = cross_products(problems), augmented(problems.whole)
    if job.units.count == d:
        return G, whole
    if job.on_rows:
        return G.map(lambda G: G.on(order)), whole.on(order)
    return jax.tree.map(lambda M: M[..., order[:, None], order], (G, whole))


@numpy_or_jit
def rankings(problems: Problems, columns: Array, *, request: Request) -> tuple[Scored, Any]:
    """What each run of the search ranks by, and the rows it is for, along a leading axis.

    The first run gives the models. Any others repeat it inside the folds.
    """
    G, whole = fixed(arranged(problems, columns, request.job))
    if not request.by_training:
        return take((G, whole), None)
    parts = [take(whole, None), *[G.value] * isinstance(G, CrossValidation)]
    wholes = jax.tree.map(lambda *a: namespace(*a).concatenate(a), *parts)
    return Training(wholes), wholes


def run_each(search: Search, problems: Problems, columns: Array, request: Request) -> Found:
    def once(run: tuple[Scored, Any]) -> Found:
        return search(*run, request.job)

    runs = rankings(problems, columns, request=request)
    return jax.lax.map(once, runs) if runs[1].shape[0] > 1 else take(once(take(runs, 0)), None)


def _refit(G: Scored, whole: Array | None, job: Job, found: Found) -> Models:
    """Searching is not differentiable, and sweeping out piles up error."""
    units, path, masks = job.units, found.path, job.units.spread(found.masks[:, 0])
    if path is None:
        return fit_masks(G, whole, masks, job.width)
    columns = jnp.argsort(units.spread(path.joins_at, fixed=0))[: job.width]
    counts = masks.sum(1) if units.grouped else units.fixed + np.array(job.sizes)
    models = fit_nested(G, whole, columns, counts)
    if path.deficient_scores is None:
        return models
    is_deficient = ~jnp.isnan(path.deficient_scores)
    scores = jnp.where(is_deficient, path.deficient_scores.clip(0), 0)
    scores = with_derivative_of(_scores_of_some, scores, G, masks, is_deficient)
    return models._replace(
        inflation=jnp.maximum(models.inflation, path.inflation),
        scores=jnp.where(is_deficient, scores, models.scores),
    )


def _scores_of_some(G: Scored, masks: Array, wanted: Array) -> Array:
    def score(mask: Array) -> Array:
        return fit_masks(G, None, mask[None], len(mask)).scores[0]

    def if_wanted(item: tuple[Array, Array]) -> Array:
        return jax.lax.cond(item[1], score, lambda _: jnp.zeros((), G.value.dtype), item[0])

    return jax.lax.map(jax.checkpoint(if_wanted), (masks, wanted))


class Table(NamedTuple):
    """The numbers that a search reports, at unit diagonal."""

    models: Models
    full: Models | None  # of all columns, if the criterion needs it
    top_scores: Array


def tabulate(problems: Problems, columns: Array, runs: Found, request: Request) -> Table:
    job, d = request.job, request.job.units.d
    G, whole = arranged(problems, columns, job)
    models = _fit_winners(G, whole, job, runs)
    full = fit_nested(G, None, jnp.arange(d), np.array([d])) if request.criterion == "cp" else None
    ranking, winners = (Training(whole), models.rss) if request.by_training else (G, models.scores)
    parts = ranking, take(runs, 0), jnp.where(models.ruined, jnp.inf, winners)
    return Table(models, full, _top_scores(job, *jax.lax.stop_gradient(parts)))


def _fit_winners(G: Scored, whole: Array, job: Job, runs: Found) -> Models:
    """With runs inside the folds, each fold scores its own winners."""
    first = take(runs, 0)
    if len(runs.masks) == 1:
        return _refit(G, whole, job, first)

    def in_fold(item: tuple[Validation, Found]) -> Models:
        return _refit(item[0], None, job, item[1])

    folds = jax.lax.map(in_fold, (Validation(*G), jax.tree.map(lambda a: a[1:], runs)))
    models = _refit(Training(whole), None, job, first)
    return models._replace(
        scores=folds.scores.sum(0),
        score_se=standard_error(folds.scores.T),
        margins=folds.margins.sum(0),
        errors=folds.errors.sum(0),
        least_rank=jnp.minimum(models.least_rank, folds.least_rank.min(0)),
        inflation=jnp.maximum(models.inflation, folds.inflation.max(0)),
    )


def _top_scores(job: Job, G: Scored, found: Found, winners: Array) -> Array:
    """Of the shortlists that G ranked, given the scores of their winners."""
    others = found.scores[:, 1:]
    if found.path is None and job.top > 1:
        masks = job.units.spread(found.masks[:, 1:]).reshape(-1, job.units.d)
        models = fit_masks(G, None, masks, job.width)
        scores = jnp.where(models.ruined, jnp.inf, models.scores).reshape(others.shape)
    else:  # a step's candidates differ by one unit, and so share their rounding error
        scores = jnp.maximum(winners[:, None] + (others - found.scores[:, :1]), 0)
    return jnp.column_stack([winners, jnp.where(others < jnp.inf, scores, jnp.inf)])
