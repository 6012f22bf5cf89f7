"""Columns that an analysis names one by one, on the rows where none is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.inputs.expressions import Name, Node, parse, spell
from tercet.inputs.table import Table
from tercet.models.frame import Factor
from tercet.models.rows import select_rows
from tercet.models.spelling import check_names
from tercet.models.variables import Variables, names_in


@dataclass(frozen=True, slots=True)
class NamedColumns:
    numbers: list[Array]
    labels: list[Factor]
    rows: Indices
    notes: list[str]


def read_columns(
    table: Table, *, numbers: Sequence[str] = (), labels: Sequence[str] = ()
) -> NamedColumns:
    """Each is a column's name, or an expression such as "log(mass)" or "age > 30"."""
    measured, grouping = ([_node(text, table) for text in texts] for texts in (numbers, labels))
    uses = [
        (name.name, as_labels)
        for nodes, wanted in ((measured, False), (grouping, True))
        for node in nodes
        for name, as_labels in names_in(node, as_labels=wanted)
        if name.name in table.names
    ]
    columns = {use: (table.labels if use[1] else table.column)(use[0]) for use in uses}
    selection = select_rows(table, columns, None, None)
    variables = Variables(table, columns, selection.rows)
    notes = [*table.notes, *(note for column in columns.values() for note in column.notes)]
    return NamedColumns(
        [variables.per_row(node) for node in measured],
        [variables.grouping(node) for node in grouping],
        selection.rows,
        [*notes, *selection.notes],
    )


def _node(text: str, table: Table) -> Node:
    if not isinstance(text, str):
        raise InputError(f"Name a column of {table.source}, in place of a {type(text).__name__}.")
    if text in table.names:
        return Name(text, text=spell(text), start=0)
    node = parse(text, what="column", known=table.names)
    check_names([node], text, table)
    return node
