"""The two forms in which a solver sees X and y: as cross-products, or as the rows behind them.

Several targets lie along an axis of their own, just before the columns or the rows. The methods
that take coefficients w are for one target, and w may have leading axes.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from jaxreg._core.backend.arrays import (
    Array,
    column_squares,
    diagonal_of,
    dot,
    has_jax,
    namespace,
    outer,
    transposed,
)
from jaxreg._core.row_sums import sum_over_rows

_MOST_PADDED = 2**23  # entries, past which a copy would matter


def by_target(scalar: Array, y: Array) -> Array:
    """A value that all targets share, shaped to broadcast against one value per target."""
    return scalar[..., None] if y.ndim > scalar.ndim else scalar


class Products(NamedTuple):
    """XᵀX, Xᵀy and yᵀy, kept apart so that targets share XᵀX."""

    xx: Array
    xy: Array
    yy: Array

    @property
    def squares(self) -> Array:
        return diagonal_of(self.xx)

    @property
    def matrix(self) -> Array:
        return self.xx

    @property
    def targets(self) -> tuple[Array, ...]:
        return self.xy, self.yy

    def with_targets(self, targets: tuple[Array, ...]) -> "Products":
        return Products(self.xx, *targets)

    def times(self, w: Array) -> Array:
        return dot(w, self.xx)

    def correlations(self, w: Array) -> Array:
        """Of each column with the residual."""
        return self.xy - self.times(w)

    def squared_errors(self, w: Array) -> Array:
        """Their sum, as the one entry of a last axis."""
        return (self.yy - ((self.xy + self.correlations(w)) * w).sum(-1, keepdims=True)).clip(0)

    def in_basis(self, W: Array) -> "Products":
        """For the columns of XW."""
        return Products(dot(transposed(W), dot(self.xx, W)), dot(self.xy, W), self.yy)

    def with_row(self, x: Array, y: Array, weight: Array) -> "Products":
        """These products with one more weighted row in them."""
        weighted = weight[..., None] * x
        xx = outer(weighted, x)
        xx += self.xx  # in place for NumPy, where fresh memory costs more than arithmetic
        xy = outer(y, weighted) if y.ndim > weight.ndim else y[..., None] * weighted
        xy += self.xy
        return Products(xx, xy, self.yy + by_target(weight, y) * y**2)

    def scaled(self, x_scale: Array, y_scale: Array) -> "Products":
        xx = outer(1 / x_scale, 1 / x_scale)
        xx *= self.xx
        xy = self.xy / (x_scale[..., None, :] if self.xy.ndim > x_scale.ndim else x_scale)
        xy /= y_scale[..., None]
        return Products(xx, xy, self.yy / y_scale / y_scale)


class Weightless(NamedTuple):
    """All rows, unweighted, for the derivative by a weight of 0, whose root has wiped its row."""

    Z: Array
    y: Array
    weight: Array  # zeros, with the derivatives of the weights that are zero


class Factored(NamedTuple):
    """Rows Z whose cross-products ZᵀZ are never formed, each times the root of its weight."""

    Z: Array
    y: Array
    root: Array
    constant: Array  # the unit vector that centring took out of every column, or else zeros
    squares: Array  # by column
    weightless: Weightless | None = None  # if the weights are traced

    @property
    def matrix(self) -> Array:
        return self.Z

    @property
    def counted(self) -> Array:
        """The projection on all that a centred target can be."""
        return namespace(self.root).diag(self.root > 0) - outer(self.constant, self.constant)

    @property
    def xy(self) -> Array:
        return dot(self.y, self.Z)

    @property
    def yy(self) -> Array:
        return (self.y * self.y).sum(-1)

    @property
    def targets(self) -> tuple[Array, ...]:
        return self.y, self.weightless and self.weightless.y

    def with_targets(self, targets: tuple[Array, ...]) -> "Factored":
        weightless = self.weightless and self.weightless._replace(y=targets[1])
        return self._replace(y=targets[0], weightless=weightless)

    def fitted(self, w: Array) -> Array:
        return dot(self.Z, w.T).T

    def times(self, w: Array) -> Array:
        return dot(self.fitted(w), self.Z)

    def correlations(self, w: Array) -> Array:
        return dot(self.y - self.fitted(w), self.Z)

    def squared_errors(self, w: Array) -> Array:
        """By row, along a last axis."""
        return (self.y - self.fitted(w)) ** 2

    def in_basis(self, W: Array) -> "Factored":
        return self._replace(Z=(Z := dot(self.Z, W)), squares=column_squares(Z), weightless=None)

    def on(self, columns: Array) -> "Factored":
        return self._replace(Z=self.Z[:, columns], squares=self.squares[columns], weightless=None)

    def padded(self) -> "Factored":
        """NumPy rows to one of eight counts in each octave, so that a new count seldom compiles."""
        n = self.root.shape[-1]
        spare = -n % max(16, 2 ** n.bit_length() // 16)
        if not spare or has_jax(self) or self.Z.size + self.y.size > _MOST_PADDED:
            return self

        def pad(a: Array, axis: int) -> Array:
            return np.concatenate([a, np.zeros_like(a.take([0] * spare, axis))], axis)

        y, root, constant = (pad(a, -1) for a in (self.y, self.root, self.constant))
        return Factored(pad(self.Z, -2), y, root, constant, self.squares)

    def multiplied_out(self) -> Products:
        if has_jax(self.Z):
            return Products(dot(self.Z.T, self.Z), self.xy, self.yy)
        return Products(sum_over_rows(self.Z, self.Z), sum_over_rows(self.y.T, self.Z), self.yy)


Design: TypeAlias = Products | Factored
