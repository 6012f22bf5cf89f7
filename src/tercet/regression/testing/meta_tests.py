"""Tests for rows with known sampling variances, with the variances between them by REML."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.inference.profile import crossing
from tercet.inference.references import ChiSquare, Fisher
from tercet.regression.covariance.heterogeneity import TAU
from tercet.regression.likelihood.fits import Fits
from tercet.regression.parameters import Contrast, Interval
from tercet.regression.testing.gaussian_tests import GaussianTests
from tercet.regression.testing.satterthwaite import combined
from tercet.regression.testing.wald_references import wald_f
from tercet.results.prose.citations import cited
from tercet.results.rows import TestRow, judged


class MetaTests(GaussianTests):
    @property
    def has_one_level(self) -> bool:
        return len(self.model.covariances) == 1

    @property
    def basis(self) -> str:
        if self.has_one_level:
            return cited("REML with the Knapp–Hartung adjustment", "Knapp and Hartung 2003")
        return super().basis

    def _statistic_q(self, tau: float) -> float:
        """The weighted squares about the terms, with only this SD between the rows."""
        relative = np.zeros((1, *self.estimate.factor.shape))
        relative[0, -1, -1] = tau / self.estimate.dispersion
        return float(self.problem.solve(relative).squares[0] / self.problem.known_variance)

    @cached_property
    def cochran(self) -> TestRow:
        """That nothing but sampling error is left."""
        reference = ChiSquare(self.problem.count, name="Cochran's Q")
        return judged(self._statistic_q(0.0), reference, reference)

    @cached_property
    def covariance(self) -> Array:
        plain = self.problem.covariance(self.estimate)
        if not self.has_one_level:
            return plain
        return plain * self._statistic_q(self.estimate.factor[0, 0]) / self.problem.count

    def degrees(self, contrasts: Array) -> Array:
        rows = np.full(len(contrasts), float(self.problem.count))
        if self.has_one_level:
            return rows
        each = [rows, super().degrees(contrasts), self.units.degrees(contrasts)]
        # A scaled chi-square for a sum of them has at least the df of its least part.
        return np.maximum(np.min(each, axis=0), 1)

    def _test(
        self,
        contrasts: Array,
        shift: Array | float,
        ratio: Callable[[], TestRow] | None = None,
        of_term: bool = True,
    ) -> TestRow:
        plain = Fisher(len(contrasts), self.problem.count)
        if not len(contrasts) or not self.estimate.converged:
            return TestRow(df=plain.df, df_error=plain.df_error)
        parts = np.linalg.eigh(contrasts @ self.covariance @ contrasts.T)[1].T @ contrasts
        df_error = min(max(combined(self.degrees(parts)), 1), self.units.degrees(contrasts).min())
        values = contrasts @ (self.estimate.coefficients - shift)
        return judged(wald_f(contrasts, values, self.covariance), Fisher(plain.df, df_error), plain)

    def single(self, contrast: Contrast) -> TestRow:
        return self._test(contrast.coefficients[None], 0.0)

    def between(self, larger: Fits, smaller: Fits) -> TestRow:
        return super().between(larger, smaller) if smaller.model.covariances else self.cochran

    def _q_profile(self) -> Interval:
        """Where Q meets its chi-square's quantiles (Viechtbauer 2007)."""
        tail, ends = (1 - self.model.asked.level) / 2, []
        unit, most = self.estimate.dispersion, self._statistic_q(0.0)
        for wanted in special.chdtri(self.problem.count, [tail, 1 - tail]):

            def fall(x: float) -> float:
                return math.log(most / self._statistic_q(unit * x))

            found = crossing(fall, math.log(most / wanted), 0, 1, 1e7, 1e-9) if most > wanted else 0
            ends.append(unit * found)
        return ends[0], ends[1]

    def scales(self) -> dict[str, tuple[float, Interval]]:
        # Where the rows agree too well for any tau, Q's interval is empty.
        if self.has_one_level and self.estimate.converged and (ends := self._q_profile())[1]:
            return {TAU: (float(self.estimate.factor[0, 0]), ends)}
        return super().scales()
