"""Tries each finding against the doubts that its design raises.

Three answers from one wrong model agree with each other. So a quick test that does without the
assumption screens each finding, and one that is in danger goes to a wider model, which decides.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tercet.messages import Code, listing
from tercet.progress import announce
from tercet.results.answers import Bayes, Frequentist, Likelihood
from tercet.results.evidence import (
    EFFECT,
    LEAST_FACTOR,
    NO_EFFECT,
    UNDECIDED,
    UNRELIABLE,
    Evidence,
    thresholds,
)
from tercet.results.working import Workspace, lazy, quietly

# Once the variance of an estimate has doubled, its Bayes factor is overstated. Once its standard
# error has, that means little, and the screen vouches only at a tenth of the usual threshold.
GROSS, CLEAR = 2.0, 0.1
CONVERGENCE = "convergence"


class Screened(NamedTuple):
    """By a test that does without the assumption."""

    p: float
    inflation: float  # Of the estimate's variance, against that in the model as written.
    df: int = 1
    rough: bool = False  # Whether it is too approximate to vouch for a marginal finding.

    @property
    def gross(self) -> bool:
        return not self.inflation <= GROSS

    @property
    def vouches(self) -> bool:
        """For a finding that it only just confirms."""
        return self.inflation <= GROSS**2 and not self.rough


BLIND = Screened(math.nan, math.nan)  # A screen that cannot tell leaves it to the wider model.


@dataclass(frozen=True)
class Wider:
    """The same question, without an assumption."""

    result: Any  # An `Analysis`.
    formula: str  # With any options, as the user would give them.
    renamed: Mapping[str, str] = field(default_factory=dict)  # Terms that it calls otherwise.
    sentences: tuple[str, ...] = ()  # To say after its verdicts.
    same_rows: bool = True
    blames: tuple[str, str] | None = None  # An assumption and reason in place of the doubt's.

    def name_of(self, term: str) -> str | None:
        name = self.renamed.get(term, term)
        return name if name in self.result.frequentist.terms.index else None


@dataclass(frozen=True)
class Doubt:
    """An assumption that the design gives no reason to believe."""

    assumption: str  # Completes "The finding rests on ...".
    reason: str  # A clause on what may be true instead.
    screen: Callable[[], Screened] | None  # None where the assumption is plainly false.
    widen: Callable[[], Wider | None]
    advice: str = ""  # For when there is no wider model.
    same_test: bool = True  # Whether the screen is a quick form of the wider model's own test.


@dataclass(frozen=True)
class Outcome:
    """Of one term."""

    assumption: str = ""  # That failed.
    reason: str = ""
    wider: Wider | None = None  # In which its finding is another.
    withheld: str = ""  # Why it has no finding.
    survived: tuple[str, ...] = ()
    weaker: tuple[str, float] | None = None  # As in `Evidence`.


@dataclass(frozen=True)
class Ruling:
    """Of a whole result."""

    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    safer: Wider | None = None  # The last of any chain of wider models.
    reasons: tuple[str, ...] = ()  # A sentence for each link of that chain.

    @property
    def notes(self) -> list[str]:
        if self.safer:
            said = f"{' '.join(self.reasons)} The verdicts follow a wider model: "
            return [Code.WIDER.note(said + self.safer.formula)]
        doubted = {n: o for n, o in self.outcomes.items() if o.withheld and o.reason}
        return [
            Code.UNRELIABLE.note(f"There is no verdict on {name}. {outcome.withheld}")
            for name, outcome in doubted.items()
        ]

    @property
    def notes_for_others(self) -> list[str]:
        """For what is derived from the model as written."""
        if not self.safer:
            return self.notes
        note = (
            f"In the fit itself: {' '.join(self.reasons)} The fit's safer() gives the wider model: "
            f"{self.safer.formula}"
        )
        return [Code.WIDER.note(note)]


@dataclass
class Trial:
    workspace: Workspace
    answers: Callable[[], tuple[Frequentist, Likelihood, Bayes]]
    doubts: Callable[[str], Iterable[Doubt]]  # That bear on a term, the gravest first.
    unconverged: Callable[[], bool]
    alpha: float
    families: Sequence[Sequence[str]] = ()  # Of contrasts, whose number the verdicts allow for.
    of_no_effect: Sequence[str] = ()  # Terms, such as equivalence, whose evidence is for that.
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Of terms that join others.

    @property
    def terms(self) -> list[str]:
        return list(self.p)

    @lazy
    def p(self) -> dict[str, float]:
        return dict(self.answers()[0].terms["p"])

    @lazy
    def _thresholds(self) -> dict[str, float]:
        return thresholds(self.answers()[0].terms["p"], self.families, self.alpha)

    @property
    def _count(self) -> int:
        return sum(map(len, self.families)) or 1

    def significant(self, name: str) -> bool:
        return self.p[name] < self._thresholds.get(name, self.alpha)

    def as_written(self, name: str) -> Evidence:
        """Before any doubt."""
        _, likelihood, bayes = self.answers()
        delta_aic = likelihood.terms["delta_aic"].get(name, math.nan)
        log_bf = bayes.terms["log_bf"].get(name, math.nan)
        threshold = self._thresholds.get(name, self.alpha)
        parts = {self.as_written(each).finding for each in self.parts.get(name, ())}
        part = next((each for each in (EFFECT, UNDECIDED) if each in parts), NO_EFFECT)
        return Evidence(name, self.p[name], delta_aic, log_bf, threshold, self._count, part=part)

    def _in_danger(self, name: str, screened: Screened) -> bool:
        """The Bayes factor is slow, and is asked for only where the screen leaves it open."""
        gross, clear = screened.gross, screened.p < self.alpha * min(CLEAR, 1 / self._count)
        if self.significant(name):
            holds = screened.p < (self._thresholds.get(name, self.alpha) if gross else self.alpha)
            if clear or (holds and screened.vouches):
                return False
            return self.as_written(name).finding == EFFECT or (gross and not holds)
        # Errors that were far too large can hide an effect that the screen finds.
        clear = clear or (screened.p < self.alpha and screened.inflation < 1 / GROSS)
        if not (gross or clear) or (evidence := self.as_written(name)).finding != NO_EFFECT:
            return False
        # A Bayes factor against a term shrinks as the standard errors grow.
        shrunk = evidence.log_bf + screened.df * math.log(max(screened.inflation, 1)) / 2
        return clear or not shrunk <= -math.log(LEAST_FACTOR)

    def _endangering(
        self, name: str, screens: Sequence[tuple[Doubt, Screened]]
    ) -> tuple[Doubt, bool] | None:
        """The first that changes the standard errors grossly, or else the first; and which."""
        found = [(doubt, each.gross) for doubt, each in screens if self._in_danger(name, each)]
        return max(found, key=lambda pair: pair[1], default=None)

    def _stands(self, name: str, by_p: bool, wider: "Trial", other: str) -> bool:
        if self.significant(name):
            # The screen only stands in for the wider model's test, so that is held to the same bar.
            if by_p and wider.p[other] < self.alpha:
                return True
            if not wider.significant(other):
                return False
        return _same_conclusion(self.as_written(name), wider.as_written(other))

    def unconfirmed(self, name: str) -> Iterator[str]:
        """The assumptions without which a screen loses its significance. It fits no wider model."""
        for doubt in self.doubts(name) if self.significant(name) else ():
            if not (doubt.screen and doubt.screen().p < self.alpha):
                yield doubt.assumption

    def _tried(self, name: str) -> Outcome:
        untested = math.isnan(self.p[name])
        no_ratio = math.isnan(self.answers()[1].terms["log_lr"].get(name, math.nan))
        if (untested or no_ratio) and self.unconverged():
            return Outcome(CONVERGENCE, withheld="A fit that it needs did not converge.")
        doubts = [] if untested else list(self.doubts(name))
        survived = Outcome(survived=tuple(dict.fromkeys(each.assumption for each in doubts)))
        plain = next(((doubt, True) for doubt in doubts if not doubt.screen), None)
        screens = [(doubt, doubt.screen()) for doubt in doubts if doubt.screen and not plain]
        if not (danger := plain or self._endangering(name, screens)):
            weaker = [(doubt.assumption, each.p) for doubt, each in screens if each.gross]
            return replace(survived, weaker=max(weaker, key=lambda pair: pair[1], default=None))
        doubt, gross = danger
        announce(f"Trying {name} without assuming {doubt.assumption}")
        with quietly():
            wider = doubt.widen()
            other = wider and wider.name_of(name)
            last: tuple[Trial, str] | None = (
                wider.result.trial.followed(other) if wider and other else None
            )
            if last and doubt.screen and self._stands(name, doubt.same_test and not gross, *last):
                return survived
        if last is None:
            withheld = (
                f"Its evidence rests on {doubt.assumption}, but {doubt.reason}, and no wider model "
                f"could settle it. {doubt.advice}"
            )
            return Outcome(doubt.assumption, doubt.reason, withheld=withheld.strip())
        assert wider
        return Outcome(*(wider.blames or (doubt.assumption, doubt.reason)), wider)

    @lazy
    def _outcomes(self) -> dict[str, Outcome]:
        return {}

    def outcome(self, name: str) -> Outcome:
        with self.workspace.working():
            if name not in self._outcomes:
                found = self._tried(name)  # First, since it may better the maximum.
                self._outcomes[name] = found
            return self._outcomes[name]

    def followed(self, name: str) -> tuple["Trial", str] | None:
        """The last model that the doubts about one term lead to, and its name there, if any."""
        outcome = self.outcome(name)
        if wider := outcome.wider:
            return wider.result.trial.followed(wider.name_of(name))
        return None if outcome.withheld else (self, name)

    def _following(self, first: str, failed: Outcome, wider: Wider) -> Ruling:
        """Once one finding has fallen, all the terms take the wider model's."""
        inner: Trial = wider.result.trial
        with quietly():
            rest = inner.ruling
        outcomes, renamed, changed = {}, {}, []
        for name in self.terms:
            if not (other := wider.name_of(name)):
                why = "The wider model has no such term."
                outcomes[name] = Outcome(failed.assumption, withheld=why)
                continue
            renamed[name] = rest.safer.renamed.get(other, other) if rest.safer else other
            outcomes[name] = rest.outcomes[other]
            same = _same_conclusion(self.as_written(name), inner.as_written(other))
            if not same or (name == first and not outcomes[name].assumption):
                outcomes[name] = replace(outcomes[name], assumption=failed.assumption)
                changed.append(name)
        subject = "The model as written"
        if changed:
            several = "findings on {} rest" if len(changed) > 1 else "finding on {} rests"
            subject = "The " + several.format(listing(changed, limit=6))
        else:
            subject += " rests"
        reason = f"{subject} on {failed.assumption}, but {failed.reason}."
        last = rest.safer or wider
        safer = replace(last, renamed=renamed, same_rows=last.same_rows and wider.same_rows)
        return Ruling(outcomes, safer, (reason, *rest.reasons))

    @lazy
    def ruling(self) -> Ruling:
        outcomes = {}
        for name in self.terms:
            outcome = outcomes[name] = self.outcome(name)
            if outcome.wider:
                return self._following(name, outcome, outcome.wider)
        return Ruling(outcomes)

    def evidence(self, name: str) -> Evidence:
        """That on which the term's verdict is given."""
        outcome, safer = self.ruling.outcomes[name], self.ruling.safer
        if safer and name in safer.renamed:
            return safer.result.trial.evidence(safer.renamed[name])
        return replace(
            self.as_written(name),
            withheld=outcome.withheld,
            survived=outcome.survived,
            weaker=outcome.weaker,
        )

    def finding(self, name: str) -> str:
        finding = self.evidence(name).finding
        if name in self.of_no_effect and finding != UNRELIABLE:
            return NO_EFFECT if finding == EFFECT else UNDECIDED
        return finding


def _same_conclusion(written: Evidence, wider: Evidence) -> bool:
    return written.finding == wider.finding and (wider.significant or not written.significant)
