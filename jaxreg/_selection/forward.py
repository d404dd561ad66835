"""Forward search: each step scores every unit at once, then takes in the best."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array
from jaxreg._core.sweep import Deferred, inverse, lowered
from jaxreg._selection.job import Found, Job, Path
from jaxreg._selection.ranking import among, first_few, first_of_least
from jaxreg._selection.scores import Scored, tie_margin
from jaxreg._selection.units import Units


class _Model(NamedTuple):
    sweeps: Deferred
    blocks: Array  # the swept entries within units; without groups, the diagonal
    with_y: Array  # for the columns that are in, their coefficients
    rss: Array

    def enter(self, units: Units, j: Array, step: Array) -> "_Model":
        row = self.sweeps.row(j)
        scale = inverse(row[j] if units.grouped else self.blocks[j, 0])
        sweeps, u = self.sweeps.enter(step, j, row, scale)
        blocks = self.blocks - scale * units.blocks_of_outer(u)
        w = scale * self.with_y[j]
        return _Model(sweeps, blocks, self.with_y - w * u, self.rss - w * self.with_y[j])

    def enter_run(self, units: Units, first: Array, count: Array, step: Array) -> "_Model":
        return jax.lax.fori_loop(0, count, lambda i, s: s.enter(units, first + i, step + i), self)


def forward_search(G: Scored, whole: Array, job: Job) -> Found:
    units, d, every = job.units, job.units.d, jnp.arange(job.units.count)
    if not units.count:
        return Found.only_model(job, whole.dtype, stepwise=True)

    def start(G: Array) -> _Model:
        xx = lowered(G[:d, :d], d)
        blocks = units.blocks(jnp.diag(xx), xx)
        empty = _Model(Deferred.empty(xx, job.width), blocks, G[d, :d], G[d, d])
        return empty.enter_run(units, 0, units.fixed, 0)

    def step(state: tuple[Scored, Array], size: Array) -> tuple[tuple[Scored, Array], Array]:
        swept, inside = state

        def add(s: _Model, unit: Array) -> _Model:
            if not units.grouped:
                return s.enter(units, units.fixed + unit, units.fixed + size)
            first, count = jnp.asarray(np.stack([units.starts, units.widths]))[:, unit]
            return s.enter_run(units, first, count, units.spread(inside).sum())

        scores = among(~inside, swept.score(lambda s: -units.gains(s.blocks, s.with_y)))
        leader = scores.argmin()
        model = units.spread(inside | (every == leader))
        w = swept.map(lambda s: jnp.where(model, add(s, leader).with_y, 0))
        margin = tie_margin(G, slice(d), w, swept.score(lambda s: s.rss) + scores.min())
        unit = first_of_least(scores, margin, ~inside)
        state = swept.map(lambda s: add(s, unit)), inside | (every == unit)
        return state, first_few(scores, unit, job.top, margin)

    steps = jnp.arange(job.sizes[-1])
    _, (added, scores) = jax.lax.scan(step, (G.map(start), every < 0), steps)
    joins_at = jnp.full(units.count, units.count + 1).at[added[:, 0]].set(steps + 1)
    masks = (joins_at <= steps[:, None, None]) | (every == added[..., None])
    alone = jnp.where(jnp.arange(job.top) == 0, 0, jnp.inf).astype(scores.dtype)
    masks, scores = jnp.pad(masks, [(1, 0), (0, 0), (0, 0)]), jnp.vstack([alone, scores])
    return Found(masks, scores, path=Path(added[:, 0], joins_at))
