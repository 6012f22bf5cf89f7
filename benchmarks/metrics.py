"""Turn a raw row into a number."""

import math
from statistics import median
from typing import NamedTuple

UNITS = {
    "seconds": "s",
    "process_seconds": "s",
    "peak_mb": "MB",
    "ess_rate": "/s",
    "first_rate": "/s",
    "bare_rate": "/s",
}


class Value(NamedTuple):
    """`bound` is 1 if the true value is above `number`, -1 if below, and 0 if it was measured."""

    number: float
    bound: int = 0


def value(row, metric):
    """Return the row's Value, or None if it has none."""
    if row["status"] == "ok":
        return Value(measured(row, metric))
    return bounded(row, metric) if row["status"] == "capped" else None


def measured(row, metric):
    first, *repeats = (event for event in row["events"] if event["event"] == "call")
    warm = repeats or [first]
    match metric:
        case "seconds":
            return median(call["seconds"] for call in warm)
        case "process_seconds":  # To the end of the first fit: no diagnostics, printing or exit.
            return first["at"]
        case "peak_mb":
            return row["peak_mb"]
        case "ess_rate":
            return median(call["ess"] / call["seconds"] for call in warm)
        case "first_rate":
            return first["ess"] / first["seconds"]
        case "bare_rate":
            return median(call["ess"] / call["sampling_seconds"] for call in warm)
    raise KeyError(metric)


def bounded(row, metric):
    """What is known of a first call that the cap stopped."""
    if metric == "peak_mb":
        return Value(row["peak_mb"], 1)
    if metric == "process_seconds":
        return Value(row["elapsed"], 1)
    events = {event["event"]: event for event in row["events"]}
    start = events.get("sampling" if metric == "bare_rate" else "start")
    if start is None:
        return None
    seconds = row["elapsed"] - start["at"]
    if metric == "seconds":
        return Value(seconds, 1)
    # The bulk ESS of N draws is at most N log10(N) (Vehtari et al. 2021).
    draws = events["start"].get("draws")
    return Value(draws * math.log10(draws) / seconds, -1) if draws else None
