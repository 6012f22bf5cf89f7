"""How far the Bayesian answer depends on the scale of the effects' priors."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.messages import listed, listing
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.posterior import FitPosterior
from tercet.render import numbers
from tercet.render.document import Column, Document, Paragraph, Section, Table, bulleted, closing
from tercet.results.answers import factor_table
from tercet.results.prose import columns
from tercet.results.shown import Plotted
from tercet.results.working import Portable, lazy, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCALES = (0.25, 0.5, 1.0, 2.0, 4.0)
SCALE_NAMES = ("1/4", "1/2", "1", "2", "4")
MOST_PANELS = 6
TERM_COLUMNS = ["log_bf", "log_bf_error", "probability"]
COEFFICIENT_COLUMNS = ["median", "median_error", "lower", "upper", "p_positive"]
_CONCLUSIONS = {"for": "for it", "against": "against it", "undecided": "undecided"}


@dataclass(frozen=True, slots=True, kw_only=True)
class SensitivityRecord:
    """Each table has a row for each multiple of the priors' scale."""

    terms: dict[str, pd.DataFrame]  # log_bf, log_bf_error, probability
    coefficients: dict[str, pd.DataFrame]  # median, median_error, lower, upper, p_positive
    # By term, at each scale: "for" (a Bayes factor of 3 or more), "against" or "undecided".
    conclusions: dict[str, tuple[str, ...]]
    moved: tuple[str, ...]  # Coefficients whose median moves by over a quarter of their interval.
    holds: bool | None  # Whether no conclusion changes and nothing moves; None with no priors.
    level: float
    notes: tuple[str, ...]


def _by_scale(rows: list[list[float]] | Array, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, index=pd.Index(SCALES, name="scale"), columns=columns)


def _stacked(tables: dict[str, pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([list(tables), SCALES], names=["name", "scale"])
    values = np.reshape([table.to_numpy() for table in tables.values()], (-1, len(columns)))
    return pd.DataFrame(values, index=index, columns=columns)


def _moved(table: pd.DataFrame) -> bool:
    """Under separation the interval grows with the prior, and so hides how far the median moves."""
    widths, shifts = table["upper"] - table["lower"], table["median"] - table["median"][1.0]
    return bool(shifts.abs().max() > widths[1.0] / 4 or widths.max() > 1.5 * widths[1.0])


def _conclusion(log_bf: float) -> str:
    if abs(log_bf) < math.log(3):
        return "undecided"
    return "for" if log_bf > 0 else "against"


def _summary(posterior: FitPosterior) -> Array:
    """Coefficients × COEFFICIENT_COLUMNS"""
    found = posterior.drawn.diagnosed
    values = posterior.drawn.values.reshape(len(posterior.names), -1)
    # The distribution function at the median has an error of 1/(2√ESS).
    step = 0.5 / np.sqrt(found.ess)
    error = np.diff(np.quantile(values, [0.4, 0.6], axis=1), axis=0)[0] / 0.2 * step
    median, lower, upper = found.quantiles.T
    return np.column_stack([median, error, lower, upper, (values > 0).mean(axis=1)])


class Sensitivity(Plotted, Portable):
    """The model fitted again with the effects' priors a quarter to four times as wide."""

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = self.workspace = fitted
        model, self._why_not = fitted.model, None
        if model.family.quasi:
            self._why_not = "A quasi family has no posterior, so it has no priors to vary."
        elif model.priors.scheme == "flat":
            self._why_not = "Flat priors have no scale to vary."
        elif not (model.terms or any(side.terms for side in model.sides)):
            self._why_not = "The model has no effects, so there are no priors on them to vary."

    def _is_effect(self, name: str) -> bool:
        if any(name in term.column_names for term in self._fitted.model.terms):
            return True
        return not (name.rpartition(":")[2] == "Intercept" or name.startswith("threshold["))

    @cached_property
    def _scaled(self) -> list[FitPosterior]:
        if self._why_not:
            return []
        own = self._fitted.posterior
        return [
            own if scale == 1 else FitPosterior(own.posteriors.rescaled(scale), self.workspace)
            for scale in SCALES
        ]

    @lazy
    def _terms(self) -> dict[str, pd.DataFrame]:
        odds = self._fitted.settings.prior_odds
        found = [factor_table(each.factors, odds) for each in self._scaled]
        names = found[0].index if found else []
        return {n: _by_scale(np.array([t.loc[n] for t in found]), TERM_COLUMNS) for n in names}

    @lazy
    def _coefficients(self) -> dict[str, pd.DataFrame]:
        if not self._scaled:
            return {}
        summaries = np.stack([_summary(each) for each in self._scaled], axis=1)
        return {
            name: _by_scale(rows, COEFFICIENT_COLUMNS)
            for name, rows in zip(self._scaled[0].contrasts, summaries, strict=False)
        }

    @lazy
    def terms(self) -> pd.DataFrame:
        """By term and scale: `log_bf`, its numerical `log_bf_error`, and `probability`."""
        warn(note for each in self._scaled for note in each.factor_notes())
        return _stacked(self._terms, TERM_COLUMNS)

    @lazy
    def coefficients(self) -> pd.DataFrame:
        """By coefficient and scale: `median`, `median_error`, `lower`, `upper`, `p_positive`."""
        warn(note for each in self._scaled for note in each.sampling_notes())
        return _stacked(self._coefficients, COEFFICIENT_COLUMNS)

    @lazy
    def record(self) -> SensitivityRecord:
        conclusions = {
            name: tuple(map(_conclusion, table["log_bf"]))
            for name, table in self._terms.items()
            if table["log_bf"].notna().all()
        }
        effects = {n: t for n, t in self._coefficients.items() if self._is_effect(n)}
        moved = tuple(name for name, table in effects.items() if _moved(table))
        steady = all(len(set(each)) == 1 for each in conclusions.values())
        notes = [self._why_not]
        for each in self._scaled:
            notes += [*each.factor_notes(), *each.sampling_notes()]
        return SensitivityRecord(
            terms=self._terms,
            coefficients=self._coefficients,
            conclusions=conclusions,
            moved=moved,
            holds=None if self._why_not else steady and not moved,
            level=self._fitted.settings.level,
            notes=tuple(dict.fromkeys(filter(None, notes))),
        )

    def plot(self) -> "Figure":
        """Each Bayes factor, and each effect with its interval, against the priors' scale."""
        from tercet.regression.checking.plots import sensitivity_figure

        record = self.record
        if record.holds is None:
            raise InputError(f"There is nothing to plot. {self._why_not}")
        # What depends on the prior comes first, where there is no room for all.
        terms = sorted(record.conclusions, key=lambda name: len(set(record.conclusions[name])) == 1)
        effects = sorted(
            filter(self._is_effect, record.coefficients), key=lambda n: n not in record.moved
        )
        factors = {name: record.terms[name] for name in terms[:MOST_PANELS]}
        estimates = {name: record.coefficients[name] for name in effects[:MOST_PANELS]}
        return sensitivity_figure(factors, estimates, SCALE_NAMES, record.level)

    def document(self) -> Document:
        record, sections = self.record, []
        if terms := {name: record.terms[name] for name in record.conclusions}:
            error = max(table["log_bf_error"].max() for table in terms.values())
            legend = f"{columns.HOW_TO_READ_RATIOS} Largest error: {numbers.ratio_error(error)}."
            blocks = _across(terms, "log_bf", numbers.ratio), Paragraph(legend)
            sections.append(Section("Bayes factors as the effects' priors are scaled", blocks))
        if record.coefficients:
            medians = _across(record.coefficients, "median", numbers.number)
            sections.append(Section("Posterior medians", [medians]))
        verdict = list(_verdict(record))
        return sections + bulleted("Does the prior matter?", verdict) + closing(record.notes)


def _across(tables: dict[str, pd.DataFrame], column: str, write: Callable[[float], str]) -> Table:
    cells = [
        Column(f"× {scale}", [write(table[column].iloc[j]) for table in tables.values()])
        for j, scale in enumerate(SCALE_NAMES)
    ]
    return Table([Column("", list(tables), numeric=False), *cells])


def _verdict(record: SensitivityRecord) -> Iterator[str]:
    """Whether the conclusion holds, in sentences."""
    if record.holds:
        yield (
            "The conclusions hold with priors from a quarter to four times as wide: no Bayes "
            "factor crosses 3 or 1/3, and no effect moves by a quarter of its interval."
        )
        return
    steady = [name for name, found in record.conclusions.items() if len(set(found)) == 1]
    if steady:
        yield f"The evidence on {listed(steady)} leads to the same conclusion at every scale."
    for name, found in record.conclusions.items():
        if name not in steady:
            parts = [
                f"{_CONCLUSIONS[kind]} at × "
                + listed([s for s, each in zip(SCALE_NAMES, found, strict=True) if each == kind])
                for kind in dict.fromkeys(found)
            ]
            yield f"The evidence on {name} depends on the prior: {'; '.join(parts)}."
    if record.moved:
        names = listing(record.moved, limit=6)
        yield (
            f"The prior moves the estimate of {names} by over a quarter of its interval, "
            "or sets that interval's width."
        )
    if record.holds is not None:
        yield "Report the range, or state a prior from what was known before these data."
