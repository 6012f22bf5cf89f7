"""Time Bambi with the nutpie sampler. Bambi leaves out the correlation in (x | g)."""

import os

import arviz as az
import bambi as bmb
import nutpie
from timing import CBIND, CHAINS, DRAWS, FAMILY, FORMULA, emit, read_table, repeat

frame, formula = read_table(), FORMULA
family = {"binomial": "bernoulli", "negbin": "negativebinomial"}.get(FAMILY, FAMILY)
if CBIND:
    frame["trials"] = frame[CBIND[1]] + frame[CBIND[2]]
    formula, family = formula.replace(CBIND[0], f"p({CBIND[1]}, trials)"), "binomial"


def announced(*arguments, sample=nutpie.sample, **options):
    """Mark the end of compilation, so that a capped run still bounds the bare sampling rate."""
    emit("sampling")
    return sample(*arguments, **options)


def fit(seed):
    return bmb.Model(formula, frame, family=family).fit(
        draws=DRAWS,
        tune=DRAWS,
        chains=CHAINS,
        cores=min(CHAINS, os.cpu_count()),
        inference_method="nutpie",
        random_seed=seed,
        progressbar=False,
    )


def describe(result):
    names = [name for name in result.posterior.data_vars if "|" not in name or "_sigma" in name]
    return {
        "ess": min(float(v.min()) for v in az.ess(result, var_names=names).data_vars.values()),
        "rhat": max(float(v.max()) for v in az.rhat(result, var_names=names).data_vars.values()),
        "divergences": int(result.sample_stats["diverging"].sum()),
        "sampling_seconds": result.posterior.attrs["sampling_time"],
    }


if __name__ == "__main__":
    nutpie.sample = announced
    repeat(fit, describe, draws=CHAINS * DRAWS)
