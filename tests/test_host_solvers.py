"""Penalised calls that run in NumPy: they compile nothing, and agree with the compiled kernels."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import jaxreg
from bench.numpy_baseline import objective_and_gap
from bench.problems import make
from jaxreg._core.modes import Mode
from jaxreg._core.row_sums import one_thread

TALL, FEW_ROWS, WIDE = (60, 11), (30, 70), (25, 310)
CALLS = {
    "ridge": partial(jaxreg.ridge, lam=3.0),
    "lasso": partial(jaxreg.lasso, lam=3.0),
    "elastic_net": partial(jaxreg.elastic_net, lam=3.0),
    "lam_max": jaxreg.lam_max,
    "lasso_path": partial(jaxreg.lasso_path, n_lams=12),
    "elastic_net_path": partial(jaxreg.elastic_net_path, n_lams=12),
    "lasso_cv": partial(jaxreg.lasso_cv, n_lams=12, cv=3),
    "elastic_net_cv": partial(jaxreg.elastic_net_cv, n_lams=12, cv=3),
    "ridge_path": jaxreg.ridge_path,
    "ridge_cv": jaxreg.ridge_cv,
    "leave-one-out": partial(jaxreg.ridge_cv, cv="loo"),
    "loss by folds": partial(jaxreg.validation_loss, jaxreg.lasso, 3.0, cv=3),
    "loss on rows": lambda X, y, **options: jaxreg.validation_loss(
        jaxreg.ridge, 3.0, X, y, validation=(X[:9] + 1, y[:9], np.arange(9)), **options
    ),
}


def data(shape, seed=0, rho=0.7):
    X, y = make(*shape, 4, rho=rho, seed=seed)
    return X * np.linspace(0.5, 4, shape[1]) + 3, y + 5


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("has_options", [False, True])
def test_a_first_call_compiles_nothing(name, shape, has_options, caplog):
    X, y = data(shape)
    options = {"standardize": name != "leave-one-out", "sample_weight": np.arange(len(y)) % 4}
    jax.clear_caches()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        result = CALLS[name](X, y, **options if has_options else {})
    assert not caplog.records
    floats = [a for a in map(np.asarray, jax.tree.leaves(result)) if a.dtype.kind == "f"]
    assert all(a.dtype == np.float64 for a in floats)


@pytest.mark.parametrize(
    ("name", "shape"), [*((name, TALL) for name in CALLS), *((n, WIDE) for n in list(CALLS)[8:11])]
)
def test_numpy_and_the_kernel_agree(name, shape, x64):
    X, y = data(shape)
    ours, compiled = CALLS[name](X, y), CALLS[name](jnp.asarray(X), jnp.asarray(y))
    leaves = (jax.tree.leaves_with_path(result) for result in (ours, compiled))
    for (path, a), (_, b) in zip(*leaves, strict=True):
        assert np.shape(a) == b.shape
        if not any(word in str(path) for word in ("n_iter", "anchor")):
            assert_allclose(a, b, 1e-9, 1e-11)


@pytest.mark.parametrize("shape", [TALL, FEW_ROWS, WIDE])
@pytest.mark.parametrize("ratio", [1, 0.999, 0.5, 0.01])
@pytest.mark.parametrize("seed", range(4))
def test_fits_from_any_start_close_their_gaps(shape, ratio, seed):
    X, y = data(shape, seed, rho=[0, 0.5, 0.9, 0.97][seed])
    rng, top = np.random.default_rng(seed), jaxreg.lam_max(X, y, ratio)
    assert not jaxreg.elastic_net(X, y, top, ratio).coef.any()
    for share in 0.999, 0.3, 0.02:
        fit = jaxreg.elastic_net(X, y, share * top, ratio)
        assert objective_and_gap(X, y, share * top, fit.coef, ratio)[1] < 1e-12
        init = fit.coef * rng.uniform(-0.3, 1.5, shape[1]) + rng.normal(0, 1e-3, shape[1])
        again = jaxreg.elastic_net(X, y, share * top, ratio, init=init)
        assert_array_equal(again.coef != 0, fit.coef != 0)
        assert_allclose(again.coef, fit.coef, atol=1e-10)


@pytest.mark.parametrize("shape", [TALL, (45, 30), (90, 40), (200, 130)])
@pytest.mark.parametrize("ratio", [0.999, 0.5])
@pytest.mark.parametrize("rho", [0, 0.9, 0.998])
def test_tall_paths_close_their_gaps(shape, ratio, rho):
    X, y = data(shape, 1, rho)
    path = jaxreg.elastic_net_path(X, y, l1_ratio=ratio, n_lams=40, lam_min_ratio=1e-5)
    assert not path.coefs[0].any()
    for lam, coef in zip(path.lams, path.coefs, strict=True):
        assert objective_and_gap(X, y, lam, coef, ratio)[1] < 1e-9
        assert_array_equal(coef != 0, jaxreg.elastic_net(X, y, lam, ratio).coef != 0)


@pytest.mark.parametrize("offset", [0, 20, 1e7])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("lam", [1e-3, 1e3])
def test_wide_ridge_with_or_without_a_copy(offset, order, fit_intercept, lam):
    X, y = make(20, 300, 4)
    X = np.asarray(X + offset * (fit_intercept or offset < 100), order=order)
    X.flags.writeable, Z = False, X - X[0] * fit_intercept
    U, s, Vt = np.linalg.svd(Z - Z.mean(0) * fit_intercept, full_matrices=False)
    expected = (y - y.mean() * fit_intercept) @ U * s / (s * s + lam) @ Vt
    assert_allclose(jaxreg.ridge(X, y, lam, fit_intercept=fit_intercept).coef, expected, atol=1e-11)


def test_max_iter_leaves_the_exact_steps_of_a_path_alone():
    path = partial(jaxreg.elastic_net_path, *data(TALL), [100.0, 1.0])
    assert_array_equal(path(max_iter=0).coefs, path().coefs)


def test_calls_overlap_and_the_last_restores_the_threads():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        before = counts()
        with one_thread():
            assert pool.submit(jaxreg.lasso, *data(TALL), 3.0).result(60).converged
            assert counts() == {1}
        assert counts() == before


def test_the_elastic_net_shares_weight_among_duplicates_or_refuses():
    X = np.random.default_rng(0).standard_normal((40, 8))
    X[:, 1] = X[:, 0]
    fit = partial(jaxreg.elastic_net, X, X[:, 0] + X[:, 2], l1_ratio=0.999)
    assert_allclose(fit(1e-16).coef[:3], [0.5, 0.5, 1], 1e-10)
    with pytest.raises(ValueError, match="nearly dependent"):
        fit(1e-22)


@pytest.mark.parametrize("solver", ["auto", "fista"])
def test_fits_that_run_out_of_steps_warn_at_the_callers_line(solver):
    (X, y), options = data(TALL, rho=0.99), {"solver": solver, "max_iter": 1}
    with pytest.warns(jaxreg.ConvergenceWarning) as caught:
        jaxreg.validation_loss(jaxreg.lasso, 0.1, X, y, validation=(X, y), **options)
        tuned = jaxreg.tune(jaxreg.lasso, X, y, lams=[0.1, 1], **options)
    assert tuned.status == jaxreg.Status.NOT_CONVERGED
    assert tuned.lam in (0.1, 1) and np.isfinite([tuned.loss, *tuned.fit.coef]).all()
    assert {warning.filename for warning in caught} == {__file__}


def test_wide_ridge_refines_wherever_its_heaviest_row_is():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 40)) + 1e5 * rng.normal(size=(10, 1)) * rng.normal(size=40)
    rows = X, X[:, 0] / 1e5 + rng.normal(size=10), np.r_[np.ones(9), 2]
    first, last = (
        jaxreg.ridge_cv(X, y, [1.0], cv="loo", sample_weight=weight).fit.coef
        for X, y, weight in ([a[::-1] for a in rows], rows)
    )
    assert_allclose(last, first, atol=1e-8 * abs(first).max())


def one_hot(n, levels, factors, seed):
    rng = np.random.default_rng(seed)
    X = np.eye(levels)[rng.integers(levels, size=(n, factors))].reshape(n, -1)
    return X, X[:, :8] @ rng.standard_normal(8) + rng.standard_normal(n)


@pytest.mark.parametrize("shape", [(300, 2, 6), (300, 4, 40), (60, 4, 12), (60, 4, 80)])
@pytest.mark.parametrize("seed", range(3))
def test_full_sets_of_dummies_give_independent_columns_in_numpy(shape, seed, monkeypatch):
    monkeypatch.delattr(Mode, "call")
    X, y = one_hot(*shape, seed)
    lams = jaxreg.lam_max(X, y) * np.array([0.5, 0.2, 0.05])
    fits = [(lam, jaxreg.lasso(X, y, lam).coef) for lam in lams]
    if X.shape[1] > len(y):
        fits += zip(lams, jaxreg.lasso_path(X, y, lams).coefs, strict=True)
    for lam, coef in fits:
        assert objective_and_gap(X, y, lam, coef, 1)[1] < 1e-12
        assert np.linalg.matrix_rank((X - X.mean(0))[:, coef != 0]) == np.count_nonzero(coef)
        assert shape[1] > 2 or not coef[1::2].any()


@pytest.mark.parametrize("scale", [1e150, 5e152])
@pytest.mark.parametrize("shape", [(60, 6), (20, 60)])
def test_a_default_grid_near_the_largest_float(scale, shape):
    X, y = make(*shape, 2)
    path = jaxreg.ridge_path(X * scale, y)
    expected = jaxreg.ridge_path(X, y, path.lams / scale**2).coefs
    assert_allclose(path.coefs * scale, expected, atol=1e-12)
    with pytest.raises(ValueError, match="too large to square"):
        jaxreg.ridge(X * 3e153, y, 1)


@pytest.mark.parametrize("seed", range(4))
def test_folds_pick_the_minimiser_that_a_fit_does(seed):
    """The first fold's held-out rows have a level that tells minimisers apart."""
    X, y = one_hot(120, 4, 3, seed)
    X[:5, :4] = 0
    errors = []
    for test in np.split(np.arange(120), 3):
        fit = jaxreg.lasso(np.delete(X, test, 0), np.delete(y, test), 0.5)
        errors.append(((fit.predict(X[test]) - y[test]) ** 2).mean())
    assert_allclose(jaxreg.validation_loss(jaxreg.lasso, 0.5, X, y, cv=3), np.mean(errors), 1e-10)
