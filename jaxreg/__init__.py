"""Regularised least squares and exact feature selection in JAX: jitted, batched, differentiable."""

from jaxreg._core.moments import Moments
from jaxreg._core.results import CrossValidated, Fit, Path, Selection, SubsetFits
from jaxreg._core.status import ConvergenceWarning, Status
from jaxreg._core.streaming import moments
from jaxreg._penalized.cross_validation import elastic_net_cv, lasso_cv, ridge_cv
from jaxreg._penalized.fits import elastic_net, lasso, ridge
from jaxreg._penalized.grid import lam_max
from jaxreg._penalized.paths import elastic_net_path, lasso_path, ridge_path
from jaxreg._penalized.proximal import soft_threshold
from jaxreg._penalized.smooth import Minimum, proximal_gradient
from jaxreg._selection.masked import fit_subsets
from jaxreg._selection.searches import backward_selection, best_subset, forward_selection
from jaxreg._tuning.loss import validation_loss
from jaxreg._tuning.result import Tuned
from jaxreg._tuning.tune import tune

__all__ = [
    "ConvergenceWarning",
    "CrossValidated",
    "Fit",
    "Minimum",
    "Moments",
    "Path",
    "Selection",
    "Status",
    "SubsetFits",
    "Tuned",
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
    "moments",
    "proximal_gradient",
    "ridge",
    "ridge_cv",
    "ridge_path",
    "soft_threshold",
    "tune",
    "validation_loss",
]
