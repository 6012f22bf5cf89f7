"""The ROC curves of one or more markers, and their areas three ways."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tercet.analyses.diagnostic.diagnostic import Diagnostic
from tercet.analyses.roc import checks
from tercet.analyses.roc.areas import Area
from tercet.analyses.roc.delong import DeLong, plain_interval
from tercet.analyses.roc.doubts import RocDoubts
from tercet.analyses.roc.figure import roc_plate
from tercet.analyses.roc.markers import Marker
from tercet.analyses.roc.reading import frame_of, read_sample
from tercet.analyses.roc.support import AreaLikelihood, AreaPosterior
from tercet.analyses.roc.thresholds import cut_at, read_cuts
from tercet.analyses.roc.words import Telling, roc_story
from tercet.arrays import Indices
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.inputs.tables.reading import table_of
from tercet.messages import listing
from tercet.options.declared import takes
from tercet.options.figures import LegendOptions
from tercet.options.quantities import chosen_from
from tercet.options.roc import RocOptions
from tercet.render.data import plain
from tercet.render.document import Item
from tercet.render.journal.panels import Plate
from tercet.render.pictures import Picture, boxes
from tercet.results.analysis import Account, Titled
from tercet.results.calls import remembered
from tercet.results.record import Question
from tercet.results.working import lazy, quietly, warn


class Roc(Titled):
    """Its terms are each marker, against an AUC of 0.5, and the difference of each pair."""

    def __init__(self, options: RocOptions) -> None:
        table = table_of(options)
        frame, limited = frame_of(options.formula, table)
        sample = read_sample(options, frame, table, limited)
        groups = [*combinations(sample.markers, 1), *combinations(sample.markers, 2)]
        areas = {area.term: area for area in map(Area, groups)}
        listed, n = list(areas.values()), len(frame.rows)
        asked = Question.of(options, options.formula, n, table, success=sample.groups[0])
        likelihood = AreaLikelihood(asked, listed)
        sources = DeLong(asked, listed), likelihood, AreaPosterior(likelihood)
        doubts = RocDoubts(sample, areas, table, replace(options, data=None), Roc)
        vars(doubts)["frame"] = frame
        story = roc_story(sample, listed, options.formula)
        super().__init__(asked, sources, story, sample.notes, doubts=doubts)
        self._sample, self._areas = sample, areas
        self._families = [[area.term] for area in listed if area.is_difference]
        self._cuts = read_cuts(sample.markers, options.threshold, options.level)
        self._settings = {"prevalence": options.prevalence, "level": self.level, "seed": asked.seed}
        self._tests: dict[str, Diagnostic] = {}
        if options.prevalence is not None:
            if not self._cuts:
                raise InputError('A prevalence needs a threshold. Give a value, or "youden".')
            self._tests = {cut.marker: cut.as_test(**self._settings) for cut in self._cuts}
        self._known_notes = [*sample.notes, *self._cautions()]
        warn(self._known_notes)

    def _cautions(self) -> Iterator[str]:
        for marker in self._sample.markers:
            found = checks.direction(self._areas[marker.name]), checks.shape(marker, self._alpha)
            yield from (each.finding for each in found if each.finding)
        yield from (note for cut in self._cuts for note in cut.cautions)

    @property
    def auc(self) -> Any:
        """A number or, for several markers, a series by name."""
        found = {marker.name: self._areas[marker.name].share for marker in self._sample.markers}
        return pd.Series(found, name="auc") if len(found) > 1 else found.popitem()[1]

    @lazy
    def areas(self) -> pd.DataFrame:
        """By term: `estimate`, `se`, `lower` and `upper`, and the plain ends that pROC gives."""
        table = self.frequentist.coefficients[["estimate", "se", "lower", "upper"]]
        lower, upper = np.transpose([plain_interval(a, self.level) for a in self._areas.values()])
        return table.set_axis(list(self._areas)).assign(lower_plain=lower, upper_plain=upper)

    def _points(self, marker: Marker, kept: Indices | slice) -> pd.DataFrame:
        thresholds: Any = np.r_[marker.sign * math.inf, marker.thresholds]
        if marker.grades:
            thresholds = np.array([None, *np.take(marker.grades, marker.thresholds.astype(int))])
        sensitivity, false_alarms = marker.rates[:, kept]
        columns = {"threshold": thresholds[kept], "sensitivity": sensitivity}
        return pd.DataFrame({"marker": marker.name, **columns, "specificity": 1 - false_alarms})

    @lazy
    def curve(self) -> pd.DataFrame:
        """Each `marker`'s `sensitivity` and `specificity`, positive from each `threshold` on."""
        parts = [self._points(marker, slice(None)) for marker in self._sample.markers]
        return pd.concat(parts, ignore_index=True)

    @remembered
    def diagnostic(
        self, threshold: Any = None, *, marker: str | None = None, **options: Any
    ) -> Diagnostic:
        """What a result means at a threshold: a value, "youden", or by default that of `roc`.

        It takes the other options of `tc.diagnostic`, such as `prevalence`.
        """
        markers = {each.name: each for each in self._sample.markers}
        if marker is None and len(markers) > 1:
            raise InputError(
                f"Say which marker to use, with marker=. There are {listing(markers)}."
            )
        name = next(iter(markers)) if marker is None else chosen_from("marker", marker, [*markers])
        if threshold is not None:
            cut = cut_at(markers[name], threshold, self.level)
        elif self._cuts:
            cut = self._cuts[list(markers).index(name)]
        else:
            raise InputError(f'Give the threshold of {name}: a value, or "youden".')
        notes = self._doubted.notes() if self._doubted else []
        return cut.as_test(*notes, **self._settings | options)

    @remembered
    def check(self) -> checks.RocCheck:
        """The direction, the shape of the curve, ties, and the influence of single rows."""
        return checks.RocCheck.of(list(self._areas.values()), self._alpha)

    def _sizes(self, term: str) -> tuple[list[str], float]:
        return [self._areas[term].parameter], self._areas[term].shown(0.5)

    @property
    def telling(self) -> Telling:
        areas = list(self._areas.values())
        return Telling(self._sample, areas, self._story, self._cuts, self._tests)

    @property
    def as_written(self) -> Account:
        return Account(self.telling.document, self.telling.paper, self._own_exhibits)

    def plate(self, options: LegendOptions) -> Plate:
        followed, wider = self.safer(), self._ruling().safer
        rows = "".join(wider.formula.rpartition(", on the mean")[1:]) if wider else ""
        with quietly():
            return roc_plate(followed.telling, followed.record, options, rows)

    def _data_pictures(self) -> Sequence[Picture]:
        sample = self._sample
        groups = Factor(sample.outcome, sample.ill.astype(np.intp), sample.labels[::-1])
        return [boxes(groups, marker.name, marker.values) for marker in sample.markers]

    def _own_exhibits(self) -> Iterator[Item]:
        yield from super()._own_exhibits()
        yield from self.check().document()

    def to_dict(self) -> dict[str, Any]:
        """Every number and note, as strict JSON. A long `curve` is thinned to what can be seen."""
        points = [self._points(marker, marker.outline()) for marker in self._sample.markers]
        auc = dict(self.auc) if len(points) > 1 else self.auc
        own = {"auc": auc, "areas": self.areas, "curve": pd.concat(points).to_dict("records")}
        own["direction"] = {marker.name: marker.direction for marker in self._sample.markers}
        own["thresholds"] = {cut.marker: cut for cut in self._cuts}
        own["diagnostic"] = {name: test.record for name, test in self._tests.items()}
        return super().to_dict() | plain(own)


@takes(RocOptions)
def roc(options: RocOptions) -> Roc:
    """How well a marker tells cases from controls: `roc("disease ~ marker", data).auc`.

    With "disease ~ old + new", the two are compared in the same subjects.
    """
    return Roc(options)
