"""One design, thousands of responses, three answers each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from tercet.analyses.fit import Fit, fit
from tercet.analyses.shown import Shown
from tercet.analyses.workers import Study, as_column, check_executor, run_tasks
from tercet.answers.adjustment import METHODS, adjusted
from tercet.answers.answer import warn
from tercet.answers.batch import TESTED, CountBatch, LinearBatch, batch_route
from tercet.answers.fit_notes import fit_warnings
from tercet.answers.replicates import FAILURES
from tercet.answers.screen_record import ScreenRecord
from tercet.arrays import Array, Indices, Mask
from tercet.errors import InputError
from tercet.inputs.columns import RawColumn
from tercet.inputs.quantities import chosen_from
from tercet.inputs.responses import Responses, read_responses
from tercet.models.families import find_family
from tercet.models.inflation import PREFIX
from tercet.models.model import Model
from tercet.models.phylogeny import TERM
from tercet.models.response import LARGEST_COUNT
from tercet.present.files import FilePath, check_output, write_output
from tercet.present.phrases import counted, listed
from tercet.present.waiting import showing_progress
from tercet.progress import announce

NUMBERS = (*TESTED, "log_bf", "log_bf_error")
EVIDENCE_ERROR = 0.025  # Of each model, so that a log Bayes factor's is under 0.036.
# Responses in one piece of work. They never depend on the workers, so neither do the results.
PIECE = {LinearBatch: 10_000, CountBatch: 250, None: 8}
MOST_VALUES = 2_000_000  # In one piece.
FALSE_DISCOVERIES, STRONG_EVIDENCE = 0.05, 10


@dataclass(frozen=True)
class _Job:
    study: Study
    response: str  # The column that stands for each response in turn.
    terms: tuple[str, ...]
    coefficients: tuple[str, ...]
    references: dict[str, str]  # Each factor's first level.


def _references(model: Model) -> dict[str, str]:
    return {factor.name: factor.levels[0] for term in model.terms for factor in term.factors}


class _Found:
    """The answers for some responses, which are the last axis of every array."""

    def __init__(self, job: _Job, count: int) -> None:
        self.numbers = np.full((len(NUMBERS), len(job.terms), count), np.nan)
        self.tests = np.tile(np.array("none", object), (len(job.terms), count))
        self.coefficients = np.full((2, len(job.coefficients), count), np.nan)  # And their errors.
        self.n = np.zeros(count, int)
        self.family, self.reason, self.note = (np.array("", object).repeat(count) for _ in range(3))

    def put(self, which: Indices | slice, part: "_Found") -> None:
        for name, values in vars(self).items():
            values[..., which] = getattr(part, name)

    def describe(self, job: _Job, which: Indices | int, model: Model, values: Array) -> None:
        """`values` is estimates and errors × the model's own coefficients × responses."""
        self.n[which], self.family[which] = model.n, model.family.name
        # Without its reference level, a coefficient of the same name would mean something else.
        if _references(model).items() <= job.references.items():
            for j, name in enumerate(model.design.predictors.column_names):
                if name in job.coefficients and model.design.estimable[j]:
                    self.coefficients[:, job.coefficients.index(name), which] = values[:, j]


def _fit_one(job: _Job, found: _Found, j: int, column: Any) -> None:
    try:
        single = Fit(model := job.study.with_columns({job.response: column}).model())
        tables = [single.frequentist.terms, single.likelihood.terms["log_lr"], single.bayes.terms]
        rows = pd.concat(tables, axis=1).reindex(list(job.terms))
        values = np.full((2, len(model.design.contrasts)), np.nan)
        for k, name in enumerate(model.design.predictors.column_names):
            if (contrast := model.contrasts.get(name)) is not None:
                row = single.frequentist._tests.contrast(contrast)[:2]
                values[: len(row), k] = row
        own = [note for note in fit_warnings(single._fits) if note not in model.frame.notes]
        found.note[j] = " ".join([*own, *single.frequentist.notes, *single.bayes._factor_notes()])
    except FAILURES as failure:
        found.reason[j] = str(failure).replace(f'response "{job.response}"', "response")
        found.numbers[..., j] = found.coefficients[..., j] = np.nan
        found.tests[:, j] = "none"
        return
    found.numbers[..., j], found.tests[:, j] = rows[list(NUMBERS)].to_numpy().T, rows["test"]
    found.describe(job, j, model, values)
    if rows["p"].isna().all():
        found.reason[j], found.note[j] = found.note[j], ""


def _fit_together(job: _Job, found: _Found, which: Indices, y: Array) -> Indices:
    """For responses that have the same rows and family. Returns those that it could not do."""
    try:
        model = job.study.with_columns({job.response: y[0]}).model()
    except InputError:
        return which
    route, terms = batch_route(model), {term.name: term for term in model.terms}
    if route is None:
        return which
    y = y if model.n == y.shape[1] else y[:, model.frame.rows]
    if model.response.success:
        y = (y == y.max(axis=1, keepdims=True)).astype(float)
    batch = route(model, y)
    for k, name in enumerate(job.terms):
        tested = batch.tests(terms[name])
        factors = batch.bayes_factors(terms[name], EVIDENCE_ERROR)
        found.numbers[:, k, which] = np.vstack([tested.numbers, *factors])
        found.tests[k, which] = np.array(tested.names, object)
    found.describe(job, which, model, np.array(batch.coefficients()).mT)
    for j, note in batch.notes.items():
        found.note[which[j]] = note
    return which[~np.isfinite(found.numbers[[TESTED.index("p"), -1]][..., which]).all(axis=(0, 1))]


def _kinds(job: _Job, y: Array, family: Any) -> tuple[Mask, Mask]:
    """Which responses are outcomes, and which are plainly valid for a batch."""
    asked = job.study.asked
    low, high = (end.reduce(y, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
    two = np.count_nonzero((y > low) & (y < high), axis=1) == 0
    valid, binary = (low < high)[:, 0], two & (asked.family is None)
    if family.takes == "counts":
        valid &= ((low >= 0) & (high < LARGEST_COUNT))[:, 0] & ~(y % 1 > 0).any(axis=1)
    elif family.takes == "outcomes" and asked.family is not None:
        valid, binary = valid & two, two
    return binary, valid & ~(binary & (asked.weights is not None or asked.success is not None))


def _screen_piece(job: _Job, y: Array, labelled: dict[int, Any], family: tuple) -> _Found:
    found, present = _Found(job, len(y)), ~np.isnan(y)
    binary, valid = _kinds(job, y, find_family(*family))
    groups: dict[bytes, list[int]] = {}
    plain = valid & ~binary & present.all(axis=1)
    for j in np.flatnonzero(valid & ~plain).tolist():
        groups.setdefault(present[j].tobytes() + binary[j].tobytes(), []).append(j)
    alone = np.flatnonzero(~valid).tolist()
    for which in [np.flatnonzero(plain), *map(np.array, groups.values())]:
        if len(which):
            alone += _fit_together(job, found, which, y[which]).tolist()
    for j in alone:
        if j in labelled or y[j].any(where=present[j]):
            _fit_one(job, found, j, labelled.get(j, y[j]))
        else:  # Common among genes, and not worth building a model for.
            found.reason[j] = f"It is {'0' if present[j].any() else 'missing'} in every row used."
    return found


def _stand_in(formula: str, responses: Responses, options: dict[str, Any]) -> tuple[Fit, str]:
    """A fit of a made-up response, so that a fault of the design is reported once, and now."""
    left, tilde, right = formula.partition("~") if isinstance(formula, str) else ("", "", "")
    if left.strip() or not tilde:
        raise InputError('Leave the response out of the formula, as in "~ treatment + batch".')
    name, rows = "response", responses.table.n_rows
    while name in responses.table.names:
        name += "_"
    rng, family = np.random.default_rng(0), options.get("family")
    takes = find_family(family, options.get("link")).takes if family else None
    if takes == "outcomes" or (takes is None and options.get("link") not in (None, "identity")):
        y = rng.permutation(rows) % 2.0
    elif takes in (None, "measurements"):
        y = rng.uniform(0.1, 0.9, rows)
    else:
        y = rng.permutation(rows) % 5.0
    table = responses.table.changed(RawColumn(name, y.copy))
    options = {key: value for key, value in options.items() if key != "success"}
    return fit(f"{name} ~{right}", table, **options), name


class Screen(Shown):
    """`table` has a row for each response and term; `coefficients` has every estimate."""

    def __init__(
        self, table: pd.DataFrame, coefficients: pd.DataFrame, about: dict, inputs: tuple
    ) -> None:
        self.table, self.coefficients, self.notes = table, coefficients, list(about["notes"])
        self._about, self._inputs = about, inputs

    @cached_property
    def record(self) -> ScreenRecord:
        table, strong = self.table, np.log(STRONG_EVIDENCE)
        counts = pd.DataFrame({
            "tested": table["p"].notna(), "discoveries": table["q"] < FALSE_DISCOVERIES,
            "bf_for": table["log_bf"] > strong, "bf_against": table["log_bf"] < -strong,
        })  # fmt: skip
        summary = counts.groupby(table["term"].to_numpy(), sort=False).sum()
        ranked = table.dropna(subset="p").sort_values("p", kind="stable").reset_index()
        leading = ranked.groupby("term").head(10 if len(summary) == 1 else 5)
        return ScreenRecord(summary=summary, leading=leading, **self._about)

    def to_dict(self) -> dict[str, Any]:
        """Every number and note, as strict JSON. `table` is a list of rows."""
        from tercet.present.data import to_dict

        content = to_dict(replace(self.record, leading=self.table.reset_index()))
        return {"table": list(content.pop("leading").values())} | content

    def to_csv(self, path: FilePath) -> None:
        """Write the table whole or not at all, with no cell that a spreadsheet would run."""
        from tercet.present.spreadsheet import spreadsheet

        check_output(path, self._inputs, (".csv",))
        write_output(path, spreadsheet(self.table.reset_index()))


def _table(job: _Job, model: Model, found: _Found, names: pd.Index, adjust: str) -> pd.DataFrame:
    """Responses in their order, each with its terms."""
    count = len(job.terms)
    numbers = dict(zip(NUMBERS, found.numbers, strict=True))
    estimates = np.full((2, *found.tests.shape), np.nan)
    for k, name in enumerate(job.terms):
        if (at := model.design.positions.get(name)) and at.stop == at.start + 1:
            estimates[:, k] = found.coefficients[:, at.start]
    columns = {
        "term": np.array(job.terms, object)[:, None], "n": found.n, "estimate": estimates[0],
        "se": estimates[1], "test": found.tests, **{name: numbers[name] for name in TESTED[:4]},
        "q": np.array([adjusted(p, adjust) for p in numbers["p"]]), "log_lr": numbers["log_lr"],
        "delta_aic": 2 * (numbers["log_lr"] - numbers["df"]), "log_bf": numbers["log_bf"],
        "log_bf_error": numbers["log_bf_error"],
        "probability": expit(numbers["log_bf"] + np.log(model.asked.prior_odds)),
        "family": found.family, "reason": found.reason, "note": found.note,
    }  # fmt: skip
    index = (names.repeat(count) if count > 1 else names).rename("response")
    flat = {name: np.broadcast_to(x, found.tests.shape).T.flatten() for name, x in columns.items()}
    # Naming each type spares pandas a search through the text.
    typed = {name: pd.Series(x, dtype=x.dtype, copy=False) for name, x in flat.items()}
    return pd.DataFrame(typed, copy=False).set_axis(index)


def _name_rows(found: _Found, given: Responses, rows: Indices) -> None:
    """Each piece of work has only the rows used, which it numbers from 1."""
    for j in np.flatnonzero(found.reason):
        found.reason[j] = re.sub(
            r"\brow (\d+) of the table\b",
            lambda cited: given.place(rows[min(int(cited[1]), len(rows)) - 1]),
            found.reason[j],
        )


def _notes(found: _Found, rows: int, families: tuple[str, ...]) -> Iterator[str]:
    failed = found.reason.astype(bool)
    if failed.any():
        yield (
            f"{counted(failed.sum(), 'response')} could not be tested and did not count towards "
            f'q; see the column "reason". The first: {found.reason[failed][0]}'
        )
    if short := int((found.n[~failed] < rows).sum()):
        yield f'{counted(short, "response")} had missing values and used fewer rows; see "n".'
    if noted := int(np.count_nonzero(found.note)):
        first = found.note[found.note.astype(bool)][0]
        yield f'See the column "note" for {counted(noted, "response")}. The first: {first}'
    if len(families) > 1:
        yield (
            f"The families are {listed(families)}, since a response with two values is taken as "
            "binomial. Name a family to treat all alike."
        )


def screen(
    formula: str,
    data: Any,
    *,
    responses: Any,
    sample: str | None = None,
    term: str | None = None,
    adjust: str = "BH",
    executor: Any = None,
    **options: Any,
) -> Screen:
    """Fit one model to each of many responses, and test its terms three ways.

    Args:
        formula: Without a response, such as "~ treatment + batch".
        data: A table with a row for each sample.
        responses: Names of its columns, or patterns such as "gene*". Or a second table, with a row
            for each response and a column for each sample.
        sample: The column of `data` that names the second table's columns. The default finds it.
        term: The one term to test. The default is all.
        adjust: How q comes from each term's p-values; see `p_adjust`.
        executor: A `concurrent.futures` executor or a Dask client. It never changes the results.
        options: As for `fit`, such as family="negbin".
    """
    check_executor(executor)
    chosen_from("adjustment", adjust, METHODS)
    with showing_progress():
        announce("Reading the responses")
        given = read_responses(data, responses, sample, str(formula))
        made_up, name = _stand_in(formula, given, options)
        model = made_up._model
        terms = [each.name for each in model.terms] + [TERM] * bool(model.phylogeny)
        terms += [PREFIX + each.name for each in model.inflation_terms]
        if not terms:
            raise InputError('The formula has no term to test. Add one, as in "~ treatment".')
        study = Study.of(model).at_rows(model.frame.rows)
        job = _Job(
            replace(study, asked=replace(study.asked, success=options.get("success"))), name,
            tuple(terms if term is None else [chosen_from("term", term, terms)]),
            model.design.predictors.column_names, _references(model),
        )  # fmt: skip
        y, reasons = given.values[:, model.frame.rows], dict(given.unreadable)
        for j in np.flatnonzero(np.isinf(y).any(axis=1)).tolist():
            reasons.setdefault(j, "It has an infinite value, as the log of zero is.")
        y[list(reasons)] = np.nan
        labelled = {j: as_column(x)[model.frame.rows] for j, x in given.labelled.items()}
        size = min(PIECE[batch_route(model)], max(MOST_VALUES // model.n, 1))
        family = model.family.name, model.family.link.name
        pieces = [slice(first, first + size) for first in range(0, len(y), size)]
        tasks = [
            partial(
                _screen_piece, job, y[at],
                {j - at.start: x for j, x in labelled.items() if at.start <= j < at.stop}, family,
            )
            for at in pieces
        ]  # fmt: skip
        found = _Found(job, len(y))
        for at, part in zip(pieces, run_tasks(tasks, executor, "Screening"), strict=True):
            found.put(at, part)
    _name_rows(found, given, model.frame.rows)
    found.reason[list(reasons)] = list(reasons.values())
    families = tuple(sorted(set(found.family) - {""}))
    notes = (*model.warnings, *given.notes, *_notes(found, model.n, families))
    warn(notes)
    about = {
        "formula": formula, "n": model.n, "responses": len(y), "families": families,
        "adjust": adjust, "notes": notes,
    }  # fmt: skip
    coefficients = pd.DataFrame(found.coefficients[0].T, given.names, list(job.coefficients))
    table = _table(job, model, found, given.names, adjust)
    return Screen(table, coefficients, about, (data, responses, options.get("tree")))


def p_adjust(p: ArrayLike, method: str = "BH") -> Array:
    """P-values adjusted by "BH", "BY", "bonferroni", "holm", "hochberg" or "hommel", as in R."""
    mistake = InputError("Give the p-values as a list of numbers from 0 to 1.")
    try:
        values = np.array(p, float)
    except (TypeError, ValueError):
        raise mistake from None
    if values.ndim != 1 or ((values < 0) | (values > 1)).any():
        raise mistake
    return adjusted(values, chosen_from("adjustment", method, METHODS))
