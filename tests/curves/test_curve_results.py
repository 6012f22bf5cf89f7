"""What a curve says, draws and refuses."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from checks import command
from scipy import stats
from support import ROOT

import tercet as tc

RYEGRASS = pd.read_csv(ROOT / "examples/ryegrass.csv")
DOSES = np.array([0, 0.03, 0.1, 0.3, 1, 3, 10, 30])


@cache
def ryegrass(**options):
    return tc.curve("rootl ~ conc", RYEGRASS, **options)


def falling(x, ec50=1):
    return 10 + 90 / (1 + (x / ec50) ** 1.2)


def said(curve):
    return " ".join(str(curve).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": RYEGRASS[RYEGRASS["conc"] < 3]}, "conc has only 3 values, too few for 4 param"),
        ({"data": RYEGRASS.iloc[[0, 7, 12, 20]]}, "4 rows, which leaves none to show the scatter"),
        ({"data": RYEGRASS.assign(rootl=3.0)}, '"rootl" is 3 in every row'),
        ({"data": RYEGRASS.assign(rootl=falling(RYEGRASS["conc"]))}, "passes through .* exactly"),
        ({"data": RYEGRASS.assign(conc=RYEGRASS["conc"] - 9)}, r"row 1 .* I\(10\^conc\)"),
        ({"formula": "rootl ~ log10(conc)"}, "takes the dose itself, zeros included"),
        ({"formula": "rootl ~ conc + I(conc^2)"}, "one dose or time"),
        ({"formula": "rootl ~ I(conc + 2000)", "shape": "exponential_decay"}, "data begin at 2000"),
        ({"shape": "gomperz"}, 'Did you mean "gompertz"'),
        ({"shape": "loglogistic2"}, "runs between 0 and 1"),
        ({"shape": "a * exp(-k * conc)", "start": {"a": 1}}, '"k" .* has no starting value'),
        ({"shape": "a * b * conc", "start": {"a": 1, "b": 1}}, "cannot tell a and b apart"),
        ({"shape": "a * log(b - conc)", "start": {"a": 1, "b": -1}}, "finite number, but row 1"),
        ({"shape": "a * open(conc)", "start": {"a": 1}}, 'no function "open"'),
        ({"start": {"ec50": 3}}, "finds its own starting values"),
        ({"fixed": {"bottom": 0}}, '"bottom", which is not a parameter'),
        ({"fixed": {"slope": -1}}, "rootl falls with conc.* Fix it at 1"),
        ({"fixed": {"ec50": 0}}, "above zero"),
        ({"fixed": {"upper": "top"}}, "should be a number"),
        ({"shared": "slope"}, "Give by too"),
        ({"random": "slope"}, "Give group too"),
        ({"by": "conc > 0"}, "conc is always 0 for .* controls"),
        ({"group": "conc > 2"}, "at least three levels"),
        ({"group": "conc/rootl"}, 'only the column of by can follow "/"'),
        ({"formula": "Surv(rootl, conc > 0) ~ conc"}, "takes no Surv"),
        ({"data": RYEGRASS.assign(conc=RYEGRASS["conc"].map("{:g} nM".format))}, "in one unit"),
        ({"dispersion": "~ conc"}, 'dispersion is "~ mean"'),
        ({"priors": {"ec5": "normal(0, 1)"}}, 'Did you mean "ec50"'),
        ({"priors": {"upper": "flat"}}, "must be proper"),
        ({"formula": "cbind(round(rootl), 3) ~ conc"}, 'exactly 1 where conc is 0.*"lower": 0'),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.curve(**{"formula": "rootl ~ conc", "data": RYEGRASS} | options)


@pytest.mark.slow
def test_a_flat_curve_says_so():
    x = np.repeat(DOSES, 3)
    curve = tc.curve("y ~ x", {"x": x, "y": np.random.default_rng(1).normal(5, 1, 24)})
    assert "The curve is flat: y shows no clear change with x" in said(curve)
    assert "The EC50 was not determined" in curve.paper()
    assert curve.verdicts.loc["x", "finding"] != "effect"


@pytest.mark.slow
def test_a_curve_without_a_plateau_quotes_no_ec50():
    x = np.repeat(DOSES, 3)
    curve = tc.curve("y ~ x", {"x": x, "y": np.random.default_rng(1).normal(x**0.9, 0.4)})
    with pytest.warns(tc.TercetWarning) as caught:
        assert curve.frequentist.coefficients.loc["ec50", "upper"] == np.inf
    assert "The EC50 is not determined" in str(caught[0].message)
    assert "The EC50 is not determined." in curve.legend()
    assert np.isfinite(curve.bayes.coefficients.loc["ec50", "upper"])
    assert not curve.effective_dose(0.9)["determined"].any()


def test_samples_outside_the_standards_are_marked():
    with pytest.warns(tc.TercetWarning, match=r"For 7.7 and 9, the dose is outside"):
        table = ryegrass().interpolate([4, 7.7, 9, np.nan])
    assert list(table["outside"]) == [False, True, True, False]
    assert list(table["estimate"].isna()) == [False, False, True, True]
    assert table.loc[7.7, "lower"] == 0
    absolute = ryegrass().effective_dose(4, absolute=True).iloc[0]
    assert table.loc[4, "lower"] < absolute["lower"] < absolute["upper"] < table.loc[4, "upper"]
    with pytest.raises(tc.InputError, match=r"between 0 and 1.*absolute=True"):
        ryegrass().effective_dose(90)


def two_drugs(x, replicates):
    drug, unit, x = (
        each.ravel() for each in np.meshgrid([0, 1], range(replicates), x, indexing="ij")
    )
    return {"drug": np.array(["a", "b"])[drug], "x": x}, drug * replicates + unit


@pytest.mark.slow
def test_a_finding_that_forgets_the_animals_follows_the_model_with_them():
    data, mouse = two_drugs(DOSES, 4)
    ec50 = np.exp([-0.9, -0.6, 0.1, 0.4, -0.4, 0.3, 0.8, 1.2])[mouse]
    data |= {"mouse": mouse, "y": np.random.default_rng(0).normal(falling(data["x"], ec50), 2)}
    curve = tc.curve("y ~ x", data, by="drug", shared=["lower", "upper", "slope"])
    assert curve.frequentist.terms.loc["ec50", "p"] < 0.001
    assert list(curve.verdicts.loc["ec50"]) == ["undecided", "independent rows"]
    assert curve.safer().frequentist.terms.loc["ec50", "df_error"] == 6
    assert 'group="mouse"' in said(curve)
    assert "varied between 8 mice" in curve.paper()
    assert "n = 4 mice per group" in curve.legend()


@pytest.mark.slow
def test_a_finding_that_rests_on_binomial_scatter_falls():
    data, jar = two_drugs(2.0 ** np.arange(-2, 3), 3)
    shifts = np.random.default_rng(0).normal(0, 1.2, len(jar))
    shifts += 0.8 * (jar > 2) - np.repeat(shifts.reshape(2, -1).mean(axis=1), 15)
    data["dead"] = np.rint(100 * stats.logistic.cdf(1.5 * np.log(data["x"]) + shifts))
    curve = tc.curve("cbind(dead, 100 - dead) ~ x", data, by="drug", shared="slope")
    assert curve.frequentist.terms.loc["ec50", "p"] < 0.001
    assert curve.verdicts.loc["ec50", "rests_on"] == "binomial scatter"
    assert curve.to_dict()["safer"]["family"] == "betabinomial"
    assert curve.check().table.loc["dispersion", "result"] == "serious"
    assert 'Try family="betabinomial"' not in said(curve)


@pytest.mark.slow
def test_a_finding_that_rests_on_equal_variances_falls():
    x = np.concatenate([np.repeat(DOSES, 8), DOSES])
    noise = np.concatenate([np.tile([-1, 1], 32), [14, -9, 12, 25, -6, 30, -12, 9]])
    data = {"x": x, "y": falling(x) + noise, "drug": ["a"] * 64 + ["b"] * 8}
    curve = tc.curve("y ~ x", data, by="drug", shared=["lower", "upper", "slope"])
    assert curve.frequentist.terms.loc["ec50", "p"] < 0.01
    assert list(curve.verdicts.loc["ec50"]) == ["undecided", "equal variances"]


def test_lack_of_fit_is_the_f_test_against_the_means_of_the_doses():
    curve = ryegrass(shape="exponential_decay")
    left = np.sum((RYEGRASS["rootl"] - curve.check().residuals["fitted"]) ** 2)
    pure = np.sum((RYEGRASS["rootl"] - RYEGRASS.groupby("conc")["rootl"].transform("mean")) ** 2)
    f = (left - pure) / 4 / (pure / 17)
    row = curve.check().table.loc["lack of fit"]
    assert list(row[1:]) == [pytest.approx(f), pytest.approx(stats.f.sf(f, 4, 17)), "serious"]
    assert not ryegrass().check().findings


def test_a_stray_well_is_named():
    data = RYEGRASS.copy()
    data.loc[22, "rootl"] = 6
    [finding, *_] = tc.curve("rootl ~ conc", data).check().findings
    assert "row 23" in finding.problem


def test_simulated_responses_have_the_fitted_mean_and_scatter():
    sets = ryegrass().simulate(4000).to_numpy()
    assert sets.mean(axis=1) == pytest.approx(ryegrass().predict()["estimate"].to_numpy(), abs=0.04)
    sigma = ryegrass().likelihood.coefficients.loc["sigma", "estimate"]
    assert sets.std(axis=1).mean() == pytest.approx(sigma, rel=0.01)


def test_compare_tests_nested_shapes():
    three, four, other = (ryegrass(shape=s) for s in ("loglogistic3", "loglogistic4", "logistic"))
    found = tc.compare(three, four, other)
    [test] = found.tests.itertuples()
    squares = [each.likelihood.coefficients.loc["sigma", "estimate"] ** 2 for each in (three, four)]
    assert test.statistic == pytest.approx(20 * (squares[0] / squares[1] - 1))
    assert found.table["log_bf"].iloc[1] == four.bayes.log_evidence - three.bayes.log_evidence
    with pytest.raises(tc.InputError, match="not of the same responses"):
        tc.compare(four, tc.curve("rootl ~ conc", RYEGRASS[1:]))


@pytest.mark.slow
def test_the_figure_sets_zero_apart():
    [axes] = ryegrass().figure().axes
    ticks = dict(
        zip((each.get_text() for each in axes.get_xticklabels()), axes.get_xticks(), strict=True)
    )
    assert axes.get_xscale() == "log" and ticks["0"] < 0.5 and ticks["10"] == 10
    assert np.sum(axes.lines[0].get_xdata() == ticks["0"]) == 6
    assert "Zero is set apart" in ryegrass().legend()
    assert ryegrass().figure(log="none").axes[0].get_xscale() == "linear"


@pytest.mark.slow
def test_names_stay_text_in_the_report():
    data = RYEGRASS.set_axis(["<b>root</b>", "{dose} $x$"], axis=1)
    page = tc.curve("`<b>root</b>` ~ `{dose} $x$`", data).report()
    assert "<b>root</b>" not in page and "Model checks" in page and "Bates, D. M." in page


@pytest.mark.slow
@pytest.mark.parametrize("used", [False, True])
def test_a_curve_pickles(used):
    curve = tc.curve("rootl ~ conc", RYEGRASS, shape="a * exp(-k * conc)", start={"a": 8, "k": 1})
    if used:
        curve.to_dict(), curve.check().table
    assert pickle.loads(pickle.dumps(curve)).to_dict() == curve.to_dict()


@pytest.mark.slow
def test_the_command_gives_what_python_does():
    file = str(ROOT / "examples/ryegrass.csv")
    flags = [
        "--fixed=lower=0.5",
        "--effective-dose=0.1,0.9",
        "--interpolate=4",
        "--json",
        "--prior",
    ]
    outcome = command("curve", file, "rootl ~ conc", *flags, "slope=lognormal(1, 1)")
    options = {"fixed": {"lower": 0.5}, "priors": {"slope": "lognormal(1, 1)"}}
    curve = tc.curve("rootl ~ conc", file, effective_dose=[0.1, 0.9], interpolate=4, **options)
    found = json.loads(outcome.stdout)
    assert found == curve.to_dict()
    assert found["effective_dose"][1]["upper"] == curve.effective_dose(0.9).loc["ed90", "upper"]
    assert found["verdicts"]["conc"]["finding"] == "effect"


def plate(top, bottom, ec50=1.0, seed=0):
    dose = np.repeat([0, 0.03, 0.1, 0.3, 1, 3, 10, 30], 3)
    noise = np.random.default_rng(seed).normal(0, abs(top - bottom) / 50, len(dose))
    return pd.DataFrame({"dose": dose, "y": bottom + (top - bottom) / (1 + dose / ec50) + noise})


@pytest.mark.parametrize(("first", "last", "held"), [(0, -500, "lower"), (100, 195, "upper")])
def test_a_curve_may_leave_its_fixed_plateau_on_either_side(first, last, held):
    found = tc.curve("y ~ dose", plate(first, last), fixed={held: first})
    assert found.likelihood.coefficients["estimate"]["ec50"] == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize(
    "options", [{"fixed": {"lower": 0, "upper": 100}}, {"shape": "michaelis_menten"}]
)
def test_a_curve_that_cannot_follow_a_clear_trend_is_not_called_flat(options):
    with pytest.raises(tc.InputError, match="clearly falls with dose"):
        tc.curve("y ~ dose", plate(1, 0.05), **options)
    both = pd.concat(plate(1, 0.05, seed=k).assign(drug=name) for k, name in enumerate("AB"))
    with pytest.raises(tc.InputError, match="clearly falls with dose"):
        tc.curve("y ~ dose", both, by="drug", **options)


def test_a_percentage_is_read_as_the_response_is():
    doses = [
        tc.curve("y ~ dose", plate(top, 0)).effective_dose("50%", absolute=True)["estimate"].iloc[0]
        for top in (1, 100)
    ]
    assert doses == pytest.approx([1, 1], rel=0.1)


def test_a_vehicle_is_told_to_be_a_dose_of_zero():
    table = plate(1, 0).assign(dose=lambda t: t["dose"].astype(str).replace("0.0", "vehicle"))
    with pytest.raises(tc.InputError, match="Write 0 as the dose"):
        tc.curve("y ~ dose", table)


def experiments(shifts):
    """Each has an EC50 for WT, and a multiple of that for KO."""
    return pd.concat(
        plate(100, 0, base * shift, seed).assign(experiment=k, drug=drug)
        for k, (base, ratio) in enumerate(shifts)
        for seed, drug, shift in [(k, "WT", 1), (k + 9, "KO", ratio)]
    )


def test_a_shift_in_every_experiment_is_not_lost_between_experiments():
    table = experiments([(0.1, 1.6), (0.4, 2.5), (1.2, 3.5), (0.2, 5)])
    found = tc.curve("y ~ dose", table, by="drug", group="experiment", shared="lower,upper,slope")
    assert found.verdicts["finding"]["ec50"] == "effect"
    paired = tc.curve(
        "y ~ dose", table, by="drug", group="experiment/drug", shared="lower,upper,slope"
    )
    assert paired.frequentist.terms.loc["ec50", "df_error"] == 3
    assert "As a multiple of that for WT, the EC50 is 2.9" in said(paired)


@pytest.mark.slow
def test_a_shift_in_one_experiment_is_no_finding():
    table = experiments([(0.3, 0.8), (0.4, 6), (1.2, 1.1), (0.2, 1.2)])
    found = tc.curve("y ~ dose", table, by="drug", group="experiment", shared="lower,upper,slope")
    assert found.frequentist.terms.loc["ec50", "p"] < 0.001
    assert list(found.verdicts.loc["ec50"]) == [
        "undecided",
        "the same difference in every experiment",
    ]
    assert 'group="experiment/drug"' in said(found)
    assert "and between the curves within each" in found.paper()
    assert found.safer().simulate(2).shape == (len(table), 2)
    assert found.safer().check().table.loc["lack of fit", "result"] == "ok"


@pytest.mark.slow
def test_whole_curves_are_not_called_alike_while_one_parameter_may_differ():
    table = pd.concat([plate(100, 0).assign(drug="A"), plate(100, 0, 1.04, 1).assign(drug="B")])
    found = tc.curve("y ~ dose", table, by="drug")
    assert found.bayes.terms.loc["drug", "log_bf"] < -np.log(3)
    assert found.verdicts["finding"]["ec50"] != "no effect"
    assert found.verdicts["finding"]["drug"] == "undecided"
    assert "go by its own verdict" in said(found)


@pytest.mark.slow
def test_whole_curves_differ_if_one_parameter_does():
    table = pd.concat(
        plate(100, 0, ec50, k).assign(drug=f"d{k}") for k, ec50 in enumerate([1, 1.3, 1, 1.3, 1])
    )
    found = tc.curve("y ~ dose", table, by="drug")
    assert found.bayes.terms.loc["drug", "log_bf"] < np.log(3)
    assert list(found.verdicts["finding"][["ec50", "drug"]]) == ["effect", "effect"]
    assert "as there is for one parameter" in said(found)


@pytest.mark.slow
def test_a_band_is_as_wide_as_the_plateau_that_it_lies_on():
    table = pd.concat(plate(100, 0, 0.1 * k, k).assign(run=k) for k in (1, 2, 3))
    found = tc.curve("y ~ dose", table, group="run", random="ec50")
    ends = found.predict({"dose": [1e9]})[["lower", "upper"]].iloc[0]
    known = found.frequentist.coefficients.loc["lower", ["lower", "upper"]]
    assert list(ends) == pytest.approx(list(known), abs=0.1)


@pytest.mark.slow
def test_a_plateau_beyond_the_limit_is_open_and_asks_to_be_fixed():
    table = plate(100, 0).assign(y=lambda t: t["y"].astype(str).where(t["y"] > 60, "<60"))
    found = tc.curve("y ~ dose", table)
    assert "a plateau lies beyond the detection limit" in said(found)
    assert found.predict({"dose": [1e4]})["lower"].iloc[0] == -np.inf
    assert np.isfinite(found.figure().axes[0].get_ylim()).all()
    assert found.to_dict()["censored"]["left"] == 12


@pytest.mark.slow
def test_censored_readings_are_noted_drawn_and_checked():
    table = plate(100, 0).assign(y=lambda t: t["y"].astype(str).where(t["y"] > 4, "<4"))
    found = tc.curve("y ~ dose", table)
    assert "Each is censored there" in said(found) and "Open triangles" in found.legend()
    assert "treated as censored" in found.paper() and "Model checks" in found.report()
    shuffled = tc.curve("y ~ dose", table[::-1]).check().table["p"]
    assert list(shuffled) == pytest.approx(list(found.check().table["p"]), nan_ok=True)


@pytest.mark.slow
def test_the_advice_suits_the_way_in_which_a_curve_is_not_determined():
    x, noise = np.repeat([0, 10, 20, 40, 60.0], 3), np.tile([-1, 0, 1], 5)
    sudden = tc.curve("y ~ x", {"x": x, "y": 5 + 95 * (x == 0) + noise}, shape="exponential_decay")
    assert "Measure sooner" in said(sudden)
    weak = tc.curve("y ~ dose", plate(100, 0, 60), fixed={"lower": 0, "upper": 100})
    assert "is an extrapolation" in said(weak) and "step" not in said(weak)


@pytest.mark.parametrize("seed", range(6))
def test_an_inactive_drug_with_free_plateaus_loses_no_test(seed):
    rng, x = np.random.default_rng(seed), np.repeat(DOSES, 3)
    y = np.append(rng.normal(5 + 95 / (1 + x**1.2), 4), rng.normal(100, 4, 24))
    found = tc.curve("y ~ x", {"x": np.tile(x, 2), "y": y, "d": np.repeat(["a", "b"], 24)}, by="d")
    assert found.frequentist.terms["p"].notna().all()


def test_an_inactive_drug_leaves_the_active_ones_answer():
    active = plate(100, 0, seed=4)
    idle = active.assign(y=np.random.default_rng(103).normal(100, 2, len(active)))
    table = pd.concat([active.assign(drug="A"), idle.assign(drug="B")])
    found = tc.curve("y ~ dose", table, by="drug", fixed={"lower": 0, "upper": 100})
    assert found.likelihood.coefficients["estimate"]["ec50[A]"] == pytest.approx(1, rel=0.1)
    assert found.verdicts["finding"]["ec50"] == "effect"
