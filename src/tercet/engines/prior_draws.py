"""Draws from the prior tables. Each step inverts one of the densities in density.py."""

import numpy as np
from scipy import stats

from tercet.arrays import Array
from tercet.engines.density import SPREAD
from tercet.engines.target import Scales, Target
from tercet.models.distributions import Shape
from tercet.models.prior_tables import (
    ABSOLUTE,
    LOCATION,
    LOWER,
    MIXED,
    POWER,
    RELATIVE,
    SCALE,
    SHAPE,
    UNIT,
    UPPER,
    A,
    PriorTables,
)

_STANDARD = {
    Shape.FLAT: lambda _: stats.uniform(),
    Shape.NORMAL: lambda _: stats.norm(),
    Shape.STUDENT: stats.t,
    Shape.LAPLACE: lambda _: stats.laplace(),
    Shape.GAMMA: stats.gamma,
    Shape.INVERSE_GAMMA: stats.invgamma,
    Shape.LOGNORMAL: stats.lognorm,
}


def _is_proper(row: Array) -> bool:
    unbounded_flat = row[SHAPE] == Shape.FLAT and np.isinf(row[[LOWER, UPPER]]).any()
    return row[SHAPE] != Shape.RECIPROCAL and not unbounded_flat


def _draws(row: Array, count: int, rng: np.random.Generator) -> Array:
    """In the engine's units, before any power."""
    standard = _STANDARD[Shape(int(row[SHAPE]))](row[A])
    high, low = standard.sf((row[[LOWER, UPPER]] - row[LOCATION]) / row[SCALE])
    return (row[LOCATION] + row[SCALE] * standard.isf(rng.uniform(low, high, count))) / row[UNIT]


def _log_scales(row: Array, count: int, rng: np.random.Generator) -> Array:
    return np.log(np.clip(_draws(row, count, rng), 1e-100, 1e100)) / row[POWER]


def _theta(prior: PriorTables, dispersion: float, count: int, rng: np.random.Generator) -> Array:
    others = [
        _log_scales(row, count, rng) if _is_proper(row) else np.full(count, np.log(dispersion))
        for row in prior.other_priors
    ]
    sds: list[Array] = []
    for (_, size), row, alpha in zip(
        prior.parts, prior.part_priors, prior.part_concentration, strict=True
    ):
        log_sd = _log_scales(row, count, rng) - (others[0] if row[ABSOLUTE] else 0)
        sds.extend(log_sd + np.log(size * rng.dirichlet([alpha] * size, count).T) / 2)
    beta_draws = (rng.beta(b, b, count).clip(1e-15, 1 - 1e-15) for b, _ in prior.correlations)
    angles = [np.arctanh(2 * draws - 1) for draws in beta_draws]
    return np.column_stack([np.empty((count, 0)), *sds, *angles, *others])


def draw_prior(
    target: Target, held: Array, dispersion: float, count: int, rng: np.random.Generator
) -> tuple[Array, Scales]:
    """Coefficients and scales. Those with improper priors stay at `held` and `dispersion`."""
    prior, betas = target.prior, np.tile(held, (count, 1))
    theta = _theta(prior, dispersion, count, rng)
    scales = target.unpack(theta)
    for (first, size, kind, position), row in zip(prior.blocks, prior.block_priors, strict=True):
        if kind >= RELATIVE:
            mixed = kind == MIXED
            g = np.exp(theta[:, position]) if mixed else row[A] / rng.chisquare(row[A], count)
            sd = scales.found[:, SPREAD] * np.sqrt(g)
            betas[:, first : first + size] = sd[:, None] * rng.standard_normal((count, size))
        elif _is_proper(row):
            betas[:, first] = _draws(row, count, rng)
    return betas, scales
