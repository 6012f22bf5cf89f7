"""Numbers as people write them: either decimal mark, thousands separators, percent signs."""

import re
from collections.abc import Iterable

from tercet.inputs.cells import StoredNumber


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?(?: ?%)?|[Ii]nf(?:inity)?|INF)")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", ", '%"),
    ",": str.maketrans(",", ".", ". '%"),
}
_TO_ASCII = str.maketrans(
    "−–‐‑－＋．，％’\u00a0\u202f\u2009０１２３４５６７８９", "-----+.,%'   0123456789"
) | {ord("∞"): "inf"}


def parse_number(text: str, decimal: str) -> float | None:
    """The value of `text` under this decimal mark, or None if it is not a number."""
    if isinstance(text, StoredNumber):
        return float(text)
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    if not _GRAMMARS[decimal].fullmatch(text):
        return None
    value = float(text.translate(_TO_PYTHON[decimal]))
    # Rounding gives 0.7% as 0.007, where dividing alone gives 0.006999999999999999.
    return float(f"{value / 100:.15g}") if text.endswith("%") else value


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def proven_marks(texts: Iterable[str]) -> dict[str, str]:
    """Each decimal mark that some text requires, with the first such text.

    "2,7" and "1.234,5" require the comma. "1,250" and "3" prove nothing.
    """
    proofs: dict[str, str] = {}
    for text in texts:
        with_point, with_comma = parse_number(text, "."), parse_number(text, ",")
        if (with_point is None) != (with_comma is None):
            proofs.setdefault("," if with_point is None else ".", text)
    return proofs


def is_ambiguous(text: str) -> bool:
    """Whether the value of `text` depends on the decimal mark, as that of "1,250" does."""
    with_point, with_comma = parse_number(text, "."), parse_number(text, ",")
    return with_point is not None and with_comma is not None and with_point != with_comma
