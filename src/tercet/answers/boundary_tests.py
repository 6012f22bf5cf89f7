"""Tests of variances, whose null value of zero lies on the edge of what is possible."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from tercet.answers.fits import Fits, make_problem
from tercet.answers.references import floored
from tercet.answers.simulation import simulated_response
from tercet.engines.sampler import stream
from tercet.models.model import Model
from tercet.progress import announce

# Besag and Clifford (1991): stop once this many simulated statistics are as large as the real one.
ENOUGH_LARGER, MOST_SIMULATIONS = 100, 999
# Outside these, the limit distribution leads to the same conclusion as simulation would.
CLEARLY_SMALL, CLEARLY_LARGE = 5e-4, 0.35
MOST_SIMULATED_ROWS = 20_000


def _loglik(fits: Fits, y: np.ndarray) -> float:
    model: Model = replace(fits.model, response=replace(fits.model.response, y=y))
    problem = make_problem(model, fits.problem.pattern)
    if not model.gaussian:
        problem = replace(problem, nodes=fits.best.nodes)
    return problem.fit().loglik


def boundary_test(small: Fits, large: Fits) -> tuple[str, float, int, float]:
    """The test's name, the likelihood-ratio statistic, its df, and p."""
    fixed = large.model.design.rank - small.model.design.rank
    df = large.scale_count - small.scale_count + fixed
    if not (small.best.estimate.converged and large.best.estimate.converged):
        return "none", math.nan, df, math.nan
    statistic = max(2 * (large.best.estimate.loglik - small.best.estimate.loglik), 0.0)
    if statistic < 1e-6:
        return "LR, chi-square mixture", 0.0, df, 1.0
    # Exact in the limit for one more effect (Stram and Lee 1994), and cautious for several.
    p = floored((chdtrc(df, statistic) + (chdtrc(df - 1, statistic) if df > 1 else 0)) / 2)
    many = (
        min(len(block.term.grouping.levels) for block in large.model.blocks) > 300
        if large.model.blocks
        else large.model.n > 2000
    )
    one_more = len(large.model.block_of) - len(small.model.block_of) <= 1
    clear = p < CLEARLY_SMALL or (one_more and (p > CLEARLY_LARGE or many))
    if clear or large.model.n > MOST_SIMULATED_ROWS:
        return "LR, chi-square mixture", statistic, df, p
    rng, larger = stream(large.model.asked.seed, "null"), 0
    for count in range(1, MOST_SIMULATIONS + 1):
        announce(f"Simulating the null distribution ({count} of up to {MOST_SIMULATIONS})")
        y = simulated_response(small, rng)
        larger += 2 * (_loglik(large, y) - _loglik(small, y)) >= statistic - 1e-7
        if larger == ENOUGH_LARGER:
            return "LR, simulated null", statistic, df, larger / count
    return "LR, simulated null", statistic, df, (larger + 1) / (MOST_SIMULATIONS + 1)
