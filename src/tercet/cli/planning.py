"""The commands that repeat a model many times: power and screen."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

import tercet as tc
from tercet.cli.fitting import _fits
from tercet.cli.options import check_order, chosen_priors, shared_options
from tercet.cli.outputs import deliver, plot_option
from tercet.errors import InputError
from tercet.present.files import check_output

_POWER_EXAMPLES = """\b
Examples:
  tercet power ttest --effect 0.67 --power 0.8
  tercet power anova --groups 4 --n 10 --effect 0.4
  tercet power proportions --baseline 0.5 --effect 0.25 --power 0.9
  tercet power examples/iris.csv "Sepal.Width ~ Species" --n 15,30
"""
_SCREEN_EXAMPLES = """\b
Example:
  tercet screen examples/iris.csv "~ Species" --responses "Petal*,Sepal*"
"""

scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the work on this Dask cluster."
)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it: pip install "tercet[dask]"') from None
    try:
        client = Client(address, timeout=5, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f'Cannot reach a Dask scheduler at "{address}": {failure}') from None
    with client:
        yield client


def _numbers(option: str, text: str, kind: type) -> Any:
    """One number, or a list of those between commas."""
    try:
        values = [kind(part) for part in text.split(",")]
    except ValueError:
        whole = "whole " * (kind is int)
        raise InputError(f'{option} takes {whole}numbers between commas, not "{text}".') from None
    return values if len(values) > 1 else values[0]


def _stated(option: str, statements: Sequence[str], kind: type) -> Any:
    """Bare numbers, or numbers by name from each NAME=VALUES."""
    parts = [statement.rpartition("=") for statement in statements]
    stated = {name.strip(): _numbers(option, values, kind) for name, _, values in parts}
    if len(stated) < len(parts) or ("" in stated and len(stated) > 1):
        raise InputError(f"To repeat {option}, give each a different name: {option} NAME=10,20")
    return stated.get("", stated or None)


@click.command(epilog=_POWER_EXAMPLES, short_help="Plan a study: sample size, power or effect.")
@click.argument("subject", metavar="TEST|DATA")
@click.argument("formula", required=False)
@click.option("--n", metavar="N", help="Per group for a test; all rows for a model, as in 20,40.")
@click.option("--effect", metavar="[NAME=]SIZE", multiple=True, help="The true effect, or several.")
@click.option("--power", metavar="CHANCE", help="The power wanted, such as 0.8.")
@click.option("--alpha", metavar="LEVEL", default="0.05", help="The significance level (0.05).")
@click.option("--groups", metavar="[NAME=]N", multiple=True, help="As in 4, or plot=10,20.")
@click.option("--sd", type=float, help="For ttest and anova. Default: 1.")
@click.option("--design", metavar="NAME", help="two-sample (default), paired or one-sample.")
@click.option("--alternative", metavar="SIDE", help="two-sided (default), greater or less.")
@click.option("--baseline", metavar="SHARE", help="The control or null proportion.")
@click.option("--term", metavar="NAME", help="The term of the model to test.")
@click.option("--repeats", type=int, help="Simulated studies of each design. Default: 1000.")
@click.option("--bayes-repeats", type=int, help="How many of them get a Bayes factor.")
@click.option("--bayes/--no-bayes", default=None, help="Whether to simulate Bayes factors.")
@click.option("--decisive", metavar="BF", help="A decisive Bayes factor. Default: 10.")
@scheduler_option
@plot_option
@shared_options
def power(
    subject: str, formula: str | None, plot: str | None, as_json: bool, **options: Any
) -> None:
    """Solve a test for whichever of --n, --effect and --power is left out.

    TEST is ttest, anova, proportions, proportion or correlation. Or give pilot DATA and a FORMULA,
    to simulate studies of other sizes or effects from that fit.
    """
    own = "power alpha sd design alternative baseline term repeats bayes_repeats bayes decisive"
    asked = {name: options.pop(name) for name in own.split()}
    asked["n"] = None if (n := options.pop("n")) is None else _numbers("--n", n, int)
    asked["effect"] = _stated("--effect", options.pop("effect"), float)
    asked["groups"] = _stated("--groups", options.pop("groups"), int)
    if formula is not None:
        check_order("power", subject, [formula])
    elif os.path.isfile(subject):
        raise InputError('Give a formula after the data: tercet power DATA "mass ~ diet"')
    with _cluster(options.pop("scheduler")) as client:

        def analyse() -> Any:
            test = subject if formula is None else _fits(subject, [formula], **options)[0]
            return tc.power(test, executor=client, **asked)

        deliver(analyse, as_json=as_json, plot=plot, inputs=[subject, options["tree"]])


@click.command(epilog=_SCREEN_EXAMPLES, short_help="Fit one model to thousands of responses.")
@click.argument("data")
@click.argument("formula")
@click.option(
    "--responses",
    metavar="FILE|NAMES",
    required=True,
    help='A table with a row for each response, or columns of DATA such as "gene*,mass".',
)
@click.option("--sample", metavar="COLUMN", help="The column of DATA that names the samples.")
@click.option("--term", metavar="NAME", help="The one term to test. Default: all.")
@click.option("--adjust", metavar="METHOD", default="BH", help="BH (default), BY, holm, ...")
@click.option("--output", "-o", metavar="FILE", help="Write the whole table as CSV.")
@scheduler_option
@shared_options
def screen(
    data: str, formula: str, responses: str, output: str | None, as_json: bool, **options: Any
) -> None:
    """Give p, q, a likelihood ratio and a Bayes factor for each of many responses.

    DATA has a row for each sample. FORMULA has no response: "~ treatment + batch".
    """
    if data.lstrip().startswith("~ "):
        raise InputError(f'The data come first:\n  tercet screen {formula} "{data}"')
    inputs = [data, responses, options["tree"]]
    if output is not None:
        check_output(output, inputs, (".csv",))
    reader = {name: options.pop(name) for name in ("decimal", "missing", "encoding")}
    table = tc.read_table(data, sheet=options.pop("sheet"), **reader)
    wanted: Any = responses
    if os.path.isfile(responses):
        wanted = tc.read_table(responses, **reader)
    elif "," in responses and responses not in table.names:
        wanted = [name.strip() for name in responses.split(",")]
    options["priors"] = chosen_priors(options.pop("prior"), options["priors"])
    tree, index = options.pop("tree"), options.pop("tree_index")
    options["tree"] = tree and tc.read_tree(tree, index=index)
    with _cluster(options.pop("scheduler")) as client:

        def analyse() -> Any:
            given = {name: value for name, value in options.items() if value is not None}
            result = tc.screen(formula, table, responses=wanted, executor=client, **given)
            if output is not None:
                result.to_csv(output)
            return result

        deliver(analyse, as_json=as_json)
