"""Forward search: each step scores every unit at once, then takes in the best."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, diagonal_of, dot, outer
from jaxreg._core.backend.batches import batch_size, map_in_batches
from jaxreg._core.inputs import checks
from jaxreg._core.moments import Rows
from jaxreg._core.rows.projection import Projected
from jaxreg._core.rows.triangle import thresholds
from jaxreg._core.sweep import Deferred, inverse, lowered
from jaxreg._selection.job import Found, Job, Path
from jaxreg._selection.ranking import among, first_few, first_of_least
from jaxreg._selection.scores import Scored, tie_margin
from jaxreg._selection.units import Units


def suits_rows(parts: list[Rows]) -> bool:
    """Are the training and validation rows so few that cross-products would be the larger?

    Rows have no derivative by a weight of 0, whose root has wiped them.
    """
    is_wide = parts[0].d > max(4 * sum(len(part.y) for part in parts), 256)
    return is_wide and not checks.is_traced([part.weight for part in parts])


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
    """As `_Model`, by Gram–Schmidt. It is a `Projected` that keeps only what entries need."""

    residuals: Array  # by column and row, with y last
    weight: Array
    floors: Array  # by column, the squares of `thresholds`
    coefs: Array  # of each column, on the one that entered at each step
    entered: Array  # by step, that column and its floor

    @classmethod
    def empty(cls, G: Projected, steps: int) -> "_OnRows":
        coefs, entered = (jnp.zeros((n, steps), G.dtype) for n in (len(G.noise), 2))
        return cls(G.vectors, G.weight, thresholds(G.noise) ** 2, coefs, entered)

    @property
    def with_y(self) -> Array:
        return jnp.zeros_like(self.floors[1:]).at[jnp.int32(self.entered[0])].add(self.coefs[-1])

    def _products(self, j: Any) -> Array:
        return dot(self.residuals, self.residuals[j] * self.weight)

    def _inverse(self, j: Any, pivot: Array) -> Array:
        """0 for a column that depends on those that are in."""
        enters = pivot > self.floors[j] + dot(self.coefs[j] ** 2, self.entered[1])
        return enters / jnp.where(enters, pivot, 1)

    def enter(self, units: Units, j: Array, step: Array) -> "_OnRows":
        row, is_now = self._products(j), jnp.arange(self.coefs.shape[1]) == step
        ratios = row * self._inverse(j, row[j])
        own = jnp.stack([jnp.asarray(j, row.dtype), self.floors[j]])
        return self._replace(
            residuals=self.residuals - outer(ratios, self.residuals[j]),
            coefs=self.coefs + outer(ratios, is_now - self.coefs[j]),
            entered=jnp.where(is_now, own[:, None], self.entered),
        )

    def changes(self, units: Units, inside: Array) -> tuple[Array, Array]:
        R, zero = self.residuals, jnp.zeros((), self.weight.dtype)
        if not units.grouped:
            shares = self._products(-1) * self._inverse(slice(None), dot(R * R, self.weight))
            return units.sum(dot((R[-1] - shares[:, None] * R) ** 2, self.weight)[:-1]), zero

        def with_group(unit: tuple[Array, Array]) -> Array:
            columns = jnp.append(unit[0], -1)
            part = self._replace(
                residuals=R[columns], floors=self.floors[columns], coefs=self.coefs[columns]
            )
            part = _enter_run(part, units, 0, unit[1], units.spread(inside).sum())
            return part._products(-1)[-1]

        groups = units.mates[units.starts], np.array(units.widths)
        return map_in_batches(with_group, groups, batch_size(max(units.widths) * len(R.T))), zero


def _enter_run(model: Any, units: Units, first: Array, count: Array, step: Array) -> Any:
    return jax.lax.fori_loop(0, count, lambda i, s: s.enter(units, first + i, step + i), model)


def forward_search(G: Scored, whole: Array, job: Job) -> Found:
    units, d, every = job.units, job.units.d, jnp.arange(job.units.count)
    if not units.count:
        return Found.only_model(job, whole.dtype, stepwise=True)

    def start(G: Any) -> _Model | _OnRows:
        if job.on_rows:
            return _enter_run(_OnRows.empty(G, job.width), units, 0, units.fixed, 0)
        xx = lowered(G[:d, :d], d)
        blocks = units.blocks(diagonal_of(xx), xx)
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
