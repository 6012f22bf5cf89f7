"""The excess mean of the likelihood-ratio statistic in small samples (Cordeiro 1983)."""

import numpy as np

from tercet.arrays import Array
from tercet.engines.reduction import weighted_gram


def is_affordable(rows: int, columns: int) -> bool:
    return rows * columns * min(rows, columns**2) < 1e9


def excess(design: Array, weights: Array, slopes: Array, bends: Array) -> float:
    """E[2(loglik at the estimate - loglik at the truth)] - columns, to order 1/n.

    For a canonical link, from each row's information and its two derivatives in eta.
    """
    values, vectors = np.linalg.eigh(weighted_gram(design, weights))
    kept = values > 1e-5  # Separated directions carry no information, and add nothing to D.
    whitened = (vectors[:, kept] / np.sqrt(values[kept])).T @ design
    variances = (whitened**2).sum(axis=0)
    if len(whitened) ** 2 < len(weights):
        cubes = sum((((whitened * (row * slopes)) @ whitened.T) ** 2).sum() for row in whitened)
    else:
        cubes = 0.0
        for first in range(0, len(weights), 256):
            covariances = whitened[:, first : first + 256].T @ whitened
            cubes += slopes[first : first + 256] @ (covariances**2 * covariances) @ slopes
    skews = whitened @ (slopes * variances)
    return float(cubes / 6 + skews @ skews / 4 - bends @ variances**2 / 4)
