"""From a response back to its dose: effective doses, potency, and samples read off a standard."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from tercet.analyses.curves.estimands import Estimand, baseline, comparison, dose_reaching
from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.noise import deep
from tercet.analyses.curves.predicting import DRAWS_USED, Band, with_new_groups
from tercet.analyses.curves.remarks import doses_tried, is_determined
from tercet.arrays import Array, Indices, Mask
from tercet.errors import InputError
from tercet.inference.references import central_chances
from tercet.inputs.columns.numerals import as_levels
from tercet.messages import Code, listing, quote
from tercet.numerics.streams import stream

_CREDIBLE = ["median", "credible_lower", "credible_upper"]
_PROFILED = ["estimate", "lower", "upper", "se", "support_lower", "support_upper", *_CREDIBLE]
_PROPORTIONS = 2  # Beside responses under this, "50%" is 0.5.
_GRID, _HALVINGS, _MOST_ROUNDS = 600, 44, 8


def _values(option: str, given: Any, percent: float) -> Array:
    """`percent` is what 1% stands for."""
    found = []
    for each in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        text = str(each).strip()
        try:
            found.append(float(text.removesuffix("%")) * (percent if text.endswith("%") else 1))
        except ValueError:
            raise InputError(f"{option} takes numbers, not {quote(text)}.") from None
    if not found or np.isinf(found).any():
        raise InputError(f"{option} takes one or more finite numbers.")
    return np.array(found)


def _profiled(fitted: FittedCurve, wanted: list[Estimand], labels: list[str]) -> pd.DataFrame:
    links, level = fitted.model.links(fitted.sampled.points), fitted.asked.level
    while True:
        revision, rows = fitted.revision, []
        for each in wanted:
            confidence = fitted.confidence(each)
            is_inside = np.isfinite(each.scale.linked(confidence[0]))
            se = fitted.standard_error(each) if is_inside else math.nan
            support = fitted.support(each)[1:]
            credible = np.quantile(each.shown(links), central_chances(level))
            rows.append([*confidence, se, *support, *credible])
        if revision == fitted.revision:  # No profile has found a higher peak.
            return pd.DataFrame(rows, labels, _PROFILED)


def effective_dose(fitted: FittedCurve, given: Any) -> pd.DataFrame:
    model, shares = fitted.model, _values("effective_dose", given, 0.01)
    if model.shape.position not in model.names:
        why = f"{model.shape.position} is fixed" if model.shape.position else "it has no plateaus"
        raise InputError(
            f"A share of this curve's change cannot be estimated, since {why}. Give the response "
            "itself, with absolute=True (--absolute)."
        )
    if odd := [share for share in shares if not 0 < share < 1]:
        raise InputError(
            f'An effective dose is for a share between 0 and 1, such as 0.9 or "90%", not '
            f"{odd[0]:g}. For the dose that gives this response, add absolute=True (--absolute)."
        )
    pairs = [(float(share), level) for level in range(len(model.levels)) for share in shares]
    wanted = [dose_reaching(model, *pair) for pair in pairs]
    table = _profiled(fitted, wanted, [each.name for each in wanted])
    least, most = np.transpose([doses_tried(model, level) for _, level in pairs])
    table["outside"] = ~table["estimate"].between(least, most)
    table["determined"] = [is_determined(fitted, level) for _, level in pairs]
    return table


def relative_potency(fitted: FittedCurve, control: Any) -> pd.DataFrame:
    model, position = fitted.model, fitted.model.shape.position
    if not (model.shape.takes_logs and position in model.separate):
        raise InputError(
            "Relative potency needs log-logistic or Michaelis–Menten curves, with by, whose ec50 "
            "or km is neither shared nor fixed."
        )
    against = baseline(model)
    if control is not None:
        if (name := next(iter(as_levels([str(control)], model.levels)))) not in model.levels:
            known = listing(map(quote, model.levels))
            raise InputError(f"{model.rows.by.name} has no level {quote(name)}. It has {known}.")
        against = model.levels.index(name)
    others = [level for level in range(len(model.levels)) if level != against]
    wanted = [comparison(model, position, against, level) for level in others]
    table = _profiled(fitted, wanted, [model.levels[level] for level in others])
    table["determined"] = [
        is_determined(fitted, k) and is_determined(fitted, against) for k in others
    ]
    return table.rename_axis(f"against {model.levels[against]}")


def _boundary(holds: Callable[[Array], Mask], inside: Array, outside: Array) -> Array:
    """By halving, for many at once."""
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        found = holds(middle)
        inside, outside = np.where(found, middle, inside), np.where(found, outside, middle)
    return (inside + outside) / 2


class _Inverse:
    """Of one level's curve, along an axis that is the dose or its log."""

    def __init__(self, fitted: FittedCurve, level: int, readings: float) -> None:
        self.fitted, self.level, self.readings = fitted, level, readings
        model = fitted.model
        self.dose: Callable[[Any], Any] = np.exp if model.shape.takes_logs else np.positive
        low, high = (np.log if model.shape.takes_logs else np.array)(doses_tried(model, level))
        # An expression may mean anything outside the data.
        beyond = 7.0 if model.shape.takes_logs else (high - low) * (not model.shape.is_written)
        self.grid = np.linspace(low - beyond, high + beyond, _GRID)
        self._ends = Band(fitted, readings).exact_at(*self._rows(np.linspace(low, high, 12)))
        steps, slack = np.diff(mean := self._mean(self.grid)), 1e-9 * np.ptp(mean)
        self.sign = 1.0 if steps.sum() > 0 else -1.0
        if not (self.sign * steps >= -slack).all():
            raise InputError(
                f"This curve both rises and falls with {model.rows.across}, so one response can "
                "have several doses. Fit only the rows on one side of its turn."
            )

    def _rows(self, at: Array) -> tuple[list[Array], Indices]:
        return [self.dose(at)], np.full(len(at), self.level)

    def _mean(self, at: Array) -> Array:
        return self.fitted.curve_at(*self._rows(at))[0]

    def _where(self, curve: Callable[[Array], Array], targets: Array) -> Array:
        """Infinite where the curve never gets there."""

        def is_before(at: Array) -> Mask:
            return self.sign * (targets - curve(at)) > 0

        first, last = (np.full(targets.shape, end) for end in self.grid[[0, -1]])
        found = np.where(is_before(first), _boundary(is_before, first, last), -np.inf)
        return np.where(is_before(last), np.inf, found)

    def confidence(self, y: Array) -> Array:
        """The estimate, and the stretch about it whose band holds the response (Fieller 1954)."""
        estimate = self._where(self._mean, y)
        ends = self._stretch(y, start := estimate.clip(*self.grid[[0, -1]]))
        for _ in range(_MOST_ROUNDS):  # The band widens a little wherever it is made exact.
            at = np.where(np.isnan(ends), start, ends).clip(*self.grid[[0, -1]]).ravel()
            self._ends.exact_at(*self._rows(at), most=100)
            before, ends = ends, self._stretch(y, start)
            if np.allclose(before, ends, 0, 1e-5 * np.ptp(self.grid), equal_nan=True):
                break
        return self.dose(np.array([np.where(np.isfinite(estimate), estimate, np.nan), *ends]))

    def _stretch(self, y: Array, start: Array) -> Array:
        def holds(at: Array) -> Mask:
            _, lower, upper = self._ends(*self._rows(at))
            return (lower <= y) & (y <= upper)

        _, lower, upper = self._ends(*self._rows(self.grid))
        refused, ends = ~((lower <= y[:, None]) & (y[:, None] <= upper)), []
        for side in (-1, 1):
            distances = side * (self.grid - start[:, None])
            nearest = np.where(refused & (distances > 0), distances, np.inf).min(axis=1)
            found = _boundary(holds, start, start + side * np.where(nearest < np.inf, nearest, 0))
            found = np.where(nearest < np.inf, found, side * np.inf)
            ends.append(np.where(holds(start), found, np.nan))
        return np.array(ends)

    def credible(self, y: Array) -> Array:
        """Each draw of the curve is read at the response, less a draw of its error."""
        fitted, model, level = self.fitted, self.fitted.model, np.array([self.level])
        links = model.links(fitted.thinned(fitted.sampled.points, DRAWS_USED))
        rng, at = stream(fitted.asked.seed, "interpolate"), model.spread_out(links, level)
        targets = deep(y) + np.zeros(links.shape[1])
        if math.isfinite(self.readings):
            at = with_new_groups(model, links, level, [0 * level] * len(model.varying), rng)
            variance = model.noise.variance(deep(y), links[model.of_noise], level, self.readings)
            targets = targets + np.sqrt(variance) * rng.standard_normal(links.shape[1])
        found = self._where(lambda x: model.mean(at, [x]), targets)[:, 0]
        chances = central_chances(fitted.asked.level)
        ends = np.quantile(found, chances, axis=1, method="inverted_cdf")
        ends[0, np.isinf(ends[0])] = np.nan
        return self.dose(np.where(ends[1] == ends[2], np.nan, ends))


def interpolate(fitted: FittedCurve, given: Any, readings: float, option: str) -> pd.DataFrame:
    model, rows = fitted.model, fitted.model.rows
    y = _values(option, given, 0.01 if rows.y.max() < _PROPORTIONS else 1.0)
    if model.shape.columns:
        raise InputError(
            f"This curve depends on {listing(model.shape.columns)} too, so a response does not "
            f"give one value of {rows.across}. Use by in place of that column."
        )
    tables = {}
    for level, name in enumerate(model.levels):
        inverse = _Inverse(fitted, level, math.inf if rows.is_share else readings)
        pieces = np.array_split(y, 1 + len(y) // 16)
        found = np.vstack([inverse.confidence(y), np.hstack([inverse.credible(x) for x in pieces])])
        found[:, np.isnan(y)] = np.nan
        table = pd.DataFrame(
            found.T, pd.Index(y, name=rows.response.name), _PROFILED[:3] + _CREDIBLE
        )
        table["outside"] = ~table["estimate"].between(*doses_tried(model, level)) & ~np.isnan(y)
        tables[name] = table
    return pd.concat(tables, names=[rows.by.name]) if rows.by.name else tables[""]


def cautions(table: pd.DataFrame, across: str) -> list[str]:
    """About the rows of one of these tables."""
    notes, labels = list[str](), np.array([label_of(each) for each in table.index])
    if "outside" in table and table["outside"].any():
        names = listing(labels[table["outside"]], limit=6)
        note = (
            f"For {names}, the dose is outside the values of {across} that were measured, and so "
            "is an extrapolation, or lies beyond a plateau and has no estimate."
        )
        notes.append(Code.APPROXIMATE.note(note))
    if "determined" in table and not table["determined"].all():
        names = listing(labels[~table["determined"]], limit=6)
        note = f"The estimate for {names} rests on a curve that is not determined. Do not quote it."
        notes.append(Code.BOUNDARY.note(note))
    return notes


def label_of(key: Any) -> str:
    if isinstance(key, tuple):
        return f"{label_of(key[1])} [{key[0]}]"
    return key if isinstance(key, str) else f"{key:.10g}"
