"""The sweep operator on rows, where it is Gram–Schmidt and keeps twice the digits."""

from typing import Any, NamedTuple, cast

import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot, outer
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Triangle, relative_error, thresholds
from jaxreg._core.sweep import Swept, most_inflation


class Projected(NamedTuple):
    """As `Swept`, with each entry that would cancel taken from a product of vectors.

    A column outside A has its residual on A as its vector, and one inside has its row of A's
    pseudo-inverse. Held-out rows have weight 0, so a derivative by their weights is their error.
    """

    vectors: Array  # by column and row, with y last
    # The swept matrix, of which only entries between A and the other columns mean anything.
    # It is None until `started`, so that wide data needs no d × d matrix.
    across: Array
    inside: Array
    weight: Array  # by row
    noise: Array  # by column, as in `Triangle`

    @classmethod
    def of(cls, rows: Triangle, weight: Array) -> "Projected":
        vectors, noise = jnp.vstack([rows.Z.T, rows.y]), jnp.append(rows.noise, rows.y_noise)
        return cls(vectors, None, jnp.zeros_like(noise), weight, noise)

    def on(self, columns: Array) -> "Projected":
        """While A is empty."""
        vectors, inside, noise = (a[columns] for a in (self.vectors, self.inside, self.noise))
        return Projected(vectors, None, inside, self.weight, noise)

    def started(self) -> "Projected":
        return self._replace(across=jnp.zeros(self.shape, self.dtype))

    # Before any sweep it stands in for the cross-products.
    @property
    def shape(self) -> tuple[int, ...]:
        return *self.noise.shape, self.noise.shape[-1]

    @property
    def dtype(self) -> Any:
        return self.noise.dtype

    @property
    def size(self) -> int:
        return self.noise.size * self.noise.shape[-1] + self.vectors.size

    @property
    def diagonal(self) -> Array:
        return (1 - 2 * self.inside) * (self.vectors**2 * self.weight[..., None, :]).sum(-1)

    @property
    def off_diagonal(self) -> Array:
        return self._entries(slice(None))

    def _entries(self, j: Any) -> Array:
        products = (1 - 2 * self.inside) * dot(self.vectors[j] * self.weight, self.vectors.T)
        return jnp.where(self.inside[j, None] == self.inside, products, self.across[j])

    def coefficients(self, j: Array) -> Array:
        return self.inside * self.across[..., j, :]

    def error(self, j: Array) -> Array:
        squares = thresholds(self.noise) ** 2
        return squares[j] + dot(self.coefficients(j) ** 2, squares)

    def can_enter(self, j: Array) -> Array:
        return (self.inside[j] == 0) & (self.diagonal[j] > self.error(j))

    def inflation(self) -> Array:
        """The error of y's coefficients, on the scale on which `most_inflation` is the limit."""
        growth = jnp.sqrt(-(self.inside * self.diagonal).sum(-1))
        error = relative_error(growth, self.coefficients(-1), jnp.sqrt(self.diagonal[..., -1]))
        return error * (most_inflation(self.noise) / limits(self.noise).error)

    def sweep(self, j: Array, wanted: Array) -> "Projected":
        at_j, row = wanted & (jnp.arange(len(self.inside)) == j), self._entries(j)
        pivot = jnp.where(wanted, row[j], 1)
        ratio, own = wanted * row / pivot, row / abs(pivot)
        rest = self.vectors - outer(ratio, self.vectors[j])
        across = jnp.where(at_j, own[:, None], self.across - outer(ratio, row))
        return self._replace(
            vectors=jnp.where(at_j[:, None], self.vectors[j] / abs(pivot), rest),
            across=jnp.where(at_j[:, None], own, across),
            inside=jnp.where(at_j, 1 - self.inside, self.inside),
        )

    def enter(self, j: Array, wanted: Array = True) -> "Projected":
        return self.sweep(j, wanted & self.can_enter(j))

    def become(self, mask: Array) -> "Projected":
        return cast(Projected, Swept.become(cast(Swept, self), mask))


def swept_on(G: Array | Projected, mask: Array) -> Any:
    """As `sweep_all`, for cross-products or for rows."""
    return (G.started() if isinstance(G, Projected) else Swept.empty(G)).become(mask)
