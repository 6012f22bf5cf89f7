"""Further places to climb from, for the families whose likelihood can have several peaks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.likelihood.row_likelihood import RowLikelihood
from tercet.regression.likelihood.scouting import Scouts, Terrain, climbed, explore, ranked
from tercet.regression.likelihood.student_scouts import StudentScouts
from tercet.regression.likelihood.zero_scouts import ZeroScouts
from tercet.regression.response.rows import row_derivatives
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.reduction import weighted_gram

MOST_STARTS = 5
DEPTH = 12  # In log-likelihood. A lower peak has no part in an estimate or an interval.
REACHED = 3e-4  # A rough peak this near in height to a known one is that one.
MOST_ROWS, FEW_EFFECTS = 2000, 40
DISPERSIONS = np.append(0, np.geomspace(0.02, 5, 9))


def scouted(
    problem: RowLikelihood,
    like: Estimate,
    *,
    breadth: int = 2,
    depth: float = DEPTH,
    effects: bool = False,
    favour: Callable[[list[Estimate]], Array] | None = None,
) -> list[Estimate]:
    """Rough peaks, highest first, with the group effects at zero or else held at their modes.

    `favour` gives what to add to the heights of some peaks, such as their log priors.
    """
    rows, offset = problem.rows, problem.offset.copy()
    if effects:
        add_effects(problem.pattern, problem.group_effects(like), offset)
    whole = Terrain(rows.y, offset, problem.design, rows.inflation, np.ones(len(offset)))
    like = replace(like, converged=False, rivals=())

    def scouts_on(terrain: Terrain) -> Scouts:
        if rows.heavy_tailed:
            return StudentScouts(terrain)
        return ZeroScouts(terrain, whole, problem.dispersed)

    def estimate(point: Array) -> Estimate:
        """The scouts know nothing of any other extras."""
        found, extra = scouts.estimate(point, like), like.extra.copy()
        extra[slice(1) if rows.heavy_tailed else rows.zeros_place] = found.extra
        return replace(found, extra=extra)

    def favoured(points: Array) -> Array:
        if favour is None:
            return np.zeros(len(points))
        return favour([estimate(point) for point in points])

    sample = whole.sampled()
    scouts = scouts_on(sample)
    # A sample's heights are the less certain, the smaller it is.
    peaks, heights = explore(scouts, breadth, depth * sample.weights.mean(), favoured)
    if len(sample.y) < len(offset) and len(peaks) > 1:
        scouts = scouts_on(whole)
        peaks, heights = climbed(scouts, peaks[: max(whole.affordable(len(peaks)), breadth)])
        kept = ranked(scouts, peaks, heights, depth, favoured)
        peaks, heights = peaks[kept], heights[kept]
    pairs = zip(peaks, heights.tolist(), strict=True)
    return [replace(estimate(peak), loglik=height) for peak, height in pairs]


def _light_tails(problem: RowLikelihood) -> list[Estimate]:
    """Least squares with fairly light tails, and with normal ones if that is a peak."""
    plain = problem.first_guess()
    squares = (problem.guess - problem.offset - plain.coefficients @ problem.design) ** 2
    if (squares**2).mean() > 3 * squares.mean() ** 2:
        return [plain]
    normal = np.append(1e-5, plain.extra[1:])
    return [plain, replace(plain, dispersion=math.sqrt(squares.mean()), extra=normal)]


def _ungrouped_starts(problem: RowLikelihood, found: Sequence[Estimate]) -> list[Estimate]:
    if any(peak.converged for peak in found[1:]):  # The scouts would only repeat their search.
        return []
    starts = scouted(problem, found[0])[:MOST_STARTS]
    if problem.rows.heavy_tailed:
        return _light_tails(problem) + starts
    known = np.array([peak.loglik for peak in found if peak.converged])
    return [start for start in starts if not (np.abs(known - start.loglik) < REACHED).any()]


def _grouped_starts(problem: RowLikelihood, found: Sequence[Estimate]) -> list[Estimate]:
    """What the groups' effects explain, the tails or the extra zeros may explain as well."""
    best, plain = found[0], problem.first_guess()
    starts = scouted(problem, best, breadth=1, effects=True)[:3]
    if len(problem.offset) > MOST_ROWS:
        return starts if problem.rows.heavy_tailed or len(starts) > 1 else []
    for start in scouted(problem, plain, breadth=1)[:3]:
        spread = start.dispersion if problem.rows.heavy_tailed else 1.0
        starts.append(replace(start, factor=plain.factor * spread / problem.unit))
    if not problem.rows.heavy_tailed:
        return [*starts, plain]
    return starts + _light_tails(problem) + _within_groups(problem, plain)


def _within_groups(problem: RowLikelihood, like: Estimate) -> list[Estimate]:
    """Clusters that stand out only once each group has its own effect, taken as fixed."""
    (size, rows), effects = problem.design.shape, len(problem.pattern.begin)
    if effects > min(FEW_EFFECTS, rows // 2 - size):
        return []
    columns = np.zeros((effects, rows))
    for effect, column in zip(np.eye(effects), columns, strict=True):
        add_effects(problem.pattern, effect, column)
    left = columns - columns @ problem.design.T @ problem.design / rows
    _, lengths, basis = np.linalg.svd(left, full_matrices=False)
    added = math.sqrt(rows) * basis[lengths > 1e-8 * np.linalg.norm(columns)]
    wider = replace(problem.ungrouped(), design=np.vstack([problem.design, added]))
    starts = []
    for peak in scouted(wider, like, breadth=1)[:3]:
        spread = max(float(np.linalg.norm(peak.coefficients[size:])), peak.dispersion / 2)
        factor = spread * np.eye(len(like.factor))
        starts.append(replace(peak, coefficients=peak.coefficients[:size], factor=factor))
    return starts


def _at_dispersion(
    problem: RowLikelihood, coefficients: Array, nuisance: Array
) -> tuple[float, Array]:
    """The greatest log-likelihood, roughly, and its coefficients."""
    for _ in range(8):
        eta = coefficients @ problem.design + problem.offset
        value, scores, weights = row_derivatives(problem.rows, eta, nuisance)
        gradient, ridge = problem.design @ scores, 1e-9 * np.eye(len(coefficients))
        information = weighted_gram(problem.design, problem.rows.positive(weights))
        step = np.linalg.solve(information + ridge, gradient)
        coefficients = coefficients + step / max(np.abs(step).max(initial=0), 1)
        if not gradient @ step > 0.3:
            break
    return value + gradient @ step / 2, coefficients


def _other_dispersions(problem: RowLikelihood, best: Estimate) -> list[Estimate]:
    """A few large counts can be fitted closely, as Poisson counts are, or be left as scatter.

    The profile of the dispersion is followed both ways, and climbed from wherever it rises again.
    """
    starts, floor = [], best.loglik - DEPTH - min(len(problem.offset), MOST_ROWS) / 10
    lower, higher = best.dispersion / 1.2 > DISPERSIONS, best.dispersion * 1.2 < DISPERSIONS
    for way in (DISPERSIONS[lower][::-1], DISPERSIONS[higher]):
        last, coefficients = best.loglik, best.coefficients
        for dispersion in way.tolist():
            nuisance = np.append(dispersion, best.extra)
            height, coefficients = _at_dispersion(problem, coefficients, nuisance)
            if height > last:
                starts.append(replace(best, coefficients=coefficients, dispersion=dispersion))
            if not height > floor:
                break
            last = height
    return starts


def other_starts(problem: RowLikelihood, found: Sequence[Estimate]) -> list[Estimate]:
    """Given the peaks found so far, highest first. A start that was tried before is skipped."""
    grouped = len(problem.block_of) > 0
    if problem.rows.heavy_tailed or (problem.is_mixture and problem.is_sum):
        return _grouped_starts(problem, found) if grouped else _ungrouped_starts(problem, found)
    if problem.family.limit and not grouped:
        return _other_dispersions(problem, found[0])
    return []
