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
        rf"#?i?id|(animal|individual|ind|offspring|progeny|calf|line|genotype){_TAG}",
        rf"pid|(sire|father|dad|pat|paternal|male([\W_]*parent)?|parent[\W_]*1){_TAG}",
        rf"mid|(dam|mother|mum|mom|mat|maternal|female([\W_]*parent)?|parent[\W_]*2){_TAG}",
    )
]
_UNKNOWN = re.compile(
    r"|0+(\.0*)?|-\d+(\.0*)?|[-–—.*?]+|#.*[!?]|\W?n\W?[ad]\W?|nan|null|none|missing|not known"
    r"|u(nk(nown)?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Pedigree:
    """In order of generation, and then of name."""

    names: tuple[str, ...]
    parents: Indices  # Individuals × 2, with -1 for one that is unknown.
    generation: Indices  # Of founders 0, and of others one more than that of the later parent.
    source: str
    notes: tuple[str, ...]


def _columns(table: Table, individual: str) -> tuple[list[str], list[str]]:
    """By their names or, where those say nothing, by their places and with a note."""
    named = [[name for name in table.names if role.fullmatch(name)] for role in _ROLES]
    rest = [name for name in table.names if name not in (*named[1], *named[2])]
    own = [individual] if individual in rest else named[0] or rest[: len(rest) == 1]
    if len(own) == len(named[1]) == len(named[2]) == 1:
        return [*own, *named[1], *named[2]], []
    names = listing(map(quote, table.names), limit=8)
    is_in_order = len(rest) == len(table.names) == 3 and own in ([], rest[:1])
    if is_in_order and not {cell for name in rest for cell in table.cells(name)} & {*rest}:
        return rest, [f"The columns {names} of the pedigree were taken as id, sire and dam."]
    raise InputError(
        f"A pedigree has a column for each individual, its sire and its dam, but {table.source} "
        f"has {names}. Head those three id, sire and dam. A column of parents may be empty."
    )


def _named_rows(table: Table, own: list[str], sires: list[str], dams: list[str]) -> list[int]:
    """A code for the unknown, such as 0, is a name if it has a row and is a parent of one sex."""
    unnamed, rows = {"", "NA", *(set(sires) & set(dams))}, []
    for k, name in enumerate(own):
        if not (name in unnamed and _UNKNOWN.fullmatch(name)):
            rows.append(k)
        elif not (_UNKNOWN.fullmatch(sires[k]) and _UNKNOWN.fullmatch(dams[k])):
            raise InputError(f"In {table.row_name(k)}, parents are given for nobody. Add the name.")
    return rows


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
    columns, notes = _columns(table, individual)
    own, *others = map(table.cells, columns)
    rows = _named_rows(table, own, *others)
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
    notes = [*table.notes, *notes, *_remarks(names, parents, founders, source)]
    parents = np.append(np.argsort(order), -1)[parents[order]]
    ordered = tuple(names[k] for k in order)
    return Pedigree(ordered, parents, generation[order], source, tuple(notes))


def _remarks(names: list[str], parents: Indices, founders: list[str], source: str) -> list[str]:
    notes = []
    if founders:
        young = np.bincount(parents[parents >= 0], minlength=len(names))[-len(founders) :]
        order = np.lexsort((np.array(founders), -young))[
            :4
        ]  # A code for the unknown would come first.
        most = listing(
            (f"{quote(founders[k])}, of {young[k]:,}" for k in order), total=len(founders)
        )
        notes.append(
            f"{counted(len(founders), 'parent')} in {source} had no row, and each was taken as one "
            f"unrelated founder: {most}. If such a name means unknown, empty those cells."
        )
    if both := [names[k] for k in np.intersect1d(*parents.T) if k >= 0]:
        notes.append(
            f"In {source}, some are both a sire and a dam ({listing(map(quote, both), limit=4)}). "
            "Unless they are hermaphrodites, check those rows."
        )
    return notes
