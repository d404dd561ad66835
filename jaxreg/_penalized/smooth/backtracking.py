"""Proximal gradient steps on any smooth loss, with their length found by backtracking."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot, either
from jaxreg._penalized.proximal import proximal_loop
from jaxreg._penalized.smooth.progress import Progress

_GROWTH = 1.1  # each step tries this much more than the last, as curvature falls as well as rises
_CLEAR_STEPS = 9  # in which the length more than doubles


class Point(NamedTuple):
    w: Array
    loss: Array
    gradient: Array

    @property
    def is_finite(self) -> Array:
        return jnp.isfinite(self.loss + dot(self.w, self.w)) & jnp.isfinite(self.gradient).all()


class Step(NamedTuple):
    end: Point
    length: Array
    failed: Array
    clear: Array  # steps since a loss that was not finite cut one short


def minimise(
    loss: Callable[[Array], Array],
    prox: Callable[[Array, Array], Array],
    w0: Array,
    tol: Array,
    max_iter: Array,
    accelerate: bool,
) -> tuple[Step, Array, Array]:
    """The last step, the number of steps, and whether it converged."""
    limits, norm = jnp.finfo(w0.dtype), jnp.linalg.norm

    @jax.jit  # to differentiate the loss once
    def point(w: Array) -> Point:
        value, gradient = jax.value_and_grad(loss)(w)
        return Point(w, value, gradient)

    def attempt(start: Point, length: Array, clear: Array) -> Step:
        """It fails unless the curvature is at most 1 / length.

        Near the minimum only the gradients have the digits to show it.
        """
        end = point(prox(start.w - length * start.gradient, length))
        change = end.w - start.w
        bound = dot(change, change) / length
        rise = end.loss - start.loss - dot(start.gradient, change)
        by_loss = rise <= bound / 2 + limits.eps**0.5 * abs(start.loss)
        by_gradient = dot(end.gradient - start.gradient, change) <= bound
        is_finite = end.is_finite & (bound < jnp.inf)
        return Step(end, length, ~(is_finite & by_loss & by_gradient), clear * is_finite)

    def step(ahead: Array, last: Step) -> Step:
        start = last.end
        if accelerate:  # momentum may leave the domain of the loss
            further = point(ahead)
            start = either(further.is_finite, further, start)

        length = 2 * jnp.minimum(last.length * _GROWTH, limits.max / 4)
        tried = jax.lax.while_loop(
            lambda s: s.failed & (s.length > limits.tiny) & ~last.failed,
            lambda s: attempt(start, s.length / 2, s.clear),
            Step(last.end, length, jnp.bool_(True), last.clear + 1),
        )
        has_no_minimum = ~(norm(tried.end.w) < limits.max**0.45)
        return tried._replace(failed=tried.failed | has_no_minimum)

    def watched_step(ahead: Array, memory: tuple[Step, Progress]) -> tuple[Array, Any]:
        (last, progress), s = memory, step(ahead, memory[0])
        reach = jnp.sqrt(s.length) * jnp.sqrt(abs(s.end.loss))
        return s.end.w, (s, progress.after(last.end.w, s.end.w, tol, reach))

    def has_converged(s: Step, progress: Progress) -> Array:
        """Steps also come to rest at the edge of the domain."""
        return progress.is_settled & (s.clear >= _CLEAR_STEPS) & ~s.failed

    # Too long on purpose, in any units, as a short step would look like convergence.
    first = point(w0)
    length = (norm(w0) + 2 * abs(first.loss) / norm(first.gradient)) / norm(first.gradient)
    length = jnp.where((length > 0) & (length < jnp.inf), length, 1)
    _, (last, progress), n_iter = proximal_loop(
        watched_step,
        lambda _, memory: ~(has_converged(*memory) | memory[0].failed),
        w0,
        (Step(first, length, ~first.is_finite, jnp.int32(_CLEAR_STEPS)), Progress.start(w0)),
        max_iter,
        accelerate,
    )
    return last, n_iter, has_converged(last, progress)
