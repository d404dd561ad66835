"""`Ridge` and `RidgeCV`, whose `alpha` is jaxreg's `lam`."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

import jaxreg
from jaxreg.sklearn._common import Namesake, Rows, is_routing, requested, split


class Ridge(Namesake, linear_model.Ridge):
    """scikit-learn's `Ridge`, fitted by `jaxreg.ridge`.

    `positive` is refused, as is any `solver` but "auto" and "cholesky".

    Examples:
        >>> print(Ridge(alpha=4).fit([[-1], [1], [-1], [1]], [-2, 2, -2, 2]).coef_.round(9))
        [1.]
    """

    _supported: ClassVar = {"positive": (False,), "solver": ("auto", "cholesky")}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, alpha = self._read(X, y, sample_weight), np.ravel(self.alpha)
        if len(alpha) not in (1, *rows.y.shape[1:]):
            raise ValueError(
                f"alpha has {len(alpha)} values, and y has shape {rows.y.shape}. "
                "Pass one number, or one for each target."
            )
        self._keep(_ridge(rows, alpha, self.fit_intercept), rows)
        self.n_iter_, self.solver_ = 1, "cholesky"
        return self


def _ridge(rows: Rows, alphas: np.ndarray, fit_intercept: bool) -> jaxreg.Fit:
    lam = alphas[0] if len(alphas) == 1 else alphas[:, None]
    return jaxreg.ridge(*rows[:2], lam, sample_weight=rows.weight, fit_intercept=fit_intercept)


class _Given(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


class RidgeCV(Namesake, linear_model.RidgeCV):
    """scikit-learn's `RidgeCV`, fitted by `jaxreg.ridge_cv`.

    Any `gcv_mode` but "auto" is refused.

    Examples:
        >>> print(RidgeCV().fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_)
        0.1
    """

    _supported: ClassVar = {"gcv_mode": (None, "auto")}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        rows = self._read(X, y, sample_weight)
        alphas = np.atleast_1d(np.asarray(self.alphas, float))
        if not ((alphas > 0) | (alphas == 0) & (self.cv is not None)).all():
            raise ValueError(
                f"alphas holds {alphas.min()}. Pass positive numbers, or 0 with folds."
            )
        if self.cv is None:
            if params:
                raise ValueError(f"fit got {sorted(params)}, which leave-one-out does not take.")
            scores = self._left_out_scores(rows, alphas)
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None. Pass that.")
        else:
            scores = self._fold_scores(rows, alphas, split(self.cv, rows, params))
        best = np.nan_to_num(scores, nan=-np.inf).argmax(0)
        self.alpha_, self.best_score_ = alphas[best], np.nanmax(scores, 0)
        self._keep(_ridge(rows, np.ravel(self.alpha_), self.fit_intercept), rows)
        return self

    def _scored(self, rows: Rows, alphas: np.ndarray, **options: Any) -> Any:
        options |= {"sample_weight": rows.weight, "fit_intercept": self.fit_intercept}
        return jaxreg.ridge_cv(rows.X, rows.y, alphas, **options)

    def _fold_scores(self, rows: Rows, alphas: np.ndarray, folds: Any) -> np.ndarray:
        if self.scoring in (None, "r2") and min(len(test) for _, test in folds) < 2:
            raise ValueError(
                "cv has a test fold of one row, which has no R². "
                'Pass cv=None, or scoring="neg_mean_squared_error".'
            )
        if self.scoring not in (None, "r2", "neg_mean_squared_error"):
            model, weights = Ridge(fit_intercept=self.fit_intercept), {"sample_weight": rows.weight}
            if is_routing():
                model.set_fit_request(sample_weight=True)
            search = GridSearchCV(
                model, {"alpha": alphas}, scoring=self.scoring, cv=folds, refit=False
            )
            search.fit(rows.X, rows.y, **({} if rows.weight is None else weights))
            return search.cv_results_["mean_test_score"]
        errors = self._scored(rows, alphas, cv=folds, per_target=True).fold_scores
        scores = -errors
        if self.scoring != "neg_mean_squared_error":
            variances = np.array([rows.variance(test) for _, test in folds])[:, None]
            scores = np.where(
                variances > 0, 1 - errors / np.where(variances > 0, variances, 1), errors == 0
            )
        return scores.reshape(len(folds), len(alphas), -1).mean((0, 2))

    def _left_out_scores(self, rows: Rows, alphas: np.ndarray) -> np.ndarray:
        """By alpha, and then by target if each has its own."""
        if len(rows.y) < 2:
            raise ValueError("X has 1 sample, which cannot be left out. Pass more.")
        per_target = self.alpha_per_target and rows.y.size > len(rows.y)
        if rows.weight is None and self.scoring is None and not self.store_cv_results:
            return -self._scored(rows, alphas, cv="loo", per_target=per_target).scores
        Y, residuals = rows.y.reshape(len(rows.y), -1, 1), self._left_out_residuals(rows, alphas)
        if self.scoring is None:
            results = (residuals.T**2 * (1 if rows.weight is None else rows.weight)).T
            scores = -results.mean(0).T if per_target else -results.mean((0, 1))
        else:
            scorer, results = check_scoring(self, self.scoring), Y - residuals
            parts = range(Y.shape[1]) if per_target else [slice(None) if rows.y.ndim > 1 else 0]
            options = {} if rows.weight is None else {"sample_weight": rows.weight}
            options = requested(scorer, "score", options) if is_routing() else options
            scores = np.array(
                [
                    [scorer(_Given(), P[:, j], Y[:, j, 0], **options) for j in parts]
                    for P in np.moveaxis(results, -1, 0)
                ]
            )
            scores = scores if per_target else scores[:, 0]
        if self.store_cv_results:
            self.cv_results_ = results.reshape(*rows.y.shape, -1).astype(rows.X.dtype)
        return scores

    def _left_out_residuals(self, rows: Rows, alphas: np.ndarray) -> np.ndarray:
        """By row, target and alpha. Leaving a row out only lengthens its residual."""
        Y = rows.y.reshape(len(rows.y), -1)
        squares = [self._scored(rows._replace(y=y), alphas, cv="loo").fold_scores for y in Y.T]
        options: Any = {"sample_weight": rows.weight, "fit_intercept": self.fit_intercept}
        fitted = jaxreg.ridge_path(rows.X, Y, alphas, **options).predict(rows.X)
        residuals, sizes = Y[..., None] - fitted.mT, np.sqrt(np.stack(squares, 1))
        return np.where(np.isnan(sizes), residuals, np.copysign(sizes, residuals))
