"""How a command hands over its result: text or JSON, and perhaps a plot and a report."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from tercet.analyses.calls import Call
from tercet.cli.exports import exported
from tercet.cli.options import json_text
from tercet.inputs.origin import collecting_origins
from tercet.present.files import REPORT_SUFFIXES, check_output, save_figure
from tercet.present.waiting import showing_progress

plot_option = click.option("--plot", metavar="FILE", help="Also draw a plot: .png, .svg or .pdf.")


@contextmanager
def reporting() -> Iterator[list[Any]]:
    """Check the path of any --report, then write it from the result that is put in the list."""
    context, results = click.get_current_context(), list[Any]()
    if (path := context.meta.get("report")) is None:
        yield results
        return
    given = (value if isinstance(value, tuple) else [value] for value in context.params.values())
    check_output(path, [value for values in given for value in values], REPORT_SUFFIXES)
    with collecting_origins() as origins:
        yield results
    [result], command = results, shlex.join(["tercet", *context.meta["arguments"]])
    result._call = Call(command, context.params.get("seed"), tuple(origins), is_command=True)
    result.report(path)


def deliver(
    analyse: Callable[[], Any],
    *,
    as_json: bool,
    plot: str | None = None,
    kind: str | None = None,
    inputs: Iterable[object] = (),
) -> None:
    """Check the plot's path against the input files, then analyse, save the plot and print."""
    if plot is not None:
        check_output(plot, inputs)
    with showing_progress(), reporting() as reported:
        reported.append(result := analyse())
        if plot is not None:
            save_figure(result.plot() if kind is None else result.plot(kind), plot)
        output = exported(result) or (json_text(result.to_dict()) if as_json else str(result))
    click.echo(output)
