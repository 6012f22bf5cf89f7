"""The highest peak of a curve's likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tercet.analyses.curves.integrals.likelihood import Anchor, Likelihood
from tercet.analyses.curves.integrals.nested import ladder
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.starts import starting_links
from tercet.arrays import Array
from tercet.design.terms import constant_within
from tercet.inference.density import SmoothDensity, curvature
from tercet.inference.optimise import Optimum, maximise, positive_inverse

TOLERANCE = 1e-10
QUADRATURE_ERROR = {1: 1e-5, 2: 1e-3, 3: 1e-2}  # Aimed at, by the number of effects.
_ROUGHEST = 3e-2
_WIDEST = 2e7  # Nodes times cells, each of which takes about 50 bytes.
_STEEPEST_START, _STEP_LIKE, _LEAST_SD = 2.5, 7.0, 0.05


class Climbing:
    """A density of a model's coordinates, as the optimiser takes it."""

    def __init__(self, model: Model, density: SmoothDensity, noise: float = 0.0) -> None:
        self.model, self.density, self.noise = model, density, noise
        self.patience = 12 if model.random else 3

    def __call__(self, x: Array) -> tuple[float, Array]:
        values, gradients = self.density.gradient(x[None])
        return float(values[0]), gradients[0]

    def curvature(self, x: Array) -> Array:
        return curvature(self.density, x, np.full(len(x), 0.1))

    def loosen(self, x: Array) -> Array:
        """Off an SD of zero, and off a step between two doses, where nothing has a gradient."""
        x = x.copy()
        for k, extra in enumerate(self.model.extras):
            if extra.has_edge and abs(x[k]) < 1e-3:
                x[k] = _LEAST_SD
        for own, parameter in zip(self.model.own, self.model.parameters, strict=True):
            if parameter.is_steepness:
                x[own] = np.where(np.abs(x[own]) > 3.5, np.sign(x[own]) * _STEEPEST_START, x[own])
            elif parameter.link == "logit":
                x[own] = x[own].clip(-5, 5)
        return x

    def fresh(self) -> "Climbing":
        return self


@dataclass(frozen=True)
class Maximum:
    likelihood: Likelihood
    best: Optimum
    error: float = 0.0  # Of the quadrature.

    @property
    def model(self) -> Model:
        return self.likelihood.model

    @property
    def noise(self) -> float:
        """Of its values."""
        return _noise(self.model, self.error)

    @property
    def objective(self) -> Climbing:
        return Climbing(self.model, self.likelihood, self.noise)

    def inverse(self) -> Array:
        """Of the curvature."""
        return positive_inverse(self.objective.curvature(self.best.x))

    @property
    def table(self) -> Array:
        """The links, as parameters × levels."""
        return self.model.links(self.best.x[None])[self.model.place, 0]


def point_from(model: Model, table: Array) -> Array:
    """With the noise that these links leave, and groups that differ a little."""
    links = np.zeros(model.size)
    for own, row in zip(model.own, table, strict=True):
        links[own] = row if own.stop - own.start > 1 else row.mean()
    mu = model.mean(model.spread_out(links[:, None], model.cells.level), model.cell_columns)
    links[model.of_noise] = model.noise.start(mu)
    links[model.of_sds] = [0.4 * extra.unit for extra in model.extras[model.of_sds]]
    return model.point_of(links)


def moved_to(model: Model, other: Maximum) -> Array:
    """Another model's peak, as nearly as this one can have it. They differ in what is shared."""
    x = point_from(model, other.table)
    x[: len(model.extras)] = other.best.x[: len(model.extras)]
    links = model.links(x[None])[:, 0]
    if model.rows.units and constant_within(model.rows.by.codes, model.rows.units):
        for k, name in enumerate(model.random, model.of_sds.start):  # Units take up what is lost.
            lost = other.table[model.names.index(name)].std() * (name not in model.separate)
            links[k] = math.hypot(links[k], lost)
    return model.point_of(links)


def _peaks(objective: Climbing, starts: Sequence[Array], tolerance: float) -> Optimum:
    return _highest([maximise(objective, start, tolerance=tolerance) for start in starts])


def _highest(peaks: Sequence[Optimum]) -> Optimum:
    found = sorted(peaks, key=lambda each: -each.value - 1e-6 * each.converged)
    best, rivals = found[0], list[Array]()
    for other in found[1:]:
        is_new = all(np.abs(other.x - x).max() > 0.3 for x in (best.x, *rivals))
        if is_new and best.value - 6 < other.value < best.value - 1e-6:
            rivals.append(other.x)
    return replace(best, rivals=rivals)


def _at_a_step(objective: Climbing, found: Optimum) -> Optimum:
    """Towards a step at one dose, the ridge narrows until no climb can tell that it has arrived.

    What is left to gain falls as 1/steepness, so two climbs with that held give the limit.
    """
    model = objective.model
    pairs = zip(model.own, model.parameters, strict=True)
    steep = [k for own, each in pairs if each.is_steepness for k in range(own.start, own.stop)]
    if found.converged or not steep or np.abs(found.x[steep]).max() < _STEP_LIKE:
        return found
    x, axis = found.x.copy(), np.eye(model.size)[steep[np.abs(found.x[steep]).argmax()]]
    if x[steep].min() < -_STEP_LIKE:
        # Towards no slope at all, as for an inactive drug, the gradient is what is left to gain.
        level = maximise(objective, x, held=np.eye(model.size)[steep[x[steep].argmin()]])
        if settled := [each for each in (level, found) if np.abs(each.gradient).max() < 0.005]:
            return replace(settled[0], converged=True)
    held = []
    for size in (_STEP_LIKE, _STEP_LIKE - 1):
        x[steep] = x[steep].clip(-size, size)
        held.append(maximise(objective, x, held=axis, tolerance=1e-8))
        x = held[-1].x.copy()
    limit = held[0].value + (held[0].value - held[1].value) / (math.e - 1)
    has_arrived = all(each.converged for each in held) and abs(found.value - limit) < 0.01
    return replace(found, converged=has_arrived)


def _finished(model: Model, found: Optimum) -> Optimum:
    """After one more step, which squares its error, and with no SD below zero."""
    step = found.inverse @ found.gradient
    x = found.x + step if np.abs(step).max() < 1e-4 else found.x
    signs = np.ones(len(x))
    signs[[k for k, extra in enumerate(model.extras) if extra.has_edge and x[k] < 0]] = -1
    inverse = found.inverse * np.outer(signs, signs)
    return replace(found, x=signs * x, gradient=signs * found.gradient, inverse=inverse)


def with_enough_nodes(likelihood: Likelihood, x: Array, allowed: float) -> tuple[Likelihood, float]:
    """The first rule that agrees with the next at x, or the last but one; and their difference."""
    model, anchor = likelihood.model, likelihood.anchor_at(x)
    x = x.copy()  # At an SD of zero any rule is exact, but intervals and draws go further.
    x[model.of_sds] = np.maximum(np.abs(x[model.of_sds]), 0.25)
    kind, degrees = ladder(model)
    rules = [kind(model, degree, anchor) for degree in degrees[:2]]
    value, rest = rules[0].value(x[None])[0], iter(degrees[2:])
    while (error := abs(value - (value := rules[1].value(x[None])[0]))) >= allowed:
        finer = kind(model, degree, anchor) if (degree := next(rest, 0)) else None
        if not finer or finer.n_nodes * len(model.cells.size) > _WIDEST:
            break
        rules = [rules[1], finer]
    return rules[0], error


def _noise(model: Model, error: float = 0.0) -> float:
    return max(3 * error, 1e-9) if model.random or model.rows.family == "betabinomial" else 0.0


def _with_groups(model: Model, starts: Sequence[tuple[Array, Anchor | None]]) -> Maximum:
    """A rough rule finds the peak, and there shows how fine a rule is needed."""
    (kind, degrees), peaks = ladder(model), []
    rough = [kind(model, degrees[0], anchor) for _, anchor in starts]
    for likelihood, (start, _) in zip(rough, starts, strict=True):
        likelihood.follows, objective = True, Climbing(model, likelihood, 0.05)
        peaks.append(maximise(objective, objective.loosen(start), tolerance=0.01))
    found, error = _highest(peaks), 0.0
    likelihood = next(x for x, peak in zip(rough, peaks, strict=True) if peak.x is found.x)
    for _ in range(3):
        before, allowed = found.x, QUADRATURE_ERROR.get(len(model.varying), _ROUGHEST)
        likelihood, error = with_enough_nodes(likelihood, before, allowed)
        objective = Climbing(model, likelihood, _noise(model, error))
        climbed = maximise(objective, before, inverse=found.inverse, tolerance=TOLERANCE)
        found = replace(climbed, rivals=found.rivals)
        if np.abs(found.x - before).max() < 0.3:
            break
    return Maximum(likelihood, _finished(model, found), error)


def find_maximum(
    model: Model, more_starts: Sequence[Array] = (), near: Sequence[Maximum] = ()
) -> Maximum:
    """`near` are the peaks of models that share other parameters."""
    starts = [point_from(model, table) for table in starting_links(model)]
    if model.random:
        moved = [(moved_to(model, each), each.likelihood.anchor_at(each.best.x)) for each in near]
        plain = [(x, None) for x in (*more_starts, *starts[: 1 if near or more_starts else 2])]
        return _with_groups(model, [*moved, *plain])
    more_starts = [*more_starts, *(moved_to(model, each) for each in near)]
    likelihood = Likelihood(model)
    objective = Climbing(model, likelihood, _noise(model))
    found = _peaks(objective, [*starts, *more_starts], TOLERANCE)
    found = replace(maximise(objective, found.x, tolerance=TOLERANCE), rivals=found.rivals)
    if not (found := _at_a_step(objective, found)).converged:
        # With the plateaus solved exactly, least squares gets further along a bending ridge.
        starts = [point_from(model, table) for table in starting_links(model, is_patient=True)]
        again = _peaks(objective, starts, TOLERANCE)
        found = again if again.value > found.value - 1e-6 else found
    return Maximum(likelihood, _finished(model, found))
