"""Time jaxreg beside NumPy and the installed peers, and compare the answers."""

import argparse
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

from bench import derivatives, peers, penalized, workloads
from bench.timing import once, ratio, readable, warm


def report(workload):
    """Print one workload's rows, and return our time and whether all the answers agreed."""
    first, ours = once(workload.ours), warm(workload.ours)

    def gap(run):
        return f", gap {workload.gap(run.answer):.0e}" if workload.gap else ""

    times = f"{readable(ours.seconds)} (first call {readable(first.seconds)})"
    print(f"\n{workload.name}: {times}{gap(ours)}")
    agreed = True
    for name, rival in workload.rivals.items():
        try:
            run = rival(ours.answer)
        except peers.NotInstalled:
            print(f"  {name:14} skipped: not installed")
            continue
        except subprocess.TimeoutExpired as stop:
            least = stop.timeout / ours.seconds
            print(f"  {name:14} stopped after {stop.timeout:.0f} s, so over {least:.0f}x")
            continue
        gain, difference = ratio(ours, run), workload.difference(ours.answer, run.answer)
        agrees = difference <= workload.tolerance
        agreed &= agrees
        notes = f"{'agrees to' if agrees else 'DIFFERS by'} {difference:.0e}{gap(run)}"
        if workload.target and workload.target[1] and name.startswith(workload.target[0]):
            target = workload.target[1]
            notes += f", target {target}x {'met' if gain >= target else 'MISSED'}"
        seconds = "~" * run.sampled + readable(run.seconds)
        print(
            f"  {name:14}{seconds:>10}{gain:>11,.{0 if gain >= 100 else 2}f}x  {notes}",
            flush=True,
        )
        time.sleep(0.3)  # let the rival's idle threads stop spinning
    return ours.seconds, agreed


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the jobs with this in their name")
    parser.add_argument("--seed", type=int, default=0, help="for the generated data")
    parser.add_argument("--data", type=Path, help="a folder with diabetes64.csv and ozone44.csv")
    arguments = parser.parse_args()
    print(
        f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores, "
        f"NumPy {np.__version__}, seed {arguments.seed}\n"
        "Ratios are the rival's time over ours. ~ marks a time scaled up from a sample."
    )
    jobs = itertools.chain(
        workloads.searches(arguments.seed),
        workloads.proofs(arguments.seed, arguments.data),
        penalized.jobs(arguments.seed),
        derivatives.jobs(arguments.seed),
    )
    agreed = [report(job)[1] for job in jobs if arguments.only in job.name]
    if not agreed:
        parser.error(f"no job has {arguments.only!r} in its name")
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
