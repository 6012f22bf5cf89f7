"""Counts that cannot be zero, such as clutch sizes (Grogger and Carson 1991).

Eta is the log mean that the counts would have with their zeros. With extra zeros put back, these
are hurdle models (Mullahy 1986).
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from tercet.arrays import Array
from tercet.numerics.compiled import Kernel, formula, routine
from tercet.regression.families.negbin import Negbin, negbin_row
from tercet.regression.families.negbin1 import Negbin1, negbin1_row
from tercet.regression.families.poisson import Poisson, poisson_row
from tercet.regression.response.family import Family, Given
from tercet.regression.response.loops import Batch, Found, each_dispersed, each_row, truncated
from tercet.regression.response.numbers import Counts
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled, Rows, row_derivatives


@formula
def _poisson(y: float, log_y: float, eta: float) -> Found:
    return truncated(poisson_row(y, log_y, eta), poisson_row(0.0, 0.0, eta), y)


@formula
def _negbin(y: float, _: float, eta: float, dispersion: float) -> Found:
    return truncated(negbin_row(y, y, eta, dispersion), negbin_row(0.0, y, eta, dispersion), y)


@formula
def _negbin1(y: float, _: float, eta: float, dispersion: float) -> Found:
    return truncated(negbin1_row(y, y, eta, dispersion), negbin1_row(0.0, y, eta, dispersion), y)


@routine
def _poisson_loop(batch: Batch) -> float:
    return each_row(_poisson, batch, ())


@routine
def _negbin_loop(batch: Batch) -> float:
    return each_dispersed(_negbin, batch, ())


@routine
def _negbin1_loop(batch: Batch) -> float:
    return each_dispersed(_negbin1, batch, ())


class Truncated(Counts):
    whole: ClassVar[type[Counts]]  # With its zeros.
    loop: ClassVar[Kernel]

    truncated = bends_mean = True
    errors = "observed"
    if_misshapen = "a group term with one level for each row"

    @property
    def _whole(self) -> Counts:
        return self.whole(self.link)

    def read(self, source: Source) -> Response:
        response = super().read(source)
        if response.y.max() == 1:
            raise source.constant("1 or less")
        return response

    def smoothed(self, response: Response) -> Array:
        y = response.y
        return np.where(y > 0, y, y[y > 0].mean()) - 0.5

    def noise_floor(self, response: Response) -> float:
        return self._whole.noise_floor(response)

    def count_variance(self, mean: Array, dispersion: Array | float) -> Array:
        return self._whole.count_variance(mean, dispersion)

    def extremes(self, response: Response) -> dict[str, Array]:
        return {"no count above 1": np.maximum(response.y - 1, 0)}

    def _seen(self, given: Given) -> Array:
        """The chance that the count is not zero."""
        return np.maximum(-np.expm1(self._whole.log_zero(given)), 1e-300)

    def mean_shift(self, given: Given) -> Array:
        return -np.log(self._seen(given))

    def variance(self, given: Given) -> Array:
        whole, mean = self._whole, self.mean(given)
        squares = (whole.variance(given) + whole.mean(given) ** 2) / self._seen(given)
        return np.maximum(squares - mean**2, 0.0)

    def log_density(self, y: Array, given: Given) -> Array:
        return np.where(y > 0, self._whole.log_density(y, given) + self.mean_shift(given), -np.inf)

    def at_most(self, y: Array, given: Given) -> Array:
        return np.where(y > 0, 1 - self._whole.above(y, given) / self._seen(given), 0.0)

    def quantile(self, shares: Array, given: Given) -> Array:
        return np.maximum(super().quantile(shares, given), shares > 0)

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        return self.quantile(1 - rng.random(given.eta.shape), given)

    def compiled(self, response: Response) -> Compiled:
        whole = self._whole.compiled(response)
        return whole._replace(loop=type(self).loop, cost=2 * whole.cost + 3)

    def margins(
        self, rows: Rows, base: Array, nuisance: Array
    ) -> Iterator[tuple[Array, Array | slice, Array]]:
        _, scores, weights = row_derivatives(rows, base, nuisance)
        seen, perfect = rows.y > 0, np.abs(scores) + np.abs(weights) < 1e-7
        yield np.empty((0, seen.sum())), seen, -1 * (perfect & (rows.y == 1))[seen]


class TruncatedPoisson(Truncated):
    name = "truncated_poisson"
    other_names = ("ztpoisson", "pospoisson")
    whole, loop = Poisson, _poisson_loop
    variance_text = "mean, before the zeros are removed"
    if_dispersed = if_misshapen = 'the family "truncated_negbin"'
    scatter_text = "Poisson scatter"
    wider = ("truncated_negbin", "truncated_negbin1")


class TruncatedNegbin(Truncated):
    name = "truncated_negbin"
    other_names = ("truncatednbinom2", "ztnegbin")
    whole, loop = Negbin, _negbin_loop
    dispersion = Negbin.dispersion
    variance_text = "mean + mean²/shape, before the zeros are removed"
    limit = TruncatedPoisson
    log_concave = False


class TruncatedNegbin1(Truncated):
    name = "truncated_negbin1"
    other_names = ("truncatednbinom1",)
    whole, loop = Negbin1, _negbin1_loop
    dispersion = Negbin1.dispersion
    variance_text = "mean + mean/shape, before the zeros are removed"
    limit = TruncatedPoisson
    log_concave = False


def without_zeros(family: Family) -> Family:
    """The same family, if it is not for counts."""
    kinds = TruncatedPoisson, TruncatedNegbin, TruncatedNegbin1
    return next((kind(family.link) for kind in kinds if kind.whole is type(family)), family)
