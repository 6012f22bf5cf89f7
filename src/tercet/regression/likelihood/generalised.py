"""The peaks of the likelihood of a response that is not Gaussian."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from tercet.arrays import Array
from tercet.inference.optimise import maximise, positive_inverse
from tercet.regression.integrals.correction import Integration
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.other_starts import other_starts
from tercet.regression.likelihood.problem import HIGHER, Estimate, Surface, on_boundary, surface_at
from tercet.regression.likelihood.rivals import find_peaks, highest, other_shares
from tercet.regression.likelihood.row_likelihood import RowLikelihood
from tercet.regression.likelihood.variance_scan import FEW_LEVELS, corners
from tercet.regression.parameters import NONE, Layout
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.charts import Chart

LARGEST_SD = 30  # On the link scale. A larger one counts as infinite.
SMALL_SAMPLE = 500  # Rows.
CHEAP_SCAN = 2e6  # Estimated nanoseconds. A dearer one waits for signs of a second peak.
WORKING_ROUNDS = 2
SAME_VARIANCE = 4  # A ratio within which the working model's peak is the one already known.


class GeneralisedProblem(RowLikelihood):
    chainable: ClassVar[bool] = True

    def rivals(self, peak: Estimate) -> list[Estimate]:
        """Starts on any other ridges."""
        return other_shares(peak, self.unit) if self.split else []

    def _warm_start(self) -> Estimate:
        """Among many rows, a smooth's variances are first found in the working Gaussian model."""
        at, eta = self.first_guess(), self.guess
        is_plain = self.is_sum and self.rows.log_concave and not self.layout.size
        if self.pattern.of_groups.all() or not is_plain or len(eta) <= SMALL_SAMPLE:
            return at
        for _ in range(WORKING_ROUNDS):
            y, weights = self.linearised(eta, at.nuisance)
            working = GaussianProblem.from_rows(
                self.pattern, self.block_of, self.design, y, weights
            )
            working = replace(working, known_variance=1.0, thorough=False)
            if not (found := working.climb(replace(at, dispersion=1.0))).converged:
                break
            at = replace(at, coefficients=found.coefficients, factor=found.factor)
            add_effects(self.pattern, working.group_effects(found), eta := self.base(at))
        return at

    def _working_peaks(self, known: Estimate) -> list[Estimate]:
        """Starts at the other peaks of the Gaussian model that this one resembles there."""
        if not (len(self.block_of) and known.converged):
            return []
        (y, weights), pattern = self.working_data(known), self.pattern.at(known.extra)
        typical, design = weights.mean(), self.design
        working = GaussianProblem.from_rows(pattern, self.block_of, design, y, weights / typical)
        if not working.squares > 0:
            return []
        if working.groups_fit_exactly():  # Then nothing is left to estimate the noise from.
            working = replace(working, known_variance=1 / typical)
        here = replace(known, dispersion=typical**-0.5, extra=NONE, rivals=())
        many = pattern.block[:, 2].min() >= FEW_LEVELS and known.factor.diagonal().all()
        dear = many and working.scan().effort > CHEAP_SCAN
        if dear and not working.may_peak_elsewhere(working.estimate_at(here)):
            return []
        nearest = working.climb(here)
        found = [peak for peak in working.peaks(nearest) if peak.converged]
        others = [peak for peak in found if abs(peak.loglik - nearest.loglik) > 1e-4]
        # Each variance is judged beside the noise of one level.
        noise = np.diag(pattern.block[:, 2] / weights.sum())
        ours, theirs = (each.factor @ each.factor.T + noise for each in (known, nearest))
        ratios = np.linalg.eigvals(np.linalg.solve(ours, theirs)).real
        if np.abs(np.log(ratios)).max() > np.log(SAME_VARIANCE):
            others.append(nearest)
        return [replace(known, coefficients=at.coefficients, factor=at.factor) for at in others]

    @property
    def few_levels(self) -> bool:
        return self.pattern.fewest_groups < FEW_LEVELS and len(self.offset) <= SMALL_SAMPLE

    def _without_noise(self, peak: Estimate) -> list[Estimate]:
        """The peak, magnified: all the groupings together may put every row in its category."""
        largest = np.abs(peak.factor).max()
        separable = self.one_category_each and self.integration.propagated
        if not (separable and 1 < largest < LARGEST_SD):
            return []
        times, factor = LARGEST_SD / largest, LARGEST_SD * np.eye(len(peak.factor))
        coefficients, extra = times * peak.coefficients, peak.extra.copy()
        extra[: self.rows.parameters - 1] *= times  # Any cuts.
        return [replace(self.first_guess(), coefficients=coefficients, factor=factor, extra=extra)]

    def _further_starts(self, peaks: Sequence[Estimate]) -> list[Estimate]:
        top = peaks[0]
        starts = self.rivals(top)
        if self.few_levels:  # Then the working model is too rough a guide.
            plain = self.first_guess()
            starts += [replace(plain, factor=self.unit * each) for each in corners(self.block_of)]
            starts += self._without_noise(top)
        return starts + self._working_peaks(top) + other_starts(self, peaks)

    def peaks(self, start: Estimate | None = None) -> list[Estimate]:
        starts = [start, *start.rivals] if start else [self._warm_start()]
        found = find_peaks(self.climb, starts, self._further_starts, self.family.heavy_tailed)
        if start and not found[0].converged:
            afresh = self.peaks()
            return found if found[0].loglik > afresh[0].loglik + HIGHER else afresh
        return found

    def fit(self, start: Estimate | None = None) -> Estimate:
        return highest(self.peaks(start))

    def refit(self, rougher: Estimate) -> Estimate:
        """From the peaks that a rougher integral has, with no search for others."""
        starts = [rougher, *rougher.close_rivals]
        return highest(find_peaks(self.climb, starts, lambda _: [], self.family.heavy_tailed))

    def heights(self, points: Sequence[Estimate]) -> Array:
        integrator = self.integrator()
        found = [integrator.value(self.base(at), at.factor, at.nuisance) for at in points]
        return np.array(found) + self.integration.missed

    def climb(self, start: Estimate) -> Estimate:
        objective = self.objective()
        coordinates = objective.coordinates
        x, inverse = objective.loosen(coordinates.of(start)), None
        if self.integration.propagated and start.converged and not start.unbounded:
            # Near a peak, Laplace's curvature will do to begin with, and is far cheaper.
            inverse = positive_inverse(self.integrated(Integration()).objective().curvature(x))
        found = on_boundary(objective, maximise(objective, x, inverse=inverse), coordinates)
        estimate = coordinates.estimate(found.x, found.value)
        # With their groups' help the terms can fit perfectly, and then an SD grows without limit.
        unbounded = np.abs(estimate.factor).max(initial=0) > LARGEST_SD * self.unit
        if unbounded and self.integration.propagated:
            return replace(estimate, converged=found.converged, unbounded=True)
        return replace(estimate, converged=found.converged and not unbounded)

    def surface(
        self, estimate: Estimate, chart: Chart | None = None, layout: Layout | None = None
    ) -> Surface:
        objective = self.objective(chart, layout)
        return surface_at(objective, objective.coordinates, estimate, self.rivals(estimate))
