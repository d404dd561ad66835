"""The timed jobs of derivatives and of `proximal_gradient`, jitted and in float64."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from bench import peers
from bench.problems import make
from bench.timing import warm
from bench.workloads import Workload

SLOPE_ERROR, WEIGHT_ERROR = 1e-6, 1e-6


def in_float64(f, *args):
    with jax.enable_x64(True):
        f, args = jax.jit(f), jax.tree.map(jnp.asarray, args)

    def call():
        with jax.enable_x64(True):
            return jax.device_get(f(*args))

    return call


def _compiled_and_timed(call):
    call()
    return warm(call)


def relative_difference(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(ours).max()


def _loosest(variant, allowed, exact):
    """The call with the loosest tolerance that comes within `allowed` of the exact answer."""
    for tol in np.geomspace(1e-2, 1e-12, 11):
        if relative_difference(exact, (call := variant(tol))()) <= allowed:
            break
    return call


def fastest(variants, allowed, exact):
    runs = [peers.warm(_loosest(variant, allowed, exact)) for variant in variants]
    return min(
        runs, key=lambda run: (relative_difference(exact, run.answer) > allowed, run.seconds)
    )


def _hypergradient(seed):
    X, y = make(1000, 100, 10, seed=seed)
    args = 0.01 * jaxreg.lam_max(X[:700], y[:700]), X[:700], y[:700], (X[700:], y[700:])

    def loss(lam, X, y, held_out):
        return jaxreg.validation_loss(jaxreg.lasso, lam, X, y, validation=held_out)

    def variant(tol, **options):
        return in_float64(jax.grad(peers.jaxopt_lasso_loss(tol, **options)), *args)

    steps = 0.0, 0.5 * 700 / np.linalg.norm(X[:700], 2) ** 2  # by backtracking, or given for free
    variants = [partial(variant, from_products=p, step=s) for p in (False, True) for s in steps]
    rivals = {
        "jaxopt": partial(fastest, variants[:2], SLOPE_ERROR),
        "given XᵀX": partial(fastest, variants[2:], SLOPE_ERROR),
    }
    name, ours = (
        "gradient of the lasso's validation loss, 700 x 100",
        in_float64(jax.grad(loss), *args),
    )
    return Workload(name, ours, rivals, relative_difference, ("jaxopt", 3), tolerance=SLOPE_ERROR)


def _many_penalties(fit, is_traced, seed):
    """Data that is not traced is reduced before the call, which leaves the solves to be timed."""
    X, y = make(2500, 1000, 50, seed=seed)
    lam = 0.01 * jaxreg.lam_max(X, y) * np.random.default_rng(seed).uniform(0.5, 2, 1000)

    def loss(lam, X=X, y=y):
        return jaxreg.validation_loss(fit, lam, X, y, cv=5)

    args = (lam, X, y) if is_traced else (lam,)
    both, alone = in_float64(jax.value_and_grad(loss), *args), in_float64(loss, *args)
    name = (
        f"gradient for 1,000 penalties of {fit.__name__}, data {'traced' if is_traced else 'fixed'}"
    )
    rivals = {"the loss alone": lambda _: _compiled_and_timed(alone)}
    return Workload(name, both, rivals, lambda ours, value: abs(ours[0] / value - 1), ("", 0.5))


def _logistic(seed):
    X, signal = make(2000, 200, 20, seed=seed)
    signs = np.sign(signal)
    args = X, signs, 0.02 * np.abs(signs @ X).max() / 2

    def loss(w, args):
        X, signs, _ = args
        return jax.nn.softplus(-signs * (X @ w)).sum()

    def prox(v, step, args):
        return jaxreg.soft_threshold(v, step * args[2])

    def by_jaxopt(tol):
        return in_float64(peers.jaxopt_l1(loss, np.zeros(200), tol), args)

    def by_us(tol):
        return lambda: jaxreg.proximal_gradient(loss, prox, np.zeros(200), args, tol=tol).w

    exact = cache(by_us(1e-12))
    ours = cache(lambda: _loosest(by_us, WEIGHT_ERROR, exact()))
    by_liblinear = partial(peers.sklearn_logistic, *args)
    rivals = {
        "jaxopt": lambda _: fastest([by_jaxopt], WEIGHT_ERROR, exact()),
        "scikit-learn": lambda _: fastest([by_liblinear], WEIGHT_ERROR, exact()),
    }
    name = "proximal_gradient, L1 logistic regression, 2,000 x 200"
    return Workload(name, lambda: ours()(), rivals, relative_difference, tolerance=2 * WEIGHT_ERROR)


def jobs(seed):
    yield _hypergradient(seed)
    for fit in jaxreg.ridge, jaxreg.lasso:
        yield from (_many_penalties(fit, is_traced, seed) for is_traced in (False, True))
    yield _logistic(seed)
