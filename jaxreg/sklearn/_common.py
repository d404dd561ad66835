"""What the estimators share: reading data and parameters as scikit-learn does."""

import numbers
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import _check_sample_weight, validate_data

from jaxreg import Fit


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    weight: np.ndarray | None

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weight is None else self.weight.sum(dtype=float)

    def variance(self, rows: Any = slice(None), is_centred: bool = True) -> np.ndarray:
        y, weight = self.y[rows].astype(float), None if self.weight is None else self.weight[rows]
        return np.average(
            (y - y[0] - np.average(y - y[0], 0, weight) if is_centred else y) ** 2, 0, weight
        )


def read_rows(estimator: Any, X: Any, y: Any, weight: Any, **checks: Any) -> Rows:
    # jaxreg finds a bad value in X at no cost, where scikit-learn would make a pass for it.
    checks |= {"dtype": [np.float64, np.float32], "ensure_all_finite": not _is_large(X)}
    checks |= {"skip_check_array": _are_clean(X, y)}
    X, y = validate_data(estimator, X, y, accept_sparse="csr", y_numeric=True, **checks)
    weight = None if weight is None else _check_sample_weight(weight, X, dtype=np.float64)
    return Rows(X, y.toarray() if scipy.sparse.issparse(y) else y, weight)


def _are_clean(X: Any, y: Any) -> bool:
    """Then scikit-learn's checks, which take as long as a small fit, would change nothing."""
    if not all(type(a) is np.ndarray and a.dtype == np.float64 for a in (X, y)):
        return False
    has_shape = X.ndim == 2 and y.shape == X.shape[:1] and len(X) > 1 and X.size > 0
    return bool(has_shape and np.isfinite(y).all() and (_is_large(X) or np.isfinite(X).all()))


def _is_large(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.size > 2**16


class Namesake:
    """It keeps the parameters and `predict` of the scikit-learn class that follows it."""

    _supported: ClassVar[dict[str, tuple[Any, ...]]]  # for the parameters that have limits here

    def _read(self, X: Any, y: Any, weight: Any, many_targets: bool = True) -> Rows:
        self._validate_params()  # type: ignore[attr-defined]
        for name, values in self._supported.items():
            value = getattr(self, name)
            if not isinstance(value, str | numbers.Number | np.bool_ | None) or value not in values:
                raise ValueError(
                    f"{name}={value!r} is not supported by jaxreg's {type(self).__name__}. Pass "
                    f"{' or '.join(map(repr, values))}, or use scikit-learn's."
                )
        return read_rows(self, X, y, weight, multi_output=many_targets)

    def _keep(self, fit: Fit, rows: Rows) -> None:
        """A single column of targets gives a flat `coef_`."""
        coef, dtype = fit.coef[0] if rows.y.shape[1:] == (1,) else fit.coef, rows.X.dtype
        self.coef_ = coef.astype(dtype)
        self.intercept_ = fit.intercept.astype(dtype) if vars(self)["fit_intercept"] else 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def requested(consumer: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    return {
        name: params[name] for name in get_routing_for_object(consumer).consumes(method, params)
    }


def split(cv: Any, rows: Rows, params: dict[str, Any]) -> Any:
    """As jaxreg's `cv`. `params` may hold what the splitter asks for, such as `groups`."""
    splitter = check_cv(cv)
    params = {name: value for name, value in params.items() if value is not None}
    weights = {} if rows.weight is None else {"sample_weight": rows.weight}
    wanted = requested(splitter, "split", params | weights)
    if unused := params.keys() - wanted.keys():
        raise ValueError(
            f"fit got {sorted(unused)}, which nothing takes. Leave it out, or pass a cv that does."
        )
    return list(splitter.split(rows.X, rows.y, **wanted))
