"""The commands that describe and compare means."""

from collections.abc import Callable, Sequence
from typing import Any

import click

import tercet as tc
from tercet.cli.exports import export_options
from tercet.cli.fitting import _fits
from tercet.cli.options import (
    check_order,
    examples,
    level_option,
    output_options,
    prior_odds_option,
    reader_options,
    seed_option,
    shared_options,
    take_reading,
    together,
)
from tercet.cli.outputs import deliver
from tercet.errors import InputError

_formula = together(click.argument("data"), click.argument("formula"))
_test_options = together(
    prior_odds_option, level_option, seed_option, output_options, reader_options
)
_by = click.option("--by", metavar="COLUMN", multiple=True, help="Within its levels. Repeatable.")
_scale = click.option(
    "--scale", type=click.Choice(["link", "response"]), default="link", show_default=True
)


def _table(data: str, options: dict[str, Any]) -> Any:
    """Takes the reader's options out of `options`."""
    return tc.read_table(data, **take_reading(options))


def _test(name: str, data: str, formula: str, as_json: bool, options: dict[str, Any]) -> None:
    check_order(name, data, [formula])
    deliver(lambda: getattr(tc, name)(formula, _table(data, options), **options), as_json=as_json)


def _of_fit(
    ask: Callable[[Any], Any], data: str, formula: str, as_json: bool, options: dict[str, Any]
) -> None:
    check_order(str(click.get_current_context().info_name), data, [formula])
    deliver(lambda: ask(_fits(data, [formula], **options)[0]), as_json=as_json)


@click.command(
    epilog=examples("describe examples/iris.csv --by Species"),
    short_help="Summarise each column, and say how it was read.",
)
@click.argument("data")
@click.argument("columns", nargs=-1)
@_by
@output_options
@reader_options
def describe(
    data: str, columns: Sequence[str], by: Sequence[str], as_json: bool, **options: Any
) -> None:
    """Summarise the COLUMNS of DATA, or all: means, quartiles, counts and what is missing."""
    deliver(lambda: tc.describe(_table(data, options), by=by, columns=columns), as_json=as_json)


@click.command(
    epilog=examples(
        'ttest examples/birthwt.csv "bwt ~ smoke"',
        'ttest examples/birthwt.csv "bwt ~ 1" --mu 3000 --rope 200',
    ),
    short_help="Compare two means, or one with a value, three ways.",
)
@_formula
@click.option("--mu", default=0.0, help="The mean or difference under the null.  [default: 0]")
@click.option("--paired", metavar="COLUMN", help="Says which two rows belong together.")
@click.option("--equal-var", is_flag=True, help="Assume one variance for both groups.")
@click.option(
    "--alternative",
    type=click.Choice(["two-sided", "greater", "less"]),
    default="two-sided",
    help="greater: the first level's mean is above the second's.",
)
@click.option("--robust", is_flag=True, help="Let outliers count for less (Student likelihood).")
@click.option(
    "--rope", metavar="SIZE|LOW,HIGH", help="Test equivalence: differences too small to matter."
)
@_test_options
@export_options
def ttest(data: str, formula: str, rope: str | None, as_json: bool, **options: Any) -> None:
    """A t-test, with a likelihood ratio and a Bayes factor.

    FORMULA is "mass ~ diet" for two groups, "mass ~ 1" for one, or "after - before ~ 1" for pairs
    in two columns.
    """
    if rope is not None:
        try:
            ends = [float(end) for end in rope.split(",")]
        except ValueError:
            raise InputError(
                f'--rope takes a size such as 0.5, or -0.2,0.5; not "{rope}".'
            ) from None
        options["rope"] = ends[0] if len(ends) == 1 else tuple(ends)
    _test("ttest", data, formula, as_json, options)


@click.command(
    epilog=examples('anova examples/iris.csv "Petal.Length ~ Species"'),
    short_help="Compare several means with unequal variances (Welch).",
)
@_formula
@_test_options
@export_options
def anova(data: str, formula: str, as_json: bool, **options: Any) -> None:
    """Welch's ANOVA, three ways. For one variance, or several terms, use tercet fit."""
    _test("anova", data, formula, as_json, options)


@click.command(
    epilog=examples('means examples/iris.csv "Petal.Length ~ Species" Species'),
    short_help="Estimate a factor's means from a model.",
)
@_formula
@click.argument("factor")
@_by
@_scale
@shared_options
@export_options
def means(
    data: str,
    formula: str,
    factor: str,
    by: Sequence[str],
    scale: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit FORMULA, and estimate the mean at each level of FACTOR, allowing for the other terms."""
    _of_fit(lambda fit: fit.means(factor, by=by, scale=scale), data, formula, as_json, options)


@click.command(
    epilog=examples('contrasts examples/iris.csv "Sepal.Width ~ Species" Species'),
    short_help="Compare a factor's levels in pairs, or with a control.",
)
@_formula
@click.argument("factor")
@_by
@click.option("--control", metavar="LEVEL", help="Compare each level with this one only.")
@_scale
@shared_options
@export_options
def contrasts(data: str, formula: str, factor: str, as_json: bool, **options: Any) -> None:
    """Fit FORMULA, and compare the levels of FACTOR. The response scale gives ratios."""
    own = {name: options.pop(name) for name in ("by", "control", "scale")}
    _of_fit(lambda fit: fit.contrasts(factor, **own), data, formula, as_json, options)
