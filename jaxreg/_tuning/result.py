"""What `tune` returns."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax

from jaxreg._core import tables
from jaxreg._core.backend.arrays import Array
from jaxreg._core.results import Fit, Result
from jaxreg._core.status import Converging


class History(NamedTuple):
    """By step, from the best of the grid on. JAX results hold NaN after the last step.

    Attributes:
        lams: The penalties tried, each shaped as `Tuned.group_lams`.
        losses: Their losses, with NaN where a fit failed.
    """

    lams: Array
    losses: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tuned(Result, Converging):
    """The penalties of least held-out loss among those that `tune` tried.

    Attributes:
        lam: In the form that the fits and `validation_loss` take, `penalty_factor` included.
        loss: The held-out mean squared error at `lam`, by target with `per_target`.
        fit: The `Fit` at `lam`.
        history: A `History` of `lams` and `losses`.
        n_steps: The steps taken after the start.
        group_lams: The numbers that were tuned: one, with a leading axis of targets if
            `per_target`, and a last axis of groups if there are `groups`.
        groups: The labels along that last axis, in the order of their first columns.
        scored_by: "cross-validation", "leave-one-out" or "validation".
        status: A `Status`, or with several targets an integer for each.
        columns: The names of all columns, if X was a frame.
    """

    lam: Array
    loss: Array
    fit: Fit
    history: History
    n_steps: Array
    group_lams: Array
    scored_by: str = dataclasses.field(metadata={"static": True})
    groups: tuple[Hashable, ...] | None = dataclasses.field(default=None, metadata={"static": True})

    def predict(self, X: Any) -> Array:
        return self.fit.predict(X)

    _lines = tables.of_tuned
