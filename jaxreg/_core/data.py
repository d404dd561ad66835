"""The boundary: a call's data, checked, with its mode, and its reduction to problems."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core import checks, sparse
from jaxreg._core.arrays import Array, has_jax, is_wide_integer, minus, numpy_or_jit, stacked, take
from jaxreg._core.folds import Folds, make_folds, padded
from jaxreg._core.host_guard import IsFaint, Purpose, with_triangles_if_needed
from jaxreg._core.modes import Mode
from jaxreg._core.moments import Rows, moments
from jaxreg._core.problem import (
    Problem,
    Problems,
    factored_held_out,
    factored_problem,
    make_held_out,
    make_problem,
    split_moments,
)
from jaxreg._core.products import Factored
from jaxreg._core.source import Centres, Source

MAX_PRODUCTS = 2**27  # cross-products over all folds: 1 GiB in float64
MAX_FOLDED_ROWS = 2**28  # entries of wide data over all folds


class Data(NamedTuple):
    rows: Rows
    validation: Rows | None
    folds: Folds | None
    origin: list[Array] | None  # already taken from X and y, to keep digits in float32
    names: checks.Names
    mode: Mode
    fit_intercept: bool
    fewest_rows: int  # in any training part, not counting rows known to have no weight
    is_wide: bool  # so that its problems keep their rows

    def run(self, kernel: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        return self.finished(self.mode.call(kernel, *args, **options))

    def finished(self, result: Any) -> Any:
        """Names stay out of the kernel, so that new ones compile nothing."""
        result = self.mode.checked(result)
        return result if self.names is None else dataclasses.replace(result, columns=self.names)

    def problems(
        self, purpose: Purpose, keep_validation_rows: bool = False, is_faint: IsFaint | None = None
    ) -> Problems:
        """With sources for those that may need their rows."""
        problems = self.reduced(keep_validation_rows)
        if not self.is_wide and not has_jax(problems):
            needs = self.mode.dtype, purpose, is_faint
            return with_triangles_if_needed(self._with_sources(problems), *needs) or problems
        problems = self._with_sources(problems)
        if self.origin is None:
            return problems
        whole = problems.whole
        origin, x_centre, y_centre = _with_origin(whole.centres, self.origin)
        whole = whole._replace(origin=origin, x_centre=x_centre, y_centre=y_centre)
        return problems._replace(whole=whole)

    def _with_sources(self, problems: Problems) -> Problems:
        def attached(problem: Problem, rows: Rows, is_centred: bool) -> Problem:
            X, y, weight = [None] * 3 if self.is_wide else (rows.X, rows.y.T, rows.weight)
            eps, flag = np.array([np.finfo(rows.X.dtype).eps, is_centred], rows.X.dtype)
            return problem._replace(source=Source(X, y, weight, eps, flag, problem.centres))

        whole, test = attached(problems.whole, self.rows, self.fit_intercept), problems.test
        if self.validation is None or test is None:
            return problems._replace(whole=whole, folds=None if self.is_wide else self.folds)
        if not isinstance(test.products, Factored):
            test = attached(test, self.validation, False)
        return Problems(whole, whole, test)

    def reduced(self, keep_validation_rows: bool = False) -> Problems:
        """With no sources, and without `origin`."""
        keeps = keep_validation_rows or self.is_wide
        problems = _reduce(
            _padded(self.rows) if self.is_wide else self.rows,
            _padded(self.validation) if keeps and self.validation else self.validation,
            jax.tree.map(padded, self.folds) if self.is_wide else self.folds,
            fit_intercept=self.fit_intercept,
            is_wide=self.is_wide,
            keep_validation_rows=keeps,
            traced_weights=checks.is_traced(self.rows.weight),
        )
        # A bad value reaches its column's scale, which spares sound data a pass to look for one.
        if not has_jax(problems.whole.x_scale) and not np.isfinite(problems.whole.x_scale).all():
            checks.finite("X", self.rows.X)
        return problems


def _padded(rows: Rows) -> Rows:
    """Rows that a kernel sees, unless they are traced or so many that a copy would matter."""
    if has_jax(rows) or rows.X.size + rows.y.size > 2**23:
        return rows
    return rows.take(padded(np.arange(len(rows.y))))


def _factored_folds(rows: Rows, folds: Folds, *options: bool) -> tuple[Problem, Problem]:
    def fold(indices: Folds) -> tuple[Problem, Problem]:
        fitted = factored_problem(rows.take(indices.train), *options)
        return fitted, factored_held_out(rows.take(indices.test), fitted)

    if has_jax(rows):
        return jax.lax.map(fold, folds)
    return stacked([fold(take(folds, i)) for i in range(len(folds.test))])


@numpy_or_jit
def _reduce(
    rows: Rows,
    validation: Rows | None,
    folds: Folds | None,
    *,
    fit_intercept: bool,
    is_wide: bool,
    keep_validation_rows: bool,
    traced_weights: bool,
) -> Problems:
    if is_wide or (folds is None and (validation is None or keep_validation_rows)):
        p = factored_problem(rows, fit_intercept, traced_weights) if is_wide else None
        p = p or make_problem(moments(rows), fit_intercept)
        problems = Problems(p)
        if validation is not None:
            problems = Problems(p, p, factored_held_out(validation, p))
        if folds is not None:
            problems = Problems(p, *_factored_folds(rows, folds, fit_intercept, traced_weights))
    else:
        whole, train, test = split_moments(rows, validation, folds)
        fitted = make_problem(train, fit_intercept)
        held_out = make_held_out(test, train, fitted, fit_intercept)
        problems = Problems(
            fitted if train is whole else make_problem(whole, fit_intercept), fitted, held_out
        )
    return problems


@numpy_or_jit
def _with_origin(centres: Centres, origin: list[Array]) -> Centres:
    return origin[0], centres[0] + centres[1], centres[2] + origin[1]


def read_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    fit_intercept: Any,
    validation: Any = None,
    cv: Any = None,
    *,
    others: Any = None,
    many_targets: bool = False,
    wide_side: Callable[[int], int] | None = None,
) -> Data:
    """`others` are the remaining array arguments, which have a say in the mode.

    For n rows, `wide_side(n)` is the side of the largest matrix that the caller's route for wide
    data builds. Data with more columns than that takes this route.
    """
    fit_intercept = checks.one_of("fit_intercept", fit_intercept, (True, False))
    if validation is not None and cv is not None:
        raise ValueError("validation and cv are both given. Pass one of them.")
    names, X = checks.column_names(X), checks.matrix("X", X, check_values=False)
    rows = _read_rows(("X", "y", "sample_weight"), X, y, sample_weight, many_targets)
    n, d = X.shape
    if validation is not None:
        validation = _read_validation(validation, names, rows, many_targets)
    folds = None if cv is None else make_folds(cv, rows.y)
    counted = rows.weight > 0 if isinstance(rows.weight, np.ndarray) else np.ones(n, bool)
    fewest_rows = int(counted.sum()) if folds is None else _fewest_rows(folds, counted)
    side = d if wide_side is None else wide_side(max(fewest_rows, n // 2))
    _refuse_too_large(n, d, side, 1 if folds is None else len(folds.test))
    if side < d:
        rows = rows._replace(X=sparse.dense("X", X, "having so many more columns than rows"))
    if side < d and folds is not None:
        folds = folds.with_training(n)

    mode, origin = Mode.of((rows.X, rows.y), rows.weight, validation, others), None
    if has_jax(rows, validation):
        if sparse.is_sparse(X):
            raise TypeError("X is sparse, and other data is a JAX array. Pass all of it as NumPy.")
        checks.finite("X", X)
        if fit_intercept and any(map(_loses_digits, (rows.X, rows.y))):
            origin = mode.cast([_origin(a, counted.argmax()) for a in (rows.X, rows.y)])
            rows, validation = _about(origin, rows), validation and _about(origin, validation)
        rows, validation = mode.cast((rows, validation))
    return Data(rows, validation, folds, origin, names, mode, fit_intercept, fewest_rows, side < d)


def _read_rows(labels: tuple[str, ...], X: Array, y: Any, weight: Any, many_targets: bool) -> Rows:
    if 0 in X.shape:
        raise ValueError(f"{labels[0]} has shape {X.shape}. Pass at least one row and one column.")
    y = checks.targets(labels[1], y, X.shape[0], many_targets)
    return Rows(X, y, checks.weights(labels[2], weight, X.shape[0]))


def _read_validation(validation: Any, names: checks.Names, like: Rows, many_targets: bool) -> Rows:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be a tuple. Pass (X, y) or (X, y, weights).")
    X, y, weight = (*validation, None)[:3]
    labels = "validation X", "validation y", "validation weights"
    X = sparse.dense(labels[0], checks.matrix(labels[0], X, names, like.X.shape[1]), "scoring")
    rows = _read_rows(labels, X, y, weight, many_targets)
    if rows.y.shape[1:] != like.y.shape[1:]:
        raise ValueError(
            f"validation y has shape {rows.y.shape}, and y {like.y.shape}. Pass the same targets."
        )
    return rows


def _refuse_too_large(n: int, d: int, side: int, folds: int) -> None:
    if side >= d and folds * d * d > MAX_PRODUCTS:
        raise ValueError(
            f"X has {d:,} columns, whose cross-products in {folds:,} fold(s) exceed the limit of "
            f"{MAX_PRODUCTS:,} entries. Use fewer columns, or fewer folds in cv."
        )
    if side < d and side * side > MAX_PRODUCTS:
        raise ValueError(
            f"X has {n:,} rows and {d:,} columns, whose solver would exceed the limit of "
            f"{MAX_PRODUCTS:,} cross-products. Use fewer rows or fewer columns."
        )
    if side < d and folds > 1 and folds * n * d > MAX_FOLDED_ROWS:
        raise ValueError(
            f"cv has {folds:,} folds, whose copies of X exceed the limit of {MAX_FOLDED_ROWS:,} "
            "entries. Use fewer folds, or validation."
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
