"""The main job on real data, timed beside NumPy: `python -m bench.diabetes`.

The data is from Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn bundles it.
"""

from functools import partial

import jax
import numpy as np
from sklearn.datasets import load_diabetes

import jaxreg
from bench import numpy_baseline as baseline
from bench.timing import once, readable, warm

LAM = 20.0


def jobs(X, y):
    """Each is a name, our call, and NumPy's loop and batched form, which return what we compare."""
    for fit, loop, batched in [
        (jaxreg.ridge, baseline.ridge, baseline.batched_ridge),
        (jaxreg.lasso, baseline.lasso, baseline.batched_lasso),
    ]:
        yield (
            fit.__name__,
            lambda fit=fit: fit(X, y, LAM).coef,
            lambda loop=loop: loop(X, y, LAM)[0],
            lambda batched=batched: batched(X[None], y[None], np.array([LAM]))[0],
        )
    d = X.shape[1]
    for search, plain in [
        (jaxreg.best_subset, partial(baseline.best_subset, sizes=range(d + 1))),
        (jaxreg.forward_selection, partial(baseline.forward_selection, largest=d)),
        (jaxreg.backward_selection, baseline.backward_selection),
    ]:

        def with_numpy(scorer, plain=plain):
            return [model.coef for model in plain(scorer(X, y, cv=5))]

        yield (
            search.__name__,
            lambda search=search: search(X, y, cv=5).coefs,
            partial(with_numpy, baseline.Loop),
            partial(with_numpy, baseline.Batched),
        )


def main():
    data = load_diabetes()
    X, y, names = data.data * np.sqrt(len(data.data)), data.target, np.array(data.feature_names)
    print(f"Diabetes: {len(y)} patients, {len(names)} standardised features\n")

    print(f"{'':19}{'first call':>11}{'jaxreg':>11}{'NumPy loop':>21}{'batched NumPy':>21}")
    for name, ours, *rivals in jobs(X, y):
        first, run = once(ours), warm(ours, 0.2)
        line = f"{name:19}{readable(first.seconds):>11}{readable(run.seconds):>11}"
        for theirs in (warm(rival, 0.2) for rival in rivals):
            np.testing.assert_allclose(run.answer, theirs.answer, atol=1e-5)
            line += f"{readable(theirs.seconds):>12}{theirs.seconds / run.seconds:>8.1f}x"
        print(line, flush=True)
    print(
        "All answers agree. Searches are ranked by 5-fold CV. Ratios are NumPy's time over ours.\n"
    )

    def loss(fit, lam):
        return jaxreg.validation_loss(fit, lam, X, y, cv=5)

    for fit, lam in (jaxreg.ridge, LAM), (jaxreg.lasso, 100 * LAM):
        coefs = zip(names, fit(X, y, lam).coef, strict=True)
        value, slope = jax.value_and_grad(partial(loss, fit))(lam)
        print(f"{fit.__name__} at lam = {lam:g}: CV error {value:.1f}, d/dlam {slope:.4f}")
        print("  " + ", ".join(f"{name} {coef:.1f}" for name, coef in coefs if coef))
    for search in jaxreg.best_subset, jaxreg.forward_selection, jaxreg.backward_selection:
        found = search(X, y, cv=5)
        print(
            f"{search.__name__}: CV error {found.score:.1f} with {', '.join(names[found.support])}"
        )


if __name__ == "__main__":
    main()
