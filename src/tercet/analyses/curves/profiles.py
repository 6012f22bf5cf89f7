"""Profile likelihoods of a curve's estimands.

A curve's likelihood has several ridges: a step between two doses, a power law with no plateau, and
a straight line in log dose. So each end that is found by following one ridge is put to a fresh
search. If that beats it, or the ridge is hard to follow, every height comes from such a search.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tercet.analyses.curves.estimands import Estimand
from tercet.analyses.curves.maximum import Climbing, Maximum, point_from
from tercet.analyses.curves.starts import Squares
from tercet.arrays import Array
from tercet.inference.optimise import Optimum, maximise, positive_inverse
from tercet.inference.profile import Profile, crossing

_STEP, _SLACK = 1e-6, 1e-3
_MOST_CALLS = 80  # Of the likelihood, for one end of a ridge that is easy to follow.


class _Exchanged:
    """The likelihood, with an estimand's coordinate in place of the first that it uses."""

    def __init__(self, maximum: Maximum, estimand: Estimand) -> None:
        self._likelihood, self._model, self._estimand = maximum.likelihood, maximum.model, estimand
        self.cost, self.overhead = self._likelihood.cost, self._likelihood.overhead
        self._pivot, moves = estimand.uses[0], _STEP * np.eye(self._model.size)[list(estimand.uses)]
        self._moves = np.vstack([0 * moves[:1], moves, -moves])

    def forward(self, x: Array) -> Array:
        z, estimand = x.copy(), self._estimand
        z[self._pivot] = estimand.scale.coordinate(estimand.link(self._model.links(x[None])))[0]
        return z

    def back(self, z: Array) -> Array:
        x, estimand, pivot = z.copy(), self._estimand, self._pivot
        x[:, pivot] = 0.0
        links = self._model.links(x)
        links[pivot] += estimand.sign * (estimand.scale.link_at(z[:, pivot]) - estimand.link(links))
        x[:, pivot] = self._model.point_of(links.T)[:, pivot]
        return x

    def value(self, points: Array) -> Array:
        return self._likelihood.value(self.back(points))

    def gradient(self, points: Array) -> tuple[Array, Array]:
        around = self.back((points[:, None] + self._moves).reshape(-1, points.shape[1]))
        around = around.reshape(len(points), len(self._moves), -1)
        values, slopes = self._likelihood.gradient(around[:, 0])
        up, down = np.split(around[:, 1:, self._pivot], 2, axis=1)
        along, slopes[:, self._pivot] = slopes[:, self._pivot, None].copy(), 0.0
        slopes[:, self._estimand.uses] += along * np.nan_to_num(up - down) / (2 * _STEP)
        return values, slopes


class _LostError(Exception):
    pass


class _Rationed(Climbing):
    calls = 0

    def __call__(self, x: Array) -> tuple[float, Array]:
        self.calls += 1
        if self.calls > _MOST_CALLS:
            raise _LostError
        return super().__call__(x)


class Traced:
    """The profile of one of the model's extras, or of an estimand in its own coordinate."""

    def __init__(
        self, maximum: Maximum, of: Estimand | int, seen: Callable[[Array, float], None]
    ) -> None:
        """`seen` hears of any point that is higher than the maximum."""
        self._model, self._seen, self._exchanged = maximum.model, seen, None
        self._objective, self._best = maximum.objective, maximum.best
        if isinstance(of, Estimand) and of.function:
            self._exchanged = density = _Exchanged(maximum, of)
            self._objective, best = Climbing(self._model, density, maximum.noise), self._best
            z, rivals = density.forward(best.x), list(map(density.forward, best.rivals))
            inverse = positive_inverse(self._objective.curvature(z))
            self._best = Optimum(z, best.value, 0 * z, inverse, True, rivals)
        self._estimand = of if isinstance(of, Estimand) else None
        self._place = of.uses[0] if isinstance(of, Estimand) else of
        self._axis = np.eye(self._model.size)[self._place]
        self.centre = float(self._best.x[self._place])
        self.met: list[Array] = []  # Points of the profile, in the model's coordinates.
        self._squares = self._search()
        # Whether the search minimises the likelihood's own squares, and not a stand-in.
        self._is_exact = self._model.is_least_squares

    def _search(self) -> Squares | None:
        """It holds the estimand, and whatever the levels share."""
        model, estimand = self._model, self._estimand
        if not estimand or model.shape.is_written:
            return None
        held = (model.place == self._place).any(axis=1)
        if model.separate:
            held |= [name not in model.separate for name in model.names]
        position = int(np.argmax((model.place == self._place).any(axis=1)))
        tie = (position, estimand.sign, estimand.of_level) if estimand.of_level else None
        is_tied_to_all = tie and model.separate and model.names[position] not in model.separate
        return None if held.all() or is_tied_to_all else Squares(model, held, tie)

    def _back(self, z: Array) -> Array:
        return self._exchanged.back(z[None])[0] if self._exchanged else z

    def _heard(self, found: Optimum) -> Optimum:
        self.met.append(self._back(found.x))
        if found.value > self._best.value:
            self._seen(self.met[-1], found.value)
        return found

    def _tables(self, z: Array, estimand: Estimand) -> list[Array]:
        """Links that meet the constraint. A comparison's can also be met by either level alone."""
        model = self._model
        tables = [model.links(self._back(z)[None])]
        if estimand.is_comparison:
            best, pair = model.links(self._back(self._best.x)[None]), list(estimand.uses)
            tables += [tables[0].copy(), tables[0].copy()]
            for links, kept in zip(tables[1:], pair, strict=True):
                links[pair] += best[kept] - links[kept]
        return [links[model.place, 0] for links in tables]

    def _searched(self, z: Array, steps: int) -> Array:
        """A point with the same estimand, and other parameters from least squares."""
        model, estimand, squares = self._model, self._estimand, self._squares
        if not (squares and estimand):
            return z
        own = [k for k in estimand.uses if (model.place == k).sum() == 1] or estimand.uses
        levels = np.flatnonzero(np.isin(model.place, own).any(axis=0))
        tables = self._tables(z, estimand)
        bases = np.vstack([np.vstack([table[:, levels], levels]).T for table in tables])
        if squares.tie:
            bases[:, squares.tie[0]] = estimand.scale.link_at(z[self._place])
        minima = squares.minima(bases, steps, True)
        chosen = int(np.reshape([left[0] for _, left in minima], (len(tables), -1)).sum(1).argmin())
        ends = np.array([points[0] for points, _ in minima]).reshape(len(tables), len(levels), -1)
        tables[chosen][:, levels] = squares.untied(ends[chosen]).T
        found = point_from(model, tables[chosen])
        if not self._is_exact:
            found[: len(model.extras)] = z[: len(model.extras)]
        found[self._place] = z[self._place]
        return found

    def _climbed(self, start: Array) -> Optimum:
        steps = 12 if self._squares and self._is_exact else 60
        found = maximise(self._objective, start, held=self._axis, tolerance=1e-7, most_steps=steps)
        return self._heard(found)

    def _at(self, value: float, near: Array) -> Optimum:
        """The best with the coordinate at this value, from a search or from a point nearby."""
        z = near.copy()
        z[self._place] = value
        loosened = self._objective.loosen(z)
        loosened[self._place] = value
        starts = np.array(
            [loosened, self._searched(z, 10 * len(self._squares.curved) if self._squares else 0)]
        )
        heights = self._objective.density.value(starts)
        if self._is_exact:
            return self._climbed(starts[heights.argmax()])
        different = starts[: 1 + (np.abs(starts[1] - z).max() > 0.5)]
        return max(map(self._climbed, different), key=lambda found: found.value)

    def fall(self, value: float) -> float:
        return max(self._best.value - self._at(value, self._best.x).value, 0.0)

    def _followed(self, side: int, drop: float, limit: float) -> float | None:
        """None unless one ridge leads to an end that a fresh search cannot better."""
        met: list[Optimum] = []
        objective = _Rationed(self._model, self._objective.density, self._objective.noise)
        best = replace(self._best, rivals=() if self._squares else self._best.rivals[:3])
        profile = Profile(objective, best, self._axis, lambda x: met.append(self._heard(x)))
        with suppress(_LostError):
            end = profile.bound(side, drop, limit)
            if side * end >= limit:
                return end
            last = min(
                met, key=lambda found: (round(abs(found.x[self._place] - end), 6), -found.value)
            )
            slack = _SLACK + 2 * objective.noise
            if abs(self._best.value - drop - last.value) < 10 * slack and last.converged:
                other = self._searched(last.x, 4)
                if np.abs(other - last.x).max() < 0.5:
                    return end
                height = self._objective(other)[0]
                if height < last.value - 2 or self._climbed(other).value < last.value + slack:
                    return end
        return None

    def _crossed(self, side: int, drop: float, limit: float, inside: list[Array]) -> float:
        """Going out from the furthest of some points that are known to be inside."""
        best, place, inside = self._best, self._place, list(inside)

        def fall(value: float) -> float:
            found = self._at(value, min(inside, key=lambda x: abs(x[place] - value)))
            if found.value > best.value - drop:
                inside.append(found.x)
            return best.value - found.value

        start = side * max(side * x[place] for x in inside)
        step = side * float(np.clip(2 * math.sqrt(abs(best.inverse[place, place])), 1e-6, 0.5))
        return crossing(fall, drop, start, step, side * limit, 2e-4 + self._objective.noise)

    def ends(self, drop: float, limits: Array, inner: Array | None = None) -> Array:
        """Infinite where it has not fallen by the `limits`. `inner` are ends for a smaller drop."""
        best, found = self._best, []
        inside = [best.x, *(x for x in best.rivals if self._objective(x)[0] > best.value - drop)]
        for k, side in enumerate((-1, 1)):
            if inner is not None and math.isinf(inner[k]):
                found.append(inner[k])
                continue
            end = self._followed(side, drop, limit := side * limits[k])
            # Another peak can be high enough, beyond a gap that is not.
            if end is None or any(side * (x[self._place] - end) > 0 for x in inside):
                end = self._crossed(side, drop, limit, inside)
            if inner is not None and side * (inner[k] - end) > 0:
                x = self._at(inner[k], best.x).x
                end = self._crossed(side, drop, limit, [*inside, x])
            found.append(side * math.inf if side * end >= limit - 1e-9 else end)
        return np.array(found)
