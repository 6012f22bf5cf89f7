"""The quick route for long files: pandas parses the body, if nothing in it needs a closer look."""

import csv
import io
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tercet.arrays import Mask
from tercet.inputs.cells import tidy
from tercet.inputs.columns import Contents, RawColumn, Text
from tercet.inputs.conventions import Options
from tercet.inputs.layout import Layout, column_name, could_be_decoration
from tercet.inputs.numerals import is_number, proven_marks
from tercet.inputs.rows import Row
from tercet.inputs.table import Table


@dataclass(frozen=True, slots=True)
class _Body:
    """The lines below the header, held as offsets because copies would double the time."""

    content: bytes
    start: int
    end: int
    delimiter: str
    width: int

    def contains(self, text: bytes) -> bool:
        # Searching for a single byte is many times quicker, and usually settles it.
        return all(self.content.find(part, self.start) >= 0 for part in (text[-1:], text))

    def count(self, text: str) -> int:
        return self.content.count(text.encode(), self.start, self.end)

    def last_row(self) -> Row:
        line = self.content[self.content.rfind(b"\n", 0, self.end) + 1 : self.end].decode()
        return Row(0, next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True)))

    def parse(self, **how: Any) -> pd.DataFrame:
        stream = io.BytesIO(self.content)
        stream.seek(self.start)
        with warnings.catch_warnings():
            # A column of mixed types is read again as text if it is ever used.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                stream,
                sep=self.delimiter,
                header=None,
                names=range(self.width),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                **how,
            )
        n_trailing_blanks = max(len(self.content) - self.end - 1, 0)
        return frame.iloc[: len(frame) - n_trailing_blanks]


def read_regular_body(
    text: str, head: Layout, delimiter: str, source: str, options: Options
) -> Table | None:
    """The table, if every line below the header is a full row of data; otherwise None."""
    body = _locate_body(text, head, delimiter)
    if not _looks_regular(body, head):
        return None
    samples = zip(*(row.cells for row in head.body[:40]), strict=True)
    numerals = [list(filter(is_number, map(tidy, cells))) for cells in samples]
    marks = frozenset(mark for cells in numerals for mark in proven_marks(cells))
    decimal = options.decimal or ("," if "," in marks else ".")
    is_undecided = not options.decimal and (len(marks) == 2 or (delimiter == ";" and not marks))
    if decimal == delimiter:
        return None
    try:
        frame = body.parse(
            decimal=decimal,
            dtype={i: "category" for i, cells in enumerate(numerals) if not cells},
            na_values={i: ["", "NA"] for i, cells in enumerate(numerals) if cells},
        )
    except ValueError:
        return None
    if not _has_only_full_rows(frame, body, head):
        return None

    def as_written(position: int) -> Text:
        # Even as categories, pandas may turn cells such as TRUE into values of its own.
        if numerals[position] or frame[position].cat.categories.inferred_type != "string":
            return _as_text(body.parse(usecols=[position], dtype=object, na_filter=False)[position])
        return _as_text(frame[position])

    def contents(position: int) -> Contents:
        kind = frame[position].dtype.kind
        is_parsed = kind in "iu" or (kind == "f" and not is_undecided)
        return frame[position].to_numpy() if is_parsed else as_written(position)

    columns = [
        RawColumn(column_name(name, i), partial(contents, i), partial(as_written, i))
        for i, name in enumerate(head.header.cells)
        if name.strip() or not _is_blank(frame[i]).all()
    ]
    numbers = range(head.body[0].number, head.body[0].number + len(frame))
    return Table(
        columns, numbers, source, options, notes=head.notes, delimiter=delimiter, known_marks=marks
    )


def _locate_body(text: str, head: Layout, delimiter: str) -> _Body:
    content = text.encode(errors="replace")
    start, end = 0, len(content)
    for _ in range(head.body[0].number - 1):
        start = content.index(b"\n", start) + 1
    while content.endswith(b"\n", 0, end):
        end -= 1
    return _Body(content, start, end, delimiter, len(head.header.cells))


def _as_text(cells: pd.Series) -> Text:
    codes, spellings = cells.factorize(use_na_sentinel=False)
    return Text(codes, [cell if isinstance(cell, str) else "" for cell in spellings.tolist()])


def _is_blank(cells: pd.Series) -> Mask:
    return (cells.isna() | (cells == "")).to_numpy()


def _looks_regular(body: _Body, head: Layout) -> bool:
    """Whether the first rows run without a gap, and the last is an ordinary row."""
    last = body.last_row()
    return (
        head.body[-1].number - head.body[0].number == len(head.body) - 1
        and all(len(row.cells) == body.width for row in [*head.body, last])
        and not could_be_decoration(last, head)
        and not body.contains(b"\n#")
    )


def _has_only_full_rows(frame: pd.DataFrame, body: _Body, head: Layout) -> bool:
    """Whether no row is empty, short, spread over lines or a repeat of the header."""
    if body.contains(b'"') and body.count("\n") + 1 != len(frame):
        return False
    named = {i: name for i, name in enumerate(head.header.cells) if name.strip()}
    if _is_blank(frame[body.width - 1]).any():  # Otherwise every row reaches the last column.
        if body.count(body.delimiter) != len(frame) * (body.width - 1):
            return False
        if np.logical_and.reduce([_is_blank(frame[i]) for i in frame.columns]).any():
            return False
    # A repeated header or a ruled line would have turned every column of numbers into text.
    if any(frame[i].dtype.kind in "fiu" and not is_number(name) for i, name in named.items()):
        return True
    position, name = next(iter(named.items()))
    return not (frame[position] == name).any() and not body.contains(b"\n--")
