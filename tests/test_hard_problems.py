"""Ill-conditioned, rank-deficient and close problems, against 100-digit arithmetic."""

import numpy as np
import pytest

from bench.accuracy import draw, judge, worst
from bench.hard_problems import generate
from bench.verdicts import CHECKS

TALL = [(name, "tall") for name in CHECKS if name not in ("elastic_net", "best_subset, validation")]
WIDE = [("ridge", "wide"), ("lasso_path", "very wide"), ("best_subset", "wide")]
CASES = [
    (name, shape, mode)
    for name, shape in TALL + WIDE
    for mode in ("numpy", "float32")
    if mode != "numpy" or "slope" not in name
]


@pytest.mark.parametrize(("name", "shape", "mode"), CASES)
def test_right_or_refused(name, shape, mode):
    problems = [generate(np.random.default_rng([1, seed]), shape) for seed in range(24)]
    errors = [judge(name, problem, mode, seed) for seed, problem in enumerate(problems)]
    assert max(worst(found) for found in errors if found) <= 1
    limit = 1e8 if mode == "numpy" else 100
    refused = [p for p, found in zip(problems, errors, strict=True) if not found]
    # At lam 0 a wide fit uses a square of columns, whose condition number is far above that of X.
    allowed = 0 if mode == "numpy" else 2 if shape == "very wide" else 1
    assert sum(problem.condition < limit for problem in refused) <= allowed


DELICATE = {
    "leading columns of wide least squares near dependence": ("float32", 1, 3253),
    "the same, with far more columns": ("float32", 1, 9296),
    "a saturated LASSO whose next column is within rounding of its bound": ("float32", 1, 2419),
    "a homotopy through a small eigenvalue": ("numpy", 1, 2441),
    "dependent columns sharing a faint ridge penalty": ("numpy", 1, 4668),
    "leave-one-out at a faint penalty on dependent columns": ("numpy", 1, 1526),
}


@pytest.mark.parametrize("case", DELICATE)
def test_delicate_problems_are_answered(case):
    mode, seed, i = DELICATE[case]
    assert worst(judge(*draw(seed, i), mode, [seed, i, 0])) <= 1
