"""A pedigree's additive relationships, as each individual given its parents (Henderson 1976)."""

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.inputs.relatives.pedigree import Pedigree
from tercet.numerics.compiled import kernel
from tercet.numerics.threads import check_stop
from tercet.regression.sparse.dependence import Dependence

_AT_ONCE = 500  # Individuals, between two chances to hear Ctrl-C.
_LEAST_VARIANCE = 1e-8  # Lines that were selfed for long differ from their parent by nothing.


@kernel
def _inbreed(
    parents: Indices, generation: Indices, own: Indices, found: Array, shares: Array, lists: Indices
) -> None:
    """Write F and the Mendelian variance of each of `own`, by Meuwissen and Luo's (1992) method.

    1 + F sums each ancestor's variance times its squared share. Ancestors wait in a linked list for
    each generation, so that a share is whole before it is passed on.
    """
    inbreeding, variance, heads, following = found[0], found[1], lists[0], lists[1]
    for i in own:
        sire, dam = parents[i]
        variance[i] = 0.5 - (inbreeding[sire] + inbreeding[dam]) / 4
        if sire < 0 or dam < 0:
            continue
        total, shares[i], heads[generation[i]], following[i] = 0.0, 1.0, i, -1
        for number in range(generation[i], -1, -1):
            j, heads[number] = heads[number], -1
            while j >= 0:
                for parent in parents[j]:
                    if parent >= 0:
                        if shares[parent] == 0:
                            following[parent] = heads[generation[parent]]
                            heads[generation[parent]] = parent
                        shares[parent] += max(shares[j] / 2, 1e-150)
                total, shares[j] = total + shares[j] * shares[j] * variance[j], 0.0
                j = following[j]
        inbreeding[i] = total - 1


def inbreeding_of(parents: Indices, generation: Indices) -> Array:
    """Each individual's F, and then its Mendelian variance. Full sibs are worked out once."""
    count = len(parents)
    found, shares, lists = np.zeros((2, count + 1)), np.zeros(count), np.full((2, count), -1)
    found[0, -1] = -1.0  # With this for an unknown parent, one formula serves for all.
    pairs = np.sort(parents, axis=1) @ np.array([count + 1, 1])
    _, eldest, family = np.unique(pairs, return_index=True, return_inverse=True)
    for own in np.split(np.arange(count), np.flatnonzero(np.diff(generation)) + 1):
        firsts = own[eldest[family[own]] == own]
        for part in np.array_split(firsts, 1 + len(firsts) // _AT_ONCE):
            check_stop()
            _inbreed(parents, generation, part, found, shares, lists)
        found[:, own] = found[:, eldest[family[own]]]
    return found[:, :-1]


def with_ancestors(pedigree: Pedigree, wanted: Indices) -> Mask:
    kept = np.zeros(len(pedigree.names) + 1, bool)
    kept[wanted] = True
    cuts = np.flatnonzero(np.diff(pedigree.generation)) + 1
    for own in reversed(np.split(np.arange(len(pedigree.names)), cuts)):
        kept[pedigree.parents[own[kept[own]]]] = True
    return kept[:-1]


def mendelian(parents: Indices, variance: Array) -> Dependence:
    """Each is the mean of its parents, plus noise of this variance. Parents come first in both."""
    own, is_selfed = np.arange(len(parents))[:, None], parents[:, 0] == parents[:, 1]
    weights = np.where(is_selfed[:, None], [1.0, 0.0], 0.5) * (parents >= 0)
    members = np.hstack([own, np.where(weights > 0, parents, own)])
    table = np.hstack([np.ones_like(own), -weights])
    table /= np.sqrt(np.maximum(variance, _LEAST_VARIANCE))[:, None]
    return Dependence(members[::-1].copy(), own[::-1, 0].copy(), table)
