"""The quick route for long files: pandas parses the body, if nothing in it needs a closer look."""

import csv
import io
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tercet.inputs.cells import tidy
from tercet.inputs.columns import Contents, RawColumn, Text
from tercet.inputs.conventions import Options
from tercet.inputs.layout import Layout, column_name
from tercet.inputs.numerals import is_number, proven_marks
from tercet.inputs.rows import Row
from tercet.inputs.summary_rows import could_be_summary
from tercet.inputs.table import Table


def read_regular_body(
    text: str, head: Layout, delimiter: str, source: str, options: Options
) -> Table | None:
    """The table, if every line below the header is a full row of data; otherwise None."""
    first, width = head.body[0].number, len(head.header.cells)
    start = 0
    for _ in range(first - 1):
        start = text.index("\n", start) + 1
    body = text.encode()[len(text[:start].encode()) :].rstrip(b"\n")
    samples = [
        [tidy(row.cells[position]) for row in head.body[:40] if position < len(row.cells)]
        for position in range(width)
    ]
    numerals = [list(filter(is_number, cells)) for cells in samples]
    marks = frozenset(mark for cells in numerals for mark in proven_marks(cells))
    decimal = options.decimal or ("," if "," in marks else ".")
    is_undecided = not options.decimal and (len(marks) == 2 or (delimiter == ";" and not marks))
    if decimal == delimiter or not _looks_regular(body, head, delimiter):
        return None
    parse = partial(_parse, body, delimiter, width)
    worded = [position for position in range(width) if not numerals[position]]
    try:
        frame = parse(
            decimal=decimal,
            dtype=dict.fromkeys(worded, object),
            na_values={position: ["", "NA"] for position in range(width) if numerals[position]},
        )
    except ValueError:
        return None
    if not _has_only_full_rows(frame, body, head, delimiter):
        return None

    def as_written(position: int) -> Text:
        if position in worded:
            return _as_text(frame[position])
        return _as_text(parse(usecols=[position], dtype=object, na_filter=False)[position])

    def contents(position: int) -> Contents:
        kind = frame[position].dtype.kind
        is_parsed = kind in "iu" or (kind == "f" and not is_undecided)
        return frame[position].to_numpy() if is_parsed else as_written(position)

    columns = [
        RawColumn(column_name(name, i), partial(contents, i), partial(as_written, i))
        for i, name in enumerate(head.header.cells)
        if name.strip() or (frame[i].notna() & (frame[i] != "")).any()
    ]
    numbers = range(first, first + len(frame))
    return Table(
        columns, numbers, source, options, notes=head.notes, delimiter=delimiter, known_marks=marks
    )


def _parse(body: bytes, delimiter: str, width: int, **how: Any) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(body),
        sep=delimiter,
        header=None,
        names=range(width),
        skipinitialspace=True,
        keep_default_na=False,
        low_memory=False,
        **how,
    )


def _as_text(cells: pd.Series) -> Text:
    codes, spellings = pd.factorize(cells.to_numpy(), use_na_sentinel=False)
    return Text(codes, [cell if isinstance(cell, str) else "" for cell in spellings])


def _looks_regular(body: bytes, head: Layout, delimiter: str) -> bool:
    """Whether the first rows run without a gap, and the last is an ordinary row."""
    width = len(head.header.cells)
    last_line = body[body.rfind(b"\n") + 1 :].decode()
    last = Row(0, next(csv.reader([last_line], delimiter=delimiter, skipinitialspace=True)))
    return (
        head.body[-1].number - head.body[0].number == len(head.body) - 1
        and all(len(row.cells) == width for row in [*head.body, last])
        and len(last.filled) >= min(2, width)
        and not could_be_summary(last)
        and not (b"#" in body and b"\n#" in body)
    )


def _has_only_full_rows(frame: pd.DataFrame, body: bytes, head: Layout, delimiter: str) -> bool:
    """Whether no row is empty, short, spread over lines or a repeat of the header."""
    if np.count_nonzero(np.frombuffer(body, np.uint8) == ord("\n")) + 1 != len(frame):
        return False

    def is_blank(position: int) -> Any:
        cells = frame[position].to_numpy()
        return np.isnan(cells) if cells.dtype.kind == "f" else pd.isna(cells) | (cells == "")

    width = frame.shape[1]
    if is_blank(width - 1).any():  # Otherwise every row reaches the last column.
        if body.count(delimiter.encode()) != len(frame) * (width - 1):
            return False
        if np.logical_and.reduce([is_blank(position) for position in range(width)]).any():
            return False
    named = [(i, name) for i, name in enumerate(head.header.cells) if name.strip()]
    has_numbers = any(frame[i].dtype.kind in "fiu" and not is_number(name) for i, name in named)
    return has_numbers or not (frame[named[0][0]] == named[0][1]).any()
