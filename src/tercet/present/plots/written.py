"""Plots of a written model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tercet.answers.written.record import Slice
from tercet.arrays import Array
from tercet.present import numbers
from tercet.present.plots.base import COLOURS, new_figure
from tercet.present.plots.belief import density_outline

_STYLES = {
    "prior": ("prior", "--"),
    "likelihood": ("likelihood", "-."),
    "posterior": ("bayes", "-"),
}


@dataclass(frozen=True, slots=True)
class Panel:
    """One parameter's prior, likelihood and posterior: as heights over x, or else as draws."""

    name: str
    x: Array
    heights: Mapping[str, Array]
    draws: Mapping[str, Array]


def _panels(count: int) -> tuple[Figure, list[Any]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    size = (6.4, 4.2) if count == 1 else (3.4 * columns, 0.8 + 2.4 * rows)
    figure, grid = new_figure(rows, columns, size=size, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def posterior_figure(panels: Sequence[Panel], profiled: bool) -> Figure:
    figure, grid = _panels(len(panels))
    lines = {}
    for axes, panel in zip(grid, panels, strict=True):
        curves = {key: (panel.x, height) for key, height in panel.heights.items()}
        curves |= {
            key: density_outline(x[np.isfinite(x)], *panel.x[[0, -1]])
            for key, x in panel.draws.items()
        }
        for key, (colour, dashes) in _STYLES.items():
            if key in curves:
                label = "profile likelihood" if profiled and key == "likelihood" else key
                [lines[label]] = axes.plot(*curves[key], dashes, color=COLOURS[colour])
        axes.fill_between(*curves["posterior"], color=COLOURS["bayes"], alpha=0.15, linewidth=0)
        axes.set(xlabel=panel.name, yticks=[], ylim=(0, 1.05))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle("Prior × likelihood ∝ posterior (each scaled to the same height)", fontsize=10)
    return figure


def likelihood_figure(drawn: Slice, negative_log: bool, path: pd.DataFrame | None) -> Figure:
    figure, axes = new_figure()
    table, colour, names = drawn.table, COLOURS["likelihood"], list(drawn.names)
    key, label = (
        ("negative_log_likelihood", "Negative log-likelihood")
        if negative_log
        else ("relative", "Likelihood, relative to its peak")
    )
    table = table.replace(np.inf, np.nan)
    edge = drawn.cutoff - table["log_likelihood"].max() if negative_log else math.exp(-drawn.cutoff)
    if len(names) == 1:
        axes.plot(table[names[0]], table[key], color=colour)
        axes.axhline(edge, color=COLOURS["data"], linestyle="--", linewidth=0.8)
        axes.set(xlabel=names[0], ylabel=label)
    else:
        surface = table.pivot_table(key, names[1], names[0], dropna=False)
        levels = table[key].min() + np.arange(13.0) if negative_log else np.linspace(0, 1, 11)
        grid = surface.columns, surface.index, surface
        shades, extend = ("Greens_r", "max") if negative_log else ("Greens", "neither")
        figure.colorbar(axes.contourf(*grid, levels, cmap=shades, extend=extend), label=label)
        axes.contour(*grid, [edge], colors=COLOURS["data"], linestyles="--", linewidths=0.8)
        axes.set(xlabel=names[0], ylabel=names[1])
    if path is not None:
        heights = path[names[1]] if names[1:] else -path["log_likelihood"]
        axes.plot(
            path[names[0]],
            heights,
            "o-",
            color=COLOURS["bayes"],
            markersize=4,
            label="Newton's steps",
        )
        axes.legend(frameon=False)
    dashed = f"Dashed: {numbers.ratio(-drawn.cutoff)} of the peak"
    axes.set_title(f"{dashed}; {drawn.others}" if drawn.others else dashed, fontsize=10)
    return figure


def predictive_figure(
    x: Array, y: Array, ends: Array, labels: tuple[str, str], source: str, level: float
) -> Figure:
    figure, axes = new_figure()
    colour = COLOURS["prior" if source == "prior" else "bayes"]
    label = f"{numbers.level_percent(level)} of {source} predictions"
    axes.vlines(x, ends[0], ends[2], color=colour, alpha=0.35, linewidth=4, label=label)
    axes.plot(x, ends[1], "_", color=colour, markersize=8, label="their median")
    axes.plot(x, y, "o", color=COLOURS["data"], markersize=3.5, label="data")
    axes.set(xlabel=labels[0], ylabel=labels[1])
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def trace_figure(draws: Mapping[str, Array]) -> Figure:
    figure, grid = _panels(len(draws))
    for axes, (name, chains) in zip(grid, draws.items(), strict=True):
        axes.plot(chains[:4, :1000].T, linewidth=0.4, alpha=0.7)
        axes.set(xlabel="Draw", ylabel=name)
    return figure
