"""From what the user asked for and a table, to a checked model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tercet.arrays import Indices
from tercet.design.build_frame import build_frame
from tercet.design.design import Design
from tercet.design.frame import Frame, GroupTerm
from tercet.design.species import Matched, match_species
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.inputs.relatives.reading import read_relatives
from tercet.regression.covariance.covariance import Covariance, Residual
from tercet.regression.covariance.groups import (
    Block,
    check_groups,
    check_side_groups,
    standardise,
    without_repeats,
)
from tercet.regression.covariance.heterogeneity import Heterogeneity
from tercet.regression.covariance.registry import series_covariances
from tercet.regression.covariance.related import Related, find_relatives, notes_on
from tercet.regression.covariance.space import OfSpace, in_space
from tercet.regression.covariance.tree import on_tree, read_evolution
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.covariance.zero_groups import OfZeros
from tercet.regression.families.gaussian import KnownVariances
from tercet.regression.families.registry import default_family, find_family
from tercet.regression.families.truncated import without_zeros
from tercet.regression.model.dispersion import Scatter
from tercet.regression.model.inflation import Hurdle, Inflation
from tercet.regression.model.model import Model, Specification
from tercet.regression.model.predictor import SidePredictor
from tercet.regression.model.stated_priors import PriorNames, choose_priors
from tercet.regression.model.strata import check_strata
from tercet.regression.model.studies import as_studies, pointer_to_meta, read_variances
from tercet.regression.response.family import Family
from tercet.regression.response.response import Response, Source

SIDES: tuple[type[SidePredictor], ...] = (Scatter, Inflation, Hurdle)
Formulas = dict[type[SidePredictor], str]


def _check_size(frame: Frame, family: Family, response: Response, design: Design) -> None:
    rows, columns = design.rows, len(frame.fixed.column_names)
    needs_spare = (
        family.continuous or family.dispersion or family.quasi or family.partial or response.binary
    )
    if design.rank >= rows and (needs_spare or columns > rows):
        raise InputError(
            f"The model has {columns:,} coefficients but only {rows:,} usable rows, which leaves "
            "nothing to measure the noise with. Use fewer terms, or check whether an identifier "
            "or a measurement is being read as groups."
        )
    if (frame.groups or frame.series or frame.smooths or frame.space) and family.quasi:
        raise InputError(
            f"The {family.name} family has no likelihood, so it cannot have group terms, smooths "
            f"or correlations. The family {family.with_likelihood} allows for extra variation too."
        )


def _check_names(model: Model) -> None:
    for side in model.sides:
        _check_side_names(side, model.frame)
        side.check_rows()
    for name in model.scale_names:
        if name in model.frame.fixed.column_names:
            raise InputError(
                f'"{name}" is also the name of a parameter of this {model.family.name} model. '
                f"Write the column as I({name})."
            )


def _check_side_names(side: SidePredictor, frame: Frame) -> None:
    for term in frame.fixed.terms:
        if term.name.startswith(side.named("")):
            raise InputError(
                f'The term "{term.name}" could be mistaken for one of the {side.title}. '
                f'Rename the column "{side.option}".'
            )


def _check_residuals(structures: list[Covariance], formulas: Formulas) -> None:
    residuals = [each for each in structures if isinstance(each, Residual)]
    if residuals and len(structures) > 1 and any(isinstance(x, OfSpace) for x in residuals):
        first, second, *_ = (each.name for each in structures)
        raise InputError(f"A Gaussian model can have one of {first} and {second}, but not both.")
    sets_variances = any(each.row_variances is not None for each in residuals)
    if sets_variances and (Scatter in formulas or len(structures) > 1):
        other = "a dispersion formula" if Scatter in formulas else structures[0].name
        raise InputError(
            f"With one row for each species, the tree describes the residuals, so {other} cannot. "
            "Leave it out, or give each specimen its own row."
        )


def _check_priors(model: Model) -> None:
    """Now, and not when the posterior is first needed."""
    written = model.priors.written
    if not written:
        return
    for covariance in model.covariances:
        covariance.share_prior(written)
        covariance.correlation_priors(written)
        for parameter in covariance.parameters:
            parameter.prior(written)


def _complete_rows(
    asked: Specification, formulas: Formulas, table: Table, rows: Indices | None
) -> tuple[Frame, dict[type[SidePredictor], Frame], Matched | None]:
    """The formulas and the tree, on the rows that all of them can use."""
    build = partial(build_frame, asked.formula, table, weights=asked.weights, censorable=True)
    frame = build(rows=rows)
    rows, notes, columns = frame.rows, frame.notes, frame.columns
    frames, matched = {}, None
    for kind, text in formulas.items():
        own = frames[kind] = kind.read(text, asked.formula, table, rows)
        rows, notes, columns = own.rows, notes + own.notes, columns + own.columns
    if asked.variance is not None:
        known = read_variances(asked.variance, table)
        rows, notes = np.intersect1d(rows, known.rows), (*notes, *known.notes)
        columns = (*columns, *(name for name in known.columns if name in table.names))
    if asked.tree is not None:
        matched = match_species(asked.tree, table, asked.species, rows)
        rows, notes, columns = matched.rows, notes + matched.notes, (*columns, matched.column)
    if len(rows) < len(frame.rows):
        frame = build(rows=rows)
        frames = {kind: kind.read(formulas[kind], asked.formula, table, rows) for kind in formulas}
    if asked.variance is not None:
        frame = as_studies(frame, known.numbers[0][np.searchsorted(known.rows, frame.rows)])
    notes += pointer_to_meta(asked.weights, frame.response.name)
    notes, columns = tuple(dict.fromkeys(notes)), tuple(dict.fromkeys(columns))
    return replace(frame, notes=notes, columns=columns), frames, matched


def _mean_priors(asked: Specification, formulas: Formulas) -> str | Mapping[str, str] | None:
    if not isinstance(asked.priors, Mapping):
        return asked.priors
    return {
        name: text
        for name, text in asked.priors.items()
        if not any(kind.owns_prior(str(name).strip()) for kind in formulas)
    }


def _side(kind: type[SidePredictor], formula: str, frame: Frame, model: Model) -> SidePredictor:
    kind.check_family(model.family, model.response)
    return kind(
        frame=frame,
        design=Design(frame.fixed),
        priors=kind.chosen_priors(model.asked.priors, frame),
        terms=frame.fixed.terms,
        flat_intercept=False,
        formula=formula,
        family=model.family,
        response=model.response,
    )


def with_relatives_read(asked: Specification) -> Specification:
    """Once, since the files and frames may change before the answers are computed."""
    pedigrees, matrices = read_relatives(asked.pedigree, asked.covariance)
    return replace(asked, pedigree=pedigrees or None, covariance=matrices or None)


def _family_and_response(
    asked: Specification, source: Source
) -> tuple[Family, str | None, Response]:
    """With the reason for the family, if the user chose none."""
    frame = source.frame
    usual = default_family(frame.response, frame.censoring) if asked.family is None else None
    name, reason = usual or (str(asked.family), None)
    family = find_family(name, asked.link, frame.censoring is not None)
    if asked.variance is not None:
        if frame.censoring or frame.series or frame.smooths or frame.space:
            raise InputError(
                "A meta-analysis takes no limits such as <0.5, no series in time and no spatial() "
                "or s(). For a curve, use ns(x, 3)."
            )
        family = KnownVariances(family.link)
    family = family if asked.hurdle is None else without_zeros(family)
    if asked.hurdle is not None and family.continuous:
        raise InputError(
            'A hurdle is for counts. For amounts with exact zeros, use the family "tweedie", and '
            'for proportions "ordbeta".'
        )
    response = family.read(source)
    if family.truncated and asked.hurdle is None and asked.zi is None:
        what = f'In a {family.name} model "{source.name}" cannot be zero'
        source.refuse(
            response.y == 0, response.y, what, 'To model the zeros too, give hurdle="~ 1".'
        )
    return family.suited_to(response), reason, response


def _zero_groups(frames: Mapping[type[SidePredictor], Frame], response: Response) -> list[OfZeros]:
    found = []
    for kind, frame in frames.items():
        if frame.groups:
            check_side_groups(frame.groups, Design(frame.fixed), response.y == 0)
            found += [OfZeros.of(standardise(term), kind.named("")) for term in frame.groups]
    return found


def build_model(asked: Specification, table: Table, rows: Indices | None = None) -> Model:
    given = {kind: getattr(asked, kind.option) for kind in SIDES}
    formulas = {kind: text for kind, text in given.items() if text is not None}
    if {Inflation, Hurdle} <= formulas.keys():
        raise InputError("Give zi or hurdle, but not both: a hurdle already explains every zero.")
    frame, frames, matched = _complete_rows(asked, formulas, table, rows)
    family, reason, response = _family_and_response(asked, Source(frame, table, asked.success))
    if not frame.fixed.column_names:
        raise InputError("The formula has no intercept and no terms. Remove the 0 or the - 1.")
    design = Design(frame.fixed)
    _check_size(frame, family, response, design)
    check_strata(frame, response, design)
    relatives = find_relatives(frame, table, {**(asked.pedigree or {}), **(asked.covariance or {})})
    frame = replace(frame, notes=(*frame.notes, *dict.fromkeys(notes_on(frame.groups, relatives))))
    check_groups(frame.groups, design, family, response, relatives)
    structures = series_covariances(frame, table, family)
    structures += [in_space(frame.space, family, response)] if frame.space else []
    structures += [Heterogeneity.of(design.rows)] if asked.variance is not None else []
    if matched is not None:
        evolution = read_evolution(asked.evolution)
        structures.append(on_tree(matched, evolution, frame, family, response))
    _check_residuals(structures, formulas)
    if family.predictors > 1 and (structures or relatives):
        raise InputError(
            f"The {family.name} family takes group terms and smooths, but no series, space, tree "
            "or relatives. For those, model one category against the rest as binomial."
        )
    if term := next((each.dispersion_term for each in structures if each.dispersion_term), None):
        text = f"{formulas[Scatter]} + {term}" if Scatter in formulas else f"~ {term}"
        formulas[Scatter] = text
        frames[Scatter] = Scatter.read(text, asked.formula, table, frame.rows)

    def block_of(term: GroupTerm, as_printed: bool = False) -> Block:
        block, own = standardise(term, as_printed), relatives.get(term.grouping.name)
        return Related.of(block, own) if own else block

    blocks, stated = list(map(block_of, frame.groups)), _mean_priors(asked, formulas)
    frame, kept = without_repeats(frame, blocks)
    others = *map(Wiggle, frame.smooths), *_zero_groups(frames, response), *structures
    priors = choose_priors(stated, PriorNames(frame, family, (*kept, *others)))
    kept = tuple(
        block if priors.stated.keys().isdisjoint(block.sd_names) else block_of(block.term, True)
        for block in kept
    )
    model = Model(
        asked=asked,
        table=table,
        frame=frame,
        family=family,
        family_reason=reason,
        response=response,
        design=design,
        priors=priors,
        covariances=(*kept, *others),
    )
    sides = (_side(kind, formulas[kind], frames[kind], model) for kind in frames)
    if frames:
        model = replace(model, sides=tuple(sides))
    _check_names(model)
    _check_priors(model)
    return model
