"""Reading `include`, `exclude` and `groups` as an order of the columns, cut into units."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._core.inputs import checks
from jaxreg._core.inputs.groups import positions, read_groups
from jaxreg._selection.units import Units


class Layout(NamedTuple):
    columns: np.ndarray  # those that are not excluded, in the order that `units` describes
    units: Units
    included: int  # what the fixed columns count toward a size


def read_layout(d: int, names: checks.Names, include: Any, exclude: Any, groups: Any) -> Layout:
    if include is None and exclude is None and groups is None:
        return Layout(np.arange(d, dtype=np.int32), Units(0, (1,) * d), 0)
    group = np.arange(d) if groups is None else read_groups(groups, d, names)[0]
    fixed, banned = (
        np.isin(group, group[positions(name, value, d, names)])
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
