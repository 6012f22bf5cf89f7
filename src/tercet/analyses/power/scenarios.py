"""The designs and true parameters under which a planned study is simulated."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tercet.analyses.batches.batch import batch_route
from tercet.analyses.batches.study import Study
from tercet.arrays import Array, Indices
from tercet.design.design import cells_of
from tercet.design.terms import Factor, constant_within
from tercet.errors import InputError
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.likelihood.simulation import (
    curve_parts,
    fitted_bends,
    printed_values,
    with_values,
)
from tercet.regression.model.model import Model
from tercet.regression.post.simulate import true_estimate

MOST_ROWS = 2_000_000


def _grouped_by(model: Model) -> list[Factor]:
    return [term.grouping for term in model.frame.groups] + [t.grouping for t in model.frame.series]


def groupings(model: Model) -> list[str]:
    """The columns that name groups."""
    names = (part for grouping in _grouped_by(model) for part in grouping.name.split(":"))
    fixed = {factor.name for term in model.terms for factor in term.factors}
    return [name for name in dict.fromkeys(names) if name in {*model.frame.columns} - fixed]


def _evenly(keys: list, count: int) -> Indices:
    """`count` items, spread evenly along the order of the keys (the last key first)."""
    order = np.lexsort(keys)
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]


def _cells(model: Model, rows: Indices) -> Indices:
    return cells_of((f for term in model.terms for f in term.factors), model.n)[0][rows]


def _with_groups(
    model: Model, study: Study, rows: Indices, name: str, count: int
) -> tuple[Study, Indices]:
    """Whole groups are copied under new labels, with the treatments in the same proportions."""
    holding = [each for each in _grouped_by(model) if name in each.name.split(":")]
    grouping = min(holding, key=lambda each: len(each.levels))
    parts = [study.columns[part] for part in grouping.name.split(":") if part in study.columns]
    unit = pd.MultiIndex.from_arrays(parts).factorize()[0]
    sizes = np.bincount(unit)
    if count * sizes.mean() > MOST_ROWS:
        raise InputError(f"That design would have over {MOST_ROWS:,} rows. Plan fewer groups.")
    members = np.split(np.argsort(unit, kind="stable"), np.cumsum(sizes)[:-1])
    traits = [*model.frame.fixed.matrix[::-1, rows], _cells(model, rows)]
    chosen = _evenly([sizes, *((np.bincount(unit, x) / sizes).round(9) for x in traits)], count)
    taken = np.concatenate([members[j] for j in chosen])
    copies, study = np.repeat(np.arange(count), sizes[chosen]), study.at_rows(taken)
    labels = {name: copies}
    for inner in _grouped_by(model):  # Those nested in it are new too.
        if inner.name in set(groupings(model)) - {name} and constant_within(grouping.codes, inner):
            own = pd.factorize(study.columns[inner.name])[0]
            labels[inner.name] = copies * (own.max() + 1) + own
    return study.with_columns({key: pd.Categorical(x) for key, x in labels.items()}), rows[taken]


def planned(model: Model, n: int | None, groups: Mapping[str, int]) -> tuple[Study, Indices]:
    """The new study, and for each of its rows the fitted row that it copies."""
    if model.frame.series and n:
        raise InputError(
            f"{model.frame.series[0].name} has one row for each time, so vary the number of groups "
            "and not n."
        )
    if model.asked.tree is not None and (n or groups):
        raise InputError("A tree fixes the species, so only the effect can be varied.")
    if model.frame.space and (n or groups):
        raise InputError("The places are fixed by the table, so only the effect can be varied.")
    if model.has_relatives and (n or groups):
        raise InputError("The relatives are fixed by their file, so only the effect can be varied.")
    rows: Indices
    study, rows = Study.of(model).at_rows(model.frame.rows), np.arange(model.n)
    for name, count in groups.items():
        study, rows = _with_groups(model, study, rows, name, count)
    if n is not None and n != len(rows):
        units = [pd.factorize(study.columns[name])[0] for name in groupings(model)]
        # Groups come before covariates, so that each group keeps its share of the rows.
        taken = _evenly([*model.frame.fixed.matrix[::-1, rows], *units, _cells(model, rows)], n)
        study, rows = study.at_rows(taken), rows[taken]
    return study, rows


@dataclass(frozen=True)
class Scenario:
    """A design, the term tested, and the parameters with and without it."""

    labels: dict[str, Any]
    study: Study
    batched: bool  # Whether many responses can be fitted at once.
    gaussian: bool
    truths: tuple[Estimate, Estimate]
    curves: tuple[Array, Array]  # What the bends of any smooths add to the rows.


def stated_truth(fitted: FittedModel, stated: dict[str, float]) -> Estimate:
    try:
        at = true_estimate(fitted, stated or None)
    except InputError as refusal:  # The option has another name here.
        raise InputError(re.sub(r"truth=\{.*", "effect={...}.", str(refusal))) from None
    # A new slope for year, with the old intercept at year 0, would move every row's mean far away.
    model, predictors = fitted.model, fitted.model.design.predictors
    found = printed_values(model, fitted.maximum)
    shift = sum(
        (stated[name] - found[name]) * column.mean()
        for name, column in zip(predictors.column_names, predictors.matrix, strict=True)
        if name in stated and not column.min() <= 0 <= column.max()
    )
    levels = {name: found[name] + shift for name in found if name.startswith("threshold[")}
    levels |= {"Intercept": found["Intercept"] - shift} if "Intercept" in found else {}
    return with_values(model, at, levels) if shift and not levels.keys() & stated.keys() else at


def _carried_over(old: Model, at: Estimate, new: Model, rows: Array) -> Estimate:
    """The same means for the copied rows, and the same variances as printed."""
    means = (at.coefficients @ old.design.basis)[rows]
    extra, dispersion = at.extra.copy(), at.dispersion
    if old.layout.size != new.layout.size:
        raise InputError("That design is too small to hold every level of the model's factors.")
    for before, after in zip(old.sides, new.sides, strict=True):
        linear = (at.extra[old.layout.place(before)] @ before.basis)[rows]
        extra[new.layout.place(after)] = after.basis @ linear / new.n
        if after.scales_dispersion:
            dispersion *= math.exp(linear.mean())
    moved = replace(
        at, coefficients=new.design.basis @ means / new.n, extra=extra, dispersion=dispersion
    )
    scales = printed_values(old, at)
    kept = [name for each in new.covariances if not each.is_term for name in each.names]
    kept += scales.keys() & {"sigma"}
    return with_values(new, moved, {name: float(np.nan_to_num(scales[name])) for name in kept})


def scenarios_of(
    fits: Fits, size: dict[Any, Any], points: list[tuple[dict, Estimate]], terms: list[str]
) -> Iterable[Scenario]:
    model = fits.model
    if model.family.predictors > 1:
        raise InputError("There is no power for a multinomial fit. Plan one pair of categories.")
    groups = {name: count for name, count in size.items() if name is not None}
    study, rows = planned(model, size[None], groups)
    try:
        new = study.model()
        if new.design.rank < model.design.rank:
            raise InputError("Some levels or values of the predictors would have no rows.")
        _ = Fits(new).problem
    except InputError as refusal:
        raise InputError(
            f"The planned design of {len(rows):,} rows cannot be fitted. Try a larger one. "
            f"{refusal}"
        ) from None
    for (stated, at), term in product(points, (t for t in new.terms if t.name in terms)):
        truth = _carried_over(model, at, new, rows)
        smaller = new.design.subspace(new.design.type_two(term)[1])
        null = replace(truth, coefficients=smaller @ smaller.T @ truth.coefficients)
        labels = {"term": term.name, "n": new.n} | groups | {f"true {k}": stated[k] for k in stated}
        curves = [np.zeros(new.n), np.zeros(new.n)]
        for wiggle in model.wiggles:
            own = curve_parts(fits, fitted_bends(fits, at), wiggle)[rows]
            curves[0] += own
            curves[1] += own * (wiggle.smooth.name != term.name)
        known = bool(batch_route(new)), new.gaussian
        yield Scenario(labels, study, *known, (truth, null), (curves[0], curves[1]))
