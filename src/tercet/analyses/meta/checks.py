"""Whether the effects suit their model: their shape, any outlier, and small-study effects."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtr

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.language.expressions import spell
from tercet.regression.answers.fitted import FittedModel, fitted_to
from tercet.regression.checking.check import PlainCheck
from tercet.regression.checking.checks import (
    FINDING,
    MEASURES,
    Outcome,
    anderson_darling,
)
from tercet.regression.checking.loo import Loo, LooRecord
from tercet.regression.doubts.formulas import adding
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.results.working import lazy, quietly

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.figure import Figure

_FEWEST = 10  # Rows, for a test of the funnel (Sterne et al. 2011).
_MEASURES = {
    "distribution": MEASURES["distribution"],
    "outlier": "largest standardised residual",
    "small studies": "slope on the standard error",
}


class MetaCheck(PlainCheck):
    workspace: FittedModel
    _measures = _MEASURES
    _if_none = "There are too few rows for any check."

    def __init__(self, fitted: FittedModel, funnel: "Callable[[], Figure]") -> None:
        self.workspace, self._model, self._funnel = fitted, fitted.model, funnel

    @cached_property
    def _standardised(self) -> Array:
        """About the terms alone, with every level's variance in the scale."""
        model, estimate = self._model, self.workspace.tests.estimate
        basis, whole = (
            model.design.basis,
            1 / model.response.size + np.square(estimate.factor).sum(),
        )
        problem = self.workspace.fits.problem
        assert isinstance(problem, GaussianProblem)
        known = problem.covariance(estimate)
        left = np.maximum(whole - np.einsum("in,ij,jn->n", basis, known, basis), 1e-6 * whole)
        return (model.response.y - model.fixed_part(estimate.coefficients)) / np.sqrt(left)

    def _distribution(self) -> Outcome:
        if len(z := np.sort(self._standardised)) < _FEWEST or not np.ptp(z):
            return Outcome()
        value, p = anderson_darling((z - z.mean()) / z.std(ddof=1))
        if not (p < FINDING and value > 0.003 * len(z)):
            return Outcome(value, p)
        problem = "The effects are not normal, so the prediction interval may mislead."
        return Outcome(value, p, problem, "Look for a moderator that divides them.")

    def _outlier(self) -> Outcome:
        """Against the scatter of the rest, by Bonferroni's rule."""
        model, z = self._model, self._standardised
        df, worst = model.n - model.design.rank, int(np.abs(z).argmax())
        if df < 3:
            return Outcome()
        rest = max((z @ z * df / model.n - z[worst] ** 2) / (df - 1), 1e-12)
        # Sampling error alone sets a floor to the scatter, however alike the rest are.
        floor = 1 / (
            1 + np.square(self.workspace.tests.estimate.factor).sum() * model.response.size[worst]
        )
        p = min(2 * model.n * stdtr(df - 1, -abs(z[worst]) / math.sqrt(max(rest, floor))), 1.0)
        if not p < FINDING:
            return Outcome(abs(z[worst]), p)
        problem = (
            f"Outlier: {model.table.row_name(int(model.frame.rows[worst]))} is far from the rest."
        )
        advice = (
            "Check its sign and units. If they are right, report the result with and without it."
        )
        return Outcome(abs(z[worst]), p, problem, advice)

    def _small_studies(self) -> Outcome:
        """Egger's test, as a moderator of the same model."""
        model = self._model
        if model.n < _FEWEST:
            return Outcome()
        text = str(model.asked.variance)
        formula = adding(model.frame, f"sqrt({spell(text) if text in model.table.names else text})")
        try:
            wider = fitted_to(replace(model.asked, formula=formula, priors=None), model.table)
        except InputError:
            return Outcome()
        added = [x for x in wider.model.estimable if x not in model.contrasts and x != "Intercept"]
        if len(added) != 1:
            return Outcome()
        with wider.working(), quietly():
            row = wider.tests.contrast(wider.model.estimable[added[0]])
        if not row.p < FINDING:
            return Outcome(row.estimate, row.p)
        problem = (
            "Less precise rows have other effects than precise ones, so the funnel is lopsided."
        )
        advice = (
            "Publication bias can cause that, as can real differences between small and large "
            "studies, and a variance that is worked out from the effect, as that of Hedges' g is."
        )
        return Outcome(row.estimate, row.p, problem, advice)

    def _run(self) -> dict[str, Outcome]:
        checks = self._distribution, self._outlier, self._small_studies
        return {name: check() for name, check in zip(_MEASURES, checks, strict=True)}

    @lazy
    def left_out(self) -> Loo:
        return Loo(self.workspace)

    @property
    def loo(self) -> LooRecord:
        """Its numbers are NaN."""
        return self.left_out.record

    def plot(self) -> "Figure":
        """The funnel plot."""
        return self._funnel()
