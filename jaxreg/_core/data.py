"""A call's data, checked, with its mode, and its reduction to problems."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax, numpy_or_jit, stacked, take
from jaxreg._core.guard.of_moments import without_rows
from jaxreg._core.guard.on_host import IsFaint, Purpose, with_triangles_if_needed
from jaxreg._core.inputs import checks
from jaxreg._core.inputs.folds import Folds
from jaxreg._core.modes import Mode
from jaxreg._core.moments import Moments, Rows, moments
from jaxreg._core.problem import (
    Problem,
    Problems,
    factored_held_out,
    factored_problem,
    make_held_out,
    make_problem,
    split_moments,
)
from jaxreg._core.products import Factored
from jaxreg._core.rows.source import Centres, Source
from jaxreg._core.unscaled import unscaled_problem


class Data(NamedTuple):
    rows: Any  # `Rows`, or else `Moments`, as the next two then may be
    validation: Any
    folds: Any  # `Folds`, or the moments of each, stacked
    origin: list[Array] | None  # already taken from X and y, to keep digits in float32
    names: checks.Names
    mode: Mode
    fit_intercept: bool
    fewest_rows: int  # in any training part, not counting rows known to have no weight
    is_wide: bool  # so that its problems keep their rows

    @property
    def fold_count(self) -> int:
        """A validation set counts as one."""
        if self.folds is None:
            return int(self.validation is not None)
        return len(self.folds.weight if isinstance(self.folds, Moments) else self.folds.test)

    def run(self, kernel: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        return self.finished(self.mode.call(kernel, *args, **options))

    def finished(self, result: Any) -> Any:
        """Names stay out of the kernel, so that new ones compile nothing."""
        result = self.mode.checked(result)
        return result if self.names is None else dataclasses.replace(result, columns=self.names)

    def problems(
        self, purpose: Purpose, keep_validation_rows: bool = False, is_faint: IsFaint | None = None
    ) -> Problems:
        return self.guarded(self.reduced(keep_validation_rows), purpose, is_faint)

    def guarded(self, problems: Problems, purpose: Purpose, is_faint: IsFaint | None) -> Problems:
        """With sources for those that may need their rows."""
        if isinstance(self.rows, Moments):
            return without_rows(problems, purpose=purpose, dtype=self.mode.dtype)
        if not self.is_wide and not has_jax(problems):
            needs = self.mode.dtype, purpose, is_faint
            return with_triangles_if_needed(self.with_sources(problems), *needs) or problems
        problems = self.with_sources(problems)
        if self.origin is None:
            return problems
        whole = problems.whole
        origin, x_centre, y_centre = _with_origin(whole.centres, self.origin)
        whole = whole._replace(origin=origin, x_centre=x_centre, y_centre=y_centre)
        return problems._replace(whole=whole)

    def with_sources(self, problems: Problems) -> Problems:
        if isinstance(self.rows, Moments):
            return problems

        def attached(problem: Problem, rows: Rows, is_centred: bool) -> Problem:
            X, y, weight = [None] * 3 if self.is_wide else (rows.X, rows.y.T, rows.weight)
            eps, flag = np.array([np.finfo(rows.X.dtype).eps, is_centred], rows.X.dtype)
            return problem._replace(source=Source(X, y, weight, eps, flag, problem.centres))

        whole, test = attached(problems.whole, self.rows, self.fit_intercept), problems.test
        if self.validation is None or test is None:
            return problems._replace(whole=whole, folds=None if self.is_wide else self.folds)
        if not isinstance(test.products, Factored):
            test = attached(test, self.validation, False)
        return Problems(whole, whole, test)

    def reduced(self, keep_validation_rows: bool = False) -> Problems:
        """With no sources, and without `origin`."""
        keeps = (keep_validation_rows or self.is_wide) and isinstance(self.validation, Rows)
        problems = _reduce(
            self.rows,
            self.validation,
            self.folds,
            fit_intercept=self.fit_intercept,
            is_wide=self.is_wide,
            keep_validation_rows=keeps,
            traced_weights=self.is_wide and checks.is_traced(self.rows.weight),
        )
        self._check_values(problems.whole)
        return problems

    @np.errstate(all="ignore")
    def unscaled(self) -> Problem:
        """Wide NumPy rows, for a solver that runs in NumPy."""
        problem = unscaled_problem(self.rows, self.fit_intercept)
        self._check_values(problem)
        return problem

    def _check_values(self, problem: Problem) -> None:
        """A bad value reaches its column's scale, so sound data needs no pass to look for one."""
        if not has_jax(problem.x_scale) and not np.isfinite(problem.x_scale).all():
            checks.finite("X", getattr(self.rows, "X", 0))


def _factored_folds(rows: Rows, folds: Folds, *options: bool) -> tuple[Problem, Problem]:
    def fold(indices: Folds) -> tuple[Problem, Problem]:
        fitted = factored_problem(rows.take(indices.train), *options)
        return fitted, factored_held_out(rows.take(indices.test), fitted)

    if has_jax(rows):
        return jax.lax.map(fold, folds)
    return stacked([fold(take(folds, i)) for i in range(len(folds.test))])


@numpy_or_jit
def _reduce(
    rows: Any,
    validation: Any,
    folds: Any,
    *,
    fit_intercept: bool,
    is_wide: bool,
    keep_validation_rows: bool,
    traced_weights: bool,
) -> Problems:
    if is_wide or (folds is None and (validation is None or keep_validation_rows)):
        p = factored_problem(rows, fit_intercept, traced_weights) if is_wide else None
        p = p or make_problem(moments(rows), fit_intercept)
        problems = Problems(p)
        if validation is not None:
            problems = Problems(p, p, factored_held_out(validation, p))
        if folds is not None:
            problems = Problems(p, *_factored_folds(rows, folds, fit_intercept, traced_weights))
    else:
        whole, train, test = split_moments(rows, validation, folds)
        fitted = make_problem(train, fit_intercept)
        held_out = make_held_out(test, train, fitted, fit_intercept)
        problems = Problems(
            fitted if train is whole else make_problem(whole, fit_intercept), fitted, held_out
        )
    return problems


@numpy_or_jit
def _with_origin(centres: Centres, origin: list[Array]) -> Centres:
    return origin[0], centres[0] + centres[1], centres[2] + origin[1]
