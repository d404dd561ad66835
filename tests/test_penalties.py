"""The elastic net, penalties by column and by target, standardising, and warm starts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import jaxreg
from bench import peers
from jaxreg import Status
from tests.plain_penalized import (
    RATIOS,
    TALL,
    assert_optimal,
    data,
    deviations,
    each_kind,
    each_route,
    each_shape,
    function,
    weights,
)


@each_shape
@pytest.mark.parametrize("ratio", [0.05, 0.5, 0.99])
def test_elastic_net_against_scikit_learn(shape, ratio):
    (X, y), weight, alpha = data(shape), weights(shape[0]), 0.3
    theirs = linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-14, max_iter=10**6)
    lam = weight.sum() * alpha * (1 + ratio)
    ours = jaxreg.elastic_net(X, y, lam, 2 * ratio / (1 + ratio), sample_weight=weight)
    assert_allclose(ours.coef, theirs.fit(X, y, weight).coef_, atol=1e-9)
    assert_allclose(ours.intercept, theirs.intercept_)


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
@pytest.mark.parametrize("standardize", [False, True])
def test_against_glmnet(alpha, standardize):
    (X, y), lambdas = data(TALL), np.array([1, 0.1, 0.01])
    try:
        coefs = peers.glmnet(X, y, lambdas, alpha, standardize, threshold=1e-22).answer
    except peers.NotInstalled:
        pytest.skip("R's glmnet is not installed")
    l1, l2 = 2 * len(y) * alpha, len(y) * (1 - alpha) / y.std()
    path = jaxreg.elastic_net_path(
        X, y, lambdas * (l1 + l2), l1 / (l1 + l2), standardize=standardize
    )
    assert_allclose(path.coefs, coefs, atol=1e-8)


def test_the_ends_of_l1_ratio(x64):
    X, y = data(TALL)
    for ratio, fit in enumerate([jaxreg.ridge, jaxreg.lasso]):
        for held in ratio, jnp.array(ratio):
            assert_allclose(jaxreg.elastic_net(X, y, 9, held).coef, fit(X, y, 9).coef, atol=1e-11)


@each_kind
@each_shape
def test_optimality_with_any_penalties(kind, shape):
    for seed in range(8):
        (X, y), rng = data(shape, seed, rho=[0, 0.95][seed % 2]), np.random.default_rng(seed)
        lam = 10 ** rng.uniform(-3, 1.5) * rng.uniform(0.2, 5, shape[1])
        lam[rng.choice(shape[1], 4, replace=False)] = 0, 0, np.inf, np.inf
        options = {"sample_weight": weights(len(y), seed), "fit_intercept": seed % 4 < 2}
        fit = function(kind)(X, y, lam, standardize=True, **options)
        assert_optimal(
            fit.coef, fit.intercept, X, y, lam, RATIOS[kind], standardize=True, **options
        )


@pytest.mark.parametrize("solver", ["fista", "ista"])
def test_plain_solvers_converge_with_unpenalised_columns(solver):
    (X, y), lam = data(TALL), np.array([0, np.inf, 0, *[20] * 6])
    for fit in jaxreg.lasso, jaxreg.elastic_net:
        assert_allclose(fit(X, y, lam, solver=solver).coef, fit(X, y, lam).coef, atol=1e-4)


@each_route
def test_standardize_is_scaling_by_hand(kind, shape):
    (X, y), weight = data(shape), weights(shape[0])
    X[:, 2] = 0.1
    scale = np.where(np.arange(shape[1]) == 2, 1, deviations(X, weight))
    by_hand = function(kind)(X / scale, y, 7, sample_weight=weight).coef / scale
    units = np.geomspace(1e-9, 1e9, shape[1])
    fit = function(kind)(X * units, y, 7, sample_weight=weight, standardize=True)
    assert_allclose(fit.coef * units, by_hand, atol=1e-10)
    assert fit.coef[2] == 0


@each_shape
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_lam_max_is_where_the_model_empties(shape, ratio):
    factor = np.array([0, np.inf, *np.linspace(0.5, 2, shape[1] - 2)])
    for seed in range(4):
        X, y = data(shape, seed)
        options = {"sample_weight": weights(len(y)), "standardize": True, "fit_intercept": seed < 2}
        top = jaxreg.lam_max(X, y, ratio, penalty_factor=factor, **options)
        assert not jaxreg.elastic_net(X, y, top * factor, ratio, **options).coef[1:].any()
        assert jaxreg.elastic_net(X, y, 0.9999 * top * factor, ratio, **options).coef[1:].any()


def test_lam_max_by_hand():
    X, Y = data(TALL, targets=3)
    assert_allclose(jaxreg.lam_max(X, Y), 2 * abs(X.T @ (Y - Y.mean(0))).max(0))
    assert jaxreg.lam_max(X, np.ones(len(X))) == 0
    assert jaxreg.lam_max(X, Y[:, 0], 0) == np.inf


@each_shape
@pytest.mark.parametrize("fit", [jaxreg.lasso, jaxreg.elastic_net])
def test_warm_starts(shape, fit):
    X, y = data(shape)
    cold = fit(X, y, 5)
    for init in cold, fit(X, y, 50).coef, np.full(shape[1], 1e12):
        assert_allclose(fit(X, y, 5, init=init).coef, cold.coef, atol=1e-9)
    assert fit(X, y, 5, init=cold).n_iter <= 1


@each_route
def test_many_targets(kind, shape):
    (X, Y), rng = data(shape, targets=3), np.random.default_rng(0)
    d = shape[1]
    sizes = [(), (3, 1), (1, d), (3, d)] if shape == TALL or kind == "ridge" else [(3, 1)]
    for lam in (rng.uniform(1, 30, size) for size in sizes):
        fit = function(kind)(X, Y, lam)
        assert (fit.coef.shape, fit.status.shape) == ((3, d), (3,))
        assert_allclose(fit.predict(X), X @ fit.coef.T + fit.intercept)
        for coef, intercept, y, own in zip(
            fit.coef, fit.intercept, Y.T, np.broadcast_to(lam, (3, d)), strict=True
        ):
            assert_optimal(coef, intercept, X, y, own, RATIOS[kind])
    assert "3 targets" in repr(fit)


@each_kind
def test_hundreds_of_targets_with_a_penalty_each(kind):
    X, rng = data((150, 120), rho=0.9)[0], np.random.default_rng(0)
    Y, lam = rng.standard_normal((150, 500)), np.geomspace(1e-6, 1e6, 500)[:, None]
    lam[:2, 0] = 0, np.inf
    fit = function(kind)(X, Y, lam)
    for i in 0, 1, *range(2, 500, 21):
        assert_optimal(fit.coef[i], fit.intercept[i], X, Y[:, i], lam[i], RATIOS[kind])


@each_kind
def test_a_bad_target_ruins_only_itself(kind):
    X, Y = data(TALL, targets=3)
    expected = function(kind)(X, Y[:, 0], 2.0).coef
    Y[3, 1] = np.nan
    fit = jax.jit(function(kind))(X, Y, np.array([[2], [2], [-1]]))
    assert_array_equal(fit.status, [Status.OK, Status.BAD_DATA, Status.BAD_LAM])
    assert_allclose(fit.coef[0], expected, atol=1e-4)
    assert np.isnan(fit.coef[1:]).all()


@each_route
def test_vmap_over_weights(kind, shape):
    X, y = data(shape)
    draws = np.random.default_rng(0).multinomial(len(y), np.full(len(y), 1 / len(y)), 5)
    fit = partial(function(kind), X, y, 40.0)
    batch = jax.vmap(lambda weight: fit(sample_weight=weight))(draws)
    assert_allclose(batch.coef, [fit(sample_weight=weight).coef for weight in draws], atol=2e-4)


def test_vmap_of_ridge_over_many_penalties():
    (X, y), lams = data(TALL), np.array([0, np.inf, -1, *np.geomspace(1e-8, 1e12, 40)])
    batch = jax.vmap(partial(jaxreg.ridge, X, y))(lams)
    assert batch.status[2] == Status.BAD_LAM
    for coef, lam in zip(np.delete(batch.coef, 2, 0), np.delete(lams, 2), strict=True):
        expected = jaxreg.ridge(X, y, lam).coef
        assert_allclose(coef, expected, atol=1e-4 * abs(expected).max())
