"""An answer that rounding error ruined is refused, and a usable one is not."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxreg
from bench import numpy_baseline as baseline
from bench.exact import Exact
from bench.problems import make
from tests.conftest import DATA
from tests.helpers import SEARCHES, D, problem

RUINOUS = 1.2e-5  # a gap between two columns that float32 can see, and cannot solve
CALLS = [
    partial(jaxreg.ridge, lam=0),
    partial(jaxreg.lasso, lam=0),
    *(partial(search, k=D) for search in SEARCHES),
]


def with_near_duplicate(gap):
    X, y = problem(0, rho=0)
    X = (X - X.mean(0)) / X.std(0)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    return X, y


def assert_is_least_squares(coef, X, y, tolerance):
    expected = Exact(X, y).least_squares().astype(float)
    assert_allclose(coef, expected, atol=tolerance * abs(expected).max())


def in_float32(gap):
    return [a.astype(np.float32) for a in with_near_duplicate(gap)]


@pytest.mark.parametrize("call", CALLS)
def test_float32(call):
    for gap, tolerance in (0.03, 1e-4), (0.003, 1e-3):
        X, y = in_float32(gap)
        assert_is_least_squares(call(jnp.asarray(X), jnp.asarray(y)).coef, X, y, tolerance)
    ruined = call(*map(jnp.asarray, in_float32(RUINOUS)))
    assert ruined.status == jaxreg.Status.ILL_CONDITIONED
    assert "float64" in jaxreg.Status.ILL_CONDITIONED.message
    assert np.isnan(ruined.coef).all()


@pytest.mark.parametrize("call", CALLS)
def test_float64(call):
    for gap in 1e-5, 1e-7, 1e-9:
        X, y = with_near_duplicate(gap)
        assert_is_least_squares(call(X, y).coef, X, y, 1e-13 / gap)
    with pytest.raises(ValueError, match="nearly dependent"):
        call(*with_near_duplicate(1.8e-12))
    assert np.count_nonzero(call(*with_near_duplicate(1e-14)).coef) == D - 1


@pytest.mark.parametrize("search", SEARCHES[:2])
def test_ruined_sizes_leave_a_sound_choice(search):
    X, y = with_near_duplicate(RUINOUS)
    selection = search(jnp.asarray(X), jnp.asarray(y))
    assert selection.status == jaxreg.Status.OK
    assert_allclose(selection.predict(X), search(X, y).predict(X), atol=1e-3)
    assert selection.scores[D] == np.inf


def test_one_ruined_subset_leaves_the_others():
    X, y = map(jnp.asarray, with_near_duplicate(RUINOUS))
    fits = jaxreg.fit_subsets(X, y, np.tri(D)[:2])
    assert fits.status == jaxreg.Status.ILL_CONDITIONED
    assert list(np.isnan(fits.scores)) == [False, True]


def test_only_the_problems_that_need_their_rows_change_under_vmap():
    problems = [in_float32(gap) for gap in (1, 0.003, RUINOUS)]
    fits = jax.vmap(CALLS[1])(*map(np.stack, zip(*problems, strict=True)))
    assert list(fits.status) == [0, 0, jaxreg.Status.ILL_CONDITIONED]
    for coef, (X, y) in zip(fits.coef[:2], problems, strict=False):
        assert_is_least_squares(coef, X, y, 1e-3)


def test_float32_ridge_shares_weight_among_the_dummies_of_many_rows():
    level = np.arange(600_000) % 3
    fit = jaxreg.ridge(jnp.eye(3)[level], jnp.asarray(level + np.cos(np.arange(len(level)))), 1)
    assert_allclose(fit.coef, [-1, 0, 1], atol=1e-4)


@pytest.mark.parametrize("search", SEARCHES)
def test_groups_and_included_columns_on_the_rows(search):
    """y lies along the difference of two columns that cross-products cannot tell apart."""
    X, y = with_near_duplicate(1e-9)
    y = 1e9 * (X[:, 1] - X[:, 0]) + 0.1 * y
    selection = search(X, y, k=2, groups=[0, 0, 1, 1, 2, 3, 4], include=[6], cv=3, top=2)
    assert selection.names == ("x0", "x1", "x6")
    loop = baseline.Loop(np.column_stack([X[:, 0], X[:, 1] - X[:, 0], X[:, 6]]), y, cv=3)
    assert_allclose(selection.score, baseline.best_subset(loop, [3])[0].score, rtol=1e-5)


def test_a_search_too_large_for_the_rows_says_what_is_unproven():
    X, y = make(60, 30, 3, seed=0)
    y = X[:, :3].sum(1) + 1e-7 * y
    with pytest.warns(RuntimeWarning, match="not proven"):
        selection = jaxreg.best_subset(X, y, k=12, solver="branch_and_bound")
    coef, intercept = baseline.least_squares(X, y, np.flatnonzero(selection.support))
    assert_allclose(selection.score, np.mean((X @ coef + intercept - y) ** 2), rtol=1e-6)
    assert selection.support[:3].all() and not selection.optimal.any()


def test_filip_by_every_route(dataset):
    X, y, _ = dataset("nist_filip")
    certified = json.loads((DATA / "nist_certified.json").read_text())["nist_filip"]
    coefs = [
        jaxreg.lasso(X, y, 0).coef,
        jaxreg.lasso_path(X, y, [1e-30], relax=0).coefs[0],
        jaxreg.ridge_cv(X, y, [0], cv="loo").fit.coef,
        jaxreg.ridge(X, np.column_stack([y, y]), [[0], [1]]).coef[0],
        jaxreg.best_subset(X, y).coefs[-1],
    ]
    assert_allclose(coefs, [certified["coefficients"]] * len(coefs), rtol=1e-7)


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_dependence_is_found_in_millions_of_sorted_rows(array):
    level = np.repeat(np.arange(3), [700_001, 900_000, 400_003])
    fit = jaxreg.ridge(array(np.eye(3)[level]), array(level), 0)
    assert fit.coef[2] == 0
    assert_allclose(fit.coef, [-2, -1, 0], rtol=1e-4)


@pytest.mark.parametrize("hidden", ["nowhere", "X", "y"])
def test_means_that_a_sample_of_rows_misses_cost_no_digits(hidden):
    """Rows that look centred are used without a copy. Every 16th row is what gets looked at."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1024, 3)), rng.standard_normal((1024, 20))
    weight = np.arange(1024) % 16 > 0
    expected = np.linalg.lstsq(X[weight] - X[weight].mean(0), y[weight])[0].T
    if hidden != "nowhere":
        {"X": X, "y": y}[hidden][weight] += 1e6
    assert_allclose(jaxreg.ridge(X, y, 0, sample_weight=weight).coef, expected, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n", [10_000, 100_000])
def test_dummies_stay_dependent_when_long_sums_round_one_way(form, n):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        level = rng.integers(0, 4, n)
        y = level + rng.standard_normal(n)
        fit = jaxreg.ridge(form(np.eye(4)[level]), y, 0, sample_weight=np.full(n, 0.1))
        means = np.bincount(level, y) / np.bincount(level)
        assert_allclose(fit.coef, means - means[3], atol=1e-10)


def test_columns_that_are_nearly_dependent_in_one_fold_only():
    X, y = with_near_duplicate(1e-8)
    X[0, 1] += 0.02
    parts = baseline.held_out_parts(X, y, cv=3)
    exact = [Exact(*train[:2]) for train, _ in parts]
    errors = [
        e.error(e.least_squares(), *test[:2]) for e, (_, test) in zip(exact, parts, strict=True)
    ]
    assert_allclose(
        jaxreg.fit_subsets(X, y, np.ones((1, D)), cv=3).scores, float(np.mean(errors)), 1e-5
    )


@pytest.mark.parametrize(
    ("gap", "array", "tolerance"), [(1e-10, np.asarray, 1e-4), (1e-3, jnp.asarray, 1e-2)]
)
def test_lam_max_beside_unpenalised_columns_that_are_nearly_dependent(gap, array, tolerance):
    X, y = map(array, with_near_duplicate(gap))
    exact = Exact(np.asarray(X), np.asarray(y))
    residual = exact.y - exact.X @ exact.least_squares([0, 1])
    found = jaxreg.lam_max(X, y, penalty_factor=1.0 * (np.arange(D) > 1))
    assert_allclose(found, float(2 * abs(residual @ exact.X).max()), tolerance)


@pytest.mark.parametrize("gap", [0.03, 0.008])
def test_the_leave_one_out_slope_keeps_four_digits_in_float32(gap):
    def loss(lam, X, y):
        return jaxreg.validation_loss(jaxreg.ridge, lam, X, y, cv="loo")

    lam, (X, y) = gap**2, in_float32(gap)
    expected = (loss(1.001 * lam, X, y) - loss(0.999 * lam, X, y)) / (0.002 * lam)
    assert_allclose(jax.grad(loss)(lam, jnp.asarray(X), jnp.asarray(y)), expected, 1e-4)
