"""A whole figure, at the width at which it will be printed."""

import math
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from tercet.errors import InputError
from tercet.messages import quote
from tercet.render.journal import style
from tercet.render.journal.choices import GREY, Choices
from tercet.render.journal.dose_panel import Doses
from tercet.render.journal.forest_panel import Forest, Funnel
from tercet.render.journal.forests import draw_forest, draw_funnel
from tercet.render.journal.groups import draw_groups
from tercet.render.journal.panels import Groups, Panel, Plate, Shares, Survival, Trend
from tercet.render.journal.roc_curves import draw_roc
from tercet.render.journal.roc_panel import RocCurves
from tercet.render.journal.shares import draw_shares
from tercet.render.journal.survival import draw_survival
from tercet.render.journal.trends import draw_trend
from tercet.render.plots.base import FOR_FILES, PlainFigure, new_figure, own_settings

ONE_COLUMN, TWO_COLUMNS, MM_PER_INCH, DPI = 89, 183, 25.4, 600
_DRAW: dict[type, Any] = {Groups: draw_groups, Trend: draw_trend, Shares: draw_shares}
_DRAW |= {Survival: draw_survival, RocCurves: draw_roc, Doses: draw_trend}
_DRAW |= {Forest: draw_forest, Funnel: draw_funnel}


class JournalFigure(PlainFigure):
    """However it is saved, its text stays editable and its pixels are fine enough to print."""

    fonts = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans")
    file_dpi = DPI

    def savefig(self, *args: Any, **options: Any) -> None:
        with own_settings(FOR_FILES):
            super().savefig(*args, **{"dpi": DPI} | options)


def _is_crowded(panel: Panel) -> bool:
    if isinstance(panel, Groups):
        return panel.size > 16 and (panel.positions is None or len(panel.positions) > 14)
    return isinstance(panel, Shares) and len(panel.groups) > 16


def _height(panel: Panel, width: float) -> float:
    """In mm. Brackets and a key add to it, and do not squeeze the data."""
    if isinstance(panel, RocCurves):
        return width
    if type(panel) is Forest:
        return 22 + 3.3 * len(panel.y) if panel.is_labelled else 110
    tiers = len(panel.brackets) if isinstance(panel, Groups) and len(panel.split.levels) < 2 else 0
    has_key = not isinstance(panel, Groups | Trend) or len(panel.split.levels) > 1
    at_risk = 3 * len(panel.split.levels) if isinstance(panel, Survival) else 0
    return min(0.72 * width, 72) + 2.5 * max(tiers - 1, 0) + 8 * has_key + at_risk


@own_settings()
def draw_plate(plate: Plate, choices: Choices) -> Figure:
    if odd := [colour for colour in choices.stated_colours if not is_color_like(colour)]:
        raise InputError(
            f'{quote(str(odd[0]))} is no colour. Give a name, or a code such as "#0072B2".'
        )
    count = len(plate.panels)
    wide = count > 1 or any(map(_is_crowded, plate.panels))
    width = choices.options.width or (TWO_COLUMNS if wide else ONE_COLUMN)
    columns = min(count, 2 if count == 4 else 3, max(int(width // 55), 1))
    rows, each = math.ceil(count / columns), width / columns
    height = max(_height(panel, max(each, 70)) for panel in plate.panels) + 3 * (count > 1)
    size = width / MM_PER_INCH, rows * height / MM_PER_INCH
    figure, _ = new_figure(rows, columns, size=size, kind=JournalFigure)
    figure.set_dpi(150)
    for spare in figure.axes[count:]:
        spare.remove()
    for letter, axes, panel in zip(ascii_lowercase, figure.axes, plate.panels, strict=False):
        style.style_axes(axes)
        room = (each - 14) / MM_PER_INCH * 72, (height - 13) / MM_PER_INCH * 72
        _DRAW[type(panel)](axes, panel, choices, room)
        if type(panel) in (Trend, Doses) and isinstance(panel, Trend) and panel.seen:
            colours = np.array(choices.colours(panel.split.levels))[panel.split.codes]
            style.mark_censored(
                axes, panel.x, panel.y, panel.seen, colours if panel.splits_points else GREY
            )
        if count > 1:
            # A title rises above the axes, but not above a key.
            lift = 4 + 22 * (axes.get_legend() is not None)
            title = axes.set_title(
                style.wrapped(f"{letter}   {panel.title}", room[0]),
                loc="left",
                fontsize=8,
                fontweight="bold",
                pad=lift,
            )
            title.set_x(-20 / room[0])
    if count > 1:  # All show one response.
        ends = [end for axes in figure.axes for end in axes.get_ylim()]
        for axes in figure.axes:
            axes.set_ylim(min(ends), max(ends))
    for axes, panel in zip(figure.axes, plate.panels, strict=True):
        low, high = axes.get_ylim()
        is_share = isinstance(panel, Groups | Trend) and panel.centre.endswith("proportion")
        if is_share and high > 1.1 and axes.get_yscale() == "linear":  # No ticks among brackets.
            axes.set_yticks([tick / 5 for tick in range(6) if tick / 5 >= low])
    return figure
