"""Spatial correlation and its check, against dense matrices."""

import math

import numpy as np
import pandas as pd
import pytest
from checks import noted
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, special, stats
from scipy.spatial.distance import cdist
from weighing import near_quantiles, near_ratio, poisson_laplace, uniform_share, weigh

import tercet as tc
from tercet.regression.covariance import space

pytestmark = pytest.mark.slow

FORMULA = "y ~ x + spatial(east, north)"


def distances(data):
    return cdist(data[["east", "north"]], data[["east", "north"]])


def correlations(data, nugget, reach):
    return (1 - nugget) * np.exp(-distances(data) / reach) + nugget * np.eye(len(data))


def survey(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(0, 1000, (rows, 2)), columns=["east", "north"])
    field = np.linalg.cholesky(correlations(data, 0.2, 250)) @ rng.normal(size=rows)
    x = stats.zscore(rng.normal(size=rows))
    return data.assign(
        x=x, y=0.3 * x + field, count=rng.poisson(np.exp(1.5 + 0.2 * x + 0.7 * field))
    )


def profiled(data, covariance):
    """The log-likelihood of y ~ x at its best coefficients and scale."""
    root = np.linalg.cholesky(covariance)
    white = linalg.solve_triangular(root, data.assign(one=1)[["one", "x", "y"]], lower=True)
    variance = np.linalg.lstsq(white[:, :2], white[:, 2])[1][0] / len(data)
    return -len(data) * (math.log(2 * math.pi * variance) + 1) / 2 - np.log(root.diagonal()).sum()


def dense_maximum(data):
    def cost(p):
        return -profiled(data, correlations(data, special.expit(p[0]), math.exp(p[1])))

    best = optimize.minimize(cost, [-1, 5], jac="3-point")
    return -best.fun, [special.expit(best.x[0]), math.exp(best.x[1])]


def test_bayes_factor_and_posterior():
    data = survey(20)
    apart, x, y = distances(data), data["x"].to_numpy(), data["y"].to_numpy()
    spread = math.sqrt(np.mean(apart**2))
    unit = math.sqrt(spread * np.median(np.sort(apart)[:, 1]))

    def reach(odds):
        """It stops at 100 times the spread."""
        return 1 / (np.exp(-odds) / unit + 0.01 / spread)

    def log_density(p):
        """Of the mean, log sigma, the log odds of the nugget and the range, and any slope."""
        sigma, nugget = np.exp(p[1]), special.expit(p[2])[:, None, None]
        shared = np.exp(-apart / reach(p[3].clip(-200))[:, None, None])
        covariance = (1 - nugget) * shared + nugget * np.eye(len(y))
        errors = y - p[0][:, None] - (np.outer(p[4], x) if len(p) > 4 else 0)
        squares = (errors * np.linalg.solve(covariance, errors[..., None])[..., 0]).sum(axis=1)
        value = -(np.linalg.slogdet(covariance)[1] + squares / sigma**2) / 2 - len(y) * p[1]
        if len(p) > 4:
            value += stats.cauchy.logpdf(p[4], scale=2**0.5 / 4 * sigma)
        return value + uniform_share(p[2:4]).sum(axis=0)

    null, full = (weigh(log_density, np.zeros(size)) for size in (4, 5))
    bayes = tc.fit(FORMULA, data).bayes
    assert bayes.priors["range"] == f"uniform(0, 1) on range/(range + {unit:.3g})"
    near_ratio(bayes.terms.loc["x"], full, null)
    mean, log_sigma, nugget, odds, slope = full.points
    own = {"sigma": np.exp(log_sigma), "nugget": special.expit(nugget), "range": reach(odds)}
    near_quantiles(bayes.coefficients, full, {"Intercept": mean, "x": slope} | own)


@pytest.mark.parametrize(
    ("rows", "most_exact", "tolerance"),
    [(150, 150, 1e-4), (31, 0, 1e-4), (150, 0, 0.1)],
    ids=["exact", "all are neighbours", "Vecchia"],
)
def test_the_maximum_is_that_of_the_dense_likelihood(rows, most_exact, tolerance, monkeypatch):
    monkeypatch.setattr(space, "MOST_EXACT", most_exact)
    data = survey(rows, seed=2)
    fit, (loglik, _) = tc.fit(FORMULA, data), dense_maximum(data)
    at = fit.likelihood.coefficients["estimate"]
    assert fit.likelihood.loglik == pytest.approx(loglik, abs=tolerance)
    there = profiled(data, correlations(data, at["nugget"], at["range"]))
    assert there == pytest.approx(loglik, abs=tolerance / 10)
    kind = type(fit.fitted_model.model.residual)
    assert kind is (space.ExactResiduals if most_exact else space.NearResiduals)


def test_groups_add_their_variance():
    data = survey(60).assign(g=np.arange(60) % 8)
    data["y"] += np.random.default_rng(1).normal(size=8)[data["g"]]
    same = np.equal.outer(*[data["g"].to_numpy()] * 2)

    def cost(p):
        residual = correlations(data, special.expit(p[0]), math.exp(p[1]))
        return -profiled(data, residual + p[2] ** 2 * same)

    best = optimize.minimize(cost, [-1, 5, 1], jac="3-point")
    fit = tc.fit(f"{FORMULA} + (1|g)", data)
    assert fit.likelihood.loglik == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize(("most_exact", "tolerance"), [(500, 1e-4), (0, 0.1)])
def test_counts_have_the_dense_laplace_approximation(most_exact, tolerance, monkeypatch):
    monkeypatch.setattr(space, "MOST_EXACT_LATENT", most_exact)
    data = survey(50)
    y, x = data["count"].to_numpy(), data["x"].to_numpy()

    def laplace(intercept, slope, sd, nugget, reach):
        covariance = sd**2 * correlations(data, nugget, reach)
        return poisson_laplace(y, intercept + slope * x, covariance)

    formula = "count ~ x + spatial(east, north)"
    likelihood = tc.fit(formula, data, family="poisson", quadrature=1).likelihood
    at = likelihood.coefficients["estimate"]
    assert likelihood.loglik == pytest.approx(laplace(*at), abs=tolerance)
    bounds = [(None, None), (None, None), (0.05, 5), (0, 1), (2, 9)]
    best = optimize.minimize(
        lambda p: -laplace(*p[:4], math.exp(p[4])), [1, 0, 0.7, 0.2, 5], bounds=bounds
    )
    assert likelihood.loglik == pytest.approx(-best.fun, abs=tolerance)


@settings(derandomize=True, max_examples=4, deadline=None, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 1000),
    angle=st.floats(0.1, 6),
    unit=st.sampled_from([1e-4, 3.7, 1e5]),
    origin=st.sampled_from([5e6, -40]),
)
def test_order_bearing_units_and_origin_change_nothing(seed, angle, unit, origin):
    data = survey(40, seed=2)
    places = unit * ((data["east"] + 1j * data["north"]).to_numpy() * np.exp(1j * angle) + origin)
    moved = data.assign(east=places.real, north=places.imag).sample(frac=1, random_state=seed)
    first, second = (tc.fit(FORMULA, each).likelihood for each in (data, moved))
    assert second.loglik == pytest.approx(first.loglik, abs=1e-4)
    expected = first.coefficients["estimate"].to_dict()
    expected["range"] *= unit
    assert second.coefficients["estimate"].to_dict() == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_degrees_are_noticed():
    data = survey(20)
    degrees = data.assign(east=10 + data["east"] / 1000, north=59.5 + data["north"] / 1000)
    across = 111.2 * math.cos(math.radians(degrees["north"].mean()))
    assert noted(
        tc.fit(FORMULA, degrees), "look like degrees", f"spatial({across:.1f} * east, 111.2"
    )
    named = data.assign(lat=data["north"] / 20, lon=data["east"] / 20)
    assert noted(tc.fit("y ~ spatial(lat, lon)", named), "look like degrees", "111.2 * lat)")
    assert not noted(tc.fit(FORMULA, data), "degrees")


def test_rows_without_coordinates_are_left_out():
    data = survey(30, seed=2)
    fit = tc.fit(FORMULA, data.assign(north=data["north"].mask(data.index < 2)))
    assert fit.likelihood.loglik == pytest.approx(dense_maximum(data[2:])[0], abs=1e-4)
    assert noted(fit, "2", "missing", "north")


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("spatial()", "one to three columns of coordinates"),
        ("spatial(east, east)", "one to three columns of coordinates"),
        ("spatial(east, nort)", 'no column "nort"'),
        ("spatial(east, pen)", "pen must be one column of numbers"),
        ("spatial(plot)", "at least 5 different places, but there are 4"),
        ("spatial(east, north) + ar1(plot | pen)", "but not both"),
        ("corExp(form = ~ east + north)", r"Write spatial\(east, north\)"),
    ],
)
def test_mistakes_are_explained(right, words):
    data = survey(20).assign(plot=np.arange(20) % 4, pen=np.repeat(list("abcde"), 4))
    with pytest.raises(tc.InputError, match=words):
        tc.fit(f"y ~ {right}", data)


@pytest.mark.parametrize("share", [0.55, 1])
def test_the_check_is_morans_i_of_the_residuals(share):
    """On the four nearest places, with its mean and variance from Cliff and Ord (1981)."""
    data, rows = survey(80), 80
    data["y"] = share * data["y"] + (1 - share) * np.random.default_rng(1).normal(size=rows)
    near = np.isin(distances(data).argsort(axis=1).argsort(axis=1), [1, 2, 3, 4]) / 4
    design = np.vander(data["x"], 2)
    left = np.eye(rows) - design @ np.linalg.pinv(design)
    errors, form = left @ data["y"], left @ (near + near.T) / 2 @ left
    mean = np.trace(form) / (rows - 2)
    sd = math.sqrt(2 * (np.sum(form**2) / (rows - 2) - mean**2) / rows)
    excess = errors @ near @ errors / (errors @ errors) - mean
    check = tc.fit("y ~ x", data).check(along=["east", "north"])
    row = check.table.loc["correlation"]
    # Its own mean and SD are from 400 simulations.
    assert row["value"] == pytest.approx(excess, abs=4 * sd / 20)
    null = np.random.default_rng(2).normal(size=(20_000, rows)) @ left
    p = np.mean((null @ near * null).sum(axis=1) / (null**2).sum(axis=1) - mean > excess)
    if share < 1:
        z = stats.norm.isf(p)
        assert stats.norm.isf(row["p"]) == pytest.approx(z, abs=4 * math.sqrt((1 + z**2 / 2) / 400))
    else:
        assert max(p, row["p"]) < 1e-3
        assert f'Try "{FORMULA}"' in " ".join(str(check).split())
