"""Reading the options that list columns, and `groups`, which labels them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxreg._core.inputs import checks
from jaxreg._core.inputs.frames import by_name

_MOST_NAMES = 30  # in an error message


def as_list(name: str, value: Any) -> list[Any]:
    """Of plain Python values. One name or number stands for a list of it."""
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        return np.atleast_1d(checks.static(name, value)).tolist()
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    items = checks.static(name, list(value) if several else [value])
    return [item.tolist() if isinstance(item, np.generic | jax.Array) else item for item in items]


def read_groups(
    groups: Any, d: int, names: checks.Names
) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    """The number of each column's group, and the labels, in the order of their first columns."""
    if isinstance(groups, Mapping):
        return _from_mapping(groups, d, names)
    labels = as_list("groups", by_name(groups, names))
    if len(labels) != d or isinstance(groups, set):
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
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels]), tuple(numbers)


def _from_mapping(
    groups: Mapping[Hashable, Any], d: int, names: checks.Names
) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    """From each label to its columns. Any other column stands alone, under its own name."""
    first, labels = np.full(d, -1), list(names or (f"x{j}" for j in range(d)))
    for label, columns in groups.items():
        places = positions(f"groups[{label!r}]", columns, d, names)
        if not places or (first[places] >= 0).any():
            raise ValueError(
                f"groups[{label!r}] is empty, or shares a column with another group. "
                "Map each label to a list of its own columns."
            )
        first[places], labels[min(places)] = min(places), label
    starts, numbers = np.unique(np.where(first < 0, np.arange(d), first), return_inverse=True)
    return numbers, tuple(labels[j] for j in starts)


def positions(name: str, value: Any, d: int, names: checks.Names) -> list[int]:
    if value is None:
        return []
    value = by_name(value, names)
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
    places = []
    for item in items:
        if by_index and type(item) is int and -d <= item < d:
            places.append(item % d)
        elif matches := [j for j, label in enumerate(names) if label == item]:
            places += matches
        else:
            listed = ", ".join(map(repr, names[:_MOST_NAMES])) + ", ..." * (d > _MOST_NAMES)
            raise ValueError(
                f"{name} holds {item!r}, which is no column of X. "
                f"Pass {f'indices from 0 to {d - 1}, or ' * by_index}names from {listed}."
            )
    return places
