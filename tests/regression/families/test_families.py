"""Student, gamma, beta and ordinal responses and zero inflation, against R and brute force."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import agree, cases, field, fitted, intervals_agree, r_name, table

import tercet as tc


def beta_errors(found):
    """From the Hessian of SciPy's density, in steps scaled to each column.

    glmmTMB's stored errors are not used. Its step is too long for `endpoint`, whose error comes out
    as 0.00066 although its own profile interval implies 0.00042.
    """
    data = table("Gasoline")
    design = np.column_stack(
        [np.ones(32), *(data["Sample"] == j for j in range(2, 11)), data["endpoint"]]
    )

    def loglik(x):
        mean = special.expit(design @ x[:-1])
        return stats.beta.logpdf(data["proportion"], mean * x[-1], (1 - mean) * x[-1]).sum()

    x, sizes = found["estimate"].to_numpy(), np.array([*[1e-3] * 10, 1e-6, 0.5])
    steps = np.diag(sizes)
    hessian = [
        [
            loglik(x + a + b) - loglik(x + a - b) - loglik(x - a + b) + loglik(x - a - b)
            for a in steps
        ]
        for b in steps
    ]
    errors = np.sqrt(np.linalg.inv(-np.array(hessian) / 4).diagonal()) * sizes
    return dict(zip(map(r_name, found.index[:-1]), errors, strict=False))


@pytest.mark.slow
@pytest.mark.parametrize("case", cases("glm", file="family_cases.json"))
def test_as_r(case):
    r, zi = case["expect"], case["options"].get("zi")
    fit = fitted(case["formula"], case["data"], family=case["family"], zi=zi)
    found = fit.frequentist.coefficients
    close = {"rel": 1e-6 if case["family"] in ("gamma", "ordinal") else 1e-3}
    agree(found["estimate"], r["coef"], **close)
    agree(found["se"], beta_errors(found) if case["family"] == "beta" else r["se"], **close)
    assert fit.likelihood.loglik == pytest.approx(r.get("loglik_ml", r["loglik"]), rel=1e-7)
    assert fit.likelihood.n_parameters == r["n_par"]
    for key in {"shape_ml", "phi", "theta"} & r.keys():
        assert found.loc["shape", "estimate"] == pytest.approx(r[key], **close)
    for column, thresholds, zeros in [
        ("estimate", "thresholds", "zi_coef"),
        ("se", "thresholds_se", "zi_se"),
    ]:
        agree(
            found[column], {f"threshold{n}": v for n, v in r.get(thresholds, {}).items()}, **close
        )
        agree(
            found[column], {f"zi:{n.strip('()')}": v for n, v in r.get(zeros, {}).items()}, **close
        )
    if case["family"] != "gamma":  # R's gamma profiles and tests use Pearson's dispersion.
        agree(fit.frequentist.terms["statistic"], field(r["lrt2"], "chisq"), rel=1e-5)
        intervals_agree(fit.likelihood.coefficients, r["ci_profile"], rel=1e-3, abs=2e-4)
    assert json.dumps(fit.to_dict(), allow_nan=False) and not fit.record.bayes.unconverged
    terms = fit.bayes.terms
    assert (terms["log_bf_error"] <= np.maximum(0.05, 0.01 * terms["log_bf"].abs())).all()


def t_density(df, scale):
    return stats.t(df, 0, scale)


class Oracle:
    """A family written out with SciPy. `rest` holds its own parameters, unconstrained."""

    options: dict

    def intercept_prior(self, intercept, rest):
        return 0.0


class Student(Oracle):
    options, start, names = {"family": "student"}, (0.0, 1.0), ("sigma", "df")

    def natural(self, rest):
        return np.exp(rest[0]), 2 + np.exp(rest[1])

    def draw(self, eta, rng):
        return eta + 0.5 * rng.standard_t(3, len(eta))

    def loglik(self, y, eta, rest):
        sigma, df = self.natural(rest)
        return stats.t.logpdf(y, df, eta, sigma)

    def noise(self, rest):
        return np.exp(2 * rest[0])

    def prior(self, rest):
        return stats.gamma.logpdf(np.exp(rest[1]), 2, scale=10) + rest[1]


class Gamma(Oracle):
    options, start, names = {"family": "gamma"}, (1.0,), ("shape",)

    def natural(self, rest):
        return (np.exp(rest[0]),)

    def draw(self, eta, rng):
        return rng.gamma(4, np.exp(eta) / 4)

    def loglik(self, y, eta, rest):
        return stats.gamma.logpdf(y, np.exp(rest[0]), scale=np.exp(eta - rest[0]))

    def noise(self, rest):
        return special.polygamma(1, np.exp(rest[0]))

    def prior(self, rest):
        return -np.exp(-rest[0] / 2) - rest[0] / 2 - math.log(2)


class Beta(Gamma):
    options, names = {"family": "beta"}, ("shape",)

    def draw(self, eta, rng):
        return rng.beta(12 * special.expit(eta), 12 * special.expit(-eta))

    def loglik(self, y, eta, rest):
        shape = np.exp(rest[0])
        return stats.beta.logpdf(y, shape * special.expit(eta), shape * special.expit(-eta))

    def noise(self, rest):
        return 2 * special.polygamma(1, np.exp(rest[0]) / 2)

    def intercept_prior(self, intercept, rest):
        return t_density(3, 2.5).logpdf(intercept)


class Ordinal(Oracle):
    """The first threshold is minus the intercept."""

    options, start, names = {"family": "ordinal"}, (0.0,), ()

    def natural(self, rest):
        return ()

    def draw(self, eta, rng):
        return np.digitize(1.5 * eta + rng.logistic(size=len(eta)), [-0.5, 1.2])

    def loglik(self, y, eta, rest):
        low, high = special.expit(-eta), special.expit(np.exp(rest[0]) - eta)
        return np.log(np.select([y == 0, y == 1], [low, high - low], 1 - high) + 1e-300)

    def noise(self, rest):
        return math.pi**2 / 3

    def prior(self, rest):
        return rest[0] + math.log(2)

    def intercept_prior(self, intercept, rest):
        return sum(t_density(3, 2.5).logpdf(cut - intercept) for cut in (0, np.exp(rest[0])))


class Inflated(Oracle):
    options, start, names = {"family": "poisson", "zi": "~ 1"}, (-1.0,), ("zi:Intercept",)

    def natural(self, rest):
        return (rest[0],)

    def draw(self, eta, rng):
        return rng.poisson(3 * np.exp(eta)) * (rng.random(len(eta)) > 0.3)

    def loglik(self, y, eta, rest):
        share = special.expit(rest[0])
        return np.log(share * (y == 0) + (1 - share) * stats.poisson.pmf(y, np.exp(eta)) + 1e-300)

    def noise(self, rest):
        return 1.0

    def prior(self, rest):
        return t_density(3, 2.5).logpdf(rest[0])


GROUPS, EACH = 6, 7
GRID = np.linspace(-5.5, 5.5, 89)


def study(oracle):
    rng = np.random.default_rng(5)
    x, group = stats.zscore(rng.normal(size=GROUPS * EACH)), np.repeat(np.arange(GROUPS), EACH)
    eta = 0.3 + 0.35 * x + 0.5 * stats.zscore(rng.normal(size=GROUPS))[group]
    return {"y": oracle.draw(eta, rng), "x": x, "g": group}


def loglik(oracle, data, intercept, slope, log_sd, rest):
    """For vectors of parameters, with any group effects summed over a grid."""
    eta, rest = intercept[:, None] + slope[:, None] * data["x"], rest[..., None]
    if log_sd is None:
        return oracle.loglik(data["y"], eta, rest).sum(axis=1)
    rows = oracle.loglik(data["y"], eta + GRID[:, None, None] * np.exp(log_sd)[:, None], rest)
    groups = rows.reshape(len(GRID), -1, GROUPS, EACH).sum(axis=3)
    weights = stats.norm.logpdf(GRID) + math.log(GRID[1] - GRID[0])
    return special.logsumexp(groups + weights[:, None, None], axis=0).sum(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True], ids=["plain", "grouped"])
@pytest.mark.parametrize(
    "oracle", [Student(), Gamma(), Beta(), Ordinal(), Inflated()], ids=lambda o: type(o).__name__
)
def test_likelihood_posterior_and_evidence_against_brute_force(oracle, grouped):
    data = study(oracle)
    fit = tc.fit("y ~ x" + " + (1|g)" * grouped, data, **oracle.options)

    def likelihood(points):
        return loglik(
            oracle,
            data,
            points[0],
            points[1],
            points[2] if grouped else None,
            points[2 + grouped :],
        )

    df = 1 if oracle.options["family"] in ("student", "gamma", "beta") else 3
    between = np.var([data["x"][data["g"] == own].mean() for own in data["g"]]) / np.var(data["x"])

    def posterior(points):
        rest, noise = points[2 + grouped :], oracle.noise(points[2 + grouped :])
        total = likelihood(points) + oracle.prior(rest) + oracle.intercept_prior(points[0], rest)
        if grouped:
            total += (
                t_density(df, np.sqrt(noise)).logpdf(np.exp(points[2])) + points[2] + math.log(2)
            )
        spread = np.sqrt(noise + grouped * between * np.exp(2 * points[2]))
        return total + t_density(df, spread * math.sqrt(2) / 4).logpdf(points[1])

    start = [0.3, 0.3, *[-0.7] * grouped, *oracle.start]
    best = optimize.minimize(lambda point: -likelihood(point[:, None])[0], start)
    assert fit.likelihood.loglik == pytest.approx(-best.fun, abs=1e-3)
    assert fit.likelihood.coefficients.loc["x", "estimate"] == pytest.approx(best.x[1], abs=2e-3)

    mode = optimize.minimize(lambda point: -posterior(point[:, None])[0], start)
    proposal = stats.multivariate_t(mode.x, 1.7 * mode.hess_inv, df=4, seed=1)
    points = proposal.rvs(4000 if grouped else 40_000)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(posterior(points.T), nan=-np.inf) - proposal.logpdf(points)
    weights = special.softmax(logs)
    error = math.hypot(math.sqrt(weights @ weights - 1 / len(logs)), fit.bayes.log_evidence_error)
    assert fit.bayes.log_evidence == pytest.approx(
        special.logsumexp(logs) - math.log(len(logs)), abs=4 * error
    )
    values = {"x": points[:, 1]} | dict(
        zip(oracle.names, oracle.natural(points.T[2 + grouped :]), strict=True)
    )
    for name, own in values.items():
        row = fit.bayes.coefficients.loc[name]
        error = 0.5 * math.sqrt(weights @ weights + 1 / row["ess"])
        assert weights @ (own < row["median"]) == pytest.approx(0.5, abs=4 * error), name


@pytest.mark.slow
@pytest.mark.parametrize(
    "oracle", [Student(), Gamma(), Beta(), Ordinal(), Inflated()], ids=lambda o: type(o).__name__
)
def test_predictions_and_simulations_have_the_data_s_mean(oracle):
    data = study(oracle)
    fit = tc.fit("y ~ x", data, **oracle.options)
    near = pytest.approx(data["y"].mean(), abs=1.5 * stats.sem(data["y"]))
    predicted = fit.predict(kind="observation")
    assert predicted["estimate"].mean() == near and predicted["mean"].mean() == near
    assert data["y"].mean() > predicted["credible_lower"].mean()
    assert fit.simulate(300).to_numpy().mean() == near
    assert np.isfinite(fit.simulate(50, source="prior").to_numpy()).all()


@pytest.mark.slow
def test_a_student_fit_does_not_depend_on_units():
    data = study(Student())
    first, second = (
        tc.fit("y ~ x + (1|g)", data | {"y": unit * (data["y"] + 50)}, family="student")
        for unit in (1, 1e-6)
    )
    ends = [fit.likelihood.coefficients.drop("df").to_numpy() for fit in (first, second)]
    assert ends[1] * 1e6 == pytest.approx(ends[0], rel=1e-4)
    terms = [fit.bayes.terms.loc["x"] for fit in (first, second)]
    assert terms[0]["log_bf"] == pytest.approx(terms[1]["log_bf"], abs=6 * terms[0]["log_bf_error"])


def test_ordinal_frequencies_and_ordered_labels_give_the_same_fit():
    wine, labels = table("wine"), ["none", "slight", "clear", "strong", "intense"]
    plain = fitted("rating ~ temp + contact", "wine", family="ordinal")
    counted = wine.value_counts(["rating", "temp", "contact"]).reset_index()
    counted["rating"] = pd.Categorical.from_codes(counted["rating"] - 1, labels, ordered=True)
    fit = tc.fit("rating ~ temp + contact", counted, family="ordinal", weights="count")
    assert fit.likelihood.bic == pytest.approx(plain.likelihood.bic)
    assert fit.likelihood.coefficients.index[-1] == "threshold[strong|intense]"
    assert fit.likelihood.coefficients.to_numpy() == pytest.approx(
        plain.likelihood.coefficients.to_numpy(), rel=1e-5
    )
    chances = fit.predict({"temp": ["warm"], "contact": ["yes"]}).filter(like="P(")
    assert chances.sum(axis=1).item() == pytest.approx(1) and chances.shape == (1, 5)


def test_a_term_of_the_zero_inflation_is_tested_three_ways():
    options = {"family": "poisson"}
    with_term, without = (
        fitted("count ~ mined + cover", "Salamanders", zi=zi, **options)
        for zi in ("~ mined", "~ 1")
    )
    gain = with_term.likelihood.loglik - without.likelihood.loglik
    assert with_term.likelihood.terms.loc["zi:mined", "log_lr"] == pytest.approx(gain)
    assert with_term.frequentist.terms.loc["zi:mined", "p"] == pytest.approx(
        stats.chi2.sf(2 * gain, 1)
    )
    factor = with_term.bayes.log_evidence - without.bayes.log_evidence
    assert with_term.bayes.terms.loc["zi:mined", "log_bf"] == pytest.approx(factor, abs=0.03)


@pytest.mark.slow
def test_a_profile_does_not_stay_on_the_plateau_of_no_inflation():
    fit = fitted("count ~ spp + mined + (1|site)", "Salamanders", family="negbin", zi="~ mined")
    row = fit.likelihood.coefficients.loc["zi:mined[yes]"]
    assert 0 < row["lower"] < row["estimate"] - 1 and row["upper"] == np.inf


def test_without_extra_zeros_the_inflation_is_minus_infinity():
    data = {"y": [0, 1, 2, 1, 3, 2, 1, 2, 1, 1, 2, 3] * 3, "g": list("ab") * 18}
    fit, plain = (tc.fit("y ~ g", data, family="poisson", zi=zi) for zi in ("~ 1", None))
    row = fit.likelihood.coefficients.loc["zi:Intercept"]
    assert row["estimate"] == row["lower"] == -np.inf and -4 < row["upper"] < 0
    assert fit.likelihood.loglik == pytest.approx(plain.likelihood.loglik)
    assert any("extra zeros" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        ([0.2, 0.0, 0.4, 0.7, 0.5, 0.1], {"family": "beta"}, "row 2.*binomial"),
        ([2, 0, 4, 7, 5, 1], {"family": "gamma"}, "above zero"),
        ([2, 3, 4, 7, 5, 1], {"family": "student", "weights": [1, 2] * 3}, "no weights"),
        ([2, 3, 4, 7, 5, 1], {"family": "poisson", "zi": "~ 1"}, "no zeros"),
        ([2, 0, 4, 7, 5, 1], {"zi": "~ 1"}, "poisson and negbin"),
        ([2, 0, 4, 7, 5, 1], {"family": "negbin", "dispersion": "~ (1|x)"}, "and fixed terms"),
        (["low", "high", "mid"] * 2, {"family": "ordinal"}, "high < low < mid"),
    ],
)
def test_responses_outside_a_family_are_refused(y, options, words):
    with pytest.raises(tc.InputError, match=words):
        tc.fit("y ~ x", {"y": y, "x": [1, 2, 2, 4, 5, 5]}, **options)


@pytest.mark.slow
def test_groups_that_allow_a_perfect_fit_have_infinite_estimates():
    x, cut = np.tile([0.1, 0.2, 0.3, 0.4], 21), np.repeat([0, 1] * 10 + [0.25], 4)
    fit = tc.fit("y ~ x + (1|g)", {"y": x > cut, "x": x, "g": np.arange(84) // 4})
    with pytest.warns(tc.TercetWarning, match="keeps rising"):
        found = fit.frequentist.coefficients
    assert found["se"].isna().all()
    assert found.loc["sd(1|g)", "estimate"] == found.loc["x", "upper"] == np.inf


def test_rare_proportions_have_a_prior_on_the_scale_of_their_noise():
    x = np.tile([-1.0, 1], 20)
    mean = 2e-5 * np.exp(0.25 * x)
    y = np.random.default_rng(1).beta(1e6 * mean, 1e6 * (1 - mean))
    a, b, shape = np.meshgrid(
        special.logit(y.mean()) + np.linspace(-0.3, 0.3, 41),
        np.arange(-40, 121) * 0.005,
        1e6 * np.exp(np.linspace(-2, 1.5, 41)),
    )
    logs = stats.t.logpdf(a, 3, 0, 2.5) - shape**-0.5 - np.log(shape) / 2
    for side in (-1, 1):
        own, p = y[x == side], special.expit(a + side * b) * shape
        logs += p * np.log(own).sum() + (shape - p) * np.log1p(-own).sum()
        logs -= len(own) * special.betaln(p, shape - p)
    spread = np.sqrt(2 * special.polygamma(1, 50 * y.mean() * (1 - y.mean()) * shape))
    with_effect = special.logsumexp(logs + stats.t.logpdf(b, 1, 0, spread * 2**0.5 / 4), b=0.005)
    exact = with_effect - special.logsumexp(logs[b == 0])
    found = tc.fit("y ~ x", {"x": x, "y": y}, family="beta").bayes.terms.loc["x", "log_bf"]
    assert exact > 5 and found == pytest.approx(exact, abs=0.05)


@pytest.mark.slow
def test_a_plateau_of_zero_inflation_leaves_the_interval_open():
    # The reference species may have no extra zeros, so another's excess over it has no limit.
    fit = tc.fit(
        "count ~ spp * mined + (1|site)", table("Salamanders"), family="negbin", zi="~ spp + mined"
    )
    with fit.workspace.working():
        ends = fit.fitted_model.profiles.of_contrast(
            fit.fitted_model.model.contrasts["zi:spp[EC-A]"], 1.92
        )
    assert 0 < ends[0] < 1 and ends[1] == math.inf


@pytest.mark.parametrize("mean", [1e-6, 1e-9])
def test_a_beta_model_of_rare_proportions_is_the_gamma_model(mean):
    x = np.random.default_rng(1).normal(size=40)
    y = np.random.default_rng(2).gamma(20, mean / 20 * np.exp(0.3 * x))
    # With one mean the two are the same, and the log mean has variance 1/(n shape).
    beta, gamma = (tc.fit("y ~ 1", {"y": y}, family=name) for name in ("beta", "gamma"))
    assert beta.likelihood.loglik == pytest.approx(gamma.likelihood.loglik, abs=1e-4)
    shape = gamma.likelihood.coefficients.loc["shape", "estimate"]
    error = beta.frequentist.coefficients.loc["Intercept", "se"]
    assert error == pytest.approx((39 * shape) ** -0.5, rel=0.02)


def test_groups_that_explain_the_zeros_leave_an_infinite_inflation():
    rng = np.random.default_rng(1)
    plot = np.repeat(np.arange(12), 10)
    counts = rng.poisson(np.where(plot < 4, 0.02, 8.0))
    fit = tc.fit("y ~ 1 + (1|plot)", {"y": counts, "plot": plot}, family="poisson", zi="~ 1")
    with pytest.warns(tc.TercetWarning, match="share of extra zeros is 0 or 1"):
        row = fit.frequentist.coefficients.loc["zi:Intercept"]
    assert row["estimate"] == row["lower"] == -math.inf
    assert math.isnan(row["se"])
    assert -6 < row["upper"] < 0
