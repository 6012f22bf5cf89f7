"""The closing sentences of a fitted model, with the sizes of its effects in the user's units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tercet.messages import Code, counted, listed
from tercet.render import numbers
from tercet.results.evidence import Evidence
from tercet.results.prose.sizes import size_sentences
from tercet.results.prose.verdicts import signal_verdict, survival, verdicts
from tercet.results.record import Result, TermRecord
from tercet.results.summary import Summary

_MOST_EFFECT_SIZES = 3

# The prior's pull is worth a sentence once it passes both of these.
_VISIBLE_SHARE_OF_ESTIMATE = 0.15
_VISIBLE_SHARE_OF_INTERVAL = 0.08


def on_the_counts(result: Result) -> str:
    """Beside a hurdle, a term with no prefix is about only one part of the response."""
    return " on the counts above zero" if result.model.hurdle else ""


def meaning(result: Result, summary: Summary) -> list[str]:
    if not result.model.terms:
        none = "The model has no terms to test: the estimates describe all the rows together."
        return list(heritabilities(result, False)) or [none]
    effects = [term for term in result.model.terms if term.kind != "variance"]
    evidence = [result.evidence[term.name] for term in effects]
    bends = {term.name for term in effects if term.kind == "bend"}
    curved = [replace(x, name=x.name.partition(":")[2]) for x in evidence if x.name in bends]
    trait = "the residuals" if effects else result.model.response
    of_counts = {term.name for term in effects if not term.scale}
    plain = [
        replace(x, name=x.name + on_the_counts(result) * (x.name in of_counts))
        for x in evidence
        if x.name not in bends
    ]
    return [
        *verdicts(plain, "an effect of", "effects of"),
        *verdicts(curved, "curvature in", "curvature in"),
        *sizes_in_brief(evidence, summary),
        *survival(evidence),
        *parts_of_higher_terms(result),
        *heritabilities(result, False),
        *phylogeny_verdicts(result, trait),
        *_keep_the_tree(result, effects),
        *pull_of_the_prior(result),
    ]


def heritabilities(result: Result, in_a_paper: bool) -> Iterator[str]:
    model, level = result.model, numbers.level_percent(result.model.level)
    groups = [each.name for each in model.groupings if each.related_by]
    rows = {"heritability": "heritability"} if groups else {}
    rows |= {f"heritability({name})": f"heritability through {name}" for name in groups}
    for name, words in rows.items():
        if name not in result.frequentist.coefficients.dropna(subset="estimate").index:
            continue
        confidence = result.frequentist.coefficients.loc[name, ["estimate", "lower", "upper"]]
        credible = result.bayes.coefficients.loc[name, ["median", "lower", "upper"]]
        value, lower, upper, *belief = (numbers.decimals(x, 2) for x in (*confidence, *credible))
        ends = f"{level} CI {lower} to {upper}"
        if name not in result.bayes.unconverged:
            ends += "; posterior median {}, CrI {} to {}".format(*belief)
        scale = "" if model.link == "identity" else f" on the {model.link} scale"
        yield (
            f"The {words}{scale}, or the share of the unexplained variance that follows kinship, "
            f"{'was' if in_a_paper else 'is'} {value} ({ends})."
        )


def phylogeny_verdicts(result: Result, trait: str) -> Iterator[str]:
    if not result.model.tree:
        return
    yield signal_verdict(result.evidence["phylogeny"], trait)
    if result.evidence["phylogeny"].withheld:
        return
    estimates = result.likelihood.coefficients
    if "lambda" in estimates.dropna().index:
        value, lower, upper = (numbers.decimals(end, 2) for end in estimates.loc["lambda"])
        yield (
            f"Lambda is {value} (support {lower} to {upper}). At 0, relatives are no more alike "
            "than other species; at 1, they are as alike as under Brownian motion."
        )
    elif "alpha" in estimates.index and 0 < (alpha := estimates["estimate"]["alpha"]) < math.inf:
        yield (
            f"Half of an ancestor's deviation is lost in {numbers.number(math.log(2) / alpha)} "
            "units of branch length (the half-life, log(2)/alpha)."
        )


def _keep_the_tree(result: Result, effects: Sequence[TermRecord]) -> Iterator[str]:
    if result.model.tree and effects:
        yield "The tests and intervals of the other terms already allow for the tree."


def sizes_in_brief(evidence: Sequence[Evidence], summary: Summary) -> Iterator[str]:
    """Those with the smallest p. Among several terms, only the significant ones earn a line."""
    worthy = [e for e in evidence if (e.significant or len(evidence) <= 2) and not e.withheld]
    chosen = sorted(worthy, key=lambda each: each.p)[:_MOST_EFFECT_SIZES]
    for each in worthy:
        if each in chosen and (sizes := summary.quick().sizes(each.name)):
            # Of all the pairs, those with the first level are enough for a screen.
            rows = [row for row in sizes.rows if row.against == sizes.rows[0].against]
            yield from size_sentences(replace(sizes, rows=rows))


def parts_of_higher_terms(result: Result) -> Iterator[str]:
    parts = [term for term in result.model.terms if term.within]
    if not parts:
        return
    higher = list(dict.fromkeys(name for term in parts for name in term.within))
    containing = listed(higher) if len(higher) <= 3 else "higher terms"
    yield Code.ASIDE.note(
        f"With {containing} in the model, {listed([term.name for term in parts])} "
        f"{'has' if len(parts) == 1 else 'have'} no single effect. The test of such a term assumes "
        "that those containing it are absent."
    )


def pull_of_the_prior(result: Result) -> Iterator[str]:
    terms = [term for term in result.model.terms if not result.evidence[term.name].withheld]
    names = [
        name
        for term in terms
        if term.kind not in ("variance", "bend")
        for name in term.coefficients
    ]
    rows = result.likelihood.coefficients.reindex(list(dict.fromkeys(names)))
    posterior = result.bayes.coefficients.drop(list(result.bayes.unconverged), errors="ignore")
    medians = posterior["median"].reindex(rows.index)
    shift = (medians - rows["estimate"]).abs()
    pull = shift / (rows["upper"] - rows["lower"])
    visible = (shift > _VISIBLE_SHARE_OF_ESTIMATE * rows["estimate"].abs()) & (
        pull > _VISIBLE_SHARE_OF_INTERVAL
    )
    # Under flat priors, which give no Bayes factors, only skew separates the two.
    if not visible.any() or result.bayes.terms["log_bf"].isna().all():
        return
    name = pull[visible].idxmax()
    estimate, median = rows["estimate"][name], medians[name]
    verb = "shrinks" if estimate and 0 <= median / estimate < 1 else "moves"
    others = int(visible.sum()) - 1
    also = f", and visibly moves {counted(others, 'other estimate')}" if others else ""
    yield Code.ASIDE.note(
        f"The prior {verb} {name} from {numbers.number(estimate)} to {numbers.number(median)} "
        f"(posterior median){also}: the data are not precise enough to outweigh it."
    )
