"""Time every function and estimator beside its fastest peer, and list the cases worst first."""

import argparse
import csv
import multiprocessing
import secrets
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import peers, timing
from bench.memory import peak_mib
from bench.sweep.cases import Case, cases, first_call, load, spell
from bench.sweep.jobs import FAMILIES, JOBS
from bench.timing import readable

HEADER = (
    f"{'job: input: interface':52}{'first':>9}{'warm':>11}{'MiB':>6}{'differs':>9}{'ratio':>9}  to"
)


class Row(NamedTuple):
    case: Case
    first: float
    warm: float
    peak: float
    difference: float
    agrees: bool
    ratio: float
    peer: str

    def __str__(self):
        times = f"{readable(self.first):>9}{readable(self.warm):>11}{self.peak:6.0f}"
        verdict = f"{self.ratio:9.2f}  {self.peer}" + "  DIFFERS" * (not self.agrees)
        return f"{self.case!s:52}{times}{self.difference:9.0e}{verdict}"


def read_table(file):
    _, *lines = csv.reader(file.read_text().splitlines())
    return [
        Row(Case(*c[:4]), *map(float, c[4:8]), c[8] == "True", float(c[9]), c[10]) for c in lines
    ]


def write_table(file, rows):
    with file.open("w") as out:
        table = csv.writer(out, lineterminator="\n")
        table.writerow([*Case._fields, "first_s", "warm_s", "peak_mib", *Row._fields[4:]])
        for case, *cells in sorted(rows, key=lambda row: row.ratio):
            table.writerow([*case, *(f"{c:.3g}" if isinstance(c, float) else c for c in cells)])


def rival_runs(job, answer):
    for name, rival in job.rivals.items():
        try:
            yield name, rival(answer)
        except peers.NotInstalled:
            print(f"{name} is skipped: not installed", file=sys.stderr)


def measure(chosen, seed, folder):
    """Peers run on NumPy arrays. The fastest is found once for each job and input."""
    rivals, context = {}, multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bench.sweep.cases"])
    for case in chosen:
        if (job := JOBS[case.job](*load(case.input, seed, folder))) is None:
            continue
        with context.Pool(1) as pool, warnings.catch_warnings(action="ignore"):
            first, answer = pool.apply(first_call, (case, seed, folder))
            if case[1:3] not in rivals:
                rivals[case[1:3]] = dict(rival_runs(job, answer))
            if not (runs := rivals[case[1:3]]):
                continue
            differences = {name: job.difference(answer, r.answer) for name, r in runs.items()}
            name = min(runs, key=lambda n: (differences[n] > job.tolerance, runs[n].seconds))
            verdict = float(differences[name]), bool(differences[name] <= job.tolerance)
            again = partial(pool.apply, spell, (case, seed, folder))
            ratio = timing.ratio(timing.Run(again(), answer, again=again), runs[name])
            yield Row(case, first, again(), float(pool.apply(peak_mib)), *verdict, ratio, name)


def _mean(rows):
    return np.exp(np.mean([np.log(row.ratio) for row in rows]))


def summarise(rows):
    print(HEADER, *sorted(rows, key=lambda row: row.ratio), "", sep="\n")
    for field in "family", "interface":
        for label in sorted({getattr(row.case, field) for row in rows}):
            own = [row for row in rows if getattr(row.case, field) == label]
            own = [row for row in own if field == "family" or row.case.family != "no peer"] or own
            firsts = [row.first for row in own]
            print(
                f"{label:12} geometric mean {_mean(own):6.2f}, "
                f"{sum(row.ratio < 1 for row in own)} of {len(own)} lost, "
                f"first calls: median {readable(np.median(firsts))}, most {readable(max(firsts))}"
            )


def draw(rows, file):
    import matplotlib.pyplot as plt

    families = [name for name in FAMILIES if name != "no peer"]
    _, ax = plt.subplots(figsize=(7.5, 4), layout="constrained")
    interfaces = sorted({row.case.interface for row in rows}, key=str.lower)
    for i, interface in enumerate(interfaces):
        own = [r for r in rows if r.case.interface == interface and r.case.family in families]
        heights = [families.index(r.case.family) + 0.7 * (i / len(interfaces) - 0.5) for r in own]
        ax.plot([r.ratio for r in own], heights, "o", markersize=4, alpha=0.7, label=interface)
    ax.axvline(1, color="0.3", linewidth=1)
    ax.set(xscale="log", xlabel="the fastest peer's time over jaxreg's, warm")
    ax.set_yticks(range(len(families)), families)
    ax.invert_yaxis()
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    plt.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases with all of these in their names")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--data", type=Path, help="with hitters.csv, diabetes64.csv, eyedata.csv")
    parser.add_argument("--plot", type=Path, help="a file for a picture of the ratios")
    parser.add_argument("--table", type=Path, help="a CSV file, whose other cases are kept")
    arguments = parser.parse_args()
    chosen = [c for c in cases(arguments.data) if all(word in str(c) for word in arguments.only)]
    if not chosen:
        parser.error("no case has all of those words in its name")
    table = arguments.table
    rows = read_table(table) if table and table.exists() else []
    print(f"Seed {arguments.seed}. A ratio is the peer's time over ours, for one problem.")
    for new in measure(chosen, arguments.seed, arguments.data):
        print(new, file=sys.stderr, flush=True)
        rows = [*(row for row in rows if row.case != new.case), new]
        if table:
            write_table(table, rows)
    summarise(rows)
    if arguments.plot:
        draw(rows, arguments.plot)
    sys.exit(not all(row.agrees for row in rows))


if __name__ == "__main__":
    main()
