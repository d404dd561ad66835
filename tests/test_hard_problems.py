"""Ill-conditioned, rank-deficient and close problems, against 100-digit arithmetic."""

import numpy as np
import pytest

from bench.accuracy import judge, worst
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
    assert sum(problem.condition < limit for problem in refused) <= (mode != "numpy")
