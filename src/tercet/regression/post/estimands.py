"""Functions of the coefficients, such as means and their differences, and their three intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

import numpy as np
from scipy.special import stdtrit

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.inference.diagnostics import diagnose
from tercet.inference.precision import Evidence
from tercet.inference.references import central_chances
from tercet.messages import Code, listing
from tercet.progress import announce
from tercet.regression.answers.fit_notes import no_likelihood
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.sources import FitBayes, FitFrequentist, FitLikelihood, OfFit
from tercet.regression.likelihood.fits import Nested
from tercet.regression.likelihood.problem import Estimate, Points
from tercet.regression.model.model import Model
from tercet.regression.parameters import Contrast
from tercet.regression.post.reference_grid import Cell
from tercet.regression.post.response_scale import response_scale
from tercet.results.rows import ConfidenceRow, CredibleRow, Peak, SupportRow, TestRow
from tercet.results.sources import BayesSource, FrequentistSource, LikelihoodSource, chain_summaries
from tercet.results.working import warn

Row = TypeVar("Row")
Weighted = Sequence[tuple[float, Cell]]  # A sum of cells, each times its weight.


@dataclass(frozen=True)
class Printing:
    """From the scale of the model to the one asked for."""

    inverse: Callable[[Array], Array] = np.asarray
    slope: Callable[[Array], Array] = np.ones_like
    words: str = ""  # Empty unless it changes them.


def _open_ended(logs: Array) -> Array:
    """The link's own inverse stops short of infinity, which an open interval needs."""
    with np.errstate(over="ignore"):
        return np.exp(logs)


def printing_means(model: Model, scale: str) -> Printing:
    if not (is_response(scale) and (own := response_scale(model))):
        return Printing()
    words = f"that of the response, from the {own.name} {'scale' if own.is_written else 'link'}"
    if model.family.partial:
        words = "hazards, as multiples of that of the average row"
    inverse = _open_ended if own.name == "log" and not own.is_written else own.inverse
    return Printing(inverse, own.slope, words + (f" ({own.centre}s)" * own.geometric))


def printing_ratios(model: Model, scale: str) -> Printing:
    if not (is_response(scale) and (own := response_scale(model))):
        return Printing()
    if not own.ratios:
        raise InputError(
            f"A difference on the {own.name} scale is not a ratio of anything. Keep the link "
            "scale, or ask for the means on the response scale."
        )
    ratio = _Exponential(own.log_base)
    return Printing(ratio.value, ratio.slope, own.ratios)


@dataclass(frozen=True)
class _Exponential:
    rate: float

    def value(self, x: Array) -> Array:
        return np.exp(self.rate * x)

    def slope(self, x: Array) -> Array:
        return self.rate * self.value(x)


def is_response(scale: str) -> bool:
    if scale not in ("link", "response"):
        raise InputError(f'The scale is "link" or "response", not "{scale}".')
    return scale == "response"


class Estimands:
    """Named linear functions of the coefficients, in families, and the scale to print them on."""

    is_linear = True
    no_factor = ""  # Why a contrast has no Bayes factor, if it is not linear.

    def __init__(
        self,
        fitted: FittedModel,
        families: Sequence[Mapping[str, Array]],
        printing: Printing,
        offsets: Mapping[str, float] | None = None,
    ) -> None:
        """Each is a row of the design, to which any offset is added before it is printed."""
        self.fitted, self.printing, self._offsets = fitted, printing, offsets or {}
        self.transformed, model = bool(printing.words), fitted.model
        if model.family.predictors > 1:
            raise InputError(
                "Categories without an order have no means or slopes. predict() gives each one's "
                "chance, with its interval, and the coefficients are log odds against the first."
            )
        self.families = [list(family) for family in families]
        rows = {name: row for family in families for name, row in family.items()}
        self.names, matrix = list(rows), np.array(list(rows.values())).T
        known = model.can_estimate(matrix) & matrix.any(axis=0)
        found = {name: model.in_basis(rows[name]) for name in compress(rows, known)}
        self.contrasts = {name: Contrast(row[: model.rank]) for name, row in found.items()}
        self._bends = {name: row[model.rank :] for name, row in found.items()}

    # On the scale of the model, for those that can be estimated.

    def confidence(self, name: str, level: float) -> ConfidenceRow:
        return self.fitted.tests.contrast(self.contrasts[name], level)

    def test(self, name: str) -> TestRow:
        return self.fitted.tests.single(self.contrasts[name])

    def support(self, name: str) -> SupportRow:
        return self.fitted.support(self.contrasts[name])

    def log_ratio(self, name: str) -> float:
        fits = self.fitted.fits
        return Nested(fits.best, fits.without_contrast(self.contrasts[name].coefficients)).log_ratio

    def covariance(self, names: Sequence[str]) -> Array:
        rows = np.array([self.contrasts[name].coefficients for name in names])
        return rows @ self.fitted.tests.covariance @ rows.T

    def normal_ends(self) -> tuple[Array, Array, Array]:
        """The estimates, their standard errors and their df."""
        tests, rows = self.fitted.tests, np.array([x.coefficients for x in self.contrasts.values()])
        errors = np.sqrt(((rows @ tests.covariance) * rows).sum(axis=1))
        return rows @ tests.estimate.coefficients, errors, tests.degrees(rows)

    def _linear(self, name: str, size: int) -> Contrast:
        """In so many coefficients, which may or may not include the bends."""
        contrast = self.contrasts[name]
        whole = np.append(contrast.coefficients, self._bends[name])
        return contrast._replace(coefficients=whole[:size])

    def tangent(self, name: str, point: Estimate) -> Contrast:
        return self._linear(name, len(point.coefficients))

    def points(self) -> Points:
        return self.fitted.posterior.drawn.sample.whole(self.fitted.posterior.whole.columns)

    def values(self, name: str, points: Points) -> Array:
        return points.values_of(self._linear(name, points.coefficients.shape[1]))

    # On the scale that is printed.

    def printed(self, name: str, values: Sequence[float] | Array) -> Array:
        return self.printing.inverse(np.asarray(values) + self._offsets.get(name, 0.0))

    def printed_row(self, name: str, row: ConfidenceRow) -> ConfidenceRow:
        slope = self.printing.slope(np.array(row.estimate + self._offsets.get(name, 0.0)))
        estimate, lower, upper = self.printed(name, [row.estimate, row.lower, row.upper])
        return row._replace(estimate=estimate, se=row.se * float(slope), lower=lower, upper=upper)

    def band(self) -> Array:
        """Estimates, lower and upper ends by a t on the model's scale, for many rows at once."""
        tests, known = self.fitted.tests, self.contrasts
        found = dict.fromkeys(self.names, np.full(3, np.nan))
        if known and tests.estimate.converged:
            values, errors, degrees = self.normal_ends()
            reach = errors * stdtrit(degrees, (1 + self.fitted.settings.level) / 2)
            ends = values[:, None] + np.outer(reach, [0, -1, 1])
            found |= {name: self.printed(name, own) for name, own in zip(known, ends, strict=True)}
        return np.array(list(found.values())).T

    def completed(self, rows: Mapping[str, Row], blank: Row) -> dict[str, Row]:
        warn(self.fitted.warnings)
        return {name: rows.get(name, blank) for name in self.names}

    def cautions(self) -> Iterator[str]:
        yield from no_likelihood(self.fitted.model)
        if lost := [name for name in self.names if name not in self.contrasts]:
            yield Code.NO_ANSWER.note(
                f"{listing(lost)} cannot be estimated, because a combination of levels that is "
                "needed has no rows. Use by= to look within the levels of the other factor."
            )


class OfEstimands(OfFit):
    def __init__(self, estimands: Estimands) -> None:
        super().__init__(estimands.fitted)
        self.estimands = estimands


class MeanConfidence(OfEstimands, FrequentistSource):
    def _on_link_scale(self) -> dict[str, ConfidenceRow]:
        estimands, level = self.estimands, self.fitted.settings.level
        # That a mean is zero is seldom a hypothesis, so it is not tested.
        return {
            name: estimands.confidence(name, level)._replace(statistic=np.nan, p=np.nan)
            for name in estimands.contrasts
        }

    def coefficients(self) -> Mapping[str, ConfidenceRow]:
        estimands = self.estimands
        rows = {name: estimands.printed_row(name, r) for name, r in self._on_link_scale().items()}
        return estimands.completed(rows, ConfidenceRow())

    def method(self) -> str:
        return FitFrequentist(self.fitted).method()


class MeanSupport(OfEstimands, LikelihoodSource):
    def coefficients(self) -> Mapping[str, SupportRow]:
        estimands, rows = self.estimands, {}
        for name in estimands.contrasts if self.fitted.has_maximum else ():
            announce(f"Profiling {name}")
            rows[name] = SupportRow(*estimands.printed(name, estimands.support(name)))
        return estimands.completed(rows, SupportRow())

    def peak(self) -> Peak:
        return FitLikelihood(self.fitted).peak()

    def notes(self) -> list[str]:
        return list(no_likelihood(self.fitted.model))


class MeanPosterior(OfEstimands, BayesSource):
    def _on_link_scale(self) -> dict[str, Array]:
        posterior, estimands = self.fitted.posterior, self.estimands
        if not posterior.exists:
            return {}
        points, shape = estimands.points(), (len(posterior.drawn.sample.betas), -1)
        warn(posterior.sampling_notes())
        return {name: estimands.values(name, points).reshape(shape) for name in estimands.contrasts}

    def draws(self) -> Mapping[str, Array]:
        return {name: self.estimands.printed(name, x) for name, x in self._on_link_scale().items()}

    def coefficients(self) -> Mapping[str, CredibleRow]:
        rows, chances = dict[str, CredibleRow](), central_chances(self.fitted.settings.level)
        for name, values in self.draws().items():
            rows |= chain_summaries([name], values[None], diagnose(values[None], chances))
        return self.estimands.completed(rows, CredibleRow())

    def priors(self) -> dict[str, str]:
        return FitBayes(self.fitted).priors()

    def evidence(self) -> Evidence:
        return self.fitted.posterior.evidence

    def notes(self) -> list[str]:
        return self.fitted.posterior.sampling_notes()

    def method(self) -> str:
        return "the fit's posterior"
