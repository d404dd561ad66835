"""From a problem and its model to a `Fit`, for one target or many."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, nan_if
from jaxreg._penalized.model import Model
from jaxreg._penalized.quadratic import Solution
from jaxreg._penalized.solvers import solve


def over_targets(
    f: Callable[..., Any], problem: Problem, *args: Any, axes: Any = (), out_axis: int = 0
) -> Any:
    """`f(problem, *args)` for each target. `axes` says which of `args` go by target."""
    if not problem.y_scale.ndim:
        return f(problem, *args)

    def one(target: Any, *args: Any) -> Any:
        return f(problem.with_targets(target), *args)

    return jax.vmap(one, (0, *axes), out_axis)(problem.targets, *args)


def checked(found: Solution, status: Array) -> Solution:
    """With NaN where the input was bad or the answer is ruined."""
    status = jnp.maximum(found.status, status)
    ruined = status > Status.NOT_CONVERGED
    return Solution(
        nan_if(ruined[..., None], found.w), nan_if(ruined, found.gap), found.n_iter, status
    )


@jax.jit
def fit_kernel(problem: Problem, model: Model, lam: Array, init: Array | None = None) -> Fit:
    """`lam`, the model's factors and `init` may each have a leading axis of targets."""

    def one(problem: Problem, lam: Array, factor: Array | None, init: Array | None) -> Solution:
        own = dataclasses.replace(model, factor=factor)
        if init is not None:
            # A start that is worse than none, or not finite, would only cost steps and digits.
            init = init * problem.x_scale / problem.y_scale
            init = jnp.where(problem.products.squared_errors(init).sum() <= 1, init, 0)
            init *= problem.products.squares > 0
        found = solve(own, problem.products, own.penalty(problem), lam, init)
        return checked(found, jnp.maximum(problem.status(), own.status(lam)))

    has_own_factors = model.factor is not None and model.factor.ndim == 2
    axes = 0 if lam.ndim else None, 0 if has_own_factors else None, 0
    found = over_targets(one, problem, lam, model.factor, init, axes=axes)
    coef, intercept, anchor = problem.unscale(found.w)
    return Fit(found.status, anchor, coef, intercept, found.gap, found.n_iter)
