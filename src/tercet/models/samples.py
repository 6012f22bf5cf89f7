"""One response split into groups, or into pairs matched by an id."""

from dataclasses import dataclass

import numpy as np

from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.inputs.expressions import listing, spell
from tercet.inputs.table import Table
from tercet.models.build_frame import build_frame
from tercet.models.frame import Covariate, Factor
from tercet.models.levels import to_labels
from tercet.models.named_columns import read_columns


@dataclass(frozen=True, slots=True)
class Observations:
    """The complete rows of "y ~ x" or "y ~ 1"."""

    response: str
    values: Array
    predictor: Covariate | Factor | None
    units: Factor | None  # The pair or block of each row.
    rows: Indices
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Samples:
    response: str
    term: str | None  # None for "y ~ 1".
    levels: tuple[str, ...]
    groups: tuple[Array, ...]  # One for each level, or one alone. Pairs share a position.
    notes: tuple[str, ...]

    @property
    def n(self) -> int:
        return sum(map(len, self.groups))


def read_observations(formula: str, table: Table, units: str | None = None) -> Observations:
    known = None if units is None else read_columns(table, labels=[units])
    frame = build_frame(formula, table, rows=None if known is None else known.rows)
    response, terms = frame.response, frame.fixed.terms
    variables = [variable for term in terms for variable in (*term.covariates, *term.factors)]
    columns = sum(len(v.values) if isinstance(v, Covariate) else 1 for v in variables)
    if columns > 1 or frame.groups or frame.offset.any():
        raise InputError(
            f'This test takes one grouping, as in "y ~ group", or none, as in "y ~ 1". '
            f'For "{formula}", use fit.'
        )
    if isinstance(response, Factor) or len(response.values) > 1:
        raise InputError(
            f'"{response.name}" should hold one measurement per row. For labels or counts of '
            "outcomes, use contingency or proportion; give ordered scores as numbers."
        )
    unit, notes = None, frame.notes
    if known is not None:
        ids = known.labels[0]
        unit = Factor(ids.name, ids.codes[np.searchsorted(known.rows, frame.rows)], ids.levels)
        notes = tuple(dict.fromkeys([*known.notes, *notes]))
        if unit.name in frame.columns:
            raise InputError(
                f'"{units}" is in the formula. Name the column of individuals or blocks.'
            )
    predictor = variables[0] if variables else None
    return Observations(response.name, response.values[0], predictor, unit, frame.rows, notes)


def as_groups(predictor: Covariate | Factor) -> Factor:
    """Numbers name groups too."""
    if isinstance(predictor, Factor):
        return predictor
    labels = to_labels(predictor.values[0])
    return Factor(predictor.name, labels.codes, labels.levels)


def read_samples(formula: str, table: Table, paired: str | None = None) -> Samples:
    """The groups of "y ~ group", or the one sample of "y ~ 1". `paired` names the ids."""
    if paired is not None and not isinstance(paired, str):
        raise InputError(
            'Name the column that says who is who, as in paired="id". Pairing by the order of rows '
            'is unsafe. For two columns, test their difference: "I(after - before) ~ 1".'
        )
    read = read_observations(formula, table, paired)
    if read.predictor is None:
        if paired is not None:
            raise InputError(
                f'Pairs need two conditions, as in "{spell(read.response)} ~ time". If the '
                "response is already a difference, leave the pairing out."
            )
        return Samples(read.response, None, (), (read.values,), read.notes)
    factor = as_groups(read.predictor)
    if len(factor.levels) < 2:
        raise InputError(
            f'"{factor.name}" is always "{factor.levels[0]}" in the rows used. To test one sample, '
            f'write "{spell(read.response)} ~ 1".'
        )
    if read.units is not None:
        return _pairs(read, factor, read.units, table)
    order, ends = np.argsort(factor.codes, kind="stable"), np.cumsum(np.bincount(factor.codes))
    groups = tuple(np.split(read.values[order], ends[:-1]))
    return Samples(read.response, factor.name, factor.levels, groups, read.notes)


def _pairs(read: Observations, factor: Factor, ids: Factor, table: Table) -> Samples:
    instead = f'fit with "{read.response} ~ {factor.name} + (1 | {spell(ids.name)})"'
    if len(factor.levels) > 2:
        raise InputError(
            f'Pairs need two conditions, but "{factor.name}" has {listing(factor.levels)}. '
            f"Use {instead}, or permutation within blocks."
        )
    cells = 2 * ids.codes + factor.codes
    seen = np.bincount(cells, minlength=2 * len(ids.levels))
    if seen.max() > 1:
        first, second = np.flatnonzero(cells == seen.argmax())[:2]
        raise InputError(
            f'{ids.name} "{ids.levels[ids.codes[first]]}" has {factor.name} '
            f'"{factor.levels[factor.codes[first]]}" more than once: in '
            f"{table.row_name(int(read.rows[first]))} and {table.row_name(int(read.rows[second]))}. "
            f"Correct the duplicate, average the repeats, or use {instead}."
        )
    members = seen.reshape(-1, 2).sum(axis=1)
    if not (members == 2).any():
        raise InputError(
            f'No {ids.name} has both "{factor.levels[0]}" and "{factor.levels[1]}". '
            "If the groups are different individuals, leave the pairing out."
        )
    notes = read.notes
    if lone := [ids.levels[code] for code in np.flatnonzero(members == 1)]:
        dropped = "pair was" if len(lone) == 1 else "pairs were"
        notes += (f"{len(lone):,} incomplete {dropped} dropped: {ids.name} {listing(lone)}.",)
    wide = np.zeros(len(seen))
    wide[cells] = read.values
    return Samples(
        read.response, factor.name, factor.levels, tuple(wide.reshape(-1, 2)[members == 2].T), notes
    )
