"""The outcome and the markers of a ROC analysis, from a formula and a table."""

from dataclasses import dataclass, replace

import numpy as np

from tercet.analyses.roc.limits import Limited, at_limits
from tercet.analyses.roc.markers import Marker
from tercet.arrays import Array, Mask
from tercet.design.baselines import control_among
from tercet.design.build_frame import build_frame
from tercet.design.frame import Frame
from tercet.design.terms import Covariate, Factor, Variable
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.inputs.columns.columns import Labels
from tercet.inputs.columns.table import Table
from tercet.inputs.tables.arrangement import names_from
from tercet.language.expressions import Name, spell
from tercet.messages import counted, listing, quote
from tercet.options.quantities import chosen_from
from tercet.options.roc import RocOptions
from tercet.regression.response.links import LOGIT
from tercet.regression.response.outcomes import Outcomes, two_values
from tercet.regression.response.response import Source

MOST_MARKERS = 8
_SIGNS = {"higher": 1, "lower": -1}


@dataclass(frozen=True)
class Sample:
    outcome: str
    labels: tuple[str, str]  # Of the cases, and of the controls.
    ill: Mask
    markers: tuple[Marker, ...]
    notes: tuple[str, ...]

    @property
    def sizes(self) -> tuple[int, int]:
        return int(self.ill.sum()), int((~self.ill).sum())

    @property
    def groups(self) -> list[str]:
        """The cases and the controls, in the user's words."""
        return [f"{self.outcome} = {label}" for label in self.labels]


def frame_of(formula: str, table: Table) -> tuple[Frame, dict[str, Limited]]:
    """With the markers that have values beyond a detection limit."""
    if not isinstance(formula, str):
        raise InputError('The formula comes first, as text, such as "disease ~ marker".')
    plain, limited = at_limits(formula, table)
    frame = build_frame(formula, plain, as_groups=True)  # Scores of 1 to 5 need no note here.
    terms, name = frame.fixed.terms, spell(frame.response.name)
    has_more = frame.groups or frame.series or frame.offset.any() or not frame.fixed.intercept
    if has_more or not terms or any(len(term.coding) > 1 for term in terms):
        raise InputError(
            f'roc takes markers alone, as in "{name} ~ marker", or "{name} ~ old + new" to compare '
            "two. To combine markers, or to allow for groups, use fit."
        )
    if len(terms) > MOST_MARKERS:
        raise InputError(
            f"The formula has {len(terms):,} markers, and roc compares up to {MOST_MARKERS}. To "
            "search through many, use screen."
        )
    return frame, limited


def _as_two_labels(outcome: Variable) -> Factor:
    name = outcome.name
    if isinstance(outcome, Covariate) and len(outcome.values) > 1:
        raise InputError(f"roc needs one row for each subject, and cannot read {name}.")
    if isinstance(outcome, Factor):
        levels, total = outcome.levels, len(outcome.levels)
        if total == 2:
            return outcome
    elif pair := two_values(values := outcome.values[0]):
        return Factor(name, (values == pair[1]).astype(np.intp), tuple(map(number_name, pair)))
    else:
        distinct = np.unique(values)
        levels, total = tuple(map(number_name, distinct[:4])), len(distinct)
    advice = "Check the column, and which rows were dropped."
    if total > 2:
        advice = (
            'The outcome goes on the left, as in "disease ~ marker". Correct any stray value, or '
            f'set one against the rest: I({spell(name)} == "...").'
        )
    raise InputError(
        f"The outcome {quote(name)} has {counted(total, 'value')} "
        f"({listing(map(quote, levels[:4]), total=total)}), but roc needs two. {advice}"
    )


def _outcome(frame: Frame, table: Table, success: object) -> tuple[Mask, Factor, tuple[str, ...]]:
    """The cases are those that `fit` would count, unless they are named like controls."""
    factor = _as_two_labels(frame.response)
    if success is None and (control := control_among(factor.levels)):
        success = factor.levels[1 - factor.levels.index(control)]
    read = Outcomes(LOGIT).read(Source(replace(frame, response=factor), table, success))
    return read.y > 0, factor, read.notes


def _scores(variable: Variable, frame: Frame, table: Table) -> tuple[Array, tuple[str, ...]]:
    """A marker's numbers, and any grades that they count."""
    name = variable.name
    if isinstance(variable, Covariate):
        if len(variable.values) > 1:
            raise InputError(f"{name} has several columns, and a marker has one. Name the column.")
        return variable.values[0], ()
    nodes = frame.recipe.formula.fixed.variables
    if any(isinstance(node, Name) and node.name == name for node in nodes):
        if not isinstance(column := table.column(name), Labels):
            return column.values[frame.rows], ()
        if not (column.is_ordered or variable.levels == ("FALSE", "TRUE")):
            raise InputError(
                f"The marker {quote(name)} holds labels ({listing(variable.levels, limit=4)}), "
                f'which have no order. Give one, as in factor({spell(name)}, levels = c("low", '
                '"high")), or use numbers.'
            )
    return variable.codes.astype(float), variable.levels


def _signs(given: RocOptions, count: int) -> list[int]:
    words = names_from(given.direction, "direction")
    if len(words) not in (1, count):
        raise InputError(
            f"direction has {counted(len(words), 'word')} for {counted(count, 'marker')}. Give "
            '"higher" or "lower" once, or once for each marker.'
        )
    signs = [_SIGNS[chosen_from("direction", word, list(_SIGNS))] for word in words]
    return signs * (count // len(signs))


def read_sample(
    options: RocOptions, frame: Frame, table: Table, limited: dict[str, Limited]
) -> Sample:
    ill, outcome, notes = _outcome(frame, table, options.success)
    first = int(outcome.codes[ill.argmax()])
    labels, markers = (outcome.levels[first], outcome.levels[1 - first]), []
    for label, size in zip(labels, (ill.sum(), (~ill).sum()), strict=True):
        if size < 2:
            raise InputError(
                f"Only one row has {outcome.name} = {label}, and a group of one shows no "
                "variation. roc needs at least two cases and two controls."
            )
    terms = frame.fixed.terms
    for term, sign in zip(terms, _signs(options, len(terms)), strict=True):
        values, grades = _scores(term.coding[0][0], frame, table)
        limits: dict[int, float] = {}
        if own := limited.get(term.coding[0][0].name):
            values, limits, more = own.tied(table, frame.rows)
            notes += tuple(more)
        markers.append(marker := Marker(term.name, values, ill, sign, grades, limits))
        if marker.ordering.size < 2:
            raise InputError(
                f"The marker {quote(term.name)} is the same in every row used, so it cannot tell "
                "cases from controls. Check the column, and which rows were dropped."
            )
    return Sample(outcome.name, labels, ill, tuple(markers), (*frame.notes, *notes))
