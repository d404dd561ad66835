"""Generated problems of every conditioning, closeness of fit, rank, shape, offset and unit."""

from typing import NamedTuple

import numpy as np

SHAPES = {"tall": (48, 7), "long": (1500, 12), "wide": (12, 16), "very wide": (16, 300)}
_SHARES = 0.7, 0.05, 0.15, 0.1
HELD_OUT = 16  # rows, after the others


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_val: np.ndarray
    y_val: np.ndarray
    shape: str
    is_deficient: bool

    def astype(self, dtype):
        return Problem(*(a.astype(dtype) for a in self[:4]), *self[4:])

    @property
    def condition(self):
        """Of the standardised columns, less any dependence that is there by design."""
        Z = self.X - self.X.mean(0, float)
        values = np.linalg.svd(Z / np.linalg.norm(Z, axis=0).clip(1e-300), compute_uv=False)
        return values[0] / values[min(len(Z) - 1, Z.shape[1] - self.is_deficient) - 1]


def generate(rng, shape=None):
    shape = shape or rng.choice(list(SHAPES), p=_SHARES)
    n, d = SHAPES[shape]
    X = rng.standard_normal((n + HELD_OUT, d))
    condition = 10 ** rng.uniform(0, rng.choice([2.5, 10], p=[0.3, 0.7]))
    form = rng.choice(["spectrum", "twins", "powers"], p=[0.5, 0.35, 0.15])
    if form == "spectrum":
        rank = min(n - 1, d)
        V = np.linalg.qr(rng.standard_normal((d, rank)))[0]
        X = X[:, :rank] * np.geomspace(1, 1 / condition, rank) @ V.T
    elif form == "twins":
        a, b = rng.choice(d, 2, replace=False)
        X[:, a] = X[:, b] + X[:, a] / condition
    else:
        count = min(d, 7)
        x = rng.uniform(-1, 1, len(X)) + condition ** (1 / (count - 1)) / 4
        X[:, :count] = x[:, None] ** np.arange(1, count + 1)
    X /= X.std(0)

    if is_deficient := n > d and rng.random() < 0.25:
        a, b, c = rng.choice(d, 3, replace=False)
        kind = rng.choice(["duplicate", "sum", "dummies", "constant"])
        if kind == "dummies":
            X[:, [a, b, c]] = np.eye(3)[rng.permutation(len(X)) % 3]
        else:
            X[:, a] = {"duplicate": X[:, b], "sum": X[:, b] + X[:, c], "constant": 0.1}[kind]
    w = rng.standard_normal(d) * (rng.permutation(d) < rng.integers(2, 8))
    signal = (X - X.mean(0)) @ w
    y = signal + signal.std() * 10 ** rng.uniform(-7, 0) * rng.standard_normal(len(X))
    if rng.random() < 0.4:
        y = signal + signal.std() * rng.uniform(0.1, 2) * rng.standard_normal(len(X))
    if rng.random() < 0.3:
        X, y = X + 10 ** rng.uniform(0, 4, d), y + 10 ** rng.uniform(0, 4)
    if rng.random() < 0.5:
        X, y = X * 10 ** rng.uniform(-3, 3, d), y * 10 ** rng.uniform(-3, 3)
    return Problem(X[:n], y[:n], X[n:], y[n:], str(shape), bool(is_deficient))
