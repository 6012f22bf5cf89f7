"""A result with three answers: of a fit, a written model, a test, or what follows from a fit."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import pandas as pd

from tercet.errors import InputError
from tercet.messages import Code, has_code
from tercet.options.figures import LegendOptions
from tercet.options.quantities import chosen_from
from tercet.render.data import fields_of, plain
from tercet.render.document import Document, Item, Role
from tercet.render.journal.panels import Plate
from tercet.render.pictures import Boxes, Picture
from tercet.render.spreadsheet import stacked
from tercet.results import intervals
from tercet.results.answers import Bayes, Frequentist, Likelihood
from tercet.results.evidence import EFFECT, Evidence, intervals_agree
from tercet.results.prose.figure_tests import test_sentence
from tercet.results.prose.paper import story_paper, test_name
from tercet.results.prose.result import story_document
from tercet.results.prose.wider import history, led_by, with_results
from tercet.results.record import MODES, Answers, ModelRecord, Question, Settings, Story, TermRecord
from tercet.results.shown import Shown
from tercet.results.sources import BayesSource, FrequentistSource, LikelihoodSource
from tercet.results.summary import NO_SUMMARY, MeanTable, Sizes, Summary
from tercet.results.trial import Doubt, Ruling, Trial
from tercet.results.working import Portable, Workspace, lazy, quietly

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Sources = tuple[FrequentistSource, LikelihoodSource, BayesSource]
BOXES = "Boxes hold the middle half of the rows, with a line at the median."
_FIRST_KEYS = """formula source response family link family_reason success variance weights zi
    categories tree n rows_in_table"""


class Analysis(Shown, Portable):
    """Three answers to one question. Each table is computed when it is first used."""

    _known_notes: Sequence[str] = ()
    _families: Sequence[Sequence[str]] = ()  # As `Trial` describes these three.
    _of_no_effect: Sequence[str] = ()
    _parts: Mapping[str, Sequence[str]] = MappingProxyType({})

    def __init__(self, sources: Sources, settings: Settings, workspace: Workspace) -> None:
        self.workspace, self.level, self._alpha = workspace, settings.level, 1 - settings.level
        self.frequentist = Frequentist(sources[0], workspace)
        self.likelihood = Likelihood(sources[1], workspace, settings.level)
        self.bayes = Bayes(sources[2], workspace, settings.prior_odds)

    def _printed(self) -> tuple[Frequentist, Likelihood, Bayes]:
        return self.frequentist, self.likelihood, self.bayes

    def _remarks(self) -> Sequence[str]:
        """Notes that belong to no one answer, such as rows dropped."""
        return self._known_notes

    def _own_notes(self) -> list[str]:
        frequentist, likelihood, bayes = self._printed()
        return [*self._remarks(), *likelihood.notes, *frequentist.notes, *bayes.notes]

    def _verdict_notes(self) -> list[str]:
        return self._ruling().notes

    @lazy
    def notes(self) -> list[str]:
        """All that the user must know about the three answers."""
        return list(dict.fromkeys([*self._verdict_notes(), *self._own_notes()]))

    def _doubts(self, term: str) -> Iterable[Doubt]:
        """Those that the design raises about this term, the gravest first."""
        return ()

    def _unconverged(self) -> bool:
        return any(has_code(note, Code.NOT_CONVERGED) for note in self._own_notes())

    @lazy
    def trial(self) -> Trial:
        """How each finding fared against the doubts."""
        asked = self._alpha, self._families, self._of_no_effect, dict(self._parts)
        return Trial(self.workspace, self._printed, self._doubts, self._unconverged, *asked)

    def _ruling(self) -> Ruling:
        return self.trial.ruling

    @lazy
    def verdicts(self) -> pd.DataFrame:
        """Each term's `finding`, and the failed assumption, if any, that it `rests_on`."""
        trial, outcomes = self.trial, self.trial.ruling.outcomes
        rows = [(trial.finding(name), outcomes[name].assumption) for name in trial.terms]
        return pd.DataFrame(rows, self.frequentist.terms.index, ["finding", "rests_on"], str)

    def safer(self) -> Self:
        """The wider analysis that the verdicts follow or, if every finding survived, this one."""
        if not (wider := self._ruling().safer):
            return self
        if call := self.call:
            text = call.text if call.is_command else f"{call.text}.safer()"
            wider.result.call = replace(call, text=text)
        return wider.result

    def _sizes(self, term: str) -> tuple[Iterable[str], float]:
        """The estimates that give this term's size, and their value with no effect, or NaN."""
        return (), math.nan

    def _evidence(self) -> dict[str, Evidence]:
        found = {name: self.trial.evidence(name) for name in self.trial.terms}
        if self.trial.ruling.safer:  # Its own record has the verdicts.
            return found
        tables = [answer.coefficients for answer in self._printed()]
        for name, evidence in found.items():
            if evidence.finding == EFFECT and not intervals_agree(tables, *self._sizes(name)):
                found[name] = replace(evidence, intervals_agree=False)
        return found

    def _answers(self) -> dict[str, Any]:
        """The fields that every record of `Answers` has."""
        frequentist, likelihood, bayes = self._printed()
        records = frequentist.record, likelihood.record, bayes.record
        answers = dict(zip(MODES, records, strict=True))
        return answers | {"notes": tuple(self.notes), "evidence": self._evidence()}

    def to_dict(self) -> dict[str, Any]:
        """Every number and note, as plain data that is strict JSON."""
        content = fields_of(record := self.record)
        if isinstance(record, Answers):
            del content["evidence"], content["history"]
            model = fields_of(_with_keys_of_a_fit(content.pop("model"), record.tested))
            content = dict.fromkeys(_FIRST_KEYS.split()) | model | content
        with quietly():
            wider = self._ruling().safer
            safer = wider.result.to_dict() if wider else None
        return plain(content | {"verdicts": self.verdicts, "safer": safer})

    def _spreadsheet(self) -> pd.DataFrame:
        def beside(part: str) -> pd.DataFrame:
            tables = [getattr(getattr(self.record, m), part).add_prefix(f"{m}_") for m in MODES]
            return pd.concat([*tables, *([self.verdicts] if part == "terms" else [])], axis=1)

        if not isinstance(self.record, Answers):
            return super()._spreadsheet()
        return stacked({part: beside(part) for part in ("terms", "coefficients")}, self.notes)


class Account(NamedTuple):
    """How an analysis tells its own answers, from its record or from a part of that."""

    document: Callable[[Any], Document]
    paper: Callable[[Any], Document]
    exhibits: Callable[[], Iterable[Item]]


class Doubted(Analysis):
    """Where a finding has fallen, what it prints, writes and draws follows the wider analysis."""

    @property
    def as_written(self) -> Account:
        raise NotImplementedError

    def document(self) -> Document:
        record, ruling = self.record, self._ruling()
        unsaid = [note for note in record.notes if note not in ruling.notes]
        written = self.as_written.document(replace(record, notes=tuple(unsaid)))
        if not (wider := ruling.safer):
            return written
        with quietly():
            theirs = wider.result.record.about(wider.renamed.values())
            return led_by(wider.result.as_written.document(theirs), written, ruling)

    def _paper(self) -> Document:
        record, ruling = self.record, self._ruling()
        if not (wider := ruling.safer):
            return self.as_written.paper(record)
        with quietly():
            theirs = wider.result.record.about(wider.renamed.values())
        notes = tuple(dict.fromkeys([*record.notes, *theirs.notes]))
        theirs = replace(theirs, notes=notes, history=history(ruling))
        return with_results(wider.result.as_written.paper(theirs), wider.sentences)

    def _exhibits(self) -> Iterable[Item]:
        return self.safer().as_written.exhibits()


def _with_keys_of_a_fit(question: Question, tested: Sequence[str]) -> ModelRecord:
    """So that one script can read the JSON of any analysis."""
    if isinstance(question, ModelRecord):
        return question
    terms = tuple(TermRecord(name=name, kind="groups") for name in tested)
    return ModelRecord(**{f.name: getattr(question, f.name) for f in fields(Question)}, terms=terms)


class Doubts(Protocol):
    def about(self, term: str) -> Iterable[Doubt]: ...

    def notes(self) -> list[str]: ...


class Drawn:
    """The data behind a test, for its figure and for its words on their means."""

    def plate(self, result: "Titled", options: LegendOptions) -> Plate:
        raise NotImplementedError

    def sizes(self, result: "Titled") -> Sizes | None:
        return None

    def means(self, result: "Titled") -> Sequence[MeanTable]:
        return ()


class _OfTest(Summary):
    def __init__(self, result: "Titled", drawn: Drawn) -> None:
        self._result, self._drawn = result, drawn

    def sizes(self, term: str) -> Sizes | None:
        return self._drawn.sizes(self._result)

    def means(self, only_if_quick: bool = False) -> Sequence[MeanTable]:
        return self._drawn.means(self._result)


class Titled(Doubted):
    """A test, or means: it prints under a title of its own, and plots its intervals and data."""

    _null_value = math.nan  # Of its estimate with no effect, if its intervals should exclude that.
    drawn: Drawn | None = None

    def __init__(
        self,
        question: Question,
        sources: Sources,
        story: Story,
        remarks: Sequence[str],
        picture: Callable[[], Picture] | None = None,
        workspace: Workspace | None = None,
        doubts: Doubts | None = None,
    ) -> None:
        super().__init__(sources, question, workspace or Workspace())
        self._question, self._story, self._known_notes = question, story, remarks
        self._picture, self._doubted, self.n = picture, doubts, question.n

    def _doubts(self, term: str) -> Iterable[Doubt]:
        return self._doubted.about(term) if self._doubted else ()

    def _remarks(self) -> Sequence[str]:
        return [*self._known_notes, *(self._doubted.notes() if self._doubted else ())]

    def _told(self) -> Story:
        """With any sentences that need the numbers."""
        return self._story

    @lazy
    def record(self) -> Answers:
        """All three answers, as the printed result and `to_dict` read them."""
        return Answers(model=self._question, **self._answers())

    @property
    def as_written(self) -> Account:
        told: dict[str, Any] = {"story": self._told(), "summary": self.summary}
        document, paper = partial(story_document, **told), partial(story_paper, **told)
        return Account(document, paper, self._own_exhibits)

    @property
    def summary(self) -> Summary:
        return _OfTest(self, self.drawn) if self.drawn else NO_SUMMARY

    @property
    def story(self) -> Story:
        return self._told()

    def showing(self, drawn: Drawn) -> Self:
        self.drawn = drawn
        return self

    def plate(self, options: LegendOptions) -> Plate:
        if not self.drawn:
            return super().plate(options)
        if options.across is not None or options.split is not None:
            raise InputError(
                "across and split choose among the predictors of a fit. Leave them out."
            )
        with self.workspace.working():
            return self.drawn.plate(self, options)

    def corner(self) -> tuple[float, float] | None:
        """The p and log Bayes factor on which its verdict is given, for a figure."""
        evidence = self.trial.evidence(self.trial.terms[0])
        return None if evidence.withheld else (evidence.p, evidence.log_bf)

    def test_for_a_legend(self) -> str:
        if self.trial.evidence(self.trial.terms[0]).withheld:
            return "These data give no reliable test."
        followed, wider = self.safer(), self._ruling().safer
        rows = wider and re.search(r", (on the mean of each|for) .*", wider.formula)
        name = test_name(followed.story).removeprefix("the ")
        sides = ", one-sided" if "One-sided" in followed.story.facts else ""
        null = f", against {followed.story.null}" if followed.story.null and not rows else ""
        words = f"{name[0].upper()}{name[1:]}{sides}{rows[0] if rows else ''}{null}"
        with quietly():
            return test_sentence(followed.record, {followed.trial.terms[0]: words})

    def _sizes(self, term: str) -> tuple[Iterable[str], float]:
        names = self.frequentist.coefficients.index
        if differences := [name for name in names if name.startswith(f"{term}[")]:
            return differences, 0.0
        return names, self._null_value

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | plain(self._told())

    def _data_pictures(self) -> Sequence[Picture]:
        return [self._picture()] if self._picture else []

    def _interval_pictures(self) -> Sequence[Picture]:
        return intervals.three_intervals(self.record, intervals.axes_by_term(self.record, ()), ())

    def plot(self, kind: str = "intervals") -> "Figure":
        """The three "intervals" of each estimate or, where there are samples, the "data"."""
        from tercet.render.plots.panels import grid_figure

        of_data = chosen_from("plot", kind, ["intervals", "data"]) == "data"
        if (safer := self.safer()) is not self:
            return safer.plot(kind)
        with self.workspace.working():
            found = self._data_pictures() if of_data else self._interval_pictures()
        if found:
            return grid_figure(found)
        lack = "no samples" if of_data else "no estimates"
        raise InputError(f'There is no "{kind}" plot: this analysis has {lack} to draw.')

    def _own_exhibits(self) -> Iterator[Item]:
        from tercet.render.plots.panels import small_plots

        with self.workspace.working():
            data, estimates = self._data_pictures(), self._interval_pictures()
        caption = BOXES if data and isinstance(data[0], Boxes) else "The data."
        yield from small_plots(caption, data, Role.DATA)
        yield from small_plots(intervals.CAPTION, estimates)
