"""The true integral where an observation has several predictors, by importance sampling.

Effects that share no observation, even through others, are independent. So each such component
has its own mean weight, and the error does not grow exponentially with the number of groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.log_weights import log_mean_exp
from tercet.numerics.streams import stream
from tercet.numerics.threads import check_stop
from tercet.regression.integrals.particles import spread_scores
from tercet.regression.integrals.propagation import Sites, StandIn
from tercet.regression.response.rows import evaluate_rows
from tercet.regression.sparse import algebra
from tercet.regression.sparse.pattern import Pattern, elimination_tree
from tercet.regression.sparse.reduction import effects_from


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
        """Of each effect, and of each row."""
        parent = elimination_tree(self.pattern)
        root = np.where(parent == len(parent), np.arange(len(parent)), parent)
        while not np.array_equal(root, higher := root[root]):
            root = higher
        of_effect = np.unique(root, return_inverse=True)[1]
        return of_effect, of_effect[self.pattern.place[0]]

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
