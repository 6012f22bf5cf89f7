"""How much a model explains, and its effects in standard deviations."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import fdtr, ncfdtrinc, nctdtrinc

from tercet.arrays import Array
from tercet.design.terms import Term
from tercet.errors import InputError
from tercet.inference.references import central_chances
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.likelihood.bends import design_of
from tercet.regression.likelihood.layers import layer_count
from tercet.regression.likelihood.problem import Estimate, Points
from tercet.regression.model.model import Model
from tercet.results.answers import make_table
from tercet.results.record import RSquared

_LARGEST_NONCENTRALITY = 1e4  # That SciPy searches.


def is_linear(model: Model) -> bool:
    return model.has_only_sigma


def _points(fitted: FittedModel, estimate: Estimate) -> Points:
    """The estimate, and then each posterior draw."""
    estimate = fitted.bends.estimate if fitted.model.wiggles else estimate
    first = Points(estimate.coefficients[None], estimate.factor[None], estimate.nuisance[None])
    if not fitted.posterior.exists:
        return first
    draws = fitted.posterior.points()
    return Points(*(np.concatenate(pair) for pair in zip(first, draws, strict=True)))


def _unexplained(model: Model, points: Points) -> tuple[Array, Array]:
    """The variance between groups, and that within them."""
    parts = model.variances(points.factors, points.nuisances)
    within = parts.pop("residual") * np.ones(len(points.factors))
    return sum(parts.values(), 0 * within), within


def _summary(model: Model, values: Array, is_known: bool) -> list[float]:
    ends = np.quantile(values[1:], central_chances(model.asked.level)) if values[1:].size else ()
    return [values[0] if is_known else math.nan, *ends, *[math.nan] * (3 - len(ends))]


def r_squared(fitted: FittedModel) -> RSquared:
    """Nakagawa, Johnson and Schielzeth's (2017). For a linear model it is the usual R²."""
    model = fitted.model
    if fitted.posterior.exists:
        _ = fitted.posterior.drawn  # First, since it may better the maximum.
    best = fitted.maximum if is_linear(model) else fitted.tests.estimate
    points, weights = _points(fitted, best), model.row_sizes if model.gaussian else None
    columns = fitted.bends.columns if model.wiggles else design_of(fitted.fits)
    # For categories, it is the mean over their pairs.
    layers = np.split(columns, layer_count(model), axis=1)[: len(model.family.layers)]
    spread = np.mean([np.cov(x, aweights=weights, bias=is_linear(model)) for x in layers], axis=0)
    fixed = ((points.coefficients @ np.atleast_2d(spread)) * points.coefficients).sum(axis=1)
    fixed = np.maximum(fixed, 0) * bool(model.terms)
    between, within = _unexplained(model, points)
    is_known = fitted.has_maximum and not fitted.fits.separation
    shares = {"marginal": fixed, "conditional": fixed + between}
    rows = {n: _summary(model, x / (fixed + between + within), is_known) for n, x in shares.items()}
    table = make_table(rows, ["estimate", "median", "lower", "upper"])
    return RSquared(rows["marginal"][0], rows["conditional"][0], table)


def _share_interval(f: float, df: float, spare: float, level: float) -> list[float]:
    """For partial η², from the noncentral F (Steiger 2004)."""
    ends = []
    for chance in ((1 + level) / 2, (1 - level) / 2):
        shift = ncfdtrinc(df, spare, chance, f) if fdtr(df, spare, f) > chance else 0.0
        ends.append(shift / (shift + df + spare + 1) if shift < _LARGEST_NONCENTRALITY else np.nan)
    return ends


def sums_of_squares(fitted: FittedModel) -> pd.DataFrame | None:
    """Type II, from each term's F."""
    model, rows = fitted.model, {}
    if not is_linear(model):
        return None
    spare, error = model.n - model.design.rank, fitted.tests.scales()["sigma"][0] ** 2
    for term in model.terms:
        test = fitted.tests.term(term)
        squares = test.statistic * test.df * error
        share = squares / (squares + spare * error)
        ends = _share_interval(test.statistic, test.df, spare, model.asked.level)
        ends = ends if test.df else [math.nan] * 2
        rows[term.name] = [test.df, squares, test.statistic * error, share, *ends]
    rows["Residuals"] = [spare, spare * error, error, *[math.nan] * 3]
    return make_table(rows, ["df", "sum_sq", "mean_sq", "partial_eta_squared", "lower", "upper"])


def _predictor_sds(term: Term) -> Sequence[float]:
    """For each of its columns, the product of its covariates' SDs. NaN for a curve."""
    sds = [each.values.std(ddof=1) if len(each.values) == 1 else np.nan for each in term.covariates]
    return [math.prod(sds)] * len(term.column_names)


def standardised(fitted: FittedModel, confidence: pd.DataFrame) -> pd.DataFrame:
    """Slopes per SD of their covariate and, if it is Gaussian, in SDs of the response.

    Its differences between groups are Cohen's d, in the SD of all that the terms leave.
    """
    model, rows = fitted.model, {}
    if not model.terms:
        raise InputError("This model has no terms, and so no effects to standardise.")
    points = _points(fitted, fitted.tests.estimate)
    left, whole = np.ones(len(points.factors)), 1.0
    if model.gaussian:
        left = np.sqrt(sum(_unexplained(model, points)))
        whole = float(np.std(model.family.link.forward(model.response.y), ddof=1))
    tails = np.array([1 + model.asked.level, 1 - model.asked.level]) / 2
    points = points._replace(coefficients=points.coefficients[:, : model.rank])
    for prefix, term in product(model.prefixes, model.lines):
        for column, sd in zip(term.column_names, _predictor_sds(term), strict=True):
            name = prefix + column
            if name not in model.estimable or math.isnan(sd):
                continue
            row, units = (
                confidence.loc[name],
                np.full(len(left), whole) if term.covariates else left,
            )
            estimate, *ends = row[["estimate", "lower", "upper"]] * sd / units[0]
            if is_linear(model) and not term.covariates and abs(row["statistic"]) < 100:
                ends = list(nctdtrinc(row["df"], tails, row["statistic"]) * row["se"] / left[0])
            drawn = _summary(model, points.values_of(model.estimable[name]) * sd / units, True)
            rows[name] = [estimate, *ends, *drawn[1:]]
    columns = ["estimate", "lower", "upper", "median", "credible_lower", "credible_upper"]
    return make_table(rows, columns)
