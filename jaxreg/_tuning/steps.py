"""The loop that runs an optax optimiser on separate losses, and the default optimiser."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array

_FIRST_STEP, _LONGEST_STEP, _GROWTH = 0.3, 2.0, 1.5
_FURTHEST = 30.0  # from the start, in log lam
_CALM_STEPS = 4


class _Rprop:
    """A step grows while its slope keeps its sign, and halves when that turns.

    Kinks and the scale of the loss do not matter to it. `optax.rprop` takes each step a call late.
    """

    def init(self, params: Array) -> tuple[Array, Array]:
        return jnp.full_like(params, _FIRST_STEP), jnp.zeros_like(params)

    def update(self, slopes: Array, state: Any, params: Any, **_: Any) -> tuple[Array, Any]:
        (length, before), signs = state, jnp.sign(slopes)
        length *= jnp.where(signs * before < 0, 0.5, jnp.where(signs * before > 0, _GROWTH, 1))
        length = jnp.minimum(length, _LONGEST_STEP)
        return -signs * length, (length, jnp.where(signs * before < 0, 0, signs))


RPROP = _Rprop()


class Descent(NamedTuple):
    best: Array  # the parameters of least loss
    least: Array
    first: Array  # the first loss that was not NaN, as is the next the latest
    latest: Array
    calm: Array  # the steps in a row that hardly changed it
    params: Array  # by step, as is the next
    losses: Array
    count: Array  # of points tried

    @classmethod
    def empty(cls, zeros: Array, max_steps: int) -> "Descent":
        params = jnp.full((max_steps + 1, *zeros.shape), jnp.nan, zeros.dtype)
        none, calm = params[0, :, 0], jnp.zeros(len(zeros), jnp.int32)
        return cls(zeros, none, none, none, calm, params, params[..., 0], jnp.int32(0))

    @property
    def is_settled(self) -> Array:
        return self.calm >= _CALM_STEPS

    def after(self, params: Array, losses: Array, rtol: Array, variance: Array) -> "Descent":
        failed, is_first = jnp.isnan(losses), jnp.isnan(self.first)
        # Predictions are rounded at the size of y, and cross-products in float64 at its square.
        noise = 8 * jnp.finfo(losses.dtype).eps * self.least**0.5 * variance**0.5 + 1e-14 * variance
        is_calm = abs(losses - self.latest) <= rtol * self.least + noise
        return Descent(
            jnp.where(((losses < self.least) | is_first)[:, None], params, self.best),
            jnp.fmin(losses, self.least),
            jnp.where(is_first, losses, self.first),
            jnp.where(failed, self.latest, losses),
            jnp.where(failed, self.calm + is_first, (self.calm + 1) * is_calm),
            self.params.at[self.count].set(params),
            self.losses.at[self.count].set(losses),
            self.count + 1,
        )


def descend(
    evaluate: Callable[[Array, Any], tuple[Array, Any]],
    zeros: Array,
    memory: Any,
    optimizer: Any,
    max_steps: int,
    rtol: Array,
    variance: Array,
) -> tuple[Descent, Any]:
    """Each row of the parameters has its own loss, which is NaN where it cannot be had.

    `evaluate(params, memory)` gives the losses, and a memory for the next call, or at the end for
    the caller. `variance` is that of the target behind each loss.
    """
    if optimizer is not RPROP:
        import optax  # late, as it is a quarter of the time of importing jaxreg

        optimizer = optax.with_extra_args_support(optimizer)

    def step(state: tuple) -> tuple:
        run, params, memory, optimizer_state = state

        def objective(params: Array) -> tuple[Array, Any]:
            """Over the first losses, so that their units do not matter to the optimiser."""
            losses, new_memory = evaluate(params, memory)
            first = jax.lax.stop_gradient(jnp.where(jnp.isnan(run.first), losses, run.first))
            shares = losses / jnp.where(first > 0, first, 1)
            return jnp.where(jnp.isnan(first), 0, shares).sum(), (losses, new_memory)

        (value, (losses, kept)), slopes = jax.value_and_grad(objective, has_aux=True)(params)
        failed = (jnp.isnan(losses) | ~jnp.isfinite(slopes).all(1))[:, None]
        slopes = jnp.where(failed, 0, slopes)
        line = {"value": value, "grad": slopes, "value_fn": lambda p: objective(p)[0]}
        updates, optimizer_state = optimizer.update(slopes, optimizer_state, params, **line)
        ahead = (params + updates).clip(-_FURTHEST, _FURTHEST).astype(params.dtype)

        # From a failure, go back toward the best point, or with none yet to a larger penalty.
        seen = run.after(params, losses, rtol, variance)
        back = (params + seen.best) / 2 + _LONGEST_STEP * jnp.isnan(seen.least)[:, None]
        return seen, jnp.where(failed | jnp.isnan(ahead), back, ahead), kept, optimizer_state

    def goes_on(state: tuple) -> Array:
        return (state[0].count <= max_steps) & ~state[0].is_settled.all()

    start = Descent.empty(zeros, max_steps), zeros, memory, optimizer.init(zeros)
    return jax.lax.while_loop(goes_on, step, start)[::2]
