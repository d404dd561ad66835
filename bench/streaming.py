"""Rows reduced chunk by chunk, beside NumPy's XᵀX of the same chunks."""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

import jaxreg
from bench.memory import peak_mib
from bench.timing import readable

_SOURCES = 8  # distinct chunks, together far larger than the cache, of which the stream is made


def stream(rows, columns, chunk, offset):
    """The same few chunks over and over, as drawing new ones would take most of the time."""
    rng = np.random.default_rng(0)
    chunks, coef = [], rng.standard_normal(columns)
    for _ in range(_SOURCES):
        X = rng.standard_normal((chunk, columns)) + offset
        chunks.append((X, X @ coef + rng.standard_normal(chunk)))
    return [chunks[i % _SOURCES] for i in range(rows // chunk)]


def timed(reduce, chunks):
    """The seconds, the sum, and the peak memory after a tenth of the chunks and after all."""
    total, peaks, start = 0, [], time.perf_counter()
    for i, (X, y) in enumerate(chunks, 1):
        total = total + reduce(X, y)
        if i in (max(1, len(chunks) // 10), len(chunks)):
            peaks.append(peak_mib())
    return time.perf_counter() - start, total, peaks


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.streaming", description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--chunk", type=int, default=100_000)
    arguments = parser.parse_args()
    for offset in 0, 100:
        chunks = stream(arguments.rows, arguments.columns, arguments.chunk, offset)
        ours, total, peaks = timed(jaxreg.moments, chunks)
        theirs, products, _ = timed(lambda X, y: X.T @ X, chunks)
        with threadpool_limits(1):
            theirs = min(theirs, timed(lambda X, y: X.T @ X, chunks)[0])
        difference = abs(total.about_zero().xx - products).max() / products.max()
        print(
            f"{total}, means {offset}: {readable(ours)}, which is {ours / theirs:.2f} times "
            f"NumPy's {readable(theirs)}, agreeing to {difference:.0e}. Peak memory "
            f"{peaks[0]:.0f} MiB after a tenth, and {peaks[-1]:.0f} MiB at the end."
        )


if __name__ == "__main__":
    main()
