"""A table of individuals and their two parents, in any order."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.arrays import Indices
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.inputs.relatives.names import places_of, spellings
from tercet.inputs.tables.reading import read_table
from tercet.messages import counted, listing, quote

MOST_GENERATIONS = 2_000
_TAG = r"([\W_]*(id|no|number|code|tag|name))?"
_ROLES = [
    re.compile(words, re.IGNORECASE)
    for words in (
        rf"id|iid|(animal|individual|ind|offspring|progeny|calf|line|genotype){_TAG}",
        rf"(sire|father|dad|pat|paternal|male[\W_]*parent|parent[\W_]*1){_TAG}",
        rf"(dam|mother|mum|mom|mat|maternal|female[\W_]*parent|parent[\W_]*2){_TAG}",
    )
]
_UNKNOWN = re.compile(r"|0+(\.0*)?|-\d+(\.0*)?|[-–—.*?]+|#?n/?a|nan|null|none|unk(nown)?", re.I)


@dataclass(frozen=True, eq=False)
class Pedigree:
    """In order of generation, and then of name."""

    names: tuple[str, ...]
    parents: Indices  # Individuals × 2, with -1 for one that is unknown.
    generation: Indices  # Of founders 0, and of others one more than that of the later parent.
    source: str
    notes: tuple[str, ...]


def _columns(table: Table, individual: str) -> list[str]:
    """By their names or, failing that, by their places."""
    named = [[name for name in table.names if role.fullmatch(name)] for role in _ROLES]
    rest = [name for name in table.names if name not in (*named[1], *named[2])]
    own = [individual] if individual in rest else named[0] or rest[: len(rest) == 1]
    if len(own) == len(named[1]) == len(named[2]) == 1:
        return [*own, *named[1], *named[2]]
    if len(table.names) == 3 and not any(r.fullmatch(table.names[0]) for r in _ROLES[1:]):
        return list(table.names)
    raise InputError(
        f"A pedigree has a column for each individual, its sire and its dam, but {table.source} "
        f"has {listing(map(quote, table.names), limit=8)}. Name those three id, sire and dam."
    )


def _check_individuals(table: Table, names: list[str], rows: list[int]) -> None:
    first: dict[str, int] = {}
    for name, row in zip(names, rows, strict=True):
        if first.setdefault(name, row) != row:
            raise InputError(
                f"The pedigree has {quote(name)} twice, in row {table.row_numbers[first[name]]} "
                f"and {table.row_name(row)}. Keep one row for each individual."
            )


def _refuse_loop(names: list[str], parents: Indices, placed: Indices, source: str) -> None:
    """Whoever could not be placed has a parent who could not, so climbing must come round."""
    path, at = dict[int, None](), int(np.argmin(placed))
    while at not in path:
        path[at] = None
        at = next(int(each) for each in parents[at] if each >= 0 and placed[each] < 0)
    loop = list(path)[list(path).index(at) :]
    steps = ", a child of ".join(quote(names[k]) for k in [*loop[1:6], at][:5])
    raise InputError(
        f"In {source}, {quote(names[at])} is its own ancestor: it is a child of {steps}"
        f"{', and so on' * (len(loop) > 5)}. Correct one of those parents, or leave it empty."
    )


def _generations(names: list[str], parents: Indices, source: str) -> Indices:
    generation, waiting = np.append(np.full(len(names), -1), 0), np.arange(len(names))
    for number in range(MOST_GENERATIONS + 1):
        is_ready = (generation[parents[waiting]] >= 0).all(axis=1)
        if not is_ready.any():
            _refuse_loop(names, parents, generation[:-1], source)
        generation[waiting[is_ready]], waiting = number, waiting[~is_ready]
        if not len(waiting):
            return generation[:-1]
    raise InputError(f"{source} has over {MOST_GENERATIONS:,} generations, which is the limit.")


def read_pedigree(given: Any, individual: str = "") -> Pedigree:
    """`individual` is a name that its first column may have."""
    if isinstance(given, Pedigree):
        return given
    table = read_table(given)
    source = "the pedigree" if table.source == "the table" else table.source
    own, *others = (table.cells(name) for name in _columns(table, individual))
    # Someone called 0 is meant as a parent too, unless that row only stands for the unknown.
    rows = [k for k, name in enumerate(own) if name and not _UNKNOWN.fullmatch(name)]
    for k in sorted(set(range(len(own))) - set(rows)):
        if own[k] == "0" and "0" not in (others[0][k], others[1][k]):
            rows.append(k)
        elif not all(_UNKNOWN.fullmatch(column[k]) for column in others):
            raise InputError(f"In {table.row_name(k)}, parents are given for nobody. Add the name.")
    names, said = [own[k] for k in rows], [column[k] for k in rows for column in others]
    _check_individuals(table, names, rows)
    lost = {said[k] for k in np.flatnonzero(places_of(said, names) < 0)}
    founders = spellings(name for name in lost if not _UNKNOWN.fullmatch(name))
    parents = places_of(said, names + founders).reshape(-1, 2)
    if (
        odd := np.flatnonzero((parents[:, 0] == parents[:, 1]) & (parents[:, 0] >= len(names)))
    ).size:
        raise InputError(
            f"In {table.row_name(rows[odd[0]])}, both parents are {quote(said[2 * odd[0]])}, which "
            "has no row. If that means unknown, leave such cells empty. If it was selfed, add it."
        )
    if not names or parents.max() < 0:
        raise InputError(f"Nobody in {source} has a known parent, so it relates nobody.")
    names += founders
    parents = np.vstack([parents, np.full((len(founders), 2), -1)])
    generation = _generations(names, parents, source)
    order = np.lexsort([np.array(names), generation])
    notes = [*table.notes, *_remarks(names, parents, founders, source)]
    parents = np.append(np.argsort(order), -1)[parents[order]]
    ordered = tuple(names[k] for k in order)
    return Pedigree(ordered, parents, generation[order], source, tuple(notes))


def _remarks(names: list[str], parents: Indices, founders: list[str], source: str) -> list[str]:
    notes = []
    if founders:
        notes.append(
            f"In {source}, {counted(len(founders), 'parent')} with no row of their own "
            f"({listing(map(quote, sorted(founders)), limit=4)}) were taken as unrelated founders."
        )
    if both := [names[k] for k in np.intersect1d(*parents.T) if k >= 0]:
        notes.append(
            f"In {source}, some are both a sire and a dam ({listing(map(quote, both), limit=4)}). "
            "Unless they are hermaphrodites, check those rows."
        )
    return notes
