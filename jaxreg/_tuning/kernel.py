"""The three kernels of `tune`: a grid, descent from its best point, and the fit."""

import dataclasses
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, fixed, namespace
from jaxreg._core.backend.derivatives import nan_if
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.products import Factored
from jaxreg._core.results import Anchor, Fit
from jaxreg._core.status import Status, worst
from jaxreg._penalized.arguments import LEAVE_ONE_OUT
from jaxreg._penalized.choice import score_grid
from jaxreg._penalized.fitting import fit_problem
from jaxreg._penalized.grid import Grid
from jaxreg._penalized.l2.spectrum import halving_lams
from jaxreg._penalized.model import Model
from jaxreg._tuning.errors import Blocks, by_fold, errors_of_problems, errors_of_rows, fit_folds
from jaxreg._tuning.leave_one_out import left_out_loss
from jaxreg._tuning.result import History, Tuned
from jaxreg._tuning.steps import descend

_FURTHER = 1e-6


class Plan(NamedTuple):
    """All that is static."""

    scored_by: str
    per_target: bool
    fit_intercept: bool
    group_count: int
    optimizer: Any
    max_steps: int


class Start(NamedTuple):
    lam: Array
    loss: Array
    status: Array


@jax.jit(static_argnames="plan")
def best_of_grid(problems: Problems, model: Model, grid: Grid, *, plan: Plan) -> Start:
    problems, model, grid = fixed((problems, model, grid))
    lams = _starts(grid, problems.whole, model)
    found = score_grid(problems, model, lams, plan.scored_by, plan.per_target, plan.fit_intercept)
    return Start(found.lam, found.errors.mean.min(0), found.status)


@jax.jit(static_argnames="plan")
def descend_from(
    problems: Problems,
    model: Model,
    rtol: Array,
    *,
    start: Start,
    blocks: Blocks | None,
    group: Array | None,
    plan: Plan,
) -> Tuned:
    """All but the fit.

    The parameters are log(lam / its start): a row for each loss, and a column for each group.
    """
    problems, model, start, blocks = jax.lax.stop_gradient((problems, model, start, blocks))
    whole = problems.whole

    def group_lams(params: Array) -> Array:
        values = start.lam.reshape(-1, 1) * jnp.exp(params)
        values = values if plan.per_target else values[..., 0, :]
        return values[..., 0] if group is None else values

    def evaluate(params: Array, memory: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        """It remembers the folds' coefficients, and whether a fit has run out of steps."""
        (coefs, ran_out), penalty = memory, _split(model, group_lams(params), group)
        if plan.scored_by == LEAVE_ONE_OUT:
            losses, status = left_out_loss(problems, *penalty, plan.fit_intercept)
        else:
            assert problems.test is not None
            new, status = fit_folds(problems, *penalty, coefs)
            losses = (
                errors_of_rows(blocks, new) if blocks else errors_of_problems(problems.test, new)
            )
            coefs = None if coefs is None else new
        losses = nan_if(status != Status.OK, losses)
        ran_out |= (status == Status.NOT_CONVERGED).any()
        return losses if plan.per_target else losses.mean()[None], (coefs, ran_out)

    zeros = jnp.zeros((start.lam.size, plan.group_count), start.lam.dtype)
    shape = *by_fold(problems.train or whole).y_scale.shape, len(whole.x_scale)
    warm_starts = None if model.kind == "ridge" else jnp.zeros(shape, zeros.dtype)
    variance = whole.y_scale**2 / whole.weight
    variance = variance if plan.per_target else variance.mean()
    memory, limits = (warm_starts, jnp.bool_(False)), (plan.max_steps, rtol, variance)
    run, (_, ran_out) = descend(evaluate, zeros, memory, plan.optimizer, *limits)

    # Where the first fits ran out of steps, the descent has no footing, and the start stands.
    is_stuck = ran_out & jnp.isnan(run.losses[0])
    loss = jnp.where(is_stuck, start.loss, run.least).reshape(start.lam.shape)
    is_settled = (run.is_settled & ~is_stuck).reshape(start.lam.shape)
    cause = start.status if plan.per_target else start.status.max()
    is_lost = (cause > Status.NOT_CONVERGED) | ~jnp.isfinite(loss)
    cause = jnp.maximum(cause, int(Status.ILL_CONDITIONED))
    status = jnp.where(is_lost, cause, ~is_settled * jnp.int32(Status.NOT_CONVERGED))

    best = jnp.where(is_lost, jnp.nan, group_lams(run.best * ~is_stuck[:, None]).T).T
    by_column = best[..., group] if group is not None else best[:, None] if best.ndim else best
    lam = _times(by_column, model.factor)
    return Tuned(
        status=status,
        anchor=cast(Anchor, None),
        lam=lam[None] if whole.y_scale.ndim and lam.ndim == 1 else lam,
        loss=jnp.where(is_lost, jnp.nan, loss),
        fit=cast(Fit, None),
        history=History(group_lams(run.params), run.losses.reshape(-1, *loss.shape)),
        n_steps=run.count - 1,
        group_lams=best,
        scored_by=plan.scored_by,
    )


@jax.jit
def with_fit(problem: Problem, model: Model, *, tuned: Tuned, group: Array | None) -> Tuned:
    xp, fit = namespace(problem), fit_problem(problem, *_split(model, tuned.group_lams, group))
    status = xp.where(xp.isnan(tuned.loss), tuned.status, fit.status)
    fit = dataclasses.replace(fit, status=status)
    return dataclasses.replace(
        tuned, status=worst(tuned.status, status), anchor=fit.anchor, fit=fit
    )


def _starts(grid: Grid, problem: Problem, model: Model) -> Array:
    """Columns in small units matter only far below a default grid, past local minima."""
    lams = grid.values(problem, model)
    if (
        grid.lams is not None
        or grid.min_ratio is not None
        or isinstance(problem.products, Factored)
    ):
        return lams
    fall = _FURTHER
    if model.kind == "ridge":  # whose grid may have got there, and pays for each wider span
        one = problem.first_target()
        fall = (1e-4 * halving_lams(one.products, model.penalty(one))[0] / lams[-1]).clip(fall, 1)
    lower = fall ** np.linspace(0, 1, grid.count // 2 + 1, dtype=lams.dtype)[1:]
    return namespace(lams).append(lams, lams[-1] * lower)


def _split(model: Model, group_lams: Array, group: Array | None) -> tuple[Model, Array]:
    """As `arguments.split_lam`."""
    if group is None:
        return model, group_lams
    factor = _times(group_lams[..., group], model.factor)
    return dataclasses.replace(model, factor=factor), np.ones((), factor.dtype)


def _times(lam: Array, factor: Array | None) -> Array:
    """A factor of 0 or inf holds at any `lam`."""
    if factor is None:
        return lam
    xp, is_fixed = namespace(lam, factor), (factor == 0) | (factor == np.inf)
    return xp.where(is_fixed, factor, lam * xp.where(is_fixed, 1, factor))
