"""The LASSO and the elastic net by ISTA or FISTA, which "auto" also starts and finishes."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, dot
from jaxreg._core.backend.batches import only_if, vmap_in_batches
from jaxreg._core.products import Products
from jaxreg._core.status import Status, flag, worst
from jaxreg._core.sweep import cholesky
from jaxreg._penalized.l1.active_set import finish
from jaxreg._penalized.l1.heavy_ball import roll
from jaxreg._penalized.model import Solver
from jaxreg._penalized.proximal import proximal_loop
from jaxreg._penalized.quadratic import Quadratic, Solution, slack
from jaxreg._penalized.systems.linear import factorise

_HANDOVER_EXCESS, _HANDOVER_ITER = 1e-6, 1000  # FISTA has usually found the support by then
_EXACT_STEPS_PER_COLUMN = 50
_EASY_CONDITION = 100
_FAINT = 1e-3


def descend(q: Quadratic, w: Array, tol: Array, max_iter: Array, solver: Solver) -> Solution:
    """From w. Under `vmap`, problems that share their columns step by matrix products."""
    return vmap_in_batches(functools.partial(_descend, solver=solver))(q, w, tol, max_iter)


def _descend(q: Quadratic, w: Array, tol: Array, max_iter: Array, *, solver: Solver) -> Solution:
    largest = 1.05 * jnp.maximum(_largest_eigenvalue(q.design.times, w), 1)  # as that falls short
    least, w, n_rolled = largest / _EASY_CONDITION, jnp.where(q.kept, w, 0), 0
    is_easy = jnp.bool_(False) if q.l2 is None else ((q.l2 >= least) | ~q.kept).all()
    if isinstance(q.design, Products):
        G = q.design.xx + jnp.diag(q.design.squares == 0)
        is_definite = jnp.isfinite(cholesky(G - least * jnp.eye(len(w), dtype=w.dtype))[-1, -1])
        is_easy |= is_definite
        if solver == "auto":
            top = _largest_eigenvalue(lambda v: largest * v - dot(v, G), w)
            least = jnp.maximum(least, 0.98 * largest - top)
            w, n_rolled = roll(q, w, least, 1.03 * largest, max_iter * is_definite)
            max_iter -= n_rolled

    def step(w: Array, _: None) -> tuple[Array, None]:
        return q.prox(w + q.design.correlations(w) / largest, 1 / largest), None

    def unfinished(w: Array, _: None) -> Array:
        if solver != "auto":
            return q.gap(w, q.correlations(w)) > tol
        return q.excess(w, q.correlations(w)).max() > jnp.where(is_easy, 0, _HANDOVER_EXCESS)

    steps = jnp.minimum(max_iter, _HANDOVER_ITER) if solver == "auto" else max_iter
    w, _, n_iter = proximal_loop(step, unfinished, w, None, steps, solver != "ista")

    # Where the problem is well conditioned, that has reached rounding error. Else exact steps do.
    steps = jnp.minimum(max_iter - n_iter, _EXACT_STEPS_PER_COLUMN * len(w))
    exactly = vmap_in_batches(functools.partial(_exactly, solver=solver), q.design.matrix.size)
    # Near lam_max they start from an empty model, which they leave only for more than rounding.
    pulls = jnp.where(q.l1 > 0, abs(w) * (1 + (0 if q.l2 is None else q.l2)), 0)
    is_faint = (pulls.max() > 0) & (pulls.max() < _FAINT) & (steps > 0) & (solver == "auto")
    w = jnp.where(is_faint & (q.l1 > 0), 0, w)
    correlations = q.correlations(w)
    wanted = ~is_easy | is_faint | (q.excess(w, correlations) > 0).any() & (solver == "auto")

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
    doubtful = ~is_easy & (n_iter + n_exact < max_iter) & (solver == "auto")
    return Solution(w, gap, n_rolled + n_iter + n_exact, status, doubtful)


def _exactly(
    q: Quadratic, w: Array, largest: Array, steps: Array, wanted: Array, *, solver: Solver
) -> tuple[Array, Array, Array]:
    """The point, the steps taken, and whether rounding error decides its coefficients."""

    def run(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        w, n_iter = finish(q, state[0], largest, steps) if solver == "auto" else state[:2]
        system = factorise(q, q.may_use(w, q.correlations(w), margin=1))

        def from_the_first_columns(w: Array) -> Array:
            """Where columns depend on each other, the minimum may be one of many."""
            other = system.solve(q.design.times(w))
            is_optimal = (q.excess(other, q.correlations(other)) <= slack(other)).all()
            return jnp.where(is_optimal, other, w)

        if q.l2 is None and solver == "auto":
            w = only_if((~system.solved & (w != 0)).any(), from_the_first_columns, w)
        return w, n_iter, system.ruined

    return only_if(wanted, run, (w, jnp.int32(0), jnp.bool_(False)))


def _largest_eigenvalue(times: Callable[[Array], Array], like: Array) -> Array:
    """By power iteration. FISTA survives an estimate that is a quarter too low."""
    start = np.random.default_rng(0).standard_normal(len(like)).astype(like.dtype)

    def step(_: Array, v: Array) -> Array:
        v = times(times(v))
        return v * jax.lax.rsqrt(jnp.maximum(dot(v, v), jnp.finfo(v.dtype).tiny))

    return jnp.linalg.norm(times(jax.lax.fori_loop(0, 10, step, start)))
