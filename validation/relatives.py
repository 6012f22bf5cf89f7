"""Animal models: false positives, coverage and calibration.

A small pedigree has 6 sires with 60 young, and a large one three generations of 120. The treatment
is given to whole sire families, and has no effect. Its test should reject 3-7.5%,
and intervals of the heritability should miss no more often.
"""

from functools import partial

import numpy as np
from grid import FALSE_ALARM
from model_probabilities import p_calibrated
from posterior_ranks import p_uniform, rank_of
from rates import LOWEST, counts_of, measure, p_values
from study import Row, generator

import tercet as tc

SIZES = {"60 young": (2, 60, 6), "360 animals": (3, 120, 12)}


def population(generations, size, sires, rng):
    """The pedigree, and breeding values of variance 1.

    Each generation has new founders as sires, and dams from the last, so
    that nobody is inbred.
    """
    count = generations * size
    sire, dam, values = np.zeros(count, int), np.zeros(count, int), rng.normal(size=count)
    for number in range(1, generations):
        own = np.arange(size) + number * size
        sire[own] = 1 + (number - 1) * sires + own % sires
        dam[own] = 1 + (number - 1) * size + size // 2 + own // 2 % (size // 2)
        values[own] = (values[sire[own] - 1] + values[dam[own] - 1]) / 2 + values[own] / np.sqrt(2)
    return {"id": np.arange(count) + 1, "sire": sire, "dam": dam}, values


def _fit(size, sd, effect, rng, seed, sigma=1, **options):
    pedigree, values = population(*SIZES[size], rng)
    kept = pedigree["sire"] > 0 if size == "60 young" else slice(None)
    x = pedigree["sire"] % 2
    y = effect * x + sd * values + rng.normal(0, sigma, len(x))
    data = {"id": pedigree["id"][kept], "x": x[kept], "y": y[kept]}
    return tc.fit("y ~ x + (1|id)", data, pedigree={"id": pedigree}, seed=seed, **options)


def _trial(size, heritability, rng, seed):
    fit = _fit(size, np.sqrt(heritability / (1 - heritability)), 0, rng, seed)
    found = dict(p_values(fit))
    if size != "60 young" and not heritability:
        found["(1|id)"] = fit.groups().frequentist.terms["p"].iloc[0]
    if heritability:
        _, (lower, upper) = fit.fitted_model.tests.scales()["heritability"]
        found["interval"] = 0.01 + 0.99 * (lower <= heritability <= upper)
    return found


def _row(replicates, cell):
    name = f"{cell[0]}, heritability {cell[1]:g}"
    tally = measure(name, partial(_trial, *cell), replicates, 0, rounds=2)
    passed = tally.passed and tally.rates["x"] >= LOWEST
    rates = ", ".join(f"{test} {rate:.1%}" for test, rate in tally.rates.items())
    return Row({"Design": name, "Rejected or missed": rates, **counts_of(tally)}, passed)


def _calibrated(number):
    rng = generator("relatives", number)
    has_effect, sd = rng.random() < 0.5, abs(rng.normal(0, 1))
    effect, sigma = has_effect * rng.normal(0, 0.7), rng.lognormal(0, 0.3)
    priors = {"x": "normal(0, 0.7)", "sd(1|id)": "half_normal(1)", "sigma": "lognormal(0, 0.3)"}
    bayes, ranks = _fit("60 young", sd, effect, rng, number, sigma, priors=priors).bayes, {}
    truth = {"x": effect, "heritability": sd**2 / (sigma**2 + sd**2)}
    for name, value in truth.items() if has_effect else ():
        ranks[name] = rank_of(value, bayes.draws[name], rng)
    return ranks, (bayes.terms.loc["x", "log_bf"], has_effect)


def rows(options):
    cells = [(size, share) for size in SIZES for share in (0, 0.3, 0.7) if options.match in size]
    yield from options.map(partial(_row, options.replicates), cells)
    if options.match in "calibration":
        count = options.replicates or 500
        ranks, factors = zip(*options.map(_calibrated, range(count)), strict=True)
        found = p_uniform(list(filter(None, ranks))), p_calibrated(factors)
        cells = {"Data sets": str(count), "p of the ranks": f"{found[0]:.2g}"}
        yield Row(
            cells | {"p of the Bayes factors": f"{found[1]:.2g}"}, min(found) >= FALSE_ALARM / 2
        )
