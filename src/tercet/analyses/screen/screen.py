"""One design, thousands of responses, three answers each."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from tercet.analyses.batches.batch import MOST_COLUMNS, TESTED, CountBatch, LinearBatch, batch_route
from tercet.analyses.batches.study import Study, as_column
from tercet.analyses.batches.workers import check_executor, run_tasks
from tercet.analyses.screen.pieces import (
    NUMBERS,
    Found,
    Job,
    moderated_piece,
    reference_levels,
    screen_piece,
    two_valued,
)
from tercet.analyses.screen.sharing import Moderation, check_sharing, learn_prior, suggestion
from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.inference.p_values import adjusted
from tercet.inputs.columns.columns import RawColumn
from tercet.inputs.tables.reading import data_of
from tercet.inputs.tables.responses import Responses, read_responses
from tercet.messages import counted, listed
from tercet.options.declared import takes
from tercet.options.models import ScreenOptions
from tercet.options.quantities import chosen_from
from tercet.progress import announce
from tercet.regression.families.registry import find_family
from tercet.regression.fit import fit
from tercet.regression.model.model import Model
from tercet.regression.response.outcomes import Outcomes
from tercet.render.data import plain
from tercet.render.document import (
    Block,
    Column,
    Document,
    Facts,
    Paragraph,
    Section,
    Table,
    closing,
)
from tercet.render.numbers import number, p_value, ratio
from tercet.render.waiting import showing_progress
from tercet.results.shown import Shown
from tercet.results.working import warn

FALSE_DISCOVERIES, STRONG_EVIDENCE = 0.05, 10
_COUNTS = {
    "tested": "tested",
    "discoveries": "q < 0.05",
    "bf_for": "BF > 10",
    "bf_against": "BF < 1/10",
}
# Responses in one piece of work. They never depend on the workers, so neither do the results.
PIECE = {LinearBatch: 25_000, CountBatch: 250, None: 8}
MODERATED_COUNTS = 2_500
MOST_VALUES = 2_000_000  # In one piece.


@dataclass(repr=False, eq=False)
class Screen(Shown):
    """`table` has a row for each response and term; `coefficients` has every estimate."""

    table: pd.DataFrame
    coefficients: pd.DataFrame
    formula: str
    n: int  # Rows with complete predictors.
    families: tuple[str, ...]
    adjust: str
    notes: list[str]
    moderation: Moderation | None = None

    @property
    def summary(self) -> pd.DataFrame:
        """By term, how many were `tested`, and the `discoveries`, `bf_for` and `bf_against`."""
        table, strong = self.table, math.log(STRONG_EVIDENCE)
        found = {"tested": table["p"].notna(), "discoveries": table["q"] < FALSE_DISCOVERIES}
        found |= {"bf_for": table["log_bf"] > strong, "bf_against": table["log_bf"] < -strong}
        return pd.DataFrame(found).groupby(table["term"].to_numpy(), sort=False).sum()

    def to_dict(self) -> dict[str, Any]:
        """Every number and note, as strict JSON. `table` is a list of rows."""
        content = {"table": self._spreadsheet().to_dict("records"), "formula": self.formula}
        content |= {"n": self.n, "responses": len(self.coefficients), "families": self.families}
        content["moderation"] = self.moderation
        return plain(
            content | {"adjust": self.adjust, "summary": self.summary, "notes": self.notes}
        )

    def _spreadsheet(self) -> pd.DataFrame:
        return self.table.reset_index()

    def document(self) -> Document:
        summary = self.summary
        facts = [("Model", self.formula), ("Family", ", ".join(self.families) or "none fitted")]
        facts += [("Shared", str(self.moderation))] if self.moderation else []
        counts = [Column("", list(summary.index), numeric=False)]
        counts += [Column(head, [f"{x:,}" for x in summary[key]]) for key, head in _COUNTS.items()]
        meaning = "The chance of any false discovery among those with q < 0.05 is at most 5%"
        if self.adjust in ("BH", "BY"):
            meaning = (
                "Of the responses with q < 0.05, at most 5% are expected to be false discoveries"
            )
        advice = (
            f"{meaning} ({self.adjust}, within each term). A large q is not evidence of no effect; "
            "a small Bayes factor (BF) is. The full table is .table, or the file of --output."
        )
        size = f"{counted(len(self.coefficients), 'response')} in {counted(self.n, 'row')}"
        sections = [Section(f"Screen of {size}", [Facts(facts), Table(counts), Paragraph(advice)])]
        ranked = self.table.dropna(subset="p").sort_values("p", kind="stable").reset_index()
        for term in summary.index:
            if len(rows := ranked[ranked["term"] == term].head(10 if len(summary) == 1 else 5)):
                blocks: list[Block] = [_leading(rows)]
                if meaning := rows["estimate_of"].iloc[0]:
                    blocks.append(Paragraph(f"Each estimate is {meaning}."))
                sections.append(Section(f"Smallest p-values for {term}", blocks))
        return sections + closing(self.notes)


def _leading(rows: pd.DataFrame) -> Table:
    def column(heading: str, name: str, write: Callable[[float], str]) -> Column:
        return Column(heading, list(map(write, rows[name])))

    shown = [Column("", list(map(str, rows["response"])), numeric=False)]
    if rows["estimate"].notna().any():
        shown.append(column("estimate", "estimate", number))
    shown += [column("p", "p", p_value), column("q", "q", p_value)]
    shown += [
        column("likelihood\nratio", "log_lr", ratio),
        column("Bayes\nfactor", "log_bf", ratio),
    ]
    return Table(shown)


def _stand_in(formula: str, responses: Responses, options: dict[str, Any]) -> tuple[Model, str]:
    """A model of a made-up response, so that a fault of the design is reported once, and now."""
    left, tilde, right = formula.partition("~") if isinstance(formula, str) else ("", "", "")
    if left.strip() or not tilde:
        raise InputError('Leave the response out of the formula, as in "~ treatment + batch".')
    name, rows = "response", responses.table.n_rows
    while name in responses.table.names:
        name += "_"
    rng, family = np.random.default_rng(0), options.get("family")
    kind = find_family(family, options.get("link")) if family else None
    if isinstance(kind, Outcomes) or (
        kind is None and options.get("link") not in (None, "identity")
    ):
        y = rng.permutation(rows) % 2.0
        if options.get("weights") is not None:  # Rows of several trials must show both outcomes.
            table = responses.table.changed(RawColumn(name, y.copy))
            plain = fit(f"{name} ~ 1", table, family="binomial", weights=options["weights"])
            trials = plain.fitted_model.model
            size = trials.response.size
            y[trials.frame.rows] = (size + y[trials.frame.rows]) // 2 / size
    elif kind is None or kind.continuous:
        y = rng.uniform(0.1, 0.9, rows)
    elif kind.atoms:
        y = rng.uniform(0.1, 0.9, rows) * (rng.permutation(rows) % 5 > 0)
    else:
        y = rng.permutation(rows) % 5.0 + (kind.truncated and not options.get("hurdle"))
    table = responses.table.changed(RawColumn(name, y.copy))
    options = {key: value for key, value in options.items() if key != "success"}
    return fit(f"{name} ~{right}", table, **options).fitted_model.model, name


def _job(model: Model, response: str, term: str | None, options: dict[str, Any]) -> Job:
    terms = model.term_names
    if not terms:
        raise InputError('The formula has no term to test. Add one, as in "~ treatment".')
    study = Study.of(model).at_rows(model.frame.rows)
    asked = replace(study.asked, family=model.family.name, success=options.get("success"))
    tested = tuple(terms if term is None else [chosen_from("term", term, terms)])
    names, references = model.design.predictors.column_names, reference_levels(model)
    study = replace(study, asked=asked)
    return Job(study, response, tested, names, references, options.get("family"))


def _usable(given: Responses, rows: Indices) -> tuple[Array, dict[int, str]]:
    """The values in the rows used, and why some responses have none."""
    y, reasons = given.values[:, rows], dict(given.unreadable)
    for j in np.flatnonzero(np.isinf(y).any(axis=1)).tolist():
        reasons.setdefault(j, "It has an infinite value, as the log of zero is.")
    y[list(reasons)] = np.nan
    return y, reasons


def _are_outcomes(y: Array) -> bool:
    """Whether all the responses together have two values. A rare gene's own two prove nothing."""
    if len(np.unique(y[0][~np.isnan(y[0])])) > 2:  # Which usually settles it at once.
        return False
    return bool(two_valued(y.reshape(1, -1))[0])


def _run(
    job: Job, model: Model, given: Responses, y: Array, asked: ScreenOptions
) -> tuple[Found, Moderation | None]:
    rows, family = model.frame.rows, (model.family.name, model.family.link.name)
    size = MODERATED_COUNTS if asked.moderate and not model.gaussian else PIECE[batch_route(model)]
    size = min(size, max(MOST_VALUES // model.n, 1))
    pieces = [slice(first, first + size) for first in range(0, len(y), size)]
    labelled: list[dict[int, Any]] = [{} for _ in pieces]
    for j, column in given.labelled.items():
        labelled[j // size][j % size] = as_column(column)[rows]
    prior = learn_prior(job, model, y, pieces, asked.executor) if asked.moderate else None
    tasks = [
        partial(moderated_piece, job, y[at], labels, model.family, prior.of(at))
        if prior
        else partial(screen_piece, job, y[at], labels, family)
        for at, labels in zip(pieces, labelled, strict=True)
    ]
    found = Found.joined(run_tasks(tasks, asked.executor, "Screening"))
    _name_rows(found, given, rows)
    return found, Moderation.of(prior) if prior else None


def _meaning(model: Model, name: str) -> str:
    """Of a term's one coefficient, so that nobody need guess which way a fold change runs."""
    [term] = (each for each in model.terms if each.name == name)
    if len(term.coding) == len(term.factors) == 1 and len(term.factors[0].levels) == 2:
        return " minus ".join(term.factors[0].levels[::-1])
    return term.column_names[0] if term.factors else f"the slope of {name}"


def _table(job: Job, model: Model, found: Found, names: pd.Index, adjust: str) -> pd.DataFrame:
    """Responses in their order, each with its terms."""
    count = len(job.terms)
    numbers = dict(zip(NUMBERS, found.numbers, strict=True))
    estimates, meanings = np.full((2, *found.tests.shape), np.nan), np.full((count, 1), "", object)
    for k, name in enumerate(job.terms):
        if (at := model.design.positions.get(name)) and at.stop == at.start + 1:
            estimates[:, k], meanings[k] = found.coefficients[:, at.start], _meaning(model, name)
    columns = {
        "term": np.array(job.terms, object)[:, None],
        "n": found.n,
        "estimate": estimates[0],
        "se": estimates[1],
        "test": found.tests,
        **{name: numbers[name] for name in TESTED[:-1]},
        "q": np.array([adjusted(p, adjust) for p in numbers["p"]]),
        "log_lr": numbers["log_lr"],
        "delta_aic": 2 * (numbers["log_lr"] - numbers["df"]),
        "log_bf": numbers["log_bf"],
        "log_bf_error": numbers["log_bf_error"],
        "probability": expit(numbers["log_bf"] + np.log(model.asked.prior_odds)),
        "family": found.family,
        "reason": found.reason,
        "note": found.note,
        "estimate_of": meanings,
    }
    index = (names.repeat(count) if count > 1 else names).rename("response")
    flat = {name: np.broadcast_to(x, found.tests.shape).T.flatten() for name, x in columns.items()}
    # Naming each type spares pandas a search through the text.
    typed = {name: pd.Series(x, index, x.dtype, copy=False) for name, x in flat.items()}
    return pd.DataFrame(typed, copy=False)


def _name_rows(found: Found, given: Responses, rows: Indices) -> None:
    """Each piece of work has only the rows used, which it numbers from 1."""
    for j in np.flatnonzero(found.reason):
        found.reason[j] = re.sub(
            r"\brow (\d+) of the table\b",
            lambda cited: given.place(rows[min(int(cited[1]), len(rows)) - 1]),
            found.reason[j],
        )


def _notes(found: Found, rows: int, families: tuple[str, ...], moderated: bool) -> Iterator[str]:
    failed = found.reason.astype(bool)
    if failed.any():
        yield (
            f"{counted(failed.sum(), 'response')} could not be tested and did not count towards "
            f'q; see the column "reason". The first: {found.reason[failed][0]}'
        )
    if lacking := int(np.isnan(found.numbers[-1][:, ~failed]).any(axis=0).sum()) * moderated:
        yield (
            f"A Bayes factor is missing for {counted(lacking, 'response')}. Some cannot be "
            f"computed precisely, and none for counts with over {MOST_COLUMNS} coefficients."
        )
    if short := int((found.n[~failed] < rows).sum()):
        yield f'{counted(short, "response")} had missing values and used fewer rows; see "n".'
    if noted := int(np.count_nonzero(found.note)):
        first = found.note[found.note.astype(bool)][0]
        yield f'See the column "note" for {counted(noted, "response")}. The first: {first}'
    if len(families) > 1:
        yield f"The families are {listed(families)}, since two labels can only be binomial."


def _family_notes(y: Array) -> Iterator[str]:
    """For responses that were taken as Gaussian because no family was named."""
    if two := np.count_nonzero(two_valued(y)):
        yield (
            f"Every numeric response was fitted as gaussian, including {two:,} with only two "
            'values. Screen any yes-or-no outcomes apart, or name the family "binomial".'
        )
    if _are_counts(y[0]) and _are_counts(y) and not np.isnan(y).all():
        yield (
            "The responses are whole numbers, and were fitted as gaussian. If they are counts, "
            'name the family "negbin".'
        )


def _are_counts(y: Array) -> bool:
    return not ((y < 0) | (y % 1 > 0)).any()


@takes(ScreenOptions)
def screen(asked: ScreenOptions) -> Screen:
    """Fit one model to each of many responses, and test its terms three ways.

    Without a family, all numeric responses are binomial if they share the same two values, and
    otherwise all are Gaussian.
    """
    check_executor(asked.executor)
    formula, options = asked.formula, asked.of_the_model()
    with showing_progress():
        announce("Reading the responses")
        given = read_responses(data_of(asked), asked.responses, asked.sample, str(formula))
        model, name = _stand_in(formula, given, options)
        y, reasons = _usable(given, model.frame.rows)
        guessed = options.get("family") is None and model.gaussian
        if guessed and (options.get("success") is not None or _are_outcomes(y)):
            model, name = _stand_in(formula, given, options | {"family": "binomial"})
        job = _job(model, name, asked.term, options)
        if asked.moderate:
            check_sharing(model)
        found, moderation = _run(job, model, given, y, asked)
    found.reason[list(reasons)] = list(reasons.values())
    families = tuple(sorted(set(found.family) - {""}))
    notes = (*model.warnings, *given.notes, *_notes(found, model.n, families, asked.moderate))
    if guessed and model.gaussian:
        notes += tuple(_family_notes(y))
    if not asked.moderate:
        notes += tuple(suggestion(model, int((found.reason == "").sum())))
    warn(notes)
    coefficients = pd.DataFrame(found.coefficients[0].T, given.names, list(job.coefficients))
    table = _table(job, model, found, given.names, asked.adjust)
    return Screen(
        table, coefficients, formula, model.n, families, asked.adjust, list(notes), moderation
    )
