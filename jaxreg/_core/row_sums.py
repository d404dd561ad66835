"""Sums over the rows of the data, which are all that a tall problem needs of them."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas
from threadpoolctl import ThreadpoolController

from jaxreg._core.arrays import Array, dot, has_jax

_ONE_THREAD = 2**18  # BLAS shares out a product of more multiplications than this, or a long dot
_WORTH_SPINNING = 2**29  # multiplications
_THREAD_COUNT, _thread_pools = threading.Lock(), functools.cache(ThreadpoolController)


@contextlib.contextmanager
def threads_for(X: np.ndarray, y: np.ndarray) -> Iterator[None]:
    """Woken, BLAS's threads spin for 50 ms, which halves the speed of a solver of many targets."""
    if y.size > 4 * X.size and y.size * X.shape[1] < _WORTH_SPINNING:
        with _THREAD_COUNT, _thread_pools().limit(limits=1, user_api="blas"):
            yield
    else:
        yield


def sum_over_rows(A: Array, B: Array) -> Array:
    """AᵀB for a matrix or vector each, in chunks, as rounding error piles up along a long sum.

    BLAS splits its sums itself, but XLA does not when the matrices are narrow. A small product
    goes to BLAS in pieces too small to wake its threads, which would spin on the cores XLA needs.
    """
    n, entries, on_host = len(A), A.size * B.size // len(A) ** 2, not has_jax(A, B)
    chunk = max(4 * A.size // n, 2**15 if on_host else 64)
    if on_host and entries <= 2**13 and n * entries < 2**22:
        chunk = min(_ONE_THREAD // entries, 2**13)
    elif on_host:
        if n <= chunk:
            return _by_blas(A, B)
        pieces = [slice(start, start + chunk) for start in range(0, n, chunk)]
        return sum(_by_blas(a := A[rows], a if A is B else B[rows]) for rows in pieces)
    if n <= chunk * (2 - on_host):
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
