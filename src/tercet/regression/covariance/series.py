"""What the covariances of repeated measures share: each group's rows, in order of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.frame import Frame, SeriesTerm
from tercet.design.terms import Factor, constant_within
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.messages import counted
from tercet.regression.covariance.whitening import Sequential
from tercet.regression.sparse.dependence import Dependence

SAME_TIME = 1e-12  # Of the largest. Arithmetic on times leaves smaller differences.


@dataclass(frozen=True)
class Series:
    """Its nodes are the rows, group by group and from the latest back, so children come first."""

    term: SeriesTerm
    times: Array  # Of each row; for labels, their place in order.

    @cached_property
    def rows(self) -> Indices:
        """Of each node."""
        return np.lexsort([-self.times, self.term.grouping.codes])

    @cached_property
    def earlier(self) -> Indices:
        """How many nodes of its group follow each."""
        codes = self.term.grouping.codes[self.rows]
        return np.searchsorted(codes, codes, side="right") - np.arange(len(codes)) - 1

    @cached_property
    def gaps(self) -> Array:
        """Since each node's parent, and infinite where it has none."""
        return np.where(self.earlier > 0, -np.diff(self.times[self.rows], append=0), np.inf)

    def members(self, parents: int) -> Indices:
        """Each node, then up to so many that came just before it."""
        steps = np.arange(parents + 1)
        nodes = np.arange(len(self.rows))[:, None]
        return nodes + np.where(steps <= self.earlier[:, None], steps, 0)

    def described(self, structure: str, latent: bool) -> str:
        grouping, time = self.term.grouping, self.term.time
        units = counted(len(grouping.levels), "level")
        what = "latent effects" if latent else "residuals"
        return f"{structure} {what} over {time.name}, within {grouping.name} ({units})"

    def has_intercept_in(self, frame: Frame) -> str | None:
        """The name of a group term that gives each series its own level."""
        own = self.term.grouping
        for term in frame.groups:
            alike = len(term.grouping.levels) == len(own.levels)
            if alike and constant_within(term.grouping.codes, own):
                return term.name
        return None


def read_series(term: SeriesTerm, frame: Frame, table: Table) -> Series:
    time, grouping = term.time, term.grouping
    if not isinstance(time, Factor) and len(time.values) != 1:
        raise InputError(f"The time in {term.name} must be one column.")
    series = Series(term, time.codes.astype(float) if isinstance(time, Factor) else time.values[0])
    repeated = np.flatnonzero(series.gaps <= SAME_TIME * np.abs(series.times).max())
    if len(repeated):
        pairs = np.sort([series.rows[repeated], series.rows[repeated + 1]], axis=0)
        first, second = pairs[:, np.argmin(pairs[1])]
        at = series.times[first]
        when = time.levels[int(at)] if isinstance(time, Factor) else f"{at:g}"
        rows = " and ".join(table.row_name(int(frame.rows[row])) for row in (first, second))
        raise InputError(
            f'{term.name} needs one row for each time in each {grouping.name}, but "'
            f'{grouping.levels[grouping.codes[first]]}" has {time.name} = {when} twice, in {rows}. '
            "Average the repeats, or group by whatever was followed through time, as in "
            f"{term.structure}({time.name} | {grouping.name}:replicate)."
        )
    if not series.earlier.any():
        raise InputError(
            f"Every {grouping.name} has one row, so {term.name} has no correlation to estimate. "
            "Group by whatever was measured repeatedly, or remove that term."
        )
    return series


@dataclass(frozen=True, kw_only=True, eq=False)
class ResidualSeries(Sequential):
    series: Series

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.series.term.name

    def units(self) -> list[tuple[Factor, Array]]:
        return [(self.series.term.grouping, np.ones(len(self.series.times)))]

    def dependence(self) -> Dependence:
        """Among the series' nodes."""
        raise NotImplementedError

    def among_rows(self) -> Dependence:
        dependence = self.dependence()
        return dependence._replace(members=self.series.rows[dependence.members])
