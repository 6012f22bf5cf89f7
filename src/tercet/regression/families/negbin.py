"""Counts that are Poisson about means which have a gamma distribution of one shape."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.numerics.arithmetic import log, log_rising
from tercet.numerics.compiled import formula, routine
from tercet.regression.families.poisson import Poisson
from tercet.regression.response.family import SHAPE, Given
from tercet.regression.response.loops import Batch, Found, Tally, each_dispersed, logit, shape_of
from tercet.regression.response.numbers import Counts, gamma_draws, poisson_draws
from tercet.regression.response.response import Response
from tercet.regression.response.rows import Compiled


@formula
def negbin_row(y: float, _: float, eta: float, dispersion: float) -> Found:
    """In eta, it is a binomial with `shape` failures."""
    shape = shape_of(dispersion)
    return logit(y, shape, eta - log(shape))


@routine
def _loop(batch: Batch) -> float:
    return each_dispersed(negbin_row, batch, ())


@routine
def _normaliser(tally: Tally) -> float:
    shape = shape_of(tally.dispersion)
    total, term, reached = 0.0, 0.0, 0.0
    for j in range(tally.size):  # term = log[Γ(y + shape) / (Γ(shape) y!)]
        y = tally.keys[j]
        if y - reached <= 12:
            ratio = 1.0
            while reached < y:
                ratio *= (reached + shape) / (reached + 1)
                reached += 1
            term += math.log(ratio)
        elif y > shape:
            term = log_rising(y + 1, shape - 1) - math.lgamma(shape)
        else:
            term = log_rising(shape, y) - math.lgamma(y + 1)
        reached = y
        total += tally.repeats[j] * term
    return total


class Negbin(Counts):
    name = "negbin"
    other_names: ClassVar[tuple[str, ...]] = ("negativebinomial", "nbinom2", "nb")
    dispersion = SHAPE
    variance_text = "mean + mean²/shape"
    limit = Poisson

    def noise_floor(self, response: Response) -> float:
        if not np.median(response.y):  # Zeros grow no more precise as the dispersion falls.
            return 1.0
        return 1 / float(np.median(response.y[response.y > 0]))

    def count_variance(self, mean: Array, dispersion: Array | float) -> Array:
        return mean + (mean * dispersion) ** 2

    def mixing_shape(self, given: Given) -> Array:
        """Of the gamma distribution of each row's mean."""
        return given.shape

    def log_density(self, y: Array, given: Given) -> Array:
        mean, shape = self.mean(given), self.mixing_shape(given)
        value = special.xlogy(y, mean / (shape + mean)) - shape * np.log1p(mean / shape)
        return value - special.betaln(shape, y + 1) - np.log(shape + y)

    def at_most(self, y: Array, given: Given) -> Array:
        shape = self.mixing_shape(given)
        return special.betainc(shape, y + 1, shape / (shape + self.mean(given)))

    def log_zero(self, given: Given) -> Array:
        shape = self.mixing_shape(given)
        return -shape * np.log1p(self.mean(given) / shape)

    def above(self, y: Array, given: Given) -> Array:
        mean, shape = self.mean(given), self.mixing_shape(given)
        return special.betainc(y + 1, shape, mean / (shape + mean))

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        means = gamma_draws(self.mean(given), self.mixing_shape(given) ** -0.5, rng)
        return poisson_draws(means, rng)

    def compiled(self, response: Response) -> Compiled:
        y = response.y
        return Compiled(y, y, _loop, 1.2, 0.0, _normaliser, keys=y)
