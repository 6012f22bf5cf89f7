"""What the scale parameters θ give: the prior, and a Gaussian guess at the coefficients."""

import math
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.distributions.compiled import log_density
from tercet.distributions.shapes import LOG_CONSTANT, A
from tercet.numerics.arithmetic import LOG_ROOT_2PI, trigamma
from tercet.numerics.compiled import call, inner, kernel, pointer
from tercet.numerics.dense import dot, factorise, solve_backward, solve_forward
from tercet.regression.model.prior_tables import (
    ABSOLUTE,
    MIXED,
    POWER,
    RELATIVE,
    UNIT,
    EffectPriors,
    ExtraPriors,
    PriorTables,
)
from tercet.regression.parameters import Unpacking
from tercet.regression.sparse.algebra import copy, fill

# What `unpack` finds for one θ. NOISE multiplies the SD of the pseudo-data; UNIT_SD is s₀.
# CONSTANT is for the caller's use. The nuisance parameters begin at DISPERSION.
LOG_PRIOR, NOISE, UNIT_SD, CONSTANT, DISPERSION = range(5)
# The log density of a scale that its prior rules out. Being finite, these can be counted.
RULED_OUT = -1e100
MODE_DF = 8  # Of the t densities by which modes share a posterior.


class Guess(NamedTuple):
    """Gaussian stand-ins for the priors and the likelihood. They affect speed, never the answer."""

    origin: Array  # The coefficients from which the pseudo-data are measured.
    precision: Array  # Of the stand-in prior; in units of 1/s² for a block of scale s.
    shift: Array  # Its precision times its mean.
    # The pseudo-data's variance is multiplied by (floor + dispersion²)/reference.
    floor: float
    reference: float


def set_dispersion(prior: PriorTables, theta: Array, log_dispersion: Array | float) -> None:
    """Write its part of each θ, once the SDs are there."""
    at = len(prior.effects.block_first) + len(prior.effects.correlations)
    ratios = np.exp(2 * theta[..., prior.saturating]).sum(axis=-1)
    theta[..., at] = log_dispersion + np.log1p(ratios) / 2


@inner
def _log_scale_density(row: Array, log_x: float) -> float:
    """The density of log x."""
    value = row[UNIT] * math.exp(row[POWER] * log_x)
    density = log_density(row, value)[0] + math.log(value * abs(row[POWER]))
    return density if density > RULED_OUT else RULED_OUT


@inner
def _noise_scale(prior: PriorTables, dispersion: float) -> float:
    """s₀"""
    constant, squares, trigammas, share = prior.noise
    if trigammas:
        return math.sqrt(trigammas * trigamma(share / dispersion**2))
    return math.sqrt(squares) * dispersion if squares else math.sqrt(constant)


@inner
def _unpack_extras(prior: ExtraPriors, theta: Array, extra: Array) -> float:
    """Write their values, and return their log prior."""
    total = 0.0
    if len(prior.blocks):
        total = _block_priors(prior.blocks, prior.rows, theta, theta, prior.spreads, extra)
        for j in range(len(extra)):
            extra[j] = dot(prior.linear[j], theta)
    for address, first, size, constants in prior.routines:
        own = pointer(theta[first:]), pointer(extra[first:]), pointer(prior.constants[constants:])
        total += call(address, Unpacking(size, *own))
    return total


@inner
def _unpack_effects(
    prior: EffectPriors, theta: Array, unit: float, noise: float, factor: Array
) -> float:
    """Write Λ over the noise, and return its log prior."""
    total, effects = 0.0, len(factor)
    for part in range(len(prior.parts)):
        first, size = prior.parts[part]
        row, squares, logs = prior.rows[part], 0.0, 0.0
        for a in range(first, first + size):
            squares, logs = squares + math.exp(2 * theta[a]), logs + 2 * theta[a]
        log_sd = math.log(squares / size) / 2 + (math.log(unit) if row[ABSOLUTE] else 0.0)
        total += _log_scale_density(row, log_sd)
        if size > 1:
            alpha = prior.concentrations[part]
            total += alpha * (logs - size * math.log(squares)) + (size - 1) * math.log(2.0)
            total += math.lgamma(size * alpha) - size * math.lgamma(alpha)
    pair = 0
    for a in range(effects):
        fill(factor[a], 0.0)
        remaining = math.exp(theta[a]) * unit / noise
        for b in range(prior.block_first[a], a):
            angle, (shape, constant) = theta[effects + pair], prior.correlations[pair]
            factor[a, b] = remaining * math.tanh(angle)
            secant = math.cosh(angle)
            remaining /= secant
            total += constant - 2 * shape * math.log(secant)
            pair += 1
        factor[a, a] = remaining
    if len(prior.share):  # In place of the flat Dirichlet prior above.
        up, down, constant = prior.share
        odds = math.exp(2 * (theta[effects - 2] - theta[effects - 1]))
        total += constant - (up - 1) * math.log1p(1 / odds) - (down - 1) * math.log1p(odds)
    return total


@inner
def unpack(
    prior: PriorTables,
    guess: Guess,
    theta: Array,
    factor: Array,
    precision: Array,
    spreads: Array,
    found: Array,
) -> None:
    """From θ: Λ relative to the noise, each coefficient's stand-in precision and s, and `found`."""
    at = len(factor) + len(prior.effects.correlations)
    whole = 1.0  # Over sigma².
    for a in prior.saturating:
        whole += math.exp(2 * theta[a])
    log_dispersion = theta[at] - math.log(whole) / 2 if prior.dispersed else 0.0
    dispersion = math.exp(log_dispersion) if prior.dispersed else 0.0
    noise = math.sqrt((guess.floor + dispersion * dispersion) / guess.reference)
    unit = _noise_scale(prior, dispersion)
    total = _unpack_effects(prior.effects, theta, unit, noise, factor)
    for j in range(len(prior.other_priors)):
        own = log_dispersion if prior.dispersed and j == 0 else theta[at + j]
        total += _log_scale_density(prior.other_priors[j], own)
    at += len(prior.other_priors)
    total += _unpack_extras(prior.extras, theta[at:], found[DISPERSION + 1 :])
    for block in range(len(prior.blocks)):
        first, size, kind, position = prior.blocks[block]
        squared = unit * unit
        for a in range(len(factor)):
            if prior.counted[block, a]:
                squared += prior.counted[block, a] * noise * noise * dot(factor[a], factor[a])
        scale, spread = 1 / squared if kind >= RELATIVE else 1.0, math.sqrt(squared)
        mixing = math.exp(-theta[position]) if kind == MIXED else 0.0
        for j in range(first, first + size):
            precision[j] = scale * (mixing if kind == MIXED else guess.precision[j])
            spreads[j] = spread
    found[LOG_PRIOR], found[NOISE] = total, noise
    found[DISPERSION], found[UNIT_SD] = noise if prior.gaussian else dispersion, unit


@inner
def _block_priors(
    blocks: Indices, rows: Array, beta: Array, precision: Array, spreads: Array, gradient: Array
) -> float:
    total, power, spread = 0.0, 0.0, 1.0
    for block in range(len(blocks)):
        first, size, kind, _ = blocks[block]
        row, own = rows[block], beta[first : first + size]
        if kind < RELATIVE:
            value, slope = log_density(row, row[UNIT] * own[0])
            total, gradient[first] = total + value, slope * row[UNIT]
            continue
        if kind == MIXED:
            pull = precision[first]
            total += size * (math.log(pull) / 2 - LOG_ROOT_2PI) - pull * dot(own, own) / 2
        else:
            if spreads[first] != spread:  # Neighbours that share their s share its logarithm.
                total, power, spread = total + power * math.log(spread), 0.0, spreads[first]
            widened = row[A] * spread * spread + dot(own, own)
            total += row[LOG_CONSTANT] - (row[A] + size) / 2 * math.log(widened)
            pull, power = (row[A] + size) / widened, power + row[A]
        for j in range(size):
            gradient[first + j] = -pull * own[j]
    return total + power * math.log(spread)


@inner
def coefficient_prior(
    prior: PriorTables, beta: Array, precision: Array, spreads: Array, found: Array, gradient: Array
) -> float:
    """The true log prior of the coefficients given θ. Writes its gradient."""
    total = _block_priors(prior.blocks, prior.block_priors, beta, precision, spreads, gradient)
    if prior.cuts:  # Each further threshold has the prior of the intercept.
        row = prior.block_priors[prior.intercept]
        first = prior.blocks[prior.intercept, 0]
        for j in range(DISPERSION + 1, DISPERSION + 1 + prior.cuts):
            value, slope = log_density(row, beta[first] - found[j])
            total, gradient[first] = total + value, gradient[first] + slope
    return total


@inner
def _mode_density(
    prior: PriorTables, mode: int, theta: Array, beta: Array, times: float, gradient: Array
) -> float:
    """The log of a multivariate t about a mode. Adds `times` its gradient in the coefficients."""
    matrix, scales, widened = prior.mode_scores[mode], len(theta), float(MODE_DF)
    for row in matrix:
        widened += (dot(theta, row) + dot(beta, row[scales:]) + row[-1]) ** 2
    power = MODE_DF + len(matrix)
    if times:
        for row in matrix:
            pull = times * power * (dot(theta, row) + dot(beta, row[scales:]) + row[-1]) / widened
            for j in range(len(beta)):
                gradient[j] -= pull * row[scales + j]
    return prior.mode_heights[mode] - power / 2 * math.log(widened / MODE_DF)


@inner
def log_share(
    prior: PriorTables, theta: Array, beta: Array, sloped: bool, gradient: Array
) -> float:
    """Of the posterior here, that belongs to this mode. If `sloped`, adds its gradient."""
    count, own, total = len(prior.mode_heights), 0.0, -math.inf
    if not count:
        return 0.0
    for mode in range(count):
        value = _mode_density(prior, mode, theta, beta, 0.0, gradient)
        total = max(total, value) + math.log1p(math.exp(-abs(total - value)))
        own = value if mode == prior.own_mode else own
    if sloped and own < total:
        for mode in range(count):
            share = math.exp(_mode_density(prior, mode, theta, beta, 0.0, gradient) - total)
            times = 1 - share if mode == prior.own_mode else -share
            _mode_density(prior, mode, theta, beta, times, gradient)
    return own - total


@kernel
def unpack_each(
    prior: PriorTables,
    guess: Guess,
    points: Array,
    factors: Array,
    precisions: Array,
    spreads: Array,
    found: Array,
) -> None:
    for m in range(len(points)):
        unpack(prior, guess, points[m], factors[m], precisions[m], spreads[m], found[m])


@inner
def condition(
    guess: Guess,
    reduced: Array,
    precision: Array,
    noise: float,
    root: Array,
    mean: Array,
    arguments: Indices,
) -> float:
    """Write the stand-in posterior's mean (less the origin) and factor C; return log|C|."""
    size, weight = len(mean), 1 / (noise * noise)
    for j in range(size):
        for k in range(size):
            root[j, k] = reduced[j, k] * weight
        root[j, j] += precision[j]
        mean[j] = reduced[j, size] * weight + guess.shift[j] - precision[j] * guess.origin[j]
    log_determinant = factorise(root, arguments)
    solve_forward(root, mean)
    solve_backward(root, mean)
    return log_determinant


@inner
def place(guess: Guess, root: Array, mean: Array, z: Array, change: Array, beta: Array) -> None:
    """change = mean + C⁻ᵀz, and beta = origin + change."""
    copy(z, change)
    solve_backward(root, change)
    for j in range(len(beta)):
        change[j] += mean[j]
        beta[j] = guess.origin[j] + change[j]


@inner
def gaussian_fit(reduced: Array, change: Array, noise: float, gradient: Array) -> float:
    """Minus half the standardised sum of squares. Adds its gradient."""
    size, weight = len(change), 1 / (noise * noise)
    squares = reduced[size, size]
    for j in range(size):
        pull = reduced[size, j] - dot(change, reduced[j])
        squares -= change[j] * (reduced[size, j] + pull)
        gradient[j] += pull * weight
    return -squares * weight / 2


@kernel
def place_each(
    prior: PriorTables,
    guess: Guess,
    points: Array,
    reduced: Array,
    precisions: Array,
    spreads: Array,
    found: Array,
    work: Array,
    arguments: Indices,
    betas: Array,
    out: Array,
) -> None:
    """For points (θ, z): the coefficients, and the log of prior × Jacobian × any Gaussian fit."""
    size = betas.shape[1]
    root, mean, change, gradient = work[:size], work[size], work[size + 1], work[size + 2]
    scales, log_determinant = points.shape[1] - size, 0.0
    for m in range(len(points)):
        own, noise = reduced[np.int64(m if len(reduced) > 1 else 0)], found[m, NOISE]
        if scales or not m:
            log_determinant = condition(guess, own, precisions[m], noise, root, mean, arguments)
        place(guess, root, mean, points[m][scales:], change, betas[m])
        total = coefficient_prior(prior, betas[m], precisions[m], spreads[m], found[m], gradient)
        total += log_share(prior, points[m][:scales], betas[m], np.bool_(False), gradient)
        if prior.gaussian:
            total += gaussian_fit(own, change, noise, gradient)
        out[m] = total + found[m, LOG_PRIOR] - log_determinant
