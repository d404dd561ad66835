"""The steps of `active_set`, with residuals and factors that come from the rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, column_squares, dot
from jaxreg._core.batches import only_if
from jaxreg._core.limits import limits
from jaxreg._core.triangle import Orthogonal, Triangle, orthogonalise, relative_error
from jaxreg._penalized.active_set import up_to_a_zero
from jaxreg._penalized.quadratic import LEFT_OUT

_CORRECTIONS = 6  # each gains the digits that the condition number leaves
_STEPS_PER_COLUMN = 10


class RowFit(NamedTuple):
    w: Array
    residual: Array
    slack: Array  # the rounding error of a correlation with it
    ruined: Array
    n_iter: Array


def minimise(rows: Triangle, system: Orthogonal, l2: Array, pull: Array, w: Array) -> RowFit:
    """‖y − Zw‖² + Σ l2_j w_j² + 2 ⟨pull, w⟩, on the columns that `system` solves for."""

    def corrected(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        w, residual = state[0], rows.y - dot(rows.Z, state[0])
        change = system.solve(dot(residual, rows.Z) - l2 * w - pull)
        # This residual is that of the sum before rounding, which large coefficients would spoil.
        return w + change, residual - dot(rows.Z, change), change

    w, residual, change = jax.lax.fori_loop(
        0, _CORRECTIONS, corrected, (w * system.solved, rows.y, w)
    )
    squares = residual**2
    if rows.growth is not None:  # the last row then cannot move w along a dependence
        squares = squares.at[-1].mul(jnp.minimum(1, rows.growth / system.growth) ** 4)
    norm = jnp.sqrt(squares.sum() + dot(l2 * w, w))
    slack = 4 * jnp.finfo(w.dtype).eps * (norm + abs(change).sum())
    ruined = ~(relative_error(system.growth, w, norm) <= limits(w).error)
    return RowFit(w, residual, slack, ruined, jnp.int32(1))


class _State(NamedTuple):
    fit: RowFit
    signs: Array
    barred: Array  # columns that joined and could not move
    goes_on: Array


def solve_on_rows(rows: Triangle, l1: Array, l2: Array, w: Array, wanted: Array) -> RowFit:
    """Minimise ‖y − Zw‖² + Σ l1_j |w_j| + Σ l2_j w_j², from w."""
    kept, every = (l1 < LEFT_OUT) & (column_squares(rows.Z) > 0), jnp.arange(len(w))
    penalised, free = kept & (l1 > 0), kept & (l1 == 0)
    rows = rows._replace(noise=rows.noise * (free & (l2 == 0)))  # a penalty decides for the others
    free = only_if(free.any() & penalised.any(), lambda m: orthogonalise(rows, l2, m).solved, free)

    def step(s: _State) -> _State:
        w, pull, active = s.fit.w, s.signs * l1 / 2, (s.signs != 0) | free
        system = orthogonalise(rows, l2, active)
        fit = minimise(rows, system, l2, pull, w)
        dropped = active & ~system.solved
        is_dependent = dropped.any() & penalised.any()

        # Along a dependence only the penalty changes. Where that too stays, the later column goes.
        last, slope = dropped.argmax(), dot(pull, system.null)
        is_tied = abs(slope) <= limits(w).dependence * dot(l1, abs(system.null))
        sideways = system.null * jnp.where(is_tied, -s.signs[last], -jnp.sign(slope))
        direction = jnp.where(is_dependent, sideways, fit.w - w)
        reached, stopped = up_to_a_zero(w, direction, s.signs, jnp.where(is_dependent, jnp.inf, 1))

        excess = abs(correlations := dot(fit.residual, rows.Z)) - l1 / 2 - fit.slack
        excess = jnp.where(penalised & ~active & ~s.barred, excess, 0)
        joins = ~stopped.any() & (excess > 0) & (every == excess.argmax())
        signs = jnp.where(joins, jnp.sign(correlations), s.signs * ~stopped)
        barred = jnp.where(
            stopped.any() & (reached != w).any(),
            stopped & is_dependent & is_tied,
            s.barred | stopped,
        )
        # Least squares may give a dependent column 0. Ridge must share its weight out, or say so.
        fit = fit._replace(
            w=jnp.where(stopped.any(), reached, fit.w),
            ruined=fit.ruined | (dropped & (l2 > 0)).any(),
            n_iter=s.fit.n_iter + 1,
        )
        return _State(fit, signs, barred, (stopped | joins).any())

    w *= penalised | free
    start = RowFit(w, rows.y, 0 * w[0], jnp.bool_(False), jnp.int32(0))
    end = jax.lax.while_loop(
        lambda s: s.goes_on & (s.fit.n_iter < _STEPS_PER_COLUMN * (len(w) + 10)),
        step,
        _State(start, jnp.sign(w) * penalised, every < 0, wanted),
    )
    fit = end.fit

    # A column whose correlation is at its bound, to within rounding, might be in the exact answer.
    at_bound = penalised & (fit.w == 0) & (abs(dot(fit.residual, rows.Z)) >= l1 / 2 - fit.slack)

    def with_those(ruined: Array) -> Array:
        growth = orthogonalise(rows, l2, at_bound | (fit.w != 0) | free).growth
        return ~(relative_error(growth, fit.w, jnp.linalg.norm(fit.residual)) <= limits(w).error)

    ruined = only_if(at_bound.any() & ~fit.ruined, with_those, fit.ruined)
    return fit._replace(ruined=ruined | end.goes_on)
