"""The loop that runs an optax optimiser on separate losses, and the default optimiser."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxreg._core.arrays import Array

_FIRST_STEP, _LONGEST_STEP, _GROWTH = 0.3, 2.0, 1.5
_FURTHEST = 30.0  # from the start, in log lam
_CALM_STEPS = 4


def _start_signs(params: Array) -> tuple[Array, Array]:
    return jnp.full_like(params, _FIRST_STEP), jnp.zeros_like(params)


def _follow_signs(slopes: Array, state: Any, params: Any = None) -> tuple[Array, Any]:
    (length, before), signs = state, jnp.sign(slopes)
    length *= jnp.where(signs * before < 0, 0.5, jnp.where(signs * before > 0, _GROWTH, 1))
    length = jnp.minimum(length, _LONGEST_STEP)
    return -signs * length, (length, jnp.where(signs * before < 0, 0, signs))


# Rprop: a step grows while its slope keeps its sign, and halves when that turns. Kinks and the
# scale of the loss do not matter to it. `optax.rprop` applies each step one call late.
RPROP = optax.GradientTransformation(_start_signs, _follow_signs)


class Descent(NamedTuple):
    best: Array  # the parameters of least loss
    least: Array
    params: Array  # by step, as is the next
    losses: Array
    count: Array  # of points tried
    calm: Array  # for each loss, the steps in a row that hardly changed it

    @property
    def is_settled(self) -> Array:
        return self.calm >= _CALM_STEPS


def descend(
    evaluate: Callable[[Array, Any], tuple[Array, Any]],
    zeros: Array,
    memory: Any,
    optimizer: Any,
    max_steps: int,
    rtol: Array,
) -> Descent:
    """Each row of the parameters has its own loss, which is NaN where it cannot be had.

    `evaluate(params, memory)` gives the losses, and a memory for the next call.
    """
    optimizer = optax.with_extra_args_support(optimizer)
    rtol = jnp.maximum(rtol, 4 * jnp.finfo(zeros.dtype).eps)

    def step(state: tuple) -> tuple:
        run, params, before, memory, optimizer_state = state

        def objective(params: Array) -> tuple[Array, Any]:
            """Over the first losses, so that their units do not matter to the optimiser."""
            losses, new_memory = evaluate(params, memory)
            first = jax.lax.stop_gradient(jnp.where(run.count == 0, losses, run.losses[0]))
            shares = losses / jnp.where(first > 0, first, 1)
            return jnp.where(jnp.isnan(first), 0, shares).sum(), (losses, new_memory)

        (value, (losses, memory_after)), slopes = jax.value_and_grad(objective, has_aux=True)(
            params
        )
        is_calm = ~(abs(losses - before) > rtol * run.least) & (run.count > 0)
        failed = jnp.isnan(losses) | ~jnp.isfinite(slopes).all(1)
        run = Descent(
            jnp.where((losses < run.least)[:, None], params, run.best),
            jnp.fmin(losses, run.least),
            run.params.at[run.count].set(params),
            run.losses.at[run.count].set(losses),
            run.count + 1,
            jnp.where(
                jnp.isnan(losses) & (run.least < jnp.inf), run.calm, (run.calm + 1) * is_calm
            ),
        )
        slopes = jnp.where(failed[:, None], 0, slopes)
        updates, optimizer_state = optimizer.update(
            slopes,
            optimizer_state,
            params,
            value=value,
            grad=slopes,
            value_fn=lambda p: objective(p)[0],
        )
        ahead = (params + updates).clip(-_FURTHEST, _FURTHEST).astype(params.dtype)
        params = jnp.where(failed[:, None] | jnp.isnan(ahead), (params + run.best) / 2, ahead)
        return (
            run,
            params,
            jnp.where(jnp.isnan(losses), before, losses),
            memory_after,
            optimizer_state,
        )

    def goes_on(state: tuple) -> Array:
        return (state[0].count <= max_steps) & ~state[0].is_settled.all()

    unknown = jnp.full((max_steps + 1, *zeros.shape), jnp.nan, zeros.dtype)
    infinite, calm = zeros[:, 0] + jnp.inf, jnp.zeros(len(zeros), jnp.int32)
    run = Descent(zeros, infinite, unknown, unknown[..., 0], jnp.int32(0), calm)
    return jax.lax.while_loop(goes_on, step, (run, zeros, infinite, memory, optimizer.init(zeros)))[
        0
    ]
