"""The timed jobs of ridge, the LASSO and the elastic net."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from bench import numpy_baseline as baseline
from bench import peers
from bench.problems import make, many_targets
from bench.timing import warm
from bench.workloads import BATCHED, LOOP, Workload

PATH_GAP, FIT_GAP, FLOAT32_GAP = 1e-6, 1e-10, 1e-4
_VERY_SLOW = 10  # seconds


def _coefs(answer):
    answer = getattr(answer, "fit", answer)
    return np.asarray(getattr(answer, "coefs", getattr(answer, "coef", answer)), float)


def coef_difference(ours, theirs):
    return np.abs(_coefs(ours) - theirs).max() / np.abs(theirs).max()


def l1_job(name, ours, rivals, problems, allowed, target, ratio=1):
    """`problems` are (X, y, lam). A rival gets the loosest tolerance that reaches `allowed`.

    One that is already very slow is let off at a looser one, which only flatters it.
    """

    def measures(answer):
        coefs = _coefs(answer).reshape(len(problems), -1)
        step = -(-len(problems) // 100)  # each takes a pass over X
        pairs = zip(problems[::step], coefs[::step], strict=True)
        return np.array([baseline.objective_and_gap(*p, coef, ratio) for p, coef in pairs]).T

    def gap(answer):
        return measures(answer)[1].max()

    def tightened(rival, _):
        for tol in np.geomspace(0.5, 0.5e-12, 13) * allowed:
            if gap((run := rival(tol)).answer) <= allowed or run.seconds > _VERY_SLOW:
                break
        return run

    def difference(ours, theirs):
        return np.abs(measures(ours)[0] - measures(theirs)[0]).max()

    rivals = {label: partial(tightened, rival) for label, rival in rivals.items()}
    return Workload(name, ours, rivals, difference, target, gap)


def _path(X, y, target, ratio=1):
    n, d = X.shape
    lams = jaxreg.lam_max(X, y, ratio) * np.geomspace(1, 1e-2 if d > n else 1e-3, 100)
    rivals = {"scikit-learn": partial(peers.sklearn_path, X, y, lams, ratio)}
    if ratio == 1:
        rivals["celer"] = partial(peers.celer_path, X, y, lams)
        rivals["glmnet"] = lambda tol: peers.glmnet(X, y, lams / (2 * n), threshold=tol * 1e-4)
    ours = partial(jaxreg.elastic_net_path, X, y, lams, ratio)
    name = f"{'lasso' if ratio == 1 else 'elastic_net'}_path, {n:,} x {d:,}"
    problems = [(X, y, lam) for lam in lams]
    return l1_job(name, ours, rivals, problems, PATH_GAP, ("", target), ratio)


def _ridge(X, y, target):
    lam = 0.01 * jaxreg.lam_max(X, y)
    rivals = {"scikit-learn": lambda _: peers.sklearn_ridge([(X, y, lam)])}
    if len(y) > X.shape[1]:
        rivals[LOOP] = lambda _: warm(lambda: baseline.ridge(X, y, lam)[0])
    name, ours = "ridge, {:,} x {:,}".format(*X.shape), partial(jaxreg.ridge, X, y, lam)
    return Workload(name, ours, rivals, coef_difference, ("scikit-learn", target))


def _lasso(X, y, share, target):
    problem = X, y, share * jaxreg.lam_max(X, y)
    rivals = {
        "scikit-learn": partial(peers.sklearn_lasso, [problem]),
        "celer": partial(peers.working_set_lasso, "celer", *problem),
    }
    name, ours = "lasso, {:,} x {:,}".format(*X.shape), partial(jaxreg.lasso, *problem)
    return l1_job(name, ours, rivals, [problem], FIT_GAP, ("", target))


def _score_difference(found, scores):
    """A peer may give only its least score."""
    return np.abs((found.scores if np.ndim(scores) else found.scores.min()) / scores - 1).max()


def _cross_validations(X, y):
    lams = np.geomspace(1e5, 1e-2, 100)
    for label, cv, target in ("leave-one-out", "loo", 5), ("5-fold", 5, 100):
        rivals = {"scikit-learn": lambda _, cv=cv: peers.sklearn_ridge_cv(X, y, lams, cv)}
        ours = partial(jaxreg.ridge_cv, X, y, lams, cv=cv)
        yield Workload(f"ridge_cv, {label}", ours, rivals, _score_difference, ("", target))

    lams = jaxreg.lam_max(X, y) * np.geomspace(1, 1e-3, 100)
    rivals = {"scikit-learn": lambda _: peers.sklearn_lasso_cv(X, y, lams, 5, PATH_GAP / 2)}
    ours = partial(jaxreg.lasso_cv, X, y, lams, cv=5)
    yield Workload("lasso_cv, 5-fold", ours, rivals, _score_difference, ("", 3), tolerance=1e-4)


def _targets(seed):
    X, Y = many_targets(1000, 100, 2000, seed)
    lam = 0.01 * np.median(jaxreg.lam_max(X, Y))
    rivals = {"scikit-learn": partial(peers.sklearn_lasso, [(X, Y, lam)])}
    ours, problems = partial(jaxreg.lasso, X, Y, lam), [(X, y, lam) for y in Y.T]
    yield l1_job("lasso, 2,000 targets", ours, rivals, problems, FIT_GAP, ("", 3))
    lams = np.geomspace(1e5, 1e-2, 100)
    rivals = {"scikit-learn": lambda _: peers.sklearn_ridge_per_target(X, Y, lams)}
    ours = partial(jaxreg.ridge_cv, X, Y, lams, cv="loo", per_target=True)
    yield Workload("ridge_cv, leave-one-out, 2,000 targets", ours, rivals, coef_difference)


def lasso_batch(Xs, ys, lams):
    """From JAX arrays in float32, where the rivals get float32 too."""
    problems = list(zip(Xs, ys, lams, strict=True))
    ours = partial(jax.jit(jax.vmap(jaxreg.lasso)), *map(jnp.asarray, (Xs, ys, lams)))
    rivals = {
        "scikit-learn": partial(peers.sklearn_lasso, problems),
        BATCHED: lambda tol: warm(partial(baseline.batched_lasso, Xs, ys, lams, 2 * tol)),
    }
    name = f"lasso, {len(Xs):,} problems of 200 x 50 under vmap"
    job = l1_job(name, ours, rivals, problems, FLOAT32_GAP, ("scikit-learn", 8))
    return job._replace(tolerance=FLOAT32_GAP)


def _batches(seed):
    pairs = (make(200, 50, 5, seed=[seed, i]) for i in range(2000))
    Xs, ys = map(np.float32, zip(*pairs, strict=True))
    lams = 2 * np.abs((ys - ys.mean(1, keepdims=True))[:, None] @ Xs).max((1, 2)) / 100
    yield lasso_batch(Xs, ys, lams)
    rivals = {
        "scikit-learn": lambda _: peers.sklearn_ridge(list(zip(Xs, ys, lams, strict=True))),
        BATCHED: lambda _: warm(partial(baseline.batched_ridge, Xs, ys, lams)),
    }
    ours = partial(jax.jit(jax.vmap(jaxreg.ridge)), *map(jnp.asarray, (Xs, ys, lams)))
    name = "ridge, 2,000 problems of 200 x 50 under vmap"
    yield Workload(name, ours, rivals, coef_difference, tolerance=1e-4)


def jobs(seed):
    data = partial(make, seed=seed)
    small, tall, wide = data(1000, 100, 10), data(20_000, 500, 50), data(500, 10_000, 20)
    yield _path(*data(442, 64, 10, rho=0.9), 5)
    yield _path(*data(1000, 200, 20, rho=0.9), 5)
    yield _path(*tall, 1.2)
    yield _path(*wide, 3)
    yield _ridge(*small, 2)
    yield _lasso(*small, 0.01, 2)
    yield _ridge(*tall, 1.5)
    yield from _cross_validations(*small)
    yield from _targets(seed)
    yield from _batches(seed)
    yield _path(*data(1000, 200, 20, rho=0.9), None, ratio=0.5)
    yield _path(*data(200, 5000, 20), None, ratio=0.5)
    widest = data(200, 100_000, 20)
    yield _ridge(*widest, None)
    yield _lasso(*widest, 0.1, None)
