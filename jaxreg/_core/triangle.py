"""Least squares by orthogonal factors, which lose the condition number's digits once, not twice."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr_multiply

_MARGIN = 16  # on the rounding error of a column
_BLOCK, _BLOCK_ERROR = 512, 128 * np.finfo(float).eps
_MOST_ERROR = 1e-3


class LeastSquares(NamedTuple):
    w: np.ndarray  # by target and column
    solved: np.ndarray  # the columns that depend on no earlier ones; the others get 0
    ruined: np.ndarray  # by target: whether rounding error leaves w under three digits


def least_squares(Z: np.ndarray, y: np.ndarray, l2: np.ndarray, noise: np.ndarray) -> LeastSquares:
    """Minimise ‖y − Zw‖² + Σ l2_j w_j² for each row of y, all of norm at most 1.

    `noise` is the rounding error that each column may hold, from the way that it was computed.
    """
    reachable, R = _triangle(Z, y)
    A = np.vstack([R, np.diag(l2**0.5)[l2 > 0]]).T
    Q, inverse, solved = _orthogonalised(A, _MARGIN * noise + _BLOCK_ERROR)
    w = reachable @ Q[:, : len(R)].T @ inverse.T

    residual = np.sqrt(((y - w @ Z.T) ** 2).sum(1) + w**2 @ l2)
    size, growth = np.maximum(np.linalg.norm(w, axis=1), 1), np.linalg.norm(inverse)
    error = np.finfo(float).eps * growth * (size + growth * residual)
    return LeastSquares(w, solved, ~(error <= _MOST_ERROR * size))


def _triangle(Z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Qᵀy and R, from those of the halves, as rounding error piles up along a long sum."""
    if len(Z) > max(_BLOCK, 4 * Z.shape[1]):
        half = len(Z) // 2
        ys, Rs = zip(
            _triangle(Z[:half], y[:, :half]), _triangle(Z[half:], y[:, half:]), strict=True
        )
        Z, y = np.vstack(Rs), np.hstack(ys)
    return qr_multiply(Z, y)


def _orthogonalised(A: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal rows Q = inverseᵀ A by Gram–Schmidt, with zeros for a row that adds noise."""
    Q, inverse = np.zeros(A.shape), np.zeros((len(A), len(A)))
    for j, row in enumerate(A):
        shares = np.zeros(j)
        for _ in range(2):  # the second pass removes what rounding left of the first
            parts = Q[:j] @ row
            row, shares = row - parts @ Q[:j], shares + parts
        recipe = np.append(-inverse[:j, :j] @ shares, 1)
        if (length := np.linalg.norm(row)) > np.linalg.norm(recipe * noise[: j + 1]):
            Q[j], inverse[: j + 1, j] = row / length, recipe / length
    return Q, inverse, inverse.diagonal() > 0
