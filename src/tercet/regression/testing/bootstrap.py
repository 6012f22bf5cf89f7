"""Bartlett factors by parametric bootstrap (Rocke 1989; Halekoh and Højsgaard 2014).

The factor is the mean of D over its df, in responses simulated from the fit without the term.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from tercet.arrays import Array
from tercet.progress import announce
from tercet.regression.likelihood.fits import Fits, complement
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.likelihood.problems import row_weights
from tercet.regression.parameters import QUARTER_TURN
from tercet.regression.sparse.charts import Chart
from tercet.regression.sparse.pattern import factorisation_cost
from tercet.regression.testing.normal_stack import NormalStack
from tercet.regression.testing.null_data import NullData
from tercet.regression.testing.row_stack import RowStack

FEWEST, MOST = 200, 1000  # Replicates.
# Estimated nanoseconds: the most for all of a model's terms, and for all its other coefficients;
# and what either may spend on more than the fewest replicates.
FOR_TERMS, FOR_COEFFICIENTS, UNFELT = 2e9, 5e8, 1.5e8
MOST_NORMAL_ROWS = 500
POINTS = 24  # Along a single variance.
STEPS = 15  # Of a typical climb.


def _step_cost(fits: Fits) -> float:
    model, problem = fits.model, fits.problem
    scales, rank = Chart(model.block_of).size + model.layout.size, model.design.rank
    if isinstance(problem, GaussianProblem):
        if model.n > MOST_NORMAL_ROWS:
            return math.inf
        if scales == 1:  # The responses share the points of a line, and then have little to climb.
            return 2 * min(problem.reduction.cost, 5e3) + rank**3 + 1500
        return (scales + 1) * (3 * problem.reduction.cost + rank**3 + 500) * max(scales / 5, 1)
    if model.response.categories and model.response.size.max() > 1:
        return math.inf  # A row of frequencies cannot be simulated.
    if model.predictors > 1 or (model.mixed and not problem.is_sum):
        return math.inf  # Its integral is not among the compiled ones.
    each = model.n * problem.rows.cost
    if model.mixed:
        each = 8 * (each + factorisation_cost(problem.pattern) + 5 * problem.pattern.z.size)
    return each * (2 + model.layout.size) + model.n * rank + 4 * (rank + scales) ** 2


def replicates_for(fits: Fits, of_term: bool) -> int:
    """None where they would take too long."""
    model = fits.model
    tests, most = (
        (len(model.terms), FOR_TERMS) if of_term else (model.design.rank, FOR_COEFFICIENTS)
    )
    each = max(tests, 1) * 2 * STEPS * _step_cost(fits)
    if FEWEST * each > most:
        return 0
    # With no variance to estimate, the control takes out nearly all the error.
    return int(np.clip(UNFELT / each, FEWEST, MOST)) if model.scale_count else FEWEST


def _controlled_mean(values: Array, control: Array) -> float:
    """With the chance that it shares with the `control`, whose expectation is zero, taken out."""
    usable = np.isfinite(values) & np.isfinite(control)
    if usable.sum() < len(values) / 2:
        return math.nan
    values, control = values[usable], control[usable]
    centred = control - control.mean()
    return float(values.mean() - control.mean() * (centred @ values) / (centred @ centred + 1e-12))


def _line(problem: GaussianProblem) -> Array:
    """Points over the whole range of a covariance that has one parameter, and otherwise none."""
    if problem.coordinates.size > 1:
        return np.empty((0, problem.coordinates.size))
    angles = (np.arange(POINTS)[:, None] + 0.5) / POINTS * QUARTER_TURN
    if problem.layout.size:
        return angles
    return np.tan(angles) * math.sqrt(problem.pattern.block[0, 2] / problem.rows)


def _averaged(problem: GaussianProblem, line: Array) -> Estimate:
    """The mean place on the line, weighted by the likelihood, whose peak can leap along it."""
    heights = problem.heights([problem.start_from(x) for x in line])
    place = softmax(np.nan_to_num(heights, nan=-np.inf)) @ np.arange(len(line))
    return problem.start_from(np.interp([place], np.arange(len(line)), line[:, 0]))


def _simulated(fits: Fits, larger: Array, tested: Array, null: Estimate, count: int) -> float:
    """For these orthonormal rows of the model with the `larger` columns. NaN if most fits fail.

    `null` is a point of the whole model. The factor is never under 1.
    """
    announce("Simulating the small-sample correction")
    model, problem = fits.model, fits.problem
    data = NullData(model, problem.pattern, count)
    if isinstance(problem, GaussianProblem):
        kept, line = larger @ complement(tested), _line(problem)
        # By REML, since ML understates the variances of few groups, and with them the factor.
        restricted = replace(problem.restricted(kept), reml=True)
        null = _averaged(restricted, line) if len(line) else restricted.climb(null)
        design = np.vstack([kept.T, tested @ larger.T]) @ model.design.basis
        normal = NormalStack(problem, design, row_weights(model), data.errors(null))
        statistics, control = normal.ratios(len(tested), null, line)
    else:
        response = model.response.recorded(data.responses(null))
        stack = RowStack(problem.restricted(larger), model.family.compiled(response))
        statistics, control = stack.ratios(tested, null.projected(larger))
    return float(np.maximum(_controlled_mean(statistics.clip(0), control) / len(tested), 1.0))


class Factors:
    """Those simulated so far for one design, which its responses can share."""

    def __init__(self, most: float = math.inf) -> None:
        """After the `most` for one hypothesis, a null fit takes the factor of the nearest."""
        self.most = most
        self._known: dict[bytes, dict[tuple[float, ...], float]] = {}

    def of(self, fits: Fits, larger: Array, tested: Array, null: Estimate, count: int) -> float:
        known = self._known.setdefault(((tested @ larger.T).round(6) + 0.0).tobytes(), {})
        parts = null.coefficients, null.factor, null.nuisance
        point = np.concatenate((null.relative, null.extra) if fits.model.gaussian else parts, None)
        if len(known) >= self.most:
            return known[min(known, key=lambda other: np.linalg.norm(point - other))]
        if (key := tuple(point.round(6))) not in known:
            known[key] = _simulated(fits, larger, tested, null, count)
        return known[key]
