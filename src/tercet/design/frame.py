"""A formula's variables, evaluated on the complete rows of a table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tercet.arrays import Array, Indices, Mask
from tercet.design.censoring import Censoring
from tercet.design.expansion import Centring
from tercet.design.splines import Bends
from tercet.design.terms import Covariate, Factor, Term
from tercet.language.expressions import Node
from tercet.language.formula import Formula
from tercet.language.smooths import Smooth


@dataclass(frozen=True)
class Predictors:
    """The right side of a formula, or the left side of a group term."""

    intercept: bool
    terms: tuple[Term, ...]  # Main effects first, as in R.
    column_names: tuple[str, ...]  # "Intercept" if there is one, then each term's.
    # Given the copies that must fit in memory. A rank test of a thousand groups never needs it.
    make_matrix: Callable[[int], Array]
    centring: Centring | None

    @cached_property
    def matrix(self) -> Array:
        """Columns × rows, C order, treatment coding; aliased columns included."""
        return self.make_matrix(1)

    @cached_property
    def positions(self) -> dict[str, slice]:
        """Where each term's columns are."""
        positions, first = {}, 1 if self.intercept else 0
        for term in self.terms:
            positions[term.name] = slice(first, first + len(term.column_names))
            first += len(term.column_names)
        return positions


@dataclass(frozen=True, slots=True)
class GroupTerm:
    """Effects that vary between the levels of one grouping, with a full covariance matrix."""

    name: str  # "(1|herd)", "(Days|Subject)", "(0+Days|Subject)", "(1|batch:cask)"
    grouping: Factor  # Named "herd" or "batch:cask", with levels such as "A:a".
    effects: Predictors


@dataclass(frozen=True, slots=True)
class SeriesTerm:
    """Correlation between the rows of each group, according to their times."""

    name: str  # "ar1(day|mouse)"
    structure: str  # "ar1"
    time: Covariate | Factor  # A covariate has one column.
    grouping: Factor


@dataclass(frozen=True, slots=True)
class SmoothTerm:
    """The bends of a smooth. Its straight part is the fixed term of the same name."""

    written: Smooth
    bends: Bends
    columns: Array  # Their values, as functions × rows.
    x: Covariate
    by: Factor | None

    @property
    def name(self) -> str:
        return self.written.text

    @property
    def curves(self) -> list[str]:
        """The name of each."""
        plain = f"s({self.written.x.text})"
        return [f"{plain}:{self.by.name}[{x}]" for x in self.by.levels] if self.by else [plain]

    @property
    def codes(self) -> Indices | None:
        return self.by.codes if self.by else None

    def by_curve(self, columns: Array, codes: Indices | None) -> list[Array]:
        """For rows at these levels of `by`."""
        if codes is None:
            return [columns]
        return [columns * (codes == code) for code in range(len(self.curves))]


@dataclass(frozen=True, slots=True)
class Space:
    name: str  # "spatial(east, north)"
    axes: tuple[str, ...]
    coordinates: Array  # Axes × rows.


@dataclass(frozen=True, slots=True)
class Recipe:
    """How the fitted rows were evaluated, so that new rows are treated alike."""

    formula: Formula
    is_numeric: Mapping[tuple[str, bool], bool]  # By column, and whether labels were asked for.
    learnt: dict[Node, Any]  # The centre of scale(x), the recurrence of poly(x, 2), and so on.


@dataclass(frozen=True, slots=True)
class Frame:
    """All that a model needs from the table."""

    formula: str
    rows: Indices  # Positions in the table of the rows used.
    response: Covariate | Factor  # cbind(a, b) is a Covariate with two columns.
    fixed: Predictors
    groups: tuple[GroupTerm, ...]
    series: tuple[SeriesTerm, ...]
    offset: Array  # Zeros where the formula has none.
    weights: Array | None
    columns: tuple[str, ...]  # The table's columns that the model reads.
    notes: tuple[str, ...]  # Rows dropped, and how columns were read.
    recipe: Recipe
    censoring: Censoring | None = None  # Then the response holds a bound, or the middle of two.
    strata: Factor | None = None
    smooths: tuple[SmoothTerm, ...] = ()
    space: Space | None = None

    @property
    def all_groupings(self) -> list[Factor]:
        """Of each group term, and then of any series."""
        return [term.grouping for term in self.groups] + [term.grouping for term in self.series]


@dataclass(frozen=True, slots=True)
class NewRows:
    """A fit's predictors for another table. Arrays hold only its complete rows."""

    matrix: Array  # Columns × rows, centred as the fitted rows were; then any smooths' bends.
    offset: Array
    complete: Mask  # Over all of the table's rows.
    groups: tuple[tuple[Indices, Array], ...]  # Each term's levels (-1 if new) and columns.
    sides: tuple[Array, ...] = ()  # The bases of any predictors other than the mean's.
