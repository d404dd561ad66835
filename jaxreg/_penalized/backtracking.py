"""Proximal gradient steps on any smooth loss, with their length found by backtracking."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, dot
from jaxreg._penalized.progress import Progress
from jaxreg._penalized.proximal import proximal_loop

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
    moved: Array  # NaN if no length would do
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

    def attempt(start: Point, length: Array, clear: Array) -> tuple[Step, Array]:
        """Also whether the curvature is at most 1 / length.

        Near the minimum only the gradients have the digits to show it.
        """
        end = point(prox(start.w - length * start.gradient, length))
        change = end.w - start.w
        bound, rise = (
            dot(change, change) / length,
            end.loss - start.loss - dot(start.gradient, change),
        )
        by_loss = rise <= bound / 2 + limits.eps**0.5 * abs(start.loss)
        by_gradient = dot(end.gradient - start.gradient, change) <= bound
        is_finite = end.is_finite & (bound < jnp.inf)
        return Step(end, length, norm(change), clear * is_finite), is_finite & by_loss & by_gradient

    def step(ahead: Array, last: Step) -> Step:
        start = last.end
        if accelerate:  # momentum may leave the domain of the loss
            further = point(ahead)
            start = jax.tree.map(lambda a, b: jnp.where(further.is_finite, a, b), further, start)

        def goes_on(state: tuple[Step, Array]) -> Array:
            return ~state[1] & (state[0].length > limits.tiny) & ~jnp.isnan(last.moved)

        length = 2 * jnp.minimum(last.length * _GROWTH, limits.max / 4)
        tried, found = jax.lax.while_loop(
            goes_on,
            lambda state: attempt(start, state[0].length / 2, state[0].clear),
            (last._replace(length=length, clear=last.clear + 1), jnp.bool_(False)),
        )
        found &= norm(tried.end.w) < limits.max**0.45  # or else there is no minimum
        return tried._replace(moved=jnp.where(found, tried.moved, jnp.nan))

    def watched_step(ahead: Array, memory: tuple[Step, Progress]) -> tuple[Array, Any]:
        (last, progress), s = memory, step(ahead, memory[0])
        reach = jnp.sqrt(s.length) * jnp.sqrt(abs(s.end.loss))
        return s.end.w, (s, progress.after(last.end.w, s.end.w, tol, reach))

    def has_converged(s: Step, progress: Progress) -> Array:
        """Steps also come to rest at the edge of the domain."""
        return progress.is_settled & (s.clear >= _CLEAR_STEPS) & ~jnp.isnan(s.moved)

    # Too long on purpose, in any units, as a short step would look like convergence.
    first = point(w0)
    length = (norm(w0) + 2 * abs(first.loss) / norm(first.gradient)) / norm(first.gradient)
    length = jnp.where((length > 0) & (length < jnp.inf), length, 1)
    moved = jnp.where(first.is_finite, jnp.inf, jnp.nan).astype(w0.dtype)
    _, (last, progress), n_iter = proximal_loop(
        watched_step,
        lambda _, memory: ~(has_converged(*memory) | jnp.isnan(memory[0].moved)),
        w0,
        (Step(first, length, moved, jnp.int32(_CLEAR_STEPS)), Progress.start(w0)),
        max_iter,
        accelerate,
    )
    return last, n_iter, has_converged(last, progress)
