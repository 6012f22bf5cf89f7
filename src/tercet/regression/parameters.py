"""The parameters besides the mean's coefficients and the group effects' Λ.

They share one `nuisance` array: the dispersion, then the `extra` values of each `Parameter`. A
parameter has three sets of coordinates besides those values: the optimiser's, the sampler's θ, and
what is printed. It alone knows how they are related.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from scipy import special

from tercet.arrays import Array, Indices
from tercet.errors import InputError
from tercet.language.prior_text import parse_prior
from tercet.numerics.compiled import Kernel, routine
from tercet.regression.sparse.charts import Chart

Interval = tuple[float, float]
Written = Mapping[str, str]  # The priors that the user stated, by name.
NONE = np.empty(0)
QUARTER_TURN = math.pi / 2
NEARLY_ZERO = 3e-3  # A coordinate this small is tried at exactly zero.
EDGE = 7.0  # A peak may lie where θ is infinite. No mode does, so a start is brought in to this.


class Contrast(NamedTuple):
    """A linear function of the coefficients and, if it has a part for them, the nuisance values."""

    coefficients: Array
    nuisance: Array = NONE  # Its first entry multiplies the log of the dispersion.
    constant: float = 0.0

    @property
    def row(self) -> Array:
        return np.append(self.nuisance, self.coefficients)

    def of_nuisance(self, nuisance: Array) -> Array | float:
        """All but the coefficients' part, at one point or at each of a stack."""
        if not self.nuisance.size:
            return self.constant
        total = nuisance[..., 1:] @ self.nuisance[1:] + self.constant
        if self.nuisance[0]:
            total = total + self.nuisance[0] * np.log(nuisance[..., 0])
        return total


class Unpacking(NamedTuple):
    """What a parameter's `unpack` is given. The arrays are bare pointers."""

    size: int
    theta: Array
    values: Array
    prior: Array


class Profiler(Protocol):
    """Finds the ends of profile intervals, for a parameter or covariance that knows the way."""

    block_of: Indices

    def interval(self, name: str) -> Interval:
        """Of another printed value."""

    def of_sd(self, name: str, chart: Chart, index: int, printed: float = 1.0) -> Interval:
        """Of a coordinate of Λ that is an SD, times `printed`."""

    def of_angle(self, chart: Chart, index: int, largest: float) -> Array:
        """Of a coordinate of Λ that lies from zero to `largest`."""

    def of_coordinate(self, parameter: "Parameter", index: int, limits: Interval) -> Array:
        """Of a parameter's own. It may have other coordinates than the model's equal of it."""


class Parameter:
    """A run of the extra values. Equal parameters have the same values and prior."""

    # Compiled: from θ it writes the values, and returns the log prior density of θ.
    unpack: ClassVar[Kernel | None] = None
    even: ClassVar[bool] = False  # Whether symmetry makes a coordinate of zero stationary.
    # Coordinates that are tried after a climb, which could only creep towards them.
    edges: ClassVar[tuple[float, ...]] = ()

    @property
    def start(self) -> Array:
        """Rough values."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    def bounded(self) -> bool:
        """Whether the model without it lies at the edge of its range."""
        return False

    def values(self, coordinates: Array) -> Array:
        """From the optimiser's, for one point or a stack."""
        return coordinates

    def coordinates(self, values: Array) -> Array:
        return values

    def loosened(self, coordinates: Array) -> Array:
        """Moved off any point where symmetry alone makes the gradient zero."""
        return coordinates

    def unbounded(self) -> "Parameter":
        """With coordinates that cannot leave its range, where the data alone may not stop them."""
        return self

    def theta(self, values: Array) -> Array:
        """The inverse of `unpack`."""
        raise NotImplementedError

    def moderated(self, values: Array) -> Array:
        """Near these, and where a posterior could have a mode."""
        return values

    def prior(self, written: Written) -> Array:
        """The constants that `unpack` and `draw` read."""
        return NONE

    def draw(self, prior: Array, count: int, rng: np.random.Generator) -> Array:
        """θ from its prior, as draws × size."""
        return np.zeros((count, self.size))

    def described_priors(self, written: Written) -> dict[str, str]:
        return {}

    def contrasts(self, intercept: Array) -> Mapping[str, Contrast | None]:
        """What is printed among the coefficients, with None for what cannot be estimated.

        `intercept` gives the mean's. The nuisance part is for the dispersion and these values.
        """
        return {}

    @property
    def names(self) -> tuple[str, ...]:
        """What is printed after the coefficients."""
        return ()

    def printed(self, values: Array) -> list[Array]:
        """For each name, from draws × values."""
        return []

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        raise NotImplementedError

    def check(self, values: Array) -> None:
        """Refuse impossible values that came from the user's choice of its contrasts."""

    def interval(self, name: str, profiler: Profiler) -> Interval:
        raise NotImplementedError

    def edge_note(self, name: str, value: float) -> str | None:
        """What to say of a printed estimate that is at the edge of its range."""
        return None


class Angle(Parameter):
    """One value, `top` × sin²(angle), so that both ends of its range are ordinary points."""

    top: ClassVar[float] = 1.0
    inward: ClassVar[tuple[float, float]] = (0.1, 0.1)  # The steps off each end.
    even = True

    def values(self, coordinates: Array) -> Array:
        return self.top * np.sin(coordinates) ** 2

    def coordinates(self, values: Array) -> Array:
        return np.arcsin(np.sqrt(values / self.top))

    def loosened(self, coordinates: Array) -> Array:
        [angle] = coordinates
        if abs(math.sin(2 * angle)) >= NEARLY_ZERO:
            return coordinates
        near_zero = math.cos(2 * angle) > 0
        return coordinates + (self.inward[0] if near_zero else -self.inward[1])

    def interval(self, name: str, profiler: Profiler) -> Interval:
        angles = profiler.of_coordinate(self, 0, (0.0, QUARTER_TURN))
        lower, upper = np.sort(self.printed(self.values(angles)[:, None])[0])
        return float(lower), float(upper)


@routine
def _unpack_share(given: Unpacking) -> float:
    """θ is half the log odds."""
    odds = math.exp(2 * given.theta[0])
    given.values[0] = 1 / (1 + 1 / odds)
    a, b, constant = given.prior[0], given.prior[1], given.prior[2]
    return constant + math.log(2.0) - a * math.log1p(1 / odds) - b * math.log1p(odds)


def beta_prior(name: str, written: Written) -> Array:
    """Its two shapes and its log constant. The default is uniform."""
    law, shapes = parse_prior(written.get(name, "beta(1, 1)"))
    if (law, shapes) == ("uniform", (0, 1)):
        law, shapes = "beta", (1.0, 1.0)
    if law != "beta" or len(shapes) != 2 or not 0.1 <= min(shapes) <= max(shapes) <= 1e4:
        raise InputError(
            f'The prior for {name} must be like "beta(2, 2)", with 0.1 to 10,000 inside.'
        )
    return np.array([*shapes, -special.betaln(*shapes)])


@dataclass(frozen=True)
class Share(Angle):
    """A strength of correlation from 0 to 1, printed as it is. Its prior is a beta."""

    name: str
    unpack = _unpack_share
    edges: ClassVar[tuple[float, ...]] = (0.0, QUARTER_TURN)
    inward = (0.1, 0.003)
    statable: ClassVar[bool] = True  # Whether the user may state its prior.

    @property
    def start(self) -> Array:
        return np.array([0.5])

    @property
    def bounded(self) -> bool:
        return True

    def grid(self, count: int) -> Array:
        """Values that meet every peak. Those near the ends can be narrow."""
        return self.values(QUARTER_TURN * (1 - np.cos(np.linspace(0.15, math.pi - 0.1, count))) / 2)

    def theta(self, values: Array) -> Array:
        return np.clip(special.logit(values) / 2, -EDGE, EDGE)

    def prior(self, written: Written) -> Array:
        if self.name in written and not self.statable:
            raise InputError(f"The prior on {self.name} cannot be changed. Leave it out.")
        return beta_prior(self.name, written)

    def draw(self, prior: Array, count: int, rng: np.random.Generator) -> Array:
        return special.logit(rng.beta(prior[0], prior[1], (count, 1))) / 2

    def described_priors(self, written: Written) -> dict[str, str]:
        return {self.name: written.get(self.name, "uniform(0, 1)")}

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def printed(self, values: Array) -> list[Array]:
        return [values[:, 0]]

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        if not 0 <= printed[self.name] <= 1:
            raise InputError(f"The true value of {self.name} must be between 0 and 1.")
        return np.array([printed[self.name]])


@dataclass(frozen=True)
class Layout:
    """Where each parameter lies among the extras: the family's, predictors', then covariances'."""

    parameters: tuple[Parameter, ...] = ()

    @cached_property
    def _places(self) -> list[slice]:
        ends = accumulate(each.size for each in self.parameters)
        return [
            slice(end - each.size, end) for each, end in zip(self.parameters, ends, strict=True)
        ]

    def __iter__(self) -> Iterator[tuple[Parameter, slice]]:
        return zip(self.parameters, self._places, strict=True)

    def place(self, parameter: Parameter) -> slice:
        return self._places[self.parameters.index(parameter)]

    @cached_property
    def size(self) -> int:
        return sum(each.size for each in self.parameters)

    @cached_property
    def start(self) -> Array:
        return np.concatenate([NONE, *(each.start for each in self.parameters)])

    def values(self, coordinates: Array) -> Array:
        values = coordinates.copy()
        for parameter, place in self:
            values[..., place] = parameter.values(coordinates[..., place])
        return values

    def coordinates(self, extra: Array) -> Array:
        return np.concatenate([NONE, *(each.coordinates(extra[at]) for each, at in self)])

    def loosened(self, coordinates: Array) -> Array:
        return np.concatenate([NONE, *(each.loosened(coordinates[at]) for each, at in self)])

    def theta(self, extra: Array) -> Array:
        return np.concatenate([NONE, *(each.theta(extra[at]) for each, at in self)])

    def moderated(self, extra: Array) -> Array:
        return np.concatenate([NONE, *(each.moderated(extra[at]) for each, at in self)])

    def unbounded(self) -> "Layout":
        return Layout(tuple(each.unbounded() for each in self.parameters))

    def using(self, parameter: Parameter) -> "Layout":
        """With this one's coordinates, in place of those of its equal."""
        return Layout(tuple(parameter if each == parameter else each for each in self.parameters))

    def contrasts(self, intercept: Array) -> dict[str, Contrast | None]:
        found: dict[str, Contrast | None] = {}
        for parameter, place in self:
            for name, own in parameter.contrasts(intercept).items():
                found[name] = None if own is None else self._spread(own, place)
        return found

    def _spread(self, own: Contrast, place: slice) -> Contrast:
        nuisance = np.zeros(1 + self.size)
        nuisance[0], nuisance[1:][place] = own.nuisance[0], own.nuisance[1:]
        return own._replace(nuisance=nuisance)
