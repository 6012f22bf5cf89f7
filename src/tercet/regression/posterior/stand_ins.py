"""Fit the Gaussian stand-ins for the priors and the likelihood that shape the proposals."""

from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.distributions.compiled import log_densities
from tercet.distributions.shapes import LOCATION, LOWER, SCALE, SHAPE, UPPER, A, Shape
from tercet.inference.optimise import positive_inverse
from tercet.numerics.threads import check_stop
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.model.prior_tables import (
    RELATIVE,
    STATED,
    STUDENT,
    UNIT,
    PriorTables,
    is_gaussian,
)
from tercet.regression.posterior.density import NOISE, Guess
from tercet.regression.posterior.target import Scales, Target
from tercet.regression.response.rows import row_derivatives
from tercet.regression.sparse.algebra import add_effects, pull_to_prior
from tercet.regression.sparse.reduction import Reduction, cross_products, effects_from


def first_guess(prior: PriorTables, origin: Array, floor: float) -> Guess:
    """Exact for normal and flat priors, and weak for the rest."""
    precision, shift = np.full(len(origin), 0.05), np.zeros(len(origin))
    for (first, _, kind, _), row in zip(prior.blocks, prior.block_priors, strict=True):
        if kind == STATED:
            weight = 1e-6
            if is_gaussian(row):
                weight = 1.0 if row[SHAPE] == Shape.NORMAL else 0.0
            precision[first] = weight * (row[UNIT] / row[SCALE]) ** 2
            shift[first] = precision[first] * row[LOCATION] / row[UNIT]
    if prior.gaussian:  # Its noise is sigma itself, which may be known.
        return Guess(origin, precision, shift, prior.noise.constant, 1.0)
    return Guess(origin, precision, shift, floor, floor or 1.0)


def _matched_site(row: Array, mean: float, sd: float) -> tuple[float, float]:
    """The Gaussian factor that moves N(mean, sd²) as this prior does (expectation propagation)."""
    mean, sd = mean * row[UNIT], sd * row[UNIT]
    reach = np.geomspace(1e-5 * min(sd, row[SCALE]), 10 * max(sd, row[SCALE]), 150)
    anchors = row[[LOCATION, LOWER, UPPER]]
    near_prior = anchors[np.isfinite(anchors), None] + np.concatenate([reach, -reach])
    between = np.linspace(mean, row[LOCATION], 200)
    grid = np.sort(np.concatenate([mean + sd * np.linspace(-8, 8, 161), between, *near_prior]))
    log_mass = np.empty_like(grid)
    log_densities(row, grid, log_mass)
    log_mass -= ((grid - mean) / sd) ** 2 / 2
    mass = np.exp(log_mass - log_mass.max()) * np.gradient(grid)
    centre = mass @ grid / mass.sum()
    variance = max(mass @ (grid - centre) ** 2 / mass.sum(), 1e-12 * reach[0] ** 2)
    precision = max(1 / variance - 1 / sd**2, 1e-6 / sd**2)
    shift = centre * (precision + 1 / sd**2) - mean / sd**2
    return precision * row[UNIT] ** 2, shift * row[UNIT]


def without_prior(
    mean: float, variance: float, precision: float, shift: float
) -> tuple[float, float]:
    """A coefficient's mean and SD once its own stand-in prior is taken away."""
    others = max(1 / variance - precision, 1e-8 / variance)
    return (mean / variance - shift) / others, others**-0.5


def conditional(target: Target, scales: Scales, reduced: Array) -> tuple[Array, Array]:
    """The stand-in posterior's mean and covariance of the coefficients, at one θ."""
    guess, precision, weight = target.guess, scales.precisions[0], scales.found[0, NOISE] ** -2
    curvature = reduced[:-1, :-1] * weight + np.diag(precision)
    unit = 1 / np.sqrt(np.maximum(curvature.diagonal(), 1e-300))
    covariance = positive_inverse(curvature * np.outer(unit, unit)) * np.outer(unit, unit)
    pull = reduced[:-1, -1] * weight + guess.shift - precision * guess.origin
    return guess.origin + covariance @ pull, covariance


def refit_priors(
    target: Target, spreads: Array, mean: Array, variance: Array, stated: bool = True
) -> Target:
    """Stand-in priors that suit these moments, which for `stated` priors must be the stand-ins'."""
    prior = target.prior
    precision, shift = target.guess.precision.copy(), target.guess.shift.copy()
    for (first, size, kind, _), row in zip(prior.blocks, prior.block_priors, strict=True):
        own = slice(first, first + size)
        if kind in (STUDENT, RELATIVE):  # The expected precision of the t's normal mixture.
            scale = row[SCALE] if kind == STUDENT else spreads[first]
            squares = ((mean[own] - row[LOCATION]) ** 2 + variance[own]).sum() / scale**2
            precision[own] = (row[A] + size) / (row[A] + squares) / row[SCALE] ** 2
            shift[own] = precision[own] * row[LOCATION]
        elif stated and kind == STATED and not is_gaussian(row):
            others = without_prior(mean[first], variance[first], precision[first], shift[first])
            precision[first], shift[first] = _matched_site(row, *others)
    return replace(target, guess=target.guess._replace(precision=precision, shift=shift))


def refit_gaussian(target: Target, theta: Array) -> Target:
    """Stand-in priors for a Gaussian response, given θ."""
    if target.active > target.scales:
        reduced = target.reduced_at(target.unpack(theta[None]))
        for _ in range(4):
            scales = target.unpack(theta[None])
            mean, covariance = conditional(target, scales, reduced)
            target = refit_priors(target, scales.spreads[0], mean, covariance.diagonal())
    return target


def with_pseudo_data(
    target: Target, origin: Array, dispersion: float, eta: Array, scores: Array, weights: Array
) -> Target:
    """Replace the likelihood by the parabola with this slope and curvature at `eta`."""
    problem = target.problem
    assert isinstance(problem, GeneralisedProblem)
    weights = problem.rows.positive(weights)
    design, away = problem.design, eta - problem.offset - origin @ problem.design
    products = cross_products(problem.pattern, design, weights, scores + weights * away)
    # The weights of a partial likelihood overstate its curvature.
    if problem.family.partial and not len(problem.block_of):
        information = problem.family.information(problem.rows, design, eta, np.zeros(1))
        pull = design @ scores + information @ np.linalg.solve(design @ design.T, design @ away)
        products.xx[:-1, :-1], products.xx[-1, :-1], products.xx[:-1, -1] = information, pull, pull
    guess = target.guess._replace(origin=origin, reference=target.guess.floor + dispersion**2)
    return replace(target, guess=guess, reduction=Reduction(problem.pattern, products))


def refit_at_mode(
    target: Target, theta: Array, u: Array, tolerance: float = 0.05
) -> tuple[Target, Array]:
    """Pseudo-data at the joint mode of the coefficients and the group effects, given θ.

    Newton's method, from the target's origin and these spherical effects, which it returns anew.
    """
    problem, beta = target.problem, target.guess.origin
    assert isinstance(problem, GeneralisedProblem)
    scales = target.unpack(theta[None])
    nuisance, factor = scales.nuisances[0], scales.factors[0]
    pattern = problem.pattern.at(nuisance[1:])

    def evaluate(beta: Array, u: Array) -> tuple[float, Array, Array, Array]:
        eta = problem.offset + beta @ problem.design
        if u.size:
            add_effects(problem.pattern, effects_from(problem.pattern, factor, u), eta)
        value, scores, weights = row_derivatives(problem.rows, eta, nuisance)
        value += pull_to_prior(pattern, u, u.copy()) if u.size else 0.0
        return value, eta, scores, weights

    def log_prior(beta: Array) -> float:
        return float(beta @ (target.guess.shift - scales.precisions[0] * beta / 2))

    here = evaluate(beta, u)
    for step in range(100):
        check_stop()
        target = with_pseudo_data(target, beta, nuisance[0], *here[1:])
        scales = target.unpack(theta[None])
        elimination = target.reduction.at(factor, nuisance[1:])
        mean, covariance = conditional(target, scales, elimination.reduced)
        beta_step, u_step = mean - beta, elimination.spherical(mean - beta) - u
        variance = covariance.diagonal()
        moved = np.abs(np.append(beta_step / np.sqrt(variance), u_step)).max(initial=0)
        if step and moved < tolerance:
            break
        floor = here[0] + log_prior(beta) - 1e-9 * abs(here[0])
        for length in 0.5 ** np.arange(60):
            here = evaluate(beta + length * beta_step, u + length * u_step)
            if here[0] + log_prior(beta + length * beta_step) >= floor:
                break
        beta, u = beta + length * beta_step, u + length * u_step
        target = refit_priors(target, scales.spreads[0], mean, variance)
    return target, u
