"""The timed jobs of the searches: our call, its rivals, and how answers are compared."""

import collections
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import jaxreg
from bench import numpy_baseline as baseline
from bench import peers
from bench.problems import make
from bench.timing import Run, once, warm

LOOP, BATCHED = "NumPy loop", "batched NumPy"


class Workload(NamedTuple):
    name: str
    ours: Callable
    rivals: dict  # name -> a function of our answer that returns a Run
    difference: Callable  # of our answer and a rival's; inf where they chose other columns
    target: tuple | None = None  # how the names of some rivals begin, and the ratio to reach
    gap: Callable | None = None  # the worst duality gap of an answer, ours or a rival's
    tolerance: float = 1e-6  # for the difference


def selection_difference(selection, best):
    differences = []
    for i, size in enumerate(selection.sizes):
        if size in best:
            columns, theirs = best[size]
            if columns != set(np.flatnonzero(selection.supports[i])):
                return math.inf
            differences.append(0 if theirs is None else abs(theirs / selection.scores[i] - 1))
    return np.max(differences)


def _step(search, selection, size):
    """The candidates of the step that led a stepwise search to `size`."""
    if search is jaxreg.forward_selection:
        before = selection.supports[size - 1]
        return [(*np.flatnonzero(before), j) for j in np.flatnonzero(~before)]
    return list(itertools.combinations(np.flatnonzero(selection.supports[size + 1]), size))


def _sampled(make_scorer, counts, search, selection):
    """Time a sample of the candidates, of which `counts` gives the number for each size.

    The answer is the scorer's own score for each of our winners. It also repeats three steps of a
    stepwise search in full, and lets the sample compete with the winners of an exhaustive one.
    """
    rng, (setup, scorer, *_) = np.random.default_rng(0), warm(make_scorer, 0.1)
    d, total, exhaustive = scorer.X.shape[1], sum(counts.values()), search is jaxreg.best_subset
    largest, best = selection.sizes[-1], {}
    for size, support in zip(selection.sizes, selection.supports, strict=True):
        repeat = not exhaustive and size in (2, largest // 2, largest - 1)
        model = scorer.best(_step(search, selection, size) if repeat else [np.flatnonzero(support)])
        best[size] = set(model.columns), model.score

    def sample(number):
        drawn = rng.choice(list(counts), number, p=[count / total for count in counts.values()])
        seconds = 0.0
        for size, count in collections.Counter(drawn).items():
            stack = np.sort(rng.random((count, d)).argsort(1)[:, :size])
            took, scores, *_ = min(
                (once(partial(scorer.scores, stack)) for _ in range(2)), key=lambda run: run.seconds
            )
            seconds += took
            if exhaustive and scores.min() < best[size][1]:
                best[size] = set(stack[scores.argmin()]), scores.min()
        return seconds

    number = 16
    while (seconds := sample(number)) < 0.15:
        number *= 2
    scale = total / number
    return Run(setup + seconds * scale, best, True, lambda: setup + sample(number) * scale)


def _search(name, search, X, y, counts, others, target, **options):
    scorers = {LOOP: baseline.Loop, BATCHED: baseline.Batched}
    rivals = {
        label: partial(_sampled, partial(scorer, X, y, cv=options.get("cv")), counts, search)
        for label, scorer in scorers.items()
    }
    rivals |= {label: lambda _, peer=peer: peer(X, y) for label, peer in others.items()}
    if search is jaxreg.best_subset:
        options["solver"] = "exhaustive"
    return Workload(name, partial(search, X, y, **options), rivals, selection_difference, target)


def _leaps(method, largest):
    return {"leaps": partial(peers.in_r, "leaps", method, largest)}


def all_subsets(d, seed, target=None, others=None, **options):
    name = f"all 2^{d} subsets" + ", 5-fold CV" * ("cv" in options)
    data, counts = make(1000, d, d // 4, seed=seed), {k: math.comb(d, k) for k in range(d + 1)}
    return _search(name, jaxreg.best_subset, *data, counts, others or {}, target, **options)


def searches(seed):
    best, forward, backward = (
        jaxreg.best_subset,
        jaxreg.forward_selection,
        jaxreg.backward_selection,
    )
    yield all_subsets(26, seed, (BATCHED, 500), _leaps("exhaustive", 26))
    yield all_subsets(22, seed, (BATCHED, 150), cv=5)
    data, counts = make(1000, 100, 25, seed=seed), {5: math.comb(100, 5)}
    yield _search("best 5 of 100", best, *data, counts, _leaps("exhaustive", 5), (BATCHED, 50), k=5)

    data, counts = make(1000, 100, 10, seed=seed), {size: 101 - size for size in range(1, 11)}
    others = {
        "scikit-learn": partial(peers.sklearn_forward, k=10, cv=5),
        "mlxtend": partial(peers.mlxtend_forward, k=10, cv=5),
    }
    name = "forward, 10 of 100, 5-fold CV"
    yield _search(name, forward, *data, counts, others, ("scikit-learn", 2000), k=10, cv=5)

    data, counts = make(2000, 500, 50, seed=seed), {size: 501 - size for size in range(1, 101)}
    name = "forward, up to 100 of 500"
    yield _search(name, forward, *data, counts, _leaps("forward", 100), ("leaps", 8), max_k=100)
    name, counts = "backward, up to 100 of 500", {size: size + 1 for size in range(500)}
    yield _search(name, backward, *data, counts, _leaps("backward", 100), ("leaps", 8), max_k=100)


def _proven(name, X, y, target, largest=None, with_leaps=False):
    """lmSubsets sorts columns near its root, to a radius of d/3 by default. d/5 is often faster."""
    d = X.shape[1]
    found = {
        f"lmSubsets d/{share}": partial(peers.in_r, "lmSubsets", d // share, largest or d)
        for share in (3, 5)
        if target
    } | (_leaps("exhaustive", d) if with_leaps else {})
    rivals = {label: lambda _, peer=peer: peer(X, y) for label, peer in found.items()}

    def ours():
        selection = jaxreg.best_subset(X, y, max_k=largest, progress=False)
        assert selection.optimal.all()
        return selection

    return Workload(f"proven, {name}", ours, rivals, selection_difference, ("lmSubsets", target))


def proofs(seed, folder):
    """`folder` may hold diabetes64.csv and ozone44.csv: a header, then rows that end in y."""
    data = partial(make, 1000, seed=seed)
    yield _proven("26 columns", *data(26, 6), 2, with_leaps=True)
    yield _proven("40 columns, weak signal", *data(40, 20, snr=0.3), 5)
    yield _proven("50 columns, weak signal", *data(50, 25, snr=0.3), 10)
    yield _proven("50 columns, no signal", *data(50, 0), 10)
    yield _proven("60 columns", *data(60, 15), 10)
    yield _proven("60 columns, weak signal", *data(60, 30, snr=0.3), 30)
    yield _proven("80 columns", *data(80, 20), 30)
    yield _proven("up to 8 of 60 columns, no signal", *data(60, 0), 10, largest=8)
    yield _proven("100 columns", *data(100, 25), None)
    yield _proven("45 collinear columns", *data(45, 15, rho=0.9, snr=1), 2)
    for name, largest in [("diabetes64", 8), ("ozone44", None)] if folder else []:
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        yield _proven(name, table[:, :-1], table[:, -1], 2, largest)
