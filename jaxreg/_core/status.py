"""What went wrong in a call, as an integer that can pass through `jit` and `vmap`."""

import enum
import functools

import numpy as np

from jaxreg._core.backend.arrays import Array, namespace


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


class Status(enum.IntEnum):
    """The outcome of a call. For a JAX result, `Status(int(result.status))` gives the member."""

    OK = 0
    NOT_CONVERGED = 1
    ILL_CONDITIONED = 2
    TOO_FEW_ROWS = 3
    BAD_LAM = 4
    BAD_MASKS = 5
    BAD_DATA = 6
    BAD_WEIGHTS = 7
    NO_SUCH_SIZE = 8
    TOO_MANY_FEATURES = 9
    UNDECIDED_ROW = 10
    BAD_LOSS = 11

    @property
    def message(self) -> str:
        """The cause and the way out."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "The call succeeded.",
    Status.NOT_CONVERGED: (
        "The solver ran out of steps before it reached its tolerance. Raise max_iter, or in tune "
        'max_steps. For the LASSO, "fista" and "ista" need many more steps than solver="auto".'
    ),
    Status.ILL_CONDITIONED: (
        "Columns of X are so nearly dependent that this precision cannot settle their "
        "coefficients. Drop or centre the redundant columns, raise lam, or lower k or max_k. "
        "In float32, pass NumPy arrays or enable jax_enable_x64 to get float64. "
        "In place of moments pass the rows, which keep twice the digits."
    ),
    Status.TOO_FEW_ROWS: (
        "sample_weight leaves too few rows for this many columns. "
        "Lower k, or use forward_selection."
    ),
    Status.BAD_LAM: (
        "lam or penalty_factor is negative or NaN, or l1_ratio or relax is outside 0 to 1. "
        "Pass penalties from 0 to inf, and shares from 0 to 1."
    ),
    Status.BAD_MASKS: "masks holds values other than 0 and 1. Pass booleans, not column indices.",
    Status.BAD_DATA: (
        "X, y or validation holds NaN, inf or values too small or too large to square. "
        "Drop, impute or rescale them."
    ),
    Status.BAD_WEIGHTS: (
        "sample_weight or validation has a negative or non-finite weight, or leaves a fold with "
        "no weight. Pass finite weights of at least 0, some positive in every fold."
    ),
    Status.NO_SUCH_SIZE: (
        "The search has no model of this size. Pass one of its sizes that leaves room for include."
    ),
    Status.UNDECIDED_ROW: (
        'With cv="loo", the others do not settle some row\'s prediction at the penalties given, '
        "as when an unpenalised column is zero in all of them. Raise lam or lams, penalise that "
        "column, or use folds."
    ),
    Status.BAD_LOSS: (
        "loss, its gradient or prox gave NaN or inf at w0, or for every step from some point. "
        "Start where they are finite, check args, and see that the objective has a minimum."
    ),
    Status.TOO_MANY_FEATURES: (
        "The path has passed max_features at this penalty. Raise max_features, or pass larger lams."
    ),
}


class Converging:
    status: Array

    @property
    def converged(self) -> Array:
        """Whether `status` is `OK`."""
        return self.status == int(Status.OK)


def flag(status: Status, where: Array) -> Array:
    return namespace(where).asarray(where).any() * np.int32(status)


def worst(*statuses: Array) -> Array:
    """Causes are numbered above the trouble they lead to, so the highest is the one to report."""
    return functools.reduce(namespace(*statuses).maximum, statuses)
