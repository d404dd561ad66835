"""The two modes, data as users hold it, and results."""

import dataclasses
import logging
import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from tests.helpers import D, problem

X, y = problem(0)
CALLS = [
    partial(jaxreg.ridge, lam=2.0),
    partial(jaxreg.lasso, lam=2.0),
    partial(jaxreg.forward_selection, k=3, cv=3),
]
each_call = pytest.mark.parametrize("call", CALLS)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@each_call
@pytest.mark.parametrize(
    "hold",
    [
        *(partial(np.asarray, dtype=t) for t in (np.int8, np.uint64, bool, np.float16, object)),
        partial(np.asarray, dtype=jnp.bfloat16),
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.repeat(2, 0)[::2],
        np.ma.asarray,
        read_only,
        lambda a: pd.DataFrame(a).convert_dtypes() if a.ndim == 2 else pd.Series(a),
    ],
)
def test_data_as_users_hold_it(call, hold):
    held = [hold(np.abs(4 * a - 12).round()) for a in (X, y)]
    clean = [np.array(a, float) for a in held]
    assert_allclose(call(*held).predict(held[0]), call(*clean).predict(clean[0]), rtol=1e-12)
    for after, before in zip(held, clean, strict=True):
        assert_array_equal(np.array(after, float), before)


@pytest.mark.parametrize("dtype", [jnp.int8, jnp.bfloat16, jnp.float16, jnp.float32])
def test_jax_input_is_at_least_float32(dtype):
    held = [jnp.asarray(a).astype(dtype) for a in (X, y)]
    fit = jaxreg.ridge(*held, 2)
    assert fit.coef.dtype == jnp.float32
    assert_allclose(fit.coef, jaxreg.ridge(*(np.array(a, float) for a in held), 2).coef, atol=1e-5)


def test_with_x64_the_data_chooses_the_dtype(x64):
    for dtype in jnp.float32, jnp.float64:
        for call in *CALLS, jaxreg.best_subset, partial(jaxreg.best_subset, k=1):
            assert jax.eval_shape(call, X.astype(dtype), y.astype(dtype)).coef.dtype == dtype


@each_call
def test_a_call_equals_its_jit(call):
    data = jnp.asarray(X), jnp.asarray(y)
    assert_allclose(call(*data).coef, jax.jit(call)(*data).coef, atol=1e-6)


@each_call
def test_numpy_call_inside_a_trace_stays_float64(call):
    results = []

    def traced(a):
        results.append(call(X, y))
        return a * X

    jax.vmap(jax.jit(traced))(jnp.ones(2))
    assert isinstance(results[0].coef, np.ndarray)
    assert_array_equal(results[0].coef, call(X, y).coef)
    assert not jax.config.jax_enable_x64


@each_call
def test_offsets_cost_no_digits_in_float32(call):
    near_1e4 = (X + 1e4).astype(np.float32)
    expected = call(near_1e4, y).coef
    assert_allclose(call(jnp.asarray(near_1e4), jnp.asarray(y)).coef, expected, atol=1e-4)
    timestamps = X + 1.7e9
    expected = call(timestamps, y)
    for mixed in (
        call(timestamps, jnp.asarray(y)),
        call(timestamps, y, sample_weight=jnp.ones(len(y))),
    ):
        assert_allclose(mixed.coef, expected.coef, atol=1e-4)
        assert_allclose(mixed.predict(timestamps), expected.predict(timestamps), atol=1e-4)
        assert_allclose(mixed.intercept, expected.intercept, rtol=1e-3)
    whole = (100 * X).astype(np.int32) + 1_700_000_000
    assert_allclose(call(jnp.asarray(whole), y).coef, call(whole, y).coef, atol=1e-6)


def test_a_traced_lam_keeps_the_digits_of_numpy_data():
    timestamps, lams = X + 1.7e9, np.array([[1.0, 2, 3], [4, 5, 6]])
    fits = jax.vmap(jax.vmap(partial(jaxreg.ridge, timestamps, y)))(lams)
    expected = [[jaxreg.ridge(X, y, lam).predict(X) for lam in row] for row in lams]
    assert_allclose(fits.predict(timestamps), np.moveaxis(expected, -1, 0), atol=1e-4)
    jitted = jax.jit(lambda lam: jaxreg.ridge(timestamps, y, lam).predict(timestamps))
    assert_allclose(jitted(1.0), expected[0][0], atol=1e-4)


def test_new_rows_or_lam_compile_nothing(caplog):
    def calls(n, lam):
        jaxreg.ridge(X[:n], y[:n], lam)
        jaxreg.lasso(X[:n], y[:n], lam, tol=lam * 1e-9, max_iter=n * 100)
        jaxreg.forward_selection(X[:n], y[:n], cv=3)
        jaxreg.ridge(X.T[: n // 7], y[: n // 7], lam)
        jaxreg.ridge_cv(X[:n], y[:n], [lam, 2])
        jaxreg.validation_loss(jaxreg.lasso, lam, X[:n], y[:n], validation=(X[n:], y[n:]))

    jax.clear_caches()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        calls(30, 1)
        assert "Compiling" in caplog.text
        caplog.clear()
        calls(41, 2.5)
    assert "Compiling" not in caplog.text


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    shuffled = frame[list("gfedcba")].assign(unused="text")
    selection = jaxreg.forward_selection(frame, y, k=2, validation=(shuffled, y))
    plain = jaxreg.forward_selection(X, y, k=2, validation=(X, y))
    assert selection.names == tuple(frame.columns[plain.support])
    assert_allclose(selection.predict(shuffled), plain.predict(X))
    with pytest.raises(ValueError, match=r"lacks the training columns \['a'\]"):
        selection.predict(frame.drop(columns="a"))


def test_labels_that_are_not_text():
    frame = pd.DataFrame({False: X[:, 0], True: X[:, 1] > 3})
    fit = jaxreg.ridge(frame, y, 1)
    assert_allclose(fit.predict(frame.iloc[:2, ::-1]), fit.predict(frame)[:2])
    assert repr(jaxreg.ridge(pd.DataFrame(X[:, :2]), y, 1).columns) == "(0, 1)"


@pytest.mark.parametrize("call", [*CALLS, partial(jaxreg.fit_subsets, masks=np.eye(D))])
def test_results_pickle_print_and_pass_through_jit(call):
    result = call(pd.DataFrame(X, columns=[f"c{j}" for j in range(D)]), y)
    assert "c6" in repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert_allclose(jax.jit(lambda r: r.predict(X))(result), result.predict(X), atol=1e-4)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.status = 1
    batch = jax.vmap(lambda y: call(X, y))(jnp.stack([y, y * np.nan]))
    assert "status=int32[2]" in repr(batch)
    assert "BAD_DATA" in repr(jax.tree.map(lambda a: a[1], batch))


def test_selection_prints_a_table():
    X = np.array([[0, 1], [1, 0], [2, 1], [3, 0]])
    assert repr(jaxreg.forward_selection(X, [1, 3, 5, 7], k=1, validation=(X, [2, 4, 6, 9]))) == (
        "Selection: 1 of 2 columns, validation MSE 1.75\n"
        "   size          MSE        SE  columns\n"
        "      0         8.25      5.66\n"
        "  *   1         1.75      0.75  x0\n"
        "  These held-out scores also chose the columns, so they are optimistic.\n"
        "  Coefficients at size 1:\n"
        "  (intercept)  1\n"
        "  x0           2"
    )
