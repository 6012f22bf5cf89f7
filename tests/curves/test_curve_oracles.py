"""Curves against closed forms, SciPy's optimisers and sums over grids."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from support import DATA, ROOT

import tercet as tc
from tercet.analyses.curves.forms.shapes import SHAPES
from tercet.analyses.curves.integrals.nested import NestedLikelihood
from tercet.options.curves import SHAPE_NAMES

WEEDS, ENZYME, WORMS, ORANGE = (
    pd.read_csv(ROOT / f"examples/{name}.csv")
    for name in ("aparine", "puromycin", "budworm", "orange")
)
DOSES, TIMES = np.repeat([0, *np.geomspace(0.03, 30, 9)], 2), np.repeat(np.linspace(0, 24, 10), 2)


def loglogistic(x, lower, upper, ec50, slope, asymmetry=1):
    with np.errstate(divide="ignore"):
        return (
            lower
            + (upper - lower) / (1 + (2 ** (1 / asymmetry) - 1) * (x / ec50) ** slope) ** asymmetry
        )


def exponential(x, initial, plateau, rate):
    return plateau + (initial - plateau) * np.exp(-rate * x)


# The formula, the truth, and the response where the change begins and where it ends.
NAMED = {
    "loglogistic2": (lambda x, *p: loglogistic(x, 0, 1, *p), [1.5, -1.2], lambda p: (0, 1)),
    "loglogistic3": (lambda x, *p: loglogistic(x, 0, *p), [80, 0.7, 2], lambda p: (p[0], 0)),
    "loglogistic4": (loglogistic, [-5, 20, 2, -0.9], lambda p: p[:2]),
    "loglogistic5": (loglogistic, [1, 9, 0.8, 2, 0.5], lambda p: p[1::-1]),
    "michaelis_menten": (lambda x, v, k: v * x / (k + x), [300, 2], lambda p: (0, p[0])),
    "exponential_decay": (exponential, [50, 8, 0.3], lambda p: p[:2]),
    "exponential_rise": (exponential, [2, 30, 0.15], lambda p: p[:2]),
    "logistic": (
        lambda x, a, m, s: a / (1 + np.exp((m - x) / s)),
        [9, 11, 2.5],
        lambda p: (0, p[0]),
    ),
    "gompertz": (
        lambda x, a, m, s: a * np.exp(-np.exp((m - x) / s)),
        [9, 8, 4],
        lambda p: (0, p[0]),
    ),
    "von_bertalanffy": (
        lambda x, a, k, t: a * (1 - np.exp(k * (t - x))),
        [60, 0.2, -1],
        lambda p: (0, p[0]),
    ),
}


def test_every_shape_is_offered_and_tested():
    assert SHAPE_NAMES == tuple(SHAPES) == tuple(NAMED)


@pytest.mark.slow
@pytest.mark.parametrize("shape", NAMED)
def test_a_named_shape_finds_the_least_squares_and_its_effective_dose(shape):
    formula, truth, ends = NAMED[shape]
    x = DOSES if SHAPES[shape].takes_logs else TIMES
    y = np.random.default_rng(3).normal(mean := formula(x, *truth), 0.015 * np.ptp(mean))
    curve = tc.curve("y ~ x", {"x": x, "y": y}, shape=shape)
    best, covariance = optimize.curve_fit(formula, x, y, truth, xtol=1e-13, ftol=1e-13)
    table = curve.frequentist.coefficients[:-1]
    assert list(table["estimate"]) == pytest.approx(best, rel=1e-5)
    assert list(table["se"]) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)
    [(_, row)], (first, last) = curve.effective_dose(0.8).iterrows(), ends(best)
    assert formula(row["estimate"], *best) == pytest.approx(first + 0.8 * (last - first), rel=1e-5)

    def squares_through(dose):
        def gap(p):
            return (formula(dose, *p) - ends(p)[0]) / (ends(p)[1] - ends(p)[0]) - 0.8

        def squares(z):
            return np.sum((y - formula(x, *(best + z * table["se"]))) ** 2) / np.var(y - mean)

        constraint = {"type": "eq", "fun": lambda z: 100 * gap((best + z * table["se"]).to_numpy())}
        return optimize.minimize(squares, 0 * best, constraints=constraint, tol=1e-9).fun

    least, df = squares_through(row["estimate"]), len(x) - len(best)
    found = [(squares_through(row[end]) / least - 1) * df for end in ("lower", "upper")]
    assert found == pytest.approx([stats.f.ppf(0.95, 1, df)] * 2, rel=5e-3)


def test_interpolation_on_a_line_is_fiellers():
    x = np.arange(1.0, 13)
    y = np.random.default_rng(0).normal(2 + 3 * x, 1)
    curve = tc.curve("y ~ x", {"x": x, "y": y}, shape="a + b * x", start={"a": 0, "b": 1})
    (b, a), [squares], *_ = np.polyfit(x, y, 1, full=True)
    c, spread = stats.t.ppf(0.975, 10) ** 2 * squares / 10, 12 * x.var()
    gap = 20 - a - b * x.mean()
    roots = np.roots([b**2 - c / spread, -2 * b * gap, gap**2 - c * (1 / 3 + 1 / 12)])
    table = curve.interpolate([20, 90], replicates=3)
    assert list(table.iloc[0, :3]) == pytest.approx([(20 - a) / b, *np.sort(roots) + x.mean()])
    credible = table.iloc[0][["credible_lower", "credible_upper"]]
    assert list(credible) == pytest.approx(np.sort(roots) + x.mean(), abs=0.06)
    assert list(table["outside"]) == [False, True]
    new = curve.predict({"x": [4.0]}, kind="observation").iloc[0]
    reach = np.sqrt(c * (1 + 1 / 12 + 2.5**2 / spread))
    assert list(new[:3]) == pytest.approx(a + 4 * b + np.array([0, -reach, reach]))


def highest(log_likelihood, start):
    options = {"xatol": 1e-7, "fatol": 1e-10, "maxfev": 9000}
    return -optimize.minimize(
        lambda p: -log_likelihood(*p), start, method="Nelder-Mead", options=options
    ).fun


@pytest.mark.slow
def test_sigma_as_a_power_of_the_mean_for_each_level():
    options = {"shape": "michaelis_menten", "by": "state", "shared": "km"}
    curve = tc.curve("rate ~ conc", ENZYME, dispersion="~ state + log(mean)", **options)
    x, y, first = *ENZYME[["conc", "rate"]].to_numpy().T, ENZYME["state"] == "treated"

    def log_likelihood(a, b, km, s, t, power):
        mean = np.where(first, a, b) * x / (km + x)
        return stats.norm.logpdf(y, mean, np.where(first, s, t) * (mean / y.mean()) ** power).sum()

    found = curve.likelihood.coefficients["estimate"].drop("vmax[treated - untreated]")
    assert curve.likelihood.loglik == pytest.approx(log_likelihood(*found))
    assert curve.likelihood.loglik == pytest.approx(highest(log_likelihood, found * 1.02))


def test_a_betabinomial_curve_with_deaths_among_the_controls():
    rng, x = np.random.default_rng(2), np.repeat([0, 0.3, 1, 3, 10.0], 6)
    chance = loglogistic(x, 0.15, 1, 2, -1.5)
    dead = rng.binomial(20, rng.beta(8 * chance, 8 * (1 - chance)))
    options = {"family": "betabinomial", "shape": "loglogistic4", "fixed": {"upper": 1}}
    curve = tc.curve("cbind(dead, 20 - dead) ~ x", {"x": x, "dead": dead}, **options)

    def log_likelihood(lower, ec50, slope, shape):
        p = loglogistic(x, lower, 1, ec50, slope)
        return stats.betabinom.logpmf(dead, 20, shape * p, shape * (1 - p)).sum()

    assert curve.likelihood.loglik == pytest.approx(highest(log_likelihood, [0.15, 2, -1.5, 8]))


@pytest.mark.slow
def test_two_random_parameters_against_a_dense_grid():
    rng, x, animal = np.random.default_rng(5), np.tile(DOSES[::2], 6), np.repeat(range(6), 10)
    mean = loglogistic(x, 0, rng.normal(100, 15, 6)[animal], rng.lognormal(0, 0.6, 6)[animal], 1.3)
    data = {"x": x, "y": rng.normal(mean, 8), "animal": animal}
    curve = tc.curve("y ~ x", data, shape="loglogistic3", group="animal")
    upper, ec50, slope, sigma, first, second = curve.likelihood.coefficients["estimate"]
    u, step = np.linspace(-6, 6, 161, retstep=True)
    means = loglogistic(
        x, 0, upper + first * u[:, None, None], ec50 * np.exp(second * u[:, None]), slope
    )
    logs = stats.norm.logpdf(data["y"], means, sigma).reshape(161, 161, 6, 10).sum(axis=3)
    weights = np.outer(*[step * stats.norm.pdf(u)] * 2)[..., None]
    exact = special.logsumexp(logs, (0, 1), weights).sum()
    assert curve.likelihood.loglik == pytest.approx(exact, abs=3e-3)


def paired_plates(seed, count=4):
    """Each experiment has both drugs."""
    rng = np.random.default_rng(seed)
    run, drug, x = (
        each.ravel() for each in np.meshgrid(range(count), [0, 1], DOSES[::2], indexing="ij")
    )
    shifts = rng.normal(0, 0.6, (count, 1)) + rng.normal([0, 0.5], 0.4, (count, 2))
    return {"x": x, "run": run, "drug": np.array(["a", "b"])[drug]}, shifts[run, drug], rng


@pytest.mark.slow
def test_curves_within_experiments_against_a_dense_grid():
    data, shifts, rng = paired_plates(6)
    data["y"] = rng.normal(loglogistic(data["x"], 0, 100, np.exp(shifts), 1.3), 8)
    kept = slice(10, None)  # The first experiment lacks a drug.
    options = {"fixed": {"lower": 0, "upper": 100}, "shared": "slope", "random": "ec50"}
    curve = tc.curve("y ~ x", pd.DataFrame(data)[kept], by="drug", group="run/drug", **options)
    a, b, slope, _, sigma, own, common = curve.likelihood.coefficients["estimate"]
    assert min(own, common) > 0.1
    u, step = np.linspace(-6, 6, 161, retstep=True)
    ec50 = np.where(data["drug"] == "a", a, b) * np.exp(common * u[:, None] + own * u)[..., None]
    logs = stats.norm.logpdf(data["y"], loglogistic(data["x"], 0, 100, ec50, slope), sigma)
    logs[..., :10] = 0
    weights = step * stats.norm.pdf(u)
    curves = special.logsumexp(logs.reshape(161, 161, 4, 2, 10).sum(4), 1, weights[:, None, None])
    exact = special.logsumexp(curves.sum(axis=2), 0, weights[:, None]).sum()
    assert curve.likelihood.loglik == pytest.approx(exact, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("random", ["a", "a,b", "a,b,c"])
def test_linear_curves_within_experiments_have_the_normal_likelihood(random):
    data, shifts, rng = paired_plates(1, 5)
    x = data["x"] = np.log1p(data["x"])
    data["y"] = rng.normal(3 * shifts + (2 + shifts) * x + rng.normal(size=5)[data["run"]] * x**2)
    options = {"shape": "a + b * x + c * x^2", "start": dict.fromkeys("abc", 1.0), "random": random}
    curve = tc.curve("y ~ x", data, by="drug", group="run/drug", **options)
    found, columns = curve.likelihood.coefficients["estimate"], {"a": x**0, "b": x, "c": x**2}
    same_run, same_drug = (np.equal.outer(data[name], data[name]) for name in ("run", "drug"))
    mean = sum(
        z * found[[f"{n}[{d}]" for d in data["drug"]]].to_numpy() for n, z in columns.items()
    )
    covariance = found["sigma"] ** 2 * np.eye(len(x))
    for name in random.split(","):
        shared = found[f"sd({name}|run)"] ** 2 + same_drug * found[f"sd({name}|run:drug)"] ** 2
        covariance += same_run * shared * np.outer(columns[name], columns[name])
    exact = stats.multivariate_normal.logpdf(data["y"], mean, covariance)
    assert curve.likelihood.loglik == pytest.approx(exact, abs=1e-6)


@pytest.mark.slow
def test_nested_estimates_and_null_fits_are_peaks_of_a_finer_integral():
    data, shifts, rng = paired_plates(3, 3)
    shifts = shifts + np.where(data["drug"] == "a", -2, 1.5)
    data["y"] = rng.normal(loglogistic(data["x"], 5, 100, np.exp(shifts), 1), 1)
    fitted = tc.curve("y ~ x", data, by="drug", group="run/drug").fitted_curve
    with fitted.working():
        peaks = fitted.smaller | {"": fitted.maximum}
        for peak in peaks.values():
            finer = NestedLikelihood(peak.model, 9, peak.likelihood.anchor)
            moves = 0.05 * np.eye(peak.model.size)[peak.model.own[2]].sum(axis=0)  # All the EC50s.
            lower, middle, upper = finer.value(peak.best.x + np.outer([-1, 0, 1], moves))
            assert middle > max(lower, upper)
            assert middle == pytest.approx(peak.best.value, abs=0.05)
            assert peak.best.value >= peaks["drug"].best.value


def test_drugs_within_experiments_get_the_paired_t_test_of_their_own_estimates():
    data, shifts, rng = paired_plates(0, 6)
    z = data["x"] / (2 + data["x"])
    data["y"] = rng.normal((10 + 4 * shifts) * z, 0.3)
    options = {"shape": "michaelis_menten", "fixed": {"km": 2}, "group": "run/drug"}
    table = tc.curve("y ~ x", data, by="drug", **options).frequentist.coefficients
    own = data["y"].reshape(6, 2, 10) @ z[:10] / (z[:10] @ z[:10])
    test = stats.ttest_rel(own[:, 1], own[:, 0])
    assert list(table.loc["vmax[b - a]", ["statistic", "df", "p", "lower", "upper"]]) == (
        pytest.approx([test.statistic, 5, test.pvalue, *test.confidence_interval()], rel=1e-3)
    )


@pytest.mark.slow
def test_the_evidence_for_curves_within_experiments_against_a_grid():
    data, shifts, rng = paired_plates(2, 3)
    z = data["x"][:10] / (2 + data["x"][:10])
    data["y"] = rng.normal((10 + 4 * shifts) * np.tile(z, 6), 0.5)
    priors = {"vmax": "normal(10, 3)", "difference(vmax)": "normal(0, 2)"}
    priors |= {"sd(vmax|run)": "half_normal(3)", "sd(vmax|run:drug)": "half_normal(2)"}
    options = {"shape": "michaelis_menten", "fixed": {"km": 2}, "priors": priors}
    bayes = tc.curve("y ~ x", data, by="drug", group="run/drug", **options).bayes
    own = data["y"].reshape(3, 2, 10) @ z / (z @ z)
    left = np.sum(data["y"] ** 2) - (z @ z) * np.sum(own**2)
    axes = np.linspace(0.3, 0.9, 41), np.arange(0.02, 9, 0.04), np.arange(0.03, 14, 0.06)
    sigma, inner, outer = np.meshgrid(*axes, indexing="ij", sparse=True)

    def of_three(values, variance, centre, spread):
        """Normal values whose mean has a normal prior."""
        squares = 3 * values.var() / variance
        mean = stats.norm.logpdf(values.mean(), centre, np.sqrt(variance / 3 + spread**2))
        return mean - squares / 2 - np.log(2 * np.pi * variance) - np.log(3) / 2

    each = inner**2 + sigma**2 / (z @ z)
    logs = of_three(own.mean(1), outer**2 + each / 2, 10, 3)
    logs = logs + of_three(own[:, 1] - own[:, 0], 2 * each, 0, 2) - np.log(sigma)
    logs += -left / (2 * sigma**2) - 27 * np.log(2 * np.pi * sigma**2) - 3 * np.log(z @ z)
    logs += stats.halfnorm.logpdf(inner, 0, 2) + stats.halfnorm.logpdf(outer, 0, 3)
    evidence, quantiles = integrated(logs, *axes)
    assert bayes.log_evidence == pytest.approx(evidence, abs=4 * bayes.log_evidence_error)
    for name, own in zip(["sigma", "sd(vmax|run:drug)", "sd(vmax|run)"], quantiles, strict=True):
        check_posterior(bayes, name, own)


@pytest.mark.parametrize("dispersion", [None, "~ mean"])
def test_readings_beyond_the_limits_are_censored(dispersion):
    y = np.random.default_rng(1).normal(loglogistic(DOSES, 8, 100, 1, 1.5), 5)
    cells = np.select([y < 9, y > 101], ["<9", ">101"], y.astype(str))
    assert {"<9", ">101"} < set(cells)
    curve = tc.curve("y ~ x", {"x": DOSES, "y": cells}, dispersion=dispersion)

    def log_likelihood(lower, upper, ec50, slope, sigma, trend=0):
        mean = loglogistic(DOSES, lower, upper, ec50, slope)
        law = stats.norm(mean, sigma * np.exp(trend * (mean - y.clip(9, 101).mean())))
        return np.select([y < 9, y > 101], [law.logcdf(9), law.logsf(101)], law.logpdf(y)).sum()

    found = curve.likelihood.coefficients["estimate"]
    assert curve.likelihood.loglik == pytest.approx(log_likelihood(*found))
    assert curve.likelihood.loglik == pytest.approx(highest(log_likelihood, found * 1.02))


def test_the_band_of_a_curve_has_the_ends_of_each_doses_profile():
    x, at = DOSES[::2], np.array([0, 0.2, 1.5, 6, 30])
    y = np.random.default_rng(7).normal(loglogistic(x, 5, 100, 1, 1.5), 5)
    curve = tc.curve("y ~ x", {"x": x, "y": y})
    # Given the EC50 and slope, the model is a straight line in `shares`.
    ec50, slope = np.geomspace(0.3, 4, 400)[:, None, None], np.geomspace(0.4, 9, 400)[:, None]
    shares, wanted = (loglogistic(each, 0, 1, ec50, slope) for each in (x, at))
    middle = shares.mean(axis=2, keepdims=True)
    spread = np.square(shares - middle).sum(axis=2, keepdims=True)
    rise = ((shares - middle) @ y)[..., None] / spread
    squares = 10 * y.var() - rise**2 * spread
    room = squares.min() * (1 + stats.f.ppf(0.95, 1, 6) / 6) - squares
    variance = np.where(room > 0, room, np.nan) * (1 / 10 + (wanted - middle) ** 2 / spread)
    mean, reach = y.mean() + rise * (wanted - middle), np.sqrt(variance)
    table = curve.predict({"x": at})
    assert list(table["lower"]) == pytest.approx(np.nanmin(mean - reach, (0, 1)), abs=0.03)
    assert list(table["upper"]) == pytest.approx(np.nanmax(mean + reach, (0, 1)), abs=0.03)
    dose = curve.effective_dose(table["upper"].iloc[2], absolute=True)["upper"].iloc[0]
    assert dose == pytest.approx(1.5, rel=1e-3)


def integrated(logs, *axes):
    """The log evidence, and each axis's median and 95% interval."""
    masses, quantiles = np.exp(logs - logs.max()), []
    for j, axis in enumerate(axes):
        own = masses.sum(axis=tuple(k for k in range(len(axes)) if k != j))
        quantiles.append(np.interp([0.5, 0.025, 0.975], (own.cumsum() - own / 2) / own.sum(), axis))
    return special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes), quantiles


def check_posterior(bayes, name, quantiles):
    """The shares of draws below them are within four Monte Carlo errors."""
    row, chances = bayes.coefficients.loc[name], np.array([0.5, 0.025, 0.975])
    assert row["ess"] >= 1000 and row["rhat"] < 1.01
    # Chains linger in the tails, so the bulk ESS understates the error there. Batch means do not.
    below = np.array(
        [(x[:, None] < quantiles).mean(0) for x in np.array_split(bayes.draws[name].ravel(), 40)]
    )
    assert (np.abs(below.mean(axis=0) - chances) < 4 * stats.sem(below)).all()


def without_sigma(squares, n):
    """The normal likelihood integrated over sigma, with density 1/sigma."""
    return special.gammaln(n / 2) - n / 2 * np.log(np.pi * squares) - np.log(2)


@pytest.mark.slow
def test_default_posterior_and_bayes_factor_of_an_enzyme_against_a_grid():
    data = ENZYME[ENZYME["state"] == "treated"][::2]
    x, y = data["conc"].to_numpy(), data["rate"].to_numpy()
    bayes = tc.curve("rate ~ conc", data, shape="michaelis_menten").bayes
    vmax, log_km = np.linspace(0, 700, 900), np.linspace(-9, 2, 700)
    squares = np.square(y - vmax[:, None, None] * x / (np.exp(log_km)[:, None] + x)).sum(axis=2)
    logs = without_sigma(squares, len(y)) + stats.t.logpdf(vmax, 3, y.max() / 2, y.max())[:, None]
    ends = np.log([x.min(), x.max()])
    logs += stats.norm.logpdf(log_km, ends.mean(), np.ptp(ends) / 2)
    evidence, quantiles = integrated(logs, vmax, log_km)
    assert bayes.log_evidence == pytest.approx(evidence, abs=4 * bayes.log_evidence_error)
    check_posterior(bayes, "vmax", quantiles[0])
    check_posterior(bayes, "km", np.exp(quantiles[1]))
    level = np.linspace(-800, 1000, 5000)
    logs = without_sigma(np.square(y - level[:, None]).sum(axis=1), len(y))
    flat, _ = integrated(logs + stats.t.logpdf(level, 3, y.min() + np.ptp(y) / 2, np.ptp(y)), level)
    value, error, _ = bayes.terms.loc["conc"]
    assert value == pytest.approx(evidence - flat, abs=4 * error)


@pytest.mark.slow
def test_default_bayes_factor_for_two_ld50s_against_a_grid():
    bayes = tc.curve("cbind(ndead, ntotal - ndead) ~ dose", WORMS, by="sex", shared="slope").bayes
    middle, gap, log_slope = (
        np.linspace(1, 3, 61),
        np.linspace(-2.5, 1, 71),
        np.linspace(-0.5, 1.2, 51),
    )
    x, side, half = (
        np.log(WORMS["dose"].to_numpy()),
        (WORMS["sex"] == "male").to_numpy() - 0.5,
        np.log(32) / 2,
    )

    def log_joint(gap):
        at = middle[:, None, None, None] + gap[:, None, None] * side
        chance = special.expit(np.exp(log_slope)[:, None] * (x - at))
        logs = stats.binom.logpmf(WORMS["ndead"].to_numpy(), 20, chance).sum(axis=3)
        return (
            logs
            + stats.norm.logpdf(middle, half, half)[:, None, None]
            + stats.norm.logpdf(log_slope)
        )

    evidence, quantiles = integrated(
        log_joint(gap) + stats.t.logpdf(gap, 3)[:, None], middle, gap, log_slope
    )
    null, _ = integrated(log_joint(np.zeros(1))[:, 0], middle, log_slope)
    value, error, _ = bayes.terms.loc["ec50"]
    assert value == pytest.approx(evidence - null, abs=4 * error)
    check_posterior(bayes, "ec50[male / female]", np.exp(quantiles[1]))


@pytest.mark.slow
def test_a_mixed_posterior_with_stated_priors_against_a_grid():
    priors = {"asymptote": "normal(150, 40)", "sigma": "exponential(0.1)"}
    options = {"fixed": {"midpoint": 728, "scale": 348}, "group": "Tree", "priors": priors}
    bayes = tc.curve("circumference ~ age", ORANGE, shape="logistic", **options).bayes
    y = ORANGE["circumference"].to_numpy().reshape(5, 7)
    z = special.expit((ORANGE["age"].to_numpy()[:7] - 728) / 348)
    axes = np.linspace(40, 320, 141), np.linspace(4, 16, 81), np.linspace(5, 300, 296)
    top, sigma, sd = np.meshgrid(*axes, indexing="ij", sparse=True)
    # Each tree's own least-squares asymptote is sufficient, with what it leaves.
    own, left = y @ z / (z @ z), np.sum(y**2) - np.sum((y @ z) ** 2) / (z @ z)
    logs = sum(stats.norm.logpdf(each, top, np.sqrt(sd**2 + sigma**2 / (z @ z))) for each in own)
    logs += -left / (2 * sigma**2) - 15 * np.log(2 * np.pi * sigma**2) - 2.5 * np.log(z @ z)
    logs += stats.norm.logpdf(top, 150, 40) + stats.expon.logpdf(sigma, 0, 10)
    evidence, quantiles = integrated(logs + np.log(2 * stats.t.pdf(sd, 3, 0, y.max() / 4)), *axes)
    assert bayes.log_evidence == pytest.approx(evidence, abs=4 * bayes.log_evidence_error)
    for name, own in zip(bayes.draws, quantiles, strict=True):
        check_posterior(bayes, name, own)


def test_balanced_animals_get_the_t_test_of_their_own_estimates():
    rng, x, animal = np.random.default_rng(4), np.tile([1.0, 2, 4, 8], 8), np.repeat(range(8), 4)
    y = rng.normal(rng.normal(10 + 3 * (np.arange(8) > 3), 2)[animal] * x / (2 + x), 0.3)
    data = {"x": x, "y": y, "animal": animal, "diet": np.where(animal > 3, "b", "a")}
    curve = tc.curve(
        "y ~ x", data, shape="michaelis_menten", fixed={"km": 2}, by="diet", group="animal"
    )
    z = x[:4] / (2 + x[:4])
    own = y.reshape(8, 4) @ z / (z @ z)
    test = stats.ttest_ind(own[4:], own[:4])
    row = curve.frequentist.coefficients.loc[
        "vmax[b - a]", ["statistic", "df", "p", "lower", "upper"]
    ]
    assert list(row) == pytest.approx(
        [test.statistic, 6, test.pvalue, *test.confidence_interval()], rel=1e-4
    )


@pytest.mark.slow
def test_a_step_leaves_the_ec50_anywhere_between_its_doses():
    x = np.repeat(10.0 ** np.arange(-3, 4), 3)
    y = (x > 2) + np.tile([-0.03, 0, 0.03], 7)
    curve = tc.curve("y ~ x", {"x": x, "y": y})
    table = curve.frequentist.coefficients
    assert list(table.loc["ec50", ["lower", "upper"]]) == pytest.approx([1, 10], rel=0.01)
    assert table.loc["slope", "estimate"] == -np.inf
    assert any("may be a step" in note for note in curve.notes)
    halfway = curve.effective_dose(0.5, absolute=True).iloc[0]
    assert list(halfway[["lower", "upper"]]) == pytest.approx([1, 10], rel=0.02)


@pytest.mark.slow
def test_a_shared_ec50_can_sit_on_a_dose_where_one_curve_is_a_step():
    wide = {"sheet": "wide", "stack": "Drug,y", "keep": "Dose"}
    table = tc.read_table(DATA / "layouts/dose.xlsx", **wide)
    x, y = (table.column(name).values for name in ("Dose", "y"))
    steep = table.column("Drug").codes == table.column("Drug").levels.index("Bentazone")
    # The step fits the rows below 40, at 40 and above it by their own means.
    left = sum(
        np.var(own) * len(own) for own in (y[steep & (np.sign(x - 40) == s)] for s in (-1, 0, 1))
    )
    left += (
        2
        * optimize.least_squares(
            lambda p: y[~steep] - loglogistic(x[~steep], p[0], p[1], 40, p[2]), [1, 4, 2]
        ).cost
    )
    curve = tc.curve("y ~ Dose", table, by="Drug")
    found = curve.likelihood.loglik - curve.likelihood.terms.loc["ec50", "log_lr"]
    assert found == pytest.approx(-34 * (np.log(2 * np.pi * left / 68) + 1), abs=2e-3)


@pytest.mark.slow
@settings(derandomize=True, max_examples=5, deadline=None)
@given(
    st.integers(-12, 9), st.integers(-9, 9), st.floats(-5e3, 5e3), st.integers(0, 99), st.booleans()
)
def test_answers_do_not_depend_on_units_origin_order_or_names(dose, unit, origin, order, renamed):
    other = WEEDS.sample(frac=1, random_state=order)
    other["dose"] *= 10.0**dose
    other["drymatter"] = (other["drymatter"] + origin) * 10.0**unit
    other["treatment"] = other["treatment"].replace({"T1": "z"} if renamed else {})
    first, second = (
        tc.curve("drymatter ~ dose", each, by="treatment", shared="upper,slope")
        for each in (WEEDS, other)
    )
    p = [list(each.frequentist.terms["p"]) for each in (first, second)]
    assert p[1] == pytest.approx(p[0], rel=1e-5, abs=0)
    ends = [each.likelihood.coefficients.loc["ec50[T2]"] for each in (first, second)]
    assert list(ends[1] / 10.0**dose) == pytest.approx(list(ends[0]), rel=1e-4)
    gaps = (first.bayes.terms["log_bf"] - second.bayes.terms["log_bf"]).abs()
    assert (gaps < 6 * first.bayes.terms["log_bf_error"]).all()
