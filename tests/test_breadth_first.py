"""The NumPy search that `best_subset` tries first, on few columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench.problems import make
from jaxreg._selection import searches
from jaxreg._selection.pruning import breadth_first
from tests.helpers import N, assert_equals_plain_loop, problem


@pytest.fixture
def answered(monkeypatch):
    """For each call, whether that search gave the answer."""
    calls = []

    def watched(*args):
        calls.append((runs := breadth_first.breadth_first(*args)) is not None)
        return runs

    monkeypatch.setattr(searches, "breadth_first", watched)
    return calls


@pytest.mark.parametrize("rho", [0, 0.6, 0.99])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"k": 3}, {"max_k": 2}])
def test_it_equals_the_plain_loop(rho, seed, options, answered):
    X, y = (a[:N] for a in problem(seed, rho=rho))
    selection = jaxreg.best_subset(X, y, **options)
    assert_equals_plain_loop(selection, jaxreg.best_subset, X, y)
    assert answered == [True] and selection.optimal.all()


@pytest.mark.parametrize(
    "options", [{}, {"include": [9, 2], "exclude": 4, "cv": 3, "rank_by": "training"}]
)
def test_it_equals_enumeration(options, answered):
    for seed in range(12):
        X, y = make(60, 16, seed, rho=seed % 3 * 0.48, snr=0.5, seed=seed)
        ours, all_of = (
            jaxreg.best_subset(X, y, solver=s, **options) for s in ("auto", "exhaustive")
        )
        assert_array_equal(ours.supports, all_of.supports)
        assert_allclose(ours.scores, all_of.scores, 1e-12)
    assert answered == [True] * 12


def test_ties_and_too_many_nodes_go_to_the_other_solvers(answered, monkeypatch):
    signs = 1 - 2.0 * (np.arange(128)[:, None] >> np.arange(7) & 1)
    tied = jaxreg.best_subset(signs, signs.sum(1) + signs.prod(1))
    assert_array_equal(tied.supports, np.tri(8, 7, -1))
    monkeypatch.setattr(breadth_first, "_MOST_ENTRIES", 10)
    X, y = problem(0)
    assert_equals_plain_loop(jaxreg.best_subset(X, y), jaxreg.best_subset, X, y)
    assert answered == [False, False]
