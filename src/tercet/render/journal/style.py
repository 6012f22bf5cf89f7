"""Type, lines and axes as journals set them. Sizes are in points."""

import re
import textwrap
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from tercet.arrays import Array
from tercet.design.censoring import Censoring
from tercet.render import numbers
from tercet.render.characters import shortened, shortened_apart, width
from tercet.render.journal.choices import Choices
from tercet.render.journal.panels import MOST_POINTS, Panel

TEXT, SMALL, LINE = 7.0, 6.0, 0.6
LETTER = 0.56 * TEXT  # The width of an average one.
INK = "black"
EDGES: dict[str, Any] = {"edgecolor": INK, "linewidth": LINE}
MARKERS = "osD^v<>P"


def style_axes(axes: Axes) -> None:
    axes.spines[["left", "bottom"]].set(color=INK, linewidth=LINE)
    axes.tick_params(color=INK, labelsize=TEXT, width=LINE, length=2.5, pad=2)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], min_n_ticks=4))
    axes.tick_params(which="minor", width=0.4, length=1.5)


def wrapped(text: str, room: float) -> str:
    """In at most three lines."""
    letters = max(int(room / LETTER), 8)
    lines = textwrap.wrap(shortened(text, 3 * letters - 6), letters, break_on_hyphens=False)
    return "\n".join(lines)


def label_axes(axes: Axes, choices: Choices, x: str, y: str, room: tuple[float, float]) -> None:
    asked = choices.options
    x, y = (
        own if stated is None else stated for own, stated in ((x, asked.xlabel), (y, asked.ylabel))
    )
    axes.set_xlabel(wrapped(str(x), room[0]), fontsize=TEXT, labelpad=3)
    axes.set_ylabel(wrapped(str(y), room[1]), fontsize=TEXT, labelpad=3)


def name_ticks(
    axes: Axes, places: Sequence[float] | Array, names: Sequence[str], room: float
) -> None:
    """Upright where their words fit, and otherwise turned. `room` is for each."""
    names = [re.sub(r"(?<=\d) (?=\S{1,5}$)", "\xa0", name) for name in names]  # With its unit.
    longest, most = max(width(word) for name in names for word in name.split(" ")), room / LETTER
    if longest + 0.5 <= most:
        # Once one needs two lines, all break as early as they can, and so look alike.
        widths = (
            [int(most)] if max(map(width, names)) + 0.5 <= most else range(longest, int(most) + 1)
        )
        for depth, letters in product((2, 3), widths):
            lines = [textwrap.wrap(name, max(letters, 1), break_on_hyphens=False) for name in names]
            if max(map(len, lines)) <= depth:
                axes.set_xticks(places, ["\n".join(own).replace("\xa0", " ") for own in lines])
                return
    turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if room < 1.7 * TEXT:
        turn = {"rotation": 90, "fontsize": float(np.clip(room - 1, 4, TEXT))}
    axes.set_xticks(places, shortened_apart(names, 24), **turn)


def _plain(value: float, _: Any = None) -> str:
    return f"{value:,.10g}" if value <= 0 or 1e-4 <= value < 1e6 else numbers.in_powers(value, 1)


def log_axis(axis: Axis, low: float, high: float) -> None:
    """Ticks are plain numbers, and there are enough of them within one power of ten."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    span = np.log10(high / low)
    steps = (1,) if span > 2.5 else (1, 2, 5) if span > 0.8 else (1, 1.5, 2, 3, 4, 5, 6, 8)
    axis.set_major_formatter(FuncFormatter(_plain))
    if span > 0.6:
        axis.set_major_locator(LogLocator(subs=steps, numticks=8))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(NullLocator())
        if high < 1e4:  # These may be years.
            axis.set_major_formatter(FuncFormatter(lambda x, _: _plain(x).replace(",", "")))
    axis.set_minor_formatter(NullFormatter())


def point_style(count: int) -> dict[str, Any]:
    size, alpha = (3.6, 0.85) if count <= 80 else (2.6, 0.65) if count <= 400 else (1.6, 0.35)
    return {"markersize": size, "alpha": alpha, "markeredgewidth": 0, "linestyle": "none"}


def mark_censored(
    axes: Axes, x: Array, y: Array, seen: Censoring, colours: Any, size: float = 4.4
) -> None:
    """Open symbols over their points. A triangle points to where the value lies."""
    for side, marker in ((-1, "v"), (1, "^"), (0, "o")):
        rows = np.flatnonzero(~seen.is_exact & (seen.sides == side))[:MOST_POINTS]
        looks: dict[str, Any] = {"edgecolors": np.broadcast_to(colours, x.shape)[rows].tolist()}
        axes.scatter(
            x[rows], y[rows], size**2, "white", marker=marker, lw=LINE, zorder=2.5, **looks
        )


def add_key(
    axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str, room: float
) -> None:
    """Above the panel, where it hides no data."""
    names = shortened_apart(names, 24)
    each = (max(map(width, names)) + 5) * LETTER
    axes.legend(
        handles,
        names,
        title=shortened(title, 40),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(min(int(room / each), len(names)), 1),
        alignment="left",
        frameon=False,
        fontsize=TEXT,
        title_fontsize=TEXT,
        borderpad=0,
        borderaxespad=0.4,
        labelspacing=0.25,
        columnspacing=1,
        handlelength=1.4,
        handletextpad=0.4,
    )


def evidence_text(choices: Choices, p: float, log_bf: float) -> str:
    """Empty if there is none to give."""
    if choices.options.brackets == "bf":
        return "" if np.isnan(log_bf) else f"BF = {numbers.ratio(log_bf)}"
    return "" if choices.options.brackets == "none" or np.isnan(p) else numbers.stated_p(p)


def add_corner(axes: Axes, choices: Choices, panel: Panel, right: bool = False) -> bool:
    if text := panel.corner and evidence_text(choices, *panel.corner):
        place: dict[str, Any] = {
            "ha": "right" if right else "left",
            "va": "top",
            "transform": axes.transAxes,
        }
        axes.text(0.97 if right else 0.03, 1, text, fontsize=SMALL, **place)
    return bool(text)
