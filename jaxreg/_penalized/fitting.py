"""From a problem and its model to a `Fit`, for one target or many."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, has_jax, namespace
from jaxreg._core.backend.meshes import WHOLE, in_parts
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import worst
from jaxreg._penalized.model import Model
from jaxreg._penalized.quadratic import Solution
from jaxreg._penalized.solvers import solve


def over_targets(
    f: Callable[..., Any], problem: Problem, *args: Any, axes: Any = None, out_axis: int = 0
) -> Any:
    """`f(problem, *args)` for each target. `axes` says which of `args` go by target.

    On a mesh each device takes its own targets, so `f` must close over no JAX array.
    """
    if not problem.y_scale.ndim:
        return f(problem, *args)
    axes = axes or [None] * len(args)

    def part(problem: Problem, *args: Any) -> Any:
        def one(target: Any, *args: Any) -> Any:
            return f(problem.with_targets(target), *args)

        return jax.vmap(one, (0, *axes), out_axis)(problem.targets, *args)

    by_target = problem.target_axes(), *(WHOLE if axis is None else axis for axis in axes)
    return in_parts(part, (problem, *args), by_target, out_axis)


def checked(found: Solution, status: Array) -> Solution:
    """With the worse of the two statuses, and no gap for a ruined answer."""
    found = found._replace(status=worst(found.status, status))
    return found._replace(gap=namespace(found).where(found.ruined, jnp.nan, found.gap))


def over_penalties(
    f: Callable[..., Any], problem: Problem, model: Model, lam: Array, *args: Any
) -> Any:
    """`f(problem, model, lam, *args)` for each target.

    `args` go by target, and so do `lam` and the model's factors if they have an axis for that.
    """

    if not problem.y_scale.ndim:
        return f(problem, model, lam, *args)

    def one(problem: Problem, model: Model, factor: Array | None, *args: Any) -> Any:
        return f(problem, dataclasses.replace(model, factor=factor), *args)

    has_own_factors = model.factor is not None and model.factor.ndim == 2
    axes = None, 0 if has_own_factors else None, 0 if lam.ndim else None, *[0] * len(args)
    shared = dataclasses.replace(model, factor=None)
    return over_targets(one, problem, shared, model.factor, lam, *args, axes=axes)


def fit_problem(problem: Problem, model: Model, lam: Array, init: Array | None = None) -> Fit:
    is_many = problem.y_scale.ndim > 0

    def one(problem: Problem, model: Model, lam: Array, init: Array | None) -> Solution:
        if init is not None:
            # A start that is worse than none, or not finite, would only cost steps and digits.
            init = init * problem.x_scale / problem.y_scale
            init = namespace(init).where(problem.products.squared_errors(init).sum() <= 1, init, 0)
            init *= problem.products.squares > 0
        found = solve(model, problem, lam, init, is_many)
        if not has_jax(found.w):  # where a solver answers only what is sound
            return found
        return checked(found, worst(problem.status(), model.status(lam)))

    found = over_penalties(one, problem, model, lam, init)
    coef, intercept, anchor = problem.unscale(found.w, found.ruined)
    return Fit(found.status, anchor, coef, intercept, found.gap, found.n_iter)


fit_kernel = jax.jit(fit_problem)
