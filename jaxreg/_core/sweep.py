"""The sweep operator, and the one rule for columns that depend on others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxreg._core.arrays import Array, outer, rounding


class Swept(NamedTuple):
    """Cross-products G with a set A of columns swept in.

    S holds −G_AA⁻¹ in the block of A, each other column's coefficients on A beside it, and the
    cross-products of those columns' residuals elsewhere. With y as last column, its entries in A
    are the model's coefficients, and the corner is the model's RSS.
    """

    S: Array
    inside: Array  # 1.0 for the columns of A, else 0.0

    @classmethod
    def empty(cls, G: Array) -> "Swept":
        return cls(G, jnp.zeros(len(G), G.dtype))

    def error(self, j: Array) -> Array:
        """The rounding error in the RSS of column j on A, which grows with its coefficients."""
        return rounding(self.S) * (1 + (self.inside * self.S[j] ** 2).sum(-1))

    def can_enter(self, j: Array) -> Array:
        """Is column j outside A, with more than rounding error left of it?"""
        return (self.inside[j] == 0) & (self.S[j, j] > self.error(j))

    def sweep(self, j: Array, wanted: Array) -> "Swept":
        """Move column j into A, or out of it, if `wanted`."""
        column, pivot = self.S[j], jnp.where(wanted, self.S[j, j], 1)
        at_j = (jnp.arange(len(column)) == j) & wanted
        edge = jnp.where(at_j, -1 / pivot, column / abs(pivot))
        S = self.S - outer(column, column * (wanted / pivot))
        S = jnp.where(at_j[:, None], edge, jnp.where(at_j, edge[:, None], S))
        return Swept(S, jnp.where(at_j, 1 - self.inside, self.inside))

    def coefficients_after(self, j: Array, wanted: Array) -> Array:
        """The model's coefficients after `sweep(j, wanted)`, at the cost of one row of it."""
        slope = jnp.where(wanted, self.S[j, -1] / jnp.where(wanted, self.S[j, j], 1), 0)
        w = self.inside * (self.S[-1] - slope * self.S[j])
        return w.at[j].set((1 - self.inside[j]) * slope)[:-1]

    def enter(self, j: Array, wanted: Array = True) -> "Swept":
        """Move column j into A, unless it depends on the columns that are there."""
        return self.sweep(j, wanted & self.can_enter(j))


def restricted(G: Array, mask: Array) -> Array:
    """G on the columns in `mask`, and the identity elsewhere."""
    return jnp.where(outer(mask, mask), G, jnp.eye(len(G), dtype=G.dtype))


def cholesky(G: Array) -> Array:
    return jax.lax.linalg.cholesky(G, symmetrize_input=False)


def independent(G: Array, mask: Array) -> Array:
    """The columns in `mask` that do not depend on earlier ones in it."""
    G = restricted(jax.lax.stop_gradient(G), mask)
    # Lowering the diagonal lowers each pivot by its rounding error, so one factorisation shows
    # whether all columns pass. The loop then takes no step: a `cond` would run it under `vmap`.
    lowered = G - rounding(G) * jnp.eye(len(G), dtype=G.dtype)
    all_pass = jnp.isfinite(cholesky(lowered)[-1, -1])
    steps = jnp.where(all_pass, 0, len(G))
    swept = jax.lax.fori_loop(0, steps, lambda j, swept: swept.enter(j), Swept.empty(G))
    return mask & (all_pass | (swept.inside == 1))


def solve_on(G: Array, mask: Array, b: Array) -> Array:
    """Solve G w = b on the independent columns in `mask`, with w = 0 elsewhere."""
    return cho_solve((cholesky(restricted(G, mask)), True), jnp.where(mask, b, 0))
