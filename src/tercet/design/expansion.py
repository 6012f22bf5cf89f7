"""The same model on columns that rounding cannot confuse.

Nearly all of year^3 is a mix of 1, year and year^2, and what is left is lost in the last digits.
So each column is expanded in centred variables (with u = year - 2010, year^2 = u² + 4020 u + …),
and loses the parts that other terms span.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from tercet.arrays import Array
from tercet.design.arguments import CURVES, MAX_DEGREE, arguments_of, names_in, poly_degree, setting
from tercet.design.monomials import powers
from tercet.design.terms import Covariate, Term
from tercet.design.variables import Variables
from tercet.inputs.columns.columns import Labels
from tercet.language.expressions import Call, Chain, Name, Node, Number, Unary, children, is_call
from tercet.language.formula import Product
from tercet.language.smooths import LINES

Monomial: TypeAlias = tuple[int, ...]  # The numbers of its bases, sorted: (0, 0, 1) is u² v.
Polynomial: TypeAlias = dict[Monomial, float]
_ONE: Polynomial = {(): 1.0}
_MOST_MONOMIALS = 2048
_MOST_ORTHOGONAL = 6  # Above this degree, orthogonal polynomials are better than centred powers.
_MOST_CANCELLED = 100  # Columns that lose no more than two digits are left as written.


class _TooManyMonomialsError(ArithmeticError):
    """A product of so many variables is left as it was written."""


@dataclass(frozen=True, slots=True)
class Base:
    """What a polynomial is in: a column, or an expression such as log(x) that is not expanded."""

    node: Node
    column: int  # Of a poly() that is left whole.
    centre: float = 0.0
    distance: float = 0.0  # Of the centre from zero, in half ranges.

    def values(self, variables: Variables) -> Array:
        is_variable = isinstance(self.node, Name) or is_call(self.node, *CURVES, *LINES)
        if is_variable and isinstance(variable := variables.variable(self.node), Covariate):
            return variable.values[self.column] - self.centre
        return variables.per_row(self.node) - self.centre


def uses_labels(node: Node, variables: Variables) -> bool:
    columns = (variables.columns.get((name.name, labels)) for name, labels in names_in(node))
    return any(isinstance(column, Labels) for column in columns)


def _sum(parts: Iterable[tuple[Monomial, float]]) -> Polynomial:
    total: Polynomial = {}
    for monomial, coefficient in parts:
        total[monomial] = total.get(monomial, 0.0) + coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    if len(first) * len(second) > _MOST_MONOMIALS:
        raise _TooManyMonomialsError
    return _sum((tuple(sorted(a + b)), first[a] * second[b]) for a in first for b in second)


def _linear(polynomial: Polynomial, slope: float, shift: float = 0.0) -> Polynomial:
    return _sum([*((monomial, slope * c) for monomial, c in polynomial.items()), ((), shift)])


class _Expansion:
    """Expands the covariates of one side of a formula, and gathers their bases."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.bases: list[Base] = []
        self._numbers: dict[tuple[Node, int], int] = {}

    def columns(self, node: Node, count: int) -> list[Polynomial]:
        """A polynomial for each of the `count` columns of a covariate."""
        is_whole = isinstance(node, Name) or is_call(node, "ns", "bs", *LINES)
        if not is_whole and not uses_labels(node, self.variables):
            found = self._poly(node) if is_call(node, "poly") else [self._expanded(node)]
            if found and all(found):
                return found
        return [self._base(node, column) for column in range(count)]

    def _base(self, node: Node, column: int = 0) -> Polynomial:
        if (node, column) not in self._numbers:
            base = Base(node, column)
            values = base.values(self.variables)
            low, high = float(values.min()), float(values.max())
            if low < high and (low > 0 or high < 0):
                centre = float((values / len(values)).sum())
                base = Base(node, column, centre, distance=2 * (abs(centre) / (high - low)))
            self._numbers[node, column] = len(self.bases)
            self.bases.append(base)
        number = self._numbers[node, column]
        return _linear({(number,): 1.0}, 1.0, self.bases[number].centre)

    def _varies(self, node: Node) -> bool:
        return bool(powers(node, self.variables.names))

    def _expanded(self, node: Node) -> Polynomial:
        if not self._varies(node):
            value = self.variables.number(node)
            return self._base(node) if np.ndim(value) else _linear(_ONE, float(value))
        match node:
            case Unary(operator="+" | "-"):
                return _linear(self._expanded(node.operand), -1.0 if node.operator == "-" else 1.0)
            case Call(function="I"):
                return self._expanded(children(node)[0])
            case Call(function="scale"):
                centre, spread = self.variables.learnt[node]
                shifted = _linear(self._expanded(arguments_of(node)["x"]), 1.0, -centre)
                return _linear(shifted, 1 / spread)
            case Chain() if (expanded := self._chain(node)) is not None:
                return expanded
        return self._base(node)

    def _chain(self, node: Chain) -> Polynomial | None:
        """None unless it is a shift, a product or a whole power."""
        operators, first, last = set(node.operators), node.operands[0], node.operands[-1]
        if operators == {"^"}:
            power = last.value if isinstance(last, Number) else 0.0
            if not (power.is_integer() and 0 < power <= MAX_DEGREE):
                return None
            return reduce(_times, [self._expanded(first)] * int(power))
        is_shift = operators <= {"+", "-"} and sum(map(self._varies, node.operands)) == 1
        divisors = [operand for operator, operand in node.steps() if operator == "/"]
        is_product = operators <= {"*", "/"} and not any(map(self._varies, divisors))
        if not (is_shift or is_product):
            return None
        found = self._expanded(first)
        for operator, operand in node.steps():
            other = self._expanded(operand)
            if operator == "*":
                found = _times(found, other)
            elif operator != "/":
                sign = 1.0 if operator == "+" else -1.0
                found = _sum([*found.items(), *_linear(other, sign).items()])
            elif other.keys() == {()}:
                found = _linear(found, 1 / other[()])
            else:
                return None
        return found

    def _poly(self, node: Call) -> list[Polynomial]:
        arguments = arguments_of(node)
        degree, x = poly_degree(arguments), self._expanded(arguments["x"])
        if setting(arguments.get("raw"), default=False):
            return [reduce(_times, [x] * power) for power in range(1, degree + 1)]
        if degree > _MOST_ORTHOGONAL:
            return []
        a, b = self.variables.learnt[node].tolist()
        found = [{}, _linear(_ONE, 1 / b[0])]
        for k in range(degree):  # The recurrence of R's poly().
            parts = _times(_linear(x, 1.0, -a[k]), found[-1]), _linear(found[-2], -b[k])
            found.append(_linear(_sum([*parts[0].items(), *parts[1].items()]), 1 / b[k + 1]))
        return found[2:]


@dataclass(frozen=True, slots=True)
class Remainder:
    """One product of a term's covariates, as the part that it keeps and the part that it loses."""

    kept: Polynomial
    lost: Polynomial
    place: tuple[int, int]  # Sorts after the places of whatever spans the lost part.


@dataclass(frozen=True, slots=True)
class Centring:
    bases: tuple[Base, ...]
    values: list[Array]  # Of each base, centred, on the fitted rows.
    products: dict[str, list[Polynomial]]  # By term. The first covariate's columns change fastest.

    @property
    def distance(self) -> float:
        """Of the furthest variable from zero, in half ranges."""
        return max(base.distance for base in self.bases)

    def remainders(self, terms: Sequence[Term], constant: bool) -> dict[str, list[Remainder]]:
        """For the model that has these terms, and perhaps a constant."""
        spanned: dict[Monomial, list[tuple[set[Hashable], int]]] = {}
        if constant:
            spanned[()] = [(set(), 0)]
        queue = sorted(
            (max(map(len, polynomial), default=0), at, k)
            for at, term in enumerate(terms)
            for k, polynomial in enumerate(self.products.get(term.name, ()))
        )
        found: dict[str, dict[int, Remainder]] = {}
        for degree, at, k in queue:
            term, place = terms[at], at
            factors: set[Hashable] = {base for base in term.powers if isinstance(base, tuple)}
            kept, lost = {}, {}
            for monomial, coefficient in self.products[term.name][k].items():
                sources = [first for own, first in spanned.get(monomial, ()) if factors <= own]
                if sources and len(monomial) < degree:
                    lost[monomial] = coefficient
                    place = max(place, min(sources))
                else:
                    kept[monomial] = coefficient
            if len(kept) == 1:
                spanned.setdefault(next(iter(kept)), []).append((factors, place))
            found.setdefault(term.name, {})[k] = Remainder(kept, lost, (place, degree))
        return {name: [own[k] for k in range(len(own))] for name, own in found.items()}

    def columns(self, polynomials: Sequence[Polynomial]) -> Array:
        columns = np.zeros((len(polynomials), len(self.values[0])))
        with np.errstate(over="ignore", invalid="ignore"):  # The design names one that overflows.
            for total, polynomial in zip(columns, polynomials, strict=True):
                for monomial, coefficient in polynomial.items():
                    total += math.prod((self.values[k] for k in monomial), start=coefficient)
        return columns

    def on_rows_of(self, variables: Variables) -> "Centring":
        return Centring(self.bases, [base.values(variables) for base in self.bases], self.products)


def plan_centring(
    products: Sequence[Product], terms: Sequence[Term], variables: Variables
) -> Centring | None:
    """None where the columns are good enough as written."""
    if not any(term.covariates for term in terms):
        return None
    expansion, expanded = _Expansion(variables), {}
    for nodes, term in zip(products, terms, strict=True):
        columns = [_ONE]
        try:
            for node in nodes:
                if isinstance(variable := variables.variable(node), Covariate):
                    own = expansion.columns(node, len(variable.values))
                    columns = [_times(earlier, column) for column in own for earlier in columns]
        except _TooManyMonomialsError:
            continue
        expanded[term.name] = columns
    bases = expansion.bases
    monomials = {each for columns in expanded.values() for column in columns for each in column}
    cancelled = (math.prod(1 + bases[k].distance for k in monomial) for monomial in monomials)
    if max(cancelled, default=0) <= _MOST_CANCELLED:
        return None
    return Centring(tuple(bases), [base.values(variables) for base in bases], expanded)
