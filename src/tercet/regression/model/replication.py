"""How the groupings lie against each other, and at which level each term is replicated."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from tercet.design.design import cells_of
from tercet.design.frame import Frame
from tercet.design.levels import without_unused
from tercet.design.terms import Factor, Term, applies_to_whole, constant_within
from tercet.errors import InputError
from tercet.inputs.columns.columns import Labels, Numbers
from tercet.inputs.columns.table import Table
from tercet.language.expressions import spell

MOST_COLUMNS_SEARCHED = 200
_INDIVIDUALS = (
    "tank|plot|cage|litter|subject|mouse|animal|individual|pen|pot|nest|brood|colony|herd|patient"
    "|dish|chamber|pond|tray|vial|flask|tree|plant|transect|quadrat|aquarium|clutch|rat|fish|bird"
    "|chick|donor|participant|pig|cow|fly|worm|embryo|larva|coverslip|slice"
)
_BLOCKS = "site|block|batch|plate|family"


def _named(words: str) -> re.Pattern[str]:
    """Litter size and brood1 are measurements, and plant type is a treatment."""
    label = r"([\W_]*(id|no|nr|num|number|code|tag|ear ?tag|name|label|of origin))*"
    return re.compile(rf"(^|[^a-z])id$|^({words}){label}\W*(\(.*\))?$", re.IGNORECASE)


# Numbers are taken for labels only under a name like these.
_UNIT_NAME, _INDIVIDUAL_NAME = _named(f"{_INDIVIDUALS}|{_BLOCKS}"), _named(_INDIVIDUALS)
_KIND_OF_INDIVIDUAL = re.compile(rf"^({_INDIVIDUALS})[\W_]?(id|no|number)?$", re.IGNORECASE)


def groupings_of(frame: Frame) -> list[Factor]:
    return list({term.grouping.name: term.grouping for term in frame.groups}.values())


def is_nested(inner: Factor, outer: Factor) -> bool:
    if inner is outer:
        return True
    return len(inner.levels) >= len(outer.levels) and constant_within(outer.codes, inner)


def outermost(frame: Frame) -> list[Factor]:
    """The groupings, of group terms or of a series, that lie inside no other."""
    every = {grouping.name: grouping for grouping in frame.all_groupings}
    found: list[Factor] = []
    for grouping in sorted(every.values(), key=lambda each: (len(each.levels), each.name)):
        if not any(is_nested(grouping, outer) for outer in found):
            found.append(grouping)
    return found


def replicated_in(term: Term, frame: Frame) -> Factor | None:
    whole = [grouping for grouping in groupings_of(frame) if applies_to_whole(term, grouping)]
    return min(whole, key=lambda grouping: len(grouping.levels), default=None)


def _looks_counted(grouping: Factor) -> bool:
    return all(len(level) <= 2 for level in grouping.levels)


def reused_labels(frame: Frame) -> Iterator[str]:
    """Plots numbered afresh in each site look exactly like plots crossed with sites."""
    for outer, inner in combinations(groupings_of(frame), 2):
        if ":" in outer.name + inner.name or is_nested(inner, outer) or is_nested(outer, inner):
            continue
        if _looks_counted(outer) and not _looks_counted(inner):
            outer, inner = inner, outer
        if len(outer.levels) * len(inner.levels) <= 4 * len(frame.rows):
            units = len(cells_of([outer, inner], len(frame.rows))[1])
            # With one row in each, the nested units could not be fitted.
            if len(outer.levels) * len(inner.levels) / 4 <= units < len(frame.rows):
                yield (
                    f"As written, there are {len(inner.levels):,} units of {inner.name}, shared by "
                    f"all levels of {outer.name} (crossed). If its labels are reused for different "
                    f"units in each {outer.name}, write (1|{outer.name}/{inner.name}), which means "
                    f"{units:,}."
                )


def _unused_groupings(frame: Frame, table: Table) -> Iterator[Factor]:
    for name in [name for name in table.names if name not in frame.columns][:MOST_COLUMNS_SEARCHED]:
        try:
            if _UNIT_NAME.search(name):
                column: Numbers | Labels = table.labels(name)
            elif table.is_numeric(name):
                continue
            else:
                column = table.column(name)
        except InputError:  # What an unused column holds is no reason to stop.
            continue
        if isinstance(column, Labels):
            codes = column.codes[frame.rows]
            if codes.min() >= 0:
                used = without_unused(Labels(codes, column.levels))
                yield Factor(name, used.codes, used.levels)


def _treated_whole(unit: Factor, frame: Frame) -> Term | None:
    """A term that is the same throughout each unit, where no group term allows for that."""
    covered = [g for g in outermost(frame) + groupings_of(frame) if is_nested(unit, g)]
    for term in frame.fixed.terms:
        if applies_to_whole(term, unit) and not any(applies_to_whole(term, g) for g in covered):
            return term
    return None


def _names_cells(unit: Factor, frame: Frame, unused: Sequence[Factor]) -> bool:
    """Whether it only combines two treatments, as "WT female" does."""
    used = [factor for term in frame.fixed.terms for factor in term.factors]
    parts = [f for f in (*used, *unused) if len(f.levels) < len(unit.levels) and is_nested(unit, f)]
    return not _UNIT_NAME.search(unit.name) and any(
        len(cells_of(pair, len(frame.rows))[1]) == len(unit.levels)
        for pair in combinations((f for f in parts if not _UNIT_NAME.search(f.name)), 2)
    )


def named_units(pattern: re.Pattern[str], frame: Frame, table: Table) -> Iterator[Factor]:
    """The unused columns with such a name that label every row."""
    for name in filter(pattern.fullmatch, set(table.names) - set(frame.columns)):
        labels = table.labels(name)
        if (codes := labels.codes[frame.rows]).min() >= 0:
            used = without_unused(Labels(codes, labels.levels))
            yield Factor(name, used.codes, used.levels)


def left_out_units(frame: Frame, table: Table, absorbed: Callable[[Factor], bool]) -> list[Factor]:
    """Unused columns that seem to name what was measured several times, the coarsest first.

    Either a treatment applies to whole units, or the column is named like an individual.
    """
    rows, found = len(frame.rows), []
    unused = list(_unused_groupings(frame, table))
    for unit in unused:
        count = len(unit.levels)
        # With few repeated rows, a treatment could be constant within units by chance.
        if count < 3 or rows - count < max(6, rows // 4):
            continue
        inside = any(is_nested(unit, grouping) for grouping in outermost(frame))
        suspect = _treated_whole(unit, frame) or (_INDIVIDUAL_NAME.search(unit.name) and not inside)
        if suspect and not absorbed(unit) and not _names_cells(unit, frame, unused):
            found.append(unit)
    return sorted(found, key=lambda unit: (len(unit.levels), unit.name))[:2]


def lone_unit(frame: Frame, table: Table, factors: Sequence[Factor]) -> Factor | None:
    """An unused column of numbered individuals, with just one at each level of these factors."""
    rows = len(frame.rows)
    if not factors or not any(map(_KIND_OF_INDIVIDUAL.search, set(table.names) - {*frame.columns})):
        return None
    count = len(cells_of(factors, rows)[1])
    for unit in _unused_groupings(frame, table):
        # Words could be a second name for the treatment, as a "fish" is for its species.
        numbered = all(len(level) == 1 or re.search(r"\d", level) for level in unit.levels)
        same = len(unit.levels) == count < rows and all(is_nested(unit, f) for f in factors)
        if _KIND_OF_INDIVIDUAL.search(unit.name) and numbered and same:
            return unit
    return None


def pseudoreplication(frame: Frame, units: Sequence[Factor]) -> Iterator[str]:
    """Treatments applied to whole units of a grouping that the formula leaves out."""
    for unit in units:
        if term := _treated_whole(unit, frame):
            yield (
                f"{term.name} is the same in all rows of each {unit.name}. If it was applied to "
                f"whole units of {unit.name}, it has {len(unit.levels):,} replicates, not "
                f"{len(frame.rows):,}, and this model overstates the evidence (pseudoreplication). "
                f"Then fit: {frame.formula.strip()} + (1|{spell(unit.name)})"
            )
