"""A fit's effects and group means, measured from the control and in the user's own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tercet.arrays import Array, Indices
from tercet.design.baselines import control_first
from tercet.design.terms import Term
from tercet.language.expressions import Name, children, is_call
from tercet.regression.answers.description import describe_model
from tercet.regression.answers.sources import FitAnswers
from tercet.regression.model.model import Model
from tercet.regression.post.contrasts import Asked, contrasts
from tercet.regression.post.levels import Where
from tercet.regression.post.mean_estimands import means_at
from tercet.regression.post.means import Means
from tercet.regression.post.reference_grid import Cell
from tercet.regression.post.response_scale import LOG_BASES, response_scale
from tercet.regression.post.study_design import Predictor, StudyDesign, View
from tercet.results.evidence import UNRELIABLE
from tercet.results.prose.model_words import model_in_brief
from tercet.results.prose.names import in_words, plural
from tercet.results.record import PERIOD
from tercet.results.summary import Difference, MeanTable, Sizes, Summary, planned_pairs
from tercet.results.trial import Ruling
from tercet.results.working import quietly

MOST_COMPARISONS, MOST_MEANS = 12, 12
_QUICK_ROWS = 1_000  # Beyond these, profiling a mixed model's means would be felt.
_MEASURES = {"log": "rate ratio", "logit": "odds ratio", "cloglog": "hazard ratio"}
_MEASURES["log-hazard"] = "hazard ratio"


def _quantity(model: Model) -> dict[str, Any]:
    """What a difference on the model's scale is a change in, as the fields of `Sizes`."""
    scale, response, link = response_scale(model), model.response, model.family.link.name
    name = in_words(scale.response if scale and scale.geometric else response.name)
    words = f"mean {name}, apart from extra zeros," if model.inflated else f"mean {name}"
    if model.family.truncated:
        words = f"mean {name}, before the zeros are cut off,"
    # "fate = dead" fits into a sentence; a description of a cbind() response does not.
    outcome = (
        response.success
        if " = " in (response.success or "")
        else name.removeprefix("the proportion of ")
    )
    if response.categories:
        words = f"the odds of a higher {name}"
    elif model.family.partial:
        words = "the hazard"
    elif model.is_timed and link == "log":
        words = name
    elif scale and scale.geometric:
        words = f"geometric mean {name}"
    elif link != "identity" and link != "log":
        words = f"the { {'logit': 'odds', 'cloglog': 'hazard'}.get(link, link) } of {outcome}"
    is_ratio = scale and scale.ratios and (scale.geometric or not scale.is_written)
    measure = "" if model.family.continuous or model.family.atoms else _MEASURES.get(link, "")
    measure = "time ratio" if model.is_timed and link == "log" else measure
    base = scale.log_base if scale and is_ratio else 0.0
    return {"quantity": words, "log_base": base, "measure": measure, "level": model.asked.level}


class FitSummary(Summary):
    def __init__(self, fit: FitAnswers, widens: bool = True) -> None:
        """Unless it `widens`, each comparison is only screened against the doubts."""
        self._fit, self.fitted, self.model = fit, fit.fitted_model, fit.fitted_model.model
        self._tested: dict[str, Means] = {}
        self._widens = widens

    def quick(self) -> "FitSummary":
        is_simple = self.model.gaussian and not self.model.frame.all_groupings
        return self if is_simple else self._screening

    @cached_property
    def _screening(self) -> "FitSummary":
        return FitSummary(self._fit, widens=False)

    @cached_property
    def design(self) -> StudyDesign:
        return StudyDesign(self.model)

    def _asking(self, asked: Asked) -> Means:
        if (key := repr(asked)) not in self._tested:
            self._tested[key] = contrasts(self.fitted, asked, None)
        return self._tested[key]

    def _from(
        self, result: Means, predictor: str, named: Mapping[str, tuple[str, str, str]]
    ) -> Sizes:
        """`named` gives each row's level, what it is set against, and where."""
        with quietly():
            ruling = result.trial.ruling if self._widens else Ruling()
            followed = result.safer() if self._widens else result
            table = followed.frequentist.coefficients
            unsettled = [] if self._widens else _unconfirmed(result)
        withheld = {name for name, outcome in ruling.outcomes.items() if outcome.withheld}
        rows = [
            Difference(*parts, *table.loc[name, ["estimate", "lower", "upper", "p"]])._replace(
                name=name
            )
            for name, parts in named.items()
            if name in table.index and name not in withheld
        ]
        failed = dict.fromkeys(o.assumption for o in ruling.outcomes.values() if o.assumption)
        model, caveat = self.model, ""
        if ruling.safer and ruling.safer.same_rows and failed:
            model = followed.fitted_model.model
            wider = model_in_brief(describe_model(model))
            caveat = f"These do not assume {' or '.join(failed)}, and come from {wider}."
        elif unsettled:
            caveat = (
                f"These intervals may rest on {' or '.join(unsettled)}. The figure and the text "
                "for a paper try them in a wider model."
            )
        return Sizes(
            predictor=in_words(predictor),
            rows=rows,
            adjustment=result.adjustment,
            caveat=caveat,
            **_quantity(model),
        )

    def compared(
        self,
        factor: Predictor,
        within: Predictor | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> tuple[Means, Sizes] | None:
        """Each level against the control, or else all pairs of a few. None if there are many."""
        assert factor.groups
        levels = factor.groups.levels
        control, pairs = planned_pairs(levels)
        if PERIOD in self.model.frame.columns:  # Its other levels each hold for one period.
            control, pairs = levels[0], [(level, levels[0]) for level in levels[1:]]
        sets = control_first(within.groups.levels) if within and within.groups else [""]
        if not 0 < len(pairs) * len(sets) <= MOST_COMPARISONS:
            return None
        fixed = {**factor.at, **(within.at if within else {}), **(at or {})}
        where = Where(factor.name, within.name if within else None, fixed)
        result = self._asking(Asked(where, control, adjust="holm" if within else None))
        found = {
            " | ".join(filter(None, [f"{a} - {b}", at])): (a, b, at)
            for at in sets
            for pair in pairs
            for a, b in (pair, pair[::-1])
        }
        sizes = self._from(result, factor.name, found)
        rows = [row if (row.level, row.against) in pairs else _reversed(row) for row in sizes.rows]
        return result, replace(sizes, rows=rows, within=in_words(within.name) if within else "")

    def _per(self, term: Term, sizes: Sizes) -> Sizes:
        """A slope on log(x) is an exponent, or the change for a doubling."""
        nodes = self.model.frame.recipe.formula.fixed.products[self.model.terms.index(term)]
        node = next((each for each in nodes if each.text == term.covariates[0].name), nodes[0])
        inner = children(node)[0] if is_call(node, "log", "log2", "log10", "scale") else None
        if not isinstance(inner, Name) or (is_call(node, "scale") and len(children(node)) > 1):
            # A ratio per unit would be 0.999 or 10³⁰ where a unit is tiny or vast beside the data.
            power = math.floor(math.log10(term.covariates[0].values.std()))
            step = 10.0**power if sizes.log_base and abs(power) > 1 else 1
            return replace(sizes, rows=_scaled(sizes.rows, step), per="unit", step=step)
        if is_call(node, "scale"):
            return replace(sizes, predictor=inner.name, per="SD")
        is_power = sizes.log_base and "mean" in sizes.quantity
        times = (sizes.log_base if is_power else math.log(2)) / LOG_BASES[node.function]  # type: ignore[attr-defined]
        rows = _scaled(sizes.rows, times)
        return replace(
            sizes, predictor=inner.name, rows=rows, per="exponent" if is_power else "doubling"
        )

    def slopes(
        self, column: str, within: Predictor | None = None, at: Mapping[str, Any] | None = None
    ) -> Sizes | None:
        """None unless the line is straight."""
        pairs = zip(self.model.terms, self.design.grid.columns_of_terms, strict=True)
        own = [term for term, columns in pairs if columns == {column}]
        if (
            not self._has_sizes({column})
            or len(own) != 1
            or own[0].factors
            or len(own[0].column_names) > 1
            or sum(own[0].powers.values()) > 1
        ):
            return None
        [term], sets = (
            own,
            control_first(within.groups.levels) if within and within.groups else [""],
        )
        if len(term.covariates) > 1 or len(sets) > MOST_COMPARISONS:
            return None
        name = term.covariates[0].name
        if not self.design.partners(column):
            return self._per(term, self._of_coefficient(term, name, "", ""))
        where = Where(
            None, within.name if within else None, {**(within.at if within else {}), **(at or {})}
        )
        result = self._asking(Asked(where, slope=name))
        sizes = self._from(result, name, {place or name: ("", "", place) for place in sets})
        return self._per(term, replace(sizes, within=in_words(within.name) if within else ""))

    def _of_coefficient(
        self, term: Term, name: str, level: str, against: str, times: float = 1
    ) -> Sizes:
        row = self._fit.frequentist.coefficients.loc[term.column_names[0]]
        ends = sorted([times * row["lower"], times * row["upper"]])
        found = Difference(level, against, "", times * row["estimate"], ends[0], ends[1], row["p"])
        return Sizes(predictor=in_words(name), rows=[found], **_quantity(self.model))

    def _by_period(self, term: Term) -> Sizes:
        """A covariate's slope in each."""
        table = self._fit.frequentist.coefficients.loc[list(term.column_names)]
        found = zip(
            term.factors[0].levels,
            table[["estimate", "lower", "upper", "p"]].to_numpy(),
            strict=True,
        )
        rows = [Difference("", "", f"times {period}", *row) for period, row in found]
        sizes = Sizes(
            predictor=in_words(term.covariates[0].name), rows=rows, **_quantity(self.model)
        )
        return self._per(term, sizes)

    def of_predictor(self, predictor: Predictor, terms: Sequence[Term]) -> Sizes | None:
        """Its main effect. `terms` are those of it alone."""
        partners = self.design.partners(predictor.name)
        held = self.design.typical(partners)
        if not predictor.groups:
            sizes = self.slopes(predictor.name, at=held)
        elif (
            len(terms) == len(terms[0].column_names) == 1
            and not partners
            and terms[0].name in (predictor.name, f"factor({predictor.name})")
        ):
            own = terms[0].factors[0].levels if terms[0].factors else predictor.groups.levels
            against, level = control_first(own)
            step = 1.0 if terms[0].factors else float(np.ptp(predictor.values))  # type: ignore[arg-type]
            return self._of_coefficient(
                terms[0], predictor.name, level, against, step if against == own[0] else -step
            )
        else:
            sizes = (self.compared(predictor, at=held) or (None, None))[1]
        averaged = [in_words(name) for name in partners if name not in held]
        factors = [name for name in partners if name in self.design.grid.factors]
        is_uneven = bool(factors) and self.design.is_uneven([predictor.name, *factors])
        return sizes and replace(sizes, averaged=averaged, held=held, is_unbalanced=is_uneven)

    def _has_sizes(self, columns: set[str]) -> bool:
        """Curves have no one slope or gap, and several categories have no one odds ratio."""
        pairs = zip(self.model.terms, self.design.grid.columns_of_terms, strict=True)
        smooths = {each.name for each in self.model.frame.smooths}
        curved = {x for term, own in pairs if term.name in smooths for x in own}
        return self.model.family.predictors == 1 and not curved & columns

    def sizes(self, term: str) -> Sizes | None:
        for each in self.model.terms:
            if each.name == term and term.endswith(f":{PERIOD}"):
                return self._by_period(each)
        design = self.design
        pairs = list(zip(self.model.terms, design.grid.columns_of_terms, strict=True))
        columns = next((own for each, own in pairs if each.name == term), set())
        alike = [each for each, own in pairs if own == columns]
        is_known = columns and columns <= design.predictors.keys() and alike[0].name == term
        is_known = is_known and self._has_sizes(columns)
        if not (is_known and self.model.frame.fixed.intercept and len(columns) < 3):
            return None
        if columns & design.grid.nestings.keys() or self._fit.trial.finding(term) == UNRELIABLE:
            return None
        first, *second = (each for each in design.predictors.values() if each.name in columns)
        if not second:
            return self.of_predictor(first, alike)
        across, split, _ = design.paired(first, *second)
        if not (split and split.groups):
            return None
        partners = [name for name in design.partners(split.name) if name != across.name]
        partners += [
            name for name in design.partners(across.name) if name not in (split.name, *partners)
        ]
        held = design.typical(partners)
        sizes = (
            (self.compared(split, across, held) or (None, None))[1]
            if across.groups
            else self.slopes(across.name, split, held)
        )
        averaged = [in_words(name) for name in partners if name not in held]
        return sizes and replace(sizes, averaged=averaged, held=held)

    def cells(self, view: View) -> list[Cell]:
        """The levels of `split` change fastest."""
        start = Cell({}, self.design.shown.at)
        cells = [view.facet[0].set_in(start, view.facet[1]) if view.facet else start]
        for each in view.predictors:
            if each.groups:
                cells = [
                    each.set_in(cell, j) for cell in cells for j in range(len(each.groups.levels))
                ]
        return cells

    def estimates(self, cells: Sequence[Cell]) -> Array:
        return means_at(self.fitted, self.design.grid, cells, "response")

    def is_plain(self, view: View) -> bool:
        """Whether each of its cells has a mean of its own, allowing for nothing else."""
        is_whole = len(self.design.predictors) == len(view.predictors)
        return is_whole and (not view.split or bool(self.design.partners(view.split.name)))

    def centre(self, view: View) -> str:
        """It is "estimated" where it need not be the plain mean of the points."""
        is_plain = self.is_plain(view) and not self.model.covariances
        return f"{'' if is_plain else 'estimated '}{self.design.shown.centre}"

    def _medians(self, index: pd.MultiIndex, cells: Indices, names: list[str]) -> MeanTable:
        seen, level = self.model.response.censoring, self.model.asked.level
        assert seen
        order = _in_order(index, counts := np.bincount(cells, minlength=len(index)))
        values = np.transpose([seen.curve(np.flatnonzero(cells == j)).median(level) for j in order])
        return MeanTable(
            factors=names,
            labels=[index[j] for j in order],
            counts=counts[order].tolist(),
            events=np.bincount(cells, seen.is_exact)[order].astype(int).tolist(),
            units="observations",
            centre="Kaplan–Meier median",
            response=self.design.shown.name,
            values=values,
            level=level,
        )

    def _table(self, view: View, at: Mapping[str, float]) -> MeanTable:
        factors = [each.groups for each in view.predictors if each.groups]
        index = pd.MultiIndex.from_product([each.levels for each in factors])
        cells = np.ravel_multi_index([each.codes for each in factors], index.levshape)
        units, view_names = (
            self.design.units(view.predictors),
            [in_words(each.name) for each in view.predictors],
        )
        if self.model.is_timed:
            return self._medians(index, cells, view_names)
        cells = np.unique([cells, units.codes], axis=1)[0] if units else cells
        counts = np.bincount(cells, minlength=len(index))
        order = _in_order(index, counts)
        return MeanTable(
            factors=view_names,
            labels=[index[j] for j in order],
            counts=counts[order].tolist(),
            units=plural(units.name) if units else "observations",
            centre=self.centre(view),
            response=self.design.shown.name,
            values=self.estimates([Cell(c.levels, {**c.values, **at}) for c in self.cells(view)])[
                :, order
            ],
            level=self.model.asked.level,
            held=self.held(view) | dict(at),
        )

    def held(self, view: View) -> dict[str, float]:
        """The covariates that are not shown, at the values that `means` gives them."""
        shown = {each.name for each in [*view.predictors, *(view.facet or ())[:1]]}
        return {name: x for name, x in self.design.grid.held.items() if name not in shown}

    def means(self, only_if_quick: bool = False) -> list[MeanTable]:
        model = self.model
        is_slow = (
            not model.gaussian
            and model.n * (1 if model.mixed or model.sides else 0.02) > _QUICK_ROWS
        )
        if (
            model.response.categories
            or not self.fitted.maximum.converged
            or (is_slow and only_if_quick and not model.is_timed)
            or (model.family.partial and not model.is_timed)
            or PERIOD in model.frame.columns
        ):
            return []
        if model.is_timed and not model.terms:
            return [
                self._medians(pd.MultiIndex.from_product([["all"]]), np.zeros(model.n, int), [""])
            ]
        if not model.frame.fixed.intercept or not self.design.predictors:
            return []
        tables = []
        for view in self.design.views():
            factors = [each for each in view.predictors if each.groups]
            size = math.prod(len(each.groups.levels) for each in factors if each.groups)
            if factors and not view.facet and size <= MOST_MEANS:
                at = self.design.typical(self.design.partners(factors[0].name))
                tables.append(self._table(View(*factors), at))  # type: ignore[arg-type]
        return tables if len(tables) < 3 else []


def _in_order(index: pd.MultiIndex, counts: Indices) -> Indices:
    """The cells that have rows, with any control first."""
    levels = (list(dict.fromkeys(index.get_level_values(j))) for j in range(index.nlevels))
    order = index.get_indexer(pd.MultiIndex.from_product(list(map(control_first, levels))))
    return order[counts[order] > 0]


def _unconfirmed(result: Means) -> list[str]:
    trial = result.trial
    with result.workspace.working():
        return list(dict.fromkeys(x for name in trial.terms for x in trial.unconfirmed(name)))


def _scaled(rows: Sequence[Difference], by: float) -> list[Difference]:
    return [
        r._replace(estimate=by * r.estimate, lower=by * r.lower, upper=by * r.upper) for r in rows
    ]


def _reversed(row: Difference) -> Difference:
    flipped = -row.estimate, -row.upper, -row.lower
    return Difference(row.against, row.level, row.where, *flipped, row.p, row.name)
