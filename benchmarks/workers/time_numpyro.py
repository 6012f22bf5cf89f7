"""Time NumPyro, which has no formulas or default priors: these follow rstanarm's in scale.

Predictors are centred, group effects are non-centred, and arithmetic is in float64.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro import sample
from numpyro.infer import MCMC, NUTS
from timing import CBIND, CHAINS, DRAWS, FAMILY, FORMULA, read_table, repeat

numpyro.set_host_device_count(CHAINS)
numpyro.enable_x64()

frame = read_table()
response, right = FORMULA.split(" ~ ")
fixed = [term for term in right.split(" + ") if "|" not in term]
x = pd.get_dummies(frame[fixed], drop_first=True).to_numpy(float)
y = frame[CBIND[1] if CBIND else response].to_numpy()
centre, scale = (y.mean(), y.std()) if FAMILY == "gaussian" else (0.0, 1.0)
groups = [
    (slope, name, pd.factorize(frame[name])[0])
    for slope, name in re.findall(r"\((\w+) \| (\w+)\)", right)
]


def group_effect(slope, name, codes):
    width = 1 if slope == "1" else 2
    sd = sample(f"sd_{name}", dist.Exponential(1 / scale).expand([width]))
    z = sample(f"z_{name}", dist.Normal().expand([width, codes.max() + 1]))
    if width == 1:
        return sd * z[0, codes]
    u = (sd[:, None] * sample(f"chol_{name}", dist.LKJCholesky(2, 1.0))) @ z
    return u[0, codes] + u[1, codes] * frame[slope].to_numpy()


def likelihood(eta):
    if FAMILY == "gaussian":
        return dist.Normal(eta, sample("sigma", dist.Exponential(1 / scale)))
    if FAMILY == "negbin":
        return dist.NegativeBinomial2(jnp.exp(eta), sample("shape", dist.Exponential(1.0)))
    if FAMILY == "poisson":
        return dist.Poisson(jnp.exp(eta))
    if CBIND:
        return dist.Binomial(jnp.array(y + frame[CBIND[2]].to_numpy()), logits=eta)
    return dist.Bernoulli(logits=eta)


def model():
    intercept = sample("intercept", dist.Normal(centre, 2.5 * scale))
    slopes = sample("slopes", dist.Normal(0, 2.5 * scale / x.std(0)))
    eta = intercept + (x - x.mean(0)) @ slopes + sum(group_effect(*group) for group in groups)
    sample("y", likelihood(eta), obs=jnp.array(y))


def fit(seed):
    mcmc = MCMC(
        NUTS(model), num_warmup=DRAWS, num_samples=DRAWS, num_chains=CHAINS, progress_bar=False
    )
    mcmc.run(jax.random.key(seed))
    return jax.block_until_ready(mcmc.get_samples(group_by_chain=True))


def describe(draws):
    from arviz_stats.base import array_stats  # Imported off the clock.

    kept = [np.asarray(v) for name, v in draws.items() if not name.startswith(("z_", "chol_"))]
    return {
        "ess": min(float(np.min(array_stats.ess(v, chain_axis=0, draw_axis=1))) for v in kept),
        "rhat": max(float(np.max(array_stats.rhat(v, chain_axis=0, draw_axis=1))) for v in kept),
    }


if __name__ == "__main__":
    repeat(fit, describe, draws=CHAINS * DRAWS)
