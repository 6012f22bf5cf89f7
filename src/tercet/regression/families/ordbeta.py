"""Proportions that may be exactly 0 or 1, by ordered beta regression (Kubinec 2023).

Eta plus logistic noise gives a 0 below one cut and a 1 above another. Between them the proportion
is beta, with a mean of expit(eta). An end that the data never reach has no cut.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit
from scipy.special import logit as log_odds

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.numerics.compiled import formula, routine
from tercet.regression.families.beta import Beta, beta_constant, beta_row
from tercet.regression.parameters import Contrast, Parameter, Unpacking, Written
from tercet.regression.response.family import SHAPE, Family, Given, Noise
from tercet.regression.response.links import LOGIT
from tercet.regression.response.loops import Batch, Found, Tally, each_dispersed, logit
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled

NEVER = 1e4  # The cut of an end that is not reached.
PRIOR_DF, PRIOR_SCALE = 3, 2.5  # Of each cut, as of a logistic model's intercept.


@formula
def _row(
    log_y: float, log_rest: float, eta: float, spread: float, low: float, high: float
) -> Found:
    """A 1 comes as a `log_y` of 1, and a 0 as a `log_rest` of 1."""
    is_one, is_zero = max(log_y, 0.0), max(log_rest, 0.0)
    inside = 1.0 - is_one - is_zero
    beta = beta_row(log_y, log_rest, eta if inside else 0.0, spread)
    first, second = logit(inside, is_zero, eta - low), logit(is_one, inside, eta - high)
    return (
        inside * beta[0] + first[0] + second[0],
        inside * beta[1] + first[1] + second[1],
        inside * beta[2] + first[2] + second[2],
    )


@routine
def _with_both(batch: Batch) -> float:
    return each_dispersed(_row, batch, (batch.nuisance[1], batch.nuisance[2]))


@routine
def _with_zeros(batch: Batch) -> float:
    return each_dispersed(_row, batch, (batch.nuisance[1], NEVER))


@routine
def _with_ones(batch: Batch) -> float:
    return each_dispersed(_row, batch, (-NEVER, batch.nuisance[1]))


@routine
def _normaliser(tally: Tally) -> float:
    """Of the rows inside. The key is whether there are two cuts."""
    gap = math.log(-math.expm1(tally.own[0] - tally.own[1])) if tally.keys[0] else 0.0
    return tally.repeats[0] * (beta_constant(tally.dispersion) + gap)


@routine
def _unpack(given: Unpacking) -> float:
    """θ is the first cut, and then the log of any gap."""
    total, given.values[0] = 0.0, given.theta[0]
    if given.size > 1:
        total = math.log(2.0) + given.theta[1]
        given.values[1] = given.theta[0] + math.exp(given.theta[1])
    for j in range(given.size):
        squared = (given.values[j] / PRIOR_SCALE) ** 2
        total += given.prior[0] - (PRIOR_DF + 1) / 2 * math.log1p(squared / PRIOR_DF)
    return total


@dataclass(frozen=True)
class Ends(Parameter):
    """The cuts."""

    reached: tuple[float, ...]
    rough: Array = field(compare=False)

    unpack = _unpack

    @property
    def start(self) -> Array:
        return self.rough

    def theta(self, values: Array) -> Array:
        return np.append(values[0], np.log(np.diff(values)))

    def moderated(self, values: Array) -> Array:
        return values.clip(np.array([-15, -14])[: self.size], np.array([14, 15])[: self.size])

    def prior(self, written: Written) -> Array:
        gammas = math.lgamma((PRIOR_DF + 1) / 2) - math.lgamma(PRIOR_DF / 2)
        return np.array([gammas - math.log(PRIOR_SCALE * math.sqrt(PRIOR_DF * math.pi))])

    def draw(self, prior: Array, count: int, rng: np.random.Generator) -> Array:
        cuts = np.sort(PRIOR_SCALE * rng.standard_t(PRIOR_DF, (count, self.size)))
        return np.column_stack([cuts[:, 0], np.log(np.diff(cuts))])

    def described_priors(self, written: Written) -> dict[str, str]:
        return {"thresholds": f"student_t({PRIOR_DF}, 0, {PRIOR_SCALE})"}

    def check(self, values: Array) -> None:
        if not (np.diff(values) > 0).all():
            raise InputError("The true threshold[1] must be above threshold[0].")

    def contrasts(self, intercept: Array) -> Mapping[str, Contrast]:
        pairs = zip(self.reached, np.eye(1 + self.size)[1:], strict=True)
        return {f"threshold[{end:g}]": Contrast(0 * intercept, own) for end, own in pairs}


@dataclass(frozen=True)
class Ordbeta(Family):
    reached: tuple[float, ...] = (0.0, 1.0)

    name = "ordbeta"
    other_names = ("orderedbeta",)
    links = (LOGIT,)
    dispersion = SHAPE
    variance_text = "mean(1 - mean)/(1 + shape), between 0 and 1"
    atoms = (0.0, 1.0)
    bends_mean = True
    log_concave = False
    errors = "observed"
    prior_df = Beta.prior_df
    if_misshapen = "a dispersion formula"

    @property
    def _beta(self) -> Beta:
        return Beta(self.link)

    def read(self, source: Source) -> Response:
        y, name = source.numbers(self.name), source.name
        if source.frame.weights is not None:
            raise InputError("The ordbeta family takes no weights. For trials, use binomial.")
        what = f'In an ordbeta model "{name}" must lie from 0 to 1'
        source.refuse((y < 0) | (y > 1), y, what, "Divide percentages by 100.")
        if (inside := (y > 0) & (y < 1)).all():
            raise InputError(f'"{name}" is never exactly 0 or 1. Use the family "beta".')
        if len(np.unique(y[inside])) < 3:
            raise InputError(
                f'"{name}" has under three different values between 0 and 1, too few to show their '
                'scatter. Use the family "binomial" or "ordinal".'
            )
        return source.of_numbers(y)

    def suited_to(self, response: Response) -> "Ordbeta":
        return replace(self, reached=tuple(end for end in self.atoms if (response.y == end).any()))

    def _inside(self, response: Response) -> Response:
        inside = (response.y > 0) & (response.y < 1)
        return replace(response, y=response.y[inside], size=response.size[inside])

    def parameters(self, response: Response) -> tuple[Parameter, ...]:
        y = response.y
        below = np.array([(y == 0).sum() + 0.5, (y < 1).sum() + 1.0]) / (len(y) + 1.5)
        cuts = log_odds(self._inside(response).y.mean()) + log_odds(below)
        return (Ends(self.reached, cuts[np.array(self.reached, int)]),)

    def smoothed(self, response: Response) -> Array:
        inside = self._inside(response).y
        return response.y.clip(*np.quantile(inside, [0.1, 0.9]))

    def rough_dispersion(self, response: Response, spread: float) -> float:
        return max(self._beta.rough_dispersion(self._inside(response), spread), 0.05)

    def noise(self, response: Response) -> Noise:
        return self._beta.noise(self._inside(response))

    def extremes(self, response: Response) -> dict[str, Array]:
        return {"only zeros": response.y, "only ones": 1 - response.y}

    def _chances(self, given: Given) -> Iterator[Array]:
        """Of a 0, of a proportion between, and of a 1."""
        cuts = dict(zip(self.reached, np.moveaxis(given.own[..., None], -2, 0), strict=True))
        low, high = cuts.get(0.0, -NEVER) - given.eta, cuts.get(1.0, NEVER) - given.eta
        yield expit(low)
        yield expit(high) * expit(-low) * -np.expm1(low - high)
        yield expit(-high)

    def mean(self, given: Given) -> Array:
        _, inside, one = self._chances(given)
        return one + inside * expit(given.eta)

    def variance(self, given: Given) -> Array:
        _, inside, one = self._chances(given)
        squares = one + inside * (self._beta.variance(given) + expit(given.eta) ** 2)
        return np.maximum(squares - self.mean(given) ** 2, 0.0)

    def log_density(self, y: Array, given: Given) -> Array:
        zero, inside, one = (np.log(np.maximum(each, 1e-300)) for each in self._chances(given))
        between = inside + self._beta.log_density(np.where(y % 1, y, 0.5), given)
        return np.where(y == 0, zero, np.where(y == 1, one, between))

    def at_most(self, y: Array, given: Given) -> Array:
        zero, inside, one = self._chances(given)
        return zero * (y >= 0) + inside * self._beta.at_most(y.clip(0, 1), given) + one * (y >= 1)

    def quantile(self, shares: Array, given: Given) -> Array:
        zero, inside, one = self._chances(given)
        between = self._beta.quantile(((shares - zero) / inside.clip(1e-300)).clip(0, 1), given)
        return np.where(shares <= zero, 0.0, np.where(shares > 1 - one, 1.0, between))

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        (zero, _, one), shares = self._chances(given), rng.random(given.eta.shape)
        between = self._beta.draw(given, rng)
        return np.where(shares < zero, 0.0, np.where(shares > 1 - one, 1.0, between))

    def compiled(self, response: Response) -> Compiled:
        y, inside = response.y, (response.y > 0) & (response.y < 1)
        beta = self._beta.compiled(self._inside(response))
        log_y, log_rest = (y == 1).astype(float), (y == 0).astype(float)
        log_y[inside], log_rest[inside] = beta.y, beta.other
        loop = _with_both if len(self.reached) > 1 else (_with_zeros, _with_ones)[1 in self.reached]
        keys = np.full(len(y), len(self.reached) - 1.0)
        return Compiled(log_y, log_rest, loop, 9.0, beta.constant, _normaliser, keys, 1.0 * inside)
