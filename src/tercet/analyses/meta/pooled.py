"""What a meta-analysis adds to its fit: I², and where a new study's true effect may lie."""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from tercet.arrays import Array
from tercet.design.design import orthonormalise
from tercet.inference.references import central_chances
from tercet.numerics.streams import stream
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.covariance.heterogeneity import TAU
from tercet.regression.model.model import Model
from tercet.regression.model.studies import OVERALL
from tercet.results.answers import make_table

_COLUMNS = ["estimate", "lower", "upper", "median", "credible_lower", "credible_upper"]


def is_pooled(model: Model) -> bool:
    """Whether it has one overall effect, and no moderators."""
    return model.terms[0].name == OVERALL and not model.frame.recipe.formula.predictors


def typical_variance(model: Model) -> float:
    """Higgins and Thompson's (2002), with metafor's extension to moderators."""
    weights = model.response.size
    leverage = np.square(orthonormalise((model.design.basis * np.sqrt(weights)).T)[0]).sum(axis=1)
    return (model.n - model.design.rank) / float(weights @ (1 - leverage))


def _between(model: Model, factors: Array) -> dict[str, Array]:
    """Each source's variance and, if there are several, their total."""
    parts = model.variances(factors, np.zeros((len(factors), 1)))
    del parts["residual"]
    return parts | {"total": np.sum(list(parts.values()), axis=0)}


def i_squared(fitted: FittedModel) -> pd.DataFrame:
    model, typical, rows = fitted.model, typical_variance(fitted.model), {}
    drawn = _between(model, fitted.posterior.drawn.sample.scales()[0])
    best = _between(model, fitted.tests.estimate.factor[None])
    for name in best if len(best) > 2 else ["total"]:
        shares = drawn[name] / (drawn["total"] + typical)
        ends = [math.nan] * 2
        if len(best) == 2:
            ends = [tau**2 / (tau**2 + typical) for tau in fitted.tests.scales()[TAU][1]]
        estimate = best[name][0] / (best["total"][0] + typical)
        rows[name] = [estimate, *ends, *np.quantile(shares, central_chances(model.asked.level))]
    return make_table(rows, _COLUMNS)


def prediction_interval(fitted: FittedModel) -> pd.Series:
    """With a t quantile for each part (after Higgins, Thompson and Spiegelhalter 2009)."""
    model, level = fitted.model, fitted.model.asked.level
    means = fitted.posterior.draws["Intercept"].ravel()
    spreads = np.sqrt(_between(model, fitted.posterior.drawn.sample.scales()[0])["total"])
    new = means + spreads * stream(model.asked.seed, "new study").standard_normal((8, len(means)))
    value, error, df, *_ = fitted.tests.contrast(model.estimable["Intercept"])
    [between] = _between(model, fitted.tests.estimate.factor[None])["total"]
    # A tree can leave the mean with fewer df than the spread about it has.
    spare = min([model.n - 1, *(each.spare for each in fitted.tests.units.strata)])
    reach = np.hypot(*stdtrit([df, spare], (1 + level) / 2) * [error, math.sqrt(between)])
    credible = np.quantile(new, central_chances(level))
    return pd.Series([value, value - reach, value + reach, *credible], _COLUMNS)
