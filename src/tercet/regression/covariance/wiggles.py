"""The bends of a smooth, as effects with one SD for each curve (Wood 2004)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.design.frame import SmoothTerm
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.regression.covariance.covariance import Covariance, SdPrior, one_level
from tercet.regression.parameters import Interval, Profiler, Written
from tercet.regression.sparse.charts import Chart
from tercet.regression.sparse.pattern import Effects

CURVED = "curved:"


@dataclass(frozen=True, eq=False)
class Wiggle(Covariance):
    """Each SD is the root mean square distance of a curve from its straight line."""

    smooth: SmoothTerm

    is_term, correlates_rows = True, False

    @property
    def name(self) -> str:  # type: ignore[override]
        return CURVED + self.smooth.name

    @property
    def sizes(self) -> tuple[int, ...]:
        return (1,) * len(self.smooth.curves)

    def effects(self) -> list[Effects]:
        smooth, found = self.smooth, []
        for columns in smooth.by_curve(smooth.columns, smooth.codes):
            rows = columns.shape[1]
            ways = [(np.broadcast_to(j, rows), each[None]) for j, each in enumerate(columns)]
            found.append(Effects(*ways[0], more=tuple(ways[1:])))
        return found

    @property
    def intercept_groupings(self) -> tuple[Factor | None, ...]:
        return (one_level(self.smooth.columns.shape[1]),) * len(self.sizes)

    def same_as(self, other: Covariance) -> bool:
        if not isinstance(other, Wiggle) or self.sd_names != other.sd_names:
            return False
        return np.array_equal(self.smooth.columns, other.smooth.columns)

    @cached_property
    def sd_names(self) -> tuple[str, ...]:
        return tuple(f"sd({name})" for name in self.smooth.curves)

    def printed(self, factors: Array) -> list[Array]:
        return list(np.abs(factors.diagonal(axis1=1, axis2=2).T))

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        for name in self.sd_names:
            if printed[name] < 0:
                raise InputError(f"The true value of {name} cannot be negative.")
        return np.diag([printed[name] for name in self.sd_names])

    def interval(self, name: str, first: int, profiler: Profiler) -> Interval:
        chart = Chart(profiler.block_of)
        return profiler.of_sd(name, chart, int(chart.diagonal[first + self.sd_names.index(name)]))

    def sd_priors(self, written: Written) -> list[SdPrior]:
        return [SdPrior(name, 1) for name in self.sd_names]

    def described_priors(self, written: Written, sd_text: Callable[[float], str]) -> dict[str, str]:
        return {x: written.get(x) or written.get(self.name) or sd_text(1.0) for x in self.sd_names}
