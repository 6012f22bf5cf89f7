"""Results as numbers and their meaning. Text, HTML and JSON all read these fields."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import pandas as pd

from tercet.inputs.columns.table import Table
from tercet.options.shared import PRIOR_ODDS, Estimating, Weighing
from tercet.results.evidence import Evidence

MODES = ("frequentist", "likelihood", "bayes")
# The column by which the rows of a wider Cox model are an early and a late episode.
PERIOD = "period_of_follow_up"


@dataclass(frozen=True, slots=True, kw_only=True)
class TermRecord:
    """What a tested term is."""

    name: str
    kind: Literal["slope", "groups", "interaction", "curve", "smooth", "bend", "variance"]
    coefficients: tuple[str, ...] = ()
    references: dict[str, str] = field(default_factory=dict)  # By factor, its reference level.
    step: tuple[float, float] | None = None  # A slope's only two values, if they are 1 apart.
    within: tuple[str, ...] = ()  # The higher terms that contain it.
    scale: str | None = None  # Such as "log sigma", if it is not a term of the mean.
    replicated_in: str | None = None  # The coarsest grouping inside whose units it never varies.
    replicates: int = 0  # The units of that grouping, or else the rows.


@dataclass(frozen=True, slots=True)
class GroupingRecord:
    """One grouping, and how it lies against the others."""

    name: str
    units: int
    fewest_rows: int
    most_rows: int
    nested_in: tuple[str, ...]
    crossed_with: tuple[str, ...]
    has_intercepts: bool = True
    slopes: tuple[str, ...] = ()
    related_by: str | None = None  # Such as "a pedigree of 3,471 individuals".


@dataclass(frozen=True)
class Settings:
    """The options that every analysis with three answers takes."""

    level: float
    prior_odds: float
    seed: int


@dataclass(frozen=True, kw_only=True)
class Question(Settings):
    """What was asked, and of which rows. All three answers share it."""

    formula: str
    source: str  # "iris.csv", or "the table"
    response: str
    n: int
    rows_in_table: int
    family: str = "none"  # The distribution that is assumed.
    success: str | None = None  # What a binomial model counts, such as "status = dead".

    @classmethod
    def of(
        cls, options: Estimating, formula: str, n: int, table: Table | None = None, **known: Any
    ) -> Self:
        """The question put to n rows of a table. `known` sets its other fields."""
        odds = options.prior_odds if isinstance(options, Weighing) else PRIOR_ODDS
        usual: dict[str, Any] = {
            "source": table.source if table else "the table",
            "rows_in_table": table.n_rows if table else n,
            "response": formula.partition("~")[0].strip(),
        }
        return cls(options.level, odds, options.seed, formula=formula, n=n, **usual | known)


@dataclass(frozen=True, kw_only=True)
class ModelRecord(Question):
    """A question that is put as a regression."""

    link: str = "identity"  # Or log, logit, probit, cloglog or log-hazard.
    family_reason: str | None = None  # Why it was chosen, where the user did not choose.
    variance: str | None = None  # Such as "mean + mean²/shape".
    weights: str | None = None  # Their column, or "the values given".
    zi: str | None = None  # The formula of the zero inflation.
    hurdle: str | None = None  # Or else of a hurdle.
    smooths: dict[str, float] = field(default_factory=dict)  # Each curve's effective df.
    space: str | None = None  # How near rows are correlated.
    dispersion: str | None = None  # Such as "log sigma ~ dose".
    serial: str | None = None  # How repeated measures are correlated.
    continuous: bool = False  # Whether the response is a measurement.
    geometric: bool = False  # Whether the coefficients describe geometric means.
    categories: tuple[str, ...] = ()  # From the lowest, or else from the reference.
    ordered: bool = False
    tree: str | None = None  # Such as "49 species of mammals.nwk, Pagel's lambda".
    terms: tuple[TermRecord, ...]
    groupings: tuple[GroupingRecord, ...] = ()
    offsets: tuple[str, ...] = ()
    censored: dict[str, int] | None = None  # How many rows are exact, left, right and interval.
    event: str | None = None  # Of times to an event, what marks one, such as "status = 2".
    late_entry: bool = False
    strata: str | None = None
    split_at: float | None = None  # Where follow-up was divided into two episodes.


@dataclass(frozen=True, slots=True)
class FrequentistRecord:
    terms: pd.DataFrame
    coefficients: pd.DataFrame
    method: str  # Such as "exact F and t tests".


@dataclass(frozen=True, slots=True)
class LikelihoodRecord:
    terms: pd.DataFrame
    coefficients: pd.DataFrame
    method: str  # Such as "maximum likelihood, Laplace approximation".
    support: float  # Intervals hold values whose likelihood is over 1/support of the best.
    loglik: float
    n_parameters: float
    aic: float
    aicc: float
    bic: float


@dataclass(frozen=True, slots=True, kw_only=True)
class BayesRecord:
    terms: pd.DataFrame
    coefficients: pd.DataFrame
    method: str
    priors: dict[str, str]  # By term or parameter, in the user's units.
    log_evidence: float
    log_evidence_error: float
    imprecise_terms: tuple[str, ...]  # The limit on effort stopped their Bayes factors early.
    unconverged: tuple[str, ...]  # Likewise for these coefficients' draws.


@dataclass(frozen=True, slots=True)
class RSquared:
    """The share of the variance explained by the terms, and by the terms and groups together."""

    marginal: float
    conditional: float
    table: pd.DataFrame  # For both: estimate, and the posterior's median, lower and upper.


@dataclass(frozen=True, slots=True, kw_only=True)
class Answers:
    """Three answers to one question. A number with no honest value is NaN, and a note says why."""

    model: Question
    frequentist: FrequentistRecord
    likelihood: LikelihoodRecord
    bayes: BayesRecord
    # Mixed models: a row per group term and "residual"; estimate (ML), median, lower, upper.
    variance_shares: pd.DataFrame | None = None
    r_squared: RSquared | None = None  # Of a fit.
    sums_of_squares: pd.DataFrame | None = None  # Of a linear model.
    notes: tuple[str, ...]
    evidence: dict[str, Evidence]  # By term: what its verdict is given on.
    history: tuple[str, ...] = ()  # For a paper: how a wider model came to be the one reported.

    @property
    def tested(self) -> list[str]:
        return list(self.frequentist.terms.index)

    def about(self, names: Collection[str]) -> Self:
        """Without the tests of any other terms."""
        kept = [name for name in self.tested if name in names]
        answers = {mode: getattr(self, mode) for mode in MODES}
        answers = {m: replace(each, terms=each.terms.reindex(kept)) for m, each in answers.items()}
        model = self.model
        if isinstance(model, ModelRecord):
            model = replace(model, terms=tuple(term for term in model.terms if term.name in kept))
        evidence = {name: self.evidence[name] for name in kept}
        return replace(self, model=model, evidence=evidence, **answers)


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Answers):
    """Those of a regression."""

    model: ModelRecord


@dataclass(frozen=True, slots=True)
class Story:
    """The words of a test, or of means, beside those that all analyses share."""

    title: str
    facts: dict[str, str]  # Lines under the title, by label. An empty one is left out.
    subject: tuple[str, str] = ("an effect of", "effects of")  # Leads one term's name, or several.
    # By term, words in place of its subject and name. Empty words leave out its verdict.
    claims: dict[str, str] = field(default_factory=dict)
    sentences: tuple[str, ...] = ()  # What to say after the verdicts.
    test: str = ""  # Its name in a sentence, where the title does not begin with that.
    null: str = ""  # Such as "a mean of 1", where it is not simply no difference.
