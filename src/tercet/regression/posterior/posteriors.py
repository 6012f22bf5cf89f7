"""The posteriors of a model and its sub-models, and Bayes factors between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tercet.arrays import Array
from tercet.design.design import orthonormalise
from tercet.design.terms import Term
from tercet.errors import InputError
from tercet.inference.precision import UNKNOWN, Evidence
from tercet.progress import announce
from tercet.regression.likelihood.fits import Fits, Terms
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.partial import PartialProblem
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.likelihood.separation import find_separation
from tercet.regression.model.coefficient_priors import CoefficientPriors, for_each_predictor
from tercet.regression.model.priors import prior_tables
from tercet.regression.posterior.posterior import Posterior, evidence


@dataclass(frozen=True, slots=True)
class Candidate:
    """One model's posterior, whose coefficients multiply `columns` of the design's basis."""

    posterior: Posterior
    columns: Array
    improper: frozenset[str]  # The parameters whose priors do not integrate to 1.
    link: str  # A prior that is flat on one scale is not flat on another.


def bayes_factor(first: Candidate, second: Candidate) -> Evidence:
    """UNKNOWN unless they share their improper priors, whose arbitrary constants then cancel."""
    if first.improper != second.improper or (first.improper and first.link != second.link):
        return UNKNOWN
    return evidence([first.posterior, second.posterior])


class Posteriors:
    def __init__(
        self, fits: Fits, scale: float = 1.0, unscaled: "Posteriors | None" = None
    ) -> None:
        self.fits, self.model, self.scale = fits, fits.model, scale
        self.priors = CoefficientPriors(fits.model.mean, scale)
        self._unscaled = unscaled or self

    def rescaled(self, scale: float) -> "Posteriors":
        """With the effects' priors this many times as wide, and no spare precision."""
        return Posteriors(self.fits, scale, self)

    @cached_property
    def empty(self) -> Candidate:
        return self._candidate(())

    def with_terms(self, terms: Sequence[Term]) -> Candidate:
        # A model without effects is the same at every scale.
        return self._candidate(terms) if terms or self.model.sides else self._unscaled.empty

    def _candidate(self, terms: Sequence[Term]) -> Candidate:
        model = self.model
        coordinates = for_each_predictor(self.priors.coordinates(terms), model.family)
        flat = [block.flat for block in coordinates.blocks]
        improper = {block.name for block in coordinates.blocks if block.flat}
        sizes = [block.size for block in coordinates.blocks]
        if improper - {"Intercept"}:
            self._check_proper(coordinates.columns[:, np.repeat(flat, sizes)])
        dispersion = model.family.dispersion
        if dispersion and dispersion.has_units and dispersion.name not in model.priors.stated:
            improper.add(dispersion.name)
        problem = self.fits.problem.restricted(coordinates.columns)
        if isinstance(problem, PartialProblem):
            problem = problem.for_sampling()
        prior = prior_tables(model, coordinates.blocks, bool(self.fits.separation), self.scale)
        peaks = partial(self._peaks, terms, coordinates.columns)
        posterior = Posterior(problem, prior, model.asked.seed, self.scale != 1, peaks)
        return Candidate(
            posterior, coordinates.columns, frozenset(improper), self.model.family.link.name
        )

    def _peaks(self, terms: Sequence[Term], columns: Array) -> list[Estimate]:
        """The likelihood's, with the coefficients of these columns."""
        fitted = self.fits.with_terms(terms)
        change = np.linalg.lstsq(columns, fitted.columns)[0]
        peaks = fitted.estimate, *fitted.estimate.rivals
        return [replace(peak, coefficients=change @ peak.coefficients) for peak in peaks]

    def _check_proper(self, flat_columns: Array) -> None:
        if isinstance(self.fits.problem, GeneralisedProblem):
            problem = self.fits.problem.ungrouped().restricted(orthonormalise(flat_columns)[0])
            if find_separation(problem, problem.fit()).affects(np.eye(len(problem.design))).any():
                raise InputError(
                    "With flat priors this posterior is improper: the data are separated, so "
                    "nothing stops a coefficient from growing without limit. Use the default "
                    "priors, or state proper ones such as normal(0, 2.5)."
                )

    @cached_property
    def whole(self) -> Candidate:
        return self.with_terms(self.model.terms)

    def term_factors(self) -> dict[str, Evidence | None]:
        """Type II Bayes factors; None for a term that the others make redundant."""
        pairs = {term.name: self.model.design.type_two(term) for term in self.model.lines}
        keys = {
            name: [tuple(t.name for t in terms) for terms in pair] for name, pair in pairs.items()
        }
        made = {tuple(term.name for term in self.model.terms): self.whole}
        factors: dict[str, Evidence | None] = {}
        for number, (name, pair) in enumerate(pairs.items(), 1):
            announce(f"Bayes factor for {name} ({number} of {len(pairs)})")
            for key, terms in zip(keys[name], pair, strict=True):
                if key not in made:
                    made[key] = self.with_terms(terms)
            larger, smaller = (made[key] for key in keys.pop(name))
            redundant = larger.columns.shape == smaller.columns.shape
            factors[name] = None if redundant else bayes_factor(larger, smaller)
            # Each holds a copy of the design, so keep only those that are needed again.
            made = {key: made[key] for later in keys.values() for key in later if key in made}
        shared = {(self.fits, tuple(term.name for term in self.model.terms)): self.whole}
        for name, models in self.fits.model_pairs.items():
            announce(f"Bayes factor for {name}")
            larger, smaller = (self._of(*part, shared) for part in models.parts)
            first, second = models.larger.model, models.smaller.model
            alike = (
                first.covariances == second.covariances and first.scale_count == second.scale_count
            )
            redundant = alike and larger.columns.shape == smaller.columns.shape
            factors[name] = None if redundant else bayes_factor(larger, smaller)
        return {name: factors[name] for name in self.model.term_names}

    def _of(self, fits: Fits, terms: Terms, made: dict[Any, Candidate]) -> Candidate:
        if (key := (fits, tuple(term.name for term in terms))) not in made:
            made[key] = Posteriors(fits, self.scale).with_terms(terms)
        return made[key]
