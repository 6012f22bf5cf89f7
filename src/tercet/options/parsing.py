"""Lists and named values, from the text in which they are typed."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tercet.errors import InputError


def named_values(flag: str, statements: Iterable[str], example: str) -> dict[str, str]:
    """From each NAME=VALUE, split at the last "=" since a name such as dose[>=5] may hold one."""
    values: dict[str, str] = {}
    for statement in statements:
        name, _, value = (part.strip() for part in statement.rpartition("="))
        if not name or not value:
            raise InputError(
                f'{flag} "{statement}" should give a name and a value, as in "{example}".'
            )
        if name in values:
            raise InputError(f'{flag} gives "{name}" twice. Keep one.')
        values[name] = value
    return values


def number_or_text(text: str) -> float | str:
    """Text is a label, or a mistake that the analysis names."""
    try:
        return float(text)
    except ValueError:
        return text.strip()


def named_numbers(flag: str, statements: Sequence[str]) -> dict[str, float | str]:
    return {name: number_or_text(x) for name, x in named_values(flag, statements, "p=0.5").items()}


def named_files(flag: str, statements: Sequence[str]) -> dict[str, str]:
    return named_values(flag, statements, "animal=file.csv")


def named_chances(flag: str, texts: Sequence[str]) -> dict[str, str]:
    # Not at the comma of 1/250,000.
    pieces = (piece for text in texts for piece in re.split(r",(?=[^,]*=)", text))
    return named_values(flag, pieces, "fair=0.9")


def shares(flag: str, text: str) -> list[str] | dict[str, str]:
    if "=" not in text:
        return text.replace(":", " ").replace(",", " ").split()
    return named_values(flag, text.split(","), "red=3,white=1")


def words(flag: str, texts: Sequence[str]) -> list[str]:
    return [part.strip() for text in texts for part in text.split(",")]


def numbers(flag: str, text: str, kind: type = float) -> Any:
    """One number, or a list of those between commas."""
    try:
        values = [kind(part) for part in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(f'{flag} takes {wanted} between commas, not "{text}".') from None
    return values if len(values) > 1 else values[0]


def bare_or_named(flag: str, statements: Sequence[str], kind: type = float) -> Any:
    """Bare numbers, or numbers by name from each NAME=VALUES."""
    parts = [statement.rpartition("=") for statement in statements]
    stated = {name.strip(): numbers(flag, values, kind) for name, _, values in parts}
    if len(stated) < len(parts) or ("" in stated and len(stated) > 1):
        raise InputError(f"To repeat {flag}, give each a different name: {flag} NAME=10,20")
    return stated.get("", stated)


def named_lists(flag: str, statements: Sequence[str]) -> dict[str, list[float | str]]:
    named = named_values(flag, statements, "age=10,20").items()
    return {name: list(map(number_or_text, text.split(","))) for name, text in named}


def named_weights(flag: str, statements: Sequence[str]) -> dict[str, dict[str, float]]:
    found, example = {}, "any - none: a=1/2, b=1/2, none=-1"
    for statement in statements:
        name, colon, rest = statement.partition(":")
        pieces = re.findall(r"[^=]+=[^,]*,?", rest if colon else name)
        weights = named_values(flag, [piece.rstrip(",") for piece in pieces] or [name], example)
        try:
            found[name.strip()] = {level: _weight(text) for level, text in weights.items()}
        except (ValueError, ZeroDivisionError):
            raise InputError(f'{flag} takes numbers as weights, as in "{example}".') from None
    return found


def _weight(text: str) -> float:
    top, slash, bottom = text.partition("/")
    return float(top) / (float(bottom) if slash else 1)


def named_words(flag: str, statements: Sequence[str]) -> dict[str, str]:
    return named_values(flag, statements, "wt=Wild type")
