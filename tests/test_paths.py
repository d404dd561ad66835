"""Paths against the optimality conditions, single fits and scikit-learn."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import jaxreg
from bench import numpy_baseline as baseline
from jaxreg import Status
from jaxreg._core.products import Products
from jaxreg._penalized.l1.homotopy import follow
from tests.helpers import HARD
from tests.plain_penalized import (
    RATIOS,
    TALL,
    assert_path_optimal,
    data,
    each_kind,
    each_route,
    each_shape,
    function,
    ridge_by_svd,
    tied,
    weights,
)


@each_kind
@each_shape
def test_default_paths_are_optimal(kind, shape):
    cases = [data(shape, seed, rho) for seed, rho in enumerate([0, 0.9, 0.999])]
    cases += [tied(shape, seed) for seed in range(6)] + [
        hard(*data(shape)) for hard in HARD.values()
    ]
    for X, y in cases:
        assert_path_optimal(function(kind, "_path")(X, y), X, y, RATIOS[kind])


@each_route
def test_paths_with_every_option(kind, shape):
    factor = np.array([0, np.inf, 0, *np.linspace(0.5, 2, shape[1] - 3)])
    for seed in range(4):
        X, y = data(shape, seed)
        options = {"sample_weight": weights(len(y), seed), "fit_intercept": seed < 2}
        options |= {"standardize": True, "penalty_factor": factor}
        path = function(kind, "_path")(X, y, n_lams=12, lam_min_ratio=1e-6, **options)
        assert_allclose(path.lams, np.geomspace(1, 1e-6, 12) * path.lams[0])
        assert_path_optimal(path, X, y, RATIOS[kind], **options)


@each_route
def test_lams_keep_their_order(kind, shape):
    (X, y), lams = data(shape), [3, 100, 0, 3, np.inf, 1e-4, 1e9]
    path = function(kind, "_path")(X, y, lams)
    assert_array_equal(path.lams, lams)
    assert_path_optimal(path, X, y, RATIOS[kind])
    assert_allclose(path.predict(X), X @ path.coefs.T + path.intercepts, atol=1e-9)


@each_shape
def test_against_scikit_learn(shape):
    X, y = (a - a.mean(0) for a in data(shape))
    alphas, coefs, _ = linear_model.lasso_path(X, y, eps=1e-2, tol=1e-14, max_iter=10**6)
    path = jaxreg.lasso_path(X, y, lam_min_ratio=1e-2)
    assert_allclose(path.lams, 2 * len(y) * alphas)
    assert_allclose(path.coefs, coefs.T, atol=1e-8)
    assert not path.coefs[0].any()
    assert path.coefs[1].any()


@pytest.mark.parametrize("rows", [20, 100])
def test_the_homotopy_needs_no_help(rows, x64):
    """Descent would mend its mistakes, at a cost in time that no other test can see."""
    lams, run = np.geomspace(1, 1e-4, 30), jax.jit(follow)
    for seed in range(20):
        X, y = tied((rows, 40), seed) if seed % 2 else data((rows, 40), seed, 0.95)
        X, y = (a / np.linalg.norm(a, axis=0) for a in (X - X.mean(0), y - y.mean()))
        w, sound, _ = run(Products(X.T @ X, X.T @ y, 1.0), np.full(40, 0.5), lams, np.zeros(40), 40)
        assert sound.all()
        path = jaxreg.Path(np.zeros(30), None, lams, np.asarray(w), np.zeros(30), None)
        assert_path_optimal(path, X, y, 1)


@each_shape
def test_ridge_over_many_orders_of_magnitude(shape):
    (X, y), lams = data(shape), np.geomspace(1e-14, 1e20, 18)
    for coef, lam in zip(jaxreg.ridge_path(X, y, lams).coefs, lams, strict=True):
        expected, _ = ridge_by_svd(X, y, lam)
        assert_allclose(coef, expected, atol=1e-9 * abs(expected).max())


@each_kind
def test_columns_in_any_units(kind):
    (X, y), lams = data(TALL), np.geomspace(1e-14, 1e20, 18)
    X *= np.geomspace(1e-9, 1e9, TALL[1])
    path = function(kind, "_path")(X, y, lams)
    assert_allclose(
        path.coefs * X.std(0),
        [function(kind)(X, y, lam).coef * X.std(0) for lam in lams],
        atol=1e-9,
    )


@each_kind
def test_constant_target_has_a_grid(kind):
    X, y = data(TALL)
    path = function(kind, "_path")(X, np.full_like(y, 0.1))
    assert (np.diff(path.lams) < 0).all()
    assert not path.coefs.any()
    assert (path.intercepts == 0.1).all()


@each_kind
def test_whole_weights_give_the_grid_of_repeated_rows(kind):
    (X, y), weight = data(TALL), weights(TALL[0]).astype(int)
    ours = function(kind, "_path")(X, y, sample_weight=weight)
    repeated = function(kind, "_path")(X.repeat(weight, 0), y.repeat(weight))
    assert_allclose(ours.lams, repeated.lams)
    assert_allclose(ours.coefs, repeated.coefs, atol=1e-10)


@each_shape
def test_relax(shape):
    X, y = data(shape)
    plain, relaxed = (jaxreg.lasso_path(X, y, relax=relax) for relax in (None, [1, 0.25, 0]))
    free = np.array([baseline.least_squares(X, y, np.flatnonzero(coef))[0] for coef in plain.coefs])
    assert_allclose(relaxed.coefs, [plain.coefs, (plain.coefs + 3 * free) / 4, free], atol=1e-8)
    assert_allclose(relaxed.predict(X)[:, 2], (X - X.mean(0)) @ free.T + y.mean(), atol=1e-8)
    assert_allclose(jaxreg.lasso_path(X, y, relax=0).coefs, free, atol=1e-8)


@each_shape
def test_max_features(shape):
    X, y = data(shape)
    whole = jaxreg.lasso_path(X, y)
    for most in 0, 3, 7:
        end = ((whole.coefs != 0).sum(1) > most).argmax()
        path = jaxreg.lasso_path(X, y, max_features=most)
        assert_allclose(path.lams, whole.lams[:end], 1e-14)
        assert_allclose(path.predict(X), whole.predict(X)[:, :end])
    traced = jaxreg.lasso_path(jnp.asarray(X), y, max_features=7)
    assert_array_equal(traced.status, (np.arange(100) >= end) * Status.TOO_MANY_FEATURES)
    assert_allclose(traced.coefs[:end], path.coefs, atol=1e-4)
    assert np.isnan(traced.coefs[end:]).all()
    with pytest.raises(ValueError, match="Raise max_features"):
        jaxreg.lasso_path(X, y, [1e-3], max_features=1)


@each_route
def test_many_targets(kind, shape):
    X, Y = data(shape, targets=3)
    path = function(kind, "_path")(X, Y, n_lams=7)
    assert path.predict(X).shape == (len(X), 7, 3)
    for i, y in enumerate(Y.T):
        alone = function(kind, "_path")(X, y, path.lams)
        assert_allclose(path.coefs[:, i], alone.coefs, atol=1e-8)
        assert_allclose(path.intercepts[:, i], alone.intercepts, atol=1e-7)


@each_kind
def test_jit_vmap_and_grad_in_float32(kind):
    call, lams = function(kind, "_path"), np.array([30, 0.1, 3])
    Xs, ys = map(np.stack, zip(*(data(TALL, seed) for seed in range(3)), strict=True))
    batch = jax.jit(jax.vmap(call))(Xs, ys)
    assert batch.converged.all()
    assert_allclose(batch.coefs, list(map(lambda X, y: call(X, y).coefs, Xs, ys)), atol=1e-4)
    one = partial(call, Xs[0], ys[0])
    slopes = jax.grad(lambda lams: one(lams).intercepts.sum())(lams)
    assert_allclose(
        slopes, (one(lams + 1e-5).intercepts - one(lams - 1e-5).intercepts) / 2e-5, 1e-3
    )
    assert_array_equal(one(jnp.array([1, -1, np.nan])).status, [0, Status.BAD_LAM, Status.BAD_LAM])


def test_running_out_of_steps_warns():
    with pytest.warns(jaxreg.ConvergenceWarning) as caught:
        path = jaxreg.lasso_path(*data(TALL), solver="ista", max_iter=2)
    assert caught[0].filename == __file__
    assert (path.converged[0], path.converged[-1]) == (True, False)


def test_prints_where_the_columns_change():
    X = pd.DataFrame({"a": [-1, 1, -1, 1], "b": [-1, -1, 1, 1]})
    path = jaxreg.lasso_path(X, 2 * X.a + X.b, [20, 12, 10, 4])
    assert repr(pickle.loads(pickle.dumps(path))) == (
        "Path: lam 4 to 20, coefs of shape (4, 2)\n"
        "      from lam  size  columns\n"
        "            20     0\n"
        "            12     1  a\n"
        "             4     2  a, b"
    )
