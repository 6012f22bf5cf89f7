"""Predictions on the response scale, with confidence and credible intervals."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from tercet.arrays import Array, Indices
from tercet.design.build_frame import new_rows
from tercet.design.coding import centred_matrix
from tercet.design.frame import NewRows
from tercet.errors import InputError
from tercet.inference.references import chi_square_drop
from tercet.inputs.columns.table import Table
from tercet.inputs.tables.reading import read_table
from tercet.numerics.streams import stream
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.group_effects import block_effects
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import SidePredictor
from tercet.regression.parameters import Contrast
from tercet.regression.response.laws import RowLaws
from tercet.regression.testing.ratio_tests import RatioTests
from tercet.results.working import warn

COLUMNS = ["estimate", "lower", "upper", "mean", "median", "credible_lower", "credible_upper"]
MOST_VALUES = 100_000  # Draws × rows at a time, so that they stay in the cache.
_MOST_CELLS = 20_000_000  # Columns × rows that may be copied at once.


def fitted_rows(model: Model) -> NewRows:
    frame = model.frame
    groups = tuple((block.term.grouping.codes, block.columns) for block in model.blocks)
    matrix, sides = centred_matrix(frame.fixed), tuple(side.basis for side in model.sides)
    return NewRows(matrix, frame.offset, np.ones(model.n, bool), groups, sides)


def _side_basis(side: SidePredictor, table: Table) -> Array:
    """NaN in the rows for which it is not known."""
    rows, design = new_rows(side.frame, table), side.design
    basis, known = np.full((side.size, table.n_rows), np.nan), design.can_estimate(rows.matrix)
    basis[:, rows.complete] = np.where(
        known, (design.to_basis @ side.columns).T @ rows.matrix, np.nan
    )
    return basis


def rows_from(model: Model, table: Table, observed: bool = False) -> NewRows:
    """The columns of the dispersion's formula are needed only where they would matter."""
    rows = new_rows(model.frame, table)
    groups = tuple(
        (block.codes_of(table, codes, rows.complete), block.from_centred.T @ matrix)
        for (codes, matrix), block in zip(rows.groups, model.blocks, strict=True)
    )
    sides = []
    for side in model.sides:
        if side.scales_dispersion and not (observed or model.family.shifts_mean):
            sides.append(np.zeros((side.size, len(rows.offset))))
        else:
            sides.append(_side_basis(side, table)[:, rows.complete])
    return replace(rows, groups=groups, sides=tuple(sides))


def _add_known(eta: Array, effects: list[Array], rows: NewRows) -> None:
    """eta is ... × rows, and each term's effects ... × levels × effects."""
    for own, (codes, matrix) in zip(effects, rows.groups, strict=True):
        for j, column in enumerate(matrix):
            eta += own[..., j].take(codes, axis=-1) * np.where(codes >= 0, column, 0)


def _new_group_variance(factors: Array, rows: NewRows) -> Array:
    """Draws × rows, from the group terms whose level is new."""
    columns = np.concatenate([np.where(codes < 0, matrix, 0) for codes, matrix in rows.groups])
    own = factors[:, : len(columns)]
    covariances = (own @ own.transpose(0, 2, 1)).reshape(len(factors), -1)
    return np.maximum(covariances @ (columns[:, None] * columns).reshape(len(columns) ** 2, -1), 0)


def _structured_variance(model: Model, factors: Array) -> Array:
    """For each draw: that of the latent effect of a new species, or of a new series."""
    total = np.zeros(len(factors))
    for covariance, own in islice(model.places(), len(model.blocks), None):
        total += sum(covariance.variances(factors[:, own, own]).values())
    return total[:, None]


def _part(rows: NewRows, part: slice | Indices) -> NewRows:
    groups = tuple((codes[part], matrix[:, part]) for codes, matrix in rows.groups)
    sides = tuple(basis[:, part] for basis in rows.sides)
    return NewRows(rows.matrix[:, part], rows.offset[part], rows.complete, groups, sides)


def _in_parts(
    compute: Callable[[NewRows, Array | None], Array], rows: NewRows, size: Array | None, step: int
) -> Array:
    parts = (slice(first, first + step) for first in range(0, len(rows.offset), step))
    return np.hstack([compute(_part(rows, p), None if size is None else size[p]) for p in parts])


def _distinct(rows: NewRows) -> tuple[NewRows, Indices]:
    """Each different row once, and which of those each row is."""
    values = np.vstack([rows.matrix, rows.offset, *rows.sides, *chain(*rows.groups)]).T.copy()
    keys = values.view(f"V{values[0].nbytes}").ravel()
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return _part(rows, firsts), which


def _centre(model: Model, laws: RowLaws, median: bool) -> Array:
    return laws.quantile(np.full(laws.given.eta.shape, 0.5)) if median else model.expected(laws)


def confidence(
    fitted: FittedModel, rows: NewRows, size: Array | None = None, median: bool = False
) -> Array:
    """The estimate and its interval: of the mean or, given its weight or trials, an observation.

    Exact for a linear model, and otherwise by a normal or t on the link scale.
    """
    model, fits, tests = fitted.model, fitted.fits, fitted.tests
    estimate, level = tests.estimate, model.asked.level
    contrasts = rows.matrix.T @ model.to_basis
    eta = contrasts @ estimate.coefficients + rows.offset
    variance = ((contrasts @ tests.covariance) * contrasts).sum(axis=1)
    if model.response.censoring and model.family.shifts_mean and isinstance(tests, RatioTests):

        def shift(nuisance: Array) -> Array:
            at_zero = model.laws(0 * eta, nuisance, np.ones_like(eta), rows.sides)
            return np.log(_centre(model, at_zero, median))

        variance = tests.shifted_variances(contrasts, shift)
    if rows.groups:
        effects = fits.problem_of(fits.best).group_effects(estimate)
        _add_known(eta, block_effects(fits, effects), rows)
        variance += _new_group_variance(estimate.factor[None], rows)[0]
        variance[np.any([codes >= 0 for codes, _ in rows.groups], axis=0)] = np.nan
    sizes = np.ones_like(eta) if size is None else size
    laws = model.laws(eta, estimate.nuisance, sizes, rows.sides)
    if size is not None:
        variance += _structured_variance(model, estimate.factor[None])[0]
        variance += laws.given.dispersion**2 / size if model.gaussian else np.nan
    elif model.gaussian and model.family.shifts_mean and not median:
        # The shift is a variance, with an error of its own (Land 1972).
        variance += 2 * model.family.mean_shift(laws.given) ** 2 / (model.n - model.design.rank)
    reach, uncertain = np.sqrt(variance), variance > 0
    if uncertain.any():
        degrees, which = np.unique(tests.degrees(contrasts[uncertain]), return_inverse=True)
        reach[uncertain] *= stdtrit(degrees, (1 + level) / 2)[which]
    found = np.array([eta, eta - reach, eta + reach])
    # Under separation the normal approximation means nothing, so profile instead.
    for i in np.flatnonzero(fits.separation.affects(contrasts) & np.isfinite(variance)):
        ends = fitted.profiles.of_contrast(Contrast(contrasts[i]), chi_square_drop(level))
        found[1:, i] = np.array(ends) + rows.offset[i]
    if not estimate.converged:
        found[:] = np.nan
    if model.inflated:  # Then the mean is a product of two uncertain parts.
        found[1:] = np.nan
    means = _centre(model, laws.at(eta=found), median)
    if size is not None:
        means[1:] = model.family.link.inverse(found[1:])
    return means


def _quantiles(values: Array, probabilities: Array, discrete: bool) -> Array:
    """Of each column. Sorting whole rows of the transpose is far faster than np.quantile."""
    ordered = values.T.copy()
    ordered.sort()
    if discrete:
        return ordered[:, np.ceil(probabilities * len(values) - 1e-9).astype(int) - 1].T
    shares, below = np.modf(probabilities * (len(values) - 1))
    low, high = (ordered[:, below.astype(int) + step] for step in (0, 1))
    return (low + shares * (high - low)).T


class _Predictive:
    """Evenly spaced posterior draws, fewer for many rows, and what they predict."""

    def __init__(self, fitted: FittedModel, rows: NewRows, median: bool) -> None:
        self.median, self.model, sample = median, fitted.model, fitted.posterior.drawn.sample
        length = sample.betas.shape[1]
        step = min(math.ceil(length * len(rows.offset) / 1e6), max(length // 500, 1))
        kept: Any = slice(None, None, step)
        self.effects: list[Array] = []
        if any((codes >= 0).any() for codes, _ in rows.groups):
            drawn, kept = fitted.posterior.effects
            self.effects = block_effects(fitted.fits, np.concatenate(drawn))
        to_matrix = self.model.to_basis @ fitted.posterior.whole.columns
        self.betas = np.concatenate(sample.betas[:, kept]) @ to_matrix.T
        self.factors, self.nuisances = sample.scales(kept)
        self.rng = stream(self.model.asked.seed, "predict")
        self.group_noise, self.species_noise = self.rng.standard_normal((2, len(self.betas), 1))

    def _linear(self, rows: NewRows, observed: bool) -> Array:
        eta = self.betas @ rows.matrix
        eta += rows.offset
        if self.effects:
            _add_known(eta, self.effects, rows)
        if any((codes < 0).any() for codes, _ in rows.groups):
            eta += np.sqrt(_new_group_variance(self.factors, rows)) * self.group_noise
        if self.model.structures and observed:
            eta += np.sqrt(_structured_variance(self.model, self.factors)) * self.species_noise
        return eta

    def summary(self, rows: NewRows, size: Array | None) -> Array:
        model, family, response = self.model, self.model.family, self.model.response
        eta, tail = self._linear(rows, size is not None), (1 - model.asked.level) / 2
        sizes = np.ones(len(rows.offset)) if size is None else size
        # Rows that lack a side predictor are blanked later, but must be fit to draw from.
        laws = model.laws(eta, self.nuisances, sizes, [*map(np.nan_to_num, rows.sides)])
        values = _centre(model, laws, self.median)
        mean = values.mean(axis=0)
        if size is not None:
            values = family.observed(laws.draw(self.rng), size)
            values = response.scores[values.astype(int)] if response.categories else values
        discrete = size is not None and not family.continuous
        chances = family.chances(laws.given).mean(axis=1) if response.categories else ()
        ends = _quantiles(values, np.array([0.5, tail, 1 - tail]), discrete)
        return np.vstack([mean, ends, *chances])


def credible(
    fitted: FittedModel, rows: NewRows, size: Array | None = None, median: bool = False
) -> Array:
    """Likewise the posterior mean, median and interval, then the chance of any categories."""
    can_merge = size is None and rows.matrix.size <= _MOST_CELLS
    rows, which = _distinct(rows) if can_merge else (rows, np.arange(len(rows.offset)))
    predictive = _Predictive(fitted, rows, median)
    step = max(1, MOST_VALUES // len(predictive.betas))
    return _in_parts(predictive.summary, rows, size, step)[:, which]


def _chosen_rows(model: Model, new: Any, group: str, observed: bool) -> NewRows:
    if group not in ("known", "new", "typical"):
        raise InputError(f'The group to predict for is "known", "new" or "typical", not "{group}".')
    rows = fitted_rows(model) if new is None else rows_from(model, read_table(new), observed)
    groups = () if group == "typical" else rows.groups
    if group == "new":
        groups = tuple((np.full_like(codes, -1), matrix) for codes, matrix in groups)
    return replace(rows, groups=groups)


def predict(fitted: FittedModel, new: Any, kind: str, group: str) -> pd.DataFrame:
    model, median = fitted.model, kind == "median"
    if kind not in ("mean", "median", "observation"):
        raise InputError(
            f'The kind of prediction is "mean", "median" or "observation", not "{kind}".'
        )
    if kind != "mean" and model.family.partial:
        raise InputError(
            "A Cox model predicts only relative hazards. For times, use a family such as weibull."
        )
    if median and not model.family.continuous:
        raise InputError(f'A {model.family.name} model predicts no median. Use kind="mean".')
    rows, size = _chosen_rows(model, new, group, kind == "observation"), None
    if kind == "observation":  # A new one has the mean weight, or is one trial.
        size = model.row_sizes if new is None else np.ones(len(rows.offset))
        if model.known_variance:  # The true effect of a new study, without sampling error.
            size = np.full(len(rows.offset), 1e30)
    columns = [*COLUMNS, *(f"P({category})" for category in model.response.categories)]
    found = np.full((len(columns), len(rows.offset)), np.nan)
    if found.size:
        step = _MOST_CELLS // len(rows.matrix)
        found[:3] = _in_parts(partial(confidence, fitted, median=median), rows, size, step)
        if not model.family.quasi:
            found[3:] = credible(fitted, rows, size, median)
    unknown = ~model.design.can_estimate(rows.matrix)
    for basis in rows.sides:
        unknown |= np.isnan(basis).any(axis=0)
    found[:, unknown] = np.nan
    warn([*fitted.warnings, *fitted.posterior.sampling_notes()])
    if count := unknown.sum():
        warn([f"{count} of these rows need a coefficient that cannot be estimated, and get NaN."])
    values = np.full((len(rows.complete), len(columns)), np.nan)
    values[rows.complete] = found.T
    index = new.index if isinstance(new, pd.DataFrame) else None
    return pd.DataFrame(values, model.frame.rows if new is None else index, columns)
