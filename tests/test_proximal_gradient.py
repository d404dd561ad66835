"""`proximal_gradient`, against the LASSO, other solvers and the optimality conditions."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.special import expit

import jaxreg
from bench.problems import make
from jaxreg import Status, proximal_gradient, soft_threshold
from tests.test_derivatives import assert_derivatives

X, y = make(60, 12, 4, seed=1)
ZEROS = np.zeros(12)


def squares(w, args):
    return ((args[0] @ w - args[1]) ** 2).sum()


def l1(v, step, args):
    return soft_threshold(v, step * args[2])


def free(v, step, args):
    return v


def lasso(X, y, lam):
    return jaxreg.lasso(X, y, lam, fit_intercept=False).coef


@pytest.mark.parametrize("solver", ["fista", "ista"])
def test_equals_the_lasso_in_any_units_from_any_start(solver):
    for x_unit, y_unit in (1, 1), (1e9, 1e-9), (1e-9, 1e9), (1e-9, 1e-9):
        for lam in 0, 20, 1e4:
            args = X * x_unit, y * y_unit, lam * x_unit * y_unit * 1.0
            expected, unit = lasso(*args), y_unit / x_unit
            for w0 in ZEROS, ZEROS + 1e3 * unit, expected:
                found = proximal_gradient(squares, l1, w0, args, solver=solver)
                assert found.status is Status.OK and found.w.dtype == np.float64
                assert_allclose(found.w, expected, atol=1e-8 * unit)
                assert lam == 0 or ((found.w == 0) == (expected == 0)).all()


def test_momentum_saves_steps():
    args = *make(60, 12, 4, rho=0.98), 1.0
    slow, fast = (proximal_gradient(squares, l1, ZEROS, args, solver=s) for s in ("ista", "fista"))
    assert 3 * fast.n_iter < slow.n_iter


def test_logistic_regression_with_pytree_weights_and_integer_labels():
    labels = (y > 0.5).astype(int)

    def loss(p, labels):
        return jax.nn.softplus(jnp.array([1, -1])[labels] * (X @ p["w"] + p["b"])).sum()

    def prox(p, step, _):
        return {"w": soft_threshold(p["w"], 2 * step), "b": p["b"]}

    found = proximal_gradient(loss, prox, {"w": ZEROS + 50, "b": 0}, labels)
    w, used = found.w["w"], found.w["w"] != 0
    residuals = labels - expit(X @ w + found.w["b"])
    assert 0 < used.sum() < 12 and (abs(residuals @ X[:, ~used]) < 2).all()
    assert_allclose(residuals @ X[:, used], 2 * np.sign(w[used]), atol=1e-8)
    assert_allclose(residuals.sum(), 0, atol=1e-8)
    assert pickle.loads(pickle.dumps(found)).converged


def by_groups(v, step, args):
    norms = jnp.linalg.norm(v.reshape(4, 3), axis=1).repeat(3)
    return v * soft_threshold(norms, step * args[2]) / norms


def test_group_lasso(x64):
    w = proximal_gradient(squares, by_groups, ZEROS, (X, y, 90.0)).w.reshape(4, 3)
    slopes, norms = (2 * X.T @ (y - X @ w.ravel())).reshape(4, 3), np.linalg.norm(w, axis=1)
    assert 0 < (norms > 0).sum() < 4
    assert_allclose(slopes[norms > 0], 90 * w[norms > 0] / norms[norms > 0, None], atol=1e-6)
    assert (np.linalg.norm(slopes[norms == 0], axis=1) < 90).all()
    assert_derivatives(
        lambda *args: proximal_gradient(squares, by_groups, ZEROS, args, tol=0).w, [X, y, 90.0]
    )


def test_a_constraint_from_outside_it():
    found = proximal_gradient(squares, lambda v, *_: v.clip(0), ZEROS - 1, (X, y))
    assert_allclose(found.w, nnls(X, y)[0], atol=1e-8)


def test_losses_with_a_domain_a_flat_start_or_a_minimum_at_zero():
    counts = np.array([1e-3, 1, 50])
    poisson = proximal_gradient(lambda w, c: (w - c * jnp.log(w)).sum(), free, np.ones(3), counts)
    assert_allclose(poisson.w, counts, rtol=1e-3)
    far = proximal_gradient(lambda w, _: jnp.logaddexp(w - 3, 3 - w), free, 1e4)
    assert_allclose(far.w, 3)
    unexplained = y - X @ np.linalg.lstsq(X, y)[0]
    assert_allclose(proximal_gradient(squares, free, ZEROS, (X, unexplained)).w, 0, atol=1e-13)


def test_derivatives_equal_those_of_the_lasso(x64):
    def ours(X, y, lam):
        """Closing over all three, and from the solution, where no iteration has a derivative."""
        args, w0 = (X, y, lam), jax.lax.stop_gradient(lasso(X, y, lam))
        return proximal_gradient(
            lambda w, _: squares(w, args), lambda v, t, _: l1(v, t, args), w0
        ).w

    expected = jax.jacrev(lasso, (0, 1, 2))(X, y, 20.0)
    for derivative in jax.jacrev, jax.jacfwd:
        for a, b in zip(derivative(ours, (0, 1, 2))(X, y, 20.0), expected, strict=True):
            assert_allclose(a, b, atol=1e-9)


def test_derivatives_of_many_weights_and_of_duplicate_columns(x64):
    A, b = make(500, 600, 10)
    A[:, 1] = A[:, 0] = b + A[:, 0]

    def error(lam, solve):
        return squares(solve(lam), (A, b))

    def ours(lam):
        return proximal_gradient(squares, l1, np.zeros(600), (A, b, lam)).w

    expected = jax.grad(error)(30.0, lambda lam: lasso(A, b, lam))
    assert_allclose(jax.grad(error)(30.0, ours), expected, rtol=1e-6)


def test_jit_vmap_and_grad_in_float32():
    def solve(lam):
        return proximal_gradient(
            lambda w, _: squares(w, (X, y)), lambda v, t, _: soft_threshold(v, t * lam), ZEROS
        )

    lams = jnp.array([1.0, 20.0, 1e4])
    found = jax.jit(jax.vmap(solve))(lams)
    assert found.converged.all() and found.w.dtype == np.float32 and found.n_iter.max() < 500
    assert_allclose(found.w, [lasso(X, y, lam) for lam in lams.tolist()], atol=2e-5)
    slopes = jax.vmap(jax.grad(lambda lam: solve(lam).w.sum()))(lams)
    assert_allclose(slopes, jax.vmap(jax.grad(lambda lam: lasso(X, y, lam).sum()))(lams), rtol=1e-3)


def test_trouble_is_reported():
    with pytest.warns(jaxreg.ConvergenceWarning):
        short = proximal_gradient(squares, l1, ZEROS, (X, y, 1.0), max_iter=3)
    assert short.n_iter == 3 and not short.converged
    for args in (X, y * np.nan, 1.0), (X, y, -1.0):
        with pytest.raises(ValueError, match="loss, its gradient or prox"):
            proximal_gradient(squares, l1, ZEROS, args)
        failed = proximal_gradient(squares, l1, jnp.zeros(12), args)
        assert failed.status == Status.BAD_LOSS and np.isnan(failed.w).all()
    for unbounded_or_walled in lambda w, _: w.sum(), lambda w, _: w.sum() + 0 * jnp.sqrt(w[0] + 1):
        assert not proximal_gradient(
            unbounded_or_walled, free, jnp.zeros(2), max_iter=2000
        ).converged


def test_what_the_functions_close_over_is_read_at_each_call():
    settings = {"target": np.array([1.0, 2.0]), "shift": 0.0}

    def loss(w, _):
        return ((w - settings["target"] - settings["shift"]) ** 2).sum()

    for change in {}, {"target": np.array([0.1, 5.0])}, {"shift": 1.0}:
        settings.update(change)
        found = proximal_gradient(loss, free, np.zeros(2))
        assert_allclose(found.w, settings["target"] + settings["shift"], rtol=1e-9)
    in_float32 = jax.jit(loss)
    assert in_float32(jnp.zeros(2), None).dtype == np.float32
    with pytest.raises(TypeError, match=r"another precision|same dtypes"):  # and no lost digits
        proximal_gradient(loss, free, np.zeros(2))


def test_so_is_what_a_jitted_function_inside_them_closes_over():
    targets = [np.array([1.0, 2.0]), np.array([4.0, 5.0])]

    def loss(w, _):
        return jax.jit(lambda w: ((w - targets[0]) ** 2).sum())(w)

    while targets:
        assert_allclose(proximal_gradient(loss, free, np.zeros(2)).w, targets[0])
        targets.pop(0)


@pytest.mark.parametrize(
    ("array", "offset", "constant", "error"),
    [(np.asarray, 1.7e9, 0, 1e-5), (jnp.asarray, 1e3, 0, 2e-3), (jnp.asarray, 0, 1e6, 1e-3)],
)
def test_a_large_intercept_or_constant_does_not_end_the_search_early(
    array, offset, constant, error
):
    A, b = make(60, 12, 4, rho=0.97)

    def loss(w, args):
        return squares(w[1:], (args[0], args[1] - w[0])) + constant

    def prox(v, step, _):
        return soft_threshold(v, step * (np.arange(13) > 0))

    found = proximal_gradient(loss, prox, array(np.zeros(13)), (A, b + offset))
    assert found.converged
    assert_allclose(found.w[1:], jaxreg.lasso(A, b, 1).coef, atol=error)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": None}, "loss is None"),
        ({"loss": lambda w, _: w}, "one number"),
        ({"prox": lambda v, *_: v[:2]}, "prox returns"),
        ({"w0": ZEROS * np.nan}, "w0 holds nan"),
        ({"w0": {}}, "w0 holds no"),
        ({"args": "l1"}, "args holds 'l1'"),
        ({"solver": "auto"}, "solver"),
        ({"tol": -1}, "tol"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        proximal_gradient(**{"loss": squares, "prox": l1, "w0": ZEROS, "args": (X, y, 1)} | changes)
