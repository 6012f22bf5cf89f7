"""The likelihood of a Gaussian response, from cross-products alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.optimise import Differenced, Sloped, maximise
from tercet.regression.likelihood.problem import (
    Coordinates,
    Estimate,
    Surface,
    on_boundary,
    surface_at,
)
from tercet.regression.likelihood.rivals import find_peaks, highest, other_shares
from tercet.regression.likelihood.variance_scan import (
    COARSE,
    FEW_LEVELS,
    VarianceScan,
    crests,
    sd_grid,
)
from tercet.regression.parameters import NONE, Layout
from tercet.regression.sparse.charts import LEAST_NOISE, Chart, SaturatingChart
from tercet.regression.sparse.pattern import Pattern
from tercet.regression.sparse.reduction import (
    Products,
    Reduction,
    ReductionSlopes,
    cross_products,
    products_of,
    weighted_gram,
)
from tercet.regression.sparse.spectral import Spectral, Spectrum

# Estimated nanoseconds. A dearer scan is made only where there are signs of a second peak.
SCAN_EFFORT = 2e8


@dataclass(frozen=True, slots=True)
class Solution:
    """Generalised least squares at each of a stack of Λ/sigma."""

    log_determinant: Array  # Half that of V, and for REML of X'V⁻¹X too.
    coefficients: Array
    inverse: Array  # (X'V⁻¹X)⁻¹
    squares: Array


class Slope(Protocol):
    def __call__(
        self,
        determinant: float,
        squares: float,
        contrast: Array | None = None,
        variance: float = 0.0,
    ) -> Array:
        """The gradient in Λ/sigma of a sum of a solution's parts with these multipliers.

        A `contrast` adds its own estimate, and `variance` times its variance over sigma².
        """


@dataclass(frozen=True, kw_only=True)
class GaussianProblem:
    """`products` are of the least-squares residuals from `origin`, so that little cancels."""

    pattern: Pattern
    block_of: Indices
    layout: Layout = field(default_factory=Layout)
    products: Products
    origin: Array
    rows: int
    constant: float  # From the weights, and from any change of the response's scale.
    reml: bool = False
    split: bool = False  # Whether the last two effects are a tree's and its species' own.
    saturating: tuple[int, ...] = ()  # As in `Model`.
    spectrum: Spectrum | None = None  # Where the one effect has a dense, known precision.
    thorough: bool = True  # False for simulated data, where a rare lower peak changes nothing.
    known_variance: float = 0.0  # Of the noise. Zero where it is to be estimated.
    chainable: ClassVar[bool] = True  # Whether the compiled Markov chains can run on it.

    @classmethod
    def from_rows(
        cls, pattern: Pattern, block_of: Indices, design: Array, y: Array, weights: Array
    ) -> Self:
        gram = weighted_gram(design, weights)
        origin, residuals = np.zeros(len(design)), y
        for _ in range(2):  # The second pass removes the first's rounding error.
            step = np.linalg.solve(gram, design @ (weights * residuals))
            origin, residuals = origin + step, residuals - step @ design
        weighted = weights * residuals
        squares = float(weighted @ residuals)
        return cls(
            pattern=pattern,
            block_of=block_of,
            origin=origin,
            rows=len(y),
            products=cross_products(pattern, design, weights, weighted, squares),
            constant=float(np.log(weights).sum() / 2),
        )

    def restricted(self, columns: Array) -> Self:
        """The model whose design is these combinations of the present columns."""
        xx = self.products.xx
        weighted = columns.T @ xx[:-1, :-1]
        origin = np.linalg.solve(weighted @ columns, weighted @ self.origin)
        change = np.zeros((columns.shape[1] + 1, len(xx)))
        change[:-1, :-1] = columns.T
        change[-1] = [*(self.origin - columns @ origin), 1]
        return self._changed(change, origin)

    def _changed(self, change: Array, origin: Array) -> Self:
        zz, zx, xx = self.products
        products = Products(zz, change @ zx, change @ xx @ change.T)
        return replace(self, products=products, origin=origin)

    @cached_property
    def reduction(self) -> Reduction:
        if self.spectrum:
            return Spectral(self.pattern, self.products, self.spectrum)
        return Reduction(self.pattern, self.products)

    def reduction_of(self, columns: Array, weights: Array) -> Reduction:
        """The same for any other columns of these rows."""
        return Reduction(self.pattern, products_of(self.pattern, columns, weights))

    @property
    def squares(self) -> float:
        """The residual sum of squares without group terms."""
        return float(self.products.xx[-1, -1])

    @property
    def count(self) -> int:
        return self.rows - len(self.origin) if self.reml else self.rows

    def solve(self, relative: Array, extras: Array = NONE) -> Solution:
        return self.solved(*self.reduction(relative, extras))

    def solved(self, log_determinant: Array, reduced: Array) -> Solution:
        information, cross = reduced[:, :-1, :-1], reduced[:, :-1, -1]
        sign, log_information = np.linalg.slogdet(information)
        usable = (sign > 0) & np.isfinite(log_information)
        if not usable.all():  # Rounding error has swamped an absurdly large variance.
            information = np.where(usable[:, None, None], information, np.eye(len(self.origin)))
        inverse = np.linalg.inv(information)
        shift = (inverse @ cross[..., None])[..., 0]
        squares = reduced[:, -1, -1] - (shift * cross).sum(axis=1)
        if self.reml:
            log_determinant = log_determinant + log_information / 2
        squares = np.where(usable & (squares > 0), squares, np.nan)
        return Solution(log_determinant, self.origin + shift, inverse, squares)

    @cached_property
    def slopes(self) -> ReductionSlopes | None:
        """None where differences are quicker."""
        effects, cells = len(self.pattern.block), self.pattern.slot.shape[1]
        size, cost = Chart(self.block_of).size, self.reduction.cost
        own = 2e5 + 4 * cost + 2 * cells * effects**2 * len(self.products.xx)
        plain = type(self.reduction) is Reduction and len(self.pattern.z) == effects
        worthwhile = plain and not self.saturating and size > 6 and size**2 * cost > 2 * own
        return ReductionSlopes(self.reduction) if worthwhile else None

    def solve_with_slope(self, relative: Array) -> tuple[Solution, Slope]:
        """At one Λ/sigma."""
        slopes, at = self.slopes, self.reduction.at(relative)
        assert slopes
        solution = self.solved(np.array([at.log_determinant]), at.reduced[None])
        residual = np.append(self.origin - solution.coefficients[0], 1.0)
        inverse = np.zeros_like(at.reduced)
        inverse[:-1, :-1] = solution.inverse[0]

        def slope(
            determinant: float, squares: float, contrast: Array | None = None, variance: float = 0.0
        ) -> Array:
            weights = squares * np.outer(residual, residual)
            if self.reml:
                weights += determinant / 2 * inverse
            if contrast is not None:
                pulled = inverse[:, :-1] @ contrast
                weights += np.outer(pulled, residual - variance * pulled)
            return slopes(relative, at, determinant, (weights + weights.T) / 2)

        return solution, slope

    def _loglik(self, log_determinant: Array, squares: Array, variance: Array) -> Array:
        deviance = self.count * np.log(2 * math.pi * variance) + squares / variance
        return self.constant - log_determinant - deviance / 2

    def loglik_of(self, solution: Solution) -> Array:
        squares = solution.squares
        variance = np.asarray(self.known_variance or squares / self.count)
        return self._loglik(solution.log_determinant, squares, variance)

    def profiled(self, relative: Array, extras: Array = NONE) -> Array:
        """The log-likelihood at each Λ/sigma, with the best coefficients and sigma."""
        return self.loglik_of(self.solve(relative, extras))

    @cached_property
    def coordinates(self) -> Coordinates:
        """Of Λ/sigma and the extras."""
        chart = SaturatingChart(self.block_of, self.saturating) if self.saturating else None
        return Coordinates(chart or Chart(self.block_of), self.layout)

    def _least_sigma(self, factors: Array) -> Array:
        own = list(self.saturating)
        return LEAST_NOISE * np.linalg.norm(factors[:, own, own], axis=1)

    def _capped(self, relatives: Array) -> Array:
        return relatives / np.maximum(self._least_sigma(relatives), 1)[:, None, None]

    def point(self, estimate: Estimate) -> Array:
        return self.coordinates.of(replace(estimate, factor=estimate.relative))

    def solve_at(self, coordinates: Coordinates, points: Array) -> tuple[Solution, Array]:
        """Also sigma², which is at its best unless it has a coordinate."""
        factors, extras = coordinates.factors(points), coordinates.extra(points)
        if not coordinates.dispersed:
            solution = self.solve(factors, extras)
            return solution, np.asarray(self.known_variance or solution.squares / self.count)
        sigma = np.exp(np.clip(points[:, coordinates.dispersion], -100, 100))
        if self.saturating:
            sigma = np.hypot(sigma, self._least_sigma(factors))
        return self.solve(factors / sigma[:, None, None], extras), (sigma * coordinates.unit) ** 2

    def rivals(self, peak: Estimate) -> list[Estimate]:
        """Starts on any other ridges."""
        return other_shares(peak, peak.dispersion) if self.split else []

    def _objective(self, coordinates: Coordinates) -> Differenced:
        def loglik(points: Array) -> Array:
            solution, variance = self.solve_at(coordinates, points)
            return self._loglik(solution.log_determinant, solution.squares, variance)

        chart, loosen = coordinates.chart, coordinates.loosened
        if not self.slopes:
            # Many extras make a curvature far dearer than a gradient.
            patience = max(self.layout.size - 3, 1)
            eager = self.reduction.cost < 5e3 and patience == 1
            return Differenced(loglik, loosen, patience=patience, eager=eager, sizes=chart.sizes)
        unit = coordinates.unit if coordinates.dispersed else 0.0

        def exact(x: Array) -> tuple[float, Array]:
            own, sigma = x[: chart.size], np.exp(np.clip(x[-1], -100, 100)) if unit else 1.0
            relative = chart.factors(own[None])[0] / sigma
            solution, slope = self.solve_with_slope(relative)
            squares = solution.squares[0]
            variance = (sigma * unit) ** 2 if unit else self.known_variance or squares / self.count
            in_relative = slope(-1, -0.5 / variance)
            in_sigma = squares / variance - self.count - (in_relative * relative).sum()
            gradient = np.append(chart.pull_back(own, in_relative) / sigma, in_sigma)[: len(x)]
            value = self._loglik(solution.log_determinant, solution.squares, np.asarray(variance))
            return float(value[0]), gradient

        return Sloped(loglik, loosen, patience=chart.size, exact=exact)

    @cached_property
    def unshrunk(self) -> Solution:
        """As the group variances grow without limit. It is a guide, so rough extras serve."""
        huge = 1e10 * self.pattern.block[: len(self.block_of), 2] / self.rows
        return self.solve(self._capped(np.diag(np.sqrt(huge))[None]), self.layout.start)

    def groups_fit_exactly(self) -> bool:
        return not self.unshrunk.squares[0] > 1e-8 * self.squares

    def alone(self, effect: int) -> tuple[Array, Array]:
        """The diagonal of one effect's Z'Z, which has little else, and its Z'[X y]."""
        first, size, levels, start = self.pattern.block[effect]
        entries, (zz, zx, _) = np.flatnonzero(self.pattern.entry[:, 0] == effect), self.products
        own = slice(start + effect - first, start + levels * size, size)
        pairs, diagonal = entries * (entries + 3) // 2, self.pattern.begin[own]
        weights = np.bincount(self.pattern.slot[pairs].ravel(), zz[pairs].ravel(), diagonal[-1] + 1)
        return weights[diagonal], zx[:, own]

    def first_guess(self) -> Estimate:
        """Relative SDs by the method of moments, taking each effect alone."""
        total = self.squares / self.rows
        variances, noise = np.full(len(self.block_of), total / 4), total
        for a in (a for a in range(len(variances)) if a not in self.saturating):
            weights, sums = self.alone(a)
            levels = np.count_nonzero(weights)  # A tree's inner nodes have no rows.
            between = sums[-1] ** 2 @ (1 / np.maximum(weights, 1e-12))
            within = (self.squares - between) / max(self.rows - levels, 1)
            variances[a] = (between - levels * within) / weights.sum()
            noise = min(noise, float(within))
        noise = max(total - np.maximum(variances, 0).sum(), noise / 2, 1e-8 * total)
        if self.known_variance:
            variances, noise = (
                np.full(len(variances), total / 2 / max(len(variances), 1)),
                self.known_variance,
            )
        sds = np.sqrt(np.maximum(variances / noise, 0.01))
        return self.start_at(np.diag(sds), self.layout.start)

    def heights(self, points: Sequence[Estimate]) -> Array:
        """The log-likelihood at each, with the coefficients and sigma at their best."""
        relatives, extras = zip(*((point.relative, point.extra) for point in points), strict=True)
        return self.profiled(np.array(relatives), np.array(extras))

    def climb(self, start: Estimate) -> Estimate:
        coordinates = self.coordinates
        objective, guess = self._objective(coordinates), coordinates.loosened(self.point(start))
        # Where a factorisation is dear there are many groups, and Newton's steps are exact.
        trusted = 0.01 if self.reduction.cost > 1e6 else 0.0
        tolerance = 1e-11 if self.thorough else 1e-5
        found = maximise(objective, guess, tolerance=tolerance, trusted=trusted)
        found = on_boundary(objective, found, coordinates)
        return self.estimate_at(self.start_from(found.x), found.converged)

    def start_at(self, relative: Array, extra: Array) -> Estimate:
        return Estimate(
            loglik=-math.inf,
            coefficients=self.origin,
            factor=relative,
            dispersion=1.0,
            extra=extra,
            converged=False,
        )

    def start_from(self, x: Array) -> Estimate:
        """The inverse of `point`."""
        return self.start_at(self.coordinates.factors(x[None])[0], self.coordinates.extra(x))

    @property
    def smallest_sd(self) -> float:
        """Over sigma. No group could tell a smaller one from zero."""
        return 0.3 / math.sqrt(self.rows)

    def scan(self, extra: Array = NONE) -> VarianceScan:
        def height(relatives: Array) -> Array:
            return self.profiled(self._capped(relatives), extra)

        return VarianceScan(height, self.block_of, self.smallest_sd, self.reduction.cost + 3e3)

    def _has_two_peaks_alone(self, effect: int) -> bool:
        """With no other effects, the likelihood needs no factorisation."""
        variances = sd_grid(self.smallest_sd, COARSE)[:, None] ** 2
        weights, sums = self.alone(effect)
        taken = [(sums * share) @ sums.T for share in 1 / (1 / variances + weights)]
        determinants = np.log1p(variances * weights).sum(axis=1) / 2
        return crests(self.loglik_of(self.solved(determinants, self.products.xx - taken))).sum() > 1

    def may_peak_elsewhere(self, peak: Estimate) -> bool:
        """By cheap signs, for where a whole scan is dear."""
        ends = np.array([self.origin, self.unshrunk.coefficients[0]])
        shifts = ends - peak.coefficients
        squares = (shifts * np.linalg.solve(self.covariance(peak), shifts.T).T).sum(axis=1)
        # Each level adds about 1 to the squares between groups, and a second peak multiplies those.
        at_zero, at_infinity = ~(squares < self.pattern.block[:, 2].min() / 2)
        if at_infinity or (at_zero and self.scan(peak.extra).rises_towards_zero(peak.relative)):
            return True
        return any(
            map(self._has_two_peaks_alone, set(range(len(self.block_of))) - {*self.saturating})
        )

    def further_starts(self, peaks: Sequence[Estimate]) -> list[Estimate]:
        top, relatives = peaks[0], [peak.relative for peak in peaks]
        scan, factors = self.scan(top.extra), []
        if len(self.block_of) and (scan.effort < SCAN_EFFORT or self.may_peak_elsewhere(top)):
            factors += list(scan.along_lines(relatives))
            sds = relatives[0].diagonal()[self.pattern.of_groups]
            few = self.pattern.fewest_groups < FEW_LEVELS or not sds.all()
            if self.thorough and few and len(self.block_of) > 1:
                factors += list(scan.scattered(relatives))
        return self.rivals(top) + [self.start_at(factor, top.extra) for factor in factors]

    def peaks(self, start: Estimate | None = None) -> list[Estimate]:
        """The likelihood's distinct local maxima, highest first."""
        if not self.coordinates.size:
            return [self.estimate_at(self.start_at(np.empty((0, 0)), NONE))]
        start = start or self.first_guess()
        return find_peaks(self.climb, [start, *start.rivals], self.further_starts)

    def fit(self, start: Estimate | None = None) -> Estimate:
        return highest(self.peaks(start))

    def estimate_at(self, point: Estimate, converged: bool = True) -> Estimate:
        """With the best coefficients and sigma for its Λ/sigma and extras."""
        solution = self.solve(point.relative[None], point.extra)
        sigma = math.sqrt(self.known_variance or solution.squares[0] / self.count)
        return Estimate(
            loglik=float(self.loglik_of(solution)[0]),
            coefficients=solution.coefficients[0],
            factor=point.relative * sigma,
            dispersion=sigma,
            extra=point.extra,
            converged=converged,
            noiseless=bool(self._least_sigma(point.relative[None])[0] > 0.9),
        )

    def covariance(self, estimate: Estimate) -> Array:
        inverse = self.solve(estimate.relative[None], estimate.extra).inverse[0]
        return inverse * estimate.dispersion**2

    def surface(
        self, estimate: Estimate, chart: Chart | None = None, layout: Layout | None = None
    ) -> Surface:
        """With the coefficients profiled out."""
        own = chart or Chart(self.block_of), layout or self.layout
        coordinates = Coordinates(
            *own, not self.known_variance, logged=True, unit=estimate.dispersion
        )
        objective = self._objective(coordinates)
        return surface_at(objective, coordinates, estimate, self.rivals(estimate))

    def group_effects(self, estimate: Estimate, noise: Array | float = 0.0) -> Array:
        """Their mean or, with standard normal `noise`, a draw."""
        change, sigma = estimate.coefficients - self.origin, estimate.dispersion
        return self.reduction.effects(estimate.relative, estimate.extra, change, sigma * noise)
