"""From a dose to its response, with the curve's uncertainty; and new responses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.noise import deep
from tercet.analyses.curves.rows import two_sides
from tercet.analyses.curves.testing import units_of, within
from tercet.arrays import Array, Indices
from tercet.design.levels import codes_among
from tercet.design.named_columns import read_columns
from tercet.errors import InputError
from tercet.inference.references import central_chances
from tercet.inputs.tables.reading import read_table
from tercet.language.expressions import spell
from tercet.messages import listing, quote
from tercet.numerics.streams import stream
from tercet.options.quantities import chosen_from, whole_number

COLUMNS = ["estimate", "lower", "upper", "mean", "median", "credible_lower", "credible_upper"]
DRAWS_USED, MOST_SIMULATED = 4000, 50_000_000
_MOST_KNOTS, _SIDES = 30, np.array([[-1.0], [1.0]])
_OPEN = 30  # Ranges of the response, as for a plateau.


class Band:
    """The curve between the ends of its profile intervals, or those for a mean of new `readings`.

    Those come from a new group if there are groups. Their scatter is added to each side in
    quadrature (Zou and Donner 2008), which is exact for a line. With groups, the intervals on the
    groups' df and on the rows' are weighted by their shares of the variance (Cochran 1964).
    """

    def __init__(self, fitted: FittedCurve, readings: float = math.inf) -> None:
        self._fitted, self._readings, model = fitted, readings, fitted.model
        self._units = within(model), units_of(model, model.names)
        self._regions = [fitted.region(each) for each in dict.fromkeys(self._units)]

    def exact_at(self, columns: Sequence[Array], level: Indices, most: int = _MOST_KNOTS) -> "Band":
        """At these rows or, if there are more than `most` for a level, at some along them."""
        rows = np.unique([level, *columns], axis=1)
        rows, most = rows[:, np.isfinite(rows).all(axis=0)], most * len(columns) ** 2
        parts = np.split(np.arange(rows.shape[1]), np.flatnonzero(np.diff(rows[0])) + 1)
        if rows.size:
            picks = [
                own[np.linspace(0, len(own) - 1, min(len(own), most), dtype=int)] for own in parts
            ]
            knots = rows[:, np.concatenate(picks)]
            for region in self._regions:
                region.push_out(list(knots[1:]), knots[0].astype(int))
        return self

    def __call__(self, columns: Sequence[Array], level: Indices) -> Array:
        fitted, model = self._fitted, self._fitted.model
        mean, slopes = fitted.curve_at(columns, level)
        ends, *wider = (region.envelope(columns, level) for region in self._regions)
        if wider:
            own, whole = (np.square(slopes.T @ x).sum(1) for x in (fitted.root_within, fitted.root))
            ends += (wider[0] - ends) * np.nan_to_num(1 - own / whole).clip(0, 1)
        if math.isfinite(self._readings):
            df = np.minimum([each.spare for each in self._units], 1e12)
            t = special.stdtrit(df, (1 + fitted.asked.level) / 2)
            squares = t[0] ** 2 * fitted.variance_at(mean, level) / self._readings
            for j, sd in zip(model.varying, fitted.links[model.of_sds, 0], strict=True):
                squares += np.square(t[1] * sd * slopes[model.own[j]].sum(axis=0))
            ends = mean + _SIDES * np.sqrt(np.square(ends - mean) + squares)
        middle: Any = (model.extent.high + model.extent.low) / 2
        span = np.ptp(model.rows.y)
        if model.shape.is_written:  # It may rightly leave the data far behind.
            middle, span = mean, np.maximum(span, np.abs(mean - middle))
        is_open = _SIDES * (ends - middle) > _OPEN * span
        return np.vstack([mean, np.where(is_open, _SIDES * np.inf, ends)])


def band(
    fitted: FittedCurve, columns: Sequence[Array], level: Indices, readings: float = math.inf
) -> Array:
    """The curve and two ends."""
    return Band(fitted, readings).exact_at(columns, level)(columns, level)


def with_new_groups(
    model: Model, links: Array, level: Indices, groups: Sequence[Indices], rng: np.random.Generator
) -> list[Array]:
    """Each parameter's link at these rows, for each column of `links`. Each effect has `groups`."""
    found = model.spread_out(links, level)
    for j, sd, group in zip(model.varying, links[model.of_sds], groups, strict=True):
        found[j] = found[j] + (sd * rng.standard_normal((group.max() + 1, 1, len(sd))))[group]
    return found


def _new_rows(fitted: FittedCurve, new: Any) -> tuple[Sequence[Array], Indices, Indices]:
    model, asked, rows = fitted.model, fitted.asked, fitted.model.rows
    if new is None:
        return rows.columns, rows.by.codes, rows.frame.rows
    numbers = [two_sides(asked.formula, rows.table)[1].text, *map(spell, model.shape.columns)]
    found = read_columns(read_table(new), numbers=numbers, labels=[asked.by] if asked.by else [])
    level = np.zeros(len(found.rows), int)
    if asked.by and (level := codes_among(found.labels[0], model.levels)).min() < 0:
        name = found.labels[0].levels[found.labels[0].codes[level.argmin()]]
        known = listing(map(quote, model.levels))
        raise InputError(f"There is no curve for {rows.by.name} {quote(name)}. There are {known}.")
    if model.shape.takes_logs and found.numbers[0].min() < 0:
        raise InputError(f"The new rows have {rows.across} below zero, where there is no curve.")
    return found.numbers, level, found.rows


def predict(fitted: FittedCurve, new: Any, kind: str) -> pd.DataFrame:
    model, rng = fitted.model, stream(fitted.asked.seed, "predict")
    observed = chosen_from("kind", kind, ["mean", "observation"]) == "observation"
    if observed and model.rows.is_share:
        raise InputError('One more trial is just 0 or 1. Use kind="mean" for its chance.')
    columns, level, index = _new_rows(fitted, new)
    links, parts = model.links(fitted.thinned(fitted.sampled.points, DRAWS_USED)), []
    for own in np.array_split(np.arange(len(level)), 1 + len(level) // 50):
        at = model.spread_out(links, level[own])
        if observed:
            at = with_new_groups(model, links, level[own], [own - own[0]] * len(model.varying), rng)
        draws = model.mean(at, [deep(each[own]) for each in model.prepared(columns)])
        if observed:
            variance = model.noise.variance(draws, links[model.of_noise], level[own])
            draws = rng.normal(draws, np.sqrt(variance))
        ends = np.quantile(draws[:, 0], central_chances(fitted.asked.level), axis=1)
        parts.append(np.vstack([draws[:, 0].mean(axis=1), ends]))
    found = np.vstack([band(fitted, columns, level, 1 if observed else math.inf), np.hstack(parts)])
    return pd.DataFrame(found.T, index, COLUMNS)


def simulate(fitted: FittedCurve, count: int, source: str, seed: int | None) -> Array:
    """Rows × data sets, with new groups."""
    model, rows = fitted.model, fitted.model.rows
    count = whole_number("n", count, 1, max(MOST_SIMULATED // rows.n, 1))
    rng = stream(fitted.asked.seed if seed is None else whole_number("seed", seed, 0), "simulate")
    links = np.tile(fitted.links, count)
    if chosen_from("source", source, ["fit", "posterior"]) == "posterior":
        links = model.links(rng.choice(fitted.sampled.points, count))
    at = with_new_groups(model, links, rows.by.codes, [x.codes for x in model.groupings], rng)
    mean = model.mean(at, [deep(each) for each in model.prepared(rows.columns)])
    return model.noise.draw(mean, links[model.of_noise], rows, rng)[:, 0]
