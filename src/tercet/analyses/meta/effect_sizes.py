"""Effect sizes with their large-sample variances (Borenstein et al. 2009, ch. 4 to 6)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from tercet.arrays import Array, Indices, Mask
from tercet.design.named_columns import read_columns
from tercet.errors import InputError
from tercet.inputs.columns.cells import MISSING_AMONG_LABELS
from tercet.inputs.columns.numerals import is_numeral
from tercet.inputs.columns.table import Numbers, Table
from tercet.inputs.tables.reading import read_table
from tercet.messages import counted
from tercet.options.declared import takes
from tercet.options.meta import EffectSizeOptions
from tercet.results.working import warn

_IN_METAFOR = {"mean": "m{}i", "sd": "sd{}i", "n": "n{}i", "r": "ri"}
_EVENTS = {"events1": "ai", "events2": "ci"}
_OF_MEANS = ("mean1", "sd1", "n1", "mean2", "sd2", "n2")


@dataclass
class _Rows:
    """The complete ones."""

    table: Table
    rows: Indices
    columns: dict[str, str]  # By option.
    values: dict[str, Array]
    notes: list[str]

    def need(self, option: str, holds: Mask, rule: str, advice: str = "") -> None:
        if not holds.all():
            at = int(holds.argmin())
            raise InputError(
                f"{self.columns[option]} must be {rule}, but is {self.values[option][at]:g} in "
                f"{self.table.row_name(int(self.rows[at]))}. {advice or 'Correct or empty it.'}"
            )


def _means(given: _Rows) -> list[Array]:
    for k in "12":
        given.need(f"n{k}", given.values[f"n{k}"] >= 2, "at least 2")
        given.need(f"sd{k}", given.values[f"sd{k}"] >= 0, "zero or more")
    given.need("sd1", given.values["sd1"] + given.values["sd2"] > 0, "above zero in one group")
    return [given.values[name] for name in _OF_MEANS]


def _hedges_g(given: _Rows) -> tuple[Array, Array]:
    first, sd1, n1, second, sd2, n2 = _means(given)
    df = n1 + n2 - 2
    pooled = np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / df)
    unbiased = np.exp(gammaln(df / 2) - gammaln((df - 1) / 2)) / np.sqrt(df / 2)  # Hedges (1981).
    g = unbiased * (first - second) / pooled
    return g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))


def _log_response_ratio(given: _Rows) -> tuple[Array, Array]:
    first, sd1, n1, second, sd2, n2 = _means(given)
    for name in "mean1", "mean2":
        given.need(name, given.values[name] > 0, "above zero for a ratio", "Use hedges_g.")
    return np.log(first / second), (sd1 / first) ** 2 / n1 + (sd2 / second) ** 2 / n2


def _log_odds_ratio(given: _Rows) -> tuple[Array, Array]:
    cells = []
    for k in "12":
        events, size = given.values[f"events{k}"], given.values[f"n{k}"]
        given.need(f"n{k}", size >= 1, "at least 1")
        rule = f"a count from 0 to {given.columns[f'n{k}']}"
        given.need(f"events{k}", (events >= 0) & (events <= size) & (events % 1 == 0), rule)
        cells += [events, size - events]
    if (has_zero := np.any(np.equal(cells, 0), axis=0)).any():
        rows = counted(int(has_zero.sum()), "row")
        given.notes.append(f"In {rows} with a count of zero, a half was added to all four counts.")
    counts = np.array(cells) + has_zero / 2
    return np.array([1, -1, -1, 1]) @ np.log(counts), (1 / counts).sum(axis=0)


def _fisher_z(given: _Rows) -> tuple[Array, Array]:
    r, n = given.values["r"], given.values["n"]
    given.need("r", np.abs(r) < 1, "between -1 and 1")
    given.need("n", n > 3, "over 3")
    return np.arctanh(r), 1 / (n - 3)


_MEASURES: dict[str, tuple[Callable[[_Rows], tuple[Array, Array]], tuple[str, ...]]] = {
    "hedges_g": (_hedges_g, _OF_MEANS),
    "log_response_ratio": (_log_response_ratio, _OF_MEANS),
    "log_odds_ratio": (_log_odds_ratio, ("events1", "n1", "events2", "n2")),
    "fisher_z": (_fisher_z, ("r", "n")),
}


def _column_for(option: str, asked: EffectSizeOptions, table: Table) -> str:
    stem = option.rstrip("12")
    other = _EVENTS.get(option) or _IN_METAFOR[stem].format(option.removeprefix(stem))
    known = {name.casefold(): name for name in table.names}
    if found := getattr(asked, option) or known.get(option) or known.get(other):
        return found
    raise InputError(
        f"{asked.measure} needs {', '.join(_MEASURES[asked.measure][1])}, and {table.source} has "
        f'no column {option}. Say which it is, as in {option}="column" (--{option} COLUMN).'
    )


def _as_frame(table: Table) -> pd.DataFrame:
    """Columns of numbers stay numbers, and all others are as they were written."""
    words, columns = table.words(), dict[str, Any]()
    for name in table.names:
        columns[name] = cells = table.cells(name)
        said = set(words.get(name, ())) - MISSING_AMONG_LABELS - {""}
        is_code = any(x[:1] == "0" and x[1:2].isdigit() for x in cells)
        is_label = is_code or not all(map(is_numeral, said))
        if not is_label and isinstance(column := table.column(name), Numbers):
            is_whole = (column.values % 1 == 0).all() and np.abs(column.values).max() < 1e15
            columns[name] = column.values.astype(int) if is_whole else column.values
    return pd.DataFrame(columns)


@takes(EffectSizeOptions)
def effect_sizes(asked: EffectSizeOptions) -> pd.DataFrame:
    """The table with each row's effect size, `yi`, and its sampling variance, `vi`."""
    (measure, needed), table = _MEASURES[asked.measure], read_table(asked.data)
    every = {name for _, names in _MEASURES.values() for name in names}
    if idle := [name for name in sorted(every - set(needed)) if getattr(asked, name)]:
        raise InputError(f"{asked.measure} takes {', '.join(needed)}, and not {idle[0]}.")
    if taken := [name for name in ("yi", "vi") if name in table.names]:
        raise InputError(f"{table.source} has a column {taken[0]} already. Rename or remove it.")
    columns = {option: _column_for(option, asked, table) for option in needed}
    read = read_columns(table, numbers=list(columns.values()))
    notes = [note.replace("dropped", "left without an effect size") for note in read.notes]
    given = _Rows(table, read.rows, columns, dict(zip(needed, read.numbers, strict=True)), notes)
    found = np.full((2, table.n_rows), np.nan)
    found[:, read.rows] = measure(given)
    frame = asked.data if isinstance(asked.data, pd.DataFrame) else _as_frame(table)
    frame = frame.assign(yi=found[0], vi=found[1])
    frame.attrs["notes"] = notes
    warn(notes)
    return frame
