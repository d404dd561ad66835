"""Choosing the size: criteria, held-out scores of a search by training error, and `at`."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from tests.helpers import FOLDS, HARD, SEARCHES, D, N, arguments, plain_loop, problem

CRITERIA = ["bic", "aic", "cp", "adjr2", "ebic"]


def textbook(name, rss, terms, sizes, n, candidates):
    """From the RSS and number of slopes of each size, of which the last holds every column."""
    if name == "cp":
        return rss / (rss[-1] / (n - terms[-1] - 1)) - n + 2 * (terms + 1)
    if name == "adjr2":
        return 1 - (rss / (n - terms - 1)) / (rss[0] / (n - 1))
    extra = [2 * math.log(math.comb(candidates, k)) * (name == "ebic") for k in sizes]
    return n * np.log(rss / n) + terms * (2 if name == "aic" else np.log(n)) + extra


@pytest.mark.parametrize("name", CRITERIA)
def test_criteria(name):
    for seed in range(4):
        X, y = problem(seed)
        weight = np.random.default_rng(seed).integers(0, 3, len(y))
        selection = jaxreg.forward_selection(X, y, criterion=name, sample_weight=weight)
        models = plain_loop(jaxreg.forward_selection, X, y, [D], sample_weight=weight)
        n, sizes = np.count_nonzero(weight), np.arange(D + 1)
        values = textbook(name, n * np.array([m.score for m in models]), sizes, sizes, n, D)
        assert_allclose(selection.criteria, values, atol=1e-9)
        assert selection.size == (values.argmax() if name == "adjr2" else values.argmin())
        exact = jaxreg.forward_selection(X, 2 * X[:, 2] - X[:, 5], criterion=name)
        assert exact.size == np.argmax(exact.supports[:, [2, 5]].all(1))
        assert jaxreg.forward_selection(X, 0 * y, criterion=name).size == 0


@pytest.mark.parametrize("name", ["cp", "ebic"])
def test_criteria_count_the_coefficients_of_a_group(name):
    X, y = HARD["all dummies"](*problem(0))
    selection = jaxreg.forward_selection(X, y, criterion=name, groups=list("abacdae"))
    terms = selection.supports.sum(1) - selection.supports[:, 0]
    values = textbook(name, len(y) * selection.scores, terms, range(6), len(y), 5)
    assert_allclose(selection.criteria, values, atol=1e-9)


def test_cp_takes_its_variance_from_all_the_columns_whatever_max_k():
    X, y = problem(1)
    few, every = (jaxreg.forward_selection(X, y, max_k=k, criterion="cp") for k in (2, D))
    assert_allclose(few.criteria, every.criteria[:3])
    with pytest.raises(ValueError, match='Use "ebic"'):
        jaxreg.forward_selection(X[:8], y[:8], criterion="cp")


@pytest.mark.parametrize("name", ["aic", "adjr2", "ebic"])
def test_no_criterion_picks_the_model_that_interpolates(name):
    X, y = problem(2)
    selection = jaxreg.forward_selection(X[:8], y[:8], criterion=name)
    assert selection.size < 7
    assert selection.criteria[7] == (-np.inf if name == "adjr2" else np.inf)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("score", ["validation", "cv"])
def test_ranking_by_training_error_repeats_the_search_in_each_fold(search, score):
    for seed in range(3):
        (X, y), options = arguments(score, *problem(seed, rho=0.9))
        selection = search(X, y, rank_by="training", **options)
        errors = [
            [
                np.mean((test[0] @ model.coef + model.intercept - test[1]) ** 2)
                for model in plain_loop(search, *train[:2], range(D + 1))
            ]
            for train, test in baseline.held_out_parts(X, y, **options)
        ]
        assert_allclose(selection.scores, np.mean(errors, 0), rtol=1e-9)
        assert selection.size == np.mean(errors, 0).argmin()
        models = plain_loop(search, X, y, range(D + 1))
        assert_allclose(selection.coefs, [model.coef for model in models], atol=1e-9)
        assert_allclose(selection.top_scores[:, 0], [model.score for model in models])
        if score == "cv":
            assert_allclose(selection.score_se, np.std(errors, 0, ddof=1) / np.sqrt(FOLDS))
        assert "Training error chose the columns" in repr(selection)


def test_standard_error_over_folds():
    (X, y), options = arguments("cv", *problem(3))
    selection = jaxreg.forward_selection(X, y, **options)
    for support, se in zip(selection.supports, selection.score_se, strict=True):
        errors = [
            baseline.Loop(*train[:2], validation=test).score(np.flatnonzero(support))
            for train, test in baseline.held_out_parts(X, y, **options)
        ]
        assert_allclose(se, np.std(errors, ddof=1) / np.sqrt(FOLDS))
    assert jaxreg.forward_selection(X, y).score_se is None


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_standard_error_over_validation_rows(convert):
    X, y = problem(4)
    X += 1e6
    weight = convert(np.arange(len(y) - N) >= 2)
    selection = jaxreg.forward_selection(X[:N], y[:N], validation=(X[N:], y[N:], weight))
    for size, se in enumerate(selection.score_se):
        errors = np.array(selection.at(size).predict(X[N + 2 :]) - y[N + 2 :]) ** 2
        assert_allclose(se, errors.std(ddof=1) / np.sqrt(len(errors)), rtol=1e-4)


def test_at():
    X, y = problem(5)
    selection = jaxreg.forward_selection(X, y, include=[6, 5])
    three, model = selection.at(3), baseline.Loop(X, y).best([[5, 6, j] for j in range(5)])
    assert (three.size, set(np.flatnonzero(three.support))) == (3, set(model.columns))
    assert_allclose(three.predict(X), X @ model.coef + model.intercept)
    assert_allclose([three.score, three.intercept], [model.score, model.intercept])
    assert three.status is jaxreg.Status.OK
    assert repr(three.at(selection.size)) == repr(selection)
    with pytest.raises(ValueError, match="covered 0 to 7"):
        selection.at(8)
    for size in 0, 1:
        with pytest.raises(ValueError, match="room for include"):
            selection.at(size)

    each = jax.vmap(selection.at)(jnp.array([3, 1, 8]))
    assert_allclose(each.coef[0], model.coef, rtol=1e-5)
    assert_array_equal(each.status[1:], [jaxreg.Status.NO_SUCH_SIZE] * 2)
    assert np.isnan(each.predict(X)[:, 1:]).all()


def test_ranking_on_validation_rows_overfits_them():
    X, y = make(2200, 300, 5, seed=0)
    fit, held_out, fresh = (X[:100], y[:100]), (X[100:200], y[100:200]), (X[200:], y[200:])
    optimism = {}
    for rank_by in "score", "training":
        found = jaxreg.forward_selection(*fit, max_k=40, validation=held_out, rank_by=rank_by)
        optimism[rank_by] = np.mean((found.predict(fresh[0]) - fresh[1]) ** 2) / found.score
        assert ("optimistic" in repr(found)) == (rank_by == "score")
    assert optimism["score"] > 3 > 1.5 > optimism["training"]
