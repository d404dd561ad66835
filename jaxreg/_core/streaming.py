"""`moments`, as users call it."""

from typing import Any

from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.moments import Moments
from jaxreg._core.reading import read_moments


@on_any_mesh
def moments(X: Any, y: Any, *, sample_weight: Any = None) -> Moments:
    """Reduce rows to their means and cross-products, whose size does not grow with the rows.

    The moments of chunks add, with `+` or `sum`, to those of all their rows. They stand in for
    `(X, y)` in fits, paths and searches, and as `validation`. A list of them is a set of folds.

    Args:
        X: The features, of shape (n, d). A chunk may have no rows.
        y: The target, of shape (n,), or (n, t) for several.
        sample_weight: The row weights, 1 by default.

    Examples:
        >>> from jaxreg import ridge
        >>> m = moments([[-1], [1]], [-2, 2]) + moments([[-1], [1]], [-2, 2])
        >>> print(m, ridge(m, lam=4).coef.round(9))
        Moments: 4 rows, 1 columns [1.]
    """
    return read_moments(X, y, sample_weight)
