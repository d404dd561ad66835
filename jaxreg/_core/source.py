"""The rows behind a problem, which are read again only if its cross-products lack the digits."""

from typing import NamedTuple

from jaxreg._core.arrays import Array, namespace, rounding, safe_sqrt
from jaxreg._core.folds import PADDING, Folds
from jaxreg._core.products import Design, Factored
from jaxreg._core.row_sums import sum_over_rows
from jaxreg._core.triangle import Triangle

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

    def scaled(self, design: Design, x_scale: Array, y_scale: Array, total: Array) -> Triangle:
        xp, (origin, x_centre, y_centre) = namespace(self), self.centres

        def noise(centre: Array, scale: Array) -> Array:
            """Never so much that the rows would decide less than cross-products do."""
            offset = abs(centre) * (total**0.5 / scale)
            return xp.minimum(self.eps * offset, rounding(self.eps) ** 0.5)

        noises = noise(origin + x_centre, x_scale), noise(y_centre, y_scale)
        if isinstance(design, Factored):
            return Triangle(design.Z, design.y, *noises)
        X, y, weight = self._counted_rows()
        root = safe_sqrt(weight)

        def scaled(values: Array, scale: Array) -> Array:
            # What rounding left of the means would keep a full set of dummies independent.
            values -= sum_over_rows(weight, values) * (self.is_centred / total)
            values *= 1 / scale
            return (values.T * root).T

        Z = X - origin
        Z -= x_centre
        return Triangle(scaled(Z, x_scale), scaled(y - y_centre, y_scale).T, *noises)

    def _counted_rows(self) -> tuple[Array, Array, Array]:
        assert self.X is not None and self.y is not None
        xp, n, fold = namespace(self), len(self.X), self.fold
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
