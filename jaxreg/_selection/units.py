"""What a search chooses among: single columns, or groups that enter and leave whole."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, dot
from jaxreg._core.sweep import inverse


@dataclasses.dataclass(frozen=True)
class Units:
    """First come `fixed` columns that every model holds, then each unit's columns side by side."""

    fixed: int
    widths: tuple[int, ...]

    @property
    def count(self) -> int:
        return len(self.widths)

    @property
    def grouped(self) -> bool:
        return self.d > self.fixed + self.count

    @functools.cached_property
    def d(self) -> int:
        return self.fixed + sum(self.widths)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum([self.fixed, *self.widths])[:-1]

    @functools.cached_property
    def of_column(self) -> np.ndarray:
        """The unit of each column, or `count` for a fixed one."""
        return np.repeat([self.count, *range(self.count)], [self.fixed, *self.widths])

    def most_columns(self, size: int) -> int:
        return self.fixed + sum(sorted(self.widths, reverse=True)[:size])

    def spread(self, values: Array, fixed: Array = True) -> Array:
        """From one value for each unit, along the last axis, to one for each column."""
        if self.d == self.count:
            return values
        filler = jnp.full((*values.shape[:-1], 1), fixed, values.dtype)
        return jnp.concatenate([values, filler], -1)[..., self.of_column]

    def sum(self, values: Array) -> Array:
        """From one value for each column, along the last axis, to the total of each unit."""
        if not self.grouped:
            return values[..., self.fixed :]
        return dot(values, (self.of_column[:, None] == np.arange(self.count)).astype(values.dtype))

    def any(self, mask: Array) -> Array:
        return self.sum(mask.astype(jnp.float32)) > 0

    @functools.cached_property
    def mates(self) -> np.ndarray:
        """Row j lists the columns of j's unit, padded with −1."""
        place = np.arange(max(self.widths))
        members = np.where(place < np.array(self.widths)[:, None], self.starts[:, None] + place, -1)
        return np.vstack([members, np.full_like(place, -1)])[self.of_column]

    def blocks(self, diagonal: Array, off_diagonal: Array) -> Array:
        """The entries of a symmetric matrix that `mates` lists."""
        if not self.grouped:
            return diagonal[: self.d, None]
        own = np.arange(self.d)[:, None]
        return jnp.where(self.mates == own, diagonal[own], off_diagonal[own, self.mates])

    def blocks_of_outer(self, u: Array) -> Array:
        return u[:, None] * (u[self.mates] if self.grouped else u[:, None])

    def gains(self, blocks: Array, with_y: Array) -> Array:
        """How far each unit would lower the RSS, given residual products from a `lowered` G."""
        if not self.grouped:
            return self.sum(with_y**2 * inverse(blocks[:, 0]))

        def eliminate(place: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            blocks, with_y, gain = state
            j = jnp.asarray(self.mates)[:, place]
            scale = inverse(blocks[j, place]) * (j >= 0)
            ratio = blocks[:, place] * scale
            gain += with_y[j] ** 2 * scale
            return blocks - ratio[:, None] * blocks[j], with_y - ratio * with_y[j], gain

        start = blocks, with_y, jnp.zeros_like(with_y)
        return jax.lax.fori_loop(0, max(self.widths), eliminate, start)[2][self.starts]
