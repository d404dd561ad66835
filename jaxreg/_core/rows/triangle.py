"""Least squares by orthogonal factors, which lose the condition number's digits once, not twice."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg._core.backend.arrays import Array, column_squares, dot, has_jax, namespace, outer
from jaxreg._core.backend.batches import in_turn_on_a_cpu
from jaxreg._core.rows.limits import limits

_BLOCK = 64


class Operator(NamedTuple):
    """Rows A = [Z y], known by what they do to a vector u."""

    apply: Callable[[Array], tuple[Array, Array]]  # gives ‖Au‖ and AᵀAu
    noise: Array


class Triangle(NamedTuple):
    """Rows with the cross-products of a problem: its own, or once `compressed` d + 1 of them."""

    Z: Array
    y: Array  # by target and row
    noise: Array  # by column, what rounding at the size of its offset may have added
    y_noise: Array
    growth: Array = None  # once `deflated`, that of the independent columns

    @property
    def targets(self) -> tuple[Array, ...]:
        return self.y, self.y_noise

    def with_targets(self, targets: tuple[Array, ...]) -> "Triangle":
        return self._replace(y=targets[0], y_noise=targets[1])

    def on(self, columns: Array) -> "Triangle":
        return self._replace(Z=self.Z[:, columns], noise=self.noise[columns])

    def with_noise_on(self, unpenalised: Array) -> "Triangle":
        """A penalty decides the weight of a column that only rounding keeps apart."""
        return self._replace(noise=self.noise * unpenalised)

    @property
    def yy(self) -> Array:
        return (self.y * self.y).sum(-1)

    def squared_errors(self, w: Array) -> Array:
        """As `Products.squared_errors`."""
        return ((self.y - dot(self.Z, w.T).T) ** 2).sum(-1, keepdims=True)

    def operator(self) -> Operator:
        """For one target."""
        xp = namespace(self)
        A = xp.column_stack([self.Z, self.y])
        return Operator(
            lambda u: (xp.linalg.norm(dot(A, u)), dot(dot(A, u), A)),
            xp.append(self.noise, self.y_noise),
        )

    def joined(self, other: "Triangle") -> "Triangle":
        xp, both = namespace(self), (self.compressed(), other)
        return self._replace(Z=xp.vstack([a.Z for a in both]), y=xp.hstack([a.y for a in both]))

    def compressed(self) -> "Triangle":
        """R and Qᵀy, and in a last row the norm of what Q does not reach.

        Rounding error piles up along a long sum, so it goes by blocks of rows, and then of their R.
        """
        xp, (n, d) = namespace(self), self.Z.shape
        if n <= d + 1:
            return self
        Z, Y, unreached = self.Z, self.y.reshape(-1, n).T, 0
        while len(Z) > d:
            count = -(-len(Z) // max(_BLOCK, 8 * d))
            padding = [(0, -len(Z) % count), (0, 0)]
            Z, Y = (xp.pad(M, padding).reshape(count, -1, M.shape[1]) for M in (Z, Y))
            Q, R = jax.vmap(_qr)(Z) if has_jax(Z) else xp.linalg.qr(Z)
            reached = dot(Q.mT, Y)
            unreached += column_squares(Y - dot(Q, reached)).sum(0)
            Z, Y = R.reshape(-1, d), reached.reshape(-1, Y.shape[-1])
        y = xp.vstack([Y, xp.sqrt(unreached)]).T.reshape(*self.y.shape[:-1], d + 1)
        return self._replace(Z=xp.pad(Z, [(0, 1), (0, 0)]), y=y)


def _qr(A: Array) -> tuple[Array, Array]:
    return in_turn_on_a_cpu(lambda A: jnp.linalg.qr(A))(A)


def _inverse_of_r(A: Array) -> Array:
    return solve_triangular(jnp.linalg.qr(A, mode="r"), jnp.eye(A.shape[1], dtype=A.dtype))


def thresholds(noise: Array) -> Array:
    """A combination v of columns counts as zero if its norm is under that of v × these."""
    return namespace(noise).hypot(noise, limits(noise).dependence)


def relative_error(growth: Array, w: Array, residual: Array) -> Array:
    """The textbook bound for least squares, with `growth` the norm of R⁻¹."""
    size = jnp.maximum(jnp.linalg.norm(w, axis=-1), 1)
    return jnp.finfo(w.dtype).eps * growth * (1 + growth * residual / size)


class Orthogonal(NamedTuple):
    """ZᵀZ + diag(l2) = RᵀR on the columns that depend on no earlier ones."""

    inverse: Array  # R⁻¹, which is 0 for the other columns
    solved: Array
    dropped: Array
    null: Array  # coefficients that make the first dependent column cancel, with 1 for itself

    @property
    def growth(self) -> Array:
        return jnp.linalg.norm(self.inverse)

    def solve(self, b: Array) -> Array:
        return dot(self.inverse, dot(b, self.inverse))


def orthogonalise(rows: Triangle, l2: Array, mask: Array) -> Orthogonal:
    threshold = thresholds(rows.noise)

    def inverse_factor(mask: Array, damping: Array) -> Array:
        extra = jnp.diag(jnp.where(mask, jnp.sqrt(l2 + damping**2), 1))
        return in_turn_on_a_cpu(_inverse_of_r)(jnp.vstack([rows.Z * mask, extra])) * outer(
            mask, mask
        )

    # Column j of R⁻¹ is the combination that leaves column j's residual, scaled to norm 1. With
    # damping, most of that norm lies in the extra rows exactly if the column is dependent.
    def next_pass(state: tuple[Orthogonal, Array, Array]) -> tuple[Orthogonal, Array, Array]:
        old, is_damped, _ = state
        inverse = inverse_factor(old.solved, threshold * is_damped)
        share = column_squares(threshold[:, None] * inverse) * is_damped
        first = (share > 1 / 2).argmax()
        null = jnp.where(share[first] > 1 / 2, inverse[:, first] / inverse[first, first], old.null)
        new = Orthogonal(
            inverse, old.solved & ~(share > 1 / 2), old.dropped | (share > 1 / 2), null
        )
        return new, jnp.bool_(False), share.sum() > 1e-4

    start = Orthogonal(jnp.diag(0 * threshold), mask, mask & False, 0 * threshold), True, True
    return jax.lax.while_loop(lambda state: state[2], next_pass, start)[0]


def spanning(rows: Triangle, mask: Array) -> Array:
    """The columns in `mask` that depend on no earlier ones, taken one by one.

    Among more columns than rows, many are near the threshold, and `orthogonalise` would let those
    that it drops explain later ones.
    """
    (n, d), threshold = rows.Z.shape, thresholds(rows.noise)

    def candidates(state: tuple[Array, Array, Array]) -> Array:
        residuals, coefficients, basis = state
        is_new = column_squares(residuals) > threshold**2 + column_squares(coefficients)
        return mask & is_new & (basis.cumsum() - basis == basis.sum()) & (basis.sum() < n)

    def take_next(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (residuals, coefficients, basis), j = state, candidates(state).argmax()
        own, shares = residuals[:, j], dot(residuals[:, j], residuals)
        shares /= shares[j]
        recipe = coefficients[:, j].at[basis.sum()].set(threshold[j])
        coefficients -= outer(recipe, shares)
        return residuals - outer(own, shares), coefficients, basis | (jnp.arange(d) == j)

    start = rows.Z, jnp.zeros_like(rows.Z), mask & False
    return jax.lax.while_loop(lambda state: candidates(state).any(), take_next, start)[2]


def deflated(rows: Triangle) -> Triangle:
    """Compressed rows in which a column that depends on others does so exactly.

    However small a ridge penalty is, it then shares out their weight, where rounding error would.
    """
    if len(rows.Z) <= len(zeros := 0 * rows.noise):
        return rows
    system = orthogonalise(rows._replace(noise=zeros), zeros, column_squares(rows.Z) > 0)
    basis = jnp.vstack([rows.Z * system.solved, jnp.diag(~system.solved)])
    Q = _qr(basis)[0][: len(rows.Z)] * system.solved
    reached = dot(rows.y, Q)
    y = jnp.append(reached, jnp.linalg.norm(rows.y - dot(reached, Q.T), axis=-1, keepdims=True), -1)
    return rows._replace(Z=jnp.pad(dot(Q.T, rows.Z), [(0, 1), (0, 0)]), y=y, growth=system.growth)
