"""Turn what users pass into clean arrays and options, or say what is wrong with it.

Values are checked only where they are on the host. Those on a device are left to `Status`.
"""

import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax
from jaxreg._core.inputs import frames, sparse
from jaxreg._core.inputs.frames import Names


def required(name: str, value: Any) -> Any:
    """An argument that has a default only so that the y before it can have one."""
    if value is None:
        raise TypeError(f"{name} is missing. Pass it after X and y, or as {name}= after moments.")
    return value


def real_array(name: str, value: Any) -> Array:
    """A JAX array as it is, and anything else as NumPy float64."""
    if type(value) in (float, np.float64) or (type(value) is np.ndarray and value.dtype == float):
        return np.asarray(value).view()
    if value is None:
        raise TypeError(f"{name} is None. Pass numbers.")
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, which only X may be. Pass {name}.toarray().")
    if np.ma.is_masked(value):
        raise ValueError(
            f"{name} has a masked entry{_place(np.ma.getmask(value))}. Drop or impute it."
        )
    if isinstance(value, list | tuple) and has_jax(value):
        value = jnp.asarray(value)
    value = frames.values(name, value)
    try:
        array = value if isinstance(value, jax.Array) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths. Make them equal.") from error
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Pass real numbers, such as its two parts.")
    if isinstance(array, jax.Array):
        return array
    _refuse_non_numbers(name, array)
    return array.astype(np.float64, copy=False).view()


def _refuse_non_numbers(name: str, array: np.ndarray) -> None:
    if array.dtype.kind in "USTmM":
        cause = "dates or times" if array.dtype.kind in "mM" else "text"
    elif array.dtype.kind == "O":
        is_number = np.vectorize(lambda v: isinstance(v, numbers.Number | np.bool_), otypes=[bool])
        others = ~is_number(array)
        if not others.any():
            return
        cause = f"{array[others][0]!r}{_place(others)}"
    else:
        return
    raise frames.not_numbers(name, cause)


def _place(bad: np.ndarray) -> str:
    first = np.argwhere(bad)[0]
    parts = [f"{axis} {i}" for axis, i in zip(("row", "column"), first, strict=False)]
    return " at " + ", ".join(parts) if parts else ""


def finite(name: str, array: Array) -> Array:
    if sparse.is_sparse(array):
        sparse.check_finite(name, array)
    elif not has_jax(array) and not np.isfinite(array).all():
        bad = ~np.isfinite(array)
        raise ValueError(f"{name} holds {array[bad][0]}{_place(bad)}. Drop or impute it.")
    return array


class Named(NamedTuple):
    """An array that was a frame."""

    X: Any
    names: Names


def column_names(X: Any) -> Names:
    return X.names if isinstance(X, Named) else frames.column_names(X)


def column_order(name: str, given: Names, names: Names, exactly: bool = False) -> list[int] | None:
    """Where each of `names` is among those `given`, or None if nothing needs to move."""
    if names is None or given is None or given == names:
        return None
    place = {column: j for j, column in enumerate(given)}
    if exactly and (odd := [c for c in (*names, *given) if c not in place or c not in names]):
        raise ValueError(f"{name} do not all have the columns {odd}. Give each the same columns.")
    if missing := [column for column in names if column not in place]:
        raise ValueError(f"{name} lacks the training columns {missing}. Add them.")
    if len(set(names)) < len(names) or len(place) < len(given):
        raise ValueError(
            f"{name} cannot be matched by name, as columns share a name. "
            "Keep the training order, or rename them."
        )
    return [place[column] for column in names]


def matrix(
    name: str, X: Any, names: Names = None, columns: int | None = None, check_values: bool = True
) -> Array:
    """A table of features. `names` and `columns` describe the training table that it must match."""
    if (order := column_order(name, column_names(X), names)) is not None:
        X = frames.columns_at(X, order)
    X = X.X if isinstance(X, Named) else X
    X = sparse.read_sparse(name, X) if sparse.is_sparse(X) else real_array(name, X)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have shape (rows, columns), not {X.shape}. Use reshape(-1, 1) for one "
            "column, reshape(1, -1) for one row, and jax.vmap for a batch."
        )
    if columns is not None and X.shape[1] != columns:
        raise ValueError(
            f"{name} has {X.shape[1]} columns, but the training data has {columns}. "
            "Pass the same columns."
        )
    return finite(name, X) if check_values else X


def targets(name: str, value: Any, rows: int, many: bool) -> Array:
    array = real_array(name, value)
    if many and array.ndim == 2 and array.size and len(array) == rows:
        return finite(name, array)
    if many and array.shape != (rows,):
        raise ValueError(
            f"{name} has shape {array.shape}, but there are {rows} rows. "
            f"Pass shape ({rows},) for one target, or ({rows}, targets)."
        )
    return per_row(name, array[:, 0] if array.shape == (rows, 1) else array, rows)


def per_row(name: str, value: Any, rows: int) -> Array:
    array = real_array(name, value)
    if array.shape != (rows,):
        hint = " Flatten a single column, and use jax.vmap for several." * (array.ndim > 1)
        raise ValueError(
            f"{name} has shape {array.shape}, but there are {rows} rows. "
            f"Pass one value per row, of shape ({rows},).{hint}"
        )
    return finite(name, array)


def weights(name: str, value: Any, rows: int, may_be_zero: bool = False) -> Array | None:
    if value is None:
        return None
    array = per_row(name, value, rows)
    if not has_jax(array):
        if (array < 0).any():
            raise ValueError(f"{name} is negative{_place(array < 0)}. Pass weights of at least 0.")
        if not (may_be_zero or array.any()):
            raise ValueError(f"{name} is all zero. Give some row a positive weight.")
    return array


def nonnegative(name: str, value: Any) -> Array:
    array = real_array(name, value)
    if not has_jax(array) and not (array >= 0).all():
        bad = ~(array >= 0)
        what = (
            f"holds {array[bad][0]} at {np.argwhere(bad)[0].tolist()}"
            if bad.ndim
            else f"is {array}"
        )
        raise ValueError(f"{name} {what}. Pass a number of at least 0.")
    return array


def one_nonnegative(name: str, value: Any) -> Array:
    array = nonnegative(name, value)
    if array.ndim:
        raise ValueError(
            f"{name} must be one number, not of shape {array.shape}. Use jax.vmap for several."
        )
    return array


def share(name: str, array: Array) -> Array:
    if not has_jax(array) and (array > 1).any():
        raise ValueError(f"{name} is {array}. Pass a number from 0 to 1.")
    return array


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def static(name: str, value: Any) -> Any:
    if not isinstance(value, int | float | str) and is_traced(value):
        raise TypeError(
            f"{name} is traced, but must be static. Close over it, or name it in static_argnames."
        )
    return value


def whole_number(name: str, value: Any) -> int:
    static(name, value)
    if (array := np.asarray(value)).ndim or array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be a whole number, not {value!r}. Pass an int.")
    if value < 0:
        raise ValueError(f"{name} is {value}. Pass a whole number of at least 0.")
    return int(value)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    is_one = isinstance(value, bool | str) or not np.ndim(static(name, value))
    if not is_one or value not in choices:
        raise ValueError(f"{name} is {value!r}. Pass one of {choices}.")
    return choices[choices.index(value)]
