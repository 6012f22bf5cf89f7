"""How a cell's rows scatter about the curve. Arrays are cells × nodes × points."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, log_ndtr

from tercet.analyses.curves.rows import Cells, Rows
from tercet.arrays import Array, Indices
from tercet.distributions.student import LOG_ROOT_2PI, log_rising
from tercet.regression.response.outcomes import log_ways

_SURE = 1e-15  # No chance comes nearer to 1 than this, nor to 0 than its tenth power.
_LEAST_EXTRA = 1e-7  # Of 1/shape. Below it, differences of digammas lose their digits.


class Extra(NamedTuple):
    """A parameter that is not the curve's."""

    name: str
    kind: str  # "sigma" is held as a log, "sd" and "shape" with a sign, and "trend" as it is.
    unit: float = 1.0

    @property
    def has_edge(self) -> bool:
        return self.kind in ("sd", "shape")

    def shown(self, x: Any) -> Any:
        if self.kind == "shape":
            return 1 / np.square(x)
        if self.kind == "sd":
            return self.unit * np.sinh(np.abs(x))
        return self.unit * (np.exp(x) if self.kind == "sigma" else x)


def deep(values: Array | Indices) -> Array:
    return values[:, None, None]


class Noise:
    """`own` holds the coordinates of its `extras`, each as a row of points."""

    extras: Sequence[Extra] = ()

    def __init__(self, rows: Rows, cells: Cells) -> None:
        self.count, self.mean = deep(cells.size), deep(cells.mean)
        self.constant, self._level = 0.0, cells.level

    def value(self, mu: Array, own: Array) -> Array:
        raise NotImplementedError

    def slopes(self, mu: Array, own: Array) -> tuple[Array, Array, list[Array]]:
        """With the value, its slope in the mean and in each of `own`."""
        raise NotImplementedError

    def variance(self, mu: Array, own: Array, level: Indices, size: Any = 1.0) -> Array:
        """Of one measurement, or of a share of so many trials."""
        raise NotImplementedError

    def information(self, mu: Array, own: Array) -> Array:
        """Of each cell, about its mean."""
        return 1 / self.variance(mu, own, self._level, self.count)

    def start(self, mu: Array) -> Array:
        return np.zeros(0)

    def draw(self, mu: Array, own: Array, rows: Rows, rng: np.random.Generator) -> Array:
        raise NotImplementedError


class Normal(Noise):
    """log sigma has a value for each level, or one for all, and may follow the mean or its log."""

    def __init__(self, rows: Rows, cells: Cells, by_level: bool, trend: str) -> None:
        super().__init__(rows, cells)
        self._squares, self._trend = deep(cells.squares), trend
        self._unit, self._middle = float(rows.y.std()), float(rows.y.mean())
        self._by_level = by_level
        self.constant = -np.sum(rows.sides == 0) * (LOG_ROOT_2PI + math.log(self._unit))
        names = [f"sigma[{level}]" for level in rows.by.levels] if by_level else ["sigma"]
        self.extras = [Extra(name, "sigma", self._unit) for name in names]
        self._members = [deep(cells.level == j) for j in range(len(names))] if by_level else [1.0]
        if trend:
            unit = 1 / self._unit if trend == "mean" else 1.0
            self.extras.append(Extra(f"dispersion:{trend}", "trend", unit))

    def _along(self, mu: Array) -> tuple[Array, Array | float]:
        """What log sigma is linear in, and its slope. It is zero at the mean response."""
        if self._trend == "mean":
            return (mu - self._middle) / self._unit, 1 / self._unit
        return np.log(mu / self._middle), 1 / mu

    def _log_sigma(self, mu: Array, own: Array, level: Indices) -> Array:
        found = own[level, None] if self._by_level else own[0]
        return found + own[-1] * self._along(mu)[0] if self._trend else found

    def _parts(self, mu: Array, own: Array) -> tuple[Array, Array, Array]:
        log_sigma, errors = self._log_sigma(mu, own, self._level), self.mean - mu
        precision = np.exp(-2 * log_sigma) / self._unit**2
        pull = self.count * precision * errors
        return log_sigma, pull, pull * errors + self._squares * precision

    def value(self, mu: Array, own: Array) -> Array:
        log_sigma, _, squares = self._parts(mu, own)
        return -0.5 * squares - self.count * log_sigma

    def _sloped(self, mu: Array, own: Array) -> tuple[Array, Array, Array]:
        """With the value, its slopes in the mean and in log sigma."""
        log_sigma, pull, squares = self._parts(mu, own)
        return -0.5 * squares - self.count * log_sigma, pull, squares - self.count

    def slopes(self, mu: Array, own: Array) -> tuple[Array, Array, list[Array]]:
        value, pull, excess = self._sloped(mu, own)
        others = [excess * each for each in self._members] if self._by_level else [excess]
        if self._trend:
            along, slope = self._along(mu)
            pull = pull + excess * own[-1] * slope
            others.append(excess * along)
        return value, pull, others

    def variance(self, mu: Array, own: Array, level: Indices, size: Any = 1.0) -> Array:
        if self._trend == "log(mean)":  # Beyond the data, the curve may pass below zero.
            mu = np.maximum(mu, 1e-6 * self._middle)
        return np.exp(2 * self._log_sigma(mu, own, level)) * self._unit**2 / size

    def start(self, mu: Array) -> Array:
        squares = np.sum(self._squares + self.count * (self.mean - mu) ** 2) / self.count.sum()
        log_sigma = np.log(squares + 1e-300) / 2 - math.log(self._unit)
        return np.array([log_sigma * (each.kind == "sigma") for each in self.extras])

    def draw(self, mu: Array, own: Array, rows: Rows, rng: np.random.Generator) -> Array:
        return rng.normal(mu, np.sqrt(self.variance(mu, own, rows.by.codes)))


def beyond_a_limit(z: Array) -> tuple[Array, Array, Array]:
    """log Φ(z), its slope, and minus the slope of that."""
    slope = np.exp(-(z**2) / 2 - LOG_ROOT_2PI - (value := log_ndtr(z)))
    return value, slope, (slope * (z + slope)).clip(1e-12, 1)


class Censored(Normal):
    """A cell beyond a detection limit gives the chance of that, in place of a density."""

    def __init__(self, rows: Rows, cells: Cells, by_level: bool, trend: str) -> None:
        super().__init__(rows, cells, by_level, trend)
        self._side = deep(cells.side)

    def _scores(self, mu: Array, own: Array) -> tuple[Array, Array]:
        """How far the mean lies beyond the limit, and the slope of that."""
        scale = self._side * np.exp(-self._log_sigma(mu, own, self._level)) / self._unit
        return scale * (mu - self.mean), scale

    def value(self, mu: Array, own: Array) -> Array:
        beyond = self.count * log_ndtr(self._scores(mu, own)[0])
        return np.where(self._side, beyond, super().value(mu, own))

    def _sloped(self, mu: Array, own: Array) -> tuple[Array, Array, Array]:
        z, scale = self._scores(mu, own)
        value, slope, _ = beyond_a_limit(z)
        pairs = zip((value, slope * scale, -slope * z), super()._sloped(mu, own), strict=True)
        value, pull, excess = (np.where(self._side, self.count * a, b) for a, b in pairs)
        return value, pull, excess

    def information(self, mu: Array, own: Array) -> Array:
        share = np.where(self._side, beyond_a_limit(self._scores(mu, own)[0])[2], 1.0)
        return share * super().information(mu, own)


def _chance(mu: Array) -> Array:
    """NaN where an expression has left the range of a probability."""
    return np.where(np.abs(mu - 0.5) <= 0.5 + _SURE, mu, np.nan).clip(_SURE**10, 1 - _SURE)


class Binomial(Noise):
    def __init__(self, rows: Rows, cells: Cells) -> None:
        super().__init__(rows, cells)
        self._yes = np.rint(self.count * self.mean)
        self._no = self.count - self._yes
        self.constant = float(log_ways(rows.response.y, rows.response.size).sum())

    def value(self, mu: Array, own: Array) -> Array:
        p = _chance(mu)
        return self._yes * np.log(p) + self._no * np.log1p(-p)

    def slopes(self, mu: Array, own: Array) -> tuple[Array, Array, list[Array]]:
        p = _chance(mu)
        return self.value(mu, own), self._yes / p - self._no / (1 - p), []

    def variance(self, mu: Array, own: Array, level: Indices, size: Any = 1.0) -> Array:
        return _chance(mu) * (1 - _chance(mu)) / size

    def draw(self, mu: Array, own: Array, rows: Rows, rng: np.random.Generator) -> Array:
        return rng.binomial(deep(rows.response.size).astype(int), _chance(mu)).astype(float)


class Betabinomial(Binomial):
    """Each row is a cell. The coordinate is ±1/√shape, in which the binomial is no edge."""

    extras = (Extra("shape", "shape"),)

    def _shape(self, own: Array) -> Array:
        return 1 / (np.square(own[0]) + _LEAST_EXTRA)

    def value(self, mu: Array, own: Array) -> Array:
        p, shape = _chance(mu), self._shape(own)
        extra = log_rising(shape * p, self._yes) + log_rising(shape * (1 - p), self._no)
        return super().value(mu, own) + extra - log_rising(shape, self.count)

    def slopes(self, mu: Array, own: Array) -> tuple[Array, Array, list[Array]]:
        p, shape = _chance(mu), self._shape(own)
        up, down, whole = (
            digamma(shape * share + count) - digamma(shape * share)
            for share, count in ((p, self._yes), (1 - p, self._no), (1, self.count))
        )
        in_shape = p * up + (1 - p) * down - whole
        return self.value(mu, own), shape * (up - down), [-2 * own[0] * shape**2 * in_shape]

    def variance(self, mu: Array, own: Array, level: Indices, size: Any = 1.0) -> Array:
        return super().variance(mu, own, level, size) * (1 + (size - 1) / (1 + self._shape(own)))

    def start(self, mu: Array) -> Array:
        return np.array([0.3])

    def draw(self, mu: Array, own: Array, rows: Rows, rng: np.random.Generator) -> Array:
        p, shape = _chance(mu), self._shape(own)
        return super().draw(rng.beta(shape * p, shape * (1 - p)), own, rows, rng)
