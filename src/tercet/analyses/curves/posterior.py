"""A curve's posterior, with any group effects integrated out: its draws and its evidence."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from tercet.analyses.curves.funnels import Funnels
from tercet.analyses.curves.maximum import Maximum, with_enough_nodes
from tercet.analyses.curves.priors import Priors, Stated
from tercet.arrays import Array
from tercet.inference.chains import EFFORT_LIMIT, LOCKED_CHAINS, Chains, Run
from tercet.inference.density import curvature
from tercet.inference.importance import Importance, adapted
from tercet.inference.independent import mixture_chains
from tercet.inference.mixture import Mixture, root_of
from tercet.inference.optimise import Optimum, maximise
from tercet.inference.precision import CHAINS, Evidence, allowed_error
from tercet.numerics.log_weights import effective_size, log_mean, normalised
from tercet.numerics.streams import stream

_LEAST_EFFICIENCY = 0.05
_QUADRATURE_ERROR = 0.03
_DEAREST_CHAINS = 3e5  # Nanoseconds a point, beyond which their warm-up alone takes minutes.
_SPARE_EFFORT = 2e7  # Nanoseconds for more draws than are required.


class Joint:
    """The prior times the likelihood, as a density and as the optimiser takes it."""

    patience = 8

    def __init__(self, maximum: Maximum, priors: Priors) -> None:
        self.likelihood, self.priors, self.noise = maximum.likelihood, priors, 0.0
        self._funnels = Funnels(maximum)
        if maximum.model.random:
            self.likelihood, _ = with_enough_nodes(
                self.likelihood, maximum.best.x, _QUADRATURE_ERROR
            )
            self.noise = 3 * _QUADRATURE_ERROR
        self.cost = self.likelihood.cost + 50.0 * maximum.model.size
        self.overhead = 2 * self.likelihood.overhead

    def points_of(self, z: Array) -> Array:
        """In the model's coordinates."""
        return self.priors.points_of(self._funnels.widened(z)[0])

    def start_near(self, x: Array) -> Array:
        return self._funnels.narrowed(self.priors.start_near(x)[None])[0]

    def value(self, points: Array) -> Array:
        theta, values = self._funnels.widened(points)
        values += self.likelihood.value(self.priors.points_of(theta)) + self.priors.value(theta)
        return np.where(np.isfinite(values), values, -np.inf)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        theta, log_jacobians = self._funnels.widened(points)
        values, slopes = self.likelihood.gradient(self.priors.points_of(theta))
        own, pulls = self.priors.gradient(theta)
        values += own + log_jacobians
        slopes = np.nan_to_num(slopes * self.priors.slopes_of(theta) + pulls, posinf=0, neginf=0)
        values = np.where(np.isfinite(values), values, -np.inf)
        return values, self._funnels.pulled_back(points, slopes)

    def __call__(self, x: Array) -> tuple[float, Array]:
        values, slopes = self.gradient(x[None])
        return float(values[0]), slopes[0]

    def curvature(self, x: Array) -> Array:
        return curvature(self, x, np.ones(len(x)))

    def loosen(self, x: Array) -> Array:
        return x

    def fresh(self) -> "Joint":
        return self


class Posterior:
    def __init__(
        self, maximum: Maximum, stated: Mapping[str, Stated], seed: int, name: str
    ) -> None:
        """`name` keeps its random numbers apart from those of other models."""
        self._maximum, self._seed, self._name = maximum, seed, name
        self.priors = Priors(maximum.model, stated)
        self.density = Joint(maximum, self.priors)

    def _stream(self, purpose: str) -> np.random.Generator:
        return stream(self._seed, f"{purpose} {self._name}")

    @cached_property
    def _modes(self) -> list[Optimum]:
        best, first = self._maximum.best, len(self._maximum.model.extras)
        starts = [best.x, *best.rivals[:3]]
        if np.abs(best.x[first:]).max() > 3:  # Far along a ridge, where the priors are slight.
            starts.append(np.append(best.x[:first], np.zeros(len(best.x) - first)))
        found: list[Optimum] = []
        for start in map(self.density.start_near, starts):
            mode = maximise(self.density, start, tolerance=1e-3)
            if all(np.abs(mode.x - other.x).max() > 0.3 for other in found):
                found.append(mode)
        return found

    def _root(self, mode: Optimum) -> Array:
        """No wider than the priors are."""
        values, axes = np.linalg.eigh(np.nan_to_num(self.density.curvature(mode.x)))
        return root_of(axes / np.maximum(np.abs(values), 0.1) @ axes.T)

    @cached_property
    def _laplace(self) -> Mixture:
        centres, heights = (
            np.array(x) for x in zip(*((m.x, m.value) for m in self._modes), strict=True)
        )
        roots = np.array([self._root(mode) for mode in self._modes])
        return Mixture.about(centres, roots, np.fmax(heights, -1e300), 12, 4)

    @cached_property
    def _tuned(self) -> Importance[Mixture]:
        return adapted(self._laplace, self.density, self._stream("adapt"))

    def _warm(self) -> tuple[Chains, Array]:
        mixture, rng = self._tuned.proposer, self._stream("chains")
        points, log_weights = mixture.weigh(self.density, 64 * LOCKED_CHAINS, rng)
        starts = points[rng.choice(len(points), LOCKED_CHAINS, p=normalised(0.3 * log_weights))]
        chains = Chains(self.density, starts, mixture.roots[mixture.shares.argmax()], rng)
        return chains, chains.warm_up("hamiltonian", mixture.defended)

    def runs(self) -> Iterator[tuple[str, Run]]:
        """Ever longer ones, each with the name of its sampler."""
        tuned, cost = self._tuned, self.density.cost
        if tuned.efficiency > _LEAST_EFFICIENCY:
            # With some to spare, since a run that falls short is thrown away.
            needed = 420 * (2 / tuned.efficiency - 1)
            count = 2 * int(max(needed, min(_SPARE_EFFORT / CHAINS / cost, 4000)) / 2)
            for points in mixture_chains(
                self.density, tuned.proposer, count, self._stream("draws")
            ):
                yield "independence Metropolis-Hastings", Run(points, cost * points[..., 0].size)
        for run in self._warm()[0].runs("hamiltonian", tuned.proposer.defended):
            yield "Hamiltonian Monte Carlo", run

    def _weighed(self, mixture: Mixture, allowed: float, least: float) -> Evidence:
        """Not precise if the mixture's efficiency is under `least`, or effort runs out."""
        rng, cost = self._stream(f"evidence {least}"), self.density.cost
        count = int(np.clip(_SPARE_EFFORT / 4 / cost, 1000 if allowed < 0.2 else 200, 8000))
        log_weights = np.empty(0)
        while len(log_weights) * cost < EFFORT_LIMIT / 8 and len(log_weights) < 4e5:
            log_weights = np.append(log_weights, mixture.weigh(self.density, count, rng)[1])
            value, error = log_mean(log_weights)
            # Few effective draws would also hide their own error.
            if effective_size(log_weights) < least * len(log_weights):
                break
            if error <= allowed:
                return Evidence(value, error, True)
            count = int(len(log_weights) * np.clip((error / allowed) ** 2 - 0.9, 0.2, 3))
        return Evidence(value, error, False)

    def evidence(self, log_ratio: float = 0.0) -> Evidence:
        """Precise enough for one side of a Bayes factor whose log is about this large."""
        allowed = float(allowed_error(log_ratio)) / 1.5
        if (found := self._weighed(self._laplace, allowed, 0.25)).precise:
            return found
        found = self._weighed(self._tuned.proposer, allowed, 0.005)
        if found.precise or self.density.cost > _DEAREST_CHAINS:
            return found
        rng = self._stream("annealing")
        chains, draws = self._warm()
        for log_weights, spent in chains.annealings(draws, self._laplace.roots[0], rng):
            value, error = log_mean(log_weights)
            if error <= allowed or spent > EFFORT_LIMIT / 8:
                break
        return Evidence(value, error, error <= allowed)
