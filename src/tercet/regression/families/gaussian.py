"""Measurements with normal errors. They need no loop over rows, only cross-products."""

from typing import ClassVar

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.regression.families.censored import CensoredGaussian
from tercet.regression.response.family import SIGMA, Family, Given, Noise
from tercet.regression.response.links import IDENTITY
from tercet.regression.response.numbers import Measurements
from tercet.regression.response.response import Response


def _sd(given: Given) -> Array:
    return given.dispersion / np.sqrt(given.size)


class Gaussian(Measurements):
    name = "gaussian"
    other_names = ("normal",)
    links = (IDENTITY,)
    dispersion = SIGMA
    normal = True
    if_censored: ClassVar[type[Family]] = CensoredGaussian
    if_misshapen = 'the family "student"'

    def noise(self, response: Response) -> Noise:
        return Noise(squares=1.0)

    def variance(self, given: Given) -> Array:
        return np.broadcast_to(_sd(given) ** 2, given.eta.shape)

    def log_density(self, y: Array, given: Given) -> Array:
        return -(((y - given.eta) / _sd(given)) ** 2 + np.log(2 * np.pi)) / 2 - np.log(_sd(given))

    def at_most(self, y: Array, given: Given) -> Array:
        return special.ndtr((y - given.eta) / _sd(given))

    def quantile(self, shares: Array, given: Given) -> Array:
        return given.eta + _sd(given) * special.ndtri(shares)

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        return rng.normal(given.eta, _sd(given))

    def working(self, y: Array, given: Given) -> tuple[Array, Array]:
        return y - given.eta, _sd(given) ** -2


class KnownVariances(Gaussian):
    """The weights are their inverses. Engines scale those to a mean of 1, which fixes sigma."""

    dispersion = None  # type: ignore[assignment]
    if_misshapen = "another measure of the effect"

    def noise(self, response: Response) -> Noise:
        return Noise(constant=1 / float(response.size.mean()))
