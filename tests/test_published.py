"""Answers from R's leaps and from the books, on public data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.conftest import DATA
from tests.plain_penalized import RATIOS, assert_path_optimal, function

METHODS = {
    "exhaustive": jaxreg.best_subset,
    "forward": jaxreg.forward_selection,
    "backward": jaxreg.backward_selection,
}


def answers(name):
    return json.loads((DATA / name).read_text()) if DATA.is_dir() else {}


LEAPS, PUBLISHED = answers("leaps.json"), answers("published.json")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LEAPS)
def test_leaps(dataset, name, method):
    X, y, names = dataset(name)
    expected = LEAPS[name][method]
    selection = METHODS[method](X, y, max_k=max(map(int, expected)))
    for size, entry in expected.items():
        assert set(names[selection.supports[int(size)]]) == set(entry["columns"])
        assert_allclose(selection.scores[int(size)] * len(y), entry["rss"], rtol=1e-9)


def assert_model(coef, intercept, names, entry):
    expected = [entry["coefficients"].get(name, 0) for name in names]
    assert_allclose(coef, expected, rtol=0, atol=entry["abs_tolerance"])
    assert_allclose(intercept, entry["intercept"], rtol=0, atol=entry["abs_tolerance"])


@pytest.mark.parametrize("key", ["esl_prostate_least_squares", "esl_prostate_best_subset"])
def test_prostate(dataset, key):
    everyone, _, names = dataset("prostate")
    train, test = (
        ((X - everyone.mean(0)) / everyone.std(0, ddof=1), y)
        for X, y, _ in map(dataset, ["prostate_train", "prostate_test"])
    )
    entry = PUBLISHED[key]
    selection = jaxreg.best_subset(*train, k=entry["size"])
    assert_model(selection.coef, selection.intercept, names, entry)
    errors = (selection.predict(test[0]) - test[1]) ** 2
    found = errors.mean(), errors.std(ddof=1) / np.sqrt(len(errors))
    expected = entry["test_mse"], entry["test_mse_standard_error"]
    assert_allclose(found, expected, atol=entry["abs_tolerance"])


@pytest.mark.parametrize("method", METHODS)
def test_hitters_at_size_7(dataset, method):
    X, y, names = dataset("hitters")
    selection = METHODS[method](X, y)
    entry = PUBLISHED[f"islr_hitters_{method}_7"]
    assert_model(selection.coefs[7], selection.intercepts[7], names, entry)


def test_hitters_by_bic(dataset):
    X, y, names = dataset("hitters")
    selection = jaxreg.best_subset(X, y)
    assert_model(selection.coef, selection.intercept, names, PUBLISHED["islr_hitters_best_bic"])


def test_hitters_ridge(dataset):
    X, y, names = dataset("hitters")
    entry = PUBLISHED["islr_hitters_ridge"]
    fit = jaxreg.ridge(X / X.std(0), y, entry["penalty"])
    assert_model(fit.coef / X.std(0), fit.intercept, names, entry)


@pytest.mark.parametrize("method", ["exhaustive", "forward"])
def test_credit(dataset, method):
    X, y, names = dataset("credit")
    selection = METHODS[method](X, y)
    for size, columns in PUBLISHED["islr_credit_table_6_1"][method].items():
        assert list(names[selection.supports[int(size)]]) == columns


@pytest.mark.parametrize("method", METHODS)
def test_detroit(dataset, method):
    X, y, names = dataset("detroit")
    entry, selection = PUBLISHED["miller_detroit"], METHODS[method](X, y)
    rss = selection.scores[3] * len(y)
    assert_allclose(rss, entry["size_3_rss"][method], atol=entry["abs_tolerance"])
    if method == "exhaustive":
        assert list(names[selection.supports[6]]) == entry["best_size_6"]


@pytest.mark.parametrize("name", ["hitters", "diabetes64", "ozone44", "gasoline", "eyedata"])
def test_lasso_is_optimal_on_hard_data(dataset, name):
    X, y, _ = dataset(name)
    X, y = (X - X.mean(0)) / X.std(0), y - y.mean()
    lam_max = 2 * np.abs(X.T @ y).max()
    for lam in lam_max * np.array([0.5, 1e-2, 1e-4, 1e-7]):
        fit = jaxreg.lasso(X, y, lam)
        slopes, used = 2 * X.T @ (y - fit.predict(X)) / lam, fit.coef != 0
        assert_allclose(slopes[used], np.sign(fit.coef[used]), atol=1e-11 * lam_max / lam)
        assert (np.abs(slopes[~used]) <= 1 + 1e-11 * lam_max / lam).all()


def test_islr_ridge(dataset):
    (X, y, names), entry = dataset("hitters"), PUBLISHED["islr_hitters_ridge"]
    lam = len(y) * entry["glmnet_lambda"] / y.std()
    fit = jaxreg.ridge(X, y, lam, standardize=True)
    assert_model(fit.coef, fit.intercept, names, entry)
    path = jaxreg.ridge_path(X, y, [1, entry["penalty"]], standardize=True)
    assert_model(path.coefs[1], path.intercepts[1], names, entry)


def test_lars_diabetes(dataset):
    (X, y, names), entry = dataset("diabetes"), PUBLISHED["lars_diabetes"]
    lams = np.append(jaxreg.lam_max(X, y) * np.geomspace(1, 1e-4, 3000), 0)
    coefs = jaxreg.lasso_path(X, y, lams).coefs
    used, norms = coefs != 0, abs(coefs).sum(1)
    assert list(names[used.argmax(0).argsort()]) == entry["entry_order"]
    assert list(names[used[abs(norms - 1000).argmin()]]) == entry["lasso_active_at_l1_norm_1000"]
    assert list(names[(used[:-1] & ~used[1:]).any(0)]) == entry["lasso_leaves_and_reenters"]
    assert_allclose(norms[-1], entry["least_squares_l1_norm"], atol=entry["abs_tolerance"])


@pytest.mark.parametrize("kind", RATIOS)
@pytest.mark.parametrize("name", ["gasoline", "eyedata", "ozone44"])
def test_paths_are_optimal(dataset, name, kind):
    X, y, _ = dataset(name)
    for ratio in 1e-3, 1e-9:
        path = function(kind, "_path")(X, y, n_lams=30, lam_min_ratio=ratio)
        assert_path_optimal(path, X, y, RATIOS[kind])
