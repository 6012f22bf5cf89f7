"""False positives among curves, with 5 and 10 animals a group.

Two curves do not differ. Each term's test should give p < 0.05 in 3-7.5% of data sets. In the last
designs the model as written is wrong, and it is the verdict "effect" that is counted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from rates import HIGHEST, LOWEST, counts_of, measure
from study import Row

import tercet as tc

DOSES = np.array([0, 0.03, 0.1, 0.3, 1, 3, 10, 30])


def _layout(size, x):
    """Each of two drugs has `size` animals, and each of those every x."""
    drug, animal, x = (each.ravel() for each in np.meshgrid([0, 1], range(size), x, indexing="ij"))
    return {"drug": np.array(["a", "b"])[drug], "x": x}, drug * size + animal


def _falling(x, upper=100, ec50=1):
    return 10 + (upper - 10) / (1 + (x / ec50) ** 1.2)


def one_dose_each(size, rng):
    data, _ = _layout(size, DOSES)
    return tc.curve("y ~ x", data | {"y": rng.normal(_falling(data["x"]), 10)}, by="drug")


def constant_cv(size, rng, dispersion="~ log(mean)"):
    data, _ = _layout(size, DOSES)
    y = _falling(data["x"]) * rng.normal(1, 0.12, len(data["x"]))
    return tc.curve("y ~ x", data | {"y": y}, by="drug", dispersion=dispersion)


def two_sigmas(size, rng):
    data, _ = _layout(size, DOSES)
    y = rng.normal(_falling(data["x"]), np.where(data["drug"] == "a", 4, 12))
    return tc.curve("y ~ x", data | {"y": y}, by="drug", dispersion="~ drug + mean")


def deaths(size, rng):
    data, _ = _layout(1, 2.0 ** np.arange(-3, 4))
    dead = rng.binomial(size, 1 / (1 + data["x"] ** -1.5))
    return tc.curve(
        "cbind(dead, alive) ~ x", data | {"dead": dead, "alive": size - dead}, by="drug"
    )


def jars(size, rng, family="betabinomial"):
    data, _ = _layout(size, 2.0 ** np.arange(-2, 3))
    chance = 1 / (1 + data["x"] ** -1.5)
    dead = rng.binomial(20, rng.beta(6 * chance, 6 * (1 - chance)))
    data |= {"dead": dead, "alive": 20 - dead}
    return tc.curve("cbind(dead, alive) ~ x", data, by="drug", family=family)


def own_curves(size, rng, group="animal"):
    data, animal = _layout(size, DOSES)
    upper, ec50 = rng.normal(100, 12, 2 * size), np.exp(rng.normal(0, 0.5, 2 * size))
    y = rng.normal(_falling(data["x"], upper[animal], ec50[animal]), 5)
    return tc.curve("y ~ x", data | {"y": y, "animal": animal}, by="drug", group=group)


def paired(size, rng, group="experiment/drug", shared=None):
    data, own = _layout(size, DOSES)
    experiment, spreads = own % size, np.array([[12], [0.6]])
    upper, log_ec50 = (
        rng.normal(0, spreads, (2, size))[:, experiment]
        + rng.normal(0, spreads / 2, (2, 2 * size))[:, own]
    )
    y = rng.normal(_falling(data["x"], 100 + upper, np.exp(log_ec50)), 5)
    data |= {"y": y, "experiment": experiment}
    return tc.curve("y ~ x", data, by="drug", group=group, shared=shared)


def censored(size, rng):
    """The lower plateau is at the limit of detection, and the upper one near saturation."""
    data, _ = _layout(size, DOSES)
    y = rng.normal(_falling(data["x"]), 10)
    cells = np.select([y < 12, y > 108], ["<12", ">108"], y.astype(str))
    return tc.curve("y ~ x", data | {"y": cells}, by="drug")


def growth(size, rng):
    data, animal = _layout(size, np.arange(0, 71, 10.0))
    top = rng.normal(30, 4, 2 * size)[animal]
    data |= {"y": rng.normal(top / (1 + np.exp((30 - data["x"]) / 9)), 1.2), "animal": animal}
    return tc.curve("y ~ x", data, shape="logistic", by="drug", group="animal", random="asymptote")


def no_change(size, rng):
    x = np.repeat(DOSES, size)
    return tc.curve("y ~ x", {"x": x, "y": rng.normal(50, 10, len(x))})


@dataclass(frozen=True)
class Design:
    name: str
    make: Callable
    by_verdict: bool = False
    lowest: float = LOWEST


DESIGNS = [
    Design("log-logistic, one dose an animal", one_dose_each),
    Design("log-logistic, constant CV", constant_cv),
    Design("log-logistic, a sigma for each", two_sigmas),
    Design("log-logistic, with detection limits", censored),
    Design("LD50", deaths),
    Design("LD50, beta-binomial jars", jars),
    Design("log-logistic, a curve for each animal", own_curves),
    Design("log-logistic, both drugs in each experiment", paired),
    Design("logistic growth of each animal", growth),
    Design("one flat curve, tested for a change", no_change, lowest=0),
    Design("verdict: constant CV ignored", partial(constant_cv, dispersion=None), True, 0),
    Design("verdict: jars taken as binomial", partial(jars, family=None), True, 0),
    Design("verdict: animals left out", partial(own_curves, group=None), True, 0),
    Design(
        "verdict: one difference in all experiments",
        partial(paired, group="experiment", shared="lower,slope"),
        True,
        0,
    ),
]


def _trial(design, size, rng, seed):
    found = design.make(size, rng)
    if design.by_verdict:
        return 1.0 - 0.99 * (found.verdicts["finding"] == "effect")
    return found.frequentist.terms["p"]


def _row(replicates, design):
    count = replicates or (200 if design.by_verdict else None)
    tallies = {
        size: measure(
            f"{design.name} {size}", partial(_trial, design, size), count, design.lowest, HIGHEST
        )
        for size in (5, 10)
    }
    cells = {"Design": design.name}
    for size, tally in tallies.items():
        cells[f"{size} a group"] = ", ".join(f"{n} {rate:.1%}" for n, rate in tally.rates.items())
    return Row(cells | counts_of(*tallies.values()), all(t.passed for t in tallies.values()))


def rows(options):
    return options.each(partial(_row, options.replicates), DESIGNS)
