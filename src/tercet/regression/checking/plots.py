"""Pictures of a model's checks, and of its sensitivity to the priors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from tercet.arrays import Array
from tercet.render import numbers
from tercet.render.characters import shortened, shortened_apart
from tercet.render.pictures import predictive_counts
from tercet.render.plots.base import COLOURS, grid_shape, new_figure, new_panels, own_settings

MOST_POINTS = 1500
_GUIDE: dict[str, Any] = {"color": COLOURS["prior"], "linestyle": "--", "linewidth": 1}


def _points(axes: Axes, x: Array, y: Array) -> None:
    """Of very many, the extremes and an even spread of the others."""
    if len(y) > MOST_POINTS:
        order = np.argsort(y)
        kept = np.concatenate([order[:50], order[50 : -50 : len(y) // 1000], order[-50:]])
        x, y = x[kept], y[kept]
    axes.plot(x, y, "o", color=COLOURS["data"], markersize=3.5, alpha=0.55, markeredgewidth=0)


def _predictive(axes: Axes, seen: Array, simulated: Array, categories: Sequence[str]) -> None:
    edges, counts, ends = predictive_counts(seen, simulated)
    middles = (edges[1:] + edges[:-1]) / 2
    axes.stairs(counts, edges, fill=True, color="#CCCCCC", label="data")
    if simulated.size:
        axes.vlines(middles, ends[0], ends[2], color=COLOURS["bayes"], linewidth=1.2)
        axes.plot(middles, ends[1], "o", color=COLOURS["bayes"], markersize=3, label="model (90%)")
    if categories or (len(middles) < 8 and (np.diff(edges) == 1).all() and edges[0] % 1 == 0.5):
        ticks = middles[middles <= max(seen.max(), simulated.max(initial=-math.inf))].astype(int)
        axes.set_xticks(
            ticks, shortened_apart([categories[t] if categories else str(t) for t in ticks], 10)
        )
    axes.margins(y=0.2)
    axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper right")


@own_settings()
def check_figure(
    residuals: pd.DataFrame, seen: Array, simulated: Array, name: str, categories: Sequence[str]
) -> Figure:
    figure, ((normal, fitted), (influence, predictive)) = new_figure(2, 2, size=(8, 6.2))
    name = shortened(name, 34)
    z, count = residuals["normal"].to_numpy(), len(residuals)
    _points(normal, ndtri((np.arange(count) + 0.5) / count), np.sort(z))
    normal.axline((0, 0), slope=1, **_GUIDE)
    normal.set(xlabel="Expected residual", ylabel="Residual, on the normal scale")
    _points(fitted, residuals["fitted"].to_numpy(), z)
    fitted.axhline(0, **_GUIDE)
    fitted.set(xlabel=f"Fitted {name}", ylabel="Residual, on the normal scale")
    _points(influence, residuals["leverage"].to_numpy(), residuals["cook"].to_numpy())
    influence.set(xlabel="Leverage", ylabel="Cook's distance")
    influence.set_xlim(0, 1.1 * np.nan_to_num(residuals["leverage"].max(), nan=1))
    _predictive(predictive, seen, simulated, categories)
    predictive.set(xlabel=name, ylabel="Count")
    titles = (
        "Residuals should follow the line",
        "They should show no bend or fan",
        "No row should stand far above",
        "The model should reproduce the data",
    )
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10)
    if residuals["leverage"].isna().all():
        influence.remove()
    return figure


@own_settings()
def sensitivity_figure(
    terms: dict[str, pd.DataFrame],
    effects: dict[str, pd.DataFrame],
    scales: Sequence[str],
    level: float,
) -> Figure:
    count, x, colour = len(terms) + len(effects), np.arange(len(scales)), COLOURS["bayes"]
    figure, panels = new_panels(count, (8, 0.5 + 2.4 * grid_shape(count)[0]))
    for axes, name in zip(panels, terms, strict=False):
        log_bf = terms[name]["log_bf"].to_numpy()
        axes.plot(x, log_bf, "o-", color=colour)
        axes.axhspan(-math.log(3), math.log(3), color="#E6E6E6", linewidth=0)
        low, high = axes.get_ylim()
        step = math.log(10) * math.ceil((high - low) / 10) if high - low > 6 else math.log(3)
        ticks = step * np.arange(math.ceil(low / step), high / step)
        axes.set_yticks(ticks, [numbers.ratio(tick) for tick in ticks])
        axes.set_ylabel("Bayes factor (grey: undecided)", fontsize=9)
    for axes, name in zip(panels[len(terms) :], effects, strict=False):
        table = effects[name]
        axes.vlines(x, table["lower"], table["upper"], color=colour)
        axes.plot(x, table["median"].to_numpy(), "o", color=colour)
        axes.axhline(0, **_GUIDE)
        axes.set_ylabel(f"Median, {numbers.level_percent(level)} interval", fontsize=9)
    for axes, name in zip(panels, shortened_apart([*terms, *effects], 22), strict=True):
        axes.set_xticks(x, scales)
        axes.set_title(name, loc="left", fontsize=10)
    figure.supxlabel("Width of the effects' priors, as a multiple of that used", fontsize=10)
    return figure
