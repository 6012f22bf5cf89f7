"""The one way in for trees: Newick or NEXUS, from a file or as text."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from tercet.errors import InputError
from tercet.inputs.columns.cells import tidy
from tercet.inputs.files import MOST_TIPS, as_text, check_size, is_file, load
from tercet.inputs.origin import note_origins
from tercet.inputs.trees.newick import UNROOTED, Unquoted, WrittenTree, nexus_trees, parse_newick
from tercet.inputs.trees.tree import Tree
from tercet.messages import listing, quote

_HOW_TO_ROOT = (
    "Root it on an outgroup or at its midpoint, as with FigTree or with ape::root or "
    "phangorn::midpoint in R, and save it again."
)


def _with_grafens_lengths(tree: Tree) -> Tree:
    """Each node's height is in proportion to the tips below it, less one (Grafen 1989)."""
    below = np.zeros(len(tree.parent))
    below[tree.tips] = 1
    for node, parent in zip(range(len(below) - 1, 0, -1), tree.parent[:0:-1].tolist(), strict=True):
        below[parent] += below[node]
    length = (below[tree.parent.clip(0)] - below) / max(below[0] - 1, 1)
    note = (
        f"The branches of {tree.source} were given Grafen's lengths, which follow from its shape."
    )
    return replace(tree, length=length, notes=(*tree.notes, note))


def read_tree(source: Any, *, index: int | None = None, grafen: bool = False) -> Tree:
    """Read a Newick or NEXUS tree.

    Args:
        source: A path, an open file, or the text itself. A `Tree` is returned as it is.
        index: Which tree of a file that holds several, counting from 1.
        grafen: Give it Grafen's branch lengths, in place of any that it has.
    """
    if grafen:
        return _with_grafens_lengths(read_tree(source, index=index))
    if isinstance(source, Tree):
        note_origins([source.origin])
        return source
    if not is_file(source):
        raise InputError(
            "The tree must be the path of a Newick or NEXUS file, or its text, "
            f"not {type(source).__name__}."
        )
    origin = None if _is_text(source) else load(source)
    content, name = (origin.content, origin.name) if origin else (source, "the tree")
    text, notes = as_text(content, name)
    if text is None:
        raise InputError(f"Cannot read {name}: it is not text. Save it as Newick or NEXUS.")
    file = Unquoted(text, name)
    statements = [statement for statement in file.text.split(";") if statement.strip()]
    if file.text.lstrip()[:6].upper() == "#NEXUS":
        trees = list(nexus_trees(statements, file))
    else:
        trees = [WrittenTree(statement, UNROOTED in statement) for statement in statements]
    if not trees or "(" not in trees[0].newick:
        raise InputError(
            f"There is no tree in {name}. Give a NEXUS file with a TREES block, or "
            "Newick text such as ((A:1,B:1):1,C:2);"
        )
    written = trees[_choose(len(trees), index, name)]
    if written.is_unrooted:
        raise InputError(
            f"Cannot use {name}: it is marked as unrooted ([&U] or UTREE), and the results "
            f"depend on the root. {_HOW_TO_ROOT} If it is already rooted as written, mark it [&R]."
        )
    check_size(name, written.newick.count(",") + 1, "tips", MOST_TIPS)
    parent, length, tips, names = parse_newick(written.newick, file)
    if len(trees) > 1:
        notes.append(f"Tree {index} of the {len(trees)} in {name} was used.")
    tree = Tree(parent, length, tips, tuple(written.names(names)), name, tuple(notes), origin)
    note_origins([origin])
    _refuse_duplicates(tree)
    _refuse_negative_lengths(tree)
    if _looks_unrooted(tree) and "[&R]" not in text.upper():
        note = (
            f"The base of {name} has three branches, which is how programs write an "
            f"unrooted tree. It was used as the root, and the results depend on that. If it is "
            f"the true root, put [&R] before the tree. Otherwise: {_HOW_TO_ROOT}"
        )
        return replace(tree, notes=(*tree.notes, note))
    return tree


def name_keys(names: Sequence[str]) -> list[str]:
    """Names as they are compared: Newick writes a space as an underscore."""
    joined = "|".join(names).replace("_", " ")
    is_tidy = joined.isascii() and joined.isprintable()
    is_tidy = is_tidy and not any(stray in f"|{joined}|" for stray in ("  ", "| ", " |"))
    if is_tidy and len(keys := joined.split("|")) == len(names):
        return keys
    return [tidy(name.replace("_", " ")) for name in names]


def _looks_unrooted(tree: Tree) -> bool:
    """Three branches at the base, two at every other fork, and tips at unequal depths."""
    children = np.bincount(tree.parent[1:], minlength=2)
    if children[0] != 3 or children[1:].max() != 2:
        return False
    depths = tree.depth[tree.tips]
    return bool(np.ptp(depths) > 1e-3 * depths.max())


def _is_text(source: object) -> bool:
    if not isinstance(source, str) or os.path.exists(source):
        return False
    return source.lstrip().startswith(("(", "[", "#")) or source.rstrip().endswith(";")


def _choose(count: int, index: int | None, source: str) -> int:
    if index is None and count > 1:
        raise InputError(
            f"There are {count} trees in {source}, and an analysis uses one. Choose it with "
            "--tree-index 1 (in Python, tree=read_tree(..., index=1)), or give a consensus tree."
        )
    if index is not None and not (isinstance(index, Integral) and 1 <= index <= count):
        raise InputError(
            f"There is no tree {index!r} in {source}: it holds {count}, counted from 1."
        )
    return (index or 1) - 1


def _refuse_duplicates(tree: Tree) -> None:
    keys = name_keys(tree.names)
    if len(set(keys)) < len(keys):
        spelt = dict(zip(keys, tree.names, strict=True))
        twice = [quote(spelt[key]) for key, count in Counter(keys).items() if count > 1]
        raise InputError(
            f"Some tips of {tree.source} have duplicate names: {listing(twice)}. "
            "Give each tip its own name, or remove the copies."
        )


def _refuse_negative_lengths(tree: Tree) -> None:
    if len(negative := np.flatnonzero(tree.length < 0)):
        others = f", as do {len(negative) - 1} more" if len(negative) > 1 else ""
        raise InputError(
            f"In {tree.source}, {tree.branch_name(int(negative[0]))} has a negative length "
            f"({tree.length[negative[0]]:g}){others}. Neighbour joining and summary trees can "
            "give these. Set them to zero, or estimate the lengths again."
        )
