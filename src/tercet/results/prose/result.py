"""The three answers as sections, in the order in which they are read."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tercet.messages import Code, counted, has_code, listed
from tercet.render import numbers
from tercet.render.document import (
    Block,
    Column,
    Document,
    Facts,
    Paragraph,
    Role,
    Section,
    Table,
    closing,
)
from tercet.results.prose import columns
from tercet.results.prose.meaning import meaning, sizes_in_brief
from tercet.results.prose.model_words import censored_in_words
from tercet.results.prose.sizes import means_section
from tercet.results.prose.verdicts import survival, verdicts
from tercet.results.record import Answers, GroupingRecord, ModelRecord, Question, Result, Story
from tercet.results.summary import NO_SUMMARY, Summary

_SCALES = {
    "log": "log scale",
    "logit": "log-odds scale",
    "probit": "probit scale",
    "cloglog": "log-hazard scale",
    "log-hazard": "log hazard ratios",
}


def model_section(model: ModelRecord) -> Section:
    facts = [
        ("Family", _family(model)),
        ("Success", model.success),
        ("Events" if model.event else "Censored", _censored(model)),
        ("Strata", model.strata),
        ("Order", " < ".join(model.categories) * model.ordered),
        ("Reference", "".join(model.categories[:1]) * (not model.ordered)),
        ("Extra zeros", model.zi and f"log odds {model.zi.strip()}"),
        ("Hurdle", model.hurdle and f"log odds of a zero {model.hurdle.strip()}"),
        *(
            ("" if position else "Smooths", f"{name} has {edf:.1f} effective df")
            for position, (name, edf) in enumerate(model.smooths.items())
        ),
        ("Variance", model.variance),
        ("Dispersion", model.dispersion),
        ("Repeats", model.serial),
        ("Space", model.space),
        ("Rows", rows_used(model)),
        ("Tree", model.tree),
        *(
            ("" if position else "Design", _grouping(grouping))
            for position, grouping in enumerate(model.groupings)
        ),
        ("Replicates", _replication(model) if model.groupings else None),
    ]
    return Section(
        model.formula, [Facts([(label, text) for label, text in facts if text])], Role.DATA
    )


def _censored(model: ModelRecord) -> str | None:
    if not (counts := model.censored):
        return None
    if model.event:
        entry = ", with late entry" * model.late_entry
        return f"{counts['exact']:,} ({model.event}), and {counts['right']:,} censored{entry}"
    return censored_in_words(counts)


def _family(model: ModelRecord) -> str:
    link = "" if model.link == "identity" else f", {model.link} link"
    link = ", by partial likelihood" if model.link == "log-hazard" else link
    reason = f" ({model.family_reason})" if model.family_reason else ""
    return model.family + link + reason


def rows_used(model: Question) -> str:
    used = "all" if model.n == model.rows_in_table else f"{model.n:,} of the"
    return f"{used} {model.rows_in_table:,} in {model.source}"


def _grouping(grouping: GroupingRecord) -> str:
    rows = counted(grouping.most_rows, "row")
    if grouping.fewest_rows < grouping.most_rows:
        rows = f"{grouping.fewest_rows:,} to {rows}"
    parts = [f"{grouping.name}: {counted(grouping.units, 'unit')} of {rows}"]
    if grouping.related_by:
        parts.append(f"related by {grouping.related_by}")
    if grouping.nested_in:
        parts.append(f"nested in {listed(grouping.nested_in)}")
    if grouping.crossed_with:
        parts.append(f"crossed with {listed(grouping.crossed_with)}")
    return ", ".join(parts)


def _replication(model: ModelRecord) -> str:
    terms_at = defaultdict(list)
    for term in (term for term in model.terms if term.kind not in ("variance", "bend")):
        where = (
            f"only between the {term.replicates:,} units of {term.replicated_in}"
            if term.replicated_in
            else "within units"  # No count of rows: a random slope is replicated only by unit.
        )
        terms_at[where].append(term.name)
    return "; ".join(
        f"{listed(names)} {'varies' if len(names) == 1 else 'vary'} {where}"
        for where, names in terms_at.items()
    )


def fit_document(result: Result, summary: Summary = NO_SUMMARY) -> Document:
    sections, terms = [model_section(result.model)], result.model.terms
    if terms:
        heading = "Evidence" + " (Type II: each term allows for those that do not contain it)" * (
            len(terms) > 1
        )
        kinds = Column("Read as", [term.kind for term in terms], numeric=False)
        sections.append(Section(heading, term_blocks(result, [kinds]), Role.EVIDENCE))
    if not any(each.withheld for each in result.evidence.values()):
        sections += map(means_section, summary.means(only_if_quick=True))
    return sections + answer_sections(result) + closing(result.notes, meaning(result, summary))


def story_document(result: Answers, story: Story, summary: Summary = NO_SUMMARY) -> Document:
    facts = story.facts | {"Rows": story.facts.get("Rows", rows_used(result.model))}
    if tables := summary.means():
        facts.pop("Groups", None)
    shown = Facts([(label, text) for label, text in facts.items() if text])
    sections = [Section(story.title, [shown], Role.DATA)]
    if result.tested:
        sections.append(Section("Evidence", term_blocks(result), Role.EVIDENCE))
    sections += map(means_section, tables)
    details = answer_sections(result)
    is_told = bool(story.sentences and (tables or "Odds ratio" in facts))
    is_told = is_told or any(len(table.labels) > 2 for table in tables)
    if details[0].role is Role.DETAIL and not is_told:
        details[0] = replace(details[0], role=Role.MEANS)  # The estimates are then the answer.
    evidence = list(result.evidence.values())
    said = list(verdicts([e for e in evidence if e.name not in story.claims], *story.subject))
    for each in evidence:
        if claim := story.claims.get(each.name):
            own = verdicts([replace(each, name=claim)], "", "")
            said += [
                text if has_code(text, Code.ASIDE) else text.replace("  ", " ") for text in own
            ]
    if any(len(table.labels) > 2 for table in tables):  # A test of two gives its own sentence.
        said += sizes_in_brief(evidence, summary)
    said += [*sentences_of(result, story), *survival(evidence)]
    return sections + details + closing(result.notes, said)


def sentences_of(result: Answers, story: Story) -> Sequence[str]:
    """They may quote an effect, and so go unsaid where there is no verdict."""
    withheld = [bool(each.withheld) for each in result.evidence.values()]
    return () if withheld and all(withheld) else story.sentences


def answer_sections(result: Answers) -> Document:
    """The estimates, and how each answer reached them."""
    has_estimates = result.likelihood.coefficients.notna().any(axis=None)
    has_estimates |= not result.frequentist.coefficients.empty
    sections = [estimates_section(result)] if has_estimates else []
    sections.append(_methods(result))
    if result.variance_shares is not None:
        sections.append(columns.variance_shares_section(result.variance_shares, result.model.level))
    if result.r_squared and result.tested:
        sections += columns.explained_section(
            result.r_squared, result.sums_of_squares, result.model.level
        )
    if result.bayes.priors:
        sections.append(_priors(result))
    return sections


def term_blocks(result: Answers, about: Sequence[Column] = (), df: bool = True) -> list[Block]:
    """The table of tests, with any columns `about` the terms, and its legends."""
    model, tests = result.model, result.frequentist.terms
    ratios, bayes = (each.terms.reindex(tests.index) for each in (result.likelihood, result.bayes))
    rough = result.bayes.imprecise_terms
    found = columns.three_answers_columns(tests, ratios, bayes, model.level, rough)
    table = [columns.names_column("Term", tests), *about, *(found if df else found[1:])]
    if model.prior_odds != 1:
        table.append(columns.written("Prob.\nof term", bayes["probability"], numbers.percent))
    error = numbers.ratio_error(bayes["log_bf_error"].reindex(list(rough)).max())
    legend = columns.flag_legend(
        f"Sampling reached its limit, so this Bayes factor is rough ({error}).", rough
    )
    return [Table(table), columns.tests_legend(tests, columns.HOW_TO_READ_RATIOS), *legend]


def estimates_section(result: Answers) -> Section:
    model = result.model
    answers = [
        answer.coefficients for answer in (result.frequentist, result.likelihood, result.bayes)
    ]
    names = pd.Index(list(dict.fromkeys(name for table in answers for name in table.index)))
    frequentist, likelihood, bayes = (table.reindex(names) for table in answers)
    ends = [
        list(zip(table["lower"], table["upper"], strict=True))
        for table in (frequentist, likelihood, bayes)
    ]
    writers = [numbers.writer_for(row) for row in zip(*ends, strict=True)]

    def intervals(heading: str, pairs: Sequence[tuple[float, float]]) -> Column:
        rows = zip(pairs, writers, strict=True)
        return Column(heading, [numbers.interval(*pair, write) for pair, write in rows])

    estimates = zip(frequentist["estimate"].fillna(likelihood["estimate"]), writers, strict=True)
    level = numbers.level_percent(model.level)
    table = [
        columns.names_column("", frequentist),
        Column("Estimate", [write(estimate) for estimate, write in estimates]),
        intervals(f"{level} confidence", ends[0]),
        intervals("Support", ends[1]),
        columns.flagged(intervals(f"{level} credible", ends[2]), names, result.bayes.unconverged),
    ]
    if result.frequentist.coefficients.empty:
        del table[2]
    table[2:] = [
        replace(column, terse=[cell.replace(" to ", ", ") for cell in column.cells])
        for column in table[2:]
    ]
    legend = columns.flag_legend(
        "Sampling had not converged, so do not rely on this interval.", result.bayes.unconverged
    )
    heading = _estimates_heading(model) if isinstance(model, ModelRecord) else "Estimates"
    return Section(heading, [Table(table), *legend])


def _estimates_heading(model: ModelRecord) -> str:
    references = {
        factor: level for term in model.terms for factor, level in term.references.items()
    }
    details = [_SCALES[model.link]] if model.link in _SCALES else []
    if references:
        levels = ", ".join(f"{factor} = {level}" for factor, level in references.items())
        details.append(f"reference: {levels}")
    return f"Estimates ({'; '.join(details)})" if details else "Estimates"


def _methods(result: Answers) -> Section:
    likelihood = result.likelihood
    pairs = [("Frequentist", result.frequentist.method)]
    if not math.isnan(likelihood.loglik):
        fit = (
            f"log-likelihood {numbers.decimals(likelihood.loglik, 2)}, "
            f"{counted(likelihood.n_parameters, 'parameter')}, "
            f"AIC {numbers.decimals(likelihood.aic, 1)}"
        )
        pairs.append(("Likelihood", likelihood.method))
        pairs.append(("", fit))
    if likelihood.coefficients["lower"].notna().any():
        pairs.append(("", f"support: values over 1/{likelihood.support:.2g} as likely as the best"))
    if result.bayes.priors:
        pairs.append(("Bayesian", result.bayes.method))
    if (error := result.bayes.terms["log_bf_error"].max()) > 0:
        pairs.append(("", f"numerical error of the Bayes factors: {numbers.ratio_error(error)}"))
    return Section("Methods", [Facts(pairs)], Role.METHODS)


def _prior_statements(result: Answers) -> list[str]:
    sharing = defaultdict(list)
    for name, prior in result.bayes.priors.items():
        sharing[prior].append(name)
    statements = [f"{', '.join(names)}: {prior}" for prior, names in sharing.items()]
    if result.model.prior_odds != 1:
        statements.append(f"odds on each term: {result.model.prior_odds:g} to 1")
    return statements


def _priors(result: Answers) -> Section:
    statements = _prior_statements(result)
    # A line each is easier to scan, until there are so many that they fill the screen.
    lines = statements if len(statements) <= 15 else ["; ".join(statements)]
    return Section("Priors", [Paragraph(line) for line in lines], Role.PRIORS)
