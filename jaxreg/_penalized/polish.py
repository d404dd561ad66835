"""Solving again from the rows, for the fits whose cross-products lack the digits."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, diagonal_of, dot, largest
from jaxreg._core.backend.batches import batch_size, map_in_batches, only_if, rare, vmap_in_batches
from jaxreg._core.guard.gaps import columns_have_gap, exceeds, is_close
from jaxreg._core.problem import Problem
from jaxreg._core.products import Factored
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Orthogonal, Triangle, deflated, orthogonalise, thresholds
from jaxreg._core.status import Status, flag
from jaxreg._penalized.model import Penalty
from jaxreg._penalized.quadratic import Quadratic, Solution
from jaxreg._penalized.row_steps import minimise, solve_on_rows

_MOST_ROUNDS = 8
_MOST_WIDE_COLUMNS = 1024  # or twice the rows, for a penalty that may use them all


def polish(
    problem: Problem, penalty: Penalty, lams: Array, found: Solution, only_to_score: bool
) -> Solution:
    """For one target's fits at `lams`. In the result, `doubtful` marks those solved again."""
    if problem.source is None:
        return found._replace(doubtful=jnp.zeros_like(found.doubtful))
    needed = found.doubtful & found.ruined
    if only_to_score and not isinstance(problem.products, Factored):
        errors = problem.products.squared_errors(found.w)[:, 0]
        needed |= is_close(found.w, errors, limits(lams).scores) & (found.status == Status.OK)
    is_sound = (problem.status() == Status.OK) & (lams >= 0)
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
    return rare(max(problem.products.matrix.size, _size(problem, penalty) ** 2))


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
            may_be_used = q.kept if penalty.l1 is None else q.may_use(w, q.correlations(w))
            columns = largest(may_be_used, size) if is_wide else slice(None)
            H = design.on(columns).multiplied_out().xx if is_wide else design.xx
            H += 0 if q.l2 is None else jnp.diag(q.l2[columns] * (diagonal_of(H) > 0))
            return ~exceeds(H, may_be_used[columns], least) | ~jnp.isfinite(w).all()

        return only_if(point[2], test, point[2])

    def again(found: Solution) -> Solution:
        rows = problem.rows().compressed()
        if penalty.l2 is not None:
            rows = deflated(rows)

        def one(point: tuple[Array, Solution, Array]) -> Solution:
            lam, old, wanted = point
            q = penalty.at(design, lam)
            return only_if(
                wanted, lambda old: _solve_again(rows, q, old, size, penalty.l1 is None), old
            )

        return map_in_batches(one, (lams, found, wanted), batch)

    if (l2 := penalty.at(design, lams[:, None]).l2) is not None:
        wanted &= ((l2 < least) & ~penalty.left_out).any(1)
    if not is_wide and len(lams) > 1:  # one test may then clear them all
        if penalty.l2 is None or only_to_score:
            wanted &= ~columns_have_gap(problem, least)
        else:  # how dependent columns share their weight takes digits too
            wanted &= ~exceeds(design.xx, jnp.ones(len(design.xx), bool), least)
    wanted = needed | only_if(
        wanted.any(), lambda wanted: map_in_batches(is_ill, (lams, found.w, wanted), batch), wanted
    )
    return only_if(wanted.any(), again, found)


class _Round(NamedTuple):
    found: Solution
    w: Array
    excess: Array  # of each column's correlation over its bound
    is_open: Array
    number: Array


def _solve_again(
    rows: Triangle, q: Quadratic, old: Solution, size: int, is_ridge: bool
) -> Solution:
    """On wide data, for `size` columns at a time, until none of the others ought to enter."""
    w = jnp.where(jnp.isfinite(old.w).all() & q.kept, old.w, 0)
    l2 = jnp.zeros_like(w) if q.l2 is None else q.l2

    def solution(w: Array, ruined: Array, n_iter: Array) -> Solution:
        n_iter = old.n_iter + n_iter * (old.n_iter > 0)
        status = flag(Status.ILL_CONDITIONED, ruined)
        return Solution(w, jnp.zeros_like(old.gap), n_iter, status, jnp.bool_(True))

    if size == len(w):
        fit = solve_on_rows(rows, q.l1, l2, w, is_ridge)
        return solution(fit.w, fit.ruined, fit.n_iter)

    def next_round(s: _Round) -> _Round:
        columns = jnp.sort(largest(jnp.where(s.w != 0, jnp.inf, s.excess), size))
        part = solve_on_rows(rows.on(columns), q.l1[columns], l2[columns], s.w[columns], is_ridge)
        noise = jnp.where(q.l1 == 0, 8 * thresholds(rows.noise), limits(w).dependence) * part.norm
        excess = abs(dot(part.residual, rows.Z)) - q.l1 / 2
        outside = excess.at[columns].set(-jnp.inf)
        is_short = (outside > noise + part.slack).any()
        # A column that is only near its bound may matter too, which a round with it will show.
        is_open = is_short | ((outside > -part.slack) & (q.l1 > 0)).any()
        new = jnp.zeros_like(w).at[columns].set(part.w)
        excess = jnp.where(q.l1 > 0, excess, excess - noise - part.slack)
        found = solution(new, part.ruined | is_short, part.n_iter)
        return _Round(found, new, excess, is_open, s.number + 1)

    def goes_on(s: _Round) -> Array:
        """With more columns in use than can be solved for, the first answer stands or falls."""
        return s.is_open & (s.number < _MOST_ROUNDS) & ((s.w != 0).sum() < size)

    start = _Round(old, w, abs(q.correlations(w)) - q.l1 / 2, jnp.bool_(True), jnp.int32(0))
    return jax.lax.while_loop(goes_on, next_round, start).found


def _on_support(
    problem: Problem, penalty: Penalty, lam: Array, w: Array
) -> tuple[Triangle, Array, Array, Orthogonal]:
    """For a polished fit: the rows, columns that hold its support, their l2 and their system."""
    q, size = penalty.at(problem.products, lam), _size(problem, penalty)
    used = (w != 0) | (q.l1 == 0) & (problem.products.squares > 0)
    columns = jnp.sort(largest(jnp.where(w != 0, 2, used), size))
    l2 = jnp.zeros_like(w) if q.l2 is None else q.l2
    rows = problem.rows().compressed().with_noise_on((q.l1 == 0) & (l2 == 0))
    return rows, columns, l2[columns], orthogonalise(rows.on(columns), l2[columns], used[columns])


def solve_by_rows(problem: Problem, penalty: Penalty, lam: Array, w: Array, b: Array) -> Array:
    """H⁻¹b on the support, as a derivative needs."""
    _, columns, _, system = _on_support(problem, penalty, lam, w)
    return jnp.zeros_like(b).at[columns].set(system.solve(b[columns]))


def correlations_by_rows(
    problem: Problem, penalty: Penalty, lam: Array, w: Array
) -> tuple[Array, Array]:
    """For a fit with no penalised column. Also their rounding error."""
    rows, columns, l2, system = _on_support(problem, penalty, lam, w)
    fit = minimise(rows.on(columns), system, l2, 0 * l2, w[columns])
    return dot(fit.residual, rows.Z), 4 * fit.slack[None]
