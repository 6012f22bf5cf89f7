"""Whether a ROC analysis rests on rows that are not independent, as two samples of one patient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tercet.analyses.roc.areas import Area
from tercet.analyses.roc.reading import Sample, frame_of
from tercet.design.frame import Frame
from tercet.design.terms import Factor, constant_within
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.language.expressions import spell
from tercet.messages import Code
from tercet.options.roc import RocOptions
from tercet.regression.doubts.assumptions import INDEPENDENT_ROWS, shared_rows
from tercet.regression.doubts.robust import Robust
from tercet.regression.model.replication import left_out_units
from tercet.results.trial import Doubt, Screened, Wider
from tercet.results.working import Portable


@dataclass
class RocDoubts(Portable):
    sample: Sample
    areas: dict[str, Area]
    table: Table
    options: RocOptions
    analyse: Callable[[RocOptions], Any]

    @cached_property
    def frame(self) -> Frame:
        return frame_of(self.options.formula, self.table)[0]

    @cached_property
    def units(self) -> list[Factor]:
        """Only those named like individuals: a stage of the disease also lies within the cases."""
        bare = replace(self.frame, fixed=replace(self.frame.fixed, terms=()))
        return left_out_units(bare, self.table, lambda _: False)

    def _screened(self, area: Area, unit: Factor) -> Screened:
        """DeLong's variance is that of a difference between mean placements (Obuchowski 1997)."""
        ill, y = self.sample.ill, np.empty(len(self.sample.ill))
        y[ill], y[~ill] = area.placements[0] - 0.5, area.share - area.placements[1]
        robust = Robust(np.array([ill, ~ill], float), y, unit.codes)
        return robust.test(robust.of_contrasts(np.array([[1.0, -1.0]])))

    def _of_means(self, unit: Factor) -> Wider | None:
        sample, sizes = self.sample, np.bincount(unit.codes)
        if not constant_within(sample.ill.astype(int), unit):
            return None
        is_case = np.bincount(unit.codes, sample.ill) > 0
        columns = {sample.outcome: pd.Categorical.from_codes(1 - is_case, pd.Index(sample.labels))}
        columns |= {m.name: np.bincount(unit.codes, m.values) / sizes for m in sample.markers}
        outcome, *markers = map(spell, columns)
        changes: dict[str, Any] = {"success": sample.labels[0], "data": pd.DataFrame(columns)}
        changes |= {"formula": f"{outcome} ~ {' + '.join(markers)}", "stack": None, "keep": None}
        if any(marker.grades for marker in sample.markers):  # A mean of grades is no grade.
            changes |= {"threshold": None, "prevalence": None}
        try:
            result = self.analyse(replace(self.options, **changes))
        except InputError:
            return None
        renamed = dict(zip(self.areas, result.frequentist.terms.index, strict=True))
        described = f"ROC analysis of {self.options.formula}, on the mean of each {unit.name}"
        return Wider(result, described, renamed)

    def about(self, term: str) -> Iterator[Doubt]:
        for unit in self.units:
            screen = partial(self._screened, self.areas[term], unit)
            advice = f"Keep one row of each {unit.name}, or use fit with (1|{spell(unit.name)})."
            widen = partial(self._of_means, unit)
            yield Doubt(INDEPENDENT_ROWS, shared_rows(unit.name), screen, widen, advice, False)

    def notes(self) -> list[str]:
        return [
            Code.APPROXIMATE.note(
                f"The {len(unit.codes):,} rows come from {len(unit.levels):,} units of "
                f"{unit.name}. If the rows of one {unit.name} are alike, intervals that count "
                f"every row are too narrow. Then give each {unit.name} one row."
            )
            for unit in self.units
        ]
