"""The solvers that run in NumPy. They answer only what they can prove, and else `require` fails."""

import functools
from typing import Any

import numpy as np

from jaxreg._core.backend.arrays import Array, take
from jaxreg._core.backend.control import attempted, require
from jaxreg._core.guard.gaps import exceeds, has_gap, is_close
from jaxreg._core.problem import Problem
from jaxreg._core.products import Design, Factored, Products
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Triangle
from jaxreg._core.unscaled import Unscaled
from jaxreg._penalized.l1.heavy_ball import rough_start
from jaxreg._penalized.l1.pivoting import Method, Point, all_at_once, along, pivot
from jaxreg._penalized.l1.repeats import penalty_without_repeats
from jaxreg._penalized.l2.ridge import solve_directly, solve_ridge_path
from jaxreg._penalized.model import Model, Penalty
from jaxreg._penalized.quadratic import Quadratic, Solution, capacity
from jaxreg._penalized.systems.host_systems import MOST_STACKED, matrix_on

_MOST_ROUNDS, _FIRST_SET, _ROUGH_STEPS = 100, 48, 10
_MOST_SEARCHED = 2**22  # entries, past which one fit looks for repeats only once it has failed
_TILT = 1e-4
_MOST_AT_ONCE = 128  # columns, past which extra solves cost more than Python steps save


def solve(model: Model, problem: Problem, lam: Array, start: Array | None) -> Solution:
    is_large = model.kind == "lasso" and problem.products.matrix.size > _MOST_SEARCHED
    found = is_large and attempted(_solve)(model, problem, model.penalty(problem), lam, start)
    if found:
        return found
    return _solve(model, problem, penalty_without_repeats(model, problem, start), lam, start)


def _solve(
    model: Model, problem: Problem, penalty: Penalty, lam: Array, start: Array | None
) -> Solution:
    design, method = problem.products, _method(model, problem)
    if model.kind == "ridge" and isinstance(design, Factored):
        fit = attempted(solve_directly)(design, penalty, lam)
        if fit and not fit.doubtful:
            return fit
    q = penalty.at(design, lam)
    is_tall = isinstance(q.design, Products) and problem.count > len(q.l1)
    steps = _ROUGH_STEPS if start is None and is_tall and model.kind != "ridge" else 0
    w = rough_start(q, steps) if steps else np.zeros_like(q.l1) if start is None else start * q.kept
    steps, pulls = (steps, w + q.correlations(w)) if w.any() else (0, design.xy)
    is_sound = len(w) <= _MOST_AT_ONCE and _is_sound(problem, q)
    found = method(q, w, pulls) if is_sound else _with_digits(problem, method, q, w, pulls)
    require(model.max_iter is None or found.n_iter + steps <= model.max_iter)
    return _proven(model, q, found._replace(n_iter=found.n_iter + steps))


def solve_path(model: Model, problem: Problem, lams: Array, only_to_score: bool) -> Solution:
    design, d, method = problem.products, len(problem.x_scale), _method(model, problem)
    penalty, order = penalty_without_repeats(model, problem), np.argsort(-lams)
    if model.kind == "ridge":
        fits = solve_ridge_path(design, penalty, lams)
        require(not fits.doubtful.any() or _is_definite(design))
        return fits
    q = penalty.at(design, lams[order, None])
    is_sound = _is_sound(problem, q)
    if is_sound and d <= _MOST_AT_ONCE:
        steps = _ROUGH_STEPS * (1 + (d > MOST_STACKED))  # as solves then cost more
        points = all_at_once(q, rough_start(q, steps))
    elif is_sound:
        points = along(q, lams[order], method)
    else:  # where tall data has ties, the compiled path is much the faster
        checked = functools.partial(
            _with_digits, problem, method, takes_ties=problem.count <= 2 * d
        )
        points = along(q, lams[order], checked)
    found = _proven(model, q, points)
    if only_to_score and problem.source is not None and isinstance(design, Products):
        errors = design.squared_errors(found.w)[:, 0]
        require(not is_close(found.w, errors, limits(errors).scores).any())
    return take(found, np.argsort(order))


def _is_definite(design: Design) -> bool:
    G = design.matrix
    return isinstance(design, Products) and exceeds(G, np.ones(len(G), bool), limits(G).fits)


def _is_sound(problem: Problem, q: Quadratic) -> bool:
    """Do cross-products have the digits for any support?"""
    is_tall = isinstance(q.design, Products) and problem.count > len(problem.x_scale)
    is_lifted = q.l2 is not None and not q.weak(limits(q.l1).fits).any()
    return is_tall and (is_lifted or _is_definite(q.design))


def _method(model: Model, problem: Problem) -> Method:
    require(np.isfinite(problem.x_scale.sum() + problem.y_scale + problem.weight))
    has_few_rows = model.kind == "lasso" and problem.count <= len(problem.x_scale)
    method = functools.partial(pivot, rank=int(problem.count) - 1 if has_few_rows else None)
    if isinstance(problem.products, Products):
        return method
    return functools.partial(_by_working_sets, method)


def _by_working_sets(method: Method, q: Quadratic, w: Array, pulls: Array) -> Point:
    """Solve on the likeliest columns, check all the others, and repeat."""
    rows: Any = Unscaled.of(q.design) if isinstance(q.design, Factored) else q.design
    bounds, n_iter = q.l1 / 2, np.int32(0)
    for _ in range(_MOST_ROUNDS):
        urgency = np.where((w != 0) | (bounds == 0), np.inf, abs(pulls) / bounds)
        used, wanted = np.count_nonzero(urgency == np.inf), np.count_nonzero(urgency > 1)
        size = min(len(w), _FIRST_SET + int(min(2 * used, wanted + used // 8)))
        columns = np.sort(np.argpartition(-urgency, size - 1)[:size])
        part: Any = q.on(columns)
        small = part.design.multiplied_out() if size <= capacity(len(rows.y)) else part.design
        found = method(part._replace(design=small), w[columns], pulls[columns])
        require(np.isfinite(found.pulls).all())

        w, n_iter = np.zeros_like(w), n_iter + found.n_iter
        pulls = rows.with_columns(rows.y - Unscaled.of(part.design).fitted(found.w))
        is_short = abs(pulls) > bounds
        w[columns], pulls[columns], is_short[columns] = found.w, found.pulls, False
        if not is_short.any():
            break
    pulls[columns] = found.correlations
    return Point(w, pulls, n_iter)


def _with_digits(
    problem: Problem, method: Method, q: Quadratic, w: Array, pulls: Array, takes_ties: bool = True
) -> Point:
    """`method`, where cross-products have the digits for the columns that the minimum may use."""
    found, least = method(q, w, pulls), limits(w).fits
    in_play: Array = q.may_use(found.w, found.correlations) & (q.design.squares > 0)
    if not (in_play & q.weak(least)).any() or _is_definite_on(q, in_play):
        return found
    require(takes_ties and q.l2 is None and in_play.sum() < problem.count)
    require(_has_exact_ties(problem, in_play))
    # Of the many minima, a slight tilt picks one on the first columns that are independent.
    tilted = q._replace(l1=q.l1 * (1 + _TILT * np.sqrt(np.arange(len(w)) / len(w))))
    first = method(tilted, found.w, found.pulls)
    last = method(q, first.w, first.pulls * (first.w != 0))
    require(_is_definite_on(q, in_play & ((last.w != 0) | (q.l1 == 0))))
    return last._replace(n_iter=found.n_iter + first.n_iter + last.n_iter)


def _is_definite_on(q: Quadratic, mask: Array) -> bool:
    columns = mask.nonzero()[0]
    require(len(columns) <= capacity(len(q.design.matrix)))
    return exceeds(matrix_on(q, columns), columns >= 0, limits(q.l1).fits)


def _has_exact_ties(problem: Problem, mask: Array) -> bool:
    """As a full set of dummies has. Where there are rows, they tell those from near ones."""
    design, least = problem.products, limits(problem.x_scale).fits
    if isinstance(design, Products):
        return problem.source is None or has_gap(design.xx, mask, least, problem.operator)
    part = design.on(mask.nonzero()[0])
    rows = Triangle(part.Z, part.y, 0 * part.squares, 0)
    return has_gap(part.multiplied_out().xx, mask[mask], least, rows.operator)


def _proven(model: Model, q: Quadratic, found: Point) -> Solution:
    """At each point the conditions hold."""
    w, correlations, n_iter = found
    status = np.zeros(w.shape[:-1], np.int32)
    require(np.isfinite(correlations).all())
    if model.kind == "ridge":
        return Solution.exact(w, status, status > 0)

    if not isinstance(q.design, Products):  # the other columns are within their bounds
        columns = np.flatnonzero(np.atleast_2d(q.may_use(w, correlations)).any(0))
        q, w, correlations = q.on(columns), w[..., columns], correlations[..., columns]
    gap, is_optimal = q.certify(w, correlations, model.tol)
    require(is_optimal.all())
    return Solution(found.w, gap, n_iter, status, status > 0)
