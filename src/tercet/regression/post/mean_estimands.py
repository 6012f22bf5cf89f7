"""From cells of the reference grid to the means that tables and figures both show."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.post.bent import Bent
from tercet.regression.post.estimands import (
    Estimands,
    MeanConfidence,
    Printing,
    Weighted,
    is_response,
    printing_means,
)
from tercet.regression.post.reference_grid import Cell, ReferenceGrid
from tercet.regression.post.with_zeros import WithZeros
from tercet.results.working import quietly

WITH_ZEROS = ", with the extra zeros"


class _BentWithZeros(Bent, WithZeros):
    pass


def whole_means(
    fitted: FittedModel,
    grid: ReferenceGrid,
    families: Sequence[Mapping[str, Weighted]],
    printing: Printing,
) -> Estimands:
    model = fitted.model
    if not model.bends_mean:
        raise InputError(
            "include_zeros is for a model with zero inflation or a hurdle. Leave it out."
        )
    printing = replace(printing, words=printing.words + WITH_ZEROS * model.inflated)
    return (_BentWithZeros if model.wiggles else WithZeros)(fitted, grid, families, printing)


def linear_estimands(
    fitted: FittedModel,
    rows: Sequence[Mapping[str, Array]],
    printing: Printing,
    offsets: Mapping[str, float] | None = None,
) -> Estimands:
    width = len(fitted.model.to_basis)
    is_bent = any(row[width:].any() for family in rows for row in family.values())
    return (Bent if is_bent else Estimands)(fitted, rows, printing, offsets)


def mean_estimands(
    fitted: FittedModel,
    grid: ReferenceGrid,
    families: Sequence[Mapping[str, Cell]],
    scale: str,
    include_zeros: bool,
) -> Estimands:
    model = fitted.model
    if include_zeros or (model.family.bends_mean and not model.inflated and is_response(scale)):
        sums = [{name: [(1.0, cell)] for name, cell in family.items()} for family in families]
        return whole_means(fitted, grid, sums, printing_means(model, "response"))
    rows = [{name: grid.row(cell) for name, cell in family.items()} for family in families]
    offsets = {name: grid.offset(cell) for family in families for name, cell in family.items()}
    return linear_estimands(fitted, rows, printing_means(model, scale), offsets)


def means_at(fitted: FittedModel, grid: ReferenceGrid, cells: Sequence[Cell], scale: str) -> Array:
    """As `means` gives them, with any extra zeros: estimate, lower and upper, by cell."""
    named = {str(j): cell for j, cell in enumerate(cells) if grid.is_possible(cell)}
    estimands = mean_estimands(fitted, grid, [named], scale, fitted.model.inflated)
    found = np.full((3, len(cells)), np.nan)
    with quietly():
        for name, row in MeanConfidence(estimands).coefficients().items():
            found[:, int(name)] = row.estimate, row.lower, row.upper
    return found
