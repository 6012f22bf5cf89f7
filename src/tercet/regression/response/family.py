"""What a family states. Engines and answers ask it for these, and never which family it is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from tercet.arrays import Array
from tercet.design.censoring import Censoring
from tercet.regression.parameters import Parameter
from tercet.regression.response.links import Link
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled, Rows, make_rows, row_derivatives

CERTAIN = 16  # Log odds that only an infinite estimate reaches.


@dataclass(frozen=True, slots=True)
class Dispersion:
    """Engines hold a value that grows with the scatter. This power of it is printed."""

    name: str
    power: int

    @property
    def has_units(self) -> bool:
        """Whether it is an SD on the scale of the linear predictor."""
        return self.power == 1


SIGMA, SHAPE = Dispersion("sigma", 1), Dispersion("shape", -2)


class Noise(NamedTuple):
    """s₀², the variance of one observation on the link scale, at a dispersion d.

    It is constant + squares × d² + trigammas × trigamma(share/d²).
    """

    constant: float = 0.0
    squares: float = 0.0
    trigammas: float = 0.0
    share: float = 1.0

    @property
    def text(self) -> str:
        """Empty where it is constant."""
        if self.trigammas:
            times = "" if self.trigammas == 1 else f"{self.trigammas:g} "
            over = "" if self.share == 1 else f"/{1 / self.share:.3g}"
            return f"{times}trigamma(shape{over})"
        return f"{self.squares:.3g} sigma²".removeprefix("1 ") if self.squares else ""

    def variances(self, dispersions: Array) -> Array:
        if self.trigammas:
            return self.trigammas * special.polygamma(1, self.share * dispersions**-2.0)
        return self.constant + self.squares * dispersions**2


@dataclass(frozen=True, slots=True)
class Given:
    """What sets each row's distribution. All are for rows, or for draws × rows."""

    eta: Array
    size: Array  # Trials, frequencies or precisions.
    dispersion: Array | float
    own: Array  # The values of the family's other parameters, with those in place of rows.
    censoring: Censoring | None = None  # Of the fitted rows. It then says what each y stands for.

    @property
    def shape(self) -> Array:
        """Kept where gamma functions of it still have digits to spare."""
        return np.maximum(self.dispersion, 1e-4) ** -2.0


@dataclass(frozen=True)
class Family:
    """The distribution of a response. Subclass `Measurements`, `Counts` or `Outcomes`."""

    link: Link

    name: ClassVar[str]
    other_names: ClassVar[tuple[str, ...]] = ()
    links: ClassVar[tuple[Link, ...]]  # The default first.
    dispersion: ClassVar[Dispersion | None] = None
    variance_text: ClassVar[str | None] = None
    limit: ClassVar[type["Family"] | None] = None  # What it becomes with a dispersion of zero.

    continuous: ClassVar[bool] = False
    inflatable: ClassVar[bool] = False  # Whether it is for counts, which may have extra zeros.
    truncated: ClassVar[bool] = False  # Whether it is for counts that cannot be zero.
    atoms: ClassVar[tuple[float, ...]] = ()  # Values that a measurement can have exactly.
    ordered: ClassVar[bool] = False  # Whether thresholds take the place of its intercept.
    bends_mean: ClassVar[bool] = False  # Whether its mean is not the inverse link of a line in eta.
    # How many sets of coefficients it has, and what each adds to each of the layers of `Rows`.
    predictors: ClassVar[int] = 1
    layers: ClassVar[Array] = np.ones((1, 1))
    categorical: ClassVar[bool] = False  # Whether its data may give only the signs of eta.
    normal: ClassVar[bool] = False  # Whether the link of the response itself is normal.
    quasi: ClassVar[bool] = False  # Whether it has a mean and a variance, but no likelihood.
    shifts_mean: ClassVar[bool] = False  # Whether its mean depends on the dispersion.
    centre: ClassVar[str] = "geometric mean"  # Then, what eta describes in its place.
    takes_censoring: ClassVar[bool] = False
    if_censored: ClassVar[type["Family"] | None] = None  # The same family, for a censored response.
    # Whether its likelihood compares the rows with each other. It then has no intercept, and is no
    # sum over rows.
    partial: ClassVar[bool] = False
    log_concave: ClassVar[bool] = True  # In eta.
    # Whether it is a Student's t about eta, with 1/df as its first parameter.
    heavy_tailed: ClassVar[bool] = False
    # Standard errors come from the "observed" information or, as in R's glm, from the "expected",
    # which for "pearson" is scaled by Pearson's dispersion.
    errors: ClassVar[str] = "expected"
    exact_slopes: ClassVar[bool] = False  # Whether it has `own_scores` and `information`.
    prior_df: ClassVar[int] = 3  # Of the default Student priors.
    twin: ClassVar[str] = ""  # The quasi family of an ordinary one, and the other way round.
    # What to try for a likelihood, for more scatter and for other tails.
    # In the last, {logged} stands for the formula with the log of its response.
    with_likelihood: ClassVar[str] = ""
    if_dispersed: ClassVar[str] = ""
    if_misshapen: ClassVar[str] = "a transformed response"
    # What it assumes of the scatter, and the families that verdicts turn to if that is in doubt.
    scatter_text: ClassVar[str] = ""
    wider: ClassVar[tuple[str, ...]] = ()

    @property
    def is_scaled_by_residuals(self) -> bool:
        """Whether its squared `working` residuals estimate its variance well."""
        return self.quasi or (self.continuous and not self.takes_censoring)

    @property
    def counted(self) -> bool:
        """Whether the response is whole numbers."""
        return not (self.continuous or self.atoms or self.partial)

    @property
    def least_variance(self) -> float:
        """A row with less is fitted exactly, as under separation."""
        return 1e-9 if self.counted else 0.0

    # The response.

    def read(self, source: Source) -> Response:
        raise NotImplementedError

    def suited_to(self, response: Response) -> "Family":
        """With any constants that it takes from the data, and keeps for simulated data."""
        return self

    def parameters(self, response: Response) -> tuple[Parameter, ...]:
        """Those of its own, besides the dispersion."""
        return ()

    def observed(self, y: Array, size: Array) -> Array:
        """On the scale of the mean."""
        return y

    def smoothed(self, response: Response) -> Array:
        """A first guess at each row's mean, which the link can take."""
        raise NotImplementedError

    def first_guess(self, response: Response) -> Array:
        """At eta."""
        return self.link.forward(self.smoothed(response))

    def rough_dispersion(self, response: Response, spread: float) -> float:
        """`spread` is the SD of the least-squares residuals on the link scale."""
        return 0.5 if self.dispersion else 0.0

    def noise(self, response: Response) -> Noise:
        return Noise(self.link.noise_variance)

    def noise_floor(self, response: Response) -> float:
        """The variance on the link scale is roughly in proportion to this plus dispersion²."""
        return 0.0 if self.dispersion else 1.0

    def residual_variances(self, response: Response, dispersions: Array) -> Array:
        """On the link scale, to set beside the variances of the groups."""
        return self.noise(response).variances(dispersions)

    def extremes(self, response: Response) -> dict[str, Array]:
        """For each way to be at an end of the range, by its words: how far each row is from it."""
        return {}

    # Each row's distribution.

    def mean_shift(self, given: Given) -> Array | float:
        """What the link of the mean adds to eta."""
        return 0.0

    def mean(self, given: Given) -> Array:
        return self.link.inverse(given.eta + self.mean_shift(given))

    def variance(self, given: Given) -> Array:
        """Of what is `observed`."""
        raise NotImplementedError

    def log_density(self, y: Array, given: Given) -> Array:
        """With every constant."""
        raise NotImplementedError

    def at_most(self, y: Array, given: Given) -> Array:
        """The distribution function, at values that can occur."""
        raise NotImplementedError

    def below(self, y: Array, given: Given) -> Array:
        """Of a measurement. It is less than `at_most` at an atom, or where that is censored."""
        return self.at_most(np.where(np.isin(y, self.atoms), np.nextafter(y, -1), y), given)

    def from_uniform(self, shares: Array, given: Given) -> Array:
        """Draws that change little when the parameters do."""
        return self.quantile(shares, given)

    def quantile(self, shares: Array, given: Given) -> Array:
        """The least y with `at_most` reaching each share. This search serves for whole numbers."""
        every = np.broadcast_arrays(shares, given.eta, given.size, given.dispersion)
        shares, eta, size, dispersion = (each.ravel() for each in every)
        given = replace(given, eta=eta, size=size, dispersion=dispersion)
        guess = self.mean(given) + np.sqrt(self.variance(given)) * special.ndtri(shares.clip(1e-9))
        trial = np.floor(guess / self.observed(np.ones(1), size)).clip(0, 1e15)
        low, high, stride = np.full(len(eta), -1.0), np.full(len(eta), np.inf), 1.0
        while len(at := np.flatnonzero((high - low > 1) & (low < 1e15))):
            own = replace(given, eta=eta[at], size=size[at], dispersion=dispersion[at])
            enough = ~(self.at_most(trial[at], own) < shares[at])
            high[at[enough]], low[at[~enough]] = trial[at[enough]], trial[at[~enough]]
            # Away from the guess in growing strides until y is passed, and then by halves.
            middle = np.floor((low + high) / 2)
            trial = np.where(np.isinf(high), low + stride, np.maximum(middle, high - stride))
            stride *= 2
        return (low + 1).reshape(every[0].shape)

    def chances(self, given: Given) -> Array:
        """Of each category, before the axes of eta, if the response has categories."""
        raise NotImplementedError

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        """As `Response.y` holds them."""
        raise NotImplementedError

    def working(self, y: Array, given: Given) -> tuple[Array, Array]:
        """Residuals on the link scale, and their precisions, as in weighted least squares."""
        errors = self.observed(y, given.size) - self.mean(given)
        return self.linearised(errors, self.variance(given), self.mean_slope(given))

    def mean_slope(self, given: Given) -> Array:
        """In eta."""
        if not self.bends_mean:
            return self.link.slope(given.eta)
        up, down = (self.mean(replace(given, eta=given.eta + step)) for step in (1e-4, -1e-4))
        return (up - down) / 2e-4

    def linearised(self, errors: Array, variance: Array, slope: Array) -> tuple[Array, Array]:
        slope = np.maximum(slope, 1e-150)
        usable = variance > self.least_variance
        return np.where(usable, errors / slope, 0), np.where(usable, slope**2 / variance, 1e-12)

    # For the engines.

    def compiled(self, response: Response) -> Compiled:
        raise NotImplementedError

    def rows(self, response: Response, dispersion: Array, zeros: Array) -> Rows:
        """With these columns for the dispersion and for extra zeros."""
        own = sum(parameter.size for parameter in self.parameters(response))
        return make_rows(
            self.compiled(response),
            dispersion,
            zeros,
            own,
            log_concave=self.log_concave and (self.truncated or not len(zeros)),
            heavy_tailed=self.heavy_tailed,
        )

    def margins(
        self, rows: Rows, base: Array, nuisance: Array
    ) -> Iterator[tuple[Array, Array | slice, Array]]:
        """Sets of functions that can fit rows perfectly by being very high or very low.

        Each is the linear predictor of some rows, plus a linear function of the family's own
        parameters. Yields that function (parameters × rows), the rows, and +1, -1 or 0 for each.
        """
        if not self.continuous:
            _, scores, weights = row_derivatives(rows, base, nuisance)
            perfect = np.abs(scores) + np.abs(weights) < 1e-7
            yield np.empty((0, len(base))), slice(None), np.where(rows.y > 0, 1, -1) * perfect

    def log_evidence_shift(self, response: Response) -> float:
        """What the integral of `compiled` lacks."""
        return 0.0

    def own_scores(self, rows: Rows, base: Array, nuisance: Array) -> Array:
        """Without groups, the log-likelihood's gradient in the family's own parameters."""
        raise NotImplementedError

    def information(self, rows: Rows, design: Array, base: Array, nuisance: Array) -> Array:
        """Likewise observed, for those and then the coefficients."""
        raise NotImplementedError
