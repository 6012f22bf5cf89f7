"""How a fit's study was laid out: what to show against what, and which units were remeasured."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.design.baselines import control_among
from tercet.design.design import cells_of
from tercet.design.terms import Factor, constant_within
from tercet.errors import InputError
from tercet.inputs.columns.cells import names_a_course, names_groups, number_name
from tercet.inputs.columns.numerals import parse_number
from tercet.inputs.tables.stacking import shared_word
from tercet.language.expressions import Name, children, is_call
from tercet.messages import listing, quote
from tercet.regression.model.model import Model
from tercet.regression.post.reference_grid import Cell, ReferenceGrid
from tercet.regression.post.response_scale import response_scale
from tercet.results.prose.names import in_words, product_in_words

MOST_PANELS, MOST_COLOURS, MOST_FACETS = 6, 8, 4
_TIME = re.compile(r"time|hour|day|week|month|year|min", re.IGNORECASE)


@dataclass(frozen=True)
class Predictor:
    """A column of the fixed terms. A number with just two values counts as groups."""

    name: str
    groups: Factor | None
    values: Array | None = None

    @property
    def at(self) -> dict[str, list[float]]:
        """What `at` must say for its groups to be compared."""
        is_numbered = self.groups and self.values is not None
        return {self.name: np.unique(self.values).tolist()} if is_numbered else {}  # type: ignore[arg-type]

    def set_in(self, cell: Cell, level: int) -> Cell:
        if at := self.at:
            return cell.at(self.name, at[self.name][level])
        return cell.with_level(self.name, level)

    @cached_property
    def amounts(self) -> Array | None:
        """Of its levels, if they are times or doses."""
        if not self.groups or len(self.groups.levels) < 3:
            return None
        word, numerals = shared_word(self.groups.levels)
        is_ordered = names_a_course(self.name) or names_a_course(word)
        values = np.array([parse_number(each, ".") for each in numerals], float)
        # Codes count up, or are named like groups. Other numbers measure something.
        is_coded = names_groups(self.name) or (len(values) and np.ptp(values) == len(values) - 1)
        is_ordered = is_ordered or not (is_coded or word)
        if not (
            numerals
            and is_ordered
            and len(set(values)) == len(values) > np.isnan(values).sum() == 0
        ):
            return None
        return values

    @cached_property
    def positions(self) -> Array | None:
        """Those amounts or, where they would crowd each other, their ranks."""
        if (values := self.amounts) is None or not self.groups:
            return None
        word = shared_word(self.groups.levels)[0]
        gap = np.diff(np.sort(values)).min()
        is_even, is_spaced = gap > np.ptp(values) / max(25, len(values)), gap > np.ptp(values) / 60
        is_time = any(map(_TIME.search, (self.name, word))) and is_spaced
        return values if is_even or is_time else np.argsort(np.argsort(values)).astype(float)


class View(NamedTuple):
    """One panel."""

    across: Predictor
    split: Predictor | None = None
    facet: tuple[Predictor, int] | None = None  # A third, at one of its levels.

    @property
    def predictors(self) -> list[Predictor]:
        return [self.across, *filter(None, [self.split])]


class Shown(NamedTuple):
    """The response as it is drawn."""

    name: str
    y: Array
    centre: str  # The word for its fitted mean.
    logged: bool
    at: dict[str, float]  # The exposure that rates are for.


def _size(predictor: Predictor) -> int:
    return len(predictor.groups.levels) if predictor.groups else 0


class StudyDesign:
    def __init__(self, model: Model) -> None:
        self.model, self.grid = model, ReferenceGrid(model)
        used = (name for own in self.grid.columns_of_terms for name in sorted(own))
        self.predictors = {name: self._predictor(name) for name in dict.fromkeys(used)}
        self.predictors = {name: each for name, each in self.predictors.items() if _is_usable(each)}

    def _predictor(self, name: str) -> Predictor:
        if name in self.grid.factors or name not in self.grid.held:
            return Predictor(name, self.grid.factors.get(name))
        values = self.grid.numeric[name]
        if not np.isin(values, self.grid.ranges[name]).all():
            return Predictor(name, None, values)
        distinct, codes = np.unique(values, return_inverse=True)
        return Predictor(name, Factor(name, codes, tuple(map(number_name, distinct))), values)

    def find(self, name: str, option: str) -> Predictor:
        if name not in self.predictors:
            known = listing(self.predictors) or "none"
            raise InputError(
                f"{option} names {quote(str(name))}. The model's predictors are {known}."
            )
        return self.predictors[name]

    def partners(self, name: str) -> list[str]:
        """Those that it interacts with."""
        terms = [own for own in self.grid.columns_of_terms if name in own]
        return [
            other for other in self.predictors if other != name and any(other in t for t in terms)
        ]

    def paired(self, first: Predictor, second: Predictor) -> View:
        """Numbers and times go across. Of two treatments, colours go to the one with a control."""

        def across(each: Predictor) -> tuple[bool, bool, bool, bool, int]:
            has_control = bool(each.groups and control_among(each.groups.levels))
            is_many = _size(each) > MOST_COLOURS
            return (
                not each.groups,
                is_many,
                each.positions is not None,
                not has_control,
                _size(each),
            )

        return View(first, second) if across(first) >= across(second) else View(second, first)

    @cached_property
    def block(self) -> Predictor | None:
        """One of just two factors, whose every level has one row of each level of the other."""
        if len(own := list(self.predictors.values())) != 2 or self.partners(own[0].name):
            return None
        factors = [each.groups for each in own if each.groups]
        if len(factors) < 2 or len(cells_of(factors, self.model.n)[1]) < self.model.n:
            return None
        return max(own[::-1], key=lambda each: (not control_among(each.groups.levels), _size(each)))  # type: ignore[union-attr]

    def views(self, across: str | None = None, split: str | None = None) -> list[View]:
        if across is not None or split is not None:
            return [self._asked(across, split)]
        own = [each for each in self.predictors.values() if each is not self.block]
        if len(own) == 2 and not self.partners(own[0].name):
            view = self.paired(*own)
            is_few = view.split and 0 < _size(view.split) <= (
                4 if view.across.groups else MOST_COLOURS
            )
            return [view] if is_few and not self.grid.nestings else list(map(View, own))
        terms = [
            [self.predictors[n] for n in self.predictors if n in t]
            for t in self.grid.columns_of_terms
        ]
        names = [{each.name for each in term} for term in terms]
        highest = {
            frozenset(own): term
            for own, term in zip(names, terms, strict=True)
            if own and not any(own < other for other in names) and self.block not in term[:1]
        }
        return [view for term in highest.values() for view in self._views_of(term)][:MOST_PANELS]

    def _views_of(self, term: Sequence[Predictor]) -> Iterator[View]:
        facets = [
            each for each in term if 0 < _size(each) <= MOST_FACETS and each.positions is None
        ]
        facet = facets[-1] if len(term) > 2 and facets else None
        first, *rest = (each for each in term if each is not facet)
        view = self.paired(first, rest[0]) if rest else View(first)
        if view.split and (
            _size(view.split) > MOST_COLOURS or {*self.grid.nestings} & {each.name for each in term}
        ):
            view = View(view.split)
        if facet:
            yield from (view._replace(facet=(facet, level)) for level in range(_size(facet)))
        else:
            yield view

    def _asked(self, across: str | None, split: str | None) -> View:
        second = None if split is None else self.find(split, "split")
        others = [name for name in self.predictors if name != split]
        if across is None and second and others:
            across = next(iter(self.partners(second.name)), others[0])
        first = self.find(str(across or split), "across")
        if second and (second is first or (first.groups and not second.groups)):
            raise InputError("split takes a second predictor, which is a factor if across is one.")
        if second and _size(second) > MOST_COLOURS:
            raise InputError(f"{split} has over {MOST_COLOURS} levels, too many for colours.")
        return View(first, second)

    def units(self, predictors: Sequence[Predictor]) -> Factor | None:
        """The coarsest grouping that a treatment applies to, or else the one that they share."""
        groupings = sorted(self.model.frame.all_groupings, key=lambda each: len(each.levels))
        if not groupings:
            return self.block.groups if self.block and self.block not in predictors else None
        shown = [p.groups.codes if p.groups else p.values for p in predictors]
        whole = [g for g in groupings if any(constant_within(x, g) for x in shown if x is not None)]
        unit = next((g for g in whole if len(g.levels) < self.model.n), self.model.outermost[-1])
        if len(unit.levels) == self.model.n:
            return None
        parts = [part for part in unit.name.split(":") if part not in self.predictors]
        if not parts or any(each.name == parts[-1] for each in groupings if each is not unit):
            return replace(unit, name=product_in_words(unit.name))  # As for a plot within a block.
        return replace(unit, name=in_words(parts[-1]))

    @cached_property
    def shown(self) -> Shown:
        model, scale = self.model, response_scale(self.model)
        response, family, offset = model.response, model.family, model.frame.offset
        y, at = family.observed(response.y, response.size), dict[str, float]()
        name = in_words(scale.response if scale else response.name)
        centre = scale.centre if scale and scale.geometric else "mean"
        if scale and scale.is_written:
            y, centre = scale.inverse(y), centre if scale.geometric else "back-transformed mean"
            y = np.where(np.abs(y) < 1e-12 * np.abs(y).max(), 0, y) if not scale.geometric else y
        elif response.success:
            name, centre = f"Proportion {_counted(model)}", "proportion"
        elif scale and scale.name == "log" and offset.any():
            if (exposure := self.grid.exposure) and family.truncated:
                # Such a mean is not in proportion to the exposure, and so has no rate.
                at = {exposure: float(f"{np.exp(offset.mean()):.3g}")}
                name = f"{name} at {exposure} = {at[exposure]:g}"
            elif exposure:
                name, centre, at = f"{name} per unit of {exposure}", "rate", {exposure: 1.0}
            y = y * np.exp(self.grid.offset(Cell({}, at)) - offset)
        return Shown(name, y, centre, bool(scale and scale.geometric), at)

    def is_uneven(self, names: Sequence[str]) -> bool:
        """Whether one combination of these factors has over twice the rows of another."""
        factors = [own for name in names if (own := self.predictors[name].groups)]
        counts = np.bincount(cells_of(factors, self.model.n)[0])
        return bool(counts.max() > 2 * counts.min())

    def typical(self, names: Sequence[str]) -> dict[str, float]:
        """The means of the covariates among these, on the scale on which the model has them."""
        return {
            name: float(np.exp(np.log(self.grid.numeric[name]).mean()))
            if self.is_logged(name)
            else mean
            for name, mean in self.grid.held.items()
            if name in names and not self.predictors[name].groups
        }

    def is_logged(self, name: str) -> bool:
        nodes = self.model.frame.recipe.formula.fixed.variables
        logs = (children(node)[0] for node in nodes if is_call(node, "log", "log2", "log10"))
        return any(isinstance(inner, Name) and inner.name == name for inner in logs)


def _is_usable(predictor: Predictor) -> bool:
    return _size(predictor) > 1 or (predictor.values is not None and bool(np.ptp(predictor.values)))


def _counted(model: Model) -> str:
    success = model.response.success or ""
    if " = " in success:
        return f"with {success}"
    return f"of {in_words(model.response.name).removeprefix('the proportion of ')}"
