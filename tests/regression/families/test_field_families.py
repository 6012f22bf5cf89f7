"""Zeros, bounds and categories, against densities and integrals written out here."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.special import expit
from weighing import near_quantiles, near_ratio, uniform_share, weigh

import tercet as tc
from tercet.regression.likelihood.integration import NODES_AGREE

ROWS = 36
X = stats.zscore(np.random.default_rng(0).normal(size=ROWS))
SLOPE, LOGISTIC = 2**0.5 / 4, math.pi / math.sqrt(3)


def line(intercept, slope):
    return intercept[:, None] + slope[:, None] * X


def shape_prior(log_shape):
    """1/√shape is exponential."""
    return -np.exp(-log_shape / 2) - log_shape / 2 - math.log(2)


def both_models(log_likelihood, log_prior, slope_prior, start):
    """With the first parameter, which is the slope, and without it."""

    def with_slope(p):
        return log_likelihood(*p) + log_prior(*p[1:]) + slope_prior(*p)

    def without(p):
        return log_likelihood(0 * p[0], *p) + log_prior(*p)

    return weigh(with_slope, [0, *start], 2**13), weigh(without, start, 2**13)


def same_maximum(fit, log_likelihood, start):
    best = optimize.minimize(lambda p: -log_likelihood(*p[:, None])[0], start, jac="3-point")
    assert fit.likelihood.loglik == pytest.approx(-best.fun, abs=1e-5)
    assert fit.likelihood.coefficients.loc["x", "estimate"] == pytest.approx(best.x[0], abs=1e-3)


def count_slope(slope, *_):
    return stats.t.logpdf(slope, 3, scale=SLOPE)


@pytest.mark.slow
def test_tweedie():
    rng = np.random.default_rng(1)
    pieces = rng.poisson(np.exp(0.3 + 0.3 * X))
    y = 7 * rng.gamma(1.5 * pieces, np.exp(0.2 * X))
    counts = np.arange(1, 26)[:, None, None]

    def log_likelihood(slope, intercept, log_shape, odds):
        mean, power = np.exp(line(intercept, slope)), 1.01 + 0.98 * expit(odds)[:, None]
        phi = y.mean() ** (2 - power) / np.exp(log_shape)[:, None]
        number, each = mean ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
        seen, scale = y[y > 0], (mean / number / each)[:, y > 0]
        logs = counts * (np.log(number[:, y > 0]) + each * np.log(seen / scale))
        logs -= special.gammaln(counts + 1) + special.gammaln(counts * each)
        sums = special.logsumexp(logs, axis=0) - seen / scale - np.log(seen)
        return sums.sum(axis=1) - number.sum(axis=1)

    def log_prior(_, log_shape, odds):
        return shape_prior(log_shape) + uniform_share(odds)

    fit = tc.fit("y ~ x", {"y": y, "x": X}, family="tweedie")
    full, null = both_models(log_likelihood, log_prior, count_slope, [2.5, 0, 0])
    same_maximum(fit, log_likelihood, full.points @ full.weights)
    near_ratio(fit.bayes.terms.loc["x"], full, null)
    slope, intercept, log_shape, odds = full.points
    own = {"shape": np.exp(log_shape), "power": 1.01 + 0.98 * expit(odds)}
    near_quantiles(fit.bayes.coefficients, full, {"x": slope, "Intercept": intercept} | own)


@pytest.mark.slow
def test_ordered_beta():
    rng, eta = np.random.default_rng(2), 0.2 + 0.5 * X
    latent, between = eta + rng.logistic(size=ROWS), rng.beta(6 * expit(eta), 6 * expit(-eta))
    y = np.where(latent < -1.2, 0, np.where(latent > 1.5, 1, between))
    inside = (y > 0) & (y < 1)

    def log_likelihood(slope, intercept, log_shape, low, log_gap):
        eta, shape = line(intercept, slope), np.exp(log_shape)[:, None]
        zero, one = expit(low[:, None] - eta), expit(eta - (low + np.exp(log_gap))[:, None])
        mean = expit(eta[:, inside])
        ends = np.log(np.where(y == 0, zero, np.where(y == 1, one, 1 - zero - one)))
        return ends.sum(1) + stats.beta.logpdf(y[inside], mean * shape, (1 - mean) * shape).sum(1)

    def log_prior(intercept, log_shape, low, log_gap):
        places = stats.t.logpdf([intercept, low, low + np.exp(log_gap)], 3, scale=2.5).sum(axis=0)
        return places + log_gap + shape_prior(log_shape)

    def slope_prior(slope, _, log_shape, *__):
        s = np.sqrt(2 * special.polygamma(1, np.exp(log_shape) / 2))
        return stats.cauchy.logpdf(slope, scale=SLOPE * s)

    fit = tc.fit("y ~ x", {"y": y, "x": X}, family="ordbeta")
    full, null = both_models(log_likelihood, log_prior, slope_prior, [0, 1.5, -1, 1])
    same_maximum(fit, log_likelihood, full.points @ full.weights)
    near_ratio(fit.bayes.terms.loc["x"], full, null)
    slope, intercept, log_shape, low, log_gap = full.points
    own = {"shape": np.exp(log_shape), "threshold[0]": low, "threshold[1]": low + np.exp(log_gap)}
    near_quantiles(fit.bayes.coefficients, full, {"x": slope, "Intercept": intercept} | own)


def truncated(y, mean, shape=None):
    if shape is None:
        return stats.poisson.logpmf(y, mean) - np.log(-np.expm1(-mean))
    log_zero = -shape * np.log1p(mean / shape)
    return stats.nbinom.logpmf(y, shape, shape / (shape + mean)) - np.log(-np.expm1(log_zero))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["truncated_negbin", "truncated_negbin1"])
def test_truncated_counts(family):
    law = stats.nbinom(3, 3 / (3 + np.exp(1.6 + 0.3 * X)))
    y = law.ppf(np.random.default_rng(3).uniform(law.pmf(0), 1))

    def log_likelihood(slope, intercept, log_shape):
        mean = np.exp(line(intercept, slope))
        shape = np.exp(log_shape)[:, None] * (mean if family == "truncated_negbin1" else 1)
        return truncated(y, mean, shape).sum(axis=1)

    fit = tc.fit("y ~ x", {"y": y, "x": X}, family=family)
    full, null = both_models(log_likelihood, lambda _, s: shape_prior(s), count_slope, [1.5, 0.5])
    same_maximum(fit, log_likelihood, full.points @ full.weights)
    near_ratio(fit.bayes.terms.loc["x"], full, null)
    slope, intercept, log_shape = full.points
    values = {"x": slope, "Intercept": intercept, "shape": np.exp(log_shape)}
    near_quantiles(fit.bayes.coefficients, full, values)


@pytest.mark.slow
def test_a_hurdle_is_two_models_whose_evidence_multiplies():
    rng = np.random.default_rng(4)
    y = (1 + rng.poisson(np.exp(0.5 + 0.4 * X))) * (rng.logistic(size=ROWS) > -0.6 - 0.8 * X)

    def of_counts(slope, intercept):
        return truncated(y[y > 0], np.exp(line(intercept, slope))[:, y > 0]).sum(axis=1)

    def of_zeros(slope, intercept):
        return special.log_expit(np.where(y, -1, 1) * line(intercept, slope)).sum(axis=1)

    counts = both_models(of_counts, np.zeros_like, count_slope, [1])
    zeros = both_models(
        of_zeros,
        partial(stats.t.logpdf, df=3, scale=2.5),
        lambda slope, _: stats.t.logpdf(slope, 3, scale=SLOPE * LOGISTIC),
        [0],
    )
    bayes = tc.fit("y ~ x", {"y": y, "x": X}, family="poisson", hurdle="~ x").bayes
    for prefix, (full, null) in {"": counts, "hurdle:": zeros}.items():
        near_ratio(bayes.terms.loc[f"{prefix}x"], full, null)
        names = f"{prefix}x", f"{prefix}Intercept"
        near_quantiles(bayes.coefficients, full, dict(zip(names, full.points, strict=True)))
    joint = [
        a._replace(log_evidence=a.log_evidence + b.log_evidence, error=math.hypot(a.error, b.error))
        for a, b in zip(counts, zeros, strict=True)
    ]
    near_ratio(bayes.terms.loc["joint:x"], *joint)


def categories(eta, rng):
    return np.argmax(eta + rng.gumbel(size=eta.shape), axis=0)


@pytest.mark.slow
def test_multinomial():
    y = categories(np.array([0 * X, 0.3 + X, -0.4 * X]), np.random.default_rng(5))
    # Every pair of categories, the last two included, has the same prior for its log odds.
    pairs = np.array([[1, 0.5], [0.5, 1]])

    def log_density(p):
        slopes = p[2:] if len(p) > 2 else 0 * p
        eta = np.array([line(0 * p[0], 0 * p[0]), *map(line, p[:2], slopes)])
        value = special.log_softmax(eta, axis=0)[y, :, np.arange(ROWS)].sum(axis=0)
        value += stats.multivariate_t.logpdf(p[:2].T, shape=2.5**2 * pairs, df=3)
        if len(p) > 2:
            value += stats.multivariate_t.logpdf(
                p[2:].T, shape=(SLOPE * LOGISTIC) ** 2 * pairs, df=3
            )
        return value

    fit = tc.fit("y ~ x", {"y": np.array(list("abc"))[y], "x": X}, family="multinomial")
    full, null = weigh(log_density, np.zeros(4)), weigh(log_density, np.zeros(2))
    near_ratio(fit.bayes.terms.loc["x"], full, null)
    names = "b:Intercept", "c:Intercept", "b:x", "c:x"
    near_quantiles(fit.bayes.coefficients, full, dict(zip(names, full.points, strict=True)))


GROUPS, EACH = 12, 10
G, Z = np.arange(GROUPS * EACH) // EACH, np.random.default_rng(6).normal(size=GROUPS * EACH)


def over_two_effects(log_rows):
    """Of all the groups. `log_rows` takes two independent standard normal effects."""
    nodes = np.linspace(-6, 6, 49)
    u, v = (each.reshape(-1, 1) for each in np.meshgrid(nodes, nodes))
    logs = log_rows(u, v).reshape(-1, GROUPS, EACH).sum(axis=2) - (u**2 + v**2) / 2
    return special.logsumexp(logs, axis=0, b=0.25**2 / (2 * math.pi)).sum()


def is_the_maximum(likelihood, integral):
    """Of the true integral. The estimates may be Laplace's, which is allowed to miss by 0.03."""
    at = likelihood.coefficients["estimate"]
    here = integral(at)
    assert likelihood.loglik == pytest.approx(here, abs=0.01)
    up, down = np.array([[integral(at + h), integral(at - h)] for h in 0.01 * np.eye(len(at))]).T
    gains = (up - down) ** 2 / (8 * (2 * here - up - down))  # Of a Newton step in each parameter.
    assert gains.min() >= 0 and gains.sum() < 0.03


def grouped_categories():
    rng = np.random.default_rng(7)
    eta = rng.normal(0, 0.9, (3, GROUPS))[:, G] + np.outer([0, 0.8, -0.3], Z)
    return pd.DataFrame({"y": np.array(list("abc"))[categories(eta, rng)], "x": Z, "g": G})


@pytest.mark.slow
def test_multinomial_groups_are_integrated_out():
    data = grouped_categories()

    def integral(at):
        def log_rows(u, v):
            effects = {"b": u, "c": (u + math.sqrt(3) * v) / 2}
            b, c = (
                at[f"{k}:Intercept"] + at[f"{k}:x"] * Z + at["sd(1|g)"] * effects[k] for k in "bc"
            )
            own = b * (data["y"] == "b").to_numpy() + c * (data["y"] == "c").to_numpy()
            return own - np.log1p(np.exp(b) + np.exp(c))

        return over_two_effects(log_rows)

    likelihood = tc.fit("y ~ x + (1|g)", data, family="multinomial").likelihood
    assert likelihood.coefficients.loc["sd(1|g)", "estimate"] > 0.5
    is_the_maximum(likelihood, integral)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["zi", "hurdle"])
def test_groups_in_both_parts_are_integrated_out(option):
    rng = np.random.default_rng(9)
    y = rng.poisson(np.exp(1 + 0.3 * Z + rng.normal(0, 0.5, GROUPS)[G]))
    y *= rng.logistic(size=len(G)) > -0.7 + rng.normal(0, 1.3, GROUPS)[G]

    def integral(at):
        def log_rows(u, v):
            eta = at["Intercept"] + at["x"] * Z + at["sd(1|g)"] * u
            extra = expit(at[f"{option}:Intercept"] + at[f"{option}:sd(1|g)"] * v)
            counted = np.exp(y * eta - np.exp(eta) - special.gammaln(y + 1))
            if option == "hurdle":
                counted *= (y > 0) / -np.expm1(-np.exp(eta))
            return np.log(extra * (y == 0) + (1 - extra) * counted + 1e-300)

        return over_two_effects(log_rows)

    data = {"y": y, "x": Z, "g": G}
    likelihood = tc.fit("y ~ x + (1|g)", data, family="poisson", **{option: "~ (1|g)"}).likelihood
    assert likelihood.coefficients.loc[["sd(1|g)", f"{option}:sd(1|g)"], "estimate"].min() > 0.2
    is_the_maximum(likelihood, integral)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "options", "tolerance"),
    [("x", {}, 1e-6), ("x + (1|g)", {"quadrature": 1}, 1e-6), ("x + (1|g)", {}, NODES_AGREE)],
)
@settings(derandomize=True, max_examples=3, deadline=None, database=None, phases=[Phase.generate])
@given(names=st.permutations(["z", "Ä", "m 1"]), seed=st.integers(0, 1000))
def test_no_category_is_special(right, options, tolerance, names, seed):
    data = grouped_categories()
    moved = data.sample(frac=1, random_state=seed).replace(dict(zip("abc", names, strict=True)))
    first, second = (
        tc.fit(f"y ~ {right}", each, family="multinomial", **options).likelihood
        for each in (data, moved)
    )
    assert second.loglik == pytest.approx(first.loglik, abs=tolerance)
    assert list(second.terms["log_lr"]) == pytest.approx(list(first.terms["log_lr"]), abs=tolerance)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        ([2.5, 0, -4, 7, 5, 1], {"family": "tweedie"}, "cannot be negative.*row 3"),
        ([0.2, 0, 40, 0.7, 0.5, 1], {"family": "ordbeta"}, "from 0 to 1.*row 3.*percentages"),
        ([0.2, 0, -0.1, 0.7, 0.5, 1], {"family": "ordbeta"}, "from 0 to 1.*row 3"),
        ([0.2, 0.1, 0.4, 0.7, 0.5, 0.9], {"family": "ordbeta"}, 'never exactly 0 or 1.*"beta"'),
        ([0, 0, 1, 0.5, 1, 1], {"family": "ordbeta"}, "under three different values"),
        ([2, 0, 4, 7, 5, 1], {"family": "truncated_poisson"}, "cannot be zero.*row 2.*hurdle"),
        ([2, 1, -4, 7, 5, 1], {"family": "truncated_negbin"}, "row 3"),
        ([2, 1, 4.5, 7, 5, 1], {"family": "truncated_negbin1"}, "whole.*row 3"),
        ([0, 1, 1, 0, 1, 1], {"family": "poisson", "hurdle": "~ 1"}, "1 or less"),
        ([2, 0, 4, 7, 5, 1], {"family": "truncated_poisson", "zi": "~ 1"}, "Give hurdle"),
        ([2, 0, 4, 7, 5, 1], {"family": "poisson", "zi": "~ 1", "hurdle": "~ 1"}, "not both"),
        ([2, 3, 4, 7, 5, 1], {"family": "poisson", "hurdle": "~ 1"}, "no zeros.*Leave out hurdle"),
        ([2, 0, 4, 7, 5, 1], {"hurdle": "~ 1"}, "hurdle is for counts.*tweedie"),
        (list("ababab"), {"family": "multinomial"}, 'only two values.*"binomial"'),
    ],
)
def test_responses_outside_a_family_are_refused(y, options, words):
    with pytest.raises(tc.InputError, match=words):
        tc.fit("y ~ x", {"y": y, "x": [1, 2, 2, 4, 5, 5]}, **options)
