"""From a formula and a table to a Frame, and from new rows to the same columns."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tercet.arrays import Array, Indices
from tercet.design.arguments import Use, names_in, uses_of
from tercet.design.censored_response import CensoredResponse
from tercet.design.coding import code, code_like
from tercet.design.frame import Frame, GroupTerm, NewRows, Recipe, SeriesTerm
from tercet.design.levels import codes_among
from tercet.design.misreadings import groups_as_typed, misreadings, refuse_shared_cells
from tercet.design.monomials import unwrap_factor
from tercet.design.rows import complete_rows, read_used, read_weights, select_rows
from tercet.design.smooth_terms import (
    check_bends,
    check_smooths,
    named_as_typed,
    notes_on_smooths,
    notes_on_space,
    smooth_terms,
    space_of,
)
from tercet.design.spelling import read_formula
from tercet.design.terms import Covariate, Factor
from tercet.design.variables import Variables
from tercet.errors import InputError
from tercet.inputs.columns.columns import Column, Labels, Numbers
from tercet.inputs.columns.table import Table
from tercet.language.expressions import Node, is_call
from tercet.language.formula import Formula, Product, Series, Varying
from tercet.messages import listing, nearest


def build_frame(
    formula: str,
    table: Table,
    *,
    weights: str | ArrayLike | None = None,
    rows: Indices | None = None,
    as_groups: bool = False,
    censorable: bool = False,
) -> Frame:
    """Evaluate `formula` on the complete rows of `table`, or on those among `rows`.

    `as_groups` says that the caller will read a numeric predictor as labels, and not as a slope.
    `censorable` says that it allows for censoring, strata, smooths and space.
    """
    weighting = read_weights(weights, table)
    weight_uses = uses_of([weighting] if isinstance(weighting, Node) else [])
    parsed = read_formula(formula, table, reserved=[name for name, _ in weight_uses])
    uses = uses_of([*parsed.predictors, *parsed.times])
    uses += uses_of(parsed.groupings, as_labels=True) + weight_uses
    _check_response_is_apart(parsed, set(table.names))
    _check_groups_are_distinct(parsed.groups)
    if parsed.strata and not censorable:
        raise InputError("strata() is for times to an event, in survival or fit. Leave it out.")
    if (parsed.smooths or parsed.coordinates) and not censorable:
        raise InputError("s() and spatial() are for fit. Use that, or leave them out.")
    censored = CensoredResponse(parsed.response, table, uses) if censorable else None
    special = censored.columns if censored else {}
    columns = read_used([*uses_of([parsed.response]), *uses], table, special)
    refuse_shared_cells(parsed, columns, table)
    if as_groups:
        columns |= groups_as_typed(parsed, columns, table)
    needed = {u: c for u, c in columns.items() if not (censored and u in censored.may_be_missing)}
    selection = select_rows(table, needed, weighting, rows)
    if bounded := censored.read(columns, selection) if censored else None:
        selection = bounded.selection
    if is_call(parsed.response, "cbind"):
        counts = Variables(table, columns, selection.rows).cbind(parsed.response).values
        tried = (counts[0] != 0) | (counts[1] != 0)
        if_none = "Every row has 0 successes and 0 failures, which leaves no rows to fit."
        selection = selection.keeping(tried, reason="having no trials", if_none=if_none)
    variables = Variables(table, columns, selection.rows)
    is_numeric = {use: isinstance(c, Numbers) for use, c in columns.items() if use not in special}
    check_smooths(parsed, variables)
    smooths, space = tuple(smooth_terms(parsed, variables)), space_of(parsed, variables)
    check_bends(smooths)
    response = bounded.response if bounded else variables.response(parsed.response)
    fixed = named_as_typed(code(parsed.fixed, variables), parsed)
    notes = [*notes_on_smooths(smooths, fixed), *notes_on_space(space)]
    return Frame(
        formula=formula,
        rows=selection.rows,
        response=response,
        fixed=fixed,
        groups=tuple(_group_terms(parsed.groups, variables)),
        series=tuple(_series_term(series, variables) for series in parsed.series),
        offset=_offset(parsed, variables),
        weights=selection.weights,
        columns=tuple(dict.fromkeys(name for name, _ in columns)),
        notes=tuple(
            dict.fromkeys([*selection.notes, *misreadings(parsed, variables, as_groups), *notes])
        ),
        recipe=Recipe(parsed, is_numeric, variables.learnt),
        censoring=bounded.censoring if bounded else None,
        strata=variables.grouping(*parsed.strata) if parsed.strata else None,
        smooths=smooths,
        space=space,
    )


def new_rows(frame: Frame, table: Table) -> NewRows:
    """The fit's predictors for another table, which needs no response, groupings or times."""
    recipe = frame.recipe
    formula = recipe.formula
    columns = _read_as_fitted(uses_of(formula.predictors), recipe, table)
    complete = complete_rows(columns.values(), table.n_rows)
    variables = Variables(table, columns, np.flatnonzero(complete), recipe.learnt)
    groups = []
    for fitted, group in zip(frame.groups, formula.groups, strict=True):
        codes = _group_codes(fitted.grouping, group.grouping, recipe, table)
        groups.append((codes[complete], code_like(fitted.effects, group.effects, variables)))
    matrix = code_like(frame.fixed, formula.fixed, variables)
    for each in frame.smooths:
        by, bends = each.written.by, each.bends(variables.per_row(each.written.x))
        levels = codes_among(variables.grouping(by), each.by.levels) if by and each.by else None
        matrix = np.vstack([matrix, *each.by_curve(bends, levels)])
    return NewRows(matrix, _offset(formula, variables), complete, tuple(groups))


def _offset(formula: Formula, variables: Variables) -> Array:
    return sum(map(variables.per_row, formula.offsets), np.zeros(len(variables.rows)))


def _check_response_is_apart(formula: Formula, columns: set[str]) -> None:
    """Part of a response may predict it, as in after - before ~ before; the whole may not."""
    response = formula.response
    needed = {name.name for name, _ in names_in(response)} & columns
    if not needed:
        raise InputError(f"The response, {response.text}, should name a column.")
    for node in formula.variables[1:]:
        if needed <= {name.name for name, _ in names_in(node)}:
            raise InputError(
                f"The response, {response.text}, cannot also predict itself. "
                f"Remove {node.text} from the right of the ~."
            )


def _check_groups_are_distinct(groups: Iterable[Varying]) -> None:
    seen = set()
    for group in groups:
        units = frozenset(map(unwrap_factor, group.grouping))
        intercept = [()] if group.effects.intercept else []
        for product in (*intercept, *group.effects.products):
            if (units, frozenset(product)) in seen:
                by = ":".join(node.text for node in group.grouping)
                effect = ":".join(node.text for node in product) or "the intercept"
                hint = "" if product else f" (x|{by}) includes one; (0+x|{by}) does not."
                raise InputError(
                    f"Two group terms let {effect} vary by {by}. Keep only one of them.{hint}"
                )
            seen.add((units, frozenset(product)))


def _group_terms(groups: Iterable[Varying], variables: Variables) -> Iterator[GroupTerm]:
    grouping_of = cache(variables.grouping)
    for group in groups:
        grouping, effects = grouping_of(*group.grouping), code(group.effects, variables)
        names = [term.name for term in effects.terms]
        varying = "+".join(names if effects.intercept else ["0", *names]) or "1"
        yield GroupTerm(f"({varying}|{grouping.name})", grouping, effects)


def _series_term(series: Series, variables: Variables) -> SeriesTerm:
    time, grouping = variables.variable(series.time), variables.grouping(*series.grouping)
    name = f"{series.structure}({time.name}|{grouping.name})"
    if isinstance(time, Covariate) and len(time.values) > 1:
        raise InputError(f"{name} has several times, and a series has one. Name a column of times.")
    return SeriesTerm(name, series.structure, time, grouping)


def _read_as_fitted(uses: list[Use], recipe: Recipe, table: Table) -> dict[Use, Column]:
    columns: dict[Use, Column] = {}
    for use in dict.fromkeys(uses):
        name = use[0]
        if use not in recipe.is_numeric:
            continue  # A constant, such as pi.
        if name not in table.names:
            match = nearest(name, table.names)
            advice = f'Rename "{match}".' if match else f"They have {listing(table.names)}."
            raise InputError(f'The model needs a column "{name}" in the new rows. {advice}')
        column = table.column(name) if recipe.is_numeric[use] else table.labels(name)
        if recipe.is_numeric[use] and isinstance(column, Labels):
            if column.levels:
                raise InputError(
                    f'"{name}" held numbers when the model was fitted, but the new rows have '
                    f"{listing(column.levels, limit=4)}. Give numbers."
                )
            column = Numbers(np.full(table.n_rows, np.nan))
        columns[use] = column
    return columns


def _group_codes(fitted: Factor, nodes: Product, recipe: Recipe, table: Table) -> Indices:
    """For every row of the table, its level in the fit, or -1 if that is new or not given."""
    codes = np.full(table.n_rows, -1)
    uses = uses_of(nodes, as_labels=True)
    if all(use[0] in table.names for use in uses if use in recipe.is_numeric):
        columns = _read_as_fitted(uses, recipe, table)
        rows = np.flatnonzero(complete_rows(columns.values(), table.n_rows))
        grouping = Variables(table, columns, rows, recipe.learnt).grouping(*nodes)
        codes[rows] = codes_among(grouping, fitted.levels)
    return codes
