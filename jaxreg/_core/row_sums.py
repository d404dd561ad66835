"""Sums over the rows of the data, which are all that a tall problem needs of them."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas
from threadpoolctl import ThreadpoolController

from jaxreg._core.backend.arrays import Array, dot, has_jax
from jaxreg._core.backend.meshes import mesh_of

# The multiplications that make BLAS's threads worth waking. They then spin for 50 ms on the cores
# that XLA needs, which halves the speed of a solver of many targets.
_WORTH_THREADS, _WORTH_THREADS_FOR_TARGETS = 2**24, 2**29
_WAKES_THREADS = 2**18
FEW_COLUMNS = 400  # up to which they cost a factorisation more than they give
_BLOCK_ENTRIES = 2**16
_NARROW = 120  # columns, up to which BLAS cannot share out XᵀX well
_LOCK = threading.Lock()
_saved: list[list[int]] = []  # BLAS's thread counts, once for each caller in `one_thread`


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """As threadpoolctl's `limit`, but a tenth of a small fit quicker, and safe to overlap."""
    libraries = _blas_libraries()
    with _LOCK:
        _saved.append(_saved[0] if _saved else [each.get_num_threads() for each in libraries])
        for library in libraries:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _LOCK:
            counts = _saved.pop()
            for library, count in zip(libraries, counts, strict=True):
                library.set_num_threads(1 if _saved else count)


def _work(X: np.ndarray, y: np.ndarray) -> int:
    return (X.size + y.size) * X.shape[1]


def threads_for(X: np.ndarray, y: np.ndarray) -> contextlib.AbstractContextManager[None]:
    worth = _WORTH_THREADS_FOR_TARGETS if y.size > 4 * X.size else _WORTH_THREADS
    return one_thread() if _WAKES_THREADS < _work(X, y) <= worth else contextlib.nullcontext()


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
    if (mesh := mesh_of(A, B)) and n % mesh.size == 0:  # so that sharded rows stay in place
        a, b = (M.reshape(mesh.size, -1, *M.shape[1:]) for M in (A, B))
        return jax.vmap(_in_chunks, (0, 0, None))(a, b, chunk).sum(0)
    return _in_chunks(A, B, chunk)


def _in_chunks(A: Array, B: Array, chunk: int) -> Array:
    if (n := len(A)) <= 2 * chunk:
        return dot(A.T, B)
    # A length that divides the rows spares copying them.
    chunk = next((size for size in range(3 * chunk // 2, chunk // 2, -1) if not n % size), chunk)
    rest = n % chunk
    a, b = (M[rest:].reshape(n // chunk, chunk, -1) for M in (A, B))
    parts = dot(a.mT, b).reshape(len(a), *A.shape[1:], *B.shape[1:])
    total = functools.reduce(operator.add, parts) if len(parts) <= 4 else parts.sum(0)
    return total + dot(A[:rest].T, B[:rest]) if rest else total


def row_at(values: Array, index: Array) -> Array:
    """On a mesh as a sum, since indexing would gather sharded rows."""
    if not has_jax(values) or mesh_of(values) is None:
        return values[index].copy()  # as the caller may refill the array
    return jnp.where(jnp.arange(len(values)) == index, values.T, 0).sum(-1, values.dtype)


def sums_about(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray | None, x_shift: Array, y_shift: Array
) -> list[np.ndarray]:
    """XᵀX, yᵀX, yᵀy and the sums of X and y, less their shifts, from blocks that fit the cache.

    If X is narrow, a thread for each share of the blocks beats BLAS's own threads.
    """
    (n, d), shifts_x, shifts_y = X.shape, x_shift.any(), y_shift.any()
    is_large = _work(X, y) > _WORTH_THREADS
    threads = max([1, *(library.get_num_threads() for library in _blas_libraries() if is_large)])
    blocks = n // max(8 * d, _BLOCK_ENTRIES // (d + y.size // n))
    is_pooled = 1 < threads <= blocks and d <= _NARROW
    if is_pooled:
        blocks -= blocks % threads
    elif threads > 1:
        blocks = min(blocks, X.size // 2**23)  # as BLAS's threads want few calls
    step = -(-n // max(1, blocks))
    starts = range(0, n, step)

    @np.errstate(all="ignore")
    def over(starts: range, product: Callable[[Array, Array], Array]) -> list[np.ndarray]:
        spare, ones = np.empty_like(X[:step]), np.ones(step)
        totals: list[np.ndarray] = []
        for start in starts:
            A, b = X[start : start + step], y[start : start + step]
            A = np.subtract(A, x_shift, out=spare[: len(A)]) if shifts_x else A
            b, root = b - y_shift if shifts_y else b, ones[: len(A)]
            if weight is not None:
                root = np.sqrt(weight[start : start + step])
                A, b = np.multiply(A, root[:, None], out=spare[: len(A)]), (b.T * root).T
            squares = np.einsum("i...,i...->...", b, b)
            sums = [product(A, A), product(b, A), squares, product(root, A), product(root, b)]
            totals = _added(totals, sums) if totals else sums
        return totals

    if not is_pooled:
        with threads_for(X, y):
            return over(starts, _by_blas if threads > 1 else _by_numpy)
    with one_thread(), ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(over, starts[i::threads], _by_numpy) for i in range(1, threads)]
        own = over(starts[::threads], _by_numpy)
        return functools.reduce(_added, (other.result() for other in others), own)


def _added(totals: list[np.ndarray], sums: list[np.ndarray]) -> list[np.ndarray]:
    return list(map(operator.iadd, totals, sums))


def _by_numpy(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return A.T @ B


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
