"""The true integral where an observation has several predictors.

Effects that share no observation, even through others, are independent. So each such component
has its own mean weight, and the error does not grow exponentially with the number of groups.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.log_weights import log_mean_exp
from tercet.numerics.streams import stream
from tercet.numerics.threads import check_stop
from tercet.regression.integrals.laplace import Laplace
from tercet.regression.integrals.particles import spread_scores
from tercet.regression.integrals.propagation import Sites, StandIn
from tercet.regression.integrals.quadrature import normal_rule
from tercet.regression.response.rows import evaluate_rows, normaliser
from tercet.regression.sparse import algebra
from tercet.regression.sparse.pattern import Pattern, elimination_tree
from tercet.regression.sparse.reduction import effects_from


def components(pattern: Pattern) -> tuple[Indices, Indices]:
    """Of each effect, and of each row."""
    parent = elimination_tree(pattern)
    root = np.where(parent == len(parent), np.arange(len(parent)), parent)
    while not np.array_equal(root, higher := root[root]):
        root = higher
    of_effect = np.unique(root, return_inverse=True)[1]
    return of_effect, of_effect[pattern.place[0]]


def has_small_components(pattern: Pattern) -> bool:
    return bool(pattern.prior.anchor.all() and np.bincount(components(pattern)[0]).max() <= 2)


class ComponentRule:
    """A product of Gauss-Hermite rules over each component of one or two effects.

    A group of zeros can have two modes, and Laplace's determinant vanishes where one is about to.
    These nodes are spread by half of the rows' information, which leaves half of the prior's.
    """

    def __init__(self, laplace: Laplace, nodes: int) -> None:
        self.laplace, (self.of_effect, self.of_row) = laplace, components(laplace.pattern)
        firsts = np.unique(self.of_effect, return_index=True)[1]
        is_first = np.isin(np.arange(len(self.of_effect)), firsts)
        self.axes = np.array([own for own in (is_first, ~is_first) if own.any()], float)
        scores, logs = normal_rule(nodes)
        grid = np.indices((nodes,) * len(self.axes)).reshape(len(self.axes), -1).T
        grid = grid[logs[grid].sum(axis=1) > -20]
        self.points = np.column_stack([np.ones(len(grid)), scores[grid]])
        self.logs = logs[grid].sum(axis=1, keepdims=True)

    def _sum(self, base: Array, factor: Array, nuisance: Array) -> tuple[float, Array, Array]:
        """Also the mode and the axes in u, and the expected product of each with the scores."""
        laplace, pattern = self.laplace, self.laplace.pattern
        if not math.isfinite(laplace.value(base, factor, nuisance)):
            return -math.inf, self.axes[:0], self.axes[:0]
        axes, moves = self.axes.copy(), np.zeros((1 + len(self.axes), len(base)))
        total = normaliser(laplace.rows, nuisance) - laplace.spread(factor / math.sqrt(2), axes)
        axes, moves[0] = np.vstack([laplace.mode, axes]), base
        for axis, move in zip(axes, moves, strict=True):
            algebra.add_effects(pattern, effects_from(pattern, factor, axis), move)
        priors = ((self.points[:, 1:] @ self.axes) ** 2 - (self.points @ axes) ** 2) / 2
        logs, found = [], np.empty((len(self.points), 3, len(base)))
        for eta, prior, own in zip(self.points @ moves, priors, found, strict=True):
            evaluate_rows(laplace.rows, 0, eta, nuisance, *own, True)
            logs.append(np.bincount(self.of_effect, prior) + np.bincount(self.of_row, own[0]))
        sums = np.logaddexp.reduce(weighted := np.array(logs) + self.logs)
        scores = np.exp(weighted - sums)[:, self.of_row] * np.nan_to_num(found[:, 1])
        return total + float(sums.sum()), axes, self.points.T @ scores

    def value(self, base: Array, factor: Array, nuisance: Array) -> float:
        return self._sum(base, factor, nuisance)[0]

    def __call__(self, base: Array, factor: Array, nuisance: Array) -> tuple[float, Array, Array]:
        (value, axes, scores), in_factor = self._sum(base, factor, nuisance), np.zeros_like(factor)
        for axis, own in zip(axes, scores, strict=True):
            algebra.add_factor_slopes(self.laplace.pattern, own, axis, in_factor)
        return value, scores[0] if len(scores) else np.zeros_like(base), in_factor


@dataclass(frozen=True)
class ByComponent:
    """It is used as `Particles` is, but has no quadrature and so ignores its nodes."""

    sites: Sites
    pattern: Pattern  # Of the rows.

    dimensions = 1

    @property
    def draws(self) -> int:
        return len(self.pattern.begin)

    @cached_property
    def _components(self) -> tuple[Indices, Indices]:
        return components(self.pattern)

    def cost(self, nodes: int, particles: int) -> float:
        pattern = self.pattern
        each = len(pattern.cell) * (3 + self.sites.rows.cost + len(pattern.z)) + len(pattern.row)
        return particles * (each + 20 * self.draws + 5e4)

    def log_likelihood(
        self,
        stand_in: StandIn,
        base: Array,
        factor: Array,
        nuisance: Array,
        nodes: int,
        particles: int,
        replicate: int,
    ) -> float:
        pattern, solved = self.pattern.at(nuisance[1:]), stand_in.solved
        (of_effect, of_row), found = self._components, np.empty((3, len(base)))
        widths = (1 + 0.6 / np.bincount(of_effect))[of_effect]  # To reach a long tail.
        rng, logs = stream(0, "particles", particles, replicate), []
        for scores in spread_scores(self.draws, particles, rng).T:
            check_stop()
            u, eta, pulls = widths * scores, base.copy(), np.zeros(self.draws)
            algebra.solve_upper(pattern, solved.values, u)
            u += solved.u
            algebra.add_effects(pattern, effects_from(pattern, factor, u), eta)
            evaluate_rows(self.sites.rows, 0, eta, nuisance, *found, True)
            algebra.pull_to_prior(pattern, u, pulls)
            by_effect = np.bincount(of_effect, (u * pulls + scores**2) / 2 + np.log(widths))
            logs.append(by_effect + np.bincount(of_row, found[0], len(by_effect)))
        at_mode = algebra.pull_to_prior(pattern, solved.u, np.zeros(self.draws))
        return stand_in.constant - at_mode + float(log_mean_exp(np.transpose(logs)).sum())
