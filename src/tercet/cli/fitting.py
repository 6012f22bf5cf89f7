"""The commands that fit formulas."""

from collections.abc import Sequence
from typing import Any

import click

import tercet as tc
from tercet.cli.exports import export_options, exported
from tercet.cli.options import check_order, chosen_priors, json_text, shared_options
from tercet.cli.outputs import plot_option, reporting
from tercet.errors import InputError
from tercet.present.files import check_output, save_figure
from tercet.present.waiting import showing_progress

FIT_EXAMPLES = """\b
Examples:
  tercet fit examples/iris.csv "Petal.Length ~ Species"
  tercet fit examples/birthwt.csv "low ~ lwt + smoke" --json
  tercet fit examples/quine.csv "Days ~ Eth + Age" --family negbin
  tercet fit examples/sleepstudy.csv "Reaction ~ Days + (1|Subject)" --groups
  tercet fit examples/birthwt.csv "bwt ~ smoke" --prior "smoke=normal(0,300)"
"""

_COMPARE_EXAMPLES = """\b
Example:
  tercet compare examples/iris.csv "Sepal.Width ~ 1" "Sepal.Width ~ Species"
"""


@click.command(epilog=FIT_EXAMPLES, short_help="Fit one model and test its terms three ways.")
@click.argument("data")
@click.argument("formulas", metavar="FORMULA", nargs=-1, required=True)
@shared_options
@click.option("--groups", is_flag=True, help="Also test the group terms, such as (1 | plot).")
@click.option("--check", is_flag=True, help="Also check the model: residuals, influence and LOO.")
@click.option("--sensitivity", is_flag=True, help="Also vary the width of the effects' priors.")
@export_options
@plot_option
@click.option(
    "--kind",
    type=click.Choice(
        ["data", "null", "profile", "prior", "intervals", "groups", "trace", "belief"]
    ),
    metavar="NAME",
    help="Of the plot: data (default), null, profile, prior, intervals, groups, trace or belief.",
)
def fit(
    data: str, formulas: Sequence[str], as_json: bool, plot: str | None,
    kind: str | None, **options: Any,
) -> None:  # fmt: skip
    """Fit one model, and give p, a likelihood ratio and a Bayes factor for each term.

    DATA is a CSV, TSV or Excel file, or - for standard input. FORMULA is written as in R, inside
    quotes: "mass ~ diet * sex + (1 | litter)".
    """
    if len(formulas) > 1:
        raise InputError(
            'tercet fit takes one formula, inside quotes: tercet fit DATA "mass ~ diet + sex"\n'
            "For several formulas, use tercet compare."
        )
    check_order("fit", data, formulas)
    wanted = [name for name in ("groups", "check", "sensitivity") if options.pop(name)]
    if plot is not None:
        check_output(plot, [data, options["tree"]])
    elif kind is not None:
        raise InputError("--kind chooses the plot that --plot FILE writes. Give that too.")
    with showing_progress(), reporting() as reported:
        [model] = _fits(data, formulas, **options)
        reported.append(model)
        if plot is not None:
            save_figure(model.plot(kind or "data"), plot)
        more = {name: getattr(model, name)() for name in wanted}
        if text := exported(model):
            output = "\n\n".join([text, *(part.to_markdown() for part in more.values())])
        elif as_json:
            output = json_text(model.to_dict() | {n: part.to_dict() for n, part in more.items()})
        else:
            output = "\n\n".join(map(str, [model, *more.values()]))
    click.echo(output)


@click.command(epilog=_COMPARE_EXAMPLES, short_help="Compare models of the same rows three ways.")
@click.argument("data")
@click.argument("formulas", metavar="FORMULA FORMULA...", nargs=-1, required=True)
@shared_options
@export_options
def compare(data: str, formulas: Sequence[str], as_json: bool, **options: Any) -> None:
    """Compare models by AIC, by Bayes factors and, where nested, by tests.

    DATA is a CSV, TSV or Excel file, or - for standard input. Each FORMULA is written as in R,
    inside quotes. The options apply to every model, and each --prior to the models that have it.
    """
    check_order("compare", data, formulas)
    if len(formulas) < 2:
        raise InputError("tercet compare needs two formulas or more. For one, use tercet fit.")
    with showing_progress(), reporting() as reported:
        reported.append(comparison := tc.compare(*_fits(data, formulas, **options)))
        output = exported(comparison) or (
            json_text(comparison.to_dict()) if as_json else str(comparison)
        )
    click.echo(output)


def _fits(
    data: str,
    formulas: Sequence[str],
    *,
    sheet: str | None,
    decimal: str | None,
    missing: Sequence[str],
    encoding: str | None,
    prior: Sequence[str],
    priors: str | None,
    tree: str | None,
    tree_index: int | None,
    **model_options: Any,
) -> list[Any]:
    chosen = chosen_priors(prior, priors)
    table = tc.read_table(data, sheet=sheet, decimal=decimal, missing=missing, encoding=encoding)
    model_options = {name: value for name, value in model_options.items() if value is not None}
    if tree is not None:
        model_options["tree"] = tc.read_tree(tree, index=tree_index)
    elif tree_index is not None:
        raise InputError("--tree-index chooses a tree from the file of --tree. Give that too.")
    if isinstance(chosen, dict) and len(formulas) > 1:
        from tercet.analyses.compare import with_own_priors

        return with_own_priors([tc.fit(f, table, **model_options) for f in formulas], chosen)
    return [tc.fit(formula, table, priors=chosen, **model_options) for formula in formulas]
