"""The textbook algorithms in NumPy: as plain loops, which the tests trust, and batched."""

import itertools
from typing import NamedTuple

import numpy as np


class Model(NamedTuple):
    columns: tuple
    score: float
    coef: np.ndarray
    intercept: float


def _centred(X, y, weight, fit_intercept):
    """Rows whose plain least squares is the weighted fit, and the centres taken from them."""
    weight = np.ones(len(y)) if weight is None else weight
    x_mean = np.average(X, axis=0, weights=weight) * fit_intercept
    y_mean = np.average(y, weights=weight) * fit_intercept
    root = np.sqrt(weight)
    return root[:, None] * (X - x_mean), root * (y - y_mean), x_mean, y_mean


def ridge(X, y, lam, weight=None, fit_intercept=True):
    X, y, x_mean, y_mean = _centred(X, y, weight, fit_intercept)
    coef = np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)
    return coef, y_mean - x_mean @ coef


def batched_ridge(Xs, ys, lams):
    """The coefficients of a stack of problems."""
    Xs = Xs - Xs.mean(1, keepdims=True)
    G = Xs.mT @ Xs + lams[:, None, None] * np.eye(Xs.shape[2], dtype=Xs.dtype)
    return np.linalg.solve(G, Xs.mT @ ys[..., None])[..., 0]


def soft_threshold(v, t):
    return np.sign(v) * np.maximum(np.abs(v) - t, 0)


def objective_and_gap(X, y, lam, coef, l1_ratio=1):
    """The elastic net's, over the empty model's loss, from the rows and in float64."""
    X, y, l1, l2 = np.asarray(X, float), np.asarray(y, float), lam * l1_ratio, lam * (1 - l1_ratio)
    y = y - y.mean()
    residual = y - X @ coef
    residual -= residual.mean()
    loss = residual @ residual + l2 * coef @ coef
    share = min(1, l1 / np.abs(2 * (X.T @ residual - l2 * coef)).max())
    objective = loss + l1 * np.abs(coef).sum()
    return np.array([objective, objective - 2 * share * y @ residual + share**2 * loss]) / (y @ y)


def lasso_gap(X, y, lam, coef):
    return objective_and_gap(X, y, lam, coef)[1]


def lasso(X, y, lam, weight=None, fit_intercept=True, accelerate=True, tol=1e-10):
    X, y, x_mean, y_mean = _centred(X, y, weight, fit_intercept)
    coef = _proximal(X[None], y[None], np.array([lam]), accelerate, tol)[0]
    return coef, y_mean - x_mean @ coef


def batched_lasso(Xs, ys, lams, tol=1e-10):
    """The coefficients of a stack of problems."""
    centred = Xs - Xs.mean(1, keepdims=True), ys - ys.mean(1, keepdims=True)
    return _proximal(*centred, lams, True, tol)


def _proximal(X, y, lams, accelerate, tol):
    """ISTA, or FISTA with restarts, on a stack of centred problems, until every gap is `tol`."""
    G, c, yy = X.mT @ X, (y[:, None] @ X)[:, 0], (y * y).sum(1, keepdims=True)
    largest, lam = np.linalg.eigvalsh(G)[:, -1:], lams[:, None]

    def correlations(w):
        return c - (G @ w[..., None])[..., 0]

    w = ahead = np.zeros_like(c)
    t = np.ones_like(lam)
    for i in range(1_000_000):
        previous = w
        w = soft_threshold(ahead + correlations(ahead) / largest, lam / (2 * largest))
        if accelerate:
            t = np.where(np.vecdot(ahead - w, w - previous)[:, None] > 0, 1, t)
            t_next = (1 + np.sqrt(1 + 4 * t * t)) / 2
            ahead, t = w + (t - 1) / t_next * (w - previous), t_next
        else:
            ahead = w
        if i % 10 == 9:
            g = correlations(w)
            share = lam / np.maximum(lam, 2 * np.abs(g).max(1, keepdims=True))
            rss = yy - np.vecdot(c + g, w)[:, None]
            slack = (lam * np.abs(w) - 2 * share * g * w).sum(1, keepdims=True)
            if ((1 - share) ** 2 * rss + slack <= tol * yy).all():
                return w
    raise RuntimeError("The proximal loop did not converge.")


def least_squares(X, y, columns, weight=None, fit_intercept=True):
    """The fit on `columns`, with 0 for each that depends on those listed before it."""
    columns, coef = np.array(columns, int), np.zeros(X.shape[1])
    A, b, x_mean, y_mean = _centred(X[:, columns], y, weight, fit_intercept)
    norms = np.linalg.norm(A, axis=0)
    constant = norms <= 1e-14 * np.sqrt(len(y)) * np.abs(x_mean)
    norms = np.where(constant, np.inf, norms)
    A = A / norms
    w, _, rank, _ = np.linalg.lstsq(A, b, rcond=1e-9)
    if rank < len(columns):
        kept, w = [], np.zeros(len(columns))
        for j in range(len(columns)):
            if np.linalg.matrix_rank(A[:, [*kept, j]], tol=1e-9) > len(kept):
                kept.append(j)
        w[kept] = np.linalg.lstsq(A[:, kept], b)[0]
    coef[columns] = w / norms
    return coef, y_mean - x_mean @ coef[columns]


def held_out_parts(X, y, validation=None, cv=None, weight=None):
    """Pairs of (X, y, weight) to fit and to score. `cv` is a count, or (train, test) pairs."""
    rows = X, y, np.ones(len(y)) if weight is None else weight
    if cv is None:
        return [(rows, rows if validation is None else (*validation, None)[:3])]
    if isinstance(cv, int):
        index = np.arange(len(y))
        cv = [(np.delete(index, test), test) for test in np.array_split(index, cv)]
    return [tuple(tuple(a[part] for a in rows) for part in pair) for pair in cv]


def mean_error(fit, parts):
    """The mean over `parts` of the weighted mean squared error of `fit(X, y, weight)`."""
    errors = []
    for train, (X, y, weight) in parts:
        coef, intercept = fit(*train)
        errors.append(np.average((X @ coef + intercept - y) ** 2, weights=weight))
    return np.mean(errors)


class Loop:
    """Scores candidates one at a time, by `lstsq` on the rows."""

    def __init__(self, X, y, validation=None, cv=None, sample_weight=None, fit_intercept=True):
        self.X, self.y, self.weight, self.fit_intercept = X, y, sample_weight, fit_intercept
        self.parts = held_out_parts(X, y, validation, cv, sample_weight)

    def score(self, columns):
        def fit(X, y, weight):
            return least_squares(X, y, columns, weight, self.fit_intercept)

        return mean_error(fit, self.parts)

    def scores(self, candidates):
        return np.array([self.score(columns) for columns in candidates])

    def best(self, candidates):
        """The first of the candidates whose scores are least, but for rounding."""
        scores = self.scores(candidates)
        i = np.argmax(scores <= scores.min() + 1e-11 * np.var(self.y))
        fit = least_squares(self.X, self.y, candidates[i], self.weight, self.fit_intercept)
        return Model(tuple(map(int, candidates[i])), scores[i], *fit)


class Batched(Loop):
    """Scores equal-sized candidates by one stacked solve on shared cross-products (full rank)."""

    def __init__(self, X, y, validation=None, cv=None):
        super().__init__(X, y, validation, cv)
        self.products = []
        for (X_fit, y_fit, _), (X_test, y_test, _) in self.parts:
            Z = np.column_stack([X_fit, y_fit])
            mean = Z.mean(0)
            Z -= mean
            T = None if X_test is X_fit else np.column_stack([X_test, y_test]) - mean
            self.products.append((Z.T @ Z / len(Z), None if T is None else T.T @ T / len(T)))

    def scores(self, candidates):
        candidates = np.asarray(candidates, int)
        step = max(1, 2**17 // (1 + candidates.shape[1] ** 2))  # stacks that stay in cache
        stacks = np.split(candidates, range(step, len(candidates), step))
        return np.concatenate([self._scores(stack) for stack in stacks])

    def _scores(self, stack):
        total, block = 0, stack[:, :, None] * (self.X.shape[1] + 1) + stack[:, None]
        for G, H in self.products:
            c = G[-1][stack]
            w = np.linalg.solve(G.take(block), c[..., None])[..., 0]
            if H is None:
                total += G[-1, -1] - np.vecdot(c, w)
            else:
                Hw = (H.take(block) @ w[..., None])[..., 0]
                total += H[-1, -1] + np.vecdot(Hw - 2 * H[-1][stack], w)
        return total / len(self.products)


def best_subset(scorer, sizes):
    """The best model of each size. `scorer` is a `Loop` or a `Batched`."""
    columns = range(scorer.X.shape[1])
    return [scorer.best(list(itertools.combinations(columns, size))) for size in sizes]


def forward_selection(scorer, largest):
    """The models of sizes 0 to `largest`."""
    models = [scorer.best([()])]
    for _ in range(largest):
        inside = models[-1].columns
        outside = [j for j in range(scorer.X.shape[1]) if j not in inside]
        models.append(scorer.best([(*inside, j) for j in outside]))
    return models


def backward_selection(scorer, smallest=0):
    """The models of sizes `smallest` to d."""
    models = [scorer.best([tuple(range(scorer.X.shape[1]))])]
    noise = np.random.default_rng(0).random(len(scorer.y))
    coef, _ = least_squares(scorer.X, noise, models[0].columns, scorer.weight, scorer.fit_intercept)
    dependent = list(np.flatnonzero(coef == 0))  # these go first, from the right
    while len(inside := models[-1].columns) > smallest:
        drops = [dependent.pop()] if dependent else inside[::-1]
        models.append(scorer.best([tuple(j for j in inside if j != drop) for drop in drops]))
    return models[::-1]
