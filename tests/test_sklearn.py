"""The estimators give what their namesakes give, and work where those work."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxreg
from jaxreg import sklearn as ours
from tests.helpers import D, problem

X, y = problem(0)
Y, WEIGHT = np.column_stack([y, X[:, 0] - y]), np.arange(len(y)) % 4 * 0.7
TIGHT = {"tol": 1e-14, "max_iter": 100_000}
SEARCHES = {
    ours.BestSubset: jaxreg.best_subset,
    ours.ForwardSelection: jaxreg.forward_selection,
    ours.BackwardSelection: jaxreg.backward_selection,
}


def assert_same_attributes(name, options, *data, **params):
    tight = {} if name.startswith("Ridge") else TIGHT
    theirs = getattr(linear_model, name)(**options, **tight).fit(*data, **params)
    found = getattr(ours, name)(**options).fit(*data, **params)
    for attribute, expected in vars(theirs).items():
        if attribute.endswith("_") and attribute not in ("n_iter_", "solver_"):
            assert np.shape(getattr(found, attribute)) == np.shape(expected), attribute
            assert_allclose(getattr(found, attribute), expected, 1e-6, 1e-9, err_msg=attribute)
    assert_allclose(found.predict(data[0]), theirs.predict(data[0]), 1e-6)


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("Ridge", {}, y),
        ("Ridge", {"alpha": np.array([0.1, 30]), "fit_intercept": False}, Y),
        ("Ridge", {}, y[:, None]),
        ("Lasso", {}, y),
        ("Lasso", {"alpha": 0.1}, Y),
        ("Lasso", {"alpha": 0.1, "fit_intercept": False}, y[:, None]),
        ("ElasticNet", {}, y),
        ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.9}, y),
        ("RidgeCV", {}, y),
        ("RidgeCV", {"alpha_per_target": True}, Y),
        ("RidgeCV", {"store_cv_results": True}, Y),
        ("RidgeCV", {"scoring": "explained_variance"}, y),
        ("RidgeCV", {"scoring": "r2", "alpha_per_target": True}, Y),
        ("RidgeCV", {"cv": 3}, y),
        ("RidgeCV", {"cv": 3}, Y),
        ("RidgeCV", {"cv": 3, "scoring": "neg_mean_squared_error"}, y),
        ("RidgeCV", {"cv": 3, "scoring": "neg_mean_absolute_error"}, y),
        ("LassoCV", {}, y),
        ("LassoCV", {"alphas": [0.01, 1, 0.1], "cv": 3, "fit_intercept": False}, y),
        ("ElasticNetCV", {"l1_ratio": [0.1, 0.9], "alphas": 3, "cv": 3, "n_jobs": 2}, y),
    ],
)
def test_namesakes(name, options, target, weight):
    if weight is not None and "scoring" in options and "cv" not in options:
        weight = weight + 0.1  # as scikit-learn divides by it
    assert_same_attributes(name, options, X, target, sample_weight=weight)


def test_sparse_and_float32_input():
    found = ours.Lasso(0.1).fit(scipy.sparse.csc_matrix(np.float32(X)), y)
    assert found.coef_.dtype == np.float32
    assert_allclose(found.sparse_coef_.toarray()[0], ours.Lasso(0.1).fit(X, y).coef_, atol=1e-5)


def test_groups_reach_the_splitter():
    groups = np.arange(len(y)) % 6
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same_attributes("LassoCV", {"cv": GroupKFold(3), "alphas": 3}, X, y, groups=groups)
        for cv, request in (None, False), (3, True):
            scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=request)
            options = {"cv": cv, "scoring": scorer}
            assert_same_attributes("RidgeCV", options, X, y, sample_weight=WEIGHT + 0.1)
    found = ours.ForwardSelection(cv=GroupKFold(3)).fit(X, y, groups=groups).selection_
    assert found.score == jaxreg.forward_selection(X, y, cv=GroupKFold(3).split(X, y, groups)).score


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.RidgeCV(cv=len(y)), "has no R²"),
        (ours.RidgeCV([-1, 1], cv=3, scoring="neg_max_error"), "alphas holds -1"),
        (ours.LassoCV(eps=2), "eps is 2"),
    ],
)
def test_settings_with_no_meaning_are_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)


def test_warm_start_and_running_out_of_steps():
    rng = np.random.default_rng(0)
    twins = X[:, :1] + 0.01 * rng.standard_normal(X.shape)
    Y = np.column_stack([y, -y])  # which descent solves, where one target takes a few pivots
    with pytest.warns(ConvergenceWarning):
        short = ours.Lasso(1e-6, max_iter=1, tol=0, warm_start=True).fit(twins, Y)
    assert_allclose(
        short.set_params(max_iter=1000).fit(twins, Y).coef_[0], ours.Lasso(1e-6).fit(twins, y).coef_
    )


@pytest.mark.parametrize(
    "estimator",
    [
        ours.Ridge(positive=True),
        ours.Ridge(solver="sag"),
        ours.RidgeCV(gcv_mode="svd"),
        ours.Lasso(positive=True),
        ours.ElasticNet(precompute=np.eye(D)),
        ours.LassoCV(selection="random"),
    ],
)
def test_what_is_not_supported_is_refused(estimator):
    with pytest.raises(ValueError, match="is not supported by jaxreg"):
        estimator.fit(X, y)


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_search_is_a_regressor_and_a_selector(kind):
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    options = {"k": 3, "cv": np.arange(len(y)) % 3, "include": "a", "groups": {"late": ["f", "g"]}}
    expected = SEARCHES[kind](frame, y, **options, sample_weight=WEIGHT)
    found = kind(**options).set_output(transform="pandas").fit(frame, y, sample_weight=WEIGHT)
    assert tuple(found.transform(frame)) == found.selection_.names == expected.names
    assert_array_equal(found.coef_, expected.coef)
    assert_allclose(found.predict(frame), expected.predict(frame))
    with pytest.raises(ValueError, match="which nothing takes"):
        kind().fit(X, y, sample_weights=WEIGHT)


def test_pipelines_in_a_parallel_grid_search():
    estimators = [getattr(ours, name)() for name in ours.__all__]
    pipeline = make_pipeline(StandardScaler(), ours.Ridge())
    search = GridSearchCV(pipeline, {"ridge": estimators}, cv=2, error_score="raise")
    scores = [search.set_params(n_jobs=n).fit(X, y).cv_results_["mean_test_score"] for n in (2, 1)]
    assert_allclose(*scores)
    selecting = make_pipeline(ours.ForwardSelection(k=2), linear_model.LinearRegression())
    assert_allclose(selecting.fit(X, y).predict(X), jaxreg.forward_selection(X, y, 2).predict(X))
