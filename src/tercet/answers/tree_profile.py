"""The likelihood of Pagel's lambda, for a Gaussian response with one row for each species."""

from dataclasses import dataclass

import numpy as np

from tercet.answers.fits import Fits
from tercet.arrays import Array
from tercet.engines.tree_problem import TreeProblem


@dataclass(frozen=True, slots=True)
class TreeProfile:
    fits: Fits

    def profile(self, values: Array) -> Array:
        """The log-likelihood at each lambda, with the best coefficients and sigma."""
        assert isinstance(self.fits.problem, TreeProblem)
        angles = np.arcsin(np.sqrt(np.asarray(values, dtype=float)))
        return self.fits.problem.profiled(angles[:, None, None])
