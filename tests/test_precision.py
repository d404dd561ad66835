"""An answer that rounding error ruined is refused, and a usable one is not."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from bench import numpy_baseline as baseline
from tests.helpers import SEARCHES, D, problem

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


@pytest.mark.parametrize("call", CALLS)
def test_float32(call):
    X, y = with_near_duplicate(0.03)
    expected, _ = baseline.least_squares(X, y, range(D))
    assert_allclose(
        call(jnp.asarray(X), jnp.asarray(y)).coef, expected, atol=1e-3 * abs(expected).max()
    )
    ruined = call(*map(jnp.asarray, with_near_duplicate(0.003)))
    assert ruined.status == jaxreg.Status.ILL_CONDITIONED
    assert np.isnan(ruined.coef).all()


@pytest.mark.parametrize("call", CALLS)
def test_float64(call):
    X, y = with_near_duplicate(1e-5)
    expected, _ = baseline.least_squares(X, y, range(D))
    assert_allclose(call(X, y).coef, expected, atol=1e-4 * abs(expected).max())
    with pytest.raises(ValueError, match="nearly dependent"):  # ridge goes back to the rows
        call(*with_near_duplicate(3e-13 if call.func is jaxreg.ridge else 5e-7))


@pytest.mark.parametrize("search", SEARCHES[:2])
def test_ruined_sizes_leave_a_sound_choice(search):
    X, y = with_near_duplicate(0.003)
    selection = search(jnp.asarray(X), jnp.asarray(y))
    assert selection.status == jaxreg.Status.OK
    assert_allclose(selection.coef, search(X, y).coef, atol=1e-4)
    assert selection.scores[D] == np.inf


def test_one_ruined_subset_leaves_the_others():
    X, y = map(jnp.asarray, with_near_duplicate(0.003))
    fits = jaxreg.fit_subsets(X, y, np.tri(D)[:2])
    assert fits.status == jaxreg.Status.ILL_CONDITIONED
    assert list(np.isnan(fits.scores)) == [False, True]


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
