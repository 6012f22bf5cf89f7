"""ROC analysis against pROC, brute force and closed forms."""

import json
import math
import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from checks import command, command_json, noted, printed
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from support import DATA, table

import tercet as tc

ASAH = table("aSAH")
CASES = json.loads((DATA / "roc_cases.json").read_text())["cases"]
FEW = {
    "ill": [1, 1, 1, 1, 0, 0, 0, 0, 0],
    "a": [7, 5, 9, 3, 1, 5, 2, 4, 6],
    "b": [2.5, 0.1, 0.8, 1.9, 0.4, 1.1, 0.8, 2.2, 0.3],
}


def groups(cases, controls):
    return {"ill": [1] * len(cases) + [0] * len(controls), "a": [*cases, *controls]}


def kernel(values, ill):
    values, ill = np.asarray(values), np.asarray(ill, bool)
    return (np.sign(values[ill][:, None] - values[~ill]) + 1) / 2


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["rows"]))
def test_areas_curves_and_comparisons_are_those_of_proc(case):
    found = tc.roc("outcome ~ s100b + ndka + wfns", ASAH[: case["rows"]], threshold="youden")
    plain, tests = found.areas[["lower_plain", "upper_plain"]], found.frequentist.terms
    for name, expected in case["areas"].items():
        assert [found.auc[name], found.areas["se"][name], *plain.loc[name]] == pytest.approx(
            [expected["auc"], expected["se"], *expected["ci"]], abs=1e-10
        )
        for rate in ("sensitivity", "specificity"):
            own = found.curve.query("marker == @name")[rate]
            np.testing.assert_allclose(own[::-1], expected[rate], atol=1e-10)
    for name, expected in case["differences"].items():
        z = found.frequentist.coefficients["statistic"][name]
        assert [z, tests["p_plain"][name], *plain.loc[name]] == pytest.approx(
            [expected["z"], expected["p"], *expected["ci"]], abs=1e-10
        )
    if case["rows"] == len(ASAH):  # Large groups get the plain answers themselves.
        np.testing.assert_allclose(found.areas[["lower", "upper"]], plain)
        np.testing.assert_allclose(tests["p"], tests["p_plain"])
        test = found.diagnostic(marker="ndka")
        assert test.sensitivity + test.specificity == pytest.approx(case["areas"]["ndka"]["youden"])


def test_middling_groups_get_brunner_and_munzels_test_and_a_logit_interval():
    rows = ASAH[:60]
    found = tc.roc("outcome ~ s100b", rows).frequentist.coefficients.iloc[0]
    peer = stats.brunnermunzel(*(own for _, own in rows.groupby("outcome")["s100b"]))
    assert [found["statistic"], found["p"]] == pytest.approx(list(peer))
    auc, reach = found["estimate"], stats.t.ppf(0.975, found["df"]) * found["se"]
    odds = auc / (1 - auc) * np.exp(np.array([-1, 1]) * reach / auc / (1 - auc))
    np.testing.assert_allclose(found[["lower", "upper"]], odds / (1 + odds))


def test_small_groups_get_every_permutation_and_every_swap():
    def studentised(ill):
        pairs = kernel(FEW["a"], ill)
        variance = pairs.mean(1).var(ddof=1) / 4 + pairs.mean(0).var(ddof=1) / 5
        return abs(pairs.mean() - 0.5) / math.sqrt(variance) if variance else math.inf

    def difference(swaps):
        first, second = np.where(swaps, ranks[::-1], ranks)
        return abs((kernel(first, FEW["ill"]) - kernel(second, FEW["ill"])).mean())

    ranks = stats.rankdata([FEW["a"], FEW["b"]], axis=1)
    shuffled = np.array([studentised(np.isin(range(9), x)) for x in combinations(range(9), 4)])
    swapped = np.array([difference(swaps) for swaps in product([0, 1], repeat=9)])
    p = tc.roc("ill ~ a + b", FEW).frequentist.terms["p"]
    assert p["a"] == pytest.approx(np.mean(shuffled >= shuffled[0] - 1e-9))
    assert p["a - b"] == pytest.approx(np.mean(swapped >= swapped[0] - 1e-9))


@pytest.mark.slow
def test_sampled_permutations_of_a_rare_disease_agree_with_the_exact_chances():
    """With two values, an arrangement is a number of positive cases, which is hypergeometric."""

    def analysed(k):
        return tc.roc(
            "ill ~ a", groups(1.0 * (np.arange(7) < k), 1.0 * (np.arange(300) < 100 - k))
        ).frequentist

    sizes = np.array([abs(analysed(k).terms["statistic"]["a"]) for k in range(8)])
    exact = stats.hypergeom.pmf(range(8), 307, 100, 7)[sizes >= sizes[5]].sum()
    assert analysed(5).terms["p"]["a"] == pytest.approx(exact, abs=4 * math.sqrt(exact / 1e5))


@pytest.mark.parametrize(("m", "n"), [(5, 5), (5, 10)])
def test_the_exact_level_of_small_groups(m, n):
    """Every arrangement is equally likely, so the level is the largest p under 0.05."""
    values = np.arange(m + n)
    orders = sorted(combinations(values, m), key=sum)[: 12 if n == 5 else 110 : 1 if n == 5 else 4]
    found = (tc.roc("ill ~ a", {"ill": np.isin(values, x) * 1, "a": values}) for x in orders)
    p = np.array([each.frequentist.terms["p"]["a"] for each in found])
    assert 0.03 <= p[p < 0.05].max() <= 0.05


def brute_fall(pairs, area):
    """With a spare case and control, which are beyond all the others on the side of `area`."""
    (m, n), bound = pairs.shape, float(area > pairs.mean())
    whole = np.pad(pairs, (0, 1), constant_values=bound)

    def gaps(x):
        u, v = x[: m + 1], x[m + 1 :]
        return [u.sum() - 1, v.sum() - 1, u @ whole @ v - area]

    start = np.r_[np.full(m + 1, 1 / (m + 1)), np.full(n + 1, 1 / (n + 1))]
    return optimize.minimize(
        lambda x: -np.log(m * x[:m]).sum() - np.log(n * x[m + 1 : -1]).sum(),
        start,
        method="SLSQP",
        bounds=[(1e-12, 1)] * len(start),
        constraints={"type": "eq", "fun": gaps},
        options={"ftol": 1e-11, "maxiter": 300},
    ).fun


@pytest.mark.slow
@pytest.mark.parametrize("term", ["a", "a - b"])
def test_likelihood_and_posterior_against_a_general_optimiser(term):
    found, pairs = tc.roc("ill ~ a + b", FEW), kernel(FEW["a"], FEW["ill"])
    shares, name = (np.arange(50) + 0.5) / 50, "auc[a]"
    values, prior = shares, np.ones(50)
    if term != "a":
        pairs, name, values = (pairs - kernel(FEW["b"], FEW["ill"]) + 1) / 2, term, 2 * shares - 1
        prior = stats.cauchy.pdf(values, scale=0.1464466)
    null = brute_fall(pairs, 0.5)
    assert found.likelihood.terms["log_lr"][term] == pytest.approx(null, abs=1e-3)
    for end in found.likelihood.coefficients.loc[name, ["lower", "upper"]]:
        share = end if term == "a" else (end + 1) / 2
        assert brute_fall(pairs, share) == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=1e-3)
    weights = prior / prior.sum() * np.exp([-brute_fall(pairs, x) for x in shares])
    assert found.bayes.terms["log_bf"][term] == pytest.approx(
        null + np.log(weights.sum()), abs=2e-3
    )
    mean = np.average(values, weights=weights)
    sd = math.sqrt(np.average((values - mean) ** 2, weights=weights))
    assert list(found.bayes.coefficients.loc[name][:2]) == pytest.approx([mean, sd], abs=1e-3)


@pytest.mark.parametrize(("m", "n"), [(5, 5), (40, 6), (3000, 9000)])
def test_groups_that_do_not_overlap_are_like_so_many_successes(m, n):
    found, k = tc.roc("ill ~ a", groups(range(n, m + n), range(n))), min(m, n)
    assert found.auc == 1 and noted(found, "do not overlap")
    assert found.likelihood.terms["log_lr"]["a"] == pytest.approx(k * math.log(2))
    assert found.bayes.terms["log_bf"]["a"] == pytest.approx(
        k * math.log(2) - math.log(k + 1), abs=1e-3
    )
    ends = found.bayes.coefficients.loc["auc[a]", ["lower", "upper"]]
    np.testing.assert_allclose(1 - ends, 1 - stats.beta.ppf([0.025, 0.975], k + 1, 1), rtol=2e-3)
    assert found.areas["lower"]["a"] == pytest.approx(0.025 ** (1 / k))
    assert 0 < found.frequentist.terms["p"]["a"] < 0.01


@pytest.mark.slow
def test_large_samples_bring_the_three_intervals_together():
    rng, ill = np.random.default_rng(0), np.arange(20_000) % 3 == 0
    a, noise = rng.normal(size=(2, len(ill)))
    found = tc.roc("ill ~ a + b", {"ill": ill, "a": a + ill, "b": a + noise + ill})
    confidence, *others = (
        answer.coefficients[["lower", "upper"]]
        for answer in (found.frequentist, found.likelihood, found.bayes)
    )
    for ends in others:
        np.testing.assert_allclose(ends, confidence, atol=2e-4)
    assert set(found.verdicts["finding"]) == {"effect"}
    assert len(found.to_dict()["curve"]) < 8000 < len(found.curve)


def test_markers_that_rank_alike_do_not_differ():
    found = tc.roc("outcome ~ s100b + log(s100b)", ASAH)
    row = found.areas.iloc[2]
    assert row["estimate"] == 0 and row["lower"] == pytest.approx(0.025 ** (1 / 41) - 1)
    assert found.frequentist.terms["p"].iloc[2] == 1 and noted(found, "equally well")


@pytest.mark.slow
@settings(derandomize=True, max_examples=6, deadline=None, database=None, phases=[Phase.generate])
@given(st.integers(0, 1000), st.sampled_from([8, 26, 90]), st.integers(-12, 12), st.booleans())
def test_units_names_direction_and_row_order_change_nothing(seed, rows, power, flipped):
    rng, ill = np.random.default_rng(seed), np.arange(rows) % 2
    data = pd.DataFrame(rng.normal(ill, 1, (2, rows)).round(1).T, columns=["a", "b"])
    names = ["z", "m"] if flipped else ["m", "z"]
    changed = (data * -(10.0**power)).assign(ill=np.take(names, ill)).iloc[rng.permutation(rows)]
    first = tc.roc("ill ~ a + b", data.assign(ill=ill))
    second = tc.roc("ill ~ a + b", changed, direction="higher" if flipped else "lower")
    np.testing.assert_allclose(second.areas, first.areas, atol=1e-12)
    for answer, column, error in [("frequentist", "p", 1e-12), ("bayes", "log_bf", 2e-3)]:
        ours, theirs = (getattr(each, answer).terms[column] for each in (first, second))
        np.testing.assert_allclose(theirs, ours, atol=error)


@pytest.mark.parametrize(
    ("ill", "well"),
    [
        (1, 0),
        (2, 1),
        (True, False),
        ("Yes", "no"),
        ("case", "control"),
        ("cancer", "healthy"),
        ("Cancer", "Normal"),
        ("TB", "non-TB"),
        ("COVID", "Healthy donor"),
        ("ja", "nein"),
    ],
)
def test_the_cases_are_recognised_and_stated(ill, well):
    found = tc.roc("state ~ a", {"state": [ill] * 4 + [well] * 5, "a": FEW["a"]})
    assert found.auc == kernel(FEW["a"], FEW["ill"]).mean()
    assert f"cases 4 with state = {ill}".lower() in printed(found).lower()


def test_the_direction_is_never_taken_from_the_data():
    found = tc.roc("outcome ~ s100b", ASAH, success="Good")
    assert found.auc < 0.5 and noted(found, "under 0.5", '"lower"', "0.731")
    mixed = tc.roc("outcome ~ s100b + ndka", ASAH, direction="higher,lower").auc
    assert list(mixed) == pytest.approx([0.7313686, 1 - 0.6119580])


@pytest.mark.slow
@pytest.mark.parametrize(("direction", "threshold"), [("higher", 0.1 + 0.2), ("lower", 0.1)])
def test_a_threshold_is_handed_to_diagnostic(direction, threshold):
    values, ill = ASAH["s100b"], ASAH["outcome"] == "Poor"
    positive = values >= 0.3 if direction == "higher" else values <= 0.1
    [tn, fp], [fn, tp] = pd.crosstab(ill, positive).to_numpy()
    found = tc.roc("outcome ~ s100b", ASAH, direction=direction)
    test = found.diagnostic(threshold, prevalence="5%")
    assert test.ppv == tc.diagnostic("5%", tp=tp, fn=fn, fp=fp, tn=tn).ppv
    assert test.update("+").notes == test.notes and "positive if s100b" in test.notes[0]


def test_ordered_grades_are_a_marker():
    names = ["none", "mild", "fair", "bad", "worst"]
    graded = ASAH.assign(wfns=pd.Categorical.from_codes(ASAH["wfns"] - 1, names, ordered=True))
    found, peer = tc.roc("outcome ~ wfns", graded, threshold="bad"), tc.roc("outcome ~ wfns", ASAH)
    assert found.auc == peer.auc and list(found.curve["threshold"][1:]) == names[::-1]
    assert "none < mild" in printed(found) and "wfns ≥ bad" in printed(found)
    assert found.check().table["result"]["ties[wfns]"] == "finding"


def test_a_true_or_false_marker_has_the_mean_of_its_two_rates():
    found = tc.roc("ill ~ a", groups([True, True, True, False], [True, False, False, False, False]))
    assert found.auc == pytest.approx((3 / 4 + 4 / 5) / 2)


def test_a_marker_that_is_extreme_both_ways_is_noticed():
    cases = np.r_[np.arange(-40, -20), np.arange(20, 40)]
    found = tc.roc("ill ~ a", groups(cases, np.arange(-20, 20)))
    assert found.auc == 0.5 and noted(found, "both sides of the diagonal")


def test_influence_is_what_leaving_a_row_out_does():
    data, whole = pd.DataFrame(FEW), kernel(FEW["a"], FEW["ill"]).mean()
    moved = max(
        abs(kernel(*data.drop(j)[["a", "ill"]].T.to_numpy()).mean() - whole) for j in range(9)
    )
    assert tc.roc("ill ~ a", data).check().table["value"]["influence[a]"] == pytest.approx(moved)


def repeated(means, ill):
    noise = np.random.default_rng(0).normal(0, 0.2, 12 * len(means))
    rows = {"patient": np.arange(len(means)), "ill": ill, "a": np.array(means, float)}
    return pd.DataFrame({name: np.repeat(x, 12) for name, x in rows.items()}).assign(
        a=lambda d: d.a + noise
    )


@pytest.mark.slow
def test_repeated_rows_are_judged_by_patient():
    data = repeated(FEW["a"], FEW["ill"])
    found, means = tc.roc("ill ~ a", data), tc.roc("ill ~ a", data.groupby("patient").mean())
    assert found.frequentist.terms["p"]["a"] < 1e-6
    assert list(found.verdicts.loc["a"]) == ["undecided", "independent rows"]
    pd.testing.assert_frame_equal(found.safer().frequentist.terms, means.frequentist.terms)
    assert all("mean of each patient" in x for x in (printed(found), found.paper(), found.legend()))
    assert "n = 4 cases" in found.legend()
    data.loc[0, "ill"] = 0  # One patient then has both outcomes, and no mean can stand for them.
    mixed = tc.roc("ill ~ a", data)
    assert mixed.verdicts["finding"]["a"] == "unreliable" and "AUC was" not in mixed.paper()
    clear = tc.roc("ill ~ a", repeated(np.arange(30) / 10, np.arange(30) > 14))
    assert list(clear.verdicts.loc["a"]) == ["effect", ""] and noted(clear, "too narrow")


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("s100b ~ outcome", {}, "The outcome goes on the left"),
        ("wfns ~ s100b", {}, '"wfns" has 5 values'),
        ("I(ndka > 0) ~ s100b", {}, "has 1 value"),
        ("I(ndka > 400) ~ s100b", {}, "Only one row"),
        ("I(wfns > 2) ~ outcome", {}, '"outcome" holds labels'),
        ("outcome ~ I(0 * ndka)", {}, "ndka"),
        ("outcome ~ s100b * ndka", {}, "markers alone"),
        ("outcome ~ s100b + (1|wfns)", {}, "markers alone"),
        ("outcome ~ 1", {}, "markers alone"),
        ("outcome ~ poly(ndka, 2)", {}, "several columns"),
        ("outcome ~ ndka", {"success": "dead"}, '"dead" is not a value'),
        ("outcome ~ ndka", {"direction": "auto"}, "higher"),
        ("outcome ~ ndka", {"direction": ["lower", "lower"]}, "2 words for 1 marker"),
        ("outcome ~ ndka", {"threshold": "best"}, 'a number or "youden", not "best"'),
        ("outcome ~ ndka", {"threshold": math.nan}, "a number"),
        ("outcome ~ ndka + s100b", {"threshold": 3}, "1 value for 2 markers"),
        ("outcome ~ ndka", {"prevalence": "5%"}, "needs a threshold"),
    ],
)
def test_mistakes(formula, options, words):
    with pytest.raises(tc.InputError, match=words):
        tc.roc(formula, ASAH, **options)


@pytest.mark.slow
def test_it_is_told_drawn_and_kept():
    data = ASAH.rename(columns={"ndka": "<b>$x$"})
    found = tc.roc("outcome ~ s100b + `<b>$x$`", data, threshold=[0.22, 11], prevalence="10%")
    assert "0.73 (95% CI 0.63 to 0.83" in found.paper() and "DeLong, E. R." in found.paper()
    assert "n = 41 cases" in found.legend() and "sensitivity was 63%" in found.legend()
    [axes] = found.figure(labels={"s100b": "S100β"}).axes
    assert axes.get_legend().get_texts()[0].get_text() == "S100β: AUC 0.73 (0.63 to 0.83)"
    assert np.trapezoid(*axes.lines[1].get_data()[::-1]) == pytest.approx(found.auc["s100b"])
    page = found.report()
    assert "<b>$x$" not in page and "share of pairs tied" in page
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()


@pytest.mark.slow
def test_the_command():
    words = "roc", DATA / "aSAH.csv", "outcome ~ s100b", "--threshold", "0.22"
    found = command_json(*words, "--prevalence", "10%", "--check")
    assert found["auc"] == pytest.approx(CASES[0]["areas"]["s100b"]["auc"])
    assert found["thresholds"]["s100b"]["tp"] == 26 and found["check"]["findings"] == []
    assert found["diagnostic"]["s100b"]["prevalence"] == 0.1
    assert found["verdicts"]["s100b"]["finding"] == "effect"
    assert command(*words[:4], "0,22").exit_code == 2


ASSAY = pd.DataFrame(
    {
        "ill": [0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 0],
        "conc": ["<0.5", "<0.2", "0.5", "<0.5", "2", "3.5", "7", ">40", "40", ">40", "n/a"],
    }
)


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_values_beyond_a_limit_are_tied_there(direction):
    scored = ASSAY.assign(conc=[0, 0, 0.5, 0, 2, 3.5, 7, 99, 40, 99, np.nan])
    found, twin = (
        tc.roc("ill ~ conc", x, direction=direction, threshold=0.5) for x in (ASSAY, scored)
    )
    assert found.auc == pytest.approx(20 / 25 if direction == "higher" else 5 / 25)
    pd.testing.assert_frame_equal(found.areas, twin.areas)
    assert found.to_dict()["thresholds"] == twin.to_dict()["thresholds"]
    assert noted(found, "3 values below a detection limit of 0.5")
    assert noted(found, "2 values above a detection limit of 40")
    assert printed(pickle.loads(pickle.dumps(found))) == printed(found)


def test_the_best_threshold_can_be_a_limit():
    data = {"ill": [1, 1, 1, 0, 0, 0], "conc": ["<0.5", "<0.5", "<0.5", "0.5", "2", "3"]}
    found = tc.roc("ill ~ conc", data, direction="lower", threshold="youden")
    assert found.to_dict()["thresholds"]["conc"]["rule"] == "< 0.5"


@pytest.mark.parametrize(
    ("formula", "cells", "options", "said"),
    [
        ("ill ~ conc", {"2": "0.3"}, {}, r'row 1 .* says "<0.5" and row 5 .* says "0.3"'),
        ("ill ~ conc", {"2": ">5"}, {}, r'row 5 .* says ">5" and row 7 .* says "7"'),
        ("ill ~ conc", {}, {"threshold": 0.3}, "beyond its detection limit of 0.5"),
        ("ill ~ log(conc)", {}, {}, "Use conc alone"),
    ],
)
def test_limits_that_leave_the_order_unknown_are_refused(formula, cells, options, said):
    with pytest.raises(tc.InputError, match=said):
        tc.roc(formula, ASSAY.assign(conc=[cells.get(x, x) for x in ASSAY["conc"]]), **options)
