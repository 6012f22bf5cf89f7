"""Amounts that may be exactly zero: a Poisson number of gamma pieces (Jørgensen 1987).

The variance is φ mean^power. So that the dispersion d has no units, φ = d² m^(2 - power), where m
is the response's own mean: d is then the SD over the mean for a row whose mean is m.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.numerics.arithmetic import exp
from tercet.numerics.compiled import formula, inner, kernel, pointer, routine, scratch
from tercet.regression.families.poisson import Poisson
from tercet.regression.parameters import Parameter, Share
from tercet.regression.response.family import SHAPE, Family, Given
from tercet.regression.response.links import LOG
from tercet.regression.response.loops import Batch, Found, Tally, each_dispersed, shape_of
from tercet.regression.response.numbers import poisson_draws
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled

LOWEST, HIGHEST = 1.01, 1.99  # Of the power. At 1, rounded data have a likelihood without bound.
REMEMBERED = 512  # Gamma functions, which the rows share.


@formula
def _power(share: float) -> float:
    return LOWEST + (HIGHEST - LOWEST) * share


@formula
def _row(y: float, log_unit: float, eta: float, dispersion: float, power: float) -> Found:
    """y is over m."""
    shape, eta = shape_of(dispersion), eta - log_unit
    falling, rising = shape * y * exp((1 - power) * eta), shape * exp((2 - power) * eta)
    value = falling / (1 - power) - rising / (2 - power)
    return value, falling - rising, (power - 1) * falling + (2 - power) * rising


@routine
def _loop(batch: Batch) -> float:
    return each_dispersed(_row, batch, (_power(batch.nuisance[1]),))


@inner
def _gammas(count: float, each: float, known: Array, most: int) -> float:
    """log(count! Γ(count × each)). `known` holds the first few, or NaN until they are needed."""
    if count < most and not math.isnan(known[int(count)]):
        return known[int(count)]
    value = math.lgamma(count + 1) + math.lgamma(count * each)
    if count < most:
        known[int(count)] = value
    return value


@inner
def _log_series(y: float, shape: float, power: float, known: Array, most: int) -> float:
    """The sum over the number of pieces, outwards from its largest term (Dunn and Smyth 2005).

    Where the terms make a wide bell, every few of them give the same sum.
    """
    each, log_y = (2 - power) / (power - 1), math.log(y)
    slope = each * (log_y - math.log(power - 1)) + (1 + each) * math.log(shape)
    slope -= math.log(2 - power)
    peak = max(np.floor(shape * math.exp((2 - power) * log_y) / (2 - power) + 0.5), 1.0)
    if not peak < 1e15:
        return -math.inf
    stride = max(np.floor(math.sqrt(peak / (1 + each)) / 2), 1.0)
    top, total = peak * slope - _gammas(peak, each, known, most), 1.0
    for step in (stride, -stride):
        count = peak + step
        while count >= 1:
            log_term = count * slope - _gammas(count, each, known, most) - top
            total, count = total + math.exp(log_term), count + step
            if not log_term > -33:
                break
    return top + math.log(total * stride) - log_y


@routine
def _normaliser(tally: Tally) -> float:
    shape, power, total = shape_of(tally.dispersion), _power(tally.own[0]), 0.0
    known, most = scratch(REMEMBERED), REMEMBERED if tally.size > 8 else 0
    for j in range(most):
        known[j] = math.nan
    for j in range(tally.size):
        if tally.keys[j] > 0:
            total += tally.repeats[j] * _log_series(tally.keys[j], shape, power, known, most)
    return total


@kernel
def _log_densities(y: Array, eta: Array, dispersion: Array, power: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _row(y[i], 0.0, eta[i], dispersion[i], power[i])[0]
        if y[i] > 0:
            out[i] += _log_series(y[i], shape_of(dispersion[i]), power[i], pointer(out), np.intp(0))


class Power(Share):
    statable = False
    edges = ()

    @property
    def bounded(self) -> bool:
        return False

    def described_priors(self, written: Mapping[str, str]) -> dict[str, str]:
        return {self.name: f"uniform({LOWEST}, {HIGHEST})"}

    def printed(self, values: Array) -> list[Array]:
        return [_power.py_func(values[:, 0])]  # type: ignore[attr-defined]

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        if not LOWEST <= printed[self.name] <= HIGHEST:
            raise InputError(f"The true power must be between {LOWEST} and {HIGHEST}.")
        return np.array([(printed[self.name] - LOWEST) / (HIGHEST - LOWEST)])

    def edge_note(self, name: str, value: float) -> str | None:
        if value < LOWEST + 1e-4:
            return "The best power is at its lower limit, as for counts. If they are, use negbin."
        if value > HIGHEST - 1e-4:
            return "The best power is at its upper limit, where the family is all but gamma."
        return None


@dataclass(frozen=True)
class Tweedie(Family):
    unit: float = 1.0  # m

    name = "tweedie"
    links = (LOG,)
    dispersion = SHAPE
    atoms = (0.0,)
    errors = "observed"
    if_misshapen = "a dispersion formula"

    @property
    def variance_text(self) -> str:  # type: ignore[override]
        return f"phi × mean^power, where phi = {self.unit:.6g}^(2 - power)/shape"

    def read(self, source: Source) -> Response:
        y = source.numbers(self.name)
        if source.frame.weights is not None:
            raise InputError("The tweedie family takes no weights. Use a dispersion formula.")
        what = f'In a tweedie model "{source.name}" cannot be negative'
        source.refuse(y < 0, y, what, "Correct it, or use the gaussian or student family.")
        return source.of_numbers(y)

    def suited_to(self, response: Response) -> "Tweedie":
        return replace(self, unit=float(response.y.mean()))

    def parameters(self, response: Response) -> tuple[Parameter, ...]:
        return (Power("power"),)

    def smoothed(self, response: Response) -> Array:
        return (response.y + self.unit) / 2

    def rough_dispersion(self, response: Response, spread: float) -> float:
        return float(np.clip(2 * spread, 0.02, 2.0))

    def noise_floor(self, response: Response) -> float:
        return 0.0

    def residual_variances(self, response: Response, dispersions: Array) -> Array:
        return np.log1p(dispersions**2)

    def extremes(self, response: Response) -> dict[str, Array]:
        return {"only zeros": response.y}

    def _pieces(self, given: Given) -> tuple[Array, Array, Array]:
        """Their mean number, and the shape and scale of each."""
        [power], mean = Power("").printed(given.own[..., None].reshape(-1, 1)), self.mean(given)
        power = power.reshape(given.own.shape)
        number = given.shape * (mean / self.unit) ** (2 - power) / (2 - power)
        each = (2 - power) / (power - 1)
        number = np.maximum(number, 1e-300)
        return number, each, mean / (number * each)

    def variance(self, given: Given) -> Array:
        number, each, scale = self._pieces(given)
        return number * each * (1 + each) * scale**2

    def log_density(self, y: Array, given: Given) -> Array:
        power, log_unit = LOWEST + (HIGHEST - LOWEST) * given.own, math.log(self.unit)
        every = np.broadcast_arrays(y / self.unit, given.eta - log_unit, given.dispersion, power)
        out = np.empty(every[0].shape)
        _log_densities(*(np.array(each, float).ravel() for each in every), out.ravel())
        return out - log_unit * (y > 0)

    def at_most(self, y: Array, given: Given) -> Array:
        number, each, scale = self._pieces(given)
        sd = np.sqrt(number)
        stride = np.maximum(np.floor(sd / np.sqrt(1 + each) / 2), 1)
        first = np.maximum(np.floor(number - 8 * sd), 1)
        total = np.exp(-number) + np.zeros_like(y)
        for step in range(int(np.minimum((16 * sd + 12) / stride, 2000).max())):
            count = first + step * stride
            chance = np.exp(count * np.log(number) - number - special.gammaln(count + 1))
            total += stride * chance * special.gammainc(count * each, np.maximum(y, 0) / scale)
        return np.where(y < 0, 0.0, np.minimum(total, 1.0))

    def from_uniform(self, shares: Array, given: Given) -> Array:
        """The share picks the number of pieces, and what is left of it their sum."""
        number, each, scale = self._pieces(given)
        counts, of_counts = Poisson(LOG), replace(given, eta=np.log(number))
        count = counts.quantile(shares, of_counts)
        below = np.where(count > 0, counts.at_most(np.maximum(count - 1, 0), of_counts), 0.0)
        left = (shares - below) / np.maximum(counts.at_most(count, of_counts) - below, 1e-300)
        total = special.gammaincinv(np.maximum(count, 1) * each, left.clip(1e-12, 1 - 1e-12))
        return np.where(count > 0, np.maximum(scale * total, 1e-300), 0.0)

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        number, each, scale = self._pieces(given)
        count = poisson_draws(number, rng)
        return np.where(count > 0, np.maximum(rng.gamma(count * each, scale), 1e-300), 0.0)

    def compiled(self, response: Response) -> Compiled:
        y, log_unit = response.y / self.unit, math.log(self.unit)
        constant = -log_unit * np.count_nonzero(y)
        return Compiled(y, np.full(len(y), log_unit), _loop, 2.5, constant, _normaliser, keys=y)
