"""The log-likelihood of many rows, and its derivatives in the linear predictor.

`nuisance` holds the dispersion, then any extra parameters: a Student's 1/df, the coefficients of
zero inflation, or an ordinal response's cuts, of which the first is the dispersion's zero.
"""

import math
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.engines import row_formulas as one
from tercet.engines.arithmetic import log_rising
from tercet.engines.compiled import inlined, inner, kernel
from tercet.engines.row_formulas import Found, shape_of
from tercet.models.families import Form

_, LOGIT, PROBIT, CLOGLOG, POISSON, NEGBIN, GAMMA, BETA, STUDENT, ORDINAL = map(int, Form)
BLOCK = 192  # Rows handled at a time, so that they stay in the fastest cache.

Outputs = tuple[Array, Array, Array]


class Rows(NamedTuple):
    """A response that is not Gaussian."""

    form: int
    y: Array
    other: Array  # Failures, frequencies or log y; for a beta response, log(1 - y) beside log y.
    constant: float  # The part of the log-likelihood that holds no parameter.
    distinct: Array  # Sorted distinct counts, for the negative binomial's gamma functions.
    repeats: Array
    inflation: Array  # The columns that predict extra zeros × rows.

    @property
    def log_concave(self) -> bool:
        return self.form not in (BETA, STUDENT) and not self.inflation.size

    @property
    def cost(self) -> float:
        """Rough nanoseconds for each row."""
        if self.form in (LOGIT, POISSON, NEGBIN):
            return 7 if self.inflation.size else 1.2
        return 130 if self.form == BETA else 35


@inlined
def _keep(found: Found, i: int, outputs: Outputs, wanted: bool) -> float:
    if wanted:
        outputs[0][i], outputs[1][i], outputs[2][i] = found
    return found[0]


@inner
def _sum_one_by_one(
    rows: Rows, first: int, eta: Array, nuisance: Array, outputs: Outputs, wanted: bool
) -> float:
    form, shape, total = rows.form, shape_of(nuisance[0]), 0.0
    for i in range(len(eta)):
        y, other = rows.y[first + i], rows.other[first + i]
        if form == PROBIT:
            found = one.probit(y, other, eta[i])
        elif form == CLOGLOG:
            found = one.cloglog(y, other, eta[i])
        elif form == GAMMA:
            found = one.gamma(y, other, shape, eta[i])
        elif form == BETA:
            found = one.beta(y, other, shape, eta[i])
        elif form == STUDENT:
            found = one.student(y, nuisance[0], 1 / (nuisance[1] + 1e-12), eta[i])
        else:
            found = one.ordinal(int(y), other, nuisance, eta[i])
        total += _keep(found, i, outputs, wanted)
    return total


@inner
def _sum_inflated(rows: Rows, first: int, eta: Array, nuisance: Array, outputs: Outputs) -> float:
    y, other, log_odds, total = rows.y[first:], rows.other[first:], outputs[0][: len(eta)], 0.0
    for i in range(len(eta)):
        log_odds[i] = 0.0
    for j in range(len(rows.inflation)):
        column, coefficient = rows.inflation[j][first:], nuisance[1 + j]
        for i in range(len(eta)):
            log_odds[i] += coefficient * column[i]
    shape, score, weight = shape_of(nuisance[0]), outputs[1], outputs[2]
    shift, negbin = math.log(shape), rows.form == NEGBIN
    for i in range(len(eta)):
        count = (
            one.logit(y[i], shape, eta[i] - shift)
            if negbin
            else one.poisson(y[i], other[i], eta[i])
        )
        value, score[i], weight[i] = one.inflated(count, y[i], log_odds[i])
        log_odds[i] = value
        total += value
    return total


@inlined
def _sum_rows(
    rows: Rows, first: int, eta: Array, nuisance: Array, outputs: Outputs, wanted: bool
) -> float:
    """The commonest forms use SIMD. Outputs that are not `wanted` are compiled away."""
    y, other, total = rows.y[first:], rows.other[first:], 0.0
    if len(rows.inflation):
        total = _sum_inflated(rows, first, eta, nuisance, outputs)
    elif rows.form == LOGIT:
        for i in range(len(eta)):
            total += _keep(one.logit(y[i], other[i], eta[i]), i, outputs, wanted)
    elif rows.form == NEGBIN:  # In eta, it is a binomial with `shape` failures.
        shape = shape_of(nuisance[0])
        shift = math.log(shape)
        for i in range(len(eta)):
            total += _keep(one.logit(y[i], shape, eta[i] - shift), i, outputs, wanted)
    elif rows.form == POISSON:
        for i in range(len(eta)):
            total += _keep(one.poisson(y[i], other[i], eta[i]), i, outputs, wanted)
    else:
        total = _sum_one_by_one(rows, first, eta, nuisance, outputs, wanted)
    return total


@kernel
def evaluate_rows(
    rows: Rows, first: int, eta: Array, nuisance: Array, out: Array, score: Array, weight: Array
) -> float:
    """Log-likelihoods (without `normaliser`), scores and observed information from row `first`."""
    return _sum_rows(rows, first, eta, nuisance, (out, score, weight), np.bool_(True))


@kernel
def normaliser(rows: Rows, nuisance: Array) -> float:
    """The part of the log-likelihood that does not depend on the linear predictor."""
    shape = shape_of(nuisance[0])
    if rows.form == GAMMA:
        return rows.constant + len(rows.y) * (shape * (math.log(shape) - 1) - math.lgamma(shape))
    if rows.form == BETA:
        return rows.constant + len(rows.y) * math.lgamma(shape)
    if rows.form == STUDENT:
        df = 1 / (nuisance[1] + 1e-12)
        return len(rows.y) * (
            log_rising(df / 2, 0.5) - math.log(df * math.pi * nuisance[0] ** 2) / 2
        )
    total, term, reached = rows.constant, 0.0, 0.0
    for j in range(len(rows.distinct)):  # term = log[Γ(y + shape) / (Γ(shape) y!)]
        y = rows.distinct[j]
        if y - reached <= 12:
            ratio = 1.0
            while reached < y:
                ratio *= (reached + shape) / (reached + 1)
                reached += 1
            term += math.log(ratio)
        elif y > shape:
            term = log_rising(y + 1, shape - 1) - math.lgamma(shape)
        else:
            term = log_rising(shape, y) - math.lgamma(y + 1)
        reached = y
        total += rows.repeats[j] * term
    return total


@inlined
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
    for first in range(0, len(offset), BLOCK):
        size = min(BLOCK, len(offset) - first)
        for j in range(len(design) + 1):
            column = design[j][first:] if j < len(design) else offset[first:]
            for i in range(size):
                work[4 + j, i] = column[i]
        for m in range(len(out)):
            eta = work[0][:size]
            linear_predictor(work[4:], work[-1], np.int64(0), betas[m], work[0])
            out[m] += _sum_rows(
                rows, first, eta, nuisances[m], (work[1], work[2], work[3]), np.bool_(False)
            )


def log_likelihoods(
    rows: Rows, design: Array, offset: Array, betas: Array, nuisances: Array
) -> Array:
    """Of many draws. Each block of rows is copied once, to memory aligned for SIMD."""
    out, size = np.empty(len(betas)), (len(design) + 5) * BLOCK
    memory = np.zeros(size + 8)
    work = memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(-1, BLOCK)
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
        evaluate_rows(rows, first, moved, nuisance, work[1], work[2], work[3])
        for i in range(len(eta)):
            out[i] += work[3, i] / (2 * side)


def make_rows(
    form: Form, y: Array, other: Array, constant: float, inflation: Array | None = None
) -> Rows:
    distinct = repeats = np.empty(0)
    if form == NEGBIN:
        distinct, tally = np.unique(y, return_counts=True)
        repeats = tally.astype(float)
    elif form == POISSON:
        other = np.log(np.where(y > 0, y, 1.0))
        constant += float(y @ (other - 1))
    elif form == GAMMA:
        other = np.log(y)
        constant -= float(other.sum())
    elif form == BETA:
        y, other = np.log(y), np.log1p(-y)
        constant -= float((y + other).sum())
    inflation = np.empty((0, len(y))) if inflation is None else np.ascontiguousarray(inflation)
    return Rows(int(form), y, other, constant, distinct, repeats, inflation)


def row_derivatives(rows: Rows, eta: Array, nuisance: Array) -> tuple[float, Array, Array]:
    """The whole log-likelihood, and each row's score and observed information."""
    values, score, information = np.empty((3, len(eta)))
    total = evaluate_rows(rows, 0, eta, nuisance, values, score, information)
    return total + normaliser(rows, nuisance), score, information
