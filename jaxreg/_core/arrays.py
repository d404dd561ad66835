"""Array helpers that serve NumPy and JAX alike, so that host data can stay with NumPy's BLAS."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer


def has_jax(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    return jnp if has_jax(trees) else np


def numpy_or_jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """Run `f` as it stands on NumPy arguments, and jitted on JAX ones. Keywords are static."""

    @functools.cache
    def jitted(**options: Any) -> Callable[..., Any]:
        return jax.jit(functools.partial(f, **options))

    @functools.wraps(f)
    def run(*args: Any, **options: Any) -> Any:
        if has_jax(args):
            return jitted(**options)(*args)
        with np.errstate(all="ignore"):  # overflow is reported through the status
            return f(*args, **options)

    return run


def dot(a: Array, b: Array) -> Array:
    """`a @ b` at full precision: a GPU would otherwise round float32 factors to TF32."""
    on_host = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return a @ b if on_host else jnp.matmul(a, b, precision="highest")


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def computed_once(values: Any) -> Any:
    """Keep XLA from fusing the work on `values` into a larger loop, which would repeat it.

    On a CPU, JAX 0.10 drops a plain barrier before it fuses, but it never fuses across a `cond`.
    """
    always = jax.lax.optimization_barrier(True)
    return jax.lax.cond(always, lambda: values, lambda: jax.tree.map(jnp.negative, values))


def rounding(like: Array) -> float:
    """A bound on the rounding error of vᵀGv per unit of ‖v‖², for G with unit diagonal.

    float64 has digits to spare for a wide margin, and float32 has not.
    """
    return float(jnp.finfo(like.dtype).eps) * (128 if like.dtype == np.float64 else 8)
