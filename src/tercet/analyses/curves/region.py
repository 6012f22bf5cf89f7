"""The curves that the data allow, whose envelope is the profile interval at every dose.

The highest value of a curve at one dose, among parameters whose log-likelihood is within a drop of
its maximum, is the end of that value's profile interval (Kreutz, Raue and Timmer 2012). It is
sought at some doses at once, by sequential quadratic programming. Those curves serve in between.
"""

from collections.abc import Sequence

import numpy as np

from tercet.analyses.curves.maximum import Maximum
from tercet.analyses.curves.noise import deep
from tercet.arrays import Array, Indices
from tercet.numerics.threads import check_stop

_MOST_STEPS, _SLACK = 60, 1e-4
_LEAST_CURVATURE = 0.5  # In coordinates. A flat ridge would send the first step to infinity.
_ROOM = 200_000  # Entries of one array.


def _rows_dot(first: Array, second: Array) -> Array:
    return np.einsum("ki,ki->k", first, second)


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """BFGS for a stack, skipping those that bend the wrong way."""
    bend, pulled = _rows_dot(step, change), np.einsum("kij,kj->ki", inverse, change)
    is_sound = bend > 1e-8 * np.linalg.norm(step, axis=1) * np.linalg.norm(change, axis=1)
    scaled = np.where(is_sound[:, None], step / bend[:, None], 0.0)
    other = (1 + _rows_dot(change, pulled) / bend)[:, None] / 2 * step - pulled
    half = scaled[:, :, None] * np.where(is_sound[:, None], other, 0.0)[:, None]
    return inverse + half + half.mT


class Region:
    def __init__(self, maximum: Maximum, drop: float, known: Sequence[Array]) -> None:
        """`known` are points on other ridges, such as profiles meet."""
        self._model, self._likelihood = maximum.model, maximum.likelihood
        self._floor, self._slack = maximum.best.value - drop, _SLACK + maximum.noise / 3
        values, axes = np.linalg.eigh(np.nan_to_num(maximum.objective.curvature(maximum.best.x)))
        self._inverse = axes / np.maximum(np.abs(values), _LEAST_CURVATURE) @ axes.T
        points = np.array([maximum.best.x, *known])
        self._points = points[self._likelihood.value(points) >= self._floor - self._slack]

    def _extremes(self, columns: Sequence[Array], level: Indices) -> tuple[Array, Indices]:
        """The lowest and highest of the curves in hand at each row, and which they are."""
        model, links = self._model, self._model.links(self._points)
        ends, which = np.empty((2, len(level))), np.empty((2, len(level)), int)
        count = 1 + len(level) * len(self._points) // _ROOM
        for own in np.array_split(np.arange(len(level)), count):
            at = [deep(each[own]) for each in model.prepared(columns)]
            means = model.mean(model.spread_out(links, level[own]), at)[:, 0]
            for k, sign in enumerate((-1, 1)):
                which[k, own] = np.fmax(sign * means, -np.inf).argmax(axis=1)
                ends[k, own] = means[np.arange(len(own)), which[k, own]]
        return ends, which

    def envelope(self, columns: Sequence[Array], level: Indices) -> Array:
        """Exact where it has been pushed out, and a little narrow in between."""
        return self._extremes(columns, level)[0]

    def _height(self, x: Array, columns: Sequence[Array], level: Indices) -> tuple[Array, Array]:
        """Of each point's curve at its own row, with the gradient."""
        model, links = self._model, self._model.links(x)
        own = links[model.place[:, level], np.arange(len(x))]
        mean, slopes = model.sloped(list(own), model.prepared(columns))
        return mean, np.nan_to_num(model.jacobian(slopes, level) * model.link_slopes(x)).T

    def push_out(self, columns: Sequence[Array], level: Indices) -> None:
        """Find the ends at these rows, from the furthest points in hand."""
        which = self._extremes(columns, level)[1].ravel()
        rows, signs = np.tile(np.arange(len(level)), 2), np.repeat([-1.0, 1.0], len(level))
        starts = self._points[which]
        count = 1 + starts.size * starts.shape[1] // (10 * _ROOM)
        for own in np.array_split(np.arange(len(rows)), count):
            at = [each[rows[own]] for each in columns], level[rows[own]]
            found = self._climbed(starts[own], signs[own], *at)
            self._points = np.vstack([self._points, found])

    def _climbed(self, x: Array, signs: Array, columns: Sequence[Array], level: Indices) -> Array:
        """Each step goes to the extreme of a quadratic model (Venzon and Moolgavkar 1988)."""

        def state(x: Array, at: Indices) -> list[Array]:
            height, rise = self._height(x, [each[at] for each in columns], level[at])
            value, gradient = self._likelihood.gradient(x)
            return [x, signs[at] * height, signs[at, None] * rise, value - self._floor, gradient]

        at = np.arange(len(x))
        here, best = state(x, at), x.copy()
        heights, radius = here[1].copy(), 1 + 0 * signs
        inverse = np.tile(self._inverse, (len(x), 1, 1))
        for _ in range(_MOST_STEPS):
            check_stop()
            _, _, rise, room, gradient = here
            inward, outward = (np.einsum("kij,kj->ki", inverse, each) for each in (gradient, rise))
            reach = np.maximum(_rows_dot(gradient, inward) + 2 * room, 0.01)
            pull = np.sqrt(reach / _rows_dot(rise, outward))  # Lagrange's multiplier.
            step = inward + pull[:, None] * outward
            gain = pull * _rows_dot(rise, step)
            is_far = (np.abs(gain) > self._slack / 10) | (room < -self._slack)
            going = np.flatnonzero(is_far & np.isfinite(gain) & (radius > 1e-5))
            if not len(going):
                break
            inverse, radius, pull, step = inverse[going], radius[going], pull[going], step[going]
            at, here = at[going], [each[going] for each in here]
            x, _, rise, _, gradient = here
            length = np.abs(step).max(axis=1)
            step *= np.minimum(1, radius / length)[:, None]
            trial = state(x + step, at)
            change = gradient - trial[4] + pull[:, None] * (rise - trial[2])
            is_finite = np.isfinite(trial[1] + trial[3])
            inverse = _updated(inverse, step, change * is_finite[:, None])
            # The Lagrangian, with a penalty on leaving the contour.
            before, after = (pull * v[1] + v[3] - np.minimum(v[3], 0) ** 2 for v in (here, trial))
            is_better = after > before - self._slack
            radius = np.where(is_better, np.minimum(2 * radius, 2), np.minimum(radius, length) / 3)
            for old, new in zip(here, trial, strict=True):
                old[is_better] = new[is_better]
            is_best = (trial[3] > -self._slack) & (trial[1] > heights[at] - self._slack / pull)
            best[at[is_best]], heights[at[is_best]] = trial[0][is_best], trial[1][is_best]
        return best
