"""The held-out loss and its derivatives, against the plain loop and finite differences."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from tests import plain_penalized as plain
from tests.helpers import HARD, N, arguments, problem
from tests.test_derivatives import assert_derivatives
from tests.test_penalized import HAND, each_fit


def test_by_hand(x64):
    def loss(lam):
        return jaxreg.validation_loss(jaxreg.lasso, lam, *HAND, validation=HAND)

    assert_allclose([loss(6.0), jax.grad(loss)(6.0)], [(6 / 8) ** 2, 6 / 32])
    assert_allclose(jax.hessian(loss)(6.0), 1 / 32)
    assert jax.grad(loss)(17.0) == 0


@each_fit
@pytest.mark.parametrize("score", ["validation", "cv"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_value_and_slope_equal_the_plain_loop(fit, score, fit_intercept):
    data, options = arguments(score, *problem(0))
    weight = np.random.default_rng(0).uniform(0, 2, N)
    parts = baseline.held_out_parts(*data, weight=weight, **options)
    options |= {"sample_weight": weight, "fit_intercept": fit_intercept}

    def by_loop(lam):
        solve = getattr(baseline, fit.__name__)
        return baseline.mean_error(lambda X, y, s: solve(X, y, lam, s, fit_intercept), parts)

    def loss(lam):
        return jaxreg.validation_loss(fit, lam, *data, **options)

    assert isinstance(loss(7.0), np.float64)
    assert_allclose(loss(7.0), by_loop(7.0), rtol=1e-8)
    assert_allclose(jax.grad(loss)(7.0), (by_loop(7.01) - by_loop(6.99)) / 0.02, rtol=1e-3)


@each_fit
def test_transformations_agree(fit, x64):
    X, y = problem(1)
    lams = jnp.array([0.5, 4.0, 30.0])

    def loss(lam, X=X, y=y):
        return jaxreg.validation_loss(fit, lam, X, y, cv=3)

    expected = [(loss(lam + 1e-5) - loss(lam - 1e-5)) / 2e-5 for lam in lams.tolist()]
    assert_allclose(jax.jit(jax.vmap(jax.grad(loss)))(lams), expected, rtol=1e-5)
    assert_allclose(jax.grad(lambda lams: jax.vmap(loss)(lams).sum())(lams), expected, rtol=1e-5)
    assert_allclose(jax.grad(jax.jit(loss))(lams[0], X, y), expected[0], rtol=1e-5)
    assert_allclose(jax.jacfwd(loss)(lams[0]), expected[0], rtol=1e-5)


@each_fit
def test_hard_designs(fit, x64):
    X, y = make(24, 20, 3, seed=2)  # 16 training rows
    orthogonal = np.vstack([np.eye(16, 20), X[16:]])
    duplicate = np.column_stack([X[:, :19], X[:, y.dot(X[:, :19]).argmax()]])

    def loss(lam, X):
        return jaxreg.validation_loss(fit, lam, X[:16], y[:16], validation=(X[16:], y[16:]))

    @jax.jit
    def derivatives(lam, X):
        return loss(lam, X), jax.grad(loss)(lam, X), jax.hessian(loss)(lam, X)

    for design in X, orthogonal, X * (np.arange(20) > 0), duplicate:
        below, at, above = (np.array(derivatives(0.7 + h, design)) for h in (-1e-5, 0, 1e-5))
        assert_allclose(at[1:], (above - below)[:2] / 2e-5, rtol=1e-5, atol=1e-8)


@each_fit
def test_slope_is_finite_at_the_ends(fit):
    X, y = HARD["zero column"](*problem(3))
    slope = jax.grad(lambda lam: jaxreg.validation_loss(fit, lam, X, y, cv=3))
    assert_allclose(slope(0.0), slope(1e-5), rtol=1e-3)
    assert slope(np.inf) == 0


@each_fit
def test_derivatives_with_respect_to_the_data(fit, x64):
    X, y = HARD["zero column"](*problem(4))

    def loss(X, y, weight):
        return jaxreg.validation_loss(fit, 5.0, X, y, cv=3, sample_weight=weight)

    check_grads(jax.jit(loss), (X, y, np.linspace(1, 2, len(y))), order=1, modes=["rev"], eps=1e-6)


def test_low_noise_keeps_its_digits_in_float32():
    X, y = make(200, 5, 5, snr=1e6)
    exact = jaxreg.validation_loss(jaxreg.ridge, 1e-3, X, y, cv=4)
    assert_allclose(jaxreg.validation_loss(jaxreg.ridge, jnp.array(1e-3), X, y, cv=4), exact, 1e-3)


def test_memory_follows_the_rows_when_folds_are_unequal():
    X, y = make(8000, 10, 3)
    labels = np.maximum(np.arange(8000) - 4000, 0) // 40
    jaxreg.validation_loss(jaxreg.ridge, 1, X, y, cv=labels)
    tracemalloc.start()
    jaxreg.validation_loss(jaxreg.ridge, 1, X, y, cv=labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15 * X.nbytes


def test_failure_is_never_a_number():
    X, y = problem(5)

    def loss(lam):
        return jaxreg.validation_loss(jaxreg.lasso, lam, X, y, cv=3, solver="ista", max_iter=2)

    with pytest.warns(jaxreg.ConvergenceWarning):
        loss(1.0)
    assert np.isnan(jax.value_and_grad(loss)(1.0)).all()
    assert np.isnan(jax.value_and_grad(loss)(-1.0)).all()


def refits(X, y, lam, weight=None):
    """The leave-one-out loss of ridge."""
    weight = np.ones(len(y)) if weight is None else weight

    def error(i):
        coef, intercept = plain.ridge_by_svd(X, y, lam, weight * (np.arange(len(y)) != i))
        return (X[i] @ coef + intercept - y[i]) ** 2

    return np.mean([error(i) for i in np.flatnonzero(weight)])


@plain.each_shape
def test_leave_one_out_equals_refits(shape):
    X, y = plain.data(shape)
    alone = np.column_stack([X[:, 1:], np.arange(len(y)) == 3])  # a row of leverage nearly 1
    for design in X, alone:
        for lam, weight in (3, None), (1e-12, None), (0.5, plain.weights(len(y))):
            loss = jaxreg.validation_loss(
                jaxreg.ridge, lam, design, y, cv="loo", sample_weight=weight
            )
            assert_allclose(loss, refits(design, y, lam, weight), rtol=1e-7)


@plain.each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_has_derivatives(shape, fit_intercept, x64):
    X, y = plain.data(shape)
    lam = np.r_[0, np.inf, np.linspace(5, 20, shape[1] - 2)]

    def loss(lam, X, y, weight, cv="loo"):
        options = {"sample_weight": weight, "fit_intercept": fit_intercept}
        return jaxreg.validation_loss(jaxreg.ridge, lam, X, y, cv=cv, **options)

    args = [lam, X, y, plain.weights(len(y)) + 1]
    assert_allclose(loss(*args), loss(*args, cv=len(y)), rtol=1e-9)
    assert_derivatives(loss, args, 1 + fit_intercept)


def test_leave_one_out_on_an_orthogonal_design_with_a_column_of_zeros(x64):
    X, y = plain.data(plain.TALL)
    X = np.linalg.qr(X - X.mean(0))[0] * (np.arange(9) > 0)
    assert_derivatives(lambda *a: jaxreg.validation_loss(jaxreg.ridge, *a, cv="loo"), [0.3, X, y])


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("lam_shape", [(), (3, 1), (3, 9)])
def test_several_targets_give_their_mean(cv, lam_shape):
    X, y = plain.data(plain.TALL, targets=3)
    lam = np.random.default_rng(0).uniform(1, 9, lam_shape)
    pairs = zip(np.broadcast_to(lam, (3, 9)), y.T, strict=True)
    each = [jaxreg.validation_loss(jaxreg.ridge, own, X, column, cv=cv) for own, column in pairs]
    assert_allclose(jaxreg.validation_loss(jaxreg.ridge, lam, X, y, cv=cv), np.mean(each))


def test_leave_one_out_refuses_what_it_cannot_decide():
    X, y = plain.data(plain.WIDE)
    with pytest.raises(ValueError, match="do not settle"):
        jaxreg.validation_loss(jaxreg.ridge, 0, X, y, cv="loo")
    assert np.isnan(jaxreg.validation_loss(jaxreg.ridge, jnp.array(-1.0), X, y, cv="loo"))
    with pytest.raises(ValueError, match="only ridge"):
        jaxreg.validation_loss(jaxreg.lasso, 1, X, y, cv="loo")


def test_the_wide_leave_one_out_slope_is_right_or_nan():
    X, y = plain.data(plain.WIDE)
    slope = jax.grad(lambda lam: jaxreg.validation_loss(jaxreg.ridge, lam, X, y, cv="loo"))
    assert_allclose(slope(10.0), (refits(X, y, 10.01) - refits(X, y, 9.99)) / 0.02, rtol=1e-2)
    assert np.isnan(slope(1e-6))
