"""A fresh process that makes one call on 300 × 19, beside one that only jits x + 1."""

import subprocess
import sys
from functools import partial

from bench.timing import once, readable

FLOOR = "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"
SETUP = "import jaxreg; from bench.problems import make; X, y = make(300, 19, 5); jaxreg."
CALLS = [
    *(f"{fit}(X, y, 10.0)" for fit in ("ridge", "lasso", "elastic_net")),
    *(
        f"{fit}_{kind}(X, y)"
        for fit in ("ridge", "lasso", "elastic_net")
        for kind in ("path", "cv")
    ),
    "validation_loss(jaxreg.lasso, 10.0, X, y, cv=5)",
    "tune(jaxreg.ridge, X, y)",
    *(f"{name}(X, y)" for name in ("forward_selection", "backward_selection", "best_subset")),
]


def seconds(code):
    run = partial(subprocess.run, [sys.executable, "-c", code], check=True)
    return sorted(once(run).seconds for _ in range(3))[1]


if __name__ == "__main__":
    print(f"{'x + 1':50}{readable(floor := seconds(FLOOR)):>8}")
    for call in CALLS:
        print(f"{call:50}{readable(took := seconds(SETUP + call)):>8}{took / floor:6.1f}x")
