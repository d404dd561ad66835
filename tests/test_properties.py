"""What must hold for any data, on seeded examples that hypothesis draws."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from tests.every_call import LABELS, answer, each_call, result
from tests.helpers import SEARCHES, D, N, assert_equals_plain_loop, problem
from tests.plain_penalized import RATIOS, assert_optimal, each_kind, function

seeded = settings(max_examples=12, derandomize=True, database=None, deadline=None)
seeds = st.integers(0, 2**32)
powers = st.floats(-9, 9)


@st.composite
def data(draw):
    X, y = problem(draw(seeds), rho=draw(st.floats(-0.9, 0.9)))
    return X[:N], y[:N]


def by_column(values):
    return st.lists(values, min_size=D, max_size=D).map(np.array)


@each_call
@seeded
@given(data(), st.permutations(range(D)), by_column(powers), by_column(st.floats(-1e6, 1e6)))
def test_order_units_and_offsets_of_columns_change_nothing(name, data, order, power, offset):
    X, y = data
    moved = ((X + offset) * 10**power)[:, order]
    assert_allclose(answer(name, moved, y), answer(name, X, y), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["ridge", "lasso_path", "lasso_cv", "tune", "best_subset"])
@seeded
@given(data(), powers, st.floats(-1e6, 1e6))
def test_predictions_follow_the_units_and_offset_of_y(name, data, power, offset):
    X, y = data
    moved = answer(name, X, (y + offset) * 10**power)
    assert_allclose(moved / 10**power - offset, answer(name, X, y), atol=1e-6)


@each_call
@seeded
@given(data(), seeds)
def test_whole_weights_are_repeated_rows(name, data, seed):
    X, y = data
    weight = np.random.default_rng(seed).permutation(np.arange(N) % 4)
    rows = np.arange(N).repeat(weight)
    weighted = answer(name, X, y, sample_weight=weight)
    assert_allclose(weighted, answer(name, X[rows], y[rows], X, cv=LABELS[rows]), 1e-7, 1e-7)


@each_kind
@seeded
@given(data(), by_column(st.sampled_from([0, 1e-6, 0.1, 1, 30, 1e3, np.inf])), st.booleans())
def test_the_optimality_conditions(kind, data, lam, has_duplicate):
    X, y = data
    X[:, 5] = X[:, 2] if has_duplicate else X[:, 5]
    fit = function(kind)(X, y, lam)
    assert_optimal(fit.coef, fit.intercept, X, y, lam, RATIOS[kind])


@pytest.mark.parametrize("search", SEARCHES)
@seeded
@given(data(), st.sampled_from([{}, {"cv": 3}]))
def test_searches_equal_the_plain_loop(search, data, options):
    assert_equals_plain_loop(search(*data, **options), search, *data, **options)


@each_kind
@seeded
@given(data(), st.integers(0, 99))
def test_every_route_to_a_penalised_fit_agrees(kind, data, point):
    X, y = data
    path = result(f"{kind}_path", X, y)
    lam, options = path.lams[point], {"standardize": True}
    coefs = [
        function(kind)(X, y, lam, **options).coef,
        function(kind)(X, y, np.full(D, lam), **options).coef,
        jaxreg.elastic_net(X, y, lam, RATIOS[kind], solver="fista", tol=1e-15, **options).coef,
    ]
    assert_allclose(coefs, [path.coefs[point]] * 3, atol=1e-6)
    in_float32 = function(kind)(jnp.asarray(X), jnp.asarray(y), lam, **options)
    assert_allclose(in_float32.coef, path.coefs[point], atol=1e-4)


@seeded
@given(data())
def test_every_route_to_a_held_out_score_agrees(data):
    found = result("lasso_cv", *data)
    loss = jaxreg.validation_loss(jaxreg.lasso, found.lam, *data, cv=LABELS, standardize=True)
    assert_allclose(loss, found.scores.min(), rtol=1e-9)
    unpenalised = jaxreg.validation_loss(jaxreg.lasso, 0, *data, cv=LABELS, standardize=True)
    for name in "fit_subsets", "forward_selection", "backward_selection", "best_subset":
        assert_allclose(result(name, *data).scores[-1], unpenalised, rtol=1e-9)


@seeded
@given(data())
def test_every_route_to_the_best_subsets_agrees(data):
    masks = np.array(list(itertools.product([True, False], repeat=D)))
    scores = jaxreg.fit_subsets(*data, masks).scores
    best = [masks[np.where(masks.sum(1) == k, scores, np.inf).argmin()] for k in range(D + 1)]
    for solver in "exhaustive", "branch_and_bound":
        assert_array_equal(jaxreg.best_subset(*data, solver=solver).supports, best)


# Hard inputs through the same functions, which are compiled by now.


@each_call
def test_a_constant_column_changes_nothing(name):
    X, y = (a[:N] for a in problem(0))
    zero, constant = X * (np.arange(D) != 3), np.where(np.arange(D) == 3, 0.1, X)
    elsewhere = np.where(np.arange(D) == 3, 1e3, X)
    assert_allclose(answer(name, constant, y, elsewhere), answer(name, zero, y), rtol=1e-9)


@each_call
def test_a_constant_target_is_predicted_exactly(name):
    found = answer(name, problem(0)[0][:N], np.full(N, 0.1))
    assert_allclose(found, 0.1 if np.ndim(found) else 0, rtol=1e-14)


@each_call
def test_data_as_users_hold_it(name):
    X, y = (np.asfortranarray(4 * a[:N], np.int8) for a in problem(0))
    X.flags.writeable = y.flags.writeable = False
    assert_allclose(answer(name, X, y.tolist()), answer(name, 1.0 * X.copy("C"), 1.0 * y), 1e-9)


@each_call
def test_a_missing_value_is_refused_with_its_place(name):
    X, y = (a[:N] for a in problem(0))
    X[5, 2] = np.nan
    with pytest.raises(ValueError, match="X holds nan at row 5, column 2"):
        result(name, X, y)
