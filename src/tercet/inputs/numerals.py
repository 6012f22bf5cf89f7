"""Numbers as people write them: either decimal mark, thousands separators, percent signs."""

import math
import re
from collections.abc import Iterable, Sequence

from tercet.inputs.cells import StoredNumber


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?(?: ?%)?|[Ii]nf(?:inity)?|INF)")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_PLAIN = {m: re.compile(rf"-?[0-9]+(?:[{m}][0-9]+)?(?:[eE][-+]?[0-9]+)?|NA|") for m in ".,"}
_SURE_MARK = re.compile(r"[.,](?![0-9]{3}(?![0-9]))")  # Thousands come in threes.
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


def parse_plain_column(texts: Sequence[str], decimal: str | None) -> list[float] | None:
    """The values of cells that hold only digits and one sure decimal mark, or are missing.

    This is ten times quicker than examining each cell. None means that they need examining.
    """
    joined = "\n".join(texts)
    mark = "," if "," in joined else "."
    if mark in joined and (decimal != mark if decimal else not _SURE_MARK.search(joined)):
        return None
    if not all(map(_PLAIN[mark].fullmatch, texts)):
        return None
    cells = joined.replace(",", ".").split("\n")
    return [math.nan if cell in ("", "NA") else float(cell) for cell in cells]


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
