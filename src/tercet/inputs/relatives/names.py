"""Finds an individual by its name, however a spreadsheet has retyped that."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from tercet.arrays import Indices

_WHOLE_NUMBER = re.compile(r"0*(\d+?)(\.0*)?")
_AS_R_WRITES = re.compile(r"\d(\.\d)?e\+(0[5-9]|1[0-4])")  # 100000 as 1e+05.


def _loosely(name: str) -> str:
    if _AS_R_WRITES.fullmatch(name):
        return f"{float(name):.0f}"
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1] if number else name.casefold()


def places_of(wanted: Iterable[str], known: Sequence[str]) -> Indices:
    """-1 for a stranger. "007" is 7 and "ab1" is AB1, unless that could mean two of the known."""
    place = dict(zip(known, range(len(known)), strict=True))
    wanted = list(wanted)
    found = np.array([place.get(name, -1) for name in wanted], int)
    if (lost := np.flatnonzero(found < 0)).size:
        keys = list(map(_loosely, known))
        counts = Counter(keys)
        place = {key: k for k, key in enumerate(keys) if counts[key] == 1}
        found[lost] = [place.get(_loosely(wanted[k]), -1) for k in lost]
    return found


def spellings(names: Iterable[str]) -> list[str]:
    """One for each individual."""
    return list({_loosely(name): name for name in sorted(names, reverse=True)}.values())
