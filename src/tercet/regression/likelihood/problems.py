"""A model's data as arrays. The fast routes to its likelihood are chosen here."""

from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.numerics.rounding import from_origin, shared_origin
from tercet.regression.covariance.whitening import Whitening
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.layers import in_layers, layer_count, layered_effects
from tercet.regression.likelihood.partial import PartialProblem
from tercet.regression.likelihood.rivals import resistant_line
from tercet.regression.likelihood.structured import StructuredProblem
from tercet.regression.model.model import Model
from tercet.regression.response.rows import in_two_parts
from tercet.regression.sparse.pattern import Effects, Pattern, make_pattern
from tercet.regression.sparse.spectral import Spectrum

AnyProblem = GaussianProblem | GeneralisedProblem


def pattern_of(model: Model) -> Pattern:
    effects = layered_effects(model)
    if model.residual:
        effects += model.residual.stand_in_effects(effects)
    return make_pattern(effects, model.n * layer_count(model))


def side_columns(model: Model, scaling: bool) -> Array:
    """Those of the dispersion, or else of extra zeros."""
    bases = [side.basis for side in model.sides if side.scales_dispersion == scaling]
    return bases[0] if bases else np.empty((0, model.n))


def _is_split(model: Model) -> bool:
    return any(len(covariance.sizes) == 2 for covariance in model.structures)


def _one_row_each(effects: Effects) -> bool:
    return bool(np.bincount(effects.codes).max() == 1)


def row_weights(model: Model) -> Array:
    """Of a Gaussian response."""
    if model.residual and model.residual.row_variances is not None:
        return 1 / model.residual.row_variances
    return model.response.size / model.response.size.mean()


def _gaussian(model: Model, pattern: Pattern) -> GaussianProblem:
    link, basis, residual = model.family.link, model.design.basis, model.residual
    linked = link.forward(model.response.y)
    y, weights = linked - model.frame.offset, row_weights(model)
    level = shared_origin(y) if model.frame.fixed.intercept else 0.0
    y = from_origin(y, level)
    problem = GaussianProblem.from_rows(pattern, model.block_of, basis, y, weights)
    problem = replace(problem, layout=model.layout, split=_is_split(model))
    problem = replace(problem, saturating=model.saturating, known_variance=model.known_variance)
    if len(pattern.z) == 1 and len(pattern.prior.known.values):
        problem = replace(problem, spectrum=Spectrum(pattern, problem.alone(0)[0]))
    spreads, route = side_columns(model, scaling=True), None
    if residual:
        route = residual.route(model.effects(), weights, spreads)
    elif len(spreads):
        route = Whitening(model.effects(), weights, spreads, None)
    if route:
        share = residual.share if residual else None
        problem = StructuredProblem.around(problem, route, share, basis, y)
    jacobian = -float(np.log(link.slope(linked)).sum())
    origin = problem.origin + level * model.design.constant
    return replace(problem, origin=origin, constant=problem.constant + jacobian)


def make_problem(model: Model, pattern: Pattern) -> AnyProblem:
    if model.gaussian:
        return _gaussian(model, pattern)
    family, response, basis = model.family, model.response, model.design.basis
    guess, offset = family.first_guess(response), model.frame.offset
    spread, unit = float(np.std(residuals_from(guess[: model.n] - offset, basis))), 1.0
    if family.dispersion and family.dispersion.has_units:
        # A wild outlier must not set the scale of the search.
        bulk = resistant_line(basis, guess - offset)[1] if family.heavy_tailed else spread
        unit = min(spread, 30 * bulk)
    columns = side_columns(model, scaling=True), side_columns(model, scaling=False)
    rows, design = family.rows(response, *columns), in_layers(model, basis)
    if model.zero_groups:
        rows, guess = in_two_parts(rows), in_layers(model, guess)
    return (PartialProblem if family.partial else GeneralisedProblem)(
        family=family,
        rows=rows,
        design=design,
        squares=float(design[0] @ design[0]) if model.predictors > 1 else model.n,
        offset=in_layers(model, offset[None])[0],
        layout=model.layout,
        scattered=model.scattered,
        one_category_each=response.binary or bool(response.categories),
        guess=guess,
        rough_dispersion=family.rough_dispersion(response, spread),
        noise_floor=family.noise_floor(response),
        effect_per_row=family.continuous and any(map(_one_row_each, model.effects())),
        unit=unit,
        pattern=pattern,
        block_of=model.block_of,
        split=_is_split(model),
    )


def residuals_from(values: Array, basis: Array) -> Array:
    return values - (basis @ values / len(values)) @ basis
