"""Tests of variances, whose null value of zero lies on the edge of what is possible."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import chdtrc

from tercet.inference.references import MIXTURE, SIMULATED, ChiSquare, floored
from tercet.numerics.streams import stream
from tercet.progress import announce
from tercet.regression.integrals.correction import Integration
from tercet.regression.likelihood.fits import Fits, Pair, Terms
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.problems import make_problem
from tercet.regression.likelihood.simulation import (
    simulated_predictor,
    simulated_response,
    with_baseline,
)
from tercet.regression.likelihood.structured import StructuredProblem
from tercet.regression.model.model import Model
from tercet.regression.response.response import Response
from tercet.regression.sparse.charts import Chart
from tercet.results.rows import TestRow

# Besag and Clifford (1991): stop once this many simulated statistics are as large as the real one.
ENOUGH_LARGER, MOST_SIMULATIONS = 100, 999
OUT_OF_REACH = 1e-6  # No simulated statistic is likely to pass one with so small a p.
MOST_SIMULATED_ROWS, MOST_PROPAGATED_ROWS = 20_000, 1_000
MOST_RELATIVES, MOST_PLACES = 300, 150


def _maximum(fits: Fits, terms: Terms, response: Response, laplace: bool, thorough: bool) -> float:
    """By smooth approximations alone, whose error the real data share with the simulated."""
    problem = make_problem(replace(fits.model, response=response), fits.problem.pattern)
    if (fitted := fits.with_terms(terms)) is not fits.best:
        problem = problem.restricted(fitted.columns)
    how = fitted.integration
    if not isinstance(problem, GeneralisedProblem):
        return replace(problem, thorough=False).fit().loglik
    if not laplace:
        problem = problem.integrated(Integration(how.nodes, how.propagated))
    search = thorough and not problem.rows.log_concave
    return (problem.fit() if search else problem.refit(problem.first_guess())).loglik


def _statistic(pair: Pair, response: Response, thorough: bool) -> float:
    laplace = pair.larger.uses_laplace or bool(pair.wiggle)
    ours, theirs = (_maximum(*part, response, laplace, thorough) for part in pair.parts)
    return 2 * (ours - theirs)


def _variances(model: Model) -> int:
    """How many effects and further parameters its covariances have."""
    parameters = (each for covariance in model.covariances for each in covariance.parameters)
    return len(model.block_of) + sum(parameter.size for parameter in parameters)


def _is_on_boundary(small: Model, large: Model) -> bool:
    bounded = [sum(each.bounded for each in model.layout.parameters) for model in (small, large)]
    more_effects = Chart(large.block_of).size > Chart(small.block_of).size
    return more_effects or small.family != large.family or bounded[1] > bounded[0]


def _response(fits: Fits, terms: Terms, rng: np.random.Generator) -> Response:
    """By inversion, so that a small change in the fit makes a small change in p."""
    model, at = fits.model, fits.with_terms(terms).lifted
    if model.gaussian:
        return model.response.recorded(simulated_response(fits, rng, at))
    laws = model.fitted_laws(simulated_predictor(fits, rng, at), at.nuisance)
    return model.response.recorded(with_baseline(fits, laws, at).from_uniform(rng.random(model.n)))


def _exceedances(pair: Pair, statistic: float) -> Iterator[bool]:
    """Whether each data set simulated from the smaller model has so large a statistic."""
    small, large = pair.smaller, pair.larger
    rng, problem = stream(large.model.asked.seed, "null"), large.problem
    residual = large.model.residual
    alone = len(large.model.covariances) == 1 and small.model.residual
    if residual and alone and isinstance(problem, StructuredProblem):
        yield from residual.exceedances(problem.columns, rng) or ()
    # Where fits are dear, one climb serves. The real data get the same, so the test stays exact.
    thorough = _variances(large.model) <= 1 and not large.best.integration.propagated
    thorough = thorough and not pair.wiggle
    if not thorough:
        statistic = _statistic(pair, large.model.response, thorough)
    while True:
        yield _statistic(pair, _response(*pair.parts[1], rng), thorough) >= statistic - 1e-7


def _is_simulated(small: Model, large: Fits) -> bool:
    """Unless the design is so large that the limit holds, or that simulation would be too slow."""
    model = large.model
    most = MOST_PROPAGATED_ROWS if large.best.integration.propagated else MOST_SIMULATED_ROWS
    if model.known_variance:  # Its levels are many variances on few rows, which take minutes.
        return False
    if model.n > most or model.response.categories:  # Simulated data could lose a category.
        return False
    if any(block.relates_levels and len(block.levels) > MOST_RELATIVES for block in model.blocks):
        return False
    if model.frame.space and len(model.frame.rows) > MOST_PLACES:
        return False
    levels = [len(block.term.grouping.levels) for block in model.blocks]
    # On a tree the limit is approached very slowly.
    on_tree = any(each.is_term for each in model.structures)
    many = not on_tree and (min(levels) > 300 if levels else model.n > 2000)
    return not many or _variances(model) - _variances(small) > 1


def simulated_p(pair: Pair, statistic: float, limit: float) -> float:
    """Past the largest simulated statistic, the `limit` takes over once it is the smaller."""
    larger, simulated = 0, islice(_exceedances(pair, statistic), MOST_SIMULATIONS)
    for count, exceeds in enumerate(simulated if limit > OUT_OF_REACH else (), 1):
        announce(f"Simulating the null distribution ({count} of up to {MOST_SIMULATIONS})")
        larger += int(exceeds)
        if larger == ENOUGH_LARGER:
            return larger / count
    p = (larger + 1) / (MOST_SIMULATIONS + 1)
    return p if larger else min(p, limit)


def boundary_test(small: Fits, large: Fits) -> TestRow:
    gain, df = (pair := large.against(small)).gain()
    statistic = 2 * gain
    if math.isnan(statistic):
        return TestRow(df=df)
    bounded = _is_on_boundary(small.model, large.model)
    name = MIXTURE if bounded else "LR chi-square"
    if df and statistic < 1e-6:
        return TestRow(name, 0.0, df, p=1.0)
    p = plain = ChiSquare(df).p(statistic) if df else 1.0
    if df and bounded:  # Exact for one more effect (Stram and Lee 1994), and cautious for several.
        p = floored((plain + (chdtrc(df - 1, statistic) if df > 1 else 0)) / 2)
    if not df or _is_simulated(small.model, large):
        simulated = simulated_p(pair, statistic, p)
        name, p = name if simulated == p else SIMULATED, simulated
    return TestRow(name, statistic, df, p=p, p_plain=plain if df else math.nan)
