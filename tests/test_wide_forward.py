"""Forward search on wide data, which works on the rows."""

import re

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import forward_selection
from jaxreg._selection import searches
from tests.helpers import HARD, SCORES, N, arguments, assert_equals_plain_loop, problem

D = 260


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("case", [None, "duplicate", "all dummies", "constant in one fold"])
def test_against_the_plain_loop(score, case):
    X, y = problem(0, D)
    X, y = HARD[case](X, y) if case else (X, y)
    data, options = arguments(score, X, y + 5 * X[:, [2, 4]].sum(1))
    selection = forward_selection(*data, max_k=4, **options)
    assert_equals_plain_loop(selection, forward_selection, *data, 1e-7, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": np.arange(D) // 3, "include": [7], "exclude": [0], "top": 3, "max_k": 5},
        {"cv": 3, "rank_by": "training", "sample_weight": np.arange(N) % 3, "max_k": 5},
        {"fit_intercept": False, "criterion": "ebic"},
    ],
    ids=["groups", "weighted folds", "all sizes"],
)
def test_options_mean_what_they_do_on_cross_products(options, monkeypatch):
    X, y = (a[:N] for a in problem(1, D))
    found = forward_selection(X, y, **options)
    monkeypatch.setattr(searches, "suits_rows", lambda _: False)
    expected, early = forward_selection(X, y, **options), slice(N - 2)
    assert_array_equal(found.top_supports[early], expected.top_supports[early])
    assert_allclose(found.top_scores, expected.top_scores, atol=1e-9)
    assert_allclose(found.coefs[early], expected.coefs[early], atol=1e-8)
    assert found.size == expected.size


def test_derivatives_are_those_of_the_chosen_fit(x64):
    X, y = problem(2, D)

    def score(X):
        return forward_selection(X[:N], y[:N], 3, validation=(X[N:], y[N:])).score

    direction = np.random.default_rng(0).standard_normal(X.shape)
    slope = (score(X + 1e-6 * direction) - score(X - 1e-6 * direction)) / 2e-6
    assert_allclose((jax.grad(score)(X) * direction).sum(), slope, 1e-6)


def test_more_columns_than_cross_products_allow():
    X = scipy.sparse.csr_array(np.random.default_rng(0).standard_normal((30, 20_000)).clip(0))
    selection = forward_selection(X, X[:, [15_000]].toarray().ravel() * 2, max_k=2)
    assert selection.names == ("x15000",)
    assert selection.status == jaxreg.Status.OK


def test_no_array_is_d_by_d():
    X, y = jax.ShapeDtypeStruct((20, 7001), np.float32), jax.ShapeDtypeStruct((20,), np.float32)
    program = jax.make_jaxpr(lambda X, y: forward_selection(X, y, 2, cv=2))(X, y)
    assert not re.search(r"700\d,700\d", str(program))
