"""Synthetic regression problems."""

import numpy as np


def make(n, d, k, rho=0.5, snr=3.0, seed=0):
    """n rows whose columns i and j correlate at rho^|i − j|, and a target that k of them drive.

    `snr` is the variance of the signal over that of the noise.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    coef = np.zeros(d)
    coef[rng.choice(d, k, replace=False)] = rng.choice([-1, 1], k) * rng.uniform(0.5, 1.5, k)
    signal = X @ coef
    return X, signal + (signal.std() / np.sqrt(snr) if k else 1) * rng.standard_normal(n)


def many_targets(n, d, count, seed=0):
    """As `make`, with `count` targets that a tenth of the columns drive, each by its own."""
    (X, _), rng = make(n, d, 0, seed=seed), np.random.default_rng([seed, 1])
    Y = X @ (rng.standard_normal((d, count)) * (rng.random((d, count)) < 0.1))
    for row in Y:  # in place, as Y may be large
        row += np.sqrt(d / 30) * rng.standard_normal(count)
    return X, Y
