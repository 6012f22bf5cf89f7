"""F and t tests for a Gaussian response, or likelihood ratios for few, unequal groups."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.design.design import orthonormalise
from tercet.design.terms import Term
from tercet.inference.references import (
    ChiSquare,
    Fisher,
    chi_square_drop,
    sigma_confidence,
)
from tercet.progress import announce
from tercet.regression.likelihood.fits import Fits, Nested, complement, estimated_scales
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.intervals import Intervals, profiles_of
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.parameters import Contrast, Interval
from tercet.regression.testing.bartlett import variance_columns, variance_reference
from tercet.regression.testing.bootstrap import replicates_for
from tercet.regression.testing.boundary_tests import boundary_test
from tercet.regression.testing.ratio_tests import RatioTests
from tercet.regression.testing.tests import Tests
from tercet.regression.testing.wald_references import WaldReferences, wald_f
from tercet.results.prose.citations import cited
from tercet.results.rows import ConfidenceRow, TestRow, judged


class GaussianTests(Tests):
    def __init__(self, fits: Fits) -> None:
        assert isinstance(fits.problem, GaussianProblem)
        announce("Frequentist tests")
        self.problem = replace(fits.problem, reml=True)
        model, residual = fits.model, fits.model.residual
        # Whether the variances are estimated by REML, and their uncertainty is allowed for.
        self.by_reml = model.mixed or (model.layout.size > 0 and (not residual or residual.by_reml))
        if model.has_only_sigma:
            estimate = self.problem.fit()
        elif self.by_reml:
            best = fits.best.estimate
            estimate = self.problem.fit(replace(best, rivals=best.rivals + fits.restarts))
        else:
            estimate = self.problem.estimate_at(fits.best.estimate, fits.best.estimate.converged)
        super().__init__(fits, estimate)
        self.design = model.design

    @property
    def basis(self) -> str:
        if self.by_reml:
            return cited("REML with Satterthwaite df", "Satterthwaite 1946")
        return "generalised least squares" if self.model.residual else "exact F and t tests"

    @cached_property
    def covariance(self) -> Array:
        return self.problem.covariance(self.estimate)

    @cached_property
    def _wald(self) -> WaldReferences:
        return WaldReferences(self.problem, self.estimate, self.shared, self.by_reml)

    @cached_property
    def _ratios(self) -> RatioTests:
        ratios = RatioTests(self.fits, profiles_of(self.fits))
        ratios.shared = self.shared
        return ratios

    def degrees(self, contrasts: Array) -> Array:
        return self._wald.degrees(contrasts)

    def _by_ratio(self, contrasts: Array, of_term: bool) -> bool:
        """Whether few units leave F with no known distribution, and a simulation can stand in."""
        if self.model.has_only_sigma or not self.units.are_few(contrasts):
            return False
        if not self.by_reml:  # A tree's parameter bends to favour the term that it is fitted with.
            return True
        known, key = self.shared.by_ratio, (contrasts.round(9).tobytes(), of_term)
        if key not in known:
            affordable = replicates_for(self.fits, of_term) > 0
            known[key] = affordable and not self._wald.serves(contrasts, of_term)
        return known[key]

    def _term(self, term: Term) -> TestRow:
        """Against the full model's residual variation, as Type II sums of squares are."""
        design = self.design
        larger, smaller = design.type_two(term)
        if design.tests_own_column(term):
            contrasts = orthonormalise(design.contrasts[design.positions[term.name]].T)[0].T
            return self._test(contrasts, 0.0, lambda: self._ratios.term(term))
        contrasts, shared = self._added(design.subspace(larger), design.subspace(smaller))

        def in_full_model() -> TestRow:
            if len(larger) == len(self.model.terms):
                return self._ratios.term(term)
            null = self.fits.within(complement(contrasts))
            return self._ratios.nested(Nested(self.fits.best, null))

        return self._test(contrasts, shared, in_full_model)

    def nested(self, pair: Nested, shift: Array | float = 0.0) -> TestRow:
        contrasts, shared = self._added(pair.larger.columns, pair.smaller.columns)
        return self._test(contrasts, shift + shared, lambda: self._ratios.nested(pair, shift))

    def _added(self, larger: Array, smaller: Array) -> tuple[Array, Array]:
        """Contrasts for what one subspace adds to another, and the estimate's part in that one."""
        # Orthogonal in the rows' weights to the smaller model, so that it tests only the term.
        gram = self.problem.products.xx[:-1, :-1]
        # Weights that are estimated from few units favour the term, but a tree's hardly vary.
        if any(each.is_term for each in self.model.structures):
            gram = np.linalg.inv(self.covariance)
        added = orthonormalise(larger, smaller)[0]
        weighted = smaller.T @ gram
        added = added - smaller @ np.linalg.solve(weighted @ smaller, weighted @ added)
        # The contrasts ignore this part but for rounding, which a huge intercept would magnify.
        shared = smaller @ (smaller.T @ self.estimate.coefficients)
        return orthonormalise(gram @ added)[0].T, shared

    def _test(
        self,
        contrasts: Array,
        shift: Array | float,
        ratio: Callable[[], TestRow],
        of_term: bool = True,
    ) -> TestRow:
        if not len(contrasts) or not self.estimate.converged:
            return TestRow(df=len(contrasts), df_error=self.problem.count)
        values, plain = (
            contrasts @ (self.estimate.coefficients - shift),
            self._wald.plain(contrasts),
        )
        statistic = wald_f(contrasts, values, self.covariance)
        if self._by_ratio(contrasts, of_term):
            return ratio()._replace(p_plain=plain.p(statistic))
        return judged(statistic, self._wald.corrected(contrasts, values, of_term), plain)

    def _restricted(self, fits: Fits) -> Estimate:
        return self.estimate if fits is self.fits else GaussianTests(fits).estimate

    def between(self, larger: Fits, smaller: Fits) -> TestRow:
        if larger.model.covariances != smaller.model.covariances:
            return boundary_test(smaller, larger)
        df = larger.model.scale_count - smaller.model.scale_count
        high, low = self._restricted(larger), self._restricted(smaller)
        if not (df and high.converged and low.converged):
            return TestRow(df=df)
        columns = variance_columns(larger.model), variance_columns(smaller.model)
        reference = variance_reference(self.model, *columns)
        return judged(2 * max(high.loglik - low.loglik, 0.0), reference, ChiSquare(df))

    @cached_property
    def _intervals(self) -> Intervals:
        fits, problem, estimate = self.fits, self.problem, self.estimate
        if self.model.layout.size and not self.by_reml:
            problem, estimate = replace(problem, reml=False), fits.best.estimate
        return Intervals(
            self.model, problem, estimate, fits.separation_at(estimate), fits.restarter()
        )

    def _of_variances(self, contrast: Contrast, level: float) -> ConfidenceRow:
        intervals, columns = self._intervals, variance_columns(self.model)
        held = complement(contrast.nuisance[: len(columns)]).T @ columns
        reference, surface = variance_reference(self.model, columns, held), intervals.surface
        interval = intervals.of_contrast(contrast, reference.critical(level) / 2)
        statistic = 2 * max(self.estimate.loglik - intervals.null_fit(contrast).loglik, 0.0)
        direction, error = surface.coordinates.direction(contrast)[0], math.nan
        if not intervals.separation.frees(contrast):
            error = math.sqrt(direction @ surface.best.inverse @ direction)
        test = judged(statistic, reference, reference)
        root = test.signed_root(self.estimate.value_of(contrast))
        value = intervals.estimated(contrast, interval)
        return ConfidenceRow(value, error, math.nan, root, test.p, *interval)

    def single(self, contrast: Contrast) -> TestRow:
        row = contrast.coefficients
        if not self.model.has_only_sigma:
            if term := self.term_of(row):
                return self.term(term)
            if not self.units.is_level(row):
                return self._test(row[None], 0.0, lambda: self._ratios.single(contrast), False)
        reference = Fisher(1, float(self.degrees(row[None])[0]))
        statistic = (row @ self.estimate.coefficients) ** 2 / (row @ self.covariance @ row)
        return judged(statistic, reference, self._wald.plain(row[None]))

    def _contrast(self, contrast: Contrast, level: float) -> ConfidenceRow:
        if contrast.nuisance.size:
            return self._of_variances(contrast, level)
        row, test = contrast.coefficients, self.single(contrast)
        value, error = (
            float(row @ self.estimate.coefficients),
            math.sqrt(row @ self.covariance @ row),
        )
        if math.isnan(test.df_error):
            ends = self._ratios.interval(contrast, level)
        else:
            reach = error * math.sqrt(
                Fisher(1, test.df_error, factor=test.correction).critical(level)
            )
            ends = value - reach, value + reach
        return ConfidenceRow(value, error, test.df_error, test.signed_root(value), test.p, *ends)

    def scales(self) -> dict[str, tuple[float, Interval]]:
        model, level = self.model, self.model.asked.level
        values = estimated_scales(model, self.estimate)
        if values and model.has_only_sigma:
            lower, upper = sigma_confidence(values["sigma"], self.problem.count, level)
            return {"sigma": (values["sigma"], (lower, upper))}
        drop = chi_square_drop(level)
        return {
            name: (value, self._intervals.of_scale(name, drop)) for name, value in values.items()
        }
