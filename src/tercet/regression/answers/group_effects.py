"""Each group term's share of the variance, and each group's own effect."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tercet.arrays import Array
from tercet.inference.references import central_chances
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.covariance.groups import Block
from tercet.regression.likelihood.fits import Fits
from tercet.regression.model.model import Model
from tercet.results.answers import make_table


def variance_shares(fitted: FittedModel) -> pd.DataFrame | None:
    if not fitted.model.has_groups:
        return None
    sample = fitted.posterior.drawn.sample  # First, since it may better the maximum.
    model, best = fitted.model, fitted.maximum
    estimates, rows = model.shares(best.factor[None], best.nuisance[None]), {}
    for name, drawn in model.shares(*sample.scales()).items():
        estimate = estimates[name][0] if best.converged else np.nan
        rows[name] = [estimate, *np.quantile(drawn, central_chances(model.asked.level))]
    return make_table(rows, ["estimate", "median", "lower", "upper"])


def grouped(model: Model) -> list[tuple[str, Block]]:
    """The group terms of the mean and then of the zeros, with what leads their names."""
    of_zeros = [(each.prefix, each.block) for each in model.zero_groups]
    return [("", block) for block in model.blocks] + of_zeros


def block_effects(fits: Fits, effects: Array) -> list[Array]:
    """From the engine's vector (last axis), an array of ... × levels × effects for each term.

    Each level of a multinomial model has a row for each category.
    """
    model, found = fits.model, []
    firsts = (own.start for x, own in model.places() if x in (*model.blocks, *model.zero_groups))
    for first, (_, block) in zip(firsts, grouped(model), strict=True):
        _, size, levels, start = fits.problem.pattern.block[first]
        own = effects[..., start : start + size * levels].reshape(*effects.shape[:-1], levels, size)
        found.append(block.of_levels(own))
    return found


def printed_effects(fits: Fits, effects: Array) -> list[Array]:
    pairs = zip(block_effects(fits, effects), grouped(fits.model), strict=True)
    return [block.as_printed(against_first(fits.model, own)) for own, (_, block) in pairs]


def against_first(model: Model, effects: Array) -> Array:
    """In a multinomial model, as log odds against the first category. See `block_effects`."""
    if (count := model.family.predictors) == 1:
        return effects
    *stack, _, size = effects.shape
    by_category = effects.reshape(*stack, -1, count + 1, size) / math.sqrt(2)
    return (by_category[..., 1:, :] - by_category[..., :1, :]).reshape(*stack, -1, size)


def effects_table(fitted: FittedModel) -> pd.DataFrame:
    model, fits, tables = fitted.model, fitted.fits, []
    draws, _ = fitted.posterior.effects
    modes = printed_effects(fits, np.where(fitted.maximum.converged, fits.group_effects, np.nan))
    drawn = printed_effects(fits, draws.reshape(-1, draws.shape[-1]))
    for (prefix, block), mode, own in zip(grouped(model), modes, drawn, strict=True):
        grouping, levels = block.grouping, [x for x in block.levels for _ in model.prefixes]
        prefixes = [prefix + x for _ in block.levels for x in model.prefixes]
        for j, effect in enumerate(block.effect_names):
            lower, upper = np.quantile(own[..., j], central_chances(model.asked.level)[1:], axis=0)
            columns: dict[str, Any] = {"group": grouping.name, "level": levels}
            columns["effect"] = [each + effect for each in prefixes]
            values = {"estimate": mode[:, j], "mean": own[..., j].mean(axis=0)}
            values |= {"sd": own[..., j].std(axis=0, ddof=1), "lower": lower, "upper": upper}
            named = zip(prefixes, levels, strict=True)
            index = [f"{each}({effect}|{grouping.name})[{level}]" for each, level in named]
            tables.append(pd.DataFrame(columns | values, index=index))
    return pd.concat(tables)
