"""Times to an event, by Cox's (1972) partial likelihood, which leaves the baseline hazard free.

That likelihood ignores a constant in eta, yet every engine expects an intercept. So the loop
subtracts d m²/2, where m is the mean of eta over the d events. This holds the intercept at m = 0,
where it costs nothing, and its integral is the same for every model.

Any m that rises with a constant in eta has that integral. Group effects are high where the events
are, so with them m is the mean log of the risk sets' totals, less that at eta = 0. Its slope is
then the expected events, as the Gaussian stand-ins of the samplers assume.
"""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from tercet.arrays import Array
from tercet.design.censoring import Censoring
from tercet.errors import InputError
from tercet.numerics.compiled import allocate, as_matrix, release, routine
from tercet.regression.hazards import walks
from tercet.regression.hazards.risk_sets import FollowUp, Risks
from tercet.regression.response.family import Family, Given
from tercet.regression.response.links import LOG_HAZARD
from tercet.regression.response.loops import Batch
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled, Rows


@routine
def _loop(batch: Batch) -> float:
    """Of all the rows at once. Their weights are the diagonal part of the information."""
    n = batch.size
    table = as_matrix(batch.other, walks.TABLE_ROWS, n + 1, 0)
    eta, room = as_matrix(batch.eta, 1, n, 0.0)[0], allocate(8 * walks.WORK_ROWS * n)
    work = as_matrix(room, walks.WORK_ROWS, n, 0.0)
    value, events, total = walks.partial_likelihood(table, eta, work), 0.0, 0.0
    for i in range(n):
        events, total = events + batch.y[i], total + batch.y[i] * eta[i]
    at_zero = batch.other[n]  # The log-likelihood there, or else 0. See `held_by_risk`.
    mean = (total + at_zero - value if at_zero else total) / max(events, 1.0)
    if batch.wanted:
        walks.accrue(table, eta, work, eta[:0], as_matrix(batch.weight, 1, n, 0.0)[0])
        for i in range(n):
            held = batch.weight[i] if at_zero else batch.y[i]
            batch.value[i], batch.score[i] = value / n, batch.y[i] - batch.weight[i] - mean * held
    release(room)
    return value - events * mean * mean / 2


def risks_of(rows: Rows, eta: Array) -> Risks:
    return Risks(rows.other.view(np.int64).reshape(walks.TABLE_ROWS, -1), rows.y > 0, eta)


def held_by_risk(rows: Rows) -> Rows:
    """With the m that suits group effects. Its constant goes in a spare cell of the table."""
    other, n = rows.other.copy(), len(rows.y)
    other[n] = risks_of(rows, np.zeros(n)).loglik
    return rows._replace(other=other)


def _follow_up(given: Given) -> FollowUp:
    assert isinstance(given.censoring, FollowUp)
    return given.censoring


class Cox(Family):
    name = "cox"
    other_names = ("coxph",)
    links = (LOG_HAZARD,)
    partial = True
    takes_censoring = True
    errors = "observed"
    exact_slopes = True

    def read(self, source: Source) -> Response:
        frame, times = source.frame, source.numbers(self.name)
        seen = frame.censoring or Censoring(times, times, "every row")
        if seen.counts["left"] or seen.counts["interval"]:
            raise InputError(
                "A Cox model needs the order of the events, which times censored on the left or in "
                'an interval do not give. Use the family "weibull", "lognormal" or "loglogistic".'
            )
        if frame.weights is not None or not frame.fixed.intercept:
            raise InputError("A Cox model takes no weights, and no 0 or - 1. Leave them out.")
        if seen.entry is None:
            what = f'The times in "{source.name}" cannot be negative'
            source.refuse(times < 0, times, what, "Count them from the start of follow-up.")
        if not seen.is_exact.any():
            raise InputError(f'There are no events: every "{source.name}" is censored.')
        if times.min() == times.max() and seen.is_exact.all():
            raise source.constant(f"{times[0]:.10g}")
        strata = frame.strata.codes if frame.strata else np.zeros(len(times), np.intp)
        known: dict[str, Any] = {field.name: getattr(seen, field.name) for field in fields(seen)}
        known["event"] = seen.event or "within the limit"
        followed = FollowUp(**known, strata=strata)
        return Response(name=source.name, y=times, size=np.ones(len(times)), censoring=followed)

    def smoothed(self, response: Response) -> Array:
        return np.ones(len(response.y))

    def extremes(self, response: Response) -> dict[str, Array]:
        seen = response.censoring
        assert isinstance(seen, FollowUp)
        first, last = seen.at(np.zeros(len(response.y))).spans
        unseen = "no row at risk at the time of any event, and so says nothing"
        return {"no events": seen.is_exact.astype(float), unseen: (last - first).astype(float)}

    def at_most(self, y: Array, given: Given) -> Array:
        """From the Cox-Snell residuals."""
        return np.where(_follow_up(given).is_exact, self.below(y, given), 1.0)

    def below(self, y: Array, given: Given) -> Array:
        return -np.expm1(-_follow_up(given).at(given.eta).expected())

    def working(self, y: Array, given: Given) -> tuple[Array, Array]:
        """Their product is the martingale residual."""
        seen = _follow_up(given)
        expected = np.maximum(seen.at(given.eta).expected(), 1e-12)
        return seen.is_exact / expected - 1, expected

    def quantile(self, shares: Array, given: Given) -> Array:
        """By Breslow's baseline, joined by straight lines and continued at its mean rate.

        It is estimated at `own`, if that has the fitted rows' eta, and else at the mean of these.
        """
        seen, (shares, eta) = _follow_up(given), np.broadcast_arrays(shares, given.eta)
        risks = seen.at(given.own if given.own.size else np.atleast_2d(eta).mean(axis=0))
        needed = -np.log1p(-shares) * np.exp(np.clip(-eta, -600, 600))
        starts = np.zeros(len(seen.lower)) if seen.entry is None else seen.entry
        times, first = np.full(eta.shape, seen.lower.max() + np.ptp(seen.lower) + 1), starts.min()
        for stratum in np.unique(strata := seen.strata[risks.events]):
            rows, own = seen.strata == stratum, strata == stratum
            knots, which = np.unique(seen.lower[risks.events[own]], return_inverse=True)
            hazards = np.append(0, np.cumsum(np.bincount(which, risks.steps[own])))
            far = 1e6 * (knots[-1] - first or 1)
            knots, hazards = np.r_[first, knots, first + far], np.r_[hazards, 1e6 * hazards[-1]]
            wanted = needed[..., rows] + np.interp(starts[rows], knots, hazards)
            times[..., rows] = np.interp(wanted, hazards, knots)
        return np.maximum(times, np.nextafter(starts, np.inf))

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        return self.quantile(rng.random(given.eta.shape), given)

    def compiled(self, response: Response) -> Compiled:
        seen = response.censoring
        assert isinstance(seen, FollowUp)
        return Compiled(seen.is_exact.astype(float), seen.tables.view(float).ravel(), _loop, 9.0)

    def own_scores(self, rows: Rows, base: Array, nuisance: Array) -> Array:
        return np.empty(0)

    def information(self, rows: Rows, design: Array, base: Array, nuisance: Array) -> Array:
        risks, sums = risks_of(rows, base), design @ rows.y
        return risks.information(design, risks.means(design)) + np.outer(sums, sums) / rows.y.sum()

    def log_evidence_shift(self, response: Response) -> float:
        assert response.censoring
        return math.log(response.censoring.counts["exact"] / (2 * math.pi)) / 2
