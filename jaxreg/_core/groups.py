"""Reading the options that list columns, and `groups`, which labels them."""

from collections.abc import Hashable, Iterable
from typing import Any

import jax
import numpy as np

from jaxreg._core import checks


def by_name(value: Any, names: checks.Names) -> Any:
    """A series whose index is the columns' names, in the order of the columns."""
    if (
        names
        and hasattr(value, "iloc")
        and value.index.is_unique
        and set(value.index) == set(names)
    ):
        return value.loc[list(names)]
    return value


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
    groups = by_name(groups, names)
    labels = as_list("groups", groups)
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
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels]), tuple(numbers)
