"""Posteriors against NUTS.

The share of tercet's draws below each stored quantile should be that quantile's probability.
"""

from functools import partial

import numpy as np
from agreement import SEEDS, compare
from cases import SAMPLED
from monte_carlo import mean_of


def measure(fit, stored):
    found = {}
    for name, expected in stored.items():
        below = fit.bayes.draws[name.rpartition(" at ")[0]] < expected["cut"]
        share, own = expected["value"], mean_of(below)
        # The error is taken at the expected share, or a thin tail would seem precisely known.
        own["error"] *= np.sqrt(share * (1 - share) / below.var())
        found[name] = own
    return found


def rows(options):
    return options.each(partial(compare, measure, options.replicates or SEEDS), SAMPLED)
