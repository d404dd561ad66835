"""Which job meets which input through which interface, and our side of one such case."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bench import timing
from bench.problems import make
from bench.sweep.jobs import FAMILIES, FOLDS, JOBS

SHAPES = {"tiny": (300, 19), "middling": (1000, 100), "tall": (50_000, 100), "wide": (100, 2000)}
ILL = ["tiny, ill", "middling, ill", "wide, ill"]
COPIES, DUMMIES = "wide, copies", "middling, dummies"
REAL = ["hitters", "diabetes64", "eyedata"]
BATCH = 32

# The full product would take hours. Jobs meet every input from NumPy, and each interface on some.
_INPUTS = {
    "NumPy": [*SHAPES, *ILL, *REAL],
    "frame": ["middling"],
    "estimator": ["tiny", "middling"],
    "JAX arrays": ["tiny"],
    "jit": ["middling", "wide"],
    "vmap": ["tiny"],
}
_SLOPE_INPUTS = {"grad": ["tiny", "middling", "middling, ill", "tall", "wide"]}
_ESTIMATORS = {"ridge", "ridge_cv", "lasso", "lasso_cv", "elastic_net", "elastic_net_cv"}
_ESTIMATORS |= {"forward_selection", "backward_selection", "best_subset"}
_FEW_INPUTS = {"forward_selection, 5 folds", "ridge_cv, 5 folds", "tune", "proximal_gradient"}


class Case(NamedTuple):
    family: str
    job: str
    input: str
    interface: str

    def __str__(self):
        return f"{self.job}: {self.input}: {self.interface}"


def cases(has_real_data):
    for family, jobs in FAMILIES.items():
        for job in jobs:
            is_minor = job in _FEW_INPUTS or family == "no peer"
            for interface, inputs in (_SLOPE_INPUTS if "slope" in job else _INPUTS).items():
                if interface == "estimator" and job not in _ESTIMATORS:
                    continue
                for name in [
                    *inputs,
                    *[COPIES, DUMMIES] * (family == "LASSO" and interface == "NumPy"),
                ]:
                    is_plain = name in ("tiny", "middling")
                    if (is_plain or not is_minor) and (has_real_data or name not in REAL):
                        yield Case(family, job, name, interface)


def load(name, seed, folder):
    """Real columns are standardised, and rows are cut to fill equal folds."""
    if name == COPIES:
        X, y = load("wide", seed, folder)
        return X[:, ::2].repeat(2, 1), y
    if name == DUMMIES:
        X, y = make(1000, 25, 6, seed=seed)
        return np.eye(4)[np.digitize(X, [-1, 0, 0.5])].reshape(len(X), -1), y
    if name not in REAL:
        (n, d), rho = SHAPES[name.removesuffix(", ill")], 0.99 if name in ILL else 0.5
        X, y = make(n, d, min(10, d // 4), rho=rho, seed=seed)
        return X + 1, y + 1
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    table = table[: len(table) // FOLDS * FOLDS]
    return table[:, :-1] / table[:, :-1].std(0), table[:, -1].copy()


@functools.cache
def _our_call(case, seed, folder):
    args = load(case.input, seed, folder)
    job = JOBS[case.job](*args, **{"as_estimator": True} if case.interface == "estimator" else {})
    call = job.ours
    if case.interface == "frame":
        import pandas as pd

        args = pd.DataFrame(args[0]).add_prefix("x"), pd.Series(args[1])
    if case.interface == "vmap":
        others = (load(case.input, [seed, i], folder) for i in range(1, BATCH))
        call, args = jax.vmap(call), tuple(map(np.stack, zip(args, *others, strict=True)))
    if case.interface in ("JAX arrays", "jit", "vmap", "grad"):
        jax.config.update("jax_enable_x64", True)
        call = call if case.interface == "JAX arrays" else jax.jit(call)
        args = jax.block_until_ready(tuple(map(jnp.asarray, args)))
    return functools.partial(call, *args)


def first_call(case, seed, folder):
    """In a process of its own: the seconds, and the answer to one problem."""
    seconds, answer, *_ = timing.once(_our_call(case, seed, folder))
    if case.interface == "vmap":
        answer = jax.tree.map(lambda a: np.asarray(a)[0], answer)
    return seconds, jax.device_get(answer)


def spell(case, seed, folder):
    """Later in that process: the warm seconds for one problem."""
    seconds = timing.warm(_our_call(case, seed, folder), timing.SPELL).seconds
    return seconds / BATCH if case.interface == "vmap" else seconds
