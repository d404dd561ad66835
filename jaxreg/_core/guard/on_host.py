"""The guard for NumPy data, which runs before any kernel, so that sound data compiles no more."""

import contextlib
import functools
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from jaxreg._core.backend.arrays import rounding
from jaxreg._core.guard.gaps import augmented, columns_have_gap, exceeds, fits_closely, has_gap
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.row_sums import FEW_COLUMNS, one_thread
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.triangle import Triangle

Purpose = Literal["fits", "scores", "subsets"]  # of the products; scores are those of fits


# Whether an l2 penalty may be too small for products to share weight among dependent columns.
IsFaint = Callable[[Problem], bool]


@np.errstate(all="ignore")
def with_triangles_if_needed(
    problems: Problems, dtype: np.dtype, purpose: Purpose, is_faint: IsFaint | None
) -> Problems | None:
    """From NumPy data. Sound problems then need no sources, and the others see few rows."""
    whole, train, test, folds = problems
    if not all(np.isfinite(p.x_scale).all() and p.weight.all() for p in problems[:3] if p):
        return None
    if _are_enough(problems, dtype, purpose, is_faint):
        return None

    def compressed(problem: Problem) -> Problem:
        return problem._replace(source=problem.source and _of_fixed_height(problem.rows()))

    # NumPy's BLAS threads would go on spinning on the cores that the kernel needs.
    with one_thread() if len(whole.x_scale) <= FEW_COLUMNS else contextlib.nullcontext():
        whole = compressed(whole)
        if folds:
            return Problems(whole, *problems.map_folds(lambda *p: tuple(map(compressed, p))))
        return Problems(whole, train and whole, test and compressed(test))


def _are_enough(
    problems: Problems, dtype: np.dtype, purpose: Purpose, is_faint: IsFaint | None
) -> bool:
    whole, least = problems.whole, limits(np.empty(0, dtype)).fits
    with_y = purpose != "fits" and not whole.y_scale.ndim

    def matrix(problem: Problem) -> np.ndarray:
        return augmented(problem) if with_y else problem.products.xx

    def rank(G: np.ndarray, tolerance: float) -> int:
        return lapack.dpstrf(G + np.diag(G.diagonal() == 0), tol=tolerance)[2]

    @functools.cache
    def rank_of_whole() -> int:
        return rank(G := matrix(whole), 100 * rounding(G))

    def is_enough(problem: Problem, _: Problem | None = None) -> bool:
        if purpose == "subsets" and problem.count < np.count_nonzero(problem.products.squares):
            return False
        G = matrix(problem)
        every, has_rows = np.ones(len(G), bool), problem.count > len(G)
        # The dependences of the whole, which has passed, hold in a fold with no second look.
        if exceeds(G, every, least) or (
            problem is not whole and has_rows and rank(G, 10 * least) == rank_of_whole() < len(G)
        ):
            return purpose == "fits" or with_y or not fits_closely(problem.products, least)
        if dtype == np.float32 or (is_faint and is_faint(problem)):
            return False
        if purpose == "subsets":
            return has_rows and has_gap(G, every, least, problem.operator)
        has_digits = columns_have_gap(problem, least)
        return has_digits and (purpose == "fits" or not fits_closely(problem.products, least))

    return is_enough(whole) and (not problems.folds or problems.map_folds(is_enough).all())


def _of_fixed_height(rows: Triangle) -> Triangle:
    """Padded to a power of 2 or to d + 1 rows, so that a new number of them seldom compiles."""
    rows = rows.compressed()
    height, d = rows.Z.shape
    spare = (0, min(2 ** (height - 1).bit_length(), d + 1) - height)
    y = np.pad(rows.y, [(0, 0)] * (rows.y.ndim - 1) + [spare])
    return rows._replace(Z=np.pad(rows.Z, [spare, (0, 0)]), y=y)
