"""Branch and bound against enumeration, on seeded problems of many hard kinds."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from jaxreg._core.backend.platforms import CPU
from jaxreg._selection.planning import crew, supervision
from jaxreg._selection.pruning import relaxation
from jaxreg._selection.pruning.branch_and_bound import BranchAndBound
from jaxreg._selection.units import Units
from tests.plain_controls import assert_equals_plain_controls

D = 16


def _set(columns, values):
    def change(X, y, rng):
        X[:, columns] = values(X, rng)
        return X, y + X[:, columns].reshape(len(X), -1)[:, -1]

    return change


def _orthogonal(effects):
    def change(X, y, rng):
        Q = np.linalg.qr(np.column_stack([np.ones(len(X)), X, y]))[0]
        return Q[:, 1 : D + 1], Q[:, 1 : D + 1] @ effects + Q[:, -1]

    return change


KINDS = {
    "plain": lambda X, y, rng: (X, y),
    "noise": lambda X, y, rng: (X, rng.standard_normal(len(y))),
    "duplicates": _set([9, 2, 15], lambda X, rng: X[:, [4, 11, 4]] * [1, -3, 1]),
    "constants": _set([0, 7], lambda X, rng: [0.1, 0]),
    "two factors": _set(
        [1, 5, 6, 8, 12, 13, 14],
        lambda X, rng: np.hstack([np.eye(k)[rng.permutation(len(X)) % k] for k in (3, 4)]),
    ),
    "a sum": _set([3], lambda X, rng: X[:, [10, 11, 14]].sum(1, keepdims=True)),
    "a near duplicate": _set([6], lambda X, rng: X[:, [1]] + 1e-4 * rng.normal(size=(len(X), 1))),
    "a useful difference": lambda X, y, rng: (
        np.column_stack([X[:, :-1], X[:, 3] + 1e-3 * X[:, -1]]),
        y + 5 * X[:, -1],
    ),
    "noiseless": lambda X, y, rng: (X, X[:, [2, 9, 13]] @ [1, -2, 1]),
    "almost noiseless": lambda X, y, rng: (X, X[:, [2, 9, 13]] @ [1, -2, 1] + 1e-3 * y),
    "constant target": lambda X, y, rng: (X, 0 * y + 0.1),
    "equal effects": _orthogonal(np.ones(D)),
    "no effects": _orthogonal(np.arange(D) % 5 == 3),
}


def problems(kind, rows):
    for seed, (n, rho) in enumerate(itertools.product(rows, [0, 0.7, 0.9, 0.99])):
        rng = np.random.default_rng(seed)
        yield KINDS[kind](*make(n, D, 6, rho, snr=rng.choice([0.3, 3, 100]), seed=seed), rng)


@pytest.fixture(params=["swap", "random"])
def incumbents(request, monkeypatch):
    """From random ones the search must find every winner, in short calls on three threads."""
    start, rng = crew._start, np.random.default_rng(0)

    def poorly(solver, G, run, seeds):
        if isinstance(solver, BranchAndBound):
            masks = rng.permuted(seeds.masks, axis=2)
            seeds = seeds._replace(masks=masks, optimal=seeds.optimal & False)
        return start(solver, G, run, seeds)

    if request.param == "random":
        monkeypatch.setattr(crew, "_start", poorly)
        monkeypatch.setattr(supervision, "_steps", lambda per_step, seconds: 3)
        monkeypatch.setattr(crew, "platform", lambda: CPU._replace(threads=3))


def assert_equals_enumeration(X, y, **options):
    ours, theirs = (
        jaxreg.best_subset(X, y, solver=solver, **options)
        for solver in ("branch_and_bound", "exhaustive")
    )
    assert_array_equal(ours.optimal, theirs.optimal)
    assert ours.optimal.all() or np.linalg.cond(np.corrcoef(X.T)) > 1e6
    assert_allclose(ours.top_scores, theirs.top_scores, 1e-7, 1e-10 * np.var(y))
    assert_array_equal(ours.supports, theirs.supports)
    assert ours.names == theirs.names
    return ours


@pytest.mark.parametrize("kind", KINDS)
def test_every_size(kind, incumbents):
    for X, y in problems(kind, rows=(D + 3, 300)):
        assert_equals_enumeration(X, y)


@pytest.mark.parametrize("kind", list(KINDS)[:-2])
def test_one_size_with_more_columns_than_rows(kind, incumbents):
    for X, y in problems(kind, rows=(9, 14)):
        assert_equals_enumeration(X, y, k=5)


CONTROLS = {"groups": list("abcdebbfghijgggc"), "include": [9], "exclude": [0], "top": 4}


@pytest.mark.parametrize("kind", KINDS)
def test_groups_and_constraints(kind, incumbents):
    for X, y in problems(kind, rows=(D + 3, 40)):
        selection = assert_equals_enumeration(X, y, **CONTROLS)
    if kind in ("plain", "two factors"):
        assert_equals_plain_controls(selection, jaxreg.best_subset, X, y, {}, CONTROLS)


def test_top_subsets_with_included_columns(incumbents):
    for kind in "plain", "duplicates", "noiseless":
        for X, y in problems(kind, rows=[40]):
            assert_equals_enumeration(X, y, max_k=8, include=[4, 15], top=5)


def start_end_and_duration(seed, d):
    """Start and end explain y as duration does, but only with coefficients of 1e5."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, d))
    X[:, 0], X[:, 2] = 1.7e9 + rng.uniform(0, 3e7, 300), rng.exponential(100, 300)
    X[:, 1] = X[:, 0] + X[:, 2]
    return X, X[:, 2] / 50 + X[:, 3] + 0.02 * X[:, -1] + 0.01 * rng.standard_normal(300)


@pytest.mark.parametrize("solver", ["exhaustive", "branch_and_bound", "swap"])
def test_huge_coefficients_win_nothing_by_their_rounding_error(solver):
    for seed in range(10):
        X, y = start_end_and_duration(seed, D)
        selection, loop = jaxreg.best_subset(X, y, solver=solver), baseline.Loop(X, y)
        assert list(np.flatnonzero(selection.supports[3])) == [2, 3, D - 1]
        true_scores = [loop.score(np.flatnonzero(support)) for support in selection.supports[3:]]
        assert max(true_scores) <= loop.score([2, 3, D - 1]) * (1 + 1e-6)
        assert selection.score <= loop.score([2, 3, D - 1]) * (1 + 1e-6)
        assert selection.size <= 5
        assert selection.optimal[: 2 if solver == "swap" else None].all()


def test_huge_coefficients_do_not_flatter_held_out_scores():
    for seed in range(10):
        selection = jaxreg.best_subset(*start_end_and_duration(seed, 8), cv=4)
        assert selection.at(3).names == ("x2", "x3", "x7")


@pytest.mark.parametrize("search", [jaxreg.forward_selection, jaxreg.backward_selection])
def test_huge_coefficients_tie_no_steps(search):
    for seed in range(10):
        X, y = start_end_and_duration(seed, D + 1)
        selection = search(np.delete(X, 2, 1), y, include=[0, 1])
        assert list(np.flatnonzero(selection.supports[4])) == [0, 1, 2, D - 1]
        assert selection.support[-1]


def test_searches_inside_folds():
    for X, y in problems("duplicates", rows=[40]):
        ours, theirs = (
            jaxreg.best_subset(X, y, cv=3, rank_by="training", solver=solver)
            for solver in ("branch_and_bound", "exhaustive")
        )
        assert_allclose(ours.scores, theirs.scores, 1e-9)


def test_float32_under_jit_and_vmap():
    cases = [make(300, D, 6, rho, seed=1) for rho in (0, 0.9)]
    Xs, ys = map(np.stack, zip(*cases, (cases[0][0], cases[0][1] * np.nan), strict=True))
    search = jax.jit(jax.vmap(lambda X, y: jaxreg.best_subset(X, y, solver="branch_and_bound")))
    batch = search(Xs, ys)
    assert batch.scores.dtype == jnp.float32
    for scores, case in zip(batch.scores, cases, strict=False):
        assert_allclose(scores, jaxreg.best_subset(*case, solver="exhaustive").scores, 1e-4)
    assert batch.status[2] == jaxreg.Status.BAD_DATA
    assert_array_equal(batch.optimal.all(1), [True, True, False])


def test_bound_never_passes_the_true_rise(x64):
    """From any starting point, with either diagonal, for single columns and for groups."""
    for units in Units(0, (1,) * 9), Units(0, (2, 1, 3, 1, 2)):
        least_rise = jax.jit(relaxation.least_rise, static_argnums=3)
        t, free = np.arange(1, units.count + 1), np.ones((units.count, units.count), bool)
        for seed, rho in enumerate([0, 0.5, 0.9, 0.99] * 3):
            X, y = make(30, 9, 4, rho, seed=seed)
            C, rng = np.linalg.inv(X.T @ X), np.random.default_rng(seed)
            b, scale = C @ X.T @ y / np.linalg.norm(y), np.diag(C) ** -0.5
            rises = [
                min(
                    b[T] @ np.linalg.solve(C[np.ix_(T, T)], b[T])
                    for choice in itertools.combinations(range(units.count), count)
                    for T in [np.isin(units.of_column, choice)]
                )
                for count in t
            ]
            for diagonal in relaxation.dominant_diagonal, relaxation.spectral_diagonal:
                each = [np.stack([a] * len(t)) for a in (C, b, diagonal(C, scale))]
                dual = relaxation.Dual(rng.standard_normal((len(t), 9)), rng.random(len(t)))
                for _ in range(20):
                    bound = least_rise(*each, units, free, t, np.array(rises), dual)
                    assert (bound.rise <= np.array(rises) + 1e-12).all()
                    dual = bound.dual
                assert rho > 0 or (bound.rise > np.array(rises) / 20).all()


def test_forty_columns_against_planted_and_independent_answers():
    """Beyond enumeration. Small and large sizes can still be checked, as can the ties."""
    X, y = make(200, 40, 12, rho=0.8, snr=1, seed=3)
    selection, sizes = jaxreg.best_subset(X, y), [2, 3, 4, 37, 38]
    assert selection.optimal.all()
    for size, model in zip(sizes, baseline.best_subset(baseline.Batched(X, y), sizes), strict=True):
        assert tuple(np.flatnonzero(selection.supports[size])) == model.columns
    shuffle = np.random.default_rng(0).permutation(40)
    assert_array_equal(
        jaxreg.best_subset(X[:, shuffle], y).supports, selection.supports[:, shuffle]
    )
    doubled = jaxreg.best_subset(np.hstack([X[:, :20], -X[:, :20]]), y)
    assert doubled.optimal.all()
    half = jaxreg.best_subset(X[:, :20], y)
    assert_array_equal(doubled.supports[:21], np.pad(half.supports, [(0, 0), (0, 20)]))
    tied = jaxreg.best_subset(X, X[:, [7, 21, 33]].sum(1))
    assert tied.names == ("x7", "x21", "x33")
    assert list(np.flatnonzero(tied.supports[20])) == [*range(18), 21, 33]
