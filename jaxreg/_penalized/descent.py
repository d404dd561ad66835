"""The LASSO and the elastic net by ISTA, by FISTA, and by FISTA with an exact finish."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array
from jaxreg._core.batches import only_if, vmap_in_batches
from jaxreg._core.products import Design, Products
from jaxreg._core.status import Status, flag, worst
from jaxreg._core.sweep import cholesky
from jaxreg._penalized.active_set import finish
from jaxreg._penalized.linear import factorise
from jaxreg._penalized.model import Solver
from jaxreg._penalized.proximal import proximal_loop, shrink
from jaxreg._penalized.quadratic import Quadratic, Solution, slack

_HANDOVER_EXCESS, _HANDOVER_ITER = 1e-6, 1000  # FISTA has usually found the support by then
_EXACT_STEPS_PER_COLUMN = 50
_EASY_CONDITION = 100


def descend(q: Quadratic, w: Array, tol: Array, max_iter: Array, solver: Solver) -> Solution:
    """From w. Under `vmap`, problems that share their columns step by matrix products."""
    return vmap_in_batches(functools.partial(_descend, solver=solver))(q, w, tol, max_iter)


def _descend(q: Quadratic, w: Array, tol: Array, max_iter: Array, *, solver: Solver) -> Solution:
    largest = _largest_eigenvalue(q.design, len(w))
    decay = 1 if q.l2 is None else largest / (largest + q.l2)
    is_easy = _eigenvalues_exceed(q, largest / _EASY_CONDITION)

    def step(w: Array) -> Array:
        return shrink(w + q.design.correlations(w) / largest, q.l1 / (2 * largest)) * decay

    def unfinished(w: Array) -> Array:
        if solver != "auto":
            return q.gap(w, q.correlations(w)) > tol
        return q.excess(w, q.correlations(w)).max() > jnp.where(is_easy, 0, _HANDOVER_EXCESS)

    steps = jnp.minimum(max_iter, _HANDOVER_ITER) if solver == "auto" else max_iter
    w, n_iter = proximal_loop(step, unfinished, jnp.where(q.kept, w, 0), steps, solver != "ista")

    # Where the problem is well conditioned, FISTA itself reaches rounding error.
    steps = jnp.minimum(max_iter - n_iter, _EXACT_STEPS_PER_COLUMN * len(w))
    exactly = vmap_in_batches(functools.partial(_exactly, solver=solver), q.design[0].size)
    correlations = q.correlations(w)
    wanted = ~is_easy | (q.excess(w, correlations) > 0).any() & (solver == "auto")

    def sharpened(state: tuple) -> tuple:
        w, n_exact, ruined = exactly(q, state[0], largest, steps, wanted)
        return w, q.correlations(w), n_exact, ruined

    start = w, correlations, jnp.int32(0), jnp.bool_(False)
    w, correlations, n_exact, ruined = only_if(wanted, sharpened, start)
    gap, optimal = q.gap(w, correlations), ~(q.excess(w, correlations) > slack(w)).any()
    converged = (gap <= tol) & (optimal | (solver != "auto"))
    status = worst(
        flag(Status.NOT_CONVERGED, ~converged), flag(Status.ILL_CONDITIONED, ruined & converged)
    )
    w = jnp.where((abs(w) * (1 + (0 if q.l2 is None else q.l2)) > slack(w) / 4) | (q.l1 == 0), w, 0)
    return Solution(w, gap, n_iter + n_exact, status)


def _exactly(
    q: Quadratic, w: Array, largest: Array, steps: Array, wanted: Array, *, solver: Solver
) -> tuple[Array, Array, Array]:
    """The point, the steps taken, and whether rounding error decides its coefficients."""

    def run(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        w, n_iter = finish(q, state[0], largest, steps) if solver == "auto" else state[:2]
        correlations = q.correlations(w)
        may_be_used = (w != 0) | (abs(correlations) >= q.l1 / 2 - slack(w))
        system = factorise(q, may_be_used)

        def from_the_first_columns(w: Array) -> Array:
            """Where columns depend on each other, the minimum may be one of many."""
            other = system.solve(q.design.times(w))
            return jnp.where((q.excess(other, q.correlations(other)) <= 0).all(), other, w)

        if q.l2 is None and solver == "auto":
            w = only_if((~system.solved & (w != 0)).any(), from_the_first_columns, w)
        return w, n_iter, system.ruined

    return only_if(wanted, run, (w, jnp.int32(0), jnp.bool_(False)))


def _eigenvalues_exceed(q: Quadratic, least: Array) -> Array:
    by_penalty = jnp.bool_(False) if q.l2 is None else ((q.l2 >= least) | ~q.kept).all()
    if not isinstance(q.design, Products):
        return by_penalty
    G = q.design.xx + jnp.diag((q.design.squares == 0) * (1 + least) - least)
    return by_penalty | jnp.isfinite(cholesky(G)[-1, -1])


def _largest_eigenvalue(design: Design, d: int) -> Array:
    """By power iteration, with a margin, as that falls short. FISTA survives a quarter too low."""
    start = np.random.default_rng(0).standard_normal(d).astype(design[0].dtype)

    def step(_: Array, v: Array) -> Array:
        return design.times(v / jnp.maximum(jnp.linalg.norm(v), jnp.finfo(v.dtype).tiny))

    return 1.05 * jnp.maximum(jnp.linalg.norm(jax.lax.fori_loop(0, 20, step, start)), 1)
