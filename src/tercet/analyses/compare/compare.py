"""Several models of the same rows, ranked three ways."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tercet.analyses.compare.comparison import ITSELF, Comparison, ComparisonRecord
from tercet.analyses.compare.shared_priors import as_parts
from tercet.arrays import Array, Indices
from tercet.design.censoring import Censoring
from tercet.design.design import cells_of
from tercet.errors import InputError
from tercet.inference.precision import UNKNOWN, Evidence
from tercet.inputs.columns.columns import Labels
from tercet.messages import Code, has_code
from tercet.options.classic import CRITERIA
from tercet.options.quantities import chosen_from
from tercet.progress import announce
from tercet.regression.answers.fitted import FittedModel, fitted_to
from tercet.regression.checking.loo import left_out
from tercet.regression.fit import Fit
from tercet.regression.likelihood.fits import Fits, alike
from tercet.regression.model.model import Model
from tercet.regression.model.stated_priors import unknown_name
from tercet.regression.posterior.posteriors import Candidate, Posteriors, bayes_factor
from tercet.regression.response.family import Family
from tercet.regression.response.response import Response
from tercet.regression.testing.nesting import nested_test
from tercet.results.answers import make_table
from tercet.results.working import lazy, warn


def _rows_of_all(models: Sequence[Model]) -> Indices:
    uses = np.bincount(np.concatenate([model.frame.rows for model in models]))
    return np.flatnonzero(uses == len(models))


def _codes(model: Model, name: str, rows: Indices) -> Indices:
    numeric = model.frame.recipe.is_numeric.get((name, False))
    column = model.table.column(name) if numeric else model.table.labels(name)
    return pd.factorize((column.codes if isinstance(column, Labels) else column.values)[rows])[0]


def _determines(codes: Indices, others: Indices) -> bool:
    partners = np.empty(len(codes), int)
    partners[codes] = others
    return np.array_equal(partners[codes], others)


def _same_rows(first: Model, second: Model) -> bool:
    """Whether their tables hold the same cases, as far as the rows that both use can show."""
    if first.table is second.table:
        return True
    if first.table.n_rows != second.table.n_rows:
        return False
    shared = _rows_of_all([first, second])
    for name in {*first.frame.columns} & {*second.frame.columns}:
        a, b = (_codes(model, name, shared) for model in (first, second))
        if not (_determines(a, b) or _determines(b, a)):  # It may be rescaled, renamed or merged.
            return False
    return True


def _on_shared_rows(fits: Sequence[Fit]) -> tuple[list[Fit], list[str]]:
    models = [fit.fitted_model.model for fit in fits]
    if not all(_same_rows(models[0], model) for model in models[1:]):
        raise InputError(
            "These models were fitted to different tables, so their likelihoods are not of the "
            "same data. Fit them all to one table; rows with missing values are handled for you."
        )
    rows = _rows_of_all(models)
    if all(model.n == len(rows) for model in models):
        return list(fits), []
    if not len(rows):
        raise InputError("No row is complete for all of these models, so they cannot be compared.")
    note = (
        f"The models have different missing values, so all were fitted to the same {len(rows):,} "
        f"rows of the {models[0].table.n_rows:,} in the table, for all three answers."
    )
    return [
        fit if fit.n == len(rows) else Fit(fitted_to(model.asked, model.table, rows))
        for fit, model in zip(fits, models, strict=True)
    ], [note]


def _integrated_alike(fits: Sequence[Fit]) -> tuple[list[Fit], list[str]]:
    refitted, notes = list(fits), []
    for j, new in enumerate(alike([fit.fitted_model.fits for fit in fits])):
        if new is not (old := fits[j].fitted_model).fits:
            refitted[j] = Fit(FittedModel(new, old.rows))
            if old.model.asked.quadrature:
                notes = [
                    "The models asked for different approximations to the likelihood, which cannot "
                    "be set against each other. All are compared by their true likelihoods."
                ]
    return refitted, notes


def _measure(family: Family, response: Response) -> tuple[bool, list[float]]:
    """Whether its likelihood is all probabilities, and otherwise the values at which it has one."""
    return family.counted, [each for each in family.atoms if (response.y == each).any()]


def _have_same_strata(*fits: Fit) -> bool:
    models = [fit.fitted_model.model for fit in fits]
    strata = [model.frame.strata for model in models]
    joint = len(cells_of(filter(None, strata), models[0].n)[1])
    return all(joint == (len(each.levels) if each else 1) for each in strata)


def _bounds(response: Response) -> Array:
    """How far each value is known, and since when."""
    seen = response.censoring or Censoring(response.y, response.y)
    entry = np.zeros(len(response.y)) if seen.entry is None else seen.entry
    return np.array([seen.sides, seen.upper - seen.lower, entry])


def _check_responses(fits: Sequence[Fit]) -> None:
    first = fits[0].fitted_model.model.response
    for fit in fits[1:]:
        other = fit.fitted_model.model.response
        family, its_family = fits[0].fitted_model.model.family, fit.fitted_model.model.family
        if family.partial != its_family.partial:
            raise InputError(
                f"A {family.name} and a {its_family.name} model cannot be compared: Cox's partial "
                "likelihood is of the order of the events, and a full one is of their times. "
                "Compare Cox models with each other, or weibull, lognormal and loglogistic ones."
            )
        if not _have_same_strata(fits[0], fit):
            raise InputError(
                "These Cox models have different strata, so their partial likelihoods compare "
                "different rows. Give them all the same strata()."
            )
        if _measure(family, first) != _measure(its_family, other):
            raise InputError(
                f"The {family.name} and {its_family.name} models cannot be compared: for some "
                "rows, one gives densities and the other probabilities. Compare families of the "
                "same kind."
            )
        same = np.allclose(first.y, other.y, rtol=1e-12, atol=0)
        if first.success and other.success:  # Which outcome is counted does not matter.
            same = (same or np.array_equal(first.y, other.failures)) and np.array_equal(
                first.size, other.size
            )
        if not (same and np.array_equal(_bounds(first), _bounds(other))):
            how = " in what is censored" * bool(same)
            raise InputError(
                f'The responses "{first.name}" and "{other.name}" differ{how}, so their '
                "likelihoods are not of the same data. Compare models of one response."
            )


def _names(fits: Sequence[Fit]) -> list[str]:
    """Each formula, with whatever else is needed to tell the models apart."""
    names = [fit.formula for fit in fits]
    models = [fit.fitted_model.model for fit in fits]
    for details in (
        [model.family.name for model in models],
        [model.family.link.name for model in models],
        [model.asked.dispersion and f"dispersion {model.asked.dispersion}" for model in models],
    ):
        if len(set(details)) > 1:
            names = [f"{n} [{own}]" if own else n for n, own in zip(names, details, strict=True)]
    return names


def with_own_priors(fits: Sequence[Fit], priors: Mapping[str, str]) -> list[Fit]:
    """Each model with those of `priors` that name one of its own terms or parameters."""
    models = [fit.fitted_model.model for fit in fits]
    for name in priors:
        if not any(model.prior_names.printed(name) for model in models):
            raise unknown_name(name, [model.prior_names for model in models])

    def refitted(model: Model) -> Fit:
        own = {n: text for n, text in priors.items() if model.prior_names.printed(n)}
        return Fit(fitted_to(replace(model.asked, priors=own), model.table))

    return [refitted(model) for model in models]


def _candidate(fitted: FittedModel, part: Model | None) -> Candidate:
    return fitted.posterior.whole if part is None else Posteriors(Fits(part)).whole


class FitComparison(Comparison):
    def __init__(self, fits: Sequence[Fit], criterion: str) -> None:
        shared, row_notes = _on_shared_rows(fits)
        _check_responses(shared)
        with shared[0].workspace.working():
            shared, integral_notes = _integrated_alike(shared)
        super().__init__(shared, _names(shared), [*row_notes, *integral_notes], criterion)
        self._fitted, self._rows_were_cut = [fit.fitted_model for fit in shared], bool(row_notes)

    @cached_property
    def _parts(self) -> list[Model | None]:
        return as_parts([fitted.model for fitted in self._fitted])

    def _against_first(self) -> tuple[list[Evidence], list[str]]:
        if any(fitted.model.family.quasi for fitted in self._fitted):
            note = "A quasi family has no likelihood, so there is no AIC and no Bayes factor."
            return [UNKNOWN] * len(self._fitted), [Code.NO_ANSWER.note(note)]
        first, *others = map(_candidate, self._fitted, self._parts)
        announce("Bayes factors between the models")
        factors = [ITSELF, *(bayes_factor(other, first) for other in others)]
        note = Code.NO_ANSWER.note(
            "There is no Bayes factor between models that do not share their flat priors, "
            "since it would be arbitrary. Use the default priors, or state proper ones."
        )
        return factors, [note] if any(found is UNKNOWN for found in factors) else []

    def _model_notes(self) -> Iterator[str]:
        by_model = [fitted.warnings for fitted in self._fitted]
        for name, notes in zip(self._names, by_model, strict=True):
            for note in notes:
                if not (self._rows_were_cut and has_code(note, Code.ROWS_DROPPED)):
                    yield note if all(note in other for other in by_model) else f"{name}: {note}"

    def _nested(self) -> list[list[Any]]:
        rows = []
        for pair in combinations(range(len(self.fits)), 2):
            i, j = sorted(pair, key=lambda k: self.fits[k].likelihood.n_parameters)
            small, large = self._fitted[i], self._fitted[j]
            if found := nested_test(small.fits, large.fits, large.tests):
                rows.append([self._names[i], self._names[j], *found])
        warn(self._remarks)
        return rows

    @lazy
    def loo(self) -> pd.DataFrame:
        """`elpd_loo`, its difference `elpd_diff` from the best, and that difference's error."""
        found = [fit.check().left_out for fit in self.fits]
        best = max(found, key=lambda loo: np.nan_to_num(loo.record.elpd, nan=-math.inf))
        rows = [[loo.record.elpd, *loo.total(loo.elpd - best.elpd)] for loo in found]
        warn(self._loo_notes())
        columns = ["elpd_loo", "elpd_diff", "elpd_diff_se"]
        return make_table(dict(zip(self._names, rows, strict=True)), columns)

    def _loo_notes(self) -> Iterator[str]:
        for name, fit in zip(self._names, self.fits, strict=True):
            notes = fit.check().loo.notes
            yield from (f"{name}: {note}" for note in notes if has_code(note, Code.APPROXIMATE))

    @lazy
    def notes(self) -> list[str]:
        notes, models = self._warnings(), [fitted.model for fitted in self._fitted]
        if any(model.blocks and model.gaussian for model in models):
            notes.append("Likelihoods and AIC are from maximum likelihood fits, not REML.")
        if any(self._parts):
            notes.append(
                "For the Bayes factors, each covariate has the default prior that it has in the "
                "model with all the terms."
            )
        notes += [
            f"LOO leaves out {left_out(m)}."
            for m in models
            if m.covariances and not m.known_variance
        ]
        return list(dict.fromkeys([*notes, *self._loo_notes()]))

    @lazy
    def record(self) -> ComparisonRecord:
        table, source = self.table.join(self.loo), self._fitted[0].model.table.source
        return ComparisonRecord(
            table, self.tests, source, self.n, tuple(self.notes), self.criterion
        )


def compare(*fits: Any, criterion: str = "aic") -> Comparison:
    """Compare fits of one response by AIC, by tests where they are nested, and by Bayes factors.

    Models that dropped different rows are fitted again to the rows that all can use. With
    `criterion="aicc"`, what is printed and written ranks them by AICc, which suits small samples.
    """
    criterion = chosen_from("criterion", str(criterion).lower(), CRITERIA)
    if len(fits) > 1 and all(isinstance(fit, Fit) for fit in fits):
        return FitComparison(fits, criterion)
    from tercet.analyses.compare.curves import CurveComparison
    from tercet.analyses.compare.written import WrittenComparison
    from tercet.analyses.curves.curve import Curve
    from tercet.written.model import WrittenModel

    if len(fits) > 1 and all(isinstance(fit, Curve) for fit in fits):
        return CurveComparison(fits, criterion)
    if len(fits) < 2 or not all(isinstance(fit, WrittenModel) for fit in fits):
        raise InputError(
            "Give two or more results of fit(), as in compare(smaller, larger), or else two or "
            "more of curve() or of model()."
        )
    return WrittenComparison(fits, criterion)
