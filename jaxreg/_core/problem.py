"""Least-squares problems at unit diagonal: all that a solver sees of the data."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, dot, has_jax, namespace, outer, take
from jaxreg._core.folds import Folds
from jaxreg._core.moments import (
    Mean,
    Moments,
    Products,
    Rows,
    moments,
    moments_of_parts,
    sums_of_others,
)
from jaxreg._core.results import Anchor
from jaxreg._core.status import Status, flag, worst


class Problem(NamedTuple):
    """The products of (X − origin − x_centre) / x_scale and (y − y_centre) / y_scale."""

    products: Products
    origin: Array  # near the rows, and exact in float32, so that a cast loses none of x_centre
    x_centre: Array
    y_centre: Array
    x_scale: Array
    y_scale: Array
    weight: Array
    count: Array

    def unscale(self, w: Array) -> tuple[Array, Array, Anchor]:
        """Coefficients and intercepts in the user's units, and where to predict from."""
        coef = w * (self.y_scale / self.x_scale)
        at_origin = self.y_centre - dot(coef, self.x_centre)
        return coef, at_origin - dot(coef, self.origin), Anchor(self.origin, at_origin)

    def status(self) -> Array:
        squares = jnp.diagonal(self.products.xx, 0, -2, -1), self.products.yy
        values = *squares, self.x_scale, self.y_scale, self.x_centre, self.y_centre
        return worst(
            flag(Status.BAD_WEIGHTS, ~((self.weight > 0) & (self.weight < jnp.inf))),
            flag(Status.BAD_DATA, ~jnp.isfinite(jnp.concatenate([a.ravel() for a in values]))),
        )


def _scaled(products: Products, x_scale: Array, y_scale: Array) -> Products:
    xx = outer(1 / x_scale, 1 / x_scale)
    xx *= products.xx
    return Products(
        xx,
        products.xy / x_scale / y_scale[..., None],
        products.yy / y_scale / y_scale,
    )


def make_problem(m: Moments, fit_intercept: bool) -> Problem:
    xp = namespace(m)

    def norm(square: Array, mean: Mean) -> Array:
        # Answers do not depend on the scales, so their derivatives need not either.
        square = jax.lax.stop_gradient(square) if has_jax(square) else square
        is_zero = (square == 0) & ((mean.remainder if fit_intercept else mean.value) == 0)
        underflows = square < xp.finfo(square.dtype).tiny / xp.finfo(square.dtype).eps
        return xp.sqrt(xp.where(is_zero, 1, xp.where(underflows, xp.nan, square)))

    products = m.centred if fit_intercept else m.about_zero()
    scales = norm(xp.diagonal(products.xx, 0, -2, -1), m.x_mean), norm(products.yy, m.y_mean)
    row, remainder = m.x_mean
    origin = row if has_jax(row) else row.clip(-1e38, 1e38).astype(xp.float32).astype(row.dtype)
    centres = (a * fit_intercept for a in (origin, row - origin + remainder, m.y_mean.value))
    return Problem._make([_scaled(products, *scales), *centres, *scales, m.weight, m.count])


def make_held_out(test: Moments, train: Moments, fitted: Problem, fit_intercept: bool) -> Problem:
    """Held-out rows about the centres, and in the scales, of the problem that is fitted."""
    products = test.about_means_of(train) if fit_intercept else test.about_zero()
    products = _scaled(products, fitted.x_scale, fitted.y_scale)
    return fitted._replace(products=products, weight=test.weight, count=test.count)


def split_moments(
    rows: Rows, validation: Rows | None, folds: Folds | None
) -> tuple[Moments, Moments, Moments]:
    """The moments of all training rows, of those fitted and of those held out, stacked by fold."""
    if folds is None:
        assert validation is not None
        whole = moments(rows)
        return whole, whole, moments(validation)
    test = moments_of_parts(rows, folds.test)
    if folds.train is not None:
        return moments(rows), moments_of_parts(rows, folds.train), test
    train = sums_of_others(test)
    first_train, first_test = take((train, test), 0)
    return first_train + first_test, train, test
