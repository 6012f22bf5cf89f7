"""Match a table's rows to a tree's tips by name, and prune the tree to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, repeat

import numpy as np

from tercet.arrays import Indices, Mask
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.inputs.trees.reading import name_keys
from tercet.inputs.trees.tree import Tree
from tercet.messages import comparable, counted, listing, nearest, quote

FEWEST_SPECIES = 3
_LISTED = 8  # Unmatched names shown from each side; only these are searched for near misses.


@dataclass(frozen=True, slots=True)
class Matched:
    column: str  # That holds the species' names.
    rows: Indices  # Those whose species is in the tree.
    tip_of_row: Indices  # For each of `rows`, an index into `tree.tips`.
    tree: Tree  # Of these species only, rooted at their common ancestor.
    notes: tuple[str, ...]


def match_species(
    tree: Tree, table: Table, species: str | None, rows: Indices, *, needs_lengths: bool = True
) -> Matched:
    """Find the tip of each of `rows`. With no `species`, use the column that names the tips."""
    tip_of_name = dict(zip(name_keys(tree.names), range(len(tree.names)), strict=True))
    notes = list(tree.notes)
    if species is None:
        species = _species_column(tree, table, tip_of_name)
    elif not isinstance(species, str):
        raise InputError("species must be the name of the column that holds the species' names.")
    labels = table.labels(species)
    tip_of_level = np.fromiter(map(tip_of_name.get, name_keys(labels.levels), repeat(-1)), np.int64)
    codes = labels.codes[rows]
    tips = np.append(tip_of_level, -1)[codes]
    is_named, is_used = np.zeros((2, len(tree.tips)), dtype=bool)
    is_named[tip_of_level[tip_of_level >= 0]] = True
    is_used[tips[tips >= 0]] = True
    strangers = [labels.levels[code] for code in np.unique(codes[(tips < 0) & (codes >= 0)])]
    absent = [tree.names[tip] for tip in np.flatnonzero(~is_named)]
    if (found := int(is_used.sum())) < FEWEST_SPECIES:
        raise _too_few(found, tree, _place(table, species), strangers, absent)
    notes += labels.notes
    if unnamed := int((codes < 0).sum()):
        notes.append(f"Dropped {counted(unnamed, 'row')} with no name in {_place(table, species)}.")
    if strangers:
        notes.append(
            f"Dropped {counted(int((tips < 0).sum()) - unnamed, 'row')} whose species is not in "
            f"{tree.source}: {_with_near_misses(strangers, absent)}."
        )
    incomplete = [tree.names[tip] for tip in np.flatnonzero(is_named & ~is_used)]
    for names, reason in ((absent, f"no row in {table.source}"), (incomplete, "no usable row")):
        if names:
            count = counted(len(names), "tip")
            notes.append(f"Pruned {count} of {tree.source} with {reason}: {_names(names)}.")
    pruned = prune(tree, is_used)
    if needs_lengths:
        check_lengths(pruned)
    renumbered = np.cumsum(is_used) - 1
    return Matched(species, rows[tips >= 0], renumbered[tips[tips >= 0]], pruned, tuple(notes))


def prune(tree: Tree, keep: Mask) -> Tree:
    """The tree of the tips marked in `keep`, with no node that has a single child."""
    parent = tree.parent.clip(0)
    alive = np.full(len(parent), keep.all())
    alive[0] = alive[tree.tips[keep]] = True
    above = parent
    while above.any() and not alive.all():  # Each pass doubles the stretch that is marked.
        alive[above[alive]] = True
        above = above[above]
    stays = alive & (np.bincount(parent[1:][alive[1:]], minlength=len(parent)) != 1)
    if stays.all():
        return tree
    above, length = tree.climb(stays)
    number = np.cumsum(stays, dtype=np.int64) - 1
    parent, length = number[above[stays]], length[stays]
    parent[0], length[0] = -1, 0.0
    names = tuple(compress(tree.names, keep.tolist()))
    return Tree(parent, length, number[tree.tips[keep]], names, tree.source, tree.notes)


def check_lengths(tree: Tree) -> None:
    """Refuse a tree with missing branch lengths, or with none above zero."""
    missing = np.flatnonzero(np.isnan(tree.length))
    if len(missing) == len(tree.length) - 1:
        problem = f"There are no branch lengths in {tree.source}"
    elif len(missing):
        others = f", nor do {len(missing) - 1} more" if len(missing) > 1 else ""
        problem = f"In {tree.source}, {tree.branch_name(int(missing[0]))} has no length{others}"
    elif not tree.length.any():
        problem = f"All the branch lengths of these species in {tree.source} are zero"
    else:
        return
    raise InputError(
        f"{problem}. Branch lengths say how alike relatives should be, so this analysis needs "
        "them. Use a dated tree, write lengths into the file, as in (A:1,B:1), or ask for Grafen's "
        "with --grafen (in Python, read_tree(..., grafen=True))."
    )


def check_distinct(tree: Tree) -> None:
    """Refuse tips at zero distance from each other or the root: their covariance is singular."""
    is_long = tree.length > 1e-12 * tree.depth.max()
    if is_long[tree.tips].all():
        return
    above, _ = tree.climb(is_long)
    place = np.where(is_long, np.arange(len(above)), above)[tree.tips]
    crowd = np.bincount(place)
    if crowd[0]:
        names = _names([tree.names[tip] for tip in np.flatnonzero(place == 0)])
        raise InputError(
            f"In {tree.source}, there is zero distance from the root to {names}, which leaves no "
            "time to evolve. Give the branch a length above zero, or leave that species out."
        )
    if len(shared := np.flatnonzero(crowd > 1)):
        names = _names([tree.names[tip] for tip in np.flatnonzero(place == shared[0])])
        more = len(shared) - 1
        others = f" The same holds for {more} more sets of tips." if more else ""
        raise InputError(
            f"In {tree.source}, the tips {names} are at zero distance from each other, so the "
            f"tree cannot tell them apart.{others} Give their branches lengths above zero, or "
            "keep one of them."
        )


def _species_column(tree: Tree, table: Table, tips: dict[str, int]) -> str:
    # Columns of numbers are not tried: row numbers would match numbered tips by order alone.
    counts = {name: len(tips.keys() & name_keys(words)) for name, words in table.words().items()}
    best = max(counts.values(), default=0)
    rivals = [name for name, count in counts.items() if 2 * count > best]
    if len(rivals) == 1:
        return rivals[0]
    advice = 'with --species (in Python, species="...")'
    if rivals:
        raise InputError(
            f"Columns {_names(rivals)} of {table.source} each hold names of tips in "
            f"{tree.source}. Say which names the species, {advice}."
        )
    raise InputError(
        f"No column of {table.source} holds the names of the tips in {tree.source}, such as "
        f"{_names(tree.names[:3])}. Rows are matched to tips by name, never by order. Add a "
        f"column of species spelt as in the tree, and name it {advice}."
    )


def _too_few(
    found: int, tree: Tree, place: str, strangers: list[str], absent: list[str]
) -> InputError:
    message = f"Only {found} species with usable data" if found else "No species"
    message += f" in {place} can be found in {tree.source}; at least {FEWEST_SPECIES} are needed."
    if strangers:
        message += f" The table has {_with_near_misses(strangers, absent)}."
    if absent:
        message += f" The tree has {_names(absent)}."
    if strangers and absent:
        message += " Spell them alike, or name another column with --species."
    return InputError(message)


def _with_near_misses(names: list[str], tips: list[str]) -> str:
    folded = dict(zip(map(str.casefold, name_keys(tips)), tips, strict=True))
    shown = []
    for name in names[:_LISTED]:
        near = _near_miss(name_keys([name])[0].casefold(), list(folded))
        shown.append(quote(name, 60) + (f" (is it {quote(folded[near], 60)}?)" if near else ""))
    return listing(shown, total=len(names))


def _near_miss(name: str, others: list[str]) -> str | None:
    """A likely other spelling. Names that differ only in their digits are different things."""
    others = comparable(name, others)
    digits = str.maketrans("", "", "0123456789")
    stem = name.translate(digits)
    others = [other for other in others if other == name or other.translate(digits) != stem]
    longer = (other for other in others if other.startswith(f"{name} "))
    return nearest(name, others, cutoff=0.8) or next(longer, None)


def _names(names: Sequence[str]) -> str:
    return listing((quote(name, 60) for name in names[:_LISTED]), total=len(names))


def _place(table: Table, column: str) -> str:
    return f"column {quote(column)}" if column in table.names else "the table's index"
