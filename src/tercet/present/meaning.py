"""The closing sentences of a fitted model."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from tercet.answers.record import Result
from tercet.present import numbers
from tercet.present.effects import effect_size
from tercet.present.phrases import counted, listed
from tercet.present.verdicts import Evidence, verdicts

_MOST_EFFECT_SIZES = 3

# The prior's pull is worth a sentence once it passes both of these.
_VISIBLE_SHARE_OF_ESTIMATE = 0.15
_VISIBLE_SHARE_OF_INTERVAL = 0.08


def meaning(result: Result) -> list[str]:
    if not result.model.terms:
        return ["The model has no terms to test: the estimates describe all the rows together."]
    evidence = [
        Evidence(
            term.name,
            result.frequentist.terms["p"].get(term.name, math.nan),
            result.likelihood.terms["delta_aic"].get(term.name, math.nan),
            result.bayes.terms["log_bf"].get(term.name, math.nan),
            1 - result.model.level,
        )
        for term in result.model.terms
    ]
    return [
        *verdicts(evidence, "an effect of", "effects of"),
        *_effect_sizes(result, evidence),
        *_parts_of_higher_terms(result),
        *_infinite_estimates(result),
        *_pull_of_the_prior(result),
    ]


def _effect_sizes(result: Result, evidence: Sequence[Evidence]) -> list[str]:
    """Those with the smallest p. Among several terms, only the significant ones earn a line."""
    terms = {term.name: term for term in result.model.terms}
    chosen = [item for item in evidence if item.significant or len(evidence) <= 2]
    sizes = (effect_size(result, terms[item.name]) for item in sorted(chosen, key=lambda e: e.p))
    return [size for size in sizes if size][:_MOST_EFFECT_SIZES]


def _parts_of_higher_terms(result: Result) -> Iterator[str]:
    parts = [term for term in result.model.terms if term.within]
    if not parts:
        return
    higher = list(dict.fromkeys(name for term in parts for name in term.within))
    containing = listed(higher) if len(higher) <= 3 else "higher terms"
    yield (
        f"With {containing} in the model, there is no single effect of "
        f"{listed([term.name for term in parts])}. Each test leaves out the terms that contain "
        "the one tested; each estimate holds only where the variables in those terms are 0 or "
        "at their reference level."
    )


def _infinite_estimates(result: Result) -> Iterator[str]:
    estimates = _term_coefficients(result, result.likelihood.coefficients)["estimate"]
    if names := [str(name) for name, estimate in estimates.items() if math.isinf(estimate)]:
        yield (
            f"The data set no limit on the size of {listed(names)}. Report the finite end of "
            "the confidence interval; the far end of the credible interval comes from the prior."
        )


def _pull_of_the_prior(result: Result) -> Iterator[str]:
    rows = _term_coefficients(result, result.likelihood.coefficients)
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
    row, median = rows.loc[name], medians[name]
    write = numbers.writer_for([(row["lower"], row["upper"])])
    verb = "shrinks" if 0 <= median * row["estimate"] < row["estimate"] ** 2 else "moves"
    others = int(visible.sum()) - 1
    also = f", and visibly moves {counted(others, 'other estimate')}" if others else ""
    yield (
        f"The prior {verb} {name} from {write(row['estimate'])} to {write(median)} (posterior "
        f"median){also}: the data are not precise enough to outweigh it."
    )


def _term_coefficients(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    return table.reindex([name for term in result.model.terms for name in term.coefficients])
