"""Means of the whole response, with any extra zeros or other parts, and their ratios.

Each is the link of the mean over the cells that it averages, which is not linear in the parameters.
Its profile is traced by maximising the log-likelihood less a penalty on its distance from a target.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.inference.optimise import maximise, noise_of
from tercet.inference.profile import crossing
from tercet.inference.references import Reference, chi_square_drop
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.likelihood.problem import Estimate, Points, Surface
from tercet.regression.model.model import Model
from tercet.regression.parameters import Contrast
from tercet.regression.post.estimands import Estimands, Printing, Weighted
from tercet.regression.post.levels import check_rows
from tercet.regression.post.reference_grid import Cell, ReferenceGrid
from tercet.regression.testing.ratio_tests import RatioTests
from tercet.results.rows import ConfidenceRow, SupportRow, TestRow, judged

CLOSE, FARTHEST = 1e-5, 30.0  # On the log scale.
STIFFNESS = 10.0  # Of the penalty, against the profile's own curvature. It affects only speed.


class _Mean(NamedTuple):
    """A row for each cell that is averaged."""

    rows: Array  # For the coefficients, and any bends.
    sides: list[Array]  # Each side predictor's basis.
    offset: float

    def at(self, model: Model, eta: Array, nuisances: Array) -> Array:
        """From draws × cells, without the offset."""
        laws = model.laws(eta + self.offset, nuisances, np.ones(len(self.rows)), self.sides)
        return model.family.link.forward(laws.mean.mean(axis=-1).clip(1e-300))

    def slopes(self, model: Model, point: Estimate) -> Contrast:
        """By central differences. The dispersion's is in the engines' coordinate for it."""
        cells, nuisance = len(self.rows), point.nuisance
        sizes = np.full(cells + len(nuisance), 1e-5)
        sizes[cells] *= nuisance[0] if model.scattered else 1.0
        moved = np.append(self.rows @ point.coefficients, nuisance) + np.diag(sizes) * [
            [[1]],
            [[-1]],
        ]
        up, down = (self.at(model, *np.hsplit(each, [cells])) for each in moved)
        in_eta, in_nuisance = np.split((up - down) / 2e-5, [cells])
        # Where no zeros are extra, their coefficient is infinite and has no bearing.
        return Contrast(in_eta @ self.rows, np.where(np.abs(in_nuisance) < 1e-6, 0, in_nuisance))


def _mean(model: Model, grid: ReferenceGrid, others: Sequence[ReferenceGrid], cell: Cell) -> _Mean:
    """`others` are the grids of the side predictors."""
    factors = {name: each for other in (*others, grid) for name, each in other.factors.items()}
    free = [name for name in factors if name not in cell.levels and name not in grid.nestings]
    check_rows(math.prod(len(factors[name].levels) for name in free))
    cells = [
        Cell({**cell.levels, **dict(zip(free, chosen, strict=True))}, cell.values)
        for chosen in product(*(range(len(factors[name].levels)) for name in free))
    ]
    matrix, sides = np.transpose(list(map(grid.row, cells))), []
    known = model.can_estimate(matrix)
    for side, other in zip(model.sides, others, strict=True):
        own = np.transpose([other.row(grid.cell_in(other, each)) for each in cells])
        known &= side.design.can_estimate(own)
        sides.append((side.design.to_basis @ side.columns).T @ own)
    return _Mean(model.in_basis(matrix).T, sides, grid.offset(cell) if known.all() else math.nan)


class _OnProfile(NamedTuple):
    value: float
    fall: float  # Of the log-likelihood.
    slope: float  # Of that fall.


@dataclass
class _Pulled:
    """A log-likelihood − k (f − target)² / 2, where f is known by its value and tangent.

    Its peak is on the profile of f. A multiple of f alone would leave no peak where that flattens.
    """

    surface: Surface
    function: Callable[[Estimate], tuple[float, Contrast]]
    k: float
    target: float
    patience: int = 12

    @property
    def noise(self) -> float:
        return noise_of(self.surface.objective)

    def _gap(self, x: Array) -> tuple[float, Array]:
        value, tangent = self.function(self.surface.coordinates.estimate(x))
        return self.target - value, self.surface.coordinates.direction(tangent)[0]

    def __call__(self, x: Array) -> tuple[float, Array]:
        (value, gradient), (gap, direction) = self.surface.objective(x), self._gap(x)
        return value - self.k * gap**2 / 2, gradient + self.k * gap * direction

    def curvature(self, x: Array) -> Array:
        direction = self._gap(x)[1]
        return self.surface.objective.curvature(x) + self.k * np.outer(direction, direction)

    def loosen(self, x: Array) -> Array:
        return self.surface.objective.loosen(x)

    def fresh(self) -> "_Pulled":
        return self

    def peak(self) -> _OnProfile:
        best = self.surface.best
        found = maximise(self, self.loosen(best.x.copy()), tolerance=1e-10)
        gap = self._gap(found.x)[0]
        fall = best.value - found.value - self.k * gap**2 / 2
        return _OnProfile(self.target - gap, fall, self.k * gap)


class WithZeros(Estimands):
    is_linear = False
    no_factor = (
        "A ratio of means with their extra zeros has no Bayes factor, since no simpler model makes "
        "it 1. Each part of the model has its own in the fit."
    )

    def __init__(
        self,
        fitted: FittedModel,
        grid: ReferenceGrid,
        families: Sequence[Mapping[str, Weighted]],
        printing: Printing,
    ) -> None:
        sums = {name: own for family in families for name, own in family.items()}
        super().__init__(
            fitted, [{n: grid.sum(own) for n, own in f.items()} for f in families], printing
        )
        others = [ReferenceGrid(fitted.model, side) for side in fitted.model.sides]
        mean = partial(_mean, fitted.model, grid, others)
        means = {name: [(w, mean(cell)) for w, cell in sums[name]] for name in self.contrasts}
        self._means = {
            name: own for name, own in means.items() if all(_is_known(m) for _, m in own)
        }
        self.contrasts = {name: self.contrasts[name] for name in self._means}

    def values(self, name: str, points: Points) -> Array:
        model, (coefficients, _, nuisances) = self.fitted.model, points
        parts = self._means[name]
        return sum(w * x.at(model, coefficients @ x.rows.T, nuisances) for w, x in parts)  # type: ignore[return-value]

    def _at(self, name: str, point: Estimate) -> float:
        one = Points(point.coefficients[None], point.factor[None], point.nuisance[None])
        return float(self.values(name, one)[0])

    def tangent(self, name: str, point: Estimate) -> Contrast:
        weights, means = zip(*self._means[name], strict=True)
        parts = [each.slopes(self.fitted.model, point)[:2] for each in means]
        return Contrast(*(np.array(weights) @ own for own in zip(*parts, strict=True)))

    def _peaks(self, name: str) -> tuple[Callable[[float], _OnProfile], float, float]:
        """By target; and the estimate, with a rough standard error."""
        surface = self.fitted.profiles.surface

        def function(point: Estimate) -> tuple[float, Contrast]:
            return self._at(name, point), self.tangent(name, point)

        start, tangent = function(self.fitted.maximum)
        direction = surface.coordinates.direction(tangent)[0]
        error = min(math.sqrt(direction @ surface.best.inverse @ direction), 1.0) or 1.0
        pulled = partial(_Pulled, surface, function, STIFFNESS / error**2)
        return cache(lambda target: pulled(target).peak()), start, error

    def _end(self, name: str, side: int, drop: float) -> float:
        if self.fitted.fits.separation.unbounded_above(side * self.contrasts[name].row):
            return side * math.inf
        peak, start, error = self._peaks(name)
        step, limit = side * error * math.sqrt(2 * drop), side * (abs(start) + FARTHEST)
        target = crossing(lambda t: peak(t).fall, drop, start, step, limit, CLOSE)
        if target == limit or not abs(peak(target).slope) > CLOSE:
            return side * math.inf
        return peak(target).value + (drop - peak(target).fall) / peak(target).slope

    def _interval(self, name: str, drop: float) -> tuple[float, float]:
        return self._end(name, -1, drop), self._end(name, 1, drop)

    def _reference(self, name: str) -> Reference:
        assert isinstance(self.fitted.tests, RatioTests)
        return self.fitted.tests.reference_of(self.contrasts[name])

    def log_ratio(self, name: str) -> float:
        if not self.fitted.has_maximum:
            return math.nan
        peak, start, _ = self._peaks(name)
        if abs(start) < CLOSE:
            return 0.0

        def moved(target: float) -> float:
            return (peak(target).value - start) ** 2 / 2

        limit = -math.copysign(FARTHEST, start)
        found = peak(crossing(moved, start**2 / 2, start, -start, limit, CLOSE))
        return max(found.fall - found.slope * found.value, 0.0)

    def test(self, name: str) -> TestRow:
        reference = self._reference(name)
        return judged(2 * self.log_ratio(name), reference, reference)

    def confidence(self, name: str, level: float) -> ConfidenceRow:
        best, tests = self.fitted.maximum, self.fitted.tests
        assert isinstance(tests, RatioTests)
        if not best.converged:
            return ConfidenceRow()
        tangent, value = self.tangent(name, best), self._at(name, best)
        is_free = self.fitted.fits.separation.frees(tangent)
        error = math.nan if is_free else math.sqrt(tests.variance(tangent))
        ends = self._interval(name, self._reference(name).critical(level) / 2)
        row = ConfidenceRow(value, error, lower=ends[0], upper=ends[1])
        if len(self._means[name]) == 1:
            return row
        test = self.test(name)
        return row._replace(statistic=test.signed_root(value), p=test.p)

    def support(self, name: str) -> SupportRow:
        ends = self._interval(name, chi_square_drop(self.fitted.settings.level))
        return SupportRow(self._at(name, self.fitted.maximum), *ends)


def _is_known(mean: _Mean) -> bool:
    return not math.isnan(mean.offset)
