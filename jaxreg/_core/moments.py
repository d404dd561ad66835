"""Rows, and their reduction to counts, means and centred cross-products.

`Moments` may carry a leading axis of folds. All of this runs in NumPy or in JAX.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._core.arrays import Array, dot, has_jax, namespace, outer, take
from jaxreg._core.folds import PADDING


class Rows(NamedTuple):
    X: Array
    y: Array
    weight: Array | None

    def take(self, index: Array) -> "Rows":
        """The rows at `index`, with weight 0 where that is padding."""
        weight = (index != PADDING).astype(self.X.dtype)
        if self.weight is not None:
            weight = weight * self.weight[index]
        return Rows(self.X[index], self.y[index], weight)


class Products(NamedTuple):
    """XᵀX, Xᵀy and yᵀy, kept apart so that a `vmap` over targets shares XᵀX."""

    xx: Array
    xy: Array
    yy: Array

    def with_row(self, x: Array, y: Array, weight: Array) -> "Products":
        """These products with one more weighted row in them."""
        weighted = weight[..., None] * x
        xx = outer(weighted, x)
        xx += self.xx  # in place for NumPy, where fresh memory costs more than arithmetic
        return Products(xx, self.xy + weighted * y[..., None], self.yy + weight * y**2)


class Mean(NamedTuple):
    """A mean as a row of the data and a remainder, so that a large offset costs no digits."""

    anchor: Array
    remainder: Array

    @property
    def value(self) -> Array:
        return self.anchor + self.remainder

    def minus(self, other: "Mean") -> Array:
        return (self.anchor - other.anchor) + (self.remainder - other.remainder)

    def moved(self, step: Array) -> "Mean":
        return Mean(self.anchor, self.remainder + step)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Moments:
    count: Array  # of rows whose weight is not zero
    weight: Array  # NaN if any weight is negative
    x_mean: Mean
    y_mean: Mean
    centred: Products

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share = other.weight / weight
        dx, dy = other.x_mean.minus(self.x_mean), other.y_mean.minus(self.y_mean)
        within = jax.tree.map(lambda a, b: a + b, self.centred, other.centred)
        return Moments(
            self.count + other.count,
            weight,
            self.x_mean.moved(share[..., None] * dx),
            self.y_mean.moved(share * dy),
            within.with_row(dx, dy, self.weight * share),
        )

    def about_zero(self) -> Products:
        return self.centred.with_row(self.x_mean.value, self.y_mean.value, self.weight)

    def about_means_of(self, other: "Moments") -> Products:
        dx, dy = self.x_mean.minus(other.x_mean), self.y_mean.minus(other.y_mean)
        return self.centred.with_row(dx, dy, self.weight)


def moments(rows: Rows) -> Moments:
    xp = namespace(rows)
    weight = xp.ones(len(rows.y), rows.y.dtype) if rows.weight is None else rows.weight
    total = xp.where((weight >= 0).all(), weight.sum(), xp.nan)

    def centre(values: Array) -> tuple[Array, Mean]:
        # Starting from a row that counts makes a constant column exactly zero.
        anchor = values[weight.argmax()]
        values = values - anchor
        remainder = _sum_over_rows(weight, values) / total
        values -= remainder
        return values, Mean(anchor, remainder)

    (X, x_mean), (y, y_mean) = centre(rows.X), centre(rows.y)
    wX = X if rows.weight is None else weight[:, None] * X  # NumPy halves the work of X.T @ X
    centred = Products(_sum_over_rows(wX, X), _sum_over_rows(y, wX), (weight * y * y).sum())
    return Moments((weight > 0).sum().astype(y.dtype), total, x_mean, y_mean, centred)


def _sum_over_rows(A: Array, B: Array) -> Array:
    """AᵀB for a matrix or vector each, in chunks, as rounding error piles up along a long sum.

    BLAS splits its sums itself, but XLA does not when the matrices are narrow. A small product
    goes to BLAS in pieces too small to wake its threads, which would spin on the cores XLA needs.
    """
    n, entries = len(A), A.size * B.size // len(A) ** 2
    chunk = max(4 * A.size // n, 64 if has_jax(A) else 2**15)
    if not has_jax(A) and entries <= 2**13 and n * entries < 2**22:
        chunk = min(chunk, 2**18 // entries)
    if n <= chunk * (1 + has_jax(A)):
        return dot(A.T, B)
    rest = n % chunk
    a, b = (M[rest:].reshape(n // chunk, chunk, -1) for M in (A, B))
    return dot(a.mT, b).sum(0).reshape(A.shape[1:] + B.shape[1:]) + dot(A[:rest].T, B[:rest])


def moments_of_parts(rows: Rows, table: Array) -> Moments:
    """The moments of each part that `table` lists, stacked."""
    if has_jax(rows):
        return jax.lax.map(lambda index: moments(rows.take(index)), table)
    parts = [index[index != PADDING] for index in table]
    each = [moments(jax.tree.map(lambda a, part=part: a[part], rows)) for part in parts]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *each)


def sums_of_others(parts: Moments) -> Moments:
    """For each part, the sum of all the others.

    Subtracting it from the total would be shorter, but one outlier would then cost most digits.
    """
    xp = namespace(parts)

    def ahead(stack: Moments, steps: int) -> Moments:
        order = xp.roll(xp.arange(len(parts.weight)), -steps)
        return take(stack, order)

    def runs(length: int) -> Moments:
        """Entry i is the sum of `length` parts from part i on, wrapping around."""
        if length == 1:
            return parts
        half = runs(length // 2)
        even = half + ahead(half, length // 2)
        return even + ahead(parts, length - 1) if length % 2 else even

    return ahead(runs(len(parts.weight) - 1), 1)
