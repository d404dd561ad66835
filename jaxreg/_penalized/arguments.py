"""The arguments of the penalised fits, checked."""

import dataclasses
from typing import Any, get_args

import numpy as np

from jaxreg._core import checks
from jaxreg._core.arrays import Array, has_jax
from jaxreg._core.data import Data, read_data
from jaxreg._penalized.model import Model, Solver
from jaxreg._penalized.working_sets import capacity

TOL, MAX_ITER = 1e-10, 100_000


def ridge_model(standardize: Any = False) -> Model:
    return Model("ridge", checks.one_of("standardize", standardize, (True, False)))


def lasso_model(
    standardize: Any = False, solver: Any = "auto", tol: Any = TOL, max_iter: Any = MAX_ITER
) -> Model:
    return Model(
        "lasso",
        checks.one_of("standardize", standardize, (True, False)),
        solver=checks.one_of("solver", solver, get_args(Solver)),
        tol=checks.one_nonnegative("tol", np.asarray(checks.static("tol", tol))),
        max_iter=np.asarray(min(checks.whole_number("max_iter", max_iter), 2**30), np.float64),
    )


def elastic_net_model(
    l1_ratio: Any = 0.5,
    standardize: Any = False,
    solver: Any = "auto",
    tol: Any = TOL,
    max_iter: Any = MAX_ITER,
) -> Model:
    """The two ends of `l1_ratio` have faster solvers."""
    model = lasso_model(standardize, solver, tol, max_iter)
    l1_ratio = checks.share("l1_ratio", checks.one_nonnegative("l1_ratio", l1_ratio))
    if not has_jax(l1_ratio) and l1_ratio == 1:
        return model
    if not has_jax(l1_ratio) and l1_ratio == 0 and model.solver == "auto":
        return ridge_model(standardize)
    return dataclasses.replace(model, kind="elastic_net", l1_ratio=l1_ratio)


def read_model_data(model: Model, *arguments: Any, others: Any) -> Data:
    wide_side = (lambda n: n - 2) if model.kind == "ridge" else capacity
    return read_data(*arguments, others=(others, model), many_targets=True, wide_side=wide_side)


def with_factor(model: Model, penalty_factor: Any) -> Model:
    if penalty_factor is None:
        return model
    return dataclasses.replace(model, factor=checks.nonnegative("penalty_factor", penalty_factor))


def check_factor(model: Model, data: Data) -> None:
    d = data.rows.X.shape[1]
    if model.factor is not None and model.factor.shape != (d,):
        raise ValueError(
            f"penalty_factor has shape {model.factor.shape}. "
            f"Pass one value per column, of shape ({d},)."
        )


def split_lam(model: Model, lam: Array, data: Data) -> tuple[Model, Array]:
    """Into factors by column, and one number or one per target, which fits can share work over."""
    d, targets = data.rows.X.shape[1], data.rows.y.shape[1:]
    if not lam.ndim:
        return model, lam
    if not targets and lam.shape != (d,):
        raise ValueError(
            f"lam has shape {lam.shape}. Pass one number, or one per column, of shape ({d},). "
            f"For several penalties use {model.kind}_path."
        )
    if targets and (lam.ndim != 2 or len(lam) not in (1, *targets) or lam.shape[1] not in (1, d)):
        raise ValueError(
            f"lam has shape {lam.shape}, and y has several targets. Pass one number, shape "
            f"({targets[0]}, 1) for one per target, (1, {d}) for one per column, "
            f"or ({targets[0]}, {d})."
        )
    lam = lam[0] if targets and len(lam) == 1 else lam
    if lam.shape[-1] == 1:
        return model, lam[..., 0]
    return dataclasses.replace(model, factor=lam), np.ones(())


def read_init(init: Any) -> Array | None:
    if init is None:
        return None
    return checks.finite("init", checks.real_array("init", getattr(init, "coef", init)))


def check_init(init: Array | None, data: Data) -> None:
    shape = (*data.rows.y.shape[1:], data.rows.X.shape[1])
    if init is not None and init.shape != shape:
        raise ValueError(
            f"init has shape {init.shape}. Pass a fit, or coefficients of shape {shape}."
        )
