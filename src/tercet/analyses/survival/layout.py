"""The table and formula of a survival analysis, with its groups in one column."""

from contextlib import suppress
from functools import partial

import numpy as np

from tercet.design.build_frame import build_frame
from tercet.design.censored_response import parts_of
from tercet.design.design import cells_of
from tercet.design.samples import MOST_NUMBERED_GROUPS
from tercet.design.terms import Factor, Variable
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.inputs.columns.columns import Numbers, RawColumn, Text
from tercet.inputs.columns.table import Table
from tercet.inputs.tables.reading import read_table
from tercet.language.expressions import Name, is_call, spell
from tercet.language.formula import parse_formula
from tercet.messages import listed, quote

MOST_GROUPS = 100
_EXAMPLE = '"Surv(time, died) ~ group"'


def _numbers(table: Table) -> dict[str, np.ndarray]:
    found = {}
    for name in table.names:
        with suppress(InputError):
            if isinstance(column := table.column(name), Numbers):
                found[name] = column.values
    return found


def _refuse_stray(table: Table, name: str) -> None:
    labels = table.labels(name)
    strays = [j for j, level in enumerate(labels.levels) if level not in ("0", "1")]
    row = int(np.isin(labels.codes, strays).argmax())
    raise InputError(
        f"Column {quote(name)} looks like a group of Prism's layout, but "
        f"{table.row_name(row)} says {quote(labels.levels[labels.codes[row]])}. Write 1 "
        "for an event, and 0 if the time was censored."
    )


def _event_columns(table: Table) -> list[str]:
    """In Prism's layout each group has one, and a row's 0 or 1 stands under its own group."""
    filled = {name: table.filled(name) for name in table.names}
    partly = [name for name, own in filled.items() if own.any() and not own.all()]
    numbers = {name: x for name, x in _numbers(table).items() if name in partly}
    names = [name for name, x in numbers.items() if np.isin(x[filled[name]], (0, 1)).all()]
    taken = np.any([filled[name] for name in names], axis=0)
    for name in partly if names else ():
        if name not in names and not (filled[name] & taken).any():  # It has rows of its own.
            _refuse_stray(table, name)
    return names if len(names) > 1 else []


def _stacked(table: Table, groups: list[str], group: str, event: str) -> Table:
    kept = [name for name in table.names if name not in groups]
    return read_table(table, stack=[group, event], keep=kept)


def from_prism(formula: str | None, table: Table) -> tuple[str, Table]:
    """Stacks such a table, unless the formula names columns that it has."""
    if formula is None:
        groups = _event_columns(table)
        times = [name for name in _numbers(table) if name not in groups]
        for name in table.names if groups and not times else ():
            table.column(name)  # Its error names the cell that is not a time.
        if groups and len(times) > 1:
            raise InputError(
                f"Which of {listed(times)} holds the times? Name it in a formula, such as "
                f'"Surv({spell(times[-1])}, Event) ~ Group".'
            )
        if not groups or len(times) != 1:
            raise InputError(
                f"Give a formula, such as {_EXAMPLE}. It can be left out only for Prism's layout: "
                "a column of times, and one for each group with 1 for an event and 0 if censored."
            )
        return f"Surv({spell(times[0])}, Event) ~ Group", _stacked(table, groups, "Group", "Event")
    is_wanted, names = False, []
    with suppress(InputError):
        parsed = parse_formula(formula, table.names)
        event = parts_of(parsed.response).event if is_call(parsed.response, "Surv") else None
        names = [node.name for node in (*parsed.fixed.variables, event) if isinstance(node, Name)]
        is_wanted = len(names) == 2 and not set(names) & set(table.names)
    if is_wanted and (groups := _event_columns(table)):
        return formula, _stacked(table, groups, *names)
    return formula, table


def _as_factor(variable: Variable) -> Factor:
    if isinstance(variable, Factor):
        return variable
    values, codes = np.unique(variable.values[0], return_inverse=True)
    if len(variable.values) > 1 or len(values) > MOST_NUMBERED_GROUPS:
        raise InputError(
            f"{variable.name} is a number with {len(values):,} different values, which does not "
            "divide the rows into groups. Use fit for a Cox model of it."
        )
    return Factor(variable.name, codes, tuple(map(number_name, values)))


def with_one_grouping(formula: str, table: Table) -> tuple[str, Table]:
    """Numbers become labels, and several groupings become one of their combinations."""
    frame = build_frame(formula, table, as_groups=True, censorable=True)
    parsed, seen = frame.recipe.formula, frame.censoring
    if not (seen and seen.event):
        raise InputError(f"The response should be a time and whether it is an event: {_EXAMPLE}.")
    if frame.groups or frame.series or parsed.offsets:
        raise InputError("survival takes groups and strata(). For group terms or offsets, use fit.")
    variables = {each.name: each for term in frame.fixed.terms for each, _ in term.coding}
    factors = list(map(_as_factor, variables.values()))
    codes, examples = cells_of(factors, len(frame.rows))
    if len(examples) > MOST_GROUPS:
        raise InputError(
            f"There are {len(examples):,} groups of {listed(list(variables))}, and the limit is "
            f"{MOST_GROUPS}. Check the column, or use fit with a group term."
        )
    nodes = parsed.fixed.variables
    is_label = len(nodes) == 1 and all(isinstance(each, Factor) for each in variables.values())
    if is_label and isinstance(nodes[0], Name):  # Codes such as 01 are labels only as typed.
        is_label = not isinstance(table.column(nodes[0].name), Numbers)
    if not factors or is_label:
        return formula, table
    levels = [", ".join(f.levels[f.codes[row]] for f in factors) for row in examples]
    every = np.full(table.n_rows, len(levels))
    every[frame.rows], name = codes, " and ".join(variables)
    column = RawColumn(name, partial(Text, every, [*levels, ""], is_categorical=True))
    strata = "".join(f" + strata({node.text})" for node in parsed.strata)
    return f"{parsed.response.text} ~ {spell(name)}{strata}", table.changed(column)
