"""What a maximum-likelihood fit shows that the user must know."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from tercet.design.design import cells_of
from tercet.design.terms import Term
from tercet.messages import Code
from tercet.regression.likelihood.fits import Fits, estimated_scales
from tercet.regression.model.model import Model


def _one_sided_cells(model: Model) -> list[str]:
    found = []
    done: list[Term] = []
    for term in (term for term in model.terms if not term.covariates):
        if any(term.contains(earlier) for earlier in done):
            continue
        cell, example = cells_of(term.factors, model.n)
        for has, counts in model.family.extremes(model.response).items():
            for row in example[np.bincount(cell, counts) == 0]:
                levels = ", ".join(f"{f.name} = {f.levels[f.codes[row]]}" for f in term.factors)
                found.append(f"{levels} has {has}")
                done.append(term)
    return found


def separation(fits: Fits) -> Iterator[str]:
    if not fits.separation:
        return
    model, design = fits.model, fits.model.design
    if fits.best.estimate.unbounded:
        on_tree = not model.blocks and model.asked.tree is not None
        units = "species" if on_tree else "groups" if model.has_groups else "curves"
        yield Code.SEPARATION.note(
            f"The likelihood keeps rising with the SD of the {units}: their effects and the terms "
            f"can predict {model.response.name} perfectly. The best estimates are infinite, so "
            "they have no standard errors and their intervals are open; the likelihood-ratio "
            "tests still hold. The posterior is finite only because of the prior, so its size "
            "depends on the prior."
        )
        return
    for side in model.sides:
        own = (model.estimable.get(side.named(name)) for name in side.coefficient_rows)
        if any(contrast and fits.separation.frees(contrast) for contrast in own):
            yield Code.SEPARATION.note(side.endless_note)
    sets = model.family.layers[: model.family.predictors]
    infinite = np.any([fits.separation.affects(np.kron(x, design.contrasts)) for x in sets], axis=0)
    if (model.sides or model.family.atoms) and not infinite.any():
        return
    cells = _one_sided_cells(model)
    cause = "; ".join(cells[:4]) + (f"; and {len(cells) - 4} more" if len(cells) > 4 else "")
    if not cells:
        names = [term.name for term in model.terms if infinite[design.positions[term.name]].any()]
        who = f"{len(names)} terms" if len(names) > 5 else ", ".join(names)
        if len(names) > 1:
            who += " together"
        what = "the order of the events" if model.family.partial else model.response.name
        cause = f"{who} can predict {what} perfectly in some or all rows"
    yield Code.SEPARATION.note(
        f"Separation: {cause}. The best estimate is infinite, so it has no standard error and its "
        "interval is open at one end; the likelihood-ratio test still holds. The posterior is "
        "finite only because of the prior, so its size depends on the prior."
    )


def dispersion_test(fits: Fits) -> tuple[float, float]:
    """Pearson's chi-square over its df, and the df to judge it by; NaN if the variance is free."""
    model, family, size = fits.model, fits.model.family, fits.model.response.size
    df = model.n - model.rank
    if (
        family.dispersion
        or model.family_parameters
        or model.sides
        or family.quasi
        or family.partial
        or model.response.categories
    ):
        return math.nan, math.nan
    if df < 1 or model.response.binary or not fits.best.estimate.converged:
        return math.nan, math.nan
    variance = family.variance(fits.given) * size**2
    # Small expected counts make Pearson's statistic vary more than a chi-square does.
    return fits.pearson / df, float(df / (1 + np.mean(1 / np.maximum(variance, 1e-3)) / 2))


def excess_variation(fits: Fits) -> tuple[str, str] | None:
    """The problem and the advice, if the data vary more than the family allows."""
    family, (ratio, effective) = fits.model.family, dispersion_test(fits)
    if not (ratio > 1.3 and chdtrc(effective, ratio * effective) < 0.01):
        return None
    problem = (
        f"Overdispersion: the data vary {ratio:.3g} times as much as a {family.name} model "
        "allows, so all three answers overstate the evidence and their intervals are too narrow."
    )
    return problem, f"Try {family.if_dispersed}."


def overdispersion(fits: Fits) -> Iterator[str]:
    if found := excess_variation(fits):
        yield Code.OVERDISPERSION.note(" ".join(found))


def no_likelihood(model: Model) -> Iterator[str]:
    if model.family.quasi:
        instead = f' The family "{model.family.with_likelihood}" has all three.'
        yield Code.NO_ANSWER.note(
            f"The {model.family.name} family gives only a mean and a variance, not a "
            f"likelihood, so there is no likelihood or Bayesian answer.{instead}"
        )


def boundaries(fits: Fits) -> Iterator[str]:
    model, estimate = fits.model, fits.best.estimate
    for name, value in estimated_scales(model, estimate).items():
        note = None
        if name != model.dispersion_name:
            note = model.owners[name].edge_note(name, value)
        elif estimate.noiseless and model.gaussian:
            note = (
                f"The likeness of relatives explains all the scatter, so the best {name} is zero. "
                "That is common with few families, or where they also share an environment."
            )
        elif estimate.noiseless:
            note = (
                f"The correlated effects explain all the scatter, so the best {name} is "
                f"{'infinite' if value else 'zero'}. A family with normal residuals (gaussian or "
                "lognormal) describes such data more simply."
            )
        elif math.isinf(value) and model.family.limit:
            limit = model.family.limit.name
            note = (
                f"The data vary no more than a {limit} model allows, so the best {name} is "
                f"infinite and the fit is the {limit} one."
            )
        if note:
            yield Code.BOUNDARY.note(note)


def failure(fits: Fits) -> Iterator[str]:
    if fits.out_of_reach:
        yield Code.NOT_CONVERGED.note(
            "The likelihood is an integral over the group effects, and could not be computed to "
            "within 0.1 here. So there are no estimates, tests or intervals from it; the posterior "
            "does not need it. A simpler model may have them, and quadrature=1 gives Laplace's "
            "approximation, which may be far off."
        )
    elif not fits.best.estimate.converged:
        yield Code.NOT_CONVERGED.note(
            "The search for the maximum likelihood did not converge, so its estimates, tests and "
            "intervals are withheld. The model may be rich enough to fit these rows perfectly; "
            "try a simpler one."
        )


def untestable(names: list[str]) -> Iterator[str]:
    if names:
        yield Code.NO_ANSWER.note(
            f"{', '.join(names)} cannot be tested: the other terms already say all that "
            f"{'it says' if len(names) == 1 else 'each says'}, or no row bears on it."
        )


def thin_starts(model: Model) -> Iterator[str]:
    seen = model.response.censoring
    if not (seen and seen.entry is not None and len(model.terms) <= 1):
        return
    factors = model.terms[0].factors if model.terms else ()
    cells, examples = cells_of(factors, model.n)
    for cell, row in enumerate(examples):
        curve = seen.curve(np.flatnonzero(cells == cell))
        thin = (curve.events >= curve.at_risk / 4) & (curve.at_risk < curve.at_risk.max() / 4)
        if (early := np.flatnonzero(thin[: curve.at_risk.argmax()])).size:
            of = "".join(f" of {f.name} = {f.levels[f.codes[row]]}" for f in factors)
            yield (
                f"Few rows{of} had entered by {model.response.name} = {curve.times[early[-1]]:g}, "
                "so the events until then distort the whole Kaplan-Meier curve and its median. The "
                "tests still hold. For the curve, start follow-up after that time."
            )


def fit_warnings(fits: Fits) -> list[str]:
    return [*fits.model.warnings, *failure(fits), *separation(fits), *overdispersion(fits)]
