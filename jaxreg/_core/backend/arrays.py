"""Array helpers that serve NumPy and JAX alike, so that host data can stay with NumPy's BLAS."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend import meshes
from jaxreg._core.backend.platforms import platform

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
_ON_HOST = np.ndarray, np.generic, type(None)


def has_jax(*trees: Any) -> bool:
    for tree in trees:
        if isinstance(tree, _ON_HOST):
            continue
        for leaf in jax.tree_util.tree_leaves(tree):
            if not isinstance(leaf, _ON_HOST) and isinstance(leaf, jax.Array):
                return True
    return False


def namespace(*trees: Any) -> Any:
    return jnp if has_jax(*trees) else np


def fixed(tree: Any) -> Any:
    """With no derivative."""
    return jax.lax.stop_gradient(tree) if has_jax(tree) else tree


def numpy_or_jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """Run `f` as it stands on NumPy arguments, and jitted on JAX ones. Keywords are static."""

    @functools.cache
    def jitted(**options: Any) -> Callable[..., Any]:
        return jax.jit(functools.partial(f, **options))

    @functools.wraps(f)
    def run(*args: Any, **options: Any) -> Any:
        if has_jax(args):
            return meshes.call(jitted(**options), *args)
        with np.errstate(all="ignore"):  # overflow is reported through the status
            return f(*args, **options)

    return run


def dot(a: Array, b: Array) -> Array:
    """`a @ b` at full precision: a GPU would otherwise round float32 factors to TF32."""
    on_host = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return a @ b if on_host else jnp.matmul(a, b, precision="highest")


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def diagonal_of(M: Array) -> Array:
    """Of the last two axes. JAX's own is twenty operations to trace, and a gather to compile."""
    if isinstance(M, np.ndarray):
        return M.diagonal(0, -2, -1)
    return M.reshape(*M.shape[:-2], M.shape[-1] ** 2)[..., :: M.shape[-1] + 1]


def column_squares(A: Array) -> Array:
    """The sum of squares of each column, with no array of the squares on the way."""
    return (A * A).sum(-2) if has_jax(A) else np.einsum("...ij,...ij->...j", A, A)


def safe_sqrt(value: Array) -> Array:
    """With a finite derivative at 0."""
    return namespace(value).where(value > 0, value, 1) ** 0.5 * (value > 0)


def largest(values: Array, count: int) -> Array:
    """Their places, ties going to the first. On a CPU, XLA finds them quickly only in float32."""
    if not has_jax(values):
        return np.argsort(-values.astype(float), kind="stable")[:count]
    return jax.lax.top_k(values.astype(jnp.float32), count)[1]


def with_entries(array: Array, index: Any, values: Array) -> Array:
    if has_jax(array):
        return array.at[index].set(values)
    array = array.copy()
    array[index] = values
    return array


def standard_error(terms: Array, shares: Array = None) -> Array:
    """Of a weighted mean, from what each item adds to it and the item's share of the weight.

    The items lie along the last axis, and by default share equally. A single one gives NaN.
    """
    xp, count, terms = namespace(terms), terms.shape[-1], fixed(terms)
    shares = xp.full(count, 1 / count, terms.dtype) if shares is None else fixed(shares)
    mean, n = xp.maximum(terms.sum(-1), 0), (shares > 0).sum().astype(terms.dtype)
    relative = terms / xp.where(mean > 0, mean, 1)[..., None] - shares  # as fourth powers overflow
    return mean * xp.sqrt((relative**2).sum(-1) * n / (n - 1))


def stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *a: (jnp.stack if has_jax(*a) else np.array)(a), *trees)


def take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda a: a[index], tree)


def either(condition: Array, if_true: Any, if_false: Any) -> Any:
    """`where`, for pytrees."""
    return jax.tree.map(functools.partial(jnp.where, condition), if_true, if_false)


def put(tree: Any, batch: Any, start: Array) -> Any:
    return jax.tree.map(
        lambda a, new: jax.lax.dynamic_update_slice_in_dim(a, new, start, 0), tree, batch
    )


def is_wide_integer(array: Array) -> bool:
    """Can it hold whole numbers that a float32 cannot?"""
    return array.dtype.kind in "iu" and array.dtype.itemsize >= 4


def minus(array: Array, origin: Array) -> Array:
    """`array - origin`, without first rounding a large offset to the float type of `origin`."""
    if has_jax(array) or not has_jax(origin):
        return _minus(array, origin)
    near = array[:1].astype(origin.dtype)
    return (array - near).astype(origin.dtype) + jax.lax.optimization_barrier(near - origin)


@numpy_or_jit
def _minus(array: Array, origin: Array) -> Array:
    if not is_wide_integer(array):
        return array - origin
    low = array & 0xFF  # the rest of 32 bits fits a float32 exactly
    return (array - low).astype(origin.dtype) - origin + low


def computed_once(values: Any) -> Any:
    """Keep XLA from fusing the work on `values` into a larger loop, which would repeat it.

    On a CPU, JAX 0.10 drops a plain barrier before it fuses, but it never fuses across a `cond`.
    """
    if platform().keeps_barriers:
        return jax.lax.optimization_barrier(values)
    always = jax.lax.optimization_barrier(True)
    return jax.lax.cond(always, lambda: values, lambda: jax.tree.map(jnp.negative, values))


def transposed(M: Array) -> Array:
    """As a copy. On a CPU, XLA's product is four times slower if it transposes its left factor."""
    return computed_once(M.T) if has_jax(M) else M.T


def rounding(like: Array) -> float:
    """A bound on the rounding error of vᵀGv per unit of ‖v‖², for G with unit diagonal.

    float64 has digits to spare for a wide margin, and float32 has not.
    """
    return float(jnp.finfo(like.dtype).eps) * (128 if like.dtype == np.float64 else 8)
