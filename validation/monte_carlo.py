"""Means of correlated draws, with their errors."""

import numpy as np

BATCHES = 100


def mean_of(draws):
    """The error comes from batch means, with the chains laid end to end."""
    batches = [batch.mean() for batch in np.array_split(np.ravel(draws), BATCHES)]
    return {"value": np.mean(draws), "error": np.std(batches, ddof=1) / np.sqrt(BATCHES)}
