"""Which solver takes which problem, for one target. Results are differentiable."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, either, has_jax, namespace, take
from jaxreg._core.backend.batches import (
    batch_size,
    map_in_batches,
    only_if,
    rare,
    vmap_in_batches,
    vmap_in_batches_unless_differentiated,
)
from jaxreg._core.backend.platforms import CPU, platform
from jaxreg._core.guard.gaps import exceeds
from jaxreg._core.problem import Problem
from jaxreg._core.products import Design, Factored, Products
from jaxreg._core.rows.limits import limits
from jaxreg._core.status import Status
from jaxreg._core.sweep import cho_solve, cholesky, most_inflation, restricted
from jaxreg._penalized import host_solvers
from jaxreg._penalized.implicit import optimum_of
from jaxreg._penalized.l1.descent import descend
from jaxreg._penalized.l1.homotopy import follow, has_ties
from jaxreg._penalized.l1.pivoting import along
from jaxreg._penalized.l1.repeats import penalty_without_repeats
from jaxreg._penalized.l1.working_sets import descend_wide, follow_wide
from jaxreg._penalized.l2.ridge import solve_ridge, solve_ridge_path
from jaxreg._penalized.model import Model, Penalty
from jaxreg._penalized.polish import polish
from jaxreg._penalized.quadratic import Quadratic, Solution


def solve(
    model: Model, problem: Problem, lam: Array, start: Array | None, one_of_many: bool
) -> Solution:
    if not has_jax(problem):
        return host_solvers.solve(model, problem, lam, start)
    design, penalty = problem.products, penalty_without_repeats(model, problem, start)
    found = _single(*jax.lax.stop_gradient((model, design, penalty, lam, start)))
    found = take(_polished(problem, penalty, lam[None], take(found, None), False), 0)
    return _differentiable(problem, penalty, lam, found, one_of_many)


def solve_path(
    model: Model, problem: Problem, lams: Array, max_features: Array, only_to_score: bool = False
) -> Solution:
    if not has_jax(problem):
        return host_solvers.solve_path(model, problem, lams, only_to_score)
    design, penalty = problem.products, penalty_without_repeats(model, problem)
    found = _path(*jax.lax.stop_gradient((model, design, penalty, lams, max_features)))
    found = _polished(problem, penalty, lams, found, only_to_score)
    return jax.vmap(lambda lam, s: _differentiable(problem, penalty, lam, s, True))(lams, found)


def least_squares(problem: Problem, used: Array) -> Solution:
    """On the columns in `used`."""
    xp = namespace(problem)
    zeros = xp.zeros_like(problem.x_scale)
    model = Model("ridge", False, xp.where(used, zeros, xp.inf))
    return solve(model, problem, zeros[0], None, True)


def least_squares_on_each(problem: Problem, supports: Array) -> tuple[Array, Array]:
    """The coefficients, and which are ruined. If all columns are far apart, none needs a test."""
    design, size = problem.products, batch_size(rare(problem.products.matrix.size))

    def carefully(_: Any) -> tuple[Array, Array]:
        found = map_in_batches(functools.partial(least_squares, problem), supports, size)
        return found.w, found.ruined

    if isinstance(design, Factored):
        return carefully(None)
    G = jax.lax.stop_gradient(design.xx)
    is_clear = exceeds(G, jnp.ones(len(G), bool), limits(G).fits)

    used = supports & is_clear & (design.squares > 0)
    w = vmap_in_batches_unless_differentiated(_by_cholesky, len(used) * G.size)((design, used))
    return only_if(~is_clear, carefully, (w, jnp.zeros(len(w), bool)))


def _by_cholesky(parts: tuple[Products, Array]) -> Array:
    (xx, xy, _), supports = parts

    @jax.checkpoint
    def fit(support: Array) -> Array:
        return cho_solve(cholesky(restricted(xx, support)), xy * support)

    return map_in_batches(fit, supports, batch_size(xx.size))


def _polished(
    problem: Problem, penalty: Penalty, lams: Array, found: Solution, only_to_score: bool
) -> Solution:
    return polish(*jax.lax.stop_gradient((problem, penalty, lams)), found, only_to_score)


def _differentiable(
    problem: Problem, penalty: Penalty, lam: Array, found: Solution, one_of_many: bool
) -> Solution:
    polished = problem.source and (jax.lax.stop_gradient(problem), found.doubtful)
    w = optimum_of(problem.products, penalty, lam, found.w, polished, one_of_many)
    return found._replace(w=w)


def _single(
    model: Model, design: Design, penalty: Penalty, lam: Array, start: Array | None
) -> Solution:
    if model.kind == "ridge":
        return solve_ridge(design, penalty, lam)
    if start is None and isinstance(design, Factored) and _has_homotopy(model, design):
        return take(_l1_path(model, design, penalty, lam[None], len(penalty.l1)), 0)
    start = jnp.zeros_like(penalty.l1) if start is None else start
    return _descend(model, penalty.at(design, lam), start)


def _path(
    model: Model, design: Design, penalty: Penalty, lams: Array, max_features: Array
) -> Solution:
    if model.kind == "ridge":
        return solve_ridge_path(design, penalty, lams)
    order = jnp.argsort(-lams)
    return take(_l1_path(model, design, penalty, lams[order], max_features), jnp.argsort(order))


def _has_homotopy(model: Model, design: Design) -> bool:
    pays = platform().follows_kinks or isinstance(design, Factored)
    return model.kind == "lasso" and model.solver == "auto" and pays


def _descend(model: Model, q: Quadratic, start: Array, wanted: Array = True) -> Solution:
    max_iter = jnp.int32(model.max_iter) * wanted
    if isinstance(q.design, Factored) and model.solver == "auto":
        return vmap_in_batches(descend_wide, q.design.Z.size)(q, start, model.tol, max_iter)
    return descend(q, start, model.tol, max_iter, model.solver)


def _l1_path(
    model: Model, design: Design, penalty: Penalty, lams: Array, max_features: Array
) -> Solution:
    """At descending `lams`. Descent solves for the points that the homotopy leaves."""
    count, d = len(lams), len(penalty.left_out)
    w, gap, known = jnp.zeros((count, d), lams.dtype), jnp.zeros_like(lams), jnp.zeros(count, bool)
    doubtful = known
    if _has_homotopy(model, design):
        # A kink's arithmetic is too little to gain from a batch on a CPU.
        homotopy = vmap_in_batches(_by_homotopy, max(design.matrix.size, CPU.entries))
        most = jnp.asarray(max_features)
        w, gap, known, doubtful = homotopy(design, penalty, lams, model.tol, most)
    elif model.solver == "auto" and platform().follows_kinks and isinstance(design, Products):
        pivoting = vmap_in_batches(_by_pivoting, max(design.matrix.size, CPU.entries))
        w, gap, known, doubtful = pivoting(design, penalty, lams, model.tol)

    def too_many(w: Array, known: Array) -> Array:
        return (known & ((w != 0).sum(1) > max_features)).cumsum() > 0

    def one(lam: Array, wanted: Array, old: Solution, start: Array) -> Solution:
        new = _descend(model, penalty.at(design, lam), start, wanted)
        return either(wanted, new, old)

    def in_turn(start: Array, point: tuple[Array, Array, Solution]) -> tuple[Array, Solution]:
        lam, wanted, old = point
        found = only_if(wanted, lambda old: one(lam, wanted, old, start), old)
        return found.w, found

    def the_rest(old: Solution) -> Solution:
        if isinstance(design, Factored) or (model.solver == "auto" and platform().follows_kinks):
            return jax.lax.scan(in_turn, jnp.zeros_like(w[0]), (lams, wanted, old))[1]
        return jax.vmap(one)(lams, wanted, old, jnp.nan_to_num(old.w, posinf=0, neginf=0))

    wanted = ~known & ~too_many(w, known)
    found = Solution.exact(w, jnp.zeros(count, jnp.int32), doubtful)._replace(gap=gap)
    found = only_if(wanted.any(), the_rest, found)
    ended = too_many(found.w, known | wanted)
    return found._replace(
        status=jnp.where(ended, jnp.int32(Status.TOO_MANY_FEATURES), found.status),
        doubtful=found.doubtful & ~ended,
    )


def _by_homotopy(
    design: Design, penalty: Penalty, lams: Array, tol: Array, max_features: Array
) -> tuple[Array, Array, Array, Array]:
    bounds = jnp.where(penalty.left_out, jnp.inf, penalty.l1 / 2)
    if isinstance(design, Factored):
        return follow_wide(design, penalty, bounds, lams, tol, max_features)
    w, sound, doubtful = follow(design, bounds, lams, jnp.zeros_like(bounds), max_features)
    q, correlations = penalty.at(design, lams[:, None]), design.correlations(w)
    gap, is_optimal = q.certify(w, correlations, tol)
    return w, gap, sound & is_optimal, doubtful | has_ties(q, w, correlations)


def _by_pivoting(
    design: Design, penalty: Penalty, lams: Array, tol: Array
) -> tuple[Array, Array, Array, Array]:
    """For the elastic net. Descent takes the points whose matrix may have a tiny eigenvalue."""
    q, G = penalty.at(design, lams[:, None]), design.matrix
    w, correlations, _ = along(q, lams)
    least, every = 2 / most_inflation(G), jnp.ones(len(G), bool)
    is_sound = ~q.weak(least).any(1) | exceeds(G, every, least)
    gap, is_optimal = q.certify(w, correlations, tol)
    return w, gap, is_sound & is_optimal, q.weak(limits(G).fits).any(1)
