"""Ridge's leave-one-out loss at one penalty, with derivatives."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxreg._core.backend.arrays import Array, column_squares, diagonal_of, dot
from jaxreg._core.backend.batches import batch_size, map_batched, only_if
from jaxreg._core.backend.derivatives import nan_if, with_derivative_of
from jaxreg._core.guard.gaps import exceeds
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.rows.limits import limits
from jaxreg._core.status import Status, flag, worst
from jaxreg._core.sweep import cholesky
from jaxreg._penalized.held_out import leave_one_out_errors, needs_rows
from jaxreg._penalized.model import Model
from jaxreg._penalized.quadratic import Quadratic
from jaxreg._penalized.systems.dual import Dual
from jaxreg._penalized.systems.linear import Primal, factorise

_AGREEMENT = 1e-2


def left_out_loss(
    problems: Problems, model: Model, lam: Array, fit_intercept: bool
) -> tuple[Array, Array]:
    """The loss and the status of each target."""
    whole, own = problems.whole, problems.test or problems.whole

    @jax.checkpoint
    def one(targets: Any, factor: Array | None, lam: Array) -> tuple[Array, Array]:
        fitted, rows = whole.with_targets(targets[0]), own.with_targets(targets[1])
        return _loss(fitted, rows, dataclasses.replace(model, factor=factor), lam, fit_intercept)

    if not whole.y_scale.ndim:
        return _loss(whole, own, model, lam, fit_intercept)
    targets = whole.targets, own.targets
    own_factors, own_lams = jax.tree.map(lambda f: f.ndim == 2, model.factor), lam.ndim > 0
    by_target = jax.tree.map(lambda _: True, targets), own_factors, own_lams
    # Targets that share their penalty share their leverages.
    size = batch_size(own.products.Z.size) if own_factors or own_lams else len(whole.y_scale)
    return map_batched(one, by_target, (targets, model.factor, lam), size, None)


def _loss(
    whole: Problem, own: Problem, model: Model, lam: Array, fit_intercept: bool
) -> tuple[Array, Array]:
    q = model.penalty(whole).at(whole.products, lam)
    system = factorise(q, q.kept)
    residual, room = _residual_and_room(system, own, q, whole.source is not None, fit_intercept)
    root = own.products.root
    room = jnp.where(root > 0, room, 1)
    errors = jnp.where(root > 0, residual / room / jnp.where(root > 0, root, 1), 0)
    plain = (errors**2).sum() / own.count * own.y_scale**2

    def carefully(_: Array) -> Array:
        fixed = jax.lax.stop_gradient((model, whole, own, lam[None]))
        return leave_one_out_errors(*fixed, per_target=False, fit_intercept=fit_intercept).mean[0]

    # A leverage near 1 cancels digits, which the slower route of `ridge_cv` keeps.
    is_delicate = system.ruined | needs_rows(whole)
    is_delicate |= ~(room.min() > jnp.finfo(room.dtype).eps ** 0.25)
    loss = only_if(is_delicate, carefully, jax.lax.stop_gradient(plain))
    cancels = system.has_no_derivative if isinstance(system, Dual) else False
    plain = nan_if(cancels | ~(abs(plain - loss) <= _AGREEMENT * loss), plain)
    cause = worst(whole.status(), model.status(lam))
    status = jnp.where(cause > 0, cause, flag(Status.UNDECIDED_ROW, ~(loss < jnp.inf)))
    return with_derivative_of(jnp.positive, loss, plain), status


def _residual_and_room(
    system: Primal | Dual, own: Problem, q: Quadratic, may_be_ill: bool, fit_intercept: bool
) -> tuple[Array, Array]:
    """Left out, a row's error is its residual over its room, which is 1 − its leverage."""
    rows = own.products
    l2 = q.l2
    assert l2 is not None
    if isinstance(system, Dual):
        unfitted = system.unfitted()
        return dot(unfitted, rows.y), diagonal_of(unfitted)
    Q = solve_triangular(system.root, (rows.Z * system.solved).T, lower=True)

    def orthonormal(_: Array) -> Array:
        """Factorising again in the first factor's basis squares no condition number."""
        T = solve_triangular(jax.lax.stop_gradient(system.root), jnp.diag(solved), lower=True)
        A = dot(T, rows.Z.T)
        root = cholesky(dot(A, A.T) + dot(T * l2, T.T) + jnp.diag(1 - solved))
        return solve_triangular(root, A, lower=True)

    if may_be_ill:
        solved = system.solved.astype(Q.dtype)
        H = jax.lax.stop_gradient(system.products.xx + jnp.diag(l2))
        Q = only_if(~exceeds(H, system.solved, limits(H).fits), orthonormal, Q)
    leverage = column_squares(Q) + fit_intercept * rows.root**2 / own.weight
    return rows.y - dot(dot(Q, rows.y), Q), 1 - leverage
