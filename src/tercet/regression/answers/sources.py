"""The three answers of a fit, from its engines."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri, stdtr

from tercet.arrays import Array
from tercet.inference.precision import Evidence
from tercet.inference.references import chi_square_drop
from tercet.messages import Code, listing
from tercet.progress import announce
from tercet.regression.answers import effect_sizes
from tercet.regression.answers.description import describe_model
from tercet.regression.answers.fit_notes import boundaries, no_likelihood, untestable
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.group_effects import variance_shares
from tercet.regression.answers.smooths import smooth_table, stiff_curves
from tercet.regression.likelihood.fits import estimated_scales
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.model.prior_descriptions import describe_priors
from tercet.regression.testing.gaussian_tests import GaussianTests
from tercet.results.analysis import Analysis
from tercet.results.prose.tests import method_of_tests
from tercet.results.record import Result, RSquared
from tercet.results.rows import ConfidenceRow, CredibleRow, Peak, RatioRow, SupportRow, TestRow
from tercet.results.sources import (
    BayesSource,
    FrequentistSource,
    LikelihoodSource,
    Source,
    chain_summaries,
)
from tercet.results.working import lazy, warn


class OfFit(Source):
    def __init__(self, fitted: FittedModel) -> None:
        self.fitted = self.workspace = fitted


class FitFrequentist(OfFit, FrequentistSource):
    """Type II tests of the terms, and confidence intervals that agree with their tests."""

    @lazy
    def _fixed_terms(self) -> dict[str, TestRow]:
        return {t.name: self.fitted.tests.term(t) for t in self.fitted.model.terms}

    def _untestable(self) -> list[str]:
        return list(untestable([name for name, row in self._fixed_terms.items() if not row.df]))

    def terms(self) -> Mapping[str, TestRow]:
        fitted, rows = self.fitted, dict(self._fixed_terms)
        warn([*fitted.warnings, *self._untestable()])
        for name in fitted.fits.model_pairs:
            rows[name] = fitted.tests.pair(name)
        return {name: rows[name] for name in fitted.model.term_names}

    def coefficients(self) -> Mapping[str, ConfidenceRow]:
        fitted, rows = self.fitted, dict.fromkeys(self.fitted.model.contrasts, ConfidenceRow())
        for name, contrast in fitted.model.contrasts.items():
            if contrast is not None:
                announce(f"Confidence interval for {name}")
                rows[name] = fitted.tests.contrast(contrast)
        for name, (value, (lower, upper)) in fitted.tests.scales().items():
            rows[name] = ConfidenceRow(value, lower=lower, upper=upper)
        warn(fitted.warnings)
        return rows

    def notes(self) -> list[str]:
        failed = [n for n, row in self._fixed_terms.items() if row.df > 0 and math.isnan(row.p)]
        if not (failed and self.fitted.maximum.converged):
            return self._untestable()
        note = (
            f"A fit needed to test {', '.join(failed)} did not converge, so that test is "
            "withheld. Try a simpler model."
        )
        return [*self._untestable(), Code.NOT_CONVERGED.note(note)]

    def method(self) -> str:
        rows = self.terms().items()
        return method_of_tests(self.fitted.tests.basis, {name: row.test for name, row in rows})


class FitLikelihood(OfFit, LikelihoodSource):
    def terms(self) -> Mapping[str, RatioRow]:
        model, fits = self.fitted.model, self.fitted.fits
        rows = dict.fromkeys(model.term_names, RatioRow())
        if not model.family.quasi:
            for term in model.lines:
                pair = fits.type_two(term)
                rows[term.name] = RatioRow(pair.log_ratio, pair.df)
        for name, models in fits.model_pairs.items():
            rows[name] = RatioRow(*models.gain())
        warn(self.fitted.warnings)
        return rows

    def coefficients(self) -> Mapping[str, SupportRow]:
        fitted, model = self.fitted, self.fitted.model
        rows = dict.fromkeys([*model.contrasts, *model.scale_names], SupportRow())
        if fitted.has_maximum:
            for name, contrast in model.contrasts.items():
                if contrast is not None:
                    announce(f"Profiling {name}")
                    rows[name] = fitted.support(contrast)
            drop = chi_square_drop(model.asked.level)
            for name, value in estimated_scales(model, fitted.maximum).items():
                rows[name] = SupportRow(value, *fitted.profiles.of_scale(name, drop))
        warn(fitted.warnings)
        return rows

    def peak(self) -> Peak:
        fitted, model, response = self.fitted, self.fitted.model, self.fitted.model.response
        loglik = fitted.maximum.loglik if fitted.has_maximum else math.nan
        count = model.parameter_count + (1 if model.family.quasi else 0)
        if model.family.partial and response.censoring:  # Volinsky and Raftery (2000).
            return Peak(loglik, count, response.censoring.counts["exact"])
        return Peak(loglik, count, float(response.size.sum()) if response.categories else model.n)

    def notes(self) -> list[str]:
        fitted = self.fitted
        return list(no_likelihood(fitted.model)) or [
            *boundaries(fitted.fits),
            *stiff_curves(fitted),
        ]

    def method(self) -> str:
        model, method = self.fitted.model, super().method()
        method = "maximum partial likelihood" if model.family.partial else method
        if not model.mixed:
            return method
        how = "not REML" if model.gaussian else self.fitted.fits.best.integration.name
        return f"{method}, {how}"


class FitBayes(OfFit, BayesSource):
    def _warn(self, own: list[str]) -> None:
        # With one variance for all its rows, a Gaussian response needs no maximum for its warnings.
        model = self.fitted.model
        known = model.warnings if model.gaussian and not model.scattered else self.fitted.warnings
        warn([*known, *own])

    def terms(self) -> Mapping[str, Evidence]:
        self._warn(self.fitted.posterior.factor_notes())
        return self.fitted.posterior.factors

    def _make_classical(self, rows: dict[str, CredibleRow]) -> None:
        """Under flat priors a linear model's posterior is the classical t and chi-square."""
        tests = GaussianTests(self.fitted.fits)
        df = tests.problem.count
        for name, contrast in self.fitted.model.estimable.items():
            value, error, _, t, _, lower, upper = tests.contrast(contrast)
            sd = error * math.sqrt(df / (df - 2)) if df > 2 else math.inf
            checks = rows[name].ess, rows[name].rhat
            rows[name] = CredibleRow(value, sd, value, lower, upper, stdtr(df, t), *checks)
        sigma, (lower, upper) = tests.scales()["sigma"]
        median = sigma * math.sqrt(df / chdtri(df, 0.5))
        rows["sigma"] = rows["sigma"]._replace(median=median, lower=lower, upper=upper)

    def coefficients(self) -> Mapping[str, CredibleRow]:
        model, posterior = self.fitted.model, self.fitted.posterior
        rows = dict.fromkeys([*model.contrasts, *model.scale_names], CredibleRow())
        if posterior.exists:
            drawn = posterior.drawn
            rows |= chain_summaries(posterior.names, drawn.values, drawn.diagnosed)
            flat = model.priors.scheme == "flat" or not (model.terms or model.priors.stated)
            if flat and model.has_only_sigma and not model.sides:
                self._make_classical(rows)
        self._warn(posterior.sampling_notes())
        return rows

    def draws(self) -> Mapping[str, Array]:
        warn(self.fitted.posterior.sampling_notes())
        return self.fitted.posterior.draws

    def refusal(self) -> str:
        return self.fitted.posterior.refusal

    def unconverged(self, rows: Mapping[str, CredibleRow]) -> Sequence[str]:
        return self.fitted.posterior.unconverged

    def evidence(self) -> Evidence:
        return self.fitted.posterior.evidence

    def priors(self) -> dict[str, str]:
        fitted, model = self.fitted, self.fitted.model
        if not fitted.posterior.exists:
            return {}
        problem, noise = fitted.fits.problem, model.noise.constant
        variances = np.zeros(len(model.block_of))
        if type(problem) is GaussianProblem and not model.mixed:
            noise = problem.squares / (model.n - model.design.rank)
        elif model.noise.text:
            [noise] = model.noise.variances(np.array([fitted.maximum.dispersion]))
            variances = (fitted.maximum.factor**2).sum(axis=1)
        return describe_priors(model, fitted.posterior.posteriors.priors, noise, variances)

    def notes(self) -> list[str]:
        return [*self.fitted.posterior.factor_notes(), *self.fitted.posterior.sampling_notes()]

    def method(self) -> str:
        posterior = self.fitted.posterior
        if not posterior.exists:
            return "none"
        used = [found.method for found in posterior.factors.values() if found.method]
        chained = posterior.whole.posterior.sampler.plan.temperatures > 0
        draws = "Hamiltonian Monte Carlo" if chained else "independence Metropolis"
        partial = ", on the partial likelihood" if self.fitted.model.family.partial else ""
        return listing([draws, *dict.fromkeys(used)]) + partial


class FitAnswers(Analysis):
    """The tables of a fit, without all that builds on them."""

    def __init__(self, fitted: FittedModel) -> None:
        sources = FitFrequentist(fitted), FitLikelihood(fitted), FitBayes(fitted)
        super().__init__(sources, fitted.settings, fitted)
        self.fitted_model = fitted

    @lazy
    def variance_shares(self) -> pd.DataFrame | None:
        """Each group term's share of the variance (its repeatability), with a credible interval."""
        return variance_shares(self.fitted_model)

    @lazy
    def smooths(self) -> pd.DataFrame | None:
        """Each curve's effective degrees of freedom, `edf`, and the `most` that its k allows."""
        return smooth_table(self.fitted_model) if self.fitted_model.model.wiggles else None

    @lazy
    def r_squared(self) -> RSquared:
        """`.marginal` and `.conditional`, with their credible intervals in `.table`."""
        return effect_sizes.r_squared(self.fitted_model)

    @lazy
    def sums_of_squares(self) -> pd.DataFrame | None:
        """Of a linear model: each term's Type II `sum_sq`, and its `partial_eta_squared`."""
        return effect_sizes.sums_of_squares(self.fitted_model)

    @lazy
    def standardised(self) -> pd.DataFrame:
        """Each term's coefficients in standard deviations, with both kinds of interval."""
        return effect_sizes.standardised(self.fitted_model, self.frequentist.coefficients)

    @lazy
    def record(self) -> Result:
        """All three answers, as the printed result and `to_dict` read them."""
        model = describe_model(self.fitted_model.model)
        if (smooths := self.smooths) is not None:
            model = replace(model, smooths={str(n): x for n, x in smooths["edf"].items()})
        return Result(
            model=model,
            **self._answers(),
            variance_shares=self.variance_shares,
            r_squared=self.r_squared,
            sums_of_squares=self.sums_of_squares,
        )
