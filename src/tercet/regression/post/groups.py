"""Is each group term needed, and what is each group's own effect?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from tercet.errors import InputError
from tercet.inference.precision import Evidence
from tercet.progress import announce
from tercet.regression.answers.fit_notes import boundaries
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.group_effects import effects_table, grouped, variance_shares
from tercet.regression.checking.checks import lasting_notes
from tercet.regression.likelihood.fits import Fits
from tercet.regression.posterior.posteriors import Posteriors, bayes_factor
from tercet.regression.testing.boundary_tests import boundary_test
from tercet.render import numbers
from tercet.render.document import Block, Column, Document, Paragraph, Section, Table, closing
from tercet.results.analysis import Analysis
from tercet.results.evidence import Evidence as OfTerm
from tercet.results.prose import columns, verdicts
from tercet.results.rows import RatioRow, TestRow
from tercet.results.sources import BayesSource, FrequentistSource, LikelihoodSource, effort_note
from tercet.results.working import Portable, lazy, warn

_EXTREMES = 3  # Units shown from each end of a long list.


@dataclass
class _Reduced(Portable):
    fitted: FittedModel

    @cached_property
    def without(self) -> dict[str, Fits]:
        """By group term, the same model without it."""
        model = self.fitted.model
        return {
            each.name: Fits(model.without(each)) for each in model.covariances if not each.is_term
        }


@dataclass
class _Tests(FrequentistSource):
    models: _Reduced

    def terms(self) -> Mapping[str, TestRow]:
        fitted, without = self.models.fitted, self.models.without
        warn(fitted.warnings)
        return {name: boundary_test(smaller, fitted.fits) for name, smaller in without.items()}


@dataclass
class _Ratios(LikelihoodSource):
    models: _Reduced

    def terms(self) -> Mapping[str, RatioRow]:
        fitted, without = self.models.fitted, self.models.without
        warn(fitted.warnings)
        return {name: RatioRow(*fitted.fits.against(each).gain()) for name, each in without.items()}

    def notes(self) -> list[str]:
        return list(boundaries(self.models.fitted.fits))


class _Factors(BayesSource):
    def __init__(self, models: _Reduced) -> None:
        self._models, self.workspace = models, models.fitted

    @lazy
    def _factors(self) -> dict[str, Evidence]:
        whole, factors = self._models.fitted.posterior.whole, {}
        for name, smaller in self._models.without.items():
            announce(f"Bayes factor for {name}")
            factors[name] = bayes_factor(whole, Posteriors(smaller).whole)
        return factors

    def terms(self) -> Mapping[str, Evidence]:
        warn([*self._models.fitted.warnings, *self.notes()])
        return self._factors

    def notes(self) -> list[str]:
        return [effort_note(name) for name, found in self._factors.items() if not found.precise]


@dataclass(frozen=True, slots=True)
class GroupTestsRecord:
    """Whether each group term is needed."""

    # A row per group term: test, statistic, df, p, log_lr, delta_aic, log_bf, log_bf_error,
    # probability.
    table: pd.DataFrame
    variance_shares: pd.DataFrame | None  # As in Result.
    # Indexed by names such as "(1|herd)[3]": group, level, effect, estimate (conditional mode),
    # mean, sd, lower, upper (posterior).
    effects: pd.DataFrame | None
    level: float
    notes: tuple[str, ...]
    serial: bool = False  # Whether one of the terms is a series.


class GroupTests(Analysis):
    """Each group term against the same model without it. `table` has all three answers."""

    def __init__(self, fitted: FittedModel) -> None:
        if all(covariance.is_term for covariance in fitted.model.covariances):
            formula = fitted.model.asked.formula
            raise InputError(f'"{formula}" has no group terms. Add one such as (1|tank).')
        models, self._fitted = _Reduced(fitted), fitted
        sources = _Tests(models), _Ratios(models), _Factors(models)
        super().__init__(sources, fitted.settings, fitted)

    def _remarks(self) -> Sequence[str]:
        return lasting_notes(self._fitted.fits)

    @lazy
    def table(self) -> pd.DataFrame:
        tests, ratios = self.frequentist.terms, self.likelihood.terms
        parts = tests.drop(columns="df_error"), ratios.drop(columns="df"), self.bayes.terms
        return pd.concat(parts, axis=1)

    @lazy
    def variance_shares(self) -> pd.DataFrame | None:
        return variance_shares(self._fitted)

    @lazy
    def effects(self) -> pd.DataFrame | None:
        """Each group's effect: its conditional mode (`estimate`), and its posterior."""
        return effects_table(self._fitted) if grouped(self._fitted.model) else None

    @lazy
    def record(self) -> GroupTestsRecord:
        tables = self.table, self.variance_shares, self.effects
        serial = bool(self._fitted.model.frame.series)
        return GroupTestsRecord(*tables, self._fitted.settings.level, tuple(self.notes), serial)

    def document(self) -> Document:
        return groups_document(self.record, list(self._evidence().values()))


def groups_document(record: GroupTestsRecord, evidence: Sequence[OfTerm]) -> Document:
    table = record.table
    found = columns.three_answers_columns(table, table, table, record.level)
    tests = Table([columns.names_column("Term", table), *found])
    legend = columns.tests_legend(table, columns.HOW_TO_READ_RATIOS)
    sections = [Section("Group terms", [tests, legend])]
    if record.variance_shares is not None:
        sections.append(columns.variance_shares_section(record.variance_shares, record.level))
    if record.effects is not None:
        sections.append(_effects(record.effects, record.level))
    return [*sections, *closing(record.notes, list(_meaning(record, evidence)))]


def _effects(effects: pd.DataFrame, level: float) -> Section:
    shown = pd.concat(
        _extremes(units) for _, units in effects.groupby(["group", "effect"], sort=False)
    )
    rows = [(row, numbers.writer_for([(row.lower, row.upper)])) for row in shown.itertuples()]
    table = [
        columns.names_column("Unit", shown),
        Column("Estimate", [write(row.estimate) for row, write in rows]),
        Column("Posterior mean", [write(row.mean) for row, write in rows]),
        Column(
            f"{numbers.level_percent(level)} credible",
            [numbers.interval(row.lower, row.upper, write) for row, write in rows],
        ),
    ]
    blocks: list[Block] = [Table(table)]
    if len(shown) < len(effects):
        blocks.append(
            Paragraph(f"These are the extremes; .effects and the JSON hold all {len(effects):,}.")
        )
    return Section("How far each unit lies from the average", blocks)


def _extremes(units: pd.DataFrame) -> pd.DataFrame:
    ranked = units.sort_values("estimate", kind="stable")
    if len(ranked) <= 2 * _EXTREMES:
        return ranked
    return pd.concat([ranked.head(_EXTREMES), ranked.tail(_EXTREMES)])


def _meaning(record: GroupTestsRecord, evidence: Sequence[OfTerm]) -> Iterator[str]:
    subject = "correlation through" if record.serial else "variation in"
    yield from verdicts.verdicts(evidence, subject, subject)
    if not all(term.significant for term in evidence):
        yield (
            "Keep a group term that reflects how the data were collected, whatever its test says: "
            "without it, rows from one unit count as independent replicates."
        )
