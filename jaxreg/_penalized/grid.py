"""The least penalty that empties a model, and the grid of penalties below it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, fixed, has_jax, namespace, rounding
from jaxreg._core.backend.batches import only_if
from jaxreg._core.backend.derivatives import nan_if, with_derivative_of
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.guard.on_host import IsFaint
from jaxreg._core.inputs import checks
from jaxreg._core.inputs.sparse import is_sparse
from jaxreg._core.modes import Outcome
from jaxreg._core.moments import Rows
from jaxreg._core.problem import Problem
from jaxreg._core.products import Factored
from jaxreg._core.reading import read_data
from jaxreg._core.status import Status, flag, worst
from jaxreg._penalized import arguments
from jaxreg._penalized.fitting import over_targets
from jaxreg._penalized.host import run
from jaxreg._penalized.implicit import all_correlations
from jaxreg._penalized.l2.spectrum import halving_lams
from jaxreg._penalized.model import Model
from jaxreg._penalized.polish import correlations_by_rows
from jaxreg._penalized.quadratic import capacity, slack
from jaxreg._penalized.solvers import least_squares

_FAINT = 1e-7  # an l2 under which rounding error has a say in how dependent columns share weight
_LEAST_L1_RATIO = 1e-3  # for the top of a grid, which would otherwise go to inf


@on_any_mesh
def lam_max(
    X: Any,
    y: Any = None,
    l1_ratio: Any = 1.0,
    *,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
) -> Array:
    """The least `lam` at which every penalised coefficient is 0, for each target.

    It is the LASSO's, or with `l1_ratio` the elastic net's. The other arguments are those of
    `lasso_path`.

    Examples:
        >>> print(lam_max([[-1], [1], [-1], [1]], [-2, 2, -2, 2]).round(9))
        16.0
    """
    ratio = checks.share("l1_ratio", checks.one_nonnegative("l1_ratio", l1_ratio))
    model = dataclasses.replace(
        arguments.ridge_model(standardize), kind="elastic_net", l1_ratio=ratio
    )
    model = arguments.with_factor(model, penalty_factor, X)
    # With no unpenalised columns to fit first, Xᵀy is enough, and a large XᵀX would be wasted.
    side = capacity if model.standardize or penalty_factor is not None else lambda n: capacity(0)
    options: Any = {"others": model, "many_targets": True, "takes_folds": False, "wide_side": side}
    data = read_data(X, y, sample_weight, fit_intercept, **options, suits_wide=_is_dense_or_wide)
    arguments.check_factor(model, data)
    return data.mode.checked(run(data, _lam_max, data.problems("fits").whole, model)).value


def _is_dense_or_wide(parts: list[Rows]) -> bool:
    return not is_sparse(parts[0].X) or parts[0].d > len(parts[0].y)


@jax.jit
def _lam_max(problem: Problem, model: Model) -> Outcome:
    def one(problem: Problem, model: Model) -> Outcome:
        top, ruined = _lasso_top(problem, model)
        status = worst(
            problem.status(), model.status(top * 0), flag(Status.ILL_CONDITIONED, ruined)
        )
        return Outcome(
            status,
            nan_if(status != Status.OK, top / namespace(top).where(top > 0, model.l1_ratio, 1)),
        )

    return over_targets(one, problem, model)


def _lasso_top(problem: Problem, model: Model) -> tuple[Array, Array]:
    """For one target. Also whether the fit of the unpenalised columns is ruined."""
    penalty = dataclasses.replace(model, kind="lasso", l1_ratio=None).penalty(problem)
    xp = namespace(penalty)
    design, lam = problem.products, xp.full_like(problem.y_scale, xp.inf)
    q = penalty.at(design, lam)
    w, ruined = xp.zeros_like(q.l1), xp.bool_(False)
    correlations, error = all_correlations(q, w), slack(w)
    if model.factor is not None or model.standardize:
        found = least_squares(problem, q.kept)
        w, ruined = found.w, found.ruined
        correlations, error = all_correlations(q, w), slack(w)
        if problem.source is not None and xp is jnp:
            parts, first = jax.lax.stop_gradient((problem, penalty, lam, w)), (correlations, error)
            exact, error = only_if(
                found.doubtful, lambda _: correlations_by_rows(*parts), jax.lax.stop_gradient(first)
            )
            correlations = with_derivative_of(xp.positive, exact, correlations)
    counts = (penalty.l1 > 0) & (abs(correlations) > error)
    correlations = abs(correlations) + error * w.any()  # as another solver rounds another way
    if isinstance(design, Factored):  # and as a fit may take its Xᵀy from moments
        correlations += rounding(w)
    return xp.where(counts, 2 * correlations / xp.where(counts, penalty.l1, 1), 0).max(), ruined


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Grid:
    """Either `lams`, or how to make them."""

    lams: Array | None
    count: int = dataclasses.field(metadata={"static": True})
    min_ratio: Array | None = None

    def values(self, problem: Problem, model: Model) -> Array:
        if self.lams is not None:
            return self.lams
        xp, (problem, model) = namespace(problem), fixed((problem, model))
        if model.kind == "ridge":
            one = problem.first_target()
            least, most, total = halving_lams(one.products, model.penalty(one))
            top = xp.minimum(100 * total, xp.finfo(total.dtype).max / 8)
            bottom = xp.maximum(1e-4 * least, 1e-10 * most)
        else:
            tops = xp.atleast_1d(over_targets(_lasso_top, problem, model)[0])
            if model.l1_ratio is not None:
                tops /= model.l1_ratio.clip(_LEAST_L1_RATIO)
            counts = tops > 0  # which a constant target, or one that holds NaN, does not
            top = xp.where(counts.any(), xp.where(counts, tops, 0).max(), 1)
            least = xp.where(counts, tops, top).min()
            is_wide = len(problem.x_scale) > problem.count
            bottom = least * xp.where(is_wide, 1e-2, 1e-3)
        ratio = bottom / top if self.min_ratio is None else self.min_ratio
        return top * ratio ** np.linspace(0, 1, self.count, dtype=top.dtype)

    def is_faint(self, model: Model) -> IsFaint:
        """For NumPy data. The end of a default grid is bounded roughly, from below."""

        def test(problem: Problem) -> bool:
            if model.kind == "lasso" or has_jax(self.lams, model):
                return model.kind != "lasso"
            l1, l2, _ = model.penalty(problem := problem.first_target())
            counts = (l2 > 0) & (problem.products.squares > 0)
            if not counts.any():
                return False
            if self.lams is not None:
                lam = self.lams[self.lams > 0].min(initial=np.inf)
            elif l1 is None:
                lam = min(1e-4, self.min_ratio or 1) / l2[counts].max()
            else:
                lam = (self.min_ratio or 1e-3) * (abs(problem.products.xy) / l1)[counts].max()
            return not lam * l2[counts].min() > _FAINT

        return test


def read_grid(lams: Any, n_lams: Any, lam_min_ratio: Any) -> Grid:
    if lams is not None:
        if lam_min_ratio is not None:
            raise ValueError("lams and lam_min_ratio are both given. Pass one of them.")
        lams = checks.nonnegative("lams", lams)
        if lams.ndim != 1 or not lams.size:
            raise ValueError(f"lams has shape {lams.shape}. Pass a list of one or more penalties.")
        return Grid(lams, len(lams))
    if not (count := checks.whole_number("n_lams", n_lams)):
        raise ValueError("n_lams is 0. Pass a number of at least 1.")
    if lam_min_ratio is None:
        return Grid(None, count)
    ratio = checks.real_array("lam_min_ratio", checks.static("lam_min_ratio", lam_min_ratio))
    if ratio.ndim or not 0 < ratio <= 1:
        raise ValueError(f"lam_min_ratio is {ratio}. Pass one number above 0 and at most 1.")
    return Grid(None, count, ratio)
