"""The nine searches against the plain loop."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from tests.helpers import HARD, SCORES, SEARCHES, D, N, arguments, assert_equals_plain_loop, problem

each_search = pytest.mark.parametrize("search", SEARCHES)
each_score = pytest.mark.parametrize("score", SCORES)


def run(search, score, X, y, **more):
    data, options = arguments(score, X, y)
    return search(*data, **options, **more)


def check(selection, search, score, X, y, **more):
    data, options = arguments(score, X, y)
    return assert_equals_plain_loop(selection, search, *data, **options, **more)


def check_with_choice(selection, search, score, X, y, **more):
    models = check(selection, search, score, X, y, **more)
    values = np.array([model.score for model in models])
    if score == "training":
        values = N * np.log(values) + np.arange(D + 1) * np.log(N)
        assert_allclose(selection.criteria, values, atol=1e-3)
    chosen = models[values.argmin()]
    assert set(np.flatnonzero(selection.support)) == set(chosen.columns)
    assert selection.score == selection.scores[values.argmin()]
    assert_allclose(selection.predict(X), X @ chosen.coef + chosen.intercept, atol=1e-3)
    assert selection.status == jaxreg.Status.OK


@each_search
@each_score
def test_from_numpy(search, score):
    for seed, rho in enumerate([0, 0.5, 0.9, 0.99]):
        X, y = problem(seed, rho=rho)
        selection = run(search, score, X, y)
        assert isinstance(selection.coef, np.ndarray)
        assert selection.coef.dtype == np.float64
        check_with_choice(selection, search, score, X, y)


# Each pair compiles for seconds, so the two transformations share them out.
BATCHED = list(zip(SEARCHES, SCORES[::-1], strict=True))
JITTED = [pair for pair in itertools.product(SEARCHES, SCORES) if pair not in BATCHED]


@pytest.mark.parametrize(("search", "score"), JITTED)
def test_under_jit_in_float32(search, score):
    X, y = problem(4)
    selection = jax.jit(lambda X, y: run(search, score, X, y))(X, y)
    assert selection.coef.dtype == jnp.float32
    check_with_choice(selection, search, score, X, y, tolerance=1e-4)


@pytest.mark.parametrize(("search", "score"), BATCHED)
def test_under_vmap(search, score, x64):
    problems = [problem(5), problem(6), HARD["duplicate"](*problem(7))]
    Xs, ys = map(np.stack, zip(*problems, strict=True))
    batch = jax.jit(jax.vmap(lambda X, y: run(search, score, X, y)))(Xs, ys)
    for i in range(2):
        check_with_choice(jax.tree.map(lambda a, i=i: a[i], batch), search, score, Xs[i], ys[i])
    assert_array_equal(batch.supports[2], run(search, score, Xs[2], ys[2]).supports)


@each_search
@each_score
@pytest.mark.parametrize("case", HARD)
def test_dependent_columns_and_ties(search, score, case):
    for seed in range(3):
        X, y = HARD[case](*problem(seed))
        selection = run(search, score, X, y)
        models = check(selection, search, score, X, y, tolerance=1e-7)
        if case == "noiseless":  # a greedy step may take a wrong column on the way
            exact = next(model for model in models if {2, 5} <= set(model.columns))
            assert set(np.flatnonzero(selection.support)) == set(exact.columns)


@each_search
@pytest.mark.parametrize("score", SCORES[1:])
def test_held_out_outliers(search, score):
    for seed in range(5):
        X, y = problem(seed)
        X[-1, 5], X[0, 2] = 1e12, 1e5
        check(run(search, score, X, y), search, score, X, y, tolerance=1e-7)


@each_search
def test_one_split_is_refitted_on_all_rows(search):
    X, y = problem(0)
    cv = [(np.arange(20), np.arange(20, 50))]
    selection = search(X, y, cv=cv)
    assert selection.scored_by == "cross-validation"
    assert_equals_plain_loop(selection, search, X, y, cv=cv)


@each_search
@each_score
def test_constant_target(search, score):
    X, y = problem(9)
    selection = run(search, score, X, np.full_like(y, 0.1))
    assert selection.names == ()
    assert selection.intercept == 0.1
    assert not selection.coefs.any()
    assert_array_equal(selection.supports, np.tri(D + 1, D, -1))


@each_search
@each_score
def test_units_and_offsets_change_nothing(search, score):
    X, y = problem(10)
    X = X.round(3) * 1000
    X, units = X.round(), np.logspace(-9, 9, D)
    plain = run(search, score, X, y)
    for factor in 1e-9, 1e9:
        scaled = run(search, score, X * units, y * factor)
        assert_array_equal(scaled.support, plain.support)
        assert_allclose(scaled.coefs * units / factor, plain.coefs, rtol=1e-9)
    assert_allclose(run(search, score, X + 1.7e15, y).coefs, plain.coefs, rtol=1e-9)


@each_search
@each_score
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_and_intercept(search, score, fit_intercept):
    X, y = problem(11)
    weight = np.random.default_rng(0).integers(0, 4, len(y)) / 2
    data, options = arguments(score, X, y)
    options |= {"sample_weight": weight[:N], "fit_intercept": fit_intercept}
    if score == "validation":
        options["validation"] += (weight[N:],)
    selection = search(*data, **options)
    assert_equals_plain_loop(selection, search, *data, **options)
    if score == "training":
        n = np.count_nonzero(weight[:N])
        assert_allclose(
            selection.criteria, n * np.log(selection.scores) + selection.sizes * np.log(n)
        )


@each_search
@pytest.mark.parametrize("k", [0, 3, D])
def test_k_fixes_the_size(search, k):
    X, y = problem(12)
    selection = search(X, y, k)
    models = assert_equals_plain_loop(selection, search, X, y)
    assert selection.support.sum() == k
    assert_allclose(selection.coef, models[list(selection.sizes).index(k)].coef, atol=1e-10)


@each_search
def test_max_k_limits_the_size(search):
    X, y = problem(13)
    selection = run(search, "cv", X, y, max_k=2)
    assert list(selection.sizes) == [0, 1, 2]
    check(selection, search, "cv", X, y)
    assert run(search, "cv", X, y, max_k=99).sizes[-1] == D


@each_search
def test_one_column_and_a_column_target(search):
    X, y = problem(14, d=1)
    assert_equals_plain_loop(search(X, y[:, None]), search, X, y)


@pytest.mark.parametrize("search", SEARCHES[:2])
def test_one_row(search):
    selection = search([[1, 2]], [3])
    assert (selection.names, selection.intercept, selection.score) == ((), 3, 0)


def test_more_columns_than_rows():
    X, y = make(12, 25, 2, snr=50, seed=1)
    assert_equals_plain_loop(jaxreg.best_subset(X, y, k=2), jaxreg.best_subset, X, y)
    selection = jaxreg.forward_selection(X, y)
    assert selection.sizes[-1] == 11
    assert selection.criteria[-1] == np.inf
    assert selection.support.sum() < 11
    for support, model in zip(
        selection.supports, baseline.forward_selection(baseline.Loop(X, y), 8), strict=False
    ):
        assert set(np.flatnonzero(support)) == set(model.columns)


@each_search
def test_traced_weights_that_leave_few_rows(search):
    X, y = problem(15)
    weight = jnp.arange(len(y)) < 4
    ruined = search(X, y, k=5, sample_weight=weight)
    assert ruined.status == jaxreg.Status.TOO_FEW_ROWS
    assert np.isnan(ruined.coef).all()
    assert not ruined.support.any()


def test_sizes_beyond_traced_weights_score_inf():
    X, y = problem(15)
    selection = jaxreg.forward_selection(X, y, sample_weight=jnp.arange(len(y)) < 4)
    assert_array_equal(np.isinf(selection.scores), selection.sizes > 3)
    assert selection.support.sum() < 3


@each_search
def test_score_is_differentiable_with_the_support_fixed(search, x64):
    X, y = problem(16)
    gradient = jax.grad(lambda y: search(X, y, k=3).score)(y)
    assert_allclose(gradient, 2 * (y - search(X, y, k=3).predict(X)) / len(y), atol=1e-10)


@each_score
def test_fit_subsets(score):
    X, y = HARD["duplicate"](*problem(17))
    masks = np.random.default_rng(0).random((3000, D)) < 0.5  # several batches, and a remainder
    masks[:2] = [[False], [True]]
    data, options = arguments(score, X, y)
    loop = baseline.Loop(*data, **options)
    on_host = jaxreg.fit_subsets(*data, masks, **options)
    traced = jax.jit(jax.vmap(lambda m: jaxreg.fit_subsets(*data, m, **options)))(masks[None])
    for i in [*range(20), -1]:
        model = loop.best([np.flatnonzero(masks[i])])
        assert_allclose(on_host.scores[i], model.score, rtol=1e-9)
        assert_allclose(on_host.coefs[i], model.coef, atol=1e-9)
        assert_allclose(on_host.predict(X)[:, i], X @ model.coef + model.intercept, atol=1e-9)
    assert_allclose(traced.scores[0], on_host.scores, rtol=1e-4)
    assert_allclose(traced.coefs[0], on_host.coefs, atol=1e-4)
