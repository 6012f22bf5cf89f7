"""Points along a covariate, with a fitted line and band for each group."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tercet.render.journal import style
from tercet.render.journal.choices import GREY, Choices
from tercet.render.journal.dose_panel import Doses
from tercet.render.journal.panels import MOST_POINTS, Trend
from tercet.render.pictures import some_rows


def _join_units(axes: Axes, panel: Trend, colours: list[str]) -> None:
    assert panel.units
    codes = np.broadcast_to(panel.split.codes, panel.x.shape)
    for unit in range(len(panel.units.levels)):
        rows = np.flatnonzero(panel.units.codes == unit)
        rows = rows[np.argsort(panel.x[rows])]
        colour = GREY if np.ptp(codes[rows]) else colours[codes[rows[0]]]
        axes.plot(panel.x[rows], panel.y[rows], color=colour, lw=0.4, alpha=0.35, zorder=1)


def draw_trend(axes: Axes, panel: Trend, choices: Choices, room: tuple[float, float]) -> None:
    levels, words = panel.split.levels, choices.words
    colours, shown = choices.colours(levels), some_rows(len(panel.y), MOST_POINTS)
    logged = choices.is_logged("y", panel.logged, panel.y.min(), panel.response)
    looks, handles = style.point_style(len(shown) * 2), []
    codes = np.broadcast_to(panel.split.codes, panel.x.shape)[shown]
    if panel.is_joined:
        _join_units(axes, panel, colours if panel.splits_points else [GREY])
    for level in (order := choices.ordered(levels)):
        rows, marker = shown[codes == level], style.MARKERS[level % len(style.MARKERS)]
        rows = (
            rows[panel.seen.is_exact[rows]] if panel.seen else rows
        )  # Those have their own marks.
        colour = colours[level] if panel.splits_points else GREY
        [handle] = axes.plot(panel.x[rows], panel.y[rows], marker=marker, color=colour, **looks)
        if band := panel.bands.get(levels[level]):
            x, (centre, low, high) = band[0], band[1].clip(-1e150, 1e150)
            ink = colours[level] if len(levels) > 1 else style.INK
            axes.fill_between(x, low, high, color=colours[level], alpha=0.2, linewidth=0, zorder=2)
            axes.plot(x, centre, color=ink, linewidth=1.1, zorder=3)
            marker = marker if panel.splits_points else ""
            [handle] = axes.plot([], [], color=ink, lw=1.1, marker=marker, markersize=3.5, mew=0)
        handles.append(handle)
    if choices.is_logged("x", panel.logged_x, panel.x.min(), panel.across):
        style.log_axis(axes.xaxis, panel.x.min(), panel.x.max())
        if isinstance(panel, Doses):
            _set_zero_apart(axes, panel)
    if logged:
        style.log_axis(axes.yaxis, panel.y.min(), panel.y.max())
    _limit(axes, panel, logged, style.add_corner(axes, choices, panel, _falls(panel)))
    style.label_axes(axes, choices, words(panel.across), words(panel.response), room)
    if len(levels) > 1:
        names = [words(levels[level], panel.split.name) for level in order]
        style.add_key(axes, handles, names, words(panel.split.name), room[0])


def _set_zero_apart(axes: Axes, panel: Doses) -> None:
    """The axis is broken between zero and the least dose."""
    zero, most, axis = panel.zero, panel.x.max(), axes.xaxis
    gap = panel.x[panel.x > zero].min() / zero
    start, end = zero * gap**-0.3, most * (most / zero) ** 0.04
    left, right = zero * gap**0.42, zero * gap**0.58
    style.log_axis(axis, right, most)
    axes.set_xlim(right, end)
    major, minor = (
        [tick for tick in axis.get_ticklocs(minor=is_minor) if zero * gap**0.72 < tick <= end]
        for is_minor in (False, True)
    )
    axis.set_ticks([zero, *major], ["0", *map(axis.get_major_formatter(), major)])
    axis.set_ticks(minor, minor=True)
    axes.set_xlim(start, end)
    axes.spines["bottom"].set_bounds(right, end)
    line: dict[str, Any] = {"color": style.INK, "lw": style.LINE, "clip_on": False}
    line["transform"] = axes.get_xaxis_transform()
    axes.plot([start, left], [0, 0], **line)
    axes.plot([left, right], [0, 0], ls="", marker=(2, 0, -25), ms=5, mew=style.LINE, **line)


def _falls(panel: Trend) -> bool:
    return bool((panel.x - panel.x.mean()) @ (panel.y - panel.y.mean()) < 0)


def _limit(axes: Axes, panel: Trend, logged: bool, has_corner: bool) -> None:
    """A band far wider than the data runs off the axis."""
    with np.errstate(all="ignore"):
        every = [panel.y, *(band.ravel() for _, band in panel.bands.values())]
        seen, *bands = (np.log(each) if logged else each for each in every)
    margin = (np.ptp(seen) or 1) / 2
    near = (each[~np.isnan(each)].clip(seen.min() - margin, seen.max() + margin) for each in bands)
    heights = np.concatenate([seen, *near])
    span = np.ptp(heights) or 1
    ends = np.array(
        [heights.min() - 0.04 * span, heights.max() + (0.04 + 0.08 * has_corner) * span]
    )
    axes.set_ylim(*(np.exp(ends) if logged else ends))
