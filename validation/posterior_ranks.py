"""Simulation-based calibration of the posterior.

If the truth is drawn from the prior, its rank among the posterior's draws is uniform (Talts et al.
2018). Each entry is the smallest p against that, adjusted for the number of tests behind it.
"""

import re

import numpy as np
import pandas as pd
from definition import as_printed
from from_prior import FAMILIES, Experiment
from grid import Cell, UnconvergedError, grid_rows, run_cells
from scipy import stats
from study import Row

import tercet as tc

REPLICATES = {"no groups": 96, "nested": 24, "crossed": 24, "correlated": 24, "tree": 24}
TERMS = ("x", "f")
KEPT = 400  # Draws, spaced widely enough to be nearly independent.
LEAST_ESS, MOST_RHAT = 1000, 1.01
# The prior itself ranks every parameter uniformly, but not a function of the data too (Modrák et
# al. 2023). This one is the covariance of the fixed predictor with the ranks of the response.
AGREEMENT = "agreement with the data"


def thinned(draws):
    return draws.ravel()[np.linspace(0, draws.size - 1, KEPT).astype(int)]


def rank_of(truth, draws, rng):
    """Uniform from 0 to 1, if the truth is like one more of the draws."""
    return ((thinned(draws) < truth).sum() + rng.random()) / (KEPT + 1)


def measure(cell, rng, seed):
    """The share of the draws that are below each true value."""
    simulated = Experiment(cell.family, cell.column, TERMS, rng).usable()
    bayes = tc.fit(**simulated.arguments, seed=seed).bayes
    table = bayes.coefficients
    if not ((table["ess"] >= LEAST_ESS) & (table["rhat"] < MOST_RHAT)).all():
        raise UnconvergedError(f"ESS {table['ess'].min():.0f}, R-hat {table['rhat'].max():.3f}")
    gaps = {name: thinned(draws) - simulated.truth[name] for name, draws in bayes.draws.items()}
    data = simulated.arguments["data"]
    order = stats.zscore(stats.rankdata(data["y"]))
    columns = {name: x for term in TERMS for name, x in as_printed(data[term]).items()}
    gaps[AGREEMENT] = sum(gaps[name] * (x @ order) for name, x in columns.items())
    return {name: rank_of(0, gap, rng) for name, gap in gaps.items()}


def p_uniform(results):
    """Against a shift, a wrong spread, or any other departure, in the ranks of any parameter."""
    found = []
    for _, column in pd.DataFrame(results).items():
        ranks = column.dropna().to_numpy()
        scores = stats.norm.ppf(ranks)
        spread = stats.chi2.cdf(scores @ scores, len(ranks))
        found += [
            2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(len(ranks))),
            2 * min(spread, 1 - spread),
            stats.ks_1samp(ranks, stats.uniform.cdf).pvalue,
        ]
    return min(len(found) * min(found), 1.0)


def _coverage_rows(results):
    """For the record: the tests are in the first table."""
    ranks = pd.DataFrame(results).drop(columns=AGREEMENT).melt().dropna()
    kinds = ranks["variable"].map(lambda name: re.split(r"[\[(]", name)[0])
    for kind, own in ranks.groupby(kinds, sort=False)["value"]:
        held = {
            f"In the {c:.0%} interval": f"{(abs(own - 0.5) < c / 2).mean():.1%}"
            for c in (0.5, 0.95)
        }
        yield Row({"Parameter": kind, "True values": str(len(own)), **held})


def rows(options):
    cells = [Cell(family, *each) for family in FAMILIES for each in REPLICATES.items()]
    if outcomes := run_cells(options, measure, cells):
        yield from grid_rows(outcomes, p_uniform)
        yield from _coverage_rows([each for found in outcomes.values() for each in found.results])
