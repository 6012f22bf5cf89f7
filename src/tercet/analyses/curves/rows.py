"""The rows of a table that a curve is fitted to, and those rows merged into cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.arguments import names_in
from tercet.design.baselines import control_among
from tercet.design.build_frame import build_frame
from tercet.design.frame import Frame
from tercet.design.levels import combine, without_unused
from tercet.design.named_columns import read_columns
from tercet.design.spelling import read_formula
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.inputs.columns.columns import Labels
from tercet.inputs.columns.numerals import is_numeral
from tercet.inputs.columns.table import Table
from tercet.language.expressions import Name, Node, is_call, spell
from tercet.messages import quote
from tercet.options.curves import CURVE_FAMILIES, CurveOptions
from tercet.options.quantities import chosen_from
from tercet.regression.families.registry import default_family, find_family
from tercet.regression.response.response import Response, Source

_WITH_A_UNIT = re.compile(r"[\d.,]+([eE][-+]?\d+)? ?(?![eE][-+]?\d)[^\W\d_].*")


@dataclass(frozen=True)
class Rows:
    table: Table
    frame: Frame  # Of the response alone.
    family: str
    response: Response
    across: str
    columns: Sequence[Array]  # The dose, and then any others that the shape reads.
    by: Factor  # With one level and no name, if there is one curve.
    group: Factor | None
    is_nested: bool  # Whether each curve in a group has effects of its own too.
    notes: Sequence[str]

    @cached_property
    def units(self) -> Factor | None:
        """The finest grouping."""
        return combine([self.group, self.by]) if self.group and self.is_nested else self.group

    @property
    def grouping(self) -> str:
        """As it is given."""
        return (self.group.name if self.group else "") + f"/{self.by.name}" * self.is_nested

    @property
    def n(self) -> int:
        return len(self.frame.rows)

    @property
    def x(self) -> Array:
        return self.columns[0]

    @property
    def y(self) -> Array:
        """Measurements, or shares of trials."""
        return self.response.y / self.response.size

    @property
    def sides(self) -> Array:
        """-1 where the response is only known to be below `y`, and 1 where above."""
        return seen.sides if (seen := self.response.censoring) else np.zeros(self.n)

    @property
    def is_share(self) -> bool:
        return self.response.success is not None

    @property
    def counted(self) -> str:
        """What a success is: "dead" for cbind(dead, alive), for dead = 1 and for status = dead."""
        node, name = self.frame.recipe.formula.response, self.response.name
        if is_call(node, "cbind"):
            return name_of(node.arguments[0])
        value = (self.response.success or "").removeprefix(f"{name} = ")
        if value.lower() in ("1", "yes", "true"):
            return name
        return value if value.isalpha() and len(value) > 2 else f"with {name} = {value}"


class Cells(NamedTuple):
    """Rows with one mean, as sufficient statistics. They are in order of group, level and dose."""

    columns: Sequence[Array]
    level: Indices
    group: Indices
    size: Array  # Of rows, or of trials.
    mean: Array
    squares: Array  # About that mean.
    side: Array  # As in `Rows`. A censored cell has one limit, which is its mean.
    of_row: Indices


def cells_of_rows(rows: Rows, grouped: bool = True, merged: bool = True) -> Cells:
    group = rows.units.codes if rows.units and grouped else np.zeros(rows.n, int)
    y, size = rows.y, rows.response.size
    limits = [rows.sides, rows.sides * y] if rows.response.censoring else []
    keys = np.array([group, rows.by.codes, *rows.columns, *limits])
    order = np.lexsort([size, y, *keys[::-1]])  # Then the order of the rows changes no digit.
    is_new = np.append(True, (np.diff(keys[:, order]) != 0).any(axis=0) | (not merged))
    first, cell, of_row = order[is_new], np.cumsum(is_new) - 1, np.empty(rows.n, int)
    of_row[order] = cell
    count = np.bincount(cell, size[order])
    mean = np.bincount(cell, rows.response.y[order]) / count
    squares = np.bincount(cell, (y[order] - mean[cell]) ** 2)
    columns = [column[first] for column in rows.columns]
    level, side = rows.by.codes[first], rows.sides[first]
    return Cells(columns, level, group[first], count, mean, squares, side, of_row)


def two_sides(formula: str, table: Table) -> tuple[Node, Node]:
    """The response and the dose."""
    if not isinstance(formula, str):
        raise InputError('The formula comes first, as text: curve("response ~ dose", data).')
    parsed = read_formula(formula, table)
    predictors = parsed.predictors
    if len(predictors) != 1 or parsed.groups or parsed.series or parsed.offsets:
        raise InputError(
            f'A curve has one dose or time, as in "{parsed.response.text} ~ dose". Name the drug '
            "or treatment with by, and the animal or experiment with group."
        )
    if is_call(parsed.response, "Surv"):
        raise InputError(
            'A curve takes no Surv(). Write a value beyond a detection limit as "<0.5" in its '
            "cell. For times to an event, use survival or fit."
        )
    return parsed.response, predictors[0]


def name_of(node: Node) -> str:
    return node.name if isinstance(node, Name) else node.text


def _family(asked: CurveOptions, frame: Frame) -> str:
    if asked.family is None:
        return (
            default_family(frame.response, frame.censoring)[0]
            if asked.success is None
            else "binomial"
        )
    return chosen_from("family of a curve", asked.family, CURVE_FAMILIES)


def _grouping_columns(asked: CurveOptions, table: Table) -> tuple[list[str], bool]:
    """Several are written as in a formula: "plate:drug", or "plate/drug" for nested ones."""
    if asked.group is None:
        return [], False
    if not isinstance(asked.group, str) or asked.group in table.names:
        return [asked.group], False
    text = asked.group.strip()
    nested = re.fullmatch(rf"(.+?)\s*/\s*{re.escape(str(asked.by))}", text) if asked.by else None
    if "/" in text and not nested and text.partition("/")[0].strip() in table.names:
        outer, _, inner = (part.strip() for part in text.partition("/"))
        table.labels(inner)
        paired = f'group="{inner if outer == asked.by else outer}/{asked.by}"'
        raise InputError(
            f'In group, only the column of by can follow "/". Give '
            f'{paired if asked.by else f"by={quote(inner)}"}, or group="{outer}:{inner}" for one '
            "grouping."
        )
    outer = nested[1] if nested else text
    parts = [outer] if outer in table.names else [part.strip() for part in outer.split(":")]
    return parts, bool(nested)


def read_rows(
    asked: CurveOptions, table: Table, sides: Sequence[Node], more: Sequence[str]
) -> Rows:
    response, dose = sides
    grouping, is_nested = _grouping_columns(asked, table)
    numbers = [dose.text, *map(spell, more)]
    labels = [*([] if asked.by is None else [asked.by]), *grouping]
    words = table.words().get(dose.name, ()) if isinstance(dose, Name) else ()
    if control := control_among([word for word in words if word and not is_numeral(word)]):
        raise InputError(
            f"{name_of(dose)} should hold numbers, but says {quote(control)}. Write 0 as the dose "
            "of such controls, and keep their rows."
        )
    if united := [word for word in words if _WITH_A_UNIT.fullmatch(word)]:
        raise InputError(
            f"{name_of(dose)} should hold numbers, but says {quote(united[0])}. Write all its "
            "values in one unit, as bare numbers, and name the unit in the header."
        )
    present = read_columns(table, numbers=numbers, labels=labels)
    frame = build_frame(f"{response.text} ~ 1", table, rows=present.rows, censorable=True)
    found = present
    if len(frame.rows) < len(present.rows):
        kept = np.isin(present.rows, frame.rows)
        found = replace(
            present,
            numbers=[each[kept] for each in present.numbers],
            labels=[_on(each, kept) for each in present.labels],
        )
    factors = list(found.labels)
    by = Factor("", np.zeros(len(frame.rows), int), ("",)) if asked.by is None else factors.pop(0)
    used = [*frame.columns, *(each.name for each, _ in names_in(dose)), *more, *labels]
    frame = replace(frame, columns=tuple(used))
    family = _family(asked, frame)
    read = find_family(family, censored=bool(frame.censoring)).read(
        Source(frame, table, asked.success)
    )
    notes = tuple(dict.fromkeys([*present.notes, *frame.notes, *read.notes]))
    if isinstance(dose, Name) and re.match(r"(?i:log)(?![a-z])|log[munp]M", dose.name):
        notes += (
            f"{dose.name} was taken as the dose itself. If it is a log, give 10^{dose.text}.",
        )
    group = combine(factors) if factors else None
    across = name_of(dose)
    return Rows(table, frame, family, read, across, found.numbers, by, group, is_nested, notes)


def _on(factor: Factor, kept: Array) -> Factor:
    used = without_unused(Labels(factor.codes[kept], factor.levels))
    return Factor(factor.name, used.codes, used.levels)
