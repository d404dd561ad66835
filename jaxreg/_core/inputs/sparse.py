"""SciPy's sparse matrices, which stay on the host and are not filled in to be centred."""

from typing import Any

import numpy as np
import scipy.sparse

MOST_DENSE = 2**27  # entries: 1 GiB
_LONGEST_SUM = 512
is_sparse = scipy.sparse.issparse


def read_sparse(name: str, X: Any) -> Any:
    if X.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Pass real numbers, such as its two parts.")
    return scipy.sparse.csr_array(X, dtype=np.float64, copy=True)


def check_finite(name: str, X: Any) -> None:
    if not np.isfinite(X.data).all():
        entries = X.sorted_indices().tocoo()
        i = np.isfinite(entries.data).argmin()
        place = f"row {entries.row[i]}, column {entries.col[i]}"
        raise ValueError(f"{name} holds {entries.data[i]} at {place}. Drop or impute it.")


def dense(name: str, X: Any, reason: str) -> Any:
    """For the work that needs every entry."""
    if not is_sparse(X):
        return X
    if X.shape[0] * X.shape[1] > MOST_DENSE:
        raise ValueError(
            f"{name} is sparse, of shape {X.shape}, but {reason} needs it dense, past the limit of "
            f"{MOST_DENSE:,} entries. Use fewer rows or columns, or a number of folds as cv."
        )
    return X.toarray()


def without_offsets(X: Any, weight: np.ndarray) -> tuple[Any, np.ndarray]:
    """X less the offsets that it returns, after which no mean is far above its column's spread.

    Only a column that is mostly filled can have such a mean. It is centred, from a row that counts.
    """
    full = np.flatnonzero(weight @ (X != 0) > weight.sum() / 2)
    offsets = np.zeros(X.shape[1])
    values = X[:, full].toarray()
    anchor = values[weight.argmax()]
    offsets[full] = anchor + weight @ (values - anchor) / (weight.sum() or 1)
    ones = scipy.sparse.csr_array(np.ones((X.shape[0], 1)))
    return X - ones @ scipy.sparse.csr_array(offsets[None]), offsets


def product_about(X: Any, origin: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """(X − origin) @ coef, along the last axis of `coef`."""
    (X, offsets), flat = without_offsets(X, np.ones(X.shape[0])), coef.reshape(-1, X.shape[1])
    return (X @ flat.T + flat @ (offsets - origin)).reshape(-1, *coef.shape[:-1])


def cross_products(A: Any, B: Any) -> np.ndarray:
    """AᵀB, by halves, as rounding error piles up along a long sum unless it is of whole numbers."""
    are_whole = all((M.data == M.data.round()).all() for M in (A, B))

    def product(A: Any, B: Any) -> Any:
        if are_whole or A.shape[0] <= _LONGEST_SUM:
            return A.T @ B
        half = A.shape[0] // 2
        return product(A[:half], B[:half]) + product(A[half:], B[half:])

    return product(A, B).toarray()
