"""Meta-analyses against metafor, sums over grids and dense algebra."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import command, command_json, near_log_bf, near_posterior, noted
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import DATA, ROOT, agree, cases, r_name

import tercet as tc

pytestmark = pytest.mark.slow

MEASURES = {"OR": "log_odds_ratio", "ROM": "log_response_ratio", "SMD": "hedges_g"}
COUNTS = pd.read_csv(ROOT / "examples/bcg.csv")
BCG = tc.effect_sizes("log_odds_ratio", COUNTS)
CURTIS = tc.effect_sizes("log_response_ratio", DATA / "curtis.csv")


def variances(estimates, known):
    """Under metafor's names."""
    found = {"row": estimates["tau"] ** 2}
    found |= {name[5:-1]: x**2 for name, x in estimates.items() if name.startswith("sd(1|")}
    if "phylogeny" in known:
        whole, share = estimates["sd(phylogeny)"] ** 2, estimates["lambda"]
        found |= {"phylogeny": whole * share, "species": whole * (1 - share)}
    return found


@pytest.mark.parametrize("case", cases("meta", file="meta_cases.json"))
def test_agrees_with_metafor(case):
    options, expect = case["options"], case["expect"]
    source = COUNTS if case["data"] == "bcg" else DATA / f"{case['data']}.csv"
    data = tc.effect_sizes(MEASURES.get(options["measure"], "fisher_z"), source)
    for name in "yi", "vi":
        assert list(data[name][: len(expect[name])]) == pytest.approx(expect[name], rel=1e-8)
    groups = [f" + (1|{name})" for name in options.get("groups", ()) if name != "species"]
    tree = {"tree": DATA / "lim.nwk"} if "tree" in options else {}
    found = tc.meta(case["formula"] + "".join(groups), data, variance="vi", **tree)
    ml, reml = expect["ml"], expect["reml"]
    assert found.likelihood.loglik == pytest.approx(ml["loglik"], abs=1e-5)
    assert found.likelihood.aic == pytest.approx(2 * expect["n_par"] - 2 * ml["loglik"], abs=1e-4)
    assert list(found.q[:2]) == pytest.approx([expect["q"]["chisq"], expect["q"]["df"]], rel=1e-8)
    for table, known in (found.likelihood.coefficients, ml), (found.frequentist.coefficients, reml):
        agree(table["estimate"], known["coef"], rel=1e-3)
        assert variances(table["estimate"], known["tau2"]) == pytest.approx(
            known["tau2"], rel=1e-3, abs=1e-6
        )
    ends = found.likelihood.coefficients.loc["tau", ["lower", "upper"]] ** 2
    assert list(ends) == pytest.approx(ml["tau2_ci_profile"]["row"], rel=1e-3, abs=1e-6)
    ratio = 2 * found.likelihood.terms.loc["heterogeneity", "log_lr"]
    assert ratio == pytest.approx(ml["lrt_tau2"]["row"]["chisq"], abs=1e-3)
    table = found.frequentist.coefficients
    agree(table["se"], reml["test"]["se"], rel=1e-3)
    assert 100 * found.i_squared["estimate"]["total"] == pytest.approx(
        sum(reml["i2"].values()), 1e-3
    )
    if groups:
        plain = found.frequentist.terms.loc["overall", "p_plain"]
        assert plain == pytest.approx(reml["test"]["p"]["(Intercept)"], rel=5e-3)
        assert table.loc["Intercept", "df"] < data[options["groups"][0]].nunique()
        return
    agree(table["p"], reml["test"]["p"], rel=1e-3)
    for name, row in table[:-1].iterrows():
        assert [row["lower"], row["upper"]] == pytest.approx(reml["test"]["ci"][r_name(name)], 1e-3)
    assert list(table.loc["tau", ["lower", "upper"]] ** 2) == pytest.approx(reml["tau2_ci_q"], 1e-3)
    if "prediction" in reml:
        assert list(found.prediction_interval[1:3]) == pytest.approx(reml["prediction"], rel=1e-4)


def test_the_posterior_and_bayes_factors_against_a_grid():
    data = BCG[:5]
    bayes, y, v = tc.meta("yi ~ 1", data).bayes, data["yi"].to_numpy(), data["vi"].to_numpy()
    s0, angles = stats.hmean(v) ** 0.5, (np.arange(600) + 0.5) / 600 * np.pi / 2
    tau = np.append(0, s0 * np.tan(angles))[:, None]  # Each angle has equal prior weight.
    spread = np.sqrt((s0**2 + tau**2) / 2)
    mean = spread * np.tan(np.pi * ((np.arange(3000) + 0.5) / 3000 - 0.5))

    def logs(mean):
        return stats.norm.logpdf(y, mean[..., None], np.sqrt(v + tau[..., None] ** 2)).sum(-1)

    def averaged(values):
        return special.logsumexp(values) - np.log(values.size)

    whole = logs(mean)
    evidence = averaged(whole[1:])
    assert bayes.log_evidence == pytest.approx(evidence, abs=4 * bayes.log_evidence_error + 1e-3)
    near_log_bf(bayes.terms.loc["overall"], evidence - averaged(logs(0 * tau)[1:]))
    near_log_bf(bayes.terms.loc["heterogeneity"], evidence - averaged(whole[0]))
    near_posterior(bayes.coefficients.loc["Intercept"], mean[1:], np.exp(whole[1:] - whole.max()))


def test_the_support_interval_is_where_the_profile_falls():
    found = tc.meta("yi ~ 1", BCG).likelihood
    sds = np.sqrt(BCG["vi"].to_numpy() + np.linspace(0, 2, 4001)[:, None] ** 2)
    for end in found.coefficients.loc["Intercept", ["lower", "upper"]]:
        fall = found.loglik - stats.norm.logpdf(BCG["yi"], end, sds).sum(axis=1).max()
        assert fall == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=1e-3)


@settings(derandomize=True, max_examples=4, deadline=None)
@given(st.integers(-9, 9), st.integers(0, 99))
def test_answers_do_not_depend_on_units_or_order(power, seed):
    other = BCG.assign(d=-BCG["yi"] * 10.0**power, se=BCG["vi"] ** 0.5 * 10.0**power)
    first = tc.meta("yi ~ 1", BCG)
    second = tc.meta("d ~ 1", other.sample(frac=1, random_state=seed), variance="se^2")
    assert list(second.frequentist.terms["p"]) == pytest.approx(list(first.frequentist.terms["p"]))
    for term, (value, error, _) in first.bayes.terms.iterrows():
        near_log_bf(second.bayes.terms.loc[term], value, error)


def test_effects_from_one_paper_do_not_count_as_independent():
    paper = np.repeat(range(5), [20, 2, 2, 2, 2])
    y = np.array([0.6, -0.3, 0.1, -0.4, 0.2])[paper] + np.tile([-0.1, 0.1], 14)
    found = tc.meta("yi ~ 1", {"paper": paper, "yi": y, "vi": np.full(28, 0.02)})
    assert found.frequentist.terms.loc["overall", "p"] < 0.001
    assert list(found.verdicts.loc["overall"]) == ["undecided", "independent rows"]
    assert "multilevel meta-analysis" in found.paper() and "diamond" in found.legend()


def test_one_study_with_two_rows_leaves_the_others_their_df():
    found = tc.meta("yi ~ 1 + (1|study)", BCG.assign(study=[1, *range(1, 13)]))
    assert 8 < found.frequentist.coefficients.loc["Intercept", "df"] <= 11


def test_papers_that_agree_still_have_a_test():
    data = {"paper": np.repeat(range(5), 4), "yi": np.tile([0.1, 0.2, 0.3, 0.2], 5)}
    row = tc.meta("yi ~ (1|paper)", data | {"vi": [0.05] * 20}).frequentist.coefficients.iloc[0]
    assert [row["se"], row["df"]] == pytest.approx([0.05, 4], rel=1e-3)


def test_sensitivity_scales_a_stated_prior_of_the_overall_effect():
    scaled = tc.meta("yi ~ 1", BCG, priors={"overall": "normal(0, 0.1)"}).sensitivity()
    wider = tc.meta("yi ~ 1", BCG, priors={"overall": "normal(0, 0.4)"}).bayes.terms.loc["overall"]
    near_log_bf(scaled.terms.loc[("overall", 4.0)], wider["log_bf"], wider["log_bf_error"])
    assert scaled.record.moved == ("Intercept",)


def test_rows_that_agree_leave_no_heterogeneity():
    found = tc.meta("yi ~ 1", {"yi": [0.31, 0.28, 0.35], "vi": [0.02, 0.03, 0.05]})
    assert list(found.frequentist.coefficients.loc["tau", ["estimate", "lower"]]) == [0, 0]
    same = tc.meta("yi ~ 1", {"yi": [0.31, 0.3, 0.305], "vi": [0.02, 0.03, 0.05]})
    assert same.frequentist.coefficients.loc["tau", "upper"] > 0.1 and "agree better" in str(same)
    assert noted(found, "tau is zero") and "Forest plot" in found.report()


def test_it_predicts_simulates_compares_and_pickles():
    plain, wider = (tc.meta(f"yi ~ {right}", CURTIS) for right in ("1", "method"))
    [test] = tc.compare(plain, wider).tests.itertuples()
    assert test.p == pytest.approx(wider.frequentist.terms.loc["method", "p"])
    assert "AIC" in str(tc.compare(plain, wider))
    assert tc.compare(plain, tc.meta("yi ~ method", CURTIS, variance="2 * vi")).tests.empty
    new = plain.predict({"any": [1]}, kind="observation").iloc[0]
    assert list(new[["lower", "upper"]]) == pytest.approx(list(plain.prediction_interval[1:3]))
    assert wider.predict({"method": ["GC"]})["estimate"].iloc[0] == pytest.approx(
        wider.frequentist.coefficients.loc["Intercept", "estimate"]
    )
    assert plain.predict({"any": [1]})["estimate"].iloc[0] == pytest.approx(0.255, abs=5e-4)
    spreads = plain.simulate(3000, truth={"tau": 0.3}).var(axis=1).to_numpy()
    assert spreads == pytest.approx(CURTIS["vi"].to_numpy() + 0.09, rel=0.12)
    assert pickle.loads(pickle.dumps(plain)).to_dict() == plain.to_dict()


def test_eggers_test_is_that_of_the_standard_error_as_a_moderator():
    row = tc.meta("yi ~ 1", BCG).check().table.loc["small studies"]
    known = tc.meta("yi ~ se", BCG.assign(se=BCG["vi"] ** 0.5)).frequentist.coefficients.loc["se"]
    assert [row["value"], row["p"]] == pytest.approx([known["estimate"], known["p"]])
    slipped = BCG.assign(yi=BCG["yi"].mask(BCG.index == 3, 14.6))
    assert any("row 4" in each.problem for each in tc.meta("yi ~ 1", slipped).check().findings)


def test_the_forest_plot_names_each_row_and_the_funnel_holds_them_all():
    found = tc.meta("yi ~ 1", BCG.assign(name=[f"<b>{k}$" for k in range(13)]))
    labels = [each.get_text() for each in found.figure().axes[0].get_yticklabels()]
    assert labels == [*(f"<b>{k}$" for k in range(13)), "Overall"]
    points = found.plot("funnel").axes[0].lines[-1]
    assert list(points.get_ydata() ** 2) == pytest.approx(list(BCG["vi"]))


def test_a_fit_weighted_by_inverse_variances_is_pointed_to_meta():
    assert noted(tc.fit("yi ~ 1", CURTIS, weights="1/vi"), "use meta")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": BCG.assign(vi=BCG["vi"].mask(BCG.index == 2, 0))}, "vi is 0 in row 3"),
        ({"data": BCG.assign(vi=-BCG["vi"])}, "must be above zero"),
        ({"data": BCG.assign(vi=BCG["vi"].mask(BCG.index == 2, 1e-14))}, "same units"),
        ({"data": BCG[:1]}, "at least two rows"),
        ({"variance": "sei"}, "sei.2"),
        ({"variance": "var"}, '"var"'),
        ({"label": "author"}, 'no column "author"'),
        ({"formula": "yi ~ (1|trial)"}, "its own level of trial"),
        ({"formula": "yi ~ factor(trial)"}, "13 coefficients"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.meta(**{"formula": "yi ~ 1", "data": BCG} | options)


@pytest.mark.parametrize(
    ("measure", "data", "message"),
    [
        ("log_odds_ratio", COUNTS.assign(n1=5), "events1 must be a count from 0 to n1.* row 2"),
        ("log_odds_ratio", BCG, "has a column yi already"),
        ("fisher_z", {"r": [0.2, 1.0], "n": [9, 9]}, "between -1 and 1, but is 1 in row 2"),
        ("fisher_z", {"r": [0.2], "n": [3]}, "over 3"),
        ("hedges_g", COUNTS, "no column mean1"),
        ("log_response_ratio", CURTIS.iloc[:, :-2].assign(m2i=0), "Use hedges_g"),
    ],
)
def test_bad_summaries_are_named(measure, data, message):
    with pytest.raises(tc.InputError, match=message):
        tc.effect_sizes(measure, data)


def test_a_zero_count_gets_a_half_and_a_blank_no_effect():
    table = {"a": [0, 2, None], "b": [10, 8, 5], "events2": [3, 3, 3], "n2": [10, 10, 10]}
    with pytest.warns(tc.TercetWarning) as caught:
        found = tc.effect_sizes("log_odds_ratio", table, events1="a", n1="a + b")
    exact = np.log([0.5 / 10.5 / (3.5 / 7.5), 2 / 8 / (3 / 7), np.nan])
    assert list(found["yi"]) == pytest.approx(exact, nan_ok=True)
    assert any("a half was added" in str(each.message) for each in caught)


def test_grafens_lengths_are_given_on_request():
    tree = tc.read_tree("((A,B),(C,(D,E)));", grafen=True)
    assert list(tree.depth[tree.tips]) == pytest.approx([1] * 5)
    assert list(tree.length[tree.tips]) == pytest.approx([0.25, 0.25, 0.5, 0.25, 0.25])


def test_the_commands_give_what_python_does(tmp_path):
    file = tmp_path / "effects.csv"
    command("effect-sizes", "log_odds_ratio", ROOT / "examples/bcg.csv", "-o", file)
    assert command_json("meta", file, "yi ~ 1") == tc.meta("yi ~ 1", file).to_dict()
    assert list(pd.read_csv(file)["yi"]) == pytest.approx(list(BCG["yi"]))
