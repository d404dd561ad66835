"""The textbook algorithms in 100-digit arithmetic, as a reference for ill-conditioned problems."""

import decimal

import numpy as np

decimal.getcontext().prec = 100
exactly = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])
_TINY = decimal.Decimal("1e-45")


def solve(A, b):
    M = np.column_stack([A, b])
    for j in range(len(M)):
        row = M[j] / M[j, j]
        M -= np.outer(M[:, j], row)
        M[j] = row
    return M[:, -1]


def _centred(values):
    """From the first row, so that a constant column becomes exactly zero."""
    first, values = exactly(values[:1])[0], exactly(values)
    mean = (values - first).mean(0)
    return values - first - mean, first + mean


class Exact:
    """Fits with an intercept, to the values of X and y as they are stored.

    A column depends on earlier ones under the rule in docs/accuracy.md, whose threshold
    `strictness` multiplies.
    """

    def __init__(self, X, y, strictness=1, counts_offsets=True):
        (self.X, self.x_mean), (self.y, self.y_mean) = _centred(X), _centred(y)
        eps, floor, most = (2.0**-52, 1e-12, 1.7e-7)
        if X.dtype == np.float32:
            eps, floor, most = 2.0**-23, 4e-6, 1e-3
        norms = np.linalg.norm(self.X.astype(float), axis=0)
        rounding = np.minimum(eps * abs(X.mean(0, float)) * len(X) ** 0.5, most * norms)
        self.noise = exactly(strictness * np.hypot(rounding * counts_offsets, floor * norms))
        self._bases = {(): ([], [], self.y, 0 * self.x_mean)}

    def with_exact_dependence(self):
        """Takes from each dependent column the rounding error that keeps it apart."""
        for j in np.flatnonzero(self.least_squares() == 0):
            vectors, recipes, *_ = self._basis(tuple(range(self.X.shape[1])))
            self.X[:, j] -= self._leftover(j, vectors, recipes)[0]
        return self

    def _leftover(self, j, vectors, recipes):
        vector, recipe = self.X[:, j], 0 * self.x_mean
        recipe[j] += 1
        for v, r in zip(vectors, recipes, strict=True):
            share = vector @ v / (v @ v)
            vector, recipe = vector - share * v, recipe - share * r
        used = recipe != 0
        return vector, recipe, vector @ vector > ((recipe[used] * self.noise[used]) ** 2).sum()

    def _basis(self, columns):
        """By Gram–Schmidt: orthogonal vectors, their recipes, the residual and the coefficients."""
        if columns not in self._bases:
            vectors, recipes, residual, w = basis = self._basis(columns[:-1])
            if len(vectors) < len(self.y) - 1:
                vector, recipe, is_new = self._leftover(columns[-1], vectors, recipes)
                if is_new:
                    share = residual @ vector / (vector @ vector)
                    residual, w = residual - share * vector, w + share * recipe
                    basis = [*vectors, vector], [*recipes, recipe], residual, w
            self._bases[columns] = basis
        return self._bases[columns]

    def least_squares(self, columns=None):
        return self._basis(tuple(range(self.X.shape[1]) if columns is None else columns))[3]

    def add_nothing(self, others, columns):
        """To all of `columns`, none of which counts as dependent."""
        vectors, recipes = [], []
        for column in columns:
            if len(vectors) >= len(self.y) - 1:
                break
            vector, recipe, _ = self._leftover(column, vectors, recipes)
            if vector.any():
                vectors, recipes = [*vectors, vector], [*recipes, recipe]
        is_full = len(vectors) >= len(self.y) - 1
        return is_full or not any(self._leftover(j, vectors, recipes)[2] for j in others)

    def error(self, w, X=None, y=None):
        """The mean squared error, on the training rows unless others are given."""
        used = w != 0
        if X is None:
            return ((self.y - self.X[:, used] @ w[used]) ** 2).mean()
        fitted = (exactly(X[:, used]) - self.x_mean[used]) @ w[used]
        return ((exactly(y) - self.y_mean - fitted) ** 2).mean()

    def fit(self, l1, l2):
        """Minimise the squared error + l1 ‖w‖₁ + l2 ‖w‖²."""
        X, y, (l1, l2) = self.X, self.y, map(decimal.Decimal, (l1, l2))
        if l1:
            return self._by_active_set(l1, l2)
        if not l2:
            return self.least_squares()
        if len(X) < X.shape[1]:
            return solve(X @ X.T + l2 * np.eye(len(X), dtype=int), y) @ X
        return solve(X.T @ X + l2 * np.eye(X.shape[1], dtype=int), y @ X)

    def _by_active_set(self, l1, l2):
        l2 = l2 + _TINY * (self.X * self.X).sum(0)  # which makes the answer unique
        w, signs = 0 * self.x_mean, np.zeros(len(l2), int)
        while True:
            used = signs != 0
            correlations = (self.y - self.X[:, used] @ w[used]) @ self.X
            excess = np.where(used, 0, abs(correlations) - l1 / 2)
            if excess.max() <= _TINY * l1:
                return w
            j = excess.argmax()
            signs[j] = 1 if correlations[j] > 0 else -1
            while True:
                used = np.flatnonzero(signs)
                A = self.X[:, used]
                target = solve(A.T @ A + np.diag(l2[used]), self.y @ A - l1 / 2 * signs[used])
                crosses = np.flatnonzero(target * signs[used] < 0)
                if not len(crosses):
                    w[used] = target
                    break
                lengths = w[used[crosses]] / (w[used[crosses]] - target[crosses])
                w[used] += lengths.min() * (target - w[used])
                first = used[crosses[lengths.argmin()]]
                w[first], signs[first] = 0 * l1, 0
