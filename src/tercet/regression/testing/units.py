"""How many independent units carry a hypothesis: between–within df (Pinheiro and Bates 2000)."""

from typing import NamedTuple

import numpy as np

from tercet.arrays import Array
from tercet.design.design import Design
from tercet.design.terms import Factor
from tercet.regression.model.model import Model
from tercet.regression.model.replication import is_nested

# Under these, the large-sample references reject too often.
FEW_GROUPS = 20  # Beyond the coefficients that they pay for.
FEW_CORRELATED_ROWS = 100  # Likewise, on a tree or in a series.
WHOLLY, MOSTLY = 1 - 1e-9, 0.5


class Stratum(NamedTuple):
    """One effect of one grouping."""

    units: int
    spare: int  # Those left after the coefficients that lie wholly between them.
    directions: Array  # Columns in the design's basis,
    shares: Array  # and the share of each one's sum of squares that lies between the units.

    def carries(self, rows: Array, share: float) -> Array:
        sets = rows.reshape(len(rows), rows.shape[1] // len(self.shares), len(self.shares))
        along = np.abs(sets @ self.directions[:, self.shares > share]).max(axis=(1, 2), initial=0)
        return along > 1e-6 * np.linalg.norm(rows, axis=1)


def _stratum(design: Design, grouping: Factor, column: Array, outer: int) -> Stratum:
    squares = np.bincount(grouping.codes, column**2) / design.rows
    sums = design.sums_by_cell(grouping.codes, column)
    shares, directions = np.linalg.eigh(sums / np.maximum(squares, 1e-300) @ sums.T)
    units = len(grouping.levels) - outer
    return Stratum(units, units - int((shares > WHOLLY).sum()), directions, shares)


class Units:
    """Hypotheses are rows in the design's basis, all said to be zero."""

    def __init__(self, model: Model, of_zeros: bool = False) -> None:
        self.model, self.rows_left = model, model.n - model.design.rank
        effects = [each for covariance in model.covariances for each in covariance.units()]
        design, self.strata = model.design, []
        if of_zeros and model.zeros:
            design = model.zeros.design
            effects = [each for own in model.zero_groups for each in own.block.units()]
        for grouping, column in effects:
            plain = _stratum(design, grouping, column, 0)
            # Plots also pay for their blocks, unless the coefficients that they pay for already do.
            for other, theirs in effects:
                coarser = len(other.levels) < len(grouping.levels) and is_nested(grouping, other)
                if coarser and np.array_equal(column, theirs):
                    spent = _stratum(design, other, theirs, 0).spare
                    plain = min(plain, _stratum(design, grouping, column, spent), key=_spare)
            if plain.spare > 0:
                self.strata.append(plain)

    def carrying(self, rows: Array, share: float) -> Stratum | None:
        """The stratum with the fewest units to spare, of those between which the rows lie."""
        found = (each for each in self.strata if each.carries(rows, share).any())
        return min(found, key=_spare, default=None)

    def are_few(self, rows: Array) -> bool:
        """A covariate that varies mostly between groups is hardly better replicated."""
        if self.model.structures and self.rows_left < FEW_CORRELATED_ROWS:
            return True
        stratum = self.carrying(rows, MOSTLY)
        return stratum is not None and stratum.spare < FEW_GROUPS

    def degrees(self, rows: Array) -> Array:
        """For each row alone. They are infinite for one that no grouping carries."""
        each = [np.where(one.carries(rows, WHOLLY), one.spare, np.inf) for one in self.strata]
        return np.min([np.full(len(rows), np.inf), *each], axis=0)

    def is_level(self, row: Array) -> bool:
        """Whether it is a mean or an intercept, whose zero is arbitrary, and not a difference."""
        design = self.model.design
        moves = np.abs(
            row.reshape(-1, design.rank) @ design.constant
        ).max() > 1e-6 * np.linalg.norm(row)
        return bool(moves and design.constant @ design.constant > WHOLLY)


def _spare(stratum: Stratum) -> int:
    return stratum.spare
