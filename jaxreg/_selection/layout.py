"""Reading `include`, `exclude` and `groups` as an order of the columns, cut into units."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core import checks
from jaxreg._selection.units import Units

_MOST_NAMES = 30  # in an error message


class Layout(NamedTuple):
    columns: np.ndarray  # those that are not excluded, in the order that `units` describes
    units: Units
    included: int  # what the fixed columns count toward a size


def read_layout(d: int, names: checks.Names, include: Any, exclude: Any, groups: Any) -> Layout:
    include, exclude, groups = (_by_name(value, names) for value in (include, exclude, groups))
    group = np.arange(d) if groups is None else _group_numbers(groups, d)
    fixed, banned = (
        np.isin(group, group[_positions(name, value, d, names)])
        for name, value in [("include", include), ("exclude", exclude)]
    )
    if (fixed & banned).any():
        j = int((fixed & banned).argmax())
        raise ValueError(
            f"include and exclude both hold column {names[j] if names else j!r}"
            f"{', or its group' * (groups is not None)}. Take it out of one of them."
        )
    if banned.all():
        raise ValueError("exclude holds every column of X. Leave at least one.")
    free = np.flatnonzero(~fixed & ~banned)
    columns = np.append(np.flatnonzero(fixed), free[np.argsort(group[free], kind="stable")])
    widths = np.bincount(group[free])
    units = Units(int(fixed.sum()), tuple(widths[widths > 0].tolist()))
    return Layout(columns.astype(np.int32), units, len(set(group[fixed])))


def _by_name(value: Any, names: checks.Names) -> Any:
    """A series whose index is the columns' names, in the order of the columns."""
    if (
        names
        and hasattr(value, "iloc")
        and value.index.is_unique
        and set(value.index) == set(names)
    ):
        return value.loc[list(names)]
    return value


def _as_list(name: str, value: Any) -> list[Any]:
    """Of plain Python values. One name or number stands for a list of it."""
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        return np.atleast_1d(checks.static(name, value)).tolist()
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    items = checks.static(name, list(value) if several else [value])
    return [item.tolist() if isinstance(item, np.generic | jax.Array) else item for item in items]


def _group_numbers(groups: Any, d: int) -> np.ndarray:
    """In the order of each group's first column."""
    labels = _as_list("groups", groups)
    if len(labels) != d or isinstance(groups, dict | set):
        raise ValueError(
            f"groups must list one label for each of the {d} columns of X, but is a "
            f"{type(groups).__name__} of {len(labels)}. Give the columns of a group the same label."
        )
    numbers: dict[Hashable, int] = {}
    for j, label in enumerate(labels):
        # A missing value, whatever its type, is not plainly equal to itself.
        if label is None or not isinstance(label, Hashable) or (label == label) is not True:
            raise ValueError(
                f"groups has {label!r} for column {j}. Label every column with a number or a "
                "string, and give one that stands alone a label of its own."
            )
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def _positions(name: str, value: Any, d: int, names: checks.Names) -> list[int]:
    if value is None:
        return []
    items = (
        [value] if isinstance(value, tuple) and value in (names or ()) else _as_list(name, value)
    )
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != d:
            raise ValueError(
                f"{name} has {len(items)} booleans, but X has {d} columns. "
                "Pass one for each column, or else indices or names."
            )
        return np.flatnonzero(items).tolist()
    names = names or tuple(f"x{j}" for j in range(d))
    by_index = not any(isinstance(label, int | np.integer) for label in names)
    positions = []
    for item in items:
        if by_index and type(item) is int and -d <= item < d:
            positions.append(item % d)
        elif matches := [j for j, label in enumerate(names) if label == item]:
            positions += matches
        else:
            listed = ", ".join(map(repr, names[:_MOST_NAMES])) + ", ..." * (d > _MOST_NAMES)
            raise ValueError(
                f"{name} holds {item!r}, which is no column of X. "
                f"Pass {f'indices from 0 to {d - 1}, or ' * by_index}names from {listed}."
            )
    return positions
