"""The LASSO, by ISTA, by FISTA, and by FISTA with an exact finish."""

import functools
from typing import Any, Literal, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core import checks
from jaxreg._core.arrays import Array, dot
from jaxreg._core.batches import vmap_in_batches
from jaxreg._core.data import read_data
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._core.status import Status, flag, worst
from jaxreg._core.sweep import independent
from jaxreg._penalized.active_set import finish, slack
from jaxreg._penalized.fit import penalized_fit
from jaxreg._penalized.implicit import Quadratic, Solution, implicitly_differentiated
from jaxreg._penalized.proximal import proximal_loop, shrink

Solver: TypeAlias = Literal["auto", "fista", "ista"]
_TOL, _MAX_ITER = 1e-10, 100_000
_HANDOVER_GAP, _HANDOVER_ITER = 1e-6, 1000  # FISTA has usually found the support by then
_EXACT_STEPS_PER_COLUMN = 50


def lasso(
    X: Any,
    y: Any,
    lam: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    solver: Solver = "auto",
    tol: float = _TOL,
    max_iter: int = _MAX_ITER,
) -> Fit:
    """Minimise Σ sᵢ (⟨w, xᵢ⟩ + b − yᵢ)² + lam ‖w‖₁.

    Args:
        X: The features, of shape (n, d).
        y: The target, of shape (n,).
        lam: The penalty, from 0 to inf. scikit-learn's `alpha` is lam / (2 Σ sᵢ).
        sample_weight: The row weights sᵢ, 1 by default.
        fit_intercept: Whether to fit b, which is never penalised.
        solver: "auto" finds the support by FISTA, then meets the optimality conditions to
            rounding error. "fista" and "ista" stop at `tol`.
        tol: The duality gap to reach, as a share of the empty model's loss. Rounding error is not
            counted in the gap, so the default serves float32 too.
        max_iter: The most steps to take. Reaching it makes `converged` false.

    Examples:
        >>> print(lasso([[-1], [1], [-1], [1]], [-2, 2, -2, 2], lam=4).coef.round(9))
        [1.5]
    """
    lam, options = checks.nonnegative("lam", lam), lasso_options(solver, tol, max_iter)
    data = read_data(X, y, sample_weight, fit_intercept, others=lam)
    return data.run(lasso_kernel, data.problems().whole, lam, **options)


def lasso_options(
    solver: Solver = "auto", tol: float = _TOL, max_iter: int = _MAX_ITER
) -> dict[str, Any]:
    return {
        "solver": checks.one_of("solver", solver, get_args(Solver)),
        "tol": float(checks.nonnegative("tol", np.asarray(checks.static("tol", tol)))),
        "max_iter": min(checks.whole_number("max_iter", max_iter), np.iinfo(np.int32).max),
    }


@functools.partial(jax.jit, static_argnames="solver")
def lasso_kernel(
    problem: Problem, lam: Array, *, solver: Solver, tol: Array, max_iter: Array
) -> Fit:
    # A batched loop runs as long as its slowest member, which small batches keep in check.
    solve = vmap_in_batches(functools.partial(_solve, solver=solver), problem.products.xx.size)
    solve = implicitly_differentiated(solve)
    return penalized_fit(problem, lam, 0, lambda q: solve(q, tol, jnp.int32(max_iter)))


def _solve(q: Quadratic, tol: Array, max_iter: Array, *, solver: Solver) -> Solution:
    largest = _largest_eigenvalue(q.G)

    def step(w: Array) -> Array:
        return shrink(w + q.correlations(w) / largest, q.l1 / (2 * largest))

    def descend(gap: Array, steps: Array) -> tuple[Array, Array]:
        start = jnp.zeros_like(q.c)
        return proximal_loop(step, lambda w: _gap(q, w) > gap, start, steps, solver != "ista")

    if solver == "auto":
        w, n_iter = descend(_HANDOVER_GAP, jnp.minimum(max_iter, _HANDOVER_ITER))
        steps = jnp.minimum(max_iter - n_iter, _EXACT_STEPS_PER_COLUMN * len(w))
        w, n_exact, optimal = finish(q, w, largest, steps)
    else:
        (w, n_iter), n_exact, optimal = descend(tol, max_iter), 0, jnp.bool_(True)
    gap = _gap(q, w)
    may_be_used = (w != 0) | (abs(q.correlations(w)) >= q.l1 / 2 - slack(w))
    converged, (_, ruined) = optimal & (gap <= tol), independent(q.G, may_be_used)
    status = worst(
        flag(Status.NOT_CONVERGED, ~converged), flag(Status.ILL_CONDITIONED, ruined & converged)
    )
    return Solution(w, gap, n_iter + n_exact, status)


def _gap(q: Quadratic, w: Array) -> Array:
    """The duality gap at the residual, shrunk until it is dual feasible. Here yᵀy is 1.

    Each correlation is first moved toward its optimal value by up to its rounding error.
    """
    correlations, ideal = q.correlations(w), jnp.sign(w) * q.l1 / 2
    rss = jnp.maximum(1 - ((q.c + correlations) * w).sum(), 0)
    correlations = ideal + shrink(correlations - ideal, slack(w))
    feasible = 2 * abs(correlations) <= q.l1
    share = jnp.where(feasible, 1, q.l1 / (2 * abs(correlations))).min()
    return (1 - share) ** 2 * rss + (2 * w * (ideal - share * correlations)).sum()


def _largest_eigenvalue(G: Array) -> Array:
    """By power iteration, with a margin, as that falls short. FISTA survives a quarter too low."""
    start = np.random.default_rng(0).standard_normal(len(G)).astype(G.dtype)

    def step(_: Array, v: Array) -> Array:
        return dot(G, v / jnp.maximum(jnp.linalg.norm(v), jnp.finfo(G.dtype).tiny))

    return 1.05 * jnp.maximum(jnp.linalg.norm(jax.lax.fori_loop(0, 20, step, start)), 1)
