"""Ornstein-Uhlenbeck with groups, repeated species and counts, against dense matrices."""

import numpy as np
import pytest
from scipy import optimize, stats
from trees import random_newick, shared_paths
from weighing import poisson_laplace

import tercet as tc

pytestmark = pytest.mark.slow

TIPS = 30
TREE = tc.read_tree(random_newick(TIPS, np.random.default_rng(0)))
SHARED = shared_paths(TREE)
DEPTHS = SHARED.diagonal()


def pulled(alpha):
    """From a fixed root (Hansen 1997), with a mean variance of 1."""
    apart = DEPTHS[:, None] + DEPTHS - 2 * SHARED
    covariance = np.exp(-alpha * apart) * -np.expm1(-2 * alpha * SHARED)
    return covariance / covariance.diagonal().mean()


def simulated(each, alpha=0.3):
    rng, tip = np.random.default_rng(3), np.arange(TIPS * each) % TIPS
    x, g = rng.normal(size=len(tip)), rng.permutation(len(tip)) % 6
    eta = 0.4 * x + (np.linalg.cholesky(pulled(alpha)) @ rng.normal(size=TIPS))[tip]
    y = eta + rng.normal(size=6)[g] + (each > 1) * rng.normal(0, 0.5, len(tip))
    data = {"y": y, "x": x, "g": g, "s": np.array(TREE.names)[tip]}
    return data | {"count": rng.poisson(np.exp(2 + eta))}, tip


def is_the_maximum(likelihood, dense, names):
    at = likelihood.coefficients.loc[["Intercept", "x", *names], "estimate"].to_numpy()
    assert at[2:].min() > 0.01 and at[2:].max() < 10
    assert likelihood.loglik == pytest.approx(dense(*at), abs=1e-5)
    best = optimize.minimize(lambda p: -dense(*p[:2], *np.exp(p[2:])), np.zeros(len(at)) - 0.3)
    assert likelihood.loglik == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("each", [1, 2], ids=["one row", "two rows"])
def test_a_gaussian_response_with_groups(each):
    data, tip = simulated(each)

    def dense(intercept, slope, alpha, of_groups, of_tree, noise=0.0):
        covariance = of_tree**2 * pulled(alpha)[np.ix_(tip, tip)] + noise**2 * np.eye(len(tip))
        covariance += of_groups**2 * np.equal.outer(data["g"], data["g"])
        return stats.multivariate_normal.logpdf(
            data["y"], intercept + slope * data["x"], covariance
        )

    fit = tc.fit("y ~ x + (1|g)", data, tree=TREE, species="s", evolution="ou")
    names = ["alpha", "sd(1|g)", *["sd(phylogeny)"] * (each > 1), "sigma"]
    is_the_maximum(fit.likelihood, dense, names)


def test_counts_have_the_dense_laplace_approximation():
    data, _ = simulated(1, alpha=0.1)
    y = data["count"]

    def dense(intercept, slope, alpha, sd):
        return poisson_laplace(y, intercept + slope * data["x"], sd**2 * pulled(alpha))

    options = {"tree": TREE, "species": "s", "evolution": "ou", "quadrature": 1}
    fit = tc.fit("count ~ x", data, family="poisson", **options)
    is_the_maximum(fit.likelihood, dense, ["alpha", "sd(phylogeny)"])
