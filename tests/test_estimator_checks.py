"""scikit-learn's own checks, with no expected failure."""

import jax
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxreg.sklearn

_last = [None]


@pytest.fixture(autouse=True)
def release_each_estimators_code(estimator):
    """Each compiles many shapes, and a process has a limited number of memory maps."""
    if _last[0] is not type(estimator):
        jax.clear_caches()
    _last[0] = type(estimator)


@pytest.mark.filterwarnings("ignore:No features were selected")  # rightly, from noise
@parametrize_with_checks([getattr(jaxreg.sklearn, name)() for name in jaxreg.sklearn.__all__])
def test_check(estimator, check):
    check(estimator)
