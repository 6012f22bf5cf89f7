"""Bases of curves: ns() and bs() as R has them, and the penalised part of s()."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.language.smooths import Smooth

USUAL_SIZE, LEAST_DISTINCT = 10, 5
MOST_KNOTS = 300  # Of a thin plate spline, before its rank is cut.
CYCLES = (1, 2 * math.pi, 7, 12, 24, 52, 53, 360, 365, 366)


def _straight_beyond(spline: Any, x: Array, low: float, high: float) -> Array:
    """Columns × rows."""
    inside = x.clip(low, high)
    values = spline(inside)
    if (beyond := np.flatnonzero(inside != x)).size:
        values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return values.T


def regression_knots(x: Array, df: int, natural: bool) -> Array | None:
    """The ends, with quantiles between. None where ties make some of them coincide."""
    knots = np.quantile(x, np.linspace(0, 1, df + 1 if natural else df - 1))
    return knots if (np.diff(knots) > 0).all() and len(np.unique(x)) > df else None


def regression_spline(x: Array, knots: Array, natural: bool) -> Array:
    """Cubic B-splines but the first. A natural spline's mix them, so as not to bend at the ends."""
    from scipy.interpolate import BSpline

    x, knots = ((each - knots[0]) / np.ptp(knots) for each in (x, knots))
    every, weights = np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2)[:, 1:]
    if not natural:
        return np.ascontiguousarray(BSpline(every, weights, 3)(x).T)
    bends = BSpline(every, weights, 3)([0.0, 1.0], 2)
    weights = weights @ np.linalg.qr(bends.T, mode="complete")[0][:, 2:]
    return np.ascontiguousarray(_straight_beyond(BSpline(every, weights, 3), x, 0, 1))


@dataclass(frozen=True)
class Bends:
    """Cubic splines by their values at knots, which run from 0 to 1.

    Independent normal coefficients of one SD give the usual penalty, the integral of f''². On the
    fitted rows they are at right angles to each other and to any straight part, the smoothest come
    first, and their mean squares add up to 1 (Demmler and Reinsch 1975).
    """

    origin: float
    span: float
    knots: Array
    values: Array  # Knots × functions.
    is_cyclic: bool

    @cached_property
    def spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(
            self.knots, self.values, bc_type="periodic" if self.is_cyclic else "natural"
        )

    def __call__(self, x: Array) -> Array:
        """Functions × rows."""
        x = (x - self.origin) / self.span
        return _straight_beyond(self.spline, x % 1 if self.is_cyclic else x, 0, 1)


def period_of(distinct: Array) -> float:
    """A usual cycle that the values nearly fill, as months 1 to 12 do, or else their range."""
    span, gaps = np.ptp(distinct), np.diff(distinct)
    longest = span + max(2 * gaps.max(), 0.05 * span)
    usual = [x for x in CYCLES if (distinct % 1).any() or not x % 1]
    fitting = [x for x in usual if distinct[0] >= 0 and distinct[-1] * (1 - 1e-6) <= x <= longest]
    # The way round is one more step, or none where the cycle's end is given twice.
    way_round = 0 if span in fitting else np.median(gaps)
    return float(min(fitting, key=lambda x: abs(x - span - way_round), default=span))


def _spread(distinct: Array, count: int) -> Array:
    return np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)


def _thin_plate(distinct: Array, size: int) -> tuple[Array, Array]:
    """The best basis of this size for the spline with a knot at every value (Wood 2003)."""
    knots = _spread(distinct, min(len(distinct), MOST_KNOTS))
    apart, count = np.abs(knots[:, None] - knots), len(knots)
    energy, waves = apart * apart * apart, np.arange(min(2 * size + 10, count))
    # The eigenvalues fall as the fourth power, so subspace iteration needs few rounds.
    basis = np.cos(np.outer(np.arange(0.5, count), waves * math.pi / count))
    for _ in range(4):
        basis = np.linalg.qr(energy @ basis)[0]
    sizes, axes = np.linalg.eigh(basis.T @ energy @ basis)
    axes = basis @ axes
    kept = np.argsort(-np.abs(sizes))[:size]
    line = np.column_stack([np.ones_like(knots), knots])
    free = np.linalg.qr(axes[:, kept].T @ line, mode="complete")[0][:, 2:]
    values = axes[:, kept] * sizes[kept] @ free
    return knots, np.linalg.qr(np.hstack([line, values]))[0]


def _roughness(raw: Bends) -> Array:
    """The integrals of products of second derivatives, which are straight between the knots."""
    bends, widths = raw.spline(raw.knots, 2), np.diff(raw.knots)[:, None]
    middle, change = (bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0)
    return (widths * middle).T @ middle + (widths * change).T @ change / 12


def _size(smooth: Smooth, distinct: int, rows: int) -> int:
    name = smooth.x.text
    if distinct < LEAST_DISTINCT:
        raise InputError(
            f"{smooth.text} needs at least {LEAST_DISTINCT} different values of {name}, but there "
            f"{'is 1' if distinct == 1 else f'are {distinct}'}. Use factor({name}) for a mean at "
            f"each, or {name} alone for a straight line."
        )
    if smooth.size and smooth.size > distinct:
        raise InputError(
            f"In {smooth.text}, k cannot be above the {distinct} different values of {name}."
        )
    return smooth.size or min(USUAL_SIZE, distinct, max(rows // 2, 4))


def _raw(smooth: Smooth, x: Array) -> Bends:
    """Any basis of the curves, with their straight part."""
    origin, span, is_cyclic = float(x.min()), float(np.ptp(x)) or 1.0, smooth.basis == "cc"
    if is_cyclic and len(distinct := np.unique(x)) > 1:
        span = smooth.period or period_of(distinct)
    scaled = ((x - origin) / span).round(6)
    distinct = np.unique(np.append(scaled % 1, 1.0).round(6) if is_cyclic else scaled)
    size = _size(smooth, len(distinct), len(x))
    if smooth.basis == "tp":
        return Bends(origin, span, *_thin_plate(distinct, size), is_cyclic)
    values = np.eye(size)[[*range(size - 1), 0], :-1] if is_cyclic else np.eye(size)
    return Bends(origin, span, _spread(distinct, size), values, is_cyclic)


def fit_bends(smooth: Smooth, x: Array) -> tuple[Bends, Array]:
    """Also their values on these rows."""
    raw = _raw(smooth, x)
    straight = 1 if raw.is_cyclic else 2
    sizes, axes = np.linalg.eigh(_roughness(raw))
    sizes = np.maximum(sizes[straight:], 1e-14 * sizes[-1])
    line = np.linalg.lstsq(raw.values, np.vander(raw.knots, straight))[0]
    rough, columns = axes[:, straight:] / np.sqrt(sizes), raw(x)
    gram = columns @ columns.T / len(x)
    rough -= line @ np.linalg.solve(line.T @ gram @ line, line.T @ gram @ rough)
    squares, axes = np.linalg.eigh(rough.T @ gram @ rough)
    mixture = rough @ axes[:, ::-1] / math.sqrt(squares.sum())
    values = raw.values @ mixture
    values[-1] = values[0] if raw.is_cyclic else values[-1]
    return Bends(raw.origin, raw.span, raw.knots, values, raw.is_cyclic), mixture.T @ columns
