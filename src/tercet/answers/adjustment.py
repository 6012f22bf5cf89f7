"""P-values adjusted for multiple tests, as R's p.adjust defines them."""

import numpy as np

from tercet.arrays import Array

METHODS = ("BH", "BY", "bonferroni", "holm", "hochberg", "hommel")


def _hommel(p: Array) -> Array:
    """The largest Simes p-value among the sets of each size that hold a test (Wright 1992)."""
    found = p.copy()
    for size in range(2, len(p) + 1):
        simes = (size * p[1 - size :] / np.arange(2, size + 1)).min()
        found = np.maximum(found, np.minimum(size * np.minimum(p, p[-size]), simes))
    return found


def _of_sorted(p: Array, method: str) -> Array:
    count, rank = len(p), np.arange(1, len(p) + 1)
    if method == "bonferroni":
        return count * p
    if method == "holm":
        return np.maximum.accumulate(rank[::-1] * p)
    if method == "hommel":
        return _hommel(p)
    factors = rank[::-1] if method == "hochberg" else count / rank
    if method == "BY":
        factors = factors * (1 / rank).sum()
    return np.minimum.accumulate((factors * p)[::-1])[::-1]


def adjusted(p: Array, method: str) -> Array:
    """A missing p-value stays missing, and is not counted as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    found = np.full(len(p), np.nan)
    found[order] = np.minimum(_of_sorted(p[order], method), 1)
    return found
