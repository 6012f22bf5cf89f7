"""Means and contrasts that lie on a smooth, and so depend on its penalised coefficients.

Those are integrated out of the likelihood and have no profile. So both the confidence and the
support interval are normal ones, from the covariance in `likelihood/bends.py`.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from tercet.arrays import Array
from tercet.inference.references import Fisher
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.likelihood.bends import FittedBends
from tercet.regression.likelihood.problem import Points
from tercet.regression.parameters import Contrast
from tercet.regression.post.estimands import Estimands
from tercet.regression.testing.ratio_tests import RatioTests
from tercet.results.rows import ConfidenceRow, SupportRow, TestRow


def degrees_on_curves(fitted: FittedModel, rows: Array) -> Array:
    """For a t interval of each. They are at most the rows that the curves leave."""
    model, fixed = fitted.model, rows[:, : fitted.model.rank]
    spare = max(model.n - model.rank - fitted.bends.degrees.sum(), 1)
    found = np.full(len(rows), spare if model.family.dispersion else np.inf)
    # Only groups cost further df: a curve's own variance is in its covariance.
    if model.has_groups and (used := fixed.any(axis=1)).any():
        found[used] = np.fmin(found[used], fitted.tests.degrees(fixed[used]))
    return found


class Bent(Estimands):
    is_linear = False
    no_factor = (
        "A difference along a smooth has no Bayes factor, since no simpler model makes it zero. "
        "The smooth has its own in the fit."
    )

    def points(self) -> Points:
        return self.fitted.posterior.points()

    def _normal(self, names: Sequence[str], at: FittedBends) -> tuple[Array, Array, Array]:
        """Estimates, their slopes in the coefficients, and their variances."""
        point, tests = at.estimate, self.fitted.tests
        one = Points(point.coefficients[None], point.factor[None], point.nuisance[None])
        tangents = [self.tangent(name, point) for name in names]
        rows = np.array([each.coefficients for each in tangents])
        variances = ((rows @ at.covariance) * rows).sum(axis=1)
        for j, each in enumerate(tangents):
            if each.nuisance.any() and isinstance(tests, RatioTests):
                fixed = each.coefficients[: self.fitted.model.rank]
                with_extras = tests.variance(Contrast(fixed, each.nuisance))
                variances[j] += with_extras - tests.variance(Contrast(fixed))
        return np.concatenate([self.values(name, one) for name in names]), rows, variances

    def covariance(self, names: Sequence[str]) -> Array:
        rows = self._normal(names, self.fitted.bends)[1]
        return rows @ self.fitted.bends.covariance @ rows.T

    def _wald(self, name: str) -> tuple[float, float, Fisher]:
        [value], rows, [variance] = self._normal([name], self.fitted.bends)
        df = min(float(degrees_on_curves(self.fitted, rows)[0]), 1e9)
        return float(value), math.sqrt(variance), Fisher(1, df)

    def test(self, name: str) -> TestRow:
        value, error, reference = self._wald(name)
        p = reference.p(statistic := (value / error) ** 2 if error else 0.0)
        return TestRow("F", statistic, 1, reference.df_error, p, p_plain=p)

    def confidence(self, name: str, level: float) -> ConfidenceRow:
        if not self.fitted.tests.estimate.converged:
            return ConfidenceRow()
        (value, error, reference), test = self._wald(name), self.test(name)
        reach = error * math.sqrt(reference.critical(level))
        known = value, error, reference.df_error, test.signed_root(value), test.p
        return ConfidenceRow(*known, value - reach, value + reach)

    def support(self, name: str) -> SupportRow:
        [value], _, [variance] = self._normal([name], self.fitted.likeliest_bends)
        reach = math.sqrt(variance) * stdtrit(np.inf, (1 + self.fitted.settings.level) / 2)
        return SupportRow(value, value - reach, value + reach)

    def log_ratio(self, name: str) -> float:
        if not self.fitted.has_maximum:
            return math.nan
        [value], _, [variance] = self._normal([name], self.fitted.likeliest_bends)
        return float(value**2 / variance / 2) if variance else 0.0

    def normal_ends(self) -> tuple[Array, Array, Array]:
        values, rows, variances = self._normal(list(self.contrasts), self.fitted.bends)
        return values, np.sqrt(variances), degrees_on_curves(self.fitted, rows)
