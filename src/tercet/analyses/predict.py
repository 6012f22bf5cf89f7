"""Predictions on the response scale, with confidence and credible intervals."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from tercet.analyses.fit import Fit
from tercet.answers.answer import warn
from tercet.answers.fit_notes import fit_warnings
from tercet.answers.group_effects import printed_effects
from tercet.answers.references import chi_square_drop
from tercet.arrays import Array
from tercet.engines.sampler import stream
from tercet.errors import InputError
from tercet.inputs.reading import read_table
from tercet.inputs.table import Table
from tercet.models.build_frame import new_rows
from tercet.models.extras import category_chances, draw, expected
from tercet.models.frame import NewRows
from tercet.models.model import Model

COLUMNS = ["estimate", "lower", "upper", "mean", "median", "credible_lower", "credible_upper"]
MOST_VALUES = 2_000_000  # Draws × rows held at a time.


def _fitted_rows(model: Model) -> NewRows:
    frame = model.frame
    groups = tuple((term.grouping.codes, term.effects.matrix) for term in frame.groups)
    return NewRows(
        frame.fixed.matrix, frame.offset, np.ones(model.n, bool), groups, model.inflation_basis
    )


def _new_rows(model: Model, table: Table) -> NewRows:
    rows = new_rows(model.frame, table)
    if not model.inflation:
        return rows
    zeros, design = new_rows(model.inflation.frame, table), model.inflation.design
    inflation = np.full((design.rank, table.n_rows), np.nan)
    inflation[:, zeros.complete] = np.where(
        design.can_estimate(zeros.matrix), design.contrasts.T @ zeros.matrix, np.nan
    )
    return replace(rows, inflation=inflation[:, rows.complete])


def _add_known(eta: Array, effects: list[Array], rows: NewRows, part: slice) -> None:
    """eta is ... × rows, and each term's effects ... × levels × effects."""
    for own, (codes, matrix) in zip(effects, rows.groups, strict=True):
        eta += (own[..., codes[part], :] * (matrix[:, part] * (codes[part] >= 0)).T).sum(axis=-1)


def _new_group_variance(model: Model, factors: Array, rows: NewRows, part: slice) -> Array:
    """Draws × rows, from the group terms whose level is new."""
    columns = np.concatenate([matrix[:, part] * (codes[part] < 0) for codes, matrix in rows.groups])
    loadings = (model.to_printed @ factors)[:, : len(columns)].transpose(0, 2, 1) @ columns
    return (loadings**2).sum(axis=1)


def _species_variance(model: Model, factors: Array) -> Array:
    """For each draw: that of a new species whose place on the tree is unknown."""
    latent = model.phylogeny is not None and model.phylogeny.latent
    return latent * (model.tree_entries(factors) ** 2).sum(axis=1, keepdims=True)


def _frequentist(fit: Fit, rows: NewRows, contrasts: Array, size: Array, kind: str) -> Array:
    """Exact for a linear model, and otherwise by a normal or t on the link scale."""
    model, tests = fit._model, fit.frequentist._tests
    estimate, level = tests.estimate, model.asked.level
    eta = contrasts @ estimate.coefficients + rows.offset
    variance = ((contrasts @ tests.covariance) * contrasts).sum(axis=1)
    if rows.groups:
        known = np.any([codes >= 0 for codes, _ in rows.groups], axis=0)
        effects = fit._fits.problem_of(fit._fits.best).group_effects(estimate)
        _add_known(eta, printed_effects(fit._fits, effects), rows, slice(None))
        variance += _new_group_variance(model, estimate.factor[None], rows, slice(None))[0]
        variance[known] = np.nan
    if kind == "observation":
        variance += _species_variance(model, estimate.factor[None])[0]
        variance += estimate.dispersion**2 / size if model.gaussian else np.nan
    reach = stdtrit(tests.degrees(contrasts), (1 + level) / 2) * np.sqrt(variance)
    found = np.array([eta, eta - reach, eta + reach])
    found[1:, ~contrasts.any(axis=1) & (variance == 0)] = eta[
        ~contrasts.any(axis=1) & (variance == 0)
    ]
    if not estimate.converged:
        found[1:] = np.nan
    # Under separation the normal approximation means nothing, so profile instead.
    for i in np.flatnonzero(fit._fits.separation.affects(contrasts) & np.isfinite(variance)):
        ends = fit.likelihood._intervals.of_contrast(contrasts[i], chi_square_drop(level))
        found[1:, i] = np.array(ends) + rows.offset[i]
    if rows.inflation is not None:  # The mean is then a product of two uncertain parts.
        found[1:] = np.nan
    return expected(model.response, found, estimate.extra, rows.inflation)


def _bayesian(fit: Fit, rows: NewRows, contrasts: Array, size: Array, kind: str) -> Array:
    model, sample, family = fit._model, fit.bayes._drawn.sample, fit._model.family
    effects: list[Array] = []
    kept: Any = slice(None, None, math.ceil(sample.betas.shape[1] * len(contrasts) / 2e7))
    if any((codes >= 0).any() for codes, _ in rows.groups):
        drawn, kept = fit.bayes._effects
        effects = printed_effects(fit._fits, drawn.reshape(-1, drawn.shape[-1]))
    elif kept.step > sample.betas.shape[1] // 500:
        kept = slice(None, None, max(sample.betas.shape[1] // 500, 1))
    betas = sample.betas[:, kept].reshape(-1, sample.betas.shape[2])
    factors, dispersions = sample.factors_and_dispersions(kept)
    extras, response = sample.extras(kept), model.response
    columns, rng = fit.bayes._posteriors.whole.columns, stream(model.asked.seed, "predict")
    found, tail = (
        np.empty((4 + len(response.categories), len(contrasts))),
        (1 - model.asked.level) / 2,
    )
    step = max(1, MOST_VALUES // (len(betas) * (1 + len(response.categories))))
    for part in (slice(first, first + step) for first in range(0, len(contrasts), step)):
        eta = betas @ (contrasts[part] @ columns).T + rows.offset[part]
        if effects:
            _add_known(eta, effects, rows, part)
        if rows.groups:
            spread = np.sqrt(_new_group_variance(model, factors, rows, part))
            eta += spread * rng.standard_normal((len(eta), 1))
        if model.phylogeny and kind == "observation":
            eta += np.sqrt(_species_variance(model, factors)) * rng.standard_normal((len(eta), 1))
        zeros = None if rows.inflation is None else rows.inflation[:, part]
        values = expected(response, eta, extras, zeros)
        if response.categories:
            found[4:, part] = category_chances(eta, extras).mean(axis=1)
        found[0, part] = values.mean(axis=0)
        if kind == "observation":
            values = draw(response, eta, size[part], dispersions[:, None], extras, zeros, rng)
            values = response.scores[values.astype(int)] if response.categories else values
            values /= size[part] if family.takes == "outcomes" else 1
        method = "linear" if kind == "mean" or family.takes == "measurements" else "inverted_cdf"
        found[1:4, part] = np.quantile(values, [0.5, tail, 1 - tail], axis=0, method=method)  # type: ignore[call-overload]
    return found


def predict(fit: Fit, new: Any, kind: str, group: str) -> pd.DataFrame:
    if kind not in ("mean", "observation"):
        raise InputError(f'The kind of prediction is "mean" or "observation", not "{kind}".')
    if group not in ("known", "new", "typical"):
        raise InputError(f'The group to predict for is "known", "new" or "typical", not "{group}".')
    model = fit._model
    rows = _fitted_rows(model) if new is None else _new_rows(model, read_table(new))
    groups = () if group == "typical" else rows.groups
    if group == "new":
        groups = tuple((np.full_like(codes, -1), matrix) for codes, matrix in groups)
    rows = replace(rows, groups=groups)
    # A new observation has the mean weight, or is one trial.
    size = np.ones(len(rows.offset))
    if new is None:
        size = model.response.size / (model.sigma_unit**2 if model.gaussian else 1)
    contrasts = rows.matrix.T @ model.design.contrasts
    columns = [*COLUMNS, *(f"P({category})" for category in model.response.categories)]
    found = np.full((len(columns), len(contrasts)), np.nan)
    if len(contrasts):
        found[:3] = _frequentist(fit, rows, contrasts, size, kind)
        if not model.family.quasi:
            found[3:] = _bayesian(fit, rows, contrasts, size, kind)
    unknown = ~model.design.can_estimate(rows.matrix)
    if rows.inflation is not None:
        unknown |= np.isnan(rows.inflation[0])
    found[:, unknown] = np.nan
    note = (
        f"{unknown.sum()} of these rows need a coefficient that cannot be estimated, and get NaN."
    )
    warn([*fit_warnings(fit._fits), *[note] * bool(unknown.any()), *fit.bayes._sampling_notes()])
    values = np.full((len(rows.complete), len(columns)), np.nan)
    values[rows.complete] = found.T
    index = (
        model.frame.rows if new is None else new.index if isinstance(new, pd.DataFrame) else None
    )
    return pd.DataFrame(values, index=index, columns=columns)
