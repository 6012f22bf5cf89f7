"""Where to look for a posterior's modes: at the peaks of its likelihood, and of quick scans."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tercet.arrays import Array, Indices, Mask
from tercet.distributions.shapes import SHAPE, Shape
from tercet.distributions.student import student_fall
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.other_starts import scouted
from tercet.regression.likelihood.problem import Estimate, Points
from tercet.regression.model.prior_tables import MIXED, STATED
from tercet.regression.parameters import EDGE
from tercet.regression.posterior.approximation import (
    Start,
    inside_support,
    log_posterior,
    set_extras,
    set_mixing,
    spherical_mode,
)
from tercet.regression.posterior.density import set_dispersion
from tercet.regression.posterior.target import Target
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.charts import Chart
from tercet.regression.sparse.reduction import effects_from

LARGEST_ATANH = 2.0  # Of a correlation at a start.
INWARD_STEP = 0.7
DEAREST_SCAN = 1e5  # Nanoseconds for one factorisation.
DEPTH = 15  # In log posterior, below which a rough peak is no start.
WAY = np.linspace(0, 1, 13)[1:-1]


def _can_vanish(target: Target) -> bool:
    """Whether the dispersion can."""
    return isinstance(target.problem, GeneralisedProblem) and bool(target.problem.family.limit)


def _open_scales(target: Target) -> list[int]:
    """The entries of θ for SDs and shares, whose likelihood can peak at either end."""
    first = target.scales - target.extras
    shares = [first + place.start for parameter, place in target.problem.layout if parameter.edges]
    return [*range(len(target.problem.block_of)), *shares]


def _set_variances(target: Target, theta: Array, peak: Estimate) -> None:
    """The inverse of `unpack`. `theta` arrives with the dispersion, and zeros here."""
    prior, chart = target.prior, Chart(target.problem.block_of)
    factor = chart.factors(chart.coordinates(peak.factor)[None])[0]
    sds, units = np.linalg.norm(factor, axis=1), target.unpack(theta[None]).factors[0].diagonal()
    theta[: len(sds)] = np.log(np.maximum(sds / units, math.exp(-EDGE)))
    pairs = [(a, b) for a, first in enumerate(prior.effects.block_first) for b in range(first, a)]
    for position, (a, b) in enumerate(pairs, len(sds)):
        partial = factor[a, b] / max(float(np.linalg.norm(factor[a, b:])), 1e-300)
        theta[position] = math.atanh(math.tanh(LARGEST_ATANH) * partial)


def _theta_at(target: Target, peak: Estimate) -> Array:
    problem, prior, theta = target.problem, target.prior, np.zeros(target.scales)
    if prior.dispersed:
        least = math.exp(-EDGE) if _can_vanish(target) else 1e-300
        set_dispersion(prior, theta, log_dispersion := math.log(max(peak.dispersion, least)))
    if target.variances:
        _set_variances(target, theta, peak)
    if prior.saturating.size:
        set_dispersion(prior, theta, log_dispersion)
    set_extras(target, theta, problem.layout.moderated(peak.extra))
    set_mixing(prior, theta, peak.coefficients / target.unpack(theta[None]).spreads[0])
    return theta


def heights_at(target: Target, thetas: Array, betas: Array) -> Array:
    """The log posterior. Where θ decides the coefficients, they are at their best instead."""
    if target.graded or not (target.prior.gaussian or target.variances):
        return target(target.points_at(thetas, betas))[0]
    return log_posterior(target, thetas)


def start_at(target: Target, peak: Estimate) -> Start:
    """Any scale that is at the edge moves inward for as long as the posterior rises."""
    theta, beta = inside_support(target, _theta_at(target, peak)), peak.coefficients
    scales = _open_scales(target)
    if _can_vanish(target):
        scales.append(target.variances)
    for j in (j for j in scales if abs(theta[j]) > EDGE - 1):
        steps = np.arange(0, EDGE + 1, INWARD_STEP) * -np.sign(theta[j])
        thetas = theta + np.outer(steps, np.arange(len(theta)) == j)
        heights = heights_at(target, thetas, np.tile(beta, (len(steps), 1)))
        theta = thetas[np.argmin(np.append(heights[1:] > heights[:-1], False))]
    return Start(theta, beta)


def _tops(heights: Array) -> Mask:
    """The inner peaks of a scan that are not far below its highest point."""
    around = np.maximum(np.append(heights[1:], np.inf), np.append(np.inf, heights[:-1]))
    return (heights > around) & (heights > heights.max() - DEPTH)


def _estimates(target: Target, thetas: Array, betas: Array) -> list[Estimate]:
    scales = target.unpack(thetas)
    return Points(betas, scales.factors, scales.nuisances).estimates()


def _scanned_peaks(target: Target, place: Start) -> list[Estimate]:
    """Of a Gaussian response's posterior along each SD, which the likelihood need not share."""
    problem, peaks = target.problem, []
    assert isinstance(problem, GaussianProblem)
    grid = np.arange(-EDGE, EDGE, INWARD_STEP)
    for j in _open_scales(target):
        thetas = np.tile(place.theta, (len(grid), 1))
        thetas[:, j] = grid
        scales = target.unpack(thetas)
        solution = problem.solve(scales.relative, scales.extras)
        if target.prior.dispersed:
            set_dispersion(target.prior, thetas, np.log(solution.squares / problem.count) / 2)
        set_mixing(target.prior, thetas, solution.coefficients / target.unpack(thetas).spreads)
        tops = _tops(log_posterior(target, thetas)) & (np.abs(grid - place.theta[j]) > INWARD_STEP)
        starts = map(problem.start_at, scales.relative[tops], scales.extras[tops])
        peaks += [problem.estimate_at(start, False) for start in starts]
    return peaks


def _shifted_peaks(target: Target, place: Start) -> list[Estimate]:
    """Where a Student response's groups split, the intercept can side with either part of each.

    These are the posterior's peaks on a grid of shifts of all rows and of the groups' SD.
    """
    problem = target.problem
    assert isinstance(problem, GeneralisedProblem)
    residuals = problem.rows.y - problem.offset - place.beta @ problem.design
    lowest, highest = np.quantile(residuals, [0.01, 0.99])
    shifts = np.linspace(lowest, highest, 25)
    constant = np.linalg.lstsq(problem.design.T, np.ones(len(residuals)))[0]
    widenings = np.linspace(-1.5, 2.5, 9)
    thetas = np.tile(place.theta, (len(widenings) * len(shifts), 1))
    thetas[:, 0] += widenings.repeat(len(shifts))
    betas = place.beta + np.outer(np.tile(shifts, len(widenings)), constant)
    heights = heights_at(target, thetas, betas).reshape(len(widenings), -1)
    around = sliding_window_view(np.pad(heights, 1, constant_values=-np.inf), (3, 3))
    tops = np.flatnonzero((heights == around.max(axis=(2, 3))) & (heights > heights.max() - DEPTH))
    return _estimates(target, thetas[tops], betas[tops])


def _noisier_peaks(target: Target, place: Start) -> list[Estimate]:
    """Coefficients can follow a stated prior that the data contradict, if the noise grows."""
    steps = np.arange(0, EDGE, INWARD_STEP / 2)
    points = np.zeros((len(steps), target.size))
    points[:, : target.scales] = place.theta
    points[:, target.variances] += steps
    points = points[_tops(log_posterior(target, points))]
    if not len(points):
        return []
    return _estimates(target, points[:, : target.scales].copy(), target.placed(points)[1])


def _absorbed_peaks(target: Target) -> list[Estimate]:
    """A dispersion formula can take an effect for scatter: of each term alone, or of them all."""
    blocks, every = target.prior.blocks, np.eye(len(target.guess.origin))
    terms = [range(first, first + size) for first, size, kind, _ in blocks if kind == MIXED]
    dropped = [*terms, [j for term in terms for j in term]] if len(terms) > 1 else terms
    kept = (np.delete(every, columns, axis=1) for columns in dropped)
    fits = ((own, target.problem.restricted(own).fit()) for own in kept if own.size)
    return [replace(peak, coefficients=own @ peak.coefficients) for own, peak in fits]


def further_peaks(target: Target, place: Start) -> list[Estimate]:
    """From scans about a mode, for the models that have one and can afford it."""
    prior, peaks = target.prior, []
    shapes = prior.block_priors[prior.blocks[:, 2] == STATED, SHAPE]
    if prior.dispersed and not set(shapes.tolist()) <= {Shape.FLAT, Shape.STUDENT}:
        peaks += _noisier_peaks(target, place)
    if target.graded:
        peaks += _shifted_peaks(target, place)
    if prior.gaussian and len(target.shaping) and target.reduction.cost < DEAREST_SCAN:
        peaks += _scanned_peaks(target, place)
        if len(prior.extras.blocks):
            peaks += _absorbed_peaks(target)
    return peaks


def cluster_peaks(target: Target, best: Estimate, most: int) -> tuple[list[Estimate], Array]:
    """A Student likelihood's peaks, ranked by their rough log masses, which come with them.

    The prior can lift a low peak above the rest, so this goes deeper than a search for the maximum.
    """
    problem = target.problem
    assert isinstance(problem, GeneralisedProblem)

    def log_priors(peaks: Sequence[Estimate]) -> Array:
        thetas = np.array([_theta_at(target, peak) for peak in peaks])
        points = target.points_at(thetas, np.array([peak.coefficients for peak in peaks]))
        # The prior may rule out a peak and yet allow its neighbourhood.
        return np.maximum(target.placed(points)[0], -1e10)

    grouped = len(problem.block_of) > 0
    peaks = scouted(problem, best, breadth=most, depth=DEPTH, effects=grouped, favour=log_priors)
    masses = np.array([peak.loglik for peak in peaks])
    return peaks, masses + log_priors(peaks) if peaks else masses


@dataclass(frozen=True)
class _Line:
    """One spherical effect of every level of a group term, each moved with all else held."""

    residuals: Array  # In sigmas.
    slopes: Array  # Of the predictor in the effect, likewise.
    levels: Indices
    u: Array
    df: float

    def _sums(self, values: Array) -> Array:
        return np.bincount(self.levels, values, len(self.u))

    def _squares(self, moves: Array) -> Array:
        return (self.residuals - moves[self.levels] * self.slopes) ** 2

    def heights(self, moves: Array) -> Array:
        return -self._sums(student_fall(self._squares(moves), self.df)) - (self.u + moves) ** 2 / 2

    def climbed(self, moves: Array) -> Array:
        for _ in range(6):
            pulls = self.slopes * (self.df + 1) / (self.df + self._squares(moves))
            precisions = self._sums(pulls * self.slopes) + 1
            moves = (self._sums(pulls * self.residuals) - self.u) / precisions
        return moves

    def starts(self) -> list[Array]:
        """Back to zero, and to each level's furthest row on either side."""
        fitting = self.residuals * self.slopes / (self.slopes**2 + 1)
        lowest, highest = np.zeros((2, len(self.u)))
        np.minimum.at(lowest, self.levels, fitting)
        np.maximum.at(highest, self.levels, fitting)
        return [-self.u, lowest, highest]

    def odds(self, trough: float) -> Array:
        """The log odds of each level's best other mode beyond a trough this deep."""
        here, best = self.heights(0 * self.u), np.full(len(self.u), -np.inf)
        for moves in map(self.climbed, self.starts()):
            there = self.heights(moves)
            between = np.min([self.heights(share * moves) for share in WAY], axis=0)
            apart = between < np.minimum(here, there) - trough
            best = np.where(apart, np.maximum(best, there - here), best)
        return best


def in_other_effects(target: Target, place: Start, trough: float, widened: float) -> float:
    """What the effects' other modes add to the log evidence, with SDs `widened` times these.

    That allows for the SDs' own uncertainty, and for the intercept's moving with the effects.
    A Student response has such modes where a group's rows split.
    """
    problem, scales = target.problem, target.unpack(place.theta[None])
    assert isinstance(problem, GeneralisedProblem)
    pattern, factor, nuisance = problem.pattern, scales.factors[0], scales.nuisances[0]
    sigma, inverse_df = problem.rows.dispersions(nuisance), nuisance[1]
    u, eta = spherical_mode(problem, scales, place.beta), place.beta @ problem.design
    add_effects(pattern, effects_from(pattern, factor, u), eta)
    residuals, total = (problem.rows.y - problem.offset - eta) / sigma, 0.0
    for slopes, levels in zip(pattern.loadings(factor) / sigma, pattern.place, strict=True):
        if pattern.prior.anchor[levels].all():  # Effects that depend on others cannot move singly.
            line = _Line(residuals, slopes * widened, levels, u / widened, 1 / inverse_df)
            total += float(np.logaddexp(0, line.odds(trough)).sum())
    return total
