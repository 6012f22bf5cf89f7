"""Each row's own distribution: its family's, with any extra zeros."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from tercet.arrays import Array, Indices
from tercet.regression.response.family import Family, Given


@dataclass(frozen=True, slots=True)
class RowLaws:
    family: Family
    given: Given
    log_odds: Array | None = None  # Of an extra zero.

    def at(self, **changes: Any) -> "RowLaws":
        """With other values of what is given."""
        return replace(self, given=replace(self.given, **changes))

    def only(self, rows: Indices) -> "RowLaws":
        given = self.given
        dispersion = np.broadcast_to(given.dispersion, given.eta.shape)
        part = self.at(eta=given.eta[rows], size=given.size[rows], dispersion=dispersion[rows])
        part = part.at(censoring=given.censoring and given.censoring.only(rows))
        return part if self.log_odds is None else replace(part, log_odds=self.log_odds[rows])

    @property
    def mean(self) -> Array:
        mean = self.family.mean(self.given)
        return mean if self.log_odds is None else mean * expit(-self.log_odds)

    def at_most(self, y: Array) -> Array:
        """The distribution function."""
        if not self.family.counted:
            return self.family.at_most(y, self.given)
        share = self.family.at_most(np.maximum(y, 0), self.given)
        if self.log_odds is not None:
            share = share + (1 - share) * expit(self.log_odds)
        return np.where(y < 0, 0.0, share)

    def below(self, y: Array) -> Array:
        if not self.family.counted:
            return self.family.below(y, self.given)
        return self.at_most(y - 1)

    def log_density(self, y: Array) -> Array:
        """With every constant. For an ordinal row, that of one of its observations."""
        value = self.family.log_density(y, self.given)
        if self.log_odds is None:
            return value
        either = np.where(y == 0, np.logaddexp(self.log_odds, value), value)
        return either - np.logaddexp(0, self.log_odds)

    def _past_zeros(self, shares: Array) -> Array:
        if self.log_odds is None:
            return shares
        return np.maximum(1 - (1 - shares) / expit(-self.log_odds), 0.0)

    def quantile(self, shares: Array) -> Array:
        return self.family.quantile(self._past_zeros(shares), self.given)

    def from_uniform(self, shares: Array) -> Array:
        return self.family.from_uniform(self._past_zeros(shares), self.given)

    def draw(self, rng: np.random.Generator) -> Array:
        values = self.family.draw(self.given, rng)
        if self.log_odds is None:
            return values
        return np.where(rng.logistic(size=values.shape) > self.log_odds, values, 0.0)

    def working(self, y: Array) -> tuple[Array, Array]:
        """Residuals on the link scale, and their precisions, as in weighted least squares."""
        family, given = self.family, self.given
        if self.log_odds is None:
            return family.working(y, given)
        mean, kept = family.mean(given), expit(-self.log_odds)
        variance = kept * (family.variance(given) + (1 - kept) * mean**2)
        return family.linearised(y - kept * mean, variance, kept * family.mean_slope(given))
