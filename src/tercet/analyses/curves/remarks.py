"""What the data fail to show: a change with dose, a plateau, or any limit to a parameter."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import fdtrc

from tercet.analyses.curves.estimands import coefficient
from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.testing import within
from tercet.messages import Code, listed, listing
from tercet.render.numbers import number
from tercet.results.prose.names import level_in_words

_OF_DEATHS = ("dead", "death", "died", "kill", "mort", "surviv", "alive")
_WORDS = {
    "ec50": "EC50",
    "km": "Km",
    "vmax": "Vmax",
    "lower": "lower plateau",
    "upper": "upper plateau",
    "initial": "initial value",
    "rate": "rate constant",
    "inflection": "point of inflection",
    "scale": "time scale",
}


def words_for(model: Model, name: str) -> str:
    if model.shape.is_written:
        return name
    if name == "ec50" and model.rows.is_share:
        said = model.rows.counted.lower()
        return "LD50" if any(word in said for word in _OF_DEATHS) else "ED50"
    return _WORDS.get(name, name)


def level_words(model: Model, level: int) -> str:
    return level_in_words(model.rows.by.name, model.levels[level])


def _for(model: Model, levels: list[int]) -> str:
    return f" for {listed([level_words(model, k) for k in levels])}" if model.rows.by.name else ""


def doses_tried(model: Model, level: int) -> tuple[float, float]:
    """The least and the greatest, leaving out zero where the scale is logarithmic."""
    x = model.rows.x[model.rows.by.codes == level]
    x = x[x > 0] if model.shape.takes_logs and x.any() else x
    return float(x.min()), float(x.max())


def is_flat(fitted: FittedCurve, level: int) -> bool:
    """Whether its curve does no better than a constant would, beyond chance."""
    model, rows, alpha = fitted.model, fitted.model.rows, 1 - fitted.asked.level
    if not rows.by.name:
        return bool(fitted.tests[rows.across].p >= alpha)
    own = rows.by.codes == level
    codes, size = rows.by.codes[own], rows.response.size[own]
    mean = fitted.curve_at([column[own] for column in rows.columns], codes)[0]
    middle = np.full(len(mean), np.average(mean, weights=size))
    squares = np.sum((mean - middle) ** 2 / fitted.variance_at(middle, codes, size))
    df = max(len(model.separate) - 1, 1)
    return bool(fdtrc(df, min(within(model).spare, 1e9), squares / df) >= alpha)


def has_no_plateau(fitted: FittedCurve, level: int) -> bool:
    """Whether the curve's middle may lie outside the doses, where a plateau is still unknown."""
    model, shape = fitted.model, fitted.model.shape
    if shape.position not in model.names:
        return False
    estimate, lower, upper = fitted.confidence(coefficient(model, shape.position, level))
    own = model.parameters[model.names.index(shape.position)]
    if not np.isfinite(own.linked(np.array([estimate, lower, upper]))).all():
        return True
    known = (*model.fixed, *(set(model.names) - model.separate if model.rows.by.name else ()))
    free = [name for name in shape.plateaus if name not in known]
    if shape.position in ("rate", "t0"):
        return False
    least, most = doses_tried(model, level)
    if _may_be_a_step(fitted, level) and _is_extrapolated(fitted, level):
        return True
    if shape.position in model.random:  # Then a wide interval may only show that groups differ.
        lower = upper = estimate
    has_controls = (model.rows.x[model.rows.by.codes == level] == 0).any()
    first, last = ("", *shape.plateaus)[-2:]  # Those at the lowest and at the highest doses.
    if first and not model.extent.starts_at_lower:
        first, last = last, first
    return bool(
        (upper > most and last in free) or (lower < least and first in free and not has_controls)
    )


def is_determined(fitted: FittedCurve, level: int) -> bool:
    """Whether its EC50, or the like, can be quoted."""
    is_own = fitted.model.shape.position in fitted.model.separate or not fitted.model.rows.by.name
    return not ((is_own and is_flat(fitted, level)) or has_no_plateau(fitted, level))


def _may_be_a_step(fitted: FittedCurve, level: int) -> bool:
    model = fitted.model
    if model.shape.position != "ec50" or "slope" not in model.names:
        return False
    return bool(np.isinf(fitted.confidence(coefficient(model, "slope", level))[1:]).any())


def _is_over_at_once(fitted: FittedCurve, level: int) -> bool:
    if fitted.model.shape.position != "rate":
        return False
    _, lower, upper = fitted.confidence(coefficient(fitted.model, "rate", level))
    return bool(lower > 0 and upper == math.inf)


def _ends_beyond_a_limit(model: Model, level: int) -> bool:
    x, sides = (each[model.rows.by.codes == level] for each in (model.rows.x, model.rows.sides))
    is_free = bool(set(model.shape.plateaus) - set(model.fixed))
    return is_free and any(sides[x == end].all() for end in (x.min(), x.max()))


def _is_extrapolated(fitted: FittedCurve, level: int) -> bool:
    model, position = fitted.model, fitted.model.shape.position
    if position not in model.names or position in ("rate", "t0"):
        return False
    least, most = doses_tried(model, level)
    return not least <= fitted.confidence(coefficient(model, position, level))[0] <= most


def _undetermined(fitted: FittedCurve) -> Iterator[str]:
    model, rows = fitted.model, fitted.model.rows
    levels, position = range(len(model.levels)), words_for(model, model.shape.position)
    if flat := [k for k in levels if is_flat(fitted, k)]:
        yield (
            f"The curve is flat{_for(model, flat)}: {rows.response.name} shows no clear change "
            f"with {rows.across}, so its {position or 'shape'} is not determined."
        )
    open_ = [k for k in levels if k not in flat and has_no_plateau(fitted, k)]
    if over := [k for k in open_ if _is_over_at_once(fitted, k)]:
        yield (
            f"The {position} is not determined{_for(model, over)}: the change may be over by the "
            f"second value of {rows.across}. Measure sooner after the start."
        )
    if hidden := [k for k in open_ if k not in over and _ends_beyond_a_limit(model, k)]:
        yield (
            f"The {position} is not determined{_for(model, hidden)}: a plateau lies beyond the "
            "detection limit. If it is known, hold it there with fixed."
        )
    if unseen := [k for k in open_ if k not in (*over, *hidden)]:
        is_free = set(model.shape.plateaus) - set(model.fixed)
        hold = ", or hold a plateau that is known with fixed" if is_free else ""
        yield (
            f"The {position} is not determined{_for(model, unseen)}: the data do not show both the "
            f"change and its plateau. Try a wider range of {rows.across}{hold}."
        )
    known = [k for k in levels if k not in (*flat, *open_)]
    if beyond := [k for k in known if _is_extrapolated(fitted, k)]:
        yield (
            f"The {position} lies outside the values of {rows.across} that were measured"
            f"{_for(model, beyond)}, and so is an extrapolation."
        )
    if steep := [k for k in known if _may_be_a_step(fitted, k)]:
        yield (
            f"The change may be a step between two values of {rows.across}{_for(model, steep)}, so "
            f"go by the interval of the {position}, and not its estimate. Add values in between."
        )
    unbounded = [
        each.name
        for each in fitted.estimands
        if not (each.is_comparison or np.isfinite(each.scale.linked(fitted.confidence(each))).all())
    ]
    if unbounded:
        yield (
            f"The data set no limit, on one side at least, to {listing(unbounded, limit=8)}. "
            "There a credible interval ends only because the prior does."
        )


def _reversed(fitted: FittedCurve) -> Iterator[str]:
    model = fitted.model
    if model.shape.plateaus == ("lower", "upper"):
        values = model.values_of(list(fitted.maximum.table))
        swapped = np.flatnonzero(
            (values["lower"] > values["upper"]) & np.ones(len(model.levels), bool)
        )
        if levels := [k for k in swapped.tolist() if not is_flat(fitted, k)]:
            yield (
                f"The curve runs against the sign of its slope{_for(model, levels)}, and so the "
                "plateau called lower is the higher one there."
            )


def about_estimates(fitted: FittedCurve) -> list[str]:
    if not fitted.maximum.best.converged:
        return []
    notes: list[str] = [
        Code.BOUNDARY.note(each) for each in (*_undetermined(fitted), *_reversed(fitted))
    ]
    extras = zip(fitted.model.extras, fitted.maximum.best.x, strict=False)
    if none := [extra.name for extra, x in extras if extra.kind == "sd" and abs(x) < 2e-3]:
        said = "the groups differ no more in that than the scatter of their rows explains"
        are = "estimates of {} are" if none[1:] else "estimate of {} is"
        notes.append(Code.BOUNDARY.note(f"The {are.format(listed(none))} zero: {said}."))
    return notes


def about_the_search(fitted: FittedCurve) -> list[str]:
    notes: list[str] = []
    if failed := [term for term, (ratio, _) in fitted.ratios.items() if math.isnan(ratio)]:
        note = (
            f"The search for a maximum did not converge, so there is no test of {listed(failed)}. "
            "Try a simpler shape, or fix or share a parameter."
        )
        notes.append(Code.NOT_CONVERGED.note(note))
    if (error := fitted.maximum.error) > 0.1:
        note = (
            f"The integral over the groups' effects may be out by {number(error, 1)} in the "
            "log-likelihood. Try fewer random parameters."
        )
        notes.append(Code.APPROXIMATE.note(note))
    return notes
