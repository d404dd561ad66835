"""Fits along a grid of penalties, as users call them."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.inputs import checks
from jaxreg._core.problem import Problem
from jaxreg._core.results import Path
from jaxreg._core.status import Status, worst
from jaxreg._penalized import arguments, host
from jaxreg._penalized.arguments import MAX_ITER, TOL
from jaxreg._penalized.fitting import checked, over_targets
from jaxreg._penalized.grid import Grid, read_grid
from jaxreg._penalized.model import Model, Solver
from jaxreg._penalized.quadratic import Solution
from jaxreg._penalized.solvers import least_squares_on_each, solve_path

_MOST_COEFFICIENTS = 2**29  # 4 GiB in float64


@on_any_mesh
def ridge_path(
    X: Any,
    y: Any = None,
    lams: Any = None,
    *,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
) -> Path:
    """`ridge` at each of `lams`, from one decomposition.

    The arguments are those of `ridge`, and:

    Args:
        lams: The penalties, in any order. By default a descending geometric grid, from where
            almost nothing is left of the coefficients to where almost nothing is taken from them.
        n_lams: The length of the default grid.
        lam_min_ratio: Its last value over its first.
        penalty_factor: By column, what `lam` is multiplied by: 0 for unpenalised, inf for left out.

    Examples:
        >>> print(ridge_path([[-1], [1], [-1], [1]], [-2, 2, -2, 2], [4, 12]).coefs.round(9).T)
        [[1.  0.5]]
    """
    model = arguments.with_factor(arguments.ridge_model(standardize), penalty_factor, X)
    return _path(model, read_grid(lams, n_lams, lam_min_ratio), X, y, sample_weight, fit_intercept)


@on_any_mesh
def lasso_path(
    X: Any,
    y: Any = None,
    lams: Any = None,
    *,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    relax: Any = None,
    max_features: int | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    solver: Solver = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Path:
    """`lasso` at each of `lams`, by following its exact path.

    The default grid descends from `lam_max` to a thousandth of it, or to a hundredth with more
    columns than rows. The arguments are those of `lasso` and `ridge_path`, and:

    Args:
        relax: The share of the LASSO in a blend with least squares on the LASSO's support, from 0
            to 1. Several values give the results a leading axis.
        max_features: End the path before the first fit that uses more columns. NumPy results
            leave out the penalties from there down, and JAX results hold NaN for them.

    Examples:
        >>> path = lasso_path([[-1], [1], [-1], [1]], [-2, 2, -2, 2], n_lams=3, lam_min_ratio=0.25)
        >>> print(path.lams.round(9), path.coefs[:, 0].round(9))
        [16.  8.  4.] [0.  1.  1.5]
    """
    model = arguments.with_factor(
        arguments.lasso_model(standardize, solver, tol, max_iter), penalty_factor, X
    )
    if relax is not None:
        relax = checks.share("relax", checks.nonnegative("relax", relax))
        if relax.ndim > 1 or not relax.size:
            raise ValueError(f"relax has shape {relax.shape}. Pass one number, or a list of them.")
    if max_features is not None:
        max_features = checks.whole_number("max_features", max_features)
    grid = read_grid(lams, n_lams, lam_min_ratio)
    return _path(model, grid, X, y, sample_weight, fit_intercept, relax, max_features)


@on_any_mesh
def elastic_net_path(
    X: Any,
    y: Any = None,
    lams: Any = None,
    l1_ratio: Any = 0.5,
    *,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    solver: Solver = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Path:
    """`elastic_net` at each of `lams`. The other arguments, and the grid, are `lasso_path`'s.

    Examples:
        >>> print(elastic_net_path([[-1], [1], [-1], [1]], [-2, 2, -2, 2], [8]).coefs.round(9))
        [[0.75]]
    """
    model = arguments.elastic_net_model(l1_ratio, standardize, solver, tol, max_iter)
    model, grid = (
        arguments.with_factor(model, penalty_factor, X),
        read_grid(lams, n_lams, lam_min_ratio),
    )
    return _path(model, grid, X, y, sample_weight, fit_intercept)


def _path(
    model: Model,
    grid: Grid,
    X: Any,
    y: Any,
    weight: Any,
    fit_intercept: Any,
    relax: Array | None = None,
    max_features: int | None = None,
) -> Path:
    data = arguments.read_model_data(model, X, y, weight, fit_intercept, others=(grid.lams, relax))
    arguments.check_factor(model, data)
    d = data.rows.d
    size = grid.count * d * math.prod(data.rows.target_shape) * (1 if relax is None else relax.size)
    if size > _MOST_COEFFICIENTS:
        raise ValueError(
            f"lams and y ask for {size:,} coefficients, past the limit of {_MOST_COEFFICIENTS:,}. "
            f"Use fewer penalties or targets at a time, or {model.kind}_cv, which keeps no path."
        )
    most = np.float64(d if max_features is None else min(max_features, d))
    problems, parts = data.reduced(), (model, grid, relax, most)
    path = None
    if relax is None and max_features is None and host.takes_path(data, model):
        path = host.attempt(data, _path_kernel, data.with_sources(problems).whole, *parts)
    if path is None:
        problem = data.guarded(problems, "fits", grid.is_faint(model)).whole
        path = data.mode.call(_path_kernel, problem, *parts)
    if data.mode.on_host and max_features is not None:
        path = _shortened(path, axis=0 if relax is None else relax.ndim)
    return data.finished(path)


def _shortened(path: Path, axis: int) -> Path:
    ended = np.moveaxis(path.status == Status.TOO_MANY_FEATURES, axis, 0)
    kept = np.flatnonzero(~ended.reshape(len(ended), -1).any(1))
    if not len(kept):
        return path
    parts = {
        name: getattr(path, name).take(kept, axis)
        for name in ("status", "coefs", "intercepts", "gaps")
    }
    anchor = path.anchor._replace(prediction=path.anchor.prediction.take(kept, axis))
    return dataclasses.replace(path, anchor=anchor, lams=path.lams[kept], **parts)


@jax.jit
def _path_kernel(
    problem: Problem, model: Model, grid: Grid, relax: Array | None, most: Array
) -> Path:
    lams = grid.values(problem, model)

    def one(problem: Problem, model: Model, lams: Array, relax: Array, most: Array) -> Solution:
        found = solve_path(model, problem, lams, most)
        if not has_jax(found.w):  # where a solver answers only what is sound
            return found
        is_bad = ~(lams >= 0) * np.int32(Status.BAD_LAM)
        status = worst(problem.status(), model.status(np.zeros(())), is_bad)
        return checked(found, status) if relax is None else _relaxed(problem, found, relax, status)

    out_axis = 1 + (0 if relax is None else relax.ndim)
    found = over_targets(one, problem, model, lams, relax, most, out_axis=out_axis)
    coefs, intercepts, anchor = problem.unscale(found.w, found.ruined)
    return Path(
        found.status, anchor, lams, coefs, intercepts, found.gap, has_relax_axis=out_axis > 1
    )


def _relaxed(problem: Problem, found: Solution, relax: Array, status: Array) -> Solution:
    free, ruined = least_squares_on_each(problem, (found.w != 0) & ~found.ruined[:, None])

    def blend(share: Array) -> Solution:
        trouble = jnp.where((share >= 0) & (share <= 1), 0, int(Status.BAD_LAM))
        trouble = jnp.maximum(trouble, (ruined & (share < 1)) * int(Status.ILL_CONDITIONED))
        w = share * found.w + (1 - share) * free
        return checked(found._replace(w=w), jnp.maximum(status, trouble).astype(jnp.int32))

    return jax.vmap(blend)(relax) if relax.ndim else blend(relax)
