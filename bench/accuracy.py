"""Generated hard problems against 100-digit arithmetic: is any wrong answer given silently?"""

import argparse
import collections
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from bench.hard_problems import generate
from bench.verdicts import CHECKS, Refused, Trial

MODES = {
    "numpy": (np.float64, np.asarray),
    "float32": (np.float32, jnp.asarray),
    "float64": (np.float64, jnp.asarray),
}
_BANDS = 2, 4, 6, 8, 20  # the log10 of the condition number that ends each


def judge(name, problem, mode, seed):
    """The errors of one call, or None if it was refused or says that it did not converge."""
    dtype, array = MODES[mode]
    best = None
    with warnings.catch_warnings(), jax.enable_x64(mode == "float64"):
        warnings.simplefilter("error", jaxreg.ConvergenceWarning)
        # A column within a factor of 3 of the threshold for dependence may count either way.
        for strictness in 1, 1 / 3, 3:
            try:
                errors = CHECKS[name][0](Trial(problem.astype(dtype), array, seed, strictness))
            except (Refused, jaxreg.ConvergenceWarning):
                return None
            best = [min(a, b, key=_ratio) for a, b in zip(best or errors, errors, strict=True)]
            if worst(best) <= 1:
                break
    return best


def worst(errors):
    return max(map(_ratio, errors))


def _ratio(error):
    return error.size / error.allowed


def draw(seed, i):
    rng = np.random.default_rng([seed, i])
    problem = generate(rng)
    names = [name for name, check in CHECKS.items() if problem.shape in check[1]]
    return str(rng.choice(names)), problem


def problems(seed, count, mode):
    for i in range(count):
        name, problem = draw(seed, i)
        if mode != "numpy" or "slope" not in name:  # a derivative is always in JAX's mode
            yield i, name, problem


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("mode", choices=MODES, help="NumPy arrays, or JAX arrays of this type")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the calls with this in their name")
    arguments = parser.parse_args()
    tally, largest = collections.defaultdict(collections.Counter), collections.defaultdict(dict)
    for i, name, problem in problems(arguments.seed, arguments.count, arguments.mode):
        if arguments.only not in name:
            continue
        errors = judge(name, problem, arguments.mode, [arguments.seed, i, 0])
        condition = problem.astype(MODES[arguments.mode][0]).condition
        band = _BANDS[np.searchsorted(_BANDS[:-1], np.log10(condition))]
        outcome = "refused" if errors is None else "right" if worst(errors) <= 1 else "wrong"
        for key in band, name:
            tally[key][outcome] += 1
        if errors is None and condition <= 100:
            print(f"refused {i}: {name}, {problem.shape}, condition {condition:.0e}", flush=True)
        for what, size, allowed in errors or ():
            largest[band][what] = max(size, largest[band].get(what, 0))
            if size > allowed:
                print(
                    f"WRONG {i}: {name}, {problem.shape}, condition {condition:.0e}: {what} off by "
                    f"{size:.1e}, with {allowed:.0e} allowed",
                    flush=True,
                )
    print(f"{'':28} right refused wrong  largest errors")
    for key in filter(tally.get, [*_BANDS, *CHECKS]):
        label = key if key in CHECKS else f"condition to 1e{key}" if key < 20 else "beyond"
        sizes = ", ".join(f"{what} {size:.0e}" for what, size in sorted(largest[key].items()))
        right, refused, wrong = (tally[key][word] for word in ("right", "refused", "wrong"))
        print(f"{label:28}{right:6}{refused:8}{wrong:6}  {sizes}")
    sys.exit(any(counts["wrong"] for counts in tally.values()))


if __name__ == "__main__":
    main()
