"""Which values and models do the data support?"""

import math

import numpy as np
import pandas as pd

from tercet.answers.answer import Working, lazy, make_table, warn
from tercet.answers.fit_notes import boundaries, fit_warnings
from tercet.answers.fits import Fits
from tercet.answers.intervals import Interval, Intervals
from tercet.answers.record import LikelihoodRecord
from tercet.answers.references import chi_square_drop
from tercet.models.phylogeny import TERM
from tercet.progress import announce


def escaped_estimate(interval: Interval) -> float:
    """Under separation the estimate lies at the interval's open end; NaN if both or none is."""
    return sum(end for end in interval if math.isinf(end)) or math.nan


class Likelihood:
    """Maximum likelihood, with every constant kept and every parameter counted."""

    def __init__(self, fits: Fits, working: Working) -> None:
        self._fits, self._model, self._working = fits, fits.model, working
        self._exists = not fits.model.family.quasi

    @lazy
    def _intervals(self) -> Intervals:
        fits = self._fits
        return Intervals(
            self._model, fits.problem_of(fits.best), fits.best.estimate, fits.separation
        )

    @lazy
    def terms(self) -> pd.DataFrame:
        """`log_lr` for each term against the model without it, its `df`, and `delta_aic`."""
        rows: dict[str, list[float]] = {term.name: [] for term in self._model.terms}
        for term in self._model.terms if self._exists else ():
            pair = self._fits.type_two(term)
            rows[term.name] = [pair.log_ratio, pair.df, 2 * (pair.log_ratio - pair.df)]
        if self._model.phylogeny:
            rows[TERM] = self._fits.gain_over(self._fits.without_tree)
        warn(fit_warnings(self._fits))
        return make_table(rows, ["log_lr", "df", "delta_aic"])

    @lazy
    def coefficients(self) -> pd.DataFrame:
        """Each `estimate`, and the `lower` and `upper` ends of its support interval."""
        model, design = self._model, self._model.design
        names, drop = design.predictors.column_names, chi_square_drop(model.asked.level)
        rows: dict[str, list[float]] = {name: [] for name in [*names, *model.scale_names]}
        if self._exists:
            best, infinite = (
                self._fits.best.estimate,
                self._fits.separation.affects(design.contrasts),
            )
            for j in np.flatnonzero(design.estimable):
                announce(f"Profiling {names[j]}")
                interval = self._intervals.of_contrast(design.contrasts[j], drop)
                value = design.contrasts[j] @ best.coefficients
                rows[names[j]] = [escaped_estimate(interval) if infinite[j] else value, *interval]
            scales = model.printed_scales(best.factor[None], np.array([best.dispersion]))[:, 0]
            for name, value in zip(model.scale_names, scales, strict=True):
                rows[name] = [value, *self._intervals.of_scale(name, drop)]
        warn(fit_warnings(self._fits))
        return make_table(rows, ["estimate", "lower", "upper"])

    @lazy
    def loglik(self) -> float:
        return self._fits.best.estimate.loglik if self._exists else math.nan

    @property
    def n_parameters(self) -> int:
        """Coefficients, variances, correlations and any dispersion."""
        return self._model.design.rank + self._fits.scale_count + self._model.family.quasi

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.loglik)

    @property
    def aicc(self) -> float:
        k, spare = self.n_parameters, self._model.n - self.n_parameters - 1
        return self.aic + 2 * k * (k + 1) / spare if spare > 0 else math.nan

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self._model.n) - 2 * self.loglik

    @lazy
    def notes(self) -> list[str]:
        if not self._exists:
            instead = ' The family "negbin" has all three.' * (self._model.family.takes == "counts")
            return [
                f"The {self._model.family.name} family gives only a mean and a variance, not a "
                f"likelihood, so there is no likelihood or Bayesian answer.{instead}"
            ]
        return list(boundaries(self._fits))

    @lazy
    def record(self) -> LikelihoodRecord:
        method, nodes = "maximum likelihood", self._fits.best.nodes
        if self._model.mixed and self._model.gaussian:
            method += ", not REML"
        elif self._model.mixed:
            method += f", {nodes}-node quadrature" if nodes > 1 else ", Laplace approximation"
        return LikelihoodRecord(
            terms=self.terms, coefficients=self.coefficients, method=method,
            support=math.exp(chi_square_drop(self._model.asked.level)), loglik=self.loglik,
            n_parameters=self.n_parameters, aic=self.aic, aicc=self.aicc, bic=self.bic,
        )  # fmt: skip
