"""Values whose derivatives do not come from the way that they were computed."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def with_derivative_of(formula: Callable[..., Any], value: Any, *args: Any) -> Any:
    """`value`, which equals `formula(*args)`. The formula is traced only under differentiation."""
    return value


@with_derivative_of.defjvp
def _by_the_formula(formula: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    return with_derivative_of(formula, *primals), jax.jvp(formula, primals[1:], tangents[1:])[1]


def nan_if(ruined: Array, value: Array) -> Array:
    """What depends on a ruined entry has NaN derivatives too, and nothing else has."""
    if has_jax(ruined, value):
        return _nan_if(ruined, value)
    return np.where(ruined, np.nan, value) if ruined.any() else value


@jax.custom_jvp
def _nan_if(ruined: Array, value: Array) -> Array:
    return jnp.where(ruined, jnp.nan, value)


@_nan_if.defjvp
def _spoil(primals: Any, tangents: Any) -> tuple[Array, Array]:
    ruined, result = primals[0], _nan_if(*primals)
    # A product with NaN would also spoil the cotangent 0 of an entry that nobody uses. Of JAX's
    # linear operations, only this one leaves its transpose to us.
    return result, jax.lax.custom_linear_solve(
        lambda v: v,
        jnp.broadcast_to(tangents[1], result.shape),
        solve=lambda _, v: jnp.where(ruined, jnp.nan, v),
        transpose_solve=lambda _, v: jnp.where(ruined & (v != 0), jnp.nan, v),
    )
