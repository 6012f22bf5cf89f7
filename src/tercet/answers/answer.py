"""What the three answers share: tables made on first use, with their warnings."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from tercet.errors import TercetWarning

Value = TypeVar("Value")
# Entered around each computation: it shows progress, and keeps other threads out.
Working = Callable[[], AbstractContextManager[None]]


class Owner(Protocol):
    _working: Working


def lazy(compute: Callable[[Any], Value]) -> Value:
    """A property that is computed on first use, once, inside its owner's `_working`."""
    slot = f"_known_{compute.__name__}"

    @wraps(compute)
    def get(owner: Owner) -> Value:
        if slot not in vars(owner):
            with owner._working():
                if slot not in vars(owner):
                    vars(owner)[slot] = compute(owner)
        return vars(owner)[slot]

    return property(get)  # type: ignore[return-value]


def warn(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        warnings.warn(note, TercetWarning, stacklevel=4)


def make_table(rows: Mapping[str, Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A table from rows by name. Missing rows' ends are NaN; only `test` holds text."""
    text = int(columns[0] == "test")
    numbers = np.full((len(rows), len(columns) - text), np.nan)
    for target, row in zip(numbers, rows.values(), strict=True):
        target[: len(row[text:])] = row[text:]
    table = pd.DataFrame(numbers, index=list(rows), columns=list(columns[text:]))
    if text:
        table.insert(0, "test", [row[0] if len(row) else "none" for row in rows.values()])
    return table
