"""From the fits of a search's winners to the `Selection` that users get."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, dot, namespace, numpy_or_jit, standard_error, take
from jaxreg._core.backend.derivatives import nan_if
from jaxreg._core.data import Data
from jaxreg._core.moments import Rows
from jaxreg._core.problem import Problems
from jaxreg._core.results import Selection
from jaxreg._core.status import Status, flag, worst
from jaxreg._selection.job import Found
from jaxreg._selection.recheck import rechecked
from jaxreg._selection.runs import Request, Search, run_each, tabulate
from jaxreg._selection.scores import data_status, score_unit, scored_by
from jaxreg._selection.sizes import choose_size, criteria


@functools.partial(jax.jit, static_argnames=("request", "search", "search_on_rows"))
def select(
    problems: Problems,
    *,
    columns: Array,
    request: Request,
    search: Search,
    search_on_rows: Search | None,
    runs: Found | None,
) -> Selection:
    """`runs` are what `search` would find, if the host has already run it."""
    job, problem, intercept = request.job, problems.whole, request.fit_intercept
    runs = run_each(search, problems, columns, request) if runs is None else runs
    if problem.source is None or job.on_rows:
        models, full, top = tabulate(problems, columns, runs, request)
    else:
        runs, (models, full, top) = rechecked(problems, columns, runs, request, search_on_rows)
    unit, score_name = score_unit(problem), scored_by(problems)

    # Traced weights can leave fewer rows than the shapes promised.
    rows = (problems.train or problem).count.min()
    enough = job.units.fixed + np.array(job.sizes) + intercept <= rows
    errors = jnp.where(enough, models.scores * unit, jnp.inf)  # inf × unit has no derivative
    models = models._replace(scores=jnp.where(enough, models.scores, jnp.inf))

    name = request.criterion
    values = None if name is None else criteria(name, models, full, job, unit, rows, intercept)
    chosen = choose_size(models, name, values) if request.k is None else job.sizes.index(request.k)
    status = worst(
        data_status(problems),
        flag(Status.TOO_FEW_ROWS, rows < request.fewest_rows),
        flag(Status.ILL_CONDITIONED, models.ruined[chosen]),
    )
    failed = status != Status.OK

    # Sizes too small for the included columns stay in the table, so that a size is its own index.
    unreachable = request.included if request.k is None else 0
    chosen += unreachable

    def padded(values: Array, filler: Any) -> Array:
        widths = [(unreachable, 0)] + [(0, 0)] * (values.ndim - 1)
        return jnp.pad(values, widths, constant_values=filler)

    def reported(values: Array, filler: float = jnp.inf) -> Array:
        return nan_if(failed, padded(jnp.where(models.ruined, filler, values), filler))

    def by_column(values: Array) -> Array:
        if job.units.count == len(problem.x_scale):
            return values
        zeros = jnp.zeros((*values.shape[:-1], len(problem.x_scale)), values.dtype)
        return zeros.at[..., columns].set(values)

    supports = padded(by_column(models.supports), False) & ~failed
    scores = reported(errors)
    coefs, intercepts, anchor = problem.unscale(by_column(models.w), failed | models.ruined)
    coefs, intercepts, levels = (padded(a, jnp.nan) for a in (coefs, intercepts, anchor.prediction))

    found = take(runs, 0)
    top_supports = by_column(job.units.spread(found.masks)) & (found.scores < jnp.inf)[..., None]
    top_supports = top_supports.at[:, 0].set(by_column(models.supports))
    stepwise, worst_criterion = found.optimal is None, -jnp.inf if name == "adjr2" else jnp.inf
    return Selection(
        status=status,
        anchor=anchor._replace(prediction=levels[chosen]),
        support=supports[chosen],
        coef=coefs[chosen],
        intercept=intercepts[chosen],
        score=scores[chosen],
        sizes=request.included + jnp.arange(job.sizes.start - unreachable, job.sizes.stop),
        supports=supports,
        coefs=coefs,
        intercepts=intercepts,
        scores=scores,
        criteria=None if values is None else reported(values, worst_criterion),
        scored_by=score_name,
        score_se=None if models.score_se is None else reported(models.score_se * unit),
        optimal=None if stepwise else padded(runs.optimal.all(0) & ~models.ruined, True) & ~failed,
        top_supports=padded(top_supports, False) & ~failed,
        top_scores=nan_if(failed, padded(top * jax.lax.stop_gradient(unit), jnp.inf)),
        order=columns[job.units.starts][found.path.order] if stepwise else None,
        anchor_predictions=levels,
        ranked_by="training" if request.by_training else score_name,
        criterion=name,
    )


def with_validation_se(selection: Selection, data: Data) -> Selection:
    """Cross-products do not hold the spread of the squared errors, so this reads the rows."""
    if not isinstance(data.validation, Rows):
        return selection
    x, levels = selection.anchor.x, selection.anchor_predictions
    origin = [x * 0, 0] if data.origin is None else data.origin
    se = _se_of_mean(data.validation, x - origin[0], levels - origin[1], selection.coefs)
    se = namespace(se).where(selection.scores == np.inf, np.inf, se)
    return dataclasses.replace(selection, score_se=se)


@numpy_or_jit
def _se_of_mean(rows: Rows, x: Array, levels: Array, coefs: Array) -> Array:
    weight, total = rows.weights()
    errors = (dot(rows.X - x, coefs.T) + levels - rows.y[:, None]) ** 2
    return standard_error(errors.T * (weight / total), weight / total)
