"""scikit-learn estimators. Those with a namesake there take its place, by a change of import."""

from jaxreg.sklearn._lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV
from jaxreg.sklearn._ridge import Ridge, RidgeCV
from jaxreg.sklearn._selection import BackwardSelection, BestSubset, ForwardSelection

__all__ = [
    "BackwardSelection",
    "BestSubset",
    "ElasticNet",
    "ElasticNetCV",
    "ForwardSelection",
    "Lasso",
    "LassoCV",
    "Ridge",
    "RidgeCV",
]
