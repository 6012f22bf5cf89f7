"""What a meta-analysis's forest and funnel plots show, and the words of their legend."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tercet.analyses.meta.words import claims_of
from tercet.regression.answers.sources import FitAnswers
from tercet.regression.model.model import Model
from tercet.render import numbers
from tercet.render.journal.forest_panel import Forest
from tercet.results.prose.figure_tests import test_sentence


def _labels(model: Model) -> list[str]:
    """By the option, the first grouping, or a column that names each row."""
    table = model.table
    words = [name for name in table.words() if len(set(table.cells(name))) > table.n_rows / 2]
    groups = [each.name for each in model.outermost if each.name in table.names]
    if name := model.asked.label or next(iter([*groups, *words]), None):
        cells = table.cells(name)
        return [cells[row] for row in model.frame.rows]
    return [f"Row {table.row_numbers[row]}" for row in model.frame.rows]


def panel_of(fit: FitAnswers, prediction: pd.Series | None, kind: type[Forest]) -> Forest:
    model, estimate = fit.fitted_model.model, fit.fitted_model.tests.estimate
    variances, shown = 1 / model.response.size, dict[str, Any]()
    if prediction is None:
        shown["fitted"] = model.fixed_part(estimate.coefficients)
    elif not fit.record.evidence[model.terms[0].name].withheld:
        row = fit.frequentist.coefficients.loc["Intercept", ["estimate", "lower", "upper"]]
        shown["overall"] = np.array([*row, *prediction[["lower", "upper"]]], float)
    return kind(
        response="Effect size" if model.response.name == "yi" else model.response.name,
        labels=_labels(model),
        y=model.response.y,
        errors=np.sqrt(variances),
        z=float(ndtri((1 + fit.level) / 2)),
        weights=1 / (variances + np.square(estimate.factor).sum()),
        **shown,
    )


def said_of(fit: FitAnswers, panel: Forest) -> Iterator[str]:
    level, record = numbers.level_percent(fit.level), fit.record
    order = "" if panel.is_labelled else ", in order of size"
    yield (
        f"Squares show the {len(panel.y):,} effect sizes{order}, with areas inverse to their whole "
        f"variances, and lines their {level} confidence intervals (CI)."
    )
    if panel.overall is not None:
        yield (
            f"The diamond spans the overall effect's CI, and its dashed line the {level} "
            "prediction interval."
        )
    if panel.fitted is not None:
        yield "Orange ticks mark the values that the moderators predict."
    claims = claims_of(fit.fitted_model.model)
    told = {name: claims[name] for name, each in record.evidence.items() if not each.withheld}
    if told:
        plain_words = {name: text.removeprefix("an ") for name, text in told.items()}
        yield test_sentence(record, {n: x[0].upper() + x[1:] for n, x in plain_words.items()})
