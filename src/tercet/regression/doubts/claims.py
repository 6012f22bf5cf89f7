"""What a doubt is told about a finding, and what it says in return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.terms import Factor, Term, Variable, constant_within
from tercet.inputs.columns.table import Table
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.doubts.assumptions import Anchor
from tercet.regression.likelihood.fits import Fits


@dataclass(frozen=True)
class Claim:
    """A term of the mean or, where there is none, a contrast of the coefficients."""

    variables: tuple[Variable, ...]
    log_ratio: Callable[[], float]
    term: Term | None = None
    contrast: Array = field(default_factory=lambda: np.empty(0))
    wiggle: Wiggle | None = None  # The term's, if it is a smooth.
    of_bends: bool = False  # Whether the claim is only that it is curved.

    @property
    def factors(self) -> list[Factor]:
        return [each for each in self.variables if isinstance(each, Factor)]

    def varying_within(self, grouping: Factor) -> list[Variable]:
        return [each for each in self.variables if not is_constant(each, grouping)]


def is_constant(variable: Variable, grouping: Factor) -> bool:
    values = variable.codes if isinstance(variable, Factor) else variable.values
    return constant_within(values, grouping)


@dataclass(frozen=True)
class Change:
    """How a wider model differs from that as written."""

    options: Mapping[str, Any]  # Of `fit`, or its formula.
    rows: Indices | None = None  # If it uses fewer.
    table: Table | None = None
    remark: str = ""  # On those two.
    blames: tuple[str, str] | None = None  # Another assumption and reason, if it is chosen.


@dataclass(frozen=True)
class Suspicion:
    """An assumption that a claim may rest on."""

    assumption: str  # These three as in `Doubt`.
    reason: str
    # The models to try, in rounds. The first round with any that can be fitted gives its best AIC.
    wider: Callable[[], Sequence[Sequence[Change]]]
    advice: str = ""
    # For the screen: the independent units if they are not the rows; the factors by which their
    # variances may differ; and whether to believe no less scatter than all the rows show together.
    clusters: Factor | None = None
    cells: Sequence[Factor] = ()
    pooled: bool = False
    rough: bool = False  # As in `Screened`.
    screened: bool = True  # False where the data could not vouch for the assumption.
    anchor: Anchor | None = None
    # In place of a screen: whether the conclusion would change, given the fit and the claim's p.
    applies: Callable[[Fits, float], bool] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # These two as in `Wider`.
    same_rows: bool = True
