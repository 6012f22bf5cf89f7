"""R's formula algebra: from an expression tree to terms, offsets, group terms and series."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import TypeAlias

from tercet.errors import InputError
from tercet.language.evaluate import bind
from tercet.language.expressions import (
    COMPARISONS,
    IN_QUOTES,
    MAX_LENGTH,
    NAME_CHARACTER,
    Call,
    Chain,
    Name,
    Node,
    Number,
    Quoted,
    Unary,
    is_call,
    is_chain,
    parse,
    spell,
    walk,
)
from tercet.language.foreign import ADVICE
from tercet.language.smooths import Smooth, basis_of, read_coordinates, read_smooth

MAX_TERMS = 2000
_MAX_PRODUCTS = 100 * MAX_TERMS  # Before repeats are merged; bounds the time to refuse.
_BARS = ("|", "||")

STRUCTURES = ("ar1", "unstructured")  # Each makes a series, as in ar1(time | g).
_FOREIGN_CALL = re.compile(rf"{IN_QUOTES}|(?<!{NAME_CHARACTER})((?ai:{'|'.join(ADVICE)}))\s*\(")

Product: TypeAlias = tuple[Node, ...]  # A term's variables, in order of first mention.


@dataclass(frozen=True, slots=True)
class Terms:
    intercept: bool
    products: tuple[Product, ...]  # By degree, then as written.

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(node for product in self.products for node in product))


@dataclass(frozen=True, slots=True)
class Varying:
    """One group term, after `||` and `/` have been written out."""

    effects: Terms
    grouping: Product


@dataclass(frozen=True, slots=True)
class Series:
    """A term such as ar1(time | g)."""

    structure: str
    time: Node
    grouping: Product


@dataclass(frozen=True, slots=True)
class Formula:
    text: str
    response: Node
    fixed: Terms
    offsets: tuple[Node, ...]
    groups: tuple[Varying, ...]
    series: tuple[Series, ...]
    smooths: tuple[Smooth, ...]  # The straight part of each is among the fixed terms.
    coordinates: tuple[Node, ...]  # Of spatial().
    strata: tuple[Node, ...]  # Each combination of their labels has its own baseline hazard.
    mentions: tuple[Node, ...]  # Every place where a fixed variable is typed.
    nestings: tuple[Chain, ...]  # Each a/b, which may have been meant as a ratio.

    @property
    def predictors(self) -> list[Node]:
        """The variables of the fixed terms, group slopes and offsets."""
        slopes = (node for group in self.groups for node in group.effects.variables)
        return [*dict.fromkeys([*self.fixed.variables, *slopes]), *self.offsets]

    @property
    def groupings(self) -> list[Node]:
        """Of the group terms, the series and the strata."""
        grouped: list[Varying | Series] = [*self.groups, *self.series]
        return [*(node for term in grouped for node in term.grouping), *self.strata]

    @property
    def times(self) -> list[Node]:
        """And any coordinates."""
        return [*(term.time for term in self.series), *self.coordinates]

    @property
    def variables(self) -> list[Node]:
        return [self.response, *self.predictors, *self.times, *self.groupings]


def parse_formula(text: str, columns: Sequence[str], *, reserved: Collection[str] = ()) -> Formula:
    """Expand a formula. `.` stands for the `columns` with no other role and not `reserved`."""
    if isinstance(text, str):
        _check_text(text)
    tree = parse(text, what="formula")
    if not (is_chain(tree, "~") and len(tree.operands) == 2):
        raise InputError(
            f'The formula "{tree.text}" should have one ~, with the response on its left and '
            'the predictors on its right, as in "mass ~ age + sex".'
        )
    response, right = tree.operands
    if isinstance(response, Quoted):
        raise _quotes_error(response)
    if is_chain(right, *_BARS) and not right.bracketed:
        raise InputError(
            f'In "{tree.text}", the | needs brackets around its group term, '
            'as in "mass ~ age + (1 | litter)".'
        )
    expander = _Expander(columns, {*reserved, *_names_with_roles(response, right)})
    total = expander.sum(right)
    bars = [node for node in total.apart if is_chain(node, *_BARS)]
    groups = tuple(group for bar in bars for group in _group_terms(bar))
    groups += tuple(_as_group(node) for node in total.apart if is_call(node, "s"))
    _check_count(len(groups))
    spaces = {read_coordinates(node) for node in total.apart if is_call(node, "spatial")}
    if len(spaces) > 1:
        raise InputError("A model can have one spatial() term. Remove the others.")
    calls = [node for node in total.apart if is_call(node, "offset")]
    offsets = tuple(dict.fromkeys(bind(call, "x")["x"] for call in calls))
    series = tuple(dict.fromkeys(_series(n) for n in total.apart if is_call(n, *STRUCTURES)))
    strata = tuple(
        dict.fromkeys(x for n in total.apart if is_call(n, "strata") for x in _strata(n))
    )
    fixed = expander.ordered(total)
    mentions, nestings = tuple(expander.mentions), tuple(expander.nestings)
    further = _distinct_smooths(expander.smooths, fixed), next(iter(spaces), ()), strata
    return Formula(text, response, fixed, offsets, groups, series, *further, mentions, nestings)


def _as_group(call: Call) -> Varying:
    """mgcv's way to write (1|g)."""
    if len(call.arguments) != 1 or len(call.keywords) > 1:
        raise InputError(f"Write {call.text} as a group term, such as (1|g) or (0 + x|g).")
    return Varying(Terms(True, ()), call.arguments)


def _distinct_smooths(smooths: Sequence[Smooth], fixed: Terms) -> tuple[Smooth, ...]:
    for number, smooth in enumerate(smooths):
        if any(smooth.x == x.x and smooth.by == x.by for x in smooths[:number]):
            raise InputError(f"{smooth.text} repeats another smooth. Keep one of them.")
        plain = {smooth.x, *smooth.product[1:]}
        if smooth.basis != "cc" and plain in map(set, fixed.products):
            line = ":".join(node.text for node in smooth.product)
            raise InputError(f"{smooth.text} already holds the straight line {line}. Remove that.")
    return tuple(smooths)


def _check_text(text: str) -> None:
    """For what would not parse, such as corAR1(form = ~ time | g), and has better advice."""
    if text.lstrip().startswith("~"):
        raise InputError(f"The formula needs a response before the ~, as in: y {text.strip()}")
    for typed in _FOREIGN_CALL.findall(text, 0, MAX_LENGTH):
        if typed and typed not in STRUCTURES:
            raise InputError(f"{typed}() is not supported. {ADVICE[typed.lower()]}")


def _stands_apart(node: Node) -> bool:
    """Whether it can be added to the terms, but not multiplied or removed."""
    return is_chain(node, *_BARS) or is_call(node, "offset", "strata", "spatial", "s", *STRUCTURES)


def _names_with_roles(response: Node, right: Node) -> set[str]:
    parts = [response]
    for node in walk(right):
        if is_chain(node, *_BARS) and node.bracketed:
            parts.append(node.operands[-1])
        elif is_call(node, "offset", "strata", "spatial", "s"):
            parts.append(node)
        elif is_call(node, *STRUCTURES):
            parts += [bar.operands[-1] for bar in node.arguments if is_chain(bar, *_BARS)]
    return {node.name for part in parts for node in walk(part) if isinstance(node, Name)}


def _group_terms(bar: Chain) -> list[Varying]:
    if len(bar.operands) != 2:
        raise InputError(f"({bar.text}) has more than one |. Give each grouping its own brackets.")
    left, right = bar.operands
    slopes = _Expander()
    varying = slopes.sum(left)
    if slopes.smooths:
        raise InputError(f"({bar.text}) cannot hold a smooth. Use ns(x, 3) there.")
    if varying.apart:
        raise InputError(f"({bar.text}) cannot hold an offset, a series or another group term.")
    effects = slopes.ordered(varying)
    if not effects.intercept and not effects.products:
        raise InputError(f"Nothing varies in ({bar.text}). For intercepts write (1|{right.text}).")
    if isinstance(right, Number):
        raise InputError(f"In ({bar.text}), the column of groups goes after the |, as in (1|site).")
    blocks = [effects]
    if bar.operators[0] == "||":
        blocks = [Terms(True, ())] if effects.intercept else []
        blocks += [Terms(False, (product,)) for product in effects.products]
    groupings = _groupings(right)
    _check_count(len(groupings) * len(blocks))
    return [Varying(block, grouping) for grouping in groupings for block in blocks]


def _groupings(node: Node) -> tuple[Product, ...]:
    """What follows a |, where a/b stands for both a and a:b."""
    units = _Expander()
    return units.ordered(_Sum(dict.fromkeys(units.expand(node)))).products


def _strata(call: Call) -> tuple[Node, ...]:
    if call.keywords or not call.arguments or not all(map(_names_something, call.arguments)):
        raise InputError(f"{call.text} should list columns of groups, as in strata(sex, site).")
    return call.arguments


def _series(call: Call) -> Series:
    name = call.function
    bar = call.arguments[0] if len(call.arguments) == 1 and not call.keywords else call
    if not is_chain(bar, *_BARS) or len(bar.operands) != 2:
        raise InputError(
            f"{call.text} needs one time, a | and one grouping, as in {name}(day | mouse)."
        )
    if bar.operators[0] == "||":
        raise InputError(f"{call.text} describes correlations, and so takes | in place of ||.")
    left, right = bar.operands
    if not (_names_something(left) and _names_something(right)):
        raise InputError(
            f"{call.text} needs the column of times before the | and the column of groups after "
            f"it, as in {name}(day | mouse)."
        )
    time = _without_intercept(left)
    if isinstance(time, Quoted):
        raise _quotes_error(time)
    if isinstance(time, Chain) and len(list(filter(_names_something, time.operands))) > 1:
        raise InputError(
            f"{call.text} has several times, and a series has one. Choose one or, for "
            f"arithmetic on columns, write I({time.text})."
        )
    groupings = _groupings(right)
    if len(groupings) > 1:
        finest = ":".join(dict.fromkeys(node.text for nodes in groupings for node in nodes))
        raise InputError(
            f"{call.text} has several groupings, and a series has one. For a series in each "
            f"combination, write {name}({time.text} | {finest}), and add any (1 | group) beside it."
        )
    return Series(name, time, groupings[0])


def _names_something(node: Node) -> bool:
    return any(isinstance(part, Name | Quoted) for part in walk(node))


def _without_intercept(node: Node) -> Node:
    """The time in glmmTMB's time + 0, 0 + time or time - 1."""
    if not is_chain(node, "+", "-"):
        return node
    steps = [("+", node.operands[0]), *node.steps()]
    rest = [(sign, part) for sign, part in steps if part.text not in ("0", "1", "-1")]
    return rest[0][1] if len(rest) == 1 and rest[0][0] == "+" else node


def _quotes_error(node: Quoted) -> InputError:
    return InputError(f"Column names take no quotes: write {spell(node.value)} for {node.text}.")


def _check_count(count: int, limit: int = MAX_TERMS) -> None:
    if count > limit:
        raise InputError(
            f"The formula expands to more than {MAX_TERMS:,} terms, which is the limit. "
            "Use fewer predictors, or only their pairwise interactions, as in (a + b + c)^2."
        )


def _distinct(terms: Iterable[int]) -> list[int]:
    distinct = list(dict.fromkeys(terms))
    _check_count(len(distinct))
    return distinct


def _is_dot(node: Node) -> bool:
    return isinstance(node, Name) and node.text == "."


@dataclass(slots=True)
class _Sum:
    terms: dict[int, None] = field(default_factory=dict)  # An ordered set.
    intercept: bool = True
    apart: list[Node] = field(default_factory=list)  # Offsets, group terms, series and strata.


class _Expander:
    """Multiplies out one side of a formula. A term is an integer with a bit per variable."""

    def __init__(self, columns: Sequence[str] = (), with_roles: Collection[str] = ()) -> None:
        self.columns = columns
        self.with_roles = with_roles
        self.bits: dict[Node, int] = {}
        self.variables: list[Node] = []
        self.mentions: list[Node] = []
        self.nestings: list[Chain] = []
        self.smooths: list[Smooth] = []
        self.has_dot = False
        self.products_formed = 0

    def ordered(self, total: _Sum) -> Terms:
        by_degree = sorted(total.terms, key=int.bit_count)
        return Terms(total.intercept, tuple(map(self._variables_of, by_degree)))

    def sum(self, node: Node) -> _Sum:
        total = _Sum()
        self._add(total, node, node)
        return total

    def expand(self, node: Node) -> list[int]:
        """The terms of a part that is multiplied, nested or removed."""
        if _is_dot(node):
            return self._dot()
        if isinstance(node, Number):
            raise self._number_error(node, node)
        if isinstance(node, Quoted):
            raise _quotes_error(node)
        if _stands_apart(node):
            advice = " For a curve in each group, write f + s(x, by = f)." * is_call(node, "s")
            raise InputError(f"{node.text} can only be added to the formula, with +.{advice}")
        if is_chain(node, "+", "-") or (isinstance(node, Unary) and node.operator != "!"):
            return self._inner_sum(node)
        if is_chain(node, "*", "/", ":", "%in%"):
            return self._multiply(node)
        if is_chain(node, "^"):
            return self._power(node)
        if is_chain(node, "&", *COMPARISONS) and not node.bracketed:
            raise InputError(
                f'Join terms with +, and put each comparison inside I(), as in "I(age > 3)". '
                f'The formula has "{node.text}".'
            )
        self.mentions.append(node)
        return [self._bit(node)]

    def _bit(self, node: Node) -> int:
        if node not in self.bits:
            self.bits[node] = 1 << len(self.variables)
            self.variables.append(node)
        return self.bits[node]

    def _variables_of(self, term: int) -> Product:
        variables = []
        while term:
            lowest = term & -term
            variables.append(self.variables[lowest.bit_length() - 1])
            term ^= lowest
        return tuple(variables)

    def _dot(self) -> list[int]:
        names = [name for name in self.columns if name not in self.with_roles]
        if not names:
            raise InputError('The "." has no columns to stand for here. Name the columns.')
        self._spend(len(names))
        _check_count(len(names))
        self.has_dot = True
        return [self._bit(Name(name, text=spell(name), start=-1)) for name in names]

    def _add(self, total: _Sum, node: Node, within: Node, sign: str = "+") -> None:
        if isinstance(node, Number):
            if node.value not in (0, 1):
                raise self._number_error(node, within)
            total.intercept = (sign, node.value) in (("+", 1), ("-", 0))
        elif sign == "-":
            self._remove(total, node)
        elif isinstance(node, Unary) and node.operator != "!":
            self._add(total, node.operand, within, node.operator)
        elif is_chain(node, "+", "-"):
            for operator, operand in (("+", node.operands[0]), *node.steps()):
                self._add(total, operand, node, operator)
        elif is_call(node, "s") and basis_of(node) != "re":
            self.smooths.append(smooth := read_smooth(node))
            total.terms[sum(map(self._bit, smooth.product))] = None
            _check_count(len(total.terms))
        elif _stands_apart(node):
            total.apart.append(node)
        else:
            total.terms.update(dict.fromkeys(self.expand(node)))
            _check_count(len(total.terms))

    def _remove(self, total: _Sum, node: Node) -> None:
        for term in self.expand(node):
            variables = self._variables_of(term)
            names = {variable.name for variable in variables if isinstance(variable, Name)}
            left_out_of_dot = self.has_dot and not names.isdisjoint(self.with_roles)
            if term in total.terms:
                del total.terms[term]
            elif not left_out_of_dot:
                name = ":".join(variable.text for variable in variables)
                raise InputError(
                    f'"- {name}" removes a term, but {name} is not among the terms before it. '
                    f'To add it, write "+ {name}"; to subtract it from a column x, '
                    f"write I(x - {name})."
                )

    def _inner_sum(self, node: Node) -> list[int]:
        smooths, total = len(self.smooths), self.sum(node)
        if total.apart or len(self.smooths) > smooths:
            raise InputError(f"Move the offset, smooth, series or group term out of ({node.text}).")
        if not total.intercept or not total.terms:
            raise InputError(
                f"({node.text}) cannot be part of an interaction or power. For arithmetic, "
                f'write I({node.text}); to remove the intercept, end the formula with "- 1".'
            )
        return list(total.terms)

    def _multiply(self, node: Chain) -> list[int]:
        if "%%" in node.operators:
            raise InputError(f"Arithmetic goes inside I(): write I({node.text}).")
        for operand in node.operands:
            if isinstance(operand, Number):
                raise self._number_error(operand, node)
        if node.operators == ("/",):
            self.nestings.append(node)
        terms = self.expand(node.operands[0])
        for operator, operand in node.steps():
            right = self.expand(operand)
            left_variables, right_variables = reduce(or_, terms), reduce(or_, right)
            repeated = left_variables & right_variables
            # (a + b)*(a + c) and x*. are ways to list interactions; x*x is an attempt at a square.
            if repeated and 1 in (len(terms), len(right)) and not self.has_dot:
                name = self._variables_of(repeated)[0].text
                raise InputError(
                    f"{node.text} multiplies {name} by itself, which a formula does not do. "
                    f"For its square write {name}^2 or I({name}^2); otherwise name it once."
                )
            if operator == ":":
                terms = self._cross(terms, right)
            elif operator == "*":
                terms = _distinct(terms + right + self._cross(terms, right))
            elif operator == "/":
                terms = _distinct(terms + self._cross([left_variables], right))
            else:
                terms = self._cross(terms, [right_variables])
        return terms

    def _power(self, node: Chain) -> list[int]:
        base, exponent = node.operands
        if not (_is_dot(base) or (isinstance(base, Chain | Unary) and not is_chain(base, "^"))):
            # R would fit a line for x^2; nobody who types it means that.
            self.mentions.append(node)
            return [self._bit(node)]
        arithmetic = InputError(f"For arithmetic, write I({node.text}) in place of {node.text}.")
        if not (isinstance(exponent, Number) and exponent.value.is_integer() and exponent.value):
            raise arithmetic
        try:
            terms = factors = self.expand(base)
        except InputError:
            if any(isinstance(part, Number) for part in walk(base)) or is_chain(base, "-"):
                raise arithmetic from None
            raise
        if len(factors) == 1 or is_chain(base, "/"):
            raise arithmetic
        for _ in range(int(min(exponent.value, len(factors))) - 1):
            terms = self._cross(factors, terms)
        return terms

    def _cross(self, left: list[int], right: list[int]) -> list[int]:
        self._spend(len(left) * len(right))
        return _distinct(a | b for a in left for b in right)

    def _spend(self, products: int) -> None:
        self.products_formed += products
        _check_count(self.products_formed, _MAX_PRODUCTS)

    def _number_error(self, number: Number, within: Node) -> InputError:
        if number.text in self.columns:
            return InputError(f"Put the column name {number.text} in backticks: `{number.text}`.")
        example = "x + 2" if within is number else within.text
        return InputError(
            f"The number {number.text} is not a term. Arithmetic goes inside I(), as in "
            f'I({example}); on their own, only "+ 1", "- 1" and "0 +" set the intercept.'
        )
