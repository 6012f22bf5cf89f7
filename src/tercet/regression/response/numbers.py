"""The two kinds of family whose response is one column of numbers."""

from typing import ClassVar

import numpy as np

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.regression.response.family import Family, Given
from tercet.regression.response.links import LOG, Link
from tercet.regression.response.response import Response, Source


class Measurements(Family):
    continuous = True
    prior_df = 1  # Their noise is estimated on the link scale.
    positive: ClassVar[bool] = False

    def check(self, y: Array, source: Source) -> None:
        """Refuse any value outside the family's range."""
        if self.positive:
            what = f'In a {self.name} model "{source.name}" must be above zero'
            others = "for amounts that can be zero, tweedie"
            source.refuse(y <= 0, y, what, f"For counts use negbin; {others}.")

    def read(self, source: Source) -> Response:
        y = source.numbers(self.name)
        if source.frame.weights is not None and not self.normal:
            raise InputError(f"The {self.name} family takes no weights. The gaussian family does.")
        self.check(y, source)
        return source.of_numbers(y)

    def smoothed(self, response: Response) -> Array:
        return response.y

    def rough_dispersion(self, response: Response, spread: float) -> float:
        return min(0.6 * spread, 1.0)


class Counts(Family):
    links: ClassVar[tuple[Link, ...]] = (LOG,)
    inflatable = True
    if_misshapen = 'zi="~ 1"'

    def read(self, source: Source) -> Response:
        y, counts = source.numbers(self.name), f'The counts in "{source.name}"'
        if source.frame.weights is not None:
            raise InputError(
                f"The {self.name} family takes no weights. For counts over different areas or "
                "times, add offset(log(exposure)) to the formula."
            )
        advice = "Correct it, or use the gaussian family for measurements."
        source.refuse(y < 0, y, f"{counts} cannot be negative", advice)
        if not self.quasi:
            advice = "For a rate, model the count and add offset(log(exposure))."
            y = source.whole(y, f"{counts} must be", advice)
        return source.of_numbers(y)

    def smoothed(self, response: Response) -> Array:
        return response.y + 0.5

    def residual_variances(self, response: Response, dispersions: Array) -> Array:
        # Nakagawa, Johnson and Schielzeth's (2017) lognormal approximation.
        mean = response.y.mean()
        return np.log1p(self.count_variance(np.array(mean), dispersions) / mean**2)

    def extremes(self, response: Response) -> dict[str, Array]:
        return {"only zeros": response.y}

    def count_variance(self, mean: Array, dispersion: Array | float) -> Array:
        raise NotImplementedError

    def log_zero(self, given: Given) -> Array:
        """The log chance of a zero. This and `above` keep their digits where nearly all are."""
        raise NotImplementedError

    def above(self, y: Array, given: Given) -> Array:
        raise NotImplementedError

    def variance(self, given: Given) -> Array:
        return self.count_variance(self.mean(given), given.dispersion)


def poisson_draws(mean: Array, rng: np.random.Generator) -> Array:
    # NumPy refuses means near 2^63, which a heavy-tailed draw can reach.
    return rng.poisson(np.minimum(mean, 1e18)).astype(float)


def gamma_draws(mean: Array, dispersion: Array | float, rng: np.random.Generator) -> Array:
    """`dispersion` is their SD over their mean."""
    spread = np.maximum(np.square(dispersion), 1e-15)
    return np.maximum(mean * rng.gamma(1 / spread, spread, np.shape(mean)), 1e-300)


def beta_draws(mean: Array, dispersion: Array | float, rng: np.random.Generator) -> Array:
    shape = 1 / np.maximum(np.square(dispersion), 1e-15)
    a, b = np.maximum(shape * mean, 1e-300), np.maximum(shape * (1 - mean), 1e-300)
    return rng.beta(a, b).clip(1e-300, 1 - 1e-16)
