"""Calibration of the posteriors and Bayes factors of censored responses.

A coin decides whether the factor has an effect, and the truth is drawn from the default priors.
Data sets with the effect test the ranks of the truth, and all test the factor's probability.
Follow-up ends at a fixed number of events. That rule ignores the units, so any intercept and sigma
give exact calibration; and it makes the partial likelihood that of the order of the events.
"""

import numpy as np
import pandas as pd
from definition import Definition, draw_standard
from grid import Cell, UnconvergedError, grid_rows, run_cells
from model_probabilities import p_calibrated
from posterior_ranks import LEAST_ESS, MOST_RHAT, p_uniform, rank_of

import tercet as tc

ERRORS = {
    "cox": lambda rng, n: np.log(rng.exponential(size=n)),
    "weibull": lambda rng, n: np.log(rng.exponential(size=n)),
    "lognormal": lambda rng, n: rng.normal(size=n),
    "loglogistic": lambda rng, n: rng.logistic(size=n),
}
STRUCTURES = {"no groups": ((), 200), "one group": (("(1|a)",), 50)}


def _simulate(cell, rng, present):
    rows, groups = 2 * rng.integers(15, 31), STRUCTURES[cell.column][0]
    labels = {"f": rng.permutation(rows) % 4 % 3, "a": np.arange(rows) % rng.integers(5, 9)}
    table = pd.DataFrame({name: [f"{name}{k}" for k in codes] for name, codes in labels.items()})
    table["x"] = rng.normal(3, 2, rows)

    def draw(distribution, _, shape, *arguments):
        if distribution in ("flat", "reciprocal"):
            return np.full(shape, 0.1)
        return draw_standard(rng, distribution, shape, *arguments)

    definition = Definition(
        cell.family, table, ("x", "f"), groups, without=None if present else "f"
    )
    (eta, _, truth), errors = definition.parameters(draw), ERRORS[cell.family](rng, rows)
    logs = errors - eta if cell.family == "cox" else eta + truth["sigma"] * errors
    times = (
        np.argsort(np.argsort(logs)) + 1.0 if cell.family == "cox" else np.exp(logs.clip(-99, 99))
    )
    end = np.sort(times)[int(0.7 * rows)]
    table = table.assign(time=np.minimum(times, end), died=times <= end)
    formula = " + ".join(["Surv(time, died) ~ x + f", *groups])
    return {"formula": formula, "data": table, "family": cell.family}, truth


def measure(cell, rng, seed):
    """The factor's log Bayes factor, whether it was present, and if so the ranks of the truth."""
    arguments, truth = _simulate(cell, rng, present := rng.random() < 0.5)
    bayes, ranks = tc.fit(**arguments, seed=seed).bayes, {}
    for name, draws in bayes.draws.items() if present else ():
        row = bayes.coefficients.loc[name]
        if not (row["ess"] >= LEAST_ESS and row["rhat"] < MOST_RHAT):
            raise UnconvergedError(f"{name}: ESS {row['ess']:.0f}, R-hat {row['rhat']:.3f}")
        ranks[name] = rank_of(truth[name], draws, rng)
    return bayes.terms["log_bf"]["f"], present, ranks


def _p_of_both(results):
    ranks = [each[2] for each in results if each[2]]
    return min(2 * p_uniform(ranks), 2 * p_calibrated([each[:2] for each in results]), 1.0)


def rows(options):
    cells = [Cell(f, name, count) for f in ERRORS for name, (_, count) in STRUCTURES.items()]
    if outcomes := run_cells(options, measure, cells):
        yield from grid_rows(outcomes, _p_of_both)
