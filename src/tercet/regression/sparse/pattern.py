"""Where the group effects sit, and the pattern of their Cholesky factor, computed once."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.errors import InputError
from tercet.numerics.compiled import kernel
from tercet.numerics.dense import SMALL
from tercet.regression.sparse.dependence import Dependence, Known, joined

MOST_DENSE = 10_000
MOST_ENTRIES = 100_000_000  # In the factor; twice those of the largest dense block.


class Effects(NamedTuple):
    """One block of Λ, and what its effects act on."""

    codes: Indices  # Each row's level, from 0.
    columns: Array  # Effects × rows.
    dependence: Dependence | None = None  # Between the levels, for each effect alike.
    nodes: Indices | None = None  # Each level's, if not its own number. At -1 the effect is zero.
    known: Known | None = None  # In place of a dependence, unless that only fills its values.
    # Further codes and columns, where a row takes the same effects at several different levels.
    more: tuple[tuple[Indices, Array], ...] = ()

    @property
    def ways(self) -> tuple[tuple[Indices, Array], ...]:
        return (self.codes, self.columns), *self.more


def ways_in_order(terms: Sequence[Effects]) -> list[tuple[int, int]]:
    """The number of a term and of one of its ways, as a pattern's entries have them."""
    further = [(n, 1 + k) for n, term in enumerate(terms) for k in range(len(term.more))]
    return [(n, 0) for n in range(len(terms))] + further


class Precision(NamedTuple):
    """The prior precision P of u: the identity, except among nodes that depend on each other."""

    anchor: Array  # 1 for an independent entry, and 0 for a node.
    dependence: Dependence
    slot: Indices  # Nodes × pairs of members (a ≥ b): the pair's position in the factor.
    known: Known
    known_slot: Indices


class Pattern(NamedTuple):
    """Group effects b = Λu, with u ~ N(0, P⁻¹) and Λ block diagonal, effects × effects.

    An effect is one column of one group term. A cell is a combination of levels that occurs.
    Each effect has an entry in every row, and any further entries follow those of all the effects.
    """

    z: Array  # Entries × rows: what the effect is multiplied by.
    place: Indices  # Entries × rows: its position in u.
    cell: Indices  # Each row's cell.
    slot: Indices  # Pairs of entries (a ≥ b) × cells: the pair's position in the factor.
    # A row per entry: its effect, the first entry and the size of its block, and its position in u
    # if that is the same in all rows, or else -1.
    entry: Indices
    # A row per effect: its block's first effect, size and levels, and the block's start in u.
    block: Indices
    # The factor by columns: column j is entries begin[j]:end[j], the diagonal first.
    begin: Indices
    end: Indices
    row: Indices
    dense_from: int  # The columns from here on are stored as a square, for LAPACK.
    prior: Precision

    def at(self, extra: Array) -> "Pattern":
        """With a constant P, which is that at these values of the parameters."""
        dependence = self.prior.dependence.at(extra)
        if dependence is self.prior.dependence:
            return self
        return self._replace(prior=self.prior._replace(dependence=dependence))

    @property
    def of_groups(self) -> Mask:
        """Which effects differ between groups of rows, as those of a smooth do not."""
        return self.entry[: len(self.block), 3] < 0

    @property
    def fewest_groups(self) -> float:
        return float(self.block[self.of_groups, 2].astype(float).min(initial=math.inf))

    def loadings(self, factor: Array) -> Array:
        """Λ'z, by entry and row."""
        effect, first = self.entry[:, :2].T
        return (factor[np.ix_(effect, effect)] * np.equal.outer(first, first)).T @ self.z


@kernel
def _walk_rows(
    high: Indices, low: Indices, work: Indices, cursor: Indices, row: Indices, stop: int
) -> bool:
    """Visit each entry of the factor left of column `stop`, given the matrix's, sorted by row.

    Row i of the factor is the union of the paths from row i of the matrix up the elimination
    tree (Davis 2006, Direct Methods for Sparse Linear Systems, ch. 4). An empty `row` only counts.
    Returns whether the factor is small enough to finish.
    """
    parent, seen, visits = work[0], work[1], 0
    for entry in range(len(high)):
        if visits > MOST_ENTRIES:
            return False
        i, j = high[entry], low[entry]
        while j < i and j < stop and seen[j] != i:
            seen[j], visits = i, visits + 1
            if len(row):
                row[cursor[j]] = i
            cursor[j] += 1
            if parent[j] < 0:
                parent[j] = i
            j = parent[j]
    return True


@kernel
def _find_slots(
    high: Indices, low: Indices, begin: Indices, end: Indices, row: Indices, slot: Indices
) -> None:
    for entry in range(len(high)):
        left, right = np.int64(begin[low[entry]]), np.int64(end[low[entry]])
        while right - left > 1:
            middle = (left + right) // 2
            if row[middle] <= high[entry]:
                left = middle
            else:
                right = middle
        slot[entry] = left


def _cells(codes: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Each row's cell, and one row of each cell."""
    varying = [code for code in codes if code.min() < code.max()] or codes[:1]
    finest, *others = sorted(varying, key=lambda code: -int(code.max()))
    cell = (np.cumsum(np.bincount(finest) > 0) - 1)[finest]
    example = np.empty(cell.max() + 1, np.int64)
    example[cell] = np.arange(len(cell))
    for code in others:
        if not np.array_equal(code[example][cell], code):
            keys, cell = np.unique(cell * (int(code.max()) + 1) + code, return_inverse=True)
            example = np.empty(len(keys), np.int64)
            example[cell] = np.arange(len(cell))
    return cell, example


def _dense_start(counts: Indices) -> int:
    """Where to switch to LAPACK, which does the same arithmetic about 30 times faster."""
    left = np.arange(len(counts), -1, -1.0)
    cost = np.concatenate([[0], np.cumsum(counts**2.0)]) + left**3 / 90
    cost[(left > 0) & (left < SMALL)] = np.inf
    return int(np.argmin(cost))


def _entries(place: Indices, dependence: Dependence, known: Known) -> tuple[Indices, Indices]:
    """The row and column of each pair of effects in each cell, in each node, and that is known."""
    members = dependence.members
    first, second = (
        np.concatenate([place[of_cells].ravel(), members[:, of_nodes].ravel(), own])
        for of_cells, of_nodes, own in zip(
            _pairs(len(place)), _pairs(members.shape[1]), known.members, strict=True
        )
    )
    return np.maximum(first, second), np.minimum(first, second)


@cache
def _pairs(size: int) -> tuple[Indices, ...]:
    return np.tril_indices(size)


def _below_diagonal(high: Indices, low: Indices) -> tuple[Indices, Indices]:
    """Sorted by row."""
    below = np.flatnonzero(high > low)
    below = below[np.argsort(high[below])]
    return high[below], low[below]


def _symbolic(high: Indices, low: Indices, size: int) -> tuple[Indices, Indices, Indices, int]:
    high, low = _below_diagonal(high, low)
    counts = np.ones(size, np.int64)
    counted = _walk_rows(high, low, np.full((2, size), -1), counts, np.empty(0, np.uint32), size)
    split = _dense_start(counts)
    dense, sparse_entries = size - split, int(counts[:split].sum())
    if dense > MOST_DENSE or not counted:
        raise InputError(
            f"The groupings cross so widely that more than {MOST_DENSE:,} group effects, which is "
            "the limit, all depend on each other. Drop a crossed group term or one of its slopes, "
            "or the oldest generations of a pedigree."
        )
    of_dense = sparse_entries + np.arange(dense) * (dense + 1)
    begin = np.concatenate([np.cumsum(counts[:split]) - counts[:split], of_dense])
    end = begin + np.concatenate([counts[:split], np.arange(dense, 0, -1)])
    row = np.empty(sparse_entries + dense**2, np.uint32)
    row[sparse_entries:].reshape(dense, dense)[:] = np.arange(split, size)
    row[begin] = np.arange(size)
    _walk_rows(high, low, np.full((2, size), -1), begin + 1, row, split)
    return begin.astype(np.uint32), end.astype(np.uint32), row, split


def _without_effects(rows: int) -> Pattern:
    none, table = np.empty(0, np.uint32), np.empty((0, 0), np.uint32)
    prior = Precision(np.empty(0), joined([]), table, Known.joined([], joined([])), none)
    blocks = np.empty((0, 4), np.int64)
    z, place = np.empty((0, rows)), np.empty((0, rows), np.uint32)
    return Pattern(z, place, none, table, blocks, blocks, none, none, none, 0, prior)


def _stretches(terms: Sequence[Effects]) -> tuple[Indices, Indices]:
    """How many levels each term has in u, and where they start."""
    fineness = np.array([1.0 + max(codes.max() for codes, _ in term.ways) for term in terms])
    levels = fineness.astype(np.int64)
    for number, term in enumerate(terms):
        if prior := term.dependence or term.known:
            levels[number] = (term.known or prior).members.max() + 1
            fineness[number] -= 0.5
        fineness[number] /= len(term.ways)
    lengths = levels * [len(term.columns) for term in terms]
    # Eliminating the finest grouping first gives nested groupings and trees no fill at all.
    order = np.argsort(-fineness, kind="stable")
    starts = np.empty_like(levels)
    starts[order] = np.cumsum(lengths[order]) - lengths[order]
    return levels, starts


def _placed(terms: Sequence[Effects], starts: Indices) -> tuple[Array, Indices, Indices]:
    """A pattern's z, place and entry."""
    firsts = np.cumsum([0, *(len(term.columns) for term in terms)])
    columns, places, entries = [], [], list[tuple[int, int, int]]()
    for number, way in ways_in_order(terms):
        term = terms[number]
        (codes, own), size = term.ways[way], len(term.columns)
        nodes = codes if term.nodes is None else term.nodes[codes]
        columns.append(own if term.nodes is None else np.where(nodes < 0, 0, own))
        offsets = (starts[number] + np.arange(size, dtype=np.uint32)[:, None]).astype(np.uint32)
        places.append(offsets + nodes.clip(0).astype(np.uint32) * np.uint32(size))
        entries += [(firsts[number] + k, len(entries), size) for k in range(size)]
    place = np.concatenate(places)
    shared = [int(own[0]) if own.min() == own.max() else -1 for own in place]
    return np.concatenate(columns), place, np.column_stack([entries, shared])


def make_pattern(terms: Sequence[Effects], rows: int) -> Pattern:
    if not terms:
        return _without_effects(rows)
    cell, example = _cells([codes for term in terms for codes, _ in term.ways])
    (levels, starts), sizes = _stretches(terms), np.array([len(term.columns) for term in terms])
    block = np.repeat(np.column_stack([np.cumsum(sizes) - sizes, sizes, levels, starts]), sizes, 0)
    z, place, entry = _placed(terms, starts)
    anchor = np.ones(int((starts + levels * sizes).max()))
    priors = [
        prior._replace(members=prior.members * len(term.columns) + int(start + k))
        for start, term in zip(starts, terms, strict=True)
        for prior in filter(None, [term.dependence, term.known])
        for k in range(len(term.columns))
    ]
    dependence = joined([each for each in priors if isinstance(each, Dependence)])
    known = Known.joined([each for each in priors if isinstance(each, Known)], dependence)
    anchor[dependence.members[:, 0]] = anchor[known.members[0]] = 0
    high, low = _entries(place[:, example].astype(np.int64), dependence, known)
    begin, end, row, dense_from = _symbolic(high, low, len(anchor))
    slots = np.empty(len(high), np.uint32)
    _find_slots(high, low, begin, end, row, slots)
    cuts = math.comb(len(place) + 1, 2) * len(example), len(slots) - known.members.shape[1]
    of_cells, of_nodes, of_known = np.split(slots, cuts)
    pairs = math.comb(dependence.members.shape[1] + 1, 2)
    return Pattern(
        z=z,
        place=place,
        cell=cell.astype(np.uint32),
        slot=of_cells.reshape(-1, len(example)),
        entry=entry.astype(np.int64),
        block=block.astype(np.int64),
        begin=begin,
        end=end,
        row=row,
        dense_from=dense_from,
        prior=Precision(anchor, dependence, of_nodes.reshape(-1, pairs), known, of_known),
    )


def factorisation_cost(pattern: Pattern) -> float:
    """Rough nanoseconds to assemble and factorise once."""
    counts = (pattern.end - pattern.begin)[: pattern.dense_from].astype(float)
    dense = len(pattern.begin) - pattern.dense_from
    entries = pattern.slot.size + len(pattern.prior.known_slot)
    return float(counts @ counts / 2 + 15 * len(counts) + dense**3 / 120 + 3 * entries)


def elimination_tree(pattern: Pattern) -> Indices:
    """Each effect's parent, ignoring the zeros of a dense block. The roots' is their number."""
    size, place = len(pattern.begin), pattern.place.astype(np.int64)
    high, low = _below_diagonal(*_entries(place, pattern.prior.dependence, pattern.prior.known))
    work = np.full((2, size), -1)
    _walk_rows(high, low, work, np.ones(size, np.int64), np.empty(0, np.uint32), size)
    return np.where(work[0] < 0, size, work[0])
