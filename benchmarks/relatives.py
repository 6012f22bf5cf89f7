"""Time an animal model beside MCMCglmm, and all three answers as a pedigree grows tenfold.

    python benchmarks/relatives.py [--rscript PATH]

Both tools start from tables in memory, and invert the pedigree in the time shown.
"""

import argparse
import math
import resource
import warnings

import numpy as np
import pandas as pd
from curves import EXAMPLES, heading, least_time, printed

import tercet as tc

IN_R = """suppressMessages(library(MCMCglmm)); d <- read.csv("{data}"); p <- read.csv("{pedigree}")
vague <- list(V = 1, nu = 0.002); set.seed(1)
seconds <- system.time(fit <- MCMCglmm(milk ~ log(dim), ~ herd + animal, data = d, pedigree = p,
    prior = list(R = vague, G = list(vague, vague)), nitt = 23000, thin = 1, verbose = FALSE))[[3]]
cat(seconds, min(effectiveSize(cbind(fit$Sol, sqrt(fit$VCV)))))"""


def cows(rscript):
    heading("Tool", "Seconds a call", "Least ESS", "ESS a second")
    files = {"data": EXAMPLES / "cows.csv", "pedigree": EXAMPLES / "cows_pedigree.csv"}
    data, pedigree = map(pd.read_csv, files.values())
    formula = "milk ~ log(dim) + (1|herd) + (1|animal)"
    seconds, table = least_time(
        lambda: tc.fit(formula, data, pedigree={"animal": pedigree}).bayes.coefficients, 4
    )
    script = IN_R.format(**{name: path.as_posix() for name, path in files.items()})
    theirs = list(map(float, printed(rscript, "-e", script).split())) or [math.nan] * 2
    for name, (time, ess) in {"tercet": (seconds, table["ess"].min()), "MCMCglmm": theirs}.items():
        print(f"| {name} | {time:.3g} | {ess:,.0f} | {ess / time:,.1f} |")


def herd(count, sires):
    """Ten generations, each from so many sires and from dams of the last, all mated at random."""
    rng, size = np.random.default_rng(1), count // 10
    sire, dam, values = np.zeros(count, int), np.zeros(count, int), rng.normal(size=count)
    for first in range(size, count, size):
        own = slice(first, first + size)
        sire[own] = first - size + 1 + rng.integers(sires, size=size)
        dam[own] = first - rng.integers(size // 2, size=size)
        values[own] = (values[sire[own] - 1] + values[dam[own] - 1]) / 2 + values[own] / 2**0.5
    x, noise = rng.normal(size=(2, count))
    columns = {"id": np.arange(count) + 1, "sire": sire, "dam": dam, "x": x}
    return pd.DataFrame(columns | {"y": 0.1 * x + 0.6 * values + 0.8 * noise})


def growth():
    heading("Animals", "Sires a generation", "All three answers", "Peak memory so far")
    for count, sires in (5_000, 10), (5_000, 50), (50_000, 50), (50_000, 100):
        table = herd(count, sires)
        seconds, _ = least_time(
            lambda t=table: tc.fit("y ~ x + (1|id)", t, pedigree={"id": t}).full(), 2
        )
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"| {count:,} | {sires} | {seconds:.2f} s | {memory:,.0f} MB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="an Rscript with MCMCglmm")
    warnings.simplefilter("ignore", tc.TercetWarning)
    cows(parser.parse_args().rscript)
    growth()
