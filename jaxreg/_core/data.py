"""The boundary: a call's data, checked, with its mode, and its reduction to problems."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg._core import checks
from jaxreg._core.arrays import Array, has_jax, is_wide_integer, minus, numpy_or_jit
from jaxreg._core.folds import Folds, make_folds
from jaxreg._core.modes import Mode
from jaxreg._core.moments import Rows, moments
from jaxreg._core.problem import Problem, make_held_out, make_problem, split_moments

MAX_PRODUCTS = 2**27  # cross-products over all folds: 1 GiB in float64


class Problems(NamedTuple):
    whole: Problem  # all training rows
    train: Problem | None = None  # with held-out data; stacked, if by folds
    test: Problem | None = None


class Data(NamedTuple):
    rows: Rows
    validation: Rows | None
    folds: Folds | None
    origin: list[Array] | None  # already taken from X and y, to keep digits in float32
    names: checks.Names
    mode: Mode
    fit_intercept: bool
    fewest_rows: int  # in any training part, not counting rows known to have no weight

    def run(self, kernel: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """Names stay out of the kernel, so that new ones compile nothing."""
        return dataclasses.replace(self.mode.run(kernel, *args, **options), columns=self.names)

    def problems(self) -> Problems:
        return _reduce(
            self.rows, self.validation, self.folds, self.origin, fit_intercept=self.fit_intercept
        )


@numpy_or_jit
def _reduce(
    rows: Rows, validation: Rows | None, folds: Folds | None, origin: Any, *, fit_intercept: bool
) -> Problems:
    if validation is None and folds is None:
        problems = Problems(make_problem(moments(rows), fit_intercept))
    else:
        whole, train, test = split_moments(rows, validation, folds)
        fitted = make_problem(train, fit_intercept)
        held_out = make_held_out(test, train, fitted, fit_intercept)
        problems = Problems(
            fitted if train is whole else make_problem(whole, fit_intercept), fitted, held_out
        )
    if origin is None:
        return problems
    p = problems.whole
    p = p._replace(
        origin=origin[0], x_centre=p.origin + p.x_centre, y_centre=p.y_centre + origin[1]
    )
    return problems._replace(whole=p)


def read_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    fit_intercept: Any,
    validation: Any = None,
    cv: Any = None,
    *,
    others: Any = None,
    allow_column: bool = False,
) -> Data:
    """`others` are the remaining array arguments, which have a say in the mode."""
    fit_intercept = checks.one_of("fit_intercept", fit_intercept, (True, False))
    if validation is not None and cv is not None:
        raise ValueError("validation and cv are both given. Pass one of them.")
    names = checks.column_names(X)
    rows = _read_rows(
        ("X", "y", "sample_weight"), checks.matrix("X", X), y, sample_weight, allow_column
    )
    n, d = rows.X.shape
    if validation is not None:
        validation = _read_validation(validation, names, d, allow_column)
    folds = None if cv is None else make_folds(cv, rows.y)
    _refuse_too_large(d, 1 if folds is None else len(folds.test))
    counted = rows.weight > 0 if isinstance(rows.weight, np.ndarray) else np.ones(n, bool)
    fewest_rows = int(counted.sum()) if folds is None else _fewest_rows(folds, counted)

    mode, origin = Mode.of((rows.X, rows.y), rows.weight, validation, others), None
    if has_jax(rows, validation):
        if fit_intercept and any(map(_loses_digits, (rows.X, rows.y))):
            origin = mode.cast([_origin(a, counted.argmax()) for a in (rows.X, rows.y)])
            rows, validation = _about(origin, rows), validation and _about(origin, validation)
        rows, validation = mode.cast((rows, validation))
    return Data(rows, validation, folds, origin, names, mode, fit_intercept, fewest_rows)


def _read_rows(labels: tuple[str, ...], X: Array, y: Any, weight: Any, allow_column: bool) -> Rows:
    if not X.size:
        raise ValueError(f"{labels[0]} has shape {X.shape}. Pass at least one row and one column.")
    y = checks.per_row(labels[1], y, len(X), allow_column)
    return Rows(X, y, checks.weights(labels[2], weight, len(X)))


def _read_validation(validation: Any, names: checks.Names, d: int, allow_column: bool) -> Rows:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be a tuple. Pass (X, y) or (X, y, weights).")
    X, y, weight = (*validation, None)[:3]
    labels = "validation X", "validation y", "validation weights"
    return _read_rows(labels, checks.matrix(labels[0], X, names, d), y, weight, allow_column)


def _refuse_too_large(d: int, folds: int) -> None:
    if folds * d * d > MAX_PRODUCTS:
        raise ValueError(
            f"X has {d:,} columns, whose cross-products in {folds:,} fold(s) exceed the limit of "
            f"{MAX_PRODUCTS:,} entries. Use fewer columns, or fewer folds in cv."
        )


def _fewest_rows(folds: Folds, counted: np.ndarray) -> int:
    train, test = folds.sizes(counted)
    if not (train.all() and test.all()):
        raise ValueError(
            f"sample_weight is zero on all training rows or all test rows of fold "
            f"{np.minimum(train, test).argmin()} of cv. Drop the weightless rows first."
        )
    return int(train.min())


def _loses_digits(array: Array) -> bool:
    """Might a cast to JAX's dtype round away what varies, beside a large offset?"""
    return not has_jax(array) or is_wide_integer(array)


def _origin(array: Array, row: Array) -> Array:
    return array[row] if _loses_digits(array) else np.zeros(array.shape[1:])


def _about(origin: list[Array], rows: Rows) -> Rows:
    return Rows(minus(rows.X, origin[0]), minus(rows.y, origin[1]), rows.weight)
