"""Ridge, the LASSO and the elastic net at one penalty, as users call them."""

from typing import Any

from jaxreg._core.backend.arrays import Array
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.data import Data
from jaxreg._core.inputs import checks
from jaxreg._core.results import Fit
from jaxreg._penalized import arguments, host
from jaxreg._penalized.arguments import MAX_ITER, TOL
from jaxreg._penalized.fitting import fit_kernel
from jaxreg._penalized.grid import Grid
from jaxreg._penalized.l2 import host_ridge
from jaxreg._penalized.model import Model, Solver


@on_any_mesh
def ridge(
    X: Any,
    y: Any = None,
    lam: Any = None,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
) -> Fit:
    """Minimise Σ sᵢ (⟨w, xᵢ⟩ + b − yᵢ)² + lam ‖w‖².

    Args:
        X: The features, of shape (n, d).
        y: The target, of shape (n,), or (n, t) for several.
        lam: The penalty, from 0 (least squares) to inf (left out): one number, or one per column.
            With several targets, one number or a 2-D array that broadcasts to (t, d). It equals
            scikit-learn's `alpha`.
        sample_weight: The row weights sᵢ, 1 by default.
        fit_intercept: Whether to fit b, which is never penalised.
        standardize: Whether to penalise as if each column had standard deviation 1. `coef` is in
            the units of X either way.

    Examples:
        >>> print(ridge([[-1], [1], [-1], [1]], [-2, 2, -2, 2], lam=4).coef.round(9))
        [1.]
    """
    return _fit(arguments.ridge_model(standardize), X, y, lam, sample_weight, fit_intercept)


@on_any_mesh
def lasso(
    X: Any,
    y: Any = None,
    lam: Any = None,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    solver: Solver = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    init: Any = None,
) -> Fit:
    """Minimise Σ sᵢ (⟨w, xᵢ⟩ + b − yᵢ)² + lam ‖w‖₁.

    scikit-learn's `alpha` is lam / (2 Σ sᵢ). The arguments are those of `ridge`, and:

    Args:
        solver: "auto" meets the optimality conditions to rounding error. "fista" and "ista" stop
            at `tol`.
        tol: The duality gap to reach, as a share of the empty model's loss. Rounding error is not
            counted in the gap, so the default serves float32 too.
        max_iter: The most steps to take. Reaching it makes `converged` false.
        init: Where to start: a `Fit`, or its `coef`.

    Examples:
        >>> print(lasso([[-1], [1], [-1], [1]], [-2, 2, -2, 2], lam=4).coef.round(9))
        [1.5]
    """
    model = arguments.lasso_model(standardize, solver, tol, max_iter)
    return _fit(model, X, y, lam, sample_weight, fit_intercept, init)


@on_any_mesh
def elastic_net(
    X: Any,
    y: Any = None,
    lam: Any = None,
    l1_ratio: Any = 0.5,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    solver: Solver = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    init: Any = None,
) -> Fit:
    """Minimise Σ sᵢ (⟨w, xᵢ⟩ + b − yᵢ)² + lam (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²).

    `l1_ratio` runs from 0 (ridge) to 1 (the LASSO). The other arguments are those of `lasso`.

    Examples:
        >>> print(elastic_net([[-1], [1], [-1], [1]], [-2, 2, -2, 2], lam=8).coef.round(9))
        [0.75]
    """
    model = arguments.elastic_net_model(l1_ratio, standardize, solver, tol, max_iter)
    return _fit(model, X, y, lam, sample_weight, fit_intercept, init)


def _fit(
    model: Model, X: Any, y: Any, lam: Any, weight: Any, fit_intercept: Any, init: Any = None
) -> Fit:
    lam, init = (
        arguments.by_column("lam", checks.required("lam", lam), X),
        arguments.read_init(init),
    )
    data = arguments.read_model_data(model, X, y, weight, fit_intercept, others=(lam, init))
    arguments.check_init(init, data)
    return fit_data(data, *arguments.split_lam(model, lam, data), init)


def fit_data(data: Data, model: Model, lam: Array, init: Array | None = None) -> Fit:
    problems = None if data.is_wide else data.reduced()
    if host_ridge.suits(data, model, lam) or host.takes(data, model):
        problem = problems.whole if problems else data.unscaled()
        if model.kind == "ridge":
            fit = host_ridge.fit_on_host(data, problem, model, lam)
        else:
            problem = data.with_sources(problems).whole if problems else problem
            fit = host.attempt(data, fit_kernel, problem, model, lam, init)
        if fit:
            return data.finished(fit)
    problem = data.guarded(problems or data.reduced(), "fits", Grid(lam, 1).is_faint(model)).whole
    return data.run(fit_kernel, problem, model, lam, init)
