"""Forward search: each step scores every unit at once, then takes in the best."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._core.rows.projection import Projected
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

    def changes(self, units: Units, inside: Array) -> tuple[Array, Array]:
        """The RSS with each unit added, as a change from the second value."""
        return -units.gains(self.blocks, self.with_y), self.rss


class _OnRows(NamedTuple):
    """As `_Model`."""

    swept: Projected

    @property
    def with_y(self) -> Array:
        return self.swept.coefficients(-1)[:-1]

    def enter(self, units: Units, j: Array, step: Array) -> "_OnRows":
        return _OnRows(self.swept.enter(j))

    def changes(self, units: Units, inside: Array) -> tuple[Array, Array]:
        def with_group(unit: Array) -> Array:
            mask = units.spread(inside | (jnp.arange(units.count) == unit))
            return self.swept.become(mask).diagonal[-1]

        zero = jnp.zeros((), self.swept.dtype)
        if units.grouped:
            return jax.lax.map(with_group, jnp.arange(units.count)), zero
        return units.sum(self.swept.rss_with_each()[:-1]), zero


def _enter_run(model: Any, units: Units, first: Array, count: Array, step: Array) -> Any:
    return jax.lax.fori_loop(0, count, lambda i, s: s.enter(units, first + i, step + i), model)


def forward_search(G: Scored, whole: Array, job: Job) -> Found:
    units, d, every = job.units, job.units.d, jnp.arange(job.units.count)
    if not units.count:
        return Found.only_model(job, whole.dtype, stepwise=True)

    def start(G: Any) -> _Model | _OnRows:
        if job.on_rows:
            return _enter_run(_OnRows(G), units, 0, units.fixed, 0)
        xx = lowered(G[:d, :d], d)
        blocks = units.blocks(jnp.diag(xx), xx)
        empty = _Model(Deferred.empty(xx, job.width), blocks, G[d, :d], G[d, d])
        return _enter_run(empty, units, 0, units.fixed, 0)

    def step(state: tuple[Scored, Array], size: Array) -> tuple[tuple[Scored, Array], Array]:
        swept, inside = state

        def add(s: _Model, unit: Array) -> _Model:
            if not units.grouped:
                return s.enter(units, units.fixed + unit, units.fixed + size)
            first, count = jnp.asarray(np.stack([units.starts, units.widths]))[:, unit]
            return _enter_run(s, units, first, count, units.spread(inside).sum())

        changes, base = swept.score(lambda s: s.changes(units, inside))
        scores = among(~inside, changes)
        leader = scores.argmin()
        model = units.spread(inside | (every == leader))
        w = swept.map(lambda s: jnp.where(model, add(s, leader).with_y, 0))
        margin = tie_margin(G, slice(d), w, base + scores.min())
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
