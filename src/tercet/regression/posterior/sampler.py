"""What every sampler of a model gives, the sampler of independent proposals, and one in pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.crests import along_crests
from tercet.inference.density import ByDifferences
from tercet.inference.independent import Independent, Mapped
from tercet.inference.mixture import Mixture
from tercet.inference.newton import Peak
from tercet.inference.proposal import Proposal
from tercet.numerics.log_weights import log_mean_exp, normalised
from tercet.numerics.streams import stream
from tercet.regression.likelihood.problem import Points
from tercet.regression.posterior.target import Target

LATTICES = (13, 61, 251, 1021)
SHARE_ERROR = 0.007  # Half that of a thousand draws.
SHARE_EFFORT = 6e10


@dataclass(frozen=True, slots=True)
class Sample:
    """Arrays of chains × draws × entries."""

    target: Target
    points: Array
    betas: Array
    effects: Array | None = None  # From evenly spaced draws, if they were sampled.

    def scales(self, kept: Indices | slice = slice(None)) -> tuple[Array, Array]:
        """Λ and the nuisance values for these draws of each chain, chain after chain."""
        points = np.ascontiguousarray(self.points[:, kept]).reshape(-1, self.points.shape[2])
        if self.target.variances or self.target.extras:
            scales = self.target.unpack(points)
            return scales.factors, scales.nuisances
        dispersed = self.target.prior.dispersed  # This is much quicker, and usual.
        dispersions = np.exp(points[:, :1]) if dispersed else np.zeros((len(points), 1))
        return np.empty((len(points), 0, 0)), dispersions

    def whole(self, columns: Array, kept: Indices | slice = slice(None)) -> Points:
        """Likewise with the coefficients, which multiply these columns of the design's basis."""
        return Points(np.concatenate(self.betas[:, kept]) @ columns.T, *self.scales(kept))


class Plan(NamedTuple):
    """How one replicate estimate of the evidence is made."""

    size: int  # Points or particles.
    temperatures: int  # 0 for plain importance sampling.


class Sampler(Protocol):
    @property
    def target(self) -> Target: ...

    @property
    def plan(self) -> Plan: ...

    def samples(self) -> Iterator[tuple[Sample, float]]:
        """Ever longer chains, each with its cost in nanoseconds."""

    def replicate_cost(self, plan: Plan) -> float: ...

    def log_evidences(self, plan: Plan, replicates: range) -> Array:
        """Logs of independent, unbiased estimates."""


@dataclass(frozen=True)
class Direct:
    """Independent proposals, for a target whose group effects are integrated out."""

    target: Target
    independent: Independent

    @classmethod
    def adapted(cls, target: Target, proposal: Proposal, seed: int) -> "Direct":
        mapped = Mapped(proposal, target.active, target.scales)
        return cls(target, Independent.of(target, mapped, seed))

    @classmethod
    def by_mixture(cls, target: Target, proposal: Proposal, seed: int) -> "Direct":
        """For a posterior that bends or narrows, as no one map does."""
        centre, root, held = proposal.centre, proposal.root, np.arange(target.scales)
        peak = Peak(
            centre, float(target.value(centre[None])[0]), True, root.diagonal(), centre[None]
        )
        first = Mixture(np.ones(1), centre[None], root[None])
        unitless, sds = np.ones(target.size, np.bool_), np.linalg.norm(root[held], axis=1)
        with np.errstate(all="ignore"):  # A walk may reach points that have no density.
            first = along_crests(first, ByDifferences(target), peak, unitless, held, sds)
        return cls(target, Independent.of(target, first, seed))

    def with_spare(self, share: float) -> "Direct":
        """With this share of the usual effort for more draws than are required."""
        return Direct(self.target, replace(self.independent, spare=share * self.independent.spare))

    @property
    def plan(self) -> Plan:
        target = self.target
        # Only where few coordinates are left does a large lattice buy whole digits.
        largest = 1021 if 2 < target.active == target.scales else 251
        affordable = [size for size in LATTICES if size <= min(largest, 1e6 / target.cost)]
        return Plan(max(affordable, default=min(LATTICES)), 0)

    def samples(self) -> Iterator[tuple[Sample, float]]:
        for points, betas, cost in self.independent.chains(self.target):
            yield Sample(self.target, points, betas), cost

    def replicate_cost(self, plan: Plan) -> float:
        return plan.size * self.target.cost

    def log_evidences(self, plan: Plan, replicates: range) -> Array:
        return self.independent.log_evidences(plan.size, replicates)


@dataclass(frozen=True)
class InPieces:
    """Each piece of the posterior is sampled alone, and weighted by its evidence."""

    parts: Sequence[Sampler]
    seed: int

    @property
    def target(self) -> Target:
        return self.parts[0].target

    @property
    def plan(self) -> Plan:
        return Plan(*map(max, *(part.plan for part in self.parts)))

    def replicate_cost(self, plan: Plan) -> float:
        return sum(part.replicate_cost(plan) for part in self.parts)

    def _each(self, plan: Plan, replicates: range) -> Array:
        return np.array([part.log_evidences(plan, replicates) for part in self.parts])

    def log_evidences(self, plan: Plan, replicates: range) -> Array:
        return np.logaddexp.reduce(self._each(plan, replicates))

    @cached_property
    def _shares(self) -> tuple[Array, float]:
        """With the largest of their errors."""
        logs, plan = np.empty((len(self.parts), 0)), self.plan
        for count in 2 ** np.arange(5, 12):
            logs = np.hstack([logs, self._each(plan, range(logs.shape[1], count))])
            means = log_mean_exp(logs)
            shares, masses = normalised(means), np.exp(logs - np.logaddexp.reduce(means))
            error = (masses - np.outer(shares, masses.sum(axis=0))).std(axis=1).max() / count**0.5
            if not error > SHARE_ERROR or 2 * count * self.replicate_cost(plan) > SHARE_EFFORT:
                break
        return shares, float(error)

    @property
    def settled(self) -> bool:
        """Whether the shares are known as well as a thousand draws could show them."""
        return self._shares[1] <= 2 * SHARE_ERROR

    def samples(self) -> Iterator[tuple[Sample, float]]:
        edges = np.cumsum(self._shares[0][:-1])
        for latest in zip(*(part.samples() for part in self.parts), strict=True):
            samples, costs = zip(*latest, strict=True)
            chains, length, _ = min(sample.points.shape for sample in samples)
            chosen = np.searchsorted(edges, stream(self.seed, "part").random((length, chains)).T)
            points = _choose(chosen, [sample.points for sample in samples])
            betas = _choose(chosen, [sample.betas for sample in samples])
            effects = None
            if samples[0].effects is not None:
                kept = chosen[:, :: length // samples[0].effects.shape[1]]
                effects = _choose(kept, [sample.effects for sample in samples])
            yield Sample(self.target, points, betas, effects), sum(costs)


def _choose(chosen: Indices, draws: Sequence[Array]) -> Array:
    """From the part that is `chosen`, each thinned evenly to that length."""
    length, mixed = chosen.shape[1], np.empty((*chosen.shape, draws[0].shape[2]))
    for number, each in enumerate(draws):
        own = chosen == number
        mixed[own] = each[:, :: each.shape[1] // length][:, :length][own]
    return mixed
