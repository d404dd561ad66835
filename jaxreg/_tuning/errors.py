"""The fits of the folds, and their held-out errors by target. A validation set is one fold."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._core.backend.arrays import Array, dot, has_jax, numpy_or_jit, take
from jaxreg._core.backend.batches import batch_size, map_in_batches
from jaxreg._core.data import Data
from jaxreg._core.inputs.folds import PADDING
from jaxreg._core.moments import Rows
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.results import Fit
from jaxreg._core.rows.triangle import Triangle
from jaxreg._penalized.fitting import fit_kernel, fit_problem, over_targets
from jaxreg._penalized.model import Model


def by_fold(problem: Problem) -> Problem:
    return problem if problem.weight.ndim else take(problem._replace(source=None), None)


def fit_folds(
    problems: Problems, model: Model, lam: Array, starts: Array | None
) -> tuple[Array, Array]:
    """The coefficients by fold, and the worst status of each target."""
    if not has_jax(problems):
        fits = problems.map_folds(lambda train, _: fit_problem(train, model, lam))
        return fits.coef, fits.status.max(0)
    if problems.train is None or not problems.train.weight.ndim:
        fit = fit_kernel(problems.train or problems.whole, model, lam, take(starts, 0))
        return fit.coef[None], fit.status

    def in_fold(item: tuple[Any, Array | None]) -> Fit:
        return fit_kernel(problems.fold(*item[0])[0], model, lam, item[1])

    size = batch_size(problems.train.products.matrix[0].size)
    fits = map_in_batches(in_fold, (problems[1:], starts), size)
    return fits.coef, fits.status.max(0)


def errors_of_problems(test: Problem, coefs: Array) -> Array:
    def error(test: Problem, coef: Array) -> Array:
        rows = test.source if isinstance(test.source, Triangle) else test.products
        squares = rows.squared_errors(coef * test.x_scale / test.y_scale)
        return squares.sum() * test.y_scale**2 / test.weight

    def in_fold(test: Problem, coef: Array) -> Array:
        return over_targets(error, test, coef, axes=(0,))

    return jax.vmap(in_fold)(by_fold(test), coefs).mean(0)


class Blocks(NamedTuple):
    """Held-out rows about their folds' training centres, with weights that sum to 1.

    They lie in blocks of one length, of which a long fold takes several.
    """

    X: Array
    y: Array
    weight: Array
    fold: Array  # of each block


def held_out_blocks(data: Data, problems: Problems) -> Blocks:
    rows = data.validation or data.rows
    table = np.arange(len(rows.y))[None] if data.folds is None else data.folds.test
    length = -(-int((table != PADDING).sum()) // len(table))
    table = np.pad(table, [(0, 0), (0, -table.shape[1] % length)], constant_values=PADDING)
    table = table.reshape(len(table), -1, length)
    fold, block = np.nonzero(table[..., 0] != PADDING)
    frames = (part and part._replace(products=None, source=None) for part in problems[1:3])
    X, y, weight = data.mode.cast(_centred(rows, table[fold, block], fold, *frames))
    return Blocks(X, y, weight, fold)


@numpy_or_jit
def _centred(rows: Rows, index: Array, fold: Array, train: Problem, test: Problem) -> Rows:
    (X, y, weight), train = rows.take(index), by_fold(train)
    totals, fold = by_fold(test).weight, fold[:, None]
    X -= train.origin[fold]
    X -= train.x_centre[fold]
    return Rows(X, y - train.y_centre[fold], weight / totals[fold] / len(totals))


def errors_of_rows(blocks: Blocks, coefs: Array) -> Array:
    """Residuals keep digits that held-out cross-products lose when the fit is close."""
    (X, y, weight, _), coefs = blocks, coefs[blocks.fold]
    fitted = dot(X, coefs.reshape(len(X), -1, X.shape[-1]).mT).reshape(y.shape)
    return dot(weight.ravel(), ((y - fitted) ** 2).reshape(weight.size, *y.shape[2:]))
