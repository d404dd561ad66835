"""From held-out errors along a grid to the chosen penalty and its fit."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, fixed, namespace, standard_error
from jaxreg._core.backend.derivatives import nan_if
from jaxreg._core.backend.meshes import WHOLE, in_parts
from jaxreg._core.problem import Problems
from jaxreg._core.results import CrossValidated
from jaxreg._core.status import Status, worst
from jaxreg._penalized.arguments import LEAVE_ONE_OUT
from jaxreg._penalized.fitting import fit_problem
from jaxreg._penalized.grid import Grid
from jaxreg._penalized.held_out import Errors, held_out_errors, leave_one_out_errors
from jaxreg._penalized.model import Model


class Scored(NamedTuple):
    errors: Errors
    fold_scores: Array | None
    lam: Array  # of least error, as is the next within one standard error
    lam_1se: Array
    status: Array


def score_grid(
    problems: Problems,
    model: Model,
    lams: Array,
    scored_by: str,
    per_target: bool,
    fit_intercept: bool,
) -> Scored:
    """Without folds, `problems.train` is None, as it would be the whole."""
    xp = namespace(lams)
    parts: tuple[Problems, Model, Array] = fixed((problems, model, lams))
    if per_target:
        errors, fold_scores = _errors_by_target(*parts, scored_by, fit_intercept)
    else:
        errors, fold_scores = _errors(*parts, scored_by, False, fit_intercept)

    least, column = errors.mean.min(0), lams[:, None] if per_target else lams
    lam = xp.where(errors.mean == least, column, 0).max(0)
    se = xp.where((errors.mean == least) & (column == lam), xp.fmax(errors.se, 0), 0).max(0)
    lam_1se = xp.where(errors.mean <= least + se, column, 0).max(0)

    status = errors.unconverged.any(0) * xp.int32(Status.NOT_CONVERGED)
    unscored = Status.UNDECIDED_ROW if scored_by == LEAVE_ONE_OUT else Status.ILL_CONDITIONED
    cause = worst(model.status(lams), *(part.status() for part in problems[:3] if part))
    status = xp.where(cause > 0, cause, xp.where(least < xp.inf, status, xp.int32(unscored)))
    return Scored(errors, fold_scores, lam, lam_1se, status)


@functools.partial(jax.jit, static_argnames=("scored_by", "per_target", "fit_intercept"))
def choose(
    problems: Problems,
    model: Model,
    grid: Grid,
    *,
    scored_by: str,
    per_target: bool,
    fit_intercept: bool,
) -> CrossValidated:
    lams = grid.values(problems.whole, model)
    xp = namespace(lams)
    errors, fold_scores, lam, lam_1se, status = score_grid(
        problems, model, lams, scored_by, per_target, fit_intercept
    )
    is_bad = status > Status.NOT_CONVERGED
    fit = fit_problem(problems.whole, model, nan_if(is_bad, lam))
    fit = dataclasses.replace(fit, status=xp.where(is_bad, status, fit.status))

    def reported(values: Array) -> Array:
        return nan_if(is_bad if per_target else is_bad.all(), values)

    return CrossValidated(
        status=xp.maximum(status, fit.status),
        anchor=fit.anchor,
        lams=lams,
        scores=reported(errors.mean),
        fold_scores=None if fold_scores is None else reported(fold_scores),
        score_se=reported(xp.where(errors.mean < xp.inf, errors.se, xp.inf)),
        lam=reported(lam)[:, None] if per_target else reported(lam),
        lam_1se=reported(lam_1se)[:, None] if per_target else reported(lam_1se),
        fit=fit,
        scored_by=scored_by,
    )


def _errors_by_target(
    problems: Problems, model: Model, lams: Array, scored_by: str, fit_intercept: bool
) -> tuple[Errors, Array | None]:
    """On a mesh, each device scores its own targets."""

    def part(problems: Problems, model: Model, lams: Array) -> Any:
        found = _errors(problems, model, lams, scored_by, True, fit_intercept)
        return jax.tree.map(jnp.transpose, found)

    axes = Problems._make([*(p and p.target_axes() for p in problems[:3]), WHOLE]), WHOLE, WHOLE
    return jax.tree.map(jnp.transpose, in_parts(part, (problems, model, lams), axes))


def _errors(
    problems: Problems,
    model: Model,
    lams: Array,
    scored_by: str,
    per_target: bool,
    fit_intercept: bool,
) -> tuple[Errors, Array | None]:
    """Also the scores of the folds."""
    whole, train, test, _ = problems
    if scored_by == LEAVE_ONE_OUT:
        own = test or whole
        errors = leave_one_out_errors(model, whole, own, lams, per_target, fit_intercept)
        if per_target:
            return errors, None
        return errors, nan_if(own.products.root == 0, errors.by_row * own.count).T
    if train is None:
        assert test is not None
        return held_out_errors(model, whole, test, lams, per_target), None
    folds = problems.map_folds(lambda a, b: held_out_errors(model, a, b, lams, per_target))
    se = standard_error(namespace(lams).moveaxis(folds.mean, 0, -1) / len(folds.mean))
    return Errors(folds.mean.mean(0), se, None, folds.unconverged.any(0)), folds.mean
