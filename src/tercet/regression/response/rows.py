"""The log-likelihood of many rows, and its derivatives in the linear predictor."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tercet.arrays import Array, Indices
from tercet.numerics.compiled import Kernel, address_of, call, inner, kernel, pointer
from tercet.regression.response.loops import (
    BLOCK,
    Batch,
    Predicted,
    Tally,
    predicted_rows,
    two_part_rows,
)


class Compiled(NamedTuple):
    """A response as its family's compiled code takes it."""

    y: Array
    other: Array  # Whatever else the formula needs of each row, or a partial likelihood's table.
    loop: Kernel
    cost: float  # Rough nanoseconds for each row.
    constant: float = 0.0  # The part of the log-likelihood that holds no parameter.
    normaliser: Kernel | None = None  # The part that holds parameters, but not eta.
    keys: Array | None = None  # All that the normaliser needs of each row.
    repeats: Array | None = None  # How many times each row counts, if not once.
    predictors: int = 1  # As in `Rows`.


class Tallies(NamedTuple):
    normaliser: int
    first: Indices  # Of each set of rows that share a dispersion, then the end.
    columns: Array  # Sets × the dispersion's columns.
    keys: Array
    repeats: Array


class Rows(NamedTuple):
    """A response that is not Gaussian. Code is called by address, and compiled only if in use.

    Where an observation has m `predictors`, the engines see m(m + 1)/2 layers of rows: first the
    predictors, which alone are read and have scores, and then a sum or difference of each pair.
    Their weights are then enough to give the whole m × m information.
    """

    y: Array
    other: Array
    columns: Array  # Those of the dispersion, then those of extra zeros, × rows.
    of_dispersion: int
    parameters: int  # The entries of `nuisance` before the columns' coefficients.
    constant: float
    tallies: Tallies
    loop: int
    wrapper: int
    cost: float
    log_concave: bool
    heavy_tailed: bool
    predictors: int

    @property
    def inflation(self) -> Array:
        return self.columns[self.of_dispersion :]

    @property
    def zeros_place(self) -> slice:
        """Of the extra zeros' coefficients, among the extras."""
        first = self.parameters - 1
        return slice(first + self.of_dispersion, first + len(self.columns))

    def dispersions(self, nuisance: Array) -> Array:
        """Of each row, or of all alike, at one point or at each of a stack."""
        if not self.of_dispersion:
            return nuisance[..., :1]
        coefficients = nuisance[..., self.parameters :][..., : self.of_dispersion]
        return nuisance[..., :1] * np.exp(coefficients @ self.columns[: self.of_dispersion])

    def positive(self, weights: Array) -> Array:
        """Observed information, made fit to be the weights of a Gaussian stand-in."""
        if self.log_concave:
            return weights
        return np.maximum(weights, 0.01 * np.median(np.abs(weights)))

    def bend(self, nuisance: Array) -> float:
        """A change in the linear predictor over which a row's log-likelihood is near a parabola."""
        if not self.heavy_tailed:
            return 1.0
        sigma = self.dispersions(nuisance).min()
        return float(sigma * min(0.5 / math.sqrt(nuisance[1] + 1e-12), 3.0))

    def __reduce__(self) -> NoReturn:
        raise TypeError("Another process has other addresses, and must make its own Rows.")


def _tallies(compiled: Compiled, columns: Array) -> Tallies:
    if compiled.normaliser is None:
        return no_rows().tallies
    keys = np.zeros(len(compiled.y)) if compiled.keys is None else compiled.keys
    values = np.vstack([keys, columns])
    order = np.lexsort(values)
    changes = np.diff(values[:, order], prepend=np.nan) != 0
    firsts = np.flatnonzero(changes.any(axis=0))
    repeats = np.ones(len(keys)) if compiled.repeats is None else compiled.repeats
    new_set = changes[1:, firsts].any(axis=0) | (firsts == 0)
    return Tallies(
        normaliser=address_of(compiled.normaliser),
        first=np.append(np.flatnonzero(new_set), len(firsts)),
        columns=columns.T[order[firsts[new_set]]].copy(),
        keys=keys[order[firsts]],
        repeats=np.add.reduceat(repeats[order], firsts),
    )


def make_rows(compiled: Compiled, dispersion: Array, zeros: Array, own: int, **traits: Any) -> Rows:
    """With these columns for the dispersion and for extra zeros, and `own` family parameters."""
    columns = np.ascontiguousarray(np.vstack([dispersion, zeros]))
    return Rows(
        # A frame lends read-only columns, for which every kernel would be compiled again.
        y=np.require(compiled.y, float, ["C", "W"]),
        other=np.require(compiled.other, float, ["C", "W"]),
        columns=columns,
        of_dispersion=len(dispersion),
        parameters=1 + own,
        constant=compiled.constant,
        tallies=_tallies(compiled, dispersion),
        loop=address_of(compiled.loop),
        wrapper=address_of(predicted_rows) if len(columns) else 0,
        cost=compiled.cost + (2.0 if len(dispersion) else 0.0) + (4.3 if len(zeros) else 0.0),
        predictors=compiled.predictors,
        **traits,
    )


def in_two_parts(rows: Rows) -> Rows:
    """With a second predictor, which is added to the log odds of their extra zeros."""
    y, other, columns = (np.tile(each, 3) for each in rows[:3])
    wrapper = address_of(two_part_rows)
    return rows._replace(y=y, other=other, columns=columns, wrapper=wrapper, predictors=2)


def stacked(rows: Rows, responses: Compiled) -> Rows:
    """Several responses to the same columns, one after another. Read them by `one_of_stack`."""
    size = len(rows.y)
    numbers = np.arange(len(responses.y)) // size
    columns = np.tile(rows.columns[: rows.of_dispersion], len(responses.y) // size)
    tallies = _tallies(responses, np.vstack([columns, numbers]))
    y, other = (np.require(each, float, ["C", "W"]) for each in (responses.y, responses.other))
    return rows._replace(y=y, other=other, tallies=tallies)


@inner
def one_of_stack(stack: Rows, number: int) -> Rows:
    size, whole = stack.columns.shape[1], stack.tallies
    sets = len(whole.columns) * size // len(stack.y)
    first, shared = whole.first[number * sets :], whole.columns[number * sets :][:sets]
    tallies = Tallies(whole.normaliser, first, shared, whole.keys, whole.repeats)
    width = len(stack.other) * size // len(stack.y)
    y, other = stack.y[number * size :][:size], stack.other[number * width :][:width]
    columns, of_dispersion, parameters, constant = stack[2:6]
    code = stack.loop, stack.wrapper, stack.cost
    shape = stack.log_concave, stack.heavy_tailed, stack.predictors
    fields = y, other, columns, of_dispersion, parameters, constant, tallies
    return Rows(*(fields + code + shape))


def no_rows() -> Rows:
    """For kernels that serve a Gaussian response too, and then read none."""
    none, table = np.empty(0), np.empty((0, 0))
    tallies = Tallies(0, np.zeros(1, np.int64), table, none, none)
    return Rows(none, none, table, 0, 1, 0.0, tallies, 0, 0, 0.0, True, False, 1)


@kernel
def evaluate_rows(
    rows: Rows,
    first: int,
    eta: Array,
    nuisance: Array,
    out: Array,
    score: Array,
    weight: Array,
    wanted: bool,
) -> float:
    """The log-likelihood, without `normaliser`, of the rows from `first`.

    If they are `wanted`, also writes each row's value, score and observed information.
    """
    count, stride = rows.columns.shape
    given = pointer(rows.y[first:]), pointer(rows.other[first:]), pointer(eta), pointer(nuisance)
    written = pointer(out), pointer(score), pointer(weight)
    wanted, varying = wanted or count > 0, rows.of_dispersion > 0
    batch = Batch(len(eta), rows.parameters, wanted, varying, *(given + written))
    if not count:
        return call(rows.loop, batch)
    columns, of_zeros = pointer(rows.columns[0][first:]), count - rows.of_dispersion
    predicted = Predicted(batch, rows.loop, columns, stride, rows.of_dispersion, of_zeros)
    return call(rows.wrapper, predicted)


@inner
def _dispersion_at(rows: Rows, columns: Array, nuisance: Array) -> float:
    if not rows.of_dispersion:
        return nuisance[0]
    log_ratio = 0.0
    for j in range(rows.of_dispersion):
        log_ratio += columns[j] * nuisance[rows.parameters + j]
    return nuisance[0] * math.exp(log_ratio)


@inner
def row_precision(rows: Rows, i: int, nuisance: Array) -> float:
    """One over the square of row i's dispersion."""
    dispersion = _dispersion_at(rows, rows.columns[:, i], nuisance)
    return 1 / (dispersion * dispersion)


@kernel
def normaliser(rows: Rows, nuisance: Array) -> float:
    """The part of the log-likelihood that does not depend on the linear predictor."""
    total, tallies, own = rows.constant, rows.tallies, pointer(nuisance[1:])
    for j in range(len(tallies.columns)):
        first, size = tallies.first[j], tallies.first[j + 1] - tallies.first[j]
        keys, repeats = pointer(tallies.keys[first:]), pointer(tallies.repeats[first:])
        dispersion = _dispersion_at(rows, tallies.columns[j], nuisance)
        total += call(tallies.normaliser, Tally(size, keys, repeats, dispersion, own))
    return total


@inner
def linear_predictor(design: Array, offset: Array, first: int, beta: Array, eta: Array) -> None:
    """offset + beta @ design, from row `first`."""
    offset = offset[first:]
    for i in range(len(eta)):
        eta[i] = offset[i]
    whole = len(beta) // 4 * 4
    for j in range(0, whole, 4):  # Four columns for each pass over eta.
        a, b = design[j][first:], design[j + 1][first:]
        c, d = design[j + 2][first:], design[j + 3][first:]
        ba, bb, bc, bd = beta[j], beta[j + 1], beta[j + 2], beta[j + 3]
        for i in range(len(eta)):
            eta[i] += ba * a[i] + bb * b[i] + bc * c[i] + bd * d[i]
    for j in range(whole, len(beta)):
        a, ba = design[j][first:], beta[j]
        for i in range(len(eta)):
            eta[i] += ba * a[i]


@kernel
def _log_likelihoods(
    rows: Rows,
    design: Array,
    offset: Array,
    betas: Array,
    nuisances: Array,
    work: Array,
    out: Array,
) -> None:
    for m in range(len(out)):
        out[m] = normaliser(rows, nuisances[m])
    for first in range(0, len(offset), work.shape[1]):
        size = min(work.shape[1], len(offset) - first)
        for j in range(len(design) + 1):
            column = design[j][first:] if j < len(design) else offset[first:]
            for i in range(size):
                work[4 + j, i] = column[i]
        for m in range(len(out)):
            eta = work[0][:size]
            linear_predictor(work[4:], work[-1], np.int64(0), betas[m], work[0])
            out[m] += evaluate_rows(
                rows, first, eta, nuisances[m], work[1], work[2], work[3], np.bool_(False)
            )


def log_likelihoods(
    rows: Rows, design: Array, offset: Array, betas: Array, nuisances: Array, is_sum: bool = True
) -> Array:
    """Of many draws. Each block of rows is copied once, to memory aligned for SIMD."""
    block = BLOCK if is_sum else len(offset)
    out, size = np.empty(len(betas)), (len(design) + 5) * block
    memory = np.zeros(size + 8)
    work = memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(-1, block)
    _log_likelihoods(rows, design, offset, betas, nuisances, work, out)
    return out


@inner
def weight_slopes(
    rows: Rows, first: int, eta: Array, nuisance: Array, work: Array, out: Array
) -> None:
    """The derivative of the information in eta, by central differences. Uses 4 rows of `work`."""
    moved, step = work[0][: len(eta)], 1e-5
    for i in range(len(eta)):
        out[i] = 0.0
    for side in (-step, step):
        for i in range(len(eta)):
            moved[i] = eta[i] + side
        evaluate_rows(rows, first, moved, nuisance, work[1], work[2], work[3], np.bool_(True))
        for i in range(len(eta)):
            out[i] += work[3, i] / (2 * side)


@kernel
def whole_rows(
    rows: Rows, eta: Array, nuisance: Array, values: Array, score: Array, weight: Array
) -> float:
    total = evaluate_rows(rows, 0, eta, nuisance, values, score, weight, True)
    return total + normaliser(rows, nuisance)


def row_derivatives(rows: Rows, eta: Array, nuisance: Array) -> tuple[float, Array, Array]:
    """The whole log-likelihood, and each row's score and observed information."""
    values, score, information = np.empty((3, len(eta)))
    return whole_rows(rows, eta, nuisance, values, score, information), score, information
