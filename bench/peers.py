"""Other libraries, timed on our problems. Each raises `NotInstalled` where it is missing."""

import importlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.timing import Run, warm

PATIENCE = 600  # seconds, for a peer in R


class NotInstalled(Exception):
    pass


def _module(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise NotInstalled from error


def in_r(package, setting, largest, X, y):
    """The answer maps each size to its columns and training MSE. R's start-up is not timed."""
    probe = ["Rscript", "-e", f"library({package})"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        raise NotInstalled
    with tempfile.TemporaryDirectory() as folder:
        file, script = Path(folder, "data"), Path(__file__).with_name("peers.R")
        np.column_stack([X, y]).T.tofile(file)
        command = ["Rscript", script, file, len(y), largest, package, setting]
        output = subprocess.check_output(list(map(str, command)), text=True, timeout=PATIENCE)
    seconds, *lines = (line.split() for line in output.splitlines())
    best = {len(cols): (set(map(int, cols)), float(rss) / len(y)) for rss, *cols in lines}
    return Run(float(seconds[0]), best)


def sklearn_forward(X, y, k, cv):
    """The faster of one process and one per core."""
    selector = _module("sklearn.feature_selection").SequentialFeatureSelector
    model = _module("sklearn.linear_model").LinearRegression()
    options = {"n_features_to_select": k, "cv": cv, "scoring": "neg_mean_squared_error"}
    runs = [
        warm(lambda jobs=jobs: selector(model, n_jobs=jobs, **options).fit(X, y))
        for jobs in (None, -1)
    ]
    seconds, fitted, _ = min(runs, key=lambda run: run.seconds)
    return Run(seconds, {k: (set(np.flatnonzero(fitted.support_)), None)})


def mlxtend_forward(X, y, k, cv):
    selector = _module("mlxtend.feature_selection").SequentialFeatureSelector
    model = _module("sklearn.linear_model").LinearRegression()
    options = {"k_features": k, "cv": cv, "scoring": "neg_mean_squared_error", "n_jobs": -1}
    seconds, fitted, _ = warm(lambda: selector(model, **options).fit(X, y))
    best = {size: (set(s["feature_idx"]), -s["avg_score"]) for size, s in fitted.subsets_.items()}
    return Run(seconds, best)


def sklearn_ridge(Xs, ys, lams):
    ridge = _module("sklearn.linear_model").Ridge
    problems = list(zip(Xs, ys, lams, strict=True))
    return warm(lambda: [ridge(lam, solver="cholesky").fit(X, y).coef_ for X, y, lam in problems])


def sklearn_lasso(Xs, ys, lams, gap):
    lasso = _module("sklearn.linear_model").Lasso
    options = {"tol": gap / 2, "precompute": True, "max_iter": 100_000}  # its loss is half ours
    problems = list(zip(Xs, ys, lams, strict=True))
    return warm(
        lambda: [lasso(lam / (2 * len(y)), **options).fit(X, y).coef_ for X, y, lam in problems]
    )
