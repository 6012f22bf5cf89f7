"""The panels of a fit's figure, chosen from its design."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.censoring import Censoring
from tercet.design.levels import without_unused
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.inputs.columns.columns import Labels
from tercet.messages import listed
from tercet.options.figures import LegendOptions
from tercet.regression.answers.description import describe_model
from tercet.regression.answers.sources import FitAnswers
from tercet.regression.post.fit_summary import FitSummary
from tercet.regression.post.fitted_data import band_of
from tercet.regression.post.means import Means
from tercet.regression.post.reference_grid import Cell
from tercet.regression.post.study_design import Predictor, View
from tercet.render import numbers
from tercet.render.journal.panels import NO_SPLIT, Bracket, Groups, Panel, Plate, Shares, Trend
from tercet.render.pictures import INTERVALS
from tercet.results.prose.figure_tests import bracket_sentence, test_sentence
from tercet.results.prose.model_words import model_in_brief
from tercet.results.prose.names import in_words, product_in_words
from tercet.results.prose.sizes import held_in_words, size_sentences
from tercet.results.summary import Sizes

STEPS, MOST_STATED = 60, 6


def _on(factor: Factor | None, rows: Indices) -> Any:
    return factor and Factor(in_words(factor.name), factor.codes[rows], factor.levels)


class FitFigure:
    def __init__(
        self, fit: FitAnswers, summary: FitSummary, options: LegendOptions, judged: FitAnswers
    ) -> None:
        """`judged` has the verdicts. It is another fit where those leave out some of these rows."""
        self._fit, self._summary, self._options, self._judged = fit, summary, options, judged
        self._design, self._model = summary.design, summary.model
        self._withheld = {name for name in fit.trial.terms if fit.trial.evidence(name).withheld}

    def _named(self, term: str) -> str:
        """With any labels, also for a column within it, as in "log mass"."""
        columns = sorted(self._design.predictors, key=len, reverse=True)
        pattern = "|".join(rf"(?<!\w){re.escape(in_words(name))}(?!\w)" for name in columns)
        return re.sub(
            pattern or "$^", lambda found: self._options.words(found[0]), product_in_words(term)
        )

    def _terms(self, view: View) -> list[str]:
        names = {each.name for each in view.predictors} | (
            {view.facet[0].name} if view.facet else set()
        )
        pairs = zip(self._model.terms, self._design.grid.columns_of_terms, strict=True)
        return [term.name for term, columns in pairs if columns and columns <= names]

    def _of_both_parts(self, term: str) -> str:
        """The means that are drawn include any zeros, so their test does too where there is one."""
        joint = f"joint:{term}"
        return joint if joint in {*self._judged.trial.terms} - self._withheld else term

    def _rows(self, view: View) -> Indices:
        if not (view.facet and view.facet[0].groups):
            return np.arange(self._model.n)
        return np.flatnonzero(view.facet[0].groups.codes == view.facet[1])

    def _at(self, view: View) -> dict[str, Any]:
        if not (view.facet and (groups := view.facet[0].groups)):
            return {}
        return {groups.name: view.facet[0].at.get(groups.name, groups.levels)[view.facet[1]]}

    def _shared(self, view: View) -> dict[str, Any]:
        """The fields of any panel."""
        terms, judged, corner = self._terms(view), self._judged, None
        tested = [
            name for name in terms if name in judged.trial.terms and name not in self._withheld
        ]
        if len(terms) == len(tested) == 1:
            wanted, name = self._options.brackets == "bf", self._of_both_parts(tested[0])
            log_bf = judged.bayes.terms["log_bf"][name] if wanted else math.nan
            corner = judged.frequentist.terms["p"][name], log_bf
        words = self._options.words
        at = {n: x if isinstance(x, str) else number_name(x) for n, x in self._at(view).items()}
        title = listed([f"{self._named(n)} = {words(x, in_words(n))}" for n, x in at.items()])
        response = self._model.response
        trials = (
            response.size[self._rows(view)] if response.success and not response.binary else None
        )
        return {
            "response": self._design.shown.name,
            "corner": corner,
            "title": title,
            "trials": trials,
            "seen": self._seen(self._rows(view)),
        }

    def _seen(self, rows: Indices) -> Censoring | None:
        seen = self._model.frame.censoring
        if seen and not self._model.is_timed and self._options.error in ("sd", "sem"):
            raise InputError("Censored values have no SD of their own. Leave out error.")
        return seen and seen.only(rows)

    def _units(self, view: View, rows: Indices) -> Factor | None:
        if not (units := self._design.units(view.predictors)):
            return None
        used = without_unused(Labels(units.codes[rows], units.levels))
        return Factor(units.name, used.codes, used.levels)

    def _brackets(self, view: View, result: Means, sizes: Sizes) -> Iterator[Bracket]:
        assert view.across.groups
        across, split = view.across.groups.levels, view.split and view.split.groups
        factors = result.safer().bayes.terms["log_bf"] if self._options.brackets == "bf" else {}
        for row in sizes.rows:
            if split:
                start = across.index(row.where) * len(split.levels)
                pair = [start + split.levels.index(level) for level in (row.against, row.level)]
            else:
                pair = [across.index(level) for level in (row.against, row.level)]
            yield Bracket(pair[0], pair[1], row.p, factors.get(row.name, math.nan))

    def _comparisons(self, view: View, is_course: bool) -> tuple[list[Bracket], list[str], bool]:
        """The brackets, the sentences, and whether they needed a wider model."""
        if self._withheld.intersection(self._terms(view)) or not self._model.frame.fixed.intercept:
            return [], [], False
        factor, within = (view.split, view.across) if view.split else (view.across, None)
        # Without an interaction, a difference is the same at every level, and so is given once.
        is_additive = view.split and not self._design.partners(view.split.name)
        found = None if is_additive else self._summary.compared(factor, within, self._at(view))
        if not found or (within and len(found[1].rows) > MOST_STATED + is_course):
            mains = [name for name in self._terms(view) if ":" not in name and not view.facet]
            return [], [x for name in mains for x in self._said(self._summary.sizes(name))], False
        result, sizes = found
        is_clear = len(sizes.rows) <= MOST_STATED
        if is_course:
            is_clear = (
                bool(view.split) and len({row.where for row in sizes.rows}) == len(sizes.rows) <= 7
            )
        brackets = list(self._brackets(view, result, sizes)) if is_clear else []
        drawn = self._options.brackets if brackets else "none"
        return (
            brackets,
            [*bracket_sentence(drawn, sizes.adjustment), *self._said(sizes)],
            bool(sizes.caveat),
        )

    def _said(self, sizes: Sizes | None) -> list[str]:
        sizes = sizes and sizes.renamed(self._options.words, self._design.shown.name)
        return size_sentences(sizes, past=True, with_p=bool(sizes and len(sizes.rows) > 1))

    def _is_telling(self, view: View, fitted: Array) -> bool:
        """An average over a combination without rows, or over an infinite estimate, is not."""
        is_averaged = len(self._design.predictors) > len(view.predictors)
        is_separated = is_averaged and bool(self._summary.fitted.fits.separation)
        return bool(np.isfinite(fitted[0]).any()) and not is_separated

    def _groups(self, view: View) -> Groups:
        rows, shown, model = self._rows(view), self._design.shown, self._model
        units = self._units(view, rows)
        is_course = view.across.positions is not None and bool(view.split or units)
        is_sound = self._judged is self._fit and not self._withheld.intersection(self._terms(view))
        brackets, said, is_widened = self._comparisons(view, is_course)
        # The model's own intervals would then contradict the brackets.
        is_sound = is_sound and not (is_widened and self._summary.is_plain(view))
        as_bars = model.response.binary and not units
        fitted = self._summary.estimates(self._summary.cells(view)) if is_sound else None
        if fitted is not None and not self._is_telling(view, fitted):
            fitted, is_sound = None, False
        if model.frame.censoring and not is_sound:  # The mean of the bounds would mislead.
            fitted = np.full((3, len(self._summary.cells(view))), np.nan)
        return Groups(
            **self._shared(view),
            across=_on(view.across.groups, rows),
            split=_on(view.split.groups, rows) if view.split else NO_SPLIT,
            y=shown.y[rows],
            units=units,
            fitted=fitted,
            centre=self._summary.centre(view) if is_sound else shown.centre,
            level=model.asked.level,
            usual_error="sd" if fitted is None else "ci",
            positions=view.across.positions if is_course else None,
            to_scale=not is_course or view.across.positions is view.across.amounts,
            logged=shown.logged,
            as_bars=as_bars,
            interacts=bool(
                view.split and view.across.name in self._design.partners(view.split.name)
            ),
            brackets=brackets,
            said=said,
        )

    def _lines(self, view: View, rows: Indices) -> Iterator[tuple[str, Cell, Indices]]:
        """Each with the rows whose range it spans."""
        cells, split = self._summary.cells(view), view.split
        if split and split.groups:
            for level, (label, cell) in enumerate(zip(split.groups.levels, cells, strict=True)):
                yield label, cell, rows[split.groups.codes[rows] == level]
        elif split and split.values is not None:
            for label in dict.fromkeys(
                f"{x:.3g}" for x in np.quantile(split.values, [0.1, 0.5, 0.9])
            ):
                yield f"{float(label):g}", cells[0].at(split.name, float(label)), rows
        else:
            yield "", cells[0], rows

    def _trend(self, view: View) -> Trend:
        rows, shown, name, x = (
            self._rows(view),
            self._design.shown,
            view.across.name,
            view.across.values,
        )
        assert x is not None
        logged, bands, mode = self._design.is_logged(name), {}, "frequentist"
        for label, cell, own in self._lines(view, rows):
            if len(own):
                along = (np.geomspace if logged else np.linspace)(x[own].min(), x[own].max(), STEPS)
                along, values, mode = band_of(
                    self._summary.fitted, self._design.grid, cell, name, along, x[own]
                )
                if self._is_telling(view, values):
                    bands[label] = along, values
        groups = view.split and view.split.groups
        split = _on(groups, rows) if groups else NO_SPLIT
        if view.split and not groups:
            split = Factor(in_words(view.split.name), NO_SPLIT.codes, tuple(bands))
        return Trend(
            **self._shared(view),
            across=in_words(name),
            x=x[rows],
            y=shown.y[rows],
            split=split,
            splits_points=bool(groups) or not view.split,
            units=self._units(view, rows),
            bands=bands,
            centre=shown.centre,
            interval=f"{numbers.level_percent(self._model.asked.level)} {INTERVALS[mode]} interval",
            logged_x=logged,
            logged=shown.logged,
            said=self._effects(view),
        )

    def _effects(self, view: View) -> list[str]:
        terms = [name for name in self._terms(view) if name not in self._withheld]
        if view.facet:
            return []
        interacts = view.split and self._design.partners(view.split.name)
        return [
            x
            for name in terms[-1 if interacts else 0 :]
            for x in self._said(self._summary.sizes(name))
        ]

    def _shares(self, view: View) -> Shares:
        factors = [each.groups or in_quarters(each) for each in view.predictors]
        response, rows = self._model.response, self._rows(view)
        shape = [len(each.levels) for each in factors]
        counts = np.zeros((math.prod(shape), len(response.categories)))
        cells = np.ravel_multi_index([each.codes[rows] for each in factors], shape)
        np.add.at(counts, (cells, response.y[rows].astype(int)), response.size[rows])
        # The drawing labels one factor's levels itself, but cannot take a pair apart.
        words = self._options.words if len(factors) > 1 else lambda name, of="": name
        labels = [
            ", ".join(
                words(f.levels[j], in_words(f.name)) for f, j in zip(factors, at, strict=True)
            )
            for at in np.ndindex(*shape)
        ]
        shared: dict[str, Any] = self._shared(view) | {"response": in_words(response.name)}
        return Shares(
            **shared,
            across=", ".join(words(in_words(each.name)) for each in factors),
            groups=labels,
            outcomes=response.categories,
            counts=counts,
            ordered=self._model.family.ordered,
            units=self._units(view, rows),
            said=self._effects(view),
        )

    def _panel(self, view: View) -> Panel:
        if self._model.response.categories:
            return self._shares(view)
        return self._groups(view) if view.across.groups else self._trend(view)

    def _tests(self, views: Sequence[View]) -> Iterator[str]:
        judged, model = self._judged, describe_model(self._judged.fitted_model.model)
        kind = "a meta-regression" if self._model.known_variance else model_in_brief(model)
        yield f"Estimates and tests are from {kind}."
        if judged is not self._fit:
            yield "The control is a constant, and so the other groups were tested against it."
        if model.zi or model.hurdle:
            zeros = "extra zeros" if model.zi else "zeros"
            has_joint = any(self._of_both_parts(x.name) != x.name for x in self._model.terms)
            some = (
                "tests of counts and zeros together are marked as such; the others"
                if has_joint
                else "the tests"
            )
            yield f"The means include the {zeros}, and {some} are of the other counts."
        shown = {each.name for view in views for each in view.predictors}
        others = [name for name in self._design.predictors if name not in shown]
        if len(views) > 1 and not views[0].facet:
            yield "Estimated and fitted values allow for the other predictors, and points do not."
        elif others and not views[0].facet and not self._design.block:
            names = listed(list(map(self._named, others)))
            held = "".join(f", {at}" for at in held_in_words(self._summary.held(views[0])))
            yield f"The estimates allow for {names}{held}, and the points do not."
        terms = dict.fromkeys(name for view in views for name in self._terms(view))
        if tested := {
            own: self._named(n) + ", on counts and zeros together" * (own != n)
            for n, own in zip(terms, map(self._of_both_parts, terms), strict=True)
            if n in judged.trial.terms and n not in self._withheld
        }:
            yield test_sentence(judged.record, tested)
        if doubted := [self._named(name) for name in terms if name in self._withheld]:
            yield f"These data give no reliable test of {listed(doubted)}."

    def plate(self) -> Plate:
        views = self._design.views(self._options.across, self._options.split)
        if not views:
            everyone = Factor("", np.zeros(self._model.n, np.intp), ("All",))
            if self._model.response.categories:
                raise InputError("This model has no predictor, and so no figure. Add one.")
            shown = self._design.shown
            panel = Groups(
                response=shown.name,
                across=everyone,
                y=shown.y,
                seen=self._seen(np.arange(self._model.n)),
                units=self._design.units([]),
                fitted=self._summary.estimates([Cell({}, shown.at)]),
                centre=shown.centre,
                level=self._model.asked.level,
                logged=shown.logged,
                as_bars=self._model.response.binary,
            )
            return Plate(self._options.words(shown.name), [panel], list(self._tests([])))
        panels = list(map(self._panel, views))
        names = dict.fromkeys(self._named(each.name) for view in views for each in view.predictors)
        title = f"{self._options.words(panels[0].response)} by {listed(list(names))}"
        others = [
            (in_words(name), each.groups.levels if each.groups else ())
            for name, each in self._design.predictors.items()
        ]
        return Plate(title, panels, list(self._tests(views)), others)


def in_quarters(covariate: Predictor) -> Factor:
    values: Array = covariate.values  # type: ignore[assignment]
    edges = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower"))
    codes = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
    parts = [values[codes == code] for code in range(codes.max() + 1)]
    labels = (
        " to ".join(dict.fromkeys(f"{x:.3g}" for x in (own.min(), own.max()))) for own in parts
    )
    return Factor(covariate.name, codes, tuple(labels))
