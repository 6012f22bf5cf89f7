"""Draws from the prior tables. Each step inverts one of the densities in density.py."""

import numpy as np
from scipy import special

from tercet.arrays import Array, Indices
from tercet.distributions.shapes import A, Distribution
from tercet.regression.covariance.correlated import lkj_angles
from tercet.regression.model.prior_tables import ABSOLUTE, MIXED, POWER, RELATIVE, UNIT, PriorTables
from tercet.regression.parameters import Layout
from tercet.regression.posterior.density import UNIT_SD, Guess, set_dispersion
from tercet.regression.posterior.stand_ins import first_guess
from tercet.regression.posterior.target import Scales


def _is_proper(row: Array) -> bool:
    return Distribution.of_row(row).proper


def _draws(row: Array, count: int, rng: np.random.Generator) -> Array:
    """In the engine's units, before any power."""
    return Distribution.of_row(row).draw_inside(count, rng) / row[UNIT]


def _log_scales(row: Array, count: int, rng: np.random.Generator) -> Array:
    return np.log(np.clip(_draws(row, count, rng), 1e-100, 1e100)) / row[POWER]


def _coefficients(
    blocks: Indices,
    rows: Array,
    theta: Array,
    spreads: Array,
    held: Array,
    rng: np.random.Generator,
) -> Array:
    count, betas = len(spreads), np.tile(held, (len(spreads), 1))
    for (first, size, kind, position), row in zip(blocks, rows, strict=False):
        if kind >= RELATIVE:
            mixed = kind == MIXED
            g = np.exp(theta[:, position]) if mixed else row[A] / rng.chisquare(row[A], count)
            sd = spreads[:, first] * np.sqrt(g)
            betas[:, first : first + size] = sd[:, None] * rng.standard_normal((count, size))
        elif _is_proper(row):
            betas[:, first] = _draws(row, count, rng)
    return betas


def _extras(prior: PriorTables, layout: Layout, count: int, rng: np.random.Generator) -> Array:
    """Their part of θ. An ordinal response's is filled in with its intercept."""
    extras, zeros = prior.extras, np.zeros(layout.size)
    theta = _coefficients(
        extras.blocks, extras.rows, zeros, np.ones((count, layout.size)), zeros, rng
    )
    unpacked = [parameter for parameter in layout.parameters if type(parameter).unpack]
    for parameter, (_, first, size, constants) in zip(unpacked, extras.routines, strict=True):
        theta[:, first : first + size] = parameter.draw(extras.constants[constants:], count, rng)
    return theta


def draw_theta(
    prior: PriorTables,
    layout: Layout,
    guess: Guess,
    dispersion: float,
    count: int,
    rng: np.random.Generator,
) -> Array:
    others = [
        _log_scales(row, count, rng) if _is_proper(row) else np.full(count, np.log(dispersion))
        for row in prior.other_priors
    ]
    sds: list[Array] = []
    effects, extras = prior.effects, _extras(prior, layout, count, rng)
    variances = len(effects.block_first) + len(effects.correlations)
    bare = np.column_stack([np.zeros((count, variances)), *others, extras])
    if prior.dispersed:
        set_dispersion(prior, bare, others[0])
    log_unit = np.log(Scales.at(prior, guess, bare).found[:, UNIT_SD])
    for (_, size), row, alpha in zip(
        effects.parts, effects.rows, effects.concentrations, strict=True
    ):
        log_sd = _log_scales(row, count, rng) - row[ABSOLUTE] * log_unit
        sds.extend(log_sd + np.log(size * rng.dirichlet([alpha] * size, count).T) / 2)
    if len(effects.share):
        log_odds = special.logit(rng.beta(effects.share[0], effects.share[1], count))
        total = np.logaddexp(2 * sds[-2], 2 * sds[-1])
        sds[-2:] = [(total + special.log_expit(side * log_odds)) / 2 for side in (1, -1)]
    theta = np.column_stack([*sds, lkj_angles(effects.correlations, count, rng), *others, extras])
    if prior.dispersed:
        set_dispersion(prior, theta, others[0])
    return theta


def draw_prior(
    prior: PriorTables,
    layout: Layout,
    held: Array,
    dispersion: float,
    count: int,
    rng: np.random.Generator,
) -> tuple[Array, Scales]:
    """Coefficients and scales. Those with improper priors stay at `held` and `dispersion`."""
    guess = first_guess(prior, held, 0.0 if prior.gaussian else 1.0)  # No result uses it.
    theta = draw_theta(prior, layout, guess, dispersion, count, rng)
    spreads = Scales.at(prior, guess, theta).spreads
    betas = _coefficients(prior.blocks, prior.block_priors, theta, spreads, held, rng)
    row, gaps = prior.block_priors[prior.intercept], prior.cuts
    if gaps and _is_proper(row):  # Each is the intercept less a cut.
        below = -np.sort(-np.array([_draws(row, count, rng) for _ in range(gaps + 1)]), axis=0)
        betas[:, prior.blocks[prior.intercept, 0]] = below[0]
        theta[:, -layout.size :][:, :gaps] = np.log(-np.diff(below, axis=0)).T
    return betas, Scales.at(prior, guess, theta)
