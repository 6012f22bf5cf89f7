"""The log-likelihood of a curve and its gradient, for many points at once.

Group effects are integrated out by adaptive quadrature (Pinheiro and Bates 1995),
about each group's mode and with Gauss-Newton curvature. The gradient is the mean, over the same
nodes, of the gradient given the effects. Their own gradient should have a mean of zero, and serves
as a control variate: where the rows pin the effects, a coarse rule's error would swamp the rest.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tercet.analyses.curves.integrals.rules import Rule, rule_of
from tercet.analyses.curves.model import Model
from tercet.arrays import Array

Triangle = list[list[Array]]  # The rows of a lower one, whose entries are arrays.
_CHUNK = 10_000  # Entries of one array, so that the work stays in the processor's cache.
_NEAR = 0.02  # Quadrature forgives a centre that is a tenth of an SD from the mode.
_MOST_STEPS, _HOPELESS = 40, 50


class Anchor(NamedTuple):
    """The cells' log density near the groups' modes, as a parabola in the links that vary.

    At any other point, the search for the modes begins at this parabola's.
    """

    links: list[Array]  # With the groups' effects. These and the slopes are one for each effect.
    slopes: list[Array]
    score: Array
    weight: Array


def inverse_root(matrix: Triangle) -> Triangle:
    """L⁻¹, where LLᵀ is the matrix."""
    inverse: Triangle = []
    for i, given in enumerate(matrix):
        row = [sum(inverse[j][k] * given[k] for k in range(j + 1)) for j in range(i)]
        scale = 1 / np.sqrt(given[i] - sum(each**2 for each in row))
        lower = [-scale * sum(row[k] * inverse[k][j] for k in range(j, i)) for j in range(i)]
        inverse.append([*lower, scale])
    return inverse


def times(inverse: Triangle, z: list[Array]) -> Array:
    """L⁻¹z"""
    return np.array([sum(a * b for a, b in zip(row, z, strict=False)) for row in inverse])


def _turned(inverse: Triangle, z: Array) -> Array:
    """L⁻ᵀz"""
    size = len(inverse)
    return np.array([sum(inverse[k][j] * z[k] for k in range(j, size)) for j in range(size)])


def shared_out(logs: Array) -> tuple[Array, Array]:
    """The log of the sum along the second axis, and each entry's share of it."""
    top = np.fmax(logs.max(axis=1, keepdims=True), -1e300)
    shares = np.exp(logs - top)
    sums = shares.sum(axis=1, keepdims=True)
    return top + np.log(sums), shares / (sums + 1e-300)


class Likelihood:
    """A `SmoothDensity` of the model's coordinates."""

    def __init__(self, model: Model, degree: int = 5, anchor: Anchor | None = None) -> None:
        self.model, self.degree, self.anchor = model, degree, anchor
        cells, count = model.cells, len(model.varying)
        self._first = np.flatnonzero(np.diff(cells.group, prepend=-1))
        self._members = (cells.level == np.arange(len(model.levels))[:, None]).astype(float)
        self.n_nodes = self.rule.nodes.shape[1]
        width = len(cells.size) * self.n_nodes
        self._chunk = max(_CHUNK // width, 1)
        each = model.tape.cost / 4 + (5 if model.rows.family != "betabinomial" else 300)
        self.cost = each * (width + 10 * count * len(cells.size)) + 10.0 * model.size
        self.overhead = model.tape.overhead * (2 + 8 * count)
        self.found: Anchor | None = None  # At the last call of one point.
        self.follows = False  # Whether each call of one point starts from that, as in a climb.

    @cached_property
    def rule(self) -> Rule:
        return rule_of(self.degree, len(self.model.random))

    def _by_group(self, values: Array) -> Array:
        return np.add.reduceat(values, self._first, axis=0)

    def _moved(self, base: list[Array], sds: Array, u: Array) -> list[Array]:
        """The links, with spherical effects u."""
        links = list(base)
        for j, sd, own in zip(self.model.varying, sds, u, strict=True):
            links[j] = links[j] + (sd * own).take(self.model.cells.group, axis=0)
        return links

    def _quadratic(self, links: Array, u: Array) -> tuple[Array, Array, Array, Triangle]:
        """Each group's log density at u, Newton's step, its gain, and the curvature's L⁻¹."""
        model, sds, own = self.model, links[self.model.of_sds], links[self.model.of_noise]
        moved = self._moved(model.spread_out(links, model.cells.level), sds, u)
        mu, slopes = model.sloped(moved, model.cell_columns, model.varying)
        value, score, _ = model.noise.slopes(mu, own)
        near = Anchor(
            [moved[j] for j in model.varying], slopes, score, model.noise.information(mu, own)
        )
        if links.shape[1] == 1:
            self.found = near
        return self._stepped(near, value, sds, u)

    def _stepped(
        self, near: Anchor, value: Array, sds: Array, u: Array
    ) -> tuple[Array, Array, Array, Triangle]:
        z = [slope * sd for slope, sd in zip(near.slopes, sds, strict=True)]
        pulls = [self._by_group(near.score * each) for each in z]
        weighted = [np.broadcast_to(near.weight, value.shape) * each for each in z]
        matrix = [[self._by_group(x * y) for y in z[: i + 1]] for i, x in enumerate(weighted)]
        height, matrix = self._with_prior(self._by_group(value), matrix, u)
        white = self._white(inverse := inverse_root(matrix), pulls, u)
        return height, _turned(inverse, white), self._gain(white), inverse

    def _start(self, links: Array) -> Array:
        model, anchor = self.model, self.anchor
        u = np.zeros((len(model.varying), len(self._first), 1, links.shape[1]))
        if not anchor:
            return u
        base = model.spread_out(links, model.cells.level)
        parts = zip(model.varying[: len(model.random)], anchor.links, anchor.slopes, strict=False)
        score = anchor.score + anchor.weight * sum((at - base[j]) * slope for j, at, slope in parts)
        near = anchor._replace(score=score)
        return np.nan_to_num(self._stepped(near, 0 * score, links[model.of_sds], u)[1])

    def _with_prior(self, height: Array, matrix: Triangle, u: Array) -> tuple[Array, Triangle]:
        """The rows' log density and curvature, with those of the effects added."""
        return height - np.square(u).sum(axis=0) / 2, [[*row[:-1], row[-1] + 1] for row in matrix]

    def _white(self, inverse: Triangle, pulls: list[Array], u: Array) -> Array:
        """L⁻¹ times the gradient, from that of the rows alone."""
        return times(inverse, [pull - own for pull, own in zip(pulls, u, strict=True)])

    def _gain(self, white: Array) -> Array:
        return np.square(white).sum(axis=0)

    def _modes(self, links: Array) -> tuple[Array, Triangle]:
        height, step, gain, inverse = self._quadratic(links, u := self._start(links))
        length = np.ones(height.shape)
        for number in range(_MOST_STEPS):
            going = (gain * length > _NEAR).any(axis=(0, 1))
            if number > 1:  # A sampler's wildest proposals are the slowest, and count for nothing.
                hopes = (height + gain * length).sum(axis=(0, 1))
                going &= hopes > np.fmax.reduce(height.sum(axis=(0, 1))) - _HOPELESS
            at = np.flatnonzero(going)
            if not len(at):
                break
            on = (..., slice(None) if len(at) == links.shape[1] else at)
            trial = u[on] + length[on] * step[on]
            *found, its_inverse = self._quadratic(links[on], trial)
            better = found[0] > height[on]
            kept = [u, height, step, gain, *(entry for row in inverse for entry in row)]
            new = [trial, *found, *(entry for row in its_inverse for entry in row)]
            for old, value in zip(kept, new, strict=True):
                old[on] = np.where(better, value, old[on])
            length[on] = np.where(better, np.minimum(2 * length[on], 1), length[on] / 3)
        u += np.where(gain < 2 * _NEAR, step, 0.0)
        if self.follows and links.shape[1] == 1 and gain.max() < 2 * _NEAR:
            self.anchor = self.found
        return u, inverse

    def _nodes(self, links: Array) -> tuple[Array, Array, Triangle]:
        """Spherical effects as effects × groups × nodes × points, their log weights, and L⁻¹."""
        modes, inverse = self._modes(links)
        u = modes + _turned(inverse, self.rule.nodes[:, None, :, None])
        return u, self._log_weights(u, inverse), inverse

    @staticmethod
    def _placed(log_weights: Array, u: Array, inverse: Triangle) -> Array:
        """A rule's weights, once its nodes have been moved to u."""
        volume = sum(np.log(row[-1]) for row in inverse)
        return log_weights[:, None] + volume - np.square(u).sum(axis=0) / 2

    def _log_weights(self, u: Array, inverse: Triangle) -> Array:
        return self._placed(self.rule.log_weights, u, inverse)

    def _pieces(self, points: Array) -> Iterator[tuple[Array, Array, Array, Triangle]]:
        """Links and their `_nodes`. Modes need less room, and are found in larger blocks."""
        links, chunk = self.model.links(points), self._chunk
        block = chunk * self.n_nodes
        for first in range(0, len(points), block):
            own = links[:, first : first + block]
            if not self.model.varying:
                yield own, own[:0], own[:0], []
                continue
            u, log_weights, inverse = self._nodes(own)
            for part in (slice(at, at + chunk) for at in range(0, own.shape[1], chunk)):
                entries = [[entry[..., part] for entry in row] for row in inverse]
                yield own[:, part], u[..., part], log_weights[..., part], entries

    def _summed(self, values: Array, log_weights: Array) -> tuple[Array, Array]:
        """The sum over groups, and each node's share of its group's integral."""
        return self._integrated(np.fmax(self._by_group(values) + log_weights, -np.inf))

    def _integrated(self, logs: Array) -> tuple[Array, Array]:
        total, shares = shared_out(logs)
        return total.sum(axis=(0, 1)), shares

    def _finished(self, values: list[Array]) -> Array:
        found = np.concatenate(values) + self.model.noise.constant
        return np.where(np.isfinite(found), found, -np.inf)

    def value(self, points: Array) -> Array:
        model, found = self.model, []
        for links, u, log_weights, _ in self._pieces(points):
            base = self._moved(model.spread_out(links, model.cells.level), links[model.of_sds], u)
            values = model.noise.value(model.mean(base, model.cell_columns), links[model.of_noise])
            found.append(self._summed(values, log_weights)[0] if len(u) else values.sum(0)[0])
        return self._finished(found)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        model, found, gradients = self.model, [], []
        for links, u, log_weights, inverse in self._pieces(points):
            base = self._moved(model.spread_out(links, model.cells.level), links[model.of_sds], u)
            mu, slopes = model.sloped(base, model.cell_columns)
            values, score, others = model.noise.slopes(mu, links[model.of_noise])
            if len(u):
                total, shares = self._summed(values, log_weights)
                means = (shares * u).sum(axis=2, keepdims=True)
                shares = shares.take(model.cells.group, axis=0)
                given = model.noise.information(mu, links[model.of_noise]), score, *others
                weight, score, *others = (np.where(shares > 0, shares * s, 0.0) for s in given)
                z = [
                    slopes[j] * sd for j, sd in zip(model.varying, links[model.of_sds], strict=True)
                ]
                left = [self._by_group((score * each).sum(axis=1, keepdims=True)) for each in z]
                shift = _turned(inverse, self._white(inverse, left, means))
                moves = zip(z, shift.take(model.cells.group, axis=1), strict=True)
                score, u = score - weight * sum(each * move for each, move in moves), u + shift
            found.append(total if len(u) else values.sum(0)[0])
            pulls = [score * slope for slope in slopes]
            gradient = np.empty(links.shape)
            for k, each in enumerate(others):
                gradient[k] = each.sum(axis=(0, 1))
            for k, (j, own) in enumerate(zip(model.varying, u, strict=True), model.of_sds.start):
                gradient[k] = (self._by_group(pulls[j]) * own).sum(axis=(0, 1))
            for place, pull in zip(model.own, pulls, strict=True):
                if place.stop - place.start == 1:
                    gradient[place] = pull.sum(axis=(0, 1))
                else:
                    sums = self._members @ pull.reshape(len(pull), -1)
                    gradient[place] = sums.reshape(len(sums), -1, links.shape[1]).sum(axis=1)
            gradients.append(gradient)
        slope = (np.hstack(gradients) * model.link_slopes(points)).T
        usable = np.asarray(np.isfinite(slope).all(axis=1))
        return np.where(usable, self._finished(found), -np.inf), np.where(usable[:, None], slope, 0)

    def anchor_at(self, x: Array) -> Anchor | None:
        self._modes(self.model.links(x[None]))
        return self.found

    def effects(self, x: Array) -> Array:
        """The groups' modes on the scale of the links, as effects × groups × 1 × 1."""
        links = self.model.links(x[None])
        return self._modes(links)[0] * links[self.model.of_sds][:, None, None]
