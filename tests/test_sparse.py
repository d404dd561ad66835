"""A sparse X gives the dense answer, and a tall one is never made dense."""

import tracemalloc
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxreg
from tests.helpers import FOLDS, D, N

RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, D)) * (RNG.random((N, D)) < 0.3)
X[:, 1], X[:, 4] = 1.7e9 + RNG.standard_normal(N), 0.1
Y = X[:, 0] - X[:, 2] + (X[:, 1] - 1.7e9) + RNG.standard_normal(N)
WEIGHT = RNG.integers(0, 3, N)

CALLS = {
    "ridge": partial(jaxreg.ridge, lam=1),
    "weights": partial(jaxreg.ridge, lam=0, sample_weight=WEIGHT),
    "targets": lambda X, y: jaxreg.ridge(X, np.c_[y, -y], 1),
    "wide": lambda X, y: jaxreg.ridge(X[:5], y[:5], 1),
    "lasso": partial(jaxreg.lasso, lam=1),
    "path": jaxreg.ridge_path,
    "cv": partial(jaxreg.ridge_cv, cv=FOLDS),
    "loo": partial(jaxreg.ridge_cv, cv="loo"),
    "forward": lambda X, y: jaxreg.forward_selection(X[:30], y[:30], validation=(X[30:], y[30:])),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_dense_answer(name):
    dense = CALLS[name](X, Y)
    for form in scipy.sparse.csr_array, scipy.sparse.csc_matrix:
        found = CALLS[name](form(X), Y)
        assert_allclose(found.predict(form(X)), dense.predict(X), rtol=1e-9, atol=1e-9)


def test_validation_loss_and_its_slope():
    def loss(lam, X):
        return jaxreg.validation_loss(jaxreg.ridge, lam, X, Y, cv=FOLDS)

    sparse = scipy.sparse.coo_array(X)
    assert_allclose(loss(2.0, sparse), loss(2.0, X), rtol=1e-9)
    slope = (loss(2.001, X) - loss(1.999, X)) / 0.002
    assert_allclose(jax.grad(loss)(2.0, sparse), slope, rtol=1e-3)


@pytest.mark.parametrize("gap", [0, 1e-8])
def test_dummies_and_near_duplicates_take_no_dense_copy(gap):
    n, levels, rng = 400_000, 100, np.random.default_rng(1)
    level, noise = rng.integers(0, levels, n), rng.standard_normal(n)
    dummies = scipy.sparse.csr_array((np.ones(n), (np.arange(n), level)))
    twin = scipy.sparse.csr_array(((level == 0) * (1 + gap * noise))[:, None])
    X, y = scipy.sparse.hstack([dummies, twin]), level + (level == 0) * noise
    tracemalloc.start()
    fit = jaxreg.ridge(X, y, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * levels * 8 / 2
    means = np.bincount(level, y) / np.bincount(level)
    assert_allclose(fit.predict(X), y if gap else means[level], atol=1e-5)


def test_refusals():
    bad = scipy.sparse.lil_array(X)
    bad[3, 2] = np.nan
    with pytest.raises(ValueError, match="X holds nan at row 3, column 2"):
        jaxreg.lasso(bad, Y, 1)
    with pytest.raises(TypeError, match="X is sparse, and other data is a JAX array"):
        jaxreg.lasso(scipy.sparse.csr_array(X), jnp.asarray(Y), 1)
    with pytest.raises(ValueError, match="needs it dense, past the limit"):
        jaxreg.lasso(scipy.sparse.eye_array(1000, 10**6), np.arange(1000), 1)


def test_lam_max_leaves_tall_data_sparse(monkeypatch):
    monkeypatch.setattr("jaxreg._core.inputs.sparse.MOST_DENSE", 0)
    rng = np.random.default_rng(0)
    X, y = scipy.sparse.csr_array(rng.random((400, 300)) < 0.05), rng.standard_normal(400)
    assert_allclose(jaxreg.lam_max(X, y), 2 * abs((y - y.mean()) @ X).max())
