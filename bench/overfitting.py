"""A search's own score beside its error on fresh rows: `python -m bench.overfitting`."""

import numpy as np

import jaxreg
from bench.problems import make

ROWS, COLUMNS, TRUE, LARGEST, SEEDS = 100, 1000, 5, 50, 40


def trial(seed):
    """For each way to search: the size, and both errors as multiples of the noise variance."""
    X, y = make(5000, COLUMNS, TRUE, seed=seed)
    noise = y.var() / 4  # the signal has three times its variance
    train, held_out, fresh = zip(*(np.split(a, [ROWS, 2 * ROWS]) for a in (X, y)), strict=True)
    results = {}
    for name, options in {
        "validation": {"validation": held_out},
        'validation, rank_by="training"': {"validation": held_out, "rank_by": "training"},
        "cv=5": {"cv": 5},
        'cv=5, rank_by="training"': {"cv": 5, "rank_by": "training"},
        'criterion="bic"': {"criterion": "bic"},
        'criterion="ebic"': {"criterion": "ebic"},
        'criterion="ebic", max_k=20': {"criterion": "ebic", "max_k": 20},
    }.items():
        found = jaxreg.forward_selection(*train, **{"max_k": LARGEST} | options)
        error = np.mean((found.predict(fresh[0]) - fresh[1]) ** 2)
        results[name] = found.size, found.score / noise, error / noise
    return results


if __name__ == "__main__":
    trials = [trial(seed) for seed in range(SEEDS)]
    print(
        f"Forward selection up to {LARGEST} of {COLUMNS} columns, {TRUE} of them true, on {ROWS} "
        f"rows.\nMedians of {SEEDS} data sets. The best possible error is 1.\n\n"
        f"{'':32}{'size':>6}{'reported':>10}{'fresh rows':>12}"
    )
    for name in trials[0]:
        size, reported, error = np.median([results[name] for results in trials], axis=0)
        print(f"{name:32}{size:6.0f}{reported:10.2g}{error:12.2f}")
