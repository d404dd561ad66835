"""Other libraries, timed on our problems. Each raises `NotInstalled` where it is missing."""

import functools
import importlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench import timing
from bench.timing import Run

PATIENCE = 600  # seconds, for a peer in R


class NotInstalled(Exception):
    pass


def _module(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise NotInstalled from error


def warm(call):
    """The faster of one BLAS thread and all, as the threads of NumPy and SciPy can collide."""
    one_thread = _module("threadpoolctl").threadpool_limits.wrap(1)
    alone = one_thread(timing.warm)(call)
    alone = alone._replace(again=one_thread(alone.again))
    return min(alone, timing.warm(call), key=lambda run: run.seconds)


@functools.cache
def _has_r(package):
    probe = ["Rscript", "-e", f"library({package})"]
    return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode


def _rscript(package, script, X, y, *arguments):
    """The script's first line is its seconds, and the others are the answer."""
    if not _has_r(package):
        raise NotInstalled
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data")
        np.column_stack([X, y]).T.tofile(file)
        command = ["Rscript", Path(__file__).with_name(script), file, len(y), *arguments]
        output = subprocess.check_output(list(map(str, command)), text=True, timeout=PATIENCE)
    seconds, *lines = (line.split() for line in output.splitlines())
    again = functools.partial(_rscript, package, script, X, y, *arguments)
    return Run(float(seconds[0]), lines, again=lambda: again().seconds)


def in_r(package, setting, largest, X, y):
    """The answer maps each size to its columns and training MSE."""
    run = _rscript(package, "peers.R", X, y, largest, package, setting)
    best = {len(cols): (set(map(int, cols)), float(rss) / len(y)) for rss, *cols in run.answer}
    return run._replace(answer=best)


def glmnet(X, y, lambdas, alpha=1, standardize=False, threshold=1e-7):
    """The answer is the coefficients at each of the descending `lambdas`."""
    settings = alpha, int(standardize), threshold, *lambdas
    run = _rscript("glmnet", "glmnet.R", X, y, *settings)
    return run._replace(answer=np.array(run.answer, float))


def sklearn_forward(X, y, k, cv):
    """The faster of one process and one per core."""
    selector = _module("sklearn.feature_selection").SequentialFeatureSelector
    model = _module("sklearn.linear_model").LinearRegression()
    options = {"n_features_to_select": k, "cv": cv, "scoring": "neg_mean_squared_error"}
    runs = [
        timing.warm(lambda jobs=jobs: selector(model, n_jobs=jobs, **options).fit(X, y))
        for jobs in (None, -1)
    ]
    run = min(runs, key=lambda run: run.seconds)
    return run._replace(answer={k: (set(np.flatnonzero(run.answer.support_)), None)})


def mlxtend_forward(X, y, k, cv):
    selector = _module("mlxtend.feature_selection").SequentialFeatureSelector
    model = _module("sklearn.linear_model").LinearRegression()
    options = {"k_features": k, "cv": cv, "scoring": "neg_mean_squared_error", "n_jobs": -1}
    run = timing.warm(lambda: selector(model, **options).fit(X, y))
    subsets = run.answer.subsets_.items()
    return run._replace(answer={k: (set(s["feature_idx"]), -s["avg_score"]) for k, s in subsets})


def sklearn_ridge(problems):
    ridge = _module("sklearn.linear_model").Ridge
    return warm(lambda: [ridge(lam, solver="cholesky").fit(X, y).coef_ for X, y, lam in problems])


def sklearn_ridge_path(X, y, lams):
    """One SVD serves a copy of y for each penalty."""
    model = _module("sklearn.linear_model").Ridge(lams, solver="svd")
    return warm(lambda: model.fit(X, np.tile(y[:, None], len(lams))).coef_)


def as_alpha(lam, l1_ratio, n):
    """scikit-learn's alpha and l1_ratio."""
    l1, l2 = l1_ratio / (2 * n), (1 - l1_ratio) / n
    return lam * (l1 + l2), l1 / (l1 + l2)


def sklearn_lasso(problems, tol, l1_ratio=1):
    """Its loss is half ours, and so its `tol` is half of a gap. The same goes for celer."""
    net, (n, d) = _module("sklearn.linear_model").ElasticNet, problems[0][0].shape
    options = {"tol": tol, "precompute": n > d, "max_iter": 100_000}

    def fit(X, y, lam):
        alpha, ratio = as_alpha(lam, l1_ratio, n)
        return net(alpha, l1_ratio=ratio, **options).fit(X, y).coef_

    return warm(lambda: [fit(*problem) for problem in problems])


def working_set_lasso(library, X, y, lam, tol, l1_ratio=1):
    """By celer or skglm, after a call in which the second compiles."""
    alpha, ratio = as_alpha(lam, l1_ratio, len(y))
    options = {"l1_ratio": ratio, "tol": tol, "fit_intercept": library == "celer"}
    net = _module(library).ElasticNet(alpha, max_iter=1000 if library == "celer" else 50, **options)

    def fit():
        """skglm does not centre, and crawls with an intercept."""
        return net.fit(*(a if net.fit_intercept else a - a.mean(0) for a in (X, y))).coef_

    fit()
    return warm(fit)


def sklearn_path(X, y, lams, l1_ratio, tol):
    path, (n, d) = _module("sklearn.linear_model").enet_path, X.shape
    alphas, ratio = as_alpha(lams, l1_ratio, n)
    options = {"alphas": alphas, "l1_ratio": ratio, "tol": tol}
    options |= {"check_input": False, "max_iter": 100_000}

    def run():
        Z, z = np.subtract(X, X.mean(0), order="C" if n > d else "F"), y - y.mean()
        products = {"precompute": Z.T @ Z, "Xy": z @ Z} if n > d else {"precompute": False}
        return path(Z, z, **products, **options)[1].T

    return warm(run)


def celer_path(X, y, lams, tol):
    path = _module("celer").celer_path
    options = {"alphas": lams / (2 * len(y)), "tol": tol, "max_iter": 1000}
    return warm(lambda: path(X - X.mean(0), y - y.mean(), "lasso", **options)[1].T)


def sklearn_ridge_cv(X, y, lams, cv):
    """The answer is the least score."""
    options = {} if cv == "loo" else {"cv": cv, "scoring": "neg_mean_squared_error"}
    model = _module("sklearn.linear_model").RidgeCV(lams, **options)
    return warm(lambda: -model.fit(X, y).best_score_)


def sklearn_ridge_per_target(X, Y, lams):
    model = _module("sklearn.linear_model").RidgeCV(lams, alpha_per_target=True)
    return warm(lambda: model.fit(X, Y).coef_)


def sklearn_lasso_cv(X, y, lams, cv, tol, l1_ratio=1):
    """The answer is the scores. The folds must be of equal size, for their alphas to be ours."""
    alphas, ratio = as_alpha(lams, l1_ratio, len(y) * (cv - 1) / cv)
    options = {"cv": cv, "tol": tol, "precompute": len(y) > X.shape[1], "max_iter": 100_000}
    model = _module("sklearn.linear_model").ElasticNetCV(alphas=alphas, l1_ratio=ratio, **options)
    return warm(lambda: model.fit(X, y).mse_path_.mean(1))


def ridge_per_target_in(library, X, Y, lams, folds, on_gpu):
    """By one eigendecomposition for each fold, in NumPy or PyTorch. The answer is the scores."""
    xp = _module(library)
    place = {"device": "cuda"} if on_gpu else {}
    X, Y, lams = (xp.asarray(a, **place) for a in (X, Y, lams))

    def decomposed(X, Y):
        Z = X - X.mean(0)
        values, V = xp.linalg.eigh(Z.T @ Z)
        return values[:, None], V, V.T @ (Z.T @ (Y - Y.mean(0)))

    def run():
        scores = 0
        for test in np.array_split(np.arange(len(X)), folds):
            train = np.delete(np.arange(len(X)), test)
            values, V, pulls = decomposed(X_fit := X[train], Y_fit := Y[train])
            A, B = (X[test] - X_fit.mean(0)) @ V, Y[test] - Y_fit.mean(0)
            errors = [((A @ (pulls / (values + lam)) - B) ** 2).mean(0) for lam in lams]
            scores = scores + xp.stack(errors) / folds
        values, V, pulls = decomposed(X, Y)
        coefs = V @ (pulls / (values + lams[scores.argmin(0)]))
        float(coefs[0, 0])  # which waits for the device
        return scores

    timed = warm(run)
    return timed._replace(answer=np.asarray(xp.asarray(timed.answer, device="cpu")))


def jaxopt_l1(loss, w0, tol, stepsize=0.0):
    """A function of `args`, whose last is the penalty. A `stepsize` of 0 means backtracking."""
    jaxopt = _module("jaxopt")
    options = {"stepsize": stepsize, "tol": tol, "maxiter": 100_000}
    options["implicit_diff_solve"] = functools.partial(jaxopt.linear_solve.solve_bicgstab, tol=tol)
    solver = jaxopt.ProximalGradient(loss, jaxopt.prox.prox_lasso, **options)
    return lambda args: solver.run(w0, args[-1], args).params


def jaxopt_lasso_loss(tol, from_products, step):
    """The validation loss, with implicit derivatives, and with XᵀX formed for it or not."""

    def on_rows(w, args):
        return ((args[0] @ w - args[1]) ** 2).sum()

    def on_products(w, args):
        return w @ (args[0] @ w - 2 * args[1])

    def loss(lam, X, y, held_out):
        Z, z = X - X.mean(0), y - y.mean()
        Z, z, lam = Z / len(y) ** 0.5, z / len(y) ** 0.5, lam / len(y)  # its derivative steps by 1
        args = (Z.T @ Z, z @ Z, lam) if from_products else (Z, z, lam)
        w = jaxopt_l1(on_products if from_products else on_rows, 0 * X[0], tol, step)(args)
        return (((held_out[0] - X.mean(0)) @ w + y.mean() - held_out[1]) ** 2).mean()

    return loss


def sklearn_logistic(X, signs, lam, tol):
    """A call, to be timed."""
    model = _module("sklearn.linear_model").LogisticRegression
    options = {"solver": "liblinear", "fit_intercept": False, "tol": tol, "max_iter": 10_000}
    return lambda: model(C=1 / lam, l1_ratio=1, **options).fit(X, signs).coef_[0]


def sklearn_ridge_loss(X, y, held_out, lam):
    model = _module("sklearn.linear_model").Ridge(lam, solver="cholesky")
    return warm(lambda: ((model.fit(X, y).predict(held_out[0]) - held_out[1]) ** 2).mean())


def jaxopt_ridge_loss(tol):
    """The validation loss, by conjugate gradients, which JAX differentiates implicitly."""
    solve = _module("jaxopt").linear_solve.solve_cg

    def loss(lam, X, y, held_out):
        Z, z = X - X.mean(0), y - y.mean()
        w = solve(lambda v: (Z @ v) @ Z, z @ Z, ridge=lam, tol=tol)
        return (((held_out[0] - X.mean(0)) @ w + y.mean() - held_out[1]) ** 2).mean()

    return loss
