"""The likelihood and Bayesian answers for a categorical trait on a tree."""

import math

import numpy as np
import pandas as pd

from tercet.answers.answer import Working, lazy, make_table, warn
from tercet.answers.bayes import COLUMNS
from tercet.answers.posteriors import NO_EVIDENCE, probability_of
from tercet.answers.record import BayesRecord, LikelihoodRecord
from tercet.answers.references import chi_square_drop
from tercet.arrays import Array
from tercet.engines.diagnostics import Diagnosed
from tercet.engines.mk import Mk
from tercet.engines.posterior import Evidence
from tercet.errors import InputError
from tercet.inputs.hypothesis import holds
from tercet.models.traits import Trait
from tercet.progress import announce

TERM = "phylogeny"


def _names(trait: Trait) -> list[str]:
    return ["rate", *(f"frequency[{state}]" for state in trait.states)]


class MkLikelihood:
    """With no `mk`, the tree has no usable lengths, and the numbers are NaN."""

    def __init__(self, mk: Mk | None, trait: Trait, level: float, working: Working) -> None:
        self._mk, self._names, self._working = mk, _names(trait), working
        self._drop, self._n = chi_square_drop(level), len(trait.values)
        self.n_parameters = len(trait.states)

    @lazy
    def loglik(self) -> float:
        announce("Fitting the Mk model")
        return self._mk.best[0] if self._mk else math.nan

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.loglik)

    @property
    def aicc(self) -> float:
        k, spare = self.n_parameters, self._n - self.n_parameters - 1
        return self.aic + 2 * k * (k + 1) / spare if spare > 0 else math.nan

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self._n) - 2 * self.loglik

    @lazy
    def terms(self) -> pd.DataFrame:
        gain = self.loglik - self._mk.null_loglik if self._mk else math.nan
        return make_table({TERM: [gain, 1, 2 * (gain - 1)]}, ["log_lr", "df", "delta_aic"])

    @lazy
    def coefficients(self) -> pd.DataFrame:
        rows: dict[str, list[float]] = {name: [] for name in self._names}
        if self._mk:
            announce("Profiling the rate")
            rows = dict(zip(rows, self._mk.printed(self._mk.best[1][None]).tolist(), strict=True))
            rows["rate"] += self._mk.rate_interval(self._drop)
        return make_table(rows, ["estimate", "lower", "upper"])

    @lazy
    def notes(self) -> list[str]:
        if not self._mk or self.loglik > self._mk.null_loglik:
            return []
        return [
            "The best rate is infinite: a trait that changes so fast keeps no trace of the tree."
        ]

    @lazy
    def record(self) -> LikelihoodRecord:
        return LikelihoodRecord(
            terms=self.terms, coefficients=self.coefficients, support=math.exp(self._drop),
            method="Mk model, in which a lineage redraws its state from the frequencies at the "
            "rate shown, per unit of branch length; only the rate is profiled",
            loglik=self.loglik, n_parameters=self.n_parameters, aic=self.aic, aicc=self.aicc,
            bic=self.bic,
        )  # fmt: skip


class MkBayes:
    def __init__(
        self, mk: Mk | None, trait: Trait, level: float, prior_odds: float, working: Working
    ) -> None:
        self._mk, self._names, self._working = mk, _names(trait), working
        self._tail, self._odds = (1 - level) / 2, prior_odds

    @lazy
    def _drawn(self) -> tuple[Array, Diagnosed, Array]:
        if not self._mk:
            raise InputError("There is no posterior, since the branch lengths cannot be used.")
        announce("Sampling the posterior")
        return self._mk.draw(np.array([0.5, self._tail, 1 - self._tail]))

    @lazy
    def draws(self) -> dict[str, Array]:
        return dict(zip(self._names, self._drawn[0].copy(), strict=True)) if self._mk else {}

    def probability(self, hypothesis: str) -> float:
        """The posterior probability of a statement such as "rate < 0.1"."""
        return float(holds(hypothesis, dict(zip(self._names, self._drawn[0], strict=True))).mean())

    @lazy
    def coefficients(self) -> pd.DataFrame:
        if not self._mk:
            return make_table(dict.fromkeys(self._names, ()), COLUMNS)
        draws, found, _ = self._drawn
        moments = draws.mean(axis=(1, 2)), draws.std(axis=(1, 2), ddof=1)
        rows = np.column_stack([*moments, found.quantiles, [1] * len(draws), found.ess, found.rhat])
        warn(self._sampling_notes())
        return make_table(dict(zip(self._names, rows.tolist(), strict=True)), COLUMNS)

    @lazy
    def _evidence(self) -> Evidence:
        announce("Integrating the evidence")
        return self._mk.evidence if self._mk else NO_EVIDENCE

    @property
    def log_evidence(self) -> float:
        return self._evidence.value

    @lazy
    def terms(self) -> pd.DataFrame:
        log_bf = self.log_evidence - self._mk.null_log_evidence if self._mk else math.nan
        row = [log_bf, self._evidence.error, probability_of(log_bf, self._odds)]
        warn(self._factor_notes())
        return make_table({TERM: row}, ["log_bf", "log_bf_error", "probability"])

    @property
    def priors(self) -> dict[str, str]:
        if not self._mk:
            return {}
        return {
            "rate": f"exponential({self._mk.mean_length:.3g}), so that the chance of no redraw "
            "on a branch of average length is uniform from 0 to 1",
            "frequencies": "uniform, with and without the tree",
        }

    def _unconverged(self) -> tuple[str, ...]:
        return tuple(self._names[j] for j in np.flatnonzero(self._drawn[2])) if self._mk else ()

    def _sampling_notes(self) -> list[str]:
        rough = "Sampling reached its limit on effort before it converged. The posterior is rough."
        return [rough] * bool(self._unconverged())

    def _factor_notes(self) -> list[str]:
        rough = "The Bayes factor reached the limit on effort. Read it with its error."
        return [rough] * (self._mk is not None and not self._evidence.precise)

    @lazy
    def notes(self) -> list[str]:
        return [*self._factor_notes(), *self._sampling_notes()]

    @lazy
    def record(self) -> BayesRecord:
        return BayesRecord(
            terms=self.terms, coefficients=self.coefficients, priors=self.priors,
            method="importance sampling" if self._mk else "none", log_evidence=self.log_evidence,
            log_evidence_error=self._evidence.error, unconverged=self._unconverged(),
            imprecise_terms=(TERM,) * len(self._factor_notes()),
        )  # fmt: skip
