"""The names of a formula as words. A column's own name is left as its owner wrote it."""

import re
from collections.abc import Sequence

_CALL = re.compile(r"(?<![\w.])([A-Za-z][\w.]*)\(((?:[^()]|\([^()]*\))*)\)")
_FORMS = {
    "log": "log {}",
    "log2": "log₂ {}",
    "log10": "log₁₀ {}",
    "log1p": "log ({} + 1)",
    "sqrt": "square-root {}",
    "scale": "standardised {}",
    "poly": "{} (as a polynomial)",
    "ns": "{} (as a spline)",
    "bs": "{} (as a spline)",
    "cbind": "the proportion of {}",
} | dict.fromkeys(("I", "C", "factor", "as.factor", "relevel", "ordered", "as.numeric"), "{}")
_ANSWERS = ("yes", "no", "true", "false")
_SAME, _PLURALS = {"fish", "sheep", "species", "deer"}, {"mouse": "mice", "larva": "larvae"}
_NOUNS = re.compile(
    r"(mouse|rat|animal|subject|patient|donor|participant|individual|fish|bird|chick|pig|cow|sheep"
    r"|fly|worm|larva|embryo|plant|tree|litter|brood|nest|herd|colony|cage|tank|pen|pot|plot|site"
    r"|block|batch|blot|gel|replicate|run|culture|plate|dish|well|slice|cell|sample|experiment|family|line|species|judge|row|pair)"
    r"(?:[\W_]?(?:id|no|number))?",
    re.IGNORECASE,
)


def _spelt(call: re.Match[str]) -> str:
    if call[1] not in (*_FORMS, "s"):
        return call[0]
    first, *others = (each.strip() for each in re.split(r",(?![^()]*\))", call[2]))
    first = in_words(first)
    if call[1] == "s":
        by = [in_words(x.partition("=")[2].strip()) for x in others if re.match(r"by ?=", x)]
        return " within each ".join([first, *by])
    is_sum = call[1].startswith(("log", "sqrt")) and re.search(r"\S ?[-+*/] ?\S", first)
    return _FORMS[call[1]].format(f"({first})" if is_sum else first)


def in_words(name: str) -> str:
    """Such as "log mass" for log(mass), and "dose" for factor(dose)."""
    quoted = re.findall(r"`([^`]*)`", name)
    plain = _CALL.sub(_spelt, re.sub(r"`[^`]*`", "\0", name))
    plain = plain.replace("^2", "²").replace("^3", "³")
    for column in quoted:
        plain = plain.replace("\0", column, 1)
    return plain


def product_in_words(name: str) -> str:
    return " × ".join(map(in_words, re.split(r":(?![^()]*\))", name)))


def level_in_words(factor: str, level: str) -> str:
    """A short code says little without its factor."""
    is_word = len(level) > 1 and any(map(str.isalpha, level))
    return (
        level
        if not factor or (is_word and level.lower() not in _ANSWERS)
        else f"{factor} = {level}"
    )


def cell_in_words(factors: Sequence[str], levels: Sequence[str]) -> str:
    parts = [level_in_words(*pair) for pair in zip(factors, levels, strict=True) if pair[1]]
    return " with ".join(sorted(parts, key=lambda part: " = " in part))


def method_in_words(name: str) -> str:
    return f"{name} method" if "'s" in name else f"the {name} method"


def capitalised(text: str) -> str:
    """Only our own words are. A name such as pH keeps its case."""
    return "T" + text[1:] if text.startswith("the ") else text


def plural(unit: str, count: int = 2) -> str:
    """Such as "mice" for a column Mouse. Any other name is followed by "units"."""
    if not (noun := _NOUNS.fullmatch("individual" if unit.lower() == "id" else unit)):
        return f"{unit} unit{'s' * (count != 1)}"
    word = noun[1].lower()
    if count == 1 or word in _SAME or word in _PLURALS:
        return word if count == 1 else _PLURALS.get(word, word)
    return re.sub(r"(?<![aeiou])y$", "ie", word) + ("es" if word.endswith(("ch", "sh")) else "s")
