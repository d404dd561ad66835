"""Frames and series of any library that narwhals knows.

pandas takes shortcuts, as its names may repeat and narwhals would read its columns one by one.
"""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

Names: TypeAlias = tuple[Hashable, ...] | None


def _wrapped(value: Any) -> Any:
    """None for anything else."""
    if not (hasattr(value, "to_numpy") or hasattr(value, "column_names")):
        return None
    import narwhals.stable.v2 as nw  # late, as it would add a tenth to the time of importing

    wrapped = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc")


def column_names(X: Any) -> Names:
    if _is_pandas(X):
        return tuple(X.columns.tolist()) if X.ndim > 1 else None
    frame = _wrapped(X)
    return tuple(frame.columns) if hasattr(frame, "columns") else None


def columns_at(X: Any, places: list[int]) -> Any:
    return X.iloc[:, places] if _is_pandas(X) else _wrapped(X)[:, places].to_native()


def by_name(value: Any, names: Names) -> Any:
    """A series whose index is the columns' names, in the order of the columns."""
    if not (names and _is_pandas(value) and value.ndim == 1 and value.index.is_unique):
        return value
    labels, is_default = set(value.index), list(value.index) == list(range(len(value)))
    if labels == set(names):
        return value.loc[list(names)]
    if labels & set(names) and not is_default and len(labels) == len(names):
        raise ValueError(
            f"A series is indexed by the columns of X, but for {list(labels - set(names))}. "
            "Correct those labels, or pass its to_numpy() to go by position."
        )
    return value


def values(name: str, value: Any) -> Any:
    """Of a frame or series as an array, with NaN for what is missing. Anything else as it is."""
    if hasattr(value, "collect"):
        raise TypeError(f"{name} is lazy. Pass {name}.collect(), or its batches to jaxreg.moments.")
    if _is_pandas(value):
        dtypes = set(value.dtypes.tolist()) if value.ndim > 1 else {value.dtype}
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return value.to_numpy(np.float64)
        if not len(value) or all(dtype.kind in "biuf" for dtype in dtypes):
            return value.to_numpy(np.float64, na_value=np.nan)
        value = value.set_axis(_distinct(value.columns), axis=1) if value.ndim > 1 else value
    if (frame := _wrapped(value)) is None:
        return value
    import narwhals.stable.v2 as nw

    is_series = isinstance(frame, nw.Series)
    for column, dtype in {frame.name: frame.dtype}.items() if is_series else frame.schema.items():
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            kind = "categorical values" if dtype in (nw.Categorical, nw.Enum) else "text"
            kind = (
                "dates or times" if dtype.is_temporal() else "lists" if dtype.is_nested() else kind
            )
            raise not_numbers(name, kind + f" in column {column!r}" * (not is_series))
    if is_series or nw.Object in (dtypes := frame.schema.dtypes()) or nw.Unknown in dtypes:
        return frame.to_numpy()
    return frame.select(nw.all().cast(nw.Float64)).to_numpy()


def _distinct(names: Any) -> Any:
    return names if names.is_unique else range(len(names))


def not_numbers(name: str, cause: str) -> TypeError:
    return TypeError(
        f"{name} must be numeric, but holds {cause}. Encode categories as 0/1 dummy columns, "
        "which groups= keeps together in a search. Convert dates to numbers, and drop or impute "
        "what is missing."
    )
