"""Profile intervals for the parameters as printed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.optimise import Optimum, maximise
from tercet.inference.profile import Profile
from tercet.inference.references import sigma_support
from tercet.progress import announce
from tercet.regression.covariance.covariance import Covariance
from tercet.regression.integrals.correction import Integration
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.gaussian_bounds import GaussianBounds
from tercet.regression.likelihood.generalised import LARGEST_SD, GeneralisedProblem
from tercet.regression.likelihood.problem import HIGHER, Estimate, Surface
from tercet.regression.likelihood.problems import AnyProblem
from tercet.regression.likelihood.separation import Separation
from tercet.regression.likelihood.shares import NEARLY_ALL, ShareSurface
from tercet.regression.model.model import Model
from tercet.regression.parameters import Contrast, Interval, Parameter
from tercet.regression.sparse.charts import Chart

UNKNOWN = (math.nan, math.nan)
WIDE_SD = 6  # On the link scale. Such effects span many bends of a row's likelihood.


class _TooWide(Exception):
    """A profile has reached SDs beyond those that its integral can be trusted with."""


def escaped_estimate(interval: Interval) -> float:
    """Under separation the estimate lies at the interval's open end; NaN if both or none is."""
    return sum(end for end in interval if math.isinf(end)) or math.nan


class Intervals:
    """Each holds the values at which the profile log-likelihood is within `drop` of its best."""

    def __init__(
        self,
        model: Model,
        problem: AnyProblem,
        estimate: Estimate,
        separation: Separation,
        restart: Callable[[Estimate], None],
    ) -> None:
        """`restart` is given any point that turns out to be higher than the estimate."""
        self.separation, self.restart = separation, restart
        self.model, self.problem, self.estimate = model, problem, estimate
        self._known: dict[tuple[bytes | str, float], Interval] = {}

    @cached_property
    def surface(self) -> Surface:
        return self.problem.surface(self.estimate)

    @cached_property
    def _bounds(self) -> GaussianBounds:
        assert isinstance(self.problem, GaussianProblem)
        return GaussianBounds(self.problem, self.estimate, self.restart)

    @cached_property
    def at_wide_sds(self) -> "Intervals | None":
        """By propagation, since the nodes that serve at the maximum are too few there."""
        problem = self.problem
        if not isinstance(problem, GeneralisedProblem) or self.model.asked.quadrature:
            return None
        if problem.integration.propagated or not (problem.rows.log_concave and problem.is_sum):
            return None
        problem = problem.integrated(Integration(propagated=True))
        return Intervals(self.model, problem, self.estimate, self.separation, lambda _: None)

    @cached_property
    def trusted_sd(self) -> float:
        """Up to which this problem's integral can be followed."""
        if self.model.gaussian:
            return math.inf
        unit, largest = self.surface.coordinates.unit, np.abs(self.estimate.factor).max(initial=0)
        wide = max(WIDE_SD * unit, 1.5 * largest) if self.at_wide_sds else math.inf
        return float(min(wide, LARGEST_SD * unit))

    def _watched(
        self, surface: Surface, direction: Array, watch: Callable[[Optimum], None] | None = None
    ) -> Profile:
        def seen(found: Optimum) -> None:
            if found.value > surface.best.value + HIGHER:
                self.restart(self._at(surface, found.x))
            if watch:
                watch(found)

        return Profile(surface.objective, surface.best, direction, seen)

    def _at(self, surface: Surface, x: Array) -> Estimate:
        found, known = surface.coordinates.estimate(x), self.model.known_variance
        return replace(found, dispersion=math.sqrt(known)) if known else found

    def along(self, surface: Surface, index: int) -> Profile:
        return self._watched(surface, np.eye(len(surface.best.x))[index])

    def null_fit(self, contrast: Contrast, value: float = 0.0) -> Estimate:
        """The best fit with this contrast held at `value`."""
        coordinates = self.surface.coordinates
        direction, shift = coordinates.direction(contrast)
        profile = self._watched(self.surface, direction)
        found = profile.at(value - shift)
        if coordinates.rank and contrast.coefficients.any() and not np.isfinite(found.value):
            # A threshold has passed its neighbour. Moving the intercept alone keeps them in order.
            move = profile.held.copy()
            move[: coordinates.scales] = 0
            gap = profile.centre - value / profile.length
            start = profile.best.x - move * gap / (move @ move)
            found = maximise(profile.objective, profile.objective.loosen(start), held=profile.held)
        return coordinates.estimate(found.x, found.value)

    def of_contrast(self, contrast: Contrast, drop: float) -> Interval:
        if not self.estimate.converged:
            return UNKNOWN
        if (key := (contrast.row.tobytes(), drop)) not in self._known:
            self._known[key] = self.end(contrast, -1, drop), self.end(contrast, 1, drop)
        return self._known[key]

    def estimated(self, contrast: Contrast, interval: Interval) -> float:
        if self.separation.frees(contrast):
            return escaped_estimate(interval)
        return self.estimate.value_of(contrast)

    def end(self, contrast: Contrast, side: int, drop: float) -> float:
        if self.model.gaussian and not contrast.nuisance.size:
            return side * self._bounds.upper(side * contrast.coefficients, drop)
        if self.separation.unbounded_above(side * contrast.row):
            return side * math.inf
        surface = self.surface
        direction, shift = surface.coordinates.direction(contrast)

        def watch(found: Optimum) -> None:
            factor = surface.coordinates.estimate(found.x).factor
            wide = np.abs(factor).max(initial=0) > self.trusted_sd
            outward = side * direction @ found.x > 0
            if wide and outward and found.value > surface.best.value - drop:
                raise _TooWide

        try:
            return self._watched(surface, direction, watch).bound(side, drop) + shift
        except _TooWide:
            # Beyond the largest SD the noise no longer counts, so all can grow in step at no cost.
            better = self.at_wide_sds
            return better.end(contrast, side, drop) if better else side * math.inf

    def of_scale(self, name: str, drop: float) -> Interval:
        """Of a value that is printed after the coefficients."""
        if not self.estimate.converged:
            return UNKNOWN
        if (name, drop) not in self._known:
            announce(f"Profiling {name}")
            self._known[name, drop] = self._of_scale(name, drop)
        return self._known[name, drop]

    def _of_scale(self, name: str, drop: float) -> Interval:
        model, profiler = self.model, _Profiler(self, drop, self.model.block_of)
        if name == model.dispersion_name:
            lower, upper = np.sort(model.printed_dispersion(self._dispersion(drop)))
            return float(lower), float(upper)
        owner = model.owners[name]
        if isinstance(owner, Parameter):
            return owner.interval(name, profiler)
        if name in model.heritable:
            return self._of_share(owner, drop)
        return owner.interval(name, dict(model.places())[owner].start, profiler)

    def _of_share(self, covariance: Covariance, drop: float) -> Interval:
        """Of all the variance, that is its one effect's."""
        share = ShareSurface(self.model, self.surface, covariance)

        def seen(found: Optimum) -> None:
            if found.value > share.best.value + HIGHER:
                self.restart(self.surface.coordinates.estimate(share.plain(found.x[None])[0]))

        profile = Profile(share, share.best, np.eye(len(share.best.x))[share.index], seen)
        ends = profile.bound(-1, drop, 0.0), profile.bound(1, drop, NEARLY_ALL)
        lower, upper = (math.sin(end) ** 2 if end < NEARLY_ALL else 1.0 for end in ends)
        return lower, upper

    def _dispersion(self, drop: float) -> Array:
        if self.model.has_only_sigma:
            return sigma_support(self.estimate.dispersion, self.model.n, drop)
        coordinates = self.surface.coordinates
        profile = self.along(self.surface, coordinates.dispersion)
        if coordinates.logged:
            return coordinates.unit * np.exp([profile.bound(side, drop) for side in (-1, 1)])
        ends = np.array([profile.bound(-1, drop, 0.0), profile.bound(1, drop)])
        return coordinates.unit * np.hypot(ends, np.where(ends == 0, 0.0, coordinates.floor))


def profiles_of(fits: Fits) -> Intervals:
    """About the maximum likelihood."""
    problem = fits.problem_of(fits.best)
    return Intervals(fits.model, problem, fits.best.estimate, fits.separation, fits.restarter())


@dataclass
class _Profiler:
    """What parameters and covariances are given to find their intervals with."""

    intervals: Intervals
    drop: float
    block_of: Indices

    def _ends(self, surface: Surface, index: int, limits: Interval) -> Array:
        profile, (lowest, highest) = self.intervals.along(surface, index), limits
        lower = profile.bound(-1, self.drop, -lowest)
        return np.array([lower, profile.bound(1, self.drop, highest)])

    def _surface(self, chart: Chart) -> Surface:
        return self.intervals.problem.surface(self.intervals.estimate, chart)

    def interval(self, name: str) -> Interval:
        return self.intervals.of_scale(name, self.drop)

    def of_sd(self, name: str, chart: Chart, index: int, printed: float = 1.0) -> Interval:
        intervals, surface = self.intervals, self._surface(chart)
        # Beyond the largest SD no approximation can be trusted, so the interval is left open.
        largest = math.inf if intervals.model.gaussian else LARGEST_SD
        ends = np.abs(self._ends(surface, index, (0.0, largest)))
        lower, upper = np.where(ends < largest, ends, math.inf) * surface.coordinates.unit * printed
        if intervals.at_wide_sds and upper > printed * intervals.trusted_sd:
            upper = intervals.at_wide_sds.of_scale(name, self.drop)[1]
        return float(lower), float(upper)

    def of_angle(self, chart: Chart, index: int, largest: float) -> Array:
        return self._ends(self._surface(chart), index, (0.0, largest))

    def of_coordinate(self, parameter: Parameter, index: int, limits: Interval) -> Array:
        intervals, surface = self.intervals, self.intervals.surface
        layout = surface.coordinates.layout
        if not any(each is parameter for each in layout.parameters):
            surface = intervals.problem.surface(intervals.estimate, layout=layout.using(parameter))
        first = surface.coordinates.extras.start + layout.place(parameter).start
        return self._ends(surface, first + index, limits)
