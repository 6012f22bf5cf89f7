"""The command for models written by hand."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import tercet as tc
from tercet.cli.options import (
    level_option,
    output_options,
    reader_options,
    seed_option,
    take_reading,
)
from tercet.cli.outputs import deliver, plot_option
from tercet.errors import InputError

_EXAMPLES = """\b
Examples:
  tercet model "W ~ binomial(W + L, p); p ~ beta(2, 7)" --data W=6 --data L=3
  tercet model examples/puromycin.csv examples/michaelis_menten.txt --null Km=0.1
"""


def _pairs(option: str, given: Sequence[str]) -> dict[str, str]:
    parts = [text.rpartition("=") for text in given]
    for text, (name, _, value) in zip(given, parts, strict=True):
        if not name.strip() or not value.strip():
            raise InputError(
                f'{option} "{text}" should give a name and a value, as in {option} p=0.5.'
            )
    return {name.strip(): value.strip() for name, _, value in parts}


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _is_text(argument: str) -> bool:
    return "~" in argument[1:] and any(sign in argument for sign in "(\n")


def _read_text(argument: str) -> str:
    if _is_text(argument):
        return argument
    try:
        return Path(argument).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise InputError(
            f'"{argument[:200]}" is neither a model, such as "y ~ normal(mu, 1); mu ~ flat()", '
            "nor a text file that can be read."
        ) from None


@click.command(epilog=_EXAMPLES, short_help="Fit a model written as lines of ~ and =.")
@click.argument("arguments", metavar="[DATA] MODEL", nargs=-1, required=True)
@click.option(
    "--data",
    "values",
    metavar="NAME=VALUES",
    multiple=True,
    help="Data without a file, such as W=6 or y=1.2,3.4. Repeatable.",
)
@click.option("--null", metavar="NAME=VALUE", multiple=True, help="A value to test. Repeatable.")
@click.option(
    "--method",
    metavar="NAME",
    default="auto",
    help="Of the posterior: exact, grid, quadratic, metropolis, gibbs or nuts.",
)
@click.option("--prior-odds", metavar="ODDS", default=1.0, help="Odds against each --null value.")
@click.option(
    "--kind",
    metavar="NAME",
    help="Of the plot: posterior (default), likelihood, newton, predictive, trace or belief.",
)
@plot_option
@level_option
@seed_option
@output_options
@reader_options
def model(
    arguments: Sequence[str], values: Sequence[str], null: Sequence[str], kind: str | None,
    plot: str | None, as_json: bool, **options: Any,
) -> None:  # fmt: skip
    """Give the three answers for a model written by hand.

    DATA is a CSV, TSV or Excel file, or - for standard input. MODEL is a text file, or the lines
    themselves inside quotes, separated by semicolons.
    """
    if len(arguments) + bool(values) != 2:
        raise InputError("Give one model, and either a data file before it or --data NAME=VALUES.")
    *files, written = arguments[::-1] if _is_text(arguments[0]) else arguments
    reading = take_reading(options)
    tested = {name: _number(value) for name, value in _pairs("--null", null).items()}

    def analyse() -> Any:
        data: Any = {
            n: [_number(x.strip()) for x in v.split(",")]
            for n, v in _pairs("--data", values).items()
        }
        data = tc.read_table(files[0], **reading) if files else data
        return tc.model(_read_text(written), data, null=tested, **options)  # type: ignore[arg-type]

    deliver(analyse, as_json=as_json, plot=plot, kind=kind, inputs=arguments)
