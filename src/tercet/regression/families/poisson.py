"""Counts whose variance equals their mean."""

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.numerics.arithmetic import exp
from tercet.numerics.compiled import formula, routine
from tercet.regression.response.family import Given
from tercet.regression.response.loops import Batch, Found, each_row
from tercet.regression.response.numbers import Counts, poisson_draws
from tercet.regression.response.response import Response
from tercet.regression.response.rows import Compiled


@formula
def poisson_row(y: float, log_y: float, eta: float) -> Found:
    mean = exp(eta)  # The value is relative to its best, so that large counts do not cancel.
    return y * (eta - log_y) + (y - mean), y - mean, mean


@routine
def _loop(batch: Batch) -> float:
    return each_row(poisson_row, batch, ())


class Poisson(Counts):
    name = "poisson"
    variance_text = "mean"
    twin = "quasipoisson"
    if_dispersed = if_misshapen = 'the family "negbin"'
    scatter_text = "Poisson scatter"
    wider = ("negbin", "negbin1")

    def count_variance(self, mean: Array, dispersion: Array | float) -> Array:
        return mean * np.ones_like(dispersion)

    def log_density(self, y: Array, given: Given) -> Array:
        return y * given.eta - self.mean(given) - special.gammaln(y + 1)

    def at_most(self, y: Array, given: Given) -> Array:
        return special.gammaincc(y + 1, self.mean(given))

    def log_zero(self, given: Given) -> Array:
        return -self.mean(given)

    def above(self, y: Array, given: Given) -> Array:
        return special.gammainc(y + 1, self.mean(given))

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        return poisson_draws(self.mean(given), rng)

    def compiled(self, response: Response) -> Compiled:
        y = response.y
        log_y = np.log(np.where(y > 0, y, 1.0))
        constant = float(y @ (log_y - 1)) - float(special.gammaln(y + 1).sum())
        return Compiled(y, log_y, _loop, 1.2, constant)


class Quasipoisson(Poisson):
    name = "quasipoisson"
    variance_text = "dispersion × mean"
    quasi = True
    twin = "poisson"
    errors = "pearson"
    scatter_text = "a variance in proportion to the mean"
    with_likelihood = "negbin"
