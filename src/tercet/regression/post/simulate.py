"""New data from a fit or from its prior, and the coverage of its intervals."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import repeat

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.messages import listed
from tercet.progress import announce
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.sources import FitAnswers
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.problem import Estimate, Points
from tercet.regression.likelihood.simulation import (
    curve_parts,
    fitted_bends,
    printed_values,
    simulated_response,
    with_values,
)
from tercet.regression.model.model import Model
from tercet.regression.posterior.prior_draws import draw_prior
from tercet.results.coverage import Coverage, coverage_study, simulated_names, simulation_request
from tercet.results.working import warn

MOST_VALUES, MOST_DATA_SETS = 200_000_000, 1_000_000

Truth = Mapping[str, float] | None


def check_simulable(fitted: FittedModel) -> None:
    if fitted.model.family.quasi:
        raise InputError(
            f"The {fitted.model.family.name} family gives only a mean and a variance, so there "
            "is no distribution to simulate. Use negbin for counts, or binomial with a group term."
        )


def true_estimate(fitted: FittedModel, truth: Truth) -> Estimate:
    model, fits = fitted.model, fitted.fits
    at = fits.best.estimate if truth is None else with_values(model, fits.best.estimate, truth)
    names = np.array(model.design.predictors.column_names)
    endless = names[fits.separation.affects(model.design.contrasts) & model.design.estimable]
    if unset := [
        str(name) for name in endless if name in model.contrasts.keys() - {*(truth or ())}
    ]:
        raise InputError(
            f"The data are separated, so there is no finite estimate of {listed(unset)} to "
            'simulate at. Give values with truth={...}, or use simulate(source="posterior").'
        )
    if not at.converged and len(truth or {}) < len(printed_values(model, at)):
        raise InputError("The fit did not converge, so give every parameter in truth={...}.")
    return at


def parameter_draws(
    fitted: FittedModel, source: str, count: int, rng: np.random.Generator
) -> tuple[Points, list[str]]:
    """From the "prior" or the "posterior", with notes."""
    best, whole = fitted.maximum, fitted.posterior.whole
    if source == "posterior":
        sample, notes = fitted.posterior.drawn.sample, fitted.posterior.sampling_notes()
        points = sample.whole(whole.columns)
        chosen = rng.integers(len(points.coefficients), size=count)
        return Points(*(part[chosen] for part in points)), notes
    held = np.linalg.solve(whole.columns, best.coefficients)
    if fitted.fits.separation:  # The maximum is at infinity, but the posterior is not.
        held = np.median(fitted.posterior.drawn.sample.betas, axis=(0, 1))
    prior, layout = whole.posterior.prior, fitted.model.layout
    betas, scales = draw_prior(prior, layout, held, best.dispersion, count, rng)
    return Points(betas @ whole.columns.T, scales.factors, scales.nuisances), _held(whole.improper)


def _held(improper: frozenset[str]) -> list[str]:
    names = sorted(improper - {"Intercept"})
    if "Intercept" in improper:
        names.insert(0, "the Intercept (at the predictors' means)")
    if not names:
        return []
    return [
        f"An improper prior cannot be drawn from, so {listed(names)} "
        f"{'was held at its estimate' if len(names) == 1 else 'were held at their estimates'}. "
        "State proper priors to simulate without using the response."
    ]


def simulate(
    fitted: FittedModel, count: int, source: str, truth: Truth, seed: int | None
) -> pd.DataFrame:
    check_simulable(fitted)
    model = fitted.model
    most = min(MOST_DATA_SETS, MOST_VALUES // model.n)
    seed = model.asked.seed if seed is None else seed
    count, rng = simulation_request(source, truth, count, most, seed)
    notes: list[str] = []
    curves: Iterable[Array | None] = repeat(None)
    if source == "fit":
        points = [true_estimate(fitted, truth)] * count
        if model.wiggles:
            curves = repeat(curve_parts(fitted.fits, fitted_bends(fitted.fits, points[0])))
    elif source == "posterior" and model.wiggles:
        (found, effects), notes = fitted.posterior.thinned(4000), fitted.posterior.sampling_notes()
        assert effects is not None
        chosen = rng.integers(len(effects), size=count)
        points = Points(*(part[chosen] for part in found)).estimates()
        curves = (curve_parts(fitted.fits, effects[j]) for j in chosen)
    else:
        found, notes = parameter_draws(fitted, source, count, rng)
        points = found.estimates()
    if model.frame.censoring:
        notes = [*notes, "These are the values themselves, before any censoring."]
    announce("Simulating")
    drawn = (simulated_response(fitted.fits, rng, *at) for at in zip(points, curves, strict=False))
    responses = np.fromiter(drawn, (float, (model.n,)), count).T
    if not np.isfinite(responses).all():
        raise InputError("These values or priors are so extreme that the data overflow.")
    if model.response.categories:
        responses = model.response.scores[responses.astype(int)]
    table = pd.DataFrame(responses, model.frame.rows, simulated_names(count), copy=False)
    table.attrs["notes"] = notes
    warn(notes)
    return table


def _at_edge(model: Model, name: str, value: float) -> bool:
    if name in model.sd_names:
        return value == 0
    return abs(abs(value) - 1) < 1e-9 or (name == "lambda" and value < 1e-9)


def coverage(fitted: FittedModel, repeats: int, truth: Truth, seed: int | None) -> Coverage:
    check_simulable(fitted)
    model = fitted.model
    with fitted.working():
        at = true_estimate(fitted, truth)
        values = printed_values(model, at) | dict(truth or {})

    if not values:
        raise InputError("This model has no parameters, and so no intervals to try.")

    def refit(rng: np.random.Generator) -> FitAnswers:
        y = simulated_response(fitted.fits, rng, at)
        if not y.any() or (model.response.success and (y == model.response.size).all()):
            raise InputError("Every row had the same outcome.")
        if len(np.unique(y)) < len(model.response.categories):
            raise InputError("A category had no rows.")
        asked = replace(model.asked, seed=int(rng.integers(2**31)))
        return FitAnswers(FittedModel(Fits(replace(model.with_response(y), asked=asked))))

    known = {name: value for name, value in values.items() if math.isfinite(value)}
    edges = [name for name in model.owners if name in known and _at_edge(model, name, known[name])]
    notes = [
        f"The true {name} is at the edge of its range, which an equal-tailed credible interval "
        "never holds. Try another value with truth={...}."
        for name in edges
    ]
    seed = model.asked.seed if seed is None else seed
    return coverage_study(
        refit, known, repeats=repeats, level=model.asked.level, seed=seed, notes=notes
    )
