"""Likelihood ratios of many responses of another family, with any groups by Laplace's method."""

import math
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.batch_newton import climb_by_slopes, guiding_inverse
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.threads import pieces, run_all
from tercet.regression.integrals.laplace import (
    MODE,
    MOST_STEPS,
    Laplace,
    Work,
    laplace_gradient,
    newton_steps,
)
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.response.rows import Compiled, Rows, one_of_stack, stacked, whole_rows
from tercet.regression.sparse import algebra
from tercet.regression.sparse.dependence import fill_table
from tercet.regression.sparse.pattern import Pattern


class Points(NamedTuple):
    """Each has a row for each point. The last three are written."""

    responses: Indices
    bases: Array
    nuisances: Array
    factors: Array
    transposed: Array
    modes: Array
    scores: Array
    in_factors: Array
    values: Array


@kernel
def _each_ungrouped(stack: Rows, at: Points, work: Array) -> None:
    for m in range(len(at.values)):
        rows = one_of_stack(stack, at.responses[m])
        at.values[m] = whole_rows(
            rows, at.bases[m], at.nuisances[m], work[0], at.scores[m], work[1]
        )


@inner
def _laplace(rows: Rows, pattern: Pattern, at: Points, m: int, work: Work) -> float:
    algebra.copy(at.modes[m], work.by_effect[MODE])
    point = at.bases[m], at.factors[m], at.transposed[m], at.nuisances[m]
    value = newton_steps(rows, pattern, *point, work, np.int64(MOST_STEPS))[0]
    if math.isfinite(value):
        algebra.copy(work.by_effect[MODE], at.modes[m])
    return value


@kernel
def _each_grouped(
    stack: Rows, pattern: Pattern, at: Points, work: Work, small: Array, sloped: bool
) -> None:
    for m in range(len(at.values)):
        rows = one_of_stack(stack, at.responses[m])
        fill_table(pattern.prior.dependence, at.nuisances[m][1:])
        at.values[m] = _laplace(rows, pattern, at, m, work)
        if sloped and math.isfinite(at.values[m]):
            point = at.factors[m], at.transposed[m], at.nuisances[m]
            laplace_gradient(rows, pattern, *point, work, at.scores[m], at.in_factors[m], small)


class RowStack:
    """Fit 2r is of response r under the hypothesis, and fit 2r + 1 without it."""

    def __init__(self, problem: GeneralisedProblem, responses: Compiled) -> None:
        self.problem, self.rows = problem, stacked(problem.rows, responses)
        self.count = len(responses.y) // len(problem.offset)
        self.coordinates = problem.coordinates(layout=problem.layout.unbounded())
        self.modes = np.zeros((2 * self.count, len(problem.pattern.begin)))

    def _run(self, at: Points, sloped: bool) -> None:
        problem, pattern = self.problem, self.problem.pattern
        if not len(problem.block_of):
            return _each_ungrouped(self.rows, at, np.empty((2, len(problem.offset))))
        own = pattern.prior._replace(dependence=pattern.prior.dependence.for_one_thread())
        work, small = Laplace(problem.rows, pattern).work, algebra.room_for_variances(pattern)
        return _each_grouped(self.rows, pattern._replace(prior=own), at, work, small, sloped)

    def _at(self, which: Indices, x: Array, sloped: bool = False) -> Points:
        problem, coordinates = self.problem, self.coordinates
        bases = problem.unit * x[:, coordinates.scales :] @ problem.design + problem.offset
        factors = problem.unit * coordinates.factors(x)
        given = which // 2, bases, coordinates.nuisance(x), factors, factors.mT.copy()
        written = np.zeros_like(bases), np.zeros_like(factors), np.empty(len(x))
        at = Points(*given, self.modes[which], *written)
        cost = len(problem.offset) * problem.rows.cost * (100 if factors.size else 1)
        parts = (Points(*(each[part] for each in at)) for part in pieces(len(x), cost))
        run_all(lambda part: self._run(part, sloped), parts, len(x) * cost)
        self.modes[which] = at.modes
        return at

    def _sloped(self, which: Indices, x: Array) -> tuple[Array, Array]:
        problem, chart, scales = self.problem, self.coordinates.chart, self.coordinates.scales
        at, gradients = self._at(which, x, sloped=True), np.empty_like(x)
        gradients[:, : chart.size] = problem.unit * at.in_factors[:, chart.rows, chart.columns]
        gradients[:, scales:] = problem.unit * at.scores @ problem.design.T
        for j in range(chart.size, scales):
            moved = x + 1e-5 * np.eye(x.shape[1])[j]
            gradients[:, j] = (self._at(which, moved).values - at.values) / 1e-5
        return np.where(np.isfinite(gradients).all(axis=1), at.values, -np.inf), gradients

    def _excess_scores(self, truth: Array, directions: Array) -> Array:
        """Squared scores less information, whose expectation is zero along any direction."""
        which, step, total = 2 * np.arange(self.count), 0.01, np.zeros(self.count)
        here = self._at(which, points := np.tile(truth, (self.count, 1))).values
        for direction in step * directions:
            up, down = (self._at(which, points + move).values for move in (direction, -direction))
            total += ((up - down) / 2) ** 2 + up + down - 2 * here
        return total / step**2

    def ratios(self, tested: Array, null: Estimate) -> tuple[Array, Array]:
        """Each D, and a control that rises with it. `tested` are rows for the coefficients."""
        coordinates = self.coordinates
        truth = coordinates.of(null)
        start = self.problem.loosened(coordinates, truth)
        inverse, held = (
            guiding_inverse(self._sloped, start, coordinates.scales),
            np.pad(tested, [(0, 0), (coordinates.scales, 0)]),
        )
        efficient = np.linalg.solve(np.linalg.cholesky(held @ inverse @ held.T), held @ inverse)
        control = self._excess_scores(truth, efficient)
        # A climb never leaves the span of its first inverse.
        inverses = np.tile([inverse - efficient.T @ efficient, inverse], (self.count, 1, 1))
        heights = climb_by_slopes(self._sloped, np.tile(start, (len(inverses), 1)), inverses, 1e-4)
        return 2 * (heights[1::2] - heights[::2]), control
