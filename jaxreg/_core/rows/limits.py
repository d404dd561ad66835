"""Where each precision stops being enough. Columns and y have norm 1."""

from typing import NamedTuple

import numpy as np

from jaxreg._core.backend.arrays import Array


class Limits(NamedTuple):
    fits: float  # the least eigenvalue of cross-products that give coefficients all their digits
    scores: float  # and of those that can rank fits
    moments: float  # and of those that may rank them where there are no rows to go back to
    dependence: float  # a column whose residual on the rows is this short depends on the others
    error: float  # a fit from the rows whose relative error may pass this is refused


def limits(like: Array) -> Limits:
    if like.dtype == np.float64:
        return Limits(fits=1e-5, scores=5e-8, moments=2e-10, dependence=1e-12, error=1e-3)
    return Limits(fits=1e-2, scores=4e-4, moments=1e-4, dependence=4e-6, error=1e-2)
