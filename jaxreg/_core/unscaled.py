"""Wide NumPy data that is centred and scaled only as it is used, which spares a copy of it."""

from typing import NamedTuple

import numpy as np

from jaxreg._core.backend.arrays import Array, column_squares, outer
from jaxreg._core.moments import Mean, Rows, centre, weighted_squares
from jaxreg._core.problem import Problem, frame_of
from jaxreg._core.products import Factored
from jaxreg._core.row_sums import sum_over_rows

_FURTHEST = 30  # spreads from 0, for a mean that is left in X


class Unscaled(NamedTuple):
    """A `Factored` whose Z is X, less its part along `constant`, times `inverse_scale`."""

    X: Array
    y: Array
    constant: Array
    inverse_scale: Array
    squares: Array

    @classmethod
    def of(cls, rows: Factored) -> "Unscaled":
        return cls(rows.Z, rows.y, rows.constant, np.ones(len(rows.squares)), rows.squares)

    @property
    def matrix(self) -> Array:
        return self.X

    @property
    def yy(self) -> Array:
        return (self.y * self.y).sum(-1)

    def centred(self, by_row: Array) -> Array:
        return by_row - (by_row @ self.constant)[..., None] * self.constant

    def with_columns(self, by_row: Array) -> Array:
        """Its product with each."""
        return sum_over_rows(self.centred(by_row).T, self.X) * self.inverse_scale

    def fitted(self, w: Array) -> Array:
        return self.centred(sum_over_rows((w * self.inverse_scale).T, self.X.T))

    @property
    def xy(self) -> Array:
        return self.with_columns(self.y)

    def correlations(self, w: Array) -> Array:
        return self.with_columns(self.y - self.fitted(w))

    def squared_errors(self, w: Array) -> Array:
        return (self.y - self.fitted(w)) ** 2

    def on(self, columns: Array) -> Factored:
        Z = self.X.take(columns, 1) if self.X.flags.c_contiguous else self.X[:, columns]
        Z -= outer(self.constant, sum_over_rows(self.constant, Z))
        Z *= self.inverse_scale[columns]
        return Factored(Z, self.y, None, self.constant, self.squares[columns])


def unscaled_problem(rows: Rows, fit_intercept: bool) -> Problem:
    """As `factored_problem`."""
    (weight, total), X = rows.weights(), rows.X
    root, (y, y_mean) = np.sqrt(weight), centre(rows.y, weight, total)

    def spread_about(X: Array, anchor: Array) -> tuple[Array, Mean]:
        mean = sum_over_rows(root, X) / total
        return column_squares(X) - total * mean**2, Mean(anchor, mean)

    is_plain = rows.weight is None and X.flags.forc
    if is_plain:
        spread, x_mean = spread_about(X, np.zeros(rows.d))
        is_plain = (total * x_mean.remainder**2 <= _FURTHEST**2 * spread).all()
    if not is_plain:
        X, x_mean = centre(X, weight, total)
        X *= root[:, None]
        spread = column_squares(X)
        X = X if fit_intercept else rows.X * root[:, None]
    spreads, count = (spread, weighted_squares(rows.weight, y)), np.float64((weight > 0).sum())
    frame = frame_of(spreads, (x_mean, y_mean), total, count, fit_intercept)
    y = ((y if fit_intercept else rows.y) / frame.y_scale).T * root
    squares = frame.spread + (not fit_intercept) * total * (x_mean.value / frame.x_scale) ** 2
    design = Unscaled(X, y, fit_intercept * root / total**0.5, 1 / frame.x_scale, squares)
    return frame._replace(products=design)
