"""Gaussian rows that are made independent and alike, and then reduced as any others are.

Each row is divided by its SD, and then combined with the earlier rows that it depends on. So are
the columns of the group effects. Where a grouping changes within a series, a row then touches the
effects of several levels, and the pattern gets further entries for each of the row's parents.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.arithmetic import exp
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.dense import dot, lapack_arguments
from tercet.regression.covariance.covariance import Residual, Route
from tercet.regression.sparse.algebra import cell_products, fill, sum_by_effect
from tercet.regression.sparse.dependence import Dependence, correlate, fill_table, log_volume
from tercet.regression.sparse.pattern import Effects, Pattern, make_pattern, ways_in_order
from tercet.regression.sparse.reduction import Products, Reduced, Reduction, eliminate

# Of the log ratio of two rows' SDs. Beside group effects, a wider one would leave no digits.
WIDEST = 10.0


class Plan(NamedTuple):
    dependence: Dependence
    members: Indices  # Members × rows: each row, then its parents.
    kind: Indices  # Of each row.
    roots: Array  # Of the rows' weights.
    spreads: Array  # Columns for their log SDs, whose coefficients are the first extras.
    z: Array  # Entries × rows
    target: Indices  # Members × entries × rows: the entry of the whitened rows that each adds to.


@inner
def _combine(plan: Plan, extra: Array, scales: Array, mixing: Array) -> float:
    """Write what each member is multiplied by, and return half the log determinant."""
    fill_table(plan.dependence, extra)
    fill(scales, 0.0)
    for j in range(len(plan.spreads)):
        for i in range(len(scales)):
            scales[i] -= extra[j] * plan.spreads[j, i]
    lowest, total = 0.0, 0.0
    for i in range(len(scales)):
        lowest = min(lowest, scales[i])
    highest = lowest + WIDEST if len(plan.z) else math.inf
    for i in range(len(scales)):
        total += min(scales[i], highest)
        scales[i] = plan.roots[i] * exp(min(scales[i], highest))
    for k in range(len(mixing)):
        for i in range(len(scales)):
            mixing[k, i] = plan.dependence.table[plan.kind[i], k] * scales[plan.members[k, i]]
    return log_volume(plan.dependence) - total


@inner
def _whiten(plan: Plan, mixing: Array, columns: Array, white: Array, z: Array) -> None:
    for j in range(len(columns)):
        column, out = columns[j], white[j]
        for i in range(len(out)):
            out[i] = mixing[0, i] * column[i]
        for k in range(1, len(mixing)):
            for i in range(len(out)):
                out[i] += mixing[k, i] * column[plan.members[k, i]]
    for a in range(len(z)):
        fill(z[a], 0.0)
    for k in range(len(mixing)):
        for a in range(len(plan.z)):
            for i in range(mixing.shape[1]):
                z[plan.target[k, a, i], i] += mixing[k, i] * plan.z[a, plan.members[k, i]]


@kernel
def _reduce_each(
    plan: Plan,
    pattern: Pattern,
    columns: Array,
    factors: Array,
    transposed: Array,
    extras: Array,
    work: Array,
    products: Products,
    arguments: Indices,
    out: Reduced,
) -> None:
    """`pattern.z` and `products` are written too."""
    scales, white, mixing = work[0], work[1 : 1 + len(columns)], work[1 + len(columns) :]
    for m in range(len(extras)):
        log_determinant = _combine(plan, extras[m], scales, mixing)
        _whiten(plan, mixing, columns, white, pattern.z)
        fill(scales, 1.0)
        cell_products(pattern, scales, products.zz)
        for j in range(len(white)):
            sum_by_effect(pattern, white[j], products.zx[j])
            for k in range(j + 1):
                products.xx[j, k] = dot(white[j], white[k])
        found = out.values, out.solved, out.reduced[m], arguments
        log_determinant += eliminate(pattern, products, factors[m], transposed[m], *found)
        out.log_determinants[m] = log_determinant


def _with_copies(groups: Sequence[Effects], members: Indices) -> tuple[list[Effects], Indices]:
    """The terms with a further way for each parent where they need one, and a plan's `target`."""
    terms, taken = list(groups), []
    for number, way in ways_in_order(groups):
        term = terms[number]
        codes, columns = term.ways[way]
        levels = (codes if term.nodes is None else term.nodes[codes])[members]
        ways = np.full(members.shape, way)
        if (levels != levels[0]).any():
            more = tuple((codes[parents], columns) for parents in members[1:])
            terms[number] = term._replace(more=term.more + more)
            for k in range(1, len(members)):
                # Members of one level share a way, since the pattern counts each pair only once.
                earliest = np.argmax(levels[: k + 1] == levels[k], axis=0)
                ways[k] = np.where(earliest, len(term.more) + earliest, way)
        taken.append((number, ways))
    firsts, count = [list[int]() for _ in terms], 0
    for number, _ in ways_in_order(terms):
        firsts[number].append(count)
        count += len(terms[number].columns)
    target = [
        np.array(firsts[number], np.uint32)[ways] + np.uint32(k)
        for number, ways in taken
        for k in range(len(terms[number].columns))
    ]
    empty = np.empty((len(members), 0, members.shape[1]), np.uint32)
    return terms, np.stack(target, axis=1) if target else empty


class Whitening:
    """A route, for rows that depend on each other in this way, or not at all."""

    def __init__(
        self, groups: Sequence[Effects], weights: Array, spreads: Array, within: Dependence | None
    ) -> None:
        rows = np.arange(len(weights))
        within = within or Dependence(rows[:, None], np.zeros_like(rows), np.ones((1, 1)))
        by_row = np.argsort(within.members[:, 0])
        members = np.ascontiguousarray(within.members[by_row].T, np.uint32)
        self.terms, target = _with_copies(groups, members)
        self.has_copies = len(ways_in_order(self.terms)) > len(ways_in_order(groups))
        kind, z = within.kind[by_row].astype(np.uint32), np.empty((0, len(rows)))
        self.plan = Plan(within, members, kind, np.sqrt(weights), spreads.copy(), z, target)

    @cached_property
    def _copied(self) -> Pattern:
        return make_pattern(self.terms, len(self.plan.kind))

    def __call__(self, pattern: Pattern, products: Products, columns: Array) -> Reduction:
        own = self._copied if self.has_copies else pattern
        return _Whitened(own, products, self, columns, pattern.z)


class _Whitened(Reduction):
    def __init__(
        self, pattern: Pattern, products: Products, route: Whitening, columns: Array, z: Array
    ) -> None:
        super().__init__(pattern, products)
        self.columns, self.reads_extras = np.ascontiguousarray(columns), True
        self.plan = route.plan._replace(z=z)  # Which is zero at a tree's root.
        (width, rows), count, effects = self.plan.members.shape, len(columns), len(pattern.z)
        mixing = 2 + width * (1 + count / 2 + len(z)) + count**2 / 12
        self.cost += rows * (mixing + effects * (count + effects / 2))

    def run(self, factors: Array, extras: Array) -> Reduced:
        plan, out = self.plan, self.room(len(factors))
        plan = plan._replace(dependence=plan.dependence.for_one_thread())
        pattern = self.pattern._replace(z=np.empty_like(self.pattern.z))
        work = np.empty((1 + len(self.columns) + len(plan.members), len(plan.kind)))
        _, zx, xx = self.products
        products = Products(np.empty(pattern.slot.shape), np.empty_like(zx), np.empty_like(xx))
        points = np.ascontiguousarray(factors), np.ascontiguousarray(factors.mT), extras
        _reduce_each(plan, pattern, self.columns, *points, work, products, lapack_arguments(), out)
        return out


class Sequential(Residual):
    """Each row follows from a few earlier ones."""

    def among_rows(self) -> Dependence:
        raise NotImplementedError

    def route(self, groups: Sequence[Effects], weights: Array, spreads: Array) -> Route:
        return Whitening(groups, weights, spreads, self.among_rows().reading(len(spreads)))

    def draw(self, values: Array, rng: np.random.Generator) -> Array:
        dependence = self.among_rows().at(values)
        correlate(dependence, residuals := rng.standard_normal(len(dependence.kind)))
        return residuals

    def innovations(self, values: Array, columns: Array) -> Array:
        """Columns × rows, changed so that such residuals would be independent."""
        members, kind, table, _, _ = self.among_rows().at(values)
        whitened = np.empty_like(columns)
        for own, column in zip(whitened, columns, strict=True):
            own[members[:, 0]] = np.einsum("ij,ij->i", table[kind], column[members])
        return whitened

    def given_others(self, values: Array, residuals: Array) -> tuple[Array, Array]:
        """With precision matrix Q, they are e - Qe/diag(Q) and diag(Q)."""
        members, kind, table, _, _ = self.among_rows().at(values)
        coefficients = table[kind]
        scores = (coefficients * residuals[members]).sum(axis=1, keepdims=True)
        pulls = np.bincount(members.ravel(), (coefficients * scores).ravel())
        precisions = np.bincount(members.ravel(), (coefficients**2).ravel())
        return residuals - pulls / precisions, precisions
