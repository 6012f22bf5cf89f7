"""Gaussian values on a tree, in passes along its branches (Felsenstein 1973)."""

import math
import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inputs.trees.tree import Tree
from tercet.numerics.compiled import kernel
from tercet.numerics.threads import check_stop
from tercet.regression.sparse.pattern import Pattern
from tercet.regression.sparse.reduction import NO_EXTRAS, Products, Reduction, effects_from


@kernel
def _place_tips(tips: Indices, columns: Array, work: Array, values: Array) -> None:
    for node in range(len(values)):
        work[0, node], work[1, node] = math.nan, 0.0
    for tip in range(len(tips)):
        work[0, tips[tip]] = 1.0
        for j in range(columns.shape[1]):
            values[tips[tip], j] = columns[tip, j]


@kernel
def _prune(
    parent: Indices, memory: Array, variance: Array, work: Array, values: Array, out: Array
) -> float:
    """A node is `memory` × its parent plus noise of this `variance`, and the root is zero.

    What lies below a node is summed up as values ~ normal(slope × node, spread). Where two such
    summaries meet, one standardised contrast goes to `out` and one summary goes on.
    """
    slope, spread = work[0], work[1]  # A slope of NaN marks a node that no child has reached.
    written, log_determinant, product = 0, 0.0, 1.0
    for node in range(len(parent) - 1, 0, -1):
        up, own = parent[node], values[node]
        a, v = slope[node] * memory[node], spread[node] + slope[node] ** 2 * variance[node]
        a, other = max(a, 1e-60), values[up]
        if math.isnan(slope[up]):
            slope[up], spread[up] = a, v
            for j in range(len(own)):
                other[j] = own[j]
            continue
        b, w = slope[up], spread[up]
        total = a * a * w + b * b * v
        joint = v * w / total
        inverse_root, shrink = 1 / math.sqrt(total), 1 / math.sqrt(1 + joint)  # Keeps it finite.
        for j in range(len(own)):
            out[written, j] = (b * own[j] - a * other[j]) * inverse_root
            other[j] = (a * w * own[j] + b * v * other[j]) * (shrink / total)
        slope[up], spread[up] = shrink, joint * shrink * shrink
        written, product = written + 1, product * (total * (1 + joint))
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + math.log(product), 1.0
    for j in range(values.shape[1]):
        out[written, j] = values[0, j] / math.sqrt(spread[0])
    return (log_determinant + math.log(product) + math.log(spread[0])) / 2


def make_room(tree: Tree, columns: Array) -> tuple[Array, Array, Array]:
    """Workspace for `whiten`. On a large tree, fresh memory costs as much as the pass itself."""
    nodes = len(tree.parent)
    return np.empty((2, nodes)), np.empty((nodes, columns.shape[1])), np.empty(columns.shape)


def whiten(
    tree: Tree,
    memory: Array,
    variance: Array,
    columns: Array,
    room: tuple[Array, Array, Array] | None = None,
) -> tuple[float, Array]:
    """Half the log determinant of the tips' covariance V, and W with W'W = columns'V⁻¹columns.

    `columns` is tips × traits. For Brownian motion the memory is 1 and the variance is the length.
    """
    work, values, out = room or make_room(tree, columns)
    _place_tips(tree.tips, columns, work, values)
    return _prune(tree.parent, memory, variance, work, values, out), out


@kernel
def _pass_messages(parent: Indices, memory: Array, variance: Array, work: Array) -> None:
    """What lies below a node is a precision and a shift; what lies elsewhere, a normal."""
    precision, shift, mean, spread = work[0], work[1], work[2], work[3]
    sent, sent_shift = work[4], work[5]
    for node in range(len(parent) - 1, 0, -1):
        passed = memory[node] / (1 + variance[node] * precision[node])
        sent[node], sent_shift[node] = passed * memory[node] * precision[node], passed * shift[node]
        precision[parent[node]] += sent[node]
        shift[parent[node]] += sent_shift[node]
    for node in range(1, len(parent)):
        up = parent[node]
        kept = memory[node] / (1 + spread[up] * max(precision[up] - sent[node], 0.0))
        mean[node] = kept * (mean[up] + spread[up] * (shift[up] - sent_shift[node]))
        spread[node] = kept * memory[node] * spread[up] + variance[node]


def from_relatives(
    tree: Tree, memory: Array, variance: Array, values: Array
) -> tuple[Array, Array]:
    """The mean and variance of each tip given the rest, with branches as `whiten` takes them."""
    work = np.zeros((6, len(tree.parent)))
    exact = 1e30  # The precision of an observed tip.
    work[0, tree.tips], work[1, tree.tips] = exact, exact * values
    _pass_messages(tree.parent, memory, np.maximum(variance, 1e-10), work)
    return work[2, tree.tips], work[3, tree.tips]


class Pruned(Reduction):
    """Without group terms: one pass over the tree for each share, which is the only extra."""

    def __init__(
        self,
        tree: Tree,
        tip_of_row: Indices,
        branches: Callable[[float], tuple[Array, Array]],
        weights: Array,
        pattern: Pattern,
        products: Products,
        columns: Array,
    ) -> None:
        super().__init__(pattern, products)
        self.tree, self.branches, self.reads_extras = tree, branches, True
        self.of_weights = float(np.log(weights).sum() / 2)  # Which the problem counts too.
        self.columns = np.empty(columns.shape[::-1])
        self.columns[tip_of_row] = columns.T
        self._rooms: dict[int, tuple[Array, Array, Array]] = {}  # By thread.
        self.cost = 1.5e4 + len(tip_of_row) * (40.0 + 6 * len(columns))

    def _one(self, share: float) -> tuple[float, Array]:
        check_stop()
        tree, thread = self.tree, threading.get_ident()
        if thread not in self._rooms:
            self._rooms[thread] = make_room(tree, self.columns)
        half_log, white = whiten(tree, *self.branches(share), self.columns, self._rooms[thread])
        return half_log + self.of_weights, white.T @ white

    @cached_property
    def _brownian(self) -> tuple[float, Array]:
        return self._one(1.0)

    def __call__(self, factors: Array, extras: Array = NO_EXTRAS) -> tuple[Array, Array]:
        if not extras.size:
            return np.full(len(factors), self._brownian[0]), self._brownian[1][None]
        shares, which = np.unique(np.resize(extras, len(factors)), return_inverse=True)
        log_determinants, reduced = zip(*map(self._one, shares), strict=True)
        return np.array(log_determinants)[which], np.array(reduced)[which]


class Rescaled(Reduction):
    """With group terms: the tree is one more, and the residuals keep the rest of the variance.

    Where the share sets a pull, which the tree's own effects read, they keep none.
    """

    def __init__(self, pattern: Pattern, products: Products, columns: Array) -> None:
        super().__init__(pattern, products)
        self.rows, self._is_pulled, self.reads_extras = columns.shape[1], self.reads_extras, True

    def _inner(self, factors: Array, extras: Array) -> tuple[Array, Array]:
        """Λ over the residual SD, and that SD over sigma, which must stay above zero."""
        shares = np.resize(extras if extras.size and not self._is_pulled else 1.0, len(factors))
        inner = np.pad(factors, [(0, 0), (0, 1), (0, 1)])
        inner[:, -1, -1], noise = np.sqrt(shares), np.sqrt(1 - shares + 1e-7)
        return inner / noise[:, None, None], noise

    def __call__(self, factors: Array, extras: Array = NO_EXTRAS) -> tuple[Array, Array]:
        inner, noise = self._inner(factors, extras)
        log_determinants, reduced = super().__call__(inner, extras if extras.size else np.zeros(1))
        return log_determinants + self.rows * np.log(noise), reduced / noise[:, None, None] ** 2

    def effects(self, factor: Array, extra: Array, beta: Array, noise: Array | float) -> Array:
        [inner], [share] = self._inner(factor[None], extra)
        return effects_from(
            self.pattern,
            inner,
            self.at(inner, np.append(extra, 0)[:1]).spherical(beta, share * noise),
        )
