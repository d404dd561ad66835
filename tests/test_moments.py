"""Moments of chunks add, and stand in for their rows."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import jaxreg
from jaxreg import moments
from tests.every_call import LABELS, answer, each_call
from tests.helpers import HARD, SEARCHES, D, N, problem
from tests.test_precision import with_near_duplicate

X, y = problem(0)
(X, y), HELD_OUT = (X[:N], y[:N]), (X[N:], y[N:])
WEIGHT = np.arange(N) % 4 * 0.5


def by_fold(X, y, weight=None, array=np.asarray):
    weight = np.ones(len(y)) if weight is None else weight
    parts = [[array(a[label == LABELS]) for a in (X, y, weight)] for label in range(3)]
    return [moments(X, y, sample_weight=weight) for X, y, weight in parts]


def assert_describes(found, X, y, weight, tolerance=1e-13):
    """Against the definition, in extended precision."""
    A = np.column_stack([X, y]).astype(np.longdouble)
    A, first = A - A[weight.argmax()], A[weight.argmax()]
    mean = weight @ A / weight.sum()
    A, d = (A - mean) * weight[:, None] ** 0.5, X.shape[1]
    G = (A.T @ A).astype(float)
    scale = np.outer(G.diagonal(), G.diagonal()) ** 0.5
    xx, xy, yy = found.centred
    assert (abs(xx - G[:d, :d]) <= tolerance * scale[:d, :d]).all()
    assert (abs(xy - G[d:, :d]) <= tolerance * scale[d:, :d]).all()
    assert_allclose(np.ravel(yy), G.diagonal()[d:], tolerance)
    means = np.append(found.x_mean.value, found.y_mean.value)
    assert (abs(means - first - mean) <= tolerance * (abs(means) + A.std(0))).all()
    assert found.count == np.count_nonzero(weight)


@pytest.mark.parametrize("n", [50, 30_000])
@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("order", "CF")
def test_chunks_add_up_to_the_definition(n, offset, targets, order):
    rng = np.random.default_rng(n)
    X, y = rng.standard_normal((n, 40)) + offset, rng.standard_normal((n, *targets)) + offset
    X = np.asarray(X, order=order)
    if offset:
        X[:, 1] = 0.1
    for weight in None, rng.integers(0, 3, n) * 0.7:
        chunks = [slice(0, 1), slice(1, 1), slice(1, n // 5), slice(n // 5, n)]
        total = sum(
            moments(X[rows], y[rows], sample_weight=None if weight is None else weight[rows])
            for rows in chunks
        )
        assert_describes(total, X, y, np.ones(n) if weight is None else weight)


def test_threads_and_a_misleading_sample_change_nothing():
    X = np.random.default_rng(0).standard_normal((64 * 500, 30)) + 1e3
    for step in 0, 1e6:
        X[::500] += step  # the rows from which the means are guessed
        with threadpool_limits(2):
            assert_describes(moments(X, X[:, 0]), X, X[:, 0], np.ones(len(X)))


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_a_chunk_without_weight_adds_nothing(array):
    void = moments(array(X + 1e7), array(y), sample_weight=np.zeros(N))
    found = moments(array(X), array(y))
    for total in void + found, found + void, void + void + found:
        assert_describes(total, X, y, np.ones(N), 1e-5 if array is jnp.asarray else 1e-13)


@each_call
def test_a_list_of_moments_gives_the_answer_of_the_rows(name):
    found = answer(name, by_fold(X, y, WEIGHT), None, at=X, cv=None)
    assert_allclose(found, answer(name, X, y, sample_weight=WEIGHT), rtol=1e-7)


@pytest.mark.parametrize("name", ["lasso", "ridge_cv", "validation_loss", "forward_selection"])
def test_traced_moments(name):
    @jax.jit
    def streamed(X, y):
        return answer(name, by_fold(X, y, array=jnp.asarray), None, at=X, cv=None)

    assert_allclose(streamed(X, y), answer(name, X, y), rtol=1e-4)


SCORED = {
    "ridge_cv": partial(jaxreg.ridge_cv, fit_intercept=False),
    "lasso_cv": jaxreg.lasso_cv,
    "best_subset": jaxreg.best_subset,
    "tune": partial(jaxreg.tune, jaxreg.ridge),
    "validation_loss": partial(jaxreg.validation_loss, jaxreg.lasso, 3.0),
}


@pytest.mark.parametrize("name", SCORED)
def test_moments_on_either_side_of_a_validation(name):
    def score(found):
        return getattr(found, "scores", getattr(found, "loss", found))

    expected = SCORED[name](X, y, validation=HELD_OUT)
    for data in (X, y), (moments(X, y),), (by_fold(X, y),):
        assert_allclose(score(SCORED[name](*data, validation=moments(*HELD_OUT))), score(expected))
    found = SCORED[name](moments(X, y), validation=HELD_OUT)
    assert_allclose(score(found), score(expected))
    assert_allclose(getattr(found, "score_se", 0), getattr(expected, "score_se", 0))


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("search", SEARCHES[:2])
def test_exact_dependence_needs_no_rows(case, search):
    X, y = (a[:N] for a in HARD[case](*problem(0)))
    found, expected = search(by_fold(X, y)), search(X, y, cv=LABELS)
    assert_array_equal(found.support, expected.support)
    assert_allclose(found.coef, expected.coef, 1e-7, 1e-9)


def test_several_targets_and_a_single_column_of_y():
    Y = np.column_stack([y, X[:, 0] - y])
    found, expected = (
        jaxreg.ridge_cv(*data, per_target=True, cv=cv)
        for data, cv in [((by_fold(X, Y),), None), ((X, Y), LABELS)]
    )
    assert_allclose(found.fit.coef, expected.fit.coef)
    assert jaxreg.best_subset(moments(X, y[:, None])).names == jaxreg.best_subset(X, y).names


def test_sparse_chunks_join_dense_ones():
    X = problem(0)[0][:N] * (np.arange(N * D).reshape(N, D) % 3 == 0)
    total = moments(scipy.sparse.csr_array(X[:20]), y[:20]) + moments(X[20:], y[20:])
    assert_describes(total, X, y, np.ones(N))


def test_numpy_moments_keep_their_offsets_among_float32_ones():
    stamps = np.column_stack([X + 1.7e9, np.full(N, 0.1)])
    expected = jaxreg.ridge(stamps, y, 1.0)
    total = moments(stamps[:20], y[:20]) + moments(stamps[20:], jnp.asarray(y[20:]))
    for fit in jaxreg.ridge(total, lam=1.0), jaxreg.ridge(moments(stamps, y), lam=jnp.ones(())):
        assert_allclose(fit.coef, expected.coef, atol=1e-4)
        assert_allclose(fit.predict(stamps), expected.predict(stamps), atol=1e-4)


def test_a_scan_streams_and_differentiates(x64):
    def loss(lam, X, y):
        chunks = X.reshape(6, -1, D), y.reshape(6, -1)
        start = moments(X[:0], y[:0])
        total = jax.lax.scan(lambda total, rows: (total + moments(*rows), None), start, chunks)[0]
        return jaxreg.validation_loss(jaxreg.ridge, lam, total, validation=moments(*HELD_OUT))

    plain = partial(jaxreg.validation_loss, jaxreg.ridge, validation=HELD_OUT)
    for found, expected in zip(
        *(jax.grad(f, (0, 1, 2))(2.0, X, y) for f in (loss, plain)), strict=True
    ):
        assert_allclose(found, expected, 1e-7, 1e-12)


def test_a_batch_of_moments():
    batch = jax.vmap(moments, (None, 0))(X, np.stack([y, 2 * y]))
    assert repr(batch) == "Moments: batch shape (2,), 7 columns"
    coefs = jax.vmap(partial(jaxreg.ridge, lam=1.0))(batch + batch).coef
    assert_allclose(coefs[1], 2 * jaxreg.ridge(X, y, 0.5).coef, atol=1e-4)
    with pytest.raises(TypeError, match="vmap"):
        jaxreg.ridge(batch, lam=1.0)


def test_names_are_kept_matched_and_pickled():
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    total = moments(frame[:20], y[:20]) + moments(frame.iloc[20:, ::-1], y[20:])
    total = pickle.loads(pickle.dumps(total))
    assert repr(total) == "Moments: 42 rows, 7 columns"
    found = jaxreg.forward_selection(total, k=2, validation=moments(frame.iloc[:, ::-1], y))
    assert found.names == jaxreg.forward_selection(frame, y, 2).names
    with pytest.raises(ValueError, match=r"do not all have the columns \['a'\]"):
        total + moments(frame.iloc[:, 1:], y)


@pytest.mark.parametrize("call", [*SEARCHES, partial(jaxreg.ridge, lam=0)])
def test_what_only_rows_can_settle_is_refused(call):
    with pytest.raises(ValueError, match="In place of moments pass the rows"):
        call(moments(*with_near_duplicate(5e-7)))
    found = call(moments(*map(jnp.asarray, with_near_duplicate(3e-3))))
    assert found.status == jaxreg.Status.ILL_CONDITIONED
    assert np.isnan(found.coef).all()


def test_float32_moments_refuse_to_score_a_close_fit():
    folds = by_fold(X, X[:, 0] + 1e-4 * y, array=jnp.asarray)
    assert jaxreg.ridge_cv(folds).status == jaxreg.Status.ILL_CONDITIONED
    assert np.isnan(jaxreg.validation_loss(jaxreg.ridge, 1e-3, folds))


M = moments(X, y)
REFUSALS = {
    "lam is missing": lambda: jaxreg.ridge(M, 1.0),
    "y is given": lambda: jaxreg.best_subset(M, 3),
    "y is None": lambda: jaxreg.best_subset(X),
    "sample_weight needs the rows": lambda: jaxreg.lasso(M, lam=1, sample_weight=WEIGHT),
    "cv needs the rows": lambda: jaxreg.lasso_cv(M),
    "cv needs the rows, and": lambda: jaxreg.ridge_cv([M, M], cv="loo"),
    "cv holds moments": lambda: jaxreg.best_subset(M, cv=[M, M]),
    "one fold": lambda: jaxreg.best_subset([M]),
    "no weight in fold 1": lambda: jaxreg.best_subset([M, moments(X[:0], y[:0])]),
    "moments of no rows": lambda: jaxreg.ridge(moments(X[:0], y[:0]), lam=1),
    "only the moments": lambda: jaxreg.best_subset([M, (X, y)]),
    "several targets": lambda: jaxreg.best_subset(moments(X, X)),
    "differ in their numbers of columns": lambda: M + moments(X[:, 1:], y),
    "validation has 6 columns": lambda: jaxreg.lasso_cv(M, validation=moments(X[:, 1:], y)),
    "X holds nan at row 0, column 0": lambda: moments(X * np.nan, y),
    "sample_weight is negative": lambda: moments(X, y, sample_weight=-WEIGHT),
    "k is 5, but 4 training rows": lambda: jaxreg.best_subset(moments(X[:4], y[:4]), k=5),
    "unsupported operand": lambda: M + 1,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSALS[message]()


HOLDERS = {"numpy": np.asarray, "jax": jnp.asarray, "int": lambda a: jnp.asarray(a, jnp.int32)}


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("x_as", "y_as"), [("jax", "numpy"), ("numpy", "jax"), ("int", "int")])
def test_what_is_constant_within_each_chunk(x_as, y_as, fit_intercept):
    half = np.arange(N) // (N // 2)
    Z = np.column_stack([(3 * X[:, :5]).round(), 1 + 30 * half, np.ones(N)])
    if fit_intercept and x_as != "jax":
        Z[:, 5] += 1.7e9
    for z in (3 * y).round() + half, 2.0 + half:
        chunks = [(HOLDERS[x_as](Z[half == i]), HOLDERS[y_as](z[half == i])) for i in (0, 1)]
        total = moments(*chunks[0]) + moments(*chunks[1])
        expected = jaxreg.ridge(Z, z, 30.0, fit_intercept=fit_intercept).coef
        found = jaxreg.ridge(total, lam=30.0, fit_intercept=fit_intercept)
        assert_allclose(found.coef, expected, atol=2e-3 * abs(expected).max())


def test_a_buffer_can_be_refilled():
    buffer, targets, total = np.empty((N // 2, D)), np.empty((N // 2, 1)), 0
    for rows in np.split(np.arange(N), 2):
        buffer[:], targets[:, 0] = X[rows], y[rows]
        total += moments(buffer, targets)
    buffer[:] = targets[:] = 0
    assert_describes(total, X, y, np.ones(N))


def test_every_kind_of_nothing_adds_nothing():
    weightless = moments(scipy.sparse.csr_array(X), y, sample_weight=np.zeros(N))
    empty = moments(pd.DataFrame(columns=list("abcdefg")), [])
    assert_describes(sum([weightless, M, 0, empty]), X, y, np.ones(N))


def test_named_targets_must_come_in_one_order():
    Y = pd.DataFrame({"u": y, "v": -y})
    total, swapped = moments(X, Y) + moments(X, Y), moments(X, Y[["v", "u"]])
    for call in lambda: total + swapped, lambda: jaxreg.ridge_cv(total, validation=swapped):
        with pytest.raises(ValueError, match="have different targets"):
            call()


def test_long_jax_rows_go_by_blocks(x64):
    """The last block overlaps, the first has no weight, and their means drift."""
    rng, n = np.random.default_rng(0), 30_001
    X = rng.standard_normal((n, 40)) + np.linspace(0, 50, n)[:, None] + 1e6
    X[:, 3], Y, weight = 0.1, X[:, :2] + 1, rng.random(n) * (np.arange(n) >= 2000)
    X[:2000] = 1e9
    data = jnp.asarray(X), jnp.asarray(Y)
    found = jaxreg.moments(*data, sample_weight=weight)
    Z = np.column_stack([X, Y])[2000:]
    expected = np.cov(Z.T, aweights=weight[2000:], ddof=0) * weight.sum()
    assert_allclose(found.centred.xx, expected[:40, :40], 1e-10, 1e-9)
    assert_allclose(found.centred.xy, expected[40:, :40], 1e-10, 1e-9)
    assert_allclose(found.x_mean.value, np.average(X, 0, weight), 1e-12)
    assert found.count == n - 2000 and not found.centred.xx[3].any()
    weight[-1] = -1
    assert np.isnan(jaxreg.moments(*data, sample_weight=jnp.asarray(weight)).weight)
