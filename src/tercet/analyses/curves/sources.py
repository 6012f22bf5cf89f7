"""A curve's rows for the tables of the three answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tercet.analyses.curves.estimands import Estimand
from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.remarks import about_estimates, about_the_search
from tercet.analyses.curves.testing import Units, units_of, within
from tercet.arrays import Array
from tercet.inference.precision import Evidence, judged
from tercet.inference.references import chi_square_drop, sigma_confidence
from tercet.messages import Code, listing
from tercet.progress import announce
from tercet.results.prose.citations import cited
from tercet.results.rows import ConfidenceRow, CredibleRow, Peak, RatioRow, SupportRow, TestRow
from tercet.results.sources import (
    BayesSource,
    FrequentistSource,
    LikelihoodSource,
    chain_summaries,
    effort_note,
)
from tercet.results.working import lazy, warn


@dataclass
class CurveTests(FrequentistSource):
    fitted: FittedCurve

    def terms(self) -> Mapping[str, TestRow]:
        warn(about_the_search(self.fitted))
        return self.fitted.tests

    def _test(self, estimand: Estimand, units: Units) -> TestRow:
        """That two levels are alike."""
        if len(self.fitted.model.levels) == 2:
            return self.fitted.tests[estimand.about[0]]
        factor = self.fitted.tests[estimand.about[0]].correction
        return units.test(2 * self.fitted.traced(estimand).fall(0.0) / factor, 1, True)

    def _row(self, estimand: Estimand) -> ConfidenceRow:
        fitted = self.fitted
        units = units_of(fitted.model, estimand.about, estimand.is_comparison)
        estimate, *ends = fitted.confidence(estimand)
        is_inside = np.isfinite(estimand.scale.linked(estimate))
        se = fitted.standard_error(estimand) if is_inside else math.nan
        statistic = p = math.nan
        if estimand.is_comparison:
            test = self._test(estimand, units)
            statistic, p = test.signed_root(estimand.link(fitted.links)[0]), test.p
        return ConfidenceRow(estimate, se, units.spare, statistic, p, *ends)

    def _extra(self, k: int) -> ConfidenceRow:
        fitted, model, level = self.fitted, self.fitted.model, self.fitted.asked.level
        is_sd = model.extras[k].kind == "sd"
        units = units_of(
            model, [model.names[model.varying[k - model.of_sds.start]]] if is_sd else []
        )
        if model.is_least_squares:
            estimate = math.sqrt(fitted.variance_at(np.zeros(1), np.zeros(1, int))[0])
            ends = sigma_confidence(estimate, within(model).spare, level)
        else:
            estimate, *ends = fitted.extra_interval(k, units.drop(level))  # type: ignore[assignment]
        return ConfidenceRow(estimate, df=units.spare, lower=ends[0], upper=ends[1])

    def coefficients(self) -> Mapping[str, ConfidenceRow]:
        announce("Profiling the curve's parameters")
        rows = {each.name: self._row(each) for each in self.fitted.estimands}
        rows |= {each.name: self._extra(k) for k, each in enumerate(self.fitted.model.extras)}
        warn(self.notes())
        return rows

    def method(self) -> str:
        model = self.fitted.model
        if model.random:
            words = (
                "likelihood-ratio tests and profile intervals, referred to F on between-within df"
            )
            return cited(words, "Pinheiro and Bates 2000")
        if model.is_least_squares:
            return cited(
                "extra sum of squares F tests and profile t intervals", "Bates and Watts 1988"
            )
        if model.rows.family == "binomial" and model.separate:
            words = "Bartlett-corrected likelihood-ratio tests, and profile intervals"
            return cited(words, "Cordeiro 1983")
        scaled = "" if model.rows.family == "binomial" else ", referred to F on the residual df"
        return f"likelihood-ratio tests and profile intervals{scaled}"

    def notes(self) -> list[str]:
        return [*about_the_search(self.fitted), *about_estimates(self.fitted)]


@dataclass
class CurveLikelihood(LikelihoodSource):
    fitted: FittedCurve

    def terms(self) -> Mapping[str, RatioRow]:
        warn(about_the_search(self.fitted))
        return {term: RatioRow(*found) for term, found in self.fitted.ratios.items()}

    def coefficients(self) -> Mapping[str, SupportRow]:
        announce("Profiling the curve's parameters")
        fitted, drop = self.fitted, chi_square_drop(self.fitted.asked.level)
        found = [fitted.support(each) for each in fitted.estimands]
        found += [fitted.extra_interval(k, drop) for k in range(len(fitted.model.extras))]
        if not all(np.isfinite(row).all() and row.all() for row in found):
            warn(about_estimates(fitted))
        return {
            name: SupportRow(*row) for name, row in zip(fitted.printed_names, found, strict=True)
        }

    def peak(self) -> Peak:
        best, model = self.fitted.maximum.best, self.fitted.model
        return Peak(best.value if best.converged else math.nan, model.size, model.rows.n)

    def method(self) -> str:
        if not self.fitted.model.random:
            return super().method()
        nodes = self.fitted.maximum.likelihood.n_nodes
        return f"maximum likelihood, with adaptive quadrature on {nodes:,} nodes"


@dataclass
class CurveBayes(BayesSource):
    fitted: FittedCurve

    @property
    def workspace(self) -> FittedCurve:
        return self.fitted

    @lazy
    def _whole(self) -> Evidence:
        return self.fitted.posterior.evidence()

    @lazy
    def _factors(self) -> dict[str, Evidence]:
        announce("Integrating the evidence")
        found, whole = {}, self.evidence()
        for term, (ratio, _) in self.fitted.ratios.items():
            factor = whole.against(self.fitted.posterior_without(term).evidence(ratio / 2))
            found[term] = judged(factor.value, factor.error)
        return found

    def terms(self) -> Mapping[str, Evidence]:
        warn(effort_note(term) for term, found in self._factors.items() if not found.precise)
        return self._factors

    def coefficients(self) -> Mapping[str, CredibleRow]:
        sampled = self.fitted.sampled
        rows = chain_summaries(self.fitted.printed_names, sampled.values, sampled.diagnosed)
        warn(self._rough(rows))
        return rows

    def unconverged(self, rows: Mapping[str, CredibleRow]) -> Sequence[str]:
        return list(rows) if self.fitted.sampled.trouble else super().unconverged(rows)

    def _rough(self, rows: Mapping[str, CredibleRow]) -> list[str]:
        names = listing(self.unconverged(rows), limit=6)
        note = f"Sampling reached its limit before the draws of {names} had converged."
        return [Code.ROUGH.note(note)] if names else []

    def draws(self) -> Mapping[str, Array]:
        return dict(zip(self.fitted.printed_names, self.fitted.sampled.values, strict=True))

    def priors(self) -> dict[str, str]:
        return self.fitted.posterior.priors.described()

    def evidence(self) -> Evidence:
        return self._whole

    def method(self) -> str:
        return f"{self.fitted.sampled.method}, with evidence by importance sampling"

    def notes(self) -> list[str]:
        rough = [effort_note(term) for term, found in self._factors.items() if not found.precise]
        return [*self._rough(self.coefficients()), *rough]
