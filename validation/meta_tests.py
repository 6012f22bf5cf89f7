"""False positives in meta-analyses.

Sampling variances span a factor of 25 about 0.05. Tests of a true null should reject 3-7.5%. In the
last design the model as written leaves out the papers, and the verdict "effect" is counted.
"""

from functools import partial

import numpy as np
from rates import LOWEST, counts_of, measure
from study import Row

import tercet as tc

# The formula, the papers, the rows of each, and the SDs between papers and between rows.
DESIGNS = {
    "5 studies, alike": ("yi ~ 1", 5, 1, 0, 0),
    "5 studies, tau 0.3": ("yi ~ 1", 5, 1, 0, 0.3),
    "10 studies, tau 0.15": ("yi ~ 1", 10, 1, 0, 0.15),
    "8 studies, a moderator": ("yi ~ dose", 8, 1, 0, 0.3),
    "5 papers of 4 rows": ("yi ~ 1 + (1|paper)", 5, 4, 0.3, 0.15),
    "12 papers of 3 rows, a moderator": ("yi ~ dose + (1|paper)", 12, 3, 0.2, 0.2),
    "verdict: 8 papers left out": ("yi ~ 1", 8, 4, 0.3, 0.15),
}


def _trial(name, rng, seed):
    formula, papers, each, between, tau = DESIGNS[name]
    paper = np.repeat(range(papers), each)
    vi = 0.05 * 5 ** rng.uniform(-1, 1, len(paper))
    yi = rng.normal(rng.normal(0, between, papers)[paper], np.sqrt(vi + tau**2))
    data = {"paper": paper, "dose": rng.normal(size=papers)[paper], "yi": yi, "vi": vi}
    found = tc.meta(formula, data, seed=seed)
    [term] = found.fitted_model.model.terms
    if name.startswith("verdict"):
        return {term.name: 1.0 - 0.99 * (found.trial.finding(term.name) == "effect")}
    with found.workspace.working():
        tests = {term.name: found.fitted_model.tests.term(term).p}
    return tests | ({} if tau else {"heterogeneity": found.q["p"]})


def _row(replicates, name):
    by_verdict = name.startswith("verdict")
    count = replicates or (200 if by_verdict else None)
    tally = measure(name, partial(_trial, name), count, 0 if by_verdict else LOWEST, rounds=3)
    rates = ", ".join(f"{test} {rate:.1%}" for test, rate in tally.rates.items())
    return Row({"Design": name, "Rejected": rates, **counts_of(tally)}, tally.passed)


def rows(options):
    return options.map(
        partial(_row, options.replicates), [n for n in DESIGNS if options.match in n]
    )
