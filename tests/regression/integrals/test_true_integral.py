"""Likelihoods that Laplace's approximation gets wrong, against sums over grids."""

import importlib
import math
from itertools import islice

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import ROOT

import tercet as tc
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.testing.boundary_tests import _exceedances

pytestmark = pytest.mark.slow


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "validation")
    return importlib.import_module("true_integrals")


def nests(seed=4):
    """Most nests are all infected or all clean, and the sites do not differ."""
    rng, nest = np.random.default_rng(seed), np.repeat(np.arange(36), 4)
    treated = nest % 2
    chance = special.expit(2 * treated - 3 + 4 * rng.normal(size=36)[nest])
    return {"y": rng.random(144) < chance, "treated": treated, "nest": nest, "site": nest // 6}


@pytest.mark.parametrize(
    "design",
    [
        ("nested", "binomial", 40, 3, 3, 1),
        ("nested", "poisson", 60, 2, 1, 1),
        ("crossed", "binomial", 24, 3, 2.5, 1),
        ("slopes", "binomial", 40, 6, 3, 1),
        ("on_tree", "binomial", 120, 1, 3),
    ],
)
def test_the_maximum_is_that_of_the_true_integral(study, design):
    error, gain, by_laplace = study.errors(study.Design(*design), 0)
    assert abs(error) < 0.1
    assert gain < 0.05
    assert not abs(by_laplace) < 0.2


def test_intervals_are_those_of_the_true_integral(study):
    design = study.Design("slopes", "binomial", 30, 6, 2.5, 1)
    data, _ = design.simulate(np.random.default_rng(1))
    likelihood = design.fit(data).likelihood
    start, upper = likelihood.coefficients["estimate"], likelihood.coefficients["upper"]["x"]

    def cost(x):
        return -study.grid_integrals.slopes("binomial", data, x[0], upper, *x[1:3], np.sin(x[3]))

    held = optimize.minimize(cost, [*start.iloc[[0, 2, 3]], 0.0], options={"gtol": 0.02})
    assert likelihood.loglik + held.fun == pytest.approx(1.92, abs=0.1)


def test_a_grouping_with_no_variance_changes_nothing():
    small, large = (tc.fit(f"y ~ treated + (1|{g})", nests()) for g in ("nest", "site/nest"))
    assert large.likelihood.coefficients.loc["sd(1|site)", "estimate"] == 0
    assert large.likelihood.loglik == pytest.approx(small.likelihood.loglik, abs=0.01)
    one, other = (list(fit.likelihood.coefficients.loc["treated"]) for fit in (small, large))
    assert one == pytest.approx(other, abs=0.01)
    assert tc.compare(small, large).tests["p"].item() == 1
    assert large.groups().likelihood.terms.loc["(1|site)", "log_lr"] == 0


def test_a_coefficient_and_its_term_have_one_test():
    answer = tc.fit("y ~ treated + (1|site/nest)", nests()).frequentist
    assert answer.coefficients.loc["treated", "p"] == pytest.approx(answer.terms["p"].item())


def test_compare_never_sets_laplace_against_the_integral():
    formulas = ["y ~ treated + (1|nest)", "y ~ treated + (1|site/nest)"]
    small, large = (tc.fit(formula, nests()) for formula in formulas)
    rough = [tc.fit(formula, nests(), quadrature=1) for formula in formulas]
    assert abs(rough[1].likelihood.loglik - large.likelihood.loglik) > 0.1
    mixed = tc.compare(small, rough[1])
    with pytest.warns(tc.TercetWarning, match="different approximations"):
        assert mixed.tests["p"].item() == 1
    logliks = [fit.likelihood.loglik for fit in mixed.fits]
    assert logliks == pytest.approx([small.likelihood.loglik] * 2, abs=0.01)
    assert tc.compare(*rough).fits == rough


def test_laplace_is_kept_where_it_serves():
    rng, g, h = np.random.default_rng(0), np.arange(400) // 20, np.arange(400) % 8
    y = rng.poisson(np.exp(3 + rng.normal(0, 0.5, 20)[g] + rng.normal(0, 0.5, 8)[h]))
    default, rough = (
        tc.fit("y ~ (1|g) + (1|h)", {"y": y, "g": g, "h": h}, family="poisson", quadrature=nodes)
        for nodes in (None, 1)
    )
    assert default.likelihood.record.method.endswith("Laplace approximation")
    assert default.likelihood.loglik == rough.likelihood.loglik


def test_an_integral_out_of_reach_leaves_the_posterior(monkeypatch):
    monkeypatch.setattr("tercet.regression.likelihood.integration.MOST_ERROR", 1e-9)
    fit = tc.fit("y ~ treated + (1|site/nest)", nests())
    assert math.isnan(fit.likelihood.aic)
    assert fit.likelihood.coefficients.isna().all(axis=None)
    assert fit.frequentist.terms["p"].isna().all()
    assert fit.predict()["estimate"].isna().all()
    assert fit.variance_shares["estimate"].isna().all()
    assert np.isfinite(fit.bayes.terms["log_bf"]).all()
    assert "could not be computed to within 0.1" in " ".join(str(fit).split())


def test_a_trait_that_the_tree_predicts_perfectly_has_an_infinite_sd():
    clade = "({0}1:0.2,({0}2:0.1,{0}3:0.1):0.1):0.8".format
    tree = "(" + ",".join(map(clade, "ABCDEF")) + ");"
    names = [f"{letter}{j}" for letter in "ABCDEF" for j in (1, 2, 3)]
    data = {"species": names, "y": np.arange(18) // 9, "x": np.cos(np.arange(18))}
    fit = tc.fit("y ~ x", data, tree=tree)
    assert fit.likelihood.coefficients.loc["sd(phylogeny)", "estimate"] == math.inf
    assert not np.isfinite(fit.frequentist.coefficients.loc["x", "estimate"])
    assert fit.frequentist.terms.loc["x", "p"] > 0.2
    # In the limit, a species has the trait when its Brownian value is above zero.
    shared = [[1, 0.8, 0.8], [0.8, 1, 0.9], [0.8, 0.9, 1]]
    limit = 6 * math.log(stats.multivariate_normal(cov=shared).cdf(np.zeros(3)))
    without_x = tc.fit("y ~ 1", data, tree=tree).likelihood.loglik
    assert without_x == pytest.approx(limit, abs=0.1)
    assert "keeps rising" in " ".join(fit.notes)


def test_either_row_of_a_student_pair_may_be_the_outlier():
    rng, g = np.random.default_rng(12), np.repeat(np.arange(20), 2)
    y = 30 * rng.normal(size=20)[g] + rng.normal(size=40)
    y[[0, 7, 22]] += [40, -35, 30]
    likelihood = tc.fit("y ~ (1|g)", {"y": y, "g": g}, family="student").likelihood
    mean, sigma, df, sd = likelihood.coefficients["estimate"]
    z = np.linspace(-7, 7, 4001)
    pairs = stats.t.logpdf(y[:, None], df, mean + sd * z, sigma).reshape(20, 2, -1).sum(axis=1)
    expected = special.logsumexp(pairs + special.log_softmax(-(z**2) / 2), axis=1).sum()
    assert likelihood.loglik == pytest.approx(expected, abs=0.02)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_an_effect_for_each_row_needs_no_long_search(study, monkeypatch):
    y = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 5, 8, 2, 1, 5, 1, 6, 5, 6, 6])
    data = {"y": y, "x": np.sin(np.arange(20)), "g": np.arange(20), "h": np.arange(20) // 5}
    solves = count_calls(monkeypatch, GaussianProblem, "solve")
    found = tc.fit("y ~ x + (1|g) + (1|h)", data, family="poisson").likelihood
    loglik = found.loglik
    assert len(solves) < 1000
    at = found.coefficients.estimate[["Intercept", "x", "sd(1|g)", "sd(1|h)"]]
    true = importlib.import_module("grid_integrals").nested("poisson", data, *at)
    assert loglik == pytest.approx(true, abs=0.1)


@pytest.mark.filterwarnings("ignore::tercet.TercetWarning")
def test_intervals_that_reach_far_beyond_the_estimated_sd():
    x = np.array([-17, 12, 9, 13, -3, -1, 12, 1, 1]) / 10
    y, g = np.isin(np.arange(9), [3, 7]), np.array([0, 1, 1, 2, 3, 3, 3, 4, 4])
    found = tc.fit("y ~ x + (1|g)", {"y": y, "x": x, "g": g}, link="cloglog").likelihood
    z = np.linspace(-7, 7, 4001)

    def loglik(intercept, slope, sd):
        hazard = np.exp(((intercept + slope * x)[:, None] + sd * z).clip(-300, 300))
        chances = np.where(y[:, None], -np.expm1(-hazard), np.exp(-hazard))
        groups = np.array([chances[g == k].prod(axis=0) for k in range(5)])
        return np.log(groups @ special.softmax(-(z**2) / 2) + 1e-300).sum()

    slope, sd = found.coefficients.upper[["x", "sd(1|g)"]]
    for height in (lambda v: loglik(v[0], slope, v[1]), lambda v: loglik(*v, sd)):
        best = optimize.minimize(lambda v, at=height: -at(v), [-8, 5], method="Nelder-Mead")
        assert found.loglik + best.fun == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=0.05)


@pytest.mark.filterwarnings("ignore::tercet.TercetWarning")
def test_simulated_and_real_data_get_one_climb_each_where_fits_are_dear(monkeypatch):
    rng, g = np.random.default_rng(0), np.arange(30) // 5
    y = rng.poisson(3 * np.exp(rng.normal(size=6)[g])) * (rng.random(30) > 0.25)
    data = {"y": y, "g": g, "h": np.arange(30) % 5}
    large = tc.fit("y ~ (1|g) + (1|h)", data, family="poisson", zi="~ 1").fitted_model.fits
    small = Fits(large.model.without(large.model.blocks[1]))
    assert large.against(small).gain()[1] == 1
    climbs = count_calls(monkeypatch, GeneralisedProblem, "climb")
    assert len(list(islice(_exceedances(large.against(small), 1.0), 5))) == 5
    assert len(climbs) == 2 * (1 + 5)


@pytest.mark.filterwarnings("ignore::tercet.TercetWarning")
def test_extra_zeros_among_few_rows_are_integrated_without_laplace():
    rng, g = np.random.default_rng(3), np.arange(30) // 5
    x, z = rng.normal(size=30), np.linspace(-7, 7, 1401)
    y = rng.poisson(3 * np.exp(0.5 * rng.normal(size=6)[g] * x)) * (rng.random(30) > 0.25)
    fit = tc.fit("y ~ x + (0 + x|g)", {"y": y, "x": x, "g": g}, family="poisson", zi="~ 1")
    at = fit.likelihood.coefficients.estimate
    mean = np.exp(at["Intercept"] + x[:, None] * (at["x"] + at["sd(x|g)"] * z))
    extra = special.expit(at["zi:Intercept"])
    rows = extra * (y == 0)[:, None] + (1 - extra) * stats.poisson.pmf(y[:, None], mean)
    true = np.log(rows.reshape(6, 5, -1).prod(axis=1) @ special.softmax(-(z**2) / 2)).sum()
    assert not fit.fitted_model.fits.uses_laplace
    assert fit.likelihood.loglik == pytest.approx(true, abs=0.02)


def test_two_groupings_that_together_fit_every_score_beat_a_finite_peak():
    digits = {
        "y": "13434001124443114241124402332131130132011020033",
        "g": "405807a995b55927844a46b97893b7597921b5798784502",
        "h": "10111002200002001210220021112102212022212112201",
    }
    data = {name: np.array([int(digit, 16) for digit in text]) for name, text in digits.items()}
    hundredths = """
        56 3 485 284 710 -650 -557 -575 -584 -171 120 30 62 -336 -430 -573
        338 -581 390 -453 -710 -552 206 -4 -983 175 364 506 -295 -78 -125 -504
        -826 342 -713 -373 -250 -407 -879 207 -609 -252 174 -801 -591 -19 296
    """
    data["x"] = np.array(hundredths.split(), float) / 100
    one, both = (
        tc.fit(f"y ~ x + {terms}", data, family="ordinal").likelihood
        for terms in ("(1|h)", "(1|g) + (1|h)")
    )
    # The finite peak has no variance for g, and so is the first model's.
    assert both.loglik > one.loglik + 1
    assert both.coefficients.loc["sd(1|g)", "estimate"] == math.inf
