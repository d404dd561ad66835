"""Tall ridge from NumPy input, which goes back to the rows if cross-products lack the digits."""

import numpy as np
from scipy.linalg import lapack

from jaxreg._core.data import Data
from jaxreg._core.problem import Problem, factored_held_out
from jaxreg._core.results import Fit
from jaxreg._core.status import Status
from jaxreg._core.triangle import least_squares
from jaxreg._penalized.model import Model

# Limits on the norm of the inverse matrix, by which the rounding error of cross-products grows.
_EXACT, _REFINABLE = 1e3, 1e10


def suits(data: Data, problem: Problem, model: Model, lam: np.ndarray) -> bool:
    """Sound data, with one matrix for all targets."""
    if not data.mode.on_host or data.is_wide or model.kind != "ridge":
        return False
    sizes = problem.x_scale.sum() + problem.y_scale.sum() + problem.weight
    is_shared = not lam.ndim and (model.factor is None or model.factor.ndim == 1)
    return is_shared and bool(np.isfinite(sizes))


@np.errstate(all="ignore")
def fit_on_host(data: Data, problem: Problem, model: Model, lam: np.ndarray) -> Fit:
    q = model.penalty(problem.first_target()).at(problem.products, lam)
    used, xy = q.kept & (q.design.squares > 0), np.atleast_2d(problem.products.xy)
    w, ruined = np.zeros(xy.shape), np.zeros(len(xy), bool)
    if used.any():
        columns = slice(None) if used.all() else np.flatnonzero(used)
        w[:, columns], ruined = _solve(
            data, problem, columns, np.asarray(q.l2)[columns], xy[:, columns]
        )
    targets = problem.y_scale.shape
    coef, intercept, anchor = problem.in_units(w.reshape(*targets, -1))
    status = np.int32(Status.ILL_CONDITIONED) * ruined.reshape(targets)
    return Fit(status, anchor, coef, intercept, np.zeros(targets)[()], 0 * status)


def _solve(
    data: Data, problem: Problem, columns: slice | np.ndarray, l2: np.ndarray, xy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of `columns` by target, and which targets are ruined."""
    H = problem.products.xx[columns][:, columns].T.copy("F")
    H[np.diag_indices(len(H))] += l2
    root, failure = lapack.dpotrf(H, lower=True, clean=False, overwrite_a=True)
    growth = np.inf if failure else 1 / l2.min()
    if growth > _EXACT and not failure:
        growth = 1 / np.float64(lapack.dpocon(root, 1, "L")[0])

    def solved(b: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(root, b.T, lower=True)[0].T

    if growth <= _EXACT:
        return solved(xy), np.zeros(len(xy), bool)
    rows = factored_held_out(data.rows, problem).products
    Z, y = rows.Z[:, columns], np.atleast_2d(rows.y)
    if growth <= _REFINABLE:
        w = solved(xy)
        for _ in range(2):
            w += solved((y - w @ Z.T) @ Z - l2 * w)
        return w, np.zeros(len(xy), bool)
    if data.fit_intercept:  # what rounding left of the means would keep full sets of dummies apart
        Z -= np.outer(rows.root, (rows.root * Z.T).copy("C").sum(1) / problem.weight)
    # A column was rounded at the size of its values, which an offset can put far above its spread.
    offset = (problem.origin + problem.x_centre) * problem.weight**0.5 / problem.x_scale
    found = least_squares(Z, y, l2, np.finfo(float).eps * np.hypot(1, offset[columns]))
    # Least squares may give a dependent column 0. Ridge must share its weight out, or say so.
    return found.w, found.ruined | ((l2 > 0) & ~found.solved).any()
