"""`tune` beside a grid on real data, and beside random search with ten groups of columns."""

import argparse
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxreg
from bench.problems import make
from bench.timing import once, readable, warm

FITS = {jaxreg.ridge: jaxreg.ridge_cv, jaxreg.lasso: jaxreg.lasso_cv}
DRAWS, GROUPS = 1000, np.arange(100) // 10


def beside_random_search(fit, seed):
    """Draws are log-uniform, within a factor of 100 of the best single penalty, which is free."""
    (X, _), rng = make(10_300, 100, 0, seed=seed), np.random.default_rng([seed, 1])
    coef = rng.standard_normal(100) * np.geomspace(1, 0.01, 10)[GROUPS]
    y = X @ coef + 3 * rng.standard_normal(len(X))
    fresh, (X, y) = (X[300:], y[300:]), (X[:300], y[:300])
    single = FITS[fit](X, y)
    lams = single.lam * 100 ** rng.uniform(-1, 1, (DRAWS, 10))[:, GROUPS]

    ours = partial(jaxreg.tune, fit, X, y, groups=GROUPS)
    first, tuned = once(ours), warm(ours)
    losses = jax.jit(jax.vmap(lambda lam: jaxreg.validation_loss(fit, lam, X, y, cv=5)))
    with jax.enable_x64(True):
        once(lambda: losses(lams))
        drawn = warm(lambda: np.asarray(losses(lams)))

    def errors(loss, lam):
        residuals = fit(X, y, lam).predict(fresh[0]) - fresh[1]
        return f"CV {loss:.3f}, fresh rows {np.mean(residuals**2):.3f}"

    print(
        f"{fit.__name__}, 10 groups, seed {seed}\n"
        f"  one penalty   {errors(single.scores.min(), single.lam)}\n"
        f"  {DRAWS:,} draws   {errors(drawn.answer.min(), lams[drawn.answer.argmin()])}, "
        f"{readable(drawn.seconds)}\n"
        f"  tune          {errors(tuned.answer.loss, tuned.answer.lam)}, {readable(tuned.seconds)} "
        f"(first call {readable(first.seconds)}), {tuned.answer.n_steps} steps, "
        f"{drawn.seconds / tuned.seconds:.1f}x",
        flush=True,
    )


def beside_grids(fit, file):
    """The default grid, and one of 100 points that goes a thousand times lower."""
    table = np.loadtxt(file, delimiter=",", skiprows=1)
    X, y, cv = table[:, :-1], table[:, -1], min(5, len(table))
    tuned, default = jaxreg.tune(fit, X, y, cv=cv), FITS[fit](X, y, cv=cv)
    longer = FITS[fit](X, y, np.geomspace(default.lams[0], default.lams[-1] / 1000, 100), cv=cv)
    ratios = [f"{tuned.loss / grid.scores.min():10.6f}" for grid in (default, longer)]
    print(f"{file.stem:16}{fit.__name__:8}{tuned.n_steps:6}", *ratios, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.tuning", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="for the generated data")
    parser.add_argument(
        "--data", type=Path, help="a folder of CSV files, with y in the last column"
    )
    arguments = parser.parse_args()
    for fit in FITS:
        for seed in arguments.seeds:
            beside_random_search(fit, seed)
    if arguments.data:
        print("The steps of tune, and its loss over the least of the default grid and a longer one")
        for file in sorted(arguments.data.glob("*.csv")):
            for fit in FITS:
                beside_grids(fit, file)
            jax.clear_caches()


if __name__ == "__main__":
    main()
