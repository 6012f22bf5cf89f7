"""The record of what was fitted."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.design.terms import Factor, Term
from tercet.regression.covariance.tree import TERM, OnTree
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import Predictor, SidePredictor
from tercet.regression.model.replication import groupings_of, is_nested, replicated_in
from tercet.results.prose.citations import cited
from tercet.results.record import PERIOD, GroupingRecord, ModelRecord, TermRecord

_WORKS = {"lambda": "Pagel 1999", "brownian": "Felsenstein 1985", "ou": "Hansen 1997"}


def _step(term: Term) -> tuple[float, float] | None:
    """A covariate coded 0 and 1, or 1 and 2, has a slope that is the difference of two groups."""
    values = term.covariates[0].values
    low, high = float(values.min()), float(values.max())
    return (low, high) if high - low == 1 and np.isin(values, (low, high)).all() else None


def _term(term: Term, model: Model, predictor: Predictor) -> TermRecord:
    smooth = next((each for each in predictor.frame.smooths if each.name == term.name), None)
    along = replace(term, covariates=(smooth.x,)) if smooth else term
    grouping = replicated_in(along, predictor.frame)
    straight = len(term.column_names) == 1 and sum(term.powers.values()) == 1
    kind = "slope" if straight else "curve"
    if smooth:
        kind = "smooth"
    elif len(term.factors) + len(term.covariates) > 1:
        kind = "interaction"
    elif term.factors or not np.ptp(term.covariates[0].values):  # A constant is one group.
        kind = "groups"
    return TermRecord(
        name=term.name,
        kind=kind,  # type: ignore[arg-type]
        coefficients=tuple(x + name for x in model.prefixes for name in term.column_names),
        references={
            factor.name: factor.levels[0]
            for factor, all_levels in zip(term.factors, term.all_levels, strict=True)
            if not all_levels
        },
        step=_step(term) if kind == "slope" else None,
        within=tuple(other.name for other in predictor.terms if other.contains(term)),
        replicated_in=grouping.name if grouping else None,
        replicates=len(grouping.levels) if grouping else model.n,
    )


def _grouping(grouping: Factor, groupings: list[Factor], model: Model) -> GroupingRecord:
    sizes, others = np.bincount(grouping.codes), [g for g in groupings if g is not grouping]
    others = [
        other for other in others if not (is_nested(grouping, other) and is_nested(other, grouping))
    ]
    outer = [other.name for other in others if is_nested(grouping, other)]
    crossed = [o.name for o in others if o.name not in outer and not is_nested(o, grouping)]
    rows = int(sizes.min()), int(sizes.max())
    own = [each.effects for each in model.frame.groups if each.grouping.name == grouping.name]
    varying = any(each.intercept for each in own), tuple(t.name for each in own for t in each.terms)
    related = next(x.relationships for x in model.blocks if x.grouping.name == grouping.name)
    lies = tuple(outer), tuple(crossed)
    return GroupingRecord(grouping.name, len(sizes), *rows, *lies, *varying, related)


def _side_term(term: Term, model: Model, side: SidePredictor) -> TermRecord:
    plain = _term(term, model, side)
    return replace(
        plain,
        name=side.named(term.name),
        coefficients=tuple(map(side.named, plain.coefficients)),
        within=tuple(map(side.named, plain.within)),
        scale=side.scale_name,
    )


def _dispersion(model: Model) -> str | None:
    if not model.scattered:
        return None
    return f"{model.sides[0].scale_name} ~ {model.sides[0].formula.rpartition('~')[2].strip()}"


def describe_model(model: Model) -> ModelRecord:
    asked, response, groupings = model.asked, model.response, groupings_of(model.frame)
    terms, tree = [_term(term, model, model.mean) for term in model.terms], None
    terms += [_side_term(term, model, side) for side in model.sides for term in side.terms]
    records = {each.name: each for each in terms}
    for name, (of_mean, of_zeros) in model.in_both_parts.items():
        assert model.zeros
        first, second = records[of_mean.name], records[model.zeros.named(of_zeros.name)]
        coefficients = first.coefficients + second.coefficients
        terms.append(replace(first, name=name, coefficients=coefficients, scale="both parts"))
    for wiggle in (each for each in model.wiggles if each.name in model.term_names):
        terms.append(TermRecord(name=wiggle.name, kind="bend", coefficients=wiggle.names))
    serial, space = None, None
    for own in model.structures:
        if isinstance(own, OnTree):
            text, work, species = own.description, _WORKS[own.evolution], len(own.tree.tips)
            guessed = f"; names from {own.column}" if asked.species is None else ""
            tree = cited(text + guessed, work, in_a_paper=f"{text}; {work}")
            names = (*own.names, *(name for each in own.parameters for name in each.names))
            terms.append(
                TermRecord(name=TERM, kind="variance", coefficients=names, replicates=species)
            )
        elif own.is_term:
            terms.append(TermRecord(name=own.name, kind="variance", coefficients=own.names))
        elif model.frame.space and own.name == model.frame.space.name:
            space = own.description
        else:
            serial = own.description
    return ModelRecord(
        formula=asked.formula,
        source=model.table.source,
        response=response.name,
        family=model.family.name,
        link=model.family.link.name,
        family_reason=model.family_reason,
        success=response.success,
        variance=model.family.variance_text,
        n=model.n,
        rows_in_table=model.table.n_rows,
        level=asked.level,
        prior_odds=asked.prior_odds,
        seed=asked.seed,
        terms=tuple(terms),
        tree=tree,
        zi=asked.zi,
        dispersion=_dispersion(model),
        serial=serial,
        space=space,
        hurdle=asked.hurdle,
        smooths={name: math.nan for each in model.wiggles for name in each.smooth.curves},
        ordered=model.family.ordered,
        continuous=model.family.continuous,
        geometric=model.family.shifts_mean,
        categories=response.categories,
        weights=_weights(asked.weights),
        groupings=tuple(_grouping(grouping, groupings, model) for grouping in groupings),
        offsets=tuple(node.text for node in model.frame.recipe.formula.offsets),
        **_censoring(model),
    )


def _censoring(model: Model) -> dict[str, Any]:
    seen, strata = model.response.censoring, model.frame.strata
    if not (seen and (model.frame.censoring or seen.event)):
        return {}
    names = [name for name in (strata.name if strata else "").split(":") if name != PERIOD]
    return {
        "censored": seen.counts,
        "event": seen.event or None,
        "late_entry": seen.entry is not None,
        "strata": ":".join(names) or None,
        "split_at": seen.median_event if PERIOD in model.frame.columns else None,
    }


def _weights(given: object) -> str | None:
    return given if given is None or isinstance(given, str) else "the values given"
