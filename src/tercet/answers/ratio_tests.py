"""Likelihood-ratio tests for responses that are not Gaussian, and their intervals."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from tercet.answers.fits import Fits, Fitted, Nested, scales_at
from tercet.answers.intervals import Interval, Intervals
from tercet.answers.likelihood import escaped_estimate
from tercet.answers.references import (
    ChiSquare,
    EstimatedVariance,
    Fisher,
    Reference,
    chi_square_drop,
    plain_unless_liberal,
)
from tercet.arrays import Array
from tercet.engines import bartlett
from tercet.engines.generalised import GeneralisedProblem
from tercet.engines.optimise import positive_inverse
from tercet.engines.reduction import weighted_gram
from tercet.engines.working_model import WorkingModel
from tercet.models.families import Form
from tercet.models.frame import Term


class RatioTests:
    def __init__(self, fits: Fits, intervals: Intervals) -> None:
        self.fits, self.model, self.intervals = fits, fits.model, intervals
        self.estimate, self.family = fits.best.estimate, fits.model.family
        self.spare = self.model.n - self.model.design.rank
        self.dispersion = fits.pearson / self.spare if self.family.quasi else 1.0
        self._working: dict[int, WorkingModel] = {}

    @cached_property
    def method(self) -> str:
        if self.family.quasi:
            return "F tests of the deviance"
        method, design = "likelihood-ratio tests", self.model.design
        if not (self.model.mixed or self.family.dispersion) or not self.estimate.converged:
            return method
        by_f = [term.name for term in self.model.terms if self.term(term)[0] == "LR F"]
        if 0 < len(by_f) < len(self.model.terms):
            return f"{method}, referred to F for {', '.join(by_f)}"
        alone = not self.model.terms and np.isfinite(self.degrees(design.contrasts)).any()
        return method + ", referred to F" * bool(by_f or alone)

    @property
    def covariance(self) -> Array:
        return self.covariance_of(self.model.design.rank)

    def covariance_of(self, size: int) -> Array:
        """Of the coefficients, with as many extras before them as make up `size`."""
        return self._covariance[-size:, -size:]

    @cached_property
    def _covariance(self) -> Array:
        """From the expected information for the models of R's glm, and else from the observed."""
        model, problem = self.model, self.fits.problem_of(self.fits.best)
        assert isinstance(problem, GeneralisedProblem)
        if model.mixed or model.extra_count or self.family.form == Form.BETA:
            return positive_inverse(problem.information(self.estimate)) * problem.unit**2
        eta, link = self.fits.linear_predictor, self.family.link
        variance = self.family.variance(
            link.inverse(eta), model.response.size, self.estimate.dispersion
        )
        tiny = 1e-300 if self.family.form == Form.GAMMA else 1e-15
        weights = np.where(variance > tiny, link.slope(eta) ** 2 / np.maximum(variance, tiny), 0)
        # R scales a gamma model's errors by Pearson's dispersion too.
        scaled = self.family.quasi or self.family.form == Form.GAMMA
        scale = self.fits.pearson / self.spare if scaled else 1.0
        return scale * positive_inverse(weighted_gram(problem.design, weights))

    def _cumulants(self, mean: Array) -> tuple[Array, Array, Array]:
        """Each row's second, third and fourth. Other links borrow the canonical one's."""
        if not self.model.response.success:
            return mean, mean, mean
        weights = self.model.response.size * mean * (1 - mean)
        return weights, weights * (1 - 2 * mean), weights * (1 - 6 * mean * (1 - mean))

    @cached_property
    def _shared_excess(self) -> bartlett.ContrastExcess:
        # Like a null fit, these means are partly pooled, so that a level of zeros still counts.
        mean = self.family.link.inverse(self.fits.linear_predictor)
        pooled = self._cumulants((mean + mean.mean()) / 2)
        return bartlett.ContrastExcess(self.model.design.basis, *pooled)

    def _shares_excess(self, contrast: Array) -> bool:
        """For one of very many coefficients, unless it must agree with the test of its term."""
        design = self.model.design
        return not bartlett.is_affordable_for_each(self.model.n, design.rank) and not any(
            np.array_equal(design.contrasts[at], [contrast]) for at in design.positions.values()
        )

    def _bartlett(self, larger: Array, tested: Array, null: Array, shared: bool) -> float:
        """The mean of D over its df, at the null fit."""
        model, response, df = self.model, self.model.response, len(tested)
        events = (
            min(response.y.sum(), response.failures.sum()) if response.success else response.y.sum()
        )
        plenty = (
            events > 100 * larger.shape[1] and model.n > 20 * larger.shape[1] and model.n > 2000
        )
        if plenty or not bartlett.is_affordable(model.n, larger.shape[1]):
            return 1.0
        if shared:
            excess = self._shared_excess(tested[0])
        else:
            eta = null @ model.design.basis + model.frame.offset
            cumulants = self._cumulants(self.family.link.inverse(eta))
            design = larger.T @ model.design.basis
            smaller = np.linalg.qr(tested.T, mode="complete")[0][:, df:].T @ design
            excess = bartlett.excess(design, *cumulants) - bartlett.excess(smaller, *cumulants)
        # Beyond this the expansion itself fails, and the data are too few for any small p.
        return min(max(1 + excess / df, 1.0), 1.6)

    def _spends_on_slopes(self, larger: Fitted) -> bool:
        """Binary data say so little that a singular fit's `ratio` is already allowance enough."""
        response = self.model.response
        if not any(block.term.effects.terms for block in self.model.blocks):
            return False
        singular = np.abs(larger.estimate.factor.diagonal()).min() <= 1e-4
        return not (singular and response.success and response.size.max() == 1)

    def _large_sample(self, larger: Fitted, tested: Array) -> Reference:
        """The reference that allows for estimated variances, but not for few events."""
        df, n = len(tested), self.model.n
        if self.family.quasi:
            return Fisher(df, self.spare)
        if not self.model.mixed:
            dispersed = self.family.dispersion
            return EstimatedVariance(df, n - larger.rank, n) if dispersed else ChiSquare(df)
        if id(larger) not in self._working:
            problem = self.fits.problem_of(larger)
            assert isinstance(problem, GeneralisedProblem)
            self._working[id(larger)] = WorkingModel(problem, larger.estimate)
        working = self._working[id(larger)]
        found = working.replication(tested)
        if self.family.dispersion and found.df_error > n - larger.rank:
            found = replace(found, units=n, df_error=n - larger.rank, ratio=1.0)
        if found.df_error > 1e4:
            return ChiSquare(df)
        plain = EstimatedVariance(df, found.df_error, found.units, found.ratio)
        if not self._spends_on_slopes(larger):
            return plain
        # The groups' slopes act as covariates of their intercepts, and spend df as those do.
        left = max(found.df_error * working.kenward_roger.share_left(tested), 0.5)
        return plain_unless_liberal(plain, replace(plain, df_error=left))

    def reference(
        self, larger: Fitted, tested: Array, null: Array, shared: bool = False
    ) -> Reference:
        """For the hypothesis that these rows, times the larger fit's coefficients, are zero."""
        plain, family = self._large_sample(larger, tested), self.family
        if (
            family.quasi
            or family.dispersion
            or self.model.extra_count
            or self.model.response.categories
        ):
            return plain
        # With groups this is the factor of the same rows without them: the least that is due.
        factor = self._bartlett(larger.columns, tested, null, shared)
        return plain_unless_liberal(plain, ChiSquare(len(tested), factor))

    def nested(self, pair: Nested, shift: Array | float = 0.0) -> list:
        """`shift` is the smaller model's extra offset, in the design's basis."""
        if math.isnan(pair.log_ratio):
            return ["none", math.nan, pair.df]
        reference = self.reference(pair.larger, pair.tested, pair.smaller.coordinates + shift)
        statistic = 2 * pair.log_ratio / (self.dispersion * pair.df if self.family.quasi else 1)
        return [reference.name, statistic, pair.df, reference.df_error, reference.p(statistic)]

    def term(self, term: Term) -> list:
        return self.nested(self.fits.type_two(term))

    def contrast(self, contrast: Array, level: float | None = None) -> list[float]:
        value = float(contrast @ self.estimate.linear(len(contrast)))
        if not self.estimate.converged:
            return [value]
        null = self.intervals.profile(contrast).at(0.0)
        statistic = 2 * max(self.estimate.loglik - null.value, 0.0) / self.dispersion
        reference: Reference = ChiSquare(1)
        if len(contrast) == self.model.design.rank:
            shared = self._shares_excess(contrast)
            reference = self.reference(
                self.fits.best, contrast[None], null.x[-len(contrast) :], shared
            )
        drop = self.dispersion * reference.critical(level or self.model.asked.level) / 2
        interval = self.intervals.of_contrast(contrast, drop)
        root, error = math.copysign(math.sqrt(statistic), value), math.nan
        if self.fits.separation.affects(contrast):
            value = escaped_estimate(interval)
        else:
            error = math.sqrt(contrast @ self.covariance_of(len(contrast)) @ contrast)
        return [value, error, reference.df_error, root, reference.p(statistic), *interval]

    def degrees(self, contrasts: Array) -> Array:
        if not (self.model.mixed or self.family.dispersion or self.family.quasi):
            return np.full(len(contrasts), np.inf)
        found = [self._large_sample(self.fits.best, row[None]).df_error for row in contrasts]
        return np.nan_to_num(found, nan=np.inf)

    def scales(self) -> dict[str, tuple[float, Interval]]:
        model, estimate = self.model, self.estimate
        if self.family.quasi:
            return {"dispersion": (self.dispersion, (math.nan, math.nan))}
        drop = chi_square_drop(model.asked.level)
        return {
            name: (value, self.intervals.of_scale(name, drop))
            for name, value in scales_at(model, estimate).items()
        }
