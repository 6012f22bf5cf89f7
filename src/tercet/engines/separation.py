"""The ways in which coefficients can grow without limit while the likelihood never falls."""

from dataclasses import dataclass, field

import numpy as np

from tercet.arrays import Array, Mask


@dataclass(frozen=True, slots=True)
class Separation:
    """A move along `directions` is free if it has no negative product with a column of `rows`."""

    directions: Array = field(default_factory=lambda: np.empty((0, 0)))
    rows: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __bool__(self) -> bool:
        return self.directions.size > 0

    def affects(self, contrasts: Array) -> Mask:
        """For each row, whether it is left without a finite estimate."""
        if not self:
            return np.zeros(contrasts.shape[:-1], bool)
        free = np.linalg.norm(contrasts @ self.directions, axis=-1)
        return free > 1e-5 * np.linalg.norm(contrasts, axis=-1)

    def unbounded_above(self, contrast: Array) -> bool:
        """By Farkas' lemma it is, unless minus the contrast is a positive sum of the rows."""
        if not self.affects(contrast):
            return False
        from scipy.optimize import nnls  # Slow to import, and seldom needed.

        wanted = -contrast @ self.directions
        wanted /= np.linalg.norm(wanted)
        # Rows that the free directions leave alone hold only rounding error.
        rows = self.rows[:, np.linalg.norm(self.rows, axis=0) > 1e-7]
        return bool(nnls(rows, wanted, maxiter=100 * len(wanted) + 3 * rows.shape[1])[1] > 1e-7)
