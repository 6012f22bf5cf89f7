"""A marker as an ordering of cases and controls, and its ROC curve."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.numerics.ranks import midranks
from tercet.results.working import Portable

MOST_STEPS = 1000  # Of a drawn curve, along each axis.


def weight_below(weights: Array) -> Array:
    """For each place along the last axis, with half of its own, since a tie counts a half."""
    return np.cumsum(weights, axis=-1) - weights / 2


class Ordering(NamedTuple):
    """The places of the cases and of the controls, among `size`. Equal values share a place."""

    cases: Indices
    controls: Indices
    size: int

    def reversed(self) -> "Ordering":
        return Ordering(self.size - 1 - self.cases, self.size - 1 - self.controls, self.size)

    def mirrored(self) -> "Ordering":
        """With the same AUC, but as the controls see it."""
        cases, controls, size = self.reversed()
        return Ordering(controls, cases, size)

    def placements(self) -> Array:
        """The number of controls below each case."""
        return weight_below(np.bincount(self.controls, minlength=self.size))[self.cases]


@dataclass(frozen=True)
class Marker(Portable):
    name: str
    values: Array
    ill: Mask
    sign: int  # 1 if higher values point to disease, and -1 if lower ones do.
    grades: tuple[str, ...] = ()  # Of ordered labels, which `values` count from 0.
    limits: dict[int, float] = field(default_factory=dict)  # Of detection: below, -1, and above, 1.

    @property
    def direction(self) -> str:
        return "higher" if self.sign > 0 else "lower"

    @cached_property
    def ranks(self) -> Array:
        """The greatest points most to disease."""
        return midranks(self.sign * self.values)

    @cached_property
    def places(self) -> Indices:
        doubled = (2 * self.ranks).astype(np.intp)
        return (np.cumsum(np.bincount(doubled) > 0) - 1)[doubled]

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering(self.places[self.ill], self.places[~self.ill], int(self.places.max()) + 1)

    @cached_property
    def counts(self) -> Array:
        """Of the cases and of the controls, by place."""
        cases, controls, size = self.ordering
        return np.array([np.bincount(own, minlength=size) for own in (cases, controls)], float)

    @cached_property
    def thresholds(self) -> Array:
        """Each value that occurs, the strictest first."""
        found = np.empty(self.ordering.size)
        found[self.places] = self.values
        return found[::-1]

    @cached_property
    def positives(self) -> Array:
        """The cases and the controls that test positive: none, and then at each threshold."""
        return np.pad(self.counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))

    @cached_property
    def rates(self) -> Array:
        """The same as shares: the sensitivity, and 1 - specificity."""
        return self.positives / self.positives[:, -1:]

    def outline(self) -> Indices:
        """Enough points of the curve to draw it within 1/1000 of either axis."""
        cells = np.floor(self.rates * MOST_STEPS)
        moves = np.flatnonzero(np.diff(cells).any(axis=0))
        return np.union1d(moves, moves + 1)
