"""A written model as recorded terms: its likelihood, its priors and what it reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.inputs.expressions import Call, Index, walk
from tercet.models.written.laws import INF, LAWS, RANGES, Law, jeffreys
from tercet.models.written.program import Line, Program, is_simplex, names_in
from tercet.models.written.scope import Axis, Scope
from tercet.models.written.tape import (
    Tape,
    Term,
    Value,
    apply,
    differenced,
    gather,
    leaf,
    log_complement,
    made_by,
    reach,
    size_of,
    total,
    wall,
)

MOST_PARAMETERS = 1000
# What the data say of each group's value, as a Gaussian: its precision, and precision × mean.
PseudoData = Mapping[str, tuple[Value, Value]]


def is_open(bound: Value) -> bool:
    return not isinstance(bound, Term) and bool(np.isinf(bound).all())


def _tighter(pick: Any, first: Value, second: Value) -> Value:
    return second if is_open(first) else first if is_open(second) else pick(first, second)


@dataclass(frozen=True, slots=True)
class Parameter:
    line: Line
    law: Law
    arguments: tuple[Value, ...]
    names: list[str]
    entries: slice  # Of a point.
    value: Value
    bounds: tuple[Value, Value]  # Of its prior.
    limits: tuple[Value, Value]  # The same, less what the data rule out.
    truncated: bool
    guide: tuple[Value, Value] | None  # Where its prior depends on other parameters.
    unbounded: Value  # On its link's scale, as the rest of the model sees it.

    @property
    def proper(self) -> bool:
        return self.law.draw is not None


@dataclass(frozen=True, slots=True)
class Observation:
    line: Line
    law: Law
    y: Array
    arguments: tuple[Value, ...]
    bounds: tuple[Value, Value]
    truncated: bool
    axis: Axis


def from_link(t: Value, lower: Value, upper: Value) -> tuple[Value, Value]:
    """A value inside its bounds, and the log of its slope."""
    if is_open(lower) and is_open(upper):
        return t, 0.0
    if is_open(upper):
        return lower + np.exp(t), t
    if is_open(lower):
        return upper - np.exp(-t), -t
    share = special.expit(t)
    slope = np.log(upper - lower) + np.log(share) + log_complement(share)
    return lower + (upper - lower) * share, slope


def conditional(guide: tuple[Value, Value], pseudo: tuple[Value, Value]) -> tuple[Value, Value]:
    """The mean and SD of a Gaussian prior times Gaussian pseudo-data."""
    (centre, spread), (precision, pull) = guide, pseudo
    sd = spread / np.sqrt(1 + precision * np.square(spread))
    return centre + np.square(sd) * (pull - precision * centre), sd


class Graph:
    """The terms of a program, as functions of a point.

    A point holds the parameters themselves, or if `linked`, their unbounded logs and logits. With
    `pseudo`, group values are further standardised given their hyperparameters. No pseudo-data
    makes that the non-centred form, and precise ones the centred form.
    """

    def __init__(self, program: Program, linked: bool = False, pseudo: PseudoData | None = None):
        self.program, self.linked, self.pseudo = program, linked, pseudo
        self.parameters: dict[str, Parameter] = {}  # Each after those that its prior uses.
        self.size, self.notes = 0, list[str]()
        self.log_prior: Value = 0.0
        self.log_jacobian: Value = 0.0
        self.log_likelihood: Value = 0.0
        self._axes: dict[str, Axis | None] = {}
        self._values: dict[tuple[str, Axis | None], Value] = {}
        self.walled: set[str] = set()  # Parameters that the most extreme observation bounds.
        for name, line in program.named.items():
            if line.law and name not in program.fixed:
                self._add_parameter(line)
        self.observations = [self._observe(k, line) for k, line in enumerate(program.observed)]

    def rows_with(self, column: str) -> Axis:
        """The rows that the model uses of a column."""
        program = self.program
        length = len(program.columns[column])
        used = [
            rows
            for line, rows in zip(program.observed, program.rows, strict=True)
            if column in program.needs(line) and program.length(line) == length
        ]
        present = np.flatnonzero(~program.columns[column].missing)
        return Axis(column, length, np.unique(np.concatenate(used)) if used else present)

    def _groups(self, name: str, index: str) -> Axis:
        """Those of its own column, and of any other that indexes the same name."""
        program = self.program
        if index not in program.columns:
            rows, length = program.rows[0], program.length(program.observed[0])
            return Axis(index, length, rows, np.arange(len(rows)), tuple(map(str, rows + 1)))
        parts = [part for statement in program.statements for part in walk(statement.right)]
        others = [p.index.text for p in parts if isinstance(p, Index) and p.target.text == name]
        levels: list[str] = []
        for other in dict.fromkeys([index, *others]):
            if (column := program.columns.get(other)) and column.labels is not None:
                present = set(column.labels[self.rows_with(other).rows])
                levels += [level for level in column.levels if level in present - set(levels)]
        whole, labels = self.rows_with(index), program.columns[index].labels
        assert labels is not None
        codes = pd.Index(levels).get_indexer(pd.Index(labels[whole.rows]))
        return Axis(index, whole.length, whole.rows, codes, tuple(levels))

    def _categories(self, line: Line) -> Axis:
        """The entries of a vector of probabilities that has no index."""
        columns, count = self.program.columns, len(line.arguments)
        if count == 1 and isinstance(line.arguments[0], Call):
            count = len(line.arguments[0].arguments)
        levels = tuple(map(str, range(1, count + 1)))
        for user, _ in self.program.uses_of(line.name):
            if (
                user.law is LAWS["categorical"]
                and user.name in columns
                and (count < 2 or len(columns[user.name].levels) == count)
            ):
                levels = columns[user.name].levels
            elif user.law is LAWS["multinomial"] and user.name in columns:
                levels = tuple(map(str, range(1, columns[user.name].batches[0] + 1)))
        if len(levels) < 2:
            raise line.statement.error("give a number for each category, as in dirichlet(1, 1, 1).")
        return Axis("", len(levels), np.arange(len(levels)), None, levels)

    def axis_of(self, name: str) -> Axis | None:
        if name not in self._axes:
            line, axis = self.program.named[name], None
            if line.index:
                axis = self._groups(name, line.index)
            elif is_simplex(self.program, line):
                axis = self._categories(line)
            elif not line.law and not any(isinstance(p, Index) for p in walk(line.arguments[0])):
                # Arithmetic on whole vectors, as in a = mu + tau * z, is a vector too.
                used = [n.name for n in names_in(line.nodes)]
                if self.program.varies(*line.nodes) and not set(used) & set(self.program.columns):
                    axes = (self.axis_of(other) for other in used if other in self.program.named)
                    axis = next(filter(None, axes), None)
            self._axes[name] = axis
        return self._axes[name]

    def value_of(self, name: str, axis: Axis | None) -> Value:
        if name in self.program.fixed:
            return np.float64(self.program.fixed[name])
        if name in self.parameters:
            return self.parameters[name].value
        line = self.program.named[name]
        axis = axis if line.index or self.program.varies(*line.nodes) else None
        if (name, axis) not in self._values:
            self._values[name, axis] = Scope(self, line, axis).evaluate(line.arguments[0])
        return self._values[name, axis]

    def _names(self, name: str) -> list[str]:
        axis = self.axis_of(name)
        return [f"{name}[{level}]" for level in axis.levels] if axis else [name]

    def _where(self, axis: Axis | None, wrong: Array) -> str:
        if axis is None or np.size(wrong) != axis.size:
            return ""
        first = int(np.argmax(wrong))
        if axis.levels:
            return f' for "{axis.levels[first]}"'
        column = self.program.columns[axis.column]
        return f" in {column.row_name(int(axis.rows[first]))}" if len(column) > 1 else ""

    def _check(self, scope: Scope, law: Law, values: tuple[Value, ...], size: int) -> Value:
        """Refuse impossible constants. Returns the log of whether the other arguments are valid."""
        valid: Value = 0.0
        nodes = scope.line.arguments
        for (name, kind), value, node in zip(law.arguments.items(), values, nodes, strict=False):
            least, most, words = RANGES[kind]
            if size_of(value) not in (1, size):
                raise scope.line.statement.error(
                    f"this has {size_of(value):,} values where {size:,} are needed.", node
                )
            if isinstance(value, Term):
                sure = made_by(value, special.expit) or (most > 1 and made_by(value, np.exp))
                if kind != "real" and not sure:
                    inside = np.logical_and(value >= least, value <= most)
                    valid = valid + total(apply(wall, inside), size)
                continue
            right = np.isfinite(value) & (value >= least) & (value <= most)
            right &= value > 0 if kind == "scale" else True
            right &= np.abs(value - np.round(value)) < 1e-9 if kind == "trials" else True
            if not right.all():
                raise scope.line.statement.error(
                    f"the {name} of {law.usage} must be {words}, but {node.text} is "
                    f"{np.ravel(value)[np.argmin(right)]:g}{self._where(scope.axis, ~right)}.",
                    node,
                )
        return valid

    def _bounds(self, scope: Scope, law: Law, arguments: Any, given: Any) -> tuple[Any, Value]:
        """The support within `given` and any stated bounds, and the log of its probability."""
        line, (lower, upper) = scope.line, law.support(*arguments)
        stated = [
            scope.number(line.bounds[k]) if k in line.bounds else INF for k in ("lower", "upper")
        ]
        ends = [lower, upper]
        for side, pick in enumerate((np.maximum, np.minimum)):
            ends[side] = _tighter(pick, _tighter(pick, ends[side], stated[side]), given[side])
        ends = [(-INF, INF)[side] if is_open(end) else end for side, end in enumerate(ends)]
        if not reach(ends) and not law.discrete and not np.all(ends[0] < ends[1]):
            raise line.statement.error("its lower end must be below its upper end.")
        same = [
            a is b or (not reach([a, b]) and np.all(a == b))
            for a, b in zip(ends, (lower, upper), strict=True)
        ]
        if all(same) or (cdf := law.cdf) is None:
            return tuple(ends), None

        def log_mass(low: Array, high: Array, *values: Array) -> Array:
            return np.log(cdf(high, *values) - cdf(low, *values))

        mass = differenced(log_mass, *ends, *arguments)
        if not isinstance(mass, Term) and not np.all(mass > -27):
            raise line.statement.error(f"this gives almost no weight to the range of {line.name}.")
        return tuple(ends), mass

    def _jeffreys(self, line: Line) -> tuple[Law, tuple[float, ...]]:
        whole, scaled = (
            [jeffreys(user.law, k) for user, k in self.program.uses_of(line.name, flag) if user.law]
            for flag in (False, True)
        )
        # A power of x keeps its form when x is multiplied by data, as a rate is by an exposure.
        found = scaled if all(one and one[0] is LAWS["jeffreys"] for one in scaled) else whole
        if not found or found[0] is None or any(other != found[0] for other in found):
            raise line.statement.error(
                f"jeffreys() needs {line.name} to be a whole argument of one kind: a mean, an SD, "
                "a rate or a probability. For a slope, use flat() or a proper prior."
            )
        return found[0]

    def _ranges(self, line: Line) -> tuple[list[float], list[float]]:
        """What a parameter's uses allow it to be, and what the data allow."""
        allowed, possible = [-INF, INF], [-INF, INF]
        for user, position in self.program.uses_of(line.name):
            assert user.law
            kind = list(user.law.arguments.values())[position]
            allowed = [max(allowed[0], RANGES[kind][0]), min(allowed[1], RANGES[kind][1])]
            column = self.program.columns.get(user.name)
            if (
                user.law.name == "uniform"
                and column
                and column.numbers is not None
                and not line.index
            ):
                k = next(k for k, other in enumerate(self.program.observed) if other is user)
                y = self.program.responses.get(k, column.numbers[self.program.rows[k]])
                possible[1 - position] = float(y.max() if position else y.min())
                self.walled.add(line.name)
        return allowed, possible

    def _coordinates(self, count: int) -> slice:
        self.size += count
        if self.size > MOST_PARAMETERS:
            raise InputError(
                f"The model has over {MOST_PARAMETERS:,} parameters, which is the limit for a "
                "written model. For many groups, use fit() with a term such as (1 | group)."
            )
        return slice(self.size - count, self.size)

    def _add_simplex(self, line: Line, alpha: Value) -> None:
        names, law = self._names(line.name), LAWS["dirichlet"]
        count = len(names)
        entries = self._coordinates(count - self.linked)
        value: Value = leaf(entries)
        logs = np.log(value)
        if self.linked:  # Log ratios to the last entry.
            ratios = gather(value, np.arange(count) % (count - 1)) * (np.arange(count) < count - 1)
            logs = ratios - np.log(total(np.exp(ratios), count))
            value, self.log_jacobian = np.exp(logs), self.log_jacobian + total(logs, count)
        density = total(law.log_density(value, alpha), count) + special.gammaln(total(alpha, count))
        self.log_prior = self.log_prior + density
        self.parameters[line.name] = Parameter(
            line, law, (alpha,), names, entries, value, (0.0, 1.0), (0.0, 1.0), False, None, logs
        )

    def _add_parameter(self, line: Line) -> None:
        law, names = line.law, self._names(line.name)
        assert law
        scope, count = Scope(self, line, self.axis_of(line.name)), len(names)
        arguments: tuple[Value, ...]
        if law.name == "jeffreys":
            law, arguments = self._jeffreys(line)
        elif law.name == "dirichlet":
            arguments = (scope.vector(line.arguments),)
        else:
            arguments = tuple(map(scope.number, line.arguments))
        self.log_prior = self.log_prior + self._check(scope, law, arguments, count)
        if law.name == "dirichlet":
            return self._add_simplex(line, *arguments)
        allowed, possible = self._ranges(line)
        bounds, log_mass = self._bounds(scope, law, arguments, allowed)
        if log_mass is not None and not line.bounds:
            words = "between 0 and 1" if allowed[1] == 1 else "above zero"
            self.notes.append(f"{line.name} must be {words}, so its prior is cut off there.")
        if law.name == "flat" and not any(map(is_open, bounds)):
            law, arguments = LAWS["uniform"], bounds
        limits = tuple(map(_tighter, (np.maximum, np.minimum), bounds, possible))
        limits = (
            -INF if is_open(limits[0]) else limits[0],
            INF if is_open(limits[1]) else limits[1],
        )
        if not reach(limits) and not np.all(limits[0] < limits[1]):
            raise line.statement.error("the data are impossible at every value that this allows.")
        plain = log_mass is None and line.name not in self.walled
        guide = law.guide(*arguments) if law.guide and plain and reach(arguments) else None
        entries = self._coordinates(count)
        own = value = unbounded = leaf(entries)
        if self.linked:
            if guide and self.pseudo is not None:
                mean, sd = conditional(guide, self.pseudo.get(line.name, (0.0, 0.0)))
                unbounded = mean + sd * unbounded
                self.log_jacobian = self.log_jacobian + total(np.log(sd), count)
            own, slope = from_link(unbounded, *limits)
            value, self.log_jacobian = own, self.log_jacobian + total(slope, count)
            if guide:  # A copy, whose gradient leaves out its own prior.
                unbounded = np.positive(unbounded)
                value = from_link(unbounded, *limits)[0]
        else:
            inside = np.logical_and(own >= bounds[0], own <= bounds[1])
            self.log_prior = self.log_prior + total(apply(wall, inside), count)
        density = law.log_density(own, *arguments) - (0.0 if log_mass is None else log_mass)
        self.log_prior = self.log_prior + total(density, count)
        self.parameters[line.name] = Parameter(
            line, law, arguments, names, entries, value, bounds, limits, log_mass is not None,
            guide, unbounded,
        )  # fmt: skip
        return None

    def categories_of(self, line: Line) -> tuple[Axis | None, tuple[str, ...]]:
        """The axis of a categorical line's probabilities, if they have one, and its labels."""
        name = line.arguments[0].text
        own = self.axis_of(name) if name in self.program.named else None
        return own, own.levels if own else self.program.columns[line.name].levels

    def _probabilities(self, scope: Scope, y: Array) -> tuple[Array, Value, Value]:
        """Counts of categories, their probabilities, and the rest of their log-likelihood."""
        line, axis, nodes = scope.line, scope.axis, scope.line.arguments
        column = self.program.columns.get(line.name)
        if column is None or axis is None:
            raise line.statement.error("write the name of a column here.")
        if line.law is LAWS["multinomial"]:
            if len(axis.rows) < axis.length:
                raise line.statement.error("every category needs a count, but some are missing.")
            if len(nodes) == 2 and self.program.varies(nodes[1]):
                nodes = nodes[1:]  # The total is known from the counts.
            p, batches = scope.vector(nodes), np.split(y, np.cumsum(column.batches)[:-1])
            if set(column.batches) == {size_of(p)}:
                p = gather(p, np.arange(len(y)) % size_of(p))
            whole = total(p, len(y)) / len(batches) if size_of(p) == len(y) else 1.0
            rest = sum(special.gammaln(batch.sum() + 1) for batch in batches)
        else:
            own, levels = self.categories_of(line)
            p = self.value_of(nodes[0].text, own) if own else scope.vector(nodes)
            codes = pd.Index(levels).get_indexer(pd.Index(y))
            if codes.min() < 0 or size_of(p) != len(levels):
                raise line.statement.error(
                    f'"{line.name}" has {len(column.levels)} categories, and there are '
                    f"{size_of(p)} probabilities. Give one for each."
                )
            y, whole, rest = (
                np.bincount(codes, minlength=len(levels)) * 1.0,
                total(p, len(levels)),
                0.0,
            )
        return y, p, rest + apply(wall, np.abs(whole - 1) < 1e-6)

    def _observe(self, position: int, line: Line) -> Observation:
        program, law, left = self.program, line.law, line.statement.left
        assert law
        if law.name in ("flat", "jeffreys", "dirichlet"):
            raise line.statement.error(f'"{line.name}" is data, and {law.name}() is only a prior.')
        first = max(program.used_columns([left]), key=lambda name: len(program.columns[name]))
        axis = Axis(first, program.length(line), program.rows[position])
        scope, y = Scope(self, line, axis), program.responses.get(position)
        if y is None and law.name == "categorical" and line.name in program.columns:
            y = np.asarray(program.columns[line.name].labels)[axis.rows]
        elif y is None:
            if isinstance(y := scope.number(left), Term):
                raise line.statement.error("what stands before ~ here must depend on data alone.")
            if size_of(y) not in (1, axis.size):
                raise line.statement.error(
                    "write one column before ~. For a multinomial, give it a row for each category."
                )
            y = np.broadcast_to(y, axis.size)
        rest: Value = 0.0
        if law.name in ("multinomial", "categorical"):
            y, p, rest = self._probabilities(scope, y)
            arguments: tuple[Value, ...] = (p,)
        else:
            arguments = tuple(map(scope.number, line.arguments))
        rest = rest + self._check(scope, law, arguments, len(y))
        bounds, log_mass = self._bounds(scope, law, arguments, (-INF, INF))
        self._check_support(line, law, y, bounds, axis)
        density = law.log_density(y, *arguments) - (0.0 if log_mass is None else log_mass)
        if reach(bounds):
            density = density + apply(wall, np.logical_and(y >= bounds[0], y <= bounds[1]))
        if not reach([density]) and not program.fixed:
            raise line.statement.error(
                f'"{line.name}" is data, yet this line has no parameter. If it is meant as a '
                "prior, give the parameter a name that no column has."
            )
        self.log_likelihood = self.log_likelihood + total(density, len(y)) + rest
        return Observation(line, law, y, arguments, bounds, log_mass is not None, axis)

    def _check_support(self, line: Line, law: Law, y: Array, bounds: Any, axis: Axis) -> None:
        lower, upper = (
            far if isinstance(b, Term) else b for b, far in zip(bounds, (-INF, INF), strict=True)
        )
        strict = law.name in ("lognormal", "gamma", "inverse_gamma", "weibull", "beta")
        wrong = ~np.isfinite(y) | (y < lower) | (y > upper)
        wrong |= strict & ((y == 0) | ((y == 1) & (law.name == "beta")))
        wrong |= law.discrete & (np.abs(y - np.round(y)) > 1e-9)
        if wrong.any():
            first = int(wrong.argmax())
            low, high = (np.broadcast_to(end, y.shape)[first] for end in (lower, upper))
            span = f"{'strictly ' * strict}between {low:g} and {high:g}"
            if high == INF:
                span = (
                    "that are finite"
                    if low == -INF
                    else f"above {low:g}"
                    if strict
                    else f"from {low:g} up"
                )
            raise line.statement.error(
                f"{line.name} is {y[first]:g}{self._where(axis, wrong)}, which is outside the "
                f"support of {law.name}: {'whole ' * law.discrete}numbers {span}. Correct the "
                "value, or choose another distribution."
            )

    @cached_property
    def reported(self) -> dict[str, tuple[list[str], Value]]:
        """The parameters, then each definition that has one value, or one for each group."""
        found = {}
        for line in self.program.parameters:
            found[line.name] = self.parameters[line.name].names, self.parameters[line.name].value
        for name, line in sorted(self.program.named.items(), key=lambda p: p[1].statement.starts):
            if not line.law and (self.axis_of(name) or not self.program.varies(*line.nodes)):
                value, names = self.value_of(name, self.axis_of(name)), self._names(name)
                if isinstance(value, Term) and value.size == len(names):
                    found[name] = names, value
        return found

    @cached_property
    def names(self) -> list[str]:
        return [name for names, _ in self.reported.values() for name in names]

    @cached_property
    def _reporter(self) -> Tape:
        return Tape(*(value for _, value in self.reported.values()))

    def report(self, points: Array) -> Array:
        """Points × `names`."""
        return np.hstack(self._reporter(points))
