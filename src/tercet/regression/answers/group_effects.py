"""Each group term's share of the variance, and each group's own effect."""

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.inference.references import central_chances
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.likelihood.fits import Fits
from tercet.results.answers import make_table


def variance_shares(fitted: FittedModel) -> pd.DataFrame | None:
    if not fitted.model.mixed:
        return None
    sample = fitted.posterior.drawn.sample  # First, since it may better the maximum.
    model, best = fitted.model, fitted.maximum
    estimates, rows = model.shares(best.factor[None], best.nuisance[None]), {}
    for name, drawn in model.shares(*sample.scales()).items():
        estimate = estimates[name][0] if best.converged else np.nan
        rows[name] = [estimate, *np.quantile(drawn, central_chances(model.asked.level))]
    return make_table(rows, ["estimate", "median", "lower", "upper"])


def block_effects(fits: Fits, effects: Array) -> list[Array]:
    """From the engine's vector (last axis), an array of ... × levels × effects for each term."""
    model, found = fits.model, []
    for number, block in enumerate(model.blocks):
        _, size, levels, start = fits.problem.pattern.block[np.argmax(model.block_of == number)]
        own = effects[..., start : start + size * levels].reshape(*effects.shape[:-1], levels, size)
        found.append(block.of_levels(own))
    return found


def printed_effects(fits: Fits, effects: Array) -> list[Array]:
    pairs = zip(block_effects(fits, effects), fits.model.blocks, strict=True)
    return [block.as_printed(own) for own, block in pairs]


def effects_table(fitted: FittedModel) -> pd.DataFrame:
    model, fits, tables = fitted.model, fitted.fits, []
    draws, _ = fitted.posterior.effects
    modes = printed_effects(fits, np.where(fitted.maximum.converged, fits.group_effects, np.nan))
    drawn = printed_effects(fits, draws.reshape(-1, draws.shape[-1]))
    for block, mode, own in zip(model.blocks, modes, drawn, strict=True):
        grouping = block.term.grouping
        for j, effect in enumerate(block.effect_names):
            lower, upper = np.quantile(own[..., j], central_chances(model.asked.level)[1:], axis=0)
            columns = {"group": grouping.name, "level": block.levels, "effect": effect}
            values = {"estimate": mode[:, j], "mean": own[..., j].mean(axis=0)}
            values |= {"sd": own[..., j].std(axis=0, ddof=1), "lower": lower, "upper": upper}
            index = [f"({effect}|{grouping.name})[{level}]" for level in block.levels]
            tables.append(pd.DataFrame(columns | values, index=index))
    return pd.concat(tables)
