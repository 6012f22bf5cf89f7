"""The priors in the user's own units."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import Term
from tercet.messages import listed
from tercet.regression.covariance.heterogeneity import TAU
from tercet.regression.model.coefficient_priors import (
    FACTOR_SCALE,
    INTERCEPT_DF,
    INTERCEPT_SCALE,
    CoefficientPriors,
)
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import SidePredictor
from tercet.regression.model.priors import SIDE_DF
from tercet.regression.model.stated_priors import CENTRED_INTERCEPT


def _t(df: int, scale: str) -> str:
    return f"cauchy(0, {scale})" if df == 1 else f"student_t({df}, 0, {scale})"


def _default_scale(term: Term, priors: CoefficientPriors) -> tuple[float, str] | None:
    """In multiples of s, and the words for what it applies to."""
    design, terms = priors.design, priors.predictor.terms
    columns = priors.columns_of(term, priors.spans_constant(terms))
    own = design.contrasts[design.positions[term.name]]
    if priors.choice.scheme == "jzs" and term.covariates:  # They are whitened together.
        coordinates = priors.coordinates(terms)
        columns = coordinates.columns[:, -coordinates.blocks[-1].size :]
    scales = np.linalg.norm(own @ columns, axis=1)[own.any(axis=1)]
    if not len(scales):
        return None
    if len(term.factors) == 1 and not term.covariates:
        return FACTOR_SCALE * math.sqrt(2), " on each difference"
    if len(scales) == 1:
        return scales[0], ""
    scale = float(np.median(scales))
    return scale, " on each" if np.allclose(scales, scale) else " on a typical coefficient"


def _written(priors: CoefficientPriors, *names: str) -> dict[str, str]:
    return {name: priors.choice.written[name] for name in names if name in priors.choice.written}


def _intercept_prior(priors: CoefficientPriors, name: str) -> dict[str, str]:
    stated = _written(priors, "Intercept", CENTRED_INTERCEPT)
    if stated or not priors.spans_constant(priors.predictor.terms):
        return stated
    centred = f"student_t({INTERCEPT_DF}, 0, {INTERCEPT_SCALE}) at the predictors' means"
    return {name: "flat" if priors.intercept().flat else centred}


def _has_default(term: Term, priors: CoefficientPriors) -> bool:
    choice = priors.choice
    return choice.scheme != "flat" and not choice.stated.keys() >= set(term.column_names)


def _term_priors(
    priors: CoefficientPriors, df: int, scale_texts: Callable[[Term], list[tuple[float, str]]]
) -> dict[str, str]:
    """Each default is given in these ways: a multiple of its scale, followed by a symbol."""
    described = {}
    for term in priors.predictor.terms:
        if not term.column_names:
            continue
        if priors.choice.scheme == "flat":
            described[term.name] = "flat"
        elif _has_default(term, priors):
            described[term.name] = "none: it cannot be estimated"
            if found := _default_scale(term, priors):
                scales = (f"{found[0] * times:.3g}{symbol}" for times, symbol in scale_texts(term))
                described[term.name] = " ≈ ".join(_t(df, scale) for scale in scales) + found[1]
        described |= _written(priors, term.name, *term.column_names)
    return described


def _side_priors(side: SidePredictor) -> dict[str, str]:
    priors = CoefficientPriors(side)
    described = {} if side.scales_dispersion else _intercept_prior(priors, "Intercept")
    described |= _term_priors(priors, SIDE_DF, lambda _: [(side.spread, "")])
    return {side.named(name): text for name, text in described.items()}


def _dispersion_prior(model: Model) -> dict[str, str]:
    dispersion = model.family.dispersion
    if dispersion is None:
        return {}
    default = (
        "proportional to 1/sigma" if dispersion.has_units else "exponential(1) on 1/sqrt(shape)"
    )
    text = model.priors.written.get(dispersion.name, default)
    return {dispersion.name: f"{text}, for its geometric mean" if model.scattered else text}


def _formula_of_s(model: Model, counted: Sequence[float]) -> str:
    parts = [model.noise.text or f"{model.noise.constant:.3g}"]
    for covariance, place in model.places():
        for grouping, share in zip(covariance.intercept_groupings, counted[place], strict=True):
            times = f"{round(share, 2):g} ".removeprefix("1 ")
            if grouping and round(share, 2):
                parts.append(f"{times}sd(1|{grouping.name})²")
            elif round(share, 2) and covariance.sd_names == (TAU,):
                parts.append(f"{TAU}²")
            elif round(share, 2):
                own = "slopes in " if covariance in model.blocks else ""
                parts.append(f"the variance of {own}{covariance.name}")
    variance = " + ".join(dict.fromkeys(parts))
    return "sigma" if variance == "sigma²" else f"sqrt({variance})"


def _meaning_of_s(model: Model, counted: Mapping[str, Sequence[float]]) -> str:
    """`counted` is by term."""
    sharing = defaultdict(list)
    for name, shares in counted.items():
        sharing[_formula_of_s(model, shares)].append(name)
    meaning = ", and ".join(
        f"{formula} for {listed(names)}" if len(sharing) > 1 else formula
        for formula, names in sharing.items()
    )
    if model.frame.weights is not None and model.gaussian:
        meaning += " at the mean weight"
    return f"the spread of one observation: {meaning}"


def _sd_default(model: Model, unit: float) -> str:
    if model.priors.scheme == "jzs":
        return "inverse_gamma(1/2, 1/2) on its variance over sigma²"
    noise, df = model.noise.text, model.family.prior_df
    scale = f"{unit * math.sqrt(model.noise.constant):.3g}"
    if noise:
        multiple = "" if math.isclose(unit, 1) else f"{unit:.3g} "
        scale = multiple + ("sigma" if noise == "sigma²" else f"sqrt({noise})")
    return f"half_cauchy({scale})" if df == 1 else f"half_t({df}, {scale})"


def describe_priors(
    model: Model, priors: CoefficientPriors, noise: float, variances: Array
) -> dict[str, str]:
    """`noise` is s₀² and `variances` are the latent effects'. Both may be estimates."""
    written, constant = model.priors.written, priors.spans_constant(model.terms)
    counted = {t.name: priors.counted(t, constant) for t in model.terms if _has_default(t, priors)}
    estimated = model.noise.text or model.has_groups

    def scale_texts(term: Term) -> list[tuple[float, str]]:
        in_units = math.sqrt(noise + variances @ counted[term.name]), ""
        if not estimated:
            return [in_units]
        return [(1.0, " s"), in_units] if model.noise.text else [(1.0, " s")]

    described = _intercept_prior(priors, "thresholds" if model.family.ordered else "Intercept")
    described = {} if model.family.partial else described
    described |= _term_priors(priors, model.family.prior_df, scale_texts)
    described |= _dispersion_prior(model)
    for parameter in model.family_parameters:
        described |= parameter.described_priors(written)
    for side in model.sides:
        described |= _side_priors(side)
    for covariance in model.covariances:
        described |= covariance.described_priors(written, partial(_sd_default, model))
        for parameter in covariance.parameters:
            described |= parameter.described_priors(written)
    if estimated and counted:
        described["s"] = _meaning_of_s(model, counted)
    return described
