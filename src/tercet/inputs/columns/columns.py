"""A column before and after it is read as numbers or labels, and the checks on its numbers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.arrays import Array, Indices, Mask
from tercet.errors import InputError
from tercet.inputs.columns.cells import is_date_serial, names_a_date, number_name, present
from tercet.inputs.columns.numerals import parse_number, proven_marks
from tercet.language.expressions import spell
from tercet.messages import listing, option, quote

_LOW_CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999)
_HIGH_CODES = (999, 999.9, 9999, 99999)


@dataclass(frozen=True, slots=True)
class Numbers:
    """A measured column. Missing values are NaN."""

    values: Array
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Labels:
    """A column of groups. `codes` index `levels`, the reference first; missing is -1."""

    codes: Indices
    levels: tuple[str, ...]
    notes: tuple[str, ...] = ()
    is_ordered: bool = False  # The user ranked the levels.


Column = Numbers | Labels


def is_missing(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column.values)


def gaps_below_labels(column: Column) -> Mask | None:
    """The missing rows, if a value seems to be written only on the first row of each block."""
    gaps = is_missing(column)
    if gaps[0] or not gaps.any():
        return None
    if isinstance(column, Labels):
        written = column.codes[~gaps]
        needed = len(written) // 2 + 1
    else:  # Every measurement differs from the last, so numbers must show the pattern throughout.
        written = column.values[~gaps]
        needed = len(written) if gaps[-1] else len(written) - 1
    n_blocks = np.count_nonzero(gaps[1:] & ~gaps[:-1])
    has_pattern = n_blocks >= max(needed, 2) and np.mean(written[1:] == written[:-1]) < 0.1
    return gaps if has_pattern else None


@dataclass(frozen=True, slots=True)
class Text:
    """Cells as written. Each distinct spelling is stored, and so examined, only once."""

    codes: Indices
    spellings: Sequence[str]
    is_categorical: bool = False  # The user declared these to be groups, in this order.
    is_ordered: bool = False  # And that the order is one of rank.

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Text":
        distinct = dict.fromkeys(cells)
        if len(distinct) == len(cells):  # As with names of species or samples.
            return cls(np.arange(len(cells), dtype=np.intp), list(cells))
        position = {cell: code for code, cell in enumerate(distinct)}
        codes = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
        return cls(codes, list(position))

    def trimmed(self) -> "Text":
        """Without the spellings that no row has, unless they are declared groups."""
        if self.is_categorical:
            return self
        used, codes = np.unique(self.codes, return_inverse=True)
        return Text(codes, [self.spellings[code] for code in used.tolist()])


Contents = Text | NDArray[Any]  # The array holds floats or integers.


@dataclass(frozen=True, slots=True)
class RawColumn:
    """A named column whose contents are fetched on first use."""

    name: str
    contents: Callable[[], Contents]
    # Where a parser has already made numbers, labels need the spelling back: "01" is not "1".
    as_written: Callable[[], Text] | None = None
    is_numeric: bool = False  # Known without fetching the contents.
    holds_groups: bool = False  # The file says so, whatever the cells look like.
    merged: Sequence[str] = ()  # Cells such as C2:C5, whose one value was given to several rows.
    header: tuple[str, ...] = ()  # Its label in each header row, where that is not just its name.
    position: int | None = None  # On its page, counting from 0.


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The user's instructions for reading cells. None leaves the choice to the reader."""

    decimal: str | None = None
    missing: frozenset[str] | None = None

    def present(self, cells: Iterable[str]) -> list[str]:
        """The tidy cells that are not missing among numbers, by custom or as declared."""
        return [cell for cell in present(cells) if cell not in (self.missing or ())]


@dataclass(frozen=True, slots=True)
class Context:
    """All that reading one column needs to know about the table around it."""

    name: str
    source: str
    row_numbers: Sequence[int]
    options: Options
    delimiter: str | None
    marks_in_table: Callable[[], frozenset[str]]  # The decimal marks that any column proves.
    is_bound: bool = False  # Whether an infinite value just leaves it open, as an empty cell does.

    @property
    def column(self) -> str:
        return f"Column {quote(self.name)}"

    @property
    def as_factor(self) -> str:
        """How a formula asks for this column as groups."""
        return f"factor({spell(quote(self.name)[1:-1])})"

    @property
    def advice_on_dates(self) -> str:
        return (
            "For a trend or a duration, add a column of numbers, such as days since the start. "
            f"To treat each as a group, write {self.as_factor}."
        )

    def cite(self, rows: Indices, text_of: Callable[[int], str]) -> str:
        """Such as 'row 3 of birds.csv says "<0.5" and row 9 says "lost"'."""
        cited: list[str] = []
        for row in rows[:5]:
            where = "" if cited else f" of {self.source}"
            cited.append(f"row {self.row_numbers[row]}{where} says {quote(text_of(row))}")
        return listing(cited, total=len(rows))

    def declared_missing(self, values: Array) -> Array:
        """The values, with those that the user's `missing` names, such as -999, made NaN."""
        for word in self.options.missing or ():
            mark = self.options.decimal or next(iter(proven_marks([word])), ".")
            if (code := parse_number(word, mark)) is not None:
                values = np.where(values == code, np.nan, values)
        return values

    def checked_numbers(self, values: Array, notes: tuple[str, ...] = ()) -> Numbers:
        """Numbers that a model may use, or an error that says why it may not."""
        values = self.declared_missing(values)
        if self.is_bound:
            values = np.where(np.isinf(values), np.nan, values)
        if (infinite := np.flatnonzero(np.isinf(values))).size:
            raise InputError(
                f"{self.column} should hold finite numbers, but "
                f"{self.cite(infinite, lambda row: str(values[row]))}. This often comes from "
                "dividing by zero or taking the log of zero. Correct the value, or leave it empty."
            )
        if names_a_date(self.name):
            present = np.flatnonzero(~np.isnan(values))
            if present.size and is_date_serial(values[present]):
                raise InputError(
                    f"{self.column} seems to hold dates stored as numbers: "
                    f"{self.cite(present[:1], lambda row: number_name(values[row]))}. "
                    f"{self.advice_on_dates} If these are measurements, rename the column."
                )
        return Numbers(values, (*notes, *self._check_codes_for_missing(values)))

    def _check_codes_for_missing(self, values: Array) -> list[str]:
        """Refuse a code such as -999 that cannot be a measurement, and note a doubtful one."""
        lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
        if lowest in _LOW_CODES and not ((values > lowest) & (values < lowest / 2)).any():
            code = lowest
        elif highest in _HIGH_CODES and not ((values < highest) & (values > highest / 10)).any():
            code = highest
        else:
            return []
        name, others = number_name(code), values[np.abs(values - code) > 0]
        if not others.size:
            return []
        advice = f"If it marks a missing value, say so with {option('missing', name)}."
        if code < 0:
            is_sure = others.min() >= 0 or others.min() - code > 5 * np.ptp(others)
        else:  # Counts have long tails.
            is_sure = (others % 1 != 0).any() or np.count_nonzero(values == code) > 1
        if is_sure and len(others) > 2 and self.options.missing is None:
            where = self.cite(np.flatnonzero(values == code), lambda _: name)
            raise InputError(
                f"{self.column} has a value far from all the others: {where}. {advice} If it is a "
                'measurement, give that option as "".'
            )
        return [f"{self.column} holds {name}, which was used as a measurement. {advice}"]
