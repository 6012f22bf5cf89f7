"""Coordinates in which a coefficient's spread does not follow the SDs between groups.

The mean of a few groups is as uncertain as they are scattered, which makes a funnel. Dividing by
that uncertainty is a partly non-centred form (Papaspiliopoulos, Roberts and Sköld 2007). The log
SDs themselves have exponential tails, which a sinh draws in. Neither change moves any mass, and so
their approximations bear only on the sampler's speed.
"""

from typing import NamedTuple

import numpy as np

from tercet.analyses.curves.maximum import Maximum
from tercet.analyses.curves.testing import is_between
from tercet.arrays import Array
from tercet.inference.optimise import absolute_inverse

_BEND = 1.5  # In log SD: how far from its estimate a tail begins.


class _Funnel(NamedTuple):
    """Of one parameter's mean over the levels, or of its contrasts. Variances are in steps²."""

    own: slice
    projection: Array
    sds: list[int]  # The coordinates of the log SDs that widen it,
    shares: Array  # and what their squares add to its variance.
    noise: float  # Its variance without them.
    prior: float

    def scale(self, theta: Array) -> tuple[Array, Array]:
        """Its SD at each point, and the slopes of the log of that."""
        parts = self.shares * np.exp(2 * theta[:, self.sds].clip(-20, 20))
        given = self.noise + parts.sum(axis=1, keepdims=True)
        kept = self.prior / (self.prior + given)
        return np.sqrt(given * kept), parts * kept / given


class Funnels:
    def __init__(self, maximum: Maximum) -> None:
        self._centre, self._each = maximum.best.x, list[_Funnel]()
        model, x = maximum.model, maximum.best.x.copy()
        self._sds, self._middle = model.of_sds, np.log(np.sinh(x[model.of_sds]).clip(0.1))
        if not model.random:
            return
        x[model.of_sds], first = 0.0, len(model.extras)
        inverse = absolute_inverse(maximum.objective.curvature(x)[first:, first:])
        variances = np.pad(inverse.diagonal(), (first, 0)) * model.link_slopes(x[None])[:, 0] ** 2
        for j in dict.fromkeys(model.varying):
            own, each = model.own[j], model.parameters[j]
            count, effects = own.stop - own.start, np.flatnonzero(np.equal(model.varying, j))
            sds = (model.of_sds.start + effects).tolist()
            shares = count / np.array([len(model.groupings[k].levels) for k in effects])
            noise, mean = variances[own].mean() / each.step**2, np.full((count, count), 1 / count)
            prior = count * (each.spread / each.step) ** 2
            self._each.append(_Funnel(own, mean, sds, shares, noise, prior))
            if count > 1 and (is_between(model) or model.rows.is_nested):
                contrasts = np.eye(count) - mean  # What a group's curves share cancels in these.
                self._each.append(_Funnel(own, contrasts, sds[:1], shares[:1], noise, 1.0))
        self._usual = [each.scale(np.zeros((1, len(x))) - 1)[0] for each in self._each]

    def _parts(self, z: Array) -> list[tuple[_Funnel, Array, Array, Array]]:
        """Each with its part of the distance from the centre, its stretch and the slopes."""
        found = []
        for k, each in enumerate(self._each):
            scale, slopes = each.scale(z)
            part = (z[:, each.own] - self._centre[each.own]) @ each.projection
            found.append((each, part, scale / self._usual[k], slopes))
        return found

    def _opened(self, z: Array) -> tuple[Array, Array]:
        """With the log SDs in place, and the arguments of their sinh."""
        found, away = z.copy(), ((z[:, self._sds] - self._middle) / _BEND).clip(-20, 20)
        found[:, self._sds] = self._middle + _BEND * np.sinh(away)
        return found, away

    def widened(self, z: Array) -> tuple[Array, Array]:
        """The priors' coordinates, and the log Jacobian."""
        theta, away = self._opened(z)
        log_jacobian = np.log(np.cosh(away)).sum(axis=1)
        for each, part, stretch, _ in self._parts(theta):
            theta[:, each.own] += (stretch - 1) * part
            log_jacobian += each.projection.trace() * np.log(stretch[:, 0])
        return theta, log_jacobian

    def narrowed(self, theta: Array) -> Array:
        """The inverse."""
        z = theta.copy()
        for each, part, stretch, _ in self._parts(theta):
            z[:, each.own] += (1 / stretch - 1) * part
        z[:, self._sds] = self._middle + _BEND * np.arcsinh(
            (z[:, self._sds] - self._middle) / _BEND
        )
        return z

    def pulled_back(self, z: Array, gradient: Array) -> Array:
        """From the gradient in the priors' coordinates, that in z with the Jacobian's."""
        found, (opened, away) = gradient.copy(), self._opened(z)
        for each, part, stretch, slopes in self._parts(opened):
            own = gradient[:, each.own]
            found[:, each.own] += (stretch - 1) * own @ each.projection
            along = stretch * (own * part).sum(axis=1, keepdims=True) + each.projection.trace()
            found[:, each.sds] += along * slopes
        found[:, self._sds] = found[:, self._sds] * np.cosh(away) + np.tanh(away) / _BEND
        return found
