"""The swap heuristic, the choice of solver, and stopping a long search."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from jaxreg._selection.job import Job
from jaxreg._selection.planning import solvers, supervision
from jaxreg._selection.planning.crew import Crew
from jaxreg._selection.units import Units
from tests.helpers import HARD, SCORES, D, arguments, problem


def assert_no_exchange_helps(selection, loop, units):
    """`units` lists the columns of each one that may be exchanged."""
    for support, score in zip(selection.supports, selection.scores, strict=True):
        if score == np.inf:
            continue
        columns = set(np.flatnonzero(support))
        assert_allclose(score, loop.score(sorted(columns)), 1e-7, 1e-10)
        for out, new in itertools.permutations(map(set, units), 2):
            if out <= columns and not new & columns:
                assert loop.score(sorted(columns - out | new)) >= score * (1 - 1e-7) - 1e-10


@pytest.mark.parametrize("score", SCORES)
def test_swap_ends_where_no_exchange_helps(score):
    cases = [problem(seed, rho=0.95) for seed in range(3)]
    cases += [HARD[case](*problem(0)) for case in ("duplicate", "all dummies", "noiseless")]
    cases[0][0][-1, 5] = 1e9  # in the validation rows
    for X, y in cases:
        data, options = arguments(score, X, y)
        selection = jaxreg.best_subset(*data, solver="swap", **options)
        assert_array_equal(selection.supports.sum(1), range(D + 1))
        assert_array_equal(selection.optimal, np.isin(range(D + 1), [0, 1, D]))
        assert_no_exchange_helps(selection, baseline.Loop(*data, **options), np.c_[:D])
    assert selection.names == ("x2", "x5")


def test_swap_with_groups_and_top():
    data, options = arguments("validation", *problem(1, d=10, rho=0.9))
    controls = {"groups": list("abacdbefgg"), "include": [3], "exclude": [4], "top": 3}
    selection = jaxreg.best_subset(*data, solver="swap", **options, **controls)
    loop = baseline.Loop(*data, **options)
    assert_no_exchange_helps(selection, loop, [[0, 2], [1, 5], [6], [7], [8, 9]])
    assert len({mask.tobytes() for mask in selection.top_supports[3]}) == 3
    scores = [loop.score(np.flatnonzero(mask)) for mask in selection.top_supports[3]]
    assert_allclose(selection.top_scores[3], sorted(scores))


def test_swap_under_vmap(x64):
    Xs, ys = map(np.stack, zip(*(problem(seed, rho=0.9) for seed in range(3)), strict=True))
    batch = jax.vmap(lambda X, y: jaxreg.best_subset(X, y, cv=4, solver="swap"))(Xs, ys)
    for supports, X, y in zip(batch.supports, Xs, ys, strict=True):
        assert_array_equal(supports, jaxreg.best_subset(X, y, cv=4, solver="swap").supports)


@pytest.mark.parametrize(
    ("d", "sizes", "folds", "rows", "stages"),
    [
        (15, range(16), 0, 99, "Exhaustive"),
        (30, range(31), 0, 99, "Swap BranchAndBound Exhaustive"),
        (30, range(31), 5, 99, "Exhaustive"),
        (100, range(101), 0, 999, "Swap BranchAndBound"),
        (1000, range(3, 4), 0, 9999, "Exhaustive"),
        (200, range(5), 0, 60, "Exhaustive"),
    ],
)
def test_auto(d, sizes, folds, rows, stages):
    plan = solvers.make_plan("auto", Job(Units(0, (1,) * d), sizes, 1), folds, rows, None, True)
    assert [type(stage.solver).__name__ for stage in plan.stages] == stages.split()


HOPELESS = make(200, 130, 0, rho=0.9)


@pytest.fixture
def calls(monkeypatch):
    """A clock on which each call to branch and bound takes a second, and the calls' solvers."""
    made, advance = [], Crew.advance

    def counted(crew, steps):
        made.append(type(crew.solver).__name__)
        return advance(crew, steps)

    monkeypatch.setattr(Crew, "advance", counted)
    monkeypatch.setattr(supervision, "perf_counter", lambda: made.count("BranchAndBound"))
    return made


def test_time_limit_returns_the_best_so_far(calls, capsys):
    X, y = HOPELESS
    selection = jaxreg.best_subset(X, y, max_k=12, time_limit=3)
    assert calls.count("BranchAndBound") == 3
    assert selection.optimal[:2].all()
    assert not selection.optimal[-1]
    assert "12?" in repr(selection)
    assert "not proven" in repr(selection)
    assert_allclose(
        selection.scores, [baseline.Loop(X, y).score(*s.nonzero()) for s in selection.supports]
    )
    (pair,) = baseline.best_subset(baseline.Batched(X, y), [2])
    assert not selection.optimal[2] or tuple(*selection.supports[2].nonzero()) == pair.columns
    assert capsys.readouterr().err == ""  # not a terminal

    assert jaxreg.best_subset(X, y, max_k=12, time_limit=0).optimal.sum() == 2
    jaxreg.best_subset(X, y, max_k=12, time_limit=1, progress=True)
    assert "Sizes proven" in capsys.readouterr().err


def test_bar_on_a_terminal(calls, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    jaxreg.best_subset(*HOPELESS, max_k=12, time_limit=3, progress=False)
    assert capsys.readouterr().err == ""
    jaxreg.best_subset(*HOPELESS, max_k=12, time_limit=3)
    assert "Sizes proven" in capsys.readouterr().err


def test_ctrl_c_stops_the_search_and_keeps_its_best(calls, monkeypatch):
    def clock():
        if calls.count("BranchAndBound") == 3:
            raise KeyboardInterrupt
        return 0.1 * len(calls)

    monkeypatch.setattr(supervision, "perf_counter", clock)
    with pytest.raises(KeyboardInterrupt) as stop:
        jaxreg.best_subset(*HOPELESS, max_k=12, solver="branch_and_bound")
    assert_array_equal(stop.value.selection.supports.sum(1), range(13))
    assert not stop.value.selection.optimal.all()


def test_a_slow_search_of_dummies_points_to_groups(calls, monkeypatch):
    monkeypatch.setattr(supervision, "_SECONDS_BEFORE_HINT", 0.5)
    X, y = HOPELESS[0].copy(), HOPELESS[1]
    X[:, :12] = np.eye(4)[np.random.default_rng(0).integers(4, size=(200, 3))].reshape(200, 12)
    with pytest.raises(RuntimeWarning, match=r"3 columns of X depend.*pass groups"):
        jaxreg.best_subset(X, y, max_k=12, solver="branch_and_bound")  # warnings are errors here


def test_enumeration_under_a_time_limit_proves_the_small_sizes():
    X, y = make(100, 45, 8, rho=0.9, snr=1)
    held_out = {"validation": make(50, 45, 8, rho=0.9, snr=1, seed=1)}
    selection = jaxreg.best_subset(X, y, max_k=9, time_limit=0.5, **held_out)
    assert selection.optimal[:4].all()
    assert not selection.optimal[-1]
    assert_array_equal(selection.supports.sum(1), range(10))
    for model in baseline.best_subset(baseline.Batched(X, y, **held_out), range(4)):
        assert tuple(*selection.supports[len(model.columns)].nonzero()) == model.columns


def test_enumeration_in_many_calls_settles_ties(monkeypatch):
    monkeypatch.setattr(supervision, "_steps", lambda per_step, seconds: 1)
    X, _ = make(60, 21, 3)
    selection = jaxreg.best_subset(X, X[:, 4] + X[:, 12], progress=True)
    assert selection.optimal.all()
    assert list(np.flatnonzero(selection.supports[8])) == [0, 1, 2, 3, 4, 5, 6, 12]


X, y = problem(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxreg.best_subset(X, y, solver="bnb"), "solver is 'bnb'.*'branch_and_bound'"),
        (lambda: jaxreg.best_subset(X, y, cv=3, solver="branch_and_bound"), 'rank_by="training"'),
        (lambda: jaxreg.best_subset(X, y, time_limit=-1), "time_limit is -1"),
        (lambda: jaxreg.best_subset(X, y, time_limit="1 min"), "time_limit is '1 min'"),
        (lambda: jaxreg.best_subset(X, y, progress="yes"), "progress is 'yes'"),
        (lambda: jaxreg.best_subset(*HOPELESS), r"1\.4e\+39 subsets.*time_limit"),
        (lambda: jaxreg.best_subset(*make(900, 800, 0), time_limit=1), "Lower max_k"),
        (lambda: jaxreg.best_subset(*make(9, 1501, 0), solver="branch_and_bound"), "at most 1,500"),
        (lambda: jax.jit(lambda X: jaxreg.best_subset(X, y, time_limit=1))(X), "host's clock"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
