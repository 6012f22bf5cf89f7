"""Evaluate a formula's variables on chosen rows, remembering what new rows will need."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.design.arguments import (
    CURVES,
    FACTOR_FUNCTIONS,
    SIGNATURES,
    SUMMARIES,
    Columns,
    Use,
    arguments_of,
    elements,
    listed_levels,
    names_in,
    poly_degree,
    setting,
    spline_df,
    written_level,
)
from tercet.design.levels import combine, level_name, reorder, to_labels, without_unused
from tercet.design.monomials import unwrap_factor
from tercet.design.splines import regression_knots, regression_spline
from tercet.design.terms import Covariate, Factor, Variable
from tercet.errors import InputError
from tercet.inputs.columns.columns import Labels, Numbers
from tercet.inputs.columns.numerals import as_levels
from tercet.inputs.columns.table import Table
from tercet.language.evaluate import FUNCTIONS, Evaluator, Value, bind, unknown_function
from tercet.language.expressions import Call, Chain, Name, Node, children, is_call, is_chain
from tercet.language.formula import STRUCTURES
from tercet.language.smooths import LINES
from tercet.messages import listing
from tercet.numerics.memory import memory_shortfall
from tercet.numerics.rounding import difference, settled


class Variables(Evaluator):
    """Expressions of a table's columns, on rows where none is missing.

    `learnt` holds what calls such as scale(x) took from the fitted rows. It is filled when
    fitting and passed back in for new rows.
    """

    def __init__(
        self, table: Table, columns: Columns, rows: Indices, learnt: dict[Node, Any] | None = None
    ) -> None:
        self.table = table
        self.columns = columns
        self.names = {name for name, _ in columns}
        self.rows = rows
        self.fitting = learnt is None
        self.learnt = {} if learnt is None else learnt
        self._selection = slice(None) if len(rows) == table.n_rows else rows
        self._evaluated: dict[Node, Variable] = {}

    def variable(self, node: Node) -> Variable:
        if (variable := self._evaluated.get(node)) is None:
            variable = self._evaluated[node] = self._variable(node)
        return variable

    def response(self, node: Node) -> Variable:
        if is_call(node, *CURVES):
            raise self.unknown(node)
        return self.cbind(node) if is_call(node, "cbind") else self.variable(node)

    def cbind(self, node: Node) -> Covariate:
        parts = children(node)
        if len(parts) != 2:
            raise InputError(f"{node.text} should have two parts: cbind(successes, failures).")
        values = np.stack([self.per_row(part) for part in parts])
        return Covariate(node.text, values, tuple(map(self.name_of, parts)))

    def grouping(self, *nodes: Node) -> Factor:
        """The combinations of their labels that occur."""
        return combine([_factor_of(self.name_of(node), self._labels(node)) for node in nodes])

    def name_of(self, node: Node) -> str:
        """A call that orders a column's levels takes its name, unless the column is used too."""
        if is_call(node, *LINES):
            return self.name_of(node.arguments[0])
        column = unwrap_factor(node) if _sets_order(node) else None
        if isinstance(column, Name) and (column.name, False) not in self.columns:
            node = column
        if not isinstance(node, Name):
            return node.text
        return "`Intercept`" if node.name == "Intercept" else node.name

    def per_row(self, node: Node) -> Array:
        """A number for each row, even from a constant."""
        return np.full(len(self.rows), self.number(node))

    def _variable(self, node: Node) -> Variable:
        name = self.name_of(node)
        if is_call(node, *LINES):
            line = self._line(node)[np.newaxis]
            is_cyclic = node.function != LINES[0]
            return Covariate(name, line[:0], ()) if is_cyclic else Covariate(name, line, (name,))
        if is_call(node, *CURVES):
            values = self._poly(node) if node.function == "poly" else self._spline(node)
            names = tuple(f"{name}[{power + 1}]" for power in range(len(values)))
            return Covariate(name, values, names if len(names) > 1 else (name,))
        value = self._varying(node)
        if isinstance(value, Labels) or value.dtype == np.bool_:
            return _factor_of(name, to_labels(value))
        return Covariate(name, value[np.newaxis], (name,))

    def _varying(self, node: Node) -> Value:
        value = self.evaluate(node)
        if not isinstance(value, Labels) and np.ndim(value) == 0:
            raise InputError(f"{node.text} is the same in every row. Name a column in its place.")
        return value

    def _column(self, use: Use) -> Array | Labels:
        column = self.columns[use]
        if isinstance(column, Numbers):
            return settled(column.values[self._selection])
        return Labels(column.codes[self._selection], column.levels)

    def _labels(self, node: Node) -> Labels:
        if isinstance(node, Name) and (node.name, True) in self.columns:
            return to_labels(self._column((node.name, True)))
        return to_labels(self._varying(node))

    def name(self, node: Name) -> Value:
        use = (node.name, False)
        return self._column(use) if use in self.columns else super().name(node)

    def call(self, node: Call) -> Value:
        if node.function in FACTOR_FUNCTIONS:
            return self._factor(node)
        if node.function == "scale":
            return self._scale(node)
        if node.function in SUMMARIES:
            if node not in self.learnt:
                values = self.per_row(bind(node, "x")["x"])
                self.learnt[node] = self.apply(node, SUMMARIES[node.function], values)
            return self.learnt[node]
        return super().call(node)

    def _factor(self, node: Call) -> Labels:
        arguments = arguments_of(node)
        labels = self._labels(arguments["x"])
        if not self.fitting:
            return labels  # New rows take the fitted order when they are coded.
        labels = without_unused(labels)
        if "levels" in arguments:
            listed = as_levels(listed_levels(arguments["levels"]), labels.levels)
            if left_out := [level for level in labels.levels if level not in listed]:
                raise InputError(
                    f"{node.text} leaves out {listing(left_out)}. List every level, "
                    "or remove those rows from the table."
                )
            labels = reorder(labels, listed)
        if "ref" in arguments:
            reference = as_levels([written_level(arguments["ref"])], labels.levels)
            _check_levels(reference, labels, arguments["x"])
            labels = reorder(labels, [*reference, *labels.levels])
        return labels

    def _scale(self, node: Call) -> Array:
        arguments = arguments_of(node)
        x = self.per_row(arguments["x"])
        if node not in self.learnt:
            centre = setting(arguments.get("center"), default=True)
            spread = setting(arguments.get("scale"), default=True)
            if isinstance(centre, bool):
                centre = float(self.apply(node, np.mean, x)) if centre else 0.0
            if spread is True:
                if x.min() == x.max():
                    raise InputError(
                        f"{node.text} is undefined: {arguments['x'].text} is {x[0]:g} in every "
                        "row used. Remove it from the formula."
                    )
                # As in R, the root mean square about the centre, with n - 1.
                squares = self.apply(node, lambda x: np.square(x - centre).sum(), x)
                spread = float(np.sqrt(squares / (len(x) - 1)))
            self.learnt[node] = centre, 1.0 if spread is False else spread
        centre, spread = self.learnt[node]
        return self.apply(node, lambda x: (x - centre) / spread, x)

    def _line(self, node: Call) -> Array:
        x = self.per_row(node.arguments[0])
        return x - self.learnt.setdefault(node, x.mean())

    def _spline(self, node: Call) -> Array:
        of, df, natural = arguments_of(node)["x"], spline_df(node), node.function == "ns"
        x = self.per_row(of)
        if shortfall := memory_shortfall(3 * df * x.nbytes, len(x)):
            raise InputError(f"{node.text} has {df} columns, but {shortfall}. Lower its df.")
        if node not in self.learnt:
            self.learnt[node] = regression_knots(x, df, natural)
        if self.learnt[node] is None:
            raise InputError(
                f"{node.text} needs more different values of {of.text}, or fewer ties, to place "
                f"its knots. Lower its df, or use s({of.text})."
            )
        return regression_spline(x, self.learnt[node], natural)

    def _poly(self, node: Call) -> Array:
        arguments = arguments_of(node)
        degree = poly_degree(arguments)
        x = self.per_row(arguments["x"])
        if shortfall := memory_shortfall(2 * degree * x.nbytes, len(x)):
            raise InputError(
                f"{node.text} has {degree} columns, but {shortfall}. Lower the degree."
            )
        if setting(arguments.get("raw"), default=False):
            return self.apply(node, lambda x: x ** np.arange(1.0, degree + 1)[:, np.newaxis], x)
        if node not in self.learnt:
            if (distinct := len(np.unique(x))) <= degree:
                raise InputError(
                    f"{node.text} needs at least {degree + 1} different values of "
                    f"{arguments['x'].text}, but there are {distinct}. Lower the degree."
                )
            self.learnt[node] = self.apply(node, lambda x: _recurrence(x, degree), x)
        return self.apply(node, lambda x: _orthogonal_polynomials(x, self.learnt[node]), x)

    def chain(self, node: Chain) -> Value:
        if node.operators != ("%in%",):
            return super().chain(node)
        subject, choices = node.operands
        value = self._varying(subject)
        if isinstance(value, Labels):
            return self._has_level(value, subject, listed_levels(choices))
        numbers = [Evaluator().number(choice) for choice in elements(choices)]
        return np.isin(value, numbers)

    def arithmetic(self, node: Node, operator: str, left: Array, right: Array) -> Array:
        if operator in ("+", "-"):
            return self.apply(node, difference, left, right if operator == "-" else -right)
        found = super().arithmetic(node, operator, left, right)
        return found if operator == "^" else settled(found)

    def compare(self, operator: str, left: tuple[Value, Node], right: tuple[Value, Node]) -> Mask:
        if operator in ("==", "!="):
            for (value, subject), other in ((left, right), (right, left)):
                if isinstance(value, Labels):
                    same = self._equals(value, subject, *other)
                    return same if operator == "==" else ~same
        return super().compare(operator, left, right)

    def _equals(self, labels: Labels, subject: Node, other: Value, other_node: Node) -> Mask:
        if isinstance(other, Labels) or np.ndim(other):
            other = to_labels(other)
            return np.array(labels.levels)[labels.codes] == np.array(other.levels)[other.codes]
        if isinstance(other, np.bool_):
            return self.as_truth(labels, subject) == self.as_truth(other, other_node)
        return self._has_level(labels, subject, [level_name(other)])

    def _has_level(self, labels: Labels, subject: Node, levels: list[str]) -> Mask:
        levels = as_levels(levels, labels.levels)
        if self.fitting:
            _check_levels(levels, labels, subject)
        return np.isin(labels.levels, levels)[labels.codes]

    def as_truth(self, value: Value, node: Node) -> Mask:
        if not isinstance(value, Labels):
            return super().as_truth(value, node)
        levels = [level.upper() for level in value.levels]
        if not set(levels) <= {"FALSE", "TRUE"}:
            raise InputError(
                f"{node.text} holds labels, not TRUE and FALSE. "
                f'Compare it with one, as in {node.text} == "{value.levels[0]}".'
            )
        return np.isin(levels, "TRUE")[value.codes]

    def as_number(self, value: Value, node: Node) -> Array:
        if not isinstance(value, Labels):
            return super().as_number(value, node)
        if {level.upper() for level in value.levels} <= {"FALSE", "TRUE"}:
            return self.as_truth(value, node).astype(np.float64)
        raise InputError(
            f"{node.text} holds labels ({listing(value.levels, limit=4)}) where numbers are "
            f'needed. Use it as it is, or pick one label: I({node.text} == "{value.levels[0]}").'
        )

    def not_finite(self, node: Node, result: Array, inputs: Sequence[Array]) -> None:
        if np.shape(result)[-1:] != self.rows.shape:
            return super().not_finite(node, result, inputs)
        bad = np.flatnonzero(~np.isfinite(np.atleast_2d(result)).all(axis=0))
        row = int(self.rows[bad[0]])
        names = dict.fromkeys(name.name for name, _ in names_in(node))
        cells = [
            f"{name} is {column.values[row]:g}"
            for name in names
            if isinstance(column := self.columns.get((name, False)), Numbers)
        ]
        where = f", where {' and '.join(cells)}" if cells else ""
        others = f" ({len(bad):,} rows in all)" if len(bad) > 1 else ""
        raise InputError(
            f"{node.text} is not a finite number in {self.table.row_name(row)}{where}{others}. "
            f"{_remedy(node, inputs)} If the value is a mistake, correct it or empty the cell."
        )

    def unknown(self, node: Node) -> InputError:
        if not isinstance(node, Call):
            return InputError(
                f"Cannot work out {node.text}. Inside a function, and before the ~, "
                "only arithmetic and comparisons of whole columns are understood."
            )
        places = {
            **dict.fromkeys(CURVES, "as a term after the ~, not inside other arithmetic"),
            "cbind": "as the whole response",
            "Surv": "as the whole response, in survival or fit",
            "c": "to list levels; for a factor write factor() or C()",
        }
        places |= dict.fromkeys(
            ("offset", "strata", "s", "spatial", *STRUCTURES), "as a term of its own after the ~"
        )
        if node.function in places:
            return InputError(f"{node.text} can only be used {places[node.function]}.")
        known = {
            *FUNCTIONS,
            *SIGNATURES,
            *SUMMARIES,
            *STRUCTURES,
            "cbind",
            "offset",
            "Surv",
            "strata",
            "s",
            "spatial",
        }
        return unknown_function(node, known)


def _factor_of(name: str, labels: Labels) -> Factor:
    used = without_unused(labels)
    return Factor(name, used.codes, used.levels)


def _remedy(node: Node, inputs: Sequence[Array]) -> str:
    function = node.function if isinstance(node, Call) else ""
    if function in ("log", "log2", "log10") and np.min(inputs[0]) == 0:
        shifted = f"{function}({children(node)[0].text} + 1)"
        return f'Zero has no logarithm: try {shifted}, or family="negbin" for a response of counts.'
    if function.startswith("log") and function != "logit":
        return "Only positive numbers have a logarithm: try the column untransformed."
    if function in ("logit", "qlogis"):
        return 'It needs values strictly between 0 and 1: for counts try family="binomial".'
    if is_chain(node, "*", "/", "%%") and np.any(inputs[-1] == 0):
        return "It divides by zero."
    return "The value is outside the range that it can take: try another transformation."


def _sets_order(node: Node) -> bool:
    if not is_call(node, *FACTOR_FUNCTIONS):
        return False
    arguments = arguments_of(node)
    return len(arguments) > 1 or _sets_order(arguments["x"])


def _check_levels(wanted: list[str], labels: Labels, subject: Node) -> None:
    if absent := [level for level in wanted if level not in labels.levels]:
        raise InputError(
            f'{subject.text} has no level "{absent[0]}" in the rows used. '
            f"Its levels are {listing(labels.levels)}."
        )


def _recurrence(x: Array, degree: int) -> Array:
    """Rows a and b of b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1], where p[0] = 1/b[0]."""
    a, b = coefficients = np.zeros((2, degree + 1))
    b[0] = np.sqrt(len(x))
    previous, current = np.zeros_like(x), np.full_like(x, 1 / b[0])
    for k in range(degree):
        a[k] = np.sum(x * current**2)
        following = (x - a[k]) * current - b[k] * previous
        b[k + 1] = np.sqrt(np.sum(following**2))
        previous, current = current, following / b[k + 1]
    return coefficients


def _orthogonal_polynomials(x: Array, coefficients: Array) -> Array:
    """Degrees × rows, from degree 1. Orthonormal over the fitted rows, and signed as R's are."""
    a, b = coefficients
    polynomials = [np.zeros_like(x), np.full_like(x, 1 / b[0])]
    for k in range(len(a) - 1):
        polynomials.append(((x - a[k]) * polynomials[-1] - b[k] * polynomials[-2]) / b[k + 1])
    return np.array(polynomials[2:])
