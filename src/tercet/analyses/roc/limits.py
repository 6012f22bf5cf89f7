"""Markers with cells such as "<0.5". Ranks need only the order, which such cells often give."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.arguments import names_in
from tercet.design.spelling import read_formula
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.inputs.columns.columns import Numbers, RawColumn
from tercet.inputs.columns.table import Table
from tercet.language.expressions import Name, spell
from tercet.messages import counted, quote

BEYOND = 1e-9  # Of the values' size: more than rounding error, and less than any measured gap.
_WORDS = {-1: ("below", "lowest"), 1: ("above", "highest")}


@dataclass(frozen=True)
class Limited:
    """A column with each such cell at its limit, and each row's side: -1, 0 or 1."""

    name: str
    column: Numbers
    sides: Array

    def tied(self, table: Table, rows: Indices) -> tuple[Array, dict[int, float], list[str]]:
        """These rows' values with each side's just beyond its limit, those limits, and notes."""
        values, sides = self.column.values[rows], self.sides[rows]
        placed, limits, notes = values.copy(), {}, list(self.column.notes)
        for side in (side for side in _WORDS if side in sides):
            own, (where, end) = sides == side, _WORDS[side]
            limit = limits[side] = side * float((side * values[own]).min())
            if (unclear := ~own & (side * values > side * limit)).any():
                first, other = (own & (values == limit)).argmax(), unclear.argmax()
                cells = table.cells(self.name)
                cited = [
                    f"{table.row_name(j)} says {quote(cells[j])}" for j in rows[[first, other]]
                ]
                raise InputError(
                    f"roc needs the order of {quote(self.name)}, but {cited[0]} and {cited[1]}, so "
                    "either may be the higher. To count as tied all that may lie "
                    f"{where} {number_name(limit)}, write that limit in each such cell."
                )
            placed[own] = limit + side * BEYOND * (abs(limit) or np.abs(values).max() or 1.0)
            notes.append(
                f"{self.name} has {counted(int(own.sum()), 'value')} {where} a detection limit of "
                f"{number_name(limit)}. All such values are tied as the {end}."
            )
        return placed, limits, notes


def at_limits(formula: str, table: Table) -> tuple[Table, dict[str, Limited]]:
    """The markers that have such cells, and a table in which they are plain numbers."""
    found = {}
    for node in read_formula(formula, table).fixed.variables:
        for name in (name.name for name, as_labels in names_in(node) if not as_labels):
            if (
                name in table.names
                and not table.is_numeric(name)
                and (own := table.with_limits(name))
            ):
                if not isinstance(node, Name):
                    raise InputError(
                        f"{quote(name)} has values beyond a detection limit, so {node.text} cannot "
                        f"be worked out. Use {spell(name)} alone: roc needs only its order."
                    )
                found[name] = Limited(name, *own)
    plain = (RawColumn(x.name, partial(np.copy, x.column.values)) for x in found.values())
    return table.changed(*plain) if found else table, found
