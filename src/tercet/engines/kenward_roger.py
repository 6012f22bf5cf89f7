"""What estimating the covariance matrix costs a Wald test (Kenward and Roger 1997)."""

import numpy as np

from tercet.arrays import Array
from tercet.engines.gaussian import GaussianProblem
from tercet.engines.linear_covariance import STEP, LinearCovariance
from tercet.engines.problem import Estimate


class KenwardRoger:
    """With W the inverse expected information, the covariance C becomes C - Σ W_ij d²C/di dj."""

    def __init__(self, problem: GaussianProblem, estimate: Estimate) -> None:
        relative, rows = estimate.factor / estimate.dispersion, problem.rows
        near = LinearCovariance(problem.reduction, problem.block_of, relative, rows, rows)
        # Along W's own axes the double sum is a single one.
        variances, axes = np.linalg.eigh(near.inverse_information(restricted=True))
        spreads = np.sqrt(np.maximum(variances, 0))[:, None, None]
        found = near.covariances(STEP * np.vstack([np.zeros(near.size), axes.T, -axes.T]))
        self.covariance, (up, down) = found[0], np.split(found[1:], 2)
        self.slopes = spreads * (up - down) / (2 * STEP)
        self.excess = (spreads**2 * (2 * self.covariance - up - down)).sum(axis=0) / STEP**2

    def reference(self, contrasts: Array) -> tuple[float, float]:
        """The Wald F that all these rows are zero is about `factor` times an F on `df_error`.

        Returns (df_error, factor). For several rows, the paper's match of two moments has poles
        near 2 df. This one has none, keeps their mean, and like theirs is exact for balanced
        analysis of variance and for Hotelling's T².
        """
        q = len(contrasts)
        root = np.linalg.cholesky(contrasts @ self.covariance @ contrasts.T)
        whitened = np.linalg.solve(root, contrasts)
        slopes = whitened @ self.slopes @ whitened.T
        a1, a2 = (np.trace(slopes, axis1=1, axis2=2) ** 2).sum(), (slopes**2).sum()
        scale = max(1 - (q * a2 - a1) / (q * (q + 2)), 0.1)
        inflation = 1 + max(np.trace(whitened @ self.excess @ whitened.T) / q, 0.0)
        df_error = 2 * scale * q * (q + 2) / max(a1 + 2 * a2, 1e-12)
        return float(max(df_error, 0.5)), float(inflation / scale)
