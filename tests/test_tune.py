"""`tune`, against grids, a general-purpose minimiser and its own report."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, minimize_scalar

import jaxreg
from bench.problems import make
from jaxreg import Status, lasso, ridge, tune, validation_loss
from tests import plain_penalized as plain
from tests.plain_penalized import TALL, WIDE

GROUPS = np.arange(9) // 3


def assert_consistent(tuned, fit, X, y, rtol=1e-9, **options):
    """The loss and the fit are those of `lam`, which is the best of the history."""
    held_out = {name: options.pop(name) for name in ("cv", "validation") if name in options}
    assert np.all(tuned.converged)
    loss = validation_loss(fit, np.asarray(tuned.lam), X, y, **held_out or {"cv": 5}, **options)
    assert_allclose(tuned.loss.mean(), loss, rtol)
    assert_array_equal(tuned.loss, np.nanmin(tuned.history.losses, 0))
    expected = fit(X, y, np.asarray(tuned.lam), **options).predict(X)
    assert_allclose(tuned.predict(X), expected, atol=100 * rtol * abs(y).max())


@pytest.mark.parametrize(
    ("kind", "shape", "score"),
    [
        ("ridge", TALL, "cv"),
        ("ridge", TALL, "loo"),
        ("ridge", WIDE, "loo"),
        ("ridge", WIDE, "cv"),
        ("lasso", TALL, "cv"),
        ("lasso", WIDE, "validation"),
        ("elastic_net", TALL, "validation"),
    ],
)
def test_one_penalty_reaches_a_minimum_below_the_grid(kind, shape, score):
    fit = plain.function(kind)
    for seed in range(3):
        X, y = plain.data((shape[0] + 20, shape[1]), seed)
        held_out = {"validation": (X[:20], y[:20])} if score == "validation" else {}
        held_out, (X, y) = held_out or {"cv": 4 if score == "cv" else score}, (X[20:], y[20:])
        tuned = tune(fit, X, y, **held_out)
        assert_consistent(tuned, fit, X, y, **held_out)
        assert tuned.loss <= plain.function(kind, "_cv")(X, y, **held_out).scores.min() * (1 + 1e-9)
        nearby = minimize_scalar(
            lambda lam, data=(X, y), held_out=held_out: validation_loss(
                fit, lam, *data, **held_out
            ),
            bounds=tuned.lam * np.array([0.98, 1.02]),
        )
        assert tuned.loss <= nearby.fun * (1 + 1e-4)


@pytest.mark.parametrize(("name", "kind"), [("hitters", "lasso"), ("gasoline", "ridge")])
def test_never_worse_than_a_grid_on_real_data(dataset, name, kind):
    X, y, _ = dataset(name)
    by_grid, tuned = plain.function(kind, "_cv"), tune(plain.function(kind), X, y)
    default = by_grid(X, y)
    longer = by_grid(X, y, np.geomspace(default.lams[0], default.lams[-1] / 1000, 100))
    assert tuned.loss <= default.scores.min() * (1 + 1e-9)
    assert tuned.loss <= longer.scores.min() * (1 + 1e-4)


def test_groups_reach_what_a_search_without_derivatives_does():
    X, y = plain.data(TALL)
    tuned = tune(ridge, X, y, groups=GROUPS, rtol=1e-8)
    assert_consistent(tuned, ridge, X, y)
    assert_array_equal(tuned.lam, tuned.group_lams[GROUPS])
    assert tuned.history.lams.shape == (tuned.n_steps + 1, 3)
    other = minimize(
        lambda logs: validation_loss(ridge, np.exp(logs)[GROUPS], X, y, cv=5),
        np.log(tuned.history.lams[0]),
        method="Nelder-Mead",
    )
    assert tuned.loss <= other.fun * (1 + 1e-6) < tuned.history.losses[0]


def test_a_penalty_for_each_column_with_factors_and_weights():
    X, y = plain.data(TALL)
    options = {"sample_weight": plain.weights(48), "standardize": True}
    factor = np.r_[0, np.inf, np.arange(1, 8)]
    tuned = tune(lasso, X, y, groups=range(9), penalty_factor=factor, **options)
    assert_consistent(tuned, lasso, X, y, **options)
    assert_allclose(tuned.lam, factor * tuned.group_lams)
    assert tuned.loss < 0.99 * tuned.history.losses[0]


@pytest.mark.parametrize(("groups", "cv"), [(None, 5), (GROUPS, 5), (None, "loo")])
def test_several_targets(groups, cv):
    X, y = plain.data(TALL, targets=3)
    options = {"groups": groups, "cv": cv, "rtol": 1e-8}
    each = [tune(ridge, X, column, **options) for column in y.T]
    apart, pooled = (tune(ridge, X, y, per_target=flag, **options) for flag in (True, False))
    assert_allclose(apart.loss, [tuned.loss for tuned in each], rtol=1e-6)
    assert apart.lam.shape == (3, 1 if groups is None else 9)
    assert pooled.lam.shape == (() if groups is None else (1, 9))
    assert pooled.loss >= apart.loss.mean()
    for tuned in apart, pooled:
        assert_consistent(tuned, ridge, X, y, cv=cv)
        assert "Tuned" in repr(tuned)


@pytest.mark.parametrize("optimizer", [optax.adam(0.2), optax.lbfgs(), optax.sgd(3.0, 0.5)])
def test_other_optimisers(optimizer):
    X, y = plain.data(TALL)
    tuned = tune(ridge, X, y * 1e6, lams=[300.0], optimizer=optimizer)
    assert_allclose(tuned.loss, 1e12 * tune(ridge, X, y).loss, rtol=1e-3)


def test_units_do_not_matter():
    X, y = plain.data(TALL)
    tuned, scaled = tune(lasso, X, y), tune(lasso, X * 1e9, y * 1e-9)
    assert_allclose([scaled.lam, scaled.loss * 1e18], [tuned.lam, tuned.loss], rtol=1e-6)


@pytest.mark.parametrize("fit", [ridge, lasso])
def test_constant_and_noiseless_targets(fit):
    X, _ = plain.data(TALL)
    constant = tune(fit, X, np.full(48, 0.1))
    assert constant.converged and constant.loss == 0 and not constant.fit.coef.any()
    exact = tune(fit, X, 2 * X[:, 1])
    assert exact.converged
    assert_allclose(exact.fit.coef, 2 * np.eye(9)[1], atol=1e-6)


def test_jit_and_vmap_in_float32():
    Xs, ys = map(np.array, zip(*(make(60, 9, 3, snr=snr) for snr in (2, 1e6, 3)), strict=True))
    ys[2, 0] = np.nan
    found = jax.jit(jax.vmap(lambda X, y: tune(ridge, X, y, groups=GROUPS)))(Xs, ys)
    assert found.loss.dtype == np.float32 and found.history.losses.shape == (3, 201)
    for i in 0, 1:
        tuned = jax.tree.map(lambda a, i=i: a[i], found)
        assert_consistent(tuned, ridge, Xs[i], ys[i], rtol=1e-3)
        assert np.isnan(tuned.history.lams[tuned.n_steps + 1 :]).all()
        assert_allclose(tuned.loss, tune(ridge, Xs[i], ys[i], groups=GROUPS).loss, rtol=1e-2)
    assert found.status[2] == Status.BAD_DATA
    assert np.isnan(found.lam[2]).all() and np.isnan(found.fit.coef[2]).all()


def test_a_bad_target_ruins_only_itself():
    X, y = plain.data(TALL, targets=3)
    tuned = tune(ridge, X, jnp.asarray(y).at[0, 1].set(jnp.nan), per_target=True)
    assert list(tuned.status) == [Status.OK, Status.BAD_DATA, Status.OK]
    assert_allclose(tuned.loss[::2], tune(ridge, X, y, per_target=True).loss[::2], rtol=1e-4)


def test_the_fit_has_derivatives_at_a_fixed_penalty(x64):
    X, y = plain.data(TALL)
    lam = tune(ridge, X, y).lam
    gradient = jax.grad(lambda y: tune(ridge, X, y).fit.coef[0])(y)
    assert_allclose(gradient, jax.grad(lambda y: ridge(X, y, lam).coef[0])(y), rtol=1e-6)


def test_running_out_of_steps():
    X, y = plain.data(TALL)
    with pytest.warns(jaxreg.ConvergenceWarning, match="max_steps"):
        tuned = tune(ridge, X, y, max_steps=2)
    assert not tuned.converged and tuned.n_steps == 2 and np.isfinite(tuned.fit.coef).all()


def test_frames_print_and_pickle():
    X, y = plain.data(TALL)
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    groups = pd.Series(np.array(["z", "y", "x"])[GROUPS], frame.columns)[::-1]
    tuned = pickle.loads(pickle.dumps(tune(ridge, frame, y, groups=groups)))
    assert tuned.groups == ("z", "y", "x")
    assert f"lam {tuned.group_lams[1]:.6g} for y" in repr(tuned)
    assert_allclose(tuned.predict(frame.iloc[:, ::-1]), tuned.fit.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam"}, "optimizer is 'adam'"),
        ({"optimizer": optax.adam}, "optax.adam"),
        ({"groups": [0, 1]}, "groups must list"),
        ({"max_steps": 1.5}, "max_steps"),
        ({"max_steps": 2**30}, "history"),
        ({"lam": 1}, r"lams=\[lam\]"),
        ({"lams": [0, 1]}, "lams holds 0"),
        ({"rtol": -1}, "rtol"),
        ({"l1_ratio": 0.5}, "no option 'l1_ratio'"),
        ({"cv": 3, "validation": plain.data(TALL)}, "both given"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tune(ridge, *plain.data(TALL), **options)
