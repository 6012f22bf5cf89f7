"""Elementary and special functions for compiled code."""

import math

import numpy as np

from tercet.engines.compiled import formula, inner

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(1, 13))
_ATANH_SERIES = tuple(2 / k for k in range(1, 25, 2))
# Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
_ROUNDER = 1.5 * 2.0**52 + 1023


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
def log1p(x: float) -> float:
    """log(1 + x) for x in [0, 1], likewise: log v = 2 atanh((v - 1)/(v + 1)), with v near 1."""
    halved = x > 0.41421356237
    t = (x - 1.0 if halved else x) / (x + 3.0 if halved else x + 2.0)
    return t * _series(_ATANH_SERIES, t * t) + (0.6931471805599453 if halved else 0.0)


@formula
def log_rising(base: float, steps: float) -> float:
    """lgamma(base + steps) - lgamma(base), by Stirling's series where they would cancel."""
    top = base + steps
    if base < 1000:
        return math.lgamma(top) - math.lgamma(base)
    main = (base - 0.5) * math.log1p(steps / base) + steps * (math.log(top) - 1)
    return main + (1 / top - 1 / base) / 12 - (1 / top**3 - 1 / base**3) / 360


@inner
def polygammas(x: float) -> tuple[float, float]:
    """Digamma and trigamma: step up to 12, then use their asymptotic series."""
    digamma = trigamma = 0.0
    while x < 12:
        digamma, trigamma, x = digamma - 1 / x, trigamma + 1 / (x * x), x + 1
    r = 1 / (x * x)
    digamma += math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))
    return digamma, trigamma + (
        1 + 0.5 / x + r * (1 / 6 - r * (1 / 30 - r * (1 / 42 - r / 30)))
    ) / x
