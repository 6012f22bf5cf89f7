"""Read text in which a comma, semicolon, tab, bar or space separates the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tercet.errors import InputError
from tercet.inputs.conventions import Options
from tercet.inputs.layout import SAMPLE_ROWS, Layout, find_layout
from tercet.inputs.long_files import read_regular_body
from tercet.inputs.numerals import is_number
from tercet.inputs.rows import Row
from tercet.inputs.table import Table

_LONG_FILE = 50_000  # Characters; below this, examining every row is as quick.
_HEAD = 1_000_000  # Characters that may be searched for the delimiter and the header.
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_delimited(text: str, source: str, options: Options) -> Table:
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if declared := _DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        delimiter = _find_delimiter(text)
    if delimiter == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    if len(text) > _LONG_FILE and (table := _read_long(text, delimiter, source, options)):
        return table
    layout = _layout(list(_rows(text, delimiter, source)), text, delimiter, source)
    numbers = [row.number for row in layout.body]
    return Table(
        layout.columns(), numbers, source, options, notes=layout.notes, delimiter=delimiter
    )


def _read_long(text: str, delimiter: str, source: str, options: Options) -> Table | None:
    try:
        rows = list(islice(_rows(text[:_HEAD], delimiter, source), SAMPLE_ROWS))
        head = _layout(rows[:-1], text, delimiter, source)  # The last row may be cut short.
    except InputError:  # The sample may mislead, so let the whole file decide.
        return None
    return read_regular_body(text, head, delimiter, source, options)


def _layout(rows: list[Row], text: str, delimiter: str, source: str) -> Layout:
    # Between commas, a surplus cell is more often a decimal comma, unless R's quotes are there.
    row_names = delimiter != "," or text.startswith('"')
    return find_layout(rows, source, delimiter=delimiter, row_names=row_names)


def _rows(text: str, delimiter: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"Row {number} of {source} has a quotation mark that is not closed at the end of "
            'its cell. Close it, or remove it. Inside quotes, write a quotation mark as "".'
        ) from None


def _find_delimiter(text: str) -> str:
    """The separator that splits most of the first lines into equally many cells."""
    sample = re.sub(
        r'"[^"]*"', '""', "\n".join(text[:_HEAD].split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])
    )
    lines = [line for line in sample.split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith(("#", "```"))] or lines
    if not lines:
        return ","
    if "," not in lines[0] and len(lines) > 1 and _is_one_column_of_numbers(lines[1:]):
        return "\t" if "\t" in lines[0] else ";" if any("," in line for line in lines) else ","
    agreement = {mark: _agreement([line.count(mark) for line in lines]) for mark in "\t;|,"}
    best = max(agreement.values())
    by_spaces = _agreement([len(line.split()) - 1 for line in lines])
    has_values = any(is_number(word) or word == '""' for word in lines[-1].split())
    is_spaced = best == 0 or (agreement[","] == best < by_spaces == len(lines))
    if by_spaces and has_values and is_spaced:
        return " "
    tied = [mark for mark, score in agreement.items() if score == best]
    # A tie goes to the separator that is least likely to occur within a cell.
    return "," if best == 0 else tied[0]


def _is_one_column_of_numbers(lines: list[str]) -> bool:
    cells = [line.strip() for line in lines]
    return all(cell == "NA" or (is_number(cell) and " " not in cell) for cell in cells)


def _agreement(counts: list[int]) -> int:
    """How many lines share the commonest count of separators; 0 if most lines have none."""
    split = Counter(count for count in counts if count)
    if not split or 3 * split.total() <= len(counts):
        return 0
    return max(split.values())
