"""Markov chains for the draws, and the two ways in which they give evidence.

In its own scores, a posterior is N(0, I) × exp(residual). Annealed importance sampling (Neal 2001)
integrates that, but takes long with many group effects, where the residual varies widely. Models
with the same group terms have nearly the same residual, and so overlap well enough for bridge
sampling to give the ratio of their evidences (Bennett 1976; Meng and Wong 1996).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tercet.arrays import Array
from tercet.inference.diagnostics import diagnose
from tercet.inference.precision import CHAINS
from tercet.inference.proposal import Proposal, fit_proposal, scores_of
from tercet.numerics.log_weights import log_mean_exp
from tercet.numerics.streams import stream
from tercet.numerics.threads import run_all
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.posterior.hamiltonian import ETA, POSITION, SCORE, STEP, VALUE, WEIGHT, Run
from tercet.regression.posterior.sampler import Plan, Sample
from tercet.regression.posterior.stand_ins import refit_priors, with_pseudo_data
from tercet.regression.posterior.target import Target
from tercet.regression.posterior.transitions import MOST_HELD, NO_MOMENTS, Transitions, streams_for

# Transitions per chain in each round of warm-up. The first three refit the pseudo-data.
ROUNDS = (25, 40, 60, 120, 60)
ADAPTING = (0.4, 0.3, 0.2, 0.1, 0.1)  # How fast each round changes the tuning.
WELL_KNOWN, LONGEST_ROUND = 120, 900
MOST_EFFECT_DRAWS = 20_000_000
LONG_LADDER = Plan(32, 64)
FIRST_LENGTH = 64  # Of the chains of a bridge.


def _effective_draws(points: Array) -> float:
    """Roughly, from each coordinate's first autocorrelation. `points` is chains × draws × size."""
    jumps = (np.diff(points, axis=1) ** 2).mean(axis=(0, 1))
    lag_one = np.clip(1 - jumps / (2 * points.var(axis=(0, 1)) + 1e-300), 0.2, 0.98)
    return float(points[..., 0].size * np.mean((1 - lag_one) / (1 + lag_one)))


@dataclass(frozen=True)
class Markov:
    transitions: Transitions
    seed: int
    positions: list[Array]
    tuning: Array
    roughness: float = 0.0  # The residual's variance given θ.
    known: float = 0.0  # The least ESS of θ in the last round of warm-up.

    @property
    def target(self) -> Target:
        return self.transitions.target

    @classmethod
    def warmed_up(cls, target: Target, proposal: Proposal, seed: int) -> "Markov":
        transitions = Transitions(target, proposal)
        start = np.zeros(target.size + transitions.effects)
        sampler = cls(transitions, seed, [start] * CHAINS, np.array([0.4, 0.5]))
        if transitions.effects:  # From the mode, a long first trajectory is never accepted.
            for chain in range(CHAINS):
                noise = stream(seed, "start", chain).standard_normal(transitions.effects)
                sampler.positions[chain] = np.append(start[: target.size], 0.7 * noise)
        for number, length in enumerate(ROUNDS):
            sampler = sampler.after_round(number, length)
            # The evidence rests on the proposal for θ, so go on until that is well known.
            while number == 3 and sampler.known < WELL_KNOWN and length < LONGEST_ROUND:
                if CHAINS * length * sampler.transitions.cost(sampler.tuning[STEP], 2) > 2e9:
                    break
                length *= 2
                sampler = sampler.after_round(number, length)
        return sampler

    def after_round(self, number: int, length: int) -> "Markov":
        """Of warm-up, with its tuning, proposal and stand-ins refitted."""
        transitions, target = self.transitions, self.target
        rows = len(transitions.model.offset) if number < 3 else 0

        def run(chain: int) -> tuple[Run, Array, Array, Array]:
            work, tuning = transitions.workspace(self.positions[chain]), self.tuning.copy()
            streams = streams_for(self.seed, "warm", number, chain)
            moments = np.zeros((4, rows)) if rows else NO_MOMENTS
            adapting = ADAPTING[number]
            transitions.run(work, np.ones(8), tuning, streams, adapting=adapting)
            done = transitions.run(
                work, np.ones(length), tuning, streams, adapting=adapting, moments=moments
            )
            return done, work.state[POSITION], tuning, moments

        cost = CHAINS * length * transitions.cost(self.tuning[STEP], transitions.moves)
        runs, positions, tunings, moments = zip(*run_all(run, range(CHAINS), cost), strict=True)
        points, betas = np.array([r.points for r in runs]), np.concatenate([r.betas for r in runs])
        flat, proposal = points.reshape(-1, target.size), transitions.proposal
        if number < 3:  # The coefficients move with any extras.
            fitted = target.size if target.extras else target.scales
        else:
            fitted = target.active if number == 3 else 0
        if fitted and flat[:, :fitted].std(axis=0).min() > 0:
            effective = _effective_draws(points[..., :fitted])
            proposal = fit_proposal(flat, np.ones(len(flat)), effective, fitted, target.scales)
            # Independent proposals for θ must be somewhat wider than its posterior.
            for side in (proposal.up, proposal.down):
                side[: target.scales] *= 1 + 0.3 / math.sqrt(target.scales + 1)
            # With its old scores, a chain in a tail would be flung as far as the new tails reach.
            for position, scores in zip(positions, scores_of(proposal, points[:, -1]), strict=True):
                position[: target.size] = scores
        if number < 3:
            scales, sums = target.unpack(flat), np.sum(moments, axis=0)
            spreads = np.median(scales.spreads, axis=0)
            target = refit_priors(
                target, spreads, betas.mean(axis=0), betas.var(axis=0) + 1e-300, False
            )
            if rows and sums[VALUE, 0] > 10:
                # The mean slope and curvature over the posterior give the best parabola.
                averages = sums[[ETA, SCORE, WEIGHT]] / sums[VALUE, 0]
                dispersion = float(np.median(scales.dispersions))
                target = with_pseudo_data(target, betas.mean(axis=0), dispersion, *averages)
        changes = np.concatenate([np.diff(r.residuals)[:, 0] for r in runs])
        changes = changes[np.isfinite(changes) & (changes != 0)]
        roughness = float(changes @ changes / 2 / max(len(changes), 1))
        thetas = np.moveaxis(points[:, : length // 2 * 2, : target.scales], 2, 0)
        known = float(diagnose(thetas, np.empty(0)).ess.min(initial=np.inf)) if number == 3 else 0.0
        tuning = np.exp(np.log(tunings).mean(axis=0))
        return Markov(
            Transitions(target, proposal), self.seed, list(positions), tuning, roughness, known
        )

    def samples(self) -> Iterator[tuple[Sample, float]]:
        transitions = self.transitions
        cost = CHAINS * transitions.cost(self.tuning[STEP], transitions.moves)
        length = 2 ** int(np.clip(math.log2(4e8 / cost), 9, 12))
        room = MOST_EFFECT_DRAWS / CHAINS / (transitions.effects + 1)
        kept = 2 ** int(np.clip(math.log2(room), 5, 9))
        works = [transitions.workspace(position) for position in self.positions]
        streams = [streams_for(self.seed, "chain", chain) for chain in range(CHAINS)]
        history: list[list[Run]] = [[] for _ in works]
        effects = np.empty((CHAINS, 0, transitions.effects))

        def extend(chain: int) -> Run:
            more = np.ones(length - sum(len(run.points) for run in history[chain]))
            run = transitions.run(
                works[chain], more, self.tuning.copy(), streams[chain], every=length // kept
            )
            history[chain].append(run)
            return run

        while True:
            latest = run_all(extend, range(CHAINS), length * cost)
            effects = np.concatenate([effects[:, ::2], [run.effects for run in latest]], axis=1)
            points = np.array([np.concatenate([run.points for run in runs]) for runs in history])
            betas = np.array([np.concatenate([run.betas for run in runs]) for runs in history])
            sample = Sample(self.target, points, betas, effects if effects.size else None)
            yield sample, length * cost
            length *= 2

    @property
    def temperatures(self) -> int:
        """As many as annealing needs at a typical θ."""
        step = self.transitions.cost(self.tuning[STEP], 0)
        wanted, affordable = max(2 * self.roughness, 4), max(2e9 / step, 4)
        return 2 ** math.ceil(math.log2(min(wanted, affordable)))

    @property
    def plan(self) -> Plan:
        temperatures = self.temperatures
        # A few outcomes or ranks allow very large SDs, where the stand-ins are far too narrow. A
        # short ladder leaves rare, huge weights there, so that most runs are low and seem precise.
        problem = self.target.problem
        ranked = isinstance(problem, GeneralisedProblem) and problem.family.partial
        most = 6e6 if ranked else 2e6 if self.target.prior.categorical else 0.0
        few = self.replicate_cost(LONG_LADDER) < most
        if few and self.transitions.effects and temperatures < LONG_LADDER.temperatures:
            return LONG_LADDER
        particle = self.replicate_cost(Plan(1, temperatures))
        size = 2 ** int(np.clip(math.log2(6e6 / particle), 1, 7))
        return Plan(size, temperatures)

    def replicate_cost(self, plan: Plan) -> float:
        annealing = plan.temperatures * self.transitions.cost(self.tuning[STEP], 0)
        return plan.size * (annealing + self.target.reduction.cost)

    def log_evidences(self, plan: Plan, replicates: range) -> Array:
        """Each particle keeps its θ while the rest is brought from normal to the posterior."""
        ladder = np.linspace(0, 1, plan.temperatures + 1) ** 1.5
        transitions, powers = self.transitions, np.tile(ladder[:-1], plan.size)
        tuning = self.tuning.copy()
        if plan == LONG_LADDER:  # At those large SDs, a trajectory of one step is never accepted.
            tuning[STEP] = min(tuning[STEP], 1.0)

        def estimate(replicate: int) -> Array:
            work, streams = transitions.workspace(), streams_for(self.seed, "anneal", replicate)
            run = transitions.run(work, powers, tuning.copy(), streams, annealing=True)
            return log_mean_exp(run.residuals[:, 1].reshape(plan.size, -1) @ np.diff(ladder))

        return np.array(run_all(estimate, replicates, len(replicates) * self.replicate_cost(plan)))


class Bridge(NamedTuple):
    log_ratio: float
    error: float
    overlap: float  # Effective draws of one model that could have been the other's.
    cost: float


class _Crossing:
    """One model's chain, and at each state its residual less the other model's."""

    def __init__(self, own: Markov, other: Markov, side: int, chain: int) -> None:
        self.own, self.other, self.gaps = own, other, np.empty(0)
        self.work = own.transitions.workspace(own.positions[chain])
        self.streams = streams_for(own.seed, "bridge", side, chain)
        self.rng = stream(own.seed, "unshared", side, chain)

    def extended(self, length: int) -> Array:
        own, other = self.own.target, self.other.target
        shared = own.scales if own.scales == other.scales else own.shared
        while len(self.gaps) < length:
            count = min(length - len(self.gaps), 8 + MOST_HELD // self.own.transitions.effects)
            run = self.own.transitions.run(
                self.work, np.ones(count), self.own.tuning.copy(), self.streams, states=True
            )
            # Each model is padded with standard normal scores for what only the other has.
            unshared = self.rng.standard_normal((count, other.size - shared))
            theirs = self.other.transitions.residuals(
                np.hstack([run.states[:, :shared], unshared]), run.states[:, own.size :]
            )
            self.gaps = np.append(self.gaps, run.residuals[:, 1] - theirs)
        return self.gaps


def can_bridge(first: Markov, second: Markov) -> bool:
    alike = first.target.shared == second.target.shared
    return alike and first.transitions.effects == second.transitions.effects > 0


def balance(gaps: Array) -> tuple[float, float, float]:
    """The log ratio, its error and the overlap, from `gaps` as 2 models × chains × draws.

    At the true ratio, a draw of either model is as likely to be mistaken for the other's.
    """

    def mistaken(log_ratio: float) -> Array:
        return expit(np.array([log_ratio, -log_ratio])[:, None, None] - gaps)

    reach = np.abs(gaps[np.isfinite(gaps)]).max(initial=0) + 1
    low, high = -reach, reach
    while high - low > 1e-9 * reach:
        first, second = mistaken(middle := (low + high) / 2).mean(axis=(1, 2))
        low, high = (low, middle) if first > second else (middle, high)
    chances = mistaken(low)
    means, effective = chances.mean(axis=(1, 2)), diagnose(chances, np.empty(0)).ess
    if not (means.min() > 1e-100 and np.isfinite(effective).all()):
        return low, math.inf, 0.0
    slope = (chances * (1 - chances)).mean(axis=(1, 2)).sum()
    error = math.sqrt((chances.var(axis=(1, 2)) / effective).sum()) / slope
    return low, error, float(effective.min() * slope)


def bridges(first: Markov, second: Markov) -> Iterator[Bridge]:
    """Estimates of log(first's evidence / second's), from ever longer chains."""
    crossings = [
        _Crossing(own, other, side, chain)
        for side, (own, other) in enumerate([(first, second), (second, first)])
        for chain in range(CHAINS)
    ]
    each = first.transitions.cost(first.tuning[STEP], first.transitions.moves + 1)
    length = FIRST_LENGTH
    while True:
        cost = len(crossings) * length * each
        gaps = run_all(partial(_Crossing.extended, length=length), crossings, cost)
        yield Bridge(*balance(np.reshape(gaps, (2, CHAINS, length))), cost)
        length += length // 4 * 2
