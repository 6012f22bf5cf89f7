"""Penalised smooths, against the smoothing spline written out with dense matrices."""

import math

import numpy as np
import pandas as pd
import pytest
from checks import noted
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from weighing import half_t, near_quantiles, near_ratio, weigh

import tercet as tc

KNOTS = np.array([0, 0.7, 2, 2.6, 4, 5.5, 6.1, 8])
AT = np.repeat(np.arange(8), [3, 5, 2, 4, 4, 3, 6, 3])
X, ROWS = KNOTS[AT], len(AT)
Y = 0.6 * np.sin(0.9 * X) + 0.05 * X + np.random.default_rng(0).normal(0, 0.6, ROWS)
DATA = pd.DataFrame({"y": Y, "x": X})
OFF_LINE = np.eye(ROWS) - np.vander(X, 2) @ np.linalg.pinv(np.vander(X, 2))


def bend_covariance():
    """From Green and Silverman's (1994) penalty, free of the line and with a mean variance of 1."""
    gaps = np.diff(KNOTS)
    second = np.diff(np.diff(np.eye(len(KNOTS)), axis=0) / gaps[:, None], axis=0)
    band = (
        np.diag((gaps[1:] + gaps[:-1]) / 3) + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    )
    penalty = second.T @ np.linalg.solve(band, second)
    covariance = OFF_LINE @ np.linalg.pinv(penalty, 1e-10)[np.ix_(AT, AT)] @ OFF_LINE
    return covariance / covariance.diagonal().mean()


SIZES, AXES = np.linalg.eigh(bend_covariance())
SIZES = SIZES.clip(0)


def gains(y, ratios):
    """Twice the log-likelihood above the line's, for sets of responses × ratios of variances."""
    squares, widths = (y @ OFF_LINE @ AXES) ** 2, 1 + np.outer(SIZES, ratios)
    shrunk = squares @ (1 / widths) / squares.sum(axis=1, keepdims=True)
    return -ROWS * np.log(shrunk) - np.log(widths).sum(axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(x)", 's(x, bs = "cr")'])
def test_with_a_knot_at_every_value_it_is_the_smoothing_spline(term):
    best = optimize.minimize_scalar(
        lambda ratio: -gains(Y[None], [ratio])[0, 0], bounds=(0, 10), options={"xatol": 1e-9}
    )
    straight = stats.norm.logpdf(OFF_LINE @ Y, scale=(OFF_LINE @ Y).std()).sum()
    likelihood = tc.fit(f"y ~ {term}", DATA).likelihood
    at = likelihood.coefficients["estimate"]
    assert likelihood.loglik == pytest.approx(straight - best.fun / 2, abs=1e-5)
    assert (at["sd(s(x))"] / at["sigma"]) ** 2 == pytest.approx(best.x, rel=1e-3)


@pytest.mark.slow
def test_p_values_are_those_of_simulated_ratios():
    draws = np.random.default_rng(1).standard_normal((100_000, ROWS))
    ratios = np.append(0, np.geomspace(1e-3, 1e3, 60))

    def statistics(y):
        bends = gains(y, ratios).max(axis=1)
        slope = ROWS * np.log(y.var(axis=1) / (y @ OFF_LINE).var(axis=1))
        return {"curved:s(x)": bends, "s(x)": bends + slope}

    terms, seen = tc.fit("y ~ s(x)", DATA).frequentist.terms, statistics(Y[None])
    for name, null in statistics(draws).items():
        row = terms.loc[name]
        assert row["statistic"] == pytest.approx(seen[name][0], abs=0.02)
        p = np.mean(null >= row["statistic"])
        assert 0.002 < p < 0.2
        assert row["p"] == pytest.approx(p, abs=4 * math.sqrt(p / len(draws)))


@pytest.mark.slow
def test_bayes_factors_and_posterior():
    def log_density(p):
        """Of the mean, log sigma, and then any slope and any log SD of the bends."""
        sigma, slope = np.exp(p[1]), p[2] if len(p) > 2 else 0 * p[0]
        sd = np.exp(p[3]) if len(p) > 3 else 0 * p[0]
        errors = (Y - p[0][:, None] - np.outer(slope, X - X.mean())) @ AXES
        variances = sigma[:, None] ** 2 + np.outer(sd**2, SIZES)
        value = -(errors**2 / variances + np.log(variances)).sum(axis=1) / 2
        if len(p) > 2:
            value += stats.cauchy.logpdf(slope, scale=2**0.5 / 4 * sigma / X.std())
        return value + (half_t(p[3], 1, sigma) if len(p) > 3 else 0)

    flat, straight, curved = (weigh(log_density, [0, -0.5, 0, -1][:size]) for size in (2, 3, 4))
    bayes = tc.fit("y ~ s(x)", DATA).bayes
    near_ratio(bayes.terms.loc["s(x)"], curved, flat)
    near_ratio(bayes.terms.loc["curved:s(x)"], curved, straight)
    mean, log_sigma, slope, log_sd = curved.points
    values = {"Intercept": mean, "x": slope, "sigma": np.exp(log_sigma), "sd(s(x))": np.exp(log_sd)}
    near_quantiles(bayes.coefficients, curved, values)


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(x, k = 6)", 's(x, k = 6, bs = "cr")', "ns(x, 3)"])
@settings(derandomize=True, max_examples=3, deadline=None, database=None, phases=[Phase.generate])
@given(
    order=st.permutations(range(ROWS)),
    unit=st.sampled_from([-1e-5, 3.7, -40, 1e6]),
    origin=st.sampled_from([2000, -40, 0.3]),
)
def test_order_units_and_origin_change_nothing(term, order, unit, origin):
    moved = DATA.assign(x=unit * (X + origin)).iloc[order]
    first, second = (tc.fit(f"y ~ {term}", data) for data in (DATA, moved))
    assert second.likelihood.loglik == pytest.approx(first.likelihood.loglik, abs=1e-4)
    p = [list(fit.frequentist.terms["p"]) for fit in (first, second)]
    assert p[1] == pytest.approx(p[0], rel=1e-3)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("s(dose)", r"at least 5 different values of dose, but there are 4. Use factor\(dose\)"),
        ("s(x, k = 12)", "k cannot be above the 8 different values of x"),
        ("s(x, k = 2)", "k must be a whole number from 3"),
        ("s(pen)", r"pen must be one column of numbers.*\(1\|pen\)"),
        ("s(x, by = dose)", r"by must be groups.*factor\(dose\)"),
        ("s(x, dose)", r"a smooth has one column.*spatial\(east, north\)"),
        ('s(x, bs = "ad")', 'the basis "ad" is not supported'),
        ('s(x, bs = "cr", period = 24)', "a period is for a cycle"),
        ("te(x, dose)", r"te\(\) is not supported. For a surface"),
    ],
)
def test_mistakes_are_explained(right, words):
    with pytest.raises(tc.InputError, match=words):
        tc.fit(f"y ~ {right}", DATA.assign(dose=AT // 2, pen=list("abc") * 10))


@pytest.mark.slow
def test_a_guessed_period_and_a_missing_factor_are_noted():
    data = DATA.assign(pen=list("ab") * 15)
    assert noted(tc.fit('y ~ s(x, bs = "cc")', data), "x = 0 and 8 to be the same point")
    assert not noted(tc.fit("y ~ s(x, period = 9)", data), "the same point")
    assert noted(tc.fit("y ~ s(x, by = pen, k = 4)", data), "same average height", "add pen")
