"""The engines' rows, where an observation has several predictors. `Rows` describes the layers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tercet.arrays import Array, Indices
from tercet.regression.model.model import Model
from tercet.regression.sparse.pattern import Effects

Way = tuple[Indices, Array]
# What a predictor adds to the three layers of a model with group effects among its extra zeros.
OF_COUNTS, OF_ZEROS = np.array([1.0, 0.0, 1.0]), np.array([0.0, 1.0, 1.0])


def in_layers(model: Model, values: Array) -> Array:
    """From the mean's columns × rows, to the engines'."""
    if model.zero_groups:
        return np.kron(OF_COUNTS, values)
    return values if model.family.predictors == 1 else np.kron(model.family.layers.T, values)


def layer_count(model: Model) -> int:
    return math.comb(model.predictors + 1, 2)


def _in_one_part(shares: Array, way: Way) -> list[Way]:
    return [(np.tile(way[0], len(shares)), np.kron(shares, way[1]))]


def _by_category(count: int, way: Way) -> list[Way]:
    """Each category has its own effect. Their SD is that of a difference between two."""
    columns = np.tile(way[1], math.comb(count, 2)) / math.sqrt(2)
    low, high = ((way[0] * count + each[:, None]).ravel() for each in np.triu_indices(count, 1))
    return [(high, columns), (low, -columns)]


def _changed(effects: Effects, change: Callable[[Way], list[Way]]) -> Effects:
    (codes, columns), *more = (new for way in effects.ways for new in change(way))
    return effects._replace(codes=codes, columns=columns, more=tuple(more))


def layered_effects(model: Model) -> list[Effects]:
    effects = model.effects()
    if model.predictors == 1:
        return effects
    if not model.zero_groups:
        return [_changed(each, partial(_by_category, model.predictors + 1)) for each in effects]
    owners = (owner for owner in model.covariances for _ in owner.sizes)
    parts = (OF_ZEROS if owner in model.zero_groups else OF_COUNTS for owner in owners)
    return [_changed(x, partial(_in_one_part, own)) for x, own in zip(effects, parts, strict=True)]
