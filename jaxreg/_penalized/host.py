"""Which kernels run in NumPy. They spare a first call its seconds of compilation."""

import contextlib
import math
from typing import Any

from jaxreg._core.data import Data
from jaxreg._core.problem import Problem
from jaxreg._core.row_sums import FEW_COLUMNS, one_thread
from jaxreg._penalized.model import Model

_FEW_ENTRIES = 2**20  # of wide data, up to which BLAS's threads cost more than they give
# Columns of tall data, beyond which a compiled path is much the faster.
_FEW_FOR_RIDGE, _FEW_FOR_THE_LASSO = 64, 32


def takes(data: Data, model: Model) -> bool:
    return data.mode.on_host and not data.rows.target_shape and model.solver == "auto"


def takes_path(data: Data, model: Model) -> bool:
    most = {"ridge": _FEW_FOR_RIDGE, "lasso": _FEW_FOR_THE_LASSO}.get(model.kind, math.inf)
    return takes(data, model) and (data.is_wide or not most < data.rows.d < data.fewest_rows)


def takes_scores(data: Data, problem: Problem, model: Model) -> bool:
    """Only the compiled kernel scores ridge from the rows of tall data."""
    needs_rows = model.kind == "ridge" and problem.source is not None and not data.is_wide
    return takes_path(data, model) and not needs_rows


def attempt(data: Data, kernel: Any, *args: Any, **options: Any) -> Any:
    is_small = data.rows.X.size <= _FEW_ENTRIES if data.is_wide else data.rows.d <= FEW_COLUMNS
    with one_thread() if is_small else contextlib.nullcontext():
        return data.mode.attempt(kernel, *args, **options)


def run(
    data: Data,
    kernel: Any,
    problem: Any,
    model: Model,
    *args: Any,
    in_numpy: bool = True,
    **options: Any,
) -> Any:
    args = problem, model, *args
    found = in_numpy and takes(data, model) and attempt(data, kernel, *args, **options)
    return found or data.mode.call(kernel, *args, **options)
