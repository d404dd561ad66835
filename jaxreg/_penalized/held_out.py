"""Held-out error along a grid of penalties, a few targets at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, namespace, standard_error, take
from jaxreg._core.backend.batches import batch_size, map_in_batches, only_if, sum_in_batches
from jaxreg._core.guard.gaps import columns_have_gap, fits_closely, is_close
from jaxreg._core.problem import Problem
from jaxreg._core.products import Factored
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Orthogonal, deflated, orthogonalise
from jaxreg._core.status import Status
from jaxreg._penalized.l2.leave_one_out import left_out_errors, room_of_rows
from jaxreg._penalized.l2.spectrum import Spectrum, over_spectra
from jaxreg._penalized.model import Model
from jaxreg._penalized.row_steps import minimise
from jaxreg._penalized.solvers import solve_path


class Errors(NamedTuple):
    """By penalty, and then by target if each has its own. A ruined fit has error inf."""

    mean: Array
    se: Array  # over the held-out rows, where they are known
    by_row: Array  # what each adds to the mean; None if each target has its own
    unconverged: Array


# From one target's training and held-out problems: by penalty, what each held-out row (or all of
# them as one) adds to the mean error at unit scale, and whether the fit ran out of steps.
_Scorer = Callable[[Problem, Problem], tuple[Array, Array]]


def held_out_errors(
    model: Model, train: Problem, test: Problem, lams: Array, per_target: bool
) -> Errors:
    xp, rows, d = namespace(lams), test.products, len(train.x_scale)
    shares = rows.root**2 / test.weight if isinstance(rows, Factored) else xp.ones(1, lams.dtype)

    def by_solver(train: Problem, test: Problem) -> tuple[Array, Array]:
        found = solve_path(model, train, lams, d, only_to_score=True)
        errors = _squared_errors(test, found.w) / test.weight
        unconverged = found.status == Status.NOT_CONVERGED
        return xp.where(found.ruined[:, None], xp.inf, errors), unconverged

    def by_spectrum(s: Spectrum) -> Errors:
        s = s.with_basis()

        def errors(train: Problem, test: Problem) -> tuple[Array, Array]:
            squares = test.products.squared_errors(s.coordinates(train.products))
            return squares / test.weight, xp.zeros(len(lams), bool)

        rotated = test._replace(products=rows.in_basis(s.basis))
        return _over_targets(
            errors, train, rotated, shares, len(lams) * max(len(s.rho), len(shares)), per_target
        )

    def by_rows(system: Orthogonal) -> Callable[[Problem, Array], Array]:
        return lambda test, w: test.products.squared_errors(w) / test.weight

    if model.kind != "ridge":
        entries = len(lams) * max(d, len(shares))
        return _over_targets(by_solver, train, test, shares, entries, per_target)

    def again(_: Errors) -> Errors:
        held_out = test
        if not isinstance(rows, Factored):
            held_out = test._replace(products=test.rows().compressed(), source=None)
        return _on_rows(model, train, held_out, lams, by_rows, shares, per_target)

    return _unless_enough(train, again, _over_spectra(model, train, lams, by_spectrum))


def _squared_errors(test: Problem, w: Array) -> Array:
    errors = test.products.squared_errors(w)
    if test.source is None or isinstance(test.products, Factored):
        return errors
    is_lost = is_close(w, errors[:, 0] / test.products.yy, limits(w).fits).any()
    return only_if(is_lost, lambda _: test.rows().squared_errors(w), errors)


def needs_rows(train: Problem) -> Array:
    """To score ridge. Wide data is scored from its rows as it is."""
    if train.source is None or isinstance(train.products, Factored):
        return False
    train, limit = jax.lax.stop_gradient(train), limits(train.x_scale)
    return ~columns_have_gap(train, limit.scores) | fits_closely(train.products, limit.fits)


def _unless_enough(train: Problem, again: Callable[[Errors], Errors], errors: Errors) -> Errors:
    if train.source is None or isinstance(train.products, Factored):
        return errors
    return only_if(needs_rows(train) | (errors.mean == jnp.inf).any(), again, errors)


def leave_one_out_errors(
    model: Model, whole: Problem, own: Problem, lams: Array, per_target: bool, fit_intercept: bool
) -> Errors:
    """For ridge, from the `own` rows."""
    rows = own.products
    shares = (rows.root > 0) / own.count
    constant = (
        None
        if isinstance(whole.products, Factored)
        else fit_intercept * rows.root / own.weight**0.5
    )

    def by_spectrum(s: Spectrum) -> Errors:
        squared_errors = left_out_errors(rows, s, constant)

        def errors(_: Problem, own: Problem) -> tuple[Array, Array]:
            return shares * squared_errors(own.products.y), namespace(lams).zeros(len(lams), bool)

        return _over_targets(errors, whole, own, shares, len(lams) * len(shares), per_target)

    def by_rows(system: Orthogonal) -> Callable[[Problem, Array], Array]:
        room = room_of_rows(rows, system, constant)
        weights = jnp.where(rows.root > 0, shares / (room * rows.root) ** 2, 0)
        return lambda own, w: weights * own.products.squared_errors(w)

    def again(first: Errors) -> Errors:
        new = _on_rows(model, whole, own, lams, by_rows, shares, per_target)
        # Where the fit is merely close, the first errors have dealt with leverages near 1.
        is_usable = columns_have_gap(whole, limits(lams).scores)
        stands = is_usable & (new.mean == jnp.inf).reshape(len(lams), -1).any(1)
        return jax.tree.map(lambda a, b: jnp.where(stands, a.T, b.T).T, first, new)

    return _unless_enough(whole, again, _over_spectra(model, whole, lams, by_spectrum))


def _on_rows(
    model: Model,
    train: Problem,
    test: Problem,
    lams: Array,
    scorer_for: Callable[[Orthogonal], Callable[[Problem, Array], Array]],
    shares: Array,
    per_target: bool,
) -> Errors:
    """Ridge's errors, from a factorisation of the rows at each penalty."""
    rows, penalty = deflated(train.rows().compressed()), model.penalty(train.first_target())
    train = train._replace(source=rows)

    def at(lam: Array) -> Errors:
        q = penalty.at(train.products, lam)
        assert q.l2 is not None
        l2, zeros = q.l2, 0 * q.l2
        system = orthogonalise(rows.with_noise_on(l2 == 0), l2, q.kept & (q.design.squares > 0))
        score = scorer_for(system)

        def errors(fitted: Problem, held_out: Problem) -> tuple[Array, Array]:
            fit = minimise(fitted.rows(), system, l2, zeros, zeros)
            return jnp.where(fit.ruined, jnp.inf, score(held_out, fit.w))[None], jnp.zeros(1, bool)

        entries = max(len(rows.Z), len(shares))
        return take(_over_targets(errors, train, test, shares, entries, per_target), 0)

    return jax.lax.map(at, lams)


def _over_spectra(
    model: Model, train: Problem, lams: Array, evaluate: Callable[[Spectrum], Errors]
) -> Errors:
    errors, ruined = over_spectra(
        train.products, model.penalty(train.first_target()), lams, evaluate
    )
    mean, by_row = jax.tree.map(
        lambda a: namespace(a).where(ruined, jnp.inf, a.T).T, (errors.mean, errors.by_row)
    )
    return errors._replace(mean=mean, by_row=by_row)


def _over_targets(
    scorer: _Scorer, train: Problem, test: Problem, shares: Array, entries: int, per_target: bool
) -> Errors:
    """Pooled errors are means over the targets, leaving out any that holds NaN."""

    def one(targets: Any) -> tuple[Array, Array]:
        fitted, held_out = train.with_targets(targets[0]), test.with_targets(targets[1])
        by_row, unconverged = scorer(fitted, held_out)
        return by_row * fitted.y_scale**2, unconverged

    def summary(by_row: Array, unconverged: Array) -> Errors:
        mean = by_row.sum(1)
        se = standard_error(by_row, shares)
        return Errors(
            namespace(mean).fmin(mean, jnp.inf),
            se,
            by_row,
            unconverged > 0,
        )

    targets, size = (train.targets, test.targets), batch_size(entries)
    if not train.y_scale.ndim:
        return summary(*one(targets))
    if per_target:
        each = map_in_batches(lambda t: summary(*one(t))._replace(by_row=None), targets, size)
        return jax.tree.map(jnp.transpose, each)
    is_sound = jnp.isfinite(train.y_scale + test.products.yy)
    by_row, unconverged = sum_in_batches(one, targets, is_sound, size)
    return summary(by_row / is_sound.sum(), unconverged)
