"""Which means are asked for: the levels compared, those that they lie within, and what is held."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tercet.design.levels import level_among
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.messages import listed, listing, quote
from tercet.options.quantities import is_number
from tercet.regression.model.model import Model
from tercet.regression.post.reference_grid import Cell, ReferenceGrid, factors_of, find_factor
from tercet.render import numbers

MOST_ROWS = 2_000
Names = str | Sequence[str] | None
Row = TypeVar("Row")


class Where(NamedTuple):
    factor: Names
    by: Names = None
    at: Mapping[str, Any] | None = None


def _as_list(given: Any) -> list[Any]:
    is_several = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
    return [] if given is None else list(given) if is_several else [given]


class Levels:
    """The combinations of some factors, within each combination of others.

    A numeric column counts as a factor once `at` gives it values.
    """

    def __init__(self, model: Model, where: Where) -> None:
        self._model, self.grid = model, ReferenceGrid(model)
        self._chosen = self._read_at(where.at)
        self.compared = [self._name_of(name) for name in _as_list(where.factor)]
        self.within = [self._name_of(name) for name in _as_list(where.by)]
        if len(set(self._named)) < len(self._named):
            raise InputError(f"{listed(self._named)} repeat a factor. Give a different one as by.")
        several = [name for name, own in self._chosen.items() if len(own) > 1]
        self.within += [name for name in several if name not in self._named]
        self._held = [name for name in self._chosen if name not in self._named]
        # Averaging over them would compare some levels in one setting with others in another.
        self.within += self.grid.unevenly_round(self._among_factors([*self._named, *self._held]))

    @property
    def _named(self) -> list[str]:
        return [*self.compared, *self.within]

    def _among_factors(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self.grid.factors]

    @property
    def factors(self) -> list[Factor]:
        return [self.grid.factors[name] for name in self._among_factors(self._named)]

    def _name_of(self, name: str) -> str:
        if isinstance(name, str) and name in self._chosen:
            return name
        return find_factor(self._model, name).name

    def _read_at(self, at: Mapping[str, Any] | None) -> dict[str, list[float]]:
        """The values of numeric columns, and the positions of factors' levels."""
        if not isinstance(at, Mapping | None):
            raise InputError('at takes values by name, as in at={"age": 10} or --at age=10.')
        chosen: dict[str, list[float]] = {}
        for name, given in (at or {}).items():
            if not (values := _as_list(given)):
                raise InputError(f"at gives no value for {name}.")
            if name in self.grid.means and name not in self.grid.factors:
                if not all(is_number(value) and math.isfinite(value) for value in values):
                    raise InputError(f"{name} is a number, but at gives it {quote(str(given))}.")
                chosen[name] = list(dict.fromkeys(map(float, values)))
                continue
            if name not in self.grid.factors:
                known = listing([*self.grid.factors, *self.grid.means])
                raise InputError(f"at names {quote(str(name))}, but the model has only {known}.")
            levels = self.grid.factors[name].levels
            found = (levels.index(level_among(value, levels, name)) for value in values)
            chosen[name] = list(dict.fromkeys(found))
        return chosen

    @property
    def name(self) -> str:
        return listed(self.compared)

    @property
    def title(self) -> str:
        return f"{self.name} within {listed(self.within)}" if self.within else self.name

    def _cells(self, names: Sequence[str], start: Cell) -> Iterator[Cell]:
        """Each combination, with the last name changing fastest."""
        if not names:
            yield start
            return
        name = names[-1]
        for cell in self._cells(names[:-1], start):
            if name not in self.grid.factors:
                yield from (cell.at(name, value) for value in self._chosen[name])
                continue
            possible = self.grid.levels_of(name, cell.levels)
            wanted = map(int, self._chosen.get(name, possible))
            yield from (cell.with_level(name, level) for level in wanted if level in possible)

    def label(self, names: Sequence[str], cell: Cell) -> str:
        return ", ".join(
            self.grid.factors[name].levels[cell.levels[name]]
            if name in cell.levels
            else number_name(cell.values[name])
            for name in names
        )

    @property
    def labels(self) -> list[str]:
        """Of all that could be compared."""
        own = (
            self.grid.factors[name].levels
            if name in self.grid.factors
            else map(number_name, self._chosen[name])
            for name in self.compared
        )
        return list(map(", ".join, product(*own)))

    def sets(self) -> Iterator[tuple[str, dict[str, Cell]]]:
        """The label of each combination that they lie within, and its cells by their labels."""
        total = 0
        for outer in self._cells([*self._held, *self.within], Cell({}, {})):
            cells = {}
            for cell in self._cells(self.compared, outer):
                cells[self.label(self.compared, cell)] = cell
                check_rows(total := total + 1, 50 * MOST_ROWS)
            yield self.label(self.within, outer), cells

    def families(
        self, rows: Callable[[Mapping[str, Cell]], Iterator[tuple[str, Row]]]
    ) -> list[dict[str, Row]]:
        """The named `rows` of each set."""
        families, total = [], 0
        for where, cells in self.sets():
            family = {}
            for label, row in rows(cells):
                family[" | ".join(filter(None, [label, where]))] = row
                check_rows(total := total + 1)
            families += [family] if family else []
        if not families:
            raise InputError(
                f"Each level of {listed(self.within or self._held)} has just one of {self.name}, "
                "or none of those asked for, so there is nothing to compare. Leave out by."
                if self.within or self._held
                else f"There is only one value of {self.name}, and so nothing to compare."
            )
        return families

    def cautions(self, covariate: str = "") -> Iterator[str]:
        """`covariate` is that whose slopes are wanted."""
        grid, fixed = self.grid, {*self._named, *self._held, covariate}
        for name in self.compared or [covariate]:
            others = {other for own in grid.columns_of_terms if name in own for other in own}
            others -= {inner for inner, outers in grid.nestings.items() if name in outers}
            others -= fixed | grid.fixed_by(self._among_factors(list(fixed)))
            if others:
                yield (
                    f"{name} interacts with {listed(sorted(others))}, so these values may hold at "
                    "no single level or value of that. Look within it by=, or choose a value at=."
                )
        for name, values in self._chosen.items():
            low, high = grid.ranges.get(name, (-np.inf, np.inf))
            if outside := [f"{value:g}" for value in values if not low <= value <= high]:
                yield (
                    f"{name} = {listing(outside)} lies beyond the data, which run from "
                    f"{numbers.number(low)} to {numbers.number(high)}."
                )

    def facts(self, scale: str, with_offsets: bool = False) -> dict[str, str]:
        model, grid = self._model, self.grid
        fixed = grid.fixed_by(self._among_factors([*self._named, *self._held]))
        averaged = [
            f"{name} within {':'.join(grid.nestings[name])}" if name in grid.nestings else name
            for name in factors_of(model)
            if name not in fixed
        ]
        [cell] = list(self._cells(self._held, Cell({}, {})))[:1]
        held = [f"{name} = {self.label([name], cell)}" for name in self._held]
        at_means = {name: mean for name, mean in grid.held.items() if name not in self._chosen}
        held += [f"{name} = {numbers.number(mean)}" for name, mean in at_means.items()]
        for name, value, mean in grid.held_offsets(self._chosen) if with_offsets else ():
            held.append(f"{name} = {numbers.number(value, 4)} (its {mean})")
        if model.has_groups:
            held.append("group effects of zero")
        return {
            "Model": f"{model.asked.formula} ({model.family.name})",
            "Averaged": f"equally over the levels of {listed(averaged)}" if averaged else "",
            "At": listed(held),
            "Scale": scale,
        }


def check_rows(count: int, most: int = MOST_ROWS) -> None:
    if count > most:
        raise InputError(
            f"That would be over {MOST_ROWS:,} rows, which is the limit. Compare with a "
            "control, leave out by, or merge some levels."
        )
