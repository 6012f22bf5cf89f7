"""How a command hands over its result: what it prints, and the files that it writes."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import click

from tercet.cli.aside import kept_aside, option_aside
from tercet.cli.plotting import figure_of, plot_settings
from tercet.cli.quoting import command_line
from tercet.errors import InputError
from tercet.inputs.origin import Origin, collecting_origins, identity_of, origin_of
from tercet.options.classic import PairOptions
from tercet.options.figures import LegendOptions
from tercet.render.characters import printable, without_controls
from tercet.render.files import FIGURE_SUFFIXES, REPORT_SUFFIXES, check_output, save_figure
from tercet.render.waiting import showing_progress

_FORMS = ("json", "markdown", "paper", "print_csv")
_SUFFIXES = {
    "csv": (".csv",),
    "plot": FIGURE_SUFFIXES,
    "figure": FIGURE_SUFFIXES,
    "report": REPORT_SUFFIXES,
}

output_option = partial(option_aside, "output")  # One that `deliver` acts on.
OUTPUT = [
    output_option("--full", is_flag=True, help="Also print any estimates, methods and priors."),
    output_option("--json", is_flag=True, help="Print every number, as JSON."),
    output_option("--markdown", is_flag=True, help="Print the result as Markdown."),
    output_option(
        "--report", metavar="FILE", help="Also write a report with plots: .html or .docx."
    ),
]
PAPER = [
    output_option("--paper", is_flag=True, help="Print methods, results and references to paste."),
    output_option("--csv", metavar="FILE", help="Also write the tables as CSV."),
]
FIGURE = [
    output_option(
        "--figure", metavar="FILE", help="Also draw the paper's figure: .svg, .pdf, .png or .tiff."
    ),
    output_option("--legend", is_flag=True, help="Also print that figure's legend."),
    *(
        option_aside(
            "figure",
            f"--{each.name}",
            type=option.typed_as,
            multiple=option.repeatable,
            metavar=option.placeholder or type(option).__name__.upper(),
            help=option.explained(),
        )
        for each, option in LegendOptions.declared()
    ),
]
PLOT = output_option("--plot", metavar="FILE", help="Also draw a plot: .png, .svg, .pdf or .tiff.")
# Each names a method of a fit, whose result is printed after it.
FURTHER = [
    output_option("--groups", is_flag=True, help="Also test the group terms, such as (1 | plot)."),
    output_option("--check", is_flag=True, help="Also check residuals, influence and LOO."),
    output_option("--sensitivity", is_flag=True, help="Also vary the widths of the priors."),
]
ALONG = option_aside(
    "check",
    "--along",
    metavar="COLUMN",
    multiple=True,
    help="Also check for correlation along this time, or these coordinates. Repeatable.",
)
# Of a test of several groups. The options of its method imply the flag.
CONTRASTS = [
    output_option("--contrasts", is_flag=True, help="Also compare the groups in pairs."),
    *(
        option_aside("contrasts", f"--{each.name}", metavar="NAME", help=option.explained())
        for each, option in PairOptions.declared()
    ),
]


def plot_options(usual: str, *others: str) -> list[click.Option]:
    """For a result with several kinds of plot."""
    kinds = click.Choice([usual, *others])
    help = f"Of the plot: {usual} (default), {', '.join(others)}."
    return [PLOT, output_option("--kind", type=kinds, metavar="NAME", help=help)]


def prefer_plot(kind: str) -> None:
    kept_aside("output").setdefault("kind", kind)


def deliver(analyse: Callable[[], Any]) -> None:
    """Check the options and paths, then analyse, write any files, and print."""
    context, asked = click.get_current_context(), kept_aside("output")
    form = _checked_form(asked)
    with showing_progress():
        with collecting_origins() as origins:
            result = analyse()
        _check_files(asked, origins)  # Only now is it known what came through a pipe.
        more = [str(option.name) for option in FURTHER if option.name in asked]
        more += ["check"] * bool(kept_aside("check") and "check" not in more)
        parts = {name: getattr(result, name)(**kept_aside(name)) for name in more}
        if "contrasts" in asked or kept_aside("contrasts"):
            parts["contrasts"] = result.contrasts(**kept_aside("contrasts"))
        text, drawing = _printed(result, parts, form, "full" in asked), _figure_options()
        if "legend" in asked or ("figure" in asked and form == "paper"):
            text += f"\n\nFigure legend\n\n{result.legend(**drawing)}"
        if "figure" in asked:
            save_figure(result.figure(**drawing), asked["figure"])
        if "plot" in asked:
            save_figure(figure_of(result, asked.get("kind")), asked["plot"])
        if "csv" in asked:
            result.to_csv(asked["csv"])
        if "report" in asked:
            from tercet.results.shown import Call  # With the renderers, which --help can spare.

            command = command_line(context.meta["arguments"])
            seed = context.params.get("seed")
            result.call = Call(command, seed, tuple(origins), is_command=True)
            result.report(asked["report"], **drawing)
    try:
        click.echo(printable(text))
    except BrokenPipeError:
        raise  # Click ends quietly.
    except OSError as failure:
        raise InputError(f"Cannot print the result: {failure.strerror}.") from None


def _figure_options() -> dict[str, Any]:
    given = dict(kept_aside("figure"))
    for each, option in LegendOptions.declared():
        if each.name in given and option.parse:
            given[each.name] = option.parse(f"--{each.name}", given[each.name])
    LegendOptions(**given)
    return given


def _checked_form(asked: Mapping[str, Any]) -> str:
    """What to print. Any mistake in the options is refused before the work starts."""
    forms = [form for form in _FORMS if form in asked]
    if len(forms) > 1:
        first, second = (form.removeprefix("print_") for form in forms[:2])
        raise InputError(f"Choose one of --{first} and --{second}.")
    if "kind" in asked and "plot" not in asked:
        raise InputError("--kind chooses the plot that --plot FILE writes. Give that too.")
    plot_settings(asked.get("kind"))
    if (drawing := _figure_options()) and not asked.keys() & {"figure", "legend", "report"}:
        raise InputError(f"--{min(drawing)} is an option of a figure. Give --figure FILE too.")
    if "legend" in asked and "json" in asked:
        raise InputError("Choose one of --legend and --json.")
    values: list[Any] = []
    for value in click.get_current_context().params.values():
        values += value if isinstance(value, tuple) else [value]
    _check_files(asked, [origin_of(value) for value in values if isinstance(value, str)])
    return forms[0] if forms else "text"


def _check_files(asked: Mapping[str, Any], inputs: Sequence[Origin]) -> None:
    for name, suffixes in _SUFFIXES.items():
        if name in asked:
            check_output(asked[name], inputs, suffixes)
    printed_to = identity_of(sys.stdout)
    if printed_to and any(origin.identity == printed_to for origin in inputs):
        raise InputError("The output goes to a file that is also an input. Choose another name.")


def _printed(result: Any, more: Mapping[str, Any], form: str, full: bool) -> str:
    if form == "json":
        content = result.to_dict() | {name: part.to_dict() for name, part in more.items()}
        return json.dumps(content, indent=2, allow_nan=False)
    if form == "text":
        return "\n\n".join(each.full() if full else str(each) for each in [result, *more.values()])
    if form == "print_csv":
        from tercet.render.spreadsheet import printed_csv

        for note in result.notes:
            click.echo(without_controls(note), err=True)
        return printed_csv(result.table)
    if form == "paper" and "contrasts" in more:
        return "\n\n".join([result.paper(), more["contrasts"].paper()])
    first = result.paper() if form == "paper" else result.to_markdown()
    return "\n\n".join([first, *(part.to_markdown() for part in more.values())])
