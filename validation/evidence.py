"""Evidence, Bayes factors and group effects against brute force."""

import math
from functools import partial

import pandas as pd
from agreement import SEEDS, compare
from cases import TINY

PROMISED_ESS = 1000


def measure(fit, _):
    bayes, groups = fit.bayes, fit.groups()
    found = {"log_evidence": {"value": bayes.log_evidence, "error": bayes.log_evidence_error}}
    for name, row in pd.concat([bayes.terms, groups.bayes.terms]).iterrows():
        found[f"log_bf {name}"] = {"value": row["log_bf"], "error": row["log_bf_error"]}
    for name, row in groups.effects.iterrows():
        found[name] = {"value": row["mean"], "error": row["sd"] / math.sqrt(PROMISED_ESS)}
    return found


def rows(options):
    return options.each(partial(compare, measure, options.replicates or SEEDS), TINY)
