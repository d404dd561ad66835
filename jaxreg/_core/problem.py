"""Least-squares problems at unit diagonal: all that a solver sees of the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core.backend.arrays import (
    Array,
    column_squares,
    dot,
    fixed,
    has_jax,
    namespace,
    safe_sqrt,
    stacked,
    take,
)
from jaxreg._core.backend.derivatives import nan_if
from jaxreg._core.backend.meshes import WHOLE
from jaxreg._core.inputs.folds import Folds
from jaxreg._core.moments import (
    Mean,
    Moments,
    Rows,
    centre,
    moments,
    moments_of_parts,
    sums_of_others,
    weighted_squares,
)
from jaxreg._core.products import Factored, Weightless, by_target
from jaxreg._core.results import Anchor
from jaxreg._core.rows.source import Centres, Source
from jaxreg._core.rows.triangle import Operator, Triangle
from jaxreg._core.status import Status, flag


class Problem(NamedTuple):
    """The products of (X − origin − x_centre) / x_scale and (y − y_centre) / y_scale."""

    products: Any  # a `Design`
    origin: Array  # near the rows, and exact in float32, so that a cast loses none of x_centre
    x_centre: Array
    y_centre: Array
    x_scale: Array
    y_scale: Array
    weight: Array
    count: Array
    spread: Array  # each scaled column's sum of squares about its mean
    # Where to find the rows. None once the products are known to be enough, and in stacked folds.
    source: Source | Triangle | None = None
    misses_rows: Array = None  # for one that came as moments, whether those lack the digits

    @property
    def centres(self) -> Centres:
        return self.origin, self.x_centre, self.y_centre

    @property
    def targets(self) -> tuple[Any, ...]:
        """The parts that differ between targets."""
        source = self.source and self.source.targets
        return self.products.targets, self.y_centre, self.y_scale, source

    def with_targets(self, targets: tuple[Any, ...]) -> "Problem":
        products, y_centre, y_scale, source = targets
        return self._replace(
            products=self.products.with_targets(products),
            y_centre=y_centre,
            y_scale=y_scale,
            source=self.source and self.source.with_targets(source),
        )

    def target_axes(self) -> "Problem":
        """For `in_parts`."""
        by_target = jax.tree.map(lambda _: self.weight.ndim, self.targets)
        return jax.tree.map(lambda _: WHOLE, self).with_targets(by_target)

    def rows(self) -> Triangle:
        """Those of the source, not compressed."""
        assert self.source is not None
        if isinstance(self.source, Triangle):
            return self.source
        return self.source.scaled(self.products, self.x_scale, self.y_scale, self.weight)

    def operator(self) -> Operator:
        """The same with no copy, for the first target."""
        one = self.first_target()
        if isinstance(one.source, Source):
            return one.source.operator(one.x_scale, one.y_scale, one.weight)
        return one.rows().operator()

    def in_units(self, w: Array) -> tuple[Array, Array, Anchor]:
        """Coefficients and intercepts in the user's units, and where to predict from."""
        coef = w * (self.y_scale[..., None] / self.x_scale)
        at_origin = self.y_centre - dot(coef, self.x_centre)
        return coef, at_origin - dot(coef, self.origin), Anchor(self.origin, at_origin)

    def unscale(self, w: Array, ruined: Array) -> tuple[Array, Array, Anchor]:
        """As `in_units`, with NaN for the fits that are ruined."""
        coef, intercept, anchor = self.in_units(w)
        anchor = anchor._replace(prediction=nan_if(ruined, anchor.prediction))
        return nan_if(ruined[..., None], coef), nan_if(ruined, intercept), anchor

    def padded(self) -> "Problem":
        """As a compiled kernel takes it."""
        has_rows = isinstance(self.products, Factored)
        return self._replace(products=self.products.padded()) if has_rows else self

    def first_target(self) -> "Problem":
        return self.with_targets(take(self.targets, 0)) if self.y_scale.ndim else self

    @np.errstate(all="ignore")
    def status(self) -> Array:
        """For each target, over all folds."""
        xp = namespace(self.x_scale)
        # A penalty is divided by the square of a scale, which must not flush it to 0.
        of_x = (self.products.squares + 0 * (2 * self.x_scale) ** 2 + 0 * self.x_centre).sum()
        of_y = self.products.yy + self.y_scale + 0 * self.y_centre
        is_finite = xp.isfinite(of_x + (of_y.sum(0) if self.weight.ndim else of_y))
        status = flag(Status.BAD_WEIGHTS, ~((self.weight > 0) & (self.weight < xp.inf)))
        if self.misses_rows is not None:
            status = xp.maximum(status, flag(Status.ILL_CONDITIONED, self.misses_rows))
        return xp.maximum(status, ~is_finite * np.int32(Status.BAD_DATA))


class Problems(NamedTuple):
    whole: Problem  # all training rows
    train: Problem | None = None  # with held-out data; stacked, if by folds
    test: Problem | None = None
    folds: Folds | None = None  # if their rows are to be found in the source of the whole

    def padded(self) -> "Problems":
        return Problems._make([*(part and part.padded() for part in self[:3]), self.folds])

    def fold(self, train: Problem, test: Problem, fold: Folds | None) -> tuple[Problem, Problem]:
        """One entry of the stacks, with its sources."""
        if not isinstance(self.whole.source, Source) or train.source is not None:
            return train, test
        sources = self.whole.source.for_fold(train.centres, fold)
        return train._replace(source=sources[0]), test._replace(source=sources[1])

    def map_folds(self, f: Callable[[Problem, Problem], Any]) -> Any:
        """`f(train, test)` for each fold, stacked."""
        if has_jax(self):
            return jax.lax.map(lambda fold: f(*self.fold(*fold)), self[1:])
        assert self.train is not None
        return stacked([f(*self.fold(*take(self[1:], i))) for i in range(len(self.train.weight))])


def frame_of(
    spreads: tuple[Array, Array],
    means: tuple[Mean, Mean],
    weight: Array,
    count: Array,
    fit_intercept: bool,
) -> Problem:
    """All but the products, from the sums of squares of X and of y about their means."""
    xp = namespace(*spreads)

    def norm(square: Array, mean: Mean) -> Array:
        if not fit_intercept:
            square = square + by_target(weight, square) * mean.value**2
        # Answers do not depend on the scales, so their derivatives need not either.
        square, limits = fixed(square), np.finfo(square.dtype)
        if xp is np and square.min() >= limits.tiny / limits.eps:
            return np.sqrt(square)
        # What a cast rounds off an anchor is in the remainder, even of a constant.
        is_constant = abs(mean.remainder) <= limits.eps * abs(mean.anchor)
        is_zero = (square == 0) & (is_constant if fit_intercept else mean.value == 0)
        underflows = square < limits.tiny / limits.eps
        return xp.sqrt(xp.where(is_zero, 1, xp.where(underflows, xp.nan, square)))

    (row, remainder), (x_scale, y_scale) = means[0], map(norm, spreads, means)
    origin = row if has_jax(row) else row.clip(-1e38, 1e38).astype(xp.float32).astype(row.dtype)
    centres = (a * fit_intercept for a in (origin, row - origin + remainder, means[1].value))
    spread = spreads[0] / x_scale / x_scale
    return Problem._make([None, *centres, x_scale, y_scale, weight, count, spread, None, None])


def make_problem(m: Moments, fit_intercept: bool) -> Problem:
    spreads = m.centred.squares, m.centred.yy
    frame = frame_of(spreads, (m.x_mean, m.y_mean), m.weight, m.count, fit_intercept)
    products = m.centred if fit_intercept else m.about_zero()
    return frame._replace(products=products.scaled(frame.x_scale, frame.y_scale))


def make_held_out(test: Moments, train: Moments, fitted: Problem, fit_intercept: bool) -> Problem:
    """Held-out rows about the centres, and in the scales, of the problem that is fitted."""
    products = test.about_means_of(train) if fit_intercept else test.about_zero()
    products = products.scaled(fitted.x_scale, fitted.y_scale)
    return fitted._replace(products=products, weight=test.weight, count=test.count)


def factored_problem(rows: Rows, fit_intercept: bool, traced_weights: bool) -> Problem:
    """As `make_problem`, with no d × d matrix."""
    weight, total = rows.weights()
    (Z, x_mean), (y, y_mean) = centre(rows.X, weight, total), centre(rows.y, weight, total)
    root, count = safe_sqrt(weight), (weight > 0).sum().astype(y.dtype)
    zeros = weight * (weight == 0)
    lost_squares = weighted_squares(zeros, Z) if traced_weights else 0
    if rows.weight is not None:
        Z *= root[:, None]
    spreads = column_squares(Z) + lost_squares, weighted_squares(rows.weight, y)
    frame = frame_of(spreads, (x_mean, y_mean), total, count, fit_intercept)
    if fit_intercept:
        Z *= 1 / frame.x_scale
        design = Factored(Z, (y / frame.y_scale).T * root, root, root / total**0.5, frame.spread)
    else:
        design = factored_held_out(rows, frame).products
    if traced_weights:
        unweighted = factored_held_out(rows._replace(weight=None), frame).products
        design = design._replace(weightless=Weightless(unweighted.Z, unweighted.y, zeros))
    return frame._replace(products=design)


def factored_held_out(rows: Rows, fitted: Problem) -> Problem:
    """As `make_held_out`, keeping the rows."""
    weight, total = rows.weights()
    Z, root = rows.X - fitted.origin, safe_sqrt(weight)
    Z -= fitted.x_centre
    Z *= root[:, None]
    Z *= 1 / fitted.x_scale
    y = ((rows.y - fitted.y_centre) / fitted.y_scale).T * root
    count = (weight > 0).sum().astype(y.dtype)
    return fitted._replace(
        products=Factored(Z, y, root, 0 * root, column_squares(Z)), weight=total, count=count
    )


def split_moments(
    rows: Rows | Moments, validation: Rows | Moments | None, folds: Folds | Moments | None
) -> tuple[Moments, Moments, Moments]:
    """The moments of all training rows, of those fitted and of those held out, stacked by fold."""
    if folds is None:
        assert validation is not None
        whole = moments(rows)
        return whole, whole, moments(validation)
    if isinstance(folds, Moments):
        return moments(rows), sums_of_others(folds), folds
    assert isinstance(rows, Rows)
    test = moments_of_parts(rows, folds.test)
    if folds.train is not None:
        return moments(rows), moments_of_parts(rows, folds.train), test
    train = sums_of_others(test)
    first_train, first_test = take((train, test), 0)
    return first_train.plus(first_test), train, test
