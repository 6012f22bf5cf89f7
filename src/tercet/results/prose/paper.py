"""A methods paragraph, a results paragraph and their references, ready to paste."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from tercet import __version__
from tercet.messages import Code, any_of, counted, has_code, listed
from tercet.render import numbers
from tercet.render.document import Document, Paragraph, Role, Section, bulleted
from tercet.results.evidence import EFFECT
from tercet.results.prose import meaning
from tercet.results.prose.citations import Bibliography
from tercet.results.prose.meaning import on_the_counts
from tercet.results.prose.model_words import model_methods, priors_in_words
from tercet.results.prose.names import in_words, product_in_words
from tercet.results.prose.result import sentences_of
from tercet.results.prose.sizes import (
    adjustment_sentence,
    means_sentences,
    prose_writer,
    size_sentences,
)
from tercet.results.prose.statistics import statistics
from tercet.results.prose.verdicts import paper_verdict, weakened
from tercet.results.record import PERIOD, Answers, ModelRecord, Question, Result, Story, TermRecord
from tercet.results.summary import NO_SUMMARY, Sizes, Summary

_MOST_ESTIMATES = 8  # Of one term. More belong in a table.
_BASELINES = ("Intercept", "zi:Intercept", "dispersion:Intercept", "threshold", "sigma")
_NOUNS = ("correlation", "proportion", "odds_ratio", "location")
_SCALES = {
    r"Intercept": "the intercept",
    r"lambda": "Pagel's λ",
    r"phi": "the autocorrelation",
    r"(?:zi|dispersion):(.*)": r"\1",
    r"(?:median|share)\[(.*)\]": r"\1",
    r"(.+?) \| (.*)": r"\1 (\2)",
}


def paper(
    methods: Iterable[str], results: Iterable[str], cited: Bibliography, notes: Sequence[str]
) -> Document:
    """`cited` is filled as the methods are written."""
    return [
        Section("Methods", [Paragraph(" ".join(methods))], Role.PAPER),
        Section("Results", [Paragraph(" ".join(results))], Role.PAPER),
        *bulleted("References", cited.references(), Role.PAPER),
        *bulleted("Check before you submit", notes, Role.PAPER),
    ]


def _to_check(result: Answers) -> list[str]:
    notes = [note for note in result.notes if not has_code(note, Code.AVERAGED)]
    return [*notes, *(meaning.pull_of_the_prior(result) if isinstance(result, Result) else ())]


def fit_paper(result: Result, summary: Summary = NO_SUMMARY) -> Document:
    cited, terms = Bibliography(), result.model.terms
    sizes = {t.name: summary.sizes(t.name) for t in terms if not result.evidence[t.name].withheld}
    methods = [
        *model_methods(result.model, cited),
        *inference_methods(result, cited, list(sizes.values())),
    ]
    said = {t.name: _size(result, t, sizes[t.name]) for t in terms if t.name in sizes}
    tables = summary.means() if sizes or not terms else ()
    results = [
        *(sentence for table in tables for sentence in means_sentences(table)),
        *_findings(result, {term.name: _subject(result, term) for term in terms}, said),
        *(() if terms else estimate_sentences(result, ["Intercept"], _scale(result.model.link))),
        *_explained(result, cited),
    ]
    return paper(methods, results, cited, _to_check(result))


def story_paper(
    result: Answers,
    story: Story,
    summary: Summary = NO_SUMMARY,
    estimates: bool = True,
    fitted: ModelRecord | None = None,
) -> Document:
    """Leave out the `estimates` where the story gives them. Means come from a `fitted` model."""
    cited, model, tested = Bibliography(), result.model, result.tested
    sizes = summary.sizes(tested[0]) if tested else None
    methods = [
        *story_methods(fitted or model, story, cited),
        *inference_methods(result, cited, [sizes]),
    ]
    subjects = {name: f"{story.subject[0]} {_label(name)}" for name in tested} | story.claims
    tables = summary.means()
    found = [sentence for table in tables for sentence in means_sentences(table)]
    said = size_sentences(sizes, past=True, with_p=bool(sizes and len(sizes.rows) > 1))
    found += _findings(result, subjects, dict.fromkeys(tested[:1], said))
    if estimates and not said and not (tables and len(tables[0].labels) > 2):
        scale = _scale(model.link) if isinstance(model, ModelRecord) else []
        found += estimate_sentences(result, _of_interest(result), scale)
    found += [each for each in sentences_of(result, story) if not has_code(each, Code.ADVICE)]
    return paper(methods, found, cited, _to_check(result))


def _findings(
    result: Answers, subjects: dict[str, str], sizes: dict[str, list[str]]
) -> Iterator[str]:
    """Each term's verdict, followed by any sentences on its size."""
    for name, evidence in result.evidence.items():
        quoted = statistics(result, name)
        if subjects[name]:
            yield paper_verdict(evidence, subjects[name], quoted)
        elif quoted and not evidence.withheld:
            yield f"We also tested {name} ({quoted})."
        if not evidence.withheld:
            yield from sizes.get(name, ())
    named = [e for e in result.evidence.values() if e.finding == EFFECT]
    yield from weakened(named, product_in_words)


_PARTS = {"zi": "extra zeros", "hurdle": "zeros", "dispersion": "scatter"}
_PARTS["joint"] = "counts and the zeros together"


def _subject(result: Result, term: TermRecord) -> str:
    if term.kind == "variance":
        residual = len(result.model.terms) > 1
        trait = "the residuals" if residual else in_words(result.model.response)
        return f"phylogenetic signal in {trait}"
    if term.kind == "bend":
        return f"curvature in the effect of {in_words(term.name.partition(':')[2])}"
    part, _, name = term.name.partition(":") if term.scale else ("", "", term.name)
    on = f" on the {_PARTS[part]}" if part else on_the_counts(result)
    if name.endswith(f":{PERIOD}"):
        return f"an effect of {in_words(name.removesuffix(f':{PERIOD}'))}, early or late"
    if term.kind == "interaction":
        return f"an interaction of {listed(product_in_words(name).split(' × '))}{on}"
    return f"{'a main effect' if term.within else 'an effect'} of {in_words(name)}{on}"


def _size(result: Result, term: TermRecord, sizes: Sizes | None) -> list[str]:
    if (
        sizes
        and term.kind == "interaction"
        and len(sizes.rows) > 2
        and not result.evidence[term.name].significant
    ):
        return []  # The main effects then say enough.
    if sizes and (said := size_sentences(sizes, True, len(sizes.rows) > 1 or bool(sizes.within))):
        return said
    if result.history and not _has_constant(result):  # Its own sentence gives each group's mean.
        return []
    if term.kind == "variance":
        return list(estimate_sentences(result, [n for n in term.coefficients if "(" not in n]))
    is_finite = (
        result.frequentist.coefficients["estimate"].reindex(term.coefficients).abs().max()
        < math.inf
    )
    if (
        term.within
        or term.kind in ("smooth", "bend")
        or term.scale == "both parts"
        or len(term.coefficients) > 2
        or term.scale == "log sigma"
        or not is_finite
        or term.name.count(":") > 1
    ):
        return []  # A coefficient would say little on its own.
    against = [f"{in_words(factor)} = {level}" for factor, level in term.references.items()]
    details = _scale(term.scale or result.model.link)
    details += [f"against {listed(against)}"] if against else []
    return list(estimate_sentences(result, term.coefficients, details))


def _has_constant(result: Result) -> bool:
    return bool(result.model.categories) or "Intercept" in result.frequentist.coefficients.index


def _explained(result: Result, cited: Bibliography) -> Iterator[str]:
    """R², and the repeatability of each grouping."""
    model, level, found = result.model, numbers.level_percent(result.model.level), result.r_squared
    is_usual = (
        model.terms and _has_constant(result) and not (model.zi or model.hurdle or model.tree)
    )
    if found and is_usual and not math.isnan(found.marginal):
        marginal, conditional = (
            numbers.decimals(x, 2) for x in (found.marginal, found.conditional)
        )
        median, lower, upper = (
            numbers.decimals(x, 2) for x in found.table.loc["marginal", "median":]
        )
        ends = f"(posterior median {median}, {level} CrI {lower} to {upper})"
        if model.groupings:
            lead = f"The marginal R² ({cited.cite('Nakagawa et al. 2017')})"
            yield f"{lead} was {marginal} {ends}, and the conditional R² {conditional}."
        elif model.family == "gaussian":
            yield f"R² was {marginal} {ends}."
    if (shares := result.variance_shares) is None:
        return
    yield from meaning.heritabilities(result, in_a_paper=True)
    parts = []
    for group in (group for group in model.groupings if not group.related_by):
        for name in (name for name in shares.index if _is_intercept(str(name), group.name)):
            value, lower, upper = (
                numbers.decimals(x, 2) for x in shares.loc[name, ["estimate", "lower", "upper"]]
            )
            unit = " within ".join(map(in_words, group.name.split(":")[::-1]))
            parts.append(f"{value} for {unit} ({level} CrI {lower} to {upper})")
    if parts:
        yield (
            "The repeatability, or share of the unexplained variance that lay between units, was "
            f"{listed(parts)}."
        )


def _is_intercept(term: str, grouping: str) -> bool:
    return term.endswith(f"|{grouping})") and not term.startswith("(0+")


def _scale(link: str) -> list[str]:
    return [] if link == "identity" else [f"on the {link} scale"]


def _of_interest(result: Answers) -> list[str]:
    """Where there is a test, baselines and residual spreads are left to the table."""
    names = list(result.frequentist.coefficients.index)
    if not result.tested:
        return names
    if withheld := [name for name, each in result.evidence.items() if each.withheld]:
        names = [] if withheld == result.tested else [n for n in names if n not in withheld]
    return [name for name in names if name.partition("[")[0] not in _BASELINES]


def _label(name: str) -> str:
    name = re.sub("^(zi|hurdle):(?!sd|cor|Intercept)", "", name)  # The sentence names the part.
    for pattern, words in _SCALES.items():
        if found := re.fullmatch(pattern, name):
            name = found.expand(words)
    name = re.sub(
        r"([^:]*?)\[(.*?)\]",
        lambda part: (
            f"{in_words(part[1])} = {part[2]}"
            if not part[1].startswith("poly")
            else f"degree {part[2]}"
        ),
        name,
    )
    own = name in ("odds_ratio", "effect_size")
    return name.replace("_", " ") if own else product_in_words(name).replace(" - ", " − ")


def estimate_sentences(
    result: Answers, names: Sequence[str], details: Sequence[str] = (), with_posterior: bool = True
) -> Iterator[str]:
    known = result.frequentist.coefficients["estimate"].dropna().index
    stated = [_estimate(result, name, with_posterior) for name in names if name in known]
    if len(stated) == 1 and (name := next(n for n in names if n in known)) in _NOUNS:
        yield f"The {_label(name)} was {stated[0].replace(f' for {_label(name)}', '', 1)}."
        return
    if len(stated) > _MOST_ESTIMATES:
        stated[_MOST_ESTIMATES:] = [f"{len(stated) - _MOST_ESTIMATES:,} more, given in the table"]
    if stated:
        lead, verb = ("The estimates", "were") if len(stated) > 1 else ("The estimate", "was")
        yield " ".join([lead, *details, verb, f"{listed(stated)}."])


def _estimate(result: Answers, name: str, with_posterior: bool) -> str:
    row = result.frequentist.coefficients.loc[name]
    posterior = result.bayes.coefficients.reindex([name]).iloc[0]
    write = prose_writer([(row["lower"], row["upper"])])
    level, parts = numbers.level_percent(result.model.level), []
    if (ends := numbers.interval(row["lower"], row["upper"], write)) != numbers.MISSING:
        parts.append(f"{level} CI {numbers.open_ended(ends)}")
    if with_posterior and not (pd.isna(posterior["median"]) or name in result.bayes.unconverged):
        ends = numbers.interval(posterior["lower"], posterior["upper"], write)
        parts.append(f"posterior median {write(posterior['median'])}, CrI {ends}")
    stated = f"{write(row['estimate'])} for {_label(name)}"
    return f"{stated} ({'; '.join(parts)})" if parts else stated


def name_of_aic(cited: Bibliography) -> str:
    return f"Akaike's information criterion (AIC; {cited.cite('Akaike 1974')})"


def name_of_bayes_factors(cited: Bibliography) -> str:
    return f"Bayes factors (BF; {cited.cite('Kass and Raftery 1995')})"


def inference_methods(
    result: Answers, cited: Bibliography, sizes: Sequence[Sizes | None] = ()
) -> Iterator[str]:
    model = result.model
    yield from (note for note in result.notes if has_code(note, Code.AVERAGED))
    if model.n < model.rows_in_table:
        yield f"Of {model.rows_in_table:,} rows in the data, {model.n:,} were used."
    yield from result.history
    if result.frequentist.method != "none":
        yield (
            f"Frequentist inference ({cited.method(result.frequentist.method)}) used a "
            f"significance level of {1 - model.level:.3g} and "
            f"{numbers.level_percent(model.level)} confidence intervals (CI)."
        )
    yield from adjustment_sentence(sizes, cited)
    if result.likelihood.terms["log_lr"].notna().any():
        yield (
            "Likelihood ratios (LR) and the reduction (ΔAIC) in "
            f"{name_of_aic(cited)} set each hypothesis against its null "
            f"({result.likelihood.method})."
        )
    yield from _bayes(result, cited)
    effects = [each for each in result.evidence.values() if each.finding == EFFECT]
    if assumptions := list(dict.fromkeys(name for each in effects for name in each.survived)):
        yield (
            f"We checked that no effect rested on assuming {any_of(assumptions)}, by a robust "
            f"(CR2) test ({cited.cite('Bell and McCaffrey 2002')}) and, where that left doubt, by "
            "a wider model."
        )
    yield f"We used tercet {__version__}, with random seed {model.seed}."


def test_name(story: Story) -> str:
    """Such as "Welch's t-test" or "the Kruskal-Wallis test"."""
    name = re.split(r": | of ", story.title)[0]
    if story.test or "'s " in name:
        return story.test or name
    return f"the {name if name.startswith(('Kruskal', 'Wilcoxon')) else name[0].lower() + name[1:]}"


def story_methods(question: Question, story: Story, cited: Bibliography) -> Iterator[str]:
    facts = {label: text for label, text in story.facts.items() if text}
    if isinstance(question, ModelRecord) and "Model" in facts:
        yield from model_methods(question, cited)
        how = [f"averaged {facts['Averaged']}"] if "Averaged" in facts else []
        how += [f"at {facts['At']}"] if "At" in facts else []
        how += [f"as {facts['Scale']}"] if "ratios" in facts.get("Scale", "") else []
        title = in_words(story.title[0].lower() + story.title[1:])
        yield f"From it we estimated the {', '.join([title, *how])}."
        return
    response, tilde, factor = (in_words(part.strip()) for part in question.formula.partition("~"))
    subject = f"{response} by {factor}" if factor not in ("", "1") else response
    subject = subject if tilde or "=" not in subject else question.success or "a proportion"
    yield f"We analysed {subject} ({counted(question.n, 'observation')}) using {test_name(story)}."
    for label in ("One-sided", "Equivalence", "Statistic", "Blocks"):
        if label in facts:
            lead = {
                "One-sided": "The test was one-sided, of whether",
                "Equivalence": "We also tested, by two one-sided tests,",
                "Statistic": "The statistic was",
                "Blocks": "Rows were shuffled within",
            }[label]
            yield f"{lead} {facts[label]}."
    if story.null:
        yield f"The null hypothesis was {story.null}."


def _bayes(result: Answers, cited: Bibliography) -> Iterator[str]:
    bayes, level = result.bayes, numbers.level_percent(result.model.level)
    tested = bayes.terms["log_bf"].notna().any()
    given = [name_of_bayes_factors(cited)] if tested else []
    if not all(map(math.isnan, bayes.coefficients["median"])):
        given.append(f"equal-tailed {level} credible intervals (CrI)")
    if given:
        yield f"Bayesian inference ({cited.method(bayes.method)}) gave {listed(given)}."
    if given and bayes.priors:
        yield from priors_in_words(result)
    if tested:
        yield (
            "We call a BF above 3, 10 or 100 moderate, strong or very strong evidence for a "
            "hypothesis, and their reciprocals evidence against it (a scale adapted from "
            f"{cited.cite('Jeffreys 1961')})."
        )
