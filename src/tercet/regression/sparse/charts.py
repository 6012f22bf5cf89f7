"""Coordinates for Λ, the square root of the group effects' covariance matrix.

Signs are free, so that a variance of zero is an ordinary point and needs no bounds.
"""

import math
from collections.abc import Sequence

import numpy as np

from tercet.arrays import Array, Indices

# Of the SD of effects that could fit every row. With less, cross-products cancel to nothing.
LEAST_NOISE = 1e-3


def lower_root(factor: Array) -> Array:
    """The lower triangular matrix with the same ΛΛ', even where that is singular."""
    root = np.linalg.qr(factor.T).R.T
    return root * np.where(root.diagonal() < 0, -1.0, 1.0)


def symmetric_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T


class Chart:
    """The lower triangles of the blocks of RΛ, for a rotation R."""

    def __init__(self, block_of: Indices, rotation: Array | None = None) -> None:
        """`block_of` labels each effect with its block."""
        self.block_of, self.rotation = block_of, rotation
        self.rows, self.columns = np.nonzero(np.tril(block_of[:, None] == block_of))
        self.size = len(self.rows)
        self.diagonal = np.flatnonzero(self.rows == self.columns)

    def factors(self, x: Array) -> Array:
        """Λ for each row of x."""
        factors = np.zeros((len(x), len(self.block_of), len(self.block_of)))
        factors[:, self.rows, self.columns] = x
        return factors if self.rotation is None else self.rotation.T @ factors

    def coordinates(self, factor: Array) -> Array:
        if self.size > len(factor):
            factor = factor.copy() if self.rotation is None else self.rotation @ factor
            for block in np.unique(self.block_of):
                square = np.ix_(*[self.block_of == block] * 2)
                factor[square] = lower_root(factor[square])
            return factor[self.rows, self.columns]
        return np.abs(factor.diagonal())

    def pull_back(self, x: Array, gradient: Array) -> Array:
        """A gradient in Λ, as a gradient in x."""
        turned = gradient if self.rotation is None else self.rotation @ gradient
        return turned[self.rows, self.columns]

    def sizes(self, x: Array) -> Array:
        """Of parameters that begin with this chart's. An entry counts beside its row's last."""
        sizes = np.abs(x)
        sizes[: self.size] = np.maximum(sizes[: self.size], sizes[self.diagonal[self.rows]])
        return sizes

    def loosened(self, x: Array) -> Array:
        """Parameters that begin with this chart's, moved off any variance of zero."""
        x = x.copy()
        x[self.diagonal[np.abs(x[self.diagonal]) < 2e-3]] = 0.1
        return x


def _differenced(chart: Chart, x: Array, gradient: Array) -> Array:
    """`pull_back` for a chart that is not linear."""
    steps = 1e-6 * np.eye(chart.size)
    return ((chart.factors(x + steps) - chart.factors(x - steps)) * gradient).sum((1, 2)) / 2e-6


def _facing(block_of: Indices, directions: Array) -> tuple[Array, int]:
    """A rotation whose first rows in a block span these directions, and that block's start."""
    members = np.flatnonzero(block_of == block_of[np.argmax(np.abs(directions[0]))])
    turn, triangle = np.linalg.qr(directions[:, members].T, mode="complete")
    turn[:, : len(directions)] *= np.sign(triangle.diagonal())
    rotation = np.eye(len(block_of))
    rotation[np.ix_(members, members)] = turn.T
    return rotation, int(members[0])


class DeviationChart(Chart):
    """Coordinate `index` is the SD of `direction @ effects`, over the direction's length."""

    def __init__(self, block_of: Indices, direction: Array) -> None:
        rotation, first = _facing(block_of, direction[None])
        super().__init__(block_of, rotation)
        self.index = int(self.diagonal[first])


class ShareChart(Chart):
    """The last two coordinates are the total SD of the last two effects, and an angle whose squared
    sine is the first one's share of their variance."""

    def factors(self, x: Array) -> Array:
        total, angle = x[:, -2], x[:, -1]
        sds = total * np.sin(angle), total * np.cos(angle)
        return super().factors(np.column_stack([x[:, :-2], *sds]))

    def coordinates(self, factor: Array) -> Array:
        x = super().coordinates(factor)
        return np.append(x[:-2], [math.hypot(*x[-2:]), math.atan2(*x[-2:])])

    def pull_back(self, x: Array, gradient: Array) -> Array:
        return _differenced(self, x, gradient)

    def loosened(self, x: Array) -> Array:
        x = super().loosened(x)
        if abs(math.cos(x[self.size - 1])) < 2e-3:
            x[self.size - 1] -= 0.1
        return x


class SaturatingChart(Chart):
    """Of Λ/sigma, where some effects could fit every row, so that sigma may be zero.

    The length of their coordinates is an angle, and a right angle leaves almost no noise.
    """

    def __init__(self, block_of: Indices, effects: Sequence[int]) -> None:
        super().__init__(block_of)
        self._own = self.diagonal[list(effects)]

    def factors(self, x: Array) -> Array:
        x, angle = x.copy(), np.linalg.norm(x[:, self._own], axis=1, keepdims=True)
        x[:, self._own] *= np.sinc(angle / math.pi)
        return super().factors(x / np.hypot(np.cos(angle), LEAST_NOISE))

    def coordinates(self, factor: Array) -> Array:
        x = super().coordinates(factor)
        ratio = float(np.linalg.norm(x[self._own]))
        angle = math.asin(min(ratio * math.hypot(1, LEAST_NOISE) / math.hypot(1, ratio), 1))
        x *= min(math.hypot(math.cos(angle), LEAST_NOISE), math.sin(angle) / ratio if ratio else 2)
        x[self._own] /= np.sinc(angle / math.pi)
        return x

    def pull_back(self, x: Array, gradient: Array) -> Array:
        return _differenced(self, x, gradient)

    def loosened(self, x: Array) -> Array:
        x = super().loosened(x)
        if np.linalg.norm(x[self._own]) > 1.55:
            x[self._own] *= 0.9
        return x


class CorrelationChart(Chart):
    """Coordinate `index` is the angle whose cosine is the correlation of two directions.

    The two before it are the square roots of their SDs, which therefore cannot change sign.
    """

    def __init__(self, block_of: Indices, directions: Array) -> None:
        rotation, first = _facing(block_of, directions)
        super().__init__(block_of, rotation)
        self.index = int(self.diagonal[first + 1])
        second = directions[1] / np.linalg.norm(directions[1])
        self.along, self.across = rotation[first : first + 2] @ second

    def factors(self, x: Array) -> Array:
        x, at = x.copy(), self.index
        first, second, angle = x[:, at - 2] ** 2, x[:, at - 1] ** 2, x[:, at].copy()
        x[:, at - 2] = first
        x[:, at - 1] = (second * np.cos(angle) - self.along * first) / self.across
        x[:, at] = second * np.sin(angle) / self.across
        return super().factors(x)

    def coordinates(self, factor: Array) -> Array:
        x, at = super().coordinates(factor), self.index
        shared, own = self.along * x[at - 2] + self.across * x[at - 1], self.across * x[at]
        x[at - 2 : at] = x[at - 2] ** 0.5, math.hypot(shared, own) ** 0.5
        x[at] = math.atan2(own, shared)
        return x

    def pull_back(self, x: Array, gradient: Array) -> Array:
        return _differenced(self, x, gradient)
