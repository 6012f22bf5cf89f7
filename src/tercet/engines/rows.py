"""Each row's log-likelihood and its derivatives in the linear predictor."""

import math
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.engines.compiled import formula, inlined, inner, kernel
from tercet.models.families import Form

LOGIT, PROBIT, CLOGLOG, POISSON, NEGBIN = (
    int(form) for form in (Form.LOGIT, Form.PROBIT, Form.CLOGLOG, Form.POISSON, Form.NEGBIN)
)
LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
BLOCK = 192  # Rows handled at a time, so that they stay in the fastest cache.

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(1, 13))
_ATANH_SERIES = tuple(2 / k for k in range(1, 25, 2))
# Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
_ROUNDER = 1.5 * 2.0**52 + 1023


Outputs = tuple[Array, Array, Array]


class Rows(NamedTuple):
    """A response that is not Gaussian."""

    form: int
    y: Array
    failures: Array  # For a Poisson response, log y.
    constant: float  # The part of the log-likelihood that holds no parameter.
    distinct: Array  # Sorted distinct counts, for the negative binomial's gamma functions.
    repeats: Array


@formula
def _series(c: tuple[float, ...], x: float) -> float:
    """A polynomial with 12 coefficients, grouped so that few steps wait for others (Estrin)."""
    square = x * x
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * square
    return low + (middle + high * (square * square)) * (square * square)


@formula
def exp(x: float) -> float:
    """exp(x) to rounding error, in arithmetic that SIMD can do: 2^k exp(x - k log 2)."""
    x = min(max(x, -700.0), 700.0)
    shifted = x * 1.4426950408889634 + _ROUNDER
    k = shifted - _ROUNDER
    remainder = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    series = 1.0 + remainder * _series(_EXP_SERIES, remainder)
    return series * np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)


@formula
def _log1p(x: float) -> float:
    """log(1 + x) for x in [0, 1], likewise: log v = 2 atanh((v - 1)/(v + 1)), with v near 1."""
    halved = x > 0.41421356237
    t = (x - 1.0 if halved else x) / (x + 3.0 if halved else x + 2.0)
    return t * _series(_ATANH_SERIES, t * t) + (0.6931471805599453 if halved else 0.0)


@formula
def _logit(yes: float, no: float, eta: float) -> tuple[float, float, float]:
    odds = exp(-abs(eta))
    large = 1.0 / (1.0 + odds)
    small = odds * large
    value = -(yes + no) * _log1p(odds) - (no if eta > 0 else -yes) * eta
    score = yes * small - no * large if eta > 0 else yes * large - no * small
    return value, score, (yes + no) * small * large


@formula
def _probit_side(x: float) -> tuple[float, float, float]:
    if x > -30:
        tail = 0.5 * math.erfc(abs(x) / math.sqrt(2.0))
        value = math.log1p(-tail) if x > 0 else math.log(tail)
        ratio = exp(-0.5 * x * x - LOG_ROOT_2PI - value)
    else:  # The continued fraction of Mills' ratio.
        ratio = -x - 1 / (x + 2 / (x + 3 / (x + 4 / x)))
        value = -0.5 * x * x - LOG_ROOT_2PI - math.log(ratio)
    return value, ratio, ratio * (x + ratio)


@formula
def _probit(yes: float, no: float, eta: float) -> tuple[float, float, float]:
    up = _probit_side(eta) if yes > 0 else (0.0, 0.0, 0.0)
    down = _probit_side(-eta) if no > 0 else (0.0, 0.0, 0.0)
    return yes * up[0] + no * down[0], yes * up[1] - no * down[1], yes * up[2] + no * down[2]


@formula
def _cloglog(yes: float, no: float, eta: float) -> tuple[float, float, float]:
    hazard = exp(eta)
    if yes == 0 or hazard > 700:
        return -no * hazard, -no * hazard, no * hazard
    chance = -math.expm1(-hazard)
    ratio = hazard * exp(-hazard) / chance
    weight = yes * ratio * max(hazard + ratio - 1, 0.0) + no * hazard
    return (
        yes * (math.log(chance) + min(eta + 700, 0.0)) - no * hazard,
        yes * ratio - no * hazard,
        weight,
    )


@formula
def _poisson(y: float, log_y: float, eta: float) -> tuple[float, float, float]:
    mean = exp(eta)  # The value is relative to its best, so that large counts do not cancel.
    return y * (eta - log_y) + (y - mean), y - mean, mean


@formula
def _shape(dispersion: float) -> float:
    # The dispersion is 1/sqrt(shape), so that the Poisson limit is an ordinary point.
    return 1.0 / (dispersion * dispersion + 1e-15)


@inlined
def _keep(found: tuple[float, float, float], i: int, outputs: Outputs, wanted: bool) -> float:
    if wanted:
        outputs[0][i], outputs[1][i], outputs[2][i] = found
    return found[0]


@inlined
def _sum_rows(
    rows: Rows, first: int, eta: Array, dispersion: float, outputs: Outputs, wanted: bool
) -> float:
    """Where the outputs are not `wanted`, the compiler drops the work of finding them."""
    y, failures, total = rows.y[first:], rows.failures[first:], 0.0
    if rows.form == LOGIT:
        for i in range(len(eta)):
            total += _keep(_logit(y[i], failures[i], eta[i]), i, outputs, wanted)
    elif rows.form == NEGBIN:  # In eta, it is a binomial with `shape` failures.
        shape = _shape(dispersion)
        shift = math.log(shape)
        for i in range(len(eta)):
            total += _keep(_logit(y[i], shape, eta[i] - shift), i, outputs, wanted)
    elif rows.form == POISSON:
        for i in range(len(eta)):
            total += _keep(_poisson(y[i], failures[i], eta[i]), i, outputs, wanted)
    else:
        for i in range(len(eta)):
            row = y[i], failures[i], eta[i]
            total += _keep(
                _probit(*row) if rows.form == PROBIT else _cloglog(*row), i, outputs, wanted
            )
    return total


@kernel
def evaluate_rows(
    rows: Rows, first: int, eta: Array, dispersion: float, out: Array, score: Array, weight: Array
) -> float:
    """Log-likelihoods (without `normaliser`), scores and observed information from row `first`."""
    return _sum_rows(rows, first, eta, dispersion, (out, score, weight), np.bool_(True))


@formula
def _log_rising(base: float, steps: float) -> float:
    """lgamma(base + steps) - lgamma(base), by Stirling's series where they would cancel."""
    top = base + steps
    if base < 1000:
        return math.lgamma(top) - math.lgamma(base)
    main = (base - 0.5) * math.log1p(steps / base) + steps * (math.log(top) - 1)
    return main + (1 / top - 1 / base) / 12 - (1 / top**3 - 1 / base**3) / 360


@kernel
def normaliser(rows: Rows, dispersion: float) -> float:
    """The part of the log-likelihood that does not depend on the linear predictor."""
    shape = _shape(dispersion)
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
            term = _log_rising(y + 1, shape - 1) - math.lgamma(shape)
        else:
            term = _log_rising(shape, y) - math.lgamma(y + 1)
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
    dispersions: Array,
    work: Array,
    out: Array,
) -> None:
    for m in range(len(out)):
        out[m] = normaliser(rows, dispersions[m])
    for first in range(0, len(offset), BLOCK):
        size = min(BLOCK, len(offset) - first)
        for j in range(len(design) + 1):
            column = design[j][first:] if j < len(design) else offset[first:]
            for i in range(size):
                work[1 + j, i] = column[i]
        for m in range(len(out)):
            eta = work[0][:size]
            linear_predictor(work[1:], work[-1], np.int64(0), betas[m], work[0])
            out[m] += _sum_rows(rows, first, eta, dispersions[m], (eta, eta, eta), np.bool_(False))


def log_likelihoods(
    rows: Rows, design: Array, offset: Array, betas: Array, dispersions: Array
) -> Array:
    """Of many draws. Each block of rows is copied once, to memory aligned for SIMD."""
    out, size = np.empty(len(betas)), (len(design) + 2) * BLOCK
    memory = np.zeros(size + 8)
    work = memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(-1, BLOCK)
    _log_likelihoods(rows, design, offset, betas, dispersions, work, out)
    return out


@inner
def weight_slopes(
    rows: Rows, first: int, eta: Array, dispersion: float, work: Array, out: Array
) -> None:
    """The derivative of the information in eta, by central differences. Uses 4 rows of `work`."""
    moved, step = work[0][: len(eta)], 1e-5
    for i in range(len(eta)):
        out[i] = 0.0
    for side in (-step, step):
        for i in range(len(eta)):
            moved[i] = eta[i] + side
        evaluate_rows(rows, first, moved, dispersion, work[1], work[2], work[3])
        for i in range(len(eta)):
            out[i] += work[3, i] / (2 * side)


def make_rows(form: Form, y: Array, failures: Array, constant: float) -> Rows:
    distinct = repeats = np.empty(0)
    if form == NEGBIN:
        distinct, tally = np.unique(y, return_counts=True)
        repeats = tally.astype(float)
    elif form == POISSON:
        failures = np.log(np.where(y > 0, y, 1.0))
        constant += float(y @ (failures - 1))
    return Rows(int(form), y, failures, constant, distinct, repeats)


def row_derivatives(rows: Rows, eta: Array, dispersion: float) -> tuple[float, Array, Array]:
    """The whole log-likelihood, and each row's score and observed information."""
    values, score, information = np.empty((3, len(eta)))
    total = evaluate_rows(rows, 0, eta, dispersion, values, score, information)
    return total + normaliser(rows, dispersion), score, information
