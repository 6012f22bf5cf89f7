"""The three answers on whether each of several contrasts is zero."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.inference.multiplicity import Adjustment, dunnett_tail, tukey_tail
from tercet.inference.p_values import adjusted, single_level
from tercet.inference.precision import UNKNOWN, Evidence
from tercet.messages import Code
from tercet.progress import announce
from tercet.regression.likelihood.fits import complement
from tercet.regression.model.coefficient_priors import Coordinates, PriorBlock
from tercet.regression.model.priors import prior_tables
from tercet.regression.post.estimands import Estimands, MeanConfidence, MeanPosterior, MeanSupport
from tercet.regression.posterior.posterior import Posterior
from tercet.regression.posterior.posteriors import Candidate, bayes_factor
from tercet.results.prose.tests import method_of_tests, signed_name
from tercet.results.rows import ConfidenceRow, CredibleRow, RatioRow, TestRow
from tercet.results.sources import effort_note
from tercet.results.working import lazy, warn

ADJUSTMENTS = {
    "tukey": "Tukey",
    "dunnett": "Dunnett",
    "holm": "Holm",
    "sidak": "Šídák",
    "bonferroni": "Bonferroni",
    "none": "unadjusted",
}
_Rows = dict[str, tuple[ConfidenceRow, TestRow]]


class ContrastTests(MeanConfidence):
    def __init__(self, estimands: Estimands, method: str) -> None:
        """Tukey's and Dunnett's methods work within each set, and the others across them all."""
        super().__init__(estimands)
        self.families = estimands.families
        if method not in ("tukey", "dunnett"):
            self.families = (
                [[n] for n in estimands.names] if method == "none" else [estimands.names]
            )
        self._method = method if max(map(len, self.families)) > 1 else "none"
        self.adjustment = ADJUSTMENTS[self._method]

    def _row(
        self, name: str, test: TestRow, level: float, p: float, plain: float
    ) -> tuple[ConfidenceRow, TestRow]:
        row, named = self.estimands.confidence(name, level), signed_name(test.test)
        tested = TestRow(f"{named}, {self.adjustment}", row.statistic, 1, row.df, p, p_plain=plain)
        return row._replace(p=p), tested

    def _simultaneous(self, tests: Mapping[str, TestRow], count: int) -> _Rows:
        fit_tests, level, rows = self.fitted.tests, self.fitted.settings.level, {}
        contrasts, tail = np.array([self.estimands.contrasts[n].coefficients for n in tests]), None
        if len(tests) > 1 and self._method == "dunnett":
            tail = dunnett_tail(self.estimands.covariance(list(tests)))
        elif len(tests) > 1:
            tail = tukey_tail(math.ceil((1 + math.sqrt(1 + 8 * len(tests))) / 2))
        joint = Adjustment(tail, count)
        for (name, test), row in zip(tests.items(), contrasts, strict=True):
            # A likelihood ratio has no df for its error, but shares a variance with the others too.
            df = fit_tests.degrees(row[None])[0] if math.isnan(test.df_error) else test.df_error
            own = joint.level_for(level, df), joint.p(test.p, df), joint.p(test.p_plain, df)
            rows[name] = self._row(name, test, *own)
        return rows

    def _stepwise(self, tests: Mapping[str, TestRow]) -> _Rows:
        level = single_level(self.fitted.settings.level, len(tests), self._method)
        both = np.array([(test.p, test.p_plain) for test in tests.values()]).T
        p, plain = (adjusted(each, self._method) for each in both)
        return {n: self._row(n, tests[n], level, p[j], plain[j]) for j, n in enumerate(tests)}

    @lazy
    def _singly(self) -> dict[str, TestRow]:
        tests = {}
        for name in self.estimands.contrasts if self.fitted.tests.estimate.converged else ():
            announce(f"Testing {name}")
            tests[name] = self.estimands.test(name)
        return tests

    @lazy
    def _rows(self) -> _Rows:
        rows = dict.fromkeys(self.estimands.contrasts, (ConfidenceRow(), TestRow(df=1)))
        for family in self.families:
            if tests := {name: self._singly[name] for name in family if name in self._singly}:
                is_joint = self._method in ("tukey", "dunnett", "none")
                rows |= (
                    self._simultaneous(tests, len(family)) if is_joint else self._stepwise(tests)
                )
        return rows

    def _on_link_scale(self) -> dict[str, ConfidenceRow]:
        return {name: row for name, (row, _) in self._rows.items()}

    def terms(self) -> Mapping[str, TestRow]:
        rows = {name: test for name, (_, test) in self._rows.items()}
        return self.estimands.completed(rows, TestRow())

    def method(self) -> str:
        used = {name: test.test for name, test in self._singly.items()}
        return method_of_tests(self.fitted.tests.basis, used)


class ContrastRatios(MeanSupport):
    def terms(self) -> Mapping[str, RatioRow]:
        rows = {}
        for name in () if self.fitted.model.family.quasi else self.estimands.contrasts:
            announce(f"Likelihood ratio for {name}")
            rows[name] = RatioRow(self.estimands.log_ratio(name), 1)
        return self.estimands.completed(rows, RatioRow())


class ContrastFactors(MeanPosterior):
    def __init__(self, estimands: Estimands, name: str, holders: Sequence[Sequence[str]]) -> None:
        """`holders` are the terms that could give way for a contrast to be zero, simplest first."""
        super().__init__(estimands)
        self._name, self._holders = name, holders

    def _merged(self, contrast: Array) -> Candidate | None:
        """The model in which this contrast is zero, if its term has its default prior.

        That term loses one dimension, and all else keeps its prior.
        """
        model, posteriors = self.fitted.model, self.fitted.posterior.posteriors
        whole = posteriors.priors.coordinates(model.terms)
        if not model.frame.fixed.intercept and model.priors.stated:
            return self._without_coefficient(whole, contrast)
        weights, ends = contrast @ whole.columns, np.cumsum([each.size for each in whole.blocks])
        parts = np.split(weights, ends[:-1])
        lengths = {b.name: np.linalg.norm(x) for b, x in zip(whole.blocks, parts, strict=True)}
        least = 1e-8 * np.linalg.norm(weights)
        able = ([name for name in own if lengths.get(name, 0) > least] for own in self._holders)
        if not (holder := max(next(filter(None, able), []), key=lengths.__getitem__, default="")):
            return None
        at, length = [each.name for each in whole.blocks].index(holder), lengths[holder]
        block, first = whole.blocks[at], ends[at] - whole.blocks[at].size
        own = slice(first, ends[at])
        if block.distribution is not None:
            return None
        columns = (
            whole.columns - np.outer(whole.columns[:, own] @ weights[own], weights) / length**2
        )
        kept = columns[:, own] @ complement(weights[own])
        columns = np.hstack([columns[:, :first], kept, columns[:, own.stop :]])
        smaller = [replace(block, size=block.size - 1)] if block.size > 1 else []
        blocks = (*whole.blocks[:at], *smaller, *whole.blocks[at + 1 :])
        return self._candidate(columns, blocks)

    def _without_coefficient(self, whole: Coordinates, contrast: Array) -> Candidate | None:
        """Where the contrast is one coefficient with a proper prior of its own."""
        weights = np.abs(contrast @ whole.columns)
        at, *others = np.flatnonzero(weights > 1e-8 * weights.max())
        if others or len(whole.blocks) < len(weights) or whole.blocks[at].flat:
            return None
        blocks = (*whole.blocks[:at], *whole.blocks[at + 1 :])
        return self._candidate(np.delete(whole.columns, at, axis=1), blocks)

    def _candidate(self, columns: Array, blocks: tuple[PriorBlock, ...]) -> Candidate:
        model, fits = self.fitted.model, self.fitted.fits
        prior = prior_tables(model, blocks, separated=bool(fits.separation))
        posterior = Posterior(fits.problem.restricted(columns), prior, model.asked.seed)
        return replace(self.fitted.posterior.whole, posterior=posterior, columns=columns)

    @lazy
    def _factors(self) -> dict[str, Evidence]:
        posterior, factors = self.fitted.posterior, {}
        if posterior.exists and self.estimands.is_linear:
            for name, contrast in self.estimands.contrasts.items():
                announce(f"Bayes factor for {name}")
                if merged := self._merged(contrast.coefficients):
                    factors[name] = bayes_factor(posterior.whole, merged)
        return factors

    def _factor_notes(self) -> list[str]:
        notes = [effort_note(name) for name, found in self._factors.items() if not found.precise]
        if self.fitted.posterior.exists and len(self._factors) < len(self.estimands.contrasts):
            note = (
                f"A contrast has a Bayes factor only where {self._name} is a main effect with "
                "the default prior, which says what to believe with two levels merged."
            )
            notes.insert(0, Code.NO_ANSWER.note(self.estimands.no_factor or note))
        return notes

    def terms(self) -> Mapping[str, Evidence]:
        warn(self._factor_notes())
        return self.estimands.completed(self._factors, UNKNOWN)

    def coefficients(self) -> Mapping[str, CredibleRow]:
        rows = dict(super().coefficients())
        if self.estimands.transformed:  # Every ratio is positive, so count those above 1.
            for name, values in self._on_link_scale().items():
                rows[name] = rows[name]._replace(p_positive=float(np.mean(values > 0)))
        return rows

    def notes(self) -> list[str]:
        return [*self._factor_notes(), *super().notes()]
