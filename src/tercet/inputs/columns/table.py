"""A table whose columns are read as numbers or labels on first use."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tercet.arrays import Array, Mask
from tercet.errors import InputError
from tercet.inputs.columns.cells import StoredNumber, cell_text, number_name, tidy
from tercet.inputs.columns.columns import (
    Column,
    Contents,
    Context,
    Labels,
    Numbers,
    Options,
    RawColumn,
    Text,
    gaps_below_labels,
)
from tercet.inputs.columns.numerals import (
    LIMIT_SIGN,
    is_numeral,
    parse_plain,
    plain_mark,
    proven_marks,
)
from tercet.inputs.columns.text_columns import TextColumn, plain_names
from tercet.inputs.origin import Origin
from tercet.messages import listing, nearest, quote

__all__ = ["Column", "Labels", "Numbers", "Table"]


@dataclass(eq=False, repr=False)
class Table:
    """Named columns of equal length, and where they came from."""

    stored: Sequence[RawColumn]
    row_numbers: Sequence[int]
    source: str  # "iris.csv", or "the table" for a frame
    options: Options
    notes: tuple[str, ...] = ()  # About the whole file, such as a skipped title.
    delimiter: str | None = None
    known_marks: frozenset[str] = frozenset()  # Decimal marks that a parser has already met.
    index: RawColumn | None = None  # A frame's unnamed row labels: found, but not listed.
    origin: Origin | None = None  # The file, with its SHA-256.
    restack: Callable[[Any], "Table"] | None = None  # Reads its page again, by an `Arrangement`.
    stacked_from: int = 0  # So many columns.

    def __post_init__(self) -> None:
        self._by_name: dict[str, list[RawColumn]] = {}
        for column in self.stored:
            self._by_name.setdefault(column.name, []).append(column)
        self.names = tuple(self._by_name)
        if self.index is not None:
            self._by_name.setdefault(self.index.name, [self.index])
        self.n_rows = len(self.row_numbers)
        self._columns: dict[str, Column] = {}
        self._labels: dict[str, Labels] = {}

    def __repr__(self) -> str:
        return f"<Table: {self.n_rows} rows of {listing(self.names, limit=8)} from {self.source}>"

    def column(self, name: str) -> Column:
        """The column as what it holds."""
        if self._find(name).holds_groups:
            return self.labels(name)
        if name not in self._columns:
            self._columns[name] = _as_what_it_holds(self.contents(name), self._context(name))
        return self._columns[name]

    def bounds(self, name: str) -> Numbers:
        """A column of lower or upper bounds, which may be open."""
        found = _as_what_it_holds(self.contents(name), replace(self._context(name), is_bound=True))
        if isinstance(found, Labels):
            raise InputError(
                f"Column {quote(name)} should hold bounds, not {listing(found.levels, limit=4)}. "
                "Give numbers, and leave a cell empty where the bound is open."
            )
        return found

    def with_limits(self, name: str, is_measured: bool = False) -> tuple[Numbers, Array] | None:
        """Numbers among which some are limits such as "<0.5", and each row's side: -1, 0 or 1."""
        text = self.contents(name)
        if not isinstance(text, Text) or text.is_categorical or self._find(name).holds_groups:
            return None
        if not any(sign in "".join(text.spellings) for sign in "<>≤≥＜＞"):
            return None
        cells, absent = list(map(tidy, text.spellings)), self.options.missing or ()
        signs = [None if cell in absent else LIMIT_SIGN.match(cell) for cell in cells]
        # Classes such as "<5" and ">5" are groups.
        if not (any(signs) and (is_measured or any(map(is_numeral, cells)))):
            return None
        pairs = zip(text.spellings, signs, strict=True)
        bare = [sign.string[sign.end() :] if sign else cell for cell, sign in pairs]
        try:
            found = _as_what_it_holds(replace(text, spellings=bare), self._context(name))
        except InputError:
            if all(map(is_numeral, self.options.present(map(tidy, bare)))):
                raise
            return None  # The plain reading then cites every cell that is not a number.
        sides = np.array([(-1.0 if sign[1] in "<≤＜" else 1.0) if sign else 0.0 for sign in signs])
        return (found, sides[text.codes]) if isinstance(found, Numbers) else None

    def labels(self, name: str) -> Labels:
        """The column as groups, whatever it holds. Numbers sort by value."""
        if name not in self._labels:
            labels = _as_labels(self._as_written(name), self._context(name))
            self.refuse_unfilled(name, labels)
            self._labels[name] = labels
        return self._labels[name]

    def refuse_unfilled(self, name: str, column: Column) -> None:
        """For a column that says which group a row is in: its blanks may mean "as above"."""
        if (gaps := gaps_below_labels(column)) is None:
            return
        text = self._as_written(name)
        if isinstance(text, Text) and any(text.spellings[k].strip() for k in text.codes[gaps]):
            return  # A cell that says NA is missing on purpose.
        raise InputError(
            f"Column {quote(name)} seems to be filled in only on the first row of each block: "
            f"{np.count_nonzero(gaps):,} of its {len(gaps):,} cells are empty, from "
            f"{self.row_name(int(gaps.argmax()))}. Fill each value down (in pandas, with ffill). "
            "If the values are really missing, remove those rows or write NA."
        )

    def refuse_merged(self, names: Collection[str]) -> None:
        """For the columns that make up a measurement, which must not count more than once."""
        if names and all(self._find(name).merged for name in names):
            name = min(names)
            raise InputError(
                f"Column {quote(name)} of {self.source} has merged cells "
                f"({listing(self._find(name).merged, limit=5)}), so one measurement would count "
                "as several. Unmerge them, which leaves each value in one row."
            )

    def filled(self, name: str) -> Mask:
        """The rows that would not be missing among numbers, whatever the other cells hold."""
        contents = self.contents(name)
        if not isinstance(contents, Text):
            return ~np.isnan(self._context(name).declared_missing(contents))
        cells = list(map(tidy, contents.spellings))
        kept = set(self.options.present(cells))
        return np.array([cell in kept for cell in cells], np.bool_)[contents.codes]

    def is_written(self, name: str) -> bool:
        """Whether the column came as text, so that "01" may differ from "1"."""
        return self._find(name).as_written is not None or isinstance(self.contents(name), Text)

    def contents(self, name: str) -> Contents:
        """The column before it is examined."""
        return self._find(name).contents()

    def words(self) -> dict[str, Sequence[str]]:
        """The distinct cells, unexamined, of each column that holds more than numbers."""
        found = {name: columns[0].contents() for name, columns in self._by_name.items()}
        return {
            name: text.spellings
            for name, text in found.items()
            if isinstance(text, Text) and not all(map(is_numeral, filter(None, text.spellings)))
        }

    @property
    def findable(self) -> tuple[str, ...]:
        """The names of the columns, and of any row labels."""
        return tuple(self._by_name)

    def cells(self, name: str) -> list[str]:
        """As written: names of genes and samples are not judged as the levels of a factor are."""
        found = self._as_written(name)
        if isinstance(found, Text):
            return [tidy(found.spellings[code]) for code in found.codes]
        return [cell_text(value) for value in found.tolist()]

    def changed(self, *added: RawColumn, without: Iterable[str] = ()) -> Self:
        """The same rows, still named as in their file, with other columns."""
        dropped = {*without, *(raw.name for raw in added)}
        kept = [raw for raw in self.stored if raw.name not in dropped]
        return replace(self, stored=[*kept, *added])

    def is_numeric(self, name: str) -> bool:
        """Whether the column is stored as numbers, where that is known without reading it."""
        return self._find(name).is_numeric

    def has_order(self, name: str) -> bool:
        """Whether the user ranked the column's labels."""
        contents = self.contents(name)
        return isinstance(contents, Text) and contents.is_ordered

    def row_name(self, index: int) -> str:
        """Where the user finds this row, such as "row 14 of birds.csv"."""
        return f"row {self.row_numbers[index]} of {self.source}"

    def _find(self, name: str) -> RawColumn:
        found = self._by_name.get(name, [])
        if len(found) > 1:
            raise InputError(
                f"There are {len(found)} columns named {quote(name)} in {self.source}. "
                "Give each its own name."
            )
        if not found:
            match = nearest(name, self.names)
            names = listing(map(quote, self.names[:12]), total=len(self.names))
            advice = f"Did you mean {quote(match)}?" if match else f"It has {names}."
            raise InputError(f"There is no column {quote(name)} in {self.source}. {advice}")
        return found[0]

    def _as_written(self, name: str) -> Contents:
        raw = self._find(name)
        return raw.as_written() if raw.as_written else raw.contents()

    def _context(self, name: str) -> Context:
        shared = self.source, self.row_numbers, self.options, self.delimiter
        return Context(name, *shared, marks_in_table=lambda: self._proven_marks)

    @cached_property
    def _proven_marks(self) -> frozenset[str]:
        contents = (columns[0].contents() for columns in self._by_name.values())
        return self.known_marks.union(*(_marks_in(c) for c in contents if isinstance(c, Text)))


def _marks_in(text: Text) -> Iterable[str]:
    if StoredNumber not in map(type, text.spellings) and (mark := plain_mark(text.spellings)):
        return [mark]
    numerals = list(filter(is_numeral, map(tidy, text.spellings)))
    # A stray "1,2" in a column of remarks proves nothing.
    return proven_marks(numerals) if 2 * len(numerals) >= len(text.spellings) else []


def _as_what_it_holds(contents: Contents, context: Context) -> Column:
    if not isinstance(contents, Text):
        return context.checked_numbers(contents.astype(np.float64))
    mark = None if contents.is_categorical else plain_mark(contents.spellings)
    if mark == "" or (mark and context.options.decimal in (None, mark)):
        return context.checked_numbers(np.array(parse_plain(contents.spellings))[contents.codes])
    return plain_names(contents, context) or TextColumn(contents, context).read()


def _as_labels(contents: Contents, context: Context) -> Labels:
    if isinstance(contents, Text):
        return plain_names(contents, context) or TextColumn(contents, context).labels()
    present = ~np.isnan(context.declared_missing(contents.astype(np.float64)))
    values, inverse = np.unique(contents[present], return_inverse=True)
    codes = np.full(len(contents), -1, dtype=np.intp)
    codes[present] = inverse
    names = map(number_name, values) if values.dtype.kind == "f" else map(str, values.tolist())
    return Labels(codes, tuple(names))
