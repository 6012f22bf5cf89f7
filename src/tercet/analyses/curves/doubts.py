"""The assumptions that a curve's design puts in doubt, their screen, and their wider models."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.integrals.rules import MOST_EFFECTS
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.testing import is_between
from tercet.arrays import Array
from tercet.design.design import orthonormalise
from tercet.design.levels import combine
from tercet.design.terms import Factor, Term, constant_within
from tercet.language.expressions import spell
from tercet.regression.doubts.assumptions import (
    EQUAL_VARIANCES,
    INDEPENDENT_ROWS,
    changing_scatter,
    shared_rows,
    unreplicated,
)
from tercet.regression.doubts.robust import Robust
from tercet.regression.doubts.screens import whiten
from tercet.regression.model.replication import left_out_units, lone_unit, named_units
from tercet.results.trial import BLIND, Doubt, Screened, Wider

Change = dict[str, Any]  # Of options.
# Whole curves shift from one of these to the next, even where each holds all the treatments.
_RUN = re.compile(r"(exp(t|eriment)?|run|assay|plate|batch)[\W_]*(id|no|number)?", re.IGNORECASE)
_UNEVEN = 1.5  # Up to this ratio of group sizes, an F test hardly needs equal variances.


class Suspicion(NamedTuple):
    assumption: str
    reason: str
    change: Change | None
    advice: str
    clusters: Factor | None = None
    screened: bool = True


def unused_units(model: Model) -> list[Factor]:
    """Columns that seem to name an animal or a plate, and that the curve leaves out."""
    rows, terms = model.rows, list[Term]()
    if rows.group:
        return []
    if rows.by.name:
        terms.append(Term(rows.by.name, (), (rows.by,), (), (False,), (), (), {}))
    frame = replace(rows.frame, fixed=replace(rows.frame.fixed, terms=tuple(terms)))

    def is_absorbed(unit: Factor) -> bool:
        """Whether it only names the levels, or the doses."""
        places = np.unique([rows.by.codes, rows.x], axis=1, return_inverse=True)[1].ravel()
        return constant_within(unit.codes, Factor("", places, ("",) * (places.max() + 1)))

    found = {unit.name: unit for unit in left_out_units(frame, rows.table, is_absorbed)}
    for unit in named_units(_RUN, frame, rows.table):
        if 3 <= len(unit.levels) <= rows.n / 2 and not is_absorbed(unit):
            found.setdefault(unit.name, unit)
    return sorted(found.values(), key=lambda unit: (len(unit.levels), unit.name))


def grouping_by(model: Model, unit: Factor) -> str:
    """The option `group` for these units, with the curves nested in them if they hold several."""
    by = model.rows.by
    is_paired = len(combine([unit, by]).levels) - len(unit.levels) >= len(by.levels)
    return f"{unit.name}/{by.name}" if is_paired else unit.name


def _grouped(model: Model, term: str, grouping: str) -> Change | None:
    """A curve for each unit, in which the tested parameters vary too."""
    rows, usual = model.rows, model.random or model.shape.varying or model.names
    # The curve as a whole is first tried with the usual ones, since each more is slow.
    tested = [] if term == rows.by.name and grouping != rows.grouping else model.tested_by(term)
    random = [name for name in model.names if name in (*usual, *tested)]
    return {"group": grouping, "random": random} if len(random) <= MOST_EFFECTS else None


def _of_units(model: Model, term: str) -> Iterator[Suspicion]:
    rows, tested = model.rows, model.tested_by(term)
    if tested and not rows.group and (lone := lone_unit(rows.frame, rows.table, [rows.by])):
        reason, advice = unreplicated(lone.name, rows.by.name)
        yield Suspicion(INDEPENDENT_ROWS, reason, None, advice, screened=False)
    for unit in unused_units(model):
        advice = (
            f"Fit a curve for each {unit.name}, and compare their estimates with ttest or anova."
        )
        change = _grouped(model, term, grouping_by(model, unit))
        yield Suspicion(INDEPENDENT_ROWS, shared_rows(unit.name), change, advice, unit)
    if not (rows.group and tested):
        return
    name = rows.group.name
    advice = f"Fit a curve for each {name}, and compare their estimates with ttest or anova."
    counts = np.bincount(np.unique([rows.group.codes, rows.by.codes], axis=1)[1])
    if is_between(model) and counts.max() > _UNEVEN * counts.min():
        reason = f"the units of {name} may differ more at some levels of {rows.by.name}"
        yield Suspicion(EQUAL_VARIANCES, reason, None, advice, rows.group)
    alike = [each for each in tested if each not in model.random]
    if not is_between(model) and (alike or not rows.is_nested):
        reason = f"the curves may differ more in one {name} than in another"
        advice = f"Fit each {name} apart, and compare the estimates with a paired ttest."
        change = _grouped(model, term, f"{name}/{rows.by.name}")
        yield Suspicion(f"the same difference in every {name}", reason, change, advice, rows.group)
    elif alike:
        assumption = f"the same {alike[0] if len(tested) == 1 else 'shape'} in every {name}"
        reason = f"that may vary from one {name} to another"
        yield Suspicion(assumption, reason, _grouped(model, term, name), advice, rows.group)


def suspicions(model: Model, term: str) -> Iterator[Suspicion]:
    rows = model.rows
    yield from _of_units(model, term)
    if rows.family == "binomial" and not rows.response.binary and rows.n > model.n_coefficients:
        change = {"family": "betabinomial"}
        yield Suspicion("binomial scatter", "the rows may scatter more", change, "", rows.group)
    if rows.is_share or not model.tested_by(term) or (model.sigma_by_level and model.sigma_trend):
        return
    if not rows.group:
        change = {"dispersion": f"~ {spell(rows.by.name)} + {model.sigma_trend or 'mean'}"}
        reason = changing_scatter(f"{rows.by.name} or with the mean")
        advice = "More replicates, or a transformed response, may help."
        yield Suspicion(EQUAL_VARIANCES, reason, change, advice)


def whitened(fitted: FittedCurve) -> tuple[Array, Array, Array]:
    """The coefficients' slopes, a constant and the residuals, on rows made independent."""
    model, fit, rows = fitted.model, fitted.linearised, fitted.model.rows
    errors = fit.errors
    if rows.units:  # The groups' own effects are part of the error.
        effects = fitted.maximum.likelihood.effects(fitted.maximum.best.x)[..., 0, 0]
        for j, own in zip(model.varying, effects, strict=True):
            errors = errors + fit.slopes[model.own[j]].sum(axis=0) * own[rows.units.codes]
    stacked = np.vstack([fit.slopes[len(model.extras) :], np.ones(rows.n), errors]) / fit.sd
    if rows.group:
        whiten(stacked, fit.effects / fit.sd, rows.group)
    return stacked[:-2], stacked[-2], stacked[-1]


def screen(fitted: FittedCurve, term: str, suspicion: Suspicion) -> Screened:
    """CR2 in the tangent plane, with the likelihood ratio in place of Wald's numerator."""
    model, (slopes, constant, errors) = fitted.model, whitened(fitted)
    if not (np.isfinite(slopes).all() and np.isfinite(errors).all()):
        return BLIND
    basis = orthonormalise(slopes.T, tolerance=1e-7)[0]
    kept = constant[None]
    if tested := model.tested_by(term):
        first = len(model.extras)
        own = [slopes[each.start - first : each.stop - first] for each in model.own]
        pairs = zip(model.names, own, strict=True)
        kept = np.vstack([x.sum(axis=0) if name in tested else x for name, x in pairs])
    inside = orthonormalise(basis.T @ kept.T, tolerance=1e-7)[0]
    directions = orthonormalise(np.eye(basis.shape[1]), inside, 1e-7)[0]
    if not directions.size:
        return BLIND
    row, is_plain = fitted.tests[term], model.is_least_squares
    squares = row.statistic * row.df if is_plain else 2 * fitted.ratios[term][0]
    y = errors + basis @ (directions[:, 0] * math.sqrt(squares) - basis.T @ errors)
    robust = Robust(basis.T, y, suspicion.clusters.codes if suspicion.clusters else None)
    is_pooled = model.rows.is_share and not suspicion.clusters
    found = robust.test(
        robust.of_contrasts(directions.T), variance=1.0, least=robust.dispersion * is_pooled
    )
    return found._replace(rough=not (suspicion.clusters or model.rows.is_share))


def doubts_about(
    fitted: FittedCurve, term: str, widen: Callable[[Change | None], Wider | None]
) -> Iterator[Doubt]:
    for each in suspicions(fitted.model, term):
        screened = partial(screen, fitted, term, each) if each.screened else None
        yield Doubt(
            each.assumption, each.reason, screened, partial(widen, each.change), each.advice
        )
