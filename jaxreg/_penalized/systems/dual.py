"""Linear systems in ZᵀZ + diag(l2) for wide Z, solved through n × n matrices.

With ρ the residual, a penalised column has w_j = z_jᵀρ / l2_j, so those columns enter only through
K = I + Σ z_j z_jᵀ / l2_j. Columns whose l2 is 0, or far below the others', would swamp K. Up to n
of them stay unknowns, in a system of their own.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import (
    Array,
    column_squares,
    diagonal_of,
    dot,
    fixed,
    largest,
    namespace,
    outer,
    rounding,
)
from jaxreg._core.backend.control import cond, fori_loop, require
from jaxreg._core.guard.gaps import exceeds
from jaxreg._core.products import Factored
from jaxreg._core.rows.limits import limits
from jaxreg._core.sweep import cho_solve, cholesky, independent, most_inflation, restricted

_FAR_BELOW = 1e-2


class Dual(NamedTuple):
    rows: Factored
    inverse_l2: Array  # 0 for the columns that are not in K
    K_root: Array  # a Cholesky factor, as is the next
    own_root: Array  # of Z_Uᵀ K⁻¹ Z_U + diag(l2_U), for the unknowns U, at unit diagonal
    columns: Array  # the places of U
    scale: Array  # what brings their system to unit diagonal, and 0 for an unused place
    own_l2: Array  # by column, and 0 for those that are not unknowns
    solved: Array
    ruined: Array

    @property
    def has_no_derivative(self) -> Array:
        """A fit survives a tiny l2, but its derivative cancels."""
        return (self.inverse_l2 * self.rows.squares).max() > most_inflation(self.scale)

    def solve_with_residual(self, y: Array, b: Array | None = None) -> tuple[Array, Array]:
        """For the right-hand side Zᵀy + b. Both y and the results have a column for each."""
        Z, inverse_l2, scale = self.rows.Z, self.inverse_l2[:, None], self.scale[:, None]
        if b is not None:
            y = y - dot(Z, inverse_l2 * b)
        residual = cho_solve(self.K_root, y)
        if len(self.columns):
            own = Z[:, self.columns]
            pull = dot(own.T, residual) + (0 if b is None else b[self.columns])
            w = scale * cho_solve(self.own_root, scale * pull)
            residual = cho_solve(self.K_root, y - dot(own, w))
        in_K = dot(residual.T, Z).T
        in_K += 0 if b is None else b
        in_K *= inverse_l2
        return in_K.at[self.columns].add(w) if len(self.columns) else in_K, residual

    def refined(self, y: Array) -> tuple[Array, Array]:
        """As `solve_with_residual`, solving once more for what each equation leaves."""

        def corrected(state: tuple[Array, Array]) -> tuple[Array, Array]:
            (w, residual), b = state, None
            if len(self.columns):
                b = dot(residual.T, self.rows.Z).T - self.own_l2[:, None] * w
                b *= (self.inverse_l2 == 0)[:, None]
            change = self.solve_with_residual(y - dot(self.rows.Z, w) - residual, b)
            return w + change[0], residual + change[1]

        zeros = namespace(y).zeros((len(self.own_l2), y.shape[1]), y.dtype)
        return fori_loop(2, corrected, (zeros, 0 * y))

    @property
    def needs_refining(self) -> Array:
        """It triples the work, which a well-conditioned K with no unknowns is not worth."""
        xp, counts, pivots = namespace(self.K_root), self.rows.root > 0, diagonal_of(self.K_root)
        fall = (pivots * counts).max() / xp.where(counts, pivots, xp.inf).min()
        return self.scale.any() | (fall**2 * limits(pivots).fits > 0.05)

    def accurately(self, y: Array) -> tuple[Array, Array]:
        return cond(
            self.needs_refining, lambda: self.refined(y), lambda: self.solve_with_residual(y)
        )

    def unfitted(self) -> Array:
        """I − the hat matrix, which takes y to its residual."""
        P = self.rows.counted
        plainly = functools.partial(cho_solve, self.K_root, P)
        return dot(P, cond(self.needs_refining, lambda: self.refined(P)[1], plainly))

    def solve(self, b: Array) -> Array:
        w, _ = self.solve_with_residual(jnp.zeros_like(self.rows.root)[:, None], b[:, None])
        return w[:, 0]

    def fit(self) -> Array:
        """As `solve` for Zᵀy, but with no cancellation where l2 is tiny."""
        return self.accurately(self.rows.y[:, None])[0][:, 0]


def factorise_wide(rows: Factored, l2: Array | None, mask: Array) -> Dual:
    """In NumPy it takes only a sound K, with no unknowns."""
    xp, Z = namespace(rows), rows.Z
    eye, penalty = xp.eye(len(Z), dtype=Z.dtype), xp.zeros_like(Z[0]) if l2 is None else l2
    if xp is np:
        require(
            mask.any() and penalty[mask].min() > _FAR_BELOW * np.sort(penalty[mask])[: len(Z)][-1]
        )
        in_K = mask
    else:
        columns, used = _unknowns(*fixed((rows, penalty, mask)))
        in_K = (mask & (penalty > 0)).at[columns].min(~used)
    inverse_l2 = in_K / xp.where(in_K, penalty, 1)

    K, swamped = eye, xp.bool_(False)
    if l2 is not None:
        K = K + (dot(A := Z * inverse_l2**0.5, A.T) if xp is np else dot(Z * inverse_l2, Z.T))
        # No column reaches the constant vector, so its eigenvalue is ours to choose.
        K += fixed(diagonal_of(K).mean()) * outer(rows.constant, rows.constant)
        swamped = ~exceeds(fixed(K - eye * K / most_inflation(K)), xp.ones(len(K), bool), 0)
    K_root = eye if l2 is None else cholesky(K)
    if xp is np:
        require(not swamped and np.isfinite(K).all())
        none = np.zeros(0, int)
        return Dual(rows, inverse_l2, K_root, None, none, none, 0 * penalty, mask, swamped)

    def own_system() -> tuple[Array, Array, Array]:
        whitened = jax.scipy.linalg.solve_triangular(K_root, Z[:, columns], lower=True)
        M = dot(whitened.T, whitened) + jnp.diag(penalty[columns])
        scale = jax.lax.stop_gradient(jnp.where(used, jax.lax.rsqrt(diagonal_of(M)), 0))
        M *= outer(scale, scale)
        solved, ruined = independent(M, used)
        return cholesky(restricted(M, solved)), scale * solved, ruined

    unused = jnp.eye(len(used), dtype=Z.dtype), jnp.zeros(len(used), Z.dtype), jnp.bool_(False)
    root, scale, ruined = jax.lax.cond(used.any(), own_system, lambda: unused)
    solved = in_K.at[columns].max(scale > 0)
    return Dual(
        rows, inverse_l2, K_root, root, columns, scale, penalty * ~in_K, solved, ruined | swamped
    )


def _unknowns(rows: Factored, l2: Array, mask: Array) -> tuple[Array, Array]:
    """n places in ascending order, and which of them are used."""
    n, candidates = min(rows.Z.shape), mask & (rows.squares > 0)
    free = _spanning(rows.Z, candidates & (l2 == 0))
    l2 = jnp.where(free | candidates & (l2 > 0), l2, jnp.inf)
    columns = jnp.sort(largest(-jnp.log(l2), n))
    return columns, (l2[columns] < jnp.inf) & (l2[columns] <= _FAR_BELOW * l2[columns].max())


def _spanning(Z: Array, mask: Array) -> Array:
    """At most n of the columns in `mask`, having dropped only ones that depend on earlier ones."""

    def drop_dependent(state: tuple[Array, Array]) -> tuple[Array, Array]:
        mask, _ = state
        first = largest(mask, min(Z.shape))
        G = dot(Z[:, first].T, Z[:, first])
        basis, _ = independent(G, mask[first])
        B = Z[:, first] * basis
        coefs = cho_solve(cholesky(restricted(G, basis)), dot(B.T, Z))
        is_new = column_squares(Z - dot(B, coefs)) > rounding(Z) * (1 + column_squares(coefs))
        return (mask & is_new).at[first].set(basis), basis.all()

    return jax.lax.while_loop(
        lambda s: (s[0].sum() > len(Z)) & ~s[1], drop_dependent, (mask, False)
    )[0]
