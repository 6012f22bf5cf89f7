"""One model's posterior and evidence, carried on until their numerical error is small."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.inference.diagnostics import Diagnosed, diagnose
from tercet.inference.precision import CHAINS, MOST_VALUES, Evidence, converged, precise
from tercet.numerics.log_weights import log_mean_exp, normalised
from tercet.numerics.streams import stream
from tercet.numerics.threads import check_stop, run_all
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.problem import Estimate, Points
from tercet.regression.likelihood.problems import AnyProblem
from tercet.regression.model.prior_tables import PriorTables
from tercet.regression.posterior.markov import MOST_EFFECT_DRAWS, Markov, bridges, can_bridge
from tercet.regression.posterior.modes import Modes, find_modes
from tercet.regression.posterior.sampler import Direct, InPieces, Plan, Sample, Sampler

MARGIN = 0.7  # Keeps a lucky underestimate of the error from ending a run.
EFFORT_LIMIT = 1.2e11  # Estimated nanoseconds.
SPARE_EFFORT = 6e7  # Spent on precision beyond what is required.
MIXTURE_EFFORT = 3e8
LEAST_EFFICIENCY = 0.3  # Of independent proposals; below it, Markov chains do better.
NO_FUNNEL = 0.85  # An efficiency that a map reaches only where the posterior is nearly normal.
WORTH_BRIDGING = 16  # Temperatures that annealing would need.
LEAST_OVERLAP = 20
MOST_MISSING = 0.02  # Of the log evidence, in modes that are not sampled.


@dataclass(frozen=True, slots=True)
class Draws:
    sample: Sample
    values: Array  # Reported parameters × chains × draws.
    diagnosed: Diagnosed
    whole: bool = True  # Whether every mode that carries weight has its right share.

    @property
    def unconverged(self) -> Array:
        # Draws that round to zero, as a high power of a correlation does, have no ranks to judge.
        underflowed = (self.values == 0).mean(axis=(1, 2)) > 0.01
        return ~((converged(self.diagnosed.ess, self.diagnosed.rhat) | underflowed) & self.whole)


class Posterior:
    def __init__(
        self,
        problem: AnyProblem,
        prior: PriorTables,
        seed: int,
        thrifty: bool = False,
        peaks: Callable[[], Sequence[Estimate]] | None = None,
    ) -> None:
        """`peaks` gives the likelihood's, for a caller that may have found them already."""
        self.thrifty = thrifty  # Whether to stop at the precision that is required.
        self.problem, self.prior, self.seed = problem, prior, seed
        self._peaks = peaks or problem.peaks
        self._replicates: dict[Plan, Array] = {}

    @cached_property
    def modes(self) -> Modes:
        return find_modes(self.problem, self.prior, self._peaks)

    @property
    def _chainable(self) -> bool:
        """Chains sample the group effects, and would not cross between the modes of one."""
        return self.problem.chainable and not self.modes.pieces[0][0].graded

    @property
    def may_narrow(self) -> bool:
        """A dispersion formula reweights the rows, and the stand-ins do not follow it.

        Among few rows the coefficients then lie in a funnel, which a map's pilot runs can miss.
        """
        problem, target = self.problem, self.modes.pieces[0][0]
        effort = 100 * max(target.scales * target.size**2, 100) * target.cost  # Of a mixture.
        scattered = isinstance(problem, GeneralisedProblem) and problem.scattered
        return scattered and effort < MIXTURE_EFFORT

    def _whole(self, samplers: Sequence[Sampler]) -> Sampler:
        return InPieces(samplers, self.seed) if len(samplers) > 1 else samplers[0]

    @cached_property
    def _markov(self) -> Sampler:
        return self._whole([Markov.warmed_up(*piece, self.seed) for piece in self.modes.pieces])

    @cached_property
    def sampler(self) -> Sampler:
        if self.modes.pieces[0][0].integrable:
            tried = [Direct.adapted(*piece, self.seed) for piece in self.modes.pieces]
            if self.may_narrow and _efficiency(tried) < NO_FUNNEL:
                mixed = [Direct.by_mixture(*piece, self.seed) for piece in self.modes.pieces]
                tried = mixed if _efficiency(mixed) >= LEAST_EFFICIENCY else tried
            if _efficiency(tried) >= LEAST_EFFICIENCY or not self._chainable:
                share = 0 if self.thrifty else 1 / len(tried)
                return self._whole([each.with_spare(share) for each in tried])
        return self._markov

    def draw(self, report: Callable[[Sample], Array], probabilities: Array) -> Draws:
        """Sample until the parameters that `report` computes have converged."""
        for sampler in (self.sampler, None):
            last = sampler is None or sampler.plan.temperatures > 0 or not self._chainable
            used = sampler or self._markov
            for attempt, (sample, cost) in enumerate(used.samples()):
                values = report(sample)
                draws = Draws(sample, values, diagnose(values, probabilities))
                spent = 2 * cost > EFFORT_LIMIT or 2 * max(values.size, 1e6 * attempt) > MOST_VALUES
                stuck = np.isnan(draws.diagnosed.ess).all()  # No proposal was ever possible.
                if not draws.unconverged.any() or spent or (last and (stuck or attempt == 8)):
                    settled = not isinstance(used, InPieces) or used.settled
                    return replace(draws, whole=settled and not self.modes.missing > MOST_MISSING)
                if not last and attempt == 2:  # Rare proposals of great weight hold the chains up.
                    break
        raise AssertionError("Markov chains return at the limit of effort.")

    def sampler_for(self, annealed: bool) -> Sampler:
        return self._markov if annealed and self._chainable else self.sampler

    def log_evidences(self, plan: Plan, count: int) -> Array:
        known = self._replicates.get(plan, np.empty(0))
        if len(known) < count:
            sampler = self.sampler_for(plan.temperatures > 0)
            more = sampler.log_evidences(plan, range(len(known), count))
            known = self._replicates[plan] = np.append(known, more)
        return known[:count]

    def group_effects(self, sample: Sample) -> tuple[Array, Array]:
        """Effects (chains × draws × effects) for evenly spaced draws, and which those are."""
        length, problem, target = sample.points.shape[1], self.problem, sample.target
        if sample.effects is not None:
            return sample.effects, np.arange(0, length, length // sample.effects.shape[1])
        size = len(problem.pattern.begin)
        cost = 3 * target.cost if target.quadrature else target.reduction.cost
        count = int(np.clip(min(MOST_EFFECT_DRAWS / size, 1e10 / cost) / CHAINS, 32, 500))
        kept = np.linspace(0, length - 1, min(count, length)).astype(int)

        def draw_chain(chain: int) -> Array:
            rng = stream(self.seed, "effects", chain)
            scales = target.unpack(sample.points[chain, kept])
            effects = np.empty((len(kept), size))
            draws = Points(sample.betas[chain, kept], scales.factors, scales.nuisances)
            for row, at in zip(effects, draws.estimates(), strict=True):
                check_stop()
                if isinstance(problem, GaussianProblem):
                    row[:] = problem.group_effects(at, rng.normal(size=size))
                else:
                    assert target.quadrature
                    sd = at.factor[0, 0]
                    row[:] = target.quadrature.draw(problem.base(at), sd, at.nuisance, rng)
            return effects

        effort = cost * count if cost > 1e5 else 0.0  # Threads would only contend for short calls.
        return np.array(run_all(draw_chain, range(CHAINS), effort)), kept


def _efficiency(samplers: Sequence[Direct]) -> float:
    """Of their proposals together, each in proportion to its mass."""
    tuned = [each.independent.tuned for each in samplers]
    efficiencies = np.array([each.efficiency for each in tuned])
    if not efficiencies.all():
        return 0.0
    shares = normalised(np.array([each.log_mass for each in tuned]))
    return float(1 / (shares @ (1 / efficiencies)))


def _jackknife(log_estimates: Array) -> tuple[float, Array, float]:
    """The log of their mean, the same without each in turn, and how many carry the weight."""
    value = float(log_mean_exp(log_estimates))
    if not math.isfinite(value):
        return math.nan, np.full(len(log_estimates), math.nan), 0.0
    shares = np.exp(log_estimates - value) / len(log_estimates)
    return value, np.log(np.maximum(1 - shares, 1e-16)), float(1 / (shares @ shares))


def _bridged(first: Markov, second: Markov) -> Evidence | None:
    """None if the two overlap too little."""
    for attempt, (value, error, overlap, cost) in enumerate(bridges(first, second)):
        trusted = overlap >= LEAST_OVERLAP
        if (trusted and precise(error / MARGIN, value)) or 1.5 * cost > EFFORT_LIMIT:
            found = Evidence(value, error, bool(precise(error, value)), "bridge sampling")
            return found if trusted else None
        if overlap < LEAST_OVERLAP * 1.5 ** min(attempt - 6, 0):
            break
    return None


def evidence(posteriors: Sequence[Posterior]) -> Evidence:
    """One model's log evidence, or the first model's less the second's."""
    found, missing = _sampled(posteriors), max(each.modes.missing for each in posteriors)
    error = math.hypot(found.error, missing)
    return replace(found, error=error, precise=found.precise and missing <= MOST_MISSING)


def _sampled(posteriors: Sequence[Posterior]) -> Evidence:
    match [posterior.sampler for posterior in posteriors]:
        case [Markov() as first, Markov() as second] if (
            can_bridge(first, second) and first.temperatures >= WORTH_BRIDGING
        ):
            return _bridged(first, second) or _replicated(posteriors)
    return _replicated(posteriors)


def _replicated(posteriors: Sequence[Posterior], annealed: bool = False) -> Evidence:
    """Two models use the same random numbers, so that what they share cancels from the error."""
    plans = [posterior.sampler_for(annealed).plan for posterior in posteriors]
    if all(plan.temperatures for plan in plans) or not any(plan.temperatures for plan in plans):
        shared = Plan(min(plan.size for plan in plans), max(plan.temperatures for plan in plans))
        plans = [shared] * len(plans)
    pairs = list(zip(posteriors, plans, strict=True))
    cost = max(posterior.sampler_for(annealed).replicate_cost(plan) for posterior, plan in pairs)
    # Further digits come cheaply only where no point needs a pass over the rows.
    goal = 2e-4 if posteriors[0].prior.gaussian and not posteriors[0].problem.layout.size else 4e-3
    if posteriors[0].may_narrow:  # A mixture has no lattice, so each digit costs 100 times more.
        goal = 1e-2
    # An evidence alone is only for the record: comparisons always work out their own difference.
    limit = EFFORT_LIMIT if len(pairs) > 1 else EFFORT_LIMIT / 40
    count, method = 16, "importance sampling"
    if any(plan.temperatures for plan in plans):
        count, method = 32, "annealed importance sampling"
    while True:
        parts = [_jackknife(posterior.log_evidences(plan, count)) for posterior, plan in pairs]
        values, without_each, carrying = zip(*parts, strict=True)
        signs = np.array([1, -1] if len(parts) > 1 else [1])
        value = float(signs @ values)
        error = math.sqrt((count - 1) * np.var(signs @ np.array(without_each)))
        log_bf = value if len(parts) > 1 else 0.0
        trusted = min(carrying) >= 10
        enough = trusted and precise(error / MARGIN, log_bf)
        spare = 2 * count * cost <= SPARE_EFFORT and error > goal and not posteriors[0].thrifty
        if (enough and not spare) or 2 * count * cost > limit or count >= 2**13:
            return Evidence(value, error, bool(trusted and precise(error, log_bf)), method)
        if not (enough or annealed or all(plan.temperatures for plan in plans)) and count >= 64:
            return _replicated(posteriors, annealed=True)  # The weights are too uneven after all.
        count *= 2
