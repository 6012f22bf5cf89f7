"""Compiled Markov transitions on any latent Gaussian model's posterior.

θ, the coefficients and the group effects have scores, whose density is N(0, I) × exp(residual).

Metropolis steps move θ, and Hamiltonian steps move the rest, with the normal part integrated
exactly as a rotation (Shahbaba et al. 2014, split Hamiltonian Monte Carlo).

A stretch scales the group SDs and holds the spherical effects, not their scores. It frees a chain
from the tails of the SDs, where the stand-ins are poor. Alternating between two parametrisations
in this way is interweaving (Yu and Meng 2011).
"""

import math
from typing import NamedTuple

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.proposal import Proposal, invert, transform
from tercet.numerics.arithmetic import LOG_ROOT_2PI
from tercet.numerics.compiled import inner, kernel, spliced
from tercet.numerics.dense import dot, solve_forward
from tercet.regression.model.prior_tables import PriorTables
from tercet.regression.posterior import density
from tercet.regression.response.rows import Rows, evaluate_rows, linear_predictor, normaliser
from tercet.regression.sparse import algebra
from tercet.regression.sparse.dependence import Dependence, fill_table
from tercet.regression.sparse.pattern import Pattern, Precision
from tercet.regression.sparse.reduction import Products, eliminate

ETA, VALUE, SCORE, WEIGHT = range(4)  # Rows of `by_row`.
SPHERICAL, EFFECTS, SPARE, KEPT = range(4)  # Rows of `by_effect`.
CHANGE, BETA, SLOPE, POINT = range(3, 7)  # Rows of `small`, after the proposal's three.
POSITION, GRADIENT, TRIAL, TRIAL_GRADIENT, MOMENTUM = range(5)  # Rows of `state`.
LATEST, ACCEPTED = 2, 3  # Entries of `volumes`, after log|L| + log|C| for each θ.
STEP, STRIDE = range(2)  # Entries of `tuning`.
MOST_STEPS = 150
STRETCH = 0.5  # The SD of a step in the log SDs.


class Model(NamedTuple):
    prior: PriorTables
    guess: density.Guess
    proposal: Proposal
    pattern: Pattern
    products: Products
    rows: Rows
    design: Array
    offset: Array
    n: int  # Rows.
    constant: float  # Of a Gaussian likelihood.


class Work(NamedTuple):
    """The first nine are pairs: one for the present θ, and one for a proposed θ."""

    factor: Array
    transposed: Array
    values: Array
    solved: Array
    reduced: Array
    root: Array
    vectors: Array  # The stand-in prior's precisions, the stand-in posterior's mean, and each s.
    found: Array
    table: Array  # Of the dependence among the effects.
    by_row: Array
    by_effect: Array
    small: Array
    state: Array
    volumes: Array  # Log Jacobians from the scores to θ, the coefficients and spherical effects.
    arguments: Indices


@spliced
def _pattern_at(model: Model, work: Work, side: int) -> Pattern:
    anchor, (members, kind, _, fills, constants), slot, known, known_slot = model.pattern.prior
    dependence = Dependence(members, kind, work.table[side], fills, constants)
    prior = Precision(anchor, dependence, slot, known, known_slot)
    return Pattern(*(model.pattern[:-1] + (prior,)))  # noqa: RUF005


@spliced
def prepare(model: Model, work: Work, side: int, scores: Array) -> None:
    """Factorise for the θ that these scores give."""
    found, factor, transposed = work.found[side], work.factor[side], work.transposed[side]
    precision, spreads, point = work.vectors[side, 0], work.vectors[side, 2], work.small[POINT]
    transform(model.proposal, scores, point, work.small)
    density.unpack(model.prior, model.guess, point, factor, precision, spreads, found)
    pattern = _pattern_at(model, work, side)
    fill_table(pattern.prior.dependence, found[density.DISPERSION + 1 :])
    for a in range(len(factor)):
        for b in range(len(factor)):
            transposed[a, b] = factor[b, a]
    values, solved, reduced = work.values[side], work.solved[side], work.reduced[side]
    log_determinant = eliminate(
        pattern, model.products, factor, transposed, values, solved, reduced, work.arguments
    )
    root, mean = work.root[side], work.vectors[side, 1]
    log_determinant += density.condition(
        model.guess, reduced, precision, found[density.NOISE], root, mean, work.arguments
    )
    work.volumes[side] = log_determinant
    if model.prior.gaussian:
        constant = model.constant - model.n * (math.log(found[density.NOISE]) + LOG_ROOT_2PI)
    else:
        constant = normaliser(model.rows, found[density.DISPERSION :])
    found[density.CONSTANT] = (
        constant + found[density.LOG_PRIOR] - log_determinant + len(point) * LOG_ROOT_2PI
    )


@spliced
def _fit_rows(model: Model, work: Work, side: int, z: Array, gradient: Array) -> float:
    """The log-likelihood with the group effects' prior. Writes its gradient in their scores z."""
    pattern, by_row, size = _pattern_at(model, work, side), work.by_row, len(model.design)
    u, effects, spare = work.by_effect[SPHERICAL], work.by_effect[EFFECTS], work.by_effect[SPARE]
    solved, noise, slope = work.solved[side], work.found[side, density.NOISE], work.small[SLOPE]
    first = np.int64(0)
    linear_predictor(model.design, model.offset, first, work.small[BETA][:size], by_row[ETA])
    algebra.copy(z, u)
    for j in range(size + 1):
        amount, column = (-work.small[CHANGE, j] if j < size else 1.0) / noise, solved[j]
        for k in range(len(u)):
            u[k] += amount * column[k]
    algebra.solve_upper(pattern, work.values[side], u)
    algebra.scale_effects(pattern, work.factor[side], u, effects)
    for k in range(len(u)):
        effects[k] *= noise
    algebra.add_effects(pattern, effects, by_row[ETA])
    nuisance = work.found[side][density.DISPERSION :]
    eta, values, scores, weights = by_row[ETA], by_row[VALUE], by_row[SCORE], by_row[WEIGHT]
    value = evaluate_rows(model.rows, first, eta, nuisance, values, scores, weights, np.bool_(True))
    algebra.sum_by_effect(pattern, by_row[SCORE], spare)
    algebra.scale_effects(pattern, work.transposed[side], spare, gradient)
    for k in range(len(u)):
        gradient[k] *= noise
    value += algebra.pull_to_prior(pattern, u, gradient)
    algebra.solve_lower(pattern, work.values[side], gradient)
    for j in range(size):
        slope[j] += dot(by_row[SCORE], model.design[j]) - dot(gradient, solved[j]) / noise
    return value


@inner
def residual_at(model: Model, work: Work, side: int, scores: Array, gradient: Array) -> float:
    """log(posterior / standard normal) at these scores. Writes its gradient, except in θ's."""
    small, size, found = work.small, len(model.guess.origin), work.found[side]
    point = small[POINT]
    head, scales = len(point), len(point) - size
    change, beta, slope = small[CHANGE][:size], small[BETA][:size], small[SLOPE][:size]
    log_jacobian = transform(model.proposal, scores, point, small)
    total = found[density.CONSTANT] + log_jacobian
    work.volumes[LATEST] = log_jacobian - work.volumes[side]
    density.place(model.guess, work.root[side], work.vectors[side, 1], point[scales:], change, beta)
    precision, spreads = work.vectors[side, 0], work.vectors[side, 2]
    total += density.coefficient_prior(model.prior, beta, precision, spreads, found, slope)
    total += density.log_share(model.prior, point[:scales], beta, np.bool_(True), slope)
    if model.prior.gaussian:
        total += density.gaussian_fit(work.reduced[side], change, found[density.NOISE], slope)
    else:
        total += _fit_rows(model, work, side, scores[head:], gradient[head:])
    solve_forward(work.root[side], slope)
    own = gradient[scales:head]
    for j in range(size):
        row = model.proposal.root[scales + j][scales:]
        own[j] = 0.0
        for k in range(j + 1):
            own[k] += row[k] * slope[j]
    for j in range(scales, head):
        gradient[j] = gradient[j] * small[1, j] + small[2, j]
    for j in range(len(scores)):
        gradient[j] += scores[j]
    total += dot(scores, scores) / 2
    return total if total < math.inf else -math.inf


class Noise(NamedTuple):
    """Random numbers, a row for each transition."""

    head: Array  # Normal, for θ and the coefficients.
    tail: Array  # Normal, for the group effects.
    theta: Array  # Normal, moves × θ. The first move is an independent draw; the others stay near.
    uniforms: Array  # Two, then one for each move.
    stretching: bool  # Whether the last move is a stretch.


class Run(NamedTuple):
    """A row for each transition. Rows of no width are not written."""

    points: Array
    betas: Array
    effects: Array
    states: Array
    residuals: Array  # Before and after the Hamiltonian step.


@spliced
def stretch_scales(model: Model, work: Work, point: Array, step: float) -> float:
    """Give the trial state group SDs that are exp(step) times as large.

    Returns the factor for the coefficients, which with categorical data grow as s does.
    """
    moved, variance = work.small[POINT], 0.0
    algebra.copy(point, moved)
    for a in range(len(model.prior.effects.block_first)):
        if model.prior.categorical:
            variance += math.exp(2 * moved[a])
        moved[a] += step
    growth = math.sqrt((1 + variance * math.exp(2 * step)) / (1 + variance))
    scales = len(point) - len(model.guess.origin)
    first = scales - len(model.prior.extras.linear)
    for j in range(first, first + model.prior.cuts):  # The log gaps between cuts.
        moved[j] += math.log(growth)
    invert(model.proposal, moved, work.state[TRIAL], work.small[0])
    return growth


@spliced
def stretch_rest(model: Model, work: Work, side: int, beta: Array, growth: float) -> None:
    """At the trial θ: the scores of the grown coefficients, and of the same spherical effects."""
    size, point, trial = len(beta), work.small[POINT], work.state[TRIAL]
    change, offset, z = work.small[CHANGE], work.small[SLOPE][:size], trial[len(point) :]
    for j in range(size):
        change[j] = growth * beta[j] - model.guess.origin[j]
        offset[j] = change[j] - work.vectors[side, 1, j]
    for j in range(size):
        point[len(point) - size + j] = dot(offset[j:], work.root[side, j][j:])
    invert(model.proposal, point, trial, work.small[0])
    algebra.multiply_upper(model.pattern, work.values[side], work.by_effect[KEPT], z)
    for j in range(size + 1):
        amount = (change[j] if j < size else -1.0) / work.found[side, density.NOISE]
        for k in range(len(z)):
            z[k] += amount * work.solved[side, j, k]


@spliced
def stretch_correction(model: Model, work: Work, growth: float) -> float:
    """What Metropolis's log ratio needs beside the residuals: the normal part, and Jacobians."""
    before, after = work.state[POSITION], work.state[TRIAL]
    volumes = work.volumes[ACCEPTED] - work.volumes[LATEST] + len(model.design) * math.log(growth)
    return volumes + (dot(before, before) - dot(after, after)) / 2


@spliced
def _trajectory(
    model: Model, work: Work, side: int, temperature: float, step: float, steps: int
) -> tuple[float, float]:
    """Move the trial state. Returns its residual, and the fall in the normal part's energy."""
    scales = work.small.shape[1] - len(model.guess.origin)
    trial, gradient = work.state[TRIAL], work.state[TRIAL_GRADIENT]
    x, force, momentum = trial[scales:], gradient[scales:], work.state[MOMENTUM][scales:]
    energy, residual = (dot(x, x) + dot(momentum, momentum)) / 2, 0.0
    kick, cosine, sine = temperature * step / 2, math.cos(step), math.sin(step)
    for _ in range(steps):
        for j in range(len(x)):
            pushed = momentum[j] + kick * force[j]
            x[j], momentum[j] = cosine * x[j] + sine * pushed, cosine * pushed - sine * x[j]
        residual = residual_at(model, work, side, trial, gradient)
        if residual == -math.inf:
            return residual, 0.0
        for j in range(len(x)):
            momentum[j] += kick * force[j]
    return residual, energy - (dot(x, x) + dot(momentum, momentum)) / 2


@inner
def _keep(work: Work, run: Run, i: int) -> None:
    """Accept the trial state, which is the one last evaluated."""
    algebra.copy(work.state[TRIAL], work.state[POSITION])
    algebra.copy(work.state[TRIAL_GRADIENT], work.state[GRADIENT])
    algebra.copy(work.small[POINT], run.points[i])
    algebra.copy(work.small[BETA], run.betas[i])
    algebra.copy(work.by_effect[EFFECTS], run.effects[i])
    algebra.copy(work.by_effect[SPHERICAL], work.by_effect[KEPT])
    work.volumes[ACCEPTED] = work.volumes[LATEST]


@spliced
def _propose_scales(
    model: Model,
    work: Work,
    side: int,
    normal: Array,
    stride: float,
    stretching: bool,
    run: Run,
    i: int,
) -> tuple[float, float]:
    """Make a trial state with a new θ. Returns its residual, and the rest of the log ratio."""
    trial, growth = work.state[TRIAL], 1.0
    algebra.copy(work.state[POSITION], trial)
    if stretching:
        growth = stretch_scales(model, work, run.points[i], STRETCH * normal[0])
    else:
        for j in range(len(normal)):
            trial[j] = math.sqrt(1 - stride**2) * trial[j] + stride * normal[j]
    prepare(model, work, side, trial)
    if stretching:
        stretch_rest(model, work, side, run.betas[i], growth)
    proposed = residual_at(model, work, side, trial, work.state[TRIAL_GRADIENT])
    return proposed, stretch_correction(model, work, growth) if stretching else 0.0


@kernel
def advance(
    model: Model,
    work: Work,
    temperatures: Array,
    noise: Noise,
    tuning: Array,
    adapting: float,
    moments: Array,
    run: Run,
) -> None:
    """One transition for each temperature, the power to which exp(residual) is raised.

    At temperature 0 the state is replaced by the noise. `moments`, unless empty, sums `by_row`.
    """
    state, head, moves = work.state, work.small.shape[1], noise.theta.shape[1]
    trial, side, residual = state[TRIAL], np.int64(0), 0.0
    for i in range(len(temperatures)):
        temperature, uniforms = temperatures[i], noise.uniforms[i]
        if temperature == 0:
            algebra.copy(noise.head[i], state[POSITION][:head])
            algebra.copy(noise.tail[i], state[POSITION][head:])
        elif i:
            algebra.copy(run.points[i - 1], run.points[i])
            algebra.copy(run.betas[i - 1], run.betas[i])
            algebra.copy(run.effects[i - 1], run.effects[i])
        # Move -1 stays put, to evaluate a state that is new to this call.
        first_move = 0 if i and temperature else -1
        for move in range(first_move, moves):
            stride = tuning[STRIDE] if move else 1.0
            stretching = noise.stretching and move == moves - 1
            normal = noise.theta[i, move] if move >= 0 else uniforms[:0]
            proposed, correction = _propose_scales(
                model, work, 1 - side, normal, stride, stretching, run, i
            )
            accepted = move < 0 or math.log(uniforms[2 + move]) < proposed - residual + correction
            if accepted:
                side, residual = 1 - side, proposed
                _keep(work, run, i)
            if move > 0 and not stretching:
                surplus = (1.0 if accepted else 0.0) - 0.35
                tuning[STRIDE] = min(stride * math.exp(adapting * surplus), 1.0)
        run.residuals[i, 0] = residual
        if temperature > 0:
            algebra.copy(state[POSITION], trial)
            algebra.copy(state[GRADIENT], state[TRIAL_GRADIENT])
            algebra.copy(noise.head[i], state[MOMENTUM][:head])
            algebra.copy(noise.tail[i], state[MOMENTUM][head:])
            # One trajectory in ten takes finer steps, for corners that the usual ones cannot enter.
            fine = uniforms[1] < 0.1
            steps = min(math.ceil(math.pi / 2 / tuning[STEP]), MOST_STEPS) * (3 if fine else 1)
            step = min(math.pi / 2 / steps, tuning[STEP]) * (0.8 + 0.4 * uniforms[1])
            proposed, fall = _trajectory(model, work, side, temperature, step, steps)
            gain = temperature * (proposed - residual) + fall
            if math.log(uniforms[0]) < gain:
                residual = proposed
                _keep(work, run, i)
                for kind in range(len(moments)):
                    for j in range(model.n):
                        moments[kind, j] += work.by_row[kind, j] if kind != VALUE else 1.0
            if not fine:
                chance = math.exp(min(gain, 0.0)) if gain > -50 else 0.0
                tuning[STEP] = min(tuning[STEP] * math.exp(adapting * (chance - 0.8)), 1.6)
        run.residuals[i, 1] = residual
        algebra.copy(state[POSITION], run.states[i])
