"""A smooth's coefficients beside the fixed ones, and how well the data determine them.

Their covariance is the Bayesian one at the estimated variances. Its intervals hold their level on
average along a curve (Wahba 1983; Nychka 1988; Marra and Wood 2012).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.optimise import positive_inverse
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.problem import Estimate, Points
from tercet.regression.likelihood.problems import row_weights
from tercet.regression.response.rows import row_derivatives
from tercet.regression.sparse.reduction import Reduction, products_of


def curves_of(fits: Fits, wiggle: Wiggle | None = None) -> list[int]:
    """Their numbers among the effects: those of one smooth, or of all."""
    model = fits.model
    places = (
        own for each, own in model.places() if each in ([wiggle] if wiggle else model.wiggles)
    )
    return [effect for own in places for effect in range(own.start, own.stop)]


def places_of(fits: Fits, curve: int) -> Indices:
    _, _, levels, start = fits.problem.pattern.block[curve]
    return np.arange(start, start + levels)


def bend_places(fits: Fits, wiggle: Wiggle | None = None) -> Indices:
    places = (places_of(fits, each) for each in curves_of(fits, wiggle))
    return np.concatenate([np.empty(0, int), *places])


def columns_of(fits: Fits, curve: int) -> Array:
    """On the engines' rows."""
    pattern, places = fits.problem.pattern, places_of(fits, curve)
    columns = np.zeros((len(places), len(pattern.cell)))
    for entry in np.flatnonzero(pattern.entry[:, 0] == curve):
        if (shared := pattern.entry[entry, 3]) >= 0:
            columns[shared - places[0]] = pattern.z[entry]
        else:
            columns[pattern.place[entry] - places[0], np.arange(len(pattern.cell))] = pattern.z[
                entry
            ]
    return columns


def design_of(fits: Fits) -> Array:
    """On the engines' rows."""
    problem = fits.problem
    return fits.model.design.basis if isinstance(problem, GaussianProblem) else problem.design


def information(fits: Fits, at: Estimate, columns: Array, left_out: list[int]) -> Array:
    """About the coefficients of any columns, with all effects but those `left_out` integrated."""
    problem, factor = fits.problem, at.factor.copy()
    factor[left_out] = 0
    if isinstance(problem, GaussianProblem):
        reduction = problem.reduction_of(columns, row_weights(fits.model))
        return reduction(factor[None] / at.dispersion, at.extra)[1][0] / at.dispersion**2
    weights = row_derivatives(problem.rows, problem.at_modes(at), at.nuisance)[2]
    products = products_of(problem.pattern, columns, weights)
    return Reduction(problem.pattern, products)(factor[None], at.extra)[1][0]


def with_bends(fits: Fits, points: Points, effects: Array | None) -> Points:
    """With the smooths' coefficients after the others."""
    if effects is None:
        return points
    return points._replace(
        coefficients=np.hstack([points.coefficients, effects[:, bend_places(fits)]])
    )


class FittedBends:
    def __init__(self, fits: Fits, at: Estimate) -> None:
        self.fits, self._at, self._curves = fits, at, curves_of(fits)

    @cached_property
    def estimate(self) -> Estimate:
        """With the smooths' coefficients after the others."""
        bends = self.fits.problem.group_effects(self._at)[bend_places(self.fits)]
        return replace(self._at, coefficients=np.append(self._at.coefficients, bends))

    @cached_property
    def _counts(self) -> list[int]:
        return [len(places_of(self.fits, curve)) for curve in self._curves]

    @cached_property
    def columns(self) -> Array:
        bends = (columns_of(self.fits, curve) for curve in self._curves)
        return np.vstack([design_of(self.fits), *bends])

    @cached_property
    def _scaled(self) -> tuple[Array, Array]:
        """SDs, and the covariance in multiples of those, which has room for an SD of zero."""
        rank = len(self._at.coefficients)
        known = information(self.fits, self._at, self.columns, self._curves)
        sds = self._at.factor.diagonal()[self._curves].repeat(self._counts)
        units = np.append(np.maximum(known.diagonal()[:rank], 1e-300) ** -0.5, sds)
        precision = known * np.outer(units, units) + np.diag(np.arange(len(units)) >= rank)
        return units, positive_inverse(precision)

    @cached_property
    def covariance(self) -> Array:
        units, inverse = self._scaled
        return inverse * np.outer(units, units)

    @cached_property
    def degrees(self) -> Array:
        """The effective df of each curve's bends: how much of their variance the data removed."""
        left = self._scaled[1].diagonal()[len(self._at.coefficients) :]
        return np.add.reduceat(1 - left, np.cumsum([0, *self._counts[:-1]])).clip(0)
