"""What p, AIC and the Bayes factor say about each term, and why they may differ."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum

from tercet.messages import Code, any_of, listed
from tercet.render import numbers
from tercet.results.evidence import EFFECT, LEAST_FACTOR, NO_EFFECT, Evidence

# The customary steps of a Bayes factor. Between 1/3 and 3 it settles nothing.
_STRENGTHS = ((100, "very strong"), (10, "strong"), (LEAST_FACTOR, "moderate"))


class Verdict(Enum):
    """Each with its sentence, in the order in which they are printed."""

    FOR = "{Strength} evidence for {subject}: {agreeing} agree."
    FOR_OF_DISPUTED_SIZE = (
        "{Strength} evidence for {subject}, by p and the Bayes factor. But the three intervals "
        "differ, so its size is uncertain: quote the credible interval too."
    )
    THROUGH_A_PART = (
        "Evidence for {subject} (p < {threshold}), as there is for one parameter. Its own Bayes "
        "factor is low, since that expects all the parameters to differ."
    )
    SIGNIFICANT = "Evidence for {subject} (p < {threshold}). There is no Bayes factor."
    BAYES_FOR = "{Strength} evidence for {subject}, by the Bayes factor alone."
    ONLY_P = (
        "Weak evidence for {subject}: p < {threshold}, yet the Bayes factor is under 3. The data "
        "are unusual with no effect, but also with the effects that the prior expects."
    )
    ONLY_BAYES = (
        "The answers differ on {subject}: the Bayes factor favours it, but p is not below "
        "{threshold}. The Bayes factor draws on the priors, which count for much when there are "
        "few replicates, and p does not. Treat it as a lead to follow up."
    )
    OPPOSED = (
        "The answers differ on {subject}: p < {threshold}, but the Bayes factor is against it. "
        "Both happen when an effect is far from what the prior expects, usually much smaller. "
        "Judge by whether the estimate is large enough to matter."
    )
    BY_PARTS = (
        "The Bayes factor is against {subject}, but it expects all the parameters to differ. For "
        "each one alone, go by its own verdict."
    )
    UNDECIDED = (
        "No clear evidence for or against {subject}. That is not evidence of no effect: "
        "these data cannot tell."
    )
    NOT_SIGNIFICANT = (
        "No clear evidence for {subject} (p is not below {threshold}). That is not evidence of "
        "no effect: see which sizes the intervals still allow."
    )
    AGAINST = (
        "{Strength} evidence against {subject} as large as the prior expects. "
        "Something smaller remains possible."
    )
    UNTESTED = "These data give no test of {subject}."
    WITHHELD = "The evidence on {subject} is unreliable, so there is no verdict. {why}"


# Where the sentences about effects would mislead.
_OF_SIGNAL = {
    Verdict.ONLY_P: "Weak evidence for {subject}: p < {threshold}, but a Bayes factor under 3.",
    Verdict.ONLY_BAYES: (
        "The answers differ on {subject}: the Bayes factor favours it, but p is not below "
        "{threshold}. Treat it as a lead to follow up."
    ),
    Verdict.OPPOSED: (
        "The answers differ on {subject}: p < {threshold}, but the Bayes factor is against it. "
        "Any signal is weaker than the prior expects, or lies only among the closest relatives."
    ),
    Verdict.UNDECIDED: "No clear evidence for or against {subject}: these data cannot tell.",
    Verdict.NOT_SIGNIFICANT: (
        "No clear evidence for {subject} (p is not below {threshold}), which does not rule it out."
    ),
    Verdict.AGAINST: "{Strength} evidence against {subject}. A weak signal remains possible.",
}

_IN_A_PAPER = {
    Verdict.FOR: "There was {strength} evidence for {subject}",
    Verdict.FOR_OF_DISPUTED_SIZE: "There was {strength} evidence for {subject}, of uncertain size",
    Verdict.SIGNIFICANT: "There was evidence for {subject}",
    Verdict.BAYES_FOR: "The Bayes factor alone gave {strength} evidence for {subject}",
    Verdict.ONLY_P: "There was only weak evidence for {subject}",
    Verdict.ONLY_BAYES: "The Bayes factor favoured {subject}, but the test was not significant",
    Verdict.OPPOSED: "The test was significant for {subject}, but the Bayes factor was against it",
    Verdict.BY_PARTS: "There was no clear evidence for {subject}",
    Verdict.THROUGH_A_PART: "There was evidence for {subject}, though not in every parameter",
    Verdict.UNDECIDED: "There was no clear evidence for or against {subject}",
    Verdict.NOT_SIGNIFICANT: "There was no clear evidence for {subject}",
    Verdict.AGAINST: "There was {strength} evidence against {subject}",
    Verdict.UNTESTED: "These data gave no test of {subject}",
    Verdict.WITHHELD: "The evidence on {subject} was unreliable, and we draw no conclusion",
}


def verdict_of(term: Evidence) -> Verdict:
    if term.withheld:
        return Verdict.WITHHELD
    if math.isnan(term.log_bf):
        if math.isnan(term.p):
            return Verdict.UNTESTED
        return Verdict.SIGNIFICANT if term.significant else Verdict.NOT_SIGNIFICANT
    if term.direction <= 0 and term.finding == EFFECT:
        return Verdict.THROUGH_A_PART
    if term.direction < 0 and term.part != NO_EFFECT:
        return Verdict.BY_PARTS
    if not term.direction:
        return Verdict.ONLY_P if term.significant else Verdict.UNDECIDED
    if term.direction < 0:
        return Verdict.OPPOSED if term.significant else Verdict.AGAINST
    if math.isnan(term.p):
        return Verdict.BAYES_FOR
    if not term.significant:
        return Verdict.ONLY_BAYES
    return Verdict.FOR if term.intervals_agree else Verdict.FOR_OF_DISPUTED_SIZE


def strength(log_bf: float) -> str:
    """The word for a Bayes factor in either direction; empty where it settles nothing."""
    return next((word for step, word in _STRENGTHS if abs(log_bf) >= math.log(step)), "")


def in_words(log_bf: float) -> str:
    return f"{word} evidence" if (word := strength(log_bf)) else "too close to call"


def verdicts(terms: Sequence[Evidence], one: str, several: str) -> Iterator[str]:
    """A sentence per verdict. `one` and `several` lead the names: "an effect of", "effects of"."""
    sharing = defaultdict(list)
    for term in sorted(terms, key=_strongest_first):
        verdict = verdict_of(term)
        grade = strength(term.log_bf) if "{Strength}" in verdict.value else ""
        threshold = term.threshold if "{threshold}" in verdict.value else None
        sharing[verdict, grade, threshold, term.withheld].append(term)
    order = list(Verdict)
    for (verdict, *_), group in sorted(sharing.items(), key=lambda item: order.index(item[0][0])):
        yield _filled(
            verdict.value, group, f"{one if len(group) == 1 else several} {_names(group)}"
        )
    yield from where_aic_differs(terms)


def signal_verdict(tree: Evidence, trait: str) -> str:
    """Whether `trait` follows the tree."""
    sentence = _OF_SIGNAL.get(verdict := verdict_of(tree), verdict.value)
    return _filled(sentence, [tree], f"phylogenetic signal in {trait}")


def paper_verdict(term: Evidence, subject: str, statistics: str) -> str:
    finding = _IN_A_PAPER[verdict_of(term)].format(strength=strength(term.log_bf), subject=subject)
    return f"{finding} ({statistics})." if statistics and not term.withheld else f"{finding}."


def _filled(sentence: str, group: Sequence[Evidence], subject: str) -> str:
    aic_agrees = all(term.delta_aic > 0 for term in group)
    return sentence.format(
        Strength=strength(group[0].log_bf).capitalize(),
        subject=subject,
        agreeing="all three answers" if aic_agrees else "p and the Bayes factor",
        threshold=f"{group[0].threshold:.3g}",
        why=group[0].withheld,
    )


def _strongest_first(term: Evidence) -> int:
    """Coarse, so that terms of one strength stay in the order of the table."""
    return sum(not abs(term.log_bf) >= math.log(step) for step, _ in _STRENGTHS[:-1])


def where_aic_differs(terms: Sequence[Evidence]) -> Iterator[str]:
    terms = [term for term in terms if not term.withheld]
    if kept := [term for term in terms if term.p >= term.threshold and term.delta_aic > 0]:
        yield Code.ASIDE.note(
            f"AIC would keep {_names(kept)}: it asks only whether predictions improve, "
            "which is a lower bar than the test sets."
        )
    if dropped := [term for term in terms if term.significant and term.delta_aic < 0]:
        yield Code.ASIDE.note(
            f"AIC would drop {_names(dropped)}: the gain in likelihood does not pay for "
            "the extra parameters."
        )


def survival(terms: Sequence[Evidence]) -> Iterator[str]:
    """The doubts that each effect was tried against."""
    sharing = defaultdict(list)
    for term in terms:
        if term.finding == EFFECT and term.survived:
            sharing[term.survived].append(term)
    for assumptions, group in sharing.items():
        yield f"The evidence for {_names(group)} holds without assuming {any_of(assumptions)}."
    yield from weakened(terms)


def weakened(terms: Sequence[Evidence], words: Callable[[str], str] = str) -> Iterator[str]:
    """Effects that a robust test confirms, but with much wider errors."""
    for term in terms:
        if term.finding == EFFECT and term.weaker and term.weaker[1] >= 0.001:
            assumption, p = term.weaker
            yield (
                f"Without assuming {assumption}, the evidence for {words(term.name)} is weaker "
                f"(robust p = {numbers.p_value(p)}) and its intervals are wider."
            )


def _names(terms: Sequence[Evidence]) -> str:
    return listed([term.name for term in terms])
