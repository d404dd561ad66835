"""include, exclude, groups and top, on every search, against the plain loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from jaxreg._selection.enumeration import all_subsets, exhaustive, partial_subsets, small_subsets
from tests.helpers import HARD, SCORES, SEARCHES, D, arguments, problem
from tests.plain_controls import assert_equals_plain_controls, shortlists

each_search = pytest.mark.parametrize("search", SEARCHES)
COLUMNS = {"include": [4], "exclude": [1], "top": 3}
GROUPS = {"groups": list("abacbdeafgghi"), "include": [9], "exclude": [6], "top": 3}


def with_a_factor(seed):
    """Group "a" holds all the dummies of a factor, so one of them is dependent."""
    X, y = problem(seed, d=13, rho=0.8)
    X[:, [0, 2, 7]] = np.eye(3)[np.arange(len(X)) % 3]
    return X, y + 2 * X[:, 2]


def check(search, score, X, y, controls, **more):
    data, options = arguments(score, X, y)
    selection = search(*data, **options, **controls, **more)
    assert_equals_plain_controls(selection, search, *data, options, controls)
    return selection


@each_search
@pytest.mark.parametrize("score", ["training", "cv"])
def test_include_exclude_and_top(search, score):
    for seed, rho in enumerate([0, 0.9, 0.99]):
        selection = check(search, score, *problem(seed, rho=rho), COLUMNS)
        assert_array_equal(selection.sizes, range(D))
        assert selection.scores[0] == np.inf
    check(search, score, *HARD["noiseless"](*problem(3)), COLUMNS)
    if search is not jaxreg.backward_selection:  # which drops dependent columns first
        check(search, score, *HARD["duplicate"](*problem(4)), COLUMNS)


@each_search
@pytest.mark.parametrize("score", SCORES)
def test_groups(search, score):
    for seed in range(3):
        selection = check(search, score, *with_a_factor(seed), GROUPS)
        assert_array_equal(selection.sizes, range(9))
        assert selection.size == len(
            {GROUPS["groups"][j] for j in np.flatnonzero(selection.support)}
        )


@pytest.mark.parametrize(
    ("route", "controls", "make"),
    [
        (
            all_subsets,
            {"groups": [0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 10], "top": 5},
            with_a_factor,
        ),
        (small_subsets, GROUPS, with_a_factor),
        (small_subsets, COLUMNS, problem),
    ],
)
def test_both_enumerations_in_small_batches(monkeypatch, route, controls, make):
    monkeypatch.setattr(exhaustive, "fastest_route", lambda job: route)
    monkeypatch.setattr(partial_subsets, "batch_size", lambda entries: 2)
    controls = controls | {"top": 4}  # a value of its own, so that no compiled code is shared
    check(jaxreg.best_subset, "validation", *make(0), controls)


def test_a_group_stands_in_for_one_that_leaves():
    """A fine factor holds all that a coarse one does, so dropping the coarse one costs nothing."""
    X, y = problem(0, d=13)
    level = np.arange(len(X)) % 4
    X[:, [1, 4]], X[:, [0, 2, 7]] = np.eye(2)[level % 2], np.eye(4)[level, 1:]
    data, controls = (X[:42], y[:42] + 3 * level[:42]), GROUPS
    selection = jaxreg.backward_selection(*data, **controls)
    assert selection.order[0] == 1
    expected = shortlists(jaxreg.backward_selection, baseline.Loop(*data), range(9), **controls)
    for size, ranked in expected.items():
        assert_allclose(selection.top_scores[size, : len(ranked)], [s for _, s in ranked])


@each_search
def test_under_jit_and_vmap(search, x64):
    Xs, ys = map(np.stack, zip(*map(with_a_factor, range(2)), strict=True))
    batch = jax.jit(jax.vmap(lambda X, y: search(X, y, **GROUPS)))(Xs, ys)
    for i in range(2):
        one = jax.tree.map(lambda a, i=i: a[i], batch)
        assert_equals_plain_controls(one, search, Xs[i], ys[i], {}, GROUPS)
        assert_allclose(batch.at(3).coef[i], one.coefs[3])
        assert_allclose(batch.at(3).predict(Xs[0])[:, i], one.at(3).predict(Xs[0]))
        assert batch.size[i] == one.size


@each_search
def test_nothing_left_to_choose(search):
    X, y = problem(5, d=3)
    selection = search(X, y, include=[0, 2], exclude=[1])
    assert selection.names == ("x0", "x2")
    assert_allclose(selection.coef, baseline.least_squares(X, y, [0, 2])[0])


@each_search
def test_k_counts_included_columns(search):
    selection = check(search, "training", *problem(6), COLUMNS, k=3)
    assert (selection.size, selection.support.sum(), selection.support[4]) == (3, 3, True)


def test_ways_to_name_columns():
    X, y = problem(7)
    expected = jaxreg.forward_selection(X, y, **COLUMNS).supports
    frame, numbered = pd.DataFrame(X, columns=list("abcdefg")), pd.DataFrame(X, columns=range(1, 8))
    for table, include, exclude in [
        (X, 4, -6),
        (X, "x4", ["x1"]),
        (X, np.arange(D) == 4, jnp.array([1])),
        (X, {4}, (j for j in [1, 1])),
        (frame, "e", pd.Index(["b"])),
        (frame, [np.int8(4)], frame.columns == "b"),
        (frame, pd.Series(np.arange(D) == 2, index=list("gfedcba")), pd.Series(["b"])),
        (numbered, [5], [2]),
    ]:
        found = jaxreg.forward_selection(table, y, include=include, exclude=exclude, top=3)
        assert_array_equal(found.supports, expected)


@pytest.mark.parametrize("search", SEARCHES[1:])
def test_order(search):
    for selection in (
        check(search, "training", *problem(8), COLUMNS),
        check(search, "training", *with_a_factor(8), GROUPS),
    ):
        steps = selection.supports[2:] & ~selection.supports[1:-1]
        steps = steps if search is jaxreg.forward_selection else steps[::-1]
        assert_array_equal(selection.order, steps.argmax(1))


X, y = problem(0)


@each_search
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": [1], "exclude": [1]}, "both hold column 1"),
        ({"include": [0], "exclude": [2], "groups": list("abacdef")}, "or its group"),
        ({"include": [0, 1, 2], "k": 2}, "k is 2, but include holds 3 columns"),
        ({"include": [0, 1, 2], "max_k": 2}, "max_k of at least 3"),
        ({"exclude": [0, 1], "k": 6}, "5 columns besides those in exclude"),
        ({"groups": list("aabbccd"), "k": 5}, "X has 4 groups"),
        ({"exclude": range(D)}, "exclude holds every column"),
        ({"include": [7]}, "indices from 0 to 6"),
        ({"include": [1.5]}, "include holds 1.5"),
        ({"exclude": ["x_1"]}, "'x_1'.*names from 'x0', 'x1'"),
        ({"include": [True, False]}, "2 booleans"),
        ({"groups": [0, 1]}, "one label for each of the 7 columns"),
        ({"groups": [0, 0, 1, 1, 2, 2, np.nan]}, "groups has nan for column 6"),
        ({"groups": pd.array([0, 0, 1, 1, 2, 2, None])}, "for column 6"),
        ({"top": 0}, "top is 0"),
        ({"top": 101}, "from 1 to 100"),
        ({"rank_by": "train"}, "rank_by is 'train'.*'training'"),
        ({"criterion": "BIC"}, "criterion is 'BIC'.*'bic', 'aic'"),
        ({"criterion": "aic", "cv": 3}, "criterion and held-out data"),
    ],
)
def test_refusals(search, options, message):
    with pytest.raises(ValueError, match=message):
        search(X, y, **options)


def test_traced_controls_are_refused():
    with pytest.raises(TypeError, match="include is traced"):
        jax.jit(jaxreg.forward_selection)(X, y, include=jnp.array([1]))
