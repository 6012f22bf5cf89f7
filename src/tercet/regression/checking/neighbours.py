"""Whether residuals are alike where rows are near in space or time, by Moran's (1950) I.

The residuals of each place are pooled, and set against those of its nearest places. Fitting leaves
them correlated even under a true model, so the null distribution is simulated through the same fit.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from tercet.arrays import Array, Indices
from tercet.design.named_columns import read_columns
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.language.expressions import spell
from tercet.messages import listed
from tercet.numerics.streams import stream
from tercet.regression.checking.checks import FINDING, SERIOUS, Outcome
from tercet.regression.checking.residuals import Linearised
from tercet.regression.model.model import Model

MEASURE = "Moran's I above its expectation"
LEAST_PLACES, WORTH_NOTING = 8, 0.05
MOST_SIMULATED, FEWEST_SIMULATED = 400, 40


class Places(NamedTuple):
    rows: Indices  # Among those fitted.
    of_row: Indices
    pairs: Indices  # 2 × pairs: each place, and a neighbour.
    series: Factor | None  # Within whose levels alone times are neighbours.


def _series_of(model: Model, rows: Indices, times: Array) -> Factor | None:
    """The coarsest grouping that has one row at each time, if there is one."""
    moments = np.unique(times, return_inverse=True)[1]
    for grouping in sorted(model.frame.all_groupings, key=lambda each: len(each.levels)):
        is_single = len(np.unique(grouping.codes[rows] * len(rows) + moments)) == len(rows)
        if is_single and moments.max() + 1 < len(rows) and 3 * len(grouping.levels) <= len(rows):
            return grouping
    return None


def find_places(model: Model, along: Sequence[str]) -> Places:
    from scipy.spatial import KDTree

    if not 1 <= len(along) <= 3:
        raise InputError("along takes a column of times, or two or three of coordinates.")
    read = read_columns(model.table, numbers=list(along))
    _, rows, at = np.intersect1d(model.frame.rows, read.rows, return_indices=True)
    points = np.array(read.numbers)[:, at].T
    points = ((points - points.min(axis=0)) / (np.ptp(points, axis=0).max() or 1)).round(10)
    if series := _series_of(model, rows, points[:, 0]) if len(along) == 1 else None:
        points = points + 10.0 * series.codes[rows, None]
    points, of_row = np.unique(points, axis=0, return_inverse=True)
    if len(points) < LEAST_PLACES:
        raise InputError(
            f"{listed(along)} must have at least {LEAST_PLACES} different values among the rows "
            f"fitted, and there are {len(points)}. With so few, add a factor to the model."
        )
    count = 2 * len(along)
    distances, near = KDTree(points).query(points, range(2, min(3 * count, len(points)) + 1))
    # Places that tie with the last neighbour count too, and those of another series do not.
    is_near = (distances <= distances[:, [count - 1]] * (1 + 1e-6)) & (distances < 5)
    return Places(rows, of_row.ravel(), np.array([np.nonzero(is_near)[0], near[is_near]]), series)


def _moran(places: Places, fit: Linearised, errors: Array) -> float:
    weights = fit.weights[places.rows]
    sums, totals = (np.bincount(places.of_row, x * weights) for x in (errors[places.rows], 1))
    pooled = sums / np.sqrt(totals)
    pooled -= pooled.mean()
    return float(np.mean(pooled[places.pairs[0]] * pooled[places.pairs[1]]) / np.mean(pooled**2))


def _advice(model: Model, along: Sequence[str], places: Places) -> str:
    names = ", ".join(name if name not in model.table.names else spell(name) for name in along)
    if model.structures:
        return (
            f"The model's correlations miss it. Look for a trend, as with s({names.split(',')[0]})."
        )
    added = f"ar1({names} | {places.series.name})" if places.series else f"spatial({names})"
    return f'Try "{model.asked.formula.strip()} + {added}".'


def correlation_along(fit: Linearised, along: Sequence[str], places: Places) -> Outcome:
    model, rng = fit.model, stream(0, "neighbours")
    count = int(np.clip(4e6 / model.n, FEWEST_SIMULATED, MOST_SIMULATED))
    null = np.array([_moran(places, fit, errors) for errors in fit.null_errors(count, rng)])
    excess = _moran(places, fit, fit.errors) - null.mean()
    z, skew = excess / null.std(ddof=1), np.mean(((null - null.mean()) / null.std()) ** 3)
    # By Pearson's three-moment chi-square (Imhof 1961).
    df = 8 / max(skew, 1e-9) ** 2
    p = float(chdtrc(df, max(df + z * math.sqrt(2 * df), 0)) if skew > 0.01 else ndtr(-z))
    if not (p < FINDING and excess > WORTH_NOTING):
        return Outcome(excess, p)
    problem = (
        f"The residuals are correlated along {listed(along)}: near rows are alike, so they are "
        "not independent, and intervals may be too narrow."
    )
    return Outcome(excess, p, problem, _advice(model, along, places), p < SERIOUS)


def along_smooths(fit: Linearised) -> Outcome:
    """The worst of them. A basis that is too small leaves waves in the residuals (Wood 2017)."""
    model, worst = fit.model, Outcome()
    for smooth in (each for each in model.frame.smooths if not each.by):
        name = smooth.written.x.text
        if name in model.frame.columns and len(np.unique(smooth.x.values)) >= 2 * LEAST_PLACES:
            found = correlation_along(fit, [name], find_places(model, [name]))
            advice = f"{smooth.name} may be too stiff. Try k = {3 * len(smooth.columns) + 6}."
            if not found.p >= worst.p:
                worst = replace(found, advice=advice) if found.problem else found
    return worst
