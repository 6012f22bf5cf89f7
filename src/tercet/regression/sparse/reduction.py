"""Gaussian (pseudo-)data, and what is left of them once the group effects are integrated out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.dense import dot, lapack_arguments
from tercet.numerics.threads import pieces, run_all
from tercet.regression.sparse import algebra
from tercet.regression.sparse.dependence import correlate, fill_table
from tercet.regression.sparse.pattern import Pattern, factorisation_cost

NO_EXTRAS = np.empty(0)


class Products(NamedTuple):
    """Weighted cross-products of Z and [X y]."""

    zz: Array  # Pairs of entries × cells.
    zx: Array  # Columns of [X y] × group effects.
    xx: Array


def weighted_gram(design: Array, weights: Array) -> Array:
    """X'WX, in blocks that stay in the cache."""
    gram = np.zeros((len(design), len(design)))
    for first in range(0, len(weights), 2048):
        block = design[:, first : first + 2048]
        gram += (block * weights[first : first + 2048]) @ block.T
    return gram


def cross_products(
    pattern: Pattern, design: Array, weights: Array, weighted_y: Array, y_squares: float = 0.0
) -> Products:
    """The response enters as Wy and y'Wy, so that a weight may be zero."""
    p = len(design)
    xx = np.zeros((p + 1, p + 1))
    xx[:p, :p] = weighted_gram(design, weights)
    xx[p, :p] = xx[:p, p] = design @ weighted_y
    xx[p, p] = y_squares
    zz, zx = np.empty(pattern.slot.shape), np.empty((p + 1, len(pattern.begin)))
    if zx.size:
        algebra.cell_products(pattern, weights, zz)
        for j in range(p + 1):
            algebra.sum_by_effect(pattern, design[j] * weights if j < p else weighted_y, zx[j])
    return Products(zz, zx, xx)


def products_of(pattern: Pattern, columns: Array, weights: Array) -> Products:
    """With the last column as the response."""
    weighted = weights * columns[-1]
    return cross_products(pattern, columns[:-1], weights, weighted, float(weighted @ columns[-1]))


@inner
def eliminate(
    pattern: Pattern,
    products: Products,
    factor: Array,
    transposed: Array,
    values: Array,
    solved: Array,
    reduced: Array,
    arguments: Indices,
) -> float:
    """Write L, solved = L⁻¹Λ'Z'W[X y] and reduced = [X y]'V⁻¹[X y], and return log|L|."""
    log_determinant = algebra.factorise_effects(pattern, products.zz, factor, values, arguments)
    for j in range(len(solved)):
        algebra.scale_effects(pattern, transposed, products.zx[j], solved[j])
        algebra.solve_lower(pattern, values, solved[j])
        for k in range(j + 1):
            reduced[j, k] = reduced[k, j] = products.xx[j, k] - dot(solved[j], solved[k])
    return log_determinant


@kernel
def _eliminate_each(
    pattern: Pattern,
    products: Products,
    factors: Array,
    transposed: Array,
    extras: Array,
    values: Array,
    solved: Array,
    reduced: Array,
    arguments: Indices,
    out: Array,
) -> None:
    for m in range(len(out)):
        fill_table(pattern.prior.dependence, extras[m])
        out[m] = eliminate(
            pattern, products, factors[m], transposed[m], values, solved, reduced[m], arguments
        )


@dataclass(frozen=True, slots=True)
class Elimination:
    """The factor at one Λ, from which the group effects follow."""

    pattern: Pattern
    values: Array
    solved: Array
    reduced: Array
    log_determinant: float = 0.0

    def spherical(self, beta: Array, noise: Array | float = 0.0) -> Array:
        """u given the coefficients: its mode, plus L⁻ᵀ noise."""
        u = self.solved[-1] - beta @ self.solved[:-1] + noise
        if u.size:
            algebra.solve_upper(self.pattern, self.values, u)
        return u


def effects_from(pattern: Pattern, factor: Array, u: Array) -> Array:
    """b = Λu"""
    b = np.empty_like(u)
    algebra.scale_effects(pattern, np.ascontiguousarray(factor), u, b)
    return b


def prior_root(pattern: Pattern) -> Callable[[Array], None]:
    """Turns independent standard normals into a draw of u, in place."""
    if not len(pattern.prior.known_slot):
        return partial(correlate, pattern.prior.dependence)
    none = np.zeros((len(pattern.block),) * 2)
    products = Products(np.zeros(pattern.slot.shape), np.zeros((1, len(pattern.begin))), np.eye(1))
    values = Reduction(pattern, products).at(none).values  # With no rows, LLᵀ is P.
    return partial(algebra.solve_upper, pattern, values)


class Reduced(NamedTuple):
    """For a stack of points, and the factor at the last of them."""

    log_determinants: Array
    reduced: Array
    values: Array
    solved: Array


class Reduction:
    """Λ ↦ (log|L|, [X y]'V⁻¹[X y]), where V = W⁻¹ + ZΛP⁻¹Λ'Z'."""

    def __init__(self, pattern: Pattern, products: Products) -> None:
        self.pattern, self.products = pattern, products
        self.reads_extras = len(pattern.prior.dependence.fills) > 0
        columns, effects = products.zx.shape
        self.cost = factorisation_cost(pattern) + columns * (
            len(pattern.row) / 2 + effects * (6 + columns / 8)
        )

    def room(self, count: int) -> Reduced:
        return Reduced(
            np.empty(count),
            np.empty((count, *self.products.xx.shape)),
            np.empty(len(self.pattern.row)),
            np.empty_like(self.products.zx),
        )

    def run(self, factors: Array, extras: Array) -> Reduced:
        pattern, out = self.pattern, self.room(len(factors))
        if self.reads_extras:
            own = pattern.prior.dependence.for_one_thread()
            pattern = pattern._replace(prior=pattern.prior._replace(dependence=own))
        points = np.ascontiguousarray(factors), np.ascontiguousarray(factors.mT), extras
        written = out.values, out.solved, out.reduced, lapack_arguments(), out.log_determinants
        _eliminate_each(pattern, self.products, *points, *written)
        return out

    def _for_each(self, extras: Array, count: int) -> Array:
        each = np.empty((count, extras.shape[-1] if self.reads_extras else 0))
        if self.reads_extras:
            each[:] = extras
        return each

    def __call__(self, factors: Array, extras: Array = NO_EXTRAS) -> tuple[Array, Array]:
        """For a stack of Λ, with extras for each or for all. A constant matrix is given once."""
        if not (factors.size or self.reads_extras):
            return np.zeros(len(factors)), self.products.xx[None]
        extras = self._for_each(extras, len(factors))
        if self.cost < 1e5:
            return self.run(factors, extras)[:2]
        points = np.hstack([factors.reshape(len(factors), -1), extras]).round(14)
        _, distinct, which = np.unique(points, axis=0, return_index=True, return_inverse=True)
        parts = run_all(
            lambda piece: self.run(factors[distinct[piece]], extras[distinct[piece]])[:2],
            pieces(len(distinct), self.cost),
            len(distinct) * self.cost,
        )
        log_determinants, reduced = (np.concatenate(part) for part in zip(*parts, strict=True))
        return log_determinants[which.ravel()], reduced[which.ravel()]

    def at(self, factor: Array, extra: Array = NO_EXTRAS) -> Elimination:
        if not factor.size:
            return Elimination(self.pattern, np.empty(0), *self.products[1:])
        found = self.run(factor[None], self._for_each(extra, 1))
        log_determinant, reduced = found.log_determinants[0], found.reduced[0]
        return Elimination(self.pattern, found.values, found.solved, reduced, log_determinant)

    def effects(self, factor: Array, extra: Array, beta: Array, noise: Array | float) -> Array:
        """The group effects' mean given the coefficients or, with normal `noise`, a draw."""
        return effects_from(self.pattern, factor, self.at(factor, extra).spherical(beta, noise))


@kernel
def _invert(
    pattern: Pattern, values: Array, solved: Array, work: Array, arguments: Indices
) -> None:
    """Multiply each row of `solved` by L⁻ᵀ, then replace L by S on its pattern."""
    for j in range(len(solved)):
        algebra.solve_upper(pattern, values, solved[j])
    algebra.invert_on_pattern(pattern, values, work, arguments)


class ReductionSlopes:
    """The exact gradient of a reduction in Λ, where there are too many entries to difference."""

    def __init__(self, reduction: Reduction) -> None:
        self.pattern = pattern = reduction.pattern
        self.zx, effects = reduction.products.zx, np.arange(len(pattern.block))
        high, low = np.maximum.outer(effects, effects), np.minimum.outer(effects, effects)
        pairs = high * (high + 1) // 2 + low
        # Effects × effects × cells, and effects × cells.
        self.zz, self.slots = reduction.products.zz[pairs], pattern.slot[pairs]
        self.places = pattern.place[:, np.unique(pattern.cell, return_index=True)[1]]

    def __call__(self, factor: Array, at: Elimination, share: float, weights: Array) -> Array:
        """Of share × log|L| + Σ weights × reduced, for symmetric weights.

        With A = Z'WZ, S = (LL')⁻¹ and U = SΛ'Z'W[X y], it is
        share × AΛS - 2 (Z'W[X y] - AΛU) weights U', summed over the levels.
        """
        pattern, inverse, modes = self.pattern, at.values.copy(), at.solved.copy()
        _invert(pattern, inverse, modes, np.empty(modes.shape[1]), lapack_arguments())
        weighted = weights @ modes
        outer = np.einsum("jac,jbc->abc", modes[:, self.places], weighted[:, self.places])
        moments = share * inverse[self.slots] + 2 * outer
        gradient = np.tensordot(self.zz, factor @ moments, ((1, 2), (1, 2)))
        for first, size, levels, start in pattern.block[np.unique(pattern.block[:, 0])]:
            own, entries = slice(first, first + size), slice(start, start + levels * size)
            left, right = (each[:, entries].reshape(-1, size) for each in (self.zx, weighted))
            gradient[own, own] -= 2 * left.T @ right
        return gradient


def group_leverage(at: Elimination, factor: Array, weights: Array) -> Array:
    """The diagonal of WZΛ(LL')⁻¹Λ'Z'. Effects that share a row always lie on the pattern of L."""
    pattern, inverse, variances = at.pattern, at.values.copy(), np.empty(len(weights))
    size, transposed = len(pattern.begin), np.ascontiguousarray(factor.T)
    _invert(pattern, inverse, np.empty((0, size)), np.empty(size), lapack_arguments())
    room = algebra.room_for_variances(pattern), variances, np.empty_like(transposed)
    algebra.predictor_variances(pattern, inverse, transposed, np.array(weights), *room)
    return weights * variances
