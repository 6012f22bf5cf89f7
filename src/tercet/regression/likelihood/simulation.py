"""New responses from a model, at its estimates or at values chosen by their printed names."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.options.quantities import chosen_from
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.likelihood.bends import bend_places, curves_of, places_of
from tercet.regression.likelihood.fits import Fits, scales_at
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.model.model import Model
from tercet.regression.parameters import Contrast
from tercet.regression.response.laws import RowLaws
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.pattern import Pattern
from tercet.regression.sparse.reduction import effects_from, prior_root


def printed_values(model: Model, at: Estimate) -> dict[str, float]:
    values = {name: at.value_of(contrast) for name, contrast in model.estimable.items()}
    return values | scales_at(model, at)


def _with_contrasts(model: Model, at: Estimate, values: Mapping[str, float]) -> Estimate:
    """The coefficients, with any thresholds and side predictors, solve one square system."""
    contrasts, nuisance = model.estimable, at.nuisance
    if model.family.partial:  # Its intercept stays as it is.
        level = Contrast(model.design.constant)
        contrasts, values = contrasts | {"": level}, {**values, "": at.value_of(level)}
    size = len(nuisance) + model.rank
    rows = np.array([np.pad(each.row, (size - len(each.row), 0)) for each in contrasts.values()])
    wanted = [values[name] - contrast.constant for name, contrast in contrasts.items()]
    solved, used = np.append(nuisance, at.coefficients), np.abs(rows).max(axis=0) > 0
    solved[used] = np.linalg.solve(rows[:, used], wanted)
    dispersion = math.exp(solved[0]) if used[0] else at.dispersion
    extra, coefficients = solved[1 : len(nuisance)], solved[len(nuisance) :]
    return replace(at, coefficients=coefficients, dispersion=dispersion, extra=extra)


def with_values(model: Model, at: Estimate, truth: Mapping[str, float]) -> Estimate:
    """The estimate with these printed values changed, and all the other printed values kept."""
    if not isinstance(truth, Mapping):
        raise InputError('Give the true values as a dict by parameter, such as {"dose": 0.5}.')
    values = printed_values(model, at)
    for name, value in truth.items():
        chosen_from("parameter", name, [each for each in values if each not in model.heritable])
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"The true value of {name} must be a finite number, not {value!r}.")
        values[name] = float(value)
    at = _with_contrasts(model, at, values)
    extra, factor, dispersion = at.extra.copy(), at.factor.copy(), at.dispersion
    for parameter, own in model.layout:
        if truth.keys() & parameter.names:
            extra[own] = parameter.from_printed(values)
        parameter.check(extra[own])
    for covariance, own in model.places():
        if truth.keys() & covariance.names:
            factor[own, own] = covariance.from_printed(values)
    if (spread := model.family.dispersion) and spread.name in truth:
        if not values[spread.name] > 0:
            raise InputError(f"The true value of {spread.name} must be above zero.")
        dispersion = values[spread.name] ** (1 / spread.power) / model.sigma_unit
    return replace(at, extra=extra, factor=factor, dispersion=dispersion)


def group_parts(pattern: Pattern, factor: Array, normals: Array) -> Array:
    """What the effects would add to the rows, for each set of independent standard normals."""
    parts, correlated = np.zeros((len(normals), len(pattern.cell))), prior_root(pattern)
    for u, part in zip(normals.copy(), parts, strict=True):
        correlated(u)
        add_effects(pattern, effects_from(pattern, factor, u), part)
    return parts


def curve_parts(fits: Fits, effects: Array, wiggle: Wiggle | None = None) -> Array:
    """What the bends among these effects add to the engines' rows: of one smooth, or of all."""
    pattern, places = fits.problem.pattern, bend_places(fits, wiggle)
    bends, part = np.zeros(len(pattern.begin)), np.zeros(len(pattern.cell))
    bends[places] = effects[places]
    add_effects(pattern, bends, part)
    return part


def fitted_bends(fits: Fits, at: Estimate) -> Array:
    """All the effects, with each curve stretched from its fitted SD to the one given."""
    effects, fitted = fits.group_effects.copy(), fits.best.estimate.factor
    for curve in curves_of(fits):
        wanted, found = abs(at.factor[curve, curve]), abs(fitted[curve, curve])
        if wanted and not found:
            raise InputError("The fitted curve is straight, so it has no shape to give an SD to.")
        effects[places_of(fits, curve)] *= wanted / (found or 1)
    return effects


def simulated_predictor(
    fits: Fits, rng: np.random.Generator, at: Estimate, curves: Array | None = None
) -> Array:
    """With new group effects. Smooths bend at random too, unless their `curves` are given."""
    model, factor = fits.model, at.factor.copy()
    eta = model.fixed_part(at.coefficients)
    if curves is not None:
        eta[: len(curves)] += curves[: len(eta)]
        factor[curves_of(fits)] = 0
    if model.mixed:
        pattern = fits.problem.pattern.at(at.extra)
        normals = rng.standard_normal((1, len(pattern.begin)))
        eta += group_parts(pattern, factor, normals)[0, : len(eta)]
    return eta


def with_baseline(fits: Fits, laws: RowLaws, at: Estimate) -> RowLaws:
    """A Cox model's is estimated with the groups that were seen, and not with new ones."""
    if not (fits.model.family.partial and fits.model.mixed):
        return laws
    grouped = fits.linear_predictor - fits.model.fixed_part(fits.best.estimate.coefficients)
    return laws.at(own=fits.model.fixed_part(at.coefficients) + grouped)


def simulated_response(
    fits: Fits, rng: np.random.Generator, at: Estimate | None = None, curves: Array | None = None
) -> Array:
    """At the maximum likelihood, or at given values."""
    model, estimate = fits.model, at or fits.best.estimate
    eta = simulated_predictor(fits, rng, estimate, curves)
    laws = model.fitted_laws(eta, estimate.nuisance)
    if residual := model.residual:
        errors = residual.draw(model.values_of(residual.parameters, estimate.extra), rng)
        sds = laws.given.dispersion / np.sqrt(laws.given.size)
        return model.family.link.inverse(eta + sds * errors)
    if model.response.categories and model.response.size.max() > 1:
        raise InputError("To simulate categories, give each observation its own row.")
    return with_baseline(fits, laws, estimate).draw(rng)
