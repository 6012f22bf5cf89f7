"""The log-rank test against its definition, Prism's layout, and the figure."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import DATA, table

import tercet as tc

pytestmark = pytest.mark.slow

FORMULA = "Surv(time, died) ~ f"
MICE = pd.DataFrame(
    {"time": [3, 5, 5, 8, 9, 6, 10, 12, 12, 15], "died": [1, 1, 1, 0, 1, 1, 1, 1, 0, 0]}
).assign(f=np.repeat(["vehicle", "drug"], 5))


def log_rank(data, treated):
    excess = variance = 0.0
    entries, strata = data.get("entry", 0), data.get("sex", 0 * data["died"])
    for stratum, time in set(
        zip(strata[data["died"] == 1], data["time"][data["died"] == 1], strict=True)
    ):
        at_risk = ((data["time"] >= time) & (entries < time) & (strata == stratum)).to_numpy()
        dying = at_risk & ((data["time"] == time) & (data["died"] == 1)).to_numpy()
        share, n, d = treated[..., at_risk].mean(axis=-1), at_risk.sum(), dying.sum()
        excess = excess + treated[..., dying].sum(axis=-1) - d * share
        variance = variance + d * share * (1 - share) * (n - d) / max(n - 1, 1)
    return excess**2 / variance


def test_small_groups_get_the_exact_permutation_p():
    every = np.array([np.isin(range(10), rows) for rows in combinations(range(10), 5)])
    statistics, row = log_rank(MICE, every), tc.survival(FORMULA, MICE).frequentist.terms.loc["f"]
    assert row["statistic"] == pytest.approx(statistics[0])
    assert row["p"] == pytest.approx(np.mean(statistics >= statistics[0] - 1e-9))
    assert row["p_plain"] < row["p"]


def test_strata_and_late_entry():
    data = table("channing").rename(columns={"exit": "time", "cens": "died"})
    data["f"] = np.arange(len(data)) % 2
    found = tc.survival("Surv(entry, time, died) ~ f + strata(sex)", data).frequentist.terms
    assert found["statistic"]["f"] == pytest.approx(log_rank(data, data["f"].to_numpy()))
    notes = tc.survival("Surv(entry, time, died) ~ sex", data).notes
    assert any("Few rows of sex = Male had entered" in note for note in notes)


def test_pairs_are_tested_on_their_own_rows():
    data = table("veteran").rename(columns={"status": "died", "celltype": "f"})
    pairs = tc.survival(FORMULA, data).contrasts(adjust="none").frequentist.terms
    two = data[data["f"].isin(["adeno", "large"])]
    expected = log_rank(two, (two["f"] == "adeno").to_numpy())
    assert pairs["statistic"]["adeno / large"] ** 2 == pytest.approx(expected)


def test_a_sampled_p_ignores_the_order_of_the_rows_and_the_names():
    data = table("veteran").rename(columns={"status": "died", "celltype": "f"})[::3]
    other = data[::-1].assign(f=data["f"].str[::-1])
    first, second = (
        tc.survival(FORMULA, each).frequentist.terms.loc["f"] for each in (data, other)
    )
    assert "simulated" in first["test"] and first["p"] == second["p"]


def test_prisms_layout_is_its_long_twin():
    path = DATA / "layouts" / "survival.xlsx"
    long = tc.survival("Surv(Survival_days, Died) ~ Group", tc.read_table(path, sheet="long"))
    wide = tc.read_table(path, sheet="prism")
    for found in (tc.survival(wide), tc.survival("Surv(Day, Dead) ~ Arm", wide)):
        assert found.medians.sort_index().equals(long.medians)
        assert found.likelihood.loglik == pytest.approx(long.likelihood.loglik)


@pytest.mark.parametrize(
    ("gap", "missing"),
    [("n/a", None), ("NaN", None), ("#N/A", None), (".", None), ("-", "-"), (-99, "-99")],
)
def test_prisms_layout_takes_any_missing_cell_for_an_empty_one(gap, missing):
    def medians(gap, **options):
        marks = {"A": [1, 0, 1, *[gap] * 3], "B": [*[gap] * 3, 1, 1, 0]}
        return tc.survival(tc.read_table({"Days": range(3, 9)} | marks, **options)).medians

    pd.testing.assert_frame_equal(medians(gap, missing=missing), medians(""))


def test_numbers_and_several_columns_are_groups():
    data = pd.concat([MICE] * 2).assign(dose=[0, 10, 20, 30] * 5, sex=[1] * 10 + [2] * 10)
    assert tc.survival("Surv(time, died) ~ dose", data).frequentist.terms["df"]["dose"] == 3
    crossed = tc.survival("Surv(time, died) ~ f + sex", data).medians
    assert list(crossed.index) == ["drug, 1", "drug, 2", "vehicle, 1", "vehicle, 2"]
    with pytest.raises(tc.InputError, match="For group terms or offsets, use fit"):
        tc.survival(f"{FORMULA} + (1|dose)", data)


def test_one_curve_has_a_median_and_no_tests():
    found = tc.survival("Surv(time, died) ~ 1", MICE.assign(died=[1, 1] + [0] * 8))
    assert np.isnan(found.medians["estimate"]["all"]) and found.verdicts.empty
    assert "not reached" in str(found) and "confidence bands" in found.legend()


def test_the_figure_has_the_curves_their_censorings_and_the_numbers_at_risk():
    found = tc.survival(FORMULA, MICE)
    [axes] = found.figure(labels={"f[drug]": "Drug"}).axes
    ticks, steps = axes.lines[:2]  # The control comes first.
    own = found.curves.query("group == 'vehicle'")
    assert list(steps.get_ydata()) == pytest.approx([100, *100 * own["survival"]])
    assert list(ticks.get_xdata()) == [8]
    counts = [str((MICE["time"][5:] >= time).sum()) for time in axes.get_xticks()]
    assert [text.get_text() for text in axes.texts][-len(counts) - 1 :] == [*counts, "Drug"]
    assert "log-rank χ²(1)" in found.legend() and "permutation p" in found.paper()


def test_a_group_that_is_never_at_risk_says_nothing():
    found = tc.survival(FORMULA, {"time": range(1, 7), "died": [0] * 3 + [1] * 3, "f": [*"aaabbb"]})
    assert found.verdicts["finding"]["f"] == "undecided"
    assert found.bayes.terms["log_bf"]["f"] == pytest.approx(0, abs=0.02)
    assert "f = a has no row at risk" in " ".join(found.notes)


@pytest.mark.parametrize("stray", ["1*", "O", "2"])
def test_a_stray_cell_does_not_cost_prisms_layout_a_group(stray):
    marks = {"A": [1, 0, *[""] * 4], "B": ["", "", 1, 1, "", ""], "C": [*[""] * 4, 1, stray]}
    with pytest.raises(tc.InputError, match=r'"C" looks like a group.*row 6'):
        tc.survival({"Days": range(3, 9)} | marks)


@pytest.mark.parametrize("column", ["time", "died"])
def test_survivors_that_were_left_blank_are_not_dropped(column):
    with pytest.raises(tc.InputError, match=f"{column} is empty, and none of the other rows"):
        tc.survival(FORMULA, MICE.assign(**{column: MICE[column].where(MICE["died"] == 1)}))


@pytest.mark.parametrize("name", ["CNSR", "event_free", "survived_30d", "right_censored"])
def test_a_column_whose_yes_may_mean_no_event_is_refused(name):
    with pytest.raises(tc.InputError, match="not clear which rows had the event"):
        tc.survival(f"Surv(time, {name}) ~ f", MICE.rename(columns={"died": name}))


def test_an_infinite_hazard_ratio_is_given_by_its_bound():
    found = tc.survival(FORMULA, MICE.assign(died=MICE["died"] * (MICE["f"] == "vehicle")))
    bound = np.exp(-found.frequentist.coefficients["lower"].iloc[0])
    assert f"the hazard was at most {bound:.3g} times as high for drug" in found.legend()
