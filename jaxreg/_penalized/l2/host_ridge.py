"""Ridge from NumPy input, by LAPACK, with nothing to compile."""

from collections.abc import Callable

import jax
import numpy as np
from scipy.linalg import lapack

from jaxreg._core.data import Data
from jaxreg._core.inputs.sparse import is_sparse
from jaxreg._core.moments import Rows
from jaxreg._core.problem import Problem
from jaxreg._core.results import Fit
from jaxreg._penalized.model import Model
from jaxreg._penalized.systems.host_systems import by_the_dual

# Limits on the norm of the inverse matrix, by which the rounding error of cross-products grows.
_EXACT, _REFINABLE = 1e3, 1e10
_SMALL = 2**11  # entries of X and y, up to which refining in extended precision is all but free


def suits(data: Data, model: Model, lam: np.ndarray) -> bool:
    """With one matrix for all targets."""
    is_shared = not lam.ndim and (model.factor is None or model.factor.ndim == 1)
    return data.mode.on_host and model.kind == "ridge" and is_shared


@np.errstate(all="ignore")
def fit_on_host(data: Data, problem: Problem, model: Model, lam: np.ndarray) -> Fit | None:
    """None for bad data, and where Cholesky's factor is too poor to refine."""
    if not np.isfinite(problem.x_scale.sum() + problem.y_scale.sum() + problem.weight):
        return None
    q = model.penalty(problem._replace(y_scale=np.ones(()))).at(problem.products, lam)
    used, l2 = q.kept & (q.design.squares > 0), np.asarray(q.l2)
    if data.is_wide:
        w = by_the_dual(problem.products, np.where(used, 1 / l2, 0)) if l2[used].all() else None
        return _fit(problem, w) if w is not None and np.isfinite(w).all() else None
    H = problem.products.xx.T.copy("F")
    H[~used], H[:, ~used] = 0, 0
    H[np.diag_indices(len(H))] += np.where(used, l2, 1)
    root, failure = lapack.dpotrf(H, lower=True, clean=False, overwrite_a=True)
    growth = np.inf if failure else 1 / l2[used].min(initial=1)
    if growth > _EXACT and not failure:
        growth = 1 / np.float64(lapack.dpocon(root, 1, "L")[0])
    has_rows = isinstance(data.rows, Rows)
    is_dense = has_rows and not is_sparse(data.rows.X)
    if growth > (_EXACT if has_rows and not is_dense else _REFINABLE):
        return None

    def solved(b: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(root, (b * used).T, lower=True)[0].T

    w, is_small = (
        solved(problem.products.xy),
        is_dense and data.rows.X.size + data.rows.y.size <= _SMALL,
    )
    if is_dense and (growth > _EXACT or is_small):
        problem, correlations = _from_rows(data, problem, np.longdouble if is_small else np.float64)
        w = w.astype(problem.x_centre.dtype)
        for _ in range(2):
            w += solved((correlations(w) - l2 * w).astype(float))
    return _fit(problem, w)


def _fit(problem: Problem, w: np.ndarray) -> Fit:
    coef, intercept, anchor = jax.tree.map(lambda a: a.astype(float), problem.in_units(w))
    zeros = np.zeros(problem.y_scale.shape, np.int32)[()]
    return Fit(zeros, anchor, coef, intercept, zeros.astype(float), zeros)


def _from_rows(
    data: Data, problem: Problem, dtype: type
) -> tuple[Problem, Callable[[np.ndarray], np.ndarray]]:
    """The problem with its centres in `dtype`, and the function from w to its correlations."""
    weight, total = data.rows.weights()
    X, y = np.subtract(data.rows.X, problem.origin, dtype=dtype), data.rows.y.astype(dtype)
    x_centre, y_centre = (data.fit_intercept * (weight @ a) / total for a in (X, y))
    X -= x_centre
    y -= y_centre
    x_scale, y_scale = problem.x_scale.astype(dtype), problem.y_scale[..., None].astype(dtype)

    def correlations(w: np.ndarray) -> np.ndarray:
        return ((y.T - (w * (y_scale / x_scale)) @ X.T) * weight) @ X / x_scale / y_scale

    return problem._replace(
        x_centre=x_centre, y_centre=y_centre, y_scale=y_scale[..., 0]
    ), correlations
