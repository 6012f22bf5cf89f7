"""What every family and every covariance must do. A new one is tested by being registered."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import tercet as tc
from tercet.regression.covariance.registry import STRUCTURES
from tercet.regression.families.registry import FAMILIES
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.simulation import (
    printed_values,
    simulated_predictor,
    simulated_response,
    with_values,
)
from tercet.regression.model.building import build_model
from tercet.regression.model.coefficient_priors import CoefficientPriors
from tercet.regression.model.model import Specification
from tercet.regression.model.priors import prior_tables
from tercet.regression.posterior.density import LOG_PRIOR
from tercet.regression.posterior.prior_draws import draw_theta
from tercet.regression.posterior.stand_ins import first_guess
from tercet.regression.posterior.target import Scales
from tercet.regression.response.outcomes import Outcomes
from tercet.regression.response.rows import log_likelihoods, row_derivatives
from tercet.regression.sparse.reduction import Reduction, cross_products

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(1)
GROUPS, TIMES = 16, 4
ROWS = GROUPS * TIMES
TABLE = pd.DataFrame(
    {
        "g": np.repeat([f"s{j}" for j in range(GROUPS)], TIMES),
        "time": np.tile(np.arange(TIMES), GROUPS),
        "f": RNG.choice(["a", "b"], ROWS),
        "x": RNG.normal(size=ROWS),
        "share": RNG.beta(3, 3, ROWS),
        "count": RNG.negative_binomial(2, 0.4, ROWS).clip(0, 9),
    }
).assign(day=lambda table: table["time"] ** 1.5, tip=[f"t{j}" for j in range(ROWS)])
TABLE = TABLE.assign(
    positive=TABLE["count"].clip(1),
    amount=TABLE["count"] * TABLE["share"],
    cover=(2 * TABLE["share"] - 0.5).clip(0, 1),
    kind=TABLE["count"] % 4,
    east=np.sin(np.arange(ROWS) ** 2),
    north=np.cos(np.arange(ROWS) ** 3),
)


def newick(tips):
    if len(tips) == 1:
        return tips[0]
    halves = tips[: len(tips) // 2], tips[len(tips) // 2 :]
    return "(" + ",".join(f"{newick(half)}:{RNG.uniform(0.2, 1):.2f}" for half in halves) + ")"


TREES = {name: tc.read_tree(newick(list(TABLE[name].unique())) + ";") for name in ("g", "tip")}


def response_for(family):
    if issubclass(family, Outcomes):
        return "cbind(count, 9 - count)"
    if family.truncated:
        return "positive"
    own = {"tweedie": "amount", "ordbeta": "cover", "multinomial": "kind"}
    return own.get(family.name, "share" if family.continuous else "count")


def variants(family):
    for link in family.links:
        plain = {"formula": f"{response_for(family)} ~ x", "family": family.name, "link": link.name}
        yield f"{family.name}-{link.name}", plain
    sides = {"dispersion": "~ f + x"} if family.dispersion else {}
    if family.truncated:
        plain, sides = plain | {"formula": "count ~ x"}, sides | {"hurdle": "~ f"}
    elif family.inflatable:
        sides |= {"zi": "~ f"}
    if sides:
        yield "-".join([family.name, *sides]), plain | sides


def covariances():
    terms = ["(x | g)", "(1 | g) + (1 | time)", "s(east, k = 5)", "spatial(east, north)"]
    terms += [f"{name}({time} | g)" for name in STRUCTURES for time in ("time", "day")]
    for family, left in (("gaussian", "share"), ("poisson", "count")):
        for term in [*terms, "ar1(time | g) + (x | f)"]:
            yield f"{family}-{term}", {"formula": f"{left} ~ x + {term}", "family": family}
        for column in TREES:
            for evolution in ("lambda", "brownian", "ou"):
                tree = {"tree": TREES[column], "species": column, "evolution": evolution}
                plain = {"formula": f"{left} ~ x", "family": family}
                yield f"{family}-{evolution}-{column}", plain | tree


OF_FAMILIES = dict(case for family in FAMILIES if not family.quasi for case in variants(family))
COX = OF_FAMILIES.pop("cox-log-hazard")  # Its rows have no laws of their own.
OF_COVARIANCES = dict(covariances())
IN_LAYERS = {
    "zi-groups": {"formula": "count ~ x + (1 | g)", "family": "poisson", "zi": "~ (1 | g)"},
    "multinomial-groups": {"formula": "kind ~ x + (1 | g)", "family": "multinomial"},
}
CASES = OF_FAMILIES | OF_COVARIANCES | IN_LAYERS | {"cox": COX}


@cache
def fits_of(name):
    return Fits(build_model(Specification(**CASES[name]), tc.read_table(TABLE)))


@cache
def point_of(name):
    """Somewhere ordinary, with every parameter away from its start."""
    problem, rng = fits_of(name).problem, np.random.default_rng(2)
    start, layout = problem.first_guess(), fits_of(name).model.layout
    coordinates = layout.coordinates(start.extra) + rng.uniform(0.05, 0.2, layout.size)
    same_block = np.equal.outer(problem.block_of, problem.block_of)
    factor = np.tril(rng.uniform(0.2, 0.5, same_block.shape)) * same_block
    dispersion = 0.4 if fits_of(name).model.family.dispersion else 0.0
    return replace(start, factor=factor, dispersion=dispersion, extra=layout.values(coordinates))


def laws_of(name, shift=0.0):
    model, at = fits_of(name).model, point_of(name)
    return model.fitted_laws(model.fixed_part(at.coefficients) + shift, at.nuisance)


# The others have several predictors, and so neither one slope nor one residual for each row.
SINGLE = [name for name in OF_FAMILIES if "multinomial" not in name]


@pytest.mark.parametrize("name", SINGLE)
def test_the_engine_has_the_density_and_its_derivatives(name):
    fits, at, y = fits_of(name), point_of(name), fits_of(name).model.response.y
    up, here, down = (laws_of(name, shift).log_density(y) for shift in (1e-3, 0, -1e-3))
    if fits.model.gaussian:
        best = fits.problem.estimate_at(at)
        eta = best.coefficients @ fits.model.design.basis
        exact = fits.model.fitted_laws(eta, best.nuisance).log_density(y).sum()
        assert best.loglik == pytest.approx(exact, rel=1e-10)
        return
    rows, eta = fits.problem.rows, fits.problem.base(at)
    value, score, weight = row_derivatives(rows, eta, at.nuisance)
    assert value == pytest.approx(here.sum(), rel=1e-10)
    assert score == pytest.approx((up - down) / 2e-3, rel=1e-4, abs=1e-4)
    assert weight == pytest.approx((2 * here - up - down) / 1e-6, rel=1e-4, abs=1e-4)
    alone = log_likelihoods(rows, eta[None], np.zeros(ROWS), np.ones((1, 1)), at.nuisance[None])
    assert alone[0] == pytest.approx(value, rel=1e-13)
    assert rows.log_concave <= (weight >= 0).all()


def test_the_engine_has_the_derivatives_for_each_category():
    name = "multinomial-logit"
    fits, at = fits_of(name), point_of(name)
    chances = special.softmax([np.zeros(ROWS), *laws_of(name).given.eta.reshape(3, ROWS)], axis=0)
    seen = np.arange(4)[:, None] == TABLE["kind"].to_numpy()
    value, score, weight = row_derivatives(fits.problem.rows, fits.problem.base(at), at.nuisance)
    assert laws_of(name).log_density(fits.model.response.y) == pytest.approx(
        np.log((chances * seen).sum(axis=0))
    )
    assert value == pytest.approx(np.log(chances[seen]).sum(), rel=1e-10)
    assert score[: 3 * ROWS] == pytest.approx((seen - chances)[1:].ravel())
    first, second = np.triu_indices(4, 1)
    assert weight == pytest.approx((chances[first] * chances[second]).ravel())


@pytest.mark.parametrize("name", OF_FAMILIES)
def test_the_distribution_function_sums_the_density(name):
    laws, y = laws_of(name), fits_of(name).model.response.y
    if laws.family.atoms:
        for atom in laws.family.atoms:
            at = np.full(ROWS, atom)
            assert laws.at_most(at) - laws.below(at) == pytest.approx(np.exp(laws.log_density(at)))
        y = TABLE["share"].to_numpy()
    if not laws.family.counted:
        found, _ = integrate.quad_vec(lambda t: y * np.exp(laws.log_density(t * y)), 0.5, 1)
        assert laws.at_most(y) - laws.at_most(y / 2) == pytest.approx(found, abs=1e-8)
    else:
        chances = [np.exp(laws.log_density(np.minimum(k, y))) * (k <= y) for k in range(10)]
        assert laws.at_most(y) == pytest.approx(np.sum(chances, axis=0), abs=1e-10)


# A Tweedie model gives no quantiles, and turns shares into draws in a way of its own.
@pytest.mark.parametrize("name", [name for name in OF_FAMILIES if "tweedie" not in name])
def test_quantiles_invert_the_distribution_function(name):
    laws = laws_of(name)
    shares = np.random.default_rng(4).beta(0.3, 0.3, (20, ROWS)).clip(1e-6, 1 - 1e-6)
    for own, y in zip(shares, laws.quantile(shares), strict=True):
        assert (laws.below(y) - 1e-9 <= own).all() and (own <= laws.at_most(y) + 1e-9).all()


def test_uniform_shares_become_tweedie_draws():
    laws, rng = laws_of("tweedie-dispersion"), np.random.default_rng(4)
    draws = laws.from_uniform(rng.random((200, ROWS)))
    ranks = rng.uniform(laws.below(draws), laws.at_most(draws))
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("name", OF_FAMILIES)
def test_draws_follow_the_distribution(name):
    laws, rng = laws_of(name), np.random.default_rng(3)
    draws = np.array([laws.draw(rng) for _ in range(300)])
    low, high = (np.array([*map(tail, draws)]) for tail in (laws.below, laws.at_most))
    assert stats.kstest(rng.uniform(low, high).ravel(), "uniform").pvalue > 1e-3
    if name not in SINGLE:
        return
    # Working residuals have a mean of zero, and the variance that their weights say.
    errors, weights = np.array([*map(laws.working, draws)]).transpose(1, 0, 2)
    scores = errors * np.sqrt(weights)
    assert scores.mean() == pytest.approx(0, abs=0.03)
    assert scores.var() == pytest.approx(1, abs=0.08)
    if not fits_of(name).model.response.categories:
        observed = laws.family.observed(draws, laws.given.size)
        assert observed.mean() == pytest.approx(laws.mean.mean(), abs=4 * observed.std() / 138)


@pytest.mark.parametrize("name", CASES)
def test_printed_values_lead_there_and_back(name):
    model, at = fits_of(name).model, point_of(name)
    printed = printed_values(model, at)
    assert len(printed) == model.parameter_count
    start = fits_of(name).problem.first_guess()
    back = with_values(model, replace(start, dispersion=float(bool(at.dispersion))), printed)
    for part in ("coefficients", "factor", "nuisance"):
        assert getattr(back, part) == pytest.approx(getattr(at, part), abs=1e-9)


@pytest.mark.parametrize("name", [name for name in CASES if "ordinal" not in name])
def test_the_prior_is_a_density_that_its_draws_follow(name):
    """Draws from p, weighted by q/p for any other density q, have a mean weight of 1."""
    model = fits_of(name).model
    stated = {"sigma": "half_normal(1)"} if model.noise.squares else None
    model = build_model(replace(model.asked, priors=stated), model.table)
    prior = prior_tables(model, CoefficientPriors(model.mean).coordinates(()).blocks, False)
    guess = first_guess(prior, np.zeros(1), 1.0)
    theta = draw_theta(prior, model.layout, guess, 1.0, 40_000, np.random.default_rng(4))
    scales = Scales.at(prior, guess, theta)
    if theta.size:
        narrow = stats.multivariate_normal(np.median(theta, axis=0), 0.5 * np.cov(theta.T))
        weights = np.exp(narrow.logpdf(theta) - scales.found[:, LOG_PRIOR])
        assert weights.mean() == pytest.approx(1, abs=min(4 * weights.std() / 200, 0.1))
    for values, own in zip(scales.nuisances[:5, 1:], theta[:5], strict=True):
        back = np.linalg.solve(prior.extras.linear, model.layout.theta(values))
        assert back == pytest.approx(own[len(own) - len(back) :], abs=1e-6)


def reduced_covariance(name):
    """Half its log determinant and the matrix, from the engine's reduction of the identity.

    A response that is not Gaussian is given independent noise of variance 1.
    """
    model, problem, at = fits_of(name).model, fits_of(name).problem, point_of(name)
    known = model.residual.row_variances if model.residual else None
    weights = np.ones(ROWS) if known is None else 1 / known
    products = cross_products(problem.pattern, np.eye(ROWS), weights, np.zeros(ROWS))
    reduction = Reduction(problem.pattern, products)
    if model.residual:
        reduction = problem.route(problem.pattern, products, np.eye(ROWS + 1, ROWS))
    sigma = at.dispersion or 1.0
    [half_log], [reduced] = reduction(at.factor[None] / sigma, at.extra)
    half_log += ROWS * math.log(sigma) - np.log(weights).sum() / 2
    return half_log, sigma**2 * np.linalg.inv(reduced[:-1, :-1])


@pytest.mark.parametrize("name", OF_COVARIANCES)
def test_draws_have_the_covariance_that_the_likelihood_assumes(name):
    fits, at, rng = fits_of(name), point_of(name), np.random.default_rng(5)
    half_log, covariance = reduced_covariance(name)
    assert half_log == pytest.approx(np.linalg.slogdet(covariance)[1] / 2, abs=1e-8)
    if fits.model.gaussian:
        draws = np.array([simulated_response(fits, rng, at) for _ in range(2000)])
    else:
        draws = np.array([simulated_predictor(fits, rng, at) for _ in range(2000)])
        draws += rng.standard_normal(draws.shape)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - draws.mean(axis=0)).T)
    assert np.cov(white) == pytest.approx(np.eye(ROWS), abs=0.13)


@pytest.mark.parametrize(
    "name", [*(name for name in OF_COVARIANCES if "poisson" in name), *IN_LAYERS]
)
def test_the_integrated_likelihood_has_its_gradient(name):
    objective = fits_of(name).problem.objective()
    x = objective.coordinates.of(point_of(name))
    differences = [objective(x + h)[0] - objective(x - h)[0] for h in 1e-5 * np.eye(len(x))]
    assert objective(x)[1] == pytest.approx(np.array(differences) / 2e-5, abs=1e-5)


def is_residual_alone(name):
    model = fits_of(name).model
    return model.residual and not model.mixed


@pytest.mark.parametrize("name", [name for name in OF_COVARIANCES if is_residual_alone(name)])
def test_each_residual_is_predicted_from_the_others(name):
    model, at = fits_of(name).model, point_of(name)
    sds = model.fitted_laws(np.zeros(ROWS), at.nuisance).given.dispersion * np.ones(ROWS)
    precision = np.linalg.inv(reduced_covariance(name)[1] / np.outer(sds, sds))
    residuals, values = TABLE["x"].to_numpy(), model.values_of(model.residual.parameters, at.extra)
    mean, precisions = model.residual.given_others(values, residuals.copy())
    assert precisions == pytest.approx(precision.diagonal())
    assert mean == pytest.approx(residuals - precision @ residuals / precisions, abs=1e-7)
