"""The likelihood of any group terms by expectation propagation (Hall et al. 2018).

A site is a set of rows on which the effects act alike, through one number t. A Gaussian stand-in
replaces each site's log-likelihood by the parabola shift × t - precision × t²/2.

Each parabola is tuned until putting the true likelihood in its place would change neither the mean
nor the variance of t. With one site in each group, that is exact.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.arithmetic import exp
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.dense import dot, lapack_arguments
from tercet.numerics.threads import check_stop
from tercet.regression.integrals.laplace import SCORE, WEIGHT, Laplace
from tercet.regression.integrals.quadrature import normal_rule
from tercet.regression.response.rows import Rows, evaluate_rows, normaliser
from tercet.regression.sparse import algebra
from tercet.regression.sparse.pattern import Pattern
from tercet.regression.sparse.reduction import effects_from

PRECISION, SHIFT, MEAN = range(3)  # Rows of `by_site`.
# Rows of `Points.work`. The caller fills the first.
EFFECT, TOTAL, ETA, VALUE, SLOPE, BEND = range(6)
MOST_SWEEPS = 100
# Of any site's mean or variance, relative to its spread. The value's error is of second order.
FOR_GRADIENT, FOR_VALUE = 1e-7, 1e-3
NARROW = 0.4  # On the link scale.
MOST_SWAYED = 12  # Rows of a Student site that can have two peaks of like weight.
REMEMBERED = 4  # Sweeps, by Anderson's (1965) acceleration.


class Sites(NamedTuple):
    rows: Rows
    pattern: Pattern  # With a site in place of each row.
    site: Indices  # Of each row.
    order: Indices  # The rows, site by site.
    first_row: Indices  # Of each site in that order, then the end.


class Points(NamedTuple):
    """Room to evaluate one row at many values of t."""

    copies: Rows
    work: Array


class Solved(NamedTuple):
    by_site: Array
    u: Array  # The stand-in's mean.
    values: Array  # Its Cholesky factor.


def find_sites(rows: Rows, pattern: Pattern) -> Sites:
    site = pattern.cell.astype(np.int64)
    order = np.argsort(site, kind="stable")
    new = np.diff(site[order]) != 0
    if (np.diff(pattern.z[:, order]).any(axis=0) & ~new).any():
        order = np.lexsort([*pattern.z, site])
        new = (np.diff(site[order]) != 0) | np.diff(pattern.z[:, order]).any(axis=0)
    site[order] = np.append(0, np.cumsum(new))
    first_row = np.flatnonzero(np.concatenate([[True], new, [True]]))
    example = order[first_row[:-1]]
    by_site = pattern._replace(
        z=pattern.z.take(example, axis=1),
        place=pattern.place.take(example, axis=1),
        cell=pattern.cell[example],
    )
    return Sites(rows, by_site, site, order, first_row)


def make_points(rows: Rows, count: int) -> Points:
    columns = np.empty((len(rows.columns), count))
    copies = rows._replace(y=np.empty(count), other=np.empty(count), columns=columns)
    return Points(copies, np.empty((6, count)))


@inner
def evaluate_row(
    rows: Rows, i: int, base: float, nuisance: Array, points: Points, count: int
) -> None:
    """Write row i's VALUE and SLOPE at the first `count` points."""
    copies, eta, effect = points.copies, points.work[ETA][:count], points.work[EFFECT]
    algebra.fill(copies.y[:count], rows.y[i])
    algebra.fill(copies.other[:count], rows.other[i])
    for j in range(len(rows.columns)):
        algebra.fill(copies.columns[j][:count], rows.columns[j, i])
    for k in range(count):
        eta[k] = base + effect[k]
    value, slope, bend = points.work[VALUE], points.work[SLOPE], points.work[BEND]
    evaluate_rows(copies, np.int64(0), eta, nuisance, value, slope, bend, np.bool_(True))


@inner
def add_misfit(
    sites: Sites, s: int, by_site: Array, base: Array, nuisance: Array, points: Points, count: int
) -> None:
    """Add to TOTAL site s's log-likelihood less its parabola, where EFFECT is t less its mean."""
    effect, total, value = points.work[EFFECT], points.work[TOTAL], points.work[VALUE]
    precision, mean = by_site[PRECISION, s], by_site[MEAN, s]
    pull = by_site[SHIFT, s] - precision * mean
    for k in range(count):
        total[k] -= effect[k] * (pull - 0.5 * precision * effect[k])
    for at in range(sites.first_row[s], sites.first_row[s + 1]):
        i = sites.order[at]
        evaluate_row(sites.rows, i, base[i] + mean, nuisance, points, count)
        for k in range(count):
            total[k] += value[k]


@kernel
def _solve(
    pattern: Pattern,
    factor: Array,
    transposed: Array,
    solved: Solved,
    products: Array,
    spare: Array,
    arguments: Indices,
) -> float:
    by_site, u, values = solved
    algebra.cell_products(pattern, by_site[PRECISION], products)
    log_determinant = algebra.factorise_effects(pattern, products, factor, values, arguments)
    algebra.sum_by_effect(pattern, by_site[SHIFT], spare)
    algebra.scale_effects(pattern, transposed, spare, u)
    algebra.solve_lower(pattern, values, u)
    algebra.solve_upper(pattern, values, u)
    algebra.scale_effects(pattern, factor, u, spare)
    algebra.fill(by_site[MEAN], 0.0)
    algebra.add_effects(pattern, spare, by_site[MEAN])
    return algebra.pull_to_prior(pattern, u, spare) - log_determinant


class StandIn:
    """For the distribution of the group effects given the data.

    The log-likelihood is `constant` plus the log of its mean of exp(the sites' misfits).
    """

    def __init__(self, sites: Sites) -> None:
        self.sites, pattern = sites, sites.pattern
        size = len(pattern.begin)
        self.solved = Solved(
            np.zeros((3, len(pattern.cell))), np.empty(size), np.empty(len(pattern.row))
        )
        self._room = np.empty(pattern.slot.shape), np.empty(size), lapack_arguments()
        self.constant = np.nan

    def total_by_site(self, values: Array) -> Array:
        return np.bincount(self.sites.site, values)

    def copy_mode(self, laplace: Laplace, factor: Array) -> None:
        """Take the parabolas that touch at the mode which `laplace` has just found."""
        pattern, by_site = self.sites.pattern, self.solved.by_site
        mode = np.zeros(len(pattern.cell))
        algebra.add_effects(pattern, effects_from(pattern, factor, laplace.mode), mode)
        by_site[PRECISION] = self.total_by_site(laplace.work.by_row[WEIGHT])
        by_site[SHIFT] = self.total_by_site(laplace.work.by_row[SCORE]) + by_site[PRECISION] * mode

    def solve(self, factor: Array, nuisance: Array) -> bool:
        """Whether the parabolas give a proper distribution."""
        pattern, transposed = self.sites.pattern.at(nuisance[1:]), np.ascontiguousarray(factor.T)
        self.constant = _solve(pattern, factor, transposed, self.solved, *self._room)
        self.constant += normaliser(self.sites.rows, nuisance)
        return bool(np.isfinite(self.constant))


class Rules(NamedTuple):
    """For means over a standard normal. A wider site spans more of its likelihood's bends."""

    widest: Array  # The SD of t that each rule can take.
    first: Indices
    nodes: Array
    log_weights: Array


@cache
def _rules() -> Rules:
    nodes, log_weights = zip(*(normal_rule(2**power) for power in range(3, 13)), strict=True)
    first = np.cumsum([0, *map(len, nodes)])
    widest = np.array([0.2, 0.55, 1.0, *(1.8 * 2 ** np.arange(6)), np.inf])
    return Rules(widest, first, np.concatenate(nodes), np.concatenate(log_weights))


@kernel
def _variances(
    pattern: Pattern,
    solved: Solved,
    transposed: Array,
    inverse: Array,
    spare: Array,
    arguments: Indices,
    pulls: Array,
    small: Array,
    variances: Array,
    in_factor: Array,
) -> None:
    """Of each site's t, and the log-likelihood's derivative in Λ, which is the stand-in's."""
    by_site, u, values = solved
    algebra.copy(values, inverse)
    algebra.invert_on_pattern(pattern, inverse, spare, arguments)
    algebra.predictor_variances(
        pattern, inverse, transposed, by_site[PRECISION], small, variances, in_factor
    )
    for s in range(len(pulls)):
        pulls[s] = by_site[SHIFT, s] - by_site[PRECISION, s] * by_site[MEAN, s]
    algebra.add_factor_slopes(pattern, pulls, u, in_factor)


@inner
def _normalise(weights: Array) -> float:
    """Turn logs into shares, and return the log of their sum."""
    top, total = -math.inf, 0.0
    for k in range(len(weights)):
        top = max(top, weights[k])
    for k in range(len(weights)):
        weights[k] = exp(weights[k] - top)
        total += weights[k]
    for k in range(len(weights)):
        weights[k] /= total
    return top + math.log(total)


@kernel
def _sweep(
    sites: Sites,
    by_site: Array,
    base: Array,
    nuisance: Array,
    unit: float,
    sds: Array,
    rules: Rules,
    points: Points,
    moments: Array,
    scores: Array,
) -> float:
    """With each site's own likelihood: the standardised mean and variance of t, and the sum of
    the log masses. Unless `scores` is empty, also each row's mean score."""
    total = 0.0
    for s in range(len(sds)):
        rule = 0
        while sds[s] > unit * rules.widest[rule]:
            rule += 1
        first, count = rules.first[rule], rules.first[rule + 1] - rules.first[rule]
        nodes, shares = rules.nodes[first:], points.work[TOTAL][:count]
        for k in range(count):
            points.work[EFFECT, k], shares[k] = sds[s] * nodes[k], rules.log_weights[first + k]
        add_misfit(sites, s, by_site, base, nuisance, points, count)
        total += _normalise(shares)
        mean = squares = 0.0
        for k in range(count):
            mean += shares[k] * nodes[k]
            squares += shares[k] * nodes[k] * nodes[k]
        moments[0, s], moments[1, s] = mean, squares - mean * mean
        if not len(scores):
            continue
        last = sites.first_row[s + 1] - 1
        for at in range(last, sites.first_row[s] - 1, -1):
            i = sites.order[at]
            if at < last:  # The last row's slopes are still there.
                evaluate_row(sites.rows, i, base[i] + by_site[MEAN, s], nuisance, points, count)
            scores[i] = dot(shares, points.work[SLOPE])
    return total


class Propagation:
    """Integrates the group effects out. Each call starts from the parabolas of the last."""

    def __init__(self, sites: Sites, laplace: Laplace) -> None:
        self.sites, self.laplace, self.stand_in = sites, laplace, StandIn(sites)
        pattern, count = sites.pattern, len(sites.first_row) - 1
        self._points = make_points(sites.rows, int(np.diff(_rules().first).max()))
        self._room = np.empty(len(pattern.row)), np.empty(len(pattern.begin)), lapack_arguments()
        self._small, self._moments = algebra.room_for_variances(pattern), np.empty((2, count))
        self._sds, self._in_factor = np.empty(count), np.empty((len(pattern.block),) * 2)
        self._pulls = np.empty(count)
        self._last_base: Array | None = None

    def _solve(self, factor: Array, nuisance: Array) -> bool:
        """Find the stand-in, with the SD of each site's t, if it is a proper distribution."""
        if not self.stand_in.solve(factor, nuisance):
            return False
        transposed, unit = np.ascontiguousarray(factor.T), self.sites.rows.bend(nuisance)
        given = self.sites.pattern, self.stand_in.solved, transposed
        room = *self._room, self._pulls, self._small
        _variances(*given, *room, self._sds, self._in_factor)
        # The floor keeps a variance of zero an ordinary point.
        np.sqrt(np.fmax(self._sds, 1e-7 * unit**2), out=self._sds)
        return True

    def _sweep(self, base: Array, factor: Array, nuisance: Array, scores: Array) -> float:
        check_stop()
        if not self._solve(factor, nuisance):
            return math.nan
        sites, solved, unit = self.sites, self.stand_in.solved, self.sites.rows.bend(nuisance)
        room = _rules(), self._points, self._moments, scores
        masses = _sweep(sites, solved.by_site, base, nuisance, unit, self._sds, *room)
        return self.stand_in.constant + masses

    def _settle(
        self,
        base: Array,
        factor: Array,
        nuisance: Array,
        scores: Array,
        tolerance: float,
        cold: bool,
    ) -> float:
        """The log-likelihood once the parabolas have settled, or else NaN."""
        by_site, none = self.stand_in.solved.by_site, scores[:0]
        parabolas, (mean, variance) = by_site[:MEAN], self._moments
        mixer = _Mixer()
        good = parabolas.copy()
        worst = math.inf
        failures = 0
        for _ in range(MOST_SWEEPS):
            scoring = 30 * tolerance > worst or len(scores) == len(mean)
            value = self._sweep(base, factor, nuisance, scores if scoring else none)
            gaps = np.concatenate([mean, variance - 1])
            size = np.abs(gaps).max() if math.isfinite(value) else math.inf
            if size < tolerance:
                scored = scoring or not len(scores)
                return value if scored else self._sweep(base, factor, nuisance, scores)
            if not cold and not size < 1:
                break
            if not size < 3 * worst:  # Go back most of the way, and forget what led here.
                failures += 1
                if failures > 8 or math.isinf(worst):
                    break
                parabolas[:], mixer = good + (parabolas - good) / 4, _Mixer()
                continue
            good, worst = parabolas.copy(), size
            spread = np.clip(variance, 0.25, 4)
            steps = np.array([(1 / spread - 1) / self._sds**2, mean / (spread * self._sds)])
            steps[SHIFT] += steps[PRECISION] * by_site[MEAN]
            parabolas[:] = mixer.next(parabolas + steps * (0.5 if size > 0.3 else 0.9), gaps, size)
        return math.nan

    def _reach_outliers(self, base: Array, factor: Array, nuisance: Array) -> None:
        """In a small site, an outlier may be the one true row. Widen the start to take it in."""
        sites, by_site = self.sites, self.stand_in.solved.by_site
        self.stand_in.solve(factor, nuisance)
        gaps = np.abs(sites.rows.y - base - by_site[MEAN, sites.site])[sites.order]
        reaching = (4 / np.maximum.reduceat(gaps, sites.first_row[:-1]).clip(1e-100)) ** 2
        small = np.diff(sites.first_row) <= MOST_SWAYED
        change = np.where(small, np.minimum(reaching - by_site[PRECISION], 0), 0)
        by_site[:MEAN] += change, change * by_site[MEAN]

    def _value(
        self, base: Array, factor: Array, nuisance: Array, scores: Array, tolerance: float
    ) -> float:
        value, by_site = math.nan, self.stand_in.solved.by_site
        if self._last_base is not None:  # The parabolas stay where they were in the predictor.
            moved = self.stand_in.total_by_site(base - self._last_base)
            by_site[SHIFT] -= by_site[PRECISION] * moved / np.diff(self.sites.first_row)
            value = self._settle(base, factor, nuisance, scores, tolerance, cold=False)
        if math.isnan(value) and math.isfinite(self.laplace.value(base, factor, nuisance)):
            self.stand_in.copy_mode(self.laplace, factor)
            if self.sites.rows.heavy_tailed:
                self._reach_outliers(base, factor, nuisance)
            value = self._settle(base, factor, nuisance, scores, tolerance, cold=True)
        self._last_base = None if math.isnan(value) else base
        return -math.inf if math.isnan(value) else value

    def value(self, base: Array, factor: Array, nuisance: Array) -> float:
        return self._value(base, factor, nuisance, np.empty(0), FOR_VALUE)

    def __call__(self, base: Array, factor: Array, nuisance: Array) -> tuple[float, Array, Array]:
        scores = np.zeros_like(base)
        value = self._value(base, factor, nuisance, scores, FOR_GRADIENT)
        return value, scores, self._in_factor.copy()


class _Mixer:
    """Combines the last few updates so that their gaps, taken as linear, are least."""

    def __init__(self) -> None:
        self.updates: list[Array] = []
        self.gaps: list[Array] = []

    def next(self, update: Array, gaps: Array, size: float) -> Array:
        kept = REMEMBERED if size < 0.3 else 0  # Further out, nothing is linear.
        self.updates = [update.ravel(), *self.updates[:kept]]
        self.gaps = [gaps, *self.gaps[:kept]]
        if len(self.gaps) == 1:
            return update
        stacked = np.array(self.gaps)
        gram = stacked @ stacked.T
        gram.flat[:: len(gram) + 1] *= 1 + 1e-8
        shares = np.linalg.solve(gram, np.ones(len(gram)))
        return (shares @ self.updates / shares.sum()).reshape(update.shape)
