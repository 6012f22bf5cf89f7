"""Priors as the arrays that compiled code reads."""

from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.distributions.shapes import LOWER, SHAPE, UPPER, WIDTH, Distribution, Shape
from tercet.regression.response.family import Noise

# A row is that of a distribution, and three more columns. It applies to UNIT × x^POWER, where x is
# the engine's parameter; for a group SD, x is first multiplied by s₀ if ABSOLUTE is set.
ROW_WIDTH = WIDTH + 3
UNIT, POWER, ABSOLUTE = range(WIDTH, ROW_WIDTH)

# Kinds of block of coefficients.
STATED = 0  # One coefficient, with any distribution.
STUDENT = 1  # One coefficient, with a Student distribution.
RELATIVE = 2  # Multivariate t, of scale s.
MIXED = 3  # The same, written as normal with variance g s², where log g is part of θ.


def as_row(
    distribution: Distribution, unit: float = 1.0, power: float = 1.0, absolute: bool = False
) -> list[float]:
    return [*distribution.row(), unit, power, absolute]


def is_gaussian(row: Array) -> bool:
    unbounded = row[LOWER] == -np.inf and row[UPPER] == np.inf
    return bool(row[SHAPE] in (Shape.FLAT, Shape.NORMAL) and unbounded)


class EffectPriors(NamedTuple):
    """Of Λ."""

    block_first: Indices  # For each effect, the first effect of its block.
    parts: Indices  # A row per set of effects that share one prior SD: first effect, size.
    rows: Array
    concentrations: Array  # Of the Dirichlet prior on their shares of its variance.
    share: Array  # Empty, or the `beta_prior` on the first of the last two effects' share.
    correlations: Array  # As `lkj_rows` gives them.


class ExtraPriors(NamedTuple):
    linear: Array  # From their part of θ to their values, where no routine writes those.
    blocks: Indices  # For the side predictors' coefficients, as for the mean's.
    rows: Array
    spreads: Array  # Ones, since `linear` holds their s.
    routines: Indices  # A row per `Parameter.unpack`: address, first, size, its first constant.
    constants: Array


class PriorTables(NamedTuple):
    """θ holds log SDs, atanh partial correlations, the log dispersion, each log g, then extras.

    The SDs in θ are relative to s₀.
    """

    gaussian: bool
    dispersed: bool
    categorical: bool
    separated: bool  # Whether the likelihood leaves some coefficients with the prior's tail.
    cuts: int  # How many of the first extras are an ordinal response's cuts.
    noise: Noise
    effects: EffectPriors
    other_priors: Array  # Of the dispersion and each g.
    blocks: Indices  # A row per block of coefficients: first, size, kind, position of g in θ.
    block_priors: Array
    counted: Array  # Blocks × effects: how much of each one's variance is part of the block's s².
    intercept: int  # Its block, for an ordinal response.
    extras: ExtraPriors
    saturating: Indices  # As in `Model`. The dispersion's θ is then that of their sum with it.
    # Where modes share a posterior: for each, the matrix that turns (θ, coefficients, 1) into
    # standard scores about it, and its log height. The density is only the share of `own_mode`.
    mode_scores: Array = np.empty((0, 0, 0))
    mode_heights: Array = np.empty(0)
    own_mode: int = 0
