"""Both exhaustive routes, with every loop in use, at several batch sizes."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from jaxreg._selection.enumeration import all_subsets, exhaustive, partial_subsets, small_subsets
from jaxreg._selection.job import Job
from jaxreg._selection.units import Units
from tests.helpers import HARD, SCORES, arguments, assert_equals_plain_loop, problem


@pytest.fixture
def force(monkeypatch):
    def force(route, lanes):
        monkeypatch.setattr(exhaustive, "fastest_route", lambda job: route)
        monkeypatch.setattr(partial_subsets, "batch_size", lambda entries: lanes)
        jax.clear_caches()

    yield force
    jax.clear_caches()


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(("route", "lanes"), [(all_subsets, 2), (small_subsets, 3)])
def test_hard_cases_in_small_batches(force, route, lanes, score):
    force(route, lanes)
    for change in HARD.values():
        data, options = arguments(score, *change(*problem(1)))
        selection = jaxreg.best_subset(*data, **options)
        assert_equals_plain_loop(selection, jaxreg.best_subset, *data, 1e-7, **options)


@pytest.mark.parametrize(
    ("route", "lanes", "score"),
    [(all_subsets, 1, "training"), (all_subsets, 2, "cv"), (small_subsets, 5, "validation")],
)
def test_every_level_of_the_search(force, route, lanes, score):
    force(route, lanes)
    for seed in range(3):
        data, options = arguments(score, *problem(seed, d=14, rho=0.9))
        selection = jaxreg.best_subset(*data, **options)
        models = baseline.best_subset(baseline.Batched(*data, **options), range(15))
        assert [tuple(np.flatnonzero(s)) for s in selection.supports] == [m.columns for m in models]
        assert_allclose(selection.scores, [model.score for model in models], rtol=1e-9)
    X, _ = problem(0, d=14)
    data, options = arguments(score, X, X[:, 4] + X[:, 12])
    tied = jaxreg.best_subset(*data, **options).supports
    assert list(np.flatnonzero(tied[8])) == [0, 1, 2, 3, 4, 5, 6, 12]


@pytest.mark.parametrize("route", [all_subsets, small_subsets])
def test_ties_that_no_single_swap_connects(force, route):
    """Each of two disjoint sets fits exactly, and the one that holds the lower column wins."""
    force(route, 4)
    X, _ = problem(2, d=12)
    X[:, 11] = X[:, [1, 2, 3, 4]].sum(1) - X[:, [0, 8, 9]].sum(1)
    assert jaxreg.best_subset(X, X[:, 1:5].sum(1), k=4).names == ("x0", "x8", "x9", "x11")


@pytest.mark.parametrize(
    ("d", "k", "options"), [(45, 4, {}), (60, 3, {"cv": 3}), (300, 2, {}), (24, 22, {})]
)
def test_few_of_many_columns(d, k, options):
    assert exhaustive.fastest_route(Job(Units(0, (1,) * d), range(k, k + 1), 1)) is small_subsets
    for seed in range(2):
        X, y = make(120, d, 8, rho=0.8, snr=1, seed=seed)
        (model,) = baseline.best_subset(baseline.Batched(X, y, **options), [k])
        selection = jaxreg.best_subset(X, y, k, solver="exhaustive", **options)
        assert tuple(np.flatnonzero(selection.support)) == model.columns
        assert_allclose(selection.score, model.score, rtol=1e-9)


def test_few_of_many_columns_under_nested_vmap(x64):
    X, y = make(50, 20, 5, seed=3)
    ys = y + np.random.default_rng(0).standard_normal((2, 3, 50))
    search = jax.vmap(jax.vmap(lambda y: jaxreg.best_subset(X, y, max_k=3, cv=3)))
    batch = search(ys)
    for i in itertools.product(range(2), range(3)):
        models = baseline.best_subset(baseline.Batched(X, ys[i], cv=3), range(4))
        assert_array_equal(batch.supports[i], [model.coef != 0 for model in models])
        assert_allclose(batch.scores[i], [model.score for model in models], rtol=1e-9)


@pytest.mark.parametrize(
    ("d", "options", "batch"), [(39, {}, 1), (34, {"cv": 5}, 1), (200, {"k": 6}, 1), (22, {}, 500)]
)
def test_longest_searches_plan_under_a_gibibyte(d, options, batch, x64):
    X, y = (jax.ShapeDtypeStruct(shape, float) for shape in [(batch, 300, d), (batch, 300)])
    search = jax.jit(
        jax.vmap(lambda X, y: jaxreg.best_subset(X, y, solver="exhaustive", **options))
    )
    assert search.lower(X, y).compile().memory_analysis().temp_size_in_bytes < 2**30
