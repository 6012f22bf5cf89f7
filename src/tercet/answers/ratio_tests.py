"""Likelihood-ratio tests for responses that are not Gaussian, and their intervals."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from tercet.answers.fits import Fits, Fitted, Nested
from tercet.answers.intervals import Interval, Intervals
from tercet.answers.likelihood import escaped_estimate
from tercet.answers.references import (
    ChiSquare,
    EstimatedVariance,
    Fisher,
    Reference,
    chi_square_drop,
)
from tercet.arrays import Array
from tercet.engines import bartlett
from tercet.engines.generalised import GeneralisedProblem
from tercet.engines.optimise import positive_inverse
from tercet.engines.reduction import weighted_gram
from tercet.engines.working_model import WorkingModel
from tercet.models.frame import Term

# The chi-square reference is kept, as other software has it, while its true level is under this.
WORST_LEVEL = 0.065


class RatioTests:
    def __init__(self, fits: Fits, intervals: Intervals) -> None:
        self.fits, self.model, self.intervals = fits, fits.model, intervals
        self.estimate, self.family = fits.best.estimate, fits.model.family
        self.spare = self.model.n - self.model.design.rank
        self.dispersion = fits.pearson / self.spare if self.family.quasi else 1.0
        self._working: dict[int, WorkingModel] = {}
        self.method = "F tests of the deviance" if self.family.quasi else "likelihood-ratio tests"
        if self.model.blocks or self.family.dispersion:
            self.method += ", referred to F"

    @cached_property
    def covariance(self) -> Array:
        """From the expected information as in R's glm, or with groups from the observed."""
        model, problem = self.model, self.fits.problem_of(self.fits.best)
        assert isinstance(problem, GeneralisedProblem)
        if model.blocks:
            rank = model.design.rank
            return positive_inverse(problem.information(self.estimate))[-rank:, -rank:]
        eta, link = self.fits.linear_predictor, self.family.link
        variance = self.family.variance(
            link.inverse(eta), model.response.size, self.estimate.dispersion
        )
        weights = np.where(variance > 1e-15, link.slope(eta) ** 2 / np.maximum(variance, 1e-15), 0)
        return self.dispersion * positive_inverse(weighted_gram(problem.design, weights))

    def _bartlett(self, larger: Array, tested: Array, null: Array) -> float:
        """The mean of D over its df, at the null fit. Other links borrow the canonical one's."""
        model, response, df = self.model, self.model.response, len(tested)
        events = (
            min(response.y.sum(), response.failures.sum()) if response.success else response.y.sum()
        )
        plenty = (
            events > 100 * larger.shape[1] and model.n > 20 * larger.shape[1] and model.n > 2000
        )
        if plenty or not bartlett.is_affordable(model.n, larger.shape[1]):
            return 1.0
        mean = self.family.link.inverse(null @ model.design.basis + model.frame.offset)
        weights = slopes = bends = mean
        if response.success:
            weights = response.size * mean * (1 - mean)
            slopes, bends = weights * (1 - 2 * mean), weights * (1 - 6 * mean * (1 - mean))
        design = larger.T @ model.design.basis
        smaller = np.linalg.qr(tested.T, mode="complete")[0][:, df:].T @ design
        excess = [bartlett.excess(each, weights, slopes, bends) for each in (design, smaller)]
        # Beyond this the expansion itself fails, and the data are too few for any small p.
        factor = min(1 + (excess[0] - excess[1]) / df, 1.6)
        holds = factor <= 1 or chdtrc(df, ChiSquare(df).critical(0.95) / factor) < WORST_LEVEL
        return 1.0 if holds else factor

    def reference(self, larger: Fitted, tested: Array, null: Array) -> Reference:
        """For the hypothesis that these rows, times the larger fit's coefficients, are zero."""
        df, n = len(tested), self.model.n
        if self.family.quasi:
            return Fisher(df, self.spare)
        if self.model.blocks:
            if id(larger) not in self._working:
                problem = self.fits.problem_of(larger)
                assert isinstance(problem, GeneralisedProblem)
                self._working[id(larger)] = WorkingModel(problem, larger.estimate)
            found = self._working[id(larger)].replication(tested)
            if self.family.dispersion and found.df_error > n - larger.rank:
                found = replace(found, units=n, df_error=n - larger.rank, ratio=1.0)
            if found.df_error > 1e4:
                return ChiSquare(df)
            return EstimatedVariance(df, found.df_error, found.units, found.ratio)
        if self.family.dispersion:
            return EstimatedVariance(df, n - larger.rank, n)
        return ChiSquare(df, self._bartlett(larger.columns, tested, null))

    def nested(self, pair: Nested, shift: Array | float = 0.0) -> list:
        """`shift` is the smaller model's extra offset, in the design's basis."""
        if math.isnan(pair.log_ratio):
            return ["none", math.nan, pair.df]
        reference = self.reference(pair.larger, pair.tested, pair.smaller.coordinates + shift)
        statistic = 2 * pair.log_ratio / (self.dispersion * pair.df if self.family.quasi else 1)
        return [reference.name, statistic, pair.df, reference.df_error, reference.p(statistic)]

    def term(self, term: Term) -> list:
        return self.nested(self.fits.type_two(term))

    def contrast(self, contrast: Array) -> list[float]:
        value = float(contrast @ self.estimate.coefficients)
        if not self.estimate.converged:
            return [value]
        null = self.intervals.profile(contrast).at(0.0)
        statistic = 2 * max(self.estimate.loglik - null.value, 0.0) / self.dispersion
        reference = self.reference(self.fits.best, contrast[None], null.x[-len(contrast) :])
        drop = self.dispersion * reference.critical(self.model.asked.level) / 2
        interval = self.intervals.of_contrast(contrast, drop)
        root, error = math.copysign(math.sqrt(statistic), value), math.nan
        if self.fits.separation.affects(contrast):
            value = escaped_estimate(interval)
        else:
            error = math.sqrt(contrast @ self.covariance @ contrast)
        return [value, error, reference.df_error, root, reference.p(statistic), *interval]

    def degrees(self, contrasts: Array) -> Array:
        if not (self.model.blocks or self.family.dispersion or self.family.quasi):
            return np.full(len(contrasts), np.inf)
        found = [self.reference(self.fits.best, row[None], row).df_error for row in contrasts]
        return np.nan_to_num(found, nan=np.inf)

    def scales(self) -> dict[str, tuple[float, Interval]]:
        model, estimate = self.model, self.estimate
        if self.family.quasi:
            return {"dispersion": (self.dispersion, (math.nan, math.nan))}
        values = model.printed_scales(estimate.factor[None], np.array([estimate.dispersion]))[:, 0]
        drop = chi_square_drop(model.asked.level)
        return {
            name: (value, self.intervals.of_scale(name, drop))
            for name, value in zip(model.scale_names, values, strict=True)
        }
