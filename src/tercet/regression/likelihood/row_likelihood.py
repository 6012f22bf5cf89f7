"""The likelihood of a response that is not Gaussian, with any group effects integrated out."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from tercet.arrays import Array, Indices
from tercet.regression.integrals.components import ComponentRule
from tercet.regression.integrals.correction import Integration, Integrator, Tilted
from tercet.regression.integrals.laplace import Laplace
from tercet.regression.integrals.propagation import Propagation, Sites, find_sites
from tercet.regression.integrals.quadrature import NODE_COUNTS, Groups, Quadrature, sort_into_groups
from tercet.regression.likelihood.problem import Coordinates, Estimate
from tercet.regression.parameters import NEARLY_ZERO, Layout
from tercet.regression.response.family import Family
from tercet.regression.response.rows import Rows, row_derivatives
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.charts import Chart
from tercet.regression.sparse.pattern import Pattern, make_pattern
from tercet.regression.sparse.reduction import effects_from, weighted_gram

BRAKE = 50  # Where the true likelihood has levelled off, and a climb that is still rising is held.
# Of the rough dispersion. It leaves 1e-5 of the variance, and enough digits for differences.
NO_NOISE = 3e-3


@dataclass(frozen=True, slots=True)
class _Ungrouped:
    rows: Rows

    def value(self, base: Array, factor: Array, nuisance: Array) -> float:
        return row_derivatives(self.rows, base, nuisance)[0]

    def __call__(self, base: Array, factor: Array, nuisance: Array) -> tuple[float, Array, Array]:
        return *row_derivatives(self.rows, base, nuisance)[:2], factor


@dataclass(frozen=True, kw_only=True)
class RowLikelihood:
    family: Family
    rows: Rows
    design: Array
    offset: Array
    layout: Layout
    scattered: bool = False  # Whether the dispersion has a formula.
    one_category_each: bool  # Whether a row only says between which cuts its latent value lies.
    guess: Array  # A rough linear predictor for each row.
    rough_dispersion: float
    noise_floor: float  # As the family gives it.
    effect_per_row: bool = False  # Whether latent effects could take all of a continuous scatter.
    unit: float = 1.0  # A large change in the linear predictor.
    pattern: Pattern
    block_of: Indices
    integration: Integration = field(default_factory=Integration)
    split: bool = False  # Whether the last two effects are a tree's and its species' own.
    squares: float  # Of each column of the design. The columns are at right angles.

    @property
    def is_sum(self) -> bool:
        """Over the rows, as quadrature and propagation need."""
        return self.rows.predictors == 1 and not self.family.partial

    @property
    def is_mixture(self) -> bool:
        """Whether a zero may have come from either of two parts."""
        return len(self.rows.inflation) > 0 and not self.family.truncated

    @property
    def dispersed(self) -> bool:
        return self.family.dispersion is not None

    @property
    def floor(self) -> float:
        vanishes = self.effect_per_row and len(self.block_of) and not self.scattered
        return NO_NOISE * self.rough_dispersion / self.unit if vanishes else 0.0

    def restricted(self, columns: Array) -> Self:
        return replace(self, design=columns.T @ self.design)

    def ungrouped(self) -> Self:
        pattern = make_pattern([], len(self.offset))
        plain = self.integrated(Integration())
        return replace(plain, pattern=pattern, block_of=np.empty(0, int), split=False)

    def integrated(self, integration: Integration) -> Self:
        return replace(self, integration=integration)

    @property
    def one_intercept(self) -> bool:
        alone = len(self.pattern.z) == 1 and self.pattern.prior.anchor.all()
        return bool(self.is_sum and alone and (self.pattern.z == 1).all())

    @cached_property
    def groups(self) -> Groups:
        return sort_into_groups(self.rows, self.pattern.place[0])

    @cached_property
    def sites(self) -> Sites:
        return find_sites(self.rows, self.pattern)

    def integrator(self) -> Integrator:
        how = self.integration
        if not len(self.block_of):
            return _Ungrouped(self.rows)
        if how.nodes > 1 and self.is_sum:
            return Quadrature(self.groups, how.nodes)
        laplace = Laplace(self.rows, self.pattern)
        if how.nodes > 1:
            return ComponentRule(laplace, how.nodes)
        rough = Propagation(self.sites, laplace) if how.propagated else laplace
        return Tilted(rough, how.tilt) if how.tilt else rough

    def enough_nodes(
        self, coefficients: Array, factor: Array, nuisance: Array, tolerance: float
    ) -> int:
        """The fewest nodes that agree, at this point, with the next two counts on the list."""
        base = coefficients @ self.design + self.offset
        tolerance = max(tolerance, 2e-8 * len(base))
        values: list[float] = []
        for nodes in NODE_COUNTS:
            values.append(Quadrature(self.groups, nodes).value(base, factor, nuisance))
            if len(values) > 2 and np.ptp(values[-3:]) < tolerance:
                return NODE_COUNTS[len(values) - 3]
        return NODE_COUNTS[-1]

    def first_guess(self) -> Estimate:
        coefficients = self.design @ (self.guess - self.offset) / self.squares
        factor = 0.5 * self.unit * np.eye(len(self.block_of))
        return Estimate(
            loglik=-np.inf,
            coefficients=coefficients,
            factor=factor,
            dispersion=self.rough_dispersion,
            extra=self.layout.start,
            converged=False,
        )

    def base(self, estimate: Estimate) -> Array:
        """The linear predictor without group effects."""
        return estimate.coefficients @ self.design + self.offset

    def spherical_effects(self, base: Array, factor: Array, nuisance: Array) -> Array:
        """At their mode."""
        laplace = Laplace(self.rows, self.pattern)
        laplace.value(base, factor, nuisance)
        return laplace.mode.copy()

    def group_effects(self, estimate: Estimate) -> Array:
        u = self.spherical_effects(self.base(estimate), estimate.factor, estimate.nuisance)
        return effects_from(self.pattern, estimate.factor, u)

    def at_modes(self, estimate: Estimate) -> Array:
        """The linear predictor, with the group effects at theirs."""
        eta = self.base(estimate)
        if len(self.block_of):
            add_effects(self.pattern, self.group_effects(estimate), eta)
        return eta

    def working_data(self, estimate: Estimate) -> tuple[Array, Array]:
        """The response and weights of the Gaussian model that this one resembles there."""
        return self.linearised(self.at_modes(estimate), estimate.nuisance)

    def linearised(self, eta: Array, nuisance: Array) -> tuple[Array, Array]:
        _, scores, weights = row_derivatives(self.rows, eta, nuisance)
        # Separated rows still count.
        weights = np.maximum(weights, 0.1 * abs(weights.mean()) + 1e-8 / self.unit**2)
        return eta - self.offset + scores / weights, weights

    def coordinates(self, chart: Chart | None = None, layout: Layout | None = None) -> Coordinates:
        return Coordinates(
            chart or Chart(self.block_of),
            layout or self.layout,
            dispersed=self.dispersed,
            logged=self.scattered,
            rank=len(self.design),
            unit=self.unit,
            floor=self.floor,
        )

    @property
    def can_vanish(self) -> bool:
        """Whether a dispersion of zero is an ordinary point."""
        return bool(self.family.limit or self.floor)

    def loosened(self, coordinates: Coordinates, x: Array) -> Array:
        x, at = coordinates.loosened(x), coordinates.dispersion
        signless = self.dispersed and not coordinates.logged
        if signless and abs(x[at]) <= (NEARLY_ZERO if self.can_vanish else 0.0):
            x[at] = min(0.1, self.rough_dispersion / self.unit)
        return x

    def objective(
        self, chart: Chart | None = None, layout: Layout | None = None
    ) -> "LogLikelihood":
        return LogLikelihood(self, self.coordinates(chart, layout))


class LogLikelihood:
    """As an optimiser's objective."""

    def __init__(self, problem: RowLikelihood, coordinates: Coordinates) -> None:
        self.problem, self.coordinates, self.integrator = problem, coordinates, problem.integrator()
        self.chart, self.scales = coordinates.chart, coordinates.scales
        # Without the groups, a covariance's parameters are still there, and have no such slopes.
        only_own = problem.layout.size == problem.rows.parameters - 1
        self.exact = problem.family.exact_slopes and only_own and not self.chart.size
        size, rows = problem.design.shape
        if self.chart.size:
            self.patience = max(8, size)
        else:
            self.patience = 1 if rows * size**2 < 1e6 else 5
        if not self.exact:
            self.patience = max(self.patience, problem.layout.size)
        # Sweeps stop short of the last digits, so differences take longer steps.
        self.noise, self.stride = (1e-7, 20.0) if problem.integration.propagated else (0.0, 1.0)
        self.signless = problem.dispersed and not coordinates.logged
        if isinstance(self.integrator, ComponentRule):  # Its gradient holds the nodes still.
            self.noise = 1e-4
        # Differences are in proportion to a coordinate, down to these sizes.
        self.least = np.ones(self.scales)
        self.least[coordinates.even] = 0.1
        if self.signless and not problem.can_vanish:
            self.least[coordinates.dispersion] = 0.0

    def unpack(self, x: Array) -> tuple[Array, Array, Array]:
        problem = self.problem
        base = (problem.unit * x[self.scales :]) @ problem.design + problem.offset
        factor = problem.unit * self.coordinates.factors(x[None])[0]
        return base, factor, self.coordinates.nuisance(x)

    def __call__(self, x: Array) -> tuple[float, Array]:
        base, factor, nuisance = self.unpack(x)
        gradient, at = np.zeros(len(x)), self.chart.size
        size = float(np.linalg.norm(factor)) / self.problem.unit
        excess = math.log(max(size / BRAKE, 1)) if self.problem.integration.propagated else 0.0
        if excess > 1:
            return -np.inf, gradient
        value, scores, in_factor = self.integrator(base, factor, nuisance)
        value += self.problem.integration.missed - 20 * excess**3
        if excess:
            in_factor = in_factor - 60 * excess**2 * factor / (factor**2).sum()
        if not value > -1e290:
            return -np.inf, gradient
        gradient[self.scales :] = self.problem.design @ scores
        if at:
            gradient[:at] = self.chart.pull_back(x[:at], in_factor)
        gradient *= self.problem.unit
        if self.exact:
            family, rows = self.problem.family, self.problem.rows
            gradient[: self.scales] = family.own_scores(rows, base, nuisance)
        else:
            for j in range(at, self.scales):
                gradient[j] = self._nuisance_slope(x, j, base, factor)
        return (value, gradient) if np.isfinite(gradient).all() else (-np.inf, np.zeros(len(x)))

    def _nuisance_slope(self, x: Array, j: int, base: Array, factor: Array) -> float:
        step = np.zeros(len(x))
        step[j] = 1e-4
        if self.signless and j == self.coordinates.dispersion:
            step[j] *= max(abs(x[j]), self.least[j] / 10)
        up, down = (
            self.integrator.value(base, factor, self.coordinates.nuisance(x + h))
            for h in (step, -step)
        )
        return (up - down) / (2 * step[j])

    def curvature(self, x: Array, central: bool = False) -> Array:
        """By differences of the gradient, except among coefficients without groups."""
        problem, differenced = self.problem, len(x) if self.chart.size else self.scales
        matrix = np.empty((len(x), len(x)))
        if not self.chart.size:
            base, _, nuisance = self.unpack(x)
            if self.exact:
                return problem.family.information(problem.rows, problem.design, base, nuisance)
            weights = row_derivatives(problem.rows, base, nuisance)[2] * problem.unit**2
            matrix[differenced:, differenced:] = weighted_gram(problem.design, weights)
        here = self(x)[1] if differenced and not central else 0.0
        for j in range(differenced):
            step = np.zeros(len(x))
            step[j] = 1e-4 * max(abs(x[j]), self.least[j]) if j < self.scales else 1e-5
            step *= self.stride
            behind, width = (self(x - step)[1], 2 * step[j]) if central else (here, step[j])
            matrix[j] = (behind - self(x + step)[1]) / width
        matrix[differenced:, :differenced] = matrix[:differenced, differenced:].T
        return (matrix + matrix.T) / 2

    def fresh(self) -> "LogLikelihood":
        return LogLikelihood(self.problem, self.coordinates)

    def loosen(self, x: Array) -> Array:
        return self.problem.loosened(self.coordinates, x)
