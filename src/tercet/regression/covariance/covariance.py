"""What a covariance states: of latent effects, or of a Gaussian response's residuals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import Factor
from tercet.regression.parameters import NONE, Interval, Parameter, Profiler, Share, Written
from tercet.regression.sparse.pattern import Effects, Pattern
from tercet.regression.sparse.reduction import Products, Reduction

# From the rows' cross-products without the covariance, and their columns [X y].
Route = Callable[[Pattern, Products, Array], Reduction]


class SdPrior(NamedTuple):
    """A run of effects whose variances share one prior, which is on their root mean × `total`."""

    name: str  # Under which the user may state it.
    size: int
    printed: float = 1.0  # Converts that to the units in which it is printed.
    total: float = 1.0
    concentration: float = 1.0  # Of the Dirichlet prior on their shares.


class Linear(NamedTuple):
    """Effects with no parameters but Λ, that can mimic any small change of a covariance."""

    effects: list[Effects]
    factor: Array
    noise: float = 1.0  # The share of the residual variance that they leave.


def one_level(rows: int) -> Factor:
    """As an `intercept_grouping`, for effects that are no part of any term's noise."""
    return Factor("", np.zeros(rows, np.intp), ("",))


class Covariance:
    """Its latent effects are b = Λu, for a diagonal block of Λ that it alone can read."""

    name: str  # "(1|herd)", "phylogeny"
    is_term: ClassVar[bool] = False  # Whether it is tested beside the formula's terms.
    relates_levels: ClassVar[bool] = False  # Whether it leaves no independent units.
    correlates_rows: ClassVar[bool] = True  # Otherwise than by groups, as a series or a tree does.

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of its blocks of Λ."""
        return ()

    def effects(self) -> list[Effects]:
        """For each block."""
        return []

    @property
    def intercept_groupings(self) -> tuple[Factor | None, ...]:
        """For each effect: its grouping if it is a random intercept, and else None."""
        return (None,) * sum(self.sizes)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Those that are not part of Λ."""
        return ()

    @property
    def description(self) -> str:
        return self.name

    @property
    def dispersion_term(self) -> str | None:
        """One that it adds to the dispersion's formula."""
        return None

    @property
    def free_groups(self) -> int:
        """How many groups have a whole matrix of free correlations, which tests spend df on."""
        return 0

    def units(self) -> list[tuple[Factor, Array]]:
        """Groupings of independent levels, each with a column whose effect varies by level."""
        return []

    def linearised(self, factor: Array, values: Array) -> Linear | None:
        """For small-sample corrections. With None they take its own `values` as known."""
        return None

    def null(self) -> "Covariance | None":
        """What it is tested against."""
        return None

    def same_as(self, other: "Covariance") -> bool:
        """In another model of the same rows."""
        return type(self) is type(other) and self.name == other.name

    def holds(self, other: "Covariance") -> bool:
        """Whether that one, of another kind, is a special case inside its range."""
        return False

    @property
    def sd_names(self) -> tuple[str, ...]:
        return ()

    @property
    def correlation_names(self) -> tuple[str, ...]:
        return ()

    @property
    def names(self) -> tuple[str, ...]:
        """What is printed of its Λ."""
        return (*self.sd_names, *self.correlation_names)

    def printed(self, factors: Array) -> list[Array]:
        """For each name, from a stack of its Λ."""
        return []

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        raise NotImplementedError

    def interval(self, name: str, first: int, profiler: Profiler) -> Interval:
        """`first` is its first effect in the model's Λ."""
        raise NotImplementedError

    def variances(self, factors: Array) -> dict[str, Array]:
        """What it adds to the variance of an average row, by label, for a stack of its Λ."""
        return {}

    def edge_note(self, name: str, value: float) -> str | None:
        """What to say of a printed estimate that is at the edge of its range."""
        return None

    def sd_priors(self, written: Written) -> list[SdPrior]:
        return []

    def correlation_priors(self, written: Written) -> Array:
        """As `lkj_rows` gives them."""
        return np.empty((0, 2))

    def share_prior(self, written: Written) -> Array:
        """A beta prior on the first of its two effects' share of their variance, if it has one."""
        return NONE

    def described_priors(self, written: Written, sd_text: Callable[[float], str]) -> dict[str, str]:
        """Of its Λ. `sd_text` describes the default prior of an SD, times a unit."""
        return {}


class Residual(Covariance):
    """Correlates the residuals of a Gaussian response, which then need no latent effects."""

    by_reml: ClassVar[bool] = True  # Whether tests estimate its parameters again by REML.
    left_out: ClassVar[str] = "one row, predicted from the rest of its series"

    @property
    def share(self) -> Share | None:
        """A parameter along which the likelihood can have several peaks."""
        return None

    @property
    def row_variances(self) -> Array | None:
        """Their known multiples of sigma², if it sets those."""
        return None

    def check_scatter(self, values: Array, response: str) -> None:
        """Refuse a response, or its residuals, under which the likelihood has no maximum."""

    def ratio_factor(self, df: int) -> float:
        """How far estimating it inflates a likelihood ratio between models of the variances."""
        return 1.0

    def stand_in_effects(self, groups: Sequence[Effects]) -> list[Effects]:
        """Those that its route needs in the pattern, after the model's own."""
        return []

    def route(self, groups: Sequence[Effects], weights: Array, spreads: Array) -> Route | None:
        """None if the rows are independent after all.

        The extras hold the coefficients of `spreads`, which are columns for the rows' log SDs, and
        then its own values.
        """
        raise NotImplementedError

    def draw(self, values: Array, rng: np.random.Generator) -> Array:
        """Residuals, where sigma is 1."""
        raise NotImplementedError

    def given_others(self, values: Array, residuals: Array) -> tuple[Array, Array]:
        """The mean and precision of each such residual, given all the others."""
        raise NotImplementedError

    def exceedances(self, columns: Array, rng: np.random.Generator) -> Iterator[bool] | None:
        """If it has a quick way, in a model of columns [X y] and no other covariance: whether each
        response simulated from `null` favours it as much as y does."""
        return None
