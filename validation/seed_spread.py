"""Spread of Bayes factors over seeds.

The SD of `log_bf` over seeds, divided by the mean `log_bf_error`, should be near 1.
"""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from cases import DATA, SAMPLED, Case
from responses import draw_response
from scipy.stats import chi2
from study import Row, generator

import tercet as tc

SEEDS = 20
TAIL = 0.001  # An honest error puts the ratio beyond each limit this often.
MOST_ERROR, MOST_RELATIVE_ERROR = 0.05, 0.01


class WideGroups(Case):
    def table(self):
        rng, g = generator(self.name), np.repeat(np.arange(300), 7)
        x, treatment = rng.normal(size=len(g)), g % 2
        eta = 0.3 * x + treatment + rng.normal(0, 4, 300)[g]
        y = draw_response(self.family, eta, rng)
        return {"y": y, "x": x, "g": g, "treatment": np.array(["a", "b"])[treatment]}


def cases():
    def real(name, family, response, terms, groups=""):
        parts = tuple(terms.split()), tuple(groups.split())
        return Case(name, family, *parts, response, DATA / f"{name}.csv")

    ticks = "(1|BROOD) (1|INDEX) (1|LOCATION)"
    crossed = SAMPLED[0]
    return [
        real(
            "cbpp", "binomial", "cbind(incidence, size - incidence)", "factor(period)", "(1|herd)"
        ),
        real("birthwt", "binomial", "low", "lwt factor(race) smoke"),
        crossed,
        replace(crossed, name="binary_slopes", terms=("x",), groups=("(x|a)",), file=crossed.path),
        WideGroups("binary_300_groups", "binomial", ("x", "treatment"), ("(1|g)",)),
        real("grouseticks", "poisson", "TICKS", "factor(YEAR) scale(HEIGHT)", ticks),
    ]


def _rows(seeds, case):
    table = case.table()
    fits = (tc.fit(case.formula, table, family=case.family, seed=seed) for seed in range(seeds))
    lowest, highest = np.sqrt(chi2.ppf([TAIL, 1 - TAIL], seeds - 1) / (seeds - 1))
    found = []
    for term, runs in pd.concat(fit.bayes.terms for fit in fits).groupby(level=0, sort=False):
        values, errors = runs["log_bf"], runs["log_bf_error"]
        ratio = values.std() / errors.mean()
        precise = (errors <= np.maximum(MOST_ERROR, MOST_RELATIVE_ERROR * values.abs())).all()
        cells = {"Case": case.name, "Term": term, "Mean log_bf": f"{values.mean():.3f}"}
        cells |= {"SD": f"{values.std():.4f}", "Mean error": f"{errors.mean():.4f}"}
        found.append(Row(cells | {"Ratio": f"{ratio:.2f}"}, precise and lowest <= ratio <= highest))
    return found


def rows(options):
    return chain.from_iterable(options.each(partial(_rows, options.replicates or SEEDS), cases()))
