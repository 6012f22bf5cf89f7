"""Smooths, space, meta-analysis and the families with zeros: calibration.

The truth is drawn from the stated priors, and half of the data sets lack the tested term. Ranks of
the truth should be uniform, and the Bayes factors should give the term its true probability.
"""

from functools import partial

import numpy as np
from field_tests import field, respond, table
from grid import FALSE_ALARM
from model_probabilities import p_calibrated
from posterior_ranks import p_uniform, rank_of
from scipy.special import expit
from study import Row, generator

import tercet as tc
from tercet.regression.likelihood.simulation import printed_values
from tercet.regression.post.simulate import parameter_draws


class Truth:
    """Draws each value, and keeps its prior's text."""

    def __init__(self, rng):
        self.rng, self.values, self.priors = rng, {}, {}
        self.present = rng.random() < 0.5

    def keep(self, name, value, prior=None):
        self.values[name] = value
        self.priors |= {name: prior} if prior else {}
        return value

    def normal(self, name, mean, sd):
        return self.keep(name, self.rng.normal(mean, sd), f"normal({mean}, {sd})")

    def sd(self, name, scale):
        return self.keep(name, abs(self.rng.normal(0, scale)), f"half_normal({scale})")

    def around(self, name, log_mean):
        return self.keep(name, self.rng.lognormal(log_mean, 0.3), f"lognormal({log_mean}, 0.3)")

    def line(self, data, mean=0):
        data["x"] = (data["x"] - data["x"].mean()) / data["x"].std()
        return (
            self.normal("Intercept", mean, 0.5)
            + self.present * self.normal("x", 0, 0.4) * data["x"]
        )

    def counts_or_amounts(self, family, eta):
        if family == "gaussian":
            return self.rng.normal(eta, self.around("sigma", -0.5))
        return respond(family, eta - 1, self.rng)


def smooth(family, truth, rng):
    data = table(50, 10, rng)
    present, truth.present = truth.present, True
    eta, truth.present = truth.line(data, 1), present
    data["y"] = rng.poisson(3, 50)
    [wiggle] = tc.fit("y ~ s(x)", data).fitted_model.model.wiggles
    eta += present * truth.sd("sd(s(x))", 0.5) * rng.normal(size=8) @ wiggle.smooth.columns
    data["y"] = truth.counts_or_amounts(family, eta)
    return "y ~ s(x)", data, {"family": family}, "curved:s(x)"


def spatial(family, truth, rng):
    data, formula = table(40, 10, rng), "y ~ x + spatial(east, north)"
    data["y"] = rng.normal(size=40)
    [reach] = (
        x for x in tc.fit(formula, data).fitted_model.model.layout.parameters if x.name == "range"
    )
    reach = truth.keep("range", reach.printed(rng.random((1, 1)))[0][0])
    nugget = truth.keep("nugget", rng.random())
    noise = np.sqrt(1 - nugget) * field(data, reach, rng) + np.sqrt(nugget) * rng.normal(size=40)
    eta = (
        truth.line(data, 1)
        + truth.around("sigma" if family == "gaussian" else "sd(spatial)", -0.5) * noise
    )
    data["y"] = eta if family == "gaussian" else rng.poisson(np.exp(eta))
    return formula, data, {"family": family}, "x"


def pooled(truth, rng):
    data = table(8, 8, rng)
    data["vi"] = rng.uniform(0.02, 0.3, 8)
    data["yi"] = rng.normal(truth.line(data), np.sqrt(data["vi"] + truth.sd("tau", 0.4) ** 2))
    return "yi ~ x", data, {}, "x"


def truncated(truth, rng):
    data = table(40, 10, rng)
    data["y"] = respond("truncated_poisson", truth.line(data, 1) - 1, rng)
    return "y ~ x", data, {"family": "truncated_poisson"}, "x"


def ordered_beta(truth, rng):
    data = table(60, 10, rng)
    eta, shape = truth.line(data), truth.around("shape", 2)
    # Far from each other, the cuts hardly inform the rest, so they need not come from their prior.
    latent, inside = rng.logistic(eta), rng.beta(shape * expit(eta), shape * expit(-eta))
    data["y"] = np.select([latent < -2, latent > 2], [0, 1], inside)
    return "y ~ x", data, {"family": "ordbeta"}, "x"


def tweedie(truth, rng):
    """The unit of the shape is the mean of the response, so the shape is not ranked."""
    data = table(60, 10, rng)
    mean, power = np.exp(truth.line(data)), truth.keep("power", rng.uniform(1.01, 1.99))
    phi = rng.exponential() ** 2 * mean.mean() ** (2 - power)
    pieces = rng.poisson(mean ** (2 - power) / phi / (2 - power))
    data["y"] = rng.gamma(
        pieces * (2 - power) / (power - 1), phi * (power - 1) * mean ** (power - 1)
    )
    return "y ~ x", data, {"family": "tweedie"}, "x"


def two_parts(option, truth, rng):
    data = table(80, 10, rng)
    eta, odds = (
        truth.sd(f"{part}sd(1|g)", 0.6) * rng.normal(size=10)[data["g"]]
        for part in ("", f"{option}:")
    )
    eta, odds = eta + truth.line(data, 1.5), odds + truth.normal(f"{option}:Intercept", -0.5, 0.5)
    counts = respond("truncated_poisson" if option == "hurdle" else "poisson", eta - 1, rng)
    data["y"] = counts * (rng.logistic(odds) < 0)
    return "y ~ x + (1|g)", data, {"family": "poisson", option: "~ (1|g)"}, "x"


def categories(truth, rng):
    """Its priors cannot be stated, so the truth is the fit's own draw from the default ones."""
    data = table(60, 10, rng)
    data["x"] = (data["x"] - data["x"].mean()) / data["x"].std()
    data["y"] = np.array(["a", "b", "c"])[np.arange(60) % 3]
    fitted = tc.fit("y ~ x", data, family="multinomial").fitted_model
    [at] = parameter_draws(fitted, "prior", 1, rng)[0].estimates()
    truth.values = values = printed_values(fitted.model, at)
    lines = [values[f"{y}:Intercept"] + truth.present * values[f"{y}:x"] * data["x"] for y in "bc"]
    chosen = np.argmax(np.array([0 * data["x"], *lines]) + rng.gumbel(size=(3, 60)), axis=0)
    # With fewer categories it would be another model, so then it is given one, and refused.
    data["y"] = np.array(["a", "b", "c"])[chosen * (len(set(chosen)) == 3)]
    return "y ~ x", data, {"family": "multinomial"}, "x"


def pulled(truth, rng):
    """Counts of 16 species, four rows each, on an even tree of depth 1."""
    data, tree = table(64, 16, rng), [f"s{number}" for number in range(16)]
    data["species"] = np.array(tree)[data["g"]]
    while len(tree) > 1:
        tree = [f"({a}:0.25,{b}:0.25)" for a, b in zip(tree[::2], tree[1::2], strict=True)]
    apart = np.array([[(a ^ b).bit_length() / 2 for a in range(16)] for b in range(16)])
    alpha = truth.keep("alpha", 1 / rng.random() - 1)
    shared = np.exp(-alpha * apart) * np.expm1(-alpha * (2 - apart)) / np.expm1(-2 * alpha)
    effects = truth.around("sd(phylogeny)", -0.5) * np.linalg.cholesky(shared) @ rng.normal(size=16)
    data["y"] = rng.poisson(np.exp(truth.line(data, 1) + effects[data["g"]]))
    return "y ~ x", data, {"family": "poisson", "tree": tree[0] + ";", "evolution": "ou"}, "x"


CELLS = {
    "meta, 8 studies": (pooled,),
    **{
        f"{make.__name__}, {f}": (make, f)
        for make in (smooth, spatial)
        for f in ("gaussian", "poisson")
    },
    "truncated_poisson": (truncated,),
    "ordbeta": (ordered_beta,),
    "tweedie": (tweedie,),
    "multinomial": (categories,),
    "Ornstein-Uhlenbeck, poisson": (pulled,),
    **{f"{option} with groups": (two_parts, option) for option in ("hurdle", "zi")},
}


def _calibrated(name, number):
    truth = Truth(rng := generator(name, number))
    formula, data, options, term = partial(*CELLS[name])(truth, rng)
    analysis = tc.meta if "vi" in data else tc.fit
    try:
        bayes = analysis(formula, data, priors=truth.priors, seed=number, **options).bayes
    except tc.InputError:  # Such as all zeros. A choice made on the data leaves ranks uniform.
        return None
    ranks = {x: rank_of(value, bayes.draws[x], rng) for x, value in truth.values.items()}
    return ranks if truth.present else {}, (bayes.terms.loc[term, "log_bf"], truth.present)


def rows(options):
    for name in (name for name in CELLS if options.match in name):
        results = options.map(partial(_calibrated, name), range(options.replicates or 300))
        ranks, factors = zip(*filter(None, results), strict=True)
        found = p_uniform(list(filter(None, ranks))), p_calibrated(factors)
        cells = {"Model": name, "Data sets": str(len(ranks)), "p of the ranks": f"{found[0]:.2g}"}
        cells["p of the Bayes factors"] = f"{found[1]:.2g}"
        yield Row(cells, min(found) >= FALSE_ALARM / (2 * len(CELLS)))
