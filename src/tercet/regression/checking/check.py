"""Whether a fitted model suits its data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.numerics.streams import stream
from tercet.progress import announce
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.checking import neighbours
from tercet.regression.checking.checks import MEASURES, Checks, Finding, Outcome, as_finding
from tercet.regression.checking.hazards import concordance
from tercet.regression.checking.loo import Loo, LooRecord
from tercet.regression.likelihood.simulation import curve_parts, simulated_response
from tercet.render import numbers
from tercet.render.document import (
    Column,
    Document,
    Facts,
    Paragraph,
    Section,
    Table,
    bulleted,
    closing,
)
from tercet.results.prose import columns
from tercet.results.shown import Plotted
from tercet.results.working import Portable, lazy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _result(found: Outcome) -> str:
    if found.problem:
        return "serious" if found.serious else "finding"
    return "not applicable" if np.isnan(found.value) else "ok"


def _check_sections(table: pd.DataFrame, findings: Sequence[Finding]) -> Document:
    table = table[table["result"] != "not applicable"]
    shown = [
        columns.names_column("Check", table),
        Column("Measure", list(table["measure"]), numeric=False),
        columns.written("Value", table["value"], numbers.number),
        columns.written("p", table["p"], numbers.p_value),
        Column("Result", list(table["result"]), numeric=False),
    ]
    legend = "A finding needs p < 0.01 and a departure large enough to matter."
    if not findings:
        legend = "No check found a problem. With few rows, only large ones can show."
    sections = [Section("Model checks", [Table(shown), Paragraph(legend)])] if len(table) else []
    return sections + bulleted("Findings", [str(finding) for finding in findings])


@dataclass(frozen=True, slots=True)
class CheckRecord:
    # A row per check: measure (text), value, p, result (ok, finding, serious or not applicable).
    table: pd.DataFrame
    findings: tuple[Finding, ...]
    loo: LooRecord
    notes: tuple[str, ...]
    hazards: pd.DataFrame | None
    concordance: float


def _hazards_section(table: pd.DataFrame, concordance: float) -> Section:
    shown = [
        columns.names_column("Term", table),
        columns.written("Chi-square", table["statistic"], numbers.number),
        columns.written("df", table["df"], "{:g}".format),
        columns.written("p", table["p"], numbers.p_value),
    ]
    ranks = f"Of two rows, the terms tell whose event is first in {numbers.percent(concordance)}"
    blocks = [Table(shown), Paragraph(f"{ranks} of pairs (the concordance).")]
    return Section("Proportional hazards (Grambsch and Therneau's test)", blocks)  # type: ignore[arg-type]


class Checklist(Plotted, Portable):
    """A model's checks, as a table and as findings."""

    workspace: Any
    _measures: ClassVar[dict[str, str]]

    def _run(self) -> dict[str, Outcome]:
        raise NotImplementedError

    @lazy
    def _outcomes(self) -> dict[str, Outcome]:
        return self._run()

    @lazy
    def table(self) -> pd.DataFrame:
        """A row per check: what it would `measure`, its `value`, `p` and `result`."""
        rows = [[self._measures[n], o.value, o.p, _result(o)] for n, o in self._outcomes.items()]
        return pd.DataFrame(rows, list(self._outcomes), ["measure", "value", "p", "result"])

    @lazy
    def findings(self) -> list[Finding]:
        """What looks wrong and what to try, the serious first."""
        found = [as_finding(name, each) for name, each in self._outcomes.items() if each.problem]
        return sorted(found, key=lambda finding: not finding.serious)


@dataclass(frozen=True, slots=True)
class PlainCheckRecord:
    table: pd.DataFrame
    findings: tuple[Finding, ...]


class PlainCheck(Checklist):
    """With nothing more to report than those."""

    _if_none: ClassVar[str]

    @lazy
    def record(self) -> PlainCheckRecord:
        return PlainCheckRecord(self.table, tuple(self.findings))

    def document(self) -> Document:
        none = Section("Model checks", [Paragraph(self._if_none)])
        return _check_sections(self.table, self.findings) or [none]


class Check(Checklist):
    _measures = MEASURES | dict.fromkeys(("correlation", "flexibility"), neighbours.MEASURE)

    def __init__(self, fitted: FittedModel, along: Sequence[str] | None = None) -> None:
        self._fitted = self.workspace = fitted
        if along is not None and fitted.model.family.predictors > 1:
            raise InputError(
                "Categories without an order have no residuals to test along anything."
            )
        self._along = along
        self._places = None if along is None else neighbours.find_places(fitted.model, along)

    @cached_property
    def _checks(self) -> Checks:
        return Checks(self._fitted.fits)

    def _run(self) -> dict[str, Outcome]:
        announce("Checking the model")
        checks, found = self._checks, self._checks.outcomes()
        if self._along and self._places and checks.usable:
            found["correlation"] = neighbours.correlation_along(
                checks.fit, self._along, self._places
            )
        if self._fitted.model.wiggles and checks.usable and checks.is_single:
            found["flexibility"] = neighbours.along_smooths(checks.fit)
        return found

    @lazy
    def residuals(self) -> pd.DataFrame:
        """By position in the table: `fitted`, `quantile`, `normal`, `leverage` and `cook`."""
        model, fits = self._fitted.model, self._fitted.fits
        laws = model.fitted_laws(fits.linear_predictor, fits.best.estimate.nuisance)
        if not self._checks.is_single:  # What is fitted is the chance of each row's own category.
            y = model.response.y
            chance, noise = np.exp(laws.log_density(y)), stream(model.asked.seed, "residuals")
            shares = (laws.at_most(y) - chance * noise.random(model.n)).clip(1e-15, 1 - 1e-15)
            known = {"fitted": chance, "quantile": shares, "normal": ndtri(shares)}
            return pd.DataFrame(
                known | dict.fromkeys(("leverage", "cook"), np.nan), model.frame.rows
            )
        fit, quantiles = self._checks.fit, self._checks.quantiles
        found = {
            "fitted": model.expected(laws.at(eta=fit.eta)),
            "quantile": quantiles,
            "normal": fit.studentised if model.family.quasi else ndtri(quantiles),
            "leverage": 1 - fit.left,
            "cook": fit.cook,
        }
        return pd.DataFrame(found, index=model.frame.rows)

    @lazy
    def hazards(self) -> pd.DataFrame | None:
        """Of a Cox model: each term's test of proportional hazards, and the `change` in it."""
        return self._checks.hazard_tests

    @lazy
    def concordance(self) -> float:
        """Of a Cox model: Harrell's C, from its terms alone."""
        return concordance(self._fitted.fits)

    @lazy
    def left_out(self) -> Loo:
        """The rows behind `loo`, by which models are compared."""
        return Loo(self._fitted)

    @property
    def loo(self) -> LooRecord:
        """Leave-one-out cross-validation: `elpd`, `se`, `p_loo`, `unit` and `largest_k`."""
        return self.left_out.record

    @lazy
    def record(self) -> CheckRecord:
        notes = []
        if not self._checks.is_single:
            notes.append("Categories without an order have no scatter or influence to check.")
        elif not self._checks.usable:
            notes.append("The fit has too few spare rows, or did not converge, so checks are few.")
        elif self._fitted.fits.separation:
            notes.append("With separation, curvature and influence cannot be checked.")
        parts = self.table, tuple(self.findings), self.loo, (*notes, *self.loo.notes)
        return CheckRecord(*parts, self.hazards, self.concordance)

    def document(self) -> Document:
        record = self.record
        sections, loo = _check_sections(record.table, record.findings), record.loo
        if record.hazards is not None:
            sections.append(_hazards_section(record.hazards, record.concordance))
        if not math.isnan(loo.elpd):
            facts = [
                ("Left out", loo.unit),
                ("elpd", f"{numbers.decimals(loo.elpd, 1)} ± {numbers.decimals(loo.se, 1)} (SE)"),
                ("Effective parameters", numbers.decimals(loo.p_loo, 1)),
                ("Largest Pareto k", numbers.decimals(loo.largest_k, 2)),
            ]
            sections.append(Section("Leave-one-out prediction (PSIS-LOO)", [Facts(facts)]))
        return sections + closing(record.notes)

    @lazy
    def _predictive(self) -> tuple[Array, Array]:
        """The response, and data sets from the posterior with new groups, on its scale."""
        model, response = self._fitted.model, self._fitted.model.response
        observed = model.family.observed(response.y, response.size)
        if model.family.quasi:
            return observed, np.empty((0, model.n))
        rng, sets = stream(model.asked.seed, "predictive check"), []
        count = int(np.clip(2e6 / model.n, 4, 40))
        weighted = bool(response.categories) and response.size.max() > 1
        # Observations that share a row are simulated apart, or a sample of them if they are many.
        repeats = np.ceil(response.size * min(1, 1e5 / response.size.sum())).astype(int)
        fits, (points, effects) = self._fitted.fits, self._fitted.posterior.thinned(count)
        for j, at in enumerate(points.estimates()):
            if weighted:
                change = at.coefficients - self._fitted.maximum.coefficients
                eta = self._fitted.fits.linear_predictor + model.fixed_part(change)
                eta = (
                    (eta.reshape(-1, model.n) - model.frame.offset).repeat(repeats, axis=1).ravel()
                )
                sets.append(model.laws(eta, at.nuisance, response.size, ()).draw(rng))
            else:
                curves = None if effects is None else curve_parts(fits, effects[j])
                sets.append(response.recorded(simulated_response(fits, rng, at, curves)).y)
        if weighted:
            return np.repeat(response.y, repeats), np.array(sets)
        return observed, model.family.observed(np.array(sets), response.size)

    def plot(self) -> "Figure":
        """Residuals against the normal and the fit, influence, and the posterior predictive."""
        from tercet.regression.checking.plots import check_figure

        response = self._fitted.model.response
        return check_figure(self.residuals, *self._predictive, response.name, response.categories)
