"""Far more columns than rows: the dual form and working sets."""

import tracemalloc
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from bench import numpy_baseline as baseline
from tests.plain_penalized import (
    RATIOS,
    WIDE,
    assert_optimal,
    assert_path_optimal,
    data,
    function,
    ridge_by_svd,
)


@pytest.mark.parametrize("kind", RATIOS)
def test_no_array_is_d_by_d(kind):
    X, y = jax.ShapeDtypeStruct((20, 7001), np.float32), jax.ShapeDtypeStruct((20,), np.float32)

    def everything(X, y):
        slope = jax.grad(partial(jaxreg.validation_loss, function(kind), X=X, y=y, cv=2))(1.0)
        return slope, function(kind, "_cv")(X, y)

    assert "7001,7001" not in str(jax.make_jaxpr(everything)(X, y))


@pytest.mark.parametrize("lam", [1e-200, 1e-12, 1, 1e12])
def test_ridge_keeps_its_digits_at_any_penalty(lam):
    X, y = data(WIDE)
    expected, _ = ridge_by_svd(X, y, lam)
    assert_allclose(jaxreg.ridge(X, y, lam).coef, expected, atol=1e-11 * abs(expected).max())


def test_ridge_with_a_few_huge_columns():
    X, y = data(WIDE)
    X[:, [5, 100, 200]] *= 1e9
    fit = jaxreg.ridge(X, y, 50)
    assert_optimal(fit.coef, fit.intercept, X, y, 50, 0)
    assert_path_optimal(jaxreg.ridge_path(X, y, [1e-3, 50, 1e20]), X, y, 0)


@pytest.mark.parametrize("rank", [5, 23])
def test_least_squares_takes_the_first_independent_columns(rank):
    X, y = data(WIDE)
    X[:, 1:60] = X[:, :1] * np.arange(1, 60)
    X[:, 59 + rank :] = X[:, 60:61] - X[:, 61:62]
    columns = [0, *range(60, 59 + rank)]
    assert_allclose(jaxreg.ridge(X, y, 0).coef, baseline.least_squares(X, y, columns)[0], atol=1e-7)
    assert_allclose(jaxreg.lasso(X, y, 0).predict(X), jaxreg.ridge(X, y, 0).predict(X), atol=1e-7)


def test_repeated_rows_are_solved_or_refused():
    X, y = data(WIDE)
    X[1] = X[0]
    assert_allclose(jaxreg.ridge(X, y, 1e-3).coef, ridge_by_svd(X, y, 1e-3)[0], atol=1e-9)
    with pytest.raises(ValueError, match="raise lam"):
        jaxreg.ridge(X, y, 1e-14)


def test_more_duplicates_than_a_working_set_holds():
    X, y = data((24, 40))
    X = X.repeat(300, 1)
    assert_path_optimal(jaxreg.lasso_path(X, y, n_lams=10), X, y, 1)
    fit = jaxreg.lasso(X, y, 2, init=np.zeros(X.shape[1]))
    tracemalloc.start()
    jaxreg.lasso(X, y, 2, init=np.zeros(X.shape[1]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * X.nbytes
    assert_optimal(fit.coef, fit.intercept, X, y, 2, 1)


@pytest.mark.parametrize("d", [20, WIDE[1] // 2])
def test_of_repeated_columns_the_first_with_the_least_penalty_is_used(d):
    X, y = data((WIDE[0], d))
    lams = jaxreg.lam_max(X, y) * np.geomspace(0.9, 1e-2, 100)
    expected, twice = jaxreg.lasso_path(X, y, lams).coefs, np.hstack([X, 1 - X])
    path = jaxreg.lasso_path(twice, y, lams)
    assert_allclose(path.coefs[:, :d], expected, atol=1e-9)
    assert not path.coefs[:, d:].any()
    fit = jaxreg.lasso(twice, y, lams[50] * np.repeat([1 + 1e-9, 1], d))
    assert_allclose(fit.coef, np.r_[np.zeros(d), -expected[50]], atol=1e-9)


def test_a_start_that_is_shared_among_repeated_columns_stands():
    X, y = data((WIDE[0], WIDE[1] // 2))
    start = np.tile(jaxreg.lasso(X, y, 5).coef, 2) / 2
    assert jaxreg.lasso(np.hstack([X, X]), y, 5, init=start, max_iter=40).converged


@pytest.mark.parametrize(("ratio", "least"), [(0.9, 10), (0.02, 256), (1e-4, 2048)])
def test_the_elastic_net_outgrows_its_working_sets(ratio, least):
    X, y = data((24, 5000))
    fit = jaxreg.elastic_net(X, y, 20, ratio)
    assert np.count_nonzero(fit.coef) > least
    assert_optimal(fit.coef, fit.intercept, X, y, 20, ratio)


def test_a_path_through_two_sizes_of_working_set():
    X, y = data((420, 2500), rho=0.9)
    path = jaxreg.lasso_path(X, y, lam_min_ratio=1e-3)
    assert np.count_nonzero(path.coefs[-1]) > 300
    assert_path_optimal(path, X, y, 1)


@pytest.mark.parametrize("solver", ["fista", "ista"])
def test_plain_solvers(solver):
    X, y = data(WIDE)
    assert_allclose(
        jaxreg.lasso(X, y, 60, solver=solver).coef, jaxreg.lasso(X, y, 60).coef, atol=1e-6
    )


def test_lam_max_from_the_rows_empties_a_fit_from_cross_products():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((8000, 260)) + 25 * (seed % 2)
        y = X[:, 0] + 0.3 * rng.standard_normal(8000)
        assert not jaxreg.lasso(X, y, jaxreg.lam_max(X, y)).coef.any()
