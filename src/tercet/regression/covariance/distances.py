"""The correlation (1 - nugget) exp(-distance/range), whole or by Vecchia's (1988) approximation.

Coordinates are 3 × sites, in multiples of a typical distance. The values of the parameters are any
nugget, and then the share range/(1 + range).
"""

import math

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.arithmetic import exp
from tercet.numerics.compiled import as_matrix, formula, inner, kernel, moved, routine, scratch
from tercet.numerics.dense import factorise, lapack_factorise
from tercet.numerics.streams import stream
from tercet.regression.sparse.dependence import (
    Dependence,
    Filling,
    Known,
    filled_by,
    filled_densely,
)

LEAST_NUGGET = 1e-7  # Keeps two rows at one site apart.
MOST_NEIGHBOURS = 30
LANES = 16  # Sites at a time, for SIMD.
_ROOM = LANES * (MOST_NEIGHBOURS + 1) * (MOST_NEIGHBOURS + 6)
HAS_NUGGET, SLOWEST, WIDTH, COORDINATES = range(4)  # Among a routine's constants.


@formula
def decay_rate(share: float, slowest: float) -> float:
    """One over the range."""
    return (1 - share) / (share + 1e-12) + slowest


@kernel
def correlations(coordinates: Array, nugget: float, rate: float, out: Array) -> None:
    """Write the upper triangle."""
    sill = (1 - nugget) * (1 - LEAST_NUGGET)
    for j in range(len(out)):
        x, y, z, row = coordinates[0][j:], coordinates[1][j:], coordinates[2][j:], out[j][j:]
        here = x[0], y[0], z[0]
        for i in range(len(row)):
            squared = (x[i] - here[0]) ** 2 + (y[i] - here[1]) ** 2 + (z[i] - here[2]) ** 2
            row[i] = sill * exp(-min(rate * math.sqrt(squared), 50.0))
        row[0] = 1.0


@inner
def _settings(given: Filling) -> tuple[float, float]:
    has_nugget = int(given.constants[HAS_NUGGET])
    rate = decay_rate(given.values[has_nugget], given.constants[SLOWEST])
    return given.values[0] if has_nugget else 0.0, rate


@routine
def _fill_precision(given: Filling) -> float:
    size, (nugget, rate) = int(given.constants[WIDTH]), _settings(given)
    matrix, arguments = (
        as_matrix(given.table, size, size, 0.0),
        as_matrix(scratch(2), 1, 3, np.int32(0))[0],
    )
    correlations(as_matrix(moved(given.constants, COORDINATES), 3, size, 0.0), nugget, rate, matrix)
    arguments[0] = ord("L")
    lapack_factorise(matrix[0], size, arguments, False)
    log_volume, at = 0.0, 0
    for j in range(size):
        log_volume += math.log(matrix[j, j])
    lapack_factorise(matrix[0], size, arguments, True)
    for j in range(size):
        for i in range(j, size):
            given.table[at], at = matrix[j, i], at + 1
    given.table[at] = log_volume
    return 0.0


@inner
def _gather(given: Filling, first: int, width: int, places: Array) -> None:
    """Rows 4a to 4a + 3: member a's coordinates, and whether it is there. The site is last."""
    coordinates = as_matrix(moved(given.constants, COORDINATES), 4, given.kinds + 1, 0.0)
    members = moved(given.constants, COORDINATES + coordinates.size)
    for lane in range(LANES):
        site = min(first + lane, given.kinds - 1)
        for a in range(width):
            member = int(members[site * width + width - 1 - a])
            for axis in range(4):
                places[4 * a + axis, lane] = coordinates[axis, member]


@routine
def _fill_conditionals(given: Filling) -> float:
    """Each site's coefficients are the last row of the inverse factor of its neighbourhood."""
    width, (nugget, rate), room = int(given.constants[WIDTH]), _settings(given), scratch(_ROOM)
    sill, last = (1 - nugget) * (1 - LEAST_NUGGET), width - 1
    places = as_matrix(room, 4 * width, LANES, 0.0)
    solved = as_matrix(moved(room, places.size), width, LANES, 0.0)
    factor = as_matrix(moved(room, places.size + solved.size), width * width, LANES, 0.0)
    for first in range(0, given.kinds, LANES):
        _gather(given, first, width, places)
        for a in range(width):
            for b in range(a + 1):
                entry, own, other = factor[a * width + b], places[4 * a :], places[4 * b :]
                for m in range(LANES):
                    squared = (own[0, m] - other[0, m]) ** 2 + (own[1, m] - other[1, m]) ** 2
                    distance = math.sqrt(squared + (own[2, m] - other[2, m]) ** 2)
                    shared = sill * own[3, m] * other[3, m] * exp(-min(rate * distance, 50.0))
                    entry[m] = shared if b < a else 1.0
                for k in range(b):
                    left, right = factor[a * width + k], factor[b * width + k]
                    for m in range(LANES):
                        entry[m] -= left[m] * right[m]
                pivot = factor[b * width + b]  # It holds one over itself.
                for m in range(LANES):
                    entry[m] = entry[m] * pivot[m] if b < a else 1 / math.sqrt(entry[m])
        for a in range(last, -1, -1):
            for m in range(LANES):
                solved[a, m] = 1.0 if a == last else 0.0
            for b in range(a + 1, width):
                for m in range(LANES):
                    solved[a, m] -= factor[b * width + a, m] * solved[b, m]
            for m in range(min(LANES, given.kinds - first)):
                solved[a, m] *= factor[a * width + a, m]
                given.table[(first + m) * given.width + last - a] = solved[a, m]
    return 0.0


def _earlier_neighbours(points: Array, count: int) -> Indices:
    """For each point, the nearest of those before it, or -1 where there are too few."""
    from scipy.spatial import KDTree

    found, stop = np.full((len(points), count), -1), len(points)
    while stop > 1:
        tree, waiting, wanted = KDTree(points[:stop]), np.arange(stop * 2 // 3, stop), 2 * count
        while len(waiting):
            near = tree.query(points[waiting], range(1, min(wanted, stop) + 1))[1]
            is_later = near >= waiting[:, None]
            order = np.argsort(is_later, axis=1, kind="stable")[:, :count]
            chosen = np.take_along_axis(np.where(is_later, -1, near), order, axis=1)
            found[waiting, : chosen.shape[1]] = chosen
            waiting = waiting[(chosen >= 0).sum(axis=1) < np.minimum(waiting, count)]
            wanted *= 2
        stop = stop * 2 // 3
    return found


def by_neighbours(coordinates: Array, has_nugget: bool, slowest: float, count: int) -> Dependence:
    """In a shuffled order (Guinness 2018), which the order of the sites does not change."""
    size = coordinates.shape[1]
    order = np.lexsort(coordinates)[stream(0, "sites").permutation(size)]
    parents = _earlier_neighbours(coordinates.T[order], count)
    members = np.column_stack([order, np.append(order, size)[parents]])[::-1]
    present = np.pad(np.vstack([coordinates, np.ones(size)]), [(0, 0), (0, 1)])
    constants = np.concatenate([[has_nugget, slowest, count + 1], present, members], axis=None)
    members = np.where(members < size, members, members[:, :1])
    return filled_by(_fill_conditionals, members, np.arange(size), constants)


def whole(coordinates: Array, has_nugget: bool, slowest: float) -> tuple[Dependence, Known]:
    size = coordinates.shape[1]
    constants = np.append([has_nugget, slowest, size], coordinates)
    return filled_densely(_fill_precision, size, constants)


@kernel
def factor_of(
    coordinates: Array, nugget: float, rate: float, out: Array, arguments: Indices
) -> float:
    """Write Lᵀ in the upper triangle, and return log|L|."""
    correlations(coordinates, nugget, rate, out)
    return factorise(out, arguments)
