"""What the text of one cell says, and how to quote it back to the user."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

MISSING_AMONG_LABELS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"})
MISSING_AMONG_NUMBERS = MISSING_AMONG_LABELS | {"na", "NAN", "n.a.", "NULL", "null", "."}
SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z][A-Z/0_]+[!?]|N/A|GETTING_DATA)|Err:\d{3}|#{3,}")
DETECTION_LIMIT = re.compile(r"[<>≤≥~≈]=?\s*[-−]?[.,]?\d[\d.,eE+-]*")

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


class StoredNumber(str):
    """The text of a cell stored as a number, to which no decimal mark applies."""

    __slots__ = ()


def spell(value: object) -> str:
    """A cell of a workbook, frame or list as text. Missing values are empty."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, np.timedelta64):
        return spell(pd.Timedelta(value))
    if isinstance(value, int | np.integer):
        return StoredNumber(value)
    if isinstance(value, float | np.floating | Decimal):
        return "" if value != value else StoredNumber(number_name(value))
    if value is None or value is pd.NA or value is pd.NaT or value is np.ma.masked:
        return ""
    if isinstance(value, np.datetime64):
        return spell(pd.Timestamp(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def number_name(value: float | np.number | Decimal) -> str:
    """The shortest text that identifies a number: "1", never "1.0"."""
    return "0" if value == 0 else str(value).removesuffix(".0")


def tidy(text: str) -> str:
    """Text without the differences that nobody can see on a screen."""
    if isinstance(text, StoredNumber):
        return text
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def quote(text: str, limit: int = 40) -> str:
    """The user's text, short and printable enough for a message."""
    short = text if len(text) <= limit else text[: limit - 3] + "..."
    return '"' + "".join(letter if letter.isprintable() else " " for letter in short) + '"'


def listing(items: Sequence[str], total: int | None = None, limit: int = 5) -> str:
    """A list in words, such as "a, b and 3 more"."""
    shown = list(items[:limit])
    hidden = (len(items) if total is None else total) - len(shown)
    if hidden:
        shown.append(f"{hidden} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def count_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def option(name: str, value: str) -> str:
    """An option as typed on the command line and in Python."""
    return f"--{name} {quote(value)} (in Python, read_table(..., {name}={quote(value)}))"
