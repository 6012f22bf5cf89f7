"""A dose-response, binding, decay or growth curve, with its three answers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.analyses.curves import doses, predicting, words
from tercet.analyses.curves.building import clear_trends
from tercet.analyses.curves.checks import CurveCheck, serious_notes
from tercet.analyses.curves.doubts import Change, doubts_about, grouping_by, unused_units
from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.sources import CurveBayes, CurveLikelihood, CurveTests
from tercet.errors import InputError
from tercet.inputs.tables.reading import table_of
from tercet.options.curves import CurveOptions
from tercet.options.declared import takes
from tercet.options.figures import LegendOptions
from tercet.options.quantities import chosen_from, whole_number
from tercet.render.data import plain
from tercet.render.document import Document, Item, Plots, Role
from tercet.render.journal.panels import Plate
from tercet.render.pictures import Picture
from tercet.render.waiting import showing_progress
from tercet.results import intervals
from tercet.results.analysis import Account, Titled
from tercet.results.calls import remembered
from tercet.results.coverage import simulated_names
from tercet.results.prose.paper import story_paper
from tercet.results.prose.result import story_document
from tercet.results.record import Answers, Question, Story
from tercet.results.trial import Doubt, Wider
from tercet.results.working import lazy, quietly, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_NOISE = 1e-10  # Of the response's SD.


class Curve(Titled):
    """Each table is computed when it is first used."""

    def __init__(self, fitted: FittedCurve) -> None:
        asked, model, rows = fitted.asked, fitted.model, fitted.model.rows
        known = {"family": rows.family, "success": rows.response.success}
        question = Question.of(asked, asked.formula, rows.n, rows.table, **known)
        sources = CurveTests(fitted), CurveLikelihood(fitted), CurveBayes(fitted)
        super().__init__(question, sources, words.story_of(model, ()), rows.notes, None, fitted)
        self.fitted_curve, _ = fitted, fitted.stated
        self._parts = {rows.by.name: model.tested_by(rows.by.name)} if rows.by.name else {}
        with fitted.working():
            _refuse_exact_fit(fitted)
            _refuse_unreachable(fitted)

    def _remarks(self) -> Sequence[str]:
        fitted, notes = self.fitted_curve, list(self._known_notes)
        is_followed = not self._ruling().safer  # Or else the wider model has its own advice.
        for unit in unused_units(fitted.model)[:is_followed]:
            notes.append(
                f"Several rows come from each {unit.name}. If their curves differ, intervals that "
                f'ignore it are too narrow. Then give group="{grouping_by(fitted.model, unit)}".'
            )
        notes += serious_notes(fitted) if is_followed else []
        across = fitted.model.rows.across
        return notes + [
            n for table in self._asked_for.values() for n in doses.cautions(table, across)
        ]

    def _unconverged(self) -> bool:
        return any(math.isnan(ratio) for ratio, _ in self.fitted_curve.ratios.values())

    def _doubts(self, term: str) -> Iterable[Doubt]:
        return doubts_about(self.fitted_curve, term, self._widened)

    @lazy
    def _wider(self) -> dict[str, "Curve | None"]:
        return {}

    def _widened(self, change: Change | None) -> Wider | None:
        if change is None:
            return None
        asked = self.fitted_curve.asked
        kept = {n: getattr(asked, n) for n in ("group", "random", "family", "dispersion")}
        given = {name: value for name, value in (kept | change).items() if value}
        text = ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in given.items())
        if text not in self._wider:
            # A prior for a spread that the wider model divides otherwise cannot be carried over.
            lost = ("sigma",) * ("dispersion" in change) + ("sd(",) * ("group" in change)
            stated = self.fitted_curve.stated.items()
            asked = replace(asked, priors={n: x.text for n, x in stated if not n.startswith(lost)})
            try:
                self._wider[text] = Curve(FittedCurve(replace(asked, **change)))
            except InputError:
                self._wider[text] = None
        found = self._wider[text]
        return Wider(found, f"{asked.formula}, {text}") if found else None

    def _sizes(self, term: str) -> tuple[Iterable[str], float]:
        own = [
            each
            for each in self.fitted_curve.estimands
            if each.is_comparison and term in each.about
        ]
        return [each.name for each in own], float(own[0].scale.shown(0.0)) if own else math.nan

    def _dose_table(self, option: str, values: Any, readings: float | None) -> pd.DataFrame:
        """Without `readings`, the values are shares of the change."""
        with self.workspace.working():
            if readings is None:
                return doses.effective_dose(self.fitted_curve, values)
            return doses.interpolate(self.fitted_curve, values, readings, option)

    @lazy
    def _asked_for(self) -> dict[str, pd.DataFrame]:
        asked = self.fitted_curve.asked
        readings = {
            "effective_dose": math.inf if asked.absolute else None,
            "interpolate": asked.replicates,
        }
        wanted = {name: values for name in readings if (values := getattr(asked, name)) is not None}
        return {name: self._dose_table(name, x, readings[name]) for name, x in wanted.items()}

    def _cautions(self) -> list[str]:
        """For what is derived from the curve."""
        with self.workspace.working():
            has_terms = bool(self.fitted_curve.model.rows.by.name)
            with quietly():
                doubted = self.trial.ruling.notes_for_others if has_terms else []
            return [*serious_notes(self.fitted_curve), *doubted]

    def _warned(self, table: pd.DataFrame) -> pd.DataFrame:
        notes = [*doses.cautions(table, self.fitted_curve.model.rows.across), *self._cautions()]
        table.attrs["notes"] = notes
        warn(notes)
        return table

    def _followed(self) -> "Curve":
        """The model whose answer is printed."""
        with quietly():
            return self.safer() if self.fitted_curve.model.rows.by.name else self

    def effective_dose(self, share: Any = 0.5, *, absolute: bool = False) -> pd.DataFrame:
        """The dose at which each curve has made this share of its change, or each of several.

        With `absolute`, they are responses and not shares: 50 gives an absolute IC50.
        """
        if (wider := self._followed()) is not self:
            return wider.effective_dose(share, absolute=absolute)
        readings = math.inf if absolute else None
        return self._warned(self._dose_table("effective_dose", share, readings))

    def interpolate(self, responses: Any, *, replicates: int = 1) -> pd.DataFrame:
        """The dose of each sample whose mean of `replicates` readings is one of these responses."""
        readings = whole_number("number of replicates", replicates, 1)
        return self._warned(self._dose_table("interpolate", responses, readings))

    def relative_potency(self, control: object = None) -> pd.DataFrame:
        """The control's EC50 over each other level's, so that above 1 is more potent."""
        if (wider := self._followed()) is not self:
            return wider.relative_potency(control)
        with self.workspace.working():
            return self._warned(doses.relative_potency(self.fitted_curve, control))

    def predict(self, new: Any = None, *, kind: str = "mean") -> pd.DataFrame:
        """The "mean" of a typical group, or one "observation", for new rows or those fitted."""
        with self.workspace.working():
            return self._warned(predicting.predict(self.fitted_curve, new, kind))

    def simulate(self, n: int = 1, *, source: str = "fit", seed: int | None = None) -> pd.DataFrame:
        """A column for each of n new data sets with new groups, from the "fit" or "posterior"."""
        with self.workspace.working():
            found = predicting.simulate(self.fitted_curve, n, source, seed)
        return pd.DataFrame(found, self.fitted_curve.model.rows.frame.rows, simulated_names(n))

    @lazy
    def _check(self) -> CurveCheck:
        return CurveCheck(self.fitted_curve)

    @remembered
    def check(self) -> CurveCheck:
        """Whether the curve suits the data: lack of fit, residuals and influence."""
        return self._check

    def _estimates(self, record: Answers, in_a_paper: bool) -> tuple[str, ...]:
        with self.workspace.working():
            return words.Estimates(self.fitted_curve, record, in_a_paper).sentences()

    def _told(self) -> Story:
        return replace(self._story, sentences=self._estimates(self.record, False))

    def _own_document(self, record: Answers) -> Document:
        # Under their names in words, terms with one verdict share a sentence.
        model = self.fitted_curve.model
        named = {n: replace(e, name=words.term_words(model, n)) for n, e in record.evidence.items()}
        story = replace(self._told(), claims={})
        first, evidence, estimates, *rest = story_document(replace(record, evidence=named), story)
        estimates = words.to_three_figures(estimates, self.fitted_curve, self.record)
        return [
            first,
            evidence,
            estimates,
            *words.dose_sections(self._asked_for, self.level),
            *rest,
        ]

    def _own_paper(self, record: Answers) -> Document:
        said = self._estimates(record, True)
        if (table := self._asked_for.get("effective_dose")) is not None:
            said += tuple(words.dose_sentences(table, self.level))
        methods = (*words.methods_of(self.fitted_curve.model), *record.history)
        story = replace(self._story, sentences=said)
        return story_paper(replace(record, history=methods), story, estimates=False)

    @property
    def as_written(self) -> Account:
        return Account(self._own_document, self._own_paper, self._own_exhibits)

    def to_dict(self) -> dict[str, Any]:
        model = self.fitted_curve.model
        about = {
            "shape": words.formula_of(model),
            "fixed": dict(model.fixed),
            "by": model.rows.by.name or None,
            "group": model.rows.grouping or None,
            "random": list(model.random),
            "censored": seen.counts if (seen := model.rows.response.censoring) else None,
        }
        tables = {name: x.reset_index().to_dict("records") for name, x in self._asked_for.items()}
        return super().to_dict() | plain(about | tables)

    def plate(self, options: LegendOptions) -> Plate:
        from tercet.analyses.curves.figure import plate_of

        followed = self.safer()
        with followed.workspace.working(), quietly():
            record = followed.record
            said = (
                followed.story.sentences
                if not all(e.withheld for e in record.evidence.values())
                else ()
            )
            return plate_of(followed.fitted_curve, record, options, said)

    def _interval_pictures(self) -> Sequence[Picture]:
        axes: dict[str, list[str]] = {}
        for each in self.fitted_curve.estimands:
            if not each.is_comparison:
                axes.setdefault(each.about[0], []).append(each.name)
        return intervals.three_intervals(self.record, axes, ())

    def plot(self, kind: str = "data") -> "Figure":
        """The "data" with the curves, or each parameter's three "intervals"."""
        return (
            self.figure()
            if chosen_from("plot", kind, ["data", "intervals"]) == "data"
            else super().plot(kind)
        )

    def _own_exhibits(self) -> Iterator[Item]:
        from tercet.render.plots.panels import panel_by_panel

        yield from super()._own_exhibits()
        yield from (replace(section, role=Role.CHECKS) for section in self._check.document())
        caption = "What is left after the fit, and data simulated from it."
        yield Plots(caption, panel_by_panel(self._check.plot(), ""), Role.CHECKS)


def _refuse_exact_fit(fitted: FittedCurve) -> None:
    model = fitted.model
    sigmas = [k for k, extra in enumerate(model.extras) if extra.kind == "sigma"]
    if sigmas and np.exp(fitted.maximum.best.x[sigmas]).min() < _NO_NOISE:
        raise InputError(
            f"The curve passes through the values of {model.rows.response.name} exactly, so there "
            "is no scatter to judge it by. Check whether they were calculated, and not measured."
        )


def _refuse_unreachable(fitted: FittedCurve) -> None:
    """A shape that cannot follow a clear trend would report that there is no change."""
    model, rows = fitted.model, fitted.model.rows
    if not fitted.maximum.best.converged:
        return
    errors, trends = rows.y - fitted.curve_at(rows.columns, rows.by.codes)[0], clear_trends(rows)
    errors = np.where(rows.sides * errors < 0, 0.0, errors)  # The curve is beyond that limit too.
    levels = (rows.by.codes == level for level in trends)
    explained = (1 - errors[own].var() / rows.y[own].var() for own in levels)
    if trends and all(
        share <= r**2 / 4 for share, r in zip(explained, trends.values(), strict=True)
    ):
        raise InputError(
            f"{rows.response.name} clearly {'rises' if model.extent.rises else 'falls'} with "
            f"{rows.across}, between {rows.y.min():.3g} and {rows.y.max():.3g}, but this curve "
            "cannot follow it. Try another shape, or check any fixed values: cells such as 85% "
            "are read as 0.85."
        )


@takes(CurveOptions)
def curve(options: CurveOptions) -> Curve:
    """Fit a dose-response, binding, decay or growth curve, for its three answers."""
    # Copies, since the answers are computed later and the user may change these by then.
    names = "shared", "fixed", "start", "random", "priors", "effective_dose", "interpolate"
    kept = {name: copy(getattr(options, name)) for name in names}
    with showing_progress():
        asked = replace(options, data=table_of(options), stack=None, keep=None, **kept)
        return Curve(FittedCurve(asked))
