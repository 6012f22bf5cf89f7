"""Null distributions made by listing, or sampling, the ways to rearrange labels or counts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammaln

from tercet.arrays import Array, Indices
from tercet.engines.sampler import stream
from tercet.progress import announce

SHUFFLES = 99_999
MOST_LISTED = 12_000_000  # Arrangements × rows.
_MOST_NUMBERS = 5_000_000
_BATCH_VALUES = 500_000
_TIE = 1e-9


@dataclass(frozen=True, slots=True)
class Null:
    """The statistic of every arrangement, or of the data and a random sample of arrangements."""

    observed: float
    values: Array

    def p(self, alternative: str, centre: float | None = None) -> float:
        """Two-sided: as far from `centre`, or without one, twice the smaller tail."""
        values, observed = self.values, self.observed
        if alternative == "two-sided":
            if centre is None:
                return min(2 * min(self.p("less"), self.p("greater")), 1.0)
            values, observed = np.abs(values - centre), abs(observed - centre)
        elif alternative == "less":
            values, observed = -values, -observed
        # Rounding must not separate values that are equal.
        sizes = np.abs(values[np.isfinite(values)])
        slack = _TIE * (abs(observed) + np.quantile(sizes, 0.75)) if math.isfinite(observed) else 0
        return float(np.mean(values >= observed - slack))


def count_arrangements(labels: Indices, blocks: Sequence[Indices] | None = None) -> float:
    """How many distinct ways there are to reorder the labels within blocks."""
    parts = [labels] if blocks is None else [labels[rows] for rows in blocks]
    log_count = sum(
        gammaln(len(part) + 1) - gammaln(np.unique(part, return_counts=True)[1] + 1).sum()
        for part in parts
    )
    return round(math.exp(log_count)) if log_count < 30 else math.inf


def can_list(labels: Indices, blocks: Sequence[Indices] | None = None) -> bool:
    return count_arrangements(labels, blocks) * len(labels) <= MOST_LISTED


def rearranged(
    statistic: Callable[[Indices], Array],
    labels: Indices,
    *,
    shuffles: int | None,
    seed: int,
    blocks: Sequence[Indices] | None = None,
) -> Null:
    """`statistic` maps arrangements × rows to a value each. Without `shuffles`, list them all."""
    announce("Rearranging the data")
    blocks = [np.arange(len(labels))] if blocks is None else blocks
    observed, size = float(statistic(labels[None])[0]), max(_BATCH_VALUES // len(labels), 1)
    if shuffles is None:
        listed = _every_arrangement(labels, blocks)
        values = [statistic(listed[first : first + size]) for first in range(0, len(listed), size)]
        return Null(observed, np.concatenate(values))
    rng, values = stream(seed, "rearrange"), [np.array([observed])]
    # Blocks of one size are shuffled in one call.
    stacks = [
        np.array([rows for rows in blocks if len(rows) == length])
        for length in sorted(set(map(len, blocks)))
    ]
    for first in range(0, shuffles, size):
        batch = np.empty((min(size, shuffles - first), len(labels)), dtype=np.intp)
        for rows in stacks:
            batch[:, rows] = rng.permuted(np.tile(labels[rows], (len(batch), 1, 1)), axis=2)
        values.append(statistic(batch))
    return Null(observed, np.concatenate(values))


def group_sums(labels: Indices, values: Array, groups: int) -> Array:
    """Arrangements × groups."""
    cells = labels + groups * np.arange(len(labels))[:, None]
    sums = np.bincount(cells.ravel(), np.tile(values, len(labels)), len(labels) * groups)
    return sums.reshape(-1, groups)


def _every_arrangement(labels: Indices, blocks: Sequence[Indices]) -> Indices:
    listed = np.zeros((1, len(labels)), dtype=np.min_scalar_type(labels.max()))
    for rows in blocks:
        kinds, counts = np.unique(labels[rows], return_counts=True)
        left, steps = np.tile(counts.astype(np.int32), (len(listed), 1)), []
        for _ in rows:
            parent, kind = np.nonzero(left)
            left = left[parent]
            left[np.arange(len(left)), kind] -= 1
            steps.append((parent, kinds[kind].astype(listed.dtype)))
        # Trace each finished arrangement back, so that no partial one is ever copied.
        origin, chosen = np.arange(len(left)), []
        for parent, label in reversed(steps):
            chosen.append(label[origin])
            origin = parent[origin]
        listed = listed[origin]
        listed[:, rows] = np.transpose(chosen)
    return listed


class _TooManyError(Exception):
    """There are too many tables to list."""


def _branch(low: Indices, high: Indices, size: int = 2) -> tuple[Indices, Indices]:
    """For each state of `size` numbers, every count from `low` to `high`: parent and count."""
    widths = high - low + 1
    if widths.sum() * size > _MOST_NUMBERS:
        raise _TooManyError
    parent = np.repeat(np.arange(len(low)), widths)
    return parent, np.arange(len(parent)) - (np.cumsum(widths) - widths - low)[parent]


def _share_as_rare(surprise: Array, observed: float, ways: Array | float = 1.0) -> float:
    """Each table has a probability proportional to exp(-surprise)."""
    weights = ways * np.exp(surprise.min() - surprise)
    return float(weights[surprise >= observed - 1e-7].sum() / weights.sum())


def _sampled_share(draw: Callable[[int], Array], cells: int, observed: float) -> float:
    announce("Sampling tables")
    size = max(_BATCH_VALUES // cells, 1)
    batches = (draw(min(size, SHUFFLES - first)) for first in range(0, SHUFFLES, size))
    return (1 + sum(int((batch >= observed - 1e-7).sum()) for batch in batches)) / (1 + SHUFFLES)


def fisher_p(table: Indices, seed: int) -> tuple[float, bool]:
    """The chance, given the margins, of a table no likelier than this; and whether it is exact."""
    table = table if table.shape[0] <= table.shape[1] else table.T
    rows, columns = np.sort(table.sum(axis=1)), np.sort(table.sum(axis=0))
    observed = gammaln(table + 1).sum()
    try:
        surprise, ways = _every_table(rows, columns)
    except _TooManyError:
        draw = partial(_random_tables, rows, columns, stream(seed, "tables"))
        return _sampled_share(draw, len(rows), observed), False
    return _share_as_rare(surprise, observed, ways), True


def _random_tables(rows: Indices, columns: Indices, rng: np.random.Generator, size: int) -> Array:
    """sum(log count!) for tables drawn with these margins, a cell at a time."""
    left, surprise = np.repeat(rows[:, None], size, axis=1), np.zeros(size)
    for total in columns[:-1]:
        needed, later = np.full(size, total), left.sum(axis=0)
        for row in left:
            later -= row
            count = rng.hypergeometric(row, later, needed)
            row -= count
            needed -= count
            surprise += gammaln(count + 1)
    return surprise + gammaln(left + 1).sum(axis=0)


def _every_table(rows: Indices, columns: Indices) -> tuple[Array, Array]:
    """Each value of sum(log count!), and in how many ways it arises.

    Columns are filled in turn. Partial tables with the same sum, and the same row totals left in
    any order, have the same future and are merged (the network of Mehta and Patel 1983).
    """
    left, surprise, ways = rows[None], np.zeros(1), np.ones(1)
    for position, total in enumerate(columns[:-1]):
        if position:
            left = np.sort(left, axis=1)
            keys = np.column_stack([left, np.rint(surprise * 1e9)])
            order = np.lexsort(keys.T)
            starts = np.flatnonzero(np.r_[True, np.diff(keys[order], axis=0).any(axis=1)])
            ways = np.add.reduceat(ways[order], starts)
            left, surprise, ways = left[order[starts]], surprise[order[starts]], ways / ways.max()
        needed = np.full(len(left), total)
        for row in range(len(rows)):
            least = np.maximum(needed - left[:, row + 1 :].sum(axis=1), 0)
            parent, count = _branch(least, np.minimum(needed, left[:, row]), len(rows))
            left, needed, ways = left[parent], needed[parent] - count, ways[parent]
            left[:, row] -= count
            surprise = surprise[parent] + gammaln(count + 1)
    return surprise + gammaln(left + 1).sum(axis=1), ways


def multinomial_p(counts: Indices, shares: Array, seed: int) -> tuple[float, bool]:
    """The chance of counts no likelier than these; and whether it is exact."""

    def rarity(count: Indices, share: Array) -> Array:
        return gammaln(count + 1) - count * np.log(share)

    observed, left, surprise = rarity(counts, shares).sum(), counts.sum()[None], np.zeros(1)
    try:
        for share in shares[:-1]:
            parent, count = _branch(np.zeros_like(left), left)
            left, surprise = left[parent] - count, surprise[parent] + rarity(count, share)
    except _TooManyError:
        rng = stream(seed, "counts")
        return _sampled_share(
            lambda size: rarity(rng.multinomial(counts.sum(), shares, size), shares).sum(axis=1),
            len(counts),
            observed,
        ), False
    return _share_as_rare(surprise + rarity(left, shares[-1]), observed), True
