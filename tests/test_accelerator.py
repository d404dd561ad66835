"""What a GPU needs, checked on whatever device is at hand."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench.problems import make
from jaxreg._core.backend import platforms
from tests.every_call import answer, each_call
from tests.helpers import N, problem

X, y = (a[:N] for a in problem(0))


def assert_stays_on_the_device_at_full_precision(f, *args):
    """Its derivative holds the call itself. Tracing it shows that it reads no value on the host."""
    text = jax.jit(jax.value_and_grad(lambda args: f(*args).sum())).lower(args).as_text()
    products = re.findall(r"stablehlo\.(?:dot|convolution).*", text)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)
    assert "callback" not in text


@each_call
def test_no_tf32_and_no_host(name):
    assert_stays_on_the_device_at_full_precision(
        lambda X, y, weight: answer(name, X, y, sample_weight=weight), X, y, np.ones(N)
    )


def logistic(X, y):
    def loss(w, args):
        return jax.nn.softplus(-args[1] * (args[0] @ w)).sum()

    return jaxreg.proximal_gradient(loss, lambda v, step, _: v / (1 + step), X[0], (X, y)).w


OTHERS = {
    "wide ridge": lambda X, y: jaxreg.validation_loss(jaxreg.ridge, 1, X.T, y[:7], cv="loo"),
    "wide lasso": lambda X, y: jaxreg.lasso_path(jnp.tile(X, 40), y, relax=0.5).coefs,
    "leave-one-out": lambda X, y: (
        jaxreg.tune(jaxreg.ridge, X, y, cv="loo", optimizer=optax.lbfgs()).fit.coef
    ),
    "bounds": lambda X, y: jaxreg.best_subset(X, y, solver="branch_and_bound").coef,
    "moments": lambda X, y: jaxreg.forward_selection([jaxreg.moments(X, y)] * 2).coef,
    "second derivative": lambda X, y: jax.grad(lambda y: jaxreg.lasso(X, y, 1).coef[0] ** 2)(y),
    "a user's loss": logistic,
}


@pytest.mark.parametrize("name", OTHERS)
def test_no_tf32_and_no_host_on_the_other_routes(name):
    assert_stays_on_the_device_at_full_precision(OTHERS[name], X, y)


@pytest.mark.parametrize(
    "call",
    [
        partial(jaxreg.lasso, lam=2.0),
        partial(jaxreg.ridge_cv, cv=3),
        partial(jaxreg.best_subset, k=2, validation=(X, y)),
        lambda X, y: jaxreg.forward_selection([jaxreg.moments(X, y)] * 2).at(2).predict(X),
    ],
)
def test_an_eager_call_does_not_wait_for_the_device(call, monkeypatch):
    data = jnp.asarray(X), jnp.asarray(y)
    waits = []
    own = type(data[0])._value
    monkeypatch.setattr(type(data[0]), "_value", property(lambda a: waits.append(a) or own.fget(a)))
    with jax.transfer_guard_device_to_host("disallow"):
        call(*data)
    assert not waits
    float(data[1][0])
    assert waits


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Its routes and block sizes, but for batched LAPACK, which may deadlock a CPU."""

    def switch():
        monkeypatch.setattr(platforms, "CPU", platforms.ACCELERATOR._replace(batches_lapack=False))
        jax.clear_caches()

    yield switch
    jax.clear_caches()


def test_the_routes_of_a_gpu_give_the_answers_of_a_cpu(as_on_a_gpu):
    X, y = make(120, 19, 5, rho=0.9, seed=4)
    X[:, 3] = 0.1

    def answers():
        path = jaxreg.lasso_path(X, y, max_features=12)
        searches = [jaxreg.best_subset(X, y, cv=3), jaxreg.best_subset(X, y, 3, top=2)]
        groups = [*range(15), 13, 15, 16, 17]  # the pair falls in the fan
        searches.append(jaxreg.best_subset(X, y, groups=groups, top=2, solver="exhaustive"))
        bounded = jaxreg.best_subset(X, y, solver="branch_and_bound")
        return path.coefs, jaxreg.lasso_cv(X, y).scores, *(s.coefs for s in [*searches, bounded])

    expected = answers()
    as_on_a_gpu()
    for found, before in zip(answers(), expected, strict=True):
        assert_array_equal(found != 0, before != 0)
        assert_allclose(found, before, 1e-8, 1e-10)
