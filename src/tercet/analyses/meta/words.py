"""What a meta-analysis says."""

from collections.abc import Iterator

import pandas as pd

from tercet.analyses.meta.pooled import is_pooled
from tercet.messages import counted, listed
from tercet.regression.covariance.heterogeneity import TAU, TERM
from tercet.regression.model.model import Model
from tercet.regression.model.studies import OVERALL
from tercet.render import numbers
from tercet.results.prose.names import in_words, product_in_words
from tercet.results.prose.paper import estimate_sentences
from tercet.results.prose.sizes import prose_writer
from tercet.results.record import Result, Story


def _levels(model: Model) -> list[str]:
    groups = [f"{len(x.levels):,} levels of {x.name}" for x in model.frame.all_groupings]
    return list(dict.fromkeys(groups))


def claims_of(model: Model) -> dict[str, str]:
    claims = {term.name: f"an effect of {product_in_words(term.name)}" for term in model.terms}
    if is_pooled(model):
        claims[OVERALL] = "an overall effect"
    is_left = len(model.covariances) > 1 or not is_pooled(model)
    claims[TERM] = "further heterogeneity between rows" if is_left else "heterogeneity"
    return claims | {"phylogeny": "phylogenetic signal in the effects"}


def story_of(model: Model, record: Result, sentences: tuple[str, ...]) -> Story:
    kind = "multilevel" if len(model.covariances) > 1 else "random-effects"
    what = f"{kind} meta-{'analysis' if is_pooled(model) else 'regression'}"
    facts = {
        "Variances": f"{model.asked.variance}, taken as known",
        "Levels": listed([*_levels(model), "the rows"]) if model.blocks else "",
        "Tree": record.model.tree or "",
    }
    title = f"{what.capitalize()}: {model.asked.formula.strip()}"
    return Story(title, facts, claims=claims_of(model), sentences=sentences, test=f"a {what}")


def methods_of(model: Model, record: Result) -> Iterator[str]:
    sources = [f"the {each}" for each in _levels(model)]
    sources += ["species according to their phylogeny"] if record.model.tree else []
    varied = listed([*sources, f"the {counted(model.n, 'effect size')}"])
    yield f"Sampling variances were taken as known, and true effects varied between {varied}."
    if not is_pooled(model):
        moderators = listed([in_words(term.name) for term in model.terms])
        yield (
            f"The moderators were {moderators}."
            if model.terms[1:]
            else f"The moderator was {moderators}."
        )


def too_alike(q: pd.Series) -> Iterator[str]:
    if q["p"] > 0.99:
        yield (
            f"The rows agree better than their variances allow (Q = {q['statistic']:.2g} on "
            f"{q['df']:g} df), which can make the confidence intervals too narrow. Check that the "
            "variances are squared standard errors, and that no result is entered twice."
        )


def sentences_of(
    record: Result, i_squared: pd.DataFrame, prediction: pd.Series | None, in_a_paper: bool
) -> Iterator[str]:
    """On the overall effect, if there is one, and on the heterogeneity."""
    was, level = "was" if in_a_paper else "is", numbers.level_percent(record.model.level)

    def stated(name: str) -> str:
        value, lower, upper = record.frequentist.coefficients.loc[
            name, ["estimate", "lower", "upper"]
        ]
        write = prose_writer([(lower, upper)])
        said = f"{level} CI {numbers.interval(lower, upper, write)}"
        if in_a_paper and name not in record.bayes.unconverged:
            median, lower, upper = record.bayes.coefficients.loc[name, ["median", "lower", "upper"]]
            said += (
                f"; posterior median {write(median)}, CrI {numbers.interval(lower, upper, write)}"
            )
        return f"{write(value)} ({said})"

    if prediction is not None:
        if record.evidence[OVERALL].withheld:
            return
        ends = prediction["lower"], prediction["upper"]
        yield f"The overall effect {was} {stated('Intercept')}."
        yield (
            f"The {level} prediction interval, for the true effect in a new study, {was} "
            f"{numbers.interval(*ends, prose_writer([ends]))}."
        )
    elif in_a_paper:
        terms = (t for t in record.model.terms if t.kind != "variance" and not t.within)
        told = (t for t in terms if not record.evidence[t.name].withheld)
        yield from estimate_sentences(record, [name for t in told for name in t.coefficients])
    share = numbers.percent(i_squared["estimate"]["total"])
    left = "" if prediction is not None else "remaining "
    yield (
        f"The SD between rows (τ) {was} {stated(TAU)}. I², the share of the {left}variance that is "
        f"not sampling error, {was} {share}{' in all' * (len(i_squared) > 1)}."
    )
