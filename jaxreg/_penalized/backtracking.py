"""Proximal gradient steps on any smooth loss, with their length found by backtracking."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, dot
from jaxreg._penalized.proximal import proximal_loop

_GROWTH = 1.1  # each step tries this much more than the last, as curvature falls as well as rises


class Point(NamedTuple):
    w: Array
    loss: Array
    gradient: Array
    length: Array  # of the step that led here
    moved: Array  # how far that step went; NaN if no length gave a finite loss

    @property
    def is_finite(self) -> Array:
        return jnp.isfinite(self.loss) & jnp.isfinite(self.gradient).all()


def minimise(
    loss: Callable[[Array], Array],
    prox: Callable[[Array, Array], Array],
    w0: Array,
    tol: Array,
    max_iter: Array,
    accelerate: bool,
) -> tuple[Point, Array, Array]:
    """The last point, the number of steps, and whether it converged."""
    limits, norm = jnp.finfo(w0.dtype), jnp.linalg.norm

    @jax.jit  # to trace the loss once
    def point(w: Array, length: Array, moved: Array) -> Point:
        value, gradient = jax.value_and_grad(loss)(w)
        return Point(w, value, gradient, length, moved)

    def attempt(start: Point, length: Array) -> Point:
        w = prox(start.w - length * start.gradient, length)
        return point(w, length, norm(w - start.w))

    def is_short_enough(start: Point, end: Point) -> Array:
        """Is the curvature at most 1 / length? Near the minimum only gradients keep the digits."""
        change, bound = end.w - start.w, end.moved**2 / end.length
        rise = end.loss - start.loss - dot(start.gradient, change)
        by_loss = rise <= bound / 2 + limits.eps**0.5 * abs(start.loss)
        by_gradient = dot(end.gradient - start.gradient, change) <= bound
        return end.is_finite & (bound < jnp.inf) & by_loss & by_gradient

    def step(ahead: Array, last: Point) -> tuple[Array, Point]:
        start = last
        if accelerate:  # momentum may leave the domain of the loss
            start = point(ahead, last.length, last.moved)
            start = jax.tree.map(lambda a, b: jnp.where(start.is_finite, a, b), start, last)

        def goes_on(state: tuple[Point, Array, Array]) -> Array:
            return ~state[1] & (state[2] > limits.tiny) & ~jnp.isnan(last.moved)

        def shorter(state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
            end = attempt(start, state[2])
            return end, is_short_enough(start, end), state[2] / 2

        length = jnp.minimum(last.length * jnp.where(last.moved > 0, _GROWTH, 1), limits.max / 2)
        end, found, _ = jax.lax.while_loop(goes_on, shorter, (last, jnp.bool_(False), length))
        end = end._replace(moved=jnp.where(found, end.moved, jnp.nan))
        return end.w, end

    def allowance(p: Point) -> Array:
        """The second term is a gradient's rounding error, for a minimum at 0."""
        noise = limits.eps * jnp.sqrt(p.length) * jnp.sqrt(abs(p.loss))
        return jnp.maximum(tol, 2 * limits.eps) * norm(p.w) + noise

    # Too long on purpose, in any units, as a short step would look like convergence.
    first = point(w0, tol, tol)
    slope = norm(first.gradient)
    length = (norm(w0) + 2 * abs(first.loss) / slope) / slope
    first = first._replace(
        length=jnp.where((length > 0) & (length < jnp.inf), length, 1),
        moved=jnp.where(first.is_finite, jnp.inf, jnp.nan).astype(w0.dtype),
    )
    _, end, n_iter = proximal_loop(
        step, lambda _, p: p.moved > allowance(p), w0, first, max_iter, accelerate
    )
    return end, n_iter, end.moved <= allowance(end)
