"""Responses drawn from a linear predictor, without tercet's own simulator."""

import numpy as np
from scipy.special import expit

NEGBIN_SHAPE = 2.0


def draw_response(family, eta, rng, trials=1):
    if family == "gaussian":
        return rng.normal(eta)
    if family == "binomial":
        return rng.binomial(trials, expit(eta))
    noise = rng.gamma(NEGBIN_SHAPE, 1 / NEGBIN_SHAPE, len(eta)) if family == "negbin" else 1
    return rng.poisson(np.exp(eta) * noise)
