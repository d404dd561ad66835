"""Control flow for code that runs in NumPy or in JAX, as its arguments are."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax, stacked


class NeedsCompiling(Exception):
    """A kernel that runs in NumPy has come to a route that only its compiled form has."""


def require(condition: Array) -> None:
    if not condition:
        raise NeedsCompiling


def attempted(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` for NumPy arrays, made to return None where `require` fails."""

    def run(*args: Any, **options: Any) -> Any:
        with contextlib.suppress(NeedsCompiling), np.errstate(all="ignore"):
            return f(*args, **options)

    return run


def cond(test: Array, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if isinstance(test, np.bool_):
        return if_true() if test else if_false()
    return jax.lax.cond(test, if_true, if_false)


def while_loop(goes_on: Callable[[Any], Array], step: Callable[[Any], Any], state: Any) -> Any:
    if has_jax(state):
        return jax.lax.while_loop(goes_on, step, state)
    while goes_on(state):
        state = step(state)
    return state


def fori_loop(count: int, step: Callable[[Any], Any], state: Any) -> Any:
    if has_jax(state):
        return jax.lax.fori_loop(0, count, lambda _, s: step(s), state)
    for _ in range(count):
        state = step(state)
    return state


def scan(step: Callable[[Any, tuple], tuple[Any, Any]], state: Any, items: tuple) -> Any:
    """The results of the steps, stacked. An array of `items` may be None."""
    if has_jax(state, items):
        return jax.lax.scan(step, state, items)[1]
    results = []
    for i in range(len(items[0])):
        state, result = step(state, tuple(a if a is None else a[i] for a in items))
        results.append(result)
    return stacked(results)
