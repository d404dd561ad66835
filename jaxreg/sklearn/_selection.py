"""The three searches, each a regressor and a selector of features."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import jaxreg
from jaxreg._core.inputs.checks import Named, column_names
from jaxreg.sklearn._common import read_rows, split


class _Search(SelectorMixin, RegressorMixin, BaseEstimator):
    _search: ClassVar[Callable[..., jaxreg.Selection]]
    __metadata_request__fit: ClassVar = {"sample_weight": None, "validation": None, "groups": None}

    def __init__(
        self,
        k: int | None = None,
        *,
        max_k: int | None = None,
        cv: Any = None,
        criterion: str | None = None,
        rank_by: str = "score",
        include: Any = None,
        exclude: Any = None,
        groups: Any = None,
        top: int = 1,
        fit_intercept: bool = True,
    ) -> None:
        self.k, self.max_k, self.cv, self.criterion, self.rank_by = k, max_k, cv, criterion, rank_by
        self.include, self.exclude, self.groups = include, exclude, groups
        self.top, self.fit_intercept = top, fit_intercept

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Search, and fit the chosen columns.

        Args:
            X: The features. A frame's names can be used in `include`, `exclude` and `groups`.
            y: The target.
            **params: `sample_weight` and `validation`, as the functions take them. Unlike repeated
                rows, weights do not raise the number of columns that a model may have.
        """
        names, validation = column_names(X), params.pop("validation", None)
        rows = read_rows(self, X, y, params.pop("sample_weight", None), ensure_min_samples=2)
        has_splitter = any(value is not None for value in params.values()) or hasattr(
            self.cv, "split"
        )
        folds = split(self.cv, rows, params) if has_splitter else self.cv
        options = self.get_params(deep=False) | {"cv": folds, "validation": validation}
        search = type(self)._search
        found = search(Named(rows.X, names), rows.y, sample_weight=rows.weight, **options)
        self.selection_, self.support_ = found, found.support
        self.coef_, self.intercept_ = found.coef, found.intercept
        return self

    def predict(self, X: Any) -> np.ndarray:
        """From all the columns, chosen or not."""
        check_is_fitted(self)
        return self.selection_.predict(validate_data(self, X, accept_sparse="csr", reset=False))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class BestSubset(_Search):
    """`jaxreg.best_subset`, whose parameters it takes.

    Attributes:
        selection_: The `Selection`, with the best model of each size.
        support_: A mask of the chosen columns, which `transform` keeps.
        coef_: One coefficient per column, 0 off the support.
        intercept_: 0 without `fit_intercept`.

    Examples:
        >>> X = np.random.default_rng(0).standard_normal((50, 6))
        >>> print(BestSubset(k=2).fit(X, X[:, 1] - 2 * X[:, 4]).get_feature_names_out())
        ['x1' 'x4']
    """

    _search = jaxreg.best_subset

    def __init__(
        self,
        k: int | None = None,
        *,
        max_k: int | None = None,
        cv: Any = None,
        criterion: str | None = None,
        rank_by: str = "score",
        include: Any = None,
        exclude: Any = None,
        groups: Any = None,
        top: int = 1,
        fit_intercept: bool = True,
        solver: str = "auto",
        time_limit: float | None = None,
        progress: bool | None = None,
    ) -> None:
        scoring: Any = {"cv": cv, "criterion": criterion, "rank_by": rank_by}
        columns = {"include": include, "exclude": exclude, "groups": groups}
        super().__init__(k, max_k=max_k, top=top, fit_intercept=fit_intercept, **scoring, **columns)
        self.solver, self.time_limit, self.progress = solver, time_limit, progress


class ForwardSelection(_Search):
    """`jaxreg.forward_selection`, whose parameters it takes, with `BestSubset`'s attributes."""

    _search = jaxreg.forward_selection


class BackwardSelection(_Search):
    """`jaxreg.backward_selection`, whose parameters it takes, with `BestSubset`'s attributes."""

    _search = jaxreg.backward_selection
