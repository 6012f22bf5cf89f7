"""Dispersion formulas, against classical tests, SciPy's densities and brute-force integrals."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import table

import tercet as tc

pytestmark = pytest.mark.filterwarnings("ignore::tercet.TercetWarning")


def test_two_groups_give_welchs_test_and_bartletts():
    data = table("ToothGrowth").iloc[5:40]
    samples = [rows["len"] for _, rows in data.groupby("supp")]
    terms = tc.fit("len ~ supp", data, dispersion="~ supp").frequentist.terms
    welch = stats.ttest_ind(*samples, equal_var=False)
    assert [*terms.loc["supp", ["df_error", "p"]]] == pytest.approx([welch.df, welch.pvalue], 1e-4)
    assert terms["p"]["dispersion:supp"] == pytest.approx(stats.bartlett(*samples).pvalue, 1e-5)


@pytest.mark.slow
def test_small_levels_with_their_own_variances_keep_the_error_rate():
    rng, sds = np.random.default_rng(1), np.repeat([1, 2, 4], 6)
    design = pd.DataFrame({"block": np.repeat(list("pqr"), 6), "f": np.resize(["a", "b"], 18)})
    fits = (
        tc.fit("y ~ f + block", design.assign(y=rng.normal(0, sds)), dispersion="~ block")
        for _ in range(500)
    )
    rejected = sum(fit.frequentist.terms["p"]["f"] < 0.05 for fit in fits)
    assert rejected < stats.binom(500, 0.05).ppf(0.999)


def test_several_groups_give_welchs_analysis_of_variance():
    data = table("PlantGrowth").iloc[7:23]
    found = tc.fit("weight ~ group", data, dispersion="~ group").frequentist.terms.loc["group"]
    welch = tc.anova("weight ~ group", data).frequentist.terms.loc["group"]
    assert found["statistic"] / found["correction"] == pytest.approx(welch["statistic"], rel=1e-3)
    assert [*found[["df_error", "p"]]] == pytest.approx([*welch[["df_error", "p"]]], rel=2e-3)


@pytest.mark.slow
def test_small_gamma_samples_with_their_own_shapes_keep_the_error_rate():
    rng, f = np.random.default_rng(1), np.repeat(list("abcdef"), 4)
    fits = (
        tc.fit("y ~ f", {"f": f, "y": rng.gamma(5, size=24)}, family="gamma", dispersion="~ f")
        for _ in range(400)
    )
    rejected = sum(fit.frequentist.terms["p"]["f"] < 0.05 for fit in fits)
    assert rejected < stats.binom(400, 0.05).ppf(0.999)


def test_a_level_of_zeros_and_a_clash_of_names_are_refused():
    data = {"y": [0, 0, 0, 2, 5, 1], "f": list("aaabbb"), "dispersion": [1, 4, 2, 8, 5, 7]}
    with pytest.raises(tc.InputError, match="f = a have only zeros"):
        tc.fit("y ~ f", data, family="negbin1", dispersion="~ f")
    with pytest.raises(tc.InputError, match='Rename the column "dispersion"'):
        tc.fit("y ~ dispersion * f", data, dispersion="~ f")


def test_power_says_that_it_does_not_test_the_dispersion():
    fit = tc.fit("Hwt ~ Bwt", table("cats"), dispersion="~ Sex")
    found = tc.power(fit, effect={"dispersion:Sex[M]": 0.4}, repeats=2, bayes=False)
    assert any("not the power to detect it" in note for note in found.notes)


def test_the_bayes_factor_for_unequal_variances_agrees_with_a_grid():
    extra = np.random.default_rng(0).normal(1, np.repeat([2, 4], 10))
    data = pd.DataFrame({"extra": extra, "group": np.repeat(["a", "b"], 10)})
    bayes = tc.fit("extra ~ 1", data, dispersion="~ group").bayes
    mean, typical, ratio = np.meshgrid(
        np.linspace(-4, 7, 150), np.linspace(-0.3, 2.8, 100), np.linspace(-3, 3, 121), sparse=True
    )
    logs = sum(
        stats.norm.logpdf(y, mean, np.exp(typical + side * ratio / 2))
        for y, side in zip(data.extra, np.repeat([-1, 1], 10), strict=True)
    )
    weights = np.exp(logs) * stats.t(3, scale=0.5**0.5).pdf(ratio) * 0.05
    expected = np.log(weights.sum() / np.exp(logs[..., 60]).sum())
    assert bayes.terms["log_bf"]["dispersion:group"] == pytest.approx(expected, abs=0.02)
    row = bayes.coefficients.loc["dispersion:group[b]"]
    error = 4 * row["sd"] / np.sqrt(row["ess"])
    assert row["mean"] == pytest.approx((weights * ratio).sum() / weights.sum(), abs=error)


def test_it_combines_with_extra_zeros():
    data = table("Salamanders")
    fit = tc.fit("count ~ mined", data, family="negbin", dispersion="~ cover", zi="~ mined")
    at, mined = fit.likelihood.coefficients["estimate"], data.mined == "yes"
    mean = np.exp(at["Intercept"] + at["mined[yes]"] * mined)
    shape = np.exp(at["dispersion:Intercept"] + at["dispersion:cover"] * data.cover)
    extra = special.expit(at["zi:Intercept"] + at["zi:mined[yes]"] * mined)
    counted = stats.nbinom.pmf(data["count"], shape, shape / (shape + mean))
    expected = np.log(extra * (data["count"] == 0) + (1 - extra) * counted).sum()
    assert fit.likelihood.loglik == pytest.approx(expected, abs=1e-7)
    for answer in (fit.frequentist, fit.likelihood, fit.bayes):
        assert set(answer.terms.index) == {"mined", "dispersion:cover", "zi:mined", "joint:mined"}


def test_a_level_with_poisson_scatter_has_an_infinite_shape():
    counts = [4, 5, 4, 5, 6, 5, 4, 6, 0, 12, 3, 25, 1, 7, 0, 18]
    data = pd.DataFrame({"f": np.repeat(["a", "b"], 8), "y": counts})
    fit = tc.fit("y ~ f", data, family="negbin", dispersion="~ f")
    alone = [
        tc.fit("y ~ 1", rows, family=family).likelihood.loglik
        for (_, rows), family in zip(data.groupby("f"), ("poisson", "negbin"), strict=True)
    ]
    assert fit.likelihood.loglik == pytest.approx(sum(alone), abs=1e-3)
    assert fit.likelihood.coefficients["estimate"]["dispersion:Intercept"] == np.inf
    assert np.isfinite(fit.bayes.coefficients["mean"]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dispersion": "~ tension", "family": "poisson"}, "no dispersion parameter.*negbin"),
        ({"dispersion": "breaks ~ tension"}, "without a response"),
        ({"dispersion": "~ (1|tension)"}, "intercept and fixed terms"),
        ({"dispersion": "~ tensoin"}, r"dispersion formula.*mean:\s+~ tension"),
    ],
)
def test_what_cannot_be_fitted_is_named(options, words):
    with pytest.raises(tc.InputError, match=words):
        tc.fit("breaks ~ wool", table("warpbreaks"), **options)
