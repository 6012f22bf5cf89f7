"""Each effect with its interval, above the overall one; and each against its standard error."""

import numpy as np
from matplotlib.axes import Axes

from tercet.render import numbers
from tercet.render.characters import shortened_apart
from tercet.render.journal import style
from tercet.render.journal.choices import GREY, Choices
from tercet.render.journal.forest_panel import Forest
from tercet.render.journal.panels import MOST_POINTS

_DASHED = (0, (2, 2))


def _stated(value: float, lower: float, upper: float, span: tuple[float, float]) -> str:
    write = numbers.writer_for([span])
    return "{} [{}, {}]".format(
        *(numbers.typeset(write(x)) for x in (value, lower, upper))
    ).replace("-", "−")


def draw_forest(axes: Axes, panel: Forest, choices: Choices, room: tuple[float, float]) -> None:
    count, is_labelled = len(panel.y), panel.is_labelled
    order = np.arange(count) if is_labelled else np.argsort(panel.y)[:: 1 + count // MOST_POINTS]
    y, reach, places = panel.y[order], panel.z * panel.errors[order], np.arange(len(order), 0, -1.0)
    step = 1.0 if is_labelled else len(order) / 30
    axes.axvline(0, color=GREY, linewidth=style.LINE, linestyle=_DASHED)
    axes.hlines(places, y - reach, y + reach, style.INK if is_labelled else GREY, lw=style.LINE)
    areas = (36 if is_labelled else 5) * panel.weights[order] / panel.weights.max()
    axes.scatter(y, places, np.maximum(areas, 1), style.INK, marker="s", linewidths=0, zorder=3)
    if panel.fitted is not None:
        axes.plot(panel.fitted[order], places, "|", color="#D55E00", ms=6 if is_labelled else 2)
    rows = list(zip(places, panel.labels, y, y - reach, y + reach, strict=False)) * is_labelled
    if panel.overall is not None:
        (value, lower, upper, *wider), at = panel.overall, -step / 2
        axes.plot(wider, [at, at], color=style.INK, lw=style.LINE, linestyle=_DASHED)
        heights = at + 0.4 * step * np.array([0, 1, 0, -1])
        axes.fill([lower, value, upper, value], heights, color=style.INK, lw=0, zorder=3)
        rows.append((at, "Overall", value, lower, upper))
    axes.set_ylim(-1.3 * step if panel.overall is not None else 0.3, len(order) + 0.7 * step)
    ticks, span = [row[0] for row in rows], (0.0, 2 * float(np.median(reach)))
    axes.set_yticks(ticks, shortened_apart([choices.words(row[1]) for row in rows], 24))
    right = axes.secondary_yaxis("right")
    right.set_yticks(ticks, [_stated(*row[2:], span) for row in rows])
    for each in axes, right:
        each.tick_params(axis="y", length=0, labelsize=style.SMALL)
    axes.spines["left"].set_visible(False)
    right.spines["right"].set_visible(False)
    style.label_axes(axes, choices, choices.words(panel.response), "", room)


def draw_funnel(axes: Axes, panel: Forest, choices: Choices, room: tuple[float, float]) -> None:
    y, name = panel.y, choices.words(panel.response)
    centre = 0.0 if panel.overall is None else panel.overall[0]
    if panel.fitted is not None:
        y, name = y - panel.fitted, f"{name}, less its fitted value"
    widest = 1.05 * panel.errors.max()
    corners = centre + panel.z * widest * np.array([-1, 0, 1])
    axes.fill(corners, [widest, 0, widest], color=GREY, alpha=0.15, linewidth=0)
    axes.axvline(centre, color=GREY, linewidth=style.LINE, linestyle=_DASHED)
    axes.plot(y, panel.errors, marker="o", color=style.INK, **style.point_style(len(y)))
    axes.set_ylim(widest, 0)
    style.label_axes(axes, choices, name, "Standard error", room)
