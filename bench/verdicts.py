"""Calls of jaxreg on a hard problem, and how far each answer is from the exact one.

A check returns its errors, each beside the most that docs/accuracy.md allows it. A NaN, an inf or a
`ValueError` from jaxreg is a refusal.
"""

import decimal
import functools
import itertools
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxreg
from bench.exact import Exact
from bench.hard_problems import Problem

FOLDS, MOST_WIDE_SIZE = 3, 3
WINNERS = 1.01e-6  # and 1e-2 in float32


class Refused(Exception):
    pass


class Error(NamedTuple):
    what: str
    size: float
    allowed: float


class Trial:
    """One problem in one mode. `array` makes what is passed to jaxreg."""

    def __init__(self, problem: Problem, array, seed, strictness=1):
        self.problem, self.rng, self.strictness = problem, np.random.default_rng(seed), strictness
        self.X, self.y, *validation = map(array, problem[:4])
        self.validation, self.exact = tuple(validation), Exact(*problem[:2], strictness)
        self.eps, self.is_tall = float(np.finfo(problem.X.dtype).eps), len(self.X) > self.X.shape[1]
        self.x_sd, self.y_sd = (a.astype(float).std(0) for a in (self.exact.X, self.exact.y))
        self.Z = self.exact.X.astype(float) / self.x_sd.clip(1e-300) / len(self.X) ** 0.5

    def call(self, f, *args, **options) -> Any:
        try:
            return jax.device_get(f(self.X, self.y, *args, **options))
        except ValueError as error:
            raise Refused from error

    def lam(self, kind, may_be_zero=True):
        """From 1e-8 of where the penalty takes over, up to there."""
        share = 10 ** self.rng.uniform(-8, 0) * (not may_be_zero or self.rng.random() > 0.25)
        X, y = self.exact.X.astype(float), self.exact.y.astype(float)
        top = np.median((X * X).sum(0)) if kind == "ridge" else 2 * abs(y @ X).max()
        return float(self.problem.X.dtype.type(share * top))

    def scaled(self, coef):
        return np.asarray(coef, float) * self.x_sd / self.y_sd

    def allowed(self, exact_coef, least, l2=0):
        """In float64, past `least`, what the textbook's bound for least squares by QR allows."""
        w = self.scaled(exact_coef)
        used, size = abs(w) > 1e-30, max(np.linalg.norm(w), 1)
        extra = np.diag((l2 / len(self.X)) ** 0.5 / self.x_sd[used])
        values = np.linalg.svd(np.vstack([self.Z[:, used], extra]), compute_uv=False).clip(1e-30)
        growth, condition = 1 / values.min(initial=1), values.max(initial=1) / values.min(initial=1)
        if self.eps > 1e-10:
            is_mild = max(self.problem.condition, condition) <= 100
            return 1e-4 if is_mild and least != WINNERS else 1e-2
        residual = float(self.exact.error(exact_coef)) ** 0.5 / self.y_sd
        return np.clip(100 * self.eps * growth * (1 + growth * residual / size), least, 1e-3)

    def coefficients(self, coef, exact_coef, l2=0, is_unique=True):
        if not np.isfinite(coef).all():
            raise Refused
        w, change = self.scaled(exact_coef), self.scaled(coef) - self.scaled(exact_coef)
        size = abs(change).max() if is_unique else np.linalg.norm(self.Z @ change)
        allowed = self.allowed(exact_coef, 1e-8, l2)
        return Error("coefficients", size / max(abs(w).max(), 1), allowed)

    def least_squares(self, coef, columns, is_unique=True):
        """On the columns that it used, provided that the others depend on those."""
        if not np.isfinite(coef).all():
            raise Refused
        used = np.flatnonzero(coef)
        if self.exact.add_nothing([j for j in columns if not coef[j]], used):
            exact = Exact(*self.problem[:2], 0).least_squares(used)
        else:
            exact = self.exact.least_squares(columns)
        return self.coefficients(coef, exact, is_unique=is_unique)

    def excess(self, score, exact_score, exact_coef):
        """Relative, and less what rounding the data would do to a residual."""
        w, offsets = self.scaled(exact_coef), self.exact.x_mean.astype(float) / self.y_sd
        sizes = np.r_[
            32 * w, 32, offsets * exact_coef.astype(float), self.problem.y.mean() / self.y_sd
        ]
        floor, root = self.eps * np.linalg.norm(sizes) * self.y_sd, float(exact_score) ** 0.5
        return 2 * max(abs(float(score) ** 0.5 - root) - floor, 0) / max(root, floor)

    def score(self, score, exact_score, exact_coef, least=1e-9):
        if not np.isfinite(score):
            raise Refused
        size = self.excess(score, exact_score, exact_coef)
        return Error("scores", size, self.allowed(exact_coef, least))

    def folds(self, count):
        X, y = self.problem[:2]
        for test in np.array_split(np.arange(len(y)), count):
            train = np.delete(np.arange(len(y)), test)
            yield Exact(X[train], y[train], self.strictness), X[test], y[test]

    def scorer(self, held_out):
        """The options for jaxreg, and the function from a way to fit to its exact score."""
        parts = {
            None: lambda: [(self.exact,)],
            "validation": lambda: [(self.exact, *self.problem[2:4])],
            "cv": lambda: list(self.folds(FOLDS)),
            "loo": lambda: list(self.folds(len(self.y))),
        }[held_out]()
        options = {"validation": {"validation": self.validation}, "cv": {"cv": FOLDS}}
        options = {None: {}, "loo": {"cv": "loo"}, **options}[held_out]
        return options, lambda fit: sum(e.error(fit(e), *rows) for e, *rows in parts) / len(parts)


def _penalties(kind, lam):
    return {"ridge": (0, lam), "lasso": (lam, 0), "elastic_net": (lam / 2, lam / 2)}[kind]


def _penalised(t, kind, lam, coef):
    l1, l2 = _penalties(kind, lam)
    if not lam:
        return t.least_squares(coef, range(len(coef)), kind == "ridge" or not _has_many_fits(t))
    is_unique = l2 > 0 or not _has_dependence(t)
    error = t.coefficients(coef, t.exact.fit(l1, l2), l2, is_unique)
    if error.size > error.allowed and l2 and t.is_tall:
        exact = Exact(*t.problem[:2], t.strictness, counts_offsets=False).with_exact_dependence()
        error = t.coefficients(coef, exact.fit(l1, l2), l2)
    return error


def _has_many_fits(t):
    return not t.is_tall or (t.exact.least_squares() == 0).any()


def _has_dependence(t):
    if t.is_tall:
        return _has_many_fits(t)
    twins = abs(t.Z.T @ t.Z) > 1 - (64 * t.eps) ** 2 - 1e-15
    return twins.sum() > len(twins)


def fit(kind, t):
    lam = t.lam(kind)
    return [_penalised(t, kind, lam, t.call(getattr(jaxreg, kind), lam).coef)]


def path(kind, t):
    lams = [t.lam(kind) for _ in range(3)]
    coefs = t.call(getattr(jaxreg, f"{kind}_path"), lams).coefs
    return [_penalised(t, kind, lam, coef) for lam, coef in zip(lams, coefs, strict=True)]


def held_out_scores(kind, held_out, t):
    lams, (options, score) = [t.lam(kind, t.is_tall) for _ in range(2)], t.scorer(held_out)
    found = t.call(getattr(jaxreg, f"{kind}_cv"), lams, **options)
    errors = []
    for lam, ours in zip(lams, found.scores, strict=True):
        fit = functools.partial(Exact.fit, l1=_penalties(kind, lam)[0], l2=_penalties(kind, lam)[1])
        errors.append(t.score(ours, score(fit), fit(t.exact), 1e-6))
    return errors


def slope(kind, t):
    """Of the validation loss by log lam, beside the loss itself."""
    lam, (_, score) = t.lam(kind, False), t.scorer("validation")
    ours = float(_slope(getattr(jaxreg, kind), lam, t.X, t.y, t.validation))
    if not np.isfinite(ours):
        raise Refused
    step = decimal.Decimal("1e-20")
    low, high = (
        score(lambda e, s=s: e.fit(*_penalties(kind, decimal.Decimal(lam) * (1 + s))))
        for s in (-step, step)
    )
    exact, coef = float((high - low) / (2 * step)), t.exact.fit(*_penalties(kind, lam))
    scale = abs(exact) + float(low)
    size = t.excess(scale + abs(ours - exact), scale, coef)
    return [Error("slopes", size, t.allowed(coef, 1e-6))]


@functools.partial(jax.jit, static_argnums=0)
def _slope(fit, lam, X, y, validation):
    return lam * jax.grad(jaxreg.validation_loss, 1)(fit, lam, X, y, validation=validation)


def search(kind, held_out, t):
    options, score = t.scorer(held_out)
    d = t.X.shape[1]
    most = d if d < 8 or (kind != "best_subset" and t.is_tall) else MOST_WIDE_SIZE
    found = t.call(getattr(jaxreg, kind), max_k=most, **options)
    models = [tuple(np.flatnonzero(support)) for support in found.supports]
    if found.status or not np.isfinite(found.scores).all():
        raise Refused

    if kind == "forward_selection":  # in which "earlier" means added earlier
        models = [tuple(found.order[:size]) for size in range(len(models))]

    def true_score(columns):
        return score(lambda e: e.least_squares(columns))

    errors = []
    for size, columns in enumerate(models):
        rivals = [columns]
        if kind == "best_subset" and found.optimal[size]:
            rivals = itertools.combinations(range(d), size)
        elif kind == "forward_selection" and size:
            rivals = [(*columns[:-1], j) for j in range(d) if j not in columns[:-1]]
        elif kind == "backward_selection" and size < most:
            (dropped,) = set(models[size + 1]) - set(columns)
            if t.exact.least_squares(models[size + 1])[dropped]:  # dependent columns go first
                rivals = itertools.combinations(models[size + 1], size)
        best, leader = min((true_score(rival), rival) for rival in rivals)
        own, (coef, leading) = true_score(columns), map(t.exact.least_squares, (columns, leader))
        behind = min(t.excess(own, best, coef), t.excess(own, best, leading))
        errors += [
            t.least_squares(found.coefs[size], columns),
            t.score(found.scores[size], own, coef),
            Error("winners", behind, t.allowed(coef, WINNERS)),
        ]
    return errors


_ALL, _SMALL = ("tall", "long", "wide", "very wide"), ("tall", "wide")
CHECKS = {
    "ridge": (functools.partial(fit, "ridge"), _ALL),
    "lasso": (functools.partial(fit, "lasso"), _ALL),
    "elastic_net": (functools.partial(fit, "elastic_net"), _SMALL),
    "ridge_path": (functools.partial(path, "ridge"), ("tall", "very wide")),
    "lasso_path": (functools.partial(path, "lasso"), ("tall", "wide", "very wide")),
    "ridge_cv": (functools.partial(held_out_scores, "ridge", "cv"), _SMALL),
    "ridge_cv, loo": (functools.partial(held_out_scores, "ridge", "loo"), ("tall",)),
    "lasso_cv": (functools.partial(held_out_scores, "lasso", "cv"), ("tall",)),
    "ridge, slope": (functools.partial(slope, "ridge"), ("tall",)),
    "lasso, slope": (functools.partial(slope, "lasso"), ("tall",)),
    "best_subset": (functools.partial(search, "best_subset", None), _SMALL),
    "best_subset, validation": (functools.partial(search, "best_subset", "validation"), ("tall",)),
    "forward": (functools.partial(search, "forward_selection", None), _ALL),
    "forward, cv": (functools.partial(search, "forward_selection", "cv"), ("tall",)),
    "backward": (functools.partial(search, "backward_selection", None), ("tall",)),
}
