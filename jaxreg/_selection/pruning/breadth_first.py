"""The best subsets of few columns by training error, in NumPy, with no search to compile.

It decides one column at a time in all nodes at once. Their matrices are those of `inverses`, a node
to a lane. Dropping t columns costs at least what the t-th cheapest costs alone, which prunes.
"""

import numpy as np

from jaxreg._core.backend.arrays import Array, rounding, stacked
from jaxreg._core.backend.control import attempted, require
from jaxreg._core.guard.gaps import exceeds
from jaxreg._core.problem import Problems
from jaxreg._core.rows.limits import limits
from jaxreg._selection.job import Found, Job
from jaxreg._selection.runs import Request, rankings

_MOST_UNITS, _MOST_ENTRIES = 28, 2**18


@attempted
def breadth_first(problems: Problems, columns: Array, request: Request) -> Found:
    """Every run of a search that training error ranks."""
    job = request.job
    require(0 < job.units.count <= _MOST_UNITS and job.top == 1 and not job.units.grouped)
    require(problems.whole.source is None)
    return stacked([_search(G, job) for G in rankings(problems, columns, request=request)[1]])


def _search(G: Array, job: Job) -> Found:
    """It gives up on ties, on nearly dependent columns, and where there are too many nodes."""
    count, sizes = job.units.count, np.array(job.sizes)
    require(G.diagonal().all() and exceeds(G, np.ones(len(G), bool), limits(G).fits))
    C = np.linalg.inv(G[:-1, :-1])
    b, margin = C @ G[-1, :-1], 16 * rounding(G) * C.trace()
    M = np.block([[C, b[:, None]], [b, b @ G[-1, :-1] - G[-1, -1]]])
    M = M[job.units.fixed :, job.units.fixed :]

    order, seeds = _backward(M)
    best = np.full(count + 1, -np.inf)
    best[sizes] = seeds[sizes]
    M, codes, size = M[order][:, order, None], np.zeros(1, np.int64), np.full(1, count)
    for j in order[:-1]:
        rest = M[1:, 1:]
        M = np.concatenate([rest, rest - M[1:, :1] * (M[:1, 1:] / M[0, 0])], -1)
        codes, size = np.concatenate([codes | 1 << j, codes]), np.concatenate([size, size - 1])
        rss, costs = -M[-1, -1], M[-1] ** 2 / M.diagonal().T
        np.minimum.at(best, size, rss)
        costs[-1] = 0
        costs.sort(0)
        live = (rss - margin + costs <= best[size - np.arange(len(M))[:, None]]).any(0)
        M, codes, size = M.compress(live, -1), codes[live], size[live]
        require(M.size <= _MOST_ENTRIES)
    require(len(size) == len(sizes))
    masks = codes[size.argsort(), None, None] >> np.arange(count) & 1 == 1
    return Found(masks, best[sizes, None], np.ones(len(sizes), bool))


def _backward(M: Array) -> tuple[Array, Array]:
    """The columns from the last dropped to the first, then y, and the RSS of each size."""
    order, rss, gone = [len(M) - 1], [-M[-1, -1]], np.zeros(len(M) - 1)
    for _ in gone:
        j = (M[-1, :-1] ** 2 / (M.diagonal()[:-1] + (gone > 0)) + gone).argmin()
        M, gone[j] = M - M[j, :, None] * (M[j] / M[j, j]), np.inf
        order.append(j)
        rss.append(-M[-1, -1])
    return np.array(order[::-1]), np.array(rss[::-1])
