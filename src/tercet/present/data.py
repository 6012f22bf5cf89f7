"""A record as plain dicts and lists that are strict JSON."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from tercet.answers.record import ComparisonRecord, Result


def to_dict(record: object) -> dict[str, Any]:
    """Tables become dicts by row name, then column. NaN and infinity become None."""
    content = _fields(record)
    if isinstance(record, Result):
        content = _fields(content.pop("model")) | content
    elif isinstance(record, ComparisonRecord):
        content["tests"] = record.tests.to_dict("records")  # Pairs have no names.
    return _plain(content)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _plain(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            return _plain(value.to_dict("index"))
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case np.generic():
            return _plain(value.item())
        case float():
            return value if math.isfinite(value) else None
    return _plain(_fields(value)) if is_dataclass(value) else value
