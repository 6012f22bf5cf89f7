"""Predictions on the response scale, with confidence and credible intervals."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, product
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
from tercet.regression.answers.group_effects import against_first, block_effects, grouped
from tercet.regression.likelihood.bends import bend_places
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import SidePredictor
from tercet.regression.parameters import Contrast
from tercet.regression.post.bent import degrees_on_curves
from tercet.regression.response.laws import RowLaws
from tercet.regression.testing.ratio_tests import RatioTests
from tercet.results.working import warn

COLUMNS = ["estimate", "lower", "upper", "mean", "median", "credible_lower", "credible_upper"]
MOST_VALUES = 100_000  # Draws × rows at a time, so that they stay in the cache.
_MOST_CELLS = 20_000_000  # Columns × rows that may be copied at once.


def fitted_rows(model: Model) -> NewRows:
    frame = model.frame
    groups = tuple((block.grouping.codes, block.columns) for _, block in grouped(model))
    bends = (own for x in frame.smooths for own in x.by_curve(x.columns, x.codes))
    matrix = centred_matrix(frame.fixed)
    matrix = np.vstack([matrix, *bends]) if frame.smooths else matrix
    sides = tuple(side.basis for side in model.sides)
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
    if model.zeros and model.zero_groups:
        own = new_rows(model.zeros.frame, table)
        at = (np.cumsum(own.complete) - 1)[rows.complete]  # Rows that it lacks are blanked later.
        groups += tuple(
            (codes[at], each.block.from_centred.T @ matrix[:, at])
            for (codes, matrix), each in zip(own.groups, model.zero_groups, strict=True)
        )
    sides = []
    for side in model.sides:
        if side.scales_dispersion and not (
            observed or model.family.shifts_mean or model.family.truncated
        ):
            sides.append(np.zeros((side.size, len(rows.offset))))
        else:
            sides.append(_side_basis(side, table)[:, rows.complete])
    return replace(rows, groups=groups, sides=tuple(sides))


def _sets(model: Model, coefficients: Array) -> list[Array]:
    """From ... × the engines' coefficients and any bends, those of each predictor of the mean."""
    count = model.family.predictors
    fixed, bends = np.split(coefficients, [model.rank], axis=-1)
    bends = against_first(model, bends[..., None])[..., 0] if bends.size else bends
    return [
        np.concatenate([x, bends[..., k::count]], -1) for k, x in enumerate(model.sets_of(fixed))
    ]


def _of_groups(model: Model, effects: list[Array], rows: NewRows) -> list[Array | float]:
    """What known groups add to each predictor. Each term's effects are ... × levels × effects."""
    count, found = model.family.predictors, list[Array | float]([0.0] * model.predictors)
    for number, (own, (codes, matrix)) in enumerate(zip(effects, rows.groups, strict=False)):
        own, is_of_zeros = against_first(model, own), number >= len(model.blocks)
        for k, (j, column) in product(range(count), enumerate(matrix)):
            taken = own[..., k::count, j].take(codes, axis=-1)
            found[k + is_of_zeros] += taken * np.where(codes >= 0, column, 0)
    return found


def _new_group_variances(model: Model, factors: Array, rows: NewRows) -> Array:
    """For the mean and for the zeros: draws × rows, from the group terms whose level is new."""
    found = np.zeros((1 + bool(model.zero_groups), len(factors), len(rows.offset)))
    places = ((x, own) for x, own in model.places() if x in (*model.blocks, *model.zero_groups))
    for (owner, own), (codes, matrix) in zip(places, rows.groups, strict=False):
        columns, factor = np.where(codes < 0, matrix, 0), factors[:, own, own]
        products = (columns[:, None] * columns).reshape(len(columns) ** 2, -1)
        found[int(owner in model.zero_groups)] += (factor @ factor.mT).reshape(
            len(factors), -1
        ) @ products
    return np.maximum(found, 0)


def _at_estimates(fitted: FittedModel, rows: NewRows) -> list[Array]:
    """Each predictor, with known groups at their modes."""
    model, fits, estimate = fitted.model, fitted.fits, fitted.tests.estimate
    coefficients, effects = (fitted.bends.estimate if model.wiggles else estimate).coefficients, []
    if rows.groups:
        effects = block_effects(fits, fits.problem_of(fits.best).group_effects(estimate))
    matrix = model.in_basis(rows.matrix)
    parts = [own @ matrix + rows.offset for own in _sets(model, coefficients)]
    parts += [np.zeros(len(rows.offset))] * bool(model.zero_groups)
    return [x + own for x, own in zip(parts, _of_groups(model, effects, rows), strict=True)]


def _structured_variance(model: Model, factors: Array) -> Array:
    """For each draw: that of the latent effect of a new species, or of a new series."""
    total = np.zeros(len(factors))
    for covariance, own in model.places():
        if covariance not in model.structures:
            continue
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
    whole, (eta, *of_zeros) = model.in_basis(rows.matrix).T, _at_estimates(fitted, rows)
    contrasts, covariance = (
        whole[:, : model.rank],
        (fitted.bends if model.wiggles else tests).covariance,
    )
    variance = ((whole @ covariance) * whole).sum(axis=1)
    if model.response.censoring and model.family.shifts_mean and isinstance(tests, RatioTests):

        def shift(nuisance: Array) -> Array:
            at_zero = model.laws(0 * eta, nuisance, np.ones_like(eta), rows.sides)
            return np.log(_centre(model, at_zero, median))

        variance += tests.shifted_variances(contrasts, shift)
        variance -= ((contrasts @ tests.covariance) * contrasts).sum(axis=1)
    if rows.groups:
        variance += _new_group_variances(model, estimate.factor[None], rows)[0, 0]
        variance[np.any([codes >= 0 for codes, _ in rows.groups], axis=0)] = np.nan
    sizes = np.ones_like(eta) if size is None else size
    laws = model.laws(np.append(eta, of_zeros), estimate.nuisance, sizes, rows.sides)
    if size is not None:
        variance += _structured_variance(model, estimate.factor[None])[0]
        variance += laws.given.dispersion**2 / size if model.gaussian else np.nan
    elif model.gaussian and model.family.shifts_mean and not median:
        # The shift is a variance, with an error of its own (Land 1972).
        variance += 2 * model.family.mean_shift(laws.given) ** 2 / (model.n - model.design.rank)
    reach, uncertain = np.sqrt(variance), variance > 0
    if uncertain.any():
        own = whole[uncertain]
        degrees = degrees_on_curves(fitted, own) if model.wiggles else tests.degrees(own)
        degrees, which = np.unique(degrees, return_inverse=True)
        reach[uncertain] *= stdtrit(degrees, (1 + level) / 2)[which]
    found = np.array([eta, eta - reach, eta + reach])
    # Under separation the normal approximation means nothing, so profile instead.
    for i in np.flatnonzero(fits.separation.affects(contrasts) & np.isfinite(variance)):
        ends = fitted.profiles.of_contrast(Contrast(contrasts[i]), chi_square_drop(level))
        found[1:, i] = np.array(ends) + rows.offset[i]
    if not estimate.converged:
        found[:] = np.nan
    if model.bends_mean:  # Then the mean has several uncertain parts.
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
        bends = []
        if self.model.wiggles or any((codes >= 0).any() for codes, _ in rows.groups):
            drawn, kept = fitted.posterior.effects
            self.effects = block_effects(fitted.fits, np.concatenate(drawn))
            bends = [np.concatenate(drawn)[:, bend_places(fitted.fits)]]
        betas = np.concatenate(sample.betas[:, kept]) @ fitted.posterior.whole.columns.T
        self.betas = np.hstack([betas, *bends])
        self.factors, self.nuisances = sample.scales(kept)
        self.rng = stream(self.model.asked.seed, "predict")
        self.species_noise, *noise = self.rng.standard_normal(
            (2 + (self.model.predictors > 1) * self.model.predictors, len(self.betas), 1)
        )
        if self.model.family.predictors > 1:
            noise = [(own - noise[0]) / math.sqrt(2) for own in noise[1:]]
        self.group_noise = noise

    def _linear(self, rows: NewRows, observed: bool) -> Array:
        model, matrix = self.model, self.model.in_basis(rows.matrix)
        parts = [own @ matrix + rows.offset for own in _sets(model, self.betas)]
        parts += [np.zeros_like(parts[0]) for _ in model.zero_groups[:1]]
        for eta, known in zip(parts, _of_groups(model, self.effects, rows), strict=True):
            eta += known
        if any((codes < 0).any() for codes, _ in rows.groups):
            sds = cycle(np.sqrt(_new_group_variances(model, self.factors, rows)))
            for eta, sd, noise in zip(parts, sds, self.group_noise, strict=False):
                eta += sd * noise
        eta = parts[0]
        if self.model.structures and observed:
            eta += np.sqrt(_structured_variance(self.model, self.factors)) * self.species_noise
        return np.hstack(parts) if len(parts) > 1 else eta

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
        discrete = size is not None and family.counted
        chances = family.chances(laws.given).mean(axis=1) if response.categories else ()
        ends = _quantiles(values, np.array([0.5, tail, 1 - tail]), discrete)
        return np.vstack([mean, ends, *chances])

    def by_category(self, rows: NewRows, size: Array | None) -> Array:
        """The mean chance of each, and then the lower ends and the upper."""
        model, tail = self.model, (1 - self.model.asked.level) / 2
        laws = model.laws(self._linear(rows, False), self.nuisances, np.ones(len(rows.offset)), ())
        chances = model.family.chances(laws.given)
        ends = np.array([_quantiles(own, np.array([tail, 1 - tail]), False) for own in chances])
        return np.vstack([chances.mean(axis=1), ends[:, 0], ends[:, 1]])


def credible(
    fitted: FittedModel, rows: NewRows, size: Array | None = None, median: bool = False
) -> Array:
    """Likewise the posterior mean, median and interval, then the chance of any categories."""
    can_merge = size is None and rows.matrix.size <= _MOST_CELLS
    rows, which = _distinct(rows) if can_merge else (rows, np.arange(len(rows.offset)))
    predictive = _Predictive(fitted, rows, median)
    step = max(1, MOST_VALUES // len(predictive.betas))
    is_nominal = fitted.model.family.predictors > 1
    compute = predictive.by_category if is_nominal else predictive.summary
    return _in_parts(compute, rows, size, step)[:, which]


def _chances(fitted: FittedModel, rows: NewRows) -> Array:
    """Of categories without an order, at the maximum."""
    model, best = fitted.model, fitted.maximum
    laws = model.laws(np.concatenate(_at_estimates(fitted, rows)), best.nuisance, rows.offset, ())
    return model.family.chances(laws.given) * (1.0 if best.converged else np.nan)


def _predicted(
    fitted: FittedModel, rows: NewRows, size: Array | None, median: bool
) -> tuple[list[str], Array]:
    model, labels = fitted.model, fitted.model.response.categories
    columns = [*COLUMNS, *(f"P({label})" for label in labels)]
    if is_nominal := model.family.predictors > 1:
        kinds = "estimate", "P", "credible_lower", "credible_upper"
        columns = [f"{kind}({label})" for kind in kinds for label in labels]
    found = np.full((len(columns), len(rows.offset)), np.nan)
    if found.size and is_nominal:
        found[:] = np.vstack([_chances(fitted, rows), credible(fitted, rows)])
    elif found.size:
        step = _MOST_CELLS // len(rows.matrix)
        found[:3] = _in_parts(partial(confidence, fitted, median=median), rows, size, step)
        if not model.family.quasi:
            found[3:] = credible(fitted, rows, size, median)
    return columns, found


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
    if kind == "observation" and model.family.predictors > 1:
        raise InputError("A multinomial model predicts chances. For observations, use simulate().")
    if median and not model.family.continuous:
        raise InputError(f'A {model.family.name} model predicts no median. Use kind="mean".')
    rows, size = _chosen_rows(model, new, group, kind == "observation"), None
    if kind == "observation":  # A new one has the mean weight, or is one trial.
        size = model.row_sizes if new is None else np.ones(len(rows.offset))
        if model.known_variance:  # The true effect of a new study, without sampling error.
            size = np.full(len(rows.offset), 1e30)
    columns, found = _predicted(fitted, rows, size, median)
    unknown = ~model.can_estimate(rows.matrix)
    for basis in rows.sides:
        unknown |= np.isnan(basis).any(axis=0)
    found[:, unknown] = np.nan
    warn([*fitted.warnings, *fitted.posterior.sampling_notes()])
    if model.frame.space:
        warn([f"These are for a typical place: they leave out {model.frame.space.name}."])
    if count := unknown.sum():
        warn([f"{count} of these rows need a coefficient that cannot be estimated, and get NaN."])
    values = np.full((len(rows.complete), len(columns)), np.nan)
    values[rows.complete] = found.T
    index = new.index if isinstance(new, pd.DataFrame) else None
    return pd.DataFrame(values, model.frame.rows if new is None else index, columns)
