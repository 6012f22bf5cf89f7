"""A likelihood in which one effect's share of all the variance is a coordinate."""

import math

import numpy as np

from tercet.arrays import Array
from tercet.inference.optimise import Differenced, Optimum, noise_of, positive_inverse
from tercet.regression.covariance.covariance import Covariance
from tercet.regression.likelihood.problem import Surface
from tercet.regression.model.model import Model

NEARLY_ALL = math.asin(math.sqrt(0.9999))
_STEP = 1e-6


class ShareSurface:
    """An `Objective`. The effect's SD gives way to the angle whose squared sine is its share.

    Where the noise has an SD, that gives way to the one which it would have with no such effect, so
    that a share near 1 is no long way off.
    """

    def __init__(self, model: Model, surface: Surface, covariance: Covariance) -> None:
        self._model, self._name, self._surface = model, covariance.name, surface
        coordinates, self._objective = surface.coordinates, surface.objective
        self.index = int(coordinates.chart.diagonal[dict(model.places())[covariance].start])
        self.patience, self.noise = self._objective.patience, noise_of(self._objective)
        dispersion = model.family.dispersion
        has_units = dispersion and dispersion.has_units and coordinates.logged
        self._sigma = coordinates.dispersion if has_units else None
        z, *rivals = map(self._angled, [surface.best.x, *surface.best.rivals])
        value, gradient = self(z)
        self.best = Optimum(z, value, gradient, positive_inverse(self.curvature(z)), True, rivals)

    def _rest(self, x: Array) -> Array:
        """The SD of all else, in the coordinates' unit."""
        coordinates = self._surface.coordinates
        factors = coordinates.unit * coordinates.factors(x)
        parts = self._model.variances(factors, coordinates.nuisance(x))
        return np.sqrt(sum(v for n, v in parts.items() if n != self._name)) / coordinates.unit

    def _angled(self, x: Array) -> Array:
        z = x.copy()
        angle = math.atan2(abs(x[self.index]), self._rest(x[None])[0])
        z[self.index] = min(angle, NEARLY_ALL)
        if self._sigma is not None:
            z[self._sigma] -= math.log(math.cos(angle))
        return z

    def plain(self, z: Array) -> Array:
        """The surface's own coordinates, for a stack."""
        x, angle = z.copy(), z[:, self.index]
        if self._sigma is not None:
            x[:, self._sigma] += np.log(np.abs(np.cos(angle)))
        x[:, self.index] = np.tan(angle) * self._rest(x)
        return x

    def _jacobian(self, z: Array) -> Array:
        steps = _STEP * np.eye(len(z))
        return (self.plain(z + steps) - self.plain(z - steps)) / (2 * _STEP)

    def __call__(self, x: Array) -> tuple[float, Array]:
        value, gradient = self._objective(self.plain(x[None])[0])
        return value, self._jacobian(x) @ gradient

    def curvature(self, x: Array) -> Array:
        plain, jacobian = self.plain(x[None])[0], self._jacobian(x)
        gradient = self._objective(plain)[1]
        bend = Differenced(lambda points: self.plain(points) @ gradient).curvature(x)
        return jacobian @ self._objective.curvature(plain) @ jacobian.T + bend

    def loosen(self, x: Array) -> Array:
        found = self._objective.loosen(x)
        found[self.index] = x[self.index]
        return found

    def fresh(self) -> "ShareSurface":
        return self
