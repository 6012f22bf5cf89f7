"""Profile intervals for the coefficients of a Gaussian model.

Given Λ/sigma, the values of a contrast whose likelihood is high enough form an interval in closed
form. The profile interval is the union of those, so each end is one maximisation over Λ/sigma.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.inference.optimise import Differenced, Sloped, maximise, positive_inverse
from tercet.regression.likelihood.gaussian import SCAN_EFFORT, GaussianProblem, Solution
from tercet.regression.likelihood.problem import HIGHER, Estimate


class GaussianBounds:
    def __init__(
        self, problem: GaussianProblem, estimate: Estimate, restart: Callable[[Estimate], None]
    ) -> None:
        """`restart` is given any point that turns out to be higher than the estimate."""
        self.restart = restart
        self.problem, self.estimate, self.coordinates = problem, estimate, problem.coordinates
        self.best = problem.point(estimate)
        self._shared: dict[bytes, Solution] = {}

    def _solve(self, points: Array, keep: bool = False) -> Solution:
        key = points.tobytes()
        solution = self._shared.get(key) or self.problem.solve_at(self.coordinates, points)[0]
        if keep:
            self._shared[key] = solution
        return solution

    def _falls(self, solution: Solution) -> Array:
        return self.estimate.loglik - self.problem.loglik_of(solution)

    @cached_property
    def _inverse(self) -> Array:
        loglik = Differenced(lambda points: -self._falls(self._solve(points, keep=True)))
        return positive_inverse(loglik.curvature(self.best))

    @cached_property
    def _scanned(self) -> tuple[Array, Solution] | None:
        """A wide range of Λ/sigma, where that is cheap."""
        relative, extra = self.estimate.relative, self.estimate.extra
        if not relative.size or (scan := self.problem.scan(extra)).effort > SCAN_EFFORT / 10:
            return None
        factors = scan.lines(relative).reshape(-1, *relative.shape)
        return factors, self.problem.solve(factors, extra)

    def _start(self, peak: Array, drop: float) -> Array:
        """Off any variance of zero, where every slope vanishes, but well inside the region."""
        move, fall = self.coordinates.loosened(peak) - peak, self._fall_at(peak)
        while move.any() and self._fall_at(peak + move) > fall + (drop - fall) / 4:
            move /= 2
        return peak + move

    def _fall_at(self, x: Array) -> float:
        return float(self._falls(self._solve(x[None], keep=True))[0])

    def _ends(self, solution: Solution, contrast: Array, drop: float) -> Array:
        """The upper ones. NaN where Λ/sigma alone costs more than the drop."""
        spare, known = 2 * (drop - self._falls(solution)), self.problem.known_variance
        room = spare * known if known else np.expm1(spare / self.problem.count) * solution.squares
        variances = solution.inverse @ contrast @ contrast
        return solution.coefficients @ contrast + np.sqrt(room * variances)

    def _end_with_slope(self, x: Array, contrast: Array, drop: float) -> tuple[float, Array]:
        solution, slope = self.problem.solve_with_slope(self.coordinates.factors(x[None])[0])
        end = self._ends(solution, contrast, drop)[0]
        variance = solution.inverse[0] @ contrast @ contrast
        reach = end - solution.coefficients[0] @ contrast
        # The room is K exp(-2 log_determinant / count) - squares, and reach² = room × variance.
        in_room, room = variance / (2 * reach), reach**2 / variance
        in_determinant = -2 * in_room * (room + solution.squares[0]) / self.problem.count
        if known := self.problem.known_variance:
            in_determinant = -2 * in_room * known
        in_factor = slope(in_determinant, -in_room, contrast, reach / (2 * variance))
        return end, self.coordinates.chart.pull_back(x, in_factor)

    def upper(self, contrast: Array, drop: float) -> float:
        """The furthest end about any peak that is high enough."""
        rivals = [
            each for each in self.estimate.rivals if each.loglik > self.estimate.loglik - drop
        ]
        peaks = [self.problem.point(rival) for rival in rivals]
        end = max(self._upper_from(peak, contrast, drop) for peak in [self.best, *peaks])
        if self._scanned:  # Along a shoulder of the likelihood, the end can have a second peak.
            factors, solution = self._scanned
            ends = np.fmax(self._ends(solution, contrast, drop), -np.inf)
            if ends.max() > end:
                start = self.problem.start_at(factors[ends.argmax()], self.estimate.extra)
                end = self._upper_from(self.problem.point(start), contrast, drop)
        return end

    def _upper_from(self, peak: Array, contrast: Array, drop: float) -> float:
        at_peak = self._solve(peak[None], keep=True)
        plain = float(self._ends(at_peak, contrast, drop)[0])
        if not self.coordinates.size:
            return plain
        # In this unit the end curves much as the log-likelihood does.
        unit = (plain - contrast @ at_peak.coefficients[0]) / (2 * drop)
        gain = Differenced(lambda x: (self._ends(self._solve(x), contrast, drop) - plain) / unit)
        gain.patience = max(self.problem.layout.size - 3, 1)
        if self.problem.slopes:

            def exact(x: Array) -> tuple[float, Array]:
                end, gradient = self._end_with_slope(x, contrast, drop)
                return (end - plain) / unit, gradient / unit

            gain = Sloped(gain.function, patience=self.coordinates.size, exact=exact)
        start = self._start(peak, drop)
        inverse = self._inverse if (start == self.best).all() else None
        found = maximise(gain, start, inverse=inverse, tolerance=1e-5)
        if self._fall_at(found.x) < -HIGHER:
            self.restart(self.problem.start_from(found.x))
        gradient = found.gradient
        still_to_come = gradient @ found.inverse @ gradient / 2 if found.converged else 0.0
        return float(plain + unit * max(found.value + min(still_to_come, 1e-5), 0))
