"""Solving again from the rows, for the fits whose cross-products lack the digits."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, dot, largest
from jaxreg._core.batches import batch_size, map_in_batches, only_if, vmap_in_batches
from jaxreg._core.guard import columns_have_gap, exceeds, is_close
from jaxreg._core.limits import limits
from jaxreg._core.problem import Problem
from jaxreg._core.products import Factored
from jaxreg._core.status import Status, flag
from jaxreg._core.triangle import Triangle, deflated, orthogonalise, thresholds
from jaxreg._penalized.model import Penalty
from jaxreg._penalized.quadratic import Quadratic, Solution, slack
from jaxreg._penalized.row_steps import solve_on_rows

_MOST_ROUNDS = 8
_MOST_WIDE_COLUMNS = 1024  # or twice the rows, for a penalty that may use them all


def polish(
    problem: Problem, penalty: Penalty, lams: Array, found: Solution, only_to_score: bool
) -> Solution:
    """`found` has one target's fits at `lams`. In the result, `doubtful` marks those solved again."""
    if problem.source is None:
        return found._replace(doubtful=jnp.zeros_like(found.doubtful))
    needed = found.doubtful & found.ruined
    if only_to_score and not isinstance(problem.products, Factored):
        errors = problem.products.squared_errors(found.w)[:, 0]
        needed |= is_close(found.w, errors, limits(lams).scores) & (found.status == Status.OK)
    is_sound = (problem.status() == Status.OK) & (lams >= 0) & (problem.products.yy > 0)
    wanted, needed = is_sound & found.doubtful, is_sound & needed
    run = vmap_in_batches(
        functools.partial(_polish, only_to_score=only_to_score), _entries(problem, penalty)
    )
    return only_if(
        (wanted | needed).any(),
        lambda found: run(problem, penalty, lams, found, wanted, needed),
        found._replace(doubtful=jnp.zeros_like(wanted)),
    )


def _entries(problem: Problem, penalty: Penalty) -> int:
    return max(problem.products.matrix.size, _size(problem, penalty) ** 2)


def _size(problem: Problem, penalty: Penalty) -> int:
    """Of the set of columns that is solved for."""
    n, d = problem.products.matrix.shape
    return min(d, n + 16 if penalty.l2 is None else max(2 * n, _MOST_WIDE_COLUMNS))


def _polish(
    problem: Problem,
    penalty: Penalty,
    lams: Array,
    found: Solution,
    wanted: Array,
    needed: Array,
    *,
    only_to_score: bool,
) -> Solution:
    """The fits that are `needed`, and those `wanted` whose matrix has a small eigenvalue."""
    least = limits(lams).scores if only_to_score else limits(lams).fits
    design, size = problem.products, _size(problem, penalty)
    batch, is_wide = batch_size(_entries(problem, penalty)), isinstance(design, Factored)

    def is_ill(point: tuple[Array, Array, Array]) -> Array:
        def test(_: Array) -> Array:
            q, w = penalty.at(design, point[0]), point[1]
            may_be_used = (w != 0) | (abs(q.correlations(w)) >= q.l1 / 2 - 64 * slack(w))
            columns = largest(may_be_used, size) if is_wide else slice(None)
            H = design.on(columns).multiplied_out().xx if is_wide else design.xx
            H += 0 if q.l2 is None else jnp.diag(q.l2[columns] * (jnp.diag(H) > 0))
            return ~exceeds(H, may_be_used[columns], least) | ~jnp.isfinite(w).all()

        return only_if(point[2], test, point[2])

    def again(found: Solution) -> Solution:
        rows = problem.rows().compressed()
        if penalty.l2 is not None and len(rows.Z) > len(rows.noise):
            rows = deflated(rows)

        def one(point: tuple[Array, Solution, Array]) -> Solution:
            lam, old, wanted = point
            q = penalty.at(design, lam)
            return only_if(wanted, lambda old: _solve_again(rows, q, old, size, wanted), old)

        return map_in_batches(one, (lams, found, wanted), batch)

    if not is_wide:
        every = jnp.ones(len(design.xx), bool)
        shares_weight = penalty.l2 is not None and not only_to_score  # among dependent columns
        wanted &= ~(
            exceeds(design.xx, every, least) if shares_weight else columns_have_gap(problem, least)
        )
    wanted = needed | only_if(
        wanted.any(), lambda wanted: map_in_batches(is_ill, (lams, found.w, wanted), batch), wanted
    )
    return only_if(wanted.any(), again, found)


class _Round(NamedTuple):
    w: Array
    excess: Array  # of each correlation over its bound
    ruined: Array
    n_iter: Array
    count: Array


def _solve_again(rows: Triangle, q: Quadratic, old: Solution, size: int, wanted: Array) -> Solution:
    """On wide data, for `size` columns at a time, until none of the others ought to enter."""
    d, w = len(old.w), jnp.where(jnp.isfinite(old.w).all() & q.kept, old.w, 0)
    l2 = jnp.zeros_like(w) if q.l2 is None else q.l2

    def next_round(s: _Round) -> _Round:
        columns = jnp.arange(d)
        if size < d:
            columns = jnp.sort(largest(jnp.where(s.w != 0, jnp.inf, s.excess), size))
        part = solve_on_rows(rows.on(columns), q.l1[columns], l2[columns], s.w[columns], wanted)
        noise = jnp.where(q.l1 == 0, 8 * thresholds(rows.noise), limits(w).dependence)
        noise = noise * jnp.linalg.norm(part.residual) + part.slack
        excess = (abs(dot(part.residual, rows.Z)) - q.l1 / 2 - noise).at[columns].min(0)
        reached = jnp.zeros_like(s.w).at[columns].set(part.w)
        return _Round(reached, excess, part.ruined, s.n_iter + part.n_iter, s.count + 1)

    def goes_on(s: _Round) -> Array:
        is_due = (s.count == 0) | (s.excess > 0).any() & (s.count < _MOST_ROUNDS)
        return is_due & ((s.w != 0).sum() < size + (size == d))

    start = _Round(w, abs(q.correlations(w)) - q.l1 / 2, jnp.bool_(True), old.n_iter, jnp.int32(0))
    end = jax.lax.while_loop(goes_on, next_round, start)
    ruined = end.ruined | (end.excess > 0).any()
    n_iter = jnp.where(old.n_iter > 0, end.n_iter, 0)
    new = Solution(
        end.w, jnp.zeros_like(old.gap), n_iter, flag(Status.ILL_CONDITIONED, ruined), wanted
    )
    # With more columns in use than can be solved for, the first answer stands or falls alone.
    return jax.tree.map(functools.partial(jnp.where, end.count > 0), new, old)


def solve_by_rows(problem: Problem, penalty: Penalty, lam: Array, w: Array, b: Array) -> Array:
    """H⁻¹b on the support of a polished fit, as its derivative needs."""
    q, size = penalty.at(problem.products, lam), _size(problem, penalty)
    used = (w != 0) | (q.l1 == 0) & (problem.products.squares > 0)
    columns = jnp.sort(largest(jnp.where(w != 0, 2, used), size))
    l2 = jnp.zeros_like(w) if q.l2 is None else q.l2
    rows = problem.rows().compressed()
    rows = rows._replace(noise=rows.noise * ((q.l1 == 0) & (l2 == 0)))
    system = orthogonalise(rows.on(columns), l2[columns], used[columns])
    return jnp.zeros_like(b).at[columns].set(system.solve(b[columns]))
