"""Ridge regression, by a linear solve."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core import checks
from jaxreg._core.arrays import Array
from jaxreg._core.data import read_data
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, flag
from jaxreg._core.sweep import independent, solve_on
from jaxreg._penalized.fit import penalized_fit
from jaxreg._penalized.implicit import Quadratic, Solution, implicitly_differentiated


def ridge(
    X: Any, y: Any, lam: Any, *, sample_weight: Any = None, fit_intercept: bool = True
) -> Fit:
    """Minimise Σ sᵢ (⟨w, xᵢ⟩ + b − yᵢ)² + lam ‖w‖².

    Args:
        X: The features, of shape (n, d).
        y: The target, of shape (n,).
        lam: The penalty, from 0 (least squares) to inf. It equals scikit-learn's `alpha`.
        sample_weight: The row weights sᵢ, 1 by default.
        fit_intercept: Whether to fit b, which is never penalised.

    Examples:
        >>> print(ridge([[-1], [1], [-1], [1]], [-2, 2, -2, 2], lam=4).coef.round(9))
        [1.]
    """
    lam = checks.nonnegative("lam", lam)
    data = read_data(X, y, sample_weight, fit_intercept, others=lam)
    return data.run(ridge_kernel, data.problems().whole, lam)


@jax.jit
def ridge_kernel(problem: Problem, lam: Array) -> Fit:
    # Least squares may give a dependent column 0. Ridge must share its weight out, or say so.
    needed = (lam > 0) & (jnp.diag(problem.products.xx) > 0)
    return penalized_fit(problem, 0, lam, lambda q: _solve(q, needed))


@implicitly_differentiated
def _solve(q: Quadratic, needed: Array) -> Solution:
    solved, ruined = independent(q.G, jnp.ones_like(needed))
    status = flag(Status.ILL_CONDITIONED, ruined | (needed & ~solved))
    return Solution(solve_on(q.G, solved, q.c), jnp.zeros((), q.c.dtype), jnp.int32(0), status)
