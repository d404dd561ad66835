"""Rows, and their reduction to counts, means and centred cross-products.

`Moments` may carry a leading axis of folds. All of this runs in NumPy or in JAX.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import (
    Array,
    column_squares,
    has_jax,
    namespace,
    numpy_or_jit,
    stacked,
    take,
)
from jaxreg._core.backend.batches import vmap_in_batches_unless_differentiated
from jaxreg._core.backend.meshes import mesh_of, on_any_mesh
from jaxreg._core.backend.platforms import platform
from jaxreg._core.inputs import checks
from jaxreg._core.inputs.folds import PADDING
from jaxreg._core.inputs.sparse import cross_products, is_sparse, without_offsets
from jaxreg._core.products import Products, by_target
from jaxreg._core.row_sums import row_at, sum_over_rows, sums_about, threads_for

_SAMPLED_ROWS = 64


class Rows(NamedTuple):
    X: Array
    y: Array
    weight: Array | None

    @property
    def d(self) -> int:
        return self.X.shape[1]

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.y.shape[1:]

    def weights(self) -> tuple[Array, Array]:
        """One per row, and their sum, which is NaN if any is negative."""
        xp, weight, n = namespace(*self), self.weight, len(self.y)
        if weight is None:
            return xp.ones(n, self.y.dtype), xp.asarray(n, self.y.dtype)[()]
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

    def about(self, anchor: Array) -> "Mean":
        return Mean(anchor, self.anchor - anchor + self.remainder)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The means and centred cross-products of some rows, from `jaxreg.moments`. They add with `+`.

    Attributes:
        count: The number of rows whose weight is not zero.
        weight: The sum of their weights, or NaN if any is negative.
        columns: The names of the columns, if X was a frame.
        targets: The names of the targets, if y was a frame.
    """

    count: Array
    weight: Array
    x_mean: Mean
    y_mean: Mean
    centred: Products
    columns: checks.Names = dataclasses.field(default=None, metadata={"static": True})
    targets: checks.Names = dataclasses.field(default=None, metadata={"static": True})

    __array_ufunc__ = None  # so that NumPy leaves `+` to this class

    @property
    def d(self) -> int:
        return self.centred.xx.shape[-1]

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.centred.yy.shape[self.weight.ndim :]

    def __repr__(self) -> str:
        if not hasattr(self.count, "shape"):
            return f"Moments(count={self.count!r}, ...)"
        is_known = not (self.count.ndim or checks.is_traced(self))
        rows = f"{int(self.count):,} rows" if is_known else f"batch shape {self.count.shape}"
        targets = "".join(f", {count:,} targets" for count in self.target_shape)
        return f"Moments: {rows}, {self.d:,} columns{targets}"

    @on_any_mesh
    def __add__(self, other: Any) -> "Moments":
        if not isinstance(other, Moments):  # `sum` starts from 0
            return self if isinstance(other, int) and other == 0 else NotImplemented
        parts, names = alike("The moments that are added", [self, other])
        targets = self.targets or other.targets
        return dataclasses.replace(_plus(*parts), columns=names, targets=targets)

    __radd__ = __add__

    def plus(self, other: "Moments") -> "Moments":
        xp, weight = namespace(self, other), self.weight + other.weight
        share = other.weight / xp.where(weight == 0, 1, weight)

        def start(own: Mean, theirs: Mean) -> Mean:
            """Rows of no weight have a mean that may be anywhere."""
            is_void = by_target(self.weight, own.anchor) == 0
            return Mean(*(xp.where(is_void, b, a) for a, b in zip(own, theirs, strict=True)))

        x_mean, y_mean = start(self.x_mean, other.x_mean), start(self.y_mean, other.y_mean)
        dx, dy = other.x_mean.minus(x_mean), other.y_mean.minus(y_mean)
        within = Products(*(a + b for a, b in zip(self.centred, other.centred, strict=True)))
        return Moments(
            self.count + other.count,
            weight,
            x_mean.moved(share[..., None] * dx),
            y_mean.moved(by_target(share, dy) * dy),
            within.with_row(dx, dy, self.weight * share),
        )

    def astype(self, dtype: np.dtype) -> "Moments":
        """With what that rounds off the anchors moved into the remainders."""
        if self.weight.dtype == dtype:
            return self
        x_mean, y_mean = (m.about(m.anchor.astype(dtype)) for m in (self.x_mean, self.y_mean))
        moved = dataclasses.replace(self, x_mean=x_mean, y_mean=y_mean)
        return jax.tree.map(lambda a: a.astype(dtype), moved)

    def on(self, columns: np.ndarray) -> "Moments":
        xx, xy, yy = self.centred
        centred = Products(xx[..., columns[:, None], columns], xy[..., columns], yy)
        return dataclasses.replace(self, x_mean=take(self.x_mean, (..., columns)), centred=centred)

    def first_target(self) -> "Moments":
        centred = self.centred.with_targets(take(self.centred.targets, 0))
        return dataclasses.replace(self, y_mean=take(self.y_mean, 0), centred=centred)

    def about_zero(self) -> Products:
        return self.centred.with_row(self.x_mean.value, self.y_mean.value, self.weight)

    def about_means_of(self, other: "Moments") -> Products:
        dx, dy = self.x_mean.minus(other.x_mean), self.y_mean.minus(other.y_mean)
        return self.centred.with_row(dx, dy, self.weight)


_plus = numpy_or_jit(Moments.plus)


def alike(label: str, parts: list[Moments]) -> tuple[list[Moments], checks.Names]:
    """In one type and one order of the columns, without their names, which are returned too."""
    names = next((part.columns for part in parts if part.columns), None)
    parts = [
        part if order is None else part.on(np.array(order))
        for part in parts
        for order in [checks.column_order(label, part.columns, names, exactly=True)]
    ]
    if len(shapes := {(part.d, part.target_shape) for part in parts}) > 1:
        raise ValueError(
            f"{label} differ in their numbers of columns or shapes of targets: {sorted(shapes)}. "
            "Give every chunk the same columns and targets."
        )
    check_targets(label, parts)
    if has_jax(parts):
        dtype = jnp.result_type(*(part.weight for part in parts if has_jax(part)))
        parts = [part.astype(dtype) for part in parts]
    return [dataclasses.replace(part, columns=None, targets=None) for part in parts], names


def check_targets(label: str, parts: list[Moments]) -> None:
    if len(named := {part.targets for part in parts if part.targets}) > 1:
        raise ValueError(
            f"{label} have different targets: {' and '.join(map(str, named))}. "
            "Pass the same ones, in the same order."
        )


def centre(values: Array, weight: Array, total: Array) -> tuple[Array, Mean]:
    # Starting from a row that counts makes a constant column exactly zero.
    anchor = row_at(values, weight.argmax())
    values = values - anchor
    remainder = sum_over_rows(weight, values) / (total + (total == 0))
    values -= remainder
    return values, Mean(anchor, remainder)


def weighted_squares(weight: Array | None, y: Array) -> Array:
    if weight is None:
        return column_squares(y) if y.ndim > 1 else (y * y).sum()
    return sum_over_rows(weight, y * y)


def moments(rows: Rows | Moments) -> Moments:
    if isinstance(rows, Moments):
        return rows
    if has_jax(rows):
        length = max(8 * rows.d, platform().entries // rows.d)
        is_long = len(rows.y) > 16 * length and not mesh_of(rows)
        quickly = functools.partial(_by_blocks, length) if is_long else None
        return vmap_in_batches_unless_differentiated(_in_two_passes, quickly=quickly)(rows)
    if is_sparse(rows.X):
        return _sparse_moments(rows)
    if len(rows.y) >= 8 * _SAMPLED_ROWS and (found := _in_one_pass(rows)):
        return found
    with threads_for(rows.X, rows.y):
        return _in_two_passes(rows)


def _in_two_passes(rows: Rows) -> Moments:
    weight, total = rows.weights()
    (X, x_mean), (y, y_mean) = centre(rows.X, weight, total), centre(rows.y, weight, total)
    wX = X if rows.weight is None else weight[:, None] * X  # NumPy halves the work of X.T @ X
    centred = Products(sum_over_rows(wX, X), sum_over_rows(y, wX), weighted_squares(rows.weight, y))
    return Moments((weight > 0).sum().astype(y.dtype), total, x_mean, y_mean, centred)


def _by_blocks(length: int, rows: Rows) -> Moments:
    """With no copy of X, as the products within blocks plus those of the blocks' means."""
    n = len(rows.y)

    def of_block(start: Array) -> Moments:
        first = jnp.minimum(start, n - length)  # the last block overlaps the one before
        X, y, weight = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, first, length), rows)
        is_new = (first + jnp.arange(length) >= start).astype(y.dtype)
        return _in_two_passes(Rows(X, y, is_new if weight is None else is_new * weight))

    blocks = jax.lax.map(of_block, jnp.arange(0, n, length))
    x_mean, y_mean = (
        mean.about(mean.anchor[blocks.weight.argmax()]) for mean in (blocks.x_mean, blocks.y_mean)
    )
    between = _in_two_passes(Rows(x_mean.remainder, y_mean.remainder, blocks.weight))
    return Moments(
        blocks.count.sum(),
        between.weight,
        Mean(x_mean.anchor, between.x_mean.value),
        Mean(y_mean.anchor, between.y_mean.value),
        jax.tree.map(lambda a, b: a.sum(0) + b, blocks.centred, between.centred),
    )


def _in_one_pass(rows: Rows) -> Moments | None:
    """About a guess at the means. None if that was off by more than the spread."""
    weight, total = rows.weights()
    x_guess, y_guess = _guess_at_mean(rows.X, weight), _guess_at_mean(rows.y, weight)
    xx, xy, yy, x_sum, y_sum = sums_about(rows.X, rows.y, rows.weight, x_guess, y_guess)
    x_mean, y_mean = Mean(x_guess, x_sum / total), Mean(y_guess, y_sum / total)
    centred = Products(xx, xy, yy).with_row(x_mean.remainder, y_mean.remainder, -total)
    is_near = (x_sum * x_mean.remainder <= centred.squares).all()
    if not (is_near and (y_sum * y_mean.remainder <= centred.yy).all()):
        return None
    return Moments(np.float64(np.count_nonzero(weight)), total, x_mean, y_mean, centred)


def _guess_at_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """From a sample. Zeros, which spare a copy, where every mean is below its spread."""
    step = len(values) // _SAMPLED_ROWS
    sample, weights = values[::step], weight[::step]
    if values.ndim > 1 and (3 * sample.sum(0) ** 2 < len(sample) * column_squares(sample)).all():
        return np.zeros(values.shape[1])
    anchor = values[weight.argmax()]
    return anchor + weights @ (sample - anchor) / (weights.sum() or 1)


def _sparse_moments(rows: Rows) -> Moments:
    weight, total = rows.weights()
    (X, offsets), (y, y_mean) = without_offsets(rows.X, weight), centre(rows.y, weight, total)
    wX, left = X.multiply(weight[:, None]).tocsr(), weight @ X / (total or 1)
    products = Products(cross_products(wX, X), y.T @ wX, weighted_squares(rows.weight, y))
    centred = products.with_row(left, 0 * y_mean.remainder, -total)
    return Moments((weight > 0).sum().astype(y.dtype), total, Mean(offsets, left), y_mean, centred)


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
        even = half.plus(ahead(half, length // 2))
        return even.plus(ahead(parts, length - 1)) if length % 2 else even

    return ahead(runs(len(parts.weight) - 1), 1)
