"""Every public function of data, as one whose answer ignores the order and units of the columns."""

from functools import partial

import numpy as np
import pytest

import jaxreg
from tests.helpers import D, N

LABELS = np.arange(N) % 3


def _penalised(f, *args, **options):
    return lambda X, y, cv, **weight: f(X, y, *args, standardize=True, **options, **weight)


def _scored(f, **options):
    return lambda X, y, cv, **weight: f(X, y, cv=cv, **options, **weight)


def _loss(X, y, **options):
    return jaxreg.validation_loss(jaxreg.lasso, 3.0, X, y, standardize=True, **options)


def _all_columns(X, y, **options):
    return jaxreg.fit_subsets(X, y, np.ones((1, D if y is None else np.shape(X)[1])), **options)


_CALLS = {
    "ridge": _penalised(jaxreg.ridge, 3.0),
    "lasso": _penalised(jaxreg.lasso, 3.0),
    "elastic_net": _penalised(jaxreg.elastic_net, 3.0),
    "lam_max": _penalised(jaxreg.lam_max),
    "ridge_path": _penalised(jaxreg.ridge_path),
    "lasso_path": _penalised(jaxreg.lasso_path),
    "elastic_net_path": _penalised(jaxreg.elastic_net_path),
    "ridge_cv": _scored(jaxreg.ridge_cv, standardize=True),
    "lasso_cv": _scored(jaxreg.lasso_cv, standardize=True),
    "elastic_net_cv": _scored(jaxreg.elastic_net_cv, standardize=True),
    "validation_loss": _scored(_loss),
    "tune": _scored(partial(jaxreg.tune, jaxreg.ridge), standardize=True),
    "best_subset": _scored(jaxreg.best_subset),
    "forward_selection": _scored(jaxreg.forward_selection),
    "backward_selection": _scored(jaxreg.backward_selection),
    "fit_subsets": _scored(_all_columns),
}
each_call = pytest.mark.parametrize("name", _CALLS)


def result(name, X, y, cv=LABELS, **weight):
    return _CALLS[name](X, y, cv, **weight)


def answer(name, X, y, at=None, **options):
    """A number, or else predictions for the rows `at`."""
    found = result(name, X, y, **options)
    return found.predict(X if at is None else at) if hasattr(found, "predict") else found
