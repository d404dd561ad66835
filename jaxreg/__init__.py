"""Ridge, LASSO and exact feature selection in JAX: jitted, batched and differentiable."""

from jaxreg._core.results import Fit, Selection, SubsetFits
from jaxreg._core.status import ConvergenceWarning, Status
from jaxreg._penalized.lasso import lasso
from jaxreg._penalized.proximal import soft_threshold
from jaxreg._penalized.ridge import ridge
from jaxreg._selection.masked import fit_subsets
from jaxreg._selection.searches import backward_selection, best_subset, forward_selection
from jaxreg._tuning import validation_loss

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Selection",
    "Status",
    "SubsetFits",
    "backward_selection",
    "best_subset",
    "fit_subsets",
    "forward_selection",
    "lasso",
    "ridge",
    "soft_threshold",
    "validation_loss",
]
