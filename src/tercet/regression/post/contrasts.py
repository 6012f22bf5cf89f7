"""The differences between a factor's means, and a covariate's slopes, for any fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import Variable
from tercet.errors import InputError
from tercet.messages import Code, listing, quote
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.answers.widening import doubts_about
from tercet.regression.doubts.assumptions import Anchor
from tercet.regression.doubts.claims import Claim, Suspicion
from tercet.regression.post.contrast_tests import (
    ADJUSTMENTS,
    ContrastFactors,
    ContrastRatios,
    ContrastTests,
)
from tercet.regression.post.contrast_weights import Comparisons
from tercet.regression.post.estimands import Estimands, Weighted, printing_ratios
from tercet.regression.post.levels import Levels, Where
from tercet.regression.post.mean_estimands import linear_estimands, whole_means
from tercet.regression.post.means import Means
from tercet.regression.post.slopes import Slope
from tercet.results.analysis import Analysis
from tercet.results.record import Story
from tercet.results.trial import Doubt, Wider
from tercet.results.working import lazy


class Asked(NamedTuple):
    """With a `slope` and no factor, the slopes themselves are tested."""

    where: Where
    control: object = None
    scale: str = "link"
    pairs: Any = None
    custom: Any = None
    adjust: str | None = None
    slope: str | None = None
    include_zeros: bool = False


def _sentences(sizes: Sequence[int], adjustment: str, of_slopes: bool) -> tuple[str, ...]:
    said, noun = [], "slope" if of_slopes else "contrast"
    if max(sizes) > 1:
        count = f"up to {max(sizes)}" if min(sizes) < max(sizes) else max(sizes)
        intervals = ", with Bonferroni's intervals" if adjustment == "Holm" else ""
        said.append(
            f"p-values and confidence intervals allow for {count} comparisons"
            f"{' within each set' if len(sizes) > 1 else ''} ({adjustment}{intervals}). Likelihood "
            f"ratios and Bayes factors are not adjusted: each tests its own {noun} against zero."
        )
    if len(sizes) > 1:
        said.append(
            Code.ADVICE.note(
                f"The verdicts allow for all {sum(sizes)} {noun}s: by Holm's method, the strongest "
                f"must pass a threshold for p that is {len(sizes)} times as strict."
            )
        )
    return tuple(said)


def _holders(levels: Levels, slope: Slope | None) -> list[list[str]]:
    """The terms of just these variables: those of one of the factors, and then of two or more."""
    own = set() if slope is None else {slope.column}
    wanted, by_size = set(levels.compared), dict[int, list[str]]()
    for term, columns in zip(levels.grid.terms, levels.grid.columns_of_terms, strict=True):
        if own <= columns and columns - own <= wanted and bool(columns - own) == bool(wanted):
            by_size.setdefault(sum(term.powers.values()), []).append(term.name)
    return [by_size[size] for size in sorted(by_size)]


class _Contrasts(Means):
    def __init__(
        self,
        asked: Asked,
        levels: Levels,
        estimands: Estimands,
        fit: Analysis | None,
        method: str,
        slope: Slope | None,
    ) -> None:
        tests, of_slopes = ContrastTests(estimands, method), not levels.compared
        title, noun = f"Contrasts of {levels.title}", "contrast"
        if slope:
            title = f"Contrasts of the slope of {slope.name} between levels of {levels.title}"
        if slope and of_slopes:
            title, noun = f"Slopes of {slope.name}{levels.title}", "slope"
        self.adjustment = tests.adjustment
        story = Story(
            title,
            levels.facts(estimands.printing.words),
            subject=(f"the {noun}", f"the {noun}s"),
            sentences=_sentences(list(map(len, tests.families)), tests.adjustment, of_slopes),
        )
        if slope and of_slopes and levels.within:
            story = replace(story, subject=("a slope for", "slopes for"))
        holders = _holders(levels, slope)
        factors = ContrastFactors(estimands, slope.name if slope else levels.name, holders)
        sources = tests, ContrastRatios(estimands), factors
        cautions = list(levels.cautions(slope.column if slope else ""))
        super().__init__(levels, estimands, sources, story, True, fit, cautions)
        self._asked, self._estimands, self._families = asked, estimands, tests.families
        numeric = {*levels.compared, *([slope.column] if slope else [])}
        pairs = zip(levels.grid.terms, levels.grid.columns_of_terms, strict=True)
        covariates = [
            t.covariates[0] for t, own in pairs if t.covariates and own & numeric - {*t.sources}
        ]
        self._variables: tuple[Variable, ...] = (*covariates[:1], *levels.factors)

    def _sizes(self, term: str) -> tuple[Iterable[str], float]:
        return [term], 1.0 if self._estimands.transformed else 0.0

    def _doubts(self, term: str) -> Iterable[Doubt]:
        row = self._estimands.contrasts[term].coefficients
        if not row.any():  # It lies along a cycle.
            return ()
        claim = Claim(self._variables, lambda: self.likelihood.terms["log_lr"][term], contrast=row)
        return doubts_about(self.fitted_model, claim, self._wider)

    @lazy
    def _wider_contrasts(self) -> dict[str, Means]:
        return {}

    def _wider(self, wider: FittedModel, formula: str, suspicion: Suspicion) -> Wider:
        if formula not in (made := self._wider_contrasts):
            anchor = suspicion.anchor
            written, anchored = (self.fitted_model, (wider, anchor)) if anchor else (wider, None)
            # Differences stay differences, if on the log scale, and so keep their names.
            asked = self._asked
            asked = asked if self._estimands.transformed else asked._replace(scale="link")
            made[formula] = contrasts(written, asked, None, anchored)
        return Wider(made[formula], formula, same_rows=not suspicion.anchor)


class _Anchored(_Contrasts):
    def _doubts(self, term: str) -> Iterable[Doubt]:
        return ()  # Their factor has a level that the model lacks.


def _adjustment(asked: str | None, usual: str) -> str:
    if asked is None:
        return usual
    spelt = {word.casefold(): method for method, word in ADJUSTMENTS.items()}
    method = spelt.get(str(asked).casefold(), str(asked).casefold())
    if method not in ADJUSTMENTS:
        raise InputError(f"adjust is one of {listing(ADJUSTMENTS)}, not {quote(str(asked))}.")
    if method in ("tukey", "dunnett") and method != usual:
        kind = "all pairs" if method == "tukey" else "each level against a control"
        raise InputError(f"{ADJUSTMENTS[method]}'s method is for {kind}. Use holm or sidak here.")
    return method


def _from_anchor(levels: Levels, anchor: Anchor, weighted: Weighted) -> Array:
    """The model has a coefficient for each other level."""
    rows = np.delete(np.eye(len(anchor.factor.levels)), anchor.level, axis=1)
    name = levels.factors[0].name
    return np.sum([weight * rows[cell.levels[name]] for weight, cell in weighted], axis=0)


def contrasts(
    fitted: FittedModel,
    asked: Asked,
    fit: Analysis | None,
    anchored: tuple[FittedModel, Anchor] | None = None,
) -> Means:
    """With `anchored`, from a model of the other levels' differences from one that is known."""
    model, levels = fitted.model, Levels(fitted.model, asked.where)
    slope = None if asked.slope is None else Slope(levels.grid, asked.slope)
    printing = printing_ratios(model, "response" if asked.include_zeros else asked.scale)
    if printing.words and model.family.bends_mean and not asked.include_zeros:
        part = "before the zeros are cut off" if model.family.truncated else "between 0 and 1"
        printing = replace(printing, words=f"{printing.words} {part}")
    families: list[Mapping[str, Weighted]]
    if levels.compared:
        sign = "/" if printing.words else "-"
        compared = Comparisons(levels, asked.control, asked.pairs, asked.custom, sign)
        families, usual = [*levels.families(compared.among)], compared.usual_adjustment
    elif slope:
        lone = "" if levels.within else slope.name
        families = [*levels.families(lambda cells: ((lone, [(1.0, c)]) for c in cells.values()))]
        usual = "none"
    else:
        raise InputError("Name a factor of the model, or several.")
    if slope:
        families = [{name: slope.of(own) for name, own in each.items()} for each in families]
    estimands: Estimands
    if asked.include_zeros:
        estimands = whole_means(fitted, levels.grid, families, printing)
    else:
        row = (lambda own: _from_anchor(levels, anchored[1], own)) if anchored else levels.grid.sum
        rows = [{name: row(own) for name, own in each.items()} for each in families]
        estimands = linear_estimands(anchored[0] if anchored else fitted, rows, printing)
    kind = _Anchored if anchored else _Contrasts
    return kind(asked, levels, estimands, fit, _adjustment(asked.adjust, usual), slope)
