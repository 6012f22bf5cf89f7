"""Belief about one parameter, as data arrive."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from tercet.arrays import Array
from tercet.present.plots.base import COLOURS, new_figure

BINS = 240


def belief_figure(name: str, steps: Sequence[tuple[str, Array]]) -> Figure:
    """A density for each step's draws, the first on top. One labelled "prior" is grey."""
    figure, axes = new_figure(size=(6.4, min(2.4 + 0.55 * len(steps), 12)))
    ends = np.array([np.quantile(draws, [0.001, 0.999, 0.1, 0.9]) for _, draws in steps])
    # A heavy-tailed first step must not squeeze the others into a line.
    spans = ends[:, 3] - ends[:, 2]
    low = np.maximum(ends[:, 0], ends[:, 2] - spans).min()
    high = np.minimum(ends[:, 1], ends[:, 3] + spans).max()
    for row, (label, draws) in enumerate(steps):
        x, height = density_outline(
            np.ravel(draws), max(low, ends[row, 0]), min(high, ends[row, 1])
        )
        colour = COLOURS["prior" if label.lower() == "prior" else "bayes"]
        strength = 0.25 + 0.45 * (row + 1) / len(steps)
        axes.axhline(-row, color=COLOURS["prior"], linewidth=0.5)
        axes.fill_between(x, -row, 0.9 * height - row, color=colour, alpha=strength, linewidth=0)
        axes.plot(x, 0.9 * height - row, color=colour, linewidth=1.2)
    axes.set_yticks(-np.arange(len(steps)), [label for label, _ in steps])
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(name)
    axes.set_title("Belief as data arrive (each curve scaled to the same height)", fontsize=10)
    return figure


def density_outline(draws: Array, low: float, high: float) -> tuple[Array, Array]:
    """A smoothed histogram with a peak of 1, mirrored at its ends so that bounds stay sharp."""
    counts, edges = np.histogram(draws, BINS, (low, high))
    spread = np.subtract(*np.quantile(draws, [0.75, 0.25])) / (edges[1] - edges[0])
    width = np.clip(0.9 * spread * len(draws) ** -0.2, 1, BINS / 8)
    kernel = np.exp(-0.5 * (np.arange(-BINS // 2, BINS // 2 + 1) / width) ** 2)
    smooth = np.convolve(np.pad(counts, BINS // 2, "symmetric"), kernel, "valid")
    return (edges[1:] + edges[:-1]) / 2, smooth / smooth.max()
