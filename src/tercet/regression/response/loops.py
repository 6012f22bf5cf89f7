"""What a family's compiled code is given, and the loops that apply its formula to many rows.

A formula gives one row's log-likelihood, score and observed information as functions of eta. It
has no loop or call, and each branch is a mere choice of value, so that SIMD can do it. A family's
loop returns the rows' log-likelihood. It writes their values, scores and weights if they are
`wanted`, and otherwise may use those three as scratch.
"""

from typing import NamedTuple

from tercet.arrays import Array
from tercet.numerics.arithmetic import LOG_ROOT_2PI, exp, expm1, log, log1p, log1p_unit, mills_ratio
from tercet.numerics.compiled import Kernel, call, formula, moved, routine, scratch, spliced

Found = tuple[float, float, float]
BLOCK = 192  # Rows handled at a time, so that they stay in the fastest cache.


class Batch(NamedTuple):
    """Consecutive rows. The arrays are bare pointers."""

    size: int
    parameters: int  # How many entries of `nuisance` are the dispersion and the family's own.
    wanted: bool
    varying: bool  # Whether `value` arrives with a dispersion for each row.
    y: Array
    other: Array
    eta: Array
    nuisance: Array
    value: Array
    score: Array
    weight: Array


class Predicted(NamedTuple):
    """A batch whose dispersion or extra zeros have columns, and their coefficients in turn."""

    batch: Batch
    loop: int
    columns: Array
    stride: int  # From one column to the next.
    of_dispersion: int
    of_zeros: int


class Tally(NamedTuple):
    """Rows that share a dispersion, for the part of their log-likelihood that is free of eta."""

    size: int
    keys: Array  # Sorted, and distinct.
    repeats: Array
    dispersion: float
    own: Array  # The family's other parameters.


@formula
def shape_of(dispersion: float) -> float:
    # The dispersion is 1/sqrt(shape), so that an infinite shape is an ordinary point.
    return 1.0 / (dispersion * dispersion + 1e-15)


@formula
def logit(yes: float, no: float, eta: float) -> Found:
    odds = exp(-abs(eta))
    large = 1.0 / (1.0 + odds)
    small = odds * large
    value = -(yes + no) * log1p_unit(odds) - (no if eta > 0 else -yes) * eta
    score = yes * small - no * large if eta > 0 else yes * large - no * small
    return value, score, (yes + no) * small * large


@formula
def probit(yes: float, no: float, eta: float) -> Found:
    x, (usual, rare) = abs(eta), (yes, no) if eta > 0 else (no, yes)
    log_density, ratio = -0.5 * x * x - LOG_ROOT_2PI, mills_ratio(x)
    density = exp(log_density)
    up, down = density / (1.0 - density * ratio), 1.0 / ratio
    value = usual * log1p(-density * ratio) + rare * (log_density + log(ratio))
    score = usual * up - rare * down
    weight = usual * up * (x + up) + rare * down * (down - x)
    return value, score if eta > 0 else -score, weight


@formula
def cloglog(yes: float, no: float, eta: float) -> Found:
    hazard = exp(eta)
    chance, survival = -expm1(-hazard), exp(-hazard) if hazard < 700 else 0.0
    ratio = hazard * survival / chance
    log_chance = log1p(-survival) if survival < 0.5 else log(chance) + min(eta + 700, 0.0)
    weight = yes * ratio * max(hazard + ratio - 1, 0.0) + no * hazard
    return yes * log_chance - no * hazard, yes * ratio - no * hazard, weight


@spliced
def each_row(row: Kernel, batch: Batch, given: tuple[float, ...]) -> float:
    size, _, wanted, _, y, other, eta, _, value, score, weight = batch
    total = 0.0
    if wanted:
        for i in range(size):
            found = row(y[i], other[i], eta[i], *given)
            value[i], score[i], weight[i] = found
            total += found[0]
    else:
        for i in range(size):
            total += row(y[i], other[i], eta[i], *given)[0]
    return total


@spliced
def each_dispersed(row: Kernel, batch: Batch, given: tuple[float, ...]) -> float:
    """For a formula that takes the row's dispersion after eta."""
    size, _, _, _, y, other, eta, nuisance, value, score, weight = batch
    if not batch.varying:
        return each_row(row, batch, (nuisance[0],) + given)  # noqa: RUF005
    total = 0.0
    for i in range(size):
        found = row(y[i], other[i], eta[i], value[i], *given)
        value[i], score[i], weight[i] = found
        total += found[0]
    return total


@formula
def truncated(count: Found, zero: Found, y: float) -> Found:
    """A count given that it is not zero, from the formula's results for it and for a zero."""
    rest = max(-expm1(zero[0]), 1e-300)
    odds = (1.0 - rest) / rest
    pull = odds * zero[1]
    weight = count[2] + odds * zero[2] - pull * (zero[1] + pull)
    return (count[0] - log(rest), count[1] + pull, weight) if y > 0 else (-1e100, 0.0, 0.0)


@formula
def _inflated(count: Found, y: float, log_odds: float) -> tuple[Found, Found]:
    """A count that is replaced by zero with these log odds.

    The second part has their score and information, and the information that they share with eta.
    """
    value, score, weight = count
    kept, minus_extra, either = logit(0.0, 1.0, log_odds)
    # Of a zero: the log of the share that is extra, and minus the share that is the count's own.
    log_extra, minus_own, spread = logit(0.0, 1.0, value - log_odds)
    own, spread = (1.0, 0.0) if y > 0 else (-minus_own, spread)
    value = value if y > 0 else log_odds - log_extra
    of_odds = 1.0 - own + minus_extra, either - spread, spread * score
    return (kept + value, own * score, own * weight - spread * score * score), of_odds


@spliced
def _combine(given: Predicted, columns: range, first: int, size: int, out: Array) -> None:
    for i in range(size):
        out[i] = 0.0
    for j in columns:
        column = moved(given.columns, j * given.stride + first)
        coefficient = given.batch.nuisance[given.batch.parameters + j]
        for i in range(size):
            out[i] += coefficient * column[i]


@spliced
def _dispersed_rows(given: Predicted, batch: Batch) -> float:
    if given.of_dispersion:
        _combine(given, range(given.of_dispersion), 0, batch.size, batch.value)
        typical = batch.nuisance[0]
        for i in range(batch.size):
            batch.value[i] = typical * exp(batch.value[i])
    return call(given.loop, batch)


@routine
def two_part_rows(given: Predicted) -> float:
    """As `predicted_rows`, in layers: eta, what groups add to the log odds, and their sum."""
    size, parameters, wanted, varying, y, other, eta, nuisance, value, score, weight = given.batch
    n, total = size // 3, 0.0
    counts = Batch(n, parameters, wanted, varying, y, other, eta, nuisance, value, score, weight)
    _dispersed_rows(given, counts)
    columns = range(given.of_dispersion, given.of_dispersion + given.of_zeros)
    _combine(given, columns, 0, n, moved(value, n))
    for i in range(n):
        count, log_odds = (value[i], score[i], weight[i]), value[n + i] + eta[n + i]
        found, (slope, bend, shared) = _inflated(count, y[i], log_odds)
        value[i], score[i], weight[i] = found[0], found[1], found[2] - shared
        value[n + i], score[n + i], weight[n + i] = 0.0, slope, bend - shared
        value[2 * n + i], score[2 * n + i], weight[2 * n + i] = 0.0, 0.0, shared
        total += found[0]
    return total


@routine
def predicted_rows(given: Predicted) -> float:
    """Any family's loop, with a dispersion for each row before it and extra zeros after it."""
    batch = given.batch
    total = _dispersed_rows(given, batch)
    if not given.of_zeros:
        return total
    columns = range(given.of_dispersion, given.of_dispersion + given.of_zeros)
    total, log_odds = 0.0, scratch(BLOCK)
    for first in range(0, batch.size, BLOCK):
        size, y = min(BLOCK, batch.size - first), moved(batch.y, first)
        value, score = moved(batch.value, first), moved(batch.score, first)
        weight = moved(batch.weight, first)
        _combine(given, columns, first, size, log_odds)
        for i in range(size):
            found = _inflated((value[i], score[i], weight[i]), y[i], log_odds[i])[0]
            value[i], score[i], weight[i] = found
            total += found[0]
    return total
