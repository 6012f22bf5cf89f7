"""A model's whole prior, as the engines read it."""

import math
from collections.abc import Sequence

import numpy as np

from tercet.arrays import Array, Indices
from tercet.distributions.priors import RECIPROCAL, prior_of
from tercet.distributions.shapes import LOG_CONSTANT
from tercet.errors import InputError
from tercet.numerics.compiled import address_of
from tercet.regression.covariance.covariance import SdPrior
from tercet.regression.model.coefficient_priors import CoefficientPriors, PriorBlock
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import SidePredictor
from tercet.regression.model.prior_tables import (
    MIXED,
    RELATIVE,
    ROW_WIDTH,
    STATED,
    STUDENT,
    EffectPriors,
    ExtraPriors,
    PriorTables,
    as_row,
)
from tercet.regression.parameters import NONE

BlockPriors = tuple[Indices, Array]
SIDE_DF = 3  # Of the default Student priors of a side predictor's effects.


def _sd_row(model: Model, part: SdPrior) -> list[float]:
    if part.name in model.priors.stated:
        return as_row(model.priors.stated[part.name], part.printed * part.total, absolute=True)
    if model.priors.scheme == "jzs":
        return as_row(prior_of("inverse_gamma", 0.5, 0.5), part.total**2, power=2)
    return as_row(prior_of("student_t", model.family.prior_df, 0, 1).positive(), part.total)


def _dispersion_rows(model: Model) -> list[list[float]]:
    dispersion = model.family.dispersion
    if dispersion is None:
        return []
    if stated := model.priors.stated.get(dispersion.name):
        return [as_row(stated, model.sigma_unit, dispersion.power)]
    if dispersion.has_units:
        return [as_row(RECIPROCAL, model.sigma_unit)]
    return [as_row(prior_of("gamma", 1, 1))]


def _table(rows: list, width: int = ROW_WIDTH, dtype: type = np.float64) -> np.ndarray:
    return np.array(rows, dtype=dtype).reshape(len(rows), width)


def _block_priors(
    coefficients: Sequence[PriorBlock], df: int, least_mixed: float, position: int, first: int = 0
) -> BlockPriors:
    """Each log g takes the next position in θ."""
    blocks, rows = [], []
    for prior in coefficients:
        row = as_row(prior.distribution or prior_of("student_t", df, 0, 1), prior.unit)
        if prior.distribution is not None:
            kind = STATED if prior.stated or prior.flat else STUDENT
            row[LOG_CONSTANT] += math.log(prior.unit)
        elif prior.size >= least_mixed:
            kind = MIXED
        else:
            kind = RELATIVE
            gammas = math.lgamma((df + prior.size) / 2) - math.lgamma(df / 2)
            row[LOG_CONSTANT] = gammas + df / 2 * math.log(df) - prior.size / 2 * math.log(math.pi)
        blocks.append([first, prior.size, kind, position if kind == MIXED else 0])
        rows.append(row)
        first += prior.size
        if kind == MIXED:
            position += 1
    return _table(blocks, 4, np.int64), _table(rows)


def _side_priors(side: SidePredictor, scale: float, first: int) -> tuple[BlockPriors, Array]:
    """Also the map from its part of θ, where default priors have a scale of 1, to its values."""
    coordinates = CoefficientPriors(side, scale).coordinates(side.terms)
    if any(block.flat for block in coordinates.blocks):
        raise InputError(
            f"A flat prior on the {side.title} can leave the posterior improper, since an infinite "
            "coefficient may fit nearly as well. Use the default priors, or state proper ones."
        )
    blocks, columns = [], [np.empty((side.design.rank, 0))]
    ends = np.cumsum([block.size for block in coordinates.blocks])
    for block, own in zip(coordinates.blocks, np.hsplit(coordinates.columns, ends), strict=False):
        if not (side.scales_dispersion and block.name == "Intercept"):
            blocks.append(block)
            columns.append(own if block.distribution else side.spread * own)
    return _block_priors(blocks, SIDE_DF, math.inf, 0, first), side.to_values @ np.hstack(columns)


def _extra_priors(model: Model, scale: float) -> ExtraPriors:
    linear, parts = np.eye(model.layout.size), [_block_priors([], SIDE_DF, math.inf, 0)]
    for side in model.sides:
        place = model.layout.place(side)
        own, linear[place, place] = _side_priors(side, scale, place.start)
        parts.append(own)
    routines, constants = [], NONE
    for parameter, place in model.layout:
        if unpack := type(parameter).unpack:
            routines.append([address_of(unpack), place.start, parameter.size, len(constants)])
            constants = np.append(constants, parameter.prior(model.priors.written))
    blocks, rows = map(np.vstack, zip(*parts, strict=True))
    spreads = np.ones(len(linear))
    return ExtraPriors(linear, blocks, rows, spreads, _table(routines, 4, np.int64), constants)


def _effect_priors(model: Model, scale: float) -> EffectPriors:
    written, covariances = model.priors.written, model.covariances
    parts = [part for each in covariances for part in each.sd_priors(written)]
    # A smooth's SD is the size of an effect, and is rescaled as the other effects' priors are.
    curves = {name for each in model.wiggles for name in each.sd_names}
    parts = [x._replace(total=x.total / scale) if x.name in curves else x for x in parts]
    correlations = (each.correlation_priors(written) for each in covariances)
    sizes = np.array([part.size for part in parts], np.int64)
    return EffectPriors(
        block_first=np.searchsorted(model.block_of, model.block_of),
        parts=np.column_stack([np.cumsum(sizes) - sizes, sizes]),
        rows=_table([_sd_row(model, part) for part in parts]),
        concentrations=np.array([part.concentration for part in parts], float),
        share=np.concatenate([NONE, *(each.share_prior(written) for each in covariances)]),
        correlations=np.vstack([np.empty((0, 2)), *correlations]),
    )


def prior_tables(
    model: Model, coefficients: Sequence[PriorBlock], separated: bool, scale: float = 1.0
) -> PriorTables:
    effects, others = _effect_priors(model, scale), _dispersion_rows(model)
    df = model.family.prior_df
    # A t's mixing variance joins θ where that pays: when it frees a Gaussian model of all other
    # sampling, when separation leaves the posterior with its tails, or when many share it.
    few = sum(block.distribution is None for block in coefficients) <= 8
    least_mixed = 1 if few and (model.gaussian or separated) else 4
    position = len(effects.block_first) + len(effects.correlations) + len(others)
    blocks, block_rows = _block_priors(coefficients, df, least_mixed, position)
    mixing = as_row(prior_of("inverse_gamma", df / 2, df / 2))
    others += [mixing for block in blocks if block[2] == MIXED]
    none = np.zeros(len(effects.block_first))
    return PriorTables(
        gaussian=model.gaussian,
        separated=separated,
        dispersed=model.family.dispersion is not None,
        categorical=model.family.categorical,
        cuts=(len(model.response.categories) - 2) * model.family.ordered,
        noise=model.noise,
        effects=effects,
        other_priors=_table(others),
        blocks=blocks,
        block_priors=block_rows,
        counted=_table([block.counted or none for block in coefficients], len(none)),
        intercept=next((j for j, prior in enumerate(coefficients) if prior.name == "Intercept"), 0),
        extras=_extra_priors(model, scale),
        saturating=np.array(model.saturating, np.int64),
    )
