"""The commands that do more than hand their options to one function."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import tercet as tc
from tercet.cli.outputs import prefer_plot
from tercet.cli.reading import check_order, read_table
from tercet.errors import InputError
from tercet.options.models import FitOptions, ModelOptions
from tercet.options.parsing import named_values, number_or_text
from tercet.render.characters import without_controls


def fit(formula: Sequence[str], **options: Any) -> Any:
    if len(formula) > 1:
        raise InputError(
            'tercet fit takes one formula, inside quotes: tercet fit DATA "mass ~ diet + sex"\n'
            "For several formulas, use tercet compare."
        )
    return tc.fit(formula[0], **options)


def compare(formula: Sequence[str], criterion: str, **options: Any) -> Any:
    """Compare models of the same rows three ways.

    They are compared by AIC, by Bayes factors and, where nested, by tests. Each FORMULA is written
    as in R, inside quotes. The options apply to every model, and each --prior to the models that
    have it.

    Examples:
      tercet compare examples/iris.csv "Sepal.Width ~ 1" "Sepal.Width ~ Species"
    """
    from tercet.analyses.compare.compare import with_own_priors

    if len(formula) < 2:
        raise InputError("tercet compare needs two formulas or more. For one, use tercet fit.")
    named = options.pop("priors") if isinstance(options.get("priors"), dict) else None
    fits = [tc.fit(each, **_with_own_relatives(each, formula, options)) for each in formula]
    return tc.compare(*(with_own_priors(fits, named) if named else fits), criterion=criterion)


def _with_own_relatives(own: str, every: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
    """Without the pedigrees and matrices of groupings that only the other formulas have."""
    from tercet.design.spelling import read_formula

    def groupings(text: str) -> set[str]:
        groups = read_formula(text, options["data"]).groups
        return {getattr(node, "name", node.text) for group in groups for node in group.grouping}

    if not (kinds := {"pedigree", "covariance"} & options.keys()):
        return options
    others = set().union(*map(groupings, every)) - groupings(own)
    return options | {k: {n: x for n, x in options[k].items() if n not in others} for k in kinds}


def _fit_first(options: dict[str, Any]) -> Any:
    """Takes the options of the fit out of the dict."""
    names = [parameter.name for parameter, _ in FitOptions.declared()]
    return tc.fit(**{name: options.pop(name) for name in names if name in options})


def means(**options: Any) -> Any:
    return _fit_first(options).means(**options)


def slopes(**options: Any) -> Any:
    return _fit_first(options).slopes(**options)


def contrasts(**options: Any) -> Any:
    return _fit_first(options).contrasts(**options)


def power(test: str, **options: Any) -> Any:
    if "formula" in options:
        check_order(test, options["formula"])
        options["data"] = read_table(test)
        return tc.power(_fit_first(options), **options)
    if os.path.isfile(test):
        raise InputError('Give a formula after the data: tercet power DATA "mass ~ diet"')
    context = click.get_current_context()
    of_models = {parameter.name for parameter, _ in ModelOptions.declared()}
    for option in context.command.params:
        typed = context.get_parameter_source(str(option.name)) == ParameterSource.COMMANDLINE
        if typed and option.name in {*of_models, "prior"} - {"seed"}:
            advice = " For the significance level, use --alpha." if option.name == "level" else ""
            raise InputError(f"{option.opts[0]} is for pilot data and a formula.{advice}")
    return tc.power(test, **{name: x for name, x in options.items() if name not in of_models})


def screen(responses: str, **options: Any) -> Any:
    wanted: Any = responses
    if os.path.isfile(responses):
        wanted = read_table(
            responses, sheet=None, cells=None, stack=None, keep=None, average_by=None
        )
    elif "," in responses and responses not in options["data"].names:
        wanted = [name.strip() for name in responses.split(",")]
    return tc.screen(responses=wanted, **options)


@dataclass
class _Extended:
    """A table with more columns. It prints as CSV, to be piped or saved."""

    table: Any

    def __str__(self) -> str:
        from tercet.render.spreadsheet import printed_csv

        return printed_csv(self.table.set_index(self.table.columns[0]))

    def to_csv(self, path: str) -> None:
        from tercet.render.files import write_output
        from tercet.render.spreadsheet import spreadsheet

        write_output(Path(path), spreadsheet(self.table))


def effect_sizes(**options: Any) -> Any:
    table = tc.effect_sizes(**options)
    for note in table.attrs["notes"]:
        click.echo(without_controls(note), err=True)
    return _Extended(table)


def contingency(table: str | None = None, **options: Any) -> Any:
    if ("data" in options) == (table is not None):
        raise InputError('Give either a file and its columns, or counts as --table "10 2; 3 9".')
    if table is not None:
        options["row"] = _counts(table)
    elif "row" not in options:
        options["row"] = options.pop("data")
    return tc.contingency(**options)


def _counts(table: str) -> list[Any]:
    if re.search(r"\d,\d{3}\b", table) and re.search(r"\d +\d", table):
        raise InputError(
            'Write counts without commas inside them, as in --table "1200 35; 980 61".'
        )
    rows = [line.replace(",", " ").split() for line in table.split(";") if line.strip()]
    return rows[0] if len(rows) == 1 else rows


def proportion(successes: str, trials: str, **options: Any) -> Any:
    counts: list[Any] = [number_or_text(successes), number_or_text(trials)]
    if any(isinstance(count, str) for count in counts):
        return tc.proportion(trials, read_table(successes), **options)
    return tc.proportion(*counts, **options)


def bayes(seed: int, table: str | None = None, simulate: int | None = None, **options: Any) -> Any:
    if (table is not None) == ("likelihood" in options):
        raise InputError(
            "Give either --prior and --likelihood, or a table and --observed, as in\n"
            "  tercet bayes --prior fair=1,loaded=1 --likelihood fair=1/6,loaded=1"
        )
    prior: dict[str, Any] = {}
    if table is not None:
        from tercet.analyses.bayes_rule.evidence_table import read_hypotheses

        prior, options["likelihood"] = read_hypotheses(read_table(table))
    prefer_plot("belief" if len(options.get("observed", ())) > 1 else "rule")
    rule = tc.bayes_rule(options.pop("prior", prior), **options)
    return rule if simulate is None else rule.simulate(simulate, seed=seed)


def model(text: Sequence[str], data: Sequence[str] = (), **options: Any) -> Any:
    if len(text) != (1 if data else 2):
        raise InputError("Give one model, and either a data file before it or --data NAME=VALUES.")
    *files, written = text[::-1] if _is_model(text[0]) else text
    typed = {
        name: [number_or_text(value) for value in values.split(",")]
        for name, values in named_values("--data", data, "W=6").items()
    }
    return tc.model(_read_model(written), read_table(files[0]) if files else typed, **options)


def _is_model(argument: str) -> bool:
    return "~" in argument[1:] and any(sign in argument for sign in "(\n")


def _read_model(argument: str) -> str:
    if _is_model(argument):
        return argument
    try:
        return Path(argument).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise InputError(
            f'"{argument[:200]}" is neither a model, such as "y ~ normal(mu, 1); mu ~ flat()", '
            "nor a text file that can be read."
        ) from None
