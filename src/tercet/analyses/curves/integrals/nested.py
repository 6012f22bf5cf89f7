"""Groups that each hold several curves, which have effects of their own as well as the group's.

Given its group's effects the curves are independent, so each node for the group holds a whole rule
for each curve (Rabe-Hesketh, Skrondal and Pickles 2005). Every curve carries a copy of its group's
effects after its own, and an equal share of whatever belongs to the group.
"""

from functools import cached_property

import numpy as np

from tercet.analyses.curves.integrals.likelihood import (
    Likelihood,
    Triangle,
    inverse_root,
    shared_out,
    times,
)
from tercet.analyses.curves.integrals.rules import DEGREES, NESTED_DEGREES, Rule, rule_of
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.noise import deep
from tercet.arrays import Array, Indices


class NestedLikelihood(Likelihood):
    @cached_property
    def rule(self) -> Rule:
        """A curve's nodes run fastest. The weights are those for one level."""
        nodes, log_weights = rule_of(self.degree, len(self.model.random))
        count = len(log_weights)
        return Rule(np.vstack([np.tile(nodes, count), nodes.repeat(count, axis=1)]), log_weights)

    @cached_property
    def _holders(self) -> tuple[Indices, Indices, Array]:
        """Each group's first curve, each curve's group, and its share of that."""
        rows = self.model.rows
        assert rows.group and rows.units
        holder = np.empty(len(rows.units.levels), int)
        holder[rows.units.codes] = rows.group.codes
        share = deep(1 / np.bincount(holder)[holder])
        return np.flatnonzero(np.diff(holder, prepend=-1)), holder, share

    def _pooled(self, values: Array) -> Array:
        """Each curve gets its group's total."""
        first, holder, _ = self._holders
        return np.add.reduceat(values, first, axis=0).take(holder, axis=0)

    def _with_prior(self, height: Array, matrix: Triangle, u: Array) -> tuple[Array, Triangle]:
        """Each curve's system takes in what is left of the others' once their own are solved."""
        size, share = len(self.model.random), self._holders[2]
        height, own = super()._with_prior(height, matrix[:size], u[:size])
        inverse = inverse_root(own)
        crossed = [times(inverse, row) for row in matrix[size:]]
        for i, row in enumerate(matrix[size:]):
            explained = [(crossed[i] * other).sum(axis=0) for other in crossed[: i + 1]]
            rest = [
                self._pooled(x - part) + part for x, part in zip(row[size:], explained, strict=True)
            ]
            own.append([*row[:size], *rest[:-1], rest[-1] + 1])
        return share * self._pooled(height - share * np.square(u[size:]).sum(axis=0) / 2), own

    def _white(self, inverse: Triangle, pulls: list[Array], u: Array) -> Array:
        size, share = len(self.model.random), self._holders[2]
        white = super()._white(inverse, pulls, np.concatenate([u[:size], share * u[size:]]))
        return np.array([*white[:size], *map(self._pooled, white[size:])])

    def _gain(self, white: Array) -> Array:
        size, share = len(self.model.random), self._holders[2]
        own, common = super()._gain(white[:size]), super()._gain(white[size:])
        return share * (self._pooled(own) + common)

    def _log_weights(self, u: Array, inverse: Triangle) -> Array:
        size, weights = len(self.model.random), self.rule.log_weights
        own = self._placed(np.tile(weights, len(weights)), u[:size], inverse[:size])
        common = self._placed(weights.repeat(len(weights)), u[size:], inverse[size:])
        return own + self._holders[2] * common

    def _integrated(self, logs: Array) -> tuple[Array, Array]:
        (first, holder, _), count = self._holders, len(self.rule.log_weights)
        own, inner = shared_out(logs.reshape(-1, count, logs.shape[2]))
        total, outer = shared_out(np.add.reduceat(own.reshape(len(logs), count, -1), first, axis=0))
        shares = inner * outer.take(holder, axis=0).reshape(len(inner), 1, -1)
        return total.sum(axis=(0, 1)), shares.reshape(logs.shape)


def ladder(model: Model) -> tuple[type[Likelihood], tuple[int, ...]]:
    """A mixed model's likelihood, and the degrees of the rules that it can take."""
    if model.rows.is_nested:
        return NestedLikelihood, NESTED_DEGREES[len(model.random)]
    return Likelihood, DEGREES[len(model.random)]
