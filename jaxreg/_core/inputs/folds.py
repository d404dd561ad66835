"""Every form of `cv=`, as tables of row indices."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax
from jaxreg._core.inputs import checks

PADDING = -1
_FORMS = "Pass a number of folds, one label per row, a splitter, or (train, test) index pairs."


class Folds(NamedTuple):
    """One table row per fold, padded to equal length."""

    test: Array
    train: Array | None  # None where each fold trains on all the other folds

    def sizes(self, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of the rows marked in `counted` each fold trains on, and tests on."""

        def count(table: np.ndarray) -> np.ndarray:
            return (counted[table] & (table != PADDING)).sum(1)

        test = count(self.test)
        return counted.sum() - test if self.train is None else count(self.train), test

    def outside_test(self, n: int) -> Array:
        """For one fold, a mask of the n rows. Padding marks a spare place after them."""
        if has_jax(self.test):
            return jnp.ones(n + 1, bool).at[self.test].set(False)[:n]
        return ~np.isin(np.arange(n), self.test)

    def with_training(self, n: int) -> "Folds":
        """With the training rows listed."""
        if self.train is not None:
            return self
        return Folds(self.test, _table([np.setdiff1d(np.arange(n), test) for test in self.test]))


def make_folds(cv: Any, y: Array) -> Folds:
    n = len(y)
    if isinstance(cv, str | bytes):
        raise TypeError(f"cv is {cv!r}. {_FORMS}")
    if hasattr(cv, "split"):
        cv = _split(cv, y)
    if isinstance(cv, Iterable) and not hasattr(cv, "shape"):
        cv = list(cv)
    checks.static("cv", cv)
    if isinstance(cv, list) and (not cv or isinstance(cv[0], tuple | list)):
        return _from_pairs(cv, n)
    return _from_labels(np.asarray(cv), n) if np.ndim(cv) else _contiguous(cv, n)


def _split(splitter: Any, y: Array) -> list[Any]:
    try:
        return list(splitter.split(np.zeros((len(y), 1)), None if has_jax(y) else y))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"cv could not split the rows: {error} "
            "Call it yourself, and pass the result: cv=splitter.split(X, y, groups)."
        ) from error


def _contiguous(cv: Any, n: int) -> Folds:
    count = checks.whole_number("cv", cv)
    if not 2 <= count <= n:
        raise ValueError(f"cv is {count}, with {n} rows. Use from 2 folds to one per row.")
    return Folds(_table(np.array_split(np.arange(n), count)), None)


def _from_labels(labels: np.ndarray, n: int) -> Folds:
    if labels.shape != (n,):
        raise ValueError(f"cv has shape {labels.shape}, but there are {n} rows. {_FORMS}")
    try:
        distinct, counts = np.unique(labels, return_counts=True)
    except TypeError as error:
        raise ValueError("cv has missing or mixed labels. Label every row alike.") from error
    if (distinct != distinct).any():
        raise ValueError("cv has missing labels. Give every row a fold.")
    if len(distinct) < 2:
        raise ValueError("cv gives every row the same label. Use at least 2 folds.")
    return Folds(_table(np.split(np.argsort(labels, kind="stable"), counts.cumsum()[:-1])), None)


def _from_pairs(pairs: list[Any], n: int) -> Folds:
    if not pairs:
        raise ValueError(f"cv has no folds; a generator can be read only once. {_FORMS}")
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"cv has an item that is not a (train, test) pair. {_FORMS}")
    trains, tests = ([_indices(part, n) for part in side] for side in zip(*pairs, strict=True))

    def cover_once(*parts: np.ndarray) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=n) == 1).all())

    is_partition = cover_once(*tests) and all(map(cover_once, trains, tests))
    return Folds(_table(tests), None if is_partition else _table(trains))


def _indices(part: Any, n: int) -> np.ndarray:
    part = np.asarray(part)
    if part.dtype == bool and part.shape == (n,):
        part = np.flatnonzero(part)
    if not part.size:
        raise ValueError("cv has a fold with no training rows or no test rows. Drop that fold.")
    if part.ndim != 1 or part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= n:
        raise ValueError(f"cv has a fold that does not list rows. Use indices from 0 to {n - 1}.")
    return part.astype(np.intp)


def _table(parts: list[np.ndarray]) -> np.ndarray:
    table = np.full((len(parts), max(map(len, parts))), PADDING, np.int32)
    for row, part in zip(table, parts, strict=True):
        row[: len(part)] = part
    return table
