"""The commands that take one value per species."""

from collections.abc import Sequence
from typing import Any

import click

import tercet as tc
from tercet.cli.exports import export_options
from tercet.cli.options import (
    level_option,
    output_options,
    prior_odds_option,
    reader_options,
    seed_option,
    take_reading,
    together,
    tree_options,
)
from tercet.cli.outputs import deliver, plot_option, reporting
from tercet.errors import InputError

_SIGNAL_EXAMPLE = """\b
Example:
  tercet signal examples/mammals.csv "log(bodyMass)" --tree examples/mammals.nwk
"""
_PIC_EXAMPLE = """\b
Example:
  tercet pic examples/mammals.csv "log(bodyMass)" --tree examples/mammals.nwk
"""
_trait_options = together(
    tree_options,
    click.option("--average", is_flag=True, help="Use the mean of each species' rows."),
    output_options,
)


@click.command(epilog=_SIGNAL_EXAMPLE, short_help="Test whether a trait follows a tree.")
@click.argument("data")
@click.argument("trait")
@_trait_options
@plot_option
@click.option("--permutations", type=int, help="Default: 9999, or 999 above 2000 species.")
@together(prior_odds_option, level_option, seed_option, reader_options)
@export_options
def signal(data: str, trait: str, as_json: bool, plot: str | None, **options: Any) -> None:
    """Test whether related species resemble each other, three ways.

    DATA is a CSV, TSV or Excel file with a column of species. TRAIT is a column of measurements or
    categories, or an expression such as "log(mass)".
    """
    deliver(
        lambda: tc.signal(trait, **_read(data, **options)),
        as_json=as_json,
        plot=plot,
        inputs=[data, options["tree"]],
    )


@click.command(epilog=_PIC_EXAMPLE, short_help="Give phylogenetically independent contrasts.")
@click.argument("data")
@click.argument("traits", metavar="TRAIT...", nargs=-1, required=True)
@_trait_options
@click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV, and notes on stderr.")
@reader_options
def pic(data: str, traits: Sequence[str], as_json: bool, as_csv: bool, **options: Any) -> None:
    """Give Felsenstein's independent contrasts of each TRAIT.

    DATA is a CSV, TSV or Excel file with a column of species.
    """
    if as_json and as_csv:
        raise InputError("Choose either --json or --csv.")

    def analyse() -> Any:
        return tc.independent_contrasts(traits, **_read(data, **options))

    if not as_csv:
        deliver(analyse, as_json=as_json)
        return
    with reporting() as reported:
        reported.append(analyse())
    _print_csv(*reported)


def _print_csv(result: Any) -> None:
    from tercet.present.characters import without_controls

    def as_text(cell: Any) -> Any:
        """A spreadsheet would run a cell that begins like a formula."""
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(tuple("=+-@")) + without_controls(cell)

    click.echo(
        result.table.map(as_text).rename(columns=as_text).to_csv(lineterminator="\n"), nl=False
    )
    for note in result.notes:
        click.echo(without_controls(note), err=True)


def _read(data: str, tree: str | None, tree_index: int | None, **options: Any) -> dict[str, Any]:
    if tree is None:
        raise InputError("Give the tree as a Newick or NEXUS file, with --tree FILE.")
    reading = take_reading(options)
    table = tc.read_table(data, **reading)
    return options | {"data": table, "tree": tc.read_tree(tree, index=tree_index)}
