"""For each function, a `Workload` on given data. Its `ours` takes X and y."""

from functools import partial

import jax
import numpy as np

import jaxreg
import jaxreg.sklearn as estimators
from bench import numpy_baseline as baseline
from bench import peers
from bench.derivatives import SLOPE_ERROR, fastest, in_float64, relative_difference
from bench.penalized import FIT_GAP, PATH_GAP, coef_difference, l1_job
from bench.workloads import Workload, selection_difference

SKLEARN, NUMPY, FOLDS = "scikit-learn", "NumPy", 5


def _top(X, y, ratio=1):
    return 2 * np.abs((y - y.mean()) @ X).max() / ratio


def _grid(X, y, ratio=1):
    return _top(X, y, ratio) * np.geomspace(1, 1e-2 if X.shape[1] > len(y) else 1e-3, 100)


def _ridge_grid(X, count):
    return len(X) * np.median(X.var(0)) * np.geomspace(1e2, 1e-3, count)


def _job(ours, rivals, difference, tolerance=1e-6):
    rivals = {name: lambda _, rival=rival: rival() for name, rival in rivals.items()}
    return Workload("", ours, rivals, difference, tolerance=tolerance)


def _score_difference(ours, theirs):
    ours = getattr(ours, "scores", ours)
    return np.abs((ours if np.ndim(theirs) else np.min(ours)) / theirs - 1).max()


def ridge(X, y, as_estimator=False):
    lam = _ridge_grid(X, 3)[1] / 10
    ours = partial(jaxreg.ridge, lam=lam)
    if as_estimator:
        ours = _fitted(estimators.Ridge(lam), lambda model: model.coef_)
    return _job(ours, {SKLEARN: partial(peers.sklearn_ridge, [(X, y, lam)])}, coef_difference)


def ridge_path(X, y):
    lams = _ridge_grid(X, 100)
    rivals = {SKLEARN: partial(peers.sklearn_ridge_path, X, y, lams)}
    return _job(partial(jaxreg.ridge_path, lams=lams), rivals, coef_difference)


def ridge_cv(X, y, cv, as_estimator=False):
    lams = _ridge_grid(X, 100 if cv == "loo" else 10)
    ours = partial(jaxreg.ridge_cv, lams=lams, cv=cv)
    if as_estimator:
        ours = _fitted(estimators.RidgeCV(lams), lambda model: -model.best_score_)
    return _job(ours, {SKLEARN: partial(peers.sklearn_ridge_cv, X, y, lams, cv)}, _score_difference)


def _fitted(model, answer):
    return lambda X, y: answer(model.fit(X, y))


def _estimator(suffix, ratio, **options):
    if ratio == 1:
        return getattr(estimators, "Lasso" + suffix)(**options)
    return getattr(estimators, "ElasticNet" + suffix)(l1_ratio=ratio, **options)


def _function(suffix, ratio, **options):
    if ratio == 1:
        return partial(getattr(jaxreg, "lasso" + suffix), **options)
    return partial(getattr(jaxreg, "elastic_net" + suffix), l1_ratio=ratio, **options)


def l1_fit(X, y, ratio, as_estimator=False):
    lam = _grid(X, y, ratio)[66]
    rivals = {SKLEARN: partial(peers.sklearn_lasso, [(X, y, lam)], l1_ratio=ratio)}
    for name in ("celer", "skglm") if X.shape[1] > len(y) else ():
        rivals[name] = partial(peers.working_set_lasso, name, X, y, lam, l1_ratio=ratio)
    ours = _function("", ratio, lam=lam)
    if as_estimator:
        alpha, theirs = peers.as_alpha(lam, ratio, len(y))
        ours = _fitted(_estimator("", theirs, alpha=alpha), lambda model: model.coef_)
    return l1_job("", ours, rivals, [(X, y, lam)], FIT_GAP, None, ratio)


def l1_path(X, y, ratio):
    lams = _grid(X, y, ratio)
    rivals = {SKLEARN: partial(peers.sklearn_path, X, y, lams, ratio)}
    if ratio == 1 and X.shape[1] > len(y):
        rivals["glmnet"] = lambda tol: peers.glmnet(X, y, lams / (2 * len(y)), threshold=tol * 1e-4)
    ours, problems = _function("_path", ratio, lams=lams), [(X, y, lam) for lam in lams]
    return l1_job("", ours, rivals, problems, PATH_GAP, None, ratio)


def l1_cv(X, y, ratio, as_estimator=False):
    lams = _grid(X, y, ratio)
    ours = _function("_cv", ratio, lams=lams, cv=FOLDS)
    if as_estimator:
        alphas, theirs = peers.as_alpha(lams, ratio, len(y) * (FOLDS - 1) / FOLDS)
        ours = _fitted(_estimator("CV", theirs, alphas=alphas), lambda m: m.mse_path_.mean(1))
    rival = partial(peers.sklearn_lasso_cv, X, y, lams, FOLDS, PATH_GAP / 2, ratio)
    return _job(ours, {SKLEARN: rival}, _score_difference, 1e-2)


_SEARCHES = {
    "forward": (jaxreg.forward_selection, estimators.ForwardSelection),
    "backward": (jaxreg.backward_selection, estimators.BackwardSelection),
    "exhaustive": (jaxreg.best_subset, estimators.BestSubset),
}


def search(X, y, method, as_estimator=False):
    """Of up to 20 columns, or for the best subset of many, up to 3."""
    (n, d), (function, estimator) = X.shape, _SEARCHES[method]
    if d >= n and method != "forward":
        return None
    largest = 3 if method == "exhaustive" and d > 30 else min(d, 20)
    rivals = {"leaps": partial(peers.in_r, "leaps", method, largest, X, y)}
    if d >= n:  # where leaps takes d³ steps, and reorders the columns
        rivals = {NUMPY: partial(_plain_forward, X, y, largest)}
    if method == "exhaustive":
        rivals["lmSubsets"] = partial(peers.in_r, "lmSubsets", d // 3, largest, X, y)
    ours = partial(function, max_k=largest)
    if as_estimator:
        ours = _fitted(estimator(max_k=largest), lambda model: model.selection_)
    return _job(ours, rivals, selection_difference)


def _plain_forward(X, y, largest):
    def run():
        models = baseline.forward_selection(baseline.Batched(X, y), largest)
        return {len(model.columns): (set(model.columns), model.score) for model in models}

    return peers.warm(run)


def forward_by_folds(X, y):
    rivals = {SKLEARN: partial(peers.sklearn_forward, X, y, 3, FOLDS)}
    return _job(partial(jaxreg.forward_selection, k=3, cv=FOLDS), rivals, selection_difference)


def _beside_numpy(ours, theirs, difference=relative_difference):
    return _job(ours, {NUMPY: partial(peers.warm, theirs)}, difference)


def fit_subsets(X, y):
    columns = np.random.default_rng(0).random((1000, X.shape[1])).argsort(1)[:, :5]
    masks = np.zeros((len(columns), X.shape[1]), bool)
    np.put_along_axis(masks, columns, True, 1)
    ours = partial(jaxreg.fit_subsets, masks=masks)
    return _beside_numpy(ours, lambda: baseline.Batched(X, y).scores(columns), _score_difference)


def moments(X, y):
    def plainly():
        Z = np.column_stack([X, y])
        Z -= Z.mean(0)
        return (Z.T @ Z)[:-1, :-1]

    return _beside_numpy(jaxreg.moments, plainly, lambda m, G: relative_difference(G, m.centred.xx))


def lam_max(X, y):
    return _beside_numpy(jaxreg.lam_max, partial(_top, X, y))


def soft_threshold(X, y):
    ours = partial(jaxreg.soft_threshold, t=0.5)
    return _beside_numpy(lambda X, y: ours(X), partial(baseline.soft_threshold, X, 0.5))


def _split(X, y):
    cut = len(y) * 7 // 10
    return X[:cut], y[:cut], (X[cut:], y[cut:])


def validation_loss(X, y):
    lam = _ridge_grid(X, 3)[1]
    rivals = {SKLEARN: partial(peers.sklearn_ridge_loss, *_split(X, y), lam)}

    def ours(X, y):
        *rows, held_out = _split(X, y)
        return jaxreg.validation_loss(jaxreg.ridge, lam, *rows, validation=held_out)

    return _job(ours, rivals, _score_difference)


def slope(X, y, fit):
    """Of the validation loss. jaxopt has implicit derivatives for the LASSO, and JAX for ridge."""
    lam = _grid(*_split(X, y)[:2])[66] if fit is jaxreg.lasso else _ridge_grid(X, 3)[1]

    def loss(lam, X, y):
        *rows, held_out = _split(X, y)
        return jaxreg.validation_loss(fit, lam, *rows, validation=held_out)

    def variant(tol, step):
        rival = peers.jaxopt_lasso_loss(tol, False, step)
        rival = rival if fit is jaxreg.lasso else peers.jaxopt_ridge_loss(tol)
        return in_float64(jax.grad(rival), lam, *_split(X, y))

    Z = (rows := _split(X, y)[0]) - rows.mean(0)
    variants = [partial(variant, step=0.5 * len(Z) / np.linalg.norm(Z, 2) ** 2)]
    rivals = {"jaxopt": partial(fastest, variants, SLOPE_ERROR)}
    return Workload("", partial(jax.grad(loss), lam), rivals, relative_difference)


def tune(X, y):
    """Beside the grid that it starts from. Only a higher loss than that counts as a difference."""
    lams = _ridge_grid(X, 100)
    rivals = {SKLEARN: partial(peers.sklearn_ridge_cv, X, y, lams, "loo")}
    ours = partial(jaxreg.tune, jaxreg.ridge, cv="loo", lams=lams)
    return _job(ours, rivals, lambda tuned, least: max(0, tuned.loss / least - 1))


def _squares(w, args):
    return ((args[0] @ w - args[1]) ** 2).sum()


def _shrink(v, step, args):
    return jaxreg.soft_threshold(v, step * args[2])


def proximal_gradient(X, y):
    """Our tolerance gives errors of about 1e-9, and the peer may have 1e-6."""
    lam, w0 = _grid(X, y)[33], np.zeros(X.shape[1])

    def ours(X, y):
        return jaxreg.proximal_gradient(_squares, _shrink, w0, (X, y, lam), tol=1e-4).w

    def variant(tol):
        return in_float64(peers.jaxopt_l1(_squares, w0, tol), (X, y, lam))

    return Workload("", ours, {"jaxopt": partial(fastest, [variant], 1e-6)}, relative_difference)


FAMILIES = {
    "ridge": {
        "ridge": ridge,
        "ridge_path": ridge_path,
        "ridge_cv": partial(ridge_cv, cv="loo"),
        "ridge_cv, 5 folds": partial(ridge_cv, cv=FOLDS),
    },
    "LASSO": {
        name + suffix: partial(job, ratio=ratio)
        for name, ratio in [("lasso", 1), ("elastic_net", 0.5)]
        for suffix, job in [("", l1_fit), ("_path", l1_path), ("_cv", l1_cv)]
    },
    "stepwise": {
        "forward_selection": partial(search, method="forward"),
        "backward_selection": partial(search, method="backward"),
        "forward_selection, 5 folds": forward_by_folds,
    },
    "best subset": {"best_subset": partial(search, method="exhaustive")},
    "derivatives": {
        "slope for ridge": partial(slope, fit=jaxreg.ridge),
        "slope for lasso": partial(slope, fit=jaxreg.lasso),
        "validation_loss": validation_loss,
        "tune": tune,
        "proximal_gradient": proximal_gradient,
    },
    "no peer": {job.__name__: job for job in (fit_subsets, moments, lam_max, soft_threshold)},
}
JOBS = {name: job for family in FAMILIES.values() for name, job in family.items()}
