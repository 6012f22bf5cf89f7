"""Maximum-likelihood fits of a model and of its sub-models, made once where memory allows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import Term
from tercet.progress import announce
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.integrals.correction import Integration
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.integration import fit_integrated
from tercet.regression.likelihood.noise import check_noise
from tercet.regression.likelihood.problem import HIGHER, Estimate
from tercet.regression.likelihood.problems import AnyProblem, make_problem, pattern_of
from tercet.regression.likelihood.separation import (
    Separation,
    dispersion_margins,
    find_separation,
    free_directions,
)
from tercet.regression.model.model import Model
from tercet.regression.response.family import Given
from tercet.regression.sparse.algebra import add_effects

# Entries of the sub-models' columns. Keeping all would take the cube of the number of covariates.
MOST_KEPT = 20_000_000
MOST_RESTARTS = 4


def scales_at(model: Model, estimate: Estimate) -> dict[str, float]:
    """The parameters that are printed after the coefficients."""
    found = model.printed_scales(estimate.factor[None], estimate.nuisance[None])
    return {name: float(values[0]) for name, values in found.items()}


def complement(directions: Array) -> Array:
    """Orthonormal columns that span all that is at right angles to a vector, or to these rows."""
    rows = np.atleast_2d(directions)
    return np.linalg.qr(rows.T, mode="complete")[0][:, len(rows) :]


def estimated_scales(model: Model, estimate: Estimate) -> dict[str, float]:
    """The same as estimates: none from a failed search, and infinite where an SD has no bound."""
    values = scales_at(model, estimate)
    if estimate.noiseless and model.dispersion_name:
        values[model.dispersion_name] = float(model.printed_dispersion(np.zeros(1))[0])
    for name, value in values.items():
        if not estimate.converged:
            values[name] = math.nan
        elif estimate.unbounded and name in model.sd_names and value > 0:
            values[name] = math.inf
    return values


@dataclass(frozen=True, slots=True)
class Fitted:
    """A model whose design is `columns`, orthonormal combinations of the full design's basis."""

    columns: Array
    estimate: Estimate
    integration: Integration = field(default_factory=Integration)

    @property
    def rank(self) -> int:
        return self.columns.shape[1]

    @property
    def coordinates(self) -> Array:
        return self.columns @ self.estimate.coefficients

    @property
    def lifted(self) -> Estimate:
        """As a point of the full model."""
        return replace(self.estimate, coefficients=self.coordinates, rivals=())


@dataclass(frozen=True, slots=True)
class Nested:
    """Two fits, one inside the other."""

    larger: Fitted
    smaller: Fitted

    @property
    def df(self) -> int:
        return self.larger.rank - self.smaller.rank

    @property
    def log_ratio(self) -> float:
        """NaN where there is nothing to test, or a fit failed."""
        larger, smaller = self.larger.estimate, self.smaller.estimate
        usable = self.df and larger.converged and smaller.converged
        return max(larger.loglik - smaller.loglik, 0.0) if usable else math.nan

    @property
    def tested(self) -> Array:
        """Orthonormal rows for what the larger adds, in its own coordinates."""
        return complement((self.larger.columns.T @ self.smaller.columns).T).T


Terms = tuple[Term, ...]


@dataclass(frozen=True)
class Pair:
    """The two models of a test that changes more than the mean's columns."""

    larger: "Fits"
    smaller: "Fits"
    terms: tuple[Terms, Terms]  # That the mean keeps in each.
    wiggle: Wiggle | None = None  # If the smaller lacks these bends.

    @property
    def parts(self) -> tuple[tuple["Fits", Terms], ...]:
        return (self.larger, self.terms[0]), (self.smaller, self.terms[1])

    def fitted(self) -> tuple[Fitted, Fitted]:
        larger, smaller = alike([self.larger, self.smaller])
        return larger.with_terms(self.terms[0]), smaller.with_terms(self.terms[1])

    def gain(self) -> tuple[float, int]:
        """The log likelihood ratio and its df."""
        ours, theirs = pair = self.fitted()
        df = (
            self.larger.model.scale_count - self.smaller.model.scale_count + ours.rank - theirs.rank
        )
        gain = ours.estimate.loglik - theirs.estimate.loglik
        errors = [x.integration.error for x in pair]
        # Two integrals of one likelihood differ a little, which is no gain.
        blur = 2 * math.hypot(*errors) + (HIGHER if any(errors) else 0.0)
        # Brownian motion has no parameter to lose, and so can fit worse than no structure.
        if df and gain <= blur:
            gain = 0.0
        return gain if all(each.estimate.converged for each in pair) else math.nan, df


class Fits:
    def __init__(self, model: Model, laplace_allowed: bool = True) -> None:
        self.model, self.laplace_allowed = model, laplace_allowed
        self._fitted: dict[tuple[str, ...], Fitted] = {}
        self.restarts: tuple[Estimate, ...] = ()  # Points that beat an earlier maximum.

    @cached_property
    def problem(self) -> AnyProblem:
        problem = make_problem(self.model, pattern_of(self.model))
        if self.model.family.continuous:
            check_noise(self.model, problem)
        return problem

    def problem_of(self, fitted: Fitted) -> AnyProblem:
        whole = fitted is self.best
        problem = self.problem if whole else self.problem.restricted(fitted.columns)
        if isinstance(problem, GaussianProblem):
            return problem
        return problem.integrated(fitted.integration)

    def _fit(
        self, problem: AnyProblem, start: Estimate | None = None, whole: Fitted | None = None
    ) -> tuple[Estimate, Integration]:
        if isinstance(problem, GaussianProblem):
            return problem.fit(start), Integration()
        if nodes := self.model.asked.quadrature:
            asked = Integration(nodes if problem.one_intercept else 1)
            return problem.integrated(asked).fit(start), asked
        like = (whole.estimate, whole.integration) if whole else None
        return fit_integrated(problem, start, like, self.laplace_allowed)

    @cached_property
    def best(self) -> Fitted:
        announce("Maximum likelihood")
        start = replace(self.restarts[-1], rivals=self.restarts[:-1]) if self.restarts else None
        return Fitted(np.eye(self.model.rank), *self._fit(self.problem, start))

    def restart(self, higher: Estimate) -> None:
        """Forget all that rests on the maximum. Tables made from it are then made again."""
        if len(self.restarts) < MOST_RESTARTS:
            self.restarts += (higher,)
            self._fitted.clear()
            for name in ("best", "separation", "group_effects", "linear_predictor", "pearson"):
                vars(self).pop(name, None)

    def restarter(self) -> Callable[[Estimate], None]:
        """`restart` for work on the present maximum, which may be heard from only once."""
        revision = len(self.restarts)
        return lambda higher: self.restart(higher) if len(self.restarts) == revision else None

    def try_start(self, other: Estimate, error: float = 0.0) -> None:
        """Restart from this peak, or fit of a sub-model, if it is better than the maximum."""
        best = self.best.estimate
        margin = HIGHER + 3 * error if best.converged else -HIGHER
        if other.converged and other.loglik > best.loglik + margin and not self.out_of_reach:
            self.restart(other)

    @property
    def out_of_reach(self) -> bool:
        """Whether the integral over the group effects is."""
        return math.isinf(self.best.integration.error)

    def within(self, columns: Array) -> Fitted:
        if columns.shape[1] == self.model.rank:
            return self.best
        whole, best = self.best, self.best.estimate
        start = best.projected(columns) if best.converged and not self.separation else None
        if self.out_of_reach:
            return Fitted(columns, best.projected(columns), whole.integration)
        fitted = Fitted(columns, *self._fit(self.problem.restricted(columns), start, whole))
        self.try_start(fitted.lifted, math.hypot(fitted.integration.error, whole.integration.error))
        return fitted

    def with_terms(self, terms: Sequence[Term]) -> Fitted:
        key = tuple(term.name for term in terms)
        if len(terms) == len(self.model.terms):
            return self.best
        model = self.model
        fitted = self._fitted.get(key) or self.within(
            model.for_each_predictor(model.design.subspace(terms))
        )
        if len(self._fitted) * fitted.columns.size < MOST_KEPT:
            self._fitted[key] = fitted
        return fitted

    def without_contrast(self, contrast: Array) -> Fitted:
        """With this function of the coefficients held at zero."""
        return self.within(complement(contrast))

    def type_two(self, term: Term) -> Nested:
        announce(f"Testing {term.name}")
        sets = self.model.design.type_two(term)
        smaller, larger = self.with_terms(sets[1]), self.with_terms(sets[0])
        if larger is not self.best and smaller.estimate.loglik > larger.estimate.loglik + HIGHER:
            start = smaller.lifted.projected(larger.columns)
            problem = self.problem.restricted(larger.columns)
            larger = Fitted(larger.columns, *self._fit(problem, start, self.best))
            self._fitted[tuple(each.name for each in sets[0])] = larger
        return Nested(larger, smaller)

    @property
    def uses_laplace(self) -> bool:
        return self.model.mixed and not self.model.gaussian and self.best.integration.is_laplace

    @cached_property
    def without_laplace(self) -> "Fits":
        asked = replace(self.model.asked, quadrature=None)
        return Fits(replace(self.model, asked=asked), laplace_allowed=False)

    def _side_pairs(self) -> Iterator[tuple[str, Pair]]:
        model, whole = self.model, (self.model.terms, self.model.terms)
        for side in model.sides:
            made, both = {tuple(term.name for term in side.terms): self}, {}
            for term in side.terms:
                larger, smaller = both[term.name] = [
                    made.setdefault(tuple(x.name for x in terms), Fits(model.keeping(side, terms)))
                    for terms in side.design.type_two(term)
                ]
                yield side.named(term.name), Pair(larger, smaller, whole)
            for name, (own, other) in model.in_both_parts.items() if side is model.zeros else ():
                larger, smaller = both[other.name]
                yield name, Pair(larger, smaller, model.design.type_two(own))

    def _smooth_pairs(self) -> Iterator[tuple[str, Pair]]:
        """Whether x matters, and whether it does so along a curve."""
        model, made = self.model, {self.model.wiggles: self}

        def keeping(terms: Terms) -> Fits:
            kept = tuple(x for x in model.wiggles if x.smooth.name in {t.name for t in terms})
            others = (x for x in model.covariances if x in kept or x not in model.wiggles)
            return made.setdefault(kept, Fits(replace(model, covariances=tuple(others))))

        for wiggle in model.wiggles:
            [term] = (each for each in model.terms if each.name == wiggle.smooth.name)
            terms = model.design.type_two(term)
            larger, smaller = map(keeping, terms)
            yield term.name, Pair(larger, smaller, terms, wiggle)
            if term.column_names:
                yield wiggle.name, Pair(larger, smaller, (terms[0], terms[0]), wiggle)

    @cached_property
    def model_pairs(self) -> dict[str, Pair]:
        """For each tested term but the mean's lines: the Type II models with it and without."""
        model, pairs = self.model, dict(chain(self._smooth_pairs(), self._side_pairs()))
        for covariance in model.structures:
            if covariance.is_term:
                pairs[covariance.name] = self.against(Fits(model.without(covariance)))
        return pairs

    def against(self, smaller: "Fits") -> Pair:
        return Pair(self, smaller, (self.model.terms, smaller.model.terms))

    @cached_property
    def separation(self) -> Separation:
        if self.model.gaussian and not (self.model.mixed and self.model.scattered):
            return Separation()  # Without waiting for the maximum.
        return self.separation_at(self.best.estimate)

    def separation_at(self, best: Estimate) -> Separation:
        model = self.model
        if not isinstance(self.problem, GaussianProblem):
            return find_separation(self.problem, best)
        if not (model.mixed and model.scattered):
            return Separation()
        # The groups' effects can take all the variance of some rows.
        sds = model.fitted_laws(np.zeros(model.n), best.nuisance).given.dispersion
        spreads = np.linalg.norm(self.problem.pattern.loadings(best.factor), axis=0)
        ratios = sds / np.hypot(sds, spreads)
        return free_directions([dispersion_margins(model.sides[0].basis, 1, ratios, best)])

    @cached_property
    def group_effects(self) -> Array:
        return self.problem.group_effects(self.best.estimate)

    @cached_property
    def linear_predictor(self) -> Array:
        """With each group's effect at its mode."""
        eta = self.model.fixed_part(self.best.estimate.coefficients)
        if self.model.mixed:
            add_effects(self.problem.pattern, self.group_effects, eta)
        return eta

    @property
    def given(self) -> Given:
        """What sets each row's distribution at the maximum."""
        return self.model.fitted_laws(self.linear_predictor, self.best.estimate.nuisance).given

    @cached_property
    def pearson(self) -> float:
        """Pearson's chi-square."""
        family, response, given = self.model.family, self.model.response, self.given
        errors = family.observed(response.y, response.size) - family.mean(given)
        variance = family.variance(given)
        usable = variance > 1e-3 * family.least_variance  # Separated rows add only rounding.
        return float((errors[usable] ** 2 / variance[usable]).sum())


def alike(models: Sequence[Fits]) -> list[Fits]:
    """The same, unless that would set Laplace's approximation against a better one."""
    integrated = [fits for fits in models if fits.model.mixed and not fits.model.gaussian]
    asked = {fits.model.asked.quadrature for fits in integrated}
    if len(asked) < 2 and len({fits.uses_laplace for fits in integrated}) < 2:
        return list(models)
    rough = [fits for fits in integrated if fits.model.asked.quadrature or fits.uses_laplace]
    return [fits.without_laplace if fits in rough else fits for fits in models]
