"""The two-sample empirical likelihood of an area (Owen 2001), which assumes no distribution.

It is the greatest product of the observations' probabilities, over all pairs of distributions
with that area. An area is bounded, so probability may also go to values that were not seen. That
keeps the likelihood finite for groups that do not overlap, as the binomial's is for 0 of 10.

With weights u on the cases and v on the controls, each summing to at most 1, the area is u'Kv,
and weight that is left over adds nothing to it. Maximising sum(log u) + sum(log v) - penalty ×
u'Kv is a geometric programme, so alternating between u and v finds its one peak, and the
log-likelihood is concave in the log of the area, with slope penalty × area. Each penalty gives a
height and a slope, and cubics join them. Larger areas are the smaller ones of the reversed order.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from tercet.analyses.roc.areas import Area
from tercet.analyses.roc.markers import Ordering
from tercet.arrays import Array

TOLERANCE, RELATIVE_TOLERANCE = 1e-3, 1e-6  # Of a log-likelihood.
_DEEP, _NEGLIGIBLE = 15, 35  # Falls: to which the cubics are refined, and the walk goes.
_FURTHEST = 8  # In log area, beyond which the line is taken as straight.
_MOST_ROUNDS = 1000


class _Node(NamedTuple):
    penalty: float
    at: float  # The log of the area.
    height: float  # Against the peak.

    @property
    def slope(self) -> float:
        return self.penalty * math.exp(self.at)


def _weights(counts: Array, costs: Array) -> Array:
    """Those that maximise counts @ log(weights) - costs @ weights, with a sum of at most 1."""
    # They are counts / (shift + costs). From below, Newton's method on 1/sum never overshoots.
    total = counts.sum()
    shift = max(total - counts @ costs / total, (counts - costs).max(), 0.0)
    while True:
        each = 1 / (shift + costs)
        weights = counts * each
        if (mass := weights.sum()) < 1 + 1e-9:
            return weights / max(mass, 1.0)
        shift += mass * (mass - 1) / (weights @ each)


class _Placing:
    """The weight of the controls below each case, for one set of weights after another.

    Controls that no case divides share a step, which makes the running sum far shorter.
    """

    def __init__(self, ordering: Ordering) -> None:
        cases, controls, size = ordering
        has_case, has_control = (np.bincount(x, minlength=size) > 0 for x in (cases, controls))
        alone = has_control & ~has_case
        steps = np.cumsum(has_control & ~(alone & np.r_[False, alone[:-1]]))
        self._steps, self._reached = steps[controls], steps[cases]
        self._tied = np.flatnonzero(has_control[cases])

    def __call__(self, weights: Array) -> Array:
        by_step = np.bincount(self._steps, weights)
        found = by_step.cumsum().take(self._reached)
        if len(self._tied):
            found[self._tied] -= by_step[self._reached[self._tied]] / 2
        return found


class _Side:
    """The log-likelihood of the areas below the estimate."""

    def __init__(self, orderings: Sequence[Ordering], counts: Sequence[Array]) -> None:
        views = orderings, [each.mirrored() for each in orderings]
        self._views = [list(map(_Placing, view)) for view in views]
        self._counts, self._shares = counts, [count / count.sum() for count in counts]
        self._last = self._shares[1]
        area = self._shares[0] @ self._placements(0, self._last)
        self.nodes = [_Node(0.0, math.log(area), 0.0)]

    def _placements(self, group: int, others: Array) -> Array:
        first, *rest = (placing(others) for placing in self._views[group])
        return (first + rest[0]) / 2 if rest else first

    def _add(self, penalty: float) -> _Node:
        counts, best = self._counts, -math.inf
        for _ in range(_MOST_ROUNDS):
            cases = _weights(counts[0], penalty * self._placements(0, self._last))
            placements = self._placements(1, cases)
            self._last = _weights(counts[1], penalty * placements)
            pairs = zip(counts, (cases, self._last), self._shares, strict=True)
            height = sum(count @ np.log(weights / share) for count, weights, share in pairs)
            area = self._last @ placements
            gain, best = height - penalty * area - best, height - penalty * area
            if gain < 1e-4 * TOLERANCE - 1e-2 * RELATIVE_TOLERANCE * height:
                break
        self.nodes = sorted([*self.nodes, node := _Node(penalty, math.log(area), height)])
        return node

    def trace(self, error: float) -> None:
        """`error` is a standard error, which sets the first step."""
        top = last = self.nodes[0]
        steepest = min(count.sum() for count in self._counts)  # Once weight is left over.
        penalty, null = 1 / max(error, math.exp(top.at) / steepest), -math.log(2)
        while last.height > -_NEGLIGIBLE and last.at > top.at - _FURTHEST:
            last, penalty = self._add(penalty), 3 * penalty
            if last.slope > steepest * (1 - 1e-9) and last.at < top.at - 1e-6:
                break
        while coarse := [pair for pair in pairwise(self.nodes) if _is_coarse(*pair)]:
            for near, far in coarse:
                self._add((near.penalty + far.penalty) / 2)
        for _ in range(30 if null < top.at else 0):
            if not (penalty := self._towards(null, 2 * steepest)):
                break
            self._add(penalty)

    def _towards(self, at: float, most: float) -> float:
        """The next penalty to try, or 0 once the height there is known well enough."""
        pairs = list(pairwise(self.nodes))
        near, far = next((pair for pair in pairs if pair[1].at <= at), pairs[-1])
        if far.at >= near.at:
            return most
        ends = math.exp(near.at), math.exp(far.at)
        part = (math.exp(at) - ends[0]) / (ends[1] - ends[0])
        penalty = min(near.penalty + part * (far.penalty - near.penalty), most)
        doubt = min(abs((x.at - at) * (x.slope - penalty * math.exp(at))) for x in (near, far))
        return penalty if doubt > (TOLERANCE - RELATIVE_TOLERANCE * near.height) / 10 else 0.0

    def heights(self, at: Array) -> Array:
        x, y, slopes = np.array([(-node.at, node.height, -node.slope) for node in self.nodes]).T
        x = np.maximum.accumulate(x)
        k = (np.searchsorted(x, -at, side="right") - 1).clip(0, len(x) - 2)
        width, gone = np.maximum(x[k + 1] - x[k], 1e-300), -at - x[k]
        t, rise = (gone / width).clip(0, 1), y[k + 1] - y[k]
        first, second = slopes[k] * width - rise, rise - slopes[k + 1] * width
        # Hermite's cubic, kept between the chord and the tangents, as a concave curve must be.
        bulge = t * (1 - t) * ((1 - t) * first + t * second)
        bulge = np.minimum(bulge, np.minimum(t * first, (1 - t) * second)).clip(0)
        return np.where(-at < x[-1], y[k] + t * rise + bulge, y[-1] - slopes[-1] * (at + x[-1]))


def _is_coarse(near: _Node, far: _Node) -> bool:
    """A parabola's chord has the mean of its ends' slopes. The cubic's error is far less."""
    lean = abs((near.slope + far.slope) / 2 * (near.at - far.at) - (near.height - far.height))
    allowed = TOLERANCE * math.exp(min(max(-near.height - 3, 0), _DEEP) / 3)
    is_wide = far.penalty - near.penalty > 1e-3 * far.penalty
    return near.height > -_DEEP and lean > allowed and is_wide


def _cells(area: Area) -> tuple[list[Ordering], list[Array]]:
    """Rows that must get the same weight, and their numbers. For one marker, a run of one group."""
    if area.is_difference:
        first, second = area.orderings  # In the order of the first, half the reads are in sequence.
        cases, controls = np.argsort(first.cases), np.argsort(first.controls)
        ordered = [Ordering(x.cases[cases], x.controls[controls], x.size) for x in (first, second)]
        return ordered, [np.ones(size) for size in area.sizes]
    counts = area.markers[0].counts
    kinds = (counts[0] > 0) + 2 * (counts[1] > 0)
    starts = np.flatnonzero(np.r_[True, (kinds[1:] != kinds[:-1]) | (kinds[1:] == 3)])
    runs = np.add.reduceat(counts, starts, axis=1)
    cases, controls = map(np.flatnonzero, runs)
    return [Ordering(cases, controls, len(starts))], [runs[0, cases], runs[1, controls]]


class EmpiricalLikelihood:
    """A function of the log odds of an area's share, which is 0 at its peak."""

    def __init__(self, area: Area) -> None:
        orderings, counts = _cells(area)
        self._sides: dict[int, _Side] = {}
        if area.share > 0:
            self._sides[1] = _Side(orderings, counts)
        if area.share < 1:
            self._sides[-1] = _Side([each.reversed() for each in orderings], counts)
        for side in self._sides.values():
            side.trace(area.error)

    def __call__(self, log_odds: Array) -> Array:
        found = np.zeros(np.shape(log_odds))
        for sign, side in self._sides.items():
            at = log_expit(sign * log_odds)
            found = np.where(at < side.nodes[0].at, side.heights(at), found)
        return np.minimum(found, 0.0)
