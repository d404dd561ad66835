"""From a problem and its penalties to a `Fit`: the part that ridge and the LASSO share."""

from collections.abc import Callable

import jax.numpy as jnp

from jaxreg._core.arrays import Array
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, flag, nan_if, worst
from jaxreg._core.sweep import restricted
from jaxreg._penalized.implicit import Quadratic, Solution


def penalized_fit(
    problem: Problem, lam1: Array, lam2: Array, solve: Callable[[Quadratic], Solution]
) -> Fit:
    """Minimise the RSS + lam1 ‖coef‖₁ + lam2 ‖coef‖²."""
    l1 = lam1 / problem.x_scale / problem.y_scale
    l2 = lam2 / problem.x_scale / problem.x_scale
    # An infinite penalty leaves its column out, before it can turn gradients into NaN.
    kept = jnp.isfinite(l1 + l2)
    G = restricted(problem.products.xx + jnp.diag(l2), kept)
    solution = solve(Quadratic(G, jnp.where(kept, problem.products.xy, 0), jnp.where(kept, l1, 1)))

    bad_lam = flag(Status.BAD_LAM, ~jnp.logical_and(lam1 >= 0, lam2 >= 0))
    status = worst(problem.status(), bad_lam, solution.status)
    ruined = status > Status.NOT_CONVERGED
    coef, intercept, anchor = problem.unscale(nan_if(ruined, solution.w))
    return Fit(status, anchor, coef, intercept, nan_if(ruined, solution.gap), solution.n_iter)
