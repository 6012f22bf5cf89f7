"""The Laplace approximation to the likelihood of any group terms, with its exact gradient."""

import math
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.dense import dot, lapack_arguments
from tercet.numerics.threads import LONGEST_CALL
from tercet.regression.response.rows import (
    Rows,
    evaluate_rows,
    normaliser,
    row_precision,
)
from tercet.regression.sparse import algebra
from tercet.regression.sparse.pattern import Pattern, factorisation_cost

MOST_STEPS = 100
# Rows of the work arrays: by row of data (after the four that serve as scratch), and by effect.
ETA, SCORE, WEIGHT, VARIANCE = range(4, 8)
MODE, TRIAL, STEP, SPARE = range(4)


class Work(NamedTuple):
    by_row: Array
    by_effect: Array
    products: Array
    values: Array
    inverse: Array
    arguments: Indices


@inner
def _joint(
    rows: Rows,
    pattern: Pattern,
    base: Array,
    factor: Array,
    nuisance: Array,
    u: Array,
    work: Work,
) -> float:
    by_row = work.by_row
    algebra.scale_effects(pattern, factor, u, work.by_effect[SPARE])
    algebra.copy(base, by_row[ETA])
    algebra.add_effects(pattern, work.by_effect[SPARE], by_row[ETA])
    first = np.int64(0)
    value = evaluate_rows(
        rows, first, by_row[ETA], nuisance, by_row[0], by_row[SCORE], by_row[WEIGHT], np.bool_(True)
    )
    return value + algebra.pull_to_prior(pattern, u, work.by_effect[SPARE])


@kernel
def _factorise(pattern: Pattern, factor: Array, work: Work) -> float:
    algebra.cell_products(pattern, work.by_row[WEIGHT], work.products)
    return algebra.factorise_effects(pattern, work.products, factor, work.values, work.arguments)


@kernel
def newton_steps(
    rows: Rows,
    pattern: Pattern,
    base: Array,
    factor: Array,
    transposed: Array,
    nuisance: Array,
    work: Work,
    steps: int,
) -> tuple[float, bool]:
    """Move u towards its mode. Returns the Laplace value, and whether the mode was reached."""
    u, trial, step = work.by_effect[MODE], work.by_effect[TRIAL], work.by_effect[STEP]
    value = _joint(rows, pattern, base, factor, nuisance, u, work)
    for taken in range(steps):
        weights, scores, log_determinant = work.by_row[WEIGHT], work.by_row[SCORE], math.nan
        # An outlier makes a peak of its own, so a Student's first step is a normal model's.
        cold = rows.heavy_tailed and not taken and not dot(u, u)
        if cold:
            for i in range(len(base)):
                weights[i] = row_precision(rows, i, nuisance)
                scores[i] = (rows.y[i] - base[i]) * weights[i]
        for _ in range(2):  # Away from the mode, negative weights can leave no factor.
            log_determinant = _factorise(pattern, factor, work)
            if not math.isnan(log_determinant):
                break
            for i in range(len(base)):
                weights[i] = abs(weights[i])
        algebra.sum_by_effect(pattern, work.by_row[SCORE], work.by_effect[SPARE])
        algebra.scale_effects(pattern, transposed, work.by_effect[SPARE], step)
        algebra.pull_to_prior(pattern, u, step)
        algebra.solve_lower(pattern, work.values, step)
        gain = dot(step, step)
        algebra.solve_upper(pattern, work.values, step)
        # The determinant's error is of first order in the step, so the step must be tiny.
        settled = not gain > 1e-23 * len(base) or dot(step, step) < 1e-22 * len(u)
        if settled and not cold:
            if rows.heavy_tailed:
                # Outliers' negative weights can all but cancel the determinant, and make false
                # peaks. So it is taken from the expected information.
                share = (1 + nuisance[1]) / (1 + 3 * nuisance[1])
                for i in range(len(base)):
                    weights[i] = share * row_precision(rows, i, nuisance)
                log_determinant = _factorise(pattern, factor, work)
            return value - log_determinant + normaliser(rows, nuisance), True
        length, before = 1.0, -math.inf if cold else value
        while True:
            for j in range(len(u)):
                trial[j] = u[j] + length * step[j]
            value = _joint(rows, pattern, base, factor, nuisance, trial, work)
            if value >= before - 1e-9 * (1 + abs(before)):
                break
            length /= 4
            if length < 1e-20:
                return -math.inf, True
        algebra.copy(trial, u)
    return -math.inf, False


@inner
def _determinant_slopes(rows: Rows, nuisance: Array, by_row: Array, out: Array) -> None:
    """Of -Σ variance × weight / 2 in each predictor, by central differences."""
    moved, step = by_row[0], 1e-5
    count = 2 * len(out) // (rows.predictors * (rows.predictors + 1))
    algebra.fill(out, 0.0)
    # A Student's determinant has constant weights.
    for predictor in range(0 if rows.heavy_tailed else rows.predictors):
        own, slopes = moved[predictor * count :], out[predictor * count :]
        for side in (-step, step):
            algebra.copy(by_row[ETA], moved)
            for i in range(count):
                own[i] += side
            scratch = by_row[1], by_row[2], by_row[3]
            evaluate_rows(rows, np.int64(0), moved, nuisance, *scratch, np.bool_(True))
            for first in range(0, len(out), count):
                variances, weights = by_row[VARIANCE][first:], by_row[3][first:]
                for i in range(count):
                    slopes[i] -= variances[i] * weights[i] / (4 * side)


@kernel
def laplace_gradient(
    rows: Rows,
    pattern: Pattern,
    factor: Array,
    transposed: Array,
    nuisance: Array,
    work: Work,
    scores: Array,
    in_factor: Array,
    small: Array,
) -> None:
    """Derivatives in the linear predictor and in Λ, at the mode.

    With S = (LL')⁻¹ and z̃ = Λ'z, the determinant changes by Σ z̃'Sz̃ dw + 2 Σ w z̃'S dz̃. The mode's
    own movement is carried by one adjoint solve.
    """
    by_row, size = work.by_row, len(scores)
    u, adjoint, spare = work.by_effect[MODE], work.by_effect[STEP], work.by_effect[SPARE]
    algebra.copy(work.values, work.inverse)
    algebra.invert_on_pattern(pattern, work.inverse, spare, work.arguments)
    algebra.predictor_variances(
        pattern, work.inverse, transposed, by_row[WEIGHT], small, by_row[VARIANCE], in_factor
    )
    _determinant_slopes(rows, nuisance, by_row, scores)
    algebra.sum_by_effect(pattern, scores, spare)
    algebra.scale_effects(pattern, transposed, spare, adjoint)
    algebra.solve_lower(pattern, work.values, adjoint)
    algebra.solve_upper(pattern, work.values, adjoint)
    algebra.scale_effects(pattern, factor, adjoint, spare)
    algebra.fill(by_row[0], 0.0)
    algebra.add_effects(pattern, spare, by_row[0])
    for i in range(size):
        scores[i] += by_row[SCORE, i] - by_row[WEIGHT, i] * by_row[0, i]
    algebra.add_factor_slopes(pattern, scores, u, in_factor)
    algebra.add_factor_slopes(pattern, by_row[SCORE], adjoint, in_factor)


class Laplace:
    """Integrates the group effects out. Each call starts from the mode that the last one found."""

    def __init__(self, rows: Rows, pattern: Pattern) -> None:
        self.rows, self.pattern = rows, pattern
        entries = len(pattern.row)
        self.work = Work(
            by_row=np.empty((8, len(rows.y))),
            by_effect=np.zeros((4, len(pattern.begin))),
            products=np.empty(pattern.slot.shape),
            values=np.empty(entries),
            inverse=np.empty(entries),
            arguments=lapack_arguments(),
        )
        cost = factorisation_cost(pattern) + 20 * pattern.z.size
        self.steps = int(np.clip(LONGEST_CALL / cost, 2, MOST_STEPS))

    @property
    def mode(self) -> Array:
        return self.work.by_effect[MODE]

    def value(self, base: Array, factor: Array, nuisance: Array) -> float:
        model = self.rows, self.pattern.at(nuisance[1:])
        point = base, factor, np.ascontiguousarray(factor.T), nuisance
        for _ in range(2):  # The last mode can be a hopeless start; zero is the second.
            for _ in range(MOST_STEPS // self.steps):
                value, done = newton_steps(*model, *point, self.work, self.steps)
                if done:
                    break
            if math.isfinite(value):
                return float(value)
            self.mode[:] = 0
        return -math.inf

    def error_bound(self, base: Array, factor: Array, nuisance: Array, narrow: float) -> float:
        """Where every row's SD is `narrow`; else infinite.

        Its leading terms (Shun and McCullagh 1995) add up to at most Σ weight × SD⁴/3, when the
        higher derivatives of a log-likelihood are no larger than its second.
        """
        value, (weights, variances) = self(base, factor, nuisance)[0], self.work.by_row[WEIGHT:]
        if math.isfinite(value) and self.rows.log_concave and variances.max() < narrow**2:
            return float(weights @ variances**2 / 3)
        return math.inf

    def spread(self, factor: Array, axes: Array) -> float:
        """Multiply each by L⁻ᵀ, with the last mode's weights and this Λ. Returns log|L|."""
        log_determinant = _factorise(self.pattern, factor, self.work)
        for axis in axes:
            algebra.solve_upper(self.pattern, self.work.values, axis)
        return float(log_determinant)

    def __call__(self, base: Array, factor: Array, nuisance: Array) -> tuple[float, Array, Array]:
        value = self.value(base, factor, nuisance)
        scores, in_factor = np.zeros_like(base), np.zeros_like(factor)
        if math.isfinite(value):
            point = factor, np.ascontiguousarray(factor.T), nuisance
            small = algebra.room_for_variances(self.pattern)
            laplace_gradient(self.rows, self.pattern, *point, self.work, scores, in_factor, small)
        return value, scores, in_factor
