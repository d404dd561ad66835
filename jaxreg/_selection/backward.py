"""Backward search: each step scores the loss of every unit at once, then drops the cheapest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._core.rows.projection import swept_on
from jaxreg._core.sweep import Swept
from jaxreg._selection.job import Found, Job, Path
from jaxreg._selection.ranking import among, first_few
from jaxreg._selection.scores import CrossValidation, Scored, held_out_diagonal, tie_margin
from jaxreg._selection.units import Units


class _Record(NamedTuple):
    size: Array  # of the model that is next to be scored
    joins_at: Array  # as in `Path`, and 0 while a unit is kept
    inflation: Array
    deficient_scores: Array
    dropped: Array  # by size, the best units to drop from the model of that size
    scores: Array


def backward_search(G: Scored, whole: Array, job: Job) -> Found:
    units, d, count, least = job.units, job.units.d, job.units.count, job.sizes[0]
    if not count:
        return Found.only_model(job, whole.dtype, stepwise=True)
    every, by_folds = jnp.arange(count), isinstance(G, CrossValidation)
    independent = swept_on(whole, jnp.ones(d, bool)).inside[:d] == 1 if by_folds else None

    def step(state: tuple[_Record, Scored]) -> tuple[_Record, Scored]:
        record, swept = state
        kept = record.joins_at == 0
        columns = units.spread(kept)
        left_out = columns & (swept.value.inside[..., :d] == 0)
        dependent = left_out if independent is None else columns & ~independent

        def rise(s: Swept) -> Array:
            if units.grouped:
                return _rss_without_each(s, units, kept) - s.diagonal[d]
            rise = -(s.coefficients(d)[:d] ** 2) / jnp.where(s.inside == 1, s.diagonal, 1)[:d]
            if by_folds or job.top > 1:
                rise -= _gain_of_stand_in(s, columns)
            return units.sum(rise)

        scores = among(kept, swept.score(rise))
        score = swept.score(lambda s: s.diagonal[d])
        margin = tie_margin(G, slice(d), swept.map(lambda s: s.coefficients(d)[:d]), score)
        idle = ~units.any(~dependent)
        due = jnp.where(idle.any(), idle, kept & ~(scores > scores.min() + margin))
        unit = jnp.where(due, every, -1).max()
        from_end, scores = first_few(scores[::-1], count - 1 - unit, job.top, margin)

        def drop(s: Swept) -> Swept:
            if by_folds or units.grouped:
                return s.become(units.spread(kept & (every != unit)))
            return s.sweep(units.fixed + unit, s.inside[units.fixed + unit] == 1)

        score = jnp.where((left_out & ~dependent).any(), score, jnp.nan)
        return _Record(
            record.size - 1,
            jnp.where(every == unit, record.size, record.joins_at),
            record.inflation,
            record.deficient_scores.at[record.size].set(score),
            record.dropped.at[record.size].set(count - 1 - from_end),
            record.scores.at[record.size].set(scores),
        ), swept.map(drop)

    def held_out_spread(record: _Record) -> Array:
        H = held_out_diagonal(G)
        return jnp.where(jnp.append(units.spread(record.joins_at == 0), True), H, 0).max()

    def from_fresh_sweeps(record: _Record) -> _Record:
        """A column with held-out outliers leaves large errors behind, so start again after it."""
        swept = G.map(lambda G: swept_on(G, units.spread(record.joins_at == 0)))
        inflation = swept.value.inflation().max()
        record = record._replace(inflation=jnp.maximum(record.inflation, inflation))
        floor = held_out_spread(record) / 100

        def goes_on(state: tuple[_Record, Scored]) -> Array:
            is_spoilt = held_out_spread(state[0]) < floor
            if job.on_rows:  # as does a column that was nearly dependent
                is_spoilt |= state[1].value.inflation().max() < inflation / 100
            return (state[0].size >= least) & ~is_spoilt

        return jax.lax.while_loop(goes_on, step, (record, swept))[0]

    zeros, shape = jnp.zeros(count + 1, whole.dtype), (count + 2, job.top)
    alone = jnp.full(shape, jnp.inf, whole.dtype).at[:, 0].set(0)
    start = _Record(count, jnp.zeros(count, int), zeros[0], zeros, jnp.full(shape, -1), alone)
    record = jax.lax.while_loop(lambda record: record.size >= least, from_fresh_sweeps, start)

    sizes = np.array(job.sizes)
    masks = (record.joins_at <= sizes[:, None, None] + 1) & (
        every != record.dropped[sizes + 1, :, None]
    )
    order, deficient_scores = record.dropped[count:least:-1, 0], record.deficient_scores[sizes]
    path = Path(order, record.joins_at, record.inflation, deficient_scores)
    return Found(masks, record.scores[sizes + 1], path=path)


def _rss_without_each(swept: Swept, units: Units, kept: Array) -> Array:
    """By sweeping, as columns of other groups may then stop being dependent, and enter."""

    def without(unit: Array) -> Array:
        return swept.become(units.spread(kept & (jnp.arange(units.count) != unit))).diagonal[-1]

    def if_kept(unit: Array) -> Array:
        return jax.lax.cond(kept[unit], without, lambda _: swept.diagonal[-1], unit)

    return jax.lax.map(if_kept, jnp.arange(units.count))


def _gain_of_stand_in(swept: Swept, kept: Array) -> Array:
    """For each column, the RSS won back by the first kept column that can enter once it has left.

    That is a column which depends on it, perhaps in this fold alone.
    """
    d = len(kept)
    S, j, inside = swept.off_diagonal, jnp.arange(d), swept.inside[:d] == 1
    ratios = S[:d, :d] / jnp.where(inside, swept.diagonal[:d], 1)[:, None]
    pivots = swept.diagonal[:d] - ratios * S[:d, :d]  # [j, s]: of column s once j has left
    revived = inside[:, None] & kept & ~inside & (pivots > swept.error(slice(d)))
    s = jnp.where(revived, j, d).min(1)
    with_y = S[d, s] - ratios[j, s] * S[d, j]
    return jnp.where(s < d, with_y**2 / jnp.where(s < d, pivots[j, s], 1), 0)
