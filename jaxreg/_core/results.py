"""Results: immutable pytrees that print readably, pickle, and stack under `vmap`."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core import tables
from jaxreg._core.backend.arrays import Array, dot, minus, namespace
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.display import Line, as_html, as_text
from jaxreg._core.inputs import checks, sparse
from jaxreg._core.modes import Mode
from jaxreg._core.status import Converging, Status

_STATIC = {"static": True}


class Anchor(NamedTuple):
    """A point near the data, and the prediction there.

    Predictions start from it, as the intercept of data with a large offset keeps too few digits.
    """

    x: Array
    prediction: Array


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    status: Any
    anchor: Anchor
    columns: checks.Names = dataclasses.field(default=None, kw_only=True, metadata=_STATIC)

    def __repr__(self) -> str:
        if lines := self._summary():
            return as_text(lines)
        shown = {name: a for name, a in vars(self).items() if not name.startswith("anchor")}
        fields = (f"{name}={_outline(a)}" for name, a in shown.items())
        return f"{type(self).__name__}({', '.join(fields)})"

    def _repr_html_(self) -> str | None:
        return as_html(lines) if (lines := self._summary()) else None

    def _summary(self) -> list[Line]:
        """Empty for a batch, and where the leaves are not values."""
        is_array = isinstance(self.status, int | np.generic | np.ndarray | jax.Array)
        concrete = is_array and not checks.is_traced(self)
        if not concrete or np.ndim(self.anchor.x) > 1 or np.asarray(self.status).dtype.kind != "i":
            return []
        status = Status(int(np.max(self.status)))
        title, *lines = jax.device_get(self)._lines()
        return [title, *[f"{status.name}: {status.message}"] * bool(status), *lines]

    def _lines(self) -> list[Line]:
        raise NotImplementedError

    @on_any_mesh
    def _predict(self, X: Any, coef: Array) -> Array:
        d = coef.shape[-1]
        X, (x, level) = checks.matrix("X", X, self.columns, d), self.anchor
        if x.ndim > 1:  # a batch of results
            return jax.vmap(lambda r, coef: r._predict(X, coef), out_axes=1)(self, coef)
        if sparse.is_sparse(X):
            checks.static("A result that predicts sparse X", coef)
            return sparse.product_about(X, np.asarray(x), np.asarray(coef)) + level
        mode = Mode.of((X, coef))
        X, coef, level = mode.cast((minus(X, mode.cast(x)), coef, level))
        return dot(X, coef.reshape(-1, d).T).reshape(len(X), *coef.shape[:-1]) + level

    def _names(self, mask: Array) -> tuple[Hashable, ...]:
        if mask.ndim != 1:
            raise ValueError(
                "names needs one result, not a batch. "
                "Pick one with jax.tree.map(lambda a: a[i], result)."
            )
        return tuple(self.columns[j] if self.columns else f"x{j}" for j in np.flatnonzero(mask))


def _outline(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else repr(value)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit(Result, Converging):
    """A penalised fit. With several targets, each array has a leading axis for them.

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

    def predict(self, X: Any) -> Array:
        """`X @ coef + intercept`. The columns of a frame are matched by name."""
        return self._predict(X, self.coef)

    _lines = tables.of_fit


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Path(Result, Converging):
    """Penalised fits, one for each of `lams`.

    Attributes:
        lams: The penalties, in the order given.
        coefs: Of shape (lams, columns), or (lams, targets, columns). Several values of `relax` add
            a leading axis.
        intercepts: Shaped as `coefs` without its last axis, as are `gaps` and `status`.
        gaps: As `Fit.gap`. With `relax`, those of the LASSO fits.
        has_relax_axis: Whether `relax` was a list.
        status: The `Status` of each fit, as integers.
        columns: The names of all columns, if X was a frame.
    """

    lams: Array
    coefs: Array
    intercepts: Array
    gaps: Array
    has_relax_axis: bool = dataclasses.field(default=False, metadata=_STATIC)

    def predict(self, X: Any) -> Array:
        """A prediction for each row, along the first axis, from each fit."""
        return self._predict(X, self.coefs)

    _lines = tables.of_path


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CrossValidated(Result):
    """Held-out scores along a grid of penalties, and the fit at the best. Scores have no gradient.

    Attributes:
        lams: The penalties, in the order given.
        scores: The mean squared error of each, or inf where a fit was ruined. With `per_target`, of
            shape (lams, targets).
        fold_scores: The scores of each fold, along a leading axis. None with `validation`, and for
            leave-one-out with `per_target`. Leave-one-out gives NaN for a row of weight 0.
        score_se: The standard error of `scores`: over the folds, or over the validation rows.
        lam: The penalty of least score, ties going to the largest. With `per_target`, of shape
            (targets, 1), as is `lam_1se`.
        lam_1se: The largest penalty within one standard error of the least score.
        fit: The `Fit` at `lam`.
        scored_by: "cross-validation", "leave-one-out" or "validation".
        status: A `Status`, or with several targets an integer for each.
        columns: The names of all columns, if X was a frame.
    """

    lams: Array
    scores: Array
    fold_scores: Array | None
    score_se: Array
    lam: Array
    lam_1se: Array
    fit: Fit
    scored_by: str = dataclasses.field(metadata=_STATIC)

    def predict(self, X: Any) -> Array:
        return self.fit.predict(X)

    _lines = tables.of_cross_validated


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The chosen model, and the best model of each size that a search looked at.

    Attributes:
        support: A boolean mask of the chosen columns.
        coef: One coefficient per column, 0 off the support.
        intercept: 0 without `fit_intercept`.
        score: The mean squared error that `scored_by` names.
        sizes: Ascending. `supports`, `coefs`, `intercepts`, `scores` and the next five attributes
            have one entry for each.
        criteria: The values of `criterion`, or None with held-out data.
        score_se: The standard errors of `scores`, or None without held-out data.
        optimal: Whether the subset is proven the best of its size. None for stepwise searches.
        top_supports: The `top` best candidates, of shape (sizes, top, d).
        top_scores: The errors that ranked them, with inf where there are no more.
        order: For stepwise searches, the column added or dropped at each step.
        scored_by: "training", "validation" or "cross-validation".
        ranked_by: The error that ranked the candidates of one size, named in the same way.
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
    score_se: Array | None = None
    optimal: Array | None = None
    top_supports: Array = None
    top_scores: Array = None
    order: Array | None = None
    anchor_predictions: Array = None  # by size
    ranked_by: str | None = dataclasses.field(default=None, metadata=_STATIC)
    criterion: str | None = dataclasses.field(default="bic", metadata=_STATIC)

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the chosen columns: a frame's own, or else "x0", "x1" and so on."""
        return self._names(self.support)

    @property
    def size(self) -> Array:
        """The size of the chosen model, in which a group counts once."""
        return self.sizes[..., 0] + (self.supports == self.support[..., None, :]).all(-1).argmax(-1)

    def predict(self, X: Any) -> Array:
        """Predict from all the columns, chosen or not. Those of a frame are matched by name."""
        return self._predict(X, self.coef)

    @on_any_mesh
    def at(self, size: Any) -> "Selection":
        """The same result, with the best model of `size` as the chosen one."""
        if not checks.is_traced(size):
            size = checks.whole_number("size", size)
            if not checks.is_traced(self.sizes):
                first, last = np.asarray(self.sizes).flat[0], np.asarray(self.sizes).flat[-1]
                if not first <= size <= last:
                    raise ValueError(
                        f"size is {size}, but the search covered {first} to {last}. "
                        "Pass one of those, or search again with another k or max_k."
                    )
        xp, here = namespace(self, size), self.sizes == size

        def pick(values: Array) -> Array:
            index = here.argmax(-1).reshape(here.shape[:-1] + (1,) * (values.ndim - here.ndim + 1))
            return xp.take_along_axis(values, index, here.ndim - 1).squeeze(here.ndim - 1)[()]

        score, support = pick(self.scores), pick(self.supports)
        missing = ~here.any(-1) | ~support.any(-1)
        cause = xp.where(missing, int(Status.NO_SUCH_SIZE), int(Status.ILL_CONDITIONED))
        status = xp.where(~here.any(-1) | (score == xp.inf), cause, self.status).astype(np.int32)
        if xp is np and not status.ndim and (status := Status(int(status))):
            raise ValueError(status.message)
        spoilt = xp.where(status == int(Status.OK), 1, xp.nan).astype(score.dtype)
        return dataclasses.replace(
            self,
            status=status,
            anchor=self.anchor._replace(prediction=pick(self.anchor_predictions)),
            support=support,
            coef=pick(self.coefs) * spoilt[..., None],
            intercept=pick(self.intercepts) * spoilt,
            score=score * spoilt,
        )

    _lines = tables.of_selection


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SubsetFits(Result):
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

    _lines = tables.of_subset_fits
