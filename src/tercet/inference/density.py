"""What the general engines ask of a model: a log density, in coordinates without bounds."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from tercet.arrays import Array, Indices
from tercet.numerics.terms import Term, Value, log_complement


class LogDensity(Protocol):
    """A log-likelihood or a log posterior, for many points at once.

    Effort is counted in estimated nanoseconds, so that a seed gives one result on any computer.
    """

    @property
    def cost(self) -> float:
        """For each point."""

    def value(self, points: Array) -> Array:
        """At each row: minus infinity where there is no density."""


class SmoothDensity(LogDensity, Protocol):
    @property
    def overhead(self) -> float:
        """The cost of a call, besides that of its points."""

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """With the values, which come first."""


@dataclass(frozen=True, slots=True)
class Blend:
    """A weighted sum of two log densities, the second of which costs little."""

    first: SmoothDensity
    second: SmoothDensity
    weights: tuple[float, float]

    @property
    def cost(self) -> float:
        return self.first.cost

    @property
    def overhead(self) -> float:
        return self.first.overhead

    def _sum(self, first: Array, second: Array) -> Array:
        return self.weights[0] * first + self.weights[1] * second

    def value(self, points: Array) -> Array:
        return self._sum(self.first.value(points), self.second.value(points))

    def gradient(self, points: Array) -> tuple[Array, Array]:
        values, slopes = map(self._sum, self.first.gradient(points), self.second.gradient(points))
        return values, slopes


@dataclass(frozen=True, slots=True)
class ByDifferences:
    """A density of well-scaled coordinates, with a gradient by central differences."""

    density: LogDensity
    step: float = 1e-3
    overhead: float = 1e5

    @property
    def cost(self) -> float:
        return self.density.cost

    def value(self, points: Array) -> Array:
        return self.density.value(points)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        count, size = points.shape
        moves = self.step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        values = self.value((points[:, None] + moves).reshape(-1, size)).reshape(count, -1)
        up, down = np.hsplit(values[:, 1:], 2)
        return values[:, 0], np.nan_to_num(up - down, posinf=0, neginf=0) / (2 * self.step)


def highest_first(values: Array) -> Indices:
    return np.argsort(-values, kind="stable")


def curvature(density: SmoothDensity, x: Array, widths: Array) -> Array:
    """Minus the Hessian, by central differences of the gradient."""
    steps = np.maximum(1e-4 * widths, 1e-11 * np.abs(x))
    up, down = np.split(density.gradient(x + np.vstack([np.diag(steps), -np.diag(steps)]))[1], 2)
    matrix = (down - up) / (2 * steps[:, None])
    return (matrix + matrix.T) / 2


def is_open(bound: Value) -> bool:
    return not isinstance(bound, Term) and bool(np.isinf(bound).all())


def from_link(t: Value, lower: Value, upper: Value) -> tuple[Value, Value]:
    """A value inside its bounds, and the log of its slope."""
    if is_open(lower) and is_open(upper):
        return t, 0.0
    if is_open(upper):
        return lower + np.exp(t), t
    if is_open(lower):
        return upper - np.exp(-t), -t
    share = special.expit(t)
    slope = np.log(upper - lower) + np.log(share) + log_complement(share)
    return lower + (upper - lower) * share, slope


def to_link(x: Value, lower: Value, upper: Value) -> Value:
    if is_open(lower):
        return x if is_open(upper) else -np.log(upper - x)
    return np.log(x - lower) if is_open(upper) else special.logit((x - lower) / (upper - lower))
