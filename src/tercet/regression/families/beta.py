"""Measured proportions, strictly between 0 and 1 (Ferrari and Cribari-Neto 2004)."""

import math

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.numerics.arithmetic import exp, gamma_functions, log, log1p, log_rising
from tercet.numerics.compiled import formula, inner, routine
from tercet.regression.response.family import SHAPE, Given, Noise
from tercet.regression.response.links import LOGIT
from tercet.regression.response.loops import Batch, Found, Tally, each_dispersed, shape_of
from tercet.regression.response.numbers import Measurements, beta_draws
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled


@formula
def beta_row(log_y: float, log_rest: float, eta: float, dispersion: float) -> Found:
    shape, odds = shape_of(dispersion), exp(-eta)
    mean = 1 / (1 + odds)
    rest = odds * mean
    a, b, slope = shape * mean, shape * rest, shape * mean * rest
    log_gamma_a, digamma_a, trigamma_a = gamma_functions(a)
    log_gamma_b, digamma_b, trigamma_b = gamma_functions(b)
    # Stirling's leading terms, as shares of their sum, so that a huge shape does not cancel.
    share = (min(a, b) + 10) / (shape + 20)
    less, more = log(share), log1p(-share)
    log_a, log_b = (less, more) if a < b else (more, less)
    score = slope * (log_y - log_rest - log_a + log_b - digamma_a + digamma_b)
    value = a * log_y + b * log_rest - (a + 9.5) * log_a - (b + 9.5) * log_b
    value -= log_gamma_a + log_gamma_b
    trigammas = trigamma_a + trigamma_b + 1 / (a + 10) + 1 / (b + 10)
    return value, score, slope * slope * trigammas - score * (rest - mean)


@routine
def _loop(batch: Batch) -> float:
    return each_dispersed(beta_row, batch, ())


@inner
def beta_constant(dispersion: float) -> float:
    """lgamma(shape), less what a row's own gamma functions leave out."""
    shape = shape_of(dispersion)
    return gamma_functions(shape + 10)[0] - log_rising(shape, 10.0) + math.log(shape + 20) / 2


@routine
def _normaliser(tally: Tally) -> float:
    return tally.repeats[0] * beta_constant(tally.dispersion)


class Beta(Measurements):
    name = "beta"
    links = (LOGIT,)
    dispersion = SHAPE
    variance_text = "mean(1 - mean)/(1 + shape)"
    log_concave = False
    errors = "observed"

    def check(self, y: Array, source: Source) -> None:
        advice = (
            "Divide percentages by 100. For counts out of a total, which can be 0 or 1, use the "
            "binomial family with cbind(successes, failures); for other such proportions, ordbeta."
        )
        what = f'In a beta model "{source.name}" must lie strictly between 0 and 1'
        source.refuse((y <= 0) | (y >= 1), y, what, advice)

    def rough_dispersion(self, response: Response, spread: float) -> float:
        # The logit's variance is about 1/(shape y (1 - y)).
        spread *= 2 * math.sqrt(np.mean(response.y * (1 - response.y)))
        return super().rough_dispersion(response, spread)

    def noise(self, response: Response) -> Noise:
        # Near 0 or 1, the noise at a mean of 1/2 would make a prior that swamps any effect.
        share = min(0.5, 50 * float(response.y.mean() * (1 - response.y).mean()))
        return Noise(trigammas=2.0, share=share)

    def variance(self, given: Given) -> Array:
        mean = self.mean(given)
        return mean * (1 - mean) / (1 + given.dispersion**-2.0)

    def _shapes(self, given: Given) -> tuple[Array, Array]:
        mean = self.mean(given)
        return given.shape * mean, given.shape * (1 - mean)

    def log_density(self, y: Array, given: Given) -> Array:
        a, b = self._shapes(given)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)

    def at_most(self, y: Array, given: Given) -> Array:
        return special.betainc(*self._shapes(given), y)

    def quantile(self, shares: Array, given: Given) -> Array:
        return special.betaincinv(*self._shapes(given), shares).clip(1e-300, 1 - 1e-16)

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        return beta_draws(self.mean(given), given.dispersion, rng)

    def compiled(self, response: Response) -> Compiled:
        log_y, log_rest = np.log(response.y), np.log1p(-response.y)
        constant = -float((log_y + log_rest).sum())
        return Compiled(log_y, log_rest, _loop, 6.0, constant, _normaliser)
