"""Quadrature rules for the standard normal effects of one group, from coarse to fine."""

import math
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.regression.integrals.quadrature import normal_rule

# By the number of effects: the degrees of the polynomials that each rule integrates exactly.
DEGREES = {
    1: (5, 9, 17, 29, 49, 121, 241),
    2: (5, 9, 13, 21, 33),
    3: (5, 9, 13, 17),
    4: (5, 7, 9, 11),
}
NESTED_DEGREES = {1: (5, 9, 17, 29), 2: (3, 5, 9, 13), 3: (3, 5, 7), 4: (3, 5, 7)}
MOST_EFFECTS = max(DEGREES)


class Rule(NamedTuple):
    nodes: Array  # Effects × nodes.
    log_weights: Array  # Divided by the normal's kernel.


def _corners(size: int) -> Array:
    """Of a hexagon, an icosahedron or a 24-cell, as unit rows."""
    if size == 2:
        angles = np.arange(6) * math.pi / 3
        return np.column_stack([np.cos(angles), np.sin(angles)])
    axes, signs = np.eye(size), list(product((1, -1), repeat=2))
    if size == 3:
        pairs = zip(axes, (1 + math.sqrt(5)) / 2 * np.roll(axes, 1, axis=0), strict=True)
    else:
        pairs = combinations(axes, 2)  # type: ignore[assignment]
    found = np.array([a * first + b * second for first, second in pairs for a, b in signs])
    return found / np.linalg.norm(found[0])


def _plain(degree: int, size: int) -> tuple[Array, Array]:
    """Stroud's (1971) rules on a sphere, or else a product of Gauss-Hermite rules."""
    if degree == 3:
        nodes = math.sqrt(size) * np.hstack([np.eye(size), -np.eye(size)])
        return nodes, np.full(2 * size, -math.log(2 * size))
    if degree == 5 and size > 1:
        corners = math.sqrt(size + 2) * _corners(size)
        weights = np.append(2, np.full(len(corners), size / len(corners))) / (size + 2)
        return np.vstack([np.zeros(size), corners]).T, np.log(weights)
    nodes, log_weights = normal_rule(count := (degree + 1) // 2)
    picks = np.array(list(product(range(count), repeat=size))).T
    total = log_weights[picks].sum(axis=0)
    kept = total > total.max() - (25 if size == 1 else 15)  # The far corners add nothing.
    return nodes[picks[:, kept]], total[kept]


@cache
def rule_of(degree: int, size: int) -> Rule:
    nodes, log_weights = _plain(degree, size) if size else (np.zeros((0, 1)), np.zeros(1))
    return Rule(nodes, log_weights + np.square(nodes).sum(axis=0) / 2)
