"""Which kernels run in NumPy. They spare a first call its seconds of compilation."""

import contextlib
from typing import Any

from jaxreg._core.data import Data
from jaxreg._core.problem import Problem
from jaxreg._core.row_sums import one_thread
from jaxreg._penalized.model import Model

_FEW_COLUMNS = 400  # up to which BLAS's threads cost a solver more than they give
# Columns, beyond which a compiled path is much the faster.
_FEW_FOR_RIDGE, _FEW_FOR_THE_LASSO = 64, 32


def takes(data: Data, model: Model) -> bool:
    return data.mode.on_host and not data.rows.target_shape and model.solver == "auto"


def takes_path(data: Data, problem: Problem, model: Model) -> bool:
    if model.kind == "ridge":
        return problem.source is None and data.rows.d <= _FEW_FOR_RIDGE
    return model.kind == "elastic_net" or data.is_wide or data.rows.d <= _FEW_FOR_THE_LASSO


def attempt(data: Data, kernel: Any, *args: Any, **options: Any) -> Any:
    with one_thread() if data.rows.d <= _FEW_COLUMNS else contextlib.nullcontext():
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
