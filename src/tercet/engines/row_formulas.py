"""One row's log-likelihood, score and observed information, as functions of eta."""

import math

from tercet.arrays import Array
from tercet.engines.arithmetic import LOG_ROOT_2PI, exp, log1p, polygammas
from tercet.engines.compiled import formula

Found = tuple[float, float, float]


@formula
def logit(yes: float, no: float, eta: float) -> Found:
    odds = exp(-abs(eta))
    large = 1.0 / (1.0 + odds)
    small = odds * large
    value = -(yes + no) * log1p(odds) - (no if eta > 0 else -yes) * eta
    score = yes * small - no * large if eta > 0 else yes * large - no * small
    return value, score, (yes + no) * small * large


@formula
def _probit_side(x: float) -> Found:
    if x > -30:
        tail = 0.5 * math.erfc(abs(x) / math.sqrt(2.0))
        value = math.log1p(-tail) if x > 0 else math.log(tail)
        ratio = exp(-0.5 * x * x - LOG_ROOT_2PI - value)
    else:  # The continued fraction of Mills' ratio.
        ratio = -x - 1 / (x + 2 / (x + 3 / (x + 4 / x)))
        value = -0.5 * x * x - LOG_ROOT_2PI - math.log(ratio)
    return value, ratio, ratio * (x + ratio)


@formula
def probit(yes: float, no: float, eta: float) -> Found:
    up = _probit_side(eta) if yes > 0 else (0.0, 0.0, 0.0)
    down = _probit_side(-eta) if no > 0 else (0.0, 0.0, 0.0)
    return yes * up[0] + no * down[0], yes * up[1] - no * down[1], yes * up[2] + no * down[2]


@formula
def cloglog(yes: float, no: float, eta: float) -> Found:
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
def poisson(y: float, log_y: float, eta: float) -> Found:
    mean = exp(eta)  # The value is relative to its best, so that large counts do not cancel.
    return y * (eta - log_y) + (y - mean), y - mean, mean


@formula
def shape_of(dispersion: float) -> float:
    # The dispersion is 1/sqrt(shape), so that the Poisson limit is an ordinary point.
    return 1.0 / (dispersion * dispersion + 1e-15)


@formula
def gamma(y: float, log_y: float, shape: float, eta: float) -> Found:
    ratio = y * exp(-eta)
    return shape * (1 - ratio + log_y - eta), shape * (ratio - 1), shape * ratio


@formula
def beta(log_y: float, log_rest: float, shape: float, eta: float) -> Found:
    mean, rest = 1 / (1 + exp(-eta)), 1 / (1 + exp(eta))
    a, b, slope = shape * mean, shape * rest, shape * mean * rest
    (digamma_a, trigamma_a), (digamma_b, trigamma_b) = polygammas(a), polygammas(b)
    score = slope * (log_y - log_rest - digamma_a + digamma_b)
    value = a * log_y + b * log_rest - math.lgamma(a) - math.lgamma(b)
    return value, score, slope * slope * (trigamma_a + trigamma_b) - score * (rest - mean)


@formula
def student(y: float, sigma: float, df: float, eta: float) -> Found:
    gap, scale = y - eta, df * sigma * sigma
    pull = (df + 1) / (scale + gap * gap)
    value = -(df + 1) / 2 * math.log1p(gap * gap / scale)
    return value, pull * gap, pull * (scale - gap * gap) / (scale + gap * gap)


@formula
def ordinal(category: int, frequency: float, cuts: Array, eta: float) -> Found:
    """F(a) - F(b) = F(a) (1 - F(b)) (1 - exp(b - a)) for the logistic F."""
    top, bottom = category == len(cuts), category == 0
    under = (0.0, 0.0, 0.0) if top else logit(0.0, frequency, eta - cuts[category])
    over = (0.0, 0.0, 0.0) if bottom else logit(frequency, 0.0, eta - cuts[category - 1])
    width = 0.0 if top or bottom else math.log(-math.expm1(cuts[category - 1] - cuts[category]))
    return under[0] + over[0] + frequency * width, under[1] + over[1], under[2] + over[2]


@formula
def inflated(count: Found, y: float, log_odds: float) -> Found:
    """A count that is replaced by zero with these log odds."""
    value, score, weight = count
    kept = logit(0.0, 1.0, log_odds)[0]
    # Of a zero: the log of the share that is extra, and minus the share that is the count's own.
    log_extra, minus_own, spread = logit(0.0, 1.0, value - log_odds)
    own, spread = (1.0, 0.0) if y > 0 else (-minus_own, spread)
    value = value if y > 0 else log_odds - log_extra
    return kept + value, own * score, own * weight - spread * score * score
