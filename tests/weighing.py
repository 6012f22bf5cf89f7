"""Posteriors of a few parameters by importance sampling, which shares no code with tercet."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from checks import near_log_bf
from scipy import optimize, special, stats

DF = 4  # Of the proposal.


class Weighed(NamedTuple):
    log_evidence: float
    error: float
    points: np.ndarray  # Parameters × draws.
    weights: np.ndarray


def weigh(log_density, start, draws=2**14):
    """`log_density` takes parameters × draws. The proposal is refitted to two smaller rounds."""
    peak = optimize.minimize(lambda x: -log_density(x[:, None])[0], np.array(start, float))
    centre, covariance = peak.x, peak.hess_inv
    for seed, count in enumerate([draws // 8, draws // 8, draws]):
        cube = stats.qmc.Sobol(len(centre) + 1, seed=seed).random(count).clip(1e-12, 1 - 1e-12)
        spherical = special.ndtri(cube[:, 1:]) * np.sqrt(DF / stats.chi2.ppf(cube[:, :1], DF))
        points = centre + spherical @ np.linalg.cholesky(covariance).T
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_density(points.T), nan=-np.inf)
        logs -= stats.multivariate_t.logpdf(points, centre, covariance, DF)
        weights = special.softmax(logs)
        centre, covariance = weights @ points, np.atleast_2d(np.cov(points.T, aweights=weights))
    error = math.sqrt(weights @ weights - 1 / draws)
    assert error < 0.02
    return Weighed(special.logsumexp(logs, b=1 / draws), error, points.T, weights)


def near_ratio(row, larger, smaller):
    expected = larger.log_evidence - smaller.log_evidence
    near_log_bf(row, expected, math.hypot(larger.error, smaller.error))


def near_quantiles(coefficients, weighed, values):
    """Each median and end of an interval has its share below it, within four errors."""
    for name, own in values.items():
        row = coefficients.loc[name]
        assert row["rhat"] < 1.01
        relative = math.sqrt(1 / row["ess"] + weighed.weights @ weighed.weights)
        for column, share in {"lower": 0.025, "median": 0.5, "upper": 0.975}.items():
            error = relative * math.sqrt(share * (1 - share))
            below = weighed.weights[own < row[column]].sum()
            assert below == pytest.approx(share, abs=4 * error), (name, column)


def half_t(log_value, df, scale):
    """The log density of the log of a half-t variable."""
    return math.log(2) + stats.t.logpdf(np.exp(log_value), df, scale=scale) + log_value


def uniform_share(log_odds):
    """The log density of the log odds of a uniform variable."""
    return stats.logistic.logpdf(log_odds)


def poisson_laplace(y, fixed, covariance):
    """Laplace's log-likelihood of counts with one normal effect for each row."""
    precision, u = np.linalg.inv(covariance), np.log(y + 0.5) - fixed
    for _ in range(20):
        mean = np.exp(fixed + u)
        curvature = precision + np.diag(mean)
        u += np.linalg.solve(curvature, y - mean - precision @ u)
    volume = np.linalg.slogdet(curvature)[1] - np.linalg.slogdet(precision)[1]
    return stats.poisson.logpmf(y, mean).sum() - (u @ precision @ u + volume) / 2
