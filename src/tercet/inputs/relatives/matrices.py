"""A square table of covariances between individuals, labelled on both sides."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.inputs.columns.cells import cell_text, tidy
from tercet.inputs.columns.columns import Labels
from tercet.inputs.relatives.names import places_of
from tercet.inputs.tables.reading import read_table
from tercet.messages import listing, quote

_ASYMMETRY = 1e-6  # Of the largest entry.


@dataclass(frozen=True, eq=False)
class Matrix:
    names: tuple[str, ...]
    values: Array
    source: str


def _of_frame(frame: pd.DataFrame) -> tuple[list[str], list[str], Array]:
    """Its rows are named by its index, or else by a first column more than a square has."""
    if frame.shape[1] == len(frame) + 1:
        frame = frame.set_index(frame.columns[0])
    rows, columns = ([tidy(cell_text(x)) for x in axis] for axis in (frame.index, frame.columns))
    if isinstance(frame.index, pd.RangeIndex) and set(rows) != set(columns):
        rows = columns[: len(rows)] + rows[len(columns) :]
    try:
        return rows, columns, frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError("The matrix holds text among its values. Give only numbers.") from None


def _of_table(given: Any) -> tuple[list[str], list[str], Array, str]:
    table = read_table(given)
    rows = columns = list(table.names)
    texts = [name for name in columns if isinstance(table.column(name), Labels)]
    if len(texts) == 1 or len(columns) != table.n_rows:
        label = texts[0] if len(texts) == 1 else columns[0]
        rows, columns = table.cells(label), [name for name in columns if name != label]
    if len(columns) != len(rows):
        return rows, columns, np.empty(0), table.source
    values = np.empty((len(rows), len(rows)))
    for name, target in zip(columns, values.T, strict=True):
        if isinstance(column := table.column(name), Labels):
            raise InputError(f"Column {quote(name)} of {table.source} should hold only numbers.")
        target[:] = column.values
    return rows, columns, values, table.source


def read_matrix(given: Any) -> Matrix:
    if isinstance(given, Matrix):
        return given
    if isinstance(given, np.ndarray | list):
        raise InputError(
            "The matrix needs labels, since it is matched by name and never by order. Give "
            "pandas.DataFrame(matrix, index=names, columns=names)."
        )
    is_frame = isinstance(given, pd.DataFrame)
    rows, columns, values, source = (*_of_frame(given), "") if is_frame else _of_table(given)
    source = source if source not in ("", "the table") else "the matrix"
    if len(rows) != len(columns):
        raise InputError(
            f"There are {len(rows):,} rows and {len(columns):,} columns of values in {source}. It "
            "must be square, with the same labels across the top and down the first column."
        )
    if twice := [
        x for axis in (rows, columns) for x in pd.Index(axis)[pd.Index(axis).duplicated()]
    ]:
        raise InputError(f"The label {quote(twice[0])} is in {source} twice. Keep one.")
    # R writes X12 above the column of 12, and B.73 above that of B-73.
    in_r = (re.sub(r"^(?![^\W\d_])", "X", re.sub(r"[^\w.]", ".", name)) for name in rows)
    order = np.where((order := places_of(rows, columns)) >= 0, order, places_of(in_r, columns))
    if lost := [quote(name) for name, place in zip(rows, order, strict=True) if place < 0]:
        raise InputError(
            f"In {source}, the rows {listing(lost, limit=4)} have no column of that name. Label "
            "both sides alike."
        )
    values = values[:, order]
    values = np.where(np.isnan(values), values.T, values)  # One triangle is enough.
    is_odd = ~(np.abs(values - values.T) <= _ASYMMETRY * np.nanmax(np.abs(values), initial=0))
    if is_odd.any():
        i, j = np.argwhere(is_odd)[0]
        problem = "are two different values" if np.isfinite(values[i, j]) else "is no finite value"
        raise InputError(
            f"There {problem} for {quote(rows[i])} and {quote(rows[j])} in {source}. Give a whole "
            "symmetric matrix, or one triangle with the other cells empty."
        )
    return Matrix(tuple(rows), (values + values.T) / 2, source)
