"""The arguments of the penalised fits, checked."""

import dataclasses
from typing import Any, get_args

import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax
from jaxreg._core.data import Data
from jaxreg._core.guard.on_host import IsFaint
from jaxreg._core.inputs import checks, sparse
from jaxreg._core.inputs.frames import by_name
from jaxreg._core.problem import Problems
from jaxreg._core.reading import holds_moments, lists_folds, names_of, read_data
from jaxreg._penalized.model import Model, Solver
from jaxreg._penalized.quadratic import capacity

TOL, MAX_ITER = 1e-10, 100_000
LEAVE_ONE_OUT = "leave-one-out"
_FOLDS = 5


def read_limits(tol: Any, max_iter: Any) -> tuple[Array, Array]:
    tol = checks.one_nonnegative("tol", np.asarray(checks.static("tol", tol)))
    return tol, np.asarray(min(checks.whole_number("max_iter", max_iter), 2**30), np.float64)


def ridge_model(standardize: Any = False) -> Model:
    return Model("ridge", checks.one_of("standardize", standardize, (True, False)))


def lasso_model(
    standardize: Any = False, solver: Any = "auto", tol: Any = TOL, max_iter: Any = MAX_ITER
) -> Model:
    standardize = checks.one_of("standardize", standardize, (True, False))
    solver = checks.one_of("solver", solver, get_args(Solver))
    tol, max_iter = read_limits(tol, max_iter)
    return Model("lasso", standardize, solver=solver, tol=tol, max_iter=max_iter)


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


def read_model_data(model: Model, *arguments: Any, others: Any, takes_folds: bool = False) -> Data:
    wide_side = (lambda n: n - 2) if model.kind == "ridge" else capacity
    options: Any = {"many_targets": True, "takes_folds": takes_folds, "wide_side": wide_side}
    return read_data(*arguments, others=(others, model), **options)


def read_held_out(
    model: Model,
    X: Any,
    y: Any,
    weight: Any,
    fit_intercept: Any,
    validation: Any,
    cv: Any,
    *,
    others: Any,
) -> tuple[Data, str]:
    """Also the name of the score. Tall leave-one-out takes its own rows as the validation rows."""
    scored_by = "cross-validation" if validation is None else "validation"
    if isinstance(cv, str) and cv == "loo" and validation is None and not holds_moments(X):
        X = sparse.dense("X", X, 'cv="loo"')
        labels = _row_labels(model, X, weight)
        # With standardize each row that is left out changes the penalty, so no formula holds.
        cv, scored_by = (labels, scored_by) if model.standardize else (None, LEAVE_ONE_OUT)
    elif cv is None and validation is None and not lists_folds(X):
        cv = _FOLDS
    given = X, y, weight, fit_intercept, validation, cv
    data = read_model_data(model, *given, others=others, takes_folds=True)
    check_factor(model, data)
    if scored_by == LEAVE_ONE_OUT and not data.is_wide:
        data = data._replace(validation=data.rows)
    return data, scored_by


def held_out_problems(data: Data, is_faint: IsFaint | None = None) -> Problems:
    """Without folds `train` is None, as it would be the whole."""
    problems = data.problems("scores", keep_validation_rows=True, is_faint=is_faint)
    return problems if data.folds is not None else problems._replace(train=None)


def _row_labels(model: Model, X: Any, weight: Any) -> np.ndarray:
    """A fold for each row that counts. The others join the first, where they change nothing."""
    if model.kind != "ridge":
        raise ValueError('cv is "loo", which only ridge has. Pass cv=len(y) for one fold per row.')
    n = checks.matrix("X", X, check_values=False).shape[0]
    weight = checks.weights("sample_weight", weight, n)
    counted = weight > 0 if isinstance(weight, np.ndarray) else np.ones(n, bool)
    if counted.sum() < 2:
        raise ValueError('cv is "loo", which needs at least 2 rows with weight. Pass more rows.')
    return np.where(counted, np.arange(n), counted.argmax())


def by_column(name: str, value: Any, X: Any) -> Array:
    """Penalties. A series is matched to the columns by name."""
    if hasattr(value, "iloc"):
        value = by_name(value, names_of(X))
    return checks.nonnegative(name, value)


def with_factor(model: Model, penalty_factor: Any, X: Any) -> Model:
    if penalty_factor is None:
        return model
    return dataclasses.replace(model, factor=by_column("penalty_factor", penalty_factor, X))


def check_factor(model: Model, data: Data) -> None:
    d = data.rows.d
    if model.factor is not None and model.factor.shape != (d,):
        raise ValueError(
            f"penalty_factor has shape {model.factor.shape}. "
            f"Pass one value per column, of shape ({d},)."
        )


def split_lam(model: Model, lam: Array, data: Data) -> tuple[Model, Array]:
    """Into factors by column, and one number or one per target, which fits can share work over."""
    d, targets = data.rows.d, data.rows.target_shape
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
    shape = (*data.rows.target_shape, data.rows.d)
    if init is not None and init.shape != shape:
        raise ValueError(
            f"init has shape {init.shape}. Pass a fit, or coefficients of shape {shape}."
        )
