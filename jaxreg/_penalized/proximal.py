"""Soft-thresholding, and the one loop behind ISTA and FISTA."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, either, has_jax, namespace, numpy_or_jit
from jaxreg._core.inputs import checks
from jaxreg._core.modes import Mode

STEPS_PER_CHECK = 10


def soft_threshold(v: Any, t: Any) -> Array:
    """sign(v) max(|v| − t, 0), entry by entry: the w that minimises ½ (w − v)² + t |w|.

    A negative `t` is refused, or gives NaN if it is a JAX array.

    Examples:
        >>> soft_threshold([-3, 0.5, 2], 1)
        array([-2.,  0.,  1.])
    """
    v, t = checks.real_array("v", v), checks.real_array("t", t)
    if any(a != b and 1 not in (a, b) for a, b in zip(v.shape[::-1], t.shape[::-1], strict=False)):
        raise ValueError(f"t has shape {t.shape}, and v {v.shape}. Pass shapes that broadcast.")
    if not has_jax(t) and not (t >= 0).all():
        raise ValueError("t is negative or NaN. Pass thresholds of at least 0.")
    return _shrink_or_nan(*Mode.of((v,), t).cast((v, t)))


@numpy_or_jit
def _shrink_or_nan(v: Array, t: Array) -> Array:
    return shrink(v, namespace(v, t).where(t >= 0, t, float("nan")))


def shrink(v: Array, t: Array) -> Array:
    xp = namespace(v, t)
    return v - xp.minimum(xp.maximum(v, -t), t)


class _State(NamedTuple):
    w: Array
    memory: Any
    ahead: Array  # the extrapolated point that the next step starts from
    momentum: Array
    n_iter: Array


def proximal_loop(
    step: Callable[[Array, Any], tuple[Array, Any]],
    unfinished: Callable[[Array, Any], Array],
    w: Array,
    memory: Any,
    max_iter: Array,
    accelerate: bool,
) -> tuple[Array, Any, Array]:
    """Repeat `step`, a gradient step and a prox, which may keep a memory of its own.

    Return the last point, the memory and the number of steps.
    """

    def advance(_: Array, s: _State) -> _State:
        has_steps = s.n_iter < max_iter
        w, memory = either(has_steps, step(s.ahead, s.memory), s[:2])
        if not accelerate:
            return _State(w, memory, w, s.momentum, s.n_iter + has_steps)
        went_uphill = ((s.ahead - w) * (w - s.w)).sum() > 0
        t = jnp.where(went_uphill, 1, s.momentum)
        t_next = (1 + jnp.sqrt(1 + 4 * t**2)) / 2
        return _State(w, memory, w + (t - 1) / t_next * (w - s.w), t_next, s.n_iter + has_steps)

    end = jax.lax.while_loop(
        lambda s: (s.n_iter < max_iter) & unfinished(s.w, s.memory),
        lambda s: jax.lax.fori_loop(0, STEPS_PER_CHECK, advance, s),
        _State(w, memory, w, jnp.ones((), w.dtype), jnp.int32(0)),
    )
    return end.w, end.memory, end.n_iter
