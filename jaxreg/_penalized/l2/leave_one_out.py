"""Ridge's error on each row when fitted without it: the residual over 1 − the leverage.

Each of the two is that of least squares, plus a sum over orthonormal directions Q of the share that
the penalty leaves unfitted. Kept apart, they hold their digits where the leverage is nearly 1.
"""

from collections.abc import Callable

import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot, largest, namespace, rounding, with_entries
from jaxreg._core.products import Factored
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Orthogonal
from jaxreg._penalized.l2.spectrum import Spectrum


def left_out_errors(
    rows: Factored, s: Spectrum, constant: Array | None
) -> Callable[[Array], Array]:
    """From a target to its squared errors by penalty and row, with inf where rounding decides.

    `constant` is the intercept's direction. It is None for wide data, whose Q spans all the rows.
    """
    xp, delta = namespace(rows), rounding(s.rho)
    free_residual: Callable[[Array], Array]
    if constant is None:
        Q, free_room, free_residual, noise = (
            s.projection,
            xp.zeros_like(rows.root),
            xp.zeros_like,
            0,
        )
    else:
        inverse_fitted = xp.where(1 - s.rho > delta, 1 / (1 - s.rho), 0)
        Q = dot(rows.Z, s.basis) * inverse_fitted**0.5
        free_room, free_residual = _least_squares(xp.column_stack([Q, constant]))
        noise = 8 * (delta + xp.finfo(Q.dtype).eps * dot(s.growth, inverse_fitted))

    response = s.ratios[:, None] / s.diagonals
    unfitted = response * s.rho
    room = free_room + dot(unfitted, (Q * Q).T)
    is_lost = (free_room == 0) & (room <= 8 * delta * dot(response, (Q * Q).T))
    is_lost |= (free_room > 0) & (free_room < noise**2) & (room < noise)

    def squared_errors(y: Array) -> Array:
        residual = free_residual(y) + dot(unfitted * dot(y, Q), Q.T)
        errors = xp.where(is_lost, xp.inf, (residual / room / rows.root) ** 2)
        return xp.where(rows.root > 0, errors, 0)

    return squared_errors


def room_of_rows(rows: Factored, system: Orthogonal, constant: Array) -> Array:
    """1 − the leverages at one penalty, or NaN where that cancels."""
    room = 1 - (dot(rows.Z, system.inverse) ** 2).sum(1) - constant**2
    error = jnp.finfo(room.dtype).eps * (8 + system.growth)
    return jnp.where(error < limits(room).error * room, room, jnp.nan)


def _least_squares(Q: Array) -> tuple[Array, Callable[[Array], Array]]:
    """1 − the leverage h of each row, and the function from a target to its residual r.

    Where h is near 1 both would cancel. But H = QQᵀ is a projection, so the other entries of that
    row of H have squares that sum to h (1 − h), and a product with r of −h r.
    """
    xp = namespace(Q)
    leverage, every = (Q * Q).sum(1), xp.arange(len(Q))
    high = largest(leverage, min(len(Q), Q.shape[1] * 9 // 8))  # all that can pass 8/9
    h, others = leverage[high], dot(Q[high], Q.T) * (high[:, None] != every)
    room = xp.where(h > 8 / 9, (others * others).sum(1) / h, 1 - h)
    is_free = room > rounding(Q) ** 2  # or else the row is fitted exactly

    def residual(y: Array) -> Array:
        r = y - dot(Q, dot(y, Q))
        return with_entries(r, high, is_free * xp.where(h > 8 / 9, -dot(others, r) / h, r[high]))

    return with_entries(1 - leverage, high, is_free * room), residual
