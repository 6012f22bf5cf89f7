"""Columns that an analysis names one by one, on the rows where none is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.arrays import Array, Indices
from tercet.design.arguments import uses_of
from tercet.design.rows import read_used, select_rows
from tercet.design.spelling import read_expression
from tercet.design.terms import Factor
from tercet.design.variables import Variables
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.language.expressions import Node


@dataclass(frozen=True, slots=True)
class NamedColumns:
    numbers: list[Array]
    labels: list[Factor]
    rows: Indices
    notes: list[str]
    columns: tuple[str, ...] = ()  # Of the table, that they were made from.


def read_columns(
    table: Table, *, numbers: Sequence[str] = (), labels: Sequence[str] = ()
) -> NamedColumns:
    """Each is a column's name, or an expression such as "log(mass)" or "age > 30"."""
    measured, grouping = ([_node(text, table) for text in texts] for texts in (numbers, labels))
    columns = read_used(uses_of(measured) + uses_of(grouping, as_labels=True), table)
    for node in measured:
        table.refuse_merged({name for name, _ in uses_of([node]) if name in table.names})
    selection = select_rows(table, columns, None, None)
    variables = Variables(table, columns, selection.rows)
    values = [variables.per_row(node) for node in measured]
    factors = [variables.grouping(node) for node in grouping]
    names = tuple(name for name, _ in columns)
    return NamedColumns(values, factors, selection.rows, list(selection.notes), names)


def _node(text: str, table: Table) -> Node:
    if not isinstance(text, str):
        raise InputError(f"Name a column of {table.source}, in place of a {type(text).__name__}.")
    return read_expression(text, table, what="column")
