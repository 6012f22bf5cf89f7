"""The options that every command shares, and their meaning to the library."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from tercet.errors import InputError

PRIOR_SETS = ("default", "flat", "jzs")

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    def add_all(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_all


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "".join(f"  tercet {line}\n" for line in lines)


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the reader's options out of `options`."""
    return {name: options.pop(name) for name in ("sheet", "decimal", "missing", "encoding")}


prior_odds_option = click.option(
    "--prior-odds",
    metavar="ODDS",
    default=1.0,
    show_default=True,
    help="Odds on each term before seeing the data.",
)
tree_options = together(
    click.option("--tree", metavar="FILE", help="The species' phylogeny, as Newick or NEXUS."),
    click.option(
        "--species",
        metavar="COLUMN",
        help="Species' names. Default: the column that matches the tree.",
    ),
    click.option("--tree-index", metavar="N", type=int, help="Which tree of a file with several."),
)
model_options = together(
    click.option(
        "--family",
        metavar="NAME",
        help="gaussian, student, binomial, poisson, negbin, gamma, beta, ordinal, quasipoisson or "
        "quasibinomial. "
        "Default: binomial for a two-valued or cbind() response, else gaussian.",
    ),
    click.option("--link", metavar="NAME", help="For binomial: logit (default), probit, cloglog."),
    click.option(
        "--weights", metavar="COLUMN", help="Precisions, binomial trials or ordinal frequencies."
    ),
    click.option("--zi", metavar="FORMULA", help='Zero inflation for counts, such as "~ 1".'),
    click.option("--success", metavar="VALUE", help="The outcome that a binomial model counts."),
    click.option(
        "--prior",
        metavar="NAME=DIST",
        multiple=True,
        help='A prior in your own units, such as "dose=normal(0, 2)". Repeatable.',
    ),
    click.option("--priors", type=click.Choice(PRIOR_SETS), help="A whole set of priors."),
    prior_odds_option,
    click.option(
        "--quadrature",
        metavar="NODES",
        type=int,
        help="For one random intercept; 1 is Laplace. Default: as many as needed.",
    ),
    tree_options,
    click.option(
        "--evolution", metavar="MODEL", help="With --tree: lambda (default), brownian or ou."
    ),
)
level_option = click.option(
    "--level", default=0.95, show_default=True, help="Level of the intervals."
)
seed_option = click.option(
    "--seed", default=0, show_default=True, help="Seed for sampling and simulation."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print every number, as JSON.")


def _keep_report(context: click.Context, _: click.Parameter, path: str | None) -> None:
    context.meta["report"] = path


report_option = click.option(
    "--report",
    metavar="FILE",
    expose_value=False,
    callback=_keep_report,
    help="Also write a report with plots, as one .html file.",
)
output_options = together(json_option, report_option)
reader_options = together(
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--decimal", metavar="MARK", help='The decimal mark, "." or ",".'),
    click.option(
        "--missing", metavar="TEXT", multiple=True, help="What marks a missing value. Repeatable."
    ),
    click.option("--encoding", metavar="NAME", help="Of a text file, such as utf-8 or cp1252."),
)
shared_options = together(model_options, level_option, seed_option, output_options, reader_options)


def json_text(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2, allow_nan=False)


def chosen_priors(statements: Sequence[str], prior_set: str | None) -> str | dict[str, str] | None:
    """The library's `priors`, from the values of --prior and --priors."""
    sets = {prior_set, *(text for text in statements if text in PRIOR_SETS)} - {None}
    stated = _stated_priors([text for text in statements if text not in PRIOR_SETS])
    if len(sets) > 1 or (stated and sets - {"default"}):
        raise InputError(
            "Choose either one set of priors (default, flat or jzs) or priors by name.\n"
            "Whatever --prior NAME=DIST does not name keeps its default prior."
        )
    return stated or next(iter(sets - {"default"}), None)


def _stated_priors(statements: Sequence[str]) -> dict[str, str]:
    priors: dict[str, str] = {}
    for statement in statements:
        # The last "=", since a name such as dose[>=5] may hold one.
        name, _, distribution = (part.strip() for part in statement.rpartition("="))
        if not name or not distribution:
            raise InputError(
                f'--prior "{statement}" should give a name and a distribution, as in\n'
                '--prior "dose=normal(0, 2)", or else be flat, jzs or default.'
            )
        if name in priors:
            raise InputError(f'--prior gives "{name}" two priors. Keep one.')
        priors[name] = distribution
    return priors


def check_order(command: str, data: str, formulas: Sequence[str]) -> None:
    """R and `tc.fit` take the formula first, so people will type it that way."""
    files = [text for text in formulas if "~" not in text or os.path.isfile(text)]
    if "~" in data[1:] and not os.path.exists(data) and len(files) == 1:
        reordered = [files[0], data, *(text for text in formulas if text != files[0])]
        arguments = " ".join(f'"{text}"' if {" ", "~"} & set(text) else text for text in reordered)
        raise InputError(f"The data come first, then the formula:\n  tercet {command} {arguments}")
