"""Denominator degrees of freedom with estimated variances (Fai and Cornelius 1996)."""

import numpy as np

from tercet.arrays import Array
from tercet.inference.optimise import Differenced
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.problem import Estimate


class Satterthwaite:
    """df = 2 v² / Var(v) for a contrast's variance v, with Var(v) by the delta method."""

    def __init__(self, problem: GaussianProblem, estimate: Estimate) -> None:
        surface = problem.surface(estimate)
        best = surface.best.x
        assert isinstance(surface.objective, Differenced)
        surface.objective.step, surface.objective.last = 1e-3, None
        curvature = surface.objective.curvature(best)
        if problem.layout.size:  # A correlation near 1 is known to less than such a step.
            sharpest = np.sqrt(np.abs(curvature.diagonal()).max())
            surface.objective.step, surface.objective.last = min(1e-3, 0.01 / sharpest), None
            curvature = surface.objective.curvature(best)
        values, vectors = np.linalg.eigh(curvature)
        kept = values > 1e-9 * values.max()
        # Steps along these give independent errors of variance 1 in the variance parameters.
        axes = (vectors[:, kept] / np.sqrt(values[kept])).T
        step = 1e-3 / np.maximum(np.abs(axes / np.maximum(np.abs(best), 0.3)).max(axis=1), 1.0)
        points = best + np.concatenate([axes * step[:, None], -axes * step[:, None]])
        solution, variances = problem.solve_at(surface.coordinates, points)
        up, down = np.split(solution.inverse * variances.reshape(-1, 1, 1), 2)
        self.slopes = (up - down) / (2 * step[:, None, None])
        self.covariance = problem.covariance(estimate)

    def degrees(self, contrasts: Array) -> Array:
        """For each row of `contrasts`."""
        variances = ((contrasts @ self.covariance) * contrasts).sum(axis=1)
        slopes = ((contrasts @ self.slopes) * contrasts).sum(axis=2)
        # An estimated variance rests on at least one square. On a ridge, as of a long spatial
        # range with its SD, the delta method gives less.
        return np.maximum(2 * variances**2 / (slopes**2).sum(axis=0), 1.0)


def combined(degrees: Array) -> float:
    """For the F test of uncorrelated parts that have these df, by matching its mean."""
    if len(degrees) == 1:
        return float(degrees[0])
    if degrees.min() <= 2:  # Then F has no mean to match.
        return float(min(degrees.mean(), 2))
    mean = float(np.mean(degrees / (degrees - 2)))
    return 2 * mean / (mean - 1)
