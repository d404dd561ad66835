"""Reading `include`, `exclude` and `groups` as an order of the columns, cut into units."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._core import checks
from jaxreg._core.groups import as_list, by_name, read_groups
from jaxreg._selection.units import Units

_MOST_NAMES = 30  # in an error message


class Layout(NamedTuple):
    columns: np.ndarray  # those that are not excluded, in the order that `units` describes
    units: Units
    included: int  # what the fixed columns count toward a size


def read_layout(d: int, names: checks.Names, include: Any, exclude: Any, groups: Any) -> Layout:
    include, exclude = by_name(include, names), by_name(exclude, names)
    group = np.arange(d) if groups is None else read_groups(groups, d, names)[0]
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


def _positions(name: str, value: Any, d: int, names: checks.Names) -> list[int]:
    if value is None:
        return []
    items = [value] if isinstance(value, tuple) and value in (names or ()) else as_list(name, value)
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
