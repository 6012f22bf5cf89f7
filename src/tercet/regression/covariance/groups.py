"""Group terms on standardised columns, and the checks that their variances can be estimated."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.design.design import TOLERANCE, Design
from tercet.design.frame import Frame, GroupTerm
from tercet.design.terms import Factor, applies_to_whole, constant_within
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.numerics.memory import memory_shortfall
from tercet.regression.covariance.correlated import Correlated
from tercet.regression.families.binomial import Binomial
from tercet.regression.parameters import Written
from tercet.regression.response.family import Family
from tercet.regression.response.links import LOGIT
from tercet.regression.response.response import Response

MOST_EFFECTS = 12  # Of one group term, whose covariance matrix then has 78 entries.
MOST_EFFECTS_IN_ALL = 60
# Bytes held for an effect in a row, and for a pair of effects in a combination of groups.
_PER_EFFECT, _PER_PAIR = 48, 64
_SAME_PATTERN = 1e-11  # Of a squared length.


@dataclass(frozen=True, kw_only=True, eq=False)
class Block(Correlated):
    """One group term."""

    term: GroupTerm
    from_centred: Array  # Centred rows of the term's effects times this are rows of `columns`.

    correlates_rows = False

    @property
    def intercept_groupings(self) -> tuple[Factor | None, ...]:
        first = self.grouping if self.term.effects.intercept else None
        return first, *super().intercept_groupings[1:]

    @property
    def free_groups(self) -> int:
        return len(self.grouping.levels) if len(self.columns) > 2 else 0

    @property
    def levels(self) -> tuple[str, ...]:
        """All that have an effect."""
        return self.grouping.levels

    def of_levels(self, effects: Array) -> Array:
        """From the engine's, which are ... × nodes × effects."""
        return effects

    def as_printed(self, effects: Array) -> Array:
        return effects @ self.to_printed.T

    def codes_of(self, table: Table, plain: Indices, rows: Array) -> Indices:
        """Of these new rows among `levels`, given those among the grouping's own."""
        return plain

    @property
    def relationships(self) -> str | None:
        """What relates its levels, in words."""
        return None

    def described_sd(self, number: int, written: Written, sd_text: Callable[[float], str]) -> str:
        text = super().described_sd(number, written, sd_text)
        centred = self.term.effects.intercept and (np.abs(self.to_printed[0, 1:]) > 1e-12).any()
        return f"{text} at the predictors' means" if centred and number == 0 else text


def effect_names(term: GroupTerm) -> list[str]:
    names = list(term.effects.column_names)
    return ["1", *names[1:]] if term.effects.intercept else names


def standardise(term: GroupTerm, as_printed: bool = False) -> Block:
    """Slopes are centred and scaled or, for priors stated `as_printed`, only scaled."""
    effects, one = term.effects, np.ones((1, 1))
    block = partial(
        Block, term=term, name=term.name, grouping=term.grouping, effect_names=effect_names(term)
    )
    if not effects.terms:
        return block(columns=effects.matrix, to_printed=one, from_centred=one, parts=(1,))
    design = Design(effects)
    if not design.estimable.all():
        redundant = effects.column_names[int(np.argmin(design.estimable))]
        raise InputError(f"In {term.name}, {redundant} repeats the other effects. Remove it.")
    if as_printed:
        parts = [column[:, None] / np.linalg.norm(column) for column in design.columns.T]
    else:
        parts = [design.constant[:, None]] if effects.intercept else []
        parts += [design.new_part(each) for each in effects.terms]
        if sum(part.shape[1] for part in parts) != design.rank:  # Their spans overlap.
            parts = [np.eye(design.rank)]
    basis = np.hstack(parts)
    return block(
        columns=basis.T @ design.basis,
        to_printed=design.contrasts @ basis,
        from_centred=design.to_basis @ basis,
        parts=tuple(part.shape[1] for part in parts),
    )


def has_room_for_row_effects(family: Family, response: Response) -> bool:
    """Whether an effect for each row can be told from the family's own noise."""
    return family.inflatable or (family.categorical and response.size.max() > 1)


def _marks_some_units(term: GroupTerm) -> bool:
    """(0 + x|g), with x coded 0 and 1, gives the units marked 1 a variance of their own."""
    effects = term.effects
    return len(effects.column_names) == 1 and bool(np.isin(effects.matrix, (0, 1)).all())


def _check_term(
    term: GroupTerm, design: Design, family: Family, response: Response, is_related: bool
) -> None:
    """Relatives tell a level's effect from its rows' noise, even with one row each."""
    grouping, rows = term.grouping, design.rows
    name, levels = grouping.name, len(grouping.levels)
    if levels == 1:
        raise InputError(
            f'{name} has one level ("{grouping.levels[0]}") in the rows used, so {term.name} has '
            "no variation to estimate. Remove that term."
        )
    if levels == rows and not is_related and not has_room_for_row_effects(family, response):
        raise InputError(
            f"Every row has its own level of {name}, so {term.name} cannot be told from the "
            "variation of single observations. Remove it, or group by a unit with several rows."
        )
    all_or_none = response.success and not (is_related or (response.y * response.failures).any())
    if all_or_none and term.effects.intercept and constant_within(response.y > 0, grouping):
        raise InputError(
            f'"{response.name}" has the same outcome throughout each {name}, so the SD of '
            f"{term.name} would be infinite. Keep one row for each {name}, and remove that term."
        )
    for slope in term.effects.terms:
        if applies_to_whole(slope, grouping) and not _marks_some_units(term):
            raise InputError(
                f"{slope.name} never varies within a level of {name}, so it cannot have its own "
                f"slope in each. Keep it as a fixed term, with (1|{name})."
            )
    if family.continuous and not is_related and levels * len(term.effects.matrix) >= rows:
        raise InputError(
            f"{term.name} has {levels * len(term.effects.matrix):,} effects for {rows:,} rows, so "
            f"they cannot be told from the residual variation. Try (1|{name})."
        )
    _check_absorbed(term, design)


def _is_fixed(rows: Mask, design: Design) -> bool:
    """Whether the fixed terms can move just these rows."""
    coordinates = design.basis[:, rows].sum(axis=1) / design.rows
    return bool(coordinates @ coordinates > (1 - TOLERANCE) * rows.mean())


def _check_absorbed(term: GroupTerm, design: Design) -> None:
    """The data say nothing about the variance of an effect that the fixed terms can mimic."""
    grouping, name = term.grouping, term.grouping.name
    absorbed = [design.absorbs(grouping, values) for values in term.effects.matrix]
    factors = [
        factor for each in term.effects.terms if not each.covariates for factor in each.factors
    ]
    for factor in factors:
        for code, level in enumerate(factor.levels):
            rows = factor.codes == code
            units = grouping.codes[rows]
            if not all(absorbed) and (units == units[0]).all() and _is_fixed(rows, design):
                raise InputError(
                    f'Level "{level}" of {factor.name} occurs only in {name} '
                    f'"{grouping.levels[units[0]]}", so {term.name} cannot estimate how its effect '
                    f"varies. Drop or merge that level, or use (1|{name}/{factor.name})."
                )
    if absorbed[0] and (term.effects.intercept or all(absorbed)):
        raise InputError(
            f"The fixed terms already give each level of {name} its own value, so nothing is "
            f"left for {term.name} to estimate. Remove one or the other. If each treatment has "
            f"just one {name}, these data cannot separate the two."
        )
    if any(absorbed):
        effect = effect_names(term)[absorbed.index(True)]
        raise InputError(
            f"The fixed terms already fit the effect of {effect} in each level of {name} that "
            f"shows it, so {term.name} cannot estimate how it varies. Try (1|{name})."
        )


def _check_counts(terms: Sequence[GroupTerm]) -> None:
    counts = [len(term.effects.column_names) for term in terms]
    for term, count in zip(terms, counts, strict=True):
        if count > MOST_EFFECTS:
            raise InputError(
                f"{term.name} lets {count:,} effects vary, and the limit is {MOST_EFFECTS}. "
                f"For a factor f, (1|{term.grouping.name}/f) needs far fewer parameters."
            )
    if sum(counts) > MOST_EFFECTS_IN_ALL:
        raise InputError(
            f"The group terms let {sum(counts):,} effects vary, and the limit is "
            f"{MOST_EFFECTS_IN_ALL}. Keep only the slopes that matter most."
        )


def _check_memory(terms: Sequence[GroupTerm], rows: int) -> None:
    effects = sum(len(term.effects.column_names) for term in terms)
    levels = {term.grouping.name: len(term.grouping.levels) for term in terms}
    pairs = math.comb(effects + 1, 2) * min(rows, math.prod(levels.values()))
    if shortfall := memory_shortfall(_PER_EFFECT * effects * rows + _PER_PAIR * pairs, rows):
        raise InputError(
            f"The group terms let {effects:,} effects vary, but {shortfall}. Keep only the "
            "slopes that matter most, or average the rows of each group."
        )


def check_side_groups(terms: Sequence[GroupTerm], design: Design, has_zero: Mask) -> None:
    """Of the extra zeros, which are single trials."""
    _check_counts(terms)
    for term in terms:
        _check_term(term, design, Binomial(LOGIT), _as_trials(has_zero), False)


def _as_trials(happened: Mask) -> Response:
    return Response(name="a zero", y=1.0 * happened, size=np.ones(len(happened)), success="zero")


def check_groups(
    terms: Sequence[GroupTerm],
    design: Design,
    family: Family,
    response: Response,
    related: Collection[str] = (),
) -> None:
    """`related` names the groupings whose levels are relatives."""
    _check_counts(terms)
    _check_memory(terms, design.rows)
    for term in terms:
        _check_term(term, design, family, response, term.grouping.name in related)
    for first, second in combinations(terms, 2):
        shared = set(first.effects.column_names) & set(second.effects.column_names)
        same_size = len(first.grouping.levels) == len(second.grouping.levels)
        if first.grouping.name in related or second.grouping.name in related:
            continue
        if shared and same_size and constant_within(first.grouping.codes, second.grouping):
            raise InputError(
                f"{first.grouping.name} and {second.grouping.name} divide the rows into the same "
                f"groups, so {first.name} and {second.name} cannot be told apart. Keep one."
            )


def _pattern_products(first: Block, second: Block) -> Array:
    """The inner product of each pattern of one block with each of the other."""
    a, b = first.term.grouping, second.term.grouping
    cell = np.unique(a.codes.astype(np.int64) * len(b.levels) + b.codes, return_inverse=True)[1]
    sums = np.array([np.bincount(cell, u * v) for u in first.columns for v in second.columns])
    sizes = len(first.columns), len(second.columns)
    products = (sums @ sums.T).reshape(*sizes, *sizes)
    (i, j), (k, m) = np.triu_indices(sizes[0]), np.triu_indices(sizes[1])
    return products[i[:, None], k, j[:, None], m] + products[i[:, None], m, j[:, None], k]


class _Patterns:
    """Each variance or covariance adds a pattern to the covariance of the rows.

    The data can tell apart only as many of them as there are independent patterns. So (1|id)
    beside (0+f|id) only repeats it.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._products = {}
        for a, b in combinations_with_replacement(range(len(blocks)), 2):
            self._products[a, b] = _pattern_products(blocks[a], blocks[b])
            self._products[b, a] = self._products[a, b].T

    def count(self, numbers: Sequence[int]) -> int:
        """How many independent ones these blocks have together."""
        gram = np.block([[self._products[a, b] for b in numbers] for a in numbers])
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        values = np.linalg.eigvalsh(gram / lengths / lengths[:, None])
        return int(np.count_nonzero(values > _SAME_PATTERN))


def _can_overlap(blocks: Sequence[Block]) -> bool:
    """Only the levels of a factor add up to something that another term has."""
    effects = (term for block in blocks for term in block.term.effects.terms)
    is_plain = not any(block.relates_levels for block in blocks)
    return len(blocks) > 1 and is_plain and any(term.factors for term in effects)


def count_redundant(blocks: Sequence[Block]) -> int:
    """The variances that are shared between terms, none of which holds another whole."""
    if not _can_overlap(blocks):
        return 0
    patterns, numbers = _Patterns(blocks), range(len(blocks))
    return sum(patterns.count([number]) for number in numbers) - patterns.count(numbers)


def without_repeats(frame: Frame, blocks: Sequence[Block]) -> tuple[Frame, tuple[Block, ...]]:
    """The same model, without each group term that another one holds whole."""
    if not _can_overlap(blocks):
        return frame, tuple(blocks)
    patterns, kept, notes = _Patterns(blocks), list(range(len(blocks))), []
    for outer, inner in permutations(range(len(blocks)), 2):
        if {outer, inner} <= set(kept) and _holds(blocks, patterns, outer, inner):
            kept.remove(inner)
            notes.append(
                f"{blocks[inner].term.name} is redundant and was left out: "
                f"{blocks[outer].term.name} already allows all the variation that it could. The "
                "fit is the same, and the parameters are counted without it."
            )
    formula = frame.recipe.formula
    formula = replace(formula, groups=tuple(formula.groups[number] for number in kept))
    frame = replace(
        frame,
        groups=tuple(frame.groups[number] for number in kept),
        notes=(*frame.notes, *notes),
        recipe=replace(frame.recipe, formula=formula),
    )
    return frame, tuple(blocks[number] for number in kept)


def _holds(blocks: Sequence[Block], patterns: _Patterns, outer: int, inner: int) -> bool:
    has_factor = any(term.factors for term in blocks[outer].term.effects.terms)
    return has_factor and patterns.count([outer, inner]) == patterns.count([outer])
