"""Smooths, splines, space, zeros and categories, against mgcv, nlme, glmmTMB and nnet."""

import numpy as np
import pytest
from scipy import stats
from support import agree, cases, field, fitted, intervals_agree, table

pytestmark = pytest.mark.slow

FILE = "field_cases.json"
CLOSE = {"rel": 1e-3, "abs": 1e-5}
SMOOTHS = {case.id: case.values[0] for case in cases("smooth", file=FILE)}


def fit_of(case, **options):
    return fitted(case["formula"], case["data"], family=case["family"], **options)


def ratios_agree(terms, expected, tolerance, prefix=""):
    rows = terms.loc[[prefix + name for name in expected]]
    assert list(2 * rows["log_lr"]) == pytest.approx(
        list(field(expected, "chisq").values()), abs=tolerance
    )
    assert list(rows["df"]) == list(field(expected, "df").values())


def prefixed(prefix, values):
    """tercet spells the intercept without brackets after a prefix."""
    return {prefix + name.replace("(Intercept)", "Intercept"): x for name, x in values.items()}


def curve_of(fit, grid):
    """The estimates and SEs of `means` at the grid's rows."""
    along = next(iter(grid))
    means = fit.means(list(grid), at={along: sorted(set(grid[along]))}, scale="link")
    labels = [", ".join(map(str, row)) for row in zip(*grid.values(), strict=True)]
    rows = means.frequentist.coefficients.loc[labels]
    return rows["estimate"].to_numpy(), rows["se"].to_numpy()


def group_sds(expected):
    random = expected.get("random", {})
    return {f"sd(1|{name})": own["sd"]["(Intercept)"] for name, own in random.items()}


@pytest.mark.parametrize("name", ["smooth_gag", "smooth_sitka_by"])
def test_gaussian_smooths_are_those_of_mgcv(name):
    case = SMOOTHS[name]
    fit, reml = fit_of(case), case["expect"]["reml"]
    estimates, errors = curve_of(fit, case["options"]["grid"])
    assert estimates == pytest.approx(reml["fit"], rel=1e-3)
    assert errors == pytest.approx(reml["fit_se"], rel=1e-3)
    edf = [value for term, value in reml["edf"].items() if term != "s(tree)"]
    assert list(fit.smooths["edf"]) == pytest.approx(edf, rel=1e-3)
    found = fit.frequentist.coefficients
    agree(found["estimate"], reml["coef"] | group_sds(reml) | {"sigma": reml["sigma"]}, **CLOSE)
    agree(found["se"], reml["se"], rel=1e-3)
    assert fit.likelihood.n_parameters == case["expect"]["n_par"]


@pytest.mark.parametrize(
    ("name", "term", "reduced"),
    [
        ("smooth_gag", "s(Age, k = 20)", "absent"),
        ("smooth_gag", "curved:s(Age, k = 20)", "linear"),
        ("smooth_sitka_by", "curved:s(Time, by = treat, k = 5)", "linear"),
        ("smooth_ovary_cyclic", 's(phase, bs = "cc", k = 10)', "absent"),
    ],
)
def test_a_smooth_is_tested_against_the_same_simpler_model(name, term, reduced):
    """Only its own maximum depends on how the bends are split from the line."""
    case = SMOOTHS[name]
    options = {"quadrature": 1} if case["family"] == "poisson" else {}
    likelihood, ml = fit_of(case, **options).likelihood, case["expect"]["ml"]
    found = likelihood.loglik - likelihood.terms.loc[term, "log_lr"]
    assert found == pytest.approx(ml["loglik"] - ml["lrt"][reduced]["chisq"] / 2, abs=1e-3)
    assert likelihood.terms.loc[term, "df"] == ml["lrt"][reduced]["df"]


def test_a_cyclic_smooth_of_counts_is_near_that_of_mgcv():
    """The knots differ, since mgcv was told where the cycle starts."""
    case = SMOOTHS["smooth_ovary_cyclic"]
    fit, ml = fit_of(case, quadrature=1), case["expect"]["ml"]
    estimates, errors = curve_of(fit, case["options"]["grid"])
    assert np.abs((estimates - ml["fit"]) / ml["fit_se"]).max() < 0.3
    assert errors == pytest.approx(ml["fit_se"], rel=0.1)
    assert estimates[0] == pytest.approx(estimates[-1], abs=1e-10)
    assert fit.smooths.loc["s(phase)", "edf"] == pytest.approx(ml["edf"]["s(phase)"], abs=1)
    agree(fit.likelihood.coefficients["estimate"], ml["coef"] | group_sds(ml), **CLOSE)
    assert fit.likelihood.n_parameters == case["expect"]["n_par"]


@pytest.mark.parametrize("case", cases("spline", file=FILE))
def test_regression_splines(case):
    fit, expected = fit_of(case), case["expect"]
    assert fit.likelihood.loglik == pytest.approx(expected["loglik"], abs=1e-8)
    assert fit.likelihood.n_parameters == expected["n_par"]
    found = fit.frequentist.coefficients
    agree(found["estimate"], expected["coef"] | {"sigma": expected["sigma"]}, rel=1e-8)
    agree(found["se"], expected["se"], rel=1e-8)
    ratios_agree(fit.likelihood.terms, expected["lrt2"], 1e-8)
    predicted = fit.predict(case["options"]["grid"])
    reach = stats.t.ppf(0.975, expected["n"] - len(expected["coef"]))
    assert list(predicted["estimate"]) == pytest.approx(expected["fit"], rel=1e-8)
    errors = (predicted["upper"] - predicted["estimate"]) / reach
    assert list(errors) == pytest.approx(expected["fit_se"], rel=1e-8)


@pytest.mark.parametrize("case", cases("correlated", file=FILE))
def test_spatial_correlation(case):
    fit = fitted(f"{case['formula']} + spatial(latitude, longitude)", case["data"])
    ml, reml = case["expect"]["ml"], case["expect"]["reml"]
    assert fit.likelihood.loglik == pytest.approx(ml["loglik"], abs=1e-3)
    assert fit.likelihood.n_parameters == case["expect"]["n_par"]
    for answer, expected in ((fit.likelihood, ml), (fit.frequentist, reml)):
        scales = {name: expected[name] for name in ("sigma", "range", "nugget")}
        agree(answer.coefficients["estimate"], expected["coef"] | scales, **CLOSE)
    agree(fit.frequentist.coefficients["se"], reml["se"], rel=0.01)
    ratios_agree(fit.likelihood.terms, ml["lrt2"], 1e-3)
    gain = fit.likelihood.loglik - fitted(case["formula"], case["data"]).likelihood.loglik
    assert 2 * gain == pytest.approx(ml["lrt_correlation"]["chisq"], abs=1e-3)


@pytest.mark.parametrize("case", cases("multinomial", file=FILE))
def test_multinomial(case):
    fit, expected = fit_of(case), case["expect"]
    assert fit.likelihood.loglik == pytest.approx(expected["loglik"], abs=1e-4)
    assert fit.likelihood.n_parameters == expected["n_par"]
    agree(fit.likelihood.coefficients["estimate"], prefixed("", expected["coef"]), rel=1e-4)
    agree(fit.frequentist.coefficients["se"], prefixed("", expected["se"]), rel=1e-4)
    intervals_agree(fit.likelihood.coefficients, prefixed("", expected["ci_profile"]), rel=1e-4)
    ratios_agree(fit.likelihood.terms, expected["lrt2"], 1e-4)
    predicted = fit.predict().head(3)
    for category, chances in expected["fitted_head"].items():
        assert list(predicted[f"estimate({category})"]) == pytest.approx(chances, rel=1e-4)


def with_zeros(case, **options):
    if case["family"] == "hurdle_negbin":
        case, options = case | {"family": "negbin"}, options | {"hurdle": case["options"]["zi"]}
    return fit_of(case, **options)


@pytest.mark.parametrize("case", cases("family", file=FILE))
def test_families(case):
    expected = case["expect"]
    fit = with_zeros(case, **({"quadrature": 1} if "random" in expected else {}))
    assert fit.likelihood.loglik == pytest.approx(expected["loglik"], abs=1e-3)
    assert fit.likelihood.n_parameters == expected["n_par"]
    estimates, errors = expected["coef"] | group_sds(expected), expected["se"]
    if "power" in expected:
        unit = table(case["data"])["themisto"].mean() ** (2 - expected["power"])
        estimates |= {"power": expected["power"], "shape": unit / expected["phi"]}
    if "zi_coef" in expected:
        estimates |= prefixed("hurdle:", expected["zi_coef"]) | {"shape": expected["theta"]}
        errors = errors | prefixed("hurdle:", expected["zi_se"])
        ratios_agree(fit.likelihood.terms, expected["zi_lrt2"], 1e-3, "hurdle:")
        # A hurdle's two likelihoods multiply, so their ratios do.
        both = expected["lrt2"]["mined"]["chisq"] + expected["zi_lrt2"]["mined"]["chisq"]
        ratios_agree(fit.likelihood.terms, {"mined": {"chisq": both, "df": 2}}, 1e-3, "joint:")
    agree(fit.likelihood.coefficients["estimate"], estimates, **CLOSE)
    agree(fit.frequentist.coefficients["se"], errors, rel=0.01)
    ratios_agree(fit.likelihood.terms, expected["lrt2"], 1e-3)
    if "loglik_integrate" in expected:
        true = with_zeros(case).likelihood.loglik
        assert true == pytest.approx(expected["loglik_integrate"], abs=1e-3)
