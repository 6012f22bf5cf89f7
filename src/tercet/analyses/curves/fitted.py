"""A curve's model with all that is worked out from it, each part on first use."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tercet.analyses.curves import estimands
from tercet.analyses.curves.building import build_model
from tercet.analyses.curves.estimands import Estimand
from tercet.analyses.curves.maximum import Maximum, find_maximum, moved_to
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.noise import beyond_a_limit, deep
from tercet.analyses.curves.posterior import Posterior
from tercet.analyses.curves.priors import Stated, read_priors
from tercet.analyses.curves.profiles import Traced
from tercet.analyses.curves.region import Region
from tercet.analyses.curves.testing import Units, term_test, units_of
from tercet.arrays import Array, Indices
from tercet.inference.chains import EFFORT_LIMIT
from tercet.inference.diagnostics import Diagnosed, diagnose
from tercet.inference.mixture import root_of
from tercet.inference.precision import MOST_VALUES, converged
from tercet.inference.references import central_chances, chi_square_drop
from tercet.options.curves import CurveOptions
from tercet.progress import announce
from tercet.results.rows import TestRow
from tercet.results.working import Workspace, lazy

_HIGHER, _MOST_RESTARTS = 1e-4, 4


class Sampled(NamedTuple):
    method: str
    points: Array  # Draws × the model's coordinates.
    values: Array  # What is printed × chains × draws.
    diagnosed: Diagnosed
    trouble: str


class Linearised(NamedTuple):
    """The fit as least squares on the rows, with each group at its own effects."""

    mean: Array
    sd: Array
    errors: Array  # For a censored row, these two are those of Newton's step.
    slopes: Array  # Coordinates × rows, in the links.
    effects: Array  # Likewise, in the groups' spherical effects.


def _printed(values: Array) -> Array:
    """An estimate and two ends, which a negative sign or a reciprocal may have swapped."""
    return np.append(values[0], np.sort(values[1:])) + 0.0


class FittedCurve(Workspace):
    def __init__(self, asked: CurveOptions, higher: Sequence[Array] = ()) -> None:
        """`asked.data` is a table. `higher` are points that have beaten an earlier maximum."""
        super().__init__()
        self.asked, self.workspace, self._higher = asked, self, list(higher)

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedCurve, (self.asked, self._higher)

    @property
    def revision(self) -> int:
        return len(self._higher)

    @cached_property
    def model(self) -> Model:
        with self.working():
            return build_model(self.asked)

    @cached_property
    def stated(self) -> dict[str, Stated]:
        return read_priors(self.model, self.asked.priors)

    @lazy
    def maximum(self) -> Maximum:
        return find_maximum(self.model, self._higher)

    @lazy
    def links(self) -> Array:
        """Coordinates × 1."""
        return self.model.links(self.maximum.best.x[None])

    def _seen(self, x: Array, value: float) -> None:
        """A point that beats the maximum starts the search again, and outdates all that is lazy."""
        found = self.maximum
        if value > found.best.value + _HIGHER + 2 * found.noise and self.revision < _MOST_RESTARTS:
            self._higher.append(x)

    def _without(self, term: str, least: Maximum | None) -> Maximum:
        """`least` is the fit without any of the differences, which it cannot fall short of."""
        smaller, is_nested = self.model.without(term), bool(self.model.tested_by(term))
        found = find_maximum(smaller, near=[self.maximum] * is_nested)
        if least and found.best.value < least.best.value - _HIGHER - 2 * found.noise:
            found = find_maximum(smaller, near=[least])
        if is_nested:
            self._seen(moved_to(self.model, found), found.best.value)
        return found

    @lazy
    def smaller(self) -> dict[str, Maximum]:
        """Without each term."""
        announce("Fitting the curve without each term")
        *parts, whole = self.model.terms
        least = self._without(whole, None)
        return {term: self._without(term, least) for term in parts} | {whole: least}

    @lazy
    def ratios(self) -> dict[str, tuple[float, int]]:
        """Each term's log likelihood ratio and its df."""
        found, best = {}, self.maximum.best
        for term, other in self.smaller.items():
            df = max(self.model.n_coefficients - other.model.n_coefficients, 1)
            settled = best.converged and other.best.converged
            found[term] = (max(best.value - other.best.value, 0.0) if settled else math.nan, df)
        return found

    @lazy
    def tests(self) -> dict[str, TestRow]:
        return {
            term: TestRow()
            if math.isnan(ratio)
            else term_test(self.model, term, self.smaller[term], 2 * ratio, df)
            for term, (ratio, df) in self.ratios.items()
        }

    @cached_property
    def estimands(self) -> list[Estimand]:
        return list(estimands.coefficients(self.model))

    @lazy
    def _traced(self) -> dict[str | int, Traced]:
        return {}

    def traced(self, of: Estimand | int) -> Traced:
        known, key = self._traced, of.name if isinstance(of, Estimand) else of
        if key not in known:
            known[key] = Traced(self.maximum, of, self._seen)
        return known[key]

    @lazy
    def _intervals(self) -> dict[tuple[str, bool], Array]:
        """As coordinates, by name and by whether they are for confidence."""
        return {}

    def _limits(self, estimand: Estimand) -> Array:
        """Very precise data can put a true peak beyond the usual ones."""
        sides, usual = np.array([-1, 1]), estimand.scale.limit
        return sides * (sides * self.traced(estimand).centre + 2).clip(usual, usual + 6)

    def _support(self, estimand: Estimand) -> Array:
        """An estimate that the likelihood never turns back from is infinite, or NaN both ways."""
        known, traced, limits = self._intervals, self.traced(estimand), self._limits(estimand)
        if (key := (estimand.name, False)) not in known:
            ends = traced.ends(chi_square_drop(self.asked.level), limits)
            flat = 1e-6 + self.maximum.noise
            far = [
                end
                for end, limit in zip(ends, limits, strict=True)
                if np.isinf(end) and (traced.centre / limit >= 1 or traced.fall(limit) < flat)
            ]
            known[key] = np.array([sum(far) if far else traced.centre, *ends])
        return known[key]

    def support(self, estimand: Estimand) -> Array:
        """The estimate and two ends, as printed."""
        return _printed(estimand.scale.shown(estimand.scale.link_at(self._support(estimand))))

    def confidence(self, estimand: Estimand) -> Array:
        """Likewise. A comparison takes its term's correction, so that the two agree."""
        units = units_of(self.model, estimand.about, estimand.is_comparison)
        factor = self.tests[estimand.about[0]].correction if estimand.is_comparison else 1.0
        known, support = self._intervals, self._support(estimand)
        if (key := (estimand.name, True)) not in known:
            drop, ends = factor * units.drop(self.asked.level), support[1:]
            if drop > chi_square_drop(self.asked.level):
                ends = self.traced(estimand).ends(drop, self._limits(estimand), ends)
            known[key] = np.append(support[0], ends)
        return _printed(estimand.scale.shown(estimand.scale.link_at(known[key])))

    @lazy
    def _on_profiles(self) -> list[Array]:
        found = []
        for each in (each for each in self.estimands if not each.is_comparison):
            self.confidence(each)
            found += self.traced(each).met
        return found

    def region(self, units: Units) -> Region:
        """Of confidence for the curve's values. Each is new, so that no answer follows another."""
        known = self._on_profiles
        return Region(self.maximum, units.drop(self.asked.level), known)

    def extra_interval(self, k: int, drop: float) -> Array:
        """Likewise for one of the model's extras."""
        extra, traced = self.model.extras[k], self.traced(k)
        limits = (0.0, 10.0) if extra.has_edge else (traced.centre - 20, traced.centre + 20)
        values = np.append(traced.centre, traced.ends(drop, np.array(limits)))
        if extra.has_edge:
            at_edge = values[1] < 0 and traced.fall(0.0) < 1e-6 + self.maximum.noise
            values = np.maximum(values, 0) * [not at_edge, 1, 1]
        return _printed(extra.shown(values))

    def curve_at(self, columns: Sequence[Array], level: Indices) -> tuple[Array, Array]:
        """The mean of a typical group, and its slopes as coordinates × rows."""
        model, ones = self.model, np.ones(len(level))
        prepared = [deep(column) for column in model.prepared(columns)]
        mean, slopes = model.sloped(model.spread_out(self.links, level), prepared)
        return np.ravel(mean) * ones, model.jacobian(slopes, level)

    def variance_at(self, mean: Array, level: Indices, size: Array | float = 1.0) -> Array:
        """Of one row. Least squares divides by the residual df."""
        model, sizes = self.model, deep(size * np.ones(len(level)))
        found = model.noise.variance(deep(mean), self.links[model.of_noise], level, sizes).ravel()
        if model.rows.is_share or model.random:
            return found
        return found * model.rows.n / (model.rows.n - model.n_coefficients)

    @lazy
    def linearised(self) -> Linearised:
        model, rows = self.model, self.model.rows
        links, sds = model.spread_out(self.links, rows.by.codes), self.links[model.of_sds, 0]
        if rows.units:
            effects = self.maximum.likelihood.effects(self.maximum.best.x)
            for j, own in zip(model.varying, effects, strict=True):
                links[j] = links[j] + own[rows.units.codes]
        mean, slopes = model.sloped(links, [deep(each) for each in model.prepared(rows.columns)])
        mean, matrix = mean.ravel(), model.jacobian(slopes, rows.by.codes)
        sd = np.sqrt(self.variance_at(mean, rows.by.codes, rows.response.size))
        errors = rows.y - mean
        if rows.response.censoring:
            _, slope, bend = beyond_a_limit(-rows.sides * errors / sd)
            errors = np.where(rows.sides, rows.sides * sd * slope / bend, errors)
            sd = np.where(rows.sides, sd / np.sqrt(bend), sd)
        moved = [sd * matrix[model.own[j]].sum(0) for j, sd in zip(model.varying, sds, strict=True)]
        if rows.is_nested:  # Each of a group's curves has its own.
            levels, count = (
                rows.by.codes == np.arange(len(model.levels))[:, None],
                len(model.random),
            )
            moved[:count] = [each * own for each in moved[:count] for own in levels]
        return Linearised(mean, sd, errors, matrix, np.reshape(moved, (-1, rows.n)))

    @lazy
    def root(self) -> Array:
        """Of the links' covariance: Gauss-Newton's or, with groups, the whole curvature's."""
        model, best = self.model, self.maximum.best
        if model.random:
            return model.link_slopes(best.x[None]) * root_of(self.maximum.inverse())
        return self.root_within

    @lazy
    def root_within(self) -> Array:
        """Gauss-Newton's, as if any groups' effects were known."""
        first, fit = len(self.model.extras), self.linearised
        columns = fit.slopes[first:] / fit.sd
        lengths = np.linalg.norm(columns, axis=1, keepdims=True) + 1e-150
        axes, values, _ = np.linalg.svd(columns / lengths, full_matrices=False)
        return np.pad(axes / np.maximum(values, 1e-10) / lengths, ((first, 0), (0, 0)))

    def standard_error(self, estimand: Estimand) -> float:
        """Of its printed value, by the delta method."""
        slopes = estimand.slopes(self.model, self.maximum.best.x)
        stretch = np.exp(estimand.scale.log_slope(estimand.link(self.links)[0]))
        return float(stretch * np.linalg.norm(slopes @ self.root))

    @lazy
    def posterior(self) -> Posterior:
        return Posterior(self.maximum, self.stated, self.asked.seed, "")

    def posterior_without(self, term: str) -> Posterior:
        return Posterior(self.smaller[term], self.stated, self.asked.seed, f"without {term}")

    @property
    def printed_names(self) -> list[str]:
        return [*(each.name for each in self.estimands), *(each.name for each in self.model.extras)]

    @lazy
    def sampled(self) -> Sampled:
        announce("Sampling the posterior")
        model, posterior = self.model, self.posterior
        for method, run in posterior.runs():
            points = posterior.density.points_of(run.points.reshape(-1, model.size))
            links = model.links(points)
            shown = [each.shown(links) for each in self.estimands]
            shown += [extra.shown(x) for extra, x in zip(model.extras, points.T, strict=False)]
            values = np.reshape(shown, (len(shown), *run.points.shape[:2]))
            found = diagnose(values, central_chances(self.asked.level))
            sampled = Sampled(method, points, values, found, run.trouble)
            spent = run.cost > EFFORT_LIMIT or 2 * values.size > MOST_VALUES
            if spent or (converged(found.ess, found.rhat).all() and not run.trouble):
                break
        some = self.thinned(points, 200)
        heights = self.maximum.likelihood.value(some)
        self._seen(some[heights.argmax()], heights.max())
        return sampled

    @staticmethod
    def thinned(points: Array, count: int) -> Array:
        return points[:: -(-len(points) // count)]
