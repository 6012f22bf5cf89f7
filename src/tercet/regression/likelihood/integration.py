"""Maximise a generalised mixed model's true likelihood, by the cheapest route that reaches it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from tercet.arrays import Array
from tercet.inference.optimise import positive_inverse
from tercet.numerics.log_weights import log_mean_exp
from tercet.numerics.threads import run_all
from tercet.progress import announce
from tercet.regression.integrals.components import ByComponent, has_small_components
from tercet.regression.integrals.correction import Integration, Tilt, spreads
from tercet.regression.integrals.graded import GradedQuadrature
from tercet.regression.integrals.laplace import WEIGHT, Laplace
from tercet.regression.integrals.particles import Particles
from tercet.regression.integrals.propagation import NARROW, Propagation, StandIn
from tercet.regression.integrals.quadrature import NODE_COUNTS as GAUSS_NODES
from tercet.regression.likelihood.generalised import SMALL_SAMPLE, GeneralisedProblem
from tercet.regression.likelihood.problem import Estimate

# All in log-likelihood. Laplace may miss this at the maximum, and where the SDs' intervals end.
LAPLACE_ERROR, LAPLACE_ERROR_AT_ENDS = 0.03, 0.1
PROMISED = 0.1
GOAL, MOST_ERROR = 0.025, 0.045  # Standard errors.
NODES_AGREE = 0.01
WORTH_TILTING = 0.25  # A smaller correction moves no estimate by a tenth of its standard error.
NODE_COUNTS = (3, 5, 7, 10, 15, 22, 32, 64, 128, 256, 512, 1024, 2048, 4096)
MOST_POINTS = 70_000  # In one product rule.
REPLICATES, USUAL_PARTICLES, FEWEST_PARTICLES = 8, 32, 8
DEAR = 1e7  # Estimated nanoseconds for one more particle in each replicate.
MOST_SCORES = 2e7
EFFORT_LIMIT = 6e10  # Estimated nanoseconds, for one value of the integral.

Point = tuple[Array, Array, Array]  # The predictor without group effects, Λ, and the nuisance.


@dataclass(frozen=True, slots=True)
class Gap:
    """The true log-likelihood less the approximate one, and how it was measured."""

    value: float
    error: float
    nodes: int = 0
    particles: int = 0


OUT_OF_REACH = Gap(math.nan, math.inf)


class TrueIntegral:
    def __init__(self, problem: GeneralisedProblem) -> None:
        self.problem = problem

    @cached_property
    def particles(self) -> Particles | ByComponent:
        sites = self.problem.sites
        return Particles(sites) if self.problem.is_sum else ByComponent(sites, self.problem.pattern)

    @cached_property
    def laplace(self) -> Laplace:
        return Laplace(self.problem.rows, self.problem.pattern)

    @cached_property
    def propagation(self) -> Propagation:
        return Propagation(self.problem.sites, self.laplace)

    def point(self, estimate: Estimate) -> Point:
        return self.problem.base(estimate), estimate.factor, estimate.nuisance

    def _rough(self, at: Point, propagated: bool) -> tuple[float, StandIn]:
        if propagated:
            return self.propagation.value(*at), self.propagation.stand_in
        value, stand_in = self.laplace.value(*at), StandIn(self.problem.sites)
        stand_in.copy_mode(self.laplace, at[1])
        return value if stand_in.solve(*at[1:]) else -math.inf, stand_in

    def _enough_nodes(self, stand_in: StandIn, at: Point) -> tuple[int, float, float]:
        """The fewest that agree with the next count, the change to it, and its value."""
        counts = [n for n in NODE_COUNTS if n**self.particles.dimensions <= MOST_POINTS]
        counts = [n for n in counts if self.particles.cost(n, 1) < EFFORT_LIMIT / 4]
        if self.problem.rows.heavy_tailed:  # Few nodes can agree, and all miss a second peak.
            counts = [n for n in counts if n >= min(32, counts[-2])]
        values: list[float] = []
        change, before = math.inf, math.inf
        for count in counts:
            values.append(self.particles.log_likelihood(stand_in, *at, count, 1, 0))
            if len(values) > 1:
                before, change = change, abs(values[-1] - values[-2])
            # Wide sites make the values swing, and then two can agree by chance.
            if change < NODES_AGREE and (before < 30 * NODES_AGREE or change < 1e-4):
                return counts[len(values) - 2], change, values[-1]
        return counts[-1], change, values[-1]

    def gap(self, at: Point, propagated: bool, goal: float = GOAL, fewest: int = 0) -> Gap:
        rough, stand_in = self._rough(at, propagated)
        if not math.isfinite(rough):
            return OUT_OF_REACH
        nodes, change, value = self._enough_nodes(stand_in, at)
        if not (self.particles.draws and change < MOST_ERROR):
            return Gap(value - rough, change, nodes, 1)
        each = self.particles.cost(nodes, REPLICATES)
        count = max(fewest, USUAL_PARTICLES if each < DEAR else FEWEST_PARTICLES)
        most = min(EFFORT_LIMIT / each, MOST_SCORES / self.particles.draws)
        while True:
            logs = self._replicates(stand_in, at, nodes, count)
            value = float(log_mean_exp(logs))
            error = math.hypot(float(logs.std(ddof=1)) / math.sqrt(REPLICATES), change)
            hopeless = count * (error / max(goal, MOST_ERROR)) ** 2 > 16 * most
            if not error > goal or 2 * count > most or hopeless:
                return Gap(value - rough, error, nodes, count)
            # Among few particles the error falls faster than by the root of their number.
            most_doublings = min(2 if count < USUAL_PARTICLES else 4, math.log2(most / count))
            count *= 2 ** int(min(math.ceil(2 * math.log2(error / goal)), most_doublings))

    def _replicates(self, stand_in: StandIn, at: Point, nodes: int, count: int) -> Array:
        def estimate(replicate: int) -> float:
            return self.particles.log_likelihood(stand_in, *at, nodes, count, replicate)

        cost = REPLICATES * self.particles.cost(nodes, count)
        return np.array(run_all(estimate, range(REPLICATES), cost / 10))

    def _widened(self, at: Point) -> Point:
        """With each variance near the upper end of its interval, were it the only one."""
        (base, factor, nuisance), pattern = at, self.problem.pattern
        levels = pattern.block[:, 2]
        weights = np.abs(self.laplace.work.by_row[WEIGHT])
        information = np.bincount(pattern.entry[:, 0], pattern.z**2 @ weights)
        noise = levels / (information + 1e-3 / self.problem.unit**2)
        variances = factor @ factor.T
        more = (variances.diagonal() + noise) * np.minimum(3 * np.sqrt(2 / levels), 2)
        return base, np.linalg.cholesky(variances + np.diag(more)), nuisance

    def _laplace_within(self, at: Point, allowed: float) -> bool:
        if self.laplace.error_bound(*at, NARROW) < PROMISED:
            return True
        apart = self.propagation.value(*at) - self.laplace.value(*at)
        if not abs(apart) < 2 * allowed:
            return False
        gap = self.gap(at, True, goal=allowed / 2)
        return abs(apart + gap.value) + gap.error < allowed

    def laplace_serves(self, estimate: Estimate, intervals: bool) -> bool:
        at = self.point(estimate)
        if not self._laplace_within(at, LAPLACE_ERROR):
            return False
        return not intervals or self._laplace_within(self._widened(at), LAPLACE_ERROR_AT_ENDS)

    def tilt(self, estimate: Estimate, how: Integration, gap: Gap) -> Tilt:
        """By least squares, from the gaps a standard error away, with the same random numbers."""
        problem = self.problem.integrated(how)
        objective = problem.objective()
        x = objective.coordinates.of(estimate)
        variances, axes = np.linalg.eigh(positive_inverse(objective.curvature(x)))
        steps = (axes * np.sqrt(variances).clip(max=0.3 + np.abs(x) @ axes**2 / 4)).T
        features, gaps = [], []
        for point in np.vstack([x, x + steps, x - steps]):
            at = objective.unpack(point)
            rough, stand_in = self._rough(at, how.propagated)
            if math.isfinite(rough):
                true = self.particles.log_likelihood(stand_in, *at, gap.nodes, gap.particles, 0)
                coefficients = problem.unit * point[objective.scales :]
                features.append(np.append(coefficients, spreads(*at[1:])))
                gaps.append(true - rough)
        moves = np.array(features) - features[0]
        # A variance that these steps hardly move has no slope that they could show.
        slopes = np.linalg.lstsq(moves, np.array(gaps) - gaps[0], rcond=1e-5)[0]
        in_coefficients, in_spreads = np.split(slopes, [len(problem.design)])
        in_base = in_coefficients @ problem.design / problem.squares
        base, factor, nuisance = self.point(estimate)
        level = in_base @ base + in_spreads @ spreads(factor, nuisance)
        return Tilt(in_base, in_spreads, float(level), abs(gap.value) + WORTH_TILTING)


def _with_enough_nodes(
    problem: GeneralisedProblem, start: Estimate | None
) -> tuple[Estimate, Integration]:
    nodes = 9
    estimate = problem.integrated(Integration(nodes)).fit(start)
    while estimate.converged:
        # Enough for the upper end of the SD's interval too.
        high = estimate.factor * min(1 + 2 / math.sqrt(len(problem.pattern.begin)), 1.6)
        needed = problem.enough_nodes(estimate.coefficients, high, estimate.nuisance, 1e-4)
        if needed <= nodes:
            break
        nodes = needed
        estimate = problem.integrated(Integration(nodes)).refit(estimate)
    return estimate, Integration(nodes)


def _by_component(
    problem: GeneralisedProblem, start: Estimate | None, like: Integration
) -> tuple[Estimate, Integration]:
    counts = [count for count in (7, 10, 15, 22, 32, 64) if count >= min(like.nodes, 32)]
    for nodes, more in pairwise(counts):
        start = problem.integrated(Integration(nodes)).fit(start)
        [finer] = problem.integrated(Integration(more)).heights([start])
        if start.converged and abs(finer - start.loglik) < LAPLACE_ERROR:
            return start, Integration(nodes)
    assert start
    return replace(start, converged=False), Integration(nodes, error=math.inf)


def _nodes_serve(problem: GeneralisedProblem, estimate: Estimate, nodes: int) -> bool:
    """Nodes about one mode cannot follow a very long tail, and may never meet a second mode."""
    if nodes == GAUSS_NODES[-1] or not problem.rows.heavy_tailed:
        return nodes < GAUSS_NODES[-1]
    order, at = problem.groups.order, (estimate.coefficients[None], estimate.factor[0])
    [true] = GradedQuadrature(problem.groups).values(
        problem.design[:, order], problem.offset[order], *at, estimate.nuisance[None]
    )
    return bool(abs(true - estimate.loglik) < LAPLACE_ERROR + 1e-5 * len(order))


def _has_false_peaks(problem: GeneralisedProblem) -> bool:
    """Among few rows, the negative weights of extra zeros can cancel Laplace's determinant."""
    return problem.is_mixture and len(problem.offset) <= SMALL_SAMPLE


def _corrected(
    integral: TrueIntegral, estimate: Estimate, how: Integration, fewest: int, top: float
) -> tuple[Estimate, Integration]:
    """From the maximum of a smooth approximation to that of the true likelihood."""
    problem, tilts = integral.problem, 0
    # A sub-model far under the `top` is needed only to 1% of its likelihood ratio.
    slack = max(1.0, 0.003 * (top - estimate.loglik) / GOAL)
    while True:
        at = integral.point(estimate)
        gap = integral.gap(at, how.propagated, slack * GOAL, fewest)
        if not gap.error < slack * MOST_ERROR:
            return replace(estimate, converged=False), replace(how, error=math.inf)
        tilted = how.tilt(*at)[0] if how.tilt else 0.0
        # A tilt that has been followed far is made again.
        stale = how.tilt is None or (0 < tilts < 4 and abs(tilted) > 1)
        if abs(gap.value) < WORTH_TILTING or not stale:
            break
        how, tilts = replace(how, tilt=integral.tilt(estimate, how, gap)), tilts + 1
        estimate = replace(problem.integrated(how).climb(estimate), rivals=estimate.rivals)
        if not estimate.converged:
            return estimate, how
        fewest = gap.particles
    missed = gap.value - tilted
    how = replace(how, missed=missed, error=gap.error, particles=gap.particles)
    rivals = tuple(replace(rival, loglik=rival.loglik + missed) for rival in estimate.rivals)
    return replace(estimate, loglik=estimate.loglik + missed, rivals=rivals), how


def fit_integrated(
    problem: GeneralisedProblem,
    start: Estimate | None = None,
    whole: tuple[Estimate, Integration] | None = None,
    laplace_allowed: bool = True,
) -> tuple[Estimate, Integration]:
    """A sub-model is given the fit of the `whole`, and takes no rougher route than that did."""
    if not len(problem.block_of) or problem.family.partial:
        return problem.fit(start), Integration()
    top, like = (whole[0].loglik, whole[1]) if whole else (-math.inf, Integration())
    first, how, integral = None, Integration(), TrueIntegral(problem)
    if not problem.is_sum:
        if problem.is_mixture and has_small_components(problem.pattern):
            return _by_component(problem, start, like)
        if not (first := problem.fit(start)).converged:
            return first, how
        return _corrected(integral, first, how, like.particles, top)
    if problem.one_intercept:
        first, how = _with_enough_nodes(problem, start)
        if first.converged and _nodes_serve(problem, first, how.nodes):
            return first, how
    elif like.is_laplace and not _has_false_peaks(problem):
        first = problem.fit(start)
        served = laplace_allowed and first.converged
        if served and integral.laplace_serves(first, intervals=not whole):
            return first, how
    announce("Integrating over the group effects")
    rough = problem.integrated(Integration(propagated=True, tilt=like.tilt))
    # Where Laplace fails, it prefers huge variances.
    if first and first.converged and (how.nodes > 1 or abs(first.factor).max() < 2 * problem.unit):
        estimate = rough.fit(first) if problem.few_levels else rough.refit(first)
    else:
        estimate = rough.fit(start)
    if not (estimate.converged or problem.rows.log_concave):  # Its sweeps need not settle.
        if first and how.nodes > 1:
            return first, how
        rough, estimate = problem, first or problem.fit(start)
    if not estimate.converged:
        return estimate, rough.integration
    return _corrected(integral, estimate, rough.integration, like.particles, top)
