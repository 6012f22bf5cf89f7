"""Cox and censored models against R's survival and coxme."""

import pickle

import numpy as np
import pytest
from support import DATA, agree, cases, field, fitted, intervals_agree, table

import tercet as tc

pytestmark = pytest.mark.slow


def survival_cases(*kinds):
    return cases(*kinds, file="survival_cases.json")


def fit_of(case):
    strata = f" + strata({case['options']['strata']})" if "strata" in case["options"] else ""
    return fitted(case["formula"] + strata, case["data"], family=case["family"])


@pytest.mark.parametrize("case", survival_cases("cox", "censored"))
def test_maxima_profiles_and_tests(case):
    fit, expected = fit_of(case), case["expect"]
    assert (fit.n, fit.likelihood.n_parameters) == (expected["n"], expected["n_par"])
    assert fit.likelihood.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    agree(fit.likelihood.coefficients["estimate"], expected["coef"], rel=1e-6)
    agree(fit.frequentist.coefficients["se"], expected["se"], rel=1e-6)
    intervals_agree(fit.likelihood.coefficients, expected["ci_profile"], rel=1e-4)
    agree(fit.frequentist.terms["statistic"], field(expected["lrt2"], "chisq"), abs=1e-6)
    agree(fit.frequentist.terms["p_plain"], field(expected["lrt2"], "p"), rel=1e-6)


@pytest.mark.parametrize("case", survival_cases("censored"))
def test_scales_counts_and_medians(case):
    fit, expected = fit_of(case), case["expect"]
    sigma = fit.likelihood.coefficients["estimate"]["sigma"]
    assert sigma == pytest.approx(expected["scale"], rel=1e-6)
    assert fit.to_dict()["censored"] == expected["censoring"]
    medians = fit.predict(table(case["data"]).head(3), kind="median")
    assert list(medians["estimate"]) == pytest.approx(expected["median_head"], rel=1e-6)


def test_a_weibull_median_has_the_error_of_the_delta_method():
    [case] = (each.values[0] for each in survival_cases("censored") if "weibull" in each.id)
    found = fit_of(case).predict(table("lung").head(3), kind="median")
    reach = (found["upper"] / found["estimate"]).apply("log") * found["estimate"]
    assert list(reach / 1.971435) == pytest.approx(case["expect"]["median_head_se"], rel=1e-4)


@pytest.mark.parametrize("case", survival_cases("cox"))
def test_proportional_hazards_and_concordance(case):
    check, expected = fit_of(case).check(), field(case["expect"]["zph"], "chisq")
    expected["all terms"] = expected.pop("GLOBAL")
    expected.pop("age:ecog", None)  # R's test of an interaction depends on the origin of age.
    agree(check.hazards["statistic"], expected, rel=1e-5)
    assert check.concordance == pytest.approx(case["expect"]["concordance"], rel=1e-9)


@pytest.mark.parametrize("case", survival_cases("coxme"))
def test_group_terms(case):
    fit, expected = fit_of(case), case["expect"]
    assert fit.likelihood.loglik == pytest.approx(expected["loglik"], abs=1e-3)
    sd = {"sd(1|litter)": expected["random"]["litter"]["sd"]["(Intercept)"]}
    agree(fit.likelihood.coefficients["estimate"], expected["coef"] | sd, rel=1e-3)
    agree(fit.frequentist.coefficients["se"], expected["se"], rel=0.01)
    agree(fit.frequentist.terms["statistic"], field(expected["lrt2"], "chisq"), abs=1e-3)


def test_seeds_agree_within_their_errors_where_a_dispersion_formula_makes_a_funnel():
    formula = 'Surv(log(Blood), detected, type = "left") ~ log(Kidney) + DosageGroup'
    options = {"family": "gaussian", "dispersion": "~ log(Kidney)"}
    found = [tc.fit(formula, DATA / "herons.csv", **options, seed=s).bayes.terms for s in range(6)]
    values, errors = (np.array([each[c] for each in found]) for c in ("log_bf", "log_bf_error"))
    assert (np.abs(values - np.median(values, axis=0)) < 4 * errors).all()


@pytest.mark.parametrize("case", survival_cases("km"))
def test_curves_medians_and_the_log_rank_test(case):
    found, expected = tc.survival(case["formula"], DATA / "veteran.csv"), case["expect"]
    test = found.frequentist.terms.loc["celltype", ["statistic", "df", "p"]]
    assert list(test) == pytest.approx(list(expected["logrank"].values()), rel=1e-8)
    for level, own in expected["groups"].items():
        row = [own["median"], *own["median_ci_loglog"], own["n"], own["events"]]
        assert list(found.medians.loc[level]) == row
        curve = found.curves.query("group == @level").set_index("time")
        at = curve.reindex(case["options"]["times"], method="ffill")
        assert list(at["survival"]) == pytest.approx(own["surv"], rel=1e-8)
        assert list(at["se"]) == pytest.approx(own["se"], rel=1e-8)
        ends = [end for pair in own["ci_loglog"] for end in pair]
        assert list(at[["lower", "upper"]].to_numpy().ravel()) == pytest.approx(ends, rel=1e-8)
    again = pickle.loads(pickle.dumps(tc.survival(case["formula"], table("veteran"))))
    assert again.frequentist.terms.equals(found.frequentist.terms)
