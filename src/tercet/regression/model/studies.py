"""What sets a meta-analysis apart: known variances, and a mean whose zero is no effect."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.design.frame import Frame
from tercet.design.named_columns import NamedColumns, read_columns
from tercet.design.terms import Covariate, Factor, Term
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.language.expressions import spell
from tercet.regression.model.replication import is_nested, named_units, outermost

OVERALL = "overall"
WIDEST_RATIO = 1e10  # Of the variances. Beyond it, cross-products lose the lighter rows.
_SOURCE = re.compile(
    r"(study|paper|article|publication|(first[\W_]*)?authors?|ref(erence)?|citation|doi|trial"
    r"|experiment|source)[\W_]*(id|no|number|name|code|year)?",
    re.IGNORECASE,
)
_STANDARD_ERROR = re.compile(r"s\.?[ed]\.?[im]?|st(d|andard)[\W_]*err(or)?", re.IGNORECASE)
_INVERSE_VARIANCE = re.compile(r"1\s*/\s*\(?(vi?|var\w*|sei?\s*(\^|\*\*)\s*2)\)?", re.IGNORECASE)


def read_variances(text: str, table: Table) -> NamedColumns:
    if _STANDARD_ERROR.fullmatch(text.strip()):
        raise InputError(
            f"{text} is named as a standard error or SD, and not as a variance. For a standard "
            f'error give "{spell(text.strip())}^2", and otherwise rename the column.'
        )
    found = read_columns(table, numbers=[text])
    [values] = found.numbers
    if (bad := np.flatnonzero(values <= 0)).size:
        raise InputError(
            f"A sampling variance must be above zero, but {text} is {values[bad[0]]:g} in "
            f"{table.row_name(int(found.rows[bad[0]]))}. Check its SD and sample size."
        )
    if values.max() > WIDEST_RATIO * values.min():
        least, most = (
            table.row_name(int(found.rows[k])) for k in (values.argmin(), values.argmax())
        )
        raise InputError(
            f"{text} is over {WIDEST_RATIO:.0e} times as large in {most} as in {least}. Check that "
            "both are in the same units."
        )
    return found


def as_studies(frame: Frame, variances: Array) -> Frame:
    """Without moderators, the intercept becomes a term, and so is tested."""
    fixed = frame.fixed
    if len(frame.rows) < 2:
        raise InputError("A meta-analysis needs at least two rows with an effect and its variance.")
    if fixed.intercept and not fixed.terms:
        ones = Covariate(OVERALL, np.ones((1, len(frame.rows))), fixed.column_names)
        term = Term(OVERALL, (ones,), (), fixed.column_names, (), (), ((ones, 0),), {OVERALL: 1})
        fixed = replace(fixed, intercept=False, terms=(term,))
    return replace(frame, fixed=fixed, weights=1 / variances)


def left_out_studies(frame: Frame, table: Table) -> list[Factor]:
    """Unused columns that name where the rows came from, if some sources gave several."""
    found = []
    for unit in named_units(_SOURCE, frame, table):
        is_covered = any(is_nested(unit, grouping) for grouping in outermost(frame))
        if 3 <= len(unit.levels) < len(frame.rows) and not is_covered:
            found.append(unit)
    return sorted(found, key=lambda unit: (len(unit.levels), unit.name))


def shared_sources(frame: Frame, units: Sequence[Factor]) -> Iterator[str]:
    for unit in units[:1]:
        yield (
            f"The {len(frame.rows):,} rows come from {len(unit.levels):,} levels of {unit.name}. "
            "Effects from one source are usually alike, and then these intervals are too narrow. "
            f"To allow for that, fit: {frame.formula.strip()} + (1|{spell(unit.name)})"
        )


def pointer_to_meta(weights: object, response: str) -> tuple[str, ...]:
    """For a fit whose weights look like the inverses of sampling variances."""
    text = weights.strip() if isinstance(weights, str) else ""
    if not (_INVERSE_VARIANCE.fullmatch(text) or (weights is not None and response == "yi")):
        return ()
    return (
        "Weights give only the rows' relative precisions, so this is no meta-analysis: it lets "
        "their variances be any multiple of those, and their true effects not differ. For effect "
        "sizes with known sampling variances, use meta.",
    )
