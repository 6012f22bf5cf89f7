"""From the options to a model, refusing whatever cannot be fitted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betainc

from tercet.analyses.curves.forms.expression import written_shape
from tercet.analyses.curves.forms.parameters import Parameter
from tercet.analyses.curves.forms.shapes import SHAPES, Extent, Shape
from tercet.analyses.curves.integrals.rules import MOST_EFFECTS
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.rows import Rows, name_of, read_rows, two_sides
from tercet.analyses.curves.starts import starting_links
from tercet.arrays import Array
from tercet.errors import InputError
from tercet.inputs.tables.arrangement import names_from
from tercet.language.expressions import Node, is_call, is_chain, parse, spell
from tercet.messages import counted, listing, nearest, quote
from tercet.numerics.rounding import rounding_error
from tercet.options.curves import CurveOptions
from tercet.options.quantities import is_number
from tercet.options.shared import Names
from tercet.regression.response.response import Source

MOST_LEVELS = 24
_PLAIN_TREND = 0.6  # A correlation with the rank of the dose.
_CLEAR_TREND = 1e-3  # The p of that.


def _numbers(option: str, given: Mapping[str, float] | None) -> dict[str, float]:
    if not isinstance(given, Mapping | None):
        raise InputError(f'{option} takes numbers by name, as in {option}={{"upper": 100}}.')
    for name, value in (given or {}).items():
        if not (is_number(value) and math.isfinite(value)):
            raise InputError(f"In {option}, {quote(str(name))} should be a number, not {value!r}.")
    return {str(name): float(value) for name, value in (given or {}).items()}


def _among(option: str, given: Names, known: Sequence[str], fixed: Sequence[str] = ()) -> list[str]:
    names = [part for text in names_from(given, option) for part in names_from(text, option)]
    for name in (name for name in names if name not in known):
        match = nearest(name, known)
        problem = "is fixed" if name in fixed else "is not a parameter of this curve"
        advice = f'Did you mean "{match}"?' if match else f"Choose from {listing(known)}."
        raise InputError(f"{option} names {quote(name)}, which {problem}. {advice}")
    return [name for name in known if name in names]


def _trends(rows: Rows) -> tuple[Array, Array]:
    """For each level, the response's covariance with the rank of the dose, and its correlation."""
    codes, size = rows.by.codes, rows.response.size
    ranks = np.unique(rows.x, return_inverse=True)[1]
    x, y = (
        v - (np.bincount(codes, size * v) / np.bincount(codes, size))[codes]
        for v in (ranks, rows.y)
    )
    xy, xx, yy = (np.bincount(codes, size * each) for each in (x * y, x * x, y * y))
    return xy, xy / np.sqrt(xx * yy + 1e-300)


def clear_trends(rows: Rows) -> dict[int, float]:
    """Those correlations that chance cannot explain, by level."""
    r, df = _trends(rows)[1], np.bincount(rows.by.codes) - 2
    p = betainc(df.clip(1) / 2, 0.5, (1 - r**2).clip(0))
    return {level: r[level] for level in np.flatnonzero((df > 0) & (p < _CLEAR_TREND)).tolist()}


def _at(rows: Rows, level: int) -> str:
    return f" for {rows.by.name} {quote(rows.by.levels[level])}" if rows.by.name else ""


def _check_not_logged(shape: Shape, dose: Node) -> None:
    if shape.takes_logs and is_call(dose, "log", "log10", "log2", "log1p"):
        raise InputError(
            f"This curve takes the dose itself, zeros included, and not {dose.text}. Leave the "
            "logarithm out of the formula."
        )


def _check_doses(rows: Rows, shape: Shape, dose: Node) -> None:
    if "initial" in shape.kinds and abs(first := rows.x.min()) > np.ptp(rows.x) > 0:
        raise InputError(
            f"This curve's initial value is that where {rows.across} is 0, but the data begin at "
            f"{first:.10g}. Count from there, with I({dose.text} - {first:.10g}) in the formula."
        )
    if not shape.takes_logs:
        return
    advice = f'If these are logs, write "{rows.response.name} ~ I(10^{dose.text})".'
    what = f"A {shape.words} curve needs doses of zero or more in {rows.across}"
    Source(rows.frame, rows.table).refuse(rows.x < 0, rows.x, what, advice)


def _check_enough(rows: Rows, shape: Shape, free: Sequence[str], separate: Sequence[str]) -> None:
    """A parameter needs a dose, both in all and within each level."""
    points = np.array([rows.by.codes, *rows.columns])
    points = points[:, np.lexsort(points)]
    counts = np.bincount(points[0, np.append(True, np.diff(points).any(axis=0))].astype(int))
    needed = len(free) + len(separate) * (len(counts) - 1)
    level, distinct = int(counts.argmin()), len(np.unique(rows.x))
    if rows.by.name and not rows.x[rows.by.codes == level].any():
        raise InputError(
            f"{rows.across} is always 0{_at(rows, level)}, which makes no curve. If those are the "
            "controls of all the curves, label them as one of the others, and name the plateau "
            "that they measure in shared."
        )
    if counts[level] < len(separate):
        has, wants = f"{counted(counts[level], 'value')}{_at(rows, level)}", len(separate)
    elif counts.sum() < needed or distinct < 2:
        has, wants = counted(distinct, "value"), len(free) if distinct < len(free) else needed
    elif rows.n <= needed and not rows.is_share:
        raise InputError(
            f"This {shape.words} curve has {needed} parameters and there are {rows.n} rows, which "
            "leaves none to show the scatter. Add replicates, or fix a parameter."
        )
    else:
        return
    share = ", share some between the curves" if rows.by.name else ""
    raise InputError(
        f"{rows.across} has only {has}, too few for {counted(wants, 'parameter')} of this "
        f"{shape.words} curve. Add doses, hold a parameter at a known value with fixed{share}, or "
        "compare the doses as groups with anova."
    )


def _check_response(rows: Rows) -> None:
    y, name = rows.y, rows.response.name
    if not rows.is_share and np.ptp(y) <= 2 * rounding_error(y):
        raise Source(rows.frame, rows.table).constant(f"{y[0]:.10g}")
    if not 1e-100 < max(np.abs(y).max(), 1e-101) < 1e100:
        raise InputError(f"The values of {name} are too large or small to square. Use other units.")
    if rows.by.name and not 2 <= len(rows.by.levels) <= MOST_LEVELS:
        raise InputError(
            f"{rows.by.name} has {counted(len(rows.by.levels), 'level')} in the rows used, and by "
            f"takes 2 to {MOST_LEVELS}. Leave it out, or fit each level's rows on their own."
        )


def _check_fixed(
    rows: Rows, parameters: Mapping[str, Parameter], fixed: Mapping[str, float]
) -> None:
    for name, value in fixed.items():
        own = parameters[name]
        if own.link == "logit" and not 0 <= value <= 1:
            raise InputError(
                f"{name} is a chance, from 0 to 1, so it cannot be fixed at {value:g}."
            )
        if own.link == "log" and not (value > 0 or (own.is_steepness and value)):
            raise InputError(f"{name} cannot be fixed at {value:g}. Give a value above zero.")
        is_plain = np.abs(_trends(rows)[1]).min() > _PLAIN_TREND
        if own.is_steepness and value * own.sign < 0 and is_plain:
            way = "rises" if _trends(rows)[0].sum() > 0 else "falls"
            raise InputError(
                f"{rows.response.name} {way} with {rows.across}, and so {name} is "
                f"{'positive' if own.sign > 0 else 'negative'} in this curve's formula. Fix it at "
                f"{-value:g}."
            )


def _check_directions(model: Model) -> None:
    """Only two free plateaus let a curve run against the sign of its slope."""
    rows, shape = model.rows, model.shape
    against = _trends(rows)[1] * (-1 if model.extent.rises else 1)
    is_free = sum(name in model.separate for name in shape.plateaus) == 2
    if (
        against.max() > _PLAIN_TREND
        and not is_free
        and any(p.is_steepness for p in model.parameters)
    ):
        if not set(shape.plateaus) & set(model.fixed) and len(shape.plateaus) == 2:
            return
        raise InputError(
            f"{rows.response.name} {'falls' if model.extent.rises else 'rises'} with {rows.across}"
            f"{_at(rows, int(against.argmax()))}, unlike the rest, and these curves must all run "
            "one way. Fit that level on its own."
        )


def _check_controls(model: Model) -> None:
    """A plateau fixed at 0 or 1 makes some outcomes impossible at a dose of zero."""
    rows = model.rows
    if not (rows.is_share and model.shape.takes_logs and (rows.x == 0).any()):
        return
    links: list[Any] = [np.float64(each.centre) for each in model.parameters]
    chance = float(model.mean(links, model.prepared([np.zeros(1)]))[0])
    other = {"lower": 0} if chance else {"upper": 1}
    if chance in (0, 1):
        Source(rows.frame, rows.table).refuse(
            (rows.x == 0) & (rows.y != chance),
            rows.y.round(4),
            f"This curve has a share of exactly {chance:g} where {rows.across} is 0",
            'To estimate the controls\' own share, use shape="loglogistic4" with '
            f"fixed={other}.".replace("'lower'", '"lower"').replace("'upper'", '"upper"'),
        )


def _random(asked: CurveOptions, rows: Rows, shape: Shape, free: Sequence[str]) -> list[str]:
    if rows.group is None:
        if asked.random:
            raise InputError("random names what varies between groups. Give group too.")
        return []
    name, count = rows.group.name, len(rows.group.levels)
    if count < 3 or count == rows.n:
        raise InputError(
            f"{name} has {counted(count, 'level')} in {rows.n:,} rows. A group needs at least "
            "three levels, some with several rows. Use by to give each a curve, or leave it out."
        )
    if rows.is_nested and rows.units and len(rows.units.levels) - count < len(rows.by.levels):
        raise InputError(
            f"Too few levels of {name} hold several curves to tell how curves vary within them. "
            f'Give group="{name}".'
        )
    usual = [each for each in shape.varying if each in free]
    found = _among("random", asked.random or usual, free, list(shape.kinds))
    if not 0 < len(found) <= MOST_EFFECTS:
        raise InputError(
            f"Say with random which parameters vary between the levels of {name}: up to "
            f"{MOST_EFFECTS} of {listing(free)}."
        )
    return found


def _dispersion(text: str | None, rows: Rows) -> tuple[bool, str]:
    """Whether sigma differs between levels, and what else it follows."""
    if text is None:
        return False, ""
    if rows.is_share:
        raise InputError('dispersion is for measurements. For counts, use family="betabinomial".')
    right = text.rpartition("~")[2] if isinstance(text, str) else text
    node = parse(right, what="dispersion formula", known=[rows.by.name])
    parts = [name_of(each) for each in (node.operands if is_chain(node, "+") else [node])]
    trends = [part.replace(" ", "") for part in parts if part not in ("1", rows.by.name)]
    if trends not in ([], ["mean"], ["log(mean)"]) or "-" in getattr(node, "operators", ()):
        by = f', "~ {spell(rows.by.name)}" or "~ {spell(rows.by.name)} + mean"' * bool(rows.by.name)
        raise InputError(f'For a curve, dispersion is "~ mean", "~ log(mean)"{by}.')
    if trends == ["log(mean)"]:
        what = f"With log(mean), {rows.response.name} must be above zero"
        Source(rows.frame, rows.table).refuse(rows.y <= 0, rows.y, what, 'Use "~ mean".')
    return rows.by.name in parts, "".join(trends)


def _check_distinct(model: Model, matrix: Array, start: Sequence[Any]) -> None:
    """Slopes that are dependent both at the fit and at the start are so everywhere, as in a*b*x."""
    others = np.array(
        [x + np.zeros(model.rows.n) for x in model.sloped(start, model.rows.columns)[1]]
    )
    others /= np.linalg.norm(others, axis=1, keepdims=True) + 1e-300
    (axes, values, _), again = np.linalg.svd(matrix, False), np.linalg.svd(others, compute_uv=False)
    if values[-1] < 1e-12 * values[0] and again[-1] < 1e-12 * again[0]:
        names = [n for n, part in zip(model.names, axes[:, -1], strict=True) if abs(part) > 0.01]
        raise InputError(
            f"These data cannot tell {listing(names)} apart: a change in one is undone by the "
            "rest. Merge them in the shape, or hold one at a known value with fixed."
        )


def _scaled(model: Model) -> Model:
    """An expression's parameters take their scales from its slopes at a first fit.

    The unit is the change that moves the curve by one SD of the response.
    """
    rows, table = model.rows, starting_links(model)[0]
    links = [row[rows.by.codes] for row in table]
    mean, slopes = model.sloped(links, rows.columns)
    start: list[Any] = [np.float64(each.centre) for each in model.parameters]
    if not np.isfinite(mean).all():
        at = model.mean(start, rows.columns) + np.zeros(rows.n)
        what = "At the starting values the shape must be a finite number"
        Source(rows.frame, rows.table).refuse(~np.isfinite(at), at, what, "Try other values.")
        raise InputError("The shape cannot be fitted from these starting values. Try others.")
    matrix = np.array([slope + np.zeros(rows.n) for slope in slopes])
    sizes = np.sqrt(np.mean(matrix**2, axis=1))
    if not sizes.all():
        raise InputError(
            f"Near these starting values, {model.names[int(sizes.argmin())]} has no effect on the "
            "curve. Try a value closer to what the data show, or take it out of the shape."
        )
    matrix /= sizes[:, None]
    _check_distinct(model, matrix, start)
    correlations = matrix @ matrix.T / rows.n + 1e-4 * np.eye(len(matrix))
    units, alone = rows.y.std() / sizes, np.sqrt(np.linalg.inv(correlations).diagonal())
    parameters = []
    for own, row, unit, wider in zip(model.parameters, table, units, alone, strict=True):
        centre = float(np.median(row))
        scales = {"unit": unit, "spread": 2 * unit * wider, "step": unit / 2, "reach": 1e6}
        grid = np.full(len(own.grid), centre)
        parameters.append(replace(own, centre=centre, grid=grid, **scales))
    return replace(model, parameters=parameters)


def build_model(asked: CurveOptions) -> Model:
    """`asked.data` is a table by now."""
    table, fixed, start = asked.data, _numbers("fixed", asked.fixed), _numbers("start", asked.start)
    sides = two_sides(asked.formula, table)
    is_named = asked.shape is None or (isinstance(asked.shape, str) and asked.shape in SHAPES)
    if is_named and start:
        raise InputError("A named shape finds its own starting values. Leave out start.")
    shape = None
    if asked.shape is not None and not is_named:
        shape = written_shape(asked.shape, name_of(sides[1]), start, fixed, table)
    _check_not_logged(shape or SHAPES[asked.shape or "loglogistic4"], sides[1])
    rows = read_rows(asked, table, sides, shape.columns if shape else ())
    shape = shape or SHAPES[asked.shape or ("loglogistic2" if rows.is_share else "loglogistic4")]
    _among("fixed", list(fixed), [name for name in shape.kinds if name not in shape.known])
    fixed = {**shape.known, **fixed}
    if not (free := [name for name in shape.kinds if name not in fixed]):
        raise InputError("Every parameter is fixed, so there is nothing to fit. Free one of them.")
    if asked.shared and not rows.by.name:
        raise InputError("shared names what several curves have in common. Give by too.")
    shared = _among("shared", asked.shared, free, list(fixed))
    separate = [name for name in free if name not in shared] if rows.by.name else []
    if rows.by.name and not separate:
        raise InputError("Every parameter is shared, which leaves one curve. Leave out by.")
    if rows.by.name in (*shape.kinds, rows.across):
        raise InputError(f"by cannot be {rows.by.name}, the name of the dose or of a parameter.")
    _check_response(rows)
    _check_doses(rows, shape, sides[1])
    _check_enough(rows, shape, free, separate)
    rises = bool(_trends(rows)[0].sum() > 0)
    extent = Extent(np.unique(rows.x), rows.y.min(), rows.y.max(), rows.is_share, rises)
    if len(held := fixed.keys() & {"lower", "upper"}) == 1:
        [name] = held
        extent = extent._replace(is_inverted=(rows.y.mean() < fixed[name]) == (name == "lower"))
    every = {name: kind(name, extent) for name, kind in shape.kinds.items()}
    _check_fixed(rows, every, {n: value for n, value in fixed.items() if n not in shape.known})
    if "upper" in shape.known and not rows.is_share and not -0.5 < extent.low < extent.high < 1.5:
        raise InputError(
            f"A {shape.words} curve runs between 0 and 1, and {rows.response.name} from "
            f'{extent.low:g} to {extent.high:g}. For percentages, use shape="loglogistic4" with '
            'fixed={"lower": 0, "upper": 100}.'
        )
    by_level, trend = _dispersion(asked.dispersion, rows)
    if by_level and (sizes := np.bincount(rows.by.codes)).min() < len(free) + 2:
        raise InputError(
            f"There are only {sizes.min()} rows{_at(rows, int(sizes.argmin()))}, too few for a "
            "curve and a sigma of their own. Leave that column out of dispersion."
        )
    model = Model(
        rows=rows,
        extent=extent,
        shape=shape,
        parameters=[every[name] for name in free],
        fixed=fixed,
        separate=frozenset(separate),
        random=_random(asked, rows, shape, free),
        sigma_by_level=by_level,
        sigma_trend=trend,
    )
    _check_directions(model)
    _check_controls(model)
    return model if is_named else _scaled(model)
