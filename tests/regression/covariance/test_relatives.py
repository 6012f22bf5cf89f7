"""Pedigrees and known matrices, against R and against dense algebra."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from checks import command_json, near_log_bf, near_posterior, noted, printed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from support import ROOT, agree, cases

import tercet as tc
from tercet.inputs.relatives.pedigree import read_pedigree
from tercet.regression.covariance.kinship import inbreeding_of

pytestmark = pytest.mark.slow


def family_tree(count, seed=0):
    """With inbreeding, selfing and unknown parents. Those are -1, and come before their young."""
    rng, parents = np.random.default_rng(seed), np.full((count, 2), -1)
    for k in range(4, count):
        parents[k] = np.where(rng.random(2) < 0.1, -1, rng.integers(max(k - 12, 0), k, 2))
    return parents


def tabular(parents):
    """The relationship matrix, a row at a time."""
    found = np.zeros((len(parents) + 1,) * 2)
    for k, (sire, dam) in enumerate(parents):
        found[k, :k] = found[:k, k] = (found[sire, :k] + found[dam, :k]) / 2
        found[k, k] = 1 + found[sire, dam] / 2
    return found[:-1, :-1]


def as_table(parents):
    names = np.array([*(f"a{k}" for k in range(len(parents))), ""])
    return pd.DataFrame(
        {"id": names[:-1], "sire": names[parents[:, 0]], "dam": names[parents[:, 1]]}
    )


PARENTS = family_tree(60)
PEDIGREE, KINSHIP = as_table(PARENTS), tabular(PARENTS)
MATRIX = pd.DataFrame(KINSHIP, PEDIGREE["id"], PEDIGREE["id"])
BOTH = [{"pedigree": {"id": PEDIGREE}}, {"covariance": {"id": MATRIX}}]


def animals(rows, seed=1, heritability=0.5):
    rng = np.random.default_rng(seed)
    values = np.sqrt(heritability) * np.linalg.cholesky(KINSHIP) @ rng.normal(size=60)
    x, noise = rng.normal(size=(2, len(rows)))
    y = 0.4 * x + values[rows] + np.sqrt(1 - heritability) * noise
    return pd.DataFrame({"id": PEDIGREE["id"].to_numpy()[rows], "x": x, "y": y})


ROWS = np.arange(10, 60)
DATA = animals(ROWS, 3, 0.8)


def dense_loglik(data, covariance):
    """With the best coefficients of 1 and x."""
    design, inverse = np.column_stack([np.ones(len(data)), data["x"]]), np.linalg.inv(covariance)
    beta = np.linalg.solve(design.T @ inverse @ design, design.T @ inverse @ data["y"])
    return stats.multivariate_normal.logpdf(data["y"], design @ beta, covariance)


@pytest.mark.parametrize("case", cases("animal", file="animal_cases.json"))
def test_the_cows_agree_with_r(case):
    pedigree = {"animal": ROOT / "examples/cows_pedigree.csv"}
    fit = tc.fit(case["formula"], ROOT / "examples/cows.csv", pedigree=pedigree)
    expect = case["expect"]
    assert fit.likelihood.loglik == pytest.approx(expect["ml"]["loglik"], abs=1e-6)
    assert fit.likelihood.aic == pytest.approx(2 * expect["n_par"] - 2 * expect["ml"]["loglik"])
    for answer, known in (fit.likelihood, expect["ml"]), (fit.frequentist, expect["reml"]):
        table = answer.coefficients
        agree(table["estimate"], known["coef"], rel=1e-4)
        variances = table["estimate"][["sd(1|animal)", "sd(1|herd)", "sigma"]] ** 2
        assert list(variances) == pytest.approx(list(known["variance"].values()), rel=1e-3)
        row = table.loc["heritability", ["estimate", "lower", "upper"]]
        assert list(row) == pytest.approx([known["h2"], *known["h2_ci_profile"]], rel=1e-3)
    agree(fit.frequentist.coefficients["se"], expect["reml"]["se"], rel=1e-4)
    statistic = fit.groups().table.loc["(1|animal)", "statistic"]
    assert statistic == pytest.approx(expect["ml"]["lrt_animal"]["chisq"], abs=1e-3)
    assert "The heritability" in fit.paper() and "Henderson, C. R." in fit.paper()


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(8, 70), st.integers(0, 999))
def test_inbreeding_is_that_of_the_tabular_method_in_any_order(count, seed):
    parents = family_tree(count, seed)
    pedigree = read_pedigree(as_table(parents).sample(frac=1, random_state=seed))
    found = inbreeding_of(pedigree.parents, pedigree.generation)[0]
    order = [int(name[1:]) for name in pedigree.names]
    assert found == pytest.approx(tabular(parents).diagonal()[order] - 1)


@pytest.mark.parametrize("options", BOTH)
def test_the_maximum_and_breeding_values_are_those_of_dense_algebra(options):
    data = pd.concat([DATA, pd.DataFrame({"id": ["a3"], "x": 0.0})])
    with pytest.warns(tc.TercetWarning, match="dropped|both a sire"):
        found = (fit := tc.fit("y ~ x + (1|id)", data, **options)).likelihood.coefficients
        value = fit.predict({"id": ["a3"], "x": [0.0]}).iloc[0]
    own, (level, slope, sigma, sd, _) = KINSHIP[np.ix_(ROWS, ROWS)], found["estimate"]
    best = optimize.minimize(
        lambda p: -dense_loglik(DATA, p[0] ** 2 * own + p[1] ** 2 * np.eye(50)),
        [0.5, 0.5],
        method="Nelder-Mead",
        tol=1e-8,
    )
    assert fit.likelihood.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert min(sd, sigma) > 0.2
    assert [sd, sigma] == pytest.approx(np.abs(best.x), rel=1e-3)
    errors = np.linalg.solve(
        sd**2 * own + sigma**2 * np.eye(50), DATA["y"] - level - slope * DATA["x"]
    )
    effects = fit.groups().effects.set_index("level")["estimate"]
    assert list(effects[["a3", "a20"]]) == pytest.approx(sd**2 * KINSHIP[[3, 20]][:, ROWS] @ errors)
    assert value["mean"] == pytest.approx(level + effects["a3"], abs=0.15)


@pytest.mark.parametrize("options", BOTH)
def test_slopes_a_lasting_environment_and_unequal_variances_combine(options):
    rows = np.repeat(np.arange(20, 60), 3)
    data = animals(rows).assign(side=np.tile(["l", "r"], 60))
    data["y"] += data["x"] * animals(rows, 2, 0.99)["y"] / 2
    formula = "y ~ x + (x|id) + (1|I(id))"
    fit = tc.fit(formula, data, dispersion="~ side", **options)
    found, z = fit.likelihood.coefficients["estimate"], np.column_stack([rows**0, data["x"]])
    sds, r = found[["sd(1|id)", "sd(x|id)"]].to_numpy(), found["cor(1,x|id)"]
    covariance = z @ (np.outer(sds, sds) * [[1, r], [r, 1]]) @ z.T * KINSHIP[np.ix_(rows, rows)]
    covariance += found["sd(1|I(id))"] ** 2 * np.equal.outer(rows, rows)
    logs = found["dispersion:Intercept"] + found["dispersion:side[r]"] * (data["side"] == "r")
    exact = dense_loglik(data, covariance + np.diag(np.exp(2 * logs)))
    assert fit.likelihood.loglik == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("heritability", [0.5, 0.99])
def test_the_posterior_and_bayes_factor_against_a_grid(heritability):
    data = animals(ROWS, 3, heritability)
    fit = tc.fit("y ~ 1 + (1|id)", data, pedigree={"id": PEDIGREE})
    sizes, axes = np.linalg.eigh(KINSHIP[np.ix_(ROWS, ROWS)])
    y, ones = axes.T @ data["y"], axes.sum(axis=0)

    def marginal(ratio):
        """Over the intercept and sigma."""
        weights = 1 / (1 + np.multiply.outer(ratio**2, sizes))
        squares = weights @ y**2 - (weights @ (y * ones)) ** 2 / (weights @ ones**2)
        return (np.log(weights).sum(-1) - np.log(weights @ ones**2) - 49 * np.log(squares)) / 2

    angles = (np.arange(4000) + 0.5) / 4000 * np.pi / 2  # Uniform, under the half-Cauchy prior.
    logs = marginal(np.tan(angles))
    row = fit.bayes.coefficients.loc["heritability"]
    near_posterior(row, np.sin(angles) ** 2, np.exp(logs - logs.max()))
    exact = special.logsumexp(logs) - np.log(4000) - marginal(np.float64(0))
    near_log_bf(fit.groups().bayes.terms.loc["(1|id)"], exact)


def test_a_heritability_of_one_is_an_answer():
    fit = tc.fit("y ~ x + (1|id)", data := animals(ROWS, 5, 0.999), pedigree={"id": PEDIGREE})
    table = fit.likelihood.coefficients
    assert list(table.loc["heritability", ["estimate", "upper"]]) == pytest.approx([1, 1], abs=1e-5)
    assert list(table.loc["sigma", ["estimate", "lower"]]) == [0, 0]
    own = table.loc["sd(1|id)", "estimate"] ** 2 * KINSHIP[np.ix_(ROWS, ROWS)]
    assert fit.likelihood.loglik == pytest.approx(dense_loglik(data, own), abs=1e-3)
    share, kinship = table.loc["heritability", "lower"], KINSHIP[np.ix_(ROWS, ROWS)]
    shape = share * kinship + (1 - share) * np.eye(50)
    best = optimize.minimize_scalar(lambda x: -dense_loglik(data, np.exp(x) * shape), (-1, 1))
    assert fit.likelihood.loglik + best.fun == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=0.01)
    assert fit.verdicts.loc["x", "finding"] == "effect"
    assert noted(fit, "explains all the scatter")


@pytest.mark.parametrize("options", BOTH)
def test_counts_against_importance_sampling(options):
    counts = np.random.default_rng(0).poisson(np.exp(1.5 + animals(ROWS, 1, 0.9)["y"]))
    fit = tc.fit("y ~ x + (1|id)", DATA.assign(y=counts), family="poisson", **options)
    level, slope, sd, _ = fit.likelihood.coefficients["estimate"]
    prior = stats.multivariate_normal(
        level + slope * DATA["x"], sd**2 * KINSHIP[np.ix_(ROWS, ROWS)]
    )
    precision, eta = np.linalg.inv(prior.cov), np.log(counts + 0.5)
    for _ in range(20):
        spread = np.linalg.inv(precision + np.diag(np.exp(eta)))
        eta = eta + spread @ (counts - np.exp(eta) - precision @ (eta - prior.mean))
    proposal = stats.multivariate_normal(eta, spread, seed=0)
    draws = proposal.rvs(100_000)
    logs = stats.poisson.logpmf(counts, np.exp(draws)).sum(1) + prior.logpdf(draws)
    exact = special.logsumexp(logs - proposal.logpdf(draws)) - np.log(len(draws))
    assert fit.likelihood.loglik == pytest.approx(exact, abs=0.1)
    row = fit.bayes.coefficients.loc["heritability"]
    assert row["rhat"] < 1.01 and 0 < row["lower"] < row["upper"] < 1


@pytest.mark.parametrize("options", BOTH)
def test_simulated_relatives_have_their_covariance(options):
    fit = tc.fit("y ~ x + (1|id)", DATA, **options)
    sets = fit.simulate(4000, truth={"sd(1|id)": 2.0, "sigma": 0.5}).to_numpy()
    exact = 4 * KINSHIP[np.ix_(ROWS, ROWS)] + np.eye(50) / 4
    assert np.abs(np.cov(sets) - exact).max() < 0.1 * exact.max()
    assert pickle.loads(pickle.dumps(fit)).likelihood.loglik == fit.likelihood.loglik


def test_the_units_of_a_matrix_change_only_the_sd_and_it_may_be_singular():
    markers = np.random.default_rng(0).normal(size=(60, 30))
    genomic = pd.DataFrame(markers @ markers.T, MATRIX.index, MATRIX.index)
    data = DATA.assign(y=DATA["y"] + markers[ROWS, :4].sum(axis=1))
    first, second = (
        tc.fit("y ~ x + (1|id)", data, covariance={"id": genomic * k}) for k in (1, 1e4)
    )
    found = [each.likelihood.coefficients["estimate"] for each in (first, second)]
    assert list(found[0] / found[1]) == pytest.approx([1, 1, 1, 100, 1], rel=1e-5)
    near_log_bf(first.bayes.terms.loc["x"], *second.bayes.terms.loc["x"][:2])
    covariance = found[0]["sd(1|id)"] ** 2 * genomic.to_numpy()[np.ix_(ROWS, ROWS)]
    exact = dense_loglik(data, covariance + found[0]["sigma"] ** 2 * np.eye(50))
    assert first.likelihood.loglik == pytest.approx(exact, abs=1e-3)


def test_heritability_counts_the_mean_of_unequal_variances_and_no_inherited_slope():
    data = DATA.assign(side=np.tile(["l", "r"], 25))
    fit = tc.fit("y ~ x + (1|id)", data, dispersion="~ side", **BOTH[0])
    found = fit.likelihood.coefficients["estimate"]
    logs = found["dispersion:Intercept"] + np.array([0, found["dispersion:side[r]"]])
    own = found["sd(1|id)"] ** 2
    assert found["heritability"] == pytest.approx(own / (own + np.exp(2 * logs).mean()))
    sloped = tc.fit("y ~ x + (x||id)", animals(np.repeat(ROWS, 3)), **BOTH[0])
    assert "heritability" not in sloped.likelihood.coefficients.index


def test_a_singular_matrix_may_be_rounded():
    markers = np.random.default_rng(0).normal(size=(60, 20))
    exact = pd.DataFrame(markers @ markers.T / 50, MATRIX.index, MATRIX.index)
    data = DATA.assign(y=DATA["y"] + markers[ROWS, :2].sum(axis=1))
    fits = (tc.fit("y ~ x + (1|id)", data, covariance={"id": x}) for x in (exact, exact.round(3)))
    assert np.ptp([each.likelihood.loglik for each in fits]) < 0.1


def as_file(table, **options):
    return io.StringIO(table.to_csv(**options))


NUMBERED = pd.DataFrame(np.column_stack([range(60), PARENTS]) + 1, columns=["id", "sire", "dam"])


@pytest.mark.parametrize(
    "source",
    [
        lambda: {"pedigree": NUMBERED[::-1]},
        lambda: {"pedigree": pd.concat([NUMBERED, pd.DataFrame({"id": [0]})])},
        lambda: {"pedigree": NUMBERED.replace(0, "n.a.").set_axis(["#IID", "PID", "MID"], axis=1)},
        lambda: {"pedigree": NUMBERED.replace(0, np.nan)[["dam", "id", "sire"]].assign(sex="f")},
        lambda: {"pedigree": NUMBERED[1:].set_axis(["Animal ID", "Father", "Mother"], axis=1)},
        lambda: {"pedigree": as_file(NUMBERED.map("{:03d}".format), index=False, sep=";")},
        lambda: {"pedigree": as_file(NUMBERED.replace(0, "*"), index=False)},
        lambda: {"covariance": pd.DataFrame(KINSHIP, range(1, 61), range(1, 61)).iloc[::-1]},
        lambda: {"covariance": as_file(pd.DataFrame(KINSHIP, range(1, 61), range(1, 61)))},
        lambda: {
            "covariance": as_file(
                pd.DataFrame(KINSHIP, range(1, 61), [f"X{k}" for k in range(1, 61)]).where(
                    np.tri(60, dtype=bool)
                )
            )
        },
    ],
)
def test_files_as_people_keep_them_give_one_answer(source):
    options = {name: {"id": value} for name, value in source().items()}
    with warnings.catch_warnings(action="ignore", category=tc.TercetWarning):
        found = tc.fit("y ~ x + (1|id)", DATA.assign(id=ROWS + 1), **options).likelihood.loglik
    assert found == pytest.approx(tc.fit("y ~ x + (1|id)", DATA, **BOTH[0]).likelihood.loglik)


def changed(table, row, column, value):
    table = table.copy()
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("pedigree", changed(PEDIGREE, 20, "sire", "a20"), '"a20" is its own ancestor'),
        ("pedigree", changed(PEDIGREE, PARENTS[59, 0], "dam", "a59"), 'own ancestor.*"a59"'),
        ("pedigree", changed(PEDIGREE, 30, "id", "a7"), '"a7" twice, in row 8 and row 31'),
        ("pedigree", PEDIGREE[:-1], 'lacks 1 level: "a59"'),
        ("pedigree", PEDIGREE.replace("", "wild"), 'both parents are "wild"'),
        ("pedigree", PEDIGREE.assign(sire="", dam=""), "relates nobody"),
        ("pedigree", changed(PEDIGREE.assign(sire="", dam=""), 20, "dam", "a1"), "no two levels"),
        ("pedigree", PEDIGREE[["id", "sire"]], "Head those three id, sire and dam"),
        ("pedigree", PEDIGREE.rename(columns={"sire": "sex"}), "Head those three"),
        ("pedigree", PEDIGREE[:30].set_axis(["a30", "a20", "a21"], axis=1), "Head those three"),
        ("covariance", pd.DataFrame(KINSHIP), "only counted from 0"),
        ("covariance", KINSHIP, "needs labels"),
        ("covariance", MATRIX.iloc[:, :-3], "must be square"),
        ("covariance", MATRIX.rename(columns={"a5": "b5"}), 'rows "a5" have no column'),
        ("covariance", MATRIX.iloc[:-1, :-1], 'lacks 1 level: "a59"'),
        (
            "covariance",
            changed(MATRIX, "a11", "a12", 9),
            'two different values for "a11" and "a12"',
        ),
        (
            "covariance",
            changed(changed(MATRIX, "a11", "a12", 9), "a12", "a11", 9),
            'not positive semi-definite.*"a1[12]"',
        ),
        ("covariance", 2 - MATRIX * 0 - 2 * np.eye(60), "not distances"),
    ],
)
def test_bad_input_is_named(kind, given, message):
    with pytest.raises(tc.InputError, match=message):
        tc.fit("y ~ x + (1|id)", DATA, **{kind: {"id": given}})


def test_a_pedigree_needs_its_term_and_its_column():
    with pytest.raises(tc.InputError, match=r"Add \(1\|id\)"):
        tc.fit("y ~ x", DATA, pedigree={"id": PEDIGREE})
    with pytest.raises(tc.InputError, match="Say which column"):
        tc.fit("y ~ x + (1|id)", DATA, pedigree=PEDIGREE)
    fit = tc.fit("y ~ x + (1|id)", DATA[:20], pedigree={"id": PEDIGREE})
    with pytest.raises(tc.InputError, match=r'no effect for "a59".*empty response'):
        fit.predict({"id": ["a59"], "x": [0]})


def test_repeated_records_are_told_of_the_lasting_environment():
    data = animals(np.repeat(ROWS, 2))
    assert noted(tc.fit("y ~ x + (1|id)", data, **BOTH[0]), "add (1|I(id))")


def test_a_model_with_relatives_is_not_nested_in_one_without():
    data = animals(np.repeat(ROWS, 2))
    with warnings.catch_warnings(action="ignore", category=tc.TercetWarning):
        plain, small = (tc.fit("y ~ 1 + (1|id)", data, **each) for each in ({}, BOTH[0]))
        tests = tc.compare(plain, small, tc.fit("y ~ x + (1|id)", data, **BOTH[0])).tests
    assert len(tests) == 1


def test_the_command_prints_checks_draws_and_reports(tmp_path):
    DATA.to_csv(data := tmp_path / "data.csv", index=False)
    PEDIGREE.to_csv(pedigree := tmp_path / "ped.csv", index=False)
    found = command_json("fit", data, "y ~ x + (1|id)", "--pedigree", f"id={pedigree}")
    fit = tc.fit("y ~ x + (1|id)", data, pedigree={"id": pedigree})
    assert found["bayes"] == fit.to_dict()["bayes"]
    assert "related by a pedigree of" in printed(fit)
    both = command_json("compare", data, "y ~ x", "y ~ x + (1|id)", "--pedigree", f"id={pedigree}")
    assert len(both["tests"]) == 1
    page = fit.report()
    assert "Model checks" in page and "heritability" in page and "ped.csv" in page
