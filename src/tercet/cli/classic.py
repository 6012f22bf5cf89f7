"""The commands for ranks, correlations, counts and permutations."""

import re
from typing import Any

import click

import tercet as tc
from tercet.cli.exports import export_options
from tercet.cli.options import (
    check_order,
    examples,
    level_option,
    output_options,
    prior_odds_option,
    reader_options,
    seed_option,
    take_reading,
    together,
)
from tercet.cli.outputs import deliver
from tercet.errors import InputError

_shared = together(level_option, seed_option, output_options, reader_options)
_alternative = click.option(
    "--alternative",
    type=click.Choice(["two-sided", "less", "greater"]),
    help="A direction chosen before seeing the data.",
)
_exact = click.option(
    "--exact/--no-exact", default=None, help="Whether p is exact. Default: in small samples."
)
_correct = click.option(
    "--correct/--no-correct", default=None, help="The approximation's continuity correction."
)


def _run(analysis: str, arguments: list[Any], data: str | None, options: dict[str, Any]) -> None:
    """Read `data` as the last argument. Options that were not given keep the library's defaults."""
    reading = take_reading(options)
    as_json = options.pop("as_json")
    given = {name: value for name, value in options.items() if value is not None}
    tables = [] if data is None else [tc.read_table(data, **reading)]
    deliver(lambda: getattr(tc, analysis)(*arguments, *tables, **given), as_json=as_json)


@click.command(
    short_help="Compare groups by ranks: Wilcoxon, Kruskal-Wallis.",
    epilog=examples(
        'ranktest teeth.csv "len ~ supp"', 'ranktest mice.csv "mass ~ day" --paired id'
    ),
)
@click.argument("data")
@click.argument("formula")
@click.option("--paired", metavar="COLUMN", help="The column that says who is who.")
@click.option("--mu", type=float, help="The null location or shift. Default: 0.")
@together(_alternative, _exact, _correct, _shared)
@export_options
def ranktest(data: str, formula: str, **options: Any) -> None:
    """Compare groups by their ranks.

    FORMULA is "y ~ group": the rank-sum test for two groups, Kruskal-Wallis for more. With
    --paired, or "y ~ 1", it is the signed-rank test.
    """
    check_order("ranktest", data, [formula])
    _run("ranktest", [formula], data, options)


@click.command(
    short_help="Test a correlation: Pearson, Spearman, Kendall.",
    epilog=examples('correlation birds.csv wing "log(mass)" --method spearman'),
)
@click.argument("data")
@click.argument("x")
@click.argument("y")
@click.option("--method", metavar="NAME", help="pearson (default), spearman or kendall.")
@click.option("--prior-scale", type=float, help="Of Pearson's prior; 1 is uniform. Default: 1/3.")
@together(_alternative, _exact, _correct, prior_odds_option, _shared)
@export_options
def correlation(data: str, x: str, y: str, **options: Any) -> None:
    """Test whether the columns X and Y rise and fall together."""
    _run("correlation", [x, y], data, options)


@click.command(
    short_help="Test counts: chi-square, Fisher, McNemar, fit.",
    epilog=examples(
        "contingency births.csv smoke low",
        'contingency --table "10 2; 3 9"',
        'contingency --table "315 108 101 32" --expected 9:3:3:1',
    ),
)
@click.argument("data", required=False)
@click.argument("row", required=False)
@click.argument("column", required=False)
@click.option("--table", metavar="COUNTS", help='The counts themselves, as "10 2; 3 9".')
@click.option("--count", metavar="COLUMN", help="How many individuals each row stands for.")
@click.option("--paired", is_flag=True, help="The same individuals twice: McNemar's test.")
@click.option("--expected", metavar="SHARES", help='As "3:1", or by name: "red=3,white=1".')
@click.option(
    "--sampling", metavar="TOTALS", help="Fixed by design: rows (default), columns, joint."
)
@click.option("--concentration", type=float, help="Of the Dirichlet prior. Default: 1, uniform.")
@together(_alternative, _exact, _correct, prior_odds_option, _shared)
@export_options
def contingency(
    data: str | None, row: str | None, column: str | None, table: str | None, **options: Any
) -> None:
    """Test whether the columns ROW and COLUMN are associated.

    With ROW alone, test its counts for goodness of fit. With neither, DATA is a table of counts
    whose first column names its rows.
    """
    if (data is None) == (table is None):
        raise InputError('Give either a file and its columns, or counts as --table "10 2; 3 9".')
    if options["expected"] is not None:
        options["expected"] = _shares(options["expected"])
    if table is None:
        _run("contingency", [] if row is None else [row, column], data, options)
        return
    if re.search(r"\d,\d{3}\b", table) and re.search(r"\d +\d", table):
        raise InputError(
            'Write counts without commas inside them, as in --table "1200 35; 980 61".'
        )
    rows = [line.replace(",", " ").split() for line in table.split(";") if line.strip()]
    _run("contingency", [rows[0] if len(rows) == 1 else rows], None, options)


def _shares(text: str) -> list[str] | dict[str, str]:
    if "=" not in text:
        return text.replace(":", " ").replace(",", " ").split()
    parts = (part.rpartition("=") for part in text.split(","))
    return {name.strip(): share for name, _, share in parts}


@click.command(
    short_help="Test one proportion.",
    epilog=examples("proportion 6 9 --null 0.5", "proportion births.csv low --null 1/4"),
)
@click.argument("first", metavar="SUCCESSES|DATA")
@click.argument("second", metavar="TRIALS|COLUMN")
@click.option("--null", metavar="SHARE", help="The proportion to test against. Default: 0.5.")
@click.option("--prior", metavar="DIST", help='Such as "beta(1, 1)". Default: "logistic(0.5)".')
@click.option("--success", metavar="VALUE", help="The column's outcome to count.")
@together(_alternative, prior_odds_option, _shared)
@export_options
def proportion(first: str, second: str, **options: Any) -> None:
    """Test a proportion, given as two counts or as a file and its column of outcomes."""
    try:
        counts = [float(first), float(second)]
    except ValueError:
        _run("proportion", [second], first, options)
    else:
        _run("proportion", counts, None, options)


@click.command(
    short_help="Test any statistic by shuffling.",
    epilog=examples('permutation oats.csv "yield ~ variety" --blocks field'),
)
@click.argument("data")
@click.argument("formula")
@click.option(
    "--statistic",
    metavar="NAME",
    help="For two groups: mean (default), median, t, spread. For more: F. "
    "For a numeric x: slope (default), pearson, spearman.",
)
@click.option("--blocks", metavar="COLUMN", help="Shuffle only within these.")
@click.option("--permutations", type=int, help="How many to sample. Default: 9999.")
@together(_alternative, _exact, _shared)
@export_options
def permutation(data: str, formula: str, **options: Any) -> None:
    """Test the FORMULA "y ~ x" by shuffling x among the rows."""
    check_order("permutation", data, [formula])
    _run("permutation", [formula], data, options)
