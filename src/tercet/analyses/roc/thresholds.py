"""A marker cut at a threshold, which makes it a diagnostic test."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.analyses.counts.binomial import Binomial
from tercet.analyses.diagnostic.diagnostic import Diagnostic, diagnostic
from tercet.analyses.roc.markers import Marker
from tercet.errors import InputError
from tercet.inputs.columns.cells import number_name
from tercet.messages import counted, listing, quote
from tercet.numerics.rounding import EPSILON

YOUDEN = "youden"


@dataclass(frozen=True, slots=True, kw_only=True)
class Cut:
    marker: str
    threshold: float | str
    rule: str  # Such as "≥ 140".
    from_the_data: bool
    tp: int
    fn: int
    fp: int
    tn: int
    sensitivity: tuple[float, ...]  # With Clopper and Pearson's interval.
    specificity: tuple[float, ...]

    @property
    def cautions(self) -> list[str]:
        chosen = (
            "A threshold that is chosen as the best in these data (Youden) flatters its "
            "sensitivity and specificity. Confirm them in new subjects."
        )
        idle = (
            f"{'Every' if self.tp else 'No'} subject has {self.marker} {self.rule}. Check the "
            "threshold's units, and the direction."
        )
        is_idle = not (self.tp + self.fp and self.fn + self.tn)
        return [chosen] * self.from_the_data + [idle] * is_idle

    def as_test(self, *notes: str, **options: Any) -> Diagnostic:
        found = diagnostic(tp=self.tp, fn=self.fn, fp=self.fp, tn=self.tn, **options)
        rule = f"A test is positive if {self.marker} {self.rule}."
        return found.noting(rule, *self.cautions, *notes)


def _stated(marker: Marker, given: object) -> float:
    if marker.grades and str(given) in marker.grades:
        return marker.grades.index(str(given))
    if not marker.grades and not isinstance(given, bool):
        with suppress(TypeError, ValueError):
            if math.isfinite(value := float(given)):  # type: ignore[arg-type]
                return value
    wanted = f"one of {listing(map(quote, marker.grades))}," if marker.grades else "a number"
    raise InputError(
        f'The threshold of {marker.name} must be {wanted} or "{YOUDEN}", not {quote(str(given))}.'
    )


def _check_within_limits(marker: Marker, value: float) -> None:
    for side, limit in marker.limits.items():
        if side * value > (side * marker.values).max():
            raise InputError(
                f"The threshold of {marker.name}, {number_name(value)}, is beyond its detection "
                f"limit of {number_name(limit)}, so some subjects could lie on either side of it. "
                "Give one within the limit."
            )


def _rule(marker: Marker, value: float) -> str:
    limit = marker.limits.get(marker.sign)
    if limit is not None and marker.sign * value > marker.sign * limit:
        return f"{'>' if marker.sign > 0 else '<'} {number_name(limit)}"
    written = marker.grades[int(value)] if marker.grades else number_name(value)
    return f"{'≥' if marker.sign > 0 else '≤'} {written}"


def _is_youden(given: object) -> bool:
    return isinstance(given, str) and given.lower() == YOUDEN


def _rate(right: int, wrong: int, level: float) -> tuple[float, ...]:
    return right / (right + wrong), *Binomial(right, wrong).confidence("two-sided", level).tolist()


def cut_at(marker: Marker, given: object, level: float) -> Cut:
    (ill, well), (cases, controls) = marker.positives, marker.positives[:, -1]
    if _is_youden(given):  # In whole numbers, so that of equal bests the strictest is taken.
        step = 1 + int(np.argmax((ill * controls - well * cases)[1:]))
        value = float(marker.thresholds[step - 1])
    else:
        _check_within_limits(marker, value := _stated(marker, given))
        reached = marker.sign * (marker.thresholds - value) >= -4 * EPSILON * abs(value)
        step = int(np.count_nonzero(reached))
    tp, fn, fp, tn = map(int, (ill[step], cases - ill[step], well[step], controls - well[step]))
    return Cut(
        marker=marker.name,
        threshold=marker.grades[int(value)] if marker.grades else value,
        rule=_rule(marker, value),
        from_the_data=_is_youden(given),
        tp=tp,
        fn=fn,
        fp=fp,
        tn=tn,
        sensitivity=_rate(tp, fn, level),
        specificity=_rate(tn, fp, level),
    )


def read_cuts(markers: Sequence[Marker], given: Any, level: float) -> list[Cut]:
    if given is None:
        return []
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if len(values) == 1 and _is_youden(values[0]):
        values *= len(markers)
    if len(values) != len(markers):
        raise InputError(
            f"threshold has {counted(len(values), 'value')} for {counted(len(markers), 'marker')}. "
            f'Give one for each marker, with a point for any decimals, or "{YOUDEN}".'
        )
    return [cut_at(marker, value, level) for marker, value in zip(markers, values, strict=True)]
