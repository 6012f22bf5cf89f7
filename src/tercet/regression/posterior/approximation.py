"""A first approximation to a posterior, from its mode."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.distributions.shapes import A
from tercet.inference.optimise import Differenced, maximise, positive_inverse
from tercet.inference.proposal import Proposal, first_proposal, make_proposal
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.problems import AnyProblem
from tercet.regression.model.prior_tables import MIXED, PriorTables
from tercet.regression.posterior.density import NOISE, set_dispersion
from tercet.regression.posterior.interpolation import interpolate_reduction
from tercet.regression.posterior.stand_ins import first_guess, refit_at_mode, refit_gaussian
from tercet.regression.posterior.target import Scales, Target
from tercet.regression.posterior.transitions import Transitions
from tercet.regression.sparse.reduction import Reduction, cross_products

WIDEST = 2.5  # The largest SD that a first proposal gives a log scale.
FAR_TAIL = 6.0  # Minus the log of the prior mass left beyond g, whose tail is g^(-df/2).

Piece = tuple[Target, Proposal]


class Start(NamedTuple):
    theta: Array
    beta: Array


def set_extras(target: Target, theta: Array, extra: Array) -> None:
    """Write their part of θ."""
    if target.extras:
        own = target.problem.layout.theta(extra)
        theta[-target.extras :] = np.linalg.solve(target.prior.extras.linear, own)


def set_mixing(prior: PriorTables, theta: Array, relative: Array) -> None:
    """Write, in each θ, the log g that suit its coefficients, which are in multiples of s."""
    for (first, size, kind, position), row in zip(prior.blocks, prior.block_priors, strict=True):
        if kind == MIXED:
            squares = (relative[..., first : first + size] ** 2).sum(axis=-1)
            theta[..., position] = np.log((row[A] + squares) / (row[A] + size))


def _start(problem: AnyProblem, prior: PriorTables) -> tuple[Target, Array]:
    if isinstance(problem, GaussianProblem):
        guess, reduction = first_guess(prior, problem.origin, 0.0), problem.reduction
        rough = problem.first_guess()
        sds, extra = rough.factor.diagonal(), rough.extra
        spread = math.sqrt(problem.squares / (problem.rows - len(problem.origin)))
        dispersion = spread / math.sqrt(1 + sds @ sds)
    else:
        ones, linked = np.ones(len(problem.offset)), problem.guess - problem.offset
        products = cross_products(problem.pattern, problem.design, ones, linked)
        origin = np.linalg.solve(products.xx[:-1, :-1], products.xx[:-1, -1])
        guess = first_guess(prior, origin, problem.noise_floor)
        reduction = Reduction(problem.pattern, products)
        sds, spread = np.full(len(problem.block_of), 0.5), 1.5 * problem.unit
        dispersion, extra = problem.rough_dispersion, problem.layout.start
    target = Target(problem=problem, prior=prior, guess=guess, reduction=reduction)
    theta = np.zeros(target.scales)
    theta[: len(sds)] = np.log(sds)
    if prior.dispersed:
        set_dispersion(prior, theta, math.log(dispersion))
    set_mixing(prior, theta, guess.origin / spread)
    set_extras(target, theta, extra)
    if isinstance(problem, GeneralisedProblem):
        # Drawing the intercepts afterwards needs their density to be log-concave.
        exact = problem.one_intercept and problem.rows.log_concave
        target = replace(target, nodes=9 if exact else 0)
    return target, theta


def log_posterior(target: Target, leading: Array) -> Array:
    """At points given by their first coordinates; the others are zero."""
    points = np.zeros((len(leading), target.size))
    points[:, : leading.shape[1]] = leading
    if target.integrable:
        return target(points)[0]
    identity = make_proposal(np.zeros(target.size), np.eye(target.size), 0.5, 0.5, 1e-4)
    return Transitions(target, identity).residuals(points) - (points**2).sum(axis=1) / 2


def log_mass(piece: Piece) -> float:
    """By Laplace's approximation, less a constant that all pieces of a posterior share."""
    target, proposal = piece
    return float(log_posterior(target, proposal.centre[None])[0]) + proposal.log_volume


def _capped(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.clip(values, 1e-14, WIDEST**2)) @ vectors.T


def _climb(target: Target, start: Array, inverse: Array | None = None) -> tuple[Array, Array]:
    """The mode of the first coordinates, and their covariance there."""
    objective = Differenced(
        lambda x: log_posterior(target, x), step=5e-3, patience=1 if inverse is None else 20
    )
    found = maximise(objective, start, inverse=inverse, tolerance=0.02)
    if not np.isfinite(found.value):
        return start, 0.25 * np.eye(len(start))
    if inverse is not None and len(start) <= 25:
        return found.x, _capped(positive_inverse(objective.curvature(found.x)))
    return found.x, _capped(found.inverse)


def spherical_mode(problem: GeneralisedProblem, scales: Scales, beta: Array) -> Array:
    """As the likelihood has it, where the group effects may have other modes."""
    base = beta @ problem.design + problem.offset
    return problem.spherical_effects(base, scales.factors[0], scales.nuisances[0])


def inside_support(target: Target, theta: Array) -> Array:
    """θ, with any scale that its prior rules out moved to the nearest value allowed."""
    offsets = np.outer(np.linspace(0, 40, 801), [1, -1]).ravel()
    order = list(range(target.scales))
    if target.prior.dispersed:  # First, since the SDs may be relative to it.
        order.insert(0, order.pop(target.variances))
    for j in order:
        if target.unpack(theta[None]).violations[0]:
            points = np.tile(theta, (len(offsets), 1))
            points[:, j] += offsets
            theta = points[np.argmin(target.unpack(points).violations)]
    return theta


def approximate(
    problem: AnyProblem, prior: PriorTables, start: Start | None = None, graded: bool = False
) -> Piece:
    """Alternate between the stand-ins given θ, and θ's mode given the stand-ins."""
    target, theta = _start(problem, prior)
    u, covariance = np.zeros(len(problem.pattern.begin)), np.empty((0, 0))
    if start is not None:
        theta = start.theta
        if isinstance(problem, GeneralisedProblem):
            target = replace(target, guess=target.guess._replace(origin=start.beta))
    theta = inside_support(target, theta)
    if start is not None and isinstance(problem, GeneralisedProblem) and u.size:
        u = spherical_mode(problem, target.unpack(theta[None]), start.beta)
    for _ in range(8):
        if isinstance(problem, GaussianProblem):
            target = refit_gaussian(target, theta)
        else:
            target, u = refit_at_mode(target, theta, u)
        if not target.scales:
            break
        before = theta
        theta, covariance = _climb(target, theta)
        if u.size:  # The old u under the new SDs could put the predictor far from the data.
            scales = target.unpack(theta[None])
            elimination = target.reduction.at(scales.relative[0], scales.extras[0])
            u = elimination.spherical(0 * target.guess.origin)
            u /= scales.found[0, NOISE]
        moved = (np.abs(theta - before) / np.sqrt(covariance.diagonal())).max()
        if moved < 1 or target.active == target.scales:
            break
    if isinstance(problem, GeneralisedProblem) and prior.separated:
        # The curvature at the mode would cut off the tail, where the likelihood is flat.
        far, mixed = theta.copy(), prior.blocks[:, 2] == MIXED
        far[prior.blocks[mixed, 3]] += 2 * FAR_TAIL / prior.block_priors[mixed, A]
        target = refit_at_mode(target, far, u, tolerance=1e-3)[0]
    if isinstance(problem, GeneralisedProblem) and (target.nodes or target.extras):
        return _joint_mode(replace(target, graded=graded), problem, theta, covariance)
    if isinstance(problem, GaussianProblem) and len(target.shaping):
        target = interpolate_reduction(target, theta, np.sqrt(covariance.diagonal()))
    return target, first_proposal(theta, covariance, target.scales, target.size)


def _joint_mode(
    target: Target, problem: GeneralisedProblem, theta: Array, covariance: Array
) -> Piece:
    """The mode of θ and the coefficients together, and the quadrature's nodes.

    The pseudo-data's own mode is biased with small groups, and takes no account of extras.
    """
    point, inverse = np.zeros(target.size), np.eye(target.size)
    point[: target.scales], inverse[: target.scales, : target.scales] = theta, covariance
    for _ in range(3):
        point, inverse = _climb(target, point, inverse)
        if not target.nodes:
            break
        high = point.copy()  # Quadrature is hardest where the SD is large.
        high[0] += 1.5 * min(math.sqrt(inverse[0, 0]), 0.5)
        scales, beta = target.unpack(high[None]), target(point[None])[1][0]
        nodes = problem.enough_nodes(beta, scales.factors[0], scales.nuisances[0], 3e-3)
        settled = nodes <= target.nodes
        target = replace(target, nodes=nodes)
        if settled:
            break
    return target, first_proposal(point, inverse, target.scales, target.size)
