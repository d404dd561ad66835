"""The sweep operator, and the one rule for columns that depend on others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from scipy.linalg import lapack

from jaxreg._core.backend.arrays import (
    Array,
    computed_once,
    diagonal_of,
    dot,
    has_jax,
    namespace,
    outer,
    rounding,
)


class Swept(NamedTuple):
    """Cross-products G with a set A of columns swept in.

    The matrix holds −G_AA⁻¹ in the block of A, each other column's coefficients on A beside it,
    and the cross-products of those columns' residuals elsewhere. With y as last column, its
    entries in A are the model's coefficients, and the corner is the model's RSS.
    """

    off_diagonal: Array  # its own diagonal means nothing, which lets a sweep be purely rank one
    diagonal: Array
    inside: Array  # 1.0 for the columns of A, else 0.0

    @classmethod
    def empty(cls, G: Array) -> "Swept":
        return cls(G, diagonal_of(G), jnp.zeros(len(G), G.dtype))

    def coefficients(self, j: Array) -> Array:
        """Of column j, which is outside A, on the columns of A."""
        return self.inside * self.off_diagonal[j]

    def error(self, j: Array) -> Array:
        """The rounding error in the RSS of column j on A, which grows with its coefficients."""
        return rounding(self.diagonal) * (1 + (self.coefficients(j) ** 2).sum(-1))

    def can_enter(self, j: Array) -> Array:
        """Is column j outside A, with more than rounding error left of it?"""
        return (self.inside[j] == 0) & (self.diagonal[j] > self.error(j))

    def inflation(self) -> Array:
        """The trace of G_AA⁻¹: how much rounding error in G grows in the coefficients."""
        return -(self.inside * self.diagonal).sum(-1)

    def sweep(self, j: Array, wanted: Array) -> "Swept":
        """Move column j into A, or out of it, if `wanted`."""
        at_j = wanted & (jnp.arange(len(self.inside)) == j)
        pivot = jnp.where(wanted, self.diagonal[j], 1)
        u = wanted * jnp.where(at_j, pivot - jnp.sign(pivot), self.off_diagonal[j])
        u, v = computed_once((u, u / pivot))
        return Swept(
            self.off_diagonal - outer(u, v),
            jnp.where(at_j, -1 / pivot, self.diagonal - u * v),
            jnp.where(at_j, 1 - self.inside, self.inside),
        )

    def enter(self, j: Array, wanted: Array = True) -> "Swept":
        """Move column j into A, unless it depends on the columns that are there."""
        return self.sweep(j, wanted & self.can_enter(j))

    def become(self, mask: Array) -> "Swept":
        """Make A the columns of `mask`, but for those that depend on ones that enter earlier."""
        count, inside = len(mask), self.inside[: len(mask)] == 1
        place = jnp.concatenate([inside & ~mask, mask & ~inside]).cumsum()

        def step(i: Array, swept: Swept) -> Swept:
            j = (place <= i).sum() % count
            return swept.sweep(j, ~mask[j] | swept.can_enter(j))

        return jax.lax.fori_loop(0, place[-1], step, self)


class Deferred(NamedTuple):
    """Sweeps in, kept as rank-one terms, for a caller that reads one row at each step.

    The swept matrix is G − terms diag(scales) termsᵀ, so no step has to rewrite it.
    """

    G: Array
    terms: Array
    scales: Array

    @classmethod
    def empty(cls, G: Array, steps: int) -> "Deferred":
        terms = jnp.zeros((len(G), max(steps, 1)), G.dtype)
        return cls(G, terms, terms[0])

    def row(self, j: Array) -> Array:
        return self.G[j] - dot(self.terms, self.terms[j] * self.scales)

    def enter(self, step: Array, j: Array, row: Array, scale: Array) -> tuple["Deferred", Array]:
        """`scale` is 1 / the pivot, or 0 to skip the column. Also returns the new term.

        For a column that is in already, the pivot is 2 less than `row[j]`, and it is swept out.
        """
        u = row - (jnp.arange(len(row)) == j)
        terms = jax.lax.dynamic_update_index_in_dim(self.terms, u, step, 1)
        scales = jnp.where(jnp.arange(len(self.scales)) == step, scale, self.scales)
        return Deferred(self.G, terms, scales), u

    def applied(self) -> Array:
        return self.G - dot(self.terms * self.scales, self.terms.T)


def sweep_all(G: Array, mask: Array) -> Swept:
    """Sweep in the columns of `mask` in order, but for those that depend on earlier ones."""
    return Swept.empty(G).become(mask)


def lowered(G: Array, count: int) -> Array:
    """G with rounding error taken off the diagonal of its first `count` columns.

    That lowers each pivot by its own `Swept.error`. A pivot's sign then shows whether its column
    is dependent, without the cost of carrying coefficients along.
    """
    return jnp.where(jnp.diag(jnp.arange(len(G)) < count), G * (1 - rounding(G)), G)


@jax.custom_jvp
def inverse(pivot: Array) -> Array:
    """1 / a pivot of a `lowered` matrix, or 0 to skip a dependent column."""
    return 1 / jnp.where(pivot > rounding(pivot), pivot, jnp.inf)


inverse.defjvps(lambda tangent, result, _: -tangent * result * result)  # saves a division


def restricted(G: Array, mask: Array) -> Array:
    """G on the columns in `mask`, and the identity elsewhere."""
    xp = namespace(G, mask)
    return xp.where(outer(mask, mask), G, xp.eye(len(G), dtype=G.dtype))


def cholesky(G: Array) -> Array:
    # LAPACK stores by columns, so it can take the transpose as it stands.
    if not has_jax(G):
        return lapack.dpotrf(G.T, lower=True)[0]
    return jax.lax.linalg.cholesky(G.T, symmetrize_input=False)


def cho_solve(root: Array, b: Array) -> Array:
    if has_jax(root, b):
        return jax.scipy.linalg.cho_solve((root, True), b)
    return lapack.dpotrs(root, b, lower=True)[0]


def most_inflation(like: Array) -> float:
    """Past this, coefficients keep under 2 digits in float32, or under 3 in float64."""
    return 1 / (8 * rounding(like))


def independent(G: Array, mask: Array) -> tuple[Array, Array]:
    """The columns in `mask` that depend on no earlier ones in it, and whether those are too
    ill-conditioned to solve for."""
    mask &= diagonal_of(G) > 0
    G = restricted(jax.lax.stop_gradient(G), mask)
    # One factorisation usually shows that all eigenvalues are large enough. The sweep then takes
    # no step, where a `cond` would run it under `vmap`.
    fine = jnp.isfinite(cholesky(G - jnp.eye(len(G), dtype=G.dtype) / most_inflation(G))[-1, -1])
    swept = sweep_all(G, mask & ~fine)
    return mask & (fine | (swept.inside == 1)), swept.inflation() > most_inflation(G)
