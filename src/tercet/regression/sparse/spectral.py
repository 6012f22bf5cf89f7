"""One effect with a dense, known precision P, on axes that make it diagonal (Kang et al. 2008).

Where V'PV = I and V'Z'WZV is diagonal, a change of the effect's SD needs no new factorisation.
"""

from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.regression.sparse.pattern import Pattern
from tercet.regression.sparse.reduction import NO_EXTRAS, Products, Reduction


class Spectrum:
    """It serves every set of columns of the same rows."""

    def __init__(self, pattern: Pattern, weights: Array) -> None:
        """`weights` are the diagonal of Z'WZ."""
        self._known, self._weights = pattern.prior.known, weights

    @cached_property
    def parts(self) -> tuple[Array, Array]:
        """The diagonal, and V."""
        from scipy.linalg import eigh

        precision = np.zeros((len(self._weights),) * 2)
        precision[self._known.members[0], self._known.members[1]] = self._known.values
        sizes, axes = eigh(np.diag(self._weights), precision, overwrite_a=True, overwrite_b=True)
        return sizes.clip(0), axes


class Spectral(Reduction):
    def __init__(self, pattern: Pattern, products: Products, spectrum: Spectrum) -> None:
        super().__init__(pattern, products)
        self._sizes, self._axes = spectrum.parts
        self._sums = products.zx @ self._axes
        self.cost = self._sums.size * (10.0 + len(self._sums) / 4)

    def __call__(self, factors: Array, extras: Array = NO_EXTRAS) -> tuple[Array, Array]:
        determinants, reduced = [], []
        count = min(1 + len(factors) * self._sums.size // 1_000_000, len(factors))
        for part in np.array_split(np.square(factors[:, 0]), count):
            kept = (part / (1 + part * self._sizes))[:, None] * self._sums
            determinants.append(np.log1p(part * self._sizes).sum(axis=1) / 2)
            reduced.append(self.products.xx - kept @ self._sums.T)
        return np.concatenate(determinants), np.concatenate(reduced)

    def effects(self, factor: Array, extra: Array, beta: Array, noise: Array | float) -> Array:
        sd = factor[0, 0]
        roots = np.sqrt(1 + sd**2 * self._sizes)
        pulls = sd * (self._sums[-1] - beta @ self._sums[:-1])
        return self._axes @ (sd * (pulls / roots + noise) / roots)
