"""A fit's posterior draws and Bayes factors, each up to a stated Monte Carlo error."""

import sys
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.inference.precision import CHAINS, LEAST_ESS, MOST_RHAT, UNKNOWN, Evidence
from tercet.messages import Code
from tercet.progress import announce
from tercet.regression.likelihood.bends import with_bends
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.problem import Points
from tercet.regression.posterior.posterior import Draws, evidence
from tercet.regression.posterior.posteriors import Candidate, Posteriors
from tercet.regression.posterior.sampler import Sample
from tercet.results.working import Workspace, lazy

DRAWS_PER_CHAIN, MANY_ROWS = 8, 20_000  # With many rows, one draw of each chain is tried.


def _has_one_peak(fits: Fits) -> bool:
    problem = fits.problem
    if isinstance(problem, GaussianProblem):
        return not problem.coordinates.size
    return problem.rows.log_concave and not (problem.dispersed or len(problem.block_of))


def _check_maximum(fits: Fits, sample: Sample, columns: Array) -> None:
    """Climb again from the likeliest draw, if it beats the maximum or the two answers lie apart.

    Any gap that is left between them is then the prior's doing.
    """
    if _has_one_peak(fits):
        return
    best, problem = fits.best.estimate, fits.problem_of(fits.best)
    count = DRAWS_PER_CHAIN if fits.model.n < MANY_ROWS else 1
    kept = np.linspace(0, sample.betas.shape[1] - 1, count).astype(int)
    draws = [
        replace(at, converged=best.converged) for at in sample.whole(columns, kept).estimates()
    ]
    heights = np.fmax(problem.heights(draws), -np.inf)
    spreads = np.array([[np.linalg.norm(each.factor), each.dispersion] for each in (best, *draws)])
    values = np.hstack([[each.coefficients for each in (best, *draws)], spreads])
    # The priors' pull is printed from a shift of about a third of a standard deviation.
    apart = np.abs(values[0] - np.median(values[1:], axis=0)) > 0.25 * values[1:].std(axis=0)
    if apart.any() or not heights.max() < best.loglik:
        fits.try_start(problem.climb(draws[int(np.argmax(heights))]))


class FitPosterior:
    def __init__(self, posteriors: Posteriors, workspace: Workspace) -> None:
        self.posteriors, self.workspace = posteriors, workspace
        self._fits, self._model = posteriors.fits, posteriors.model
        self.contrasts = self._model.estimable
        self.names = [*self.contrasts, *self._model.scale_names]
        self.exists = bool(self.names) and not self._model.family.quasi

    @property
    def whole(self) -> Candidate:
        """The model with all its terms."""
        return self.posteriors.whole

    @property
    def refusal(self) -> str:
        if not self.names:
            return "A Cox model without terms has no parameters, and so no posterior."
        return (
            f"The {self._model.family.name} family has no likelihood, and so no posterior. "
            "Use negbin for counts, or binomial with a group term for proportions."
        )

    def _printed(self, sample: Sample) -> Array:
        (_, length, size), (factors, nuisances) = sample.betas.shape, sample.scales()
        values, count = np.empty((len(self.names), CHAINS * length)), len(self.contrasts)
        rows = np.array([each.coefficients for each in self.contrasts.values()])
        rows = rows.reshape(count, len(self.whole.columns))
        values[:count] = rows @ self.whole.columns @ sample.betas.reshape(-1, size).T
        for row, contrast in zip(values, self.contrasts.values(), strict=False):
            if contrast.nuisance.size:
                row += contrast.of_nuisance(nuisances)
        if scales := self._model.printed_scales(factors, nuisances):
            values[count:] = list(scales.values())
        return values.reshape(-1, CHAINS, length)

    @lazy
    def drawn(self) -> Draws:
        if not self.exists:
            raise InputError(self.refusal)
        announce("Sampling the posterior")
        tail = (1 - self._model.asked.level) / 2
        drawn = self.whole.posterior.draw(self._printed, np.array([0.5, tail, 1 - tail]))
        _check_maximum(self._fits, drawn.sample, self.whole.columns)
        return drawn

    @property
    def draws(self) -> dict[str, Array]:
        """By printed name, as chains × draws."""
        return dict(zip(self.names, self.drawn.values, strict=True)) if self.exists else {}

    @lazy
    def effects(self) -> tuple[Array, Indices]:
        """Draws of the group effects, and the draws of each chain that they go with."""
        announce("Drawing the group effects")
        return self.whole.posterior.group_effects(self.drawn.sample)

    def thinned(self, most: int) -> tuple[Points, Array | None]:
        """Evenly spaced draws, with those of any group effects."""
        sample, effects = self.drawn.sample, None
        kept: Indices = np.arange(sample.betas.shape[1])
        if self._model.mixed:
            effects, kept = self.effects
            kept = kept[: effects.shape[1]]
        chosen = np.linspace(0, len(kept) - 1, min(most // CHAINS, len(kept))).astype(int)
        kept = kept[chosen]
        effects = None if effects is None else np.concatenate(effects[:, chosen])
        return sample.whole(self.whole.columns, kept), effects

    def points(self) -> Points:
        """The draws, chain by chain. With smooths they are fewer, and hold the bends too."""
        if not self._model.wiggles:
            return self.drawn.sample.whole(self.whole.columns)
        return with_bends(self._fits, *self.thinned(sys.maxsize))

    @property
    def unconverged(self) -> list[str]:
        if not self.exists:
            return []
        return [self.names[j] for j in np.flatnonzero(self.drawn.unconverged)]

    def sampling_notes(self) -> list[str]:
        if not self.unconverged:
            return []
        note = (
            f"Sampling reached its limit on effort before {', '.join(self.unconverged[:6])} had "
            f"R-hat under {MOST_RHAT} and {LEAST_ESS:,} effective draws. Treat the posterior as "
            "rough, or simplify the model."
        )
        return [Code.ROUGH.note(note)]

    @lazy
    def _factors(self) -> Mapping[str, Evidence | None]:
        """UNKNOWN where a flat prior forbids one, and None where there is nothing to test."""
        if not self.exists:
            return {term.name: None for term in self._model.terms}
        return self.posteriors.term_factors()

    @property
    def factors(self) -> dict[str, Evidence]:
        return {name: found or UNKNOWN for name, found in self._factors.items()}

    def factor_notes(self) -> list[str]:
        notes: list[str] = []
        if refused := [name for name, found in self._factors.items() if found is UNKNOWN]:
            remedy = "Use the default priors, or state a proper one"
            if not self._model.frame.fixed.intercept and not self._model.priors.stated:
                remedy = "Keep the intercept in the formula"
            note = (
                f"There is no Bayes factor for {', '.join(refused)}: a flat prior on what is "
                f"tested would make it arbitrary. {remedy}."
            )
            notes.append(Code.NO_ANSWER.note(note))
        if rough := [name for name, found in self.factors.items() if not found.precise]:
            note = (
                f"The Bayes factor for {', '.join(rough)} reached the limit on effort before its "
                "numerical error was small. Read it with that error."
            )
            notes.append(Code.ROUGH.note(note))
        return notes

    @lazy
    def evidence(self) -> Evidence:
        if not self.exists or self.whole.improper - {"Intercept", "sigma"}:
            return UNKNOWN
        announce("Integrating the evidence")
        found, model = evidence([self.whole.posterior]), self._model
        return replace(found, value=found.value + model.family.log_evidence_shift(model.response))
