"""A Cox model's likelihood, whose rows do not fall apart into a sum.

With group terms it is Ripatti and Palmgren's (2000): Laplace's approximation, with its curvature
taken where the coefficients and the group effects together maximise the penalised likelihood.
"""

import math
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.optimise import Differenced, maximise
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.threads import check_stop
from tercet.regression.families.cox import held_by_risk, risks_of
from tercet.regression.hazards import walks
from tercet.regression.hazards.risk_sets import Risks
from tercet.regression.integrals.correction import Integrator
from tercet.regression.likelihood.generalised import LARGEST_SD, GeneralisedProblem
from tercet.regression.likelihood.problem import Coordinates, Estimate, on_boundary
from tercet.regression.response.links import LOG
from tercet.regression.sparse import algebra
from tercet.regression.sparse.charts import Chart
from tercet.regression.sparse.pattern import Pattern
from tercet.regression.sparse.reduction import Elimination, Products, Reduction, cross_products

# The information is a diagonal less a term for each event. Beyond so many, neighbours share one.
MOST_APART, SHARED = 128, 48
MOST_STEPS, STEP = 100, 1e-4
# The last move in u: for second differences of the determinant, for a peak, and on the way to one.
FINE, SETTLED, ROUGH = 1e-10, 1e-7, 1e-6


class Periods(NamedTuple):
    """Runs of neighbouring events."""

    of_event: Indices
    starts: Indices  # And then the end.
    spans: Indices  # As `Risks` gives them.


@kernel
def _predict(
    pattern: Pattern, factor: Array, u: Array, spare: Array, grouped: Array, eta: Array
) -> float:
    """Write ZΛu and add it to eta. Returns the log prior of u."""
    algebra.scale_effects(pattern, factor, u, spare)
    algebra.fill(grouped, 0.0)
    algebra.add_effects(pattern, spare, grouped)
    for i in range(len(eta)):
        eta[i] += grouped[i]
    return algebra.pull_to_prior(pattern, u, spare)


@inner
def _add_row(
    pattern: Pattern, design: Array, grouped: Array, i: int, amount: float, out: Array, k: int
) -> None:
    size = len(design)
    for c in range(size):
        out[k, c] += amount * design[c, i]
    out[k, size] += amount * grouped[i]
    for a in range(len(pattern.z)):
        out[k, size + 1 + np.int64(pattern.place[a, i])] += amount * pattern.z[a, i]


@kernel
def _by_period(
    periods: Periods,
    pattern: Pattern,
    design: Array,
    by_row: tuple[Array, Array, Array],
    hazards: Array,
    changes: Array,
    out: Array,
) -> None:
    """The products of each period's expected events with the design, with Zb and with Z.

    `by_row` has Zb, risks and expected events. `hazards` come as each event's step and then a zero,
    and are summed from each to the last. A row goes straight into its first and last periods, and
    into those between as `changes` in the risk set.
    """
    (grouped, risks, expected), starts = by_row, periods.starts
    for event in range(len(hazards) - 2, -1, -1):
        hazards[event] += hazards[event + 1]
    for i in range(len(risks)):
        risk, rest, end = risks[i], expected[i], periods.spans[1, i]
        if periods.spans[0, i] < end:
            first, last = periods.of_event[periods.spans[0, i]], periods.of_event[end - 1]
            if last > first:
                _add_row(pattern, design, grouped, i, risk, changes, first + 1)
                rest -= risk * (hazards[starts[first + 1]] - hazards[end])
                if end < len(hazards) - 1:  # Or else it stays to the end of the walk.
                    partly = risk * (hazards[starts[last]] - hazards[end])
                    _add_row(pattern, design, grouped, i, -risk, changes, last)
                    _add_row(pattern, design, grouped, i, partly, out, last)
            _add_row(pattern, design, grouped, i, rest, out, first)
    for k in range(1, len(out)):
        hazard = hazards[starts[k]] - hazards[starts[k + 1]]
        before, at_risk, sums = changes[k - 1], changes[k], out[k]
        for j in range(len(sums)):
            at_risk[j] += before[j]
            sums[j] += at_risk[j] * hazard


class _Point(NamedTuple):
    value: float  # Penalised.
    beta: Array
    u: Array
    grouped: Array  # Zb
    risks: Risks


class _Mode(NamedTuple):
    point: _Point
    log_determinant: float = math.nan
    reduction: Reduction | None = None  # Of Newton's step from here, at any Λ.

    @property
    def height(self) -> float:
        return -math.inf if self.reduction is None else self.point.value - self.log_determinant


class _Newton:
    """Climbs in the group effects and these columns' coefficients, each time from the last mode."""

    def __init__(self, problem: "PartialProblem", design: Array) -> None:
        self.problem, self.design = problem, design
        self.counts = np.diff(problem.periods.starts)
        self.start = np.zeros(len(design)), np.zeros(len(problem.pattern.begin))
        # The unknowns are each period's baseline and then the coefficients.
        self.baselines, self.own = slice(len(self.counts)), slice(len(self.counts), None)
        self.constant = np.diag(np.append(self.counts, np.full(len(design) + 1, 1e-10)))
        sums = np.append(design @ problem.rows.y, 0)  # The intercept is free, and so is held.
        self.constant[self.own, self.own] += np.outer(sums, sums) / self.counts.sum()

    def _at(self, pattern: Pattern, base: Array, factor: Array, beta: Array, u: Array) -> _Point:
        eta, grouped = base + beta @ self.design, np.empty(len(base))
        log_prior = _predict(pattern, factor, u, np.empty(len(u)), grouped, eta)
        risks = risks_of(self.problem.rows, eta)
        return _Point(risks.loglik + log_prior, beta, u, grouped, risks)

    def _products(self, here: _Point) -> Products:
        problem, design, risks, own = self.problem, self.design, here.risks, self.own
        expected, size = risks.expected(), len(design) + 1
        pulled = problem.rows.y + expected * (here.grouped - 1)
        plain = cross_products(problem.pattern, design, expected, pulled)
        by_row = here.grouped, LOG.inverse(risks.eta), expected
        changes, out = np.zeros((2, len(self.counts), size + len(here.u)))
        hazards = np.concatenate([risks.steps, [0.0]])
        _by_period(problem.periods, problem.pattern, design, by_row, hazards, changes, out)
        xx, across = self.constant.copy(), out[:, :size]
        xx[self.baselines, own], xx[own, self.baselines] = across, across.T
        xx[own, own] += plain.xx
        return Products(plain.zz, np.concatenate([out[:, size:], plain.zx]), xx)

    def _step(self, found: Elimination) -> tuple[Array, Array, float]:
        """The change in the coefficients, the new u, and twice the gain from that change."""
        step = np.linalg.solve(found.reduced[:-1, :-1], pull := found.reduced[:-1, -1])
        return step[self.own], found.spherical(step), float(step @ pull)

    def climb(
        self, base: Array, factor: Array, extra: Array, tolerance: float, near: _Mode | None = None
    ) -> _Mode:
        """A mode with the same `base` gives a first step, whatever its Λ."""
        pattern, factor = self.problem.pattern.at(extra), np.ascontiguousarray(factor)
        at, (beta, u) = partial(self._at, pattern, base, factor), self.start
        if near and near.reduction:
            change, u, _ = self._step(near.reduction.at(factor, extra))
            beta = near.point.beta + change
        here = at(beta, u)
        for _ in range(MOST_STEPS):
            check_stop()
            reduction = Reduction(self.problem.pattern, self._products(here))
            found = reduction.at(factor, extra)
            if not math.isfinite(here.value + found.reduced.sum()):
                break
            change, u, gain = self._step(found)
            move = u - here.u
            # Where the data are separated, a coefficient never settles but its gain vanishes.
            if np.abs(move).max() < tolerance and gain < 1e-9:
                self.start = here.beta, here.u
                left = found.reduced[self.baselines, self.baselines] / self.counts
                return _Mode(
                    here, found.log_determinant + np.linalg.slogdet(left)[1] / 2, reduction
                )
            for halvings in range(40):
                trial = at(here.beta + change / 2**halvings, here.u + move / 2**halvings)
                if trial.value >= here.value - 1e-9 * (1 + abs(here.value)):
                    break
            here = trial
        self.start = np.zeros(len(beta)), np.zeros(len(u))
        return _Mode(here._replace(value=-math.inf, beta=self.start[0], u=self.start[1]))


class _JointModes:
    """Of the coefficients and the group effects together, at one Λ after another."""

    def __init__(self, problem: "PartialProblem") -> None:
        self.newton, self.offset = _Newton(problem, problem.design), problem.offset
        self.recent: deque[tuple[Array, _Mode]] = deque(maxlen=3)

    def __call__(self, factor: Array, extra: Array, tolerance: float = FINE) -> _Mode:
        place = np.concatenate([factor.ravel(), extra])
        nearest = min(self.recent, key=lambda x: math.dist(x[0], place), default=(place, None))[1]
        mode = self.newton.climb(self.offset, factor, extra, tolerance, nearest)
        self.recent.append((place, mode))
        return mode


class PenalisedLaplace:
    """Each search starts from a mode that an earlier one found."""

    def __init__(self, problem: "PartialProblem") -> None:
        self.problem, self._joint_mode = problem, _JointModes(problem)
        self._given = _Newton(problem, problem.design[:0])
        self._determinants: dict[bytes, float] = {}

    def _determinant(self, factor: Array, extra: Array) -> float:
        if (key := factor.tobytes() + extra.tobytes()) not in self._determinants:
            self._determinants[key] = self._joint_mode(factor, extra).log_determinant
        return self._determinants[key]

    def _mode(self, base: Array, factor: Array, nuisance: Array) -> _Point:
        """Of the group effects alone."""
        return self._given.climb(base, factor, nuisance[1:], FINE).point

    def _whole(self, mode: _Point, base: Array, factor: Array, nuisance: Array) -> float:
        events = self.problem.rows.y
        value = mode.value - (events @ base) ** 2 / events.sum() / 2  # As the family's loop does.
        return float(np.fmax(value - self._determinant(factor, nuisance[1:]), -math.inf))

    def value(self, base: Array, factor: Array, nuisance: Array) -> float:
        return self._whole(self._mode(base, factor, nuisance), base, factor, nuisance)

    def __call__(self, base: Array, factor: Array, nuisance: Array) -> tuple[float, Array, Array]:
        problem, mode = self.problem, self._mode(base, factor, nuisance)
        events, in_factor = problem.rows.y, np.zeros(factor.shape)
        value, scores = self._whole(mode, base, factor, nuisance), events - mode.risks.expected()
        algebra.add_factor_slopes(problem.pattern, scores, mode.u, in_factor)
        for c, a in np.argwhere(np.equal.outer(problem.block_of, problem.block_of)):
            step = np.zeros_like(factor)
            step[c, a] = STEP
            up, down = (self._determinant(factor + h, nuisance[1:]) for h in (step, -step))
            in_factor[c, a] -= (up - down) / (2 * STEP)
        return value, scores - events * (events @ base) / events.sum(), in_factor


@dataclass(frozen=True, kw_only=True)
class PartialProblem(GeneralisedProblem):
    @cached_property
    def periods(self) -> Periods:
        """Each has one time of events or, where there are many, an equal share of the hazard."""
        risks = risks_of(self.rows, np.zeros(len(self.offset)))
        codes = firsts = risks.ties[0]
        if len(np.unique(firsts)) > MOST_APART:
            table, hazards = risks.table, np.cumsum(risks.steps)
            strata = np.cumsum(table[walks.OPENS]).repeat(table[walks.EVENTS])
            codes = strata + hazards[firsts] // (hazards[-1] / SHARED)
        _, starts, of_event = np.unique(codes, return_index=True, return_inverse=True)
        return Periods(of_event, np.append(starts, len(codes)), risks.spans)

    def for_sampling(self) -> Self:
        """The same integral, with the intercept held as group effects need."""
        return replace(self, rows=held_by_risk(self.rows)) if len(self.block_of) else self

    def integrator(self) -> Integrator:
        return PenalisedLaplace(self) if len(self.block_of) else super().integrator()

    def climb(self, start: Estimate) -> Estimate:
        """In the variances alone: the best coefficients for each are the joint mode's."""
        if not len(self.block_of):
            return super().climb(start)
        coordinates, events = Coordinates(Chart(self.block_of), self.layout), self.rows.y
        modes, size = _JointModes(self), coordinates.chart.size
        # The likelihood is nearly a parabola in an SD below the noise of one level, and in its log
        # above that. So the search is in asinh(SD / noise).
        noise = np.sqrt(self.pattern.block[coordinates.chart.rows, 2] / events.sum())

        def placed(x: Array) -> Array:
            return np.concatenate([noise * np.sinh(x[:size].clip(-9, 9)), x[size:]])

        def mode_at(x: Array, tolerance: float = ROUGH) -> _Mode:
            x = placed(x)
            return modes(coordinates.factors(x[None])[0], coordinates.extra(x), tolerance)

        x = coordinates.loosened(coordinates.of(start))
        x[:size] = np.arcsinh(x[:size] / noise)
        objective = Differenced(
            lambda xs: np.array([mode_at(x).height for x in xs]),
            step=2e-3,
            sizes=np.ones_like,
            noise=ROUGH / 100,
        )
        found = maximise(objective, x, trusted=1e-3, most_steps=40)
        found = on_boundary(objective, found, coordinates)
        mode = mode_at(found.x, SETTLED)
        best = coordinates.estimate(placed(found.x), mode.height)
        if not (found.converged and mode.reduction and np.abs(best.factor).max() < LARGEST_SD):
            return super().climb(start)
        # The constant among the columns holds the intercept.
        beta, constant = mode.point.beta, np.linalg.lstsq(self.design.T, np.ones(len(events)))[0]
        beta = beta - constant * (events @ (beta @ self.design + self.offset)) / events.sum()
        best = replace(best, coefficients=beta, converged=True)
        if self.layout.size and not best.factor.diagonal().all():
            # At an SD of zero a correlation has no slope, though another value may allow a rise.
            return max(best, super().climb(start), key=lambda peak: (peak.converged, peak.loglik))
        return best

    def spherical_effects(self, base: Array, factor: Array, nuisance: Array) -> Array:
        if not len(self.block_of):
            return np.empty(0)
        return _Newton(self, self.design[:0]).climb(base, factor, nuisance[1:], SETTLED).point.u

    def flat_directions(self, estimate: Estimate) -> tuple[Array, Array]:
        """Along which the likelihood is level, and the differences that must stay positive."""
        base, design = self.base(estimate), self.design
        information = self.family.information(self.rows, design, base, estimate.nuisance)
        values, vectors = np.linalg.eigh(information)
        if not (directions := vectors[:, values < 1e-6]).size:
            return directions, directions
        first, second = risks_of(self.rows, base).pairs()
        along = directions.T @ design
        return directions, along[:, first] - along[:, second]
