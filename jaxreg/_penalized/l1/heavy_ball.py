"""Polyak's momentum, which on a well-conditioned problem takes half the steps of FISTA.

With an l1 penalty it carries no guarantee, so it only offers FISTA or pivoting a start.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._penalized.proximal import STEPS_PER_CHECK
from jaxreg._penalized.quadratic import Quadratic

_MOST_STEPS = 300
_FURTHEST = 100  # no coefficient of a well-conditioned problem comes near


def rough_start(q: Quadratic, steps: int) -> Array:
    """In NumPy, a few steps that settle most signs. Row sums bound the eigenvalues."""
    G, momentum = q.design.matrix, 0.35
    length = 2.5 / np.maximum(abs(G).sum(0), 1)
    ahead, shift, high = G * -length, length * q.design.xy, length * q.l1 / 2
    np.einsum("ii->i", ahead)[:] += 1 + momentum
    low, divisor = -high, None if q.l2 is None else 1 + length * q.l2
    w = before = np.zeros(q.l1.shape)
    for _ in range(steps):  # the steps of `roll`, with all that is constant taken out of the loop
        w, before = w.dot(ahead) + shift - momentum * before, w
        w -= np.minimum(np.maximum(w, low), high)
        w = w if divisor is None else w / divisor
    return w * (abs(w) > 1e-9)  # so that rounding error brings no column in


def roll(q: Quadratic, w: Array, least: Array, largest: Array, steps: Array) -> tuple[Array, Array]:
    """The point and the steps taken, given estimates of the extreme eigenvalues of ZᵀZ."""
    low, high = jnp.sqrt(least), jnp.sqrt(largest)
    length, momentum = 4 / (high + low) ** 2, ((high - low) / (high + low)) ** 2

    def step(_: Array, points: tuple[Array, Array]) -> tuple[Array, Array]:
        w, before = points
        return q.prox(w + length * q.design.correlations(w) + momentum * (w - before), length), w

    def excess(w: Array) -> Array:
        # Rounding error grows with w, and must not hide a point that has run away.
        return jnp.where(abs(w).max() < _FURTHEST, q.excess(w, q.correlations(w)).max(), jnp.nan)

    def next_steps(state: tuple) -> tuple:
        points = jax.lax.fori_loop(0, STEPS_PER_CHECK, step, state[0], unroll=2)
        return points, excess(points[0]), state[2] + STEPS_PER_CHECK

    def goes_on(state: tuple) -> Array:
        return (state[1] > 0) & (state[2] + STEPS_PER_CHECK <= jnp.minimum(steps, _MOST_STEPS))

    first = excess(w)
    (end, _), last, n_iter = jax.lax.while_loop(goes_on, next_steps, ((w, w), first, jnp.int32(0)))
    return jnp.where(last < first, end, w), n_iter
