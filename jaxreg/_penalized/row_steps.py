"""The steps of `active_set`, with residuals and factors that come from the rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, column_squares, dot, either
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Orthogonal, Triangle, orthogonalise, relative_error, spanning
from jaxreg._penalized.l1.active_set import up_to_a_zero
from jaxreg._penalized.quadratic import LEFT_OUT

_CORRECTIONS = 7  # each gains the digits that the condition number leaves
_STEPS_PER_COLUMN = 10


class RowFit(NamedTuple):
    w: Array
    residual: Array
    norm: Array  # of the part of it, and of the l2 penalty's, that rounding error can act on
    slack: Array  # the rounding error of a correlation with it
    ruined: Array
    n_iter: Array


def minimise(rows: Triangle, system: Orthogonal, l2: Array, pull: Array, w: Array) -> RowFit:
    """‖y − Zw‖² + Σ l2_j w_j² + 2 ⟨pull, w⟩, on the columns that `system` solves for."""

    def corrected(i: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        # The last ones go on from the residual that they have, free of the rounding of a large w.
        w, residual, _ = state
        residual = jnp.where(i < _CORRECTIONS - 2, rows.y - dot(rows.Z, w), residual)
        change = system.solve(dot(residual, rows.Z) - l2 * w - pull)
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
    # Least squares may give a dependent column 0. Ridge must share its weight out, or say so.
    ruined |= (system.dropped & (l2 > 0)).any()
    return RowFit(w, residual, norm, slack, ruined, jnp.int32(1))


def solve_on_rows(rows: Triangle, l1: Array, l2: Array, w: Array, is_ridge: bool) -> RowFit:
    """Minimise ‖y − Zw‖² + Σ l1_j |w_j| + Σ l2_j w_j², from w."""
    kept = (l1 < LEFT_OUT) & (column_squares(rows.Z) > 0)
    free = (l1 == 0) & (l2 == 0)
    rows = rows.with_noise_on(free)
    if len(rows.Z) <= len(w):
        kept &= ~free | spanning(rows, kept & free)
    if is_ridge:
        return minimise(rows, orthogonalise(rows, l2, kept), l2, 0 * w, w)
    return _by_steps(rows, l1, l2, w * kept, kept)


class _State(NamedTuple):
    fit: RowFit
    signs: Array
    free: Array  # the unpenalised columns
    barred: Array  # those that joined and could not move
    stage: Array


# The first stage drops the free columns that depend on each other. The last takes in the columns
# whose correlations are at their bounds, as the exact answer might use them, to find its error.
_FREE, _STEPS, _TIES, _DONE = range(4)


def _by_steps(rows: Triangle, l1: Array, l2: Array, w: Array, kept: Array) -> RowFit:
    penalised, free = kept & (l1 > 0), kept & (l1 == 0)

    def stepped(s: _State, system: Orthogonal, active: Array) -> _State:
        w, pull, dropped = s.fit.w * (penalised | s.free), s.signs * l1 / 2, system.dropped
        fit, is_dependent = minimise(rows, system, l2, pull, w), dropped.any()

        # Along a dependence only the penalty changes. Where that too stays, the later column goes.
        slope = dot(pull, system.null)
        is_tied = abs(slope) <= limits(w).dependence * dot(l1, abs(system.null))
        sideways = system.null * -jnp.where(is_tied, s.signs[dropped.argmax()], jnp.sign(slope))
        direction = jnp.where(is_dependent, sideways, fit.w - w)
        reached, stopped = up_to_a_zero(w, direction, s.signs, jnp.where(is_dependent, jnp.inf, 1))
        has_changed = (((reached == 0) != (w == 0)).any()) & ~(is_dependent & is_tied)

        correlations = dot(fit.residual, rows.Z)
        excess = jnp.where(penalised & ~active, abs(correlations) - l1 / 2, -jnp.inf)
        # Even within rounding error a column tries, as the slope along a dependence is known well.
        violation = jnp.where(s.barred, 0, excess)
        joins = ~stopped.any() & (violation > 0) & (jnp.arange(len(w)) == violation.argmax())
        goes_on, ties = (stopped | joins).any(), excess >= -fit.slack
        return _State(
            fit._replace(w=jnp.where(stopped.any(), reached, fit.w), n_iter=s.fit.n_iter + 1),
            jnp.where(joins | ties & ~goes_on, jnp.sign(correlations), s.signs * ~stopped),
            s.free,
            (s.barred | stopped) & ~has_changed,
            jnp.where(goes_on, _STEPS, jnp.where(ties.any(), _TIES, _DONE)),
        )

    def step(s: _State) -> _State:
        """All stages share one factorisation, which is slow to compile."""
        active = s.free | (s.signs != 0) & (s.stage != _FREE)
        system = orthogonalise(rows, l2, active)
        new = stepped(s, system, active)
        is_vague = ~(relative_error(system.growth, s.fit.w, s.fit.norm) <= limits(w).error)
        is_vague |= (system.dropped & (l2 > 0)).any()  # which ought to share their weight
        aside = s._replace(
            fit=s.fit._replace(ruined=s.fit.ruined | is_vague & (s.stage == _TIES)),
            free=s.free & system.solved,
            stage=s.stage + 1,
        )
        return either(s.stage == _STEPS, new, aside)

    start = RowFit(w, rows.y, 0 * w[0], 0 * w[0], jnp.bool_(False), jnp.int32(0))
    end = jax.lax.while_loop(
        lambda s: (s.stage < _DONE) & (s.fit.n_iter < _STEPS_PER_COLUMN * (len(w) + 10)),
        step,
        _State(
            start, jnp.sign(w) * penalised, free, free & False, jnp.where(free.any(), _FREE, _STEPS)
        ),
    )
    return end.fit._replace(ruined=end.fit.ruined | (end.stage < _DONE))
