"""The data against each predictor, with the fitted mean."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.design.arguments import names_in
from tercet.design.frame import NewRows
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.inputs.columns.columns import Labels
from tercet.options.quantities import chosen_from
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.model.model import Model
from tercet.regression.post.mean_estimands import mean_estimands, means_at
from tercet.regression.post.predict import confidence, credible
from tercet.regression.post.reference_grid import Cell, ReferenceGrid
from tercet.regression.response.links import IDENTITY
from tercet.render import pictures
from tercet.render.numbers import level_percent
from tercet.render.pictures import INTERVALS, Boxes, Estimated, Scatter

MOST_LINES = 5
MOST_CELLS = 16
STEPS = 40
Column: TypeAlias = Array | pd.Categorical


def _columns(model: Model) -> tuple[dict[str, Column], list[str]]:
    """Each column read, on the rows used, and the names of those in the fixed terms."""
    columns: dict[str, Column] = {}
    predictors, table, rows = [], model.table, model.frame.rows
    for frame in [model.frame, *(side.frame for side in model.sides)]:
        for (name, as_labels), numeric in frame.recipe.is_numeric.items():
            column = table.column(name) if numeric and not as_labels else table.labels(name)
            if isinstance(column, Labels):
                labels = pd.Categorical.from_codes(column.codes[rows], pd.Index(column.levels))
                columns[name] = labels.remove_unused_categories()
            else:
                columns.setdefault(name, column.values[rows])
        nodes = (node for product in frame.recipe.formula.fixed.products for node in product)
        predictors += [name.name for node in nodes for name, _ in names_in(node)]
    return columns, [name for name in dict.fromkeys(predictors) if name in columns]


def _predicted(
    fitted: FittedModel, grid: ReferenceGrid, cells: Sequence[Cell]
) -> tuple[Array, str]:
    """By `predict`, where a mean is not a function of one linear predictor, or has no estimate."""
    model, sides = fitted.model, []
    for side in model.sides:
        own = ReferenceGrid(model, side)
        rows = np.array([own.row(grid.cell_in(own, cell)) for cell in cells])
        sides.append((rows @ side.design.to_basis @ side.columns).T)
    matrix, offset = (
        np.transpose(list(map(grid.row, cells))),
        np.array(list(map(grid.offset, cells))),
    )
    new = NewRows(matrix, offset, np.ones(len(cells), bool), (), tuple(sides))
    if _is_doubtful(fitted):
        values, mode = credible(fitted, new)[1:4], "bayes"
    else:
        values, mode = confidence(fitted, new), "frequentist"
    values[:, ~model.can_estimate(matrix)] = np.nan
    return values, mode


def _is_doubtful(fitted: FittedModel) -> bool:
    """Only the posterior gives a finite curve under separation, or a band with extra zeros."""
    doubtful = fitted.model.bends_mean or fitted.fits.separation or not fitted.maximum.converged
    return bool(doubtful) and not fitted.model.family.quasi


def _along(
    fitted: FittedModel, grid: ReferenceGrid, cells: Sequence[Cell], scale: str
) -> tuple[Array, str]:
    if _is_doubtful(fitted) or fitted.model.response.categories:
        return _predicted(fitted, grid, cells)
    named = {str(j): cell for j, cell in enumerate(cells)}
    return mean_estimands(fitted, grid, [named], scale, False).band(), "frequentist"


def band_of(
    fitted: FittedModel,
    grid: ReferenceGrid,
    cell: Cell,
    name: str,
    along: Array,
    seen: Array,
    scale: str = "response",
) -> tuple[Array, Array, str]:
    """The values of a covariate, the means and their ends there, and which answer gave them."""
    try:
        return along, *_along(fitted, grid, [cell.at(name, x) for x in along.tolist()], scale)
    except InputError:  # The formula has no value somewhere between the data's own.
        along = np.quantile(seen, np.linspace(0, 1, len(along)), method="nearest")
        return along, *_along(fitted, grid, [cell.at(name, x) for x in along.tolist()], scale)


def _scale(model: Model) -> str:
    """That of the response as it is written, which is how these plots show it."""
    return "link" if model.family.link is IDENTITY else "response"


def _label(model: Model, mode: str) -> str:
    return f"fit, {level_percent(model.asked.level)} {INTERVALS[mode]}"


def _cell(grid: ReferenceGrid, names: Iterable[str], row: int) -> Cell:
    """With these columns as they are in one row."""
    cell = Cell({}, {})
    for name in names:
        for factor in grid.factors.values():
            if grid.columns_behind(factor.name) == {name}:
                cell = cell.with_level(factor.name, int(factor.codes[row]))
        if name in grid.numeric:
            cell = cell.at(name, float(grid.numeric[name][row]))
    return cell


def _response(model: Model) -> tuple[str, Array]:
    response = model.response
    if response.categories:
        return f"{response.name} (score)", response.scores[response.y.astype(int)]
    name = f"Share: {response.success}" if response.success else response.name
    return name, model.family.observed(response.y, response.size)


def _as_groups(column: Column) -> pd.Categorical | None:
    if isinstance(column, pd.Categorical):
        return column
    low, high = column.min(), column.max()
    if ((column != low) & (column != high)).any():
        return None
    values, codes = np.unique(column, return_inverse=True)
    return pd.Categorical.from_codes(codes, pd.Index(map(number_name, values)))


def _boxes(
    fitted: FittedModel, columns: Mapping[str, Column], groups: Mapping[str, pd.Categorical]
) -> Boxes:
    model, cells = fitted.model, np.zeros(fitted.model.n, int)
    for labels in groups.values():
        cells = cells * len(labels.categories) + labels.codes
    _, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
    levels = [", ".join(labels[i] for labels in groups.values()) or "all rows" for i in firsts]
    firsts = firsts[: pictures.MOST_ROWS]
    grid = ReferenceGrid(model)
    places = [_cell(grid, groups, row) for row in firsts]
    if model.response.categories or (fitted.fits.separation or not fitted.maximum.converged):
        values, mode = _predicted(fitted, grid, places)
    else:
        values, mode = means_at(fitted, grid, places, _scale(model)), "frequentist"
    found = Estimated(np.arange(len(firsts), dtype=float), values, mode, _label(model, mode))
    label, y = _response(model)
    grouping = Factor(", ".join(groups), codes, tuple(levels))
    return replace(pictures.boxes(grouping, label, y, model.response.size), fit=found)


def _scatter(
    fitted: FittedModel,
    columns: Mapping[str, Column],
    name: str,
    split: str,
    labels: pd.Categorical | None,
) -> Scatter:
    x, (label, y) = np.asarray(columns[name]), _response(fitted.model)
    logged = bool(x.min() > 0) and bool(
        re.search(rf"log\d*\(`?{re.escape(name)}`?\)", fitted.model.asked.formula)
    )
    codes = np.zeros(fitted.model.n, int) if labels is None else labels.codes.astype(int)
    fits, grid = {}, ReferenceGrid(fitted.model)
    for code, level in enumerate([""] if labels is None else labels.categories):
        own = np.flatnonzero(codes == code)
        along = (np.geomspace if logged else np.linspace)(x[own].min(), x[own].max(), STEPS)
        cell = _cell(grid, filter(None, [split]), own[0])
        along, values, mode = band_of(fitted, grid, cell, name, along, x[own], _scale(fitted.model))
        fits[level] = Estimated(along, values, mode, _label(fitted.model, mode))
    points = pictures.plain_scatter(name, label, x, y)
    shown = pictures.shown_points(x, y)[0]
    return replace(points, codes=codes[shown], fits=fits, split=split, logged=logged)


def data_pictures(fitted: FittedModel, names: Sequence[str], most: int) -> list[Boxes | Scatter]:
    if fitted.model.is_timed or fitted.model.family.predictors > 1:  # Their figure shows them.
        return []
    columns, predictors = _columns(fitted.model)
    chosen = [chosen_from("predictor", name, predictors) for name in names] or predictors[:most]
    groups = {k: v for k in predictors if (v := _as_groups(columns[k])) is not None}
    few = [name for name, labels in groups.items() if len(labels.categories) <= MOST_LINES]
    # The first factor gets a line for each level, unless another interacts with the covariate.
    products = [
        {name.name for node in product for name, _ in names_in(node)}
        for product in fitted.model.frame.recipe.formula.fixed.products
    ]
    found: dict[frozenset[str], Boxes | Scatter] = {}
    for name in chosen:
        partners = [k for k in few if k != name and any({k, name} <= each for each in products)]
        if name not in groups:
            candidates = partners or (few if len(predictors) == 2 else [])
            split = next(iter(candidates), "")
            found[frozenset([name])] = _scatter(fitted, columns, name, split, groups.get(split))
            continue
        size = len(groups[name].categories)
        pair = [name, *(k for k in partners[:1] if size * len(groups[k].categories) <= MOST_CELLS)]
        if frozenset(pair) not in found:
            found[frozenset(pair)] = _boxes(fitted, columns, {k: groups[k] for k in pair})
    return list(found.values()) or [_boxes(fitted, columns, {})]
