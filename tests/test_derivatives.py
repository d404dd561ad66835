"""Derivatives of the fits and searches, against closed forms and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests import plain_penalized as plain
from tests.helpers import HARD, SEARCHES, D, N, arguments, problem
from tests.plain_penalized import TALL, WIDE, each_kind, each_route
from tests.test_penalized import HAND
from tests.test_precision import with_near_duplicate

pytestmark = pytest.mark.usefixtures("x64")


def summed(tree):
    """One number that every entry of the tree has a say in."""
    return sum((jnp.cos(jnp.arange(a.size)) * a.ravel()).sum() for a in jax.tree.leaves(tree))


def assert_derivatives(f, args, order=2, step=1e-6, rtol=2e-5):
    """Reverse and forward mode, and the second derivative, along a move of each argument in turn.

    The differences are one-sided and the moves positive, as a weight or a penalty may be 0.
    """
    rng = np.random.default_rng(0)

    @jax.jit
    def along(args, move):
        def slope(args):
            value, gradient = jax.value_and_grad(lambda args: summed(f(*args)))(args)
            return value, sum(jnp.vdot(a, b) for a, b in zip(gradient, move, strict=True))

        return slope(args) if order == 1 else sum(jax.jvp(slope, (args,), (move,)), ())

    for i, argument in enumerate(args):
        move = [np.zeros(np.shape(a)) for a in args]
        move[i] = rng.uniform(0, 1, np.shape(argument)) * np.isfinite(argument)
        at, near, far = (
            np.array(along([a + h * m for a, m in zip(args, move, strict=True)], move))
            for h in (0, step, 2 * step)
        )
        differences, noise = (4 * near - 3 * at - far) / (2 * step), 1e-12 / step * abs(at).max()
        assert np.isfinite(at).all()
        assert_allclose(at[1], differences[0], rtol, noise, err_msg=f"reverse, argument {i}")
        if order == 2:
            assert_allclose(at[2], at[1], 1e-8, 1e-12, err_msg=f"forward, argument {i}")
            assert_allclose(at[3], differences[1], rtol, noise, err_msg=f"second, argument {i}")


def test_by_hand():
    def slopes(fit, lam):
        def w(lam):
            return fit(*HAND, lam).coef[0]

        return jax.grad(w)(lam), jax.jacfwd(w)(lam), jax.hessian(w)(lam)

    assert_allclose(slopes(jaxreg.ridge, 3.0), [-8 / 7**2, -8 / 7**2, 16 / 7**3])
    assert_allclose(slopes(jaxreg.lasso, 3.0), [-1 / 8, -1 / 8, 0], atol=1e-15)
    assert slopes(jaxreg.lasso, 17.0) == (0, 0, 0)


@each_kind
def test_closed_forms(kind):
    X, y = plain.data(TALL)
    lam, ratio, fit = np.linspace(5, 40, 9), plain.RATIOS[kind], plain.function(kind)
    w = fit(X, y, lam).coef
    A, Z = np.outer(w != 0, w != 0), X - X.mean(0)
    inverse = A * np.linalg.inv(np.where(A, Z.T @ Z + np.diag((1 - ratio) * lam), np.eye(9)))
    by_lam, by_y = jax.jacrev(lambda lam, y: fit(X, y, lam).coef, (0, 1))(lam, y)
    assert_allclose(by_lam, -inverse * (ratio * np.sign(w) / 2 + (1 - ratio) * w), atol=1e-12)
    assert_allclose(by_y, inverse @ Z.T, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "shape", "fit_intercept", "standardize"),
    [
        ("ridge", TALL, True, False),
        ("lasso", TALL, False, True),
        ("elastic_net", TALL, True, True),
        ("ridge", WIDE, True, True),
        ("ridge", WIDE, False, False),
        ("lasso", WIDE, True, True),
        ("elastic_net", WIDE, True, False),
    ],
)
def test_every_argument(kind, shape, fit_intercept, standardize):
    """With weights of 0, an unpenalised column and one left out."""
    X, y = plain.data(shape)
    lam = np.r_[0, np.inf, np.linspace(5, 20, shape[1] - 2)]

    def f(X, y, lam, weight, *l1_ratio):
        options = {"fit_intercept": fit_intercept, "standardize": standardize}
        fit = plain.function(kind)(X, y, lam, *l1_ratio, sample_weight=weight, **options)
        return fit.coef, fit.intercept, fit.predict(X[:3] + 1)

    args = [X, y, lam, plain.weights(len(y)), *[0.7] * (kind == "elastic_net")]
    assert_derivatives(f, args, step=1e-5 if kind == "ridge" else 1e-6)


@each_route
def test_penalties_by_target(kind, shape):
    X, y = plain.data(shape, targets=3)
    y = y[:, np.arange(13) % 3] * np.linspace(1, 2, 13)  # enough to share a decomposition
    lam = np.linspace(5, 30, 13)[:, None]

    def f(X, y, lam, weight):
        fit = plain.function(kind)(X, y, lam, sample_weight=weight)
        return fit.coef, fit.intercept

    assert_derivatives(f, [X, y, lam, plain.weights(len(y))], 1 + (kind == "ridge"))


@pytest.mark.parametrize("lam_shape", [(), (1, 9), (3, 9)])
def test_other_forms_of_lam_with_several_targets(lam_shape):
    X, y = plain.data(TALL, targets=3)
    assert_derivatives(lambda *a: jaxreg.ridge(*a).coef, [X, y, np.full(lam_shape, 4.0)], 1)


@each_kind
def test_hard_designs(kind):
    X, y = plain.data(TALL)
    orthogonal = np.linalg.qr(X - X.mean(0))[0]
    with_zeros = X * (np.arange(9) != 2)
    constant = np.where(np.arange(9) == 2, 0.1, X)

    def f(X, y, lam):
        return plain.function(kind)(X, y, lam).coef

    for design in orthogonal, with_zeros, constant:
        assert_derivatives(f, [design, y, 0.8])


def test_a_start_at_the_solution():
    X, y = plain.data(TALL)
    start = jaxreg.lasso(X, y, 9.0)
    assert_derivatives(lambda lam, y: jaxreg.lasso(X, y, lam, init=start).coef, [9.0, y])


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_transformations_in_any_order(kind):
    Xs, ys = map(np.array, zip(*(plain.data(TALL, seed) for seed in range(3)), strict=True))
    args, grad, jit, vmap = (np.array([2.0, 9, 30]), Xs, ys), jax.grad, jax.jit, jax.vmap

    def f(lam, X, y):
        return summed(plain.function(kind)(X, y, lam).predict(X[:4]))

    expected = [(f(a + 1e-5, *b) - f(a - 1e-5, *b)) / 2e-5 for a, *b in zip(*args, strict=True)]
    assert_allclose(vmap(grad(jit(f)))(*args), expected, rtol=1e-5)
    assert_allclose(grad(lambda *a: jit(vmap(f))(*a).sum())(*args), expected, rtol=1e-5)
    assert_allclose(jit(jax.jacfwd(vmap(f)))(*args), np.diag(expected), rtol=1e-5)


def test_paths_and_lam_max():
    X, y = plain.data(TALL)

    def f(X, y, lams):
        relaxed = jaxreg.lasso_path(X, y, lams, relax=0.5, max_features=3)
        return jaxreg.ridge_path(X, y, lams).coefs, relaxed.coefs[0], relaxed.intercepts[0]

    lams = jaxreg.lam_max(X, y) * np.geomspace(0.9, 1e-3, 12)
    assert jaxreg.lasso_path(X, y, lams, max_features=3).lams.size < 12  # so JAX gives some NaN
    assert_derivatives(f, [X, y, lams], 1)
    X, y = plain.data(WIDE)
    weight = plain.weights(len(y))
    assert_derivatives(lambda y, s: jaxreg.lam_max(X, y, sample_weight=s), [y, weight], 1)


def test_a_default_grid_is_held_fixed():
    X, y = plain.data(TALL)
    lam = jaxreg.lasso_cv(X, y).lam
    gradient = jax.grad(lambda y: summed(jaxreg.lasso_cv(X, y).fit.coef))(y)
    assert_allclose(gradient, jax.grad(lambda y: summed(jaxreg.lasso(X, y, lam).coef))(y), 1e-8)


def test_a_failed_fit_has_no_derivative():
    X, y = plain.data(TALL)
    for derivative in jax.grad, jax.jacfwd:
        assert np.isnan(derivative(lambda lam: jaxreg.ridge(X, y, lam).coef.sum())(-1.0))
    X, y = plain.data(WIDE)
    assert np.isnan(jax.grad(lambda lam: jaxreg.ridge(X, y, lam).coef.sum())(1e-14))


def test_reverse_mode_keeps_no_matrix_for_each_target_or_size():
    def spare_memory(f, *shapes):
        args = (jax.ShapeDtypeStruct(shape, float) for shape in shapes)
        return jax.jit(jax.grad(f)).lower(*args).compile().memory_analysis().temp_size_in_bytes

    def by_target(lam, X, y):
        return sum(fit(X, y, lam).coef.sum() for fit in (jaxreg.ridge, jaxreg.lasso))

    def by_size(X, y):
        return jaxreg.backward_selection(X, y, cv=3).score

    assert spare_memory(by_target, (2000, 1), (300, 200), (300, 2000)) < 2000 * 200**2
    assert spare_memory(by_size, (400, 200), (400,)) < 8 * 200**3


@pytest.mark.parametrize(
    ("search", "score", "options"),
    [
        (jaxreg.best_subset, "training", {}),
        (jaxreg.best_subset, "cv", {"rank_by": "training", "solver": "branch_and_bound", "k": 3}),
        (jaxreg.forward_selection, "validation", {"include": [4], "exclude": [0]}),
        (jaxreg.backward_selection, "cv", {"groups": [0, 0, 1, 2, 2, 3, 4]}),
    ],
)
def test_selections(search, score, options):
    def f(X, y, weight):
        data, held_out = arguments(score, X, y)
        found = search(*data, sample_weight=weight, **held_out, **options)
        return found.coef, found.intercept, found.score, found.scores[-1], found.predict(X[:2])

    assert_derivatives(f, [*problem(0), plain.weights(N)], 1 + (score != "cv"))


@pytest.mark.parametrize("case", ["duplicate in one fold", "all dummies in one fold"])
def test_backward_scores_where_one_fold_has_a_dependent_column(case):
    X, y = HARD[case](*problem(0))

    def f(y, weight):
        return jaxreg.backward_selection(X[:N], y, cv=4, sample_weight=weight).scores

    assert_derivatives(f, [y[:N], np.linspace(1, 2, N)], 1)


@pytest.mark.parametrize("search", SEARCHES[:2])
@pytest.mark.parametrize(("gap", "is_ruined"), [(5e-7, False), (1.8e-12, True)])
def test_a_size_without_derivatives_spoils_no_other(search, gap, is_ruined):
    X, y = with_near_duplicate(gap)
    assert (search(X, y).scores[D] == np.inf) == is_ruined

    def f(y, weight):
        found = search(X, y, sample_weight=weight)
        return found.coef, found.intercept, found.score, found.at(2).coef

    assert_derivatives(f, [y, np.ones(len(y))], 1)


def test_fit_subsets():
    def f(X, y):
        fits = jaxreg.fit_subsets(X, y, np.tri(D)[::2], cv=3)
        return fits.coefs, fits.scores

    assert_derivatives(f, problem(1))


@pytest.mark.parametrize("search", [jaxreg.best_subset, jaxreg.forward_selection])
def test_the_model_of_no_columns_has_the_slope_of_the_variance(search, x64):
    X, y = problem(0)
    slope = jax.grad(lambda y: search(X, y, 0).score)(jnp.asarray(y))
    assert_allclose(slope, 2 * (y - y.mean()) / len(y), atol=1e-12)
