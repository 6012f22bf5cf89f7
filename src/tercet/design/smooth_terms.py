"""A formula's smooths and coordinates, on the rows of a table."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.design.frame import Predictors, SmoothTerm, Space
from tercet.design.splines import fit_bends
from tercet.design.terms import Covariate, Factor
from tercet.design.variables import Variables
from tercet.errors import InputError
from tercet.language.expressions import Node
from tercet.language.formula import Formula
from tercet.language.smooths import Smooth
from tercet.messages import listing
from tercet.numerics.memory import memory_shortfall

MOST_BENDS = 200  # Penalised columns, of all the smooths and their levels.
KM_PER_DEGREE = 111.2
_LATITUDE = re.compile(r"(decimal)?[\W_]*lat(itude)?([\W_].*)?", re.IGNORECASE)
_LONGITUDE = re.compile(r"(decimal)?[\W_]*(lon|long|lng|longitude)([\W_].*)?", re.IGNORECASE)


def _numbers(node: Node, variables: Variables, within: str, advice: str) -> Array:
    variable = variables.variable(node)
    if isinstance(variable, Factor) or len(variable.values) != 1:
        raise InputError(f"In {within}, {variable.name} must be one column of numbers. {advice}")
    return variable.values[0]


def check_smooths(formula: Formula, variables: Variables) -> None:
    for smooth in formula.smooths:
        name = smooth.x.text
        _numbers(smooth.x, variables, smooth.text, f"For groups, write {name} or (1|{name}).")
        if smooth.by and isinstance(variables.variable(smooth.by), Covariate):
            raise InputError(
                f"In {smooth.text}, by must be groups, and {smooth.by.text} was read as a number. "
                f"Write by = factor({smooth.by.text})."
            )


def _place(smooth: Smooth, formula: Formula) -> int:
    return [set(each) for each in formula.fixed.products].index(set(smooth.product))


def named_as_typed(fixed: Predictors, formula: Formula) -> Predictors:
    """A smooth's term is its straight part. With by, it does not contain that factor's own term."""
    terms = list(fixed.terms)
    for smooth in formula.smooths:
        term = terms[at := _place(smooth, formula)]
        powers = {(base, "by") if isinstance(base, tuple) else base: 1 for base in term.powers}
        terms[at] = replace(term, name=smooth.text, powers=powers)
    centring = fixed.centring
    if centring and formula.smooths:
        names = {old.name: new.name for old, new in zip(fixed.terms, terms, strict=True)}
        centring = replace(centring, products={names[n]: x for n, x in centring.products.items()})
    return replace(fixed, terms=tuple(terms), centring=centring)


def smooth_terms(formula: Formula, variables: Variables) -> Iterator[SmoothTerm]:
    total, rows = 0, len(variables.rows)
    for smooth in formula.smooths:
        by = variables.variable(smooth.by) if smooth.by else None
        assert not isinstance(by, Covariate)
        total += (smooth.size or 10) * (len(by.levels) if by else 1)
        if problem := memory_shortfall(40 * total * rows, rows):
            raise InputError(f"The smooths need {total:,} columns, but {problem}. Lower k.")
        x = variables.variable(smooth.x)
        assert isinstance(x, Covariate)
        yield SmoothTerm(smooth, *fit_bends(smooth, x.values[0]), x, by)


def check_bends(smooths: Sequence[SmoothTerm]) -> None:
    if (total := sum(len(each.columns) * len(each.curves) for each in smooths)) > MOST_BENDS:
        raise InputError(
            f"The smooths need {total:,} columns, and the limit is {MOST_BENDS}. Lower k. For "
            "a curve in each of many units, give them random slopes, as in (ns(x, 3) | unit)."
        )


def notes_on_smooths(smooths: Sequence[SmoothTerm], fixed: Predictors) -> Iterator[str]:
    for each in smooths:
        written, bends = each.written, each.bends
        if bends.is_cyclic and not written.period:
            yield (
                f"{each.name} takes {written.x.text} = {bends.origin:g} and "
                f"{bends.origin + bends.span:g} to be the same point of the cycle. If they are "
                f"not, give its length, as in period = 24."
            )
        if each.by and not any(t.factors == (each.by,) and not t.covariates for t in fixed.terms):
            yield (
                f"The curves of {each.name} all have the same average height. To let that "
                f"differ, add {each.by.name} to the formula."
            )


def space_of(formula: Formula, variables: Variables) -> Space | None:
    if not formula.coordinates:
        return None
    names = tuple(map(variables.name_of, formula.coordinates))
    name, advice = f"spatial({', '.join(names)})", "Give coordinates, such as metres east."
    values = [_numbers(node, variables, name, advice) for node in formula.coordinates]
    return Space(name, names, np.array(values))


def notes_on_space(space: Space | None) -> Iterator[str]:
    """Degrees show by their names, or by lying in a small patch far from zero."""
    if not (space and len(space.axes) == 2):
        return
    (first, second), values = space.axes, space.coordinates
    is_swapped = bool(_LATITUDE.fullmatch(first) or _LONGITUDE.fullmatch(second))
    way = -1 if is_swapped else 1
    (east, north), (x, y) = space.axes[::way], values[::way]
    is_named = is_swapped or _LONGITUDE.fullmatch(first) or _LATITUDE.fullmatch(second)
    is_patch = 0 < np.ptp(values, axis=1).max() < np.abs(y).min() / 4 and (values % 1).any()
    if np.abs(x).max() <= 360 and np.abs(y).max() <= 90 and (is_named or is_patch):
        across = KM_PER_DEGREE * math.cos(math.radians(y.mean()))
        yield (
            f"{listing(space.axes)} look like degrees, but distances are measured as on a flat "
            f"map, in one unit. If they are degrees, write spatial({across:.1f} * {east}, "
            f"{KM_PER_DEGREE} * {north}) for kilometres or, over a continent, project them first."
        )
