"""What follows a fit with a smooth, space or a hurdle: simulation, power, means and words."""

import math

import numpy as np
import pandas as pd
import pytest

import tercet as tc
from tercet.design.splines import period_of
from tercet.inputs.relatives.matrices import read_matrix

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(5)
X, F = np.sort(RNG.uniform(0, 10, 90)), np.resize(["control", "treated"], 90)
AREA, (EAST, NORTH) = RNG.uniform(200, 400, 90), RNG.random((2, 90))
DATA = pd.DataFrame({"x": X, "f": F, "area": AREA, "east": EAST, "north": NORTH})
DATA["y"] = np.sin(0.7 * X) + RNG.normal(0, 0.3, 90)
DATA["n"] = RNG.poisson(AREA / 50) * (RNG.random(90) > np.where(F == "control", 0.1, 0.7))


@pytest.mark.parametrize("source", ["fit", "posterior"])
def test_simulations_keep_the_fitted_curve(source):
    fit = tc.fit("y ~ s(x)", DATA)
    means = fit.simulate(400, source=source).mean(axis=1)
    assert list(means) == pytest.approx(list(fit.predict()["estimate"]), abs=0.07)


def test_a_curve_with_no_sd_is_a_line():
    means = tc.fit("y ~ s(x)", DATA).simulate(400, truth={"sd(s(x))": 0}).mean(axis=1)
    assert np.abs(np.polyval(np.polyfit(X, means, 1), X) - means).max() < 0.06


def test_power_takes_the_whole_curve_out_of_the_null():
    table = tc.power(tc.fit("y ~ s(x)", DATA), n=40, repeats=40, bayes=False).table
    assert table["power"].iloc[0] > 0.9
    assert table["type_i"].iloc[0] < 0.2


def test_power_takes_groups_among_the_zeros():
    data = DATA.assign(g=np.arange(90) // 10)
    fit = tc.fit("n ~ f", data, family="poisson", hurdle="~ (1|g)")
    table = tc.power(fit, effect={"f[treated]": 1}, repeats=10, bayes=False).table
    assert table["power"].iloc[0] == 1


def test_the_evidence_for_a_bend_depends_on_its_prior():
    straight = DATA.assign(y=X + DATA["y"] - np.sin(0.7 * X))
    log_bf = tc.fit("y ~ s(x)", straight).sensitivity().terms.loc["curved:s(x)", "log_bf"]
    assert (np.diff(log_bf) < -0.3).all()


def test_a_short_series_gets_a_small_basis():
    fit = tc.fit("y ~ s(x)", DATA.iloc[::9])
    assert fit.smooths["most"].iloc[0] == 4


def test_a_stiff_curve_is_found():
    wavy = DATA.assign(y=np.sin(5 * X) + DATA["y"] - np.sin(0.7 * X))
    stiff, free = (tc.fit(f"y ~ s(x, k = {k})", wavy).check().table["result"] for k in (6, 35))
    assert (stiff["flexibility"], free["flexibility"]) == ("serious", "ok")


def test_few_events_get_a_simulated_test():
    rng = np.random.default_rng(0)
    data = {"x": X[::3], "y": rng.binomial(1, 0.15 + 0.6 * (np.abs(X[::3] - 5) < 2))}
    fitted = tc.fit("y ~ s(x)", data).fitted_model
    assert fitted.tests.pair("curved:s(x)").test == "LR, simulated null"


@pytest.mark.parametrize(
    ("values", "period"),
    [(np.arange(1, 13), 12), (np.arange(25), 24), (np.arange(0, 360, 10), 360),
     (np.arange(15, 365, 30.4).round(), 365), (np.arange(0, 6.2, 0.1), 2 * math.pi),
     (np.arange(100, 131), 30)],
)  # fmt: skip
def test_the_usual_cycles_are_recognised(values, period):
    assert period_of(values.astype(float)) == period


def test_a_hurdle_with_an_exposure_shows_counts_at_a_typical_one():
    fit = tc.fit("n ~ f + offset(log(area))", DATA, family="poisson", hurdle="~ f")
    lines = str(fit).partition("n at area = ")[2].splitlines()
    shown = [float(line.split()[2]) for line in lines[2:4]]
    assert shown == pytest.approx(list(DATA.groupby("f")["n"].mean()), rel=0.06)
    assert "effect of f on the counts above zero" in " ".join(fit.paper().split())
    assert "f, on counts and zeros together" in " ".join(fit.legend().split())


@pytest.mark.filterwarnings("ignore::tercet.TercetWarning")
@pytest.mark.parametrize(
    ("options", "value"), [({"family": "truncated_poisson"}, 1), ({"hurdle": "~ f"}, 0)]
)
def test_a_group_at_the_floor_has_means(options, value):
    data = DATA.assign(n=np.where(F == "control", DATA["n"] + value, value))
    fit = tc.fit("n ~ f", data, **{"family": "negbin"} | options)
    means = fit.means("f", scale="response", include_zeros=not value).frequentist.coefficients
    assert means.loc["treated", "estimate"] == pytest.approx(value, abs=1e-3)
    assert not 1e6 < means.loc["treated", "upper"] < math.inf


@pytest.mark.parametrize("change", [0, 0.3])
def test_one_repeated_place_cannot_fix_the_nugget(change):
    again = DATA.head(1).assign(y=DATA["y"][0] + change, x=X[0] + change)
    with pytest.raises(tc.InputError, match=r"row 1 .*row 91 .*too few or too alike"):
        tc.fit("y ~ x + spatial(east, north)", pd.concat([DATA, again]))


def test_predictions_say_that_they_leave_space_out():
    fit = tc.fit("y ~ x + spatial(east, north)", DATA.iloc[::3])
    with pytest.warns(tc.TercetWarning, match="typical place"):
        fit.predict()


def test_a_matrix_may_have_its_labels_last(tmp_path):
    (file := tmp_path / "kin.csv").write_text("a,b,id\n1,0.5,a\n0.5,2,b\n")
    assert read_matrix(file).values.tolist() == [[1, 0.5], [0.5, 2]]
    file.write_text("id,a\na,1\nb,0.5\n")
    with pytest.raises(tc.InputError, match="2 rows and 1 columns"):
        read_matrix(file)
