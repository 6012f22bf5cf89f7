"""A factor's estimated means, for any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tercet.design.censored_response import measured_part
from tercet.errors import InputError
from tercet.language.expressions import Name
from tercet.messages import Code
from tercet.regression.answers.description import describe_model
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.sources import FitLikelihood
from tercet.regression.checking.checks import lasting_notes
from tercet.regression.model.model import Model
from tercet.regression.post.estimands import Estimands, MeanConfidence, MeanPosterior, MeanSupport
from tercet.regression.post.fitted_data import data_pictures
from tercet.regression.post.levels import Levels, Where
from tercet.regression.post.mean_estimands import mean_estimands
from tercet.regression.post.response_scale import response_scale
from tercet.regression.post.with_zeros import WithZeros
from tercet.regression.response.links import IDENTITY
from tercet.render.pictures import Picture
from tercet.results.analysis import Account, Analysis, Sources, Titled
from tercet.results.intervals import three_intervals
from tercet.results.record import Story, TermRecord
from tercet.results.trial import Ruling, Wider
from tercet.results.working import lazy, quietly


class Means(Titled):
    """A row of `.coefficients` for each mean or contrast. Only contrasts are also `.terms`."""

    adjustment = "unadjusted"

    def __init__(
        self,
        levels: Levels,
        estimands: Estimands,
        sources: Sources,
        story: Story,
        tested: bool,
        fit: Analysis | None,
        remarks: Sequence[str] = (),
    ) -> None:
        """`fit` is None where the model is a wider one, that the user has not seen."""
        fitted, model = estimands.fitted, estimands.fitted.model
        self.fitted_model, self._columns, self._fit = fitted, levels.compared or levels.within, fit
        # The link named in a record is that of its estimates.
        link = IDENTITY if estimands.transformed else model.family.link
        names = estimands.names if tested else []
        self._terms = tuple(TermRecord(name=n, kind="groups", coefficients=(n,)) for n in names)
        undone = response_scale(model) if estimands.transformed else None
        self._axis = (
            f"{story.title.split()[0]} of {undone.response if undone else model.response.name}"
        )
        if link is not IDENTITY:
            self._axis += f" ({link.name} scale)"
        question = replace(describe_model(model), terms=self._terms, link=link.name)
        cautions = [*estimands.cautions(), *_on_the_scale(model, estimands), *remarks]
        super().__init__(question, sources, story, cautions, workspace=fitted)

    @property
    def as_written(self) -> Account:
        account, fitted = super().as_written, describe_model(self.fitted_model.model)
        return account._replace(paper=partial(account.paper, fitted=fitted))  # type: ignore[call-arg]

    def _remarks(self) -> Sequence[str]:
        of_maximum = FitLikelihood(self.fitted_model).notes()
        return [*lasting_notes(self.fitted_model.fits), *of_maximum, *self._known_notes]

    def _verdict_notes(self) -> list[str]:
        if self._ruling().safer or not self._fit:
            return self._ruling().notes
        return [*self._ruling().notes, *self._fit.trial.ruling.notes_for_others]

    def _data_pictures(self) -> Sequence[Picture]:
        known = self.fitted_model.model.frame.columns
        columns = {name for name in known if any(name in own for own in self._columns)}
        every = data_pictures(self.fitted_model, (), len(known))
        return [each for each in every if columns & set(each.name.split(", "))]

    def _interval_pictures(self) -> Sequence[Picture]:
        names = list(self.frequentist.coefficients.index)
        return three_intervals(self.record, {self._axis: names}, self._terms)


def _on_the_scale(model: Model, estimands: Estimands) -> Iterator[str]:
    if model.family.shifts_mean:
        yield f"On the response scale these are {model.family.centre}s. For means, use predict()."
    if model.inflated and not isinstance(estimands, WithZeros):
        what = (
            "as they would be without the hurdle"
            if model.family.truncated
            else "apart from the extra zeros"
        )
        yield (
            f"These values describe the counts {what}. For the mean of all "
            "counts, give include_zeros=True (--include-zeros)."
        )


class AskedMeans(NamedTuple):
    where: Where
    scale: str = "link"
    include_zeros: bool = False


class _LevelMeans(Means):
    """They test nothing, and so follow whichever model the fit's verdicts do."""

    asked: AskedMeans

    @lazy
    def _followed(self) -> Ruling:
        ruling = self._fit.trial.ruling if self._fit else Ruling()
        if not (ruling.safer and ruling.safer.same_rows):
            return Ruling()
        asked, fitted = self.asked, ruling.safer.result.fitted_model
        if self.fitted_model.model.family.link is IDENTITY is not fitted.model.family.link:
            asked = asked._replace(scale="response")
        with quietly():
            wider = means(fitted, asked)
        return Ruling({}, Wider(wider, ruling.safer.formula), ruling.reasons)

    def _ruling(self) -> Ruling:
        return self._followed


def _centre_on_thresholds(estimands: Estimands) -> str:
    """The latent scale has no origin of its own, and the design's is the first threshold."""
    advice = "For each category's chance and the mean score, use predict()."
    if estimands.transformed:
        raise InputError(f"Ordered categories have means only on the latent (link) scale. {advice}")
    model = estimands.fitted.model
    cuts = len(model.response.categories) - 1
    nuisance = np.zeros(1 + model.layout.size)
    nuisance[1:cuts] = -1 / cuts
    estimands.contrasts = {n: c._replace(nuisance=nuisance) for n, c in estimands.contrasts.items()}
    return f"These means are on the latent logit scale, measured from the mean threshold. {advice}"


def means(fitted: FittedModel, asked: AskedMeans, fit: Analysis | None = None) -> Means:
    model, levels = fitted.model, Levels(fitted.model, asked.where)
    if not levels.compared:
        raise InputError("Name a factor of the model, or several.")
    families = levels.families(lambda cells: iter(cells.items()))
    estimands = mean_estimands(fitted, levels.grid, families, asked.scale, asked.include_zeros)
    remarks = [*levels.cautions()]
    is_written = not isinstance(measured_part(model.frame.recipe.formula.response), Name)
    if asked.scale == "response" and is_written and not estimands.transformed:
        remarks.append(
            f"These are means of {model.response.name}: only a log, logit or square root is undone."
        )
    if model.response.categories:
        remarks.append(_centre_on_thresholds(estimands))
    if model.family.partial:
        remarks.append("A Cox model has no means. These are hazards, relative to the average row.")
    advice = Code.ADVICE.note(
        "Whether two intervals overlap is not a test of their difference: ask for contrasts."
    )
    facts = levels.facts(estimands.printing.words, with_offsets=True)
    story = Story(f"Means of {levels.title}", facts, sentences=(advice,))
    sources = MeanConfidence(estimands), MeanSupport(estimands), MeanPosterior(estimands)
    found = _LevelMeans(levels, estimands, sources, story, False, fit, remarks)
    found.asked = asked
    return found
