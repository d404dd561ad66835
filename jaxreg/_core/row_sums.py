"""Sums over the rows of the data, which are all that a tall problem needs of them."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import blas
from threadpoolctl import ThreadpoolController

from jaxreg._core.arrays import Array, dot, has_jax

# The multiplications that make BLAS's threads worth waking. They then spin for 50 ms on the cores
# that XLA needs, which halves the speed of a solver of many targets.
_WORTH_THREADS, _WORTH_THREADS_FOR_TARGETS = 2**24, 2**29
_WAKES_THREADS = 2**18
_THREAD_COUNT = threading.Lock()


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def threads_for(X: np.ndarray, y: np.ndarray) -> Iterator[None]:
    """As threadpoolctl's `limit`, which would add a tenth to the time of a small fit."""
    worth = _WORTH_THREADS_FOR_TARGETS if y.size > 4 * X.size else _WORTH_THREADS
    if not _WAKES_THREADS < (X.size + y.size) * X.shape[1] <= worth:
        yield
        return
    with _THREAD_COUNT, contextlib.ExitStack() as restore:
        for library in _blas_libraries():
            restore.callback(library.set_num_threads, library.get_num_threads())
            library.set_num_threads(1)
        yield


def sum_over_rows(A: Array, B: Array) -> Array:
    """AᵀB for a matrix or vector each, in chunks, as rounding error piles up along a long sum.

    BLAS splits its sums itself, but XLA does not when the matrices are narrow.
    """
    n, on_host = len(A), not has_jax(A, B)
    chunk = max(4 * A.size // n, 2**15 if on_host else 64)
    if on_host and n <= chunk:
        return dot(A.T, B) if max(A.size, B.size) < 2**13 else _by_blas(A, B)
    if on_host:
        pieces = [slice(start, start + chunk) for start in range(0, n, chunk)]
        return sum(_by_blas(a := A[rows], a if A is B else B[rows]) for rows in pieces)
    if n <= 2 * chunk:
        return dot(A.T, B)
    rest = n % chunk
    a, b = (M[rest:].reshape(n // chunk, chunk, -1) for M in (A, B))
    return dot(a.mT, b).sum(0).reshape(A.shape[1:] + B.shape[1:]) + dot(A[:rest].T, B[:rest])


def _by_blas(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """SciPy's, whose threads JAX's factorisations use. NumPy's can stall those for 0.1 s."""

    def by_columns(M: np.ndarray) -> tuple[np.ndarray, bool]:
        return (M, False) if M.flags.f_contiguous else (M.T, True)

    if A is B and A.ndim == 2:
        a, is_flipped = by_columns(A)
        lower = blas.dsyrk(1, a, trans=not is_flipped, lower=True)
        whole = np.add(lower, lower.T, order="C")
        np.fill_diagonal(whole, lower.diagonal())
        return whole
    b, is_flipped = by_columns(B.reshape(len(B), -1))
    if A.ndim == 1:
        return blas.dgemv(1, b, A, trans=not is_flipped).reshape(B.shape[1:])
    a, a_is_flipped = by_columns(A)
    product = blas.dgemm(1, b, a, trans_a=not is_flipped, trans_b=a_is_flipped)
    return product.T.reshape(A.shape[1:] + B.shape[1:])
