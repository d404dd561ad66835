"""Results: immutable pytrees that print readably, pickle, and stack under `vmap`."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core import checks
from jaxreg._core.arrays import Array, dot, minus
from jaxreg._core.modes import Mode
from jaxreg._core.status import Status

_MOST_LINES = 24
_MOST_NAMES = 12
_STATIC = {"static": True}


class Anchor(NamedTuple):
    """A point near the data, and the prediction there.

    Predictions start from it, as the intercept of data with a large offset keeps too few digits.
    """

    x: Array
    prediction: Array


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Result:
    status: Any
    anchor: Anchor
    columns: checks.Names = dataclasses.field(default=None, kw_only=True, metadata=_STATIC)

    def __repr__(self) -> str:
        concrete = isinstance(self.status, int | np.generic | np.ndarray | jax.Array) and not any(
            isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)
        )
        if not concrete or np.ndim(self.status) or np.asarray(self.status).dtype.kind != "i":
            fields = (f"{name}={_outline(a)}" for name, a in vars(self).items() if name != "anchor")
            return f"{type(self).__name__}({', '.join(fields)})"
        status = Status(int(self.status))
        title, *lines = jax.device_get(self)._lines()
        trouble = [f"{status.name}: {status.message}"] if status else []
        return "\n  ".join([title, *trouble, *lines])

    def _lines(self) -> list[str]:
        raise NotImplementedError

    def _predict(self, X: Any, coef: Array) -> Array:
        d = coef.shape[-1]
        X, (x, level) = checks.matrix("X", X, self.columns, d), self.anchor
        if x.ndim > 1:  # a batch of results
            return jax.vmap(lambda r, coef: r._predict(X, coef), out_axes=1)(self, coef)
        mode = Mode.of((X, coef))
        X, coef, level = mode.cast((minus(X, mode.cast(x)), coef, level))
        return dot(X, coef.T) + level

    def _names(self, mask: Array) -> tuple[Hashable, ...]:
        if mask.ndim != 1:
            raise ValueError(
                "names needs one result, not a batch. "
                "Pick one with jax.tree.map(lambda a: a[i], result)."
            )
        return tuple(self.columns[j] if self.columns else f"x{j}" for j in np.flatnonzero(mask))

    def _listed(self, mask: Array) -> str:
        names = self._names(mask)
        more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        return ", ".join(map(str, names[:_MOST_NAMES])) + more


def _outline(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else repr(value)


def _shortened(lines: list[str], around: int = 0) -> list[str]:
    start = max(0, min(around - _MOST_LINES // 2, len(lines) - _MOST_LINES))
    after = len(lines) - start - _MOST_LINES
    before = [f"... {start} more"] * (start > 0)
    return [*before, *lines[start : start + _MOST_LINES], *[f"... {after} more"] * (after > 0)]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit(_Result):
    """A ridge or LASSO fit.

    Attributes:
        coef: One coefficient per column, in the units of the data.
        intercept: 0 without `fit_intercept`.
        gap: The duality gap over the empty model's loss, which bounds how far the objective is
            from its minimum. 0 for ridge, which is solved directly.
        n_iter: Proximal steps plus exact steps. 0 for ridge.
        status: A `Status`.
        columns: The names of all columns, if X was a frame.
    """

    coef: Array
    intercept: Array
    gap: Array
    n_iter: Array

    @property
    def converged(self) -> Array:
        return self.status == int(Status.OK)

    def predict(self, X: Any) -> Array:
        """`X @ coef + intercept`. The columns of a frame are matched by name."""
        return self._predict(X, self.coef)

    def _lines(self) -> list[str]:
        used = self.coef != 0
        names = ["(intercept)", *map(str, self._names(used))]
        width, values = max(map(len, names)), [self.intercept, *self.coef[used]]
        table = [f"{name:{width}} {value: .6g}" for name, value in zip(names, values, strict=True)]
        effort = f", gap {self.gap:.1e} after {self.n_iter} iterations" if self.n_iter else ""
        return [
            f"Fit: {used.sum()} of {used.size} coefficients not zero{effort}",
            *_shortened(table),
        ]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Selection(_Result):
    """The chosen model, and the best model of each size that a search looked at.

    Attributes:
        support: A boolean mask of the chosen columns.
        coef: One coefficient per column, 0 off the support.
        intercept: 0 without `fit_intercept`.
        score: The mean squared error that `scored_by` names.
        sizes: Ascending. `supports`, `coefs`, `intercepts` and `scores` have one entry for each.
        criteria: The BIC of each size, or None with held-out data.
        scored_by: "training", "validation" or "cross-validation".
        status: A `Status`.
        columns: The names of all columns, if X was a frame.
    """

    support: Array
    coef: Array
    intercept: Array
    score: Array
    sizes: Array
    supports: Array
    coefs: Array
    intercepts: Array
    scores: Array
    criteria: Array | None
    scored_by: str = dataclasses.field(metadata=_STATIC)

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the chosen columns: a frame's own, or else "x0", "x1" and so on."""
        return self._names(self.support)

    def predict(self, X: Any) -> Array:
        """Predict from all the columns, chosen or not. Those of a frame are matched by name."""
        return self._predict(X, self.coef)

    def _lines(self) -> list[str]:
        chosen = self.sizes == self.support.sum()
        bic = [""] * len(chosen) if self.criteria is None else [f"{c:10.1f}" for c in self.criteria]
        table = [
            f"{'*' if chosen[i] else ' '}{size:4} {self.scores[i]:12.6g}{bic[i]}  "
            f"{self._listed(self.supports[i])}".rstrip()
            for i, size in enumerate(self.sizes)
        ]
        return [
            f"Selection: {self.support.sum()} of {self.support.size} columns, "
            f"{self.scored_by} MSE {self.score:.6g}",
            f" size {'MSE':>12}{'BIC'.rjust(10) if bic[0] else ''}  columns",
            *_shortened(table, around=int(chosen.argmax())),
        ]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SubsetFits(_Result):
    """Least-squares fits, one for each mask.

    Attributes:
        supports: The masks, of shape (masks, columns), as is `coefs`.
        intercepts: One per mask.
        scores: The mean squared errors that `scored_by` names.
        scored_by: "training", "validation" or "cross-validation".
        status: A `Status`.
        columns: The names of all columns, if X was a frame.
    """

    supports: Array
    coefs: Array
    intercepts: Array
    scores: Array
    scored_by: str = dataclasses.field(metadata=_STATIC)

    def predict(self, X: Any) -> Array:
        """Predictions of shape (rows, masks)."""
        return self._predict(X, self.coefs)

    def _lines(self) -> list[str]:
        shown = zip(self.scores[:_MOST_LINES], self.supports, strict=False)
        table = [f"{score:12.6g}  {self._listed(mask)}".rstrip() for score, mask in shown]
        rest = [f"... {len(self.scores) - len(table)} more"] * (len(self.scores) > len(table))
        title = f"SubsetFits: {len(self.scores)} subsets, {self.scored_by} MSE"
        return [title, f"{'MSE':>12}  columns", *table, *rest]
