"""Null distributions of the likelihood-ratio statistic D and for F, with tests and intervals."""

import math
import sys
from dataclasses import dataclass

import numpy as np
from scipy import special

from tercet.arrays import Array

# The names of tests that more than one module must know.
BARTLETT, BOOTSTRAP, REML_BARTLETT = "LR Bartlett", "LR bootstrap Bartlett", "REML Bartlett"
SPECTRAL = "LR spectral"
MIXTURE, SIMULATED = "LR, chi-square mixture", "LR, simulated null"
UNBOUNDED, KENWARD_ROGER, WELCH = "F unbounded", "F Kenward-Roger", "F Welch"


def floored(p: float) -> float:
    """A p-value is never zero, even where it is too small for a float."""
    return p if math.isnan(p) else max(float(p), sys.float_info.min)


def chi_square_drop(level: float) -> float:
    """How far the log-likelihood falls at the ends of a support interval."""
    return float(special.chdtri(1, 1 - level)) / 2


def central_chances(level: float) -> Array:
    """Those of the median, and of the two ends of an equal-tailed interval."""
    return np.array([1, 1 - level, 1 + level]) / 2


def sigma_confidence(sigma: float, df: float, level: float) -> Array:
    """The exact interval of a normal SD."""
    return sigma * np.sqrt(df / special.chdtri(df, central_chances(level)[1:]))


def sigma_support(sigma: float, n: float, drop: float) -> Array:
    """Its support interval. With r = (estimate/sigma)², the drop is n (r - log r - 1)/2."""
    return sigma / np.sqrt(-special.lambertw(-math.exp(-1 - 2 * drop / n), np.array([-1, 0])).real)


@dataclass(frozen=True, slots=True)
class ChiSquare:
    """The statistic is a chi-square times `factor`."""

    df: float
    factor: float = 1.0  # Bartlett's: the mean of D over df.
    name: str = "LR chi-square"
    df_error: float = math.nan

    def p(self, statistic: float) -> float:
        return floored(special.chdtrc(self.df, statistic / self.factor))

    def critical(self, level: float) -> float:
        """The statistic whose p is 1 - level."""
        return self.factor * float(special.chdtri(self.df, 1 - level))


@dataclass(frozen=True, slots=True)
class Fisher:
    """The statistic is an F times `factor`."""

    df: float
    df_error: float
    name: str = "F"
    factor: float = 1.0

    def p(self, statistic: float) -> float:
        return floored(special.fdtrc(self.df, self.df_error, statistic / self.factor))

    def critical(self, level: float) -> float:
        return self.factor * float(special.fdtri(self.df, self.df_error, level))


Reference = ChiSquare | Fisher


def normal_theory(df: int, units: float, spare: float) -> ChiSquare:
    """Bartlett's (1938) factor for a normal model that leaves `spare` df for its variance."""
    return ChiSquare(df, units / (max(spare, 1) + df / 2 - 1), BARTLETT)
