"""The rows behind a problem, which are read again only if its cross-products lack the digits."""

import functools
import operator
from typing import NamedTuple

from jaxreg._core.backend.arrays import Array, dot, has_jax, namespace, rounding, safe_sqrt
from jaxreg._core.inputs.folds import PADDING, Folds
from jaxreg._core.inputs.sparse import is_sparse
from jaxreg._core.products import Design, Factored
from jaxreg._core.row_sums import sum_over_rows
from jaxreg._core.rows.triangle import Operator, Triangle

_BLOCK_ENTRIES = 2**21  # of a sparse X that are dense at one time
Centres = tuple[Array, Array, Array]  # a problem's origin, x_centre and y_centre


class Source(NamedTuple):
    """The data as it came. A problem whose products are its rows needs only the centres."""

    X: Array | None
    y: Array | None  # by target and row
    weight: Array | None
    eps: Array  # of the type in which the data came
    is_centred: Array  # 1 if the centres are these rows' own means, else 0
    centres: Centres  # for this X and y, from which an offset may have been taken
    fold: Folds | None = None  # of which it holds the training rows

    @property
    def targets(self) -> tuple[Array, ...]:
        return self.y, self.centres[2]

    def with_targets(self, targets: tuple[Array, ...]) -> "Source":
        return self._replace(y=targets[0], centres=(*self.centres[:2], targets[1]))

    def for_fold(self, centres: Centres, fold: Folds | None) -> tuple["Source", "Source"]:
        """Of its training rows and of its test rows."""
        source = self._replace(centres=centres, fold=fold)
        test = fold and Folds(fold.test, fold.test)
        return source, source._replace(is_centred=0 * self.is_centred, fold=test)

    def noise(self, x_scale: Array, y_scale: Array, total: Array) -> tuple[Array, Array]:
        """As in `Triangle`, but never so much that the rows decide less than cross-products do."""
        (origin, x_centre, y_centre), xp = self.centres, namespace(self)
        offsets = abs(origin + x_centre) / x_scale, abs(y_centre) / y_scale
        most = rounding(self.eps) ** 0.5
        x_noise, y_noise = (xp.minimum(self.eps * total**0.5 * a, most) for a in offsets)
        return x_noise, y_noise

    def scaled(self, design: Design, x_scale: Array, y_scale: Array, total: Array) -> Triangle:
        noise, (origin, x_centre, y_centre) = self.noise(x_scale, y_scale, total), self.centres
        if isinstance(design, Factored):
            return Triangle(design.Z, design.y, *noise)

        def scaled(values: Array, scale: Array, weight: Array, is_centred: Array) -> Array:
            # What rounding left of the means would keep a full set of dummies independent.
            values -= sum_over_rows(weight, values) * (is_centred / total)
            values *= 1 / scale
            return (values.T * safe_sqrt(weight)).T

        def of(X: Array, y: Array, *weighting: Array) -> Triangle:
            Z = X - origin
            Z -= x_centre
            Z, y = scaled(Z, x_scale, *weighting), scaled(y - y_centre, y_scale, *weighting)
            return Triangle(Z, y.T, *noise)

        X, y, weight = self._counted_rows()
        if not is_sparse(X):
            return of(X, y, weight, self.is_centred)
        step = max(4 * X.shape[1], _BLOCK_ENTRIES // X.shape[1])
        blocks = (slice(start, start + step) for start in range(0, X.shape[0], step))
        return functools.reduce(
            Triangle.joined, (of(X[rows].toarray(), y[rows], weight[rows], 0) for rows in blocks)
        )

    def operator(self, x_scale: Array, y_scale: Array, total: Array) -> Operator:
        """For training rows and one target, with no copy of X."""
        (X, y, weight), xp = self._counted_rows(), namespace(self)
        times = dot if has_jax(X) else operator.matmul

        def norm_and_correlations(u: Array) -> tuple[Array, Array]:
            fitted = times(X, u[:-1] / x_scale) + y * (u[-1] / y_scale)
            fitted -= fitted[weight.argmax()] * self.is_centred
            fitted -= sum_over_rows(weight, fitted) * (self.is_centred / total)
            pulls = weight * fitted
            correlations = xp.append(times(pulls, X) / x_scale, times(pulls, y) / y_scale)
            return xp.sqrt(times(pulls, fitted)), correlations

        return Operator(norm_and_correlations, xp.append(*self.noise(x_scale, y_scale, total)))

    def _counted_rows(self) -> tuple[Array, Array, Array]:
        assert self.X is not None and self.y is not None
        xp, n, fold = namespace(self), self.y.shape[-1], self.fold
        weight = xp.ones(n, self.X.dtype) if self.weight is None else self.weight
        if fold is None:
            return self.X, self.y.T, weight
        if fold.train is None:
            return self.X, self.y.T, weight * fold.outside_test(n)
        return (
            self.X[fold.train],
            self.y.T[fold.train],
            weight[fold.train] * (fold.train != PADDING),
        )
