"""The options that give a result as Markdown, as text for a paper, or as CSV."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from tercet.errors import InputError
from tercet.present.files import check_output


def export_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options and checks them before the work starts. `exported` acts on them."""

    @click.option("--markdown", is_flag=True, help="Print the result as Markdown.")
    @click.option("--paper", is_flag=True, help="Print methods, results and references to paste.")
    @click.option("--csv", metavar="FILE", help="Also write the tables as CSV.")
    @wraps(command)
    def checked(markdown: bool, paper: bool, csv: str | None, **options: Any) -> None:
        if markdown + paper + options["as_json"] > 1:
            raise InputError("Choose one of --json, --markdown and --paper.")
        if csv is not None:
            check_output(csv, options.values(), (".csv",))
        command(**options)

    return checked


def exported(result: Any) -> str | None:
    """Write any CSV file. Gives the text to print, if one of the options chose it."""
    asked = click.get_current_context().params
    if asked.get("csv"):
        result.to_csv(asked["csv"])
    if asked.get("markdown"):
        return str(result.to_markdown())
    return str(result.paper()) if asked.get("paper") else None
