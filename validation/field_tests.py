"""Smooths, space and the families with zeros or categories: false positives.

Each test named in a row has a true null hypothesis, and should reject 3-7.5%. "band" is the share
of the points along a true curve that its 95% band misses, and "check" is the test along space.
"""

from functools import partial

import numpy as np
from rates import counts_of, measure
from scipy.special import expit
from study import Row

import tercet as tc

CURVE = "s(x)"


def table(rows, groups, rng):
    """`w` is the same within each group."""
    g = np.arange(rows) % groups
    x, east, north = rng.random((3, rows))
    columns = {"x": x, "f": np.array(["a", "b", "c"])[np.arange(rows) // groups % 3], "g": g}
    return columns | {
        "w": rng.random(groups)[g],
        "east": east,
        "north": north,
        "t": np.arange(rows) // groups,
    }


def respond(family, eta, rng):
    if family == "gaussian":
        return rng.normal(eta)
    if family == "binomial":
        return rng.binomial(1, expit(eta))
    if family == "tweedie":
        return rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2)
    if family == "ordbeta":
        latent, inside = rng.logistic(eta), rng.beta(6 * expit(eta), 6 * expit(-eta))
        return np.select([latent < -1.5, latent > 2], [0, 1], inside)
    if family == "multinomial":
        return np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3)), axis=1)
    mean = np.exp(1 + eta)
    y = rng.poisson(mean * (rng.gamma(3, 1 / 3, len(eta)) if "negbin" in family else 1))
    if "truncated" in family and not y.all():
        y[y == 0] = respond(family, eta[y == 0], rng)
    return y


def tested(formula, data, names, **options):
    fitted = tc.fit(formula, data, **options).fitted_model
    with fitted.working():
        terms = {term.name: term for term in fitted.model.terms}
        fitted.tests.shared.wanted = 0.0, 0.05
        return {
            n: (fitted.tests.term(terms[n]) if n in terms else fitted.tests.pair(n)).p
            for n in names
        }


def smooth(family, rows, term, grouped, rng, seed):
    data = table(rows, 12, rng)
    eta, right = grouped * rng.normal(0, 0.7, 12)[data["g"]], "f + " * ("by" in term) + term
    found, right = {}, right + " + (1|g)" * grouped
    for slope, name in (0, term), (1, f"curved:{term}"):
        if not (slope and "cc" in term):
            data["y"] = respond(family, eta + slope * (data[term[2]] - 0.5), rng)
            found["curved" if slope else "matters"] = tested(
                f"y ~ {right}", data, [name], family=family
            )[name]
    return found


def beside_a_curve(family, rows, rng, seed):
    data = table(rows, 12, rng)
    data["y"] = respond(family, np.sin(6 * data["x"]), rng)
    found = tested("y ~ f + s(x)", data, ["f"], family=family)
    fitted, at = tc.fit("y ~ s(x)", data, family=family), float(rng.choice(data["x"]))
    ends = fitted.means("x", at={"x": at}).frequentist.coefficients.iloc[0]
    truth = np.sin(6 * at) + (family == "poisson")
    return found | {"band": 0.01 + 0.99 * (ends["lower"] <= truth <= ends["upper"])}


def field(data, reach, rng):
    apart = np.hypot(*(np.subtract.outer(data[axis], data[axis]) for axis in ("east", "north")))
    return np.linalg.cholesky(np.exp(-apart / reach)) @ rng.normal(size=len(apart))


def spatial(family, rows, reach, rng, seed):
    """`patchy` is itself correlated in space."""
    data = table(rows, 12, rng)
    data["patchy"], scale = field(data, 0.2, rng), 1.5 if family == "gaussian" else 0.6
    data["y"] = respond(family, scale * field(data, reach, rng), rng)
    return tested("y ~ x + patchy + spatial(east, north)", data, ["x", "patchy"], family=family)


def checked(family, rng, seed):
    data = table(120, 12, rng)
    data["y"] = respond(family, data["east"] + rng.normal(0, 0.6, 12)[data["g"]], rng)
    fit = tc.fit("y ~ east + (1|g)", data, family=family)
    return {
        n: fit.check(x).table["p"]["correlation"]
        for n, x in {"space": ["east", "north"], "time": "t"}.items()
    }


def plain(family, rows, grouped, rng, seed):
    data = table(rows, 15, rng)
    data["y"] = respond(family, grouped * rng.normal(0, 0.6, 15)[data["g"]], rng)
    right, names = ("x + w + (1|g)", ["x", "w"]) if grouped else ("x + f", ["x", "f"])
    return tested(f"y ~ {right}", data, names, family=family)


def two_parts(option, family, rows, grouped, rng, seed):
    data, name = table(rows, 20, rng), "w" if grouped else "x"
    eta, odds = (grouped * rng.normal(0, sd, 20)[data["g"]] for sd in (0.4, 0.9))
    counts = respond(f"truncated_{family}" if option == "hurdle" else family, eta + 0.5, rng)
    data["y"], right = counts * (rng.logistic(odds - 0.5) < 0), name + " + (1|g)" * grouped
    names = [name, f"{option}:{name}", f"joint:{name}"]
    return tested(f"y ~ {right}", data, names, family=family, **{option: f"~ {right}"})


CELLS = {
    **{f"s(x), {f}, {n} rows": (smooth, f, n, CURVE, False) for f, n in
       [("gaussian", 20), ("gaussian", 120), ("poisson", 60), ("negbin", 60), ("binomial", 40),
        ("binomial", 120)]},
    "s(x, by = f), gaussian, 108 rows": (smooth, "gaussian", 108, "s(x, by = f)", False),
    "s(x), cyclic, gaussian, 60 rows": (smooth, "gaussian", 60, 's(x, bs = "cc")', False),
    "s(x) within 12 groups, gaussian": (smooth, "gaussian", 72, CURVE, True),
    "s(w) between 12 groups, gaussian": (smooth, "gaussian", 72, "s(w)", True),
    "beside s(x), gaussian, 72 rows": (beside_a_curve, "gaussian", 72),
    "beside s(x), poisson, 216 rows": (beside_a_curve, "poisson", 216),
    **{f"spatial, {f}, {n} rows, range {r}": (spatial, f, n, r) for f, n, r in
       [("gaussian", 60, 0.2), ("gaussian", 150, 0.1), ("gaussian", 150, 0.5),
        ("poisson", 100, 0.2)]},
    **{f"check along, {f}": (checked, f) for f in ("gaussian", "poisson")},
    **{f"{f}, {n} rows": (plain, f, n, False) for n in (45, 180) for f in
       ("tweedie", "ordbeta", "multinomial", "truncated_poisson", "truncated_negbin")},
    **{f"{f}, 15 groups": (plain, f, 150, True) for f in ("tweedie", "ordbeta", "multinomial")},
    "hurdle negbin, 80 rows": (two_parts, "hurdle", "negbin", 80, False),
    "zi poisson, 80 rows": (two_parts, "zi", "poisson", 80, False),
    "hurdle poisson, 20 groups in both parts": (two_parts, "hurdle", "poisson", 200, True),
    "zi poisson, 20 groups in both parts": (two_parts, "zi", "poisson", 200, True),
}  # fmt: skip


def _row(replicates, name):
    tally = measure(name, partial(*CELLS[name]), replicates, rounds=2)
    rates = ", ".join(f"{test} {rate:.1%}" for test, rate in tally.rates.items())
    return Row({"Design": name, "Rejected or missed": rates, **counts_of(tally)}, tally.passed)


def rows(options):
    names = [name for name in CELLS if options.match in name]
    yield from options.map(partial(_row, options.replicates), names)
