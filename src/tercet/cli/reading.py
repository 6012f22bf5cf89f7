"""A command's data, tree, priors and cluster, in the form that the library takes."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

import tercet as tc
from tercet.cli.aside import kept_aside, option_aside
from tercet.cli.quoting import command_line
from tercet.errors import InputError
from tercet.options.models import PRIOR_SETS
from tercet.options.parsing import named_values
from tercet.options.shared import KEEP, STACK

_reader, _companion = partial(option_aside, "reader"), partial(option_aside, "companion")
READER = [
    _reader("--sheet", metavar="NAME", help="The sheet of a workbook."),
    _reader("--decimal", metavar="MARK", help='The decimal mark, "." or ",".'),
    _reader("--missing", multiple=True, help="What marks a missing value. Repeatable."),
    _reader("--encoding", metavar="NAME", help="Of a text file, such as cp1252."),
    _reader("--cells", metavar="RANGE", help="Where the table lies, such as A3:F20."),
    _reader("--stack", metavar="NAME,NAME", multiple=True, help=STACK),
    _reader("--keep", metavar="COLUMN,...", multiple=True, help=KEEP),
    _reader(
        "--average-by",
        metavar="COLUMN,...",
        multiple=True,
        help="Average the technical replicates that these columns have in common.",
    ),
]
# Each goes wherever the declared option of that name goes, to say what Python says with an object.
COMPANIONS = {
    "tree": _companion("--tree-index", type=int, help="Which tree of a file with several."),
    "species": _companion("--grafen", is_flag=True, help="Give the tree Grafen's branch lengths."),
    "priors": _companion(
        "--prior",
        metavar="NAME=DIST",
        multiple=True,
        help='A prior in your own units, such as "dose=normal(0, 2)". Repeatable.',
    ),
    "executor": _companion("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster."),
}


def read_table(data: str, **overrides: Any) -> Any:
    """With the command's options for reading."""
    return tc.read_table(data, **kept_aside("reader") | overrides)


def opened(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the files that they name read and their companions applied."""
    options, companions = dict(options), kept_aside("companion")
    if isinstance(data := options.get("data"), str):
        from tercet.inputs.tables.wide_advice import advice_for

        check_order(data, formulas := options.get("formula", ()))
        with advice_for(formulas if isinstance(formulas, str) else next(iter(formulas), None)):
            options["data"] = read_table(data)
    if "tree" in options:
        how = {"index": companions.get("tree_index"), "grafen": "grafen" in companions}
        options["tree"] = tc.read_tree(options["tree"], **how)  # type: ignore[arg-type]
    elif "grafen" in companions:
        raise InputError("--grafen gives branch lengths to the tree of --tree. Give that too.")
    elif "tree_index" in companions:
        raise InputError("--tree-index chooses a tree from the file of --tree. Give that too.")
    if priors := chosen_priors(companions.get("prior", ()), options.pop("priors", None)):
        options["priors"] = priors
    if "scheduler" in companions:
        client = _dask_client(companions["scheduler"])
        options["executor"] = click.get_current_context().with_resource(client)
    return options


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it: pip install "tercet[dask]"') from None
    try:
        return Client(address, timeout=5, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f'Cannot reach a Dask scheduler at "{address}": {failure}') from None


def chosen_priors(statements: Sequence[str], prior_set: str | None) -> str | dict[str, str] | None:
    """The library's `priors`, from the values of --prior and --priors."""
    sets = {prior_set, *(text for text in statements if text in PRIOR_SETS)} - {None}
    named = [text for text in statements if text not in PRIOR_SETS]
    stated = named_values("--prior", named, "dose=normal(0, 2)")
    if len(sets) > 1 or (stated and sets - {"default"}):
        raise InputError(
            "Choose either one set of priors (default, flat or jzs) or priors by name.\n"
            "Whatever --prior NAME=DIST does not name keeps its default prior."
        )
    return stated or next(iter(sets - {"default"}), None)


def check_order(data: str, formula: str | Sequence[str]) -> None:
    """R and `tc.fit` take the formula first, so people will type it that way."""
    formulas = [formula] if isinstance(formula, str) else formula
    files = [text for text in formulas if "~" not in text or os.path.isfile(text)]
    is_formula = "~" in data[1:] or (data.startswith("~") and "/" not in data)
    if is_formula and not os.path.exists(data) and len(files) == 1:
        reordered = [files[0], data, *(text for text in formulas if text != files[0])]
        command = command_line([str(click.get_current_context().info_name), *reordered])
        raise InputError(f"The data come first, then the formula:\n  {command}")
