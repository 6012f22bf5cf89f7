"""The rows of the design at which a factor's means are estimated."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.design.arguments import Use, names_in
from tercet.design.coding import column_numbers
from tercet.design.design import cells_of, products_of
from tercet.design.expansion import uses_labels
from tercet.design.levels import positions_among
from tercet.design.monomials import source_of
from tercet.design.rows import read_used
from tercet.design.terms import Covariate, Factor, Term, constant_within
from tercet.design.variables import Variables
from tercet.errors import InputError
from tercet.inputs.columns.columns import Labels, Numbers
from tercet.language.expressions import Name, Node, children, is_call, parse
from tercet.messages import listing
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import Predictor


class Cell(NamedTuple):
    """One place in the grid. What it does not set is averaged, or held at its mean."""

    levels: Mapping[str, int]
    values: Mapping[str, float]

    def with_level(self, name: str, level: int) -> "Cell":
        return Cell({**self.levels, name: level}, self.values)

    def at(self, name: str, value: float) -> "Cell":
        return Cell(self.levels, {**self.values, name: value})


def factors_of(model: Model | Predictor) -> dict[str, Factor]:
    """Under the names of their columns."""
    factors: dict[str, Factor] = {}
    for term in model.terms:
        for name, factor in zip(term.sources, term.factors, strict=True):
            factors.setdefault(name, replace(factor, name=name))
    return factors


def find_factor(model: Model, name: object) -> Factor:
    """By the name of its column, or as it is written in the formula."""
    factors, spellings = factors_of(model), [name]
    with suppress(InputError):
        spellings.append(source_of(parse(str(name), what="factor")))
    for spelling in spellings:
        if isinstance(spelling, str) and spelling in factors:
            return factors[spelling]
    if any(name == each.name for term in model.terms for each in term.covariates):
        raise InputError(
            f"{name} was read as a number, so it has a slope and no levels. Write factor({name}) "
            "in the formula, give it values with at=, or ask for its slopes."
        )
    advice = f"It has {listing(factors)}." if factors else "It has none; add one to the formula."
    raise InputError(f'The model has no factor "{name}" among its fixed terms. {advice}')


def _nestings(model: Predictor, factors: dict[str, Factor]) -> dict[str, list[str]]:
    """Each nested factor with those that it lies in, by the formula or by its labels."""
    terms = [set(term.sources) for term in model.terms]
    always_with = {name: set.intersection(*(t for t in terms if name in t)) for name in factors}

    def lies_in(inner: Factor, outer: Factor) -> bool:
        if outer.name in always_with[inner.name]:
            return inner.name not in always_with[outer.name] or _is_finer(inner, outer)
        return inner.name not in always_with[outer.name] and _is_finer(inner, outer)

    found = {
        inner.name: [outer.name for outer in factors.values() if lies_in(inner, outer)]
        for inner in factors.values()
    }
    return {name: found[name] for name in sorted(found, key=lambda n: len(found[n])) if found[name]}


def _is_finer(inner: Factor, outer: Factor) -> bool:
    return len(inner.levels) > len(outer.levels) and constant_within(outer.codes, inner)


def _nested_cells(factors: dict[str, Factor], nestings: dict[str, list[str]]) -> pd.DataFrame:
    """The levels of the nested factors and of those round them, indexed by their weight.

    Each outer combination shares its weight among the inner levels that it has. One that has none
    keeps the first, so that a mean which needs it cannot be estimated.
    """
    cells, weights = pd.DataFrame(index=[0]), np.ones(1)
    for inner, outers in nestings.items():
        for name in (name for name in outers if name not in cells):
            count = len(factors[name].levels)
            cells = cells.merge(pd.DataFrame({name: range(count)}), how="cross")
            weights = weights.repeat(count)
        shared = [*outers, inner] if inner in cells else outers
        seen = pd.DataFrame({name: factors[name].codes for name in (*outers, inner)})
        seen = seen.drop_duplicates()
        joined = cells.merge(seen, on=shared, how="left").fillna(0).astype(int)
        parent = joined.groupby(list(cells.columns), sort=False).ngroup().to_numpy()
        cells, weights = joined, (weights / np.bincount(parent))[parent]
    return cells.set_axis(weights)


class ReferenceGrid:
    """Other factors' levels are weighted equally, and numeric columns are at their means.

    A nested factor is averaged over the levels that each outer level has, as in emmeans.
    """

    def __init__(self, model: Model, side: Predictor | None = None) -> None:
        """Of the mean, or of a `side` predictor."""
        self._table, self._n, self._own = model.table, model.n, side or model.mean
        self._frame, self.factors = self._own.frame, factors_of(self._own)
        self.terms = self._frame.fixed.terms
        self.nestings = _nestings(self._own, self.factors)
        cells = _nested_cells(self.factors, self.nestings)
        self._cells = {str(name): cells[name].to_numpy() for name in cells}
        self._weights = cells.index.to_numpy()
        self._columns = read_used(self._frame.recipe.is_numeric, model.table)
        self.numeric = {
            name: column.values[self._frame.rows]
            for (name, _), column in self._columns.items()
            if isinstance(column, Numbers)
        }
        self._known_products: dict[tuple[tuple[str, float], ...], list[Array]] = {}
        self._known_bends: dict[tuple[tuple[str, float], ...], list[Array]] = {}
        self._orders = {
            id(factor): positions_among(self.factors[name].levels, factor.levels)
            for term in self._own.terms
            for name, factor in zip(term.sources, term.factors, strict=True)
        }
        self._numbers = [column_numbers(term) for term in self._own.terms]

    def _in(self, nodes: Sequence[Node]) -> list[str]:
        """The numeric columns that these use."""
        names = (name.name for node in nodes for name, labels in names_in(node) if not labels)
        return [name for name in dict.fromkeys(names) if name in self.numeric]

    @cached_property
    def means(self) -> dict[str, float]:
        """Of the numeric columns of the terms and offsets."""
        formula = self._frame.recipe.formula
        names = self._in([*formula.fixed.variables, *formula.offsets])
        return {name: float(self.numeric[name].mean()) for name in names}

    @cached_property
    def _covariates(self) -> list[list[Node]]:
        """Of each term."""
        variables, products = self.variables({}), self._frame.recipe.formula.fixed.products
        return [
            [node for node in nodes if isinstance(variables.variable(node), Covariate)]
            for nodes in products
        ]

    @cached_property
    def held(self) -> dict[str, float]:
        """The means at which the terms' covariates are taken."""
        variables = self.variables({})
        nodes = [n for own in self._covariates for n in own if not uses_labels(n, variables)]
        return {name: self.means[name] for name in self._in(nodes)}

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {name: (self.numeric[name].min(), self.numeric[name].max()) for name in self.held}

    @property
    def columns_of_terms(self) -> list[set[str]]:
        pairs = zip(self._frame.fixed.terms, self._covariates, strict=True)
        return [{*term.sources, *self._in(nodes)} for term, nodes in pairs]

    def variables(self, values: Mapping[str, float], one_row: bool = True) -> Variables:
        """With these values in every row and, for `one_row`, other numbers at their means."""
        columns: dict[Use, Numbers | Labels] = dict(self._columns)
        for name, value in {**(self.means if one_row else {}), **values}.items():
            if (name, False) in columns:
                columns[name, False] = Numbers(np.broadcast_to(value, self._table.n_rows))
        rows = self._frame.rows[:1] if one_row else self._frame.rows
        return Variables(self._table, columns, rows, self._frame.recipe.learnt)

    def _products(self, values: Mapping[str, float]) -> list[Array]:
        if (key := tuple(values.items())) not in self._known_products:
            self._known_products[key] = self._products_at(self._checked(values))
        return self._known_products[key]

    def _checked(self, values: Mapping[str, float], one_row: bool = True) -> Variables:
        variables, formula = self.variables(values, one_row), self._frame.recipe.formula
        for node in formula.fixed.variables if one_row else formula.offsets:
            try:
                variables.variable(node)
            except InputError:
                at = listing(f"{name} = {value:g}" for name, value in values.items())
                raise InputError(
                    f"{node.text} has no value at {at or 'the means'}. Choose another with at=."
                ) from None
        return variables

    def _products_at(self, variables: Variables) -> list[Array]:
        """Each term's products of covariates, centred as the design's are."""
        frame, found = self._frame, []
        for numeric, term in zip(self._covariates, frame.fixed.terms, strict=True):
            pairs = zip(numeric, term.covariates, strict=True)
            values = [self._at_mean(node, fitted, variables) for node, fitted in pairs]
            found.append(products_of(reversed(values), 1)[:, 0])
        if fitted := frame.fixed.centring:
            at_means = [own.mean(keepdims=True) for own in fitted.values]
            for j, base in enumerate(fitted.bases):
                if not uses_labels(base.node, variables):
                    at_means[j] = base.values(variables)
            centring = replace(fitted, values=at_means)
            remainders = centring.remainders(frame.fixed.terms, frame.fixed.intercept)
            for products, term in zip(found, frame.fixed.terms, strict=True):
                for k, remainder in enumerate(remainders.get(term.name, ())):
                    if remainder.lost:
                        products[k] = centring.columns([remainder.kept])[0, 0]
        return found

    def _at_mean(self, node: Node, fitted: Covariate, variables: Variables) -> Array:
        if uses_labels(node, variables):  # Labels have no mean.
            return fitted.values.mean(axis=1, keepdims=True)
        variable = variables.variable(node)
        assert isinstance(variable, Covariate)
        return variable.values

    def _cell_weights(self, levels: Mapping[str, int]) -> Array:
        weights = self._weights
        for name in levels.keys() & self._cells.keys():
            weights = np.where(self._cells[name] == levels[name], weights, 0)
        return weights

    def fixed_by(self, names: Sequence[str]) -> set[str]:
        """These factors, and those round them whose level is known from their labels."""
        return set(names) | {
            outer
            for name in names
            for outer in self.nestings.get(name, ())
            if _is_finer(self.factors[name], self.factors[outer])
        }

    def unevenly_round(self, names: Sequence[str]) -> list[str]:
        """The other factors round these, if they reuse the labels inside but not all of them."""
        fixed, found = self.fixed_by(names), []
        for name in names:
            for outer in self.nestings.get(name, ()):
                pair = self.factors[name], self.factors[outer]
                cells = len(cells_of(pair, self._n)[1])
                if outer not in fixed and cells < len(pair[0].levels) * len(pair[1].levels):
                    found.append(outer)
        return list(dict.fromkeys(found))

    def levels_of(self, name: str, levels: Mapping[str, int]) -> list[int]:
        """Those that a factor can have beside these: a nested one has only some."""
        if name not in self._cells:
            return list(range(len(self.factors[name].levels)))
        return np.unique(self._cells[name][self._cell_weights(levels) > 0]).tolist()

    def columns_behind(self, factor: str) -> set[str]:
        """Just the factor's own, unless it is worked out from others, as I(age > 30) is."""
        nodes = (n for n in self._frame.recipe.formula.fixed.variables if source_of(n) == factor)
        return {name.name for node in nodes for name, _ in names_in(node)}

    def cell_in(self, other: "ReferenceGrid", cell: Cell) -> Cell:
        """The same place in another predictor's grid, whose levels may be in another order."""
        shared = (name for name in cell.levels if name in other.factors)
        labels = {
            name: self.factors.get(name, other.factors[name]).levels[cell.levels[name]]
            for name in shared
        }
        return Cell(
            {name: other.factors[name].levels.index(x) for name, x in labels.items()}, cell.values
        )

    def is_possible(self, cell: Cell) -> bool:
        return bool(self._cell_weights(cell.levels).any())

    def _level_weights(self, term: Term, levels: Mapping[str, int], weights: Array) -> Array:
        """Of the combinations of levels that have columns, with the first factor's the fastest."""
        if not term.factors:
            return np.ones(1)
        joint, places = np.ones(()), []
        for name, factor in zip(term.sources, term.factors, strict=True):
            # Another term may have put the same levels in another order.
            own = self._orders[id(factor)]
            shares = np.full(len(own), 1.0 if name in self._cells else 1 / len(own))
            if name in levels and name not in self._cells:
                shares = np.where(np.arange(len(own)) == own[levels[name]], 1.0, 0.0)
            joint = np.multiply.outer(joint, shares)
            places.append(own[self._cells[name]] if name in self._cells else 0)
        if self._cells.keys() & set(term.sources):
            pairs = zip(term.sources, term.factors, strict=True)
            nested = np.zeros([len(f.levels) if name in self._cells else 1 for name, f in pairs])
            np.add.at(nested, tuple(places), weights)
            joint = joint * nested
        coded = tuple(slice(0 if all_levels else 1, None) for all_levels in term.all_levels)
        return joint[coded].ravel(order="F")

    def row(self, cell: Cell) -> Array:
        """Of the centred columns, and then of any smooths' bends."""
        weights = self._cell_weights(cell.levels)
        parts = [np.ones(1 if self._frame.fixed.intercept else 0)]
        terms, every = self._frame.fixed.terms, self._products(cell.values)
        for term, products, at in zip(terms, every, self._numbers, strict=True):
            columns = np.empty(at.size)
            shares = self._level_weights(term, cell.levels, weights / weights.sum())
            columns[at] = np.outer(shares, products) if at.size else 0
            parts.append(columns)
        named = {term.name: term for term in terms}
        for smooth, bends in zip(self._frame.smooths, self._bends(cell.values), strict=True):
            term = named[smooth.name]
            uncoded = replace(term, all_levels=(True,) * len(term.factors))
            shares = self._level_weights(uncoded, cell.levels, weights / weights.sum())
            parts.append(np.outer(shares, bends).ravel())
        return np.concatenate(parts)

    def _bends(self, values: Mapping[str, float]) -> list[Array]:
        smooths = self._frame.smooths
        if (key := tuple(values.items())) not in self._known_bends:
            variables = self.variables(values)
            self._known_bends[key] = [x.bends(variables.per_row(x.written.x)) for x in smooths]
        return self._known_bends[key]

    def sum(self, weighted: Sequence[tuple[float, Cell]]) -> Array:
        """Columns that cancel do so exactly, although weights such as thirds are rounded."""
        parts = np.array([weight * self.row(cell) for weight, cell in weighted])
        total = parts.sum(axis=0)
        return np.where(np.abs(total) > 1e-13 * np.abs(parts).sum(axis=0), total, 0.0)

    def offset(self, cell: Cell) -> float:
        """Its mean over the rows, with any columns that the cell sets."""
        offsets = self._frame.recipe.formula.offsets
        if not cell.values.keys() & set(self._in(offsets)):
            return float(self._frame.offset.mean())
        variables = self._checked(cell.values, one_row=False)
        return float(sum(variables.per_row(node).mean() for node in offsets))

    @property
    def exposure(self) -> str | None:
        """The n of a lone offset(log(n))."""
        offsets = self._frame.recipe.formula.offsets
        inside = children(offsets[0]) if len(offsets) == 1 and is_call(offsets[0], "log") else ()
        return inside[0].name if len(inside) == 1 and isinstance(inside[0], Name) else None

    def held_offsets(self, chosen: Collection[str]) -> Iterator[tuple[str, float, str]]:
        """What each offset is held at, and which mean that is. For log(n) it is a value of n."""
        variables = self.variables({}, one_row=False)
        for node in self._frame.recipe.formula.offsets:
            if set(self._in([node])) & set(chosen):
                continue
            if is_call(node, "log", "log2", "log10") and children(node):
                exposure = children(node)[0]
                mean = np.exp(np.log(variables.per_row(exposure)).mean())
                yield exposure.text, float(mean), "geometric mean"
            else:
                yield f"offset({node.text})", float(variables.per_row(node).mean()), "mean"
