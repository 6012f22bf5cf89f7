"""Negative binomial counts whose variance is in proportion to their mean (NB1 of Cameron and
Trivedi 1986). It is the quasipoisson's variance, with a likelihood."""

import numpy as np
from scipy.special import gammaln

from tercet.arrays import Array
from tercet.numerics.arithmetic import exp, log1p, rising_terms
from tercet.numerics.compiled import formula, routine
from tercet.regression.families.negbin import Negbin
from tercet.regression.response.family import Given
from tercet.regression.response.loops import Batch, Found, each_dispersed, shape_of
from tercet.regression.response.response import Response
from tercet.regression.response.rows import Compiled


@formula
def negbin1_row(y: float, _: float, eta: float, dispersion: float) -> Found:
    """A negative binomial with mean × shape failures, and odds of 1/shape."""
    shape = shape_of(dispersion)
    failures = shape * exp(min(eta, 600.0))
    value, slope, bend = rising_terms(failures, y)
    loss = failures * log1p(1 / shape)
    return value - loss - y * log1p(shape), slope - loss, loss - slope - bend


@routine
def _loop(batch: Batch) -> float:
    return each_dispersed(negbin1_row, batch, ())


class Negbin1(Negbin):
    name = "negbin1"
    other_names = ("nbinom1", "nb1")
    variance_text = "mean + mean/shape"
    log_concave = False
    errors = "observed"

    def noise_floor(self, response: Response) -> float:
        return 1.0

    def count_variance(self, mean: Array, dispersion: Array | float) -> Array:
        return mean * (1 + np.square(dispersion))

    def mixing_shape(self, given: Given) -> Array:
        return np.clip(given.shape * self.mean(given), 1e-300, 1e8)

    def compiled(self, response: Response) -> Compiled:
        y = response.y
        return Compiled(y, y, _loop, 7.0, -float(gammaln(y + 1).sum()))
