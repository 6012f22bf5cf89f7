"""Metropolis chains of independent proposals, and the evidence from the same on a lattice."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from tercet.arrays import Array, Indices
from tercet.distributions.student import LOG_ROOT_2PI
from tercet.inference.density import LogDensity
from tercet.inference.diagnostics import Diagnosed, diagnose
from tercet.inference.importance import Importance, Progress, Weighted, adapted
from tercet.inference.lattice import shifted
from tercet.inference.mixture import Mixture
from tercet.inference.precision import CHAINS, Evidence, converged, precise
from tercet.inference.proposal import Proposal, fit_proposal, propose
from tercet.numerics.compiled import kernel
from tercet.numerics.log_weights import effective_size, log_mean_exp, normalised
from tercet.numerics.streams import stream
from tercet.numerics.threads import check_stop, run_all

WIDE_SHARE = 1 / 32  # Of the proposals, made wider in case the map's tails are too short.
# For the evidence, wide points matter more: a missed tail would also hide from the error.
SHARES = (0.6, 0.28, 0.12)
EFFORT_LIMIT = 3e10  # A run that has cost this much is not doubled.


@kernel
def _metropolis(log_weights: Array, thresholds: Array, state: int, chosen: Indices) -> None:
    for i in range(len(chosen)):
        if log_weights[i] + thresholds[i] > log_weights[state]:
            state = i
        chosen[i] = state


def _chain(log_weights: Array, rng: np.random.Generator) -> Indices:
    """Which proposal a chain holds after each. A start drawn by weight needs no warm-up."""
    start = int(np.argmax(log_weights[:256] + rng.gumbel(size=256)))
    chosen = np.empty(len(log_weights), np.int64)
    _metropolis(log_weights, rng.standard_exponential(len(chosen)), start, chosen)
    return chosen


def mixture_chains(
    density: LogDensity, mixture: Mixture, count: int, rng: np.random.Generator
) -> Iterator[Array]:
    """A few ever longer runs. One in which a draw has great weight only refits the mixture."""
    for attempt in range(8):
        draws = mixture.weigh(density, CHAINS * count, rng)
        if normalised(draws.log_weights).max() <= max(0.004, 10 / count):
            chains = zip(*(np.split(part, CHAINS) for part in draws), strict=True)
            yield np.array([points[_chain(log_weights, rng)] for points, log_weights in chains])
            count *= 2 if attempt < 4 else 1
        mixture = mixture.improved(draws)


class _Proposed(NamedTuple):
    points: Array
    log_jacobians: Array
    log_densities: Array  # Of their scores, without the normal's constant.

    def log_weights(self, values: Array) -> Array:
        constant = self.points.shape[1] * LOG_ROOT_2PI
        return values + self.log_jacobians - self.log_densities + constant


@dataclass(frozen=True)
class Mapped:
    """Proposes standard normal scores through a fitted map. For one peak, it beats a mixture."""

    proposal: Proposal
    active: int  # The coordinates after these are standard normal already.
    scales: int  # So many of the first are log scales.

    def _placed(
        self, scores: Array, picks: Array, widths: tuple[float, ...], shares: tuple[float, ...]
    ) -> _Proposed:
        """Each row's active scores are widened by one of `widths`, as its uniform pick decides."""
        active, scale = self.active, np.array(widths)[:, None]
        scores[:, :active] *= scale[np.searchsorted(np.cumsum(shares[:-1]), picks)]
        squares = np.einsum("ij,ij->i", scores[:, :active], scores[:, :active])
        rest = np.einsum("ij,ij->i", scores[:, active:], scores[:, active:])
        parts = np.log(shares)[:, None] - active * np.log(scale) - squares / (2 * scale**2)
        log_densities = log_mean_exp(parts.T) + math.log(len(widths)) - rest / 2
        return _Proposed(*propose(self.proposal, scores), log_densities)

    def at_random(self, count: int, rng: np.random.Generator) -> _Proposed:
        scores = rng.standard_normal((count, len(self.proposal.centre)))
        widths = 1.0, 1 + 2 / math.sqrt(self.active + 1)
        return self._placed(scores, rng.random(count), widths, (1 - WIDE_SHARE, WIDE_SHARE))

    def from_cube(self, cube: Array) -> _Proposed:
        """For uniform points, with one dimension more than are active."""
        active = self.active
        scores = np.zeros((len(cube), len(self.proposal.centre)))
        scores[:, :active] = ndtri(cube[:, 1:])
        if active == self.scales:
            # Smooth weights that fade at the cube's edges make a lattice converge fast.
            return self._placed(scores, cube[:, 0], (min(1 + 0.9 / max(active, 1), 1.45),), (1.0,))
        widths = tuple(1 + extra / math.sqrt(active + 1) for extra in (0, 1.2, 3))
        return self._placed(scores, cube[:, 0], widths, SHARES)

    def weigh(self, density: LogDensity, count: int, rng: np.random.Generator) -> Weighted:
        proposed = self.at_random(count, rng)
        return Weighted(proposed.points, proposed.log_weights(density.value(proposed.points)))

    def improved(self, draws: Weighted, progress: Progress) -> "Mapped":
        log_weights = draws.flattened(60 + 4 * self.active)
        if (effective := effective_size(log_weights)) <= 20:
            return self
        weights = np.exp(log_weights - log_weights.max())
        fitted = fit_proposal(draws.points, weights, effective, self.active, self.scales)
        return replace(self, proposal=fitted)

    def next_pilot(self, progress: Progress, cost: float) -> int:
        runs, latest, best, idle = progress
        good = latest > (0.72 if runs > 1 or cost > 3e3 else 0.9)
        if good or (runs > 2 and idle) or (runs > 3 and best < 0.03) or runs == 12:
            return 0
        first = 128 if cost > 3e4 else 1024
        second = min(max(first, 512, 20 * self.active), 8192)
        return {0: first, 1: second, 2: 2 * second}.get(runs, min(2 * second, 8192))


def _at_random(proposer: Mapped | Mixture, count: int, rng: np.random.Generator) -> _Proposed:
    if isinstance(proposer, Mapped):
        return proposer.at_random(count, rng)
    points = proposer.defended.draw(count, rng)
    constant = points.shape[1] * LOG_ROOT_2PI
    return _Proposed(points, np.zeros(count), proposer.defended.log_density(points) + constant)


@dataclass(frozen=True)
class Independent:
    tuned: Importance[Mapped] | Importance[Mixture]
    seed: int
    spare: float = 5e7  # Nanoseconds for more draws than are required.

    @classmethod
    def of(cls, density: LogDensity, first: Mapped | Mixture, seed: int) -> "Independent":
        tuned: Importance[Any] = adapted(first, density, stream(seed, "adapt"))
        return cls(tuned, seed)

    def chains(
        self, evaluate: Callable[[Array], tuple[Array, Array]]
    ) -> Iterator[tuple[Array, Array, float]]:
        """Ever longer chains, what else `evaluate` found along with their density, and the cost."""
        cost, rngs = self.tuned.density.cost, [stream(self.seed, "chain", c) for c in range(CHAINS)]
        needed = 330 * (2 / max(self.tuned.efficiency, 0.02) - 1)
        # More than are needed, while they are cheap: they steady the intervals' ends.
        spare = max(min(self.spare / CHAINS / cost, 4000), min(1.5e9 / CHAINS / cost, 1000))
        length = 2 * int(max(spare, needed) / 2)
        pools: list[list[tuple[Array, Array, Array]]] = [[] for _ in rngs]

        def extend(chain: int) -> tuple[Array, Array]:
            pool, rng = pools[chain], rngs[chain]
            new = _at_random(self.tuned.proposer, length - sum(len(part[0]) for part in pool), rng)
            values, found = evaluate(new.points)
            pool.append((new.log_weights(values), new.points, found))
            log_weights, points, found = (np.concatenate(part) for part in zip(*pool, strict=True))
            chosen = _chain(log_weights, rng)
            return points.take(chosen, axis=0), found.take(chosen, axis=0)

        while True:
            spent = CHAINS * length * cost
            points, found = zip(*run_all(extend, range(CHAINS), spent), strict=True)
            yield np.array(points), np.array(found), spent
            length *= 2

    def draw(
        self, report: Callable[[Array], Array], probabilities: Array
    ) -> tuple[Array, Diagnosed, bool]:
        """What `report` finds as values × chains × draws, its summary, and whether it converged."""
        density = self.tuned.density
        for _, found, cost in self.chains(lambda points: (density.value(points), report(points).T)):
            draws = np.ascontiguousarray(np.moveaxis(found, 2, 0))
            diagnosed = diagnose(draws, probabilities)
            settled = bool(converged(diagnosed.ess, diagnosed.rhat).all())
            if settled or cost > EFFORT_LIMIT or draws.size > 1e7:
                break
        return draws, diagnosed, settled

    def log_evidences(self, size: int, replicates: range) -> Array:
        """The log of an unbiased estimate from each random shift of a lattice of this size.

        A mixture has no lattice, and draws as many points at random.
        """
        density, proposer = self.tuned.density, self.tuned.proposer

        def estimate(batch: range) -> Array:
            check_stop()
            if isinstance(proposer, Mapped):
                shifts = [stream(self.seed, "shift", r).random(proposer.active + 1) for r in batch]
                proposed = proposer.from_cube(shifted(size, np.array(shifts)))
            else:
                rng = stream(self.seed, "mixture", batch[0])
                proposed = _at_random(proposer, size * len(batch), rng)
            log_weights = proposed.log_weights(density.value(proposed.points))
            return log_mean_exp(log_weights.reshape(len(batch), size))

        batches = [replicates[first : first + 4] for first in range(0, len(replicates), 4)]
        return np.concatenate(run_all(estimate, batches, len(replicates) * size * density.cost))

    def evidence(self) -> Evidence:
        cost, values = self.tuned.density.cost, np.empty(0)
        size = 251 if cost < 3e5 else 61
        while True:
            more = range(len(values), max(2 * len(values), 16))
            values = np.append(values, self.log_evidences(size, more))
            value = float(log_mean_exp(values))
            error = float(np.exp(values - value).std(ddof=1) / math.sqrt(len(values)))
            if precise(2 * error) or len(values) * size * cost > EFFORT_LIMIT:
                return Evidence(value, error, bool(precise(error)))
