"""The LASSO and the elastic net, whose `alpha` is a penalty on half the mean squared error."""

import dataclasses
import numbers
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import exceptions, linear_model
from sklearn.utils.parallel import Parallel, delayed

import jaxreg
from jaxreg._penalized.arguments import TOL, elastic_net_model
from jaxreg._penalized.cross_validation import choose_penalty
from jaxreg._penalized.grid import read_grid
from jaxreg.sklearn._common import Namesake, Rows, split

_STEPS_PER_ITERATION = 100  # which makes the two libraries' default limits the same


def _ratio(l1_ratio: float) -> float:
    """jaxreg's, with which `lam` is alpha (1 + l1_ratio) times the sum of the weights."""
    return 2 * l1_ratio / (1 + l1_ratio)


class _Sparse(Namesake):
    _supported: ClassVar = {
        "positive": (False,),
        "precompute": (False, True, "auto"),
        "selection": ("cyclic",),
    }
    fit_intercept: bool
    max_iter: int
    tol: float

    def _limits(self) -> dict[str, Any]:
        steps = _STEPS_PER_ITERATION * (self.max_iter or 1000)
        return {"tol": max(2 * self.tol, TOL), "max_iter": steps}

    def _keep(self, fit: jaxreg.Fit, rows: Rows) -> None:
        super()._keep(fit, rows)
        empty_loss = rows.variance(is_centred=self.fit_intercept) / 2 if fit.gap.any() else 0
        self.dual_gap_ = np.squeeze(fit.gap.clip(0) * empty_loss).astype(rows.X.dtype)[()]
        self.n_iter_ = np.squeeze(-(-fit.n_iter // _STEPS_PER_ITERATION)).clip(1).tolist()
        if not np.all(fit.converged):
            message = "The objective did not converge. Raise max_iter."
            warnings.warn(message, exceptions.ConvergenceWarning, stacklevel=3)


class _Single(_Sparse):
    alpha: float
    l1_ratio: float
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        rows, init = self._read(X, y, sample_weight), None
        if self.warm_start and hasattr(self, "coef_"):
            init = self.coef_.reshape(*rows.y.shape[1:], -1)
        lam = self.alpha * (1 + self.l1_ratio) * rows.total_weight
        options: Any = self._limits() | {"sample_weight": rows.weight, "init": init}
        with warnings.catch_warnings(action="ignore", category=jaxreg.ConvergenceWarning):
            fit = jaxreg.elastic_net(
                rows.X,
                rows.y,
                lam,
                _ratio(self.l1_ratio),
                fit_intercept=self.fit_intercept,
                **options,
            )
        self._keep(fit, rows)
        return self


class ElasticNet(_Single, linear_model.ElasticNet):
    """scikit-learn's `ElasticNet`, fitted to rounding error by `jaxreg.elastic_net`.

    `positive`, `selection="random"` and a matrix as `precompute` are refused.

    Examples:
        >>> print(ElasticNet().fit([[-1], [1], [-1], [1]], [-2, 2, -2, 2]).coef_.round(9))
        [1.]
    """


class Lasso(_Single, linear_model.Lasso):
    """scikit-learn's `Lasso`, with the limits of `ElasticNet`.

    Examples:
        >>> print(Lasso(alpha=0.5).fit([[-1], [1], [-1], [1]], [-2, 2, -2, 2]).coef_.round(9))
        [1.5]
    """


class _CrossValidated(_Sparse):
    alphas: Any
    cv: Any
    eps: float
    n_jobs: int | None
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        rows = self._read(X, y, sample_weight, many_targets=False)
        folds, ratios = split(self.cv, rows, params), np.atleast_1d(getattr(self, "l1_ratio", 1.0))
        grids = self._grids(rows, ratios)
        tasks = (
            delayed(self._scored)(rows, folds, *pair) for pair in zip(grids, ratios, strict=True)
        )
        with warnings.catch_warnings(action="ignore", category=jaxreg.ConvergenceWarning):
            found = Parallel(self.n_jobs, verbose=self.verbose, prefer="threads")(tasks)
        scores = np.array([each.scores for each in found])
        which, place = np.unravel_index(scores.argmin(), scores.shape)
        self.alpha_ = grids[which, place]
        self.alphas_ = grids if len(grids) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self.mse_path_ = np.squeeze([each.fold_scores.T for each in found])
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[which]
        status = max(each.status for each in found)
        self._keep(dataclasses.replace(found[which].fit, status=status), rows)
        return self

    def _grids(self, rows: Rows, ratios: np.ndarray) -> np.ndarray:
        if not ((ratios >= 0) & (ratios <= 1)).all():
            raise ValueError(f"l1_ratio holds {ratios}. Pass numbers from 0 to 1.")
        if not isinstance(self.alphas, numbers.Integral):
            return np.tile(np.sort(np.asarray(self.alphas, float))[::-1], (len(ratios), 1))
        if self.eps > 1:
            raise ValueError(f"eps is {self.eps}, so the grid would rise. Pass at most 1.")
        if not ratios.all():
            raise ValueError(
                "l1_ratio is 0, for which no alpha empties the model. List the alphas."
            )
        top = jaxreg.lam_max(*rows[:2], sample_weight=rows.weight, fit_intercept=self.fit_intercept)
        tops = top / (2 * rows.total_weight * ratios) if top else np.full(len(ratios), 1e-15)
        return np.geomspace(tops, tops * (self.eps if top else 1), int(self.alphas), axis=1)

    def _scored(self, rows: Rows, folds: Any, alphas: np.ndarray, l1_ratio: float) -> Any:
        model = elastic_net_model(_ratio(l1_ratio), **self._limits())
        model = dataclasses.replace(model, per_weight=True)
        grid = read_grid(alphas * (1 + l1_ratio), None, None)
        return choose_penalty(model, grid, *rows, self.fit_intercept, None, folds, False)


class ElasticNetCV(_CrossValidated, linear_model.ElasticNetCV):
    """scikit-learn's `ElasticNetCV`, with the limits of `ElasticNet`.

    One call scores all the folds, so `n_jobs` and `verbose` apply to the values of `l1_ratio`.

    Examples:
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> print(ElasticNetCV(alphas=[0.1, 1], cv=2).fit(X, y).alpha_)
        0.1
    """


class LassoCV(_CrossValidated, linear_model.LassoCV):
    """scikit-learn's `LassoCV`, with the limits of `ElasticNetCV`.

    Examples:
        >>> print(LassoCV(alphas=[0.1, 1], cv=2).fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_)
        0.1
    """
