"""Likelihood-ratio tests of a smooth, by their distribution in a linear mixed model.

Crainiceanu and Ruppert (2004) give it exactly, from eigenvalues. Any other variances are held at
their estimates (Greven et al. 2008), and other families use their working model (Chen et al. 2019).

With standard normal w, and for each curve a ratio λ of variances, the statistic passes t where
    B × Σ w² λμ/(1 + λμ) / Σ w²  >  1 - exp(-(t + Σ log(1 + λξ)) / n)
for some λ. B is a beta variable that is independent of the direction of w, so only directions are
sampled. A tested slope is a w with infinite λμ and no ξ.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincc, logsumexp

from tercet.arrays import Array
from tercet.inference.references import SIMULATED, SPECTRAL, ChiSquare, floored
from tercet.numerics.streams import stream
from tercet.regression.likelihood.bends import columns_of, curves_of, design_of, information
from tercet.regression.likelihood.fits import Nested, Pair
from tercet.regression.testing.boundary_tests import simulated_p
from tercet.regression.testing.units import MOSTLY, Units
from tercet.results.rows import TestRow

DIRECTIONS, RATIOS, WIDTHS = 8192, 64, 8
EVENTS_PER_DF, USUAL_DF = 10, 3  # The rule of Peduzzi et al. (1996), for a gentle curve.
WORTH_SIMULATING, MOST_SIMULATED_ROWS = 0.2, 500
KNOWN_SCALE = 1e7  # Observations, at which the beta is a chi-square.


@dataclass(frozen=True)
class Spectrum:
    """Of one curve's information: as it is, and once the fixed terms have taken their part."""

    whole: Array  # ξ
    left: Array  # μ, from the largest.

    @property
    def ratios(self) -> Array:
        return np.append(0, np.geomspace(0.03 / self.left[0], 300 / self.left[-1], RATIOS - 1))


def _directions(spectra: list[Spectrum], slopes: int) -> tuple[Array, Array]:
    """Their squares, and weights. They lean, by several widths, to where the statistic is large."""
    chosen = np.linspace(0, 0.7 * RATIOS, WIDTHS).astype(int)
    widths = np.hstack([1 + np.outer(each.ratios[chosen], each.left) for each in spectra])
    widths = np.hstack([widths, widths.max(axis=1, keepdims=True).repeat(slopes, axis=1)])
    squares = stream(0, "directions").standard_normal((DIRECTIONS, widths.shape[1])) ** 2
    squares *= np.resize(widths, squares.shape)
    squares /= squares.sum(axis=1, keepdims=True)
    logs = -(np.log(widths).sum(axis=1) + widths.shape[1] * np.log(squares @ (1 / widths.T))) / 2
    weights = np.exp(-logsumexp(logs, axis=1))
    return squares, weights / weights.sum()


def spectral_p(t: float, spectra: list[Spectrum], slopes: int, n: float, spare: float) -> float:
    """For `n` observations, of which the fixed terms leave `spare`."""
    squares, weights = _directions(spectra, slopes)
    *parts, of_slopes = np.split(squares, np.cumsum([len(each.left) for each in spectra]), axis=1)
    gains = [
        own @ (1 - 1 / (1 + np.outer(each.left, each.ratios)))
        for own, each in zip(parts, spectra, strict=True)
    ]
    costs = [np.log1p(np.outer(each.ratios, each.whole)).sum(axis=1) for each in spectra]
    gain, cost, rows = of_slopes.sum(axis=1), np.full(DIRECTIONS, t), np.arange(DIRECTIONS)
    best = np.zeros((len(spectra), DIRECTIONS), int)
    for _ in range(min(len(spectra), 3)):  # Each curve's λ in turn, given the others'.
        for at, own_gains, own_costs in zip(best, gains, costs, strict=True):
            gain, cost = gain - own_gains[rows, at], cost - own_costs[at]
            needed = -np.expm1(-(cost[:, None] + own_costs) / n)
            at[:] = np.argmax((gain[:, None] + own_gains) / needed, axis=1)
            gain, cost = gain + own_gains[rows, at], cost + own_costs[at]
    least, size = -np.expm1(-cost / n) / np.maximum(gain, 1e-300), squares.shape[1]
    rest = max(spare - (size - slopes), 1)
    return floored(min(float(weights @ betaincc(size / 2, rest / 2, least.clip(0, 1))), 1.0))


def _spectra(pair: Pair, nested: Nested) -> list[Spectrum]:
    rank, found = nested.larger.rank, []
    curves = [columns_of(pair.larger, curve) for curve in curves_of(pair.larger, pair.wiggle)]
    columns = np.vstack([nested.larger.columns.T @ design_of(pair.larger), *curves])
    known = information(pair.smaller, nested.smaller.lifted, columns, [])
    left = known - known[:, :rank] @ np.linalg.lstsq(known[:rank, :rank], known[:rank])[0]
    for first in range(rank, len(known), size := len(curves[0])):
        own = np.s_[first : first + size, first : first + size]
        whole, kept = (np.linalg.eigvalsh(each[own])[::-1].clip(0) for each in (known, left))
        if kept[0] > 1e-9 * whole[0]:
            found.append(Spectrum(whole, kept[kept > 1e-9 * whole[0]]))
    return found


def _observations(pair: Pair, nested: Nested, units: Units) -> tuple[float, float]:
    """And how many are spare. They are the groups, where x differs mostly between those."""
    model, design = pair.larger.model, pair.larger.model.design
    assert pair.wiggle
    rows = design.contrasts[design.positions[pair.wiggle.smooth.name]]
    if stratum := units.carrying(rows, MOSTLY):
        return stratum.units, stratum.spare
    if model.family.dispersion:
        return model.n, model.n - nested.larger.rank
    return KNOWN_SCALE, KNOWN_SCALE


def _has_few_events(pair: Pair) -> bool:
    """Then the working model is a poor guide, and fits are cheap enough to simulate."""
    model = pair.larger.model
    if model.family.dispersion or model.response.categories or model.family.partial:
        return False
    events, response = model.response.y.sum(), model.response
    if response.success:
        events = min(events, response.failures.sum())
    return bool(events < EVENTS_PER_DF * USUAL_DF and model.n <= MOST_SIMULATED_ROWS)


def smooth_test(pair: Pair, units: Units) -> TestRow:
    gain, df = pair.gain()
    if math.isnan(gain):
        return TestRow(df=df)
    if gain < 1e-7:
        return TestRow(SPECTRAL, 0.0, df, p=1.0)
    nested = Nested(*pair.fitted())
    observations, plain = _observations(pair, nested, units), ChiSquare(df).p(2 * gain)
    if not (spectra := _spectra(pair, nested)):
        return TestRow(df=0)
    p = spectral_p(2 * gain, spectra, nested.df, *observations)
    if p < WORTH_SIMULATING and _has_few_events(pair):
        simulated = simulated_p(pair, 2 * gain, p)
        return TestRow(
            SPECTRAL if simulated == p else SIMULATED, 2 * gain, df, p=simulated, p_plain=plain
        )
    return TestRow(SPECTRAL, 2 * gain, df, p=p, p_plain=plain)
