"""Recorded terms replayed on many points, with their gradients and Jacobians."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.terms import Term, Value, row_sums, size_of, take

_CHUNK = 30_000  # Entries of one array, so that a replay stays in the processor's cache.


def ancestors(values: Iterable[Value]) -> list[Term]:
    """The terms that these need, in the order of their making."""
    found: dict[int, Term] = {}
    pending = list(values)
    while pending:
        term = pending.pop()
        if isinstance(term, Term) and term.serial not in found:
            found[term.serial] = term
            pending.extend(term.inputs)
    return [found[serial] for serial in sorted(found)]


def reach(values: Iterable[Value]) -> set[int]:
    """The coordinates on which these values depend."""
    leaves = (term.function for term in ancestors(values) if not term.inputs)
    return {j for entries in leaves for j in range(entries.start, entries.stop)}


class Tape:
    """Replays the steps that lead to its outputs. The first serves as a `SmoothDensity`."""

    def __init__(self, *outputs: Value) -> None:
        terms = ancestors(outputs)
        self._places = {term.serial: place for place, term in enumerate(terms)}
        self._blank: list[Any] = [None] * len(terms)
        self._steps = [(term, [self._place(value) for value in term.inputs]) for term in terms]
        self._outputs = [self._place(value) for value in outputs]
        self._sizes = [size_of(value) for value in outputs]
        self._chunk = max(1, _CHUNK // max((term.size for term in terms), default=1))
        self._careful = False
        self._moved: dict[tuple[int, ...], dict[int, None]] = {}
        self.cost = sum(2.0 * term.size + 2 for term in terms)
        self.overhead = 1500.0 * len(terms)

    def _place(self, value: Value) -> int:
        if isinstance(value, Term):
            return self._places[value.serial]
        self._blank.append(value)
        return len(self._blank) - 1

    def _replays(self, points: Array, copies: int = 1) -> Iterator[tuple[slice, list[Any]]]:
        chunk = max(1, self._chunk // copies)
        for first in range(0, len(points), chunk):
            rows = slice(first, first + chunk)
            values = self._blank.copy()
            for place, (term, inputs) in enumerate(self._steps):
                if not inputs:
                    values[place] = points[rows, term.function]
                elif term.slopes:
                    values[place] = term.function(*[values[k] for k in inputs])
                else:  # Truths count as 0 and 1.
                    values[place] = term.function(*[values[k] for k in inputs]).astype(float)
            yield rows, values

    def __call__(self, points: Array) -> list[Array]:
        """Each output, as points × entries."""
        results = [np.empty((len(points), size)) for size in self._sizes]
        for rows, values in self._replays(points):
            for result, place in zip(results, self._outputs, strict=True):
                result[rows] = values[place]
        return results

    def value(self, points: Array) -> Array:
        """The first output as a log density: minus infinity wherever it is not finite."""
        values = self(points)[0][:, 0]
        return np.where(np.isfinite(values), values, -np.inf)

    def _adjoints(self, values: list[Any], gradient: Array) -> list[Any]:
        adjoints: list[Any] = [None] * len(values)
        adjoints[self._outputs[0]] = np.ones((len(gradient), 1))
        last = len(self._steps)
        for place in range(last - 1, -1, -1):
            if (adjoint := adjoints[place]) is None:
                continue
            term, inputs = self._steps[place]
            if not inputs:
                gradient[:, term.function] += adjoint
            given = [values[k] for k in inputs]
            for k, slope in zip(inputs, term.slopes, strict=False):
                if k >= last:
                    continue
                part = slope(adjoint, values[place], *given)
                if self._careful:  # As at a dose of zero, where 0 × log 0 stands for 0.
                    part = np.where(np.isfinite(part), part, 0.0)
                if term.size > 1 == values[k].shape[1]:
                    part = row_sums(part) if part.shape[1] > 1 else part * term.size
                adjoints[k] = part if adjoints[k] is None else adjoints[k] + part
        return adjoints

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """`value` and its gradient."""
        results, gradients = np.empty((len(points), 1)), np.zeros(points.shape)
        for rows, values in self._replays(points):
            results[rows] = values[self._outputs[0]]
            self._adjoints(values, gradients[rows])
        finite = np.isfinite(results[:, 0])
        if not np.isfinite(gradients).all():
            if not self._careful and not np.isfinite(gradients[finite]).all():
                self._careful = True
                return self.gradient(points)
            gradients[~np.isfinite(gradients)] = 0.0
        return np.where(finite, results[:, 0], -np.inf), gradients

    def _tangents(self, values: list[Any], coordinates: Indices) -> list[Any]:
        """Each step's slopes, as coordinates × points × entries, or None where it has none."""
        tangents: list[Any] = [None] * len(values)
        for place, (term, inputs) in enumerate(self._steps):
            if not inputs:
                units = coordinates[:, None] == np.arange(term.function.start, term.function.stop)
                tangents[place] = units[:, None].astype(float) if units.any() else None
            given = [values[k] for k in inputs]
            for k, slope in zip(inputs, term.slopes, strict=False):
                if tangents[k] is None:
                    continue
                if term.function in (take, row_sums, np.matmul):  # Linear, but not entry by entry.
                    whole = np.broadcast_to(tangents[k], (len(coordinates), *values[k].shape))
                    part = term.function(whole, *given[1:])
                else:
                    part = slope(tangents[k], values[place], *given)
                if not math.isfinite(part.sum()):
                    part = np.where(np.isfinite(part), part, 0.0)
                tangents[place] = part if tangents[place] is None else tangents[place] + part
        return tangents

    def jacobian(self, points: Array, coordinates: Indices) -> tuple[Array, Array]:
        """The outputs end to end, and their slopes as points × these coordinates × entries."""
        ends = np.cumsum([0, *self._sizes])
        results = np.empty((len(points), ends[-1]))
        slopes = np.zeros((len(coordinates), *results.shape))
        for rows, values in self._replays(points, 1 + len(coordinates) // 2):
            tangents = self._tangents(values, coordinates)
            for place, first, last in zip(self._outputs, ends, ends[1:], strict=False):
                results[rows, first:last] = values[place]
                if tangents[place] is not None:
                    slopes[:, rows, first:last] = tangents[place]
        return results, slopes.transpose(1, 0, 2)

    def entrywise(
        self, leaves: Sequence[Array], wanted: tuple[int, ...] = ()
    ) -> tuple[Array, list[Any]]:
        """The first output and its slopes in the `wanted` leaves, entry by entry.

        Leaf j is `leaves[j]`, and they may have any shapes that broadcast. No step may mix entries.
        """
        values = self._blank.copy()
        for place, (term, inputs) in enumerate(self._steps):
            if not inputs:
                values[place] = leaves[term.function.start]
            else:
                found = term.function(*[values[k] for k in inputs])
                values[place] = found if term.slopes else found.astype(float)
        slopes: dict[int, Any] = dict.fromkeys(wanted, 0.0)
        adjoints: dict[int, Any] = {self._outputs[0]: 1.0}
        for place in reversed(moving := self._moving(wanted)):
            if (adjoint := adjoints.pop(place, None)) is None:
                continue
            term, inputs = self._steps[place]
            if not inputs:
                slopes[term.function.start] = adjoint
            given = [values[k] for k in inputs]
            for k, slope in zip(inputs, term.slopes, strict=False):
                if k in moving:
                    part = slope(adjoint, values[place], *given)
                    adjoints[k] = adjoints[k] + part if k in adjoints else part
        return values[self._outputs[0]], [slopes[leaf] for leaf in wanted]

    def _moving(self, wanted: tuple[int, ...]) -> dict[int, None]:
        """The steps that depend on these leaves, in order."""
        if wanted not in self._moved:
            found: dict[int, None] = {}
            for place, (term, inputs) in enumerate(self._steps):
                if found.keys() & inputs if inputs else term.function.start in wanted:
                    found[place] = None
            self._moved[wanted] = found
        return self._moved[wanted]

    def slope_at(self, term: Term, points: Array) -> tuple[Array, Array]:
        """A term's values, and the first output's gradient with respect to it."""
        values, slopes = np.zeros((2, len(points), term.size))
        if (place := self._places.get(term.serial)) is None:
            return Tape(term)(points)[0], slopes
        for rows, replayed in self._replays(points):
            adjoint = self._adjoints(replayed, np.zeros(points[rows].shape))[place]
            values[rows], slopes[rows] = replayed[place], 0.0 if adjoint is None else adjoint
        return values, slopes
