"""Regularised least squares and exact feature selection in JAX: jitted, batched, differentiable."""

from jaxreg._core.results import CrossValidated, Fit, Path, Selection, SubsetFits
from jaxreg._core.status import ConvergenceWarning, Status
from jaxreg._penalized.cross_validation import elastic_net_cv, lasso_cv, ridge_cv
from jaxreg._penalized.fits import elastic_net, lasso, ridge
from jaxreg._penalized.grid import lam_max
from jaxreg._penalized.paths import elastic_net_path, lasso_path, ridge_path
from jaxreg._penalized.proximal import soft_threshold
from jaxreg._selection.masked import fit_subsets
from jaxreg._selection.searches import backward_selection, best_subset, forward_selection
from jaxreg._tuning import validation_loss

__all__ = [
    "ConvergenceWarning",
    "CrossValidated",
    "Fit",
    "Path",
    "Selection",
    "Status",
    "SubsetFits",
    "backward_selection",
    "best_subset",
    "elastic_net",
    "elastic_net_cv",
    "elastic_net_path",
    "fit_subsets",
    "forward_selection",
    "lam_max",
    "lasso",
    "lasso_cv",
    "lasso_path",
    "ridge",
    "ridge_cv",
    "ridge_path",
    "soft_threshold",
    "validation_loss",
]
