"""The partial likelihood against its definition, and Cox posteriors against brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

import tercet as tc
from tercet.inference.optimise import maximise
from tercet.regression.hazards.risk_sets import FollowUp
from tercet.regression.response.rows import row_derivatives

pytestmark = pytest.mark.slow


def by_definition(eta, exits, died, entries=None, strata=None):
    """Efron's, for eta as ... × rows. Also the shares of each event, as ... × events × rows."""
    entries = np.full(len(exits), -1) if entries is None else entries
    strata = np.zeros(len(exits)) if strata is None else strata
    total, shares = eta[..., died].sum(axis=-1), []
    for stratum, time in sorted(set(zip(strata[died], exits[died], strict=True))):
        at_risk = (strata == stratum) & (entries < time) & (time <= exits)
        tied = at_risk & died & (exits == time)
        for k in range(tied.sum()):
            weights = np.log((at_risk - tied * k / tied.sum()).clip(1e-300)) - 1e4 * ~at_risk
            total = total - logsumexp(eta + weights, axis=-1)
            shares.append(softmax(eta + weights, axis=-1))
    return total, np.stack(shares, axis=-2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 300]))
def test_the_walk_gives_the_likelihood_and_its_derivatives(seed, is_late, spread):
    rng, n = np.random.default_rng(seed), 25
    exits, died = rng.integers(2, 9, n).astype(float), np.append(True, rng.random(n - 1) < 0.7)
    entries, strata = exits - rng.integers(1, 6, n) if is_late else None, rng.integers(3, size=n)
    eta, x = rng.normal(0, 1 if is_late else spread, n), rng.normal(size=(2, n))
    seen = FollowUp(exits, np.where(died, exits, np.inf), "died", entries, strata=strata)
    risks, (value, shares) = seen.at(eta), by_definition(eta, exits, died, entries, strata)
    assert risks.loglik == pytest.approx(value, rel=1e-10, abs=1e-9)
    assert risks.expected() == pytest.approx(shares.sum(axis=0), abs=1e-9)
    information = x @ (np.diag(shares.sum(axis=0)) - shares.T @ shares) @ x.T
    assert risks.information(x, risks.means(x)) == pytest.approx(information, abs=1e-9)
    lengths = (by_definition(0 * eta, exits, died, entries, strata)[1] > 1e-9).sum(axis=0)
    assert list(risks.spans[1] - risks.spans[0]) == list(lengths)


TRIAL = pd.DataFrame(
    {
        "time": [3, 5, 5, 8, 9, 12, 6, 10, 12, 14, 15, 15],
        "died": np.array([1, 1, 1, 1, 0, 1, 1, 0, 1, 1, 0, 0], bool),
        "f": np.repeat(["a", "b"], 6),
    }
)
SPARED = TRIAL.assign(died=TRIAL["died"] & (TRIAL["f"] == "a"))
APART = TRIAL.assign(time=np.arange(1, 13), died=True)


@pytest.mark.parametrize("table", [TRIAL, SPARED, APART], ids=["usual", "no events", "no overlap"])
def test_the_posterior_and_evidence_are_the_integral(table):
    shares = (np.arange(20_000) + 0.5) / 20_000
    beta = stats.t(3, scale=np.pi / np.sqrt(12)).ppf(shares)  # 0.707 s, with s² = π²/6.
    eta = np.outer([*beta, 0], table["f"] == "b")
    *heights, null = by_definition(eta, table["time"].to_numpy(), table["died"].to_numpy())[0]
    evidence, bayes = logsumexp(heights) - np.log(len(beta)), tc.fit(FORMULA, table).bayes
    assert bayes.terms["log_bf"]["f"] == pytest.approx(evidence - null, abs=0.03)
    assert bayes.log_evidence == pytest.approx(evidence, abs=0.03)
    ends = bayes.coefficients.loc["f[b]", ["lower", "median", "upper"]].to_numpy(float)
    below = np.interp(ends, beta, np.cumsum(softmax(heights)))
    assert below == pytest.approx([0.025, 0.5, 0.975], abs=0.015)


FORMULA = "Surv(time, died) ~ f"


@pytest.mark.parametrize("table", [SPARED, APART], ids=["no events", "no overlap"])
def test_an_infinite_hazard_ratio_has_an_open_interval(table):
    fit = tc.fit(FORMULA, table)
    estimate, lower, upper = fit.likelihood.coefficients.loc["f[b]"]
    assert estimate == lower == -np.inf
    eta = np.outer([upper, -40], table["f"] == "b")
    there, best = by_definition(eta, table["time"].to_numpy(), table["died"].to_numpy())[0]
    assert 2 * (best - there) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)
    assert any("Separation" in note for note in fit.notes)


def test_the_evidence_for_a_group_term_is_the_integral():
    rng, table = np.random.default_rng(0), TRIAL.assign(cage=[1, 1, 2, 1, 2, 3, 2, 4, 3, 4, 3, 4])
    sds = np.abs(rng.standard_t(3, 200_000)) * np.pi / np.sqrt(6)
    eta = (sds[:, None] * rng.normal(size=(len(sds), 4)))[:, table["cage"] - 1]
    heights = by_definition(eta, table["time"].to_numpy(), table["died"].to_numpy())[0]
    bayes = tc.fit("Surv(time, died) ~ (1|cage)", table).bayes
    assert bayes.log_evidence == pytest.approx(logsumexp(heights) - np.log(len(sds)), abs=0.06)
    median = bayes.coefficients["median"]["sd(1|cage)"]
    assert softmax(heights)[sds < median].sum() == pytest.approx(0.5, abs=0.03)


def test_the_intercept_that_groups_need_has_the_right_slopes_and_integral():
    table = TRIAL.assign(cage=np.arange(12) % 4)
    problem = tc.fit("Surv(time, died) ~ (1|cage)", table).fitted_model.fits.problem
    rows, eta = problem.for_sampling().rows, np.random.default_rng(0).normal(size=12)

    def height(eta):
        return row_derivatives(rows, eta, np.zeros(1))[0]

    slopes = [(height(eta + h) - height(eta - h)) / 2e-5 for h in 1e-5 * np.eye(12)]
    assert row_derivatives(rows, eta, np.zeros(1))[1] == pytest.approx(slopes, abs=1e-6)
    integral = logsumexp([height(eta + shift) for shift in np.arange(-5, 5, 0.1)], b=0.1)
    partial = by_definition(eta, table["time"].to_numpy(), table["died"].to_numpy())[0]
    assert integral == pytest.approx(partial + np.log(2 * np.pi / table["died"].sum()) / 2)


def test_many_events_share_periods_at_little_cost_to_laplaces_determinant():
    rng, cage = np.random.default_rng(1), np.arange(400) % 25
    times = rng.exponential(size=400) * np.exp(rng.normal(0, 0.7, 25))[cage]
    table = {"time": times, "died": np.ones(400, bool), "cage": cage}
    fit = tc.fit("Surv(time, died) ~ (1|cage)", table)
    sd, z = fit.likelihood.coefficients["estimate"].iloc[0], np.eye(25)[cage]
    u = np.zeros(25)
    for _ in range(6):
        value, shares = by_definition(sd * z @ u, times, table["died"])
        expected, means = shares.sum(axis=0), shares @ z
        curvature = sd**2 * (np.diag(expected @ z) - means.T @ means) + np.eye(25)
        laplace = value - u @ u / 2 - np.linalg.slogdet(curvature)[1] / 2
        u = u + np.linalg.solve(curvature, sd * (1 - expected) @ z - u)
    assert fit.likelihood.loglik == pytest.approx(laplace, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("sd", [0.0, 0.6, 2.5])
@pytest.mark.parametrize(
    "formula",
    [
        "Surv(time, died) ~ x + (1|cage)",
        "Surv(entry, time, died) ~ x + strata(sex) + (1|cage) + (1|day)",
        "Surv(time, died) ~ x + (1 + x|cage)",
    ],
)
def test_no_search_in_all_the_parameters_beats_that_in_the_variances(formula, sd):
    rng, rows = np.random.default_rng(3), np.arange(240)
    x, cage = rng.normal(size=240), rows % 20
    times = rng.exponential(size=240) * np.exp(0.4 * x + rng.normal(0, sd, 20)[cage])
    table = {"time": times, "entry": times * rng.random(240) / 2, "died": rng.random(240) < 0.8}
    table |= {"x": x, "cage": cage, "day": rows // 40, "sex": rng.integers(2, size=240)}
    fits = tc.fit(formula, table).fitted_model.fits
    found, objective = fits.best.estimate, fits.problem.objective()
    assert found.converged
    assert objective(objective.coordinates.of(found))[0] == pytest.approx(found.loglik, abs=1e-6)
    general = maximise(objective, objective.coordinates.of(fits.problem.first_guess()))
    assert general.value < found.loglik + 1e-6


def test_answers_ignore_the_unit_of_time_and_the_order_of_the_rows():
    rng = np.random.default_rng(2)
    table = pd.concat([TRIAL] * 2).assign(x=rng.normal(size=24), sex=rng.integers(2, size=24))
    other = table.sample(frac=1, random_state=0).assign(time=lambda t: 7 * t["time"])
    first, second = (tc.fit(f"{FORMULA} + x + strata(sex)", each) for each in (table, other))
    pd.testing.assert_frame_equal(first.frequentist.terms, second.frequentist.terms, rtol=1e-4)


def test_compare_keeps_partial_likelihoods_apart():
    cox, weibull = tc.fit(FORMULA, TRIAL), tc.fit(FORMULA, TRIAL, family="weibull")
    with pytest.raises(tc.InputError, match="partial likelihood is of the order"):
        tc.compare(cox, weibull)
    with pytest.raises(tc.InputError, match="different strata"):
        tc.compare(cox, tc.fit("Surv(time, died) ~ strata(f)", TRIAL))
    with pytest.raises(tc.InputError, match="not of the same data"):
        tc.compare(weibull, tc.fit("time ~ f", TRIAL, family="weibull"))
    gain = tc.compare(tc.fit("Surv(time, died) ~ 1", TRIAL), cox).table["aic"].diff().iloc[1]
    assert abs(gain) == pytest.approx(abs(cox.likelihood.terms["delta_aic"]["f"]))


def test_simulated_times_have_the_fitted_hazard_ratio_and_the_curve():
    rng, f = np.random.default_rng(3), np.repeat([0, 1], 1500)
    times = rng.weibull(2, 3000) * np.exp(-0.4 * f)
    fit = tc.fit(FORMULA, {"time": times.clip(max=1.2), "died": times < 1.2, "f": f})
    drawn = fit.simulate(20).to_numpy()
    shares = [(drawn[f == level] > 0.7).mean() for level in (0, 1)]
    assert shares == pytest.approx(np.exp(-0.49 * np.exp([0, 0.8])), abs=0.025)
    hazards = fit.predict({"f": [0, 0.5, 1]})["estimate"]
    assert list(np.log(hazards)) == pytest.approx([-0.4, 0, 0.4], abs=0.05)


def crossing(rng, n=120):
    f = np.repeat(["control", "drug"], n)
    shapes = np.where(f == "drug", 0.6, 3)
    return pd.DataFrame({"f": f, "time": rng.weibull(shapes) * np.where(f == "drug", 0.7, 1)})


def test_crossing_hazards_lead_to_an_effect_for_each_period():
    table = crossing(np.random.default_rng(4)).assign(died=1)
    found = tc.survival(FORMULA, table)
    assert list(found.verdicts.loc["f"]) == ["effect", "proportional hazards"]
    cut = table["time"].quantile(0.5, "lower")
    early = table.assign(died=table["time"] <= cut)
    parts = (tc.fit(FORMULA, each) for each in (early, table[table["time"] > cut]))
    expected = [fit.likelihood.coefficients["estimate"]["f[drug]"] for fit in parts]
    assert list(found.safer().likelihood.coefficients["estimate"]) == pytest.approx(expected)
    assert "for drug up to" in found.legend() and "effects up to and after" in found.paper()
    assert "Kaplan–Meier median" in found.paper() and "The log-rank test" in found.paper()
    assert found.check().table["result"]["hazards"] == "serious"


def test_a_slope_that_reverses_is_given_for_each_period():
    table = crossing(np.random.default_rng(5)).assign(died=1)
    table["x"] = (table.pop("f") == "drug") + np.random.default_rng(6).normal(50, 0.1, len(table))
    fit = tc.fit("Surv(time, died) ~ x", table)
    assert fit.verdicts["rests_on"]["x"] == "proportional hazards"
    early, late = fit.safer().likelihood.coefficients["estimate"]
    assert early > 0 > late and "for times after" in str(fit).replace("\n ", "")
