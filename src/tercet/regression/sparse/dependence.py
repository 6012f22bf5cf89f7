"""Correlated values, as nodes that each depend on a few parents.

A node's coefficients, times itself and its parents, sum to an independent standard normal. With
weights w and noise of SD s, they are 1/s for the node and -w/s for its parents. Together they form
a sparse root T of the precision matrix T'T.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.compiled import (
    Kernel,
    address_of,
    as_matrix,
    call,
    inner,
    kernel,
    moved,
    pointer,
    spliced,
)

_NO_FILLS = np.empty((0, 5), np.int64)


class Filling(NamedTuple):
    """What a routine that writes the coefficients is given. The arrays are bare pointers."""

    kinds: int
    width: int
    values: Array  # Of its parameters.
    constants: Array
    table: Array


class Dependence(NamedTuple):
    # A row per node, children before parents: its position, then its parents'. Where it has fewer
    # than the others, its own position stands in, with a coefficient of zero.
    members: Indices
    kind: Indices  # Each node's row of the table.
    table: Array  # Coefficients, as kinds × members.
    # A row per routine that fills part of the table: its address, where its values begin among
    # the extras, where its constants begin, its first kind and how many it has.
    fills: Indices = _NO_FILLS
    constants: Array = np.empty(0)

    def for_one_thread(self) -> "Dependence":
        """With a table of its own to fill."""
        return self._replace(table=self.table.copy()) if len(self.fills) else self

    def at(self, extra: Array) -> "Dependence":
        """With constant coefficients, which are those at these values."""
        if not len(self.fills):
            return self
        own = self.for_one_thread()
        fill_table(own, np.ascontiguousarray(extra))
        return own._replace(fills=_NO_FILLS)

    def reading(self, first: int) -> "Dependence":
        """With its parameters' values beginning here among the extras."""
        return self._replace(fills=self.fills + np.array([0, first, 0, 0, 0]))

    def __reduce__(self) -> NoReturn:
        raise TypeError("Another process has other addresses, and must make its own Dependence.")


class Known(NamedTuple):
    """Values with a dense precision matrix. Several are joined entry by entry.

    One may depend on parameters. A `Dependence` without nodes then has a routine write its entries
    and their log volume, one after another, into the table.
    """

    members: Indices  # 2 × the entries of its lower triangle: their rows, and their columns.
    values: Array  # Of the first entries, which are constant.
    log_volume: float  # Minus half the log of their determinant.
    first_kind: int = -1  # The row of the table at which any others begin.

    @classmethod
    def of(cls, axes: Array, variances: Array) -> "Known":
        """From the eigenvectors and eigenvalues of the covariance."""
        members = np.array(np.tril_indices(len(axes)), np.int32)
        values = (axes / variances @ axes.T)[members[0], members[1]]
        return cls(members, values, float(np.log(variances).sum() / 2))

    @classmethod
    def joined(cls, parts: Sequence["Known"], dependence: Dependence) -> "Known":
        parts = sorted(parts, key=lambda part: not len(part.values))
        members = np.hstack([np.empty((2, 0), np.int32), *(each.members for each in parts)])
        values = np.concatenate([np.empty(0), *(each.values for each in parts)])
        unread = np.setdiff1d(dependence.fills[:, 3], dependence.kind)
        first_kind = int(unread[0]) if len(values) < members.shape[1] else -1
        return cls(members, values, float(sum(each.log_volume for each in parts)), first_kind)


def filled_densely(routine: Kernel, size: int, constants: Array) -> tuple[Dependence, Known]:
    """The routine has room for a whole matrix of this size."""
    fills, none = np.array([[address_of(routine), 0, 0, 0, size**2]]), np.empty((0, 1), np.int64)
    dependence = Dependence(none, none[:, 0], np.zeros((size**2, 1)), fills, constants.ravel())
    columns, rows = np.triu_indices(size)
    return dependence, Known(np.array([rows, columns], np.int32), np.empty(0), 0.0)


@spliced
def filled_values(known: Known, dependence: Dependence) -> Array:
    """Those after the constant ones, and then their log volume."""
    count = known.members.shape[1] - len(known.values)
    start = moved(pointer(dependence.table), known.first_kind * dependence.table.shape[1])
    return as_matrix(start, 1, count + 1 if count else 0, 0.0)[0]


def sparsest_order(dependence: Dependence) -> Indices:
    """A position for each node that keeps the factor sparse, by minimum degree (Liu 1985)."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    count, width = dependence.members.shape
    entries = np.arange(count).repeat(width), dependence.members.ravel()
    links = sparse.csc_array((np.ones(count * width), entries), (count, count))
    # SciPy offers its ordering only with a factorisation, so that is made as slight as can be.
    heavy = sparse.csc_array(links.T @ links + 1e9 * sparse.eye_array(count))
    options = {"SymmetricMode": True, "DiagPivotThresh": 0.0}
    found = spilu(heavy, drop_tol=0.5, fill_factor=1, permc_spec="MMD_AT_PLUS_A", options=options)
    return found.perm_c.astype(np.int64)


def filled_by(routine: Kernel, members: Indices, kind: Indices, constants: Array) -> Dependence:
    kinds = int(kind.max()) + 1
    fills = np.array([[address_of(routine), 0, 0, 0, kinds]])
    table = np.zeros((kinds, members.shape[1]))
    return Dependence(np.ascontiguousarray(members), kind, table, fills, constants.ravel())


def on_parents(parent: Indices, memory: Array, variance: Array) -> Dependence:
    """Each node is `memory` × its one parent, or none at -1, plus noise of this variance."""
    own, sds = np.arange(len(parent)), np.sqrt(variance)
    members = np.column_stack([own, np.where(parent < 0, own, parent)])
    table = np.column_stack([1 / sds, np.where(parent < 0, 0.0, -memory / sds)])
    return Dependence(members, own, table)


def joined(parts: Sequence[Dependence]) -> Dependence:
    width = max((part.members.shape[1] for part in parts), default=1)
    whole = Dependence(np.empty((0, width), np.int64), np.empty(0, np.int64), np.empty((0, width)))
    for part in parts:
        spare, kinds = width - part.members.shape[1], len(whole.table)
        members = np.hstack([part.members, np.repeat(part.members[:, :1], spare, axis=1)])
        whole = Dependence(
            np.vstack([whole.members, members]),
            np.append(whole.kind, kinds + part.kind),
            np.vstack([whole.table, np.pad(part.table, [(0, 0), (0, spare)])]),
            np.vstack([whole.fills, part.fills + np.array([0, 0, len(whole.constants), kinds, 0])]),
            np.append(whole.constants, part.constants),
        )
    return whole


@kernel
def fill_table(dependence: Dependence, extra: Array) -> None:
    table = dependence.table
    for address, first_value, first_constant, first_kind, kinds in dependence.fills:
        values, constants = extra[first_value:], dependence.constants[first_constant:]
        given = pointer(values), pointer(constants), pointer(table[first_kind])
        call(address, Filling(kinds, table.shape[1], *given))


@inner
def log_volume(dependence: Dependence) -> float:
    """-log|T|"""
    total, product = 0.0, 1.0
    for kind in dependence.kind:  # A log for each node would be the main cost.
        product *= dependence.table[kind, 0]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return -total - math.log(product)


@kernel
def correlate(dependence: Dependence, x: Array) -> None:
    """x ← T⁻¹x, which turns independent standard normals into a draw."""
    for node in range(len(dependence.kind) - 1, -1, -1):
        members, coefficients = dependence.members[node], dependence.table[dependence.kind[node]]
        total = x[members[0]]
        for k in range(1, len(members)):
            total -= coefficients[k] * x[members[k]]
        x[members[0]] = total / coefficients[0]
