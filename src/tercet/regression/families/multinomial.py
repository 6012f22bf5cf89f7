"""Categories without an order, each with its own log odds against the first (Agresti 2013, ch. 8).

Eta holds those log odds, one category after another. The engines see a layer of rows for each pair
of categories, whose weights p_j p_k make up the information. So no category is special to them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax

from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.numerics.arithmetic import exp, log
from tercet.numerics.compiled import moved, routine
from tercet.regression.families.ordinal import frequencies, labels_of
from tercet.regression.response.family import CERTAIN, Family, Given
from tercet.regression.response.links import LOGIT
from tercet.regression.response.loops import Batch
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled, Rows

MOST_CATEGORIES = 12


@routine
def _loop(batch: Batch) -> float:
    """Of all the layers at once. The last y is the number of predictors."""
    size, _, _, _, y, frequency, eta, _, value, score, weight = batch
    others, total = int(y[size - 1]), 0.0
    n = 2 * size // (others * (others + 1))
    first, top = moved(value, n), moved(value, 2 * n)  # The first category's chance.
    for i in range(n):
        top[i] = value[i] = 0.0
    for k in range(others):
        for i in range(n):
            top[i] = max(top[i], eta[k * n + i])
            value[i] += eta[k * n + i] if y[i] == k + 1 else 0.0
    for i in range(n):
        first[i] = weight[i] = exp(-top[i])
    for k in range(others):
        for i in range(n):
            score[k * n + i] = exp(eta[k * n + i] - top[i])
            weight[i] += score[k * n + i]
    for i in range(n):
        value[i] = frequency[i] * (value[i] - top[i] - log(weight[i]))
        total += value[i]
        top[i] = 1 / weight[i]
    layer = 0
    for j in range(others):
        low = moved(score, (j - 1) * n) if j else first
        for k in range(j, others):
            for i in range(n):
                weight[layer * n + i] = frequency[i] * low[i] * score[k * n + i] * top[i] * top[i]
            layer += 1
    for k in range(others):
        for i in range(n):
            seen = 1.0 if y[i] == k + 1 else 0.0
            score[k * n + i] = frequency[i] * (seen - score[k * n + i] * top[i])
    for i in range(n, size):
        value[i] = 0.0
    for i in range(others * n, size):
        score[i] = 0.0
    return total


@dataclass(frozen=True)
class Multinomial(Family):
    count: int = 3  # Of the categories.
    length: int = 0  # Of one set of responses.

    name = "multinomial"
    other_names = ("categorical", "multinom")
    links = (LOGIT,)
    categorical = True
    errors = "observed"

    @property
    def predictors(self) -> int:  # type: ignore[override]
        return self.count - 1

    @cached_property
    def pairs(self) -> tuple[Indices, ...]:
        return np.triu_indices(self.count, 1)

    @cached_property
    def layers(self) -> Array:  # type: ignore[override]
        """By orthonormal contrasts among the categories, scaled to mean squares of 1."""
        axes = helmert(self.count).T * math.sqrt(self.predictors / 2)
        return axes[self.pairs[1]] - axes[self.pairs[0]]

    def read(self, source: Source) -> Response:
        (codes, categories), frame, name = labels_of(source, self.name), source.frame, source.name
        if len(categories) == 2:
            raise InputError(f'"{name}" has only two values. Use the family "binomial".')
        if len(categories) > MOST_CATEGORIES:
            raise InputError(
                f'"{name}" has {len(categories):,} values, and a multinomial response may have '
                f"{MOST_CATEGORIES}. Merge the rare ones."
            )
        if frame.offset.any():
            raise InputError("An offset would favour no category over another. Leave it out.")
        y, size = codes.astype(float), frequencies(source, self.name)
        return Response(name=name, y=y, size=size, categories=categories)

    def suited_to(self, response: Response) -> "Multinomial":
        return replace(self, count=len(response.categories), length=len(response.y))

    def first_guess(self, response: Response) -> Array:
        logs = np.log(np.bincount(response.y.astype(int), response.size, self.count) + 0.5)
        return np.repeat(logs[self.pairs[1]] - logs[self.pairs[0]], len(response.y))

    def extremes(self, response: Response) -> dict[str, Array]:
        named = enumerate(response.categories)
        return {f"no {label}": (response.y == code).astype(float) for code, label in named}

    def _log_chances(self, given: Given) -> Array:
        others = np.split(given.eta, self.predictors, axis=-1)
        return log_softmax([np.zeros_like(others[0]), *others], axis=0)

    def chances(self, given: Given) -> Array:
        return np.exp(self._log_chances(given))

    def _is(self, y: Array, chances: Array) -> Array:
        return np.arange(self.count).reshape(-1, *[1] * (chances.ndim - 1)) - y

    def log_density(self, y: Array, given: Given) -> Array:
        logs = self._log_chances(given)
        return np.where(self._is(y, logs) == 0, logs, 0.0).sum(axis=0)

    def at_most(self, y: Array, given: Given) -> Array:
        chances = self.chances(given)
        return (chances * (self._is(y, chances) <= 0)).sum(axis=0)

    def quantile(self, shares: Array, given: Given) -> Array:
        below = np.cumsum(self.chances(given)[:-1], axis=0)
        return np.sum([shares > each for each in below], axis=0).astype(float)

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        *draws, entries = given.eta.shape
        return self.quantile(rng.random((*draws, entries // self.predictors)), given)

    def compiled(self, response: Response) -> Compiled:
        y, size = (
            np.tile(each.reshape(-1, self.length), len(self.layers))
            for each in (response.y, response.size)
        )
        y[:, -1] = self.predictors
        return Compiled(y.ravel(), size.ravel(), _loop, 3.0, predictors=self.predictors)

    def margins(
        self, rows: Rows, base: Array, nuisance: Array
    ) -> Iterator[tuple[Array, Array | slice, Array]]:
        """Each row's own category, against each of the others."""
        y = rows.y[: self.length]
        signs = np.concatenate([1 * (y == k) - (y == j) for j, k in zip(*self.pairs, strict=True)])
        own = signs != 0
        yield np.empty((0, own.sum())), own, (signs * (signs * base > CERTAIN))[own]
