"""What a curve's figure shows: the rows, and each level's curve with its band."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.predicting import band
from tercet.analyses.curves.words import claim_of
from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.messages import listed
from tercet.options.figures import LegendOptions
from tercet.render import numbers
from tercet.render.journal.dose_panel import Doses, place_of_zero
from tercet.render.journal.panels import Plate, Trend
from tercet.results.prose.figure_tests import test_sentence
from tercet.results.prose.names import in_words
from tercet.results.record import Answers

_POINTS = 161


def _points(fitted: FittedCurve) -> tuple[Array, Array, Indices, Array | None]:
    """x, y, level and any trials. Single trials are pooled at each dose."""
    rows = fitted.model.rows
    if not rows.response.binary:
        return rows.x, rows.y, rows.by.codes, rows.response.size if rows.is_share else None
    (codes, x), cell = np.unique([rows.by.codes, rows.x], axis=1, return_inverse=True)
    trials = np.bincount(cell.ravel()).astype(float)
    return x, np.bincount(cell.ravel(), rows.y) / trials, codes.astype(int), trials


def _bands(fitted: FittedCurve, logged: bool, zero: float | None) -> dict[str, tuple[Array, Array]]:
    """With zero set apart, each curve starts with a short level stretch there, and then a gap."""
    rows, found = fitted.model.rows, {}
    for level, name in enumerate(rows.by.levels):
        own = rows.by.codes == level
        x = rows.x[own & (rows.x > 0)] if logged and rows.x[own].any() else rows.x[own]
        x = (np.geomspace if logged and x.any() else np.linspace)(x.min(), x.max(), _POINTS)
        at = x
        if zero:
            gap = rows.x[rows.x > 0].min() / zero
            at = np.concatenate([[0, 0, np.nan], np.geomspace(zero * gap**0.7, x[0], 12), x])
            x = np.concatenate([zero * gap ** np.array([-0.2, 0.3, 0.5]), at[3:]])
        others = [np.full(len(x), column[own].mean()) for column in rows.columns[1:]]
        values = band(fitted, [at, *others], np.full(len(x), level))
        found[name] = x, np.where(np.isnan(at), np.nan, values)
    return found


def _said(fitted: FittedCurve, record: Answers, options: LegendOptions) -> Iterator[str]:
    model, rows = fitted.model, fitted.model.rows
    typical = f", for a typical {options.words(rows.group.name)}" if rows.group else ""
    held = [options.words(name) for name in model.shape.columns]
    typical += f", at the mean of {listed(held)}" if held else ""
    yield f"The {'curves are' if rows.by.name else 'curve is'} {model.shape.words}{typical}."
    terms = [term for term in model.terms if not record.evidence[term].withheld]
    claims = {term: claim_of(model, term).removeprefix("a ") for term in terms}
    if terms:
        yield test_sentence(
            record, {term: text[0].upper() + text[1:] for term, text in claims.items()}
        )
    if rows.by.name in terms:
        yield "The last BF is for a difference in every parameter at once."
    if withheld := [claim_of(model, term) for term in model.terms if term not in terms]:
        yield f"These data give no reliable test of {listed(withheld)}."


def plate_of(
    fitted: FittedCurve, record: Answers, options: LegendOptions, estimates: Sequence[str]
) -> Plate:
    model, rows = fitted.model, fitted.model.rows
    if options.across is not None or options.split is not None or options.error is not None:
        raise InputError("A curve's figure takes no across, split or error. Leave them out.")
    (x, y, codes, trials), said = _points(fitted), []
    wanted = model.shape.takes_logs and model.shape.position == "ec50"
    logged = wanted if options.log is None else "x" in options.log
    zero = place_of_zero(x) if logged and x.min() == 0 else None
    response = f"Proportion {rows.counted}" if rows.is_share else rows.response.name
    shown: dict[str, Any] = {
        "response": response,
        "across": rows.across,
        "x": np.where(x == 0, zero, x) if zero else x,
        "y": y,
        "split": replace(rows.by, codes=codes),
        "units": None if rows.response.binary else rows.group,
        "trials": trials,
        "seen": rows.response.censoring,
        "bands": _bands(fitted, logged and x.min() >= 0, zero),
        "centre": "proportion" if rows.is_share else "curve",
        "interval": f"{numbers.level_percent(record.model.level)} confidence interval (CI)",
        "logged_x": logged,
    }
    if zero:
        said.append("Zero is set apart, left of the break.")
    panel = Doses(zero=zero, **shown) if zero else Trend(**shown)
    by = f", by {options.words(rows.by.name)}" if rows.by.name else ""
    title = (
        f"{in_words(options.words(response))} against {in_words(options.words(rows.across))}{by}"
    )
    return Plate(title, [panel], [*said, *_said(fitted, record, options), *estimates])
