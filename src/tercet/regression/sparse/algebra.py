"""The sparse Cholesky factor L of Λ'Z'WZΛ + P, and products with Z and Λ."""

import math

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.dense import dot, lapack_factorise
from tercet.regression.sparse.dependence import filled_values, log_volume
from tercet.regression.sparse.pattern import Pattern

CHUNK = 128  # Rows at a time, so that all their entries stay in the cache.


@inner
def fill(x: Array, value: float) -> None:
    for i in range(len(x)):
        x[i] = value


@inner
def copy(source: Array, target: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def scale_effects(pattern: Pattern, factor: Array, x: Array, out: Array) -> None:
    """out ← Λx, level by level. Pass the transposed Λ for Λ'x."""
    fill(out, 0.0)
    for a in range(len(factor)):
        first, size, levels, start = pattern.block[a]
        target = out[start + a - first :]
        for b in range(size):
            entry, source = factor[a, first + b], x[start + b :]
            if entry != 0:
                for level in range(levels):
                    at = np.uint64(level * size)
                    target[at] += entry * source[at]


@kernel
def pull_to_prior(pattern: Pattern, u: Array, gradient: Array) -> float:
    """Return the log prior -u'Pu/2, and add its gradient."""
    prior, total = pattern.prior, 0.0
    for j in range(len(u)):
        gradient[j] -= prior.anchor[j] * u[j]
        total += prior.anchor[j] * u[j] * u[j]
    nodes, kind, table, _, _ = prior.dependence
    for node in range(len(kind)):
        members, coefficients, score = nodes[node], table[kind[node]], 0.0
        for k in range(len(members)):
            score += coefficients[k] * u[members[k]]
        for k in range(len(members)):
            gradient[members[k]] -= coefficients[k] * score
        total += score * score
    constant, filled = prior.known.values, filled_values(prior.known, prior.dependence)
    for entry in range(len(prior.known_slot)):
        i, j = prior.known.members[0, entry], prior.known.members[1, entry]
        value = constant[entry] if entry < len(constant) else filled[entry - len(constant)]
        value *= 0.5 if i == j else 1.0
        gradient[i] -= value * u[j]
        gradient[j] -= value * u[i]
        total += 2 * value * u[i] * u[j]
    return -total / 2


@kernel
def add_effects(pattern: Pattern, effects: Array, eta: Array) -> None:
    """eta += Zb"""
    for a in range(len(pattern.z)):
        z, place = pattern.z[a], pattern.place[a]
        if pattern.entry[a, 3] >= 0:
            effect = effects[pattern.entry[a, 3]]
            for i in range(len(eta)):
                eta[i] += z[i] * effect
        else:
            for i in range(len(eta)):
                eta[i] += z[i] * effects[place[i]]


@kernel
def sum_by_effect(pattern: Pattern, values: Array, out: Array) -> None:
    """out ← Z'values"""
    fill(out, 0.0)
    for a in range(len(pattern.z)):
        z, place = pattern.z[a], pattern.place[a]
        if pattern.entry[a, 3] >= 0:
            out[pattern.entry[a, 3]] += dot(values, z)
        else:
            for i in range(len(values)):
                out[place[i]] += z[i] * values[i]


@inner
def _are_shared(pattern: Pattern, a: int, b: int) -> bool:
    """By all rows, so that the pair has one slot and the first cell can stand for all."""
    entry = pattern.entry
    return min(entry[a, 3], entry[b, 3]) >= 0 and max(entry[a, 2], entry[b, 2]) == 1


@kernel
def cell_products(pattern: Pattern, weights: Array, out: Array) -> None:
    """Z'WZ within each cell: pairs of entries × cells."""
    for sums in out:
        fill(sums, 0.0)
    for first in range(0, len(weights), 8 * CHUNK):
        own, cell, pair = weights[first : first + 8 * CHUNK], pattern.cell[first:], 0
        for a in range(len(pattern.z)):
            for b in range(a + 1):
                sums, left, right = out[pair], pattern.z[a][first:], pattern.z[b][first:]
                if len(sums) == 1 or _are_shared(pattern, a, b):
                    total = 0.0
                    for i in range(len(own)):
                        total += own[i] * left[i] * right[i]
                    sums[0] += total
                else:
                    for i in range(len(own)):
                        sums[cell[i]] += own[i] * left[i] * right[i]
                pair += 1


@inner
def _assemble(pattern: Pattern, products: Array, factor: Array, values: Array) -> None:
    fill(values, 0.0)
    for j in range(len(pattern.begin)):
        values[pattern.begin[j]] = pattern.prior.anchor[j]
    _, kind, table, _, _ = pattern.prior.dependence
    for node in range(len(kind)):
        coefficients, slots = table[kind[node]], pattern.prior.slot[node]
        for a in range(len(coefficients)):
            for b in range(a + 1):
                values[slots[a * (a + 1) // 2 + b]] += coefficients[a] * coefficients[b]
    known, at = pattern.prior.known, pattern.prior.known_slot
    filled, count = filled_values(known, pattern.prior.dependence), len(known.values)
    for k in range(len(at)):
        values[at[k]] += known.values[k] if k < count else filled[k - count]
    entry = pattern.entry
    for a in range(len(entry)):
        for b in range(a + 1):
            slot = pattern.slot[a * (a + 1) // 2 + b]
            for c in range(entry[a, 1], entry[a, 1] + entry[a, 2]):
                for d in range(entry[b, 1], entry[b, 1] + entry[b, 2]):
                    scale = factor[entry[c, 0], entry[a, 0]] * factor[entry[d, 0], entry[b, 0]]
                    if scale != 0:
                        sums = products[max(c, d) * (max(c, d) + 1) // 2 + min(c, d)]
                        for cell in range(len(slot)):
                            values[slot[cell]] += scale * sums[cell]


@inner
def factorise_effects(
    pattern: Pattern, products: Array, factor: Array, values: Array, arguments: Indices
) -> float:
    """Write L into `values`, and return log|L| - log|P|/2."""
    _assemble(pattern, products, factor, values)
    begin, row, size = pattern.begin, pattern.row, len(pattern.begin)
    for j in range(pattern.dense_from):
        column, rows = values[begin[j] : pattern.end[j]], row[begin[j] : pattern.end[j]]
        pivot = math.sqrt(column[0])
        column[0] = pivot
        for a in range(1, len(column)):
            column[a] /= pivot
        for a in range(1, len(column)):
            entry, k = column[a], np.int64(rows[a])
            if k >= pattern.dense_from:
                target = values[begin[k] - k :]
                for b in range(a, len(column)):
                    target[rows[np.uint64(b)]] -= entry * column[np.uint64(b)]
            else:
                at = np.int64(begin[k])
                for b in range(a, len(column)):
                    while row[at] != rows[b]:
                        at += 1
                    values[at] -= entry * column[b]
    dense = size - pattern.dense_from
    if dense and not lapack_factorise(values[begin[pattern.dense_from] :], dense, arguments, False):
        return math.nan
    log_determinant = log_volume(pattern.prior.dependence) + pattern.prior.known.log_volume
    filled, product = filled_values(pattern.prior.known, pattern.prior.dependence), 1.0
    log_determinant += filled[-1] if len(filled) else 0.0
    for j in range(size):  # A log for each pivot would be the main cost.
        product *= values[begin[j]]
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + math.log(product), 1.0
    return log_determinant + math.log(product)


@inner
def solve_lower(pattern: Pattern, values: Array, x: Array) -> None:
    """x ← L⁻¹x"""
    begin, end, row = pattern.begin, pattern.end, pattern.row
    for j in range(len(begin)):
        value = x[j] / values[begin[j]]
        x[j] = value
        if j < pattern.dense_from:
            for at in range(begin[j] + 1, np.int64(end[j])):
                x[row[np.uint64(at)]] -= value * values[np.uint64(at)]
        else:
            column, rest = values[begin[j] + 1 : end[j]], x[j + 1 :]
            for i in range(len(column)):
                rest[i] -= value * column[i]


@kernel
def solve_upper(pattern: Pattern, values: Array, x: Array) -> None:
    """x ← L⁻ᵀx"""
    begin, end, row = pattern.begin, pattern.end, pattern.row
    for j in range(len(begin) - 1, -1, -1):
        total = 0.0
        if j < pattern.dense_from:
            at = np.uint64(begin[j] + 1)
            while at < end[j]:
                total += values[at] * x[row[at]]
                at += np.uint64(1)
        else:
            column, rest = values[begin[j] + 1 : end[j]], x[j + 1 :]
            for i in range(len(column)):
                total += column[i] * rest[i]
        x[j] = (x[j] - total) / values[begin[j]]


@inner
def multiply_upper(pattern: Pattern, values: Array, x: Array, out: Array) -> None:
    """out ← Lᵀx"""
    for j in range(len(x)):
        first, out[j] = np.int64(pattern.begin[j]), 0.0
        for at in range(first, np.int64(pattern.end[j])):
            out[j] += values[at] * x[np.int64(pattern.row[at])]


@inner
def invert_on_pattern(pattern: Pattern, values: Array, work: Array, arguments: Indices) -> None:
    """Replace L by the entries of (LL')⁻¹ that lie on its pattern (Takahashi's recurrence)."""
    begin, row = pattern.begin, pattern.row
    dense = len(begin) - pattern.dense_from
    if dense:
        lapack_factorise(values[begin[pattern.dense_from] :], dense, arguments, True)
    for j in range(pattern.dense_from - 1, -1, -1):
        column, rows = values[begin[j] : pattern.end[j]], row[begin[j] : pattern.end[j]]
        fill(work[: len(column)], 0.0)
        for a in range(1, len(column)):  # work ← (inverse among these rows) × column
            k = np.int64(rows[a])
            at = np.int64(begin[k])
            work[a] += values[at] * column[a]
            for b in range(a + 1, len(column)):
                if k >= pattern.dense_from:
                    at = begin[k] - k + rows[b]
                while row[at] != rows[b]:
                    at += 1
                work[a] += values[at] * column[b]
                work[b] += values[at] * column[a]
        pivot, total = column[0], 1.0
        for a in range(1, len(column)):
            total += column[a] * work[a]
            column[a] = -work[a] / pivot
        column[0] = total / pivot**2


def room_for_variances(pattern: Pattern) -> Array:
    return np.empty((2, len(pattern.z), CHUNK))


@inner
def _pull(pattern: Pattern, inverse: Array, first: int, size: int, small: Array) -> None:
    """From z̃ in the first half of `small`, write (LL')⁻¹z̃ in the second."""
    cell, pair = pattern.cell[first:], 0
    for a in range(len(pattern.z)):
        fill(small[1, a], 0.0)
        for b in range(a + 1):
            slot = pattern.slot[pair]
            for side in range(2 if b < a else 1):
                source, target = small[0, a if side else b], small[1, b if side else a]
                if len(slot) == 1 or _are_shared(pattern, a, b):
                    entry = inverse[slot[0]]
                    for i in range(size):
                        target[i] += entry * source[i]
                else:
                    for i in range(size):
                        target[i] += inverse[slot[cell[i]]] * source[i]
            pair += 1


@kernel
def predictor_variances(
    pattern: Pattern,
    inverse: Array,
    transposed: Array,
    weights: Array,
    small: Array,
    variances: Array,
    in_factor: Array,
) -> None:
    """With z̃ = Λ'z, write each row's z̃'(LL')⁻¹z̃, and the derivative of -log|L| in Λ."""
    entry = pattern.entry
    for row in in_factor:
        fill(row, 0.0)
    for first in range(0, len(variances), CHUNK):
        found, own = variances[first : first + CHUNK], weights[first:]
        for a in range(len(entry)):
            fill(small[0, a], 0.0)
            for c in range(entry[a, 1], entry[a, 1] + entry[a, 2]):
                scale, z = transposed[entry[a, 0], entry[c, 0]], pattern.z[c][first:]
                for i in range(len(found)):
                    small[0, a, i] += scale * z[i]
        _pull(pattern, inverse, first, len(found), small)
        fill(found, 0.0)
        for a in range(len(entry)):
            scaled, pulled = small[0, a], small[1, a]
            for i in range(len(found)):
                found[i] += scaled[i] * pulled[i]
            for c in range(entry[a, 1], entry[a, 1] + entry[a, 2]):
                total, z = 0.0, pattern.z[c][first:]
                for i in range(len(found)):
                    total += own[i] * z[i] * pulled[i]
                in_factor[entry[c, 0], entry[a, 0]] -= total


@kernel
def add_factor_slopes(pattern: Pattern, scores: Array, u: Array, in_factor: Array) -> None:
    """Add the derivative of scores'ZΛu in Λ."""
    entry = pattern.entry
    for a in range(len(entry)):
        for c in range(entry[a, 1], entry[a, 1] + entry[a, 2]):
            total, z, place = 0.0, pattern.z[c], pattern.place[a]
            if entry[a, 3] >= 0:
                total = dot(scores, z) * u[entry[a, 3]]
            else:
                for i in range(len(scores)):
                    total += z[i] * scores[i] * u[place[i]]
            in_factor[entry[c, 0], entry[a, 0]] += total
