"""The boundary: from a call's arguments to its `Data`."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxreg._core.backend.arrays import (
    Array,
    has_jax,
    is_wide_integer,
    minus,
    namespace,
    numpy_or_jit,
    stacked,
)
from jaxreg._core.data import Data
from jaxreg._core.inputs import checks, sparse
from jaxreg._core.inputs.folds import Folds, make_folds
from jaxreg._core.modes import Mode
from jaxreg._core.moments import Mean, Moments, Rows, alike, check_targets, moments
from jaxreg._core.row_sums import row_at

MAX_PRODUCTS = 2**27  # cross-products over all folds: 1 GiB in float64
MAX_FOLDED_ROWS = 2**28  # entries of wide data over all folds
_LABELS = "X", "y", "sample_weight"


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
    takes_folds: bool = True,
    wide_side: Callable[[int], int] | None = None,
    suits_wide: Callable[[list[Rows]], bool] = bool,
) -> Data:
    """`others` are the remaining array arguments, which have a say in the mode.

    A list of moments is a set of folds if the caller `takes_folds`, and is otherwise added up.

    For n rows, `wide_side(n)` is the side of the largest matrix that the caller's route for wide
    data builds. Data with more columns than that takes this route, if its rows `suits_wide`.
    """
    fit_intercept = checks.one_of("fit_intercept", fit_intercept, (True, False))
    if cv is None and validation is None and takes_folds and lists_folds(X):
        cv = X
    if validation is not None and cv is not None:
        raise ValueError("validation and cv are both given. Pass one of them.")
    if isinstance(X, Iterator):
        raise TypeError("X is an iterator. Pass rows, or the sum of each chunk's jaxreg.moments.")
    if lists_folds(validation):
        validation = sum(validation)
    if isinstance(validation, Moments) and not holds_moments(X):
        X, y, sample_weight = read_moments(X, y, sample_weight), None, None
    if holds_moments(X):
        _refuse_what_needs_rows(y, sample_weight, cv)
        return _from_moments(X, validation, cv, others, many_targets, fit_intercept)
    if holds_moments(cv):
        raise TypeError("cv holds moments, and X rows. Pass the list of moments as X, with no y.")
    names, X = checks.column_names(X), checks.matrix("X", X, check_values=False)
    rows = _read_rows(_LABELS, X, y, sample_weight, many_targets)
    n, d = X.shape
    if validation is not None:
        validation = _read_validation(validation, names, rows, many_targets)
    folds = None if cv is None else make_folds(cv, rows.y)
    counted = rows.weight > 0 if isinstance(rows.weight, np.ndarray) else np.ones(n, bool)
    fewest_rows = int(counted.sum()) if folds is None else _fewest_rows(folds, counted)
    is_suited = suits_wide([rows, validation] if validation else [rows])
    side = wide_side(max(fewest_rows, n // 2)) if wide_side and is_suited else d
    _refuse_too_large(n, d, side, 1 if folds is None else len(folds.test))
    if side < d:
        rows = rows._replace(X=sparse.dense("X", X, "having so many more columns than rows"))
    if side < d and folds is not None:
        folds = folds.with_training(n)

    mode = Mode.of((rows.X, rows.y), rows.weight, validation, others)
    rows, validation, origin = _in_mode(mode, rows, validation, fit_intercept)
    return Data(rows, validation, folds, origin, names, mode, fit_intercept, fewest_rows, side < d)


def read_moments(X: Any, y: Any, sample_weight: Any) -> Moments:
    """A chunk may have no rows, or no weight."""
    names, X = checks.column_names(X), checks.matrix("X", X, check_values=False)
    targets, y, weight = checks.column_names(y), checks.real_array("y", y), sample_weight
    if not X.shape[0] and y.shape[:1] == (0,):
        xp = namespace(X, y)
        X, y = (xp.zeros((1, *a.shape[1:]), a.dtype) for a in (X, y))
        weight = np.zeros(1)
    weight = checks.weights("sample_weight", weight, X.shape[0], may_be_zero=True)
    rows = _read_rows(_LABELS, X, y, None, many_targets=True)._replace(weight=weight)
    _refuse_too_large(X.shape[0], rows.d, rows.d, 1)
    rows, _, origin = _in_mode(Mode.of((X, rows.y), weight), rows, None, True)
    found = _moments(rows) if origin is None else _moments_about(rows, origin)
    if not has_jax(found) and not np.isfinite(found.centred.squares).all():
        checks.finite("X", X)
    return dataclasses.replace(found, columns=names, targets=targets)


_moments = numpy_or_jit(moments)


@numpy_or_jit
def _moments_about(rows: Rows, origin: list[Array]) -> Moments:
    def restored(mean: Mean, origin: Array) -> Mean:
        anchor = jax.lax.optimization_barrier(origin + mean.anchor)
        return Mean(anchor, mean.about(jax.lax.optimization_barrier(anchor - origin)).remainder)

    found = moments(rows)
    x_mean, y_mean = restored(found.x_mean, origin[0]), restored(found.y_mean, origin[1])
    return dataclasses.replace(found, x_mean=x_mean, y_mean=y_mean)


def holds_moments(value: Any) -> bool:
    is_list = type(value) in (list, tuple) and len(value) > 0
    return isinstance(value[0] if is_list else value, Moments)


def names_of(X: Any) -> checks.Names:
    if not holds_moments(X):
        return checks.column_names(X)
    return next(
        (part.columns for part in ([X] if isinstance(X, Moments) else X) if part.columns), None
    )


def lists_folds(X: Any) -> bool:
    return holds_moments(X) and not isinstance(X, Moments)


def _refuse_what_needs_rows(y: Any, sample_weight: Any, cv: Any) -> None:
    if y is not None:
        raise TypeError(
            "y is given, but X is moments, which hold their y. Pass the other arguments by "
            "keyword, as in ridge(moments, lam=1.0)."
        )
    if sample_weight is not None:
        raise TypeError("sample_weight needs the rows. Pass it to jaxreg.moments instead.")
    if cv is not None and not holds_moments(cv):
        raise TypeError(
            "cv needs the rows, and X is moments. Pass a list of moments as X, one for each fold, "
            "or pass validation."
        )


def _from_moments(
    X: Any, validation: Any, cv: Any, others: Any, many_targets: bool, fit_intercept: bool
) -> Data:
    """`cv` is X itself, where that lists the folds."""
    parts, names = _read_parts("X", X, many_targets)
    whole, folds = functools.reduce(operator.add, parts), None
    counts = np.array([part.count for part in parts]) if not has_jax(parts) else None
    if cv is not None:
        if cv is not X:
            raise TypeError("cv holds moments. Pass their list as X, and leave cv out.")
        if len(parts) < 2:
            raise ValueError("X lists the moments of one fold. Pass at least 2, or the one alone.")
        if counts is not None and not counts.all():
            raise ValueError(f"X has no weight in fold {counts.argmin()}. Drop that fold.")
        folds = stacked(parts)
    if counts is not None and not counts.any():
        raise ValueError("X is the moments of no rows, or of no weight. Add some that count.")
    _refuse_too_large(0, whole.d, whole.d, 1 if folds is None else len(parts))
    if validation is not None and not isinstance(validation, Moments):
        validation = _read_validation(validation, names, whole, many_targets)
        if has_jax(whole, validation) and any(map(_loses_digits, validation[:2])):
            validation = read_moments(*validation)
    if isinstance(validation, Moments):
        check_targets("X and validation", [*([X] if isinstance(X, Moments) else X), validation])
        validation = _read_held_out_moments(validation, names, whole, many_targets)
    mode = Mode.of((whole.weight,), validation, others)
    if isinstance(validation, Rows) and has_jax(validation):
        whole, validation = whole.astype(mode.dtype), mode.cast(validation)
    elif has_jax(whole, validation):
        whole, validation = (part and part.astype(mode.dtype) for part in (whole, validation))
    # Counts on a device are left to the kernel, as those of traced weights are.
    fewest = whole.d + 2 if counts is None else counts.sum() - (folds is not None) * counts.max()
    return Data(whole, validation, folds, None, names, mode, fit_intercept, int(fewest), False)


def _read_parts(label: str, value: Any, many_targets: bool) -> tuple[list[Moments], checks.Names]:
    parts = [value] if isinstance(value, Moments) else list(value)
    if not all(isinstance(part, Moments) and not part.weight.ndim for part in parts):
        raise TypeError(
            f"{label} must hold only the moments of single data sets. Use jax.vmap for a batch."
        )
    parts, names = alike(f"The moments in {label}", parts)
    if many_targets or not parts[0].target_shape:
        return parts, names
    if parts[0].target_shape != (1,):
        raise ValueError(f"{label} holds several targets. Pass the moments of one.")
    return [part.first_target() for part in parts], names


def _read_held_out_moments(
    value: Moments, names: checks.Names, like: Moments, many_targets: bool
) -> Moments:
    (part,), own_names = _read_parts("validation", value, many_targets)
    if (order := checks.column_order("validation", own_names, names)) is not None:
        part = part.on(np.array(order))
    if (part.d, part.target_shape) != (like.d, like.target_shape):
        raise ValueError(
            f"validation has {part.d} columns and targets of shape {part.target_shape}, and the "
            f"training data {like.d} and {like.target_shape}. Pass the same columns and targets."
        )
    return part


def _in_mode(
    mode: Mode, rows: Rows, validation: Rows | None, may_shift: bool
) -> tuple[Rows, Rows | None, list[Array] | None]:
    """In JAX's dtype if any of it is a JAX array. Also the origin taken off to keep its digits."""
    if not has_jax(rows, validation):
        return rows, validation, None
    if sparse.is_sparse(rows.X):
        raise TypeError("X is sparse, and other data is a JAX array. Pass all of it as NumPy.")
    checks.finite("X", rows.X)
    origin = None
    if may_shift and any(map(_loses_digits, (rows.X, rows.y))):
        row = (rows.weight > 0).argmax() if isinstance(rows.weight, np.ndarray) else 0
        origin = mode.cast([_origin(a, row) for a in (rows.X, rows.y)])
        rows, validation = _about(origin, rows), validation and _about(origin, validation)
    rows, validation = mode.cast((rows, validation))
    return rows, validation, origin


def _read_rows(labels: tuple[str, ...], X: Array, y: Any, weight: Any, many_targets: bool) -> Rows:
    if 0 in X.shape:
        raise ValueError(f"{labels[0]} has shape {X.shape}. Pass at least one row and one column.")
    y = checks.targets(labels[1], y, X.shape[0], many_targets)
    return Rows(X, y, checks.weights(labels[2], weight, X.shape[0]))


def _read_validation(validation: Any, names: checks.Names, like: Any, many_targets: bool) -> Rows:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be a tuple. Pass (X, y), (X, y, weights) or moments.")
    X, y, weight = (*validation, None)[:3]
    labels = "validation X", "validation y", "validation weights"
    X = sparse.dense(labels[0], checks.matrix(labels[0], X, names, like.d), "scoring")
    rows = _read_rows(labels, X, y, weight, many_targets)
    if rows.target_shape != like.target_shape:
        raise ValueError(
            f"validation y has shape {rows.y.shape}, and each row of y has {like.target_shape}. "
            "Pass the same targets."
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
    return row_at(array, row) if _loses_digits(array) else np.zeros(array.shape[1:])


def _about(origin: list[Array], rows: Rows) -> Rows:
    return Rows(minus(rows.X, origin[0]), minus(rows.y, origin[1]), rows.weight)
