"""How Surv() and detection limits are read, and what is refused."""

import numpy as np
import pandas as pd
import pytest

import tercet as tc

TIMES = pd.DataFrame(
    {"time": [3, 5, 5, 8, 9, 12, 6, 10, 12, 14], "died": [1, 1, 0, 1, 1, 1, 0, 1, 0, 1]}
).assign(f=list("ababababab"), start=1)
VALUES = [0.5, 0.5, 1.25, 0.75, 2.5, 40, 3.5, 8.25, 12.5, 40]
CELLS = ["<0.5", "< 0.5", "1.25", "0.75", "2.5", ">40", "3.5", "8.25", "12.5", "≥40"]
ASSAY = pd.DataFrame({"conc": CELLS, "f": np.repeat(["a", "b"], 5)})
BOUNDS = ASSAY.assign(
    low=[np.nan] * 2 + VALUES[2:], high=np.where(np.equal(VALUES, 40), np.inf, VALUES)
)


def loglik(formula, data, **options):
    return tc.fit(formula, data, **options).likelihood.loglik


@pytest.mark.parametrize(
    ("codes", "said"),
    [
        ((1, 2), "died = 2"),
        ((False, True), "died = TRUE"),
        (("No", "Yes"), "died = Yes"),
        (("censored", "Dead"), "died = Dead"),
        (("alive", "died"), "died = died"),
    ],
)
def test_events_in_other_codes_are_read_as_stated(codes, said):
    fit = tc.fit("Surv(time, died) ~ f", TIMES.assign(died=[codes[j] for j in TIMES["died"]]))
    assert fit.likelihood.loglik == loglik("Surv(time, died) ~ f", TIMES)
    assert fit.fitted_model.model.response.censoring.event == said


@pytest.mark.parametrize(
    "left", ["Surv(time, event = died)", "Surv(start, time, died == 1)", "Surv(time / 7, died)"]
)
def test_other_ways_to_write_the_response(left):
    assert loglik(f"{left} ~ f", TIMES) == pytest.approx(loglik("Surv(time, died) ~ f", TIMES))


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("Surv(time, died) ~ f", {"died": [0, 1, 2, 1, 0] * 2}, {}, "died == 1 or died == 2"),
        ("Surv(time, died) ~ f", {"died": ["x", "y"] * 5}, {}, 'died == "x" or died == "y"'),
        ("Surv(time, alive) ~ f", {"alive": [0, 1] * 5}, {}, "alive == 0 or alive == 1"),
        ("Surv(time, died) ~ f", {"died": 0}, {}, "There are no events"),
        ("Surv(time, died) ~ f", {"time": np.arange(-1, 9)}, {}, "cannot be negative, but row"),
        ("Surv(time, died) ~ f", {"time": range(10)}, {"family": "weibull"}, "above zero, but row"),
        ("Surv(start, time, died) ~ f", {"start": 4}, {}, r"In row \d of .* time is before start"),
        ("Surv(start, time, died) ~ f", {"start": 3}, {}, "no time at risk"),
        ("Surv(start, time, died) ~ f", {}, {"family": "weibull"}, "Late entry needs"),
        ("Surv(time, died) ~ f", {}, {"family": "gamma"}, "gamma family cannot allow"),
        ("Surv(time, died) ~ f + strata(f)", {}, {}, r"f cannot be told from strata\(f\)"),
        ("Surv(time, died) ~ strata(f)", {}, {"family": "weibull"}, "only a Cox model"),
        ("Surv(time, died) ~ cluster(f)", {}, {}, "add a group term"),
        ('Surv(time, died, type = "mstate") ~ f', {}, {}, "none of the forms"),
        ('Surv(time, died, type = "left") ~ f', {}, {"family": "cox"}, "order of the events"),
        ('Surv(time, start, type = "interval2") ~ f', {}, {}, "time is above start"),
        ("Surv(time, died) ~ 1", {"died": [1] + [0] * 9}, {"family": "weibull"}, "Fewer than two"),
        (
            "Surv(time, died) ~ f",
            {"time": [9, 20, *range(1, 9)], "died": [1, 1] + [0] * 8},
            {"family": "lognormal"},
            "no noise",
        ),
    ],
)
def test_bad_input_is_named(formula, changes, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.fit(formula, TIMES.assign(**changes), **options)


def test_other_analyses_point_to_those_that_allow_for_censoring():
    with pytest.raises(tc.InputError, match="in survival or fit"):
        tc.ttest("Surv(time, died) ~ f", TIMES)
    with pytest.raises(tc.InputError, match="response of fit, such a column is censored"):
        tc.ttest("conc ~ f", ASSAY)


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_limits_in_cells_are_bounds(family, tmp_path):
    expected = loglik('Surv(low, high, type = "interval2") ~ f', BOUNDS, family=family)
    assert loglik("conc ~ f", ASSAY, family=family) == pytest.approx(expected)
    path = tmp_path / "assay.csv"
    path.write_text(ASSAY.to_csv(sep=";", index=False).replace(".", ","), encoding="utf-8")
    fit = tc.fit("conc ~ f", path, family=family)
    assert fit.likelihood.loglik == pytest.approx(expected)
    assert "2 below 0.5; 2 above 40" in fit.fitted_model.warnings[0]
    updated = tc.fit("conc ~ f", ASSAY[:9], family=family).update(ASSAY[9:])
    assert updated.likelihood.loglik == pytest.approx(expected)


def test_a_limit_follows_its_column_through_a_transformation():
    plain = tc.fit("conc ~ f", ASSAY, family="lognormal").likelihood.coefficients["estimate"]
    for left, sign in (("log(conc)", 1), ("-log(conc)", -1), ("log(1 / conc)", -1)):
        found = tc.fit(f"I({left}) ~ f", ASSAY).likelihood.coefficients["estimate"]
        assert found["f[b]"] == pytest.approx(sign * plain["f[b]"])
    with pytest.raises(tc.InputError, match="beyond a detection limit"):
        tc.fit("abs(conc - 3) ~ f", ASSAY)


@pytest.mark.parametrize("word", ["<LOD", "< LOQ", "Undetermined", "ND", "BLQ", "below detection"])
@pytest.mark.parametrize("count", [1, 8])
def test_a_limit_that_is_not_given_is_asked_for(word, count):
    with pytest.raises(tc.InputError, match="What is the detection limit") as refusal:
        tc.fit("conc ~ f", ASSAY.assign(conc=[word] * count + VALUES[count:]))
    assert not any(advice in str(refusal.value) for advice in ("missing", "empty", "drop"))


@pytest.mark.parametrize(
    ("gap", "missing"), [("n/a", None), ("NaN", None), ("#N/A", None), ("-", "-")]
)
def test_any_missing_cell_can_stand_beside_a_limit(gap, missing):
    data = ASSAY.assign(conc=[*CELLS[:3], gap, *CELLS[4:]])
    assert loglik("conc ~ f", tc.read_table(data, missing=missing)) == loglik(
        "conc ~ f", ASSAY.drop(3)
    )
    data.loc[4, "conc"] = "2,5"  # The fault is then this cell, and not the limits.
    with pytest.raises(tc.InputError, match="mixes decimal points and decimal commas"):
        tc.fit("conc ~ f", tc.read_table(data, missing=missing))


def test_classes_with_signs_stay_groups():
    assert tc.fit("conc ~ f", ASSAY.assign(conc=["<5", ">5"] * 5)).family == "binomial"


@pytest.mark.slow
def test_power_keeps_limits_and_open_bounds():
    values = np.random.default_rng(0).normal(np.repeat([0, 1], 30))
    table = {"f": np.repeat(["a", "b"], 30), "y": [str(y) if y > -0.5 else "<-0.5" for y in values]}
    table |= {"low": np.where(values > -0.5, values, np.nan), "high": values.clip(-0.5)}
    plan = {"n": 20, "effect": {"f[b]": 1, "sigma": 1}, "repeats": 200, "bayes": False}
    plans = [
        tc.power(tc.fit(f"{y} ~ f", table, family="gaussian"), **plan)
        for y in ("y", 'Surv(low, high, type = "interval2")')
    ]
    assert plans[0].power == plans[1].power == pytest.approx(0.56, abs=0.1)  # The t-test's.


@pytest.mark.slow
def test_a_negative_mean_of_positive_amounts_leads_to_the_lognormal():
    table = {"f": np.repeat(["a", "b"], 5), "cfu": ["<10"] * 3 + [20, 10, 200, 2000, 100, 240, 999]}
    assert tc.fit("cfu ~ f", table).safer().family == "lognormal"
    table["cfu"] = ["<10"] * 2 + [12, 11, 13, 15, 14, 17, 12, 16]
    assert tc.fit("cfu ~ f", table).safer().family == "gaussian"


@pytest.mark.parametrize("cell", ["<0,5 ng/ml", "<LOD (0.5)", "<1:10", "N/D", "OVRFLW", "10+"])
def test_no_message_advises_dropping_a_bound(cell):
    with pytest.raises(tc.InputError, match=r'"<0\.5"') as refusal:
        tc.fit("y ~ 1", {"y": [1.5, 2.5, 3.5, 4.5, cell]})
    assert "missing" not in str(refusal.value)
