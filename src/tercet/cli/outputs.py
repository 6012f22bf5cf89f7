"""How a command hands over its result: text or JSON, and perhaps a plot."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from tercet.cli.exports import exported
from tercet.cli.options import json_text
from tercet.present.files import check_output, save_figure
from tercet.present.waiting import showing_progress

plot_option = click.option("--plot", metavar="FILE", help="Also draw a plot: .png, .svg or .pdf.")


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
    with showing_progress():
        result = analyse()
        if plot is not None:
            save_figure(result.plot() if kind is None else result.plot(kind), plot)
        output = exported(result) or (json_text(result.to_dict()) if as_json else str(result))
    click.echo(output)
