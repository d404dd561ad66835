"""Rows, and their reduction to counts, means and centred cross-products.

`Moments` may carry a leading axis of folds. All of this runs in NumPy or in JAX.
"""

import dataclasses
from typing import NamedTuple

import jax

from jaxreg._core.arrays import Array, column_squares, has_jax, namespace, stacked, take
from jaxreg._core.batches import vmap_in_batches_unless_differentiated
from jaxreg._core.folds import PADDING
from jaxreg._core.products import Products, by_target
from jaxreg._core.row_sums import sum_over_rows, threads_for
from jaxreg._core.sparse import cross_products, is_sparse, without_offsets

_SAMPLED_ROWS = 64


class Rows(NamedTuple):
    X: Array
    y: Array
    weight: Array | None

    def weights(self) -> tuple[Array, Array]:
        """One per row, and their sum, which is NaN if any is negative."""
        xp = namespace(self)
        weight = xp.ones(len(self.y), self.y.dtype) if self.weight is None else self.weight
        return weight, xp.where((weight >= 0).all(), weight.sum(), xp.nan)

    def take(self, index: Array) -> "Rows":
        """The rows at `index`, with weight 0 where that is padding."""
        weight = (index != PADDING).astype(self.X.dtype)
        if self.weight is not None:
            weight = weight * self.weight[index]
        return Rows(self.X[index], self.y[index], weight)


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
            self.y_mean.moved(by_target(share, dy) * dy),
            within.with_row(dx, dy, self.weight * share),
        )

    def about_zero(self) -> Products:
        return self.centred.with_row(self.x_mean.value, self.y_mean.value, self.weight)

    def about_means_of(self, other: "Moments") -> Products:
        dx, dy = self.x_mean.minus(other.x_mean), self.y_mean.minus(other.y_mean)
        return self.centred.with_row(dx, dy, self.weight)


def centre(values: Array, weight: Array, total: Array) -> tuple[Array, Mean]:
    # Starting from a row that counts makes a constant column exactly zero.
    anchor = values[weight.argmax()]
    values = values - anchor
    remainder = sum_over_rows(weight, values) / total
    values -= remainder
    return values, Mean(anchor, remainder)


def weighted_squares(weight: Array | None, y: Array) -> Array:
    if weight is None:
        return column_squares(y) if y.ndim > 1 else (y * y).sum()
    return sum_over_rows(weight, y * y)


def moments(rows: Rows) -> Moments:
    if has_jax(rows):
        return vmap_in_batches_unless_differentiated(lambda rows: _moments(rows, False))(rows)
    if is_sparse(rows.X):
        return _sparse_moments(rows)
    with threads_for(rows.X, rows.y):
        return _moments(rows, may_skip_copies=True)


def _moments(rows: Rows, may_skip_copies: bool) -> Moments:
    weight, total = rows.weights()

    def prepared(values: Array) -> tuple[Array, Mean, Array]:
        """Also the mean that is still in them. One below the spread can be taken off afterwards."""
        if may_skip_copies and _looks_centred(values):
            mean = sum_over_rows(weight, values) / total
            return values, Mean(0 * mean, mean), mean
        values, mean = centre(values, weight, total)
        return values, mean, 0 * mean.remainder

    (X, x_mean, x_left), (y, y_mean, y_left) = prepared(rows.X), prepared(rows.y)
    wX = X if rows.weight is None else weight[:, None] * X  # NumPy halves the work of X.T @ X
    centred = Products(sum_over_rows(wX, X), sum_over_rows(y, wX), weighted_squares(rows.weight, y))
    if X is rows.X or y is rows.y:
        centred = centred.with_row(x_left, y_left, -total)
        is_small = (total * x_left**2 <= centred.squares).all()
        if not (is_small and (total * y_left**2 <= centred.yy).all()):
            return _moments(rows, may_skip_copies=False)
    return Moments((weight > 0).sum().astype(y.dtype), total, x_mean, y_mean, centred)


def _sparse_moments(rows: Rows) -> Moments:
    weight, total = rows.weights()
    (X, offsets), (y, y_mean) = without_offsets(rows.X, weight), centre(rows.y, weight, total)
    wX, left = X.multiply(weight[:, None]).tocsr(), weight @ X / total
    products = Products(cross_products(wX, X), y.T @ wX, weighted_squares(rows.weight, y))
    centred = products.with_row(left, 0 * y_mean.remainder, -total)
    return Moments((weight > 0).sum().astype(y.dtype), total, Mean(offsets, left), y_mean, centred)


def _looks_centred(values: Array) -> bool:
    if values.ndim < 2 or len(values) < 8 * _SAMPLED_ROWS:
        return False
    sample = values[:: len(values) // _SAMPLED_ROWS]
    return bool((3 * sample.sum(0) ** 2 < len(sample) * column_squares(sample)).all())


def moments_of_parts(rows: Rows, table: Array) -> Moments:
    """The moments of each part that `table` lists, stacked."""
    if has_jax(rows):
        return jax.lax.map(lambda index: moments(rows.take(index)), table)
    return stacked([moments(take(rows, index[index != PADDING])) for index in table])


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
