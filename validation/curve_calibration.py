"""Calibration of the posteriors and Bayes factors of curves.

A coin decides whether two drugs share their EC50, and all else is drawn from stated priors. Ranks
of the truth among the draws must then be uniform, and of the data sets in which a difference gets
probability q, a share q must have one. The default priors take their scales from the data, so they
cannot be drawn from; the last table has the coverage of their intervals on simulated plates.
"""

from dataclasses import dataclass

import numpy as np
from curve_plates import CASES, plate
from grid import FALSE_ALARM
from model_probabilities import p_calibrated
from posterior_ranks import p_uniform, rank_of
from study import Row, generator

import tercet as tc

DOSES = np.array([0, 0.1, 0.3, 1, 3, 10])
DRAWN = {  # The text of each prior, and a draw from it.
    "lower": ("normal(0, 10)", lambda rng: rng.normal(0, 10)),
    "upper": ("normal(100, 10)", lambda rng: rng.normal(100, 10)),
    "ec50": ("lognormal(0, 1)", lambda rng: rng.lognormal(0, 1)),
    "slope": ("lognormal(0.2, 0.3)", lambda rng: rng.lognormal(0.2, 0.3)),
    "sigma": ("lognormal(2.3, 0.3)", lambda rng: rng.lognormal(2.3, 0.3)),
    "shape": ("lognormal(2.5, 0.5)", lambda rng: rng.lognormal(2.5, 0.5)),
    "sd(log ec50|animal)": ("half_normal(0.5)", lambda rng: abs(rng.normal(0, 0.5))),
    "sd(log ec50|run)": ("half_normal(0.5)", lambda rng: abs(rng.normal(0, 0.5))),
    "sd(log ec50|run:drug)": ("half_normal(0.3)", lambda rng: abs(rng.normal(0, 0.3))),
}
DIFFERENCE = "student_t(3, 0, 0.7)"


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    parameters: tuple[str, ...]
    replicates: int
    limit: float = -np.inf


_NORMAL = ("lower", "upper", "ec50", "slope", "sigma")
MODELS = [
    Case("normal", "gaussian", _NORMAL, 300),
    Case("binomial", "binomial", ("ec50", "slope"), 300),
    Case("beta-binomial", "betabinomial", ("ec50", "slope", "shape"), 150),
    Case("normal, with animals", "gaussian", (*_NORMAL, "sd(log ec50|animal)"), 150),
    Case(
        "normal, paired", "gaussian", (*_NORMAL, "sd(log ec50|run)", "sd(log ec50|run:drug)"), 150
    ),
    Case("normal, with a detection limit", "gaussian", _NORMAL, 300, 15),
]


def simulated(case, truth, rng):
    """The formula, data and options. Each drug has three animals, and each of those every dose."""
    drug, animal, x = (each.ravel() for each in np.meshgrid([0, 1], range(3), DOSES, indexing="ij"))
    ec50 = np.array([truth["ec50[a]"], truth["ec50[b]"]])[drug]
    data, options = {"drug": np.array(["a", "b"])[drug], "x": x}, {}
    if sd := truth.get("sd(log ec50|animal)"):
        data["animal"], options = 3 * drug + animal, {"group": "animal", "random": "ec50"}
        ec50 = ec50 * rng.lognormal(0, sd, 6)[data["animal"]]
    if sd := truth.get("sd(log ec50|run)"):
        data["run"], options = animal, {"group": "run/drug", "random": "ec50"}
        own = rng.lognormal(0, truth["sd(log ec50|run:drug)"], (2, 3))
        ec50 = ec50 * (rng.lognormal(0, sd, 3) * own)[drug, animal]
    share = 1 / (1 + (x / ec50) ** truth["slope"])
    if case.family == "gaussian":
        mean = truth["lower"] + (truth["upper"] - truth["lower"]) * share
        y = rng.normal(mean, truth["sigma"])
        return (
            "y ~ x",
            data | {"y": np.where(y < case.limit, f"<{case.limit}", y.astype(str))},
            options,
        )
    if shape := truth.get("shape"):
        share[x > 0] = rng.beta(shape * share[x > 0], shape * (1 - share[x > 0]))
    alive = rng.binomial(6, share)
    return "cbind(alive, dead) ~ x", data | {"alive": alive, "dead": 6 - alive}, options


def measure(case, number):
    rng = generator(case.name, number)
    truth = {name: DRAWN[name][1](rng) for name in case.parameters}
    differs, middle = rng.random() < 0.5, truth.pop("ec50")
    half = np.exp(differs * 0.7 * rng.standard_t(3) / 2)
    truth |= {"ec50[a]": middle / half, "ec50[b]": middle * half}
    formula, data, options = simulated(case, truth, rng)
    priors = {name: DRAWN[name][0] for name in case.parameters} | {"difference(ec50)": DIFFERENCE}
    shared = [name for name in ("lower", "upper", "slope") if name in truth]
    options |= {"by": "drug", "shared": shared, "family": case.family, "priors": priors}
    bayes, ranks = tc.curve(formula, data, seed=number, **options).bayes, {}
    for name, value in truth.items() if differs else ():
        ranks[name] = rank_of(value, bayes.draws[name], rng)
    return ranks, (bayes.terms.loc["ec50", "log_bf"], differs)


def covers(number):
    data, truth = plate(CASES[0], generator(CASES[0].name, number))
    row = tc.curve("y ~ dose", data).bayes.coefficients.loc["ec50"]
    return row["lower"] <= truth <= row["upper"]


def rows(options):
    for case in (case for case in MODELS if options.match in case.name):
        count = options.replicates or case.replicates
        ranks, factors = zip(*options.map(measure, [case] * count, range(count)), strict=True)
        found = p_uniform(list(filter(None, ranks))), p_calibrated(factors)
        cells = {"Model": case.name, "Data sets": str(count)}
        cells |= {"p of the ranks": f"{found[0]:.2g}", "p of the Bayes factors": f"{found[1]:.2g}"}
        yield Row(cells, min(found) >= FALSE_ALARM / (2 * len(MODELS)))
    if options.match in "default priors":
        held = np.mean(list(options.map(covers, range(count := options.replicates or 1000))))
        cells = {"Priors": "default", "Plates": str(count), "Coverage of the EC50": f"{held:.1%}"}
        yield Row(cells, 0.93 <= held <= 0.97)
