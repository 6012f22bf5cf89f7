"""The ways to compute a written model's posterior. Each gives draws, and any exact summaries."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from tercet.answers.written.conjugate import exact_posterior
from tercet.answers.written.sampling import Sampling
from tercet.arrays import Array
from tercet.engines.bare import newton
from tercet.engines.bare.chains import EFFORT_LIMIT
from tercet.engines.bare.mixture import normalised
from tercet.engines.diagnostics import Diagnosed, diagnose
from tercet.engines.posterior import LEAST_ESS, MOST_RHAT, MOST_VALUES, Evidence
from tercet.engines.sampler import CHAINS, stream
from tercet.errors import InputError
from tercet.inputs.quantities import chosen_from, whole_number
from tercet.models.written.graph import from_link
from tercet.models.written.space import to_link
from tercet.models.written.tape import Tape
from tercet.progress import announce

GRID_POINTS = {1: 4001, 2: 301, 3: 81, 4: 35}  # By the number of parameters.
MOST_CELLS, MOST_GRID_COST = 4_000_000, 6e10
MOST_WALKED = 60  # Parameters, for the samplers that use no gradient.


@dataclass(frozen=True, slots=True, kw_only=True)
class Solution:
    method: str
    values: Array  # Names × chains × draws.
    diagnosed: Diagnosed
    summaries: dict[str, list[float]] = field(default_factory=dict)  # Better than the draws give.
    evidence: Evidence | None = None  # None where it is left to sampling.
    trouble: str = ""
    notes: tuple[str, ...] = ()
    distributions: dict[str, str] = field(default_factory=dict)
    grid: dict[str, Array] | None = None

    @property
    def unconverged(self) -> Array:
        fine = (self.diagnosed.ess >= LEAST_ESS) & (self.diagnosed.rhat < MOST_RHAT)
        # A definition can be constant, or undefined in some draws, whatever the sampler does.
        judged = (np.ptp(self.values, axis=(1, 2)) > 0) | ~fine.any()
        return (~fine & judged) | bool(self.trouble)


def _count(sampling: Sampling) -> int:
    return CHAINS * (4000 if len(sampling.space.names) < 50 else 1000)


def _from_draws(reported: Array, chains: int, levels: Array) -> dict:
    values = np.ascontiguousarray(reported.T).reshape(reported.shape[1], chains, -1)
    return {"values": values, "diagnosed": diagnose(values, levels)}


def exact(sampling: Sampling, levels: Array) -> Solution | None:
    space = sampling.space
    if not (found := exact_posterior(space, _count(sampling), stream(sampling.seed, "exact"))):
        return None
    marginals = {
        space.coordinates[j]: marginal for j, marginal in sorted(found[0].marginals.items())
    }
    return Solution(
        method="exact, from conjugate priors",
        summaries={
            n: [m.mean, m.sd, *m.quantile(levels), m.positive] for n, m in marginals.items()
        },
        distributions={name: marginal.text for name, marginal in marginals.items()},
        evidence=Evidence(found[1], 0.0, True),
        **_from_draws(space.natural.report(found[0].draws), CHAINS, levels),
    )


def sampled(sampling: Sampling, levels: Array, method: str) -> Solution:
    """Sample until every reported value has converged, or effort runs out."""
    size = sampling.space.linked.size
    if method in ("metropolis", "gibbs") and size > MOST_WALKED:
        raise InputError(
            f'The method "{method}" would take too long with {size} parameters; its limit is '
            f'{MOST_WALKED}. Use "nuts" or the automatic method.'
        )
    graph, notes = sampling.chart.graph, []
    if sampling.several_peaks:
        notes.append(
            "The posterior has separate peaks, which a mean and one interval describe poorly."
        )
    announce("Sampling the posterior")
    for name, run in sampling.runs(method):
        drawn = _from_draws(graph.report(run.points.reshape(-1, size)), len(run.points), levels)
        found = Solution(method=name, trouble=run.trouble, notes=tuple(notes), **drawn)
        if (
            not found.unconverged.any()
            or run.cost > EFFORT_LIMIT
            or 2 * found.values.size > MOST_VALUES
        ):
            break
        announce(f"Sampling on, past {run.points[..., 0].size:,} draws")
    return found


def quadratic(sampling: Sampling, levels: Array) -> Solution:
    """A normal at the posterior's mode, on the scale on which the parameters are written."""
    space, graph, chart = sampling.space, sampling.space.linked, sampling.chart
    density = Tape(graph.log_likelihood + graph.log_prior)
    starts = space.unstandardised(np.array([peak.x for peak in chart.peaks[:6]]), chart.graph)
    peak = newton.distinct(newton.climb(density, starts, space.logarithmic))[0]
    root, bends = newton.covariance_root(
        newton.curvature(density, peak.x, peak.widths), peak.widths
    )
    if not (bends and peak.converged) or (peak.widths[space.logarithmic] >= 10).any():
        raise InputError(
            "The quadratic approximation needs a peak inside the parameters' ranges. This "
            "posterior is highest at an edge, as is usual when the SD of a group is a parameter. "
            "Use another method."
        )
    centre = graph.report(peak.x[None])[0]
    slopes = (graph.report(peak.x + 1e-5 * root.T) - graph.report(peak.x - 1e-5 * root.T)) / 2e-5
    sds = np.linalg.norm(slopes, axis=0)
    summaries = {
        name: [mean, sd, *(mean + sd * special.ndtri(levels)), special.ndtr(mean / sd)]
        for name, mean, sd in zip(space.names, centre, sds, strict=True)
    }
    notes = [
        "The quadratic approximation is symmetric, and is only as good as the posterior is normal."
    ]
    if crossing := [
        n
        for n, (_, low, high) in space.plain.items()
        if summaries[n][3] < low or summaries[n][4] > high
    ]:
        notes.append(f"Its interval for {', '.join(crossing)} includes impossible values.")
    volume = Tape(graph.log_jacobian).value(peak.x[None])[0] + np.linalg.slogdet(root)[1]
    scores = stream(sampling.seed, "quadratic").standard_normal((_count(sampling), graph.size))
    return Solution(
        method="quadratic approximation",
        summaries=summaries,
        notes=tuple(notes),
        evidence=Evidence(
            float(peak.value + volume + graph.size * math.log(math.tau) / 2), math.nan, True
        ),
        **_from_draws(centre + scores @ slopes, CHAINS, levels),
    )


def _grid_axis(
    draws: Array, lower: float, upper: float, count: int, even: bool
) -> tuple[Array, Array]:
    """Points, and the edges of their cells."""
    links = to_link(draws, lower, upper)  # type: ignore[arg-type]
    low, first, middle, third, high = np.quantile(
        links[np.isfinite(links)], [0, 0.25, 0.5, 0.75, 1]
    )
    if even:
        ends = from_link(np.array([low, high]), lower, upper)[0]
        start, stop = (lower, upper) if math.isfinite(upper - lower) else ends
        points = np.linspace(start, stop, count)
        half = (points[1] - points[0]) / 2
        return points, np.clip(np.append(points - half, points[-1] + half), lower, upper)
    # Close together in the bulk, and far enough into each tail.
    unit, beyond = third - first, 1.3 if count < 100 else 2.0
    start, stop = np.asinh(beyond * (np.array([low, high]) - middle) / unit)
    steps = np.linspace(start, stop, 2 * count + 1)
    marks = from_link(middle + unit * np.sinh(steps), lower, upper)[0]
    return marks[1::2], marks[::2]


def _check_grid(sampling: Sampling, points: int | None, cost: float) -> int:
    size = sampling.space.natural.size
    if len(sampling.space.plain) < size:
        raise InputError("A grid needs a fixed range for each parameter. Use another method.")
    count = (
        GRID_POINTS.get(size, 25) if points is None else whole_number("number of points", points, 2)
    )
    if count**size > MOST_CELLS or count**size * cost > MOST_GRID_COST:
        raise InputError(
            f"A grid of {count:,} points for each of {size} parameters is too large to compute: it "
            f"has 10^{size * math.log10(count):.1f} cells. Use fewer points, or another method."
        )
    return count


def grid(
    sampling: Sampling,
    levels: Array,
    points: int | None,
    ranges: Mapping[str, tuple[float, float]] | None,
) -> Solution:
    """Prior × likelihood in each cell. Stated points or ranges are evenly spaced, ends included."""
    space, graph = sampling.space, sampling.space.natural
    tape = Tape(graph.log_likelihood, graph.log_prior)
    count = _check_grid(sampling, points, tape.costs[1])
    limits = {name: space.plain[name][1:] for name in space.coordinates}
    for name, ends in (ranges or {}).items():
        lower, upper = limits[chosen_from("parameter", name, space.coordinates)]
        if np.shape(ends) != (2,) or not (
            lower <= ends[0] < ends[1] <= upper and np.isfinite(ends).all()
        ):
            raise InputError(
                f"The range of {name} needs two rising numbers from {lower:g} to {upper:g}."
            )
        limits[name] = ends
    pilot, axes = exact(sampling, levels) or sampled(sampling, levels, "auto"), []
    for name in space.coordinates:
        draws, stated = pilot.values[space.names.index(name)].ravel(), name in (ranges or {})
        axes.append(
            _grid_axis(
                np.clip(draws, *limits[name]) if not stated else np.linspace(*limits[name]),
                *limits[name],
                count,
                stated or points is not None,
            )
        )
    announce("Filling the grid")
    cells = np.stack(np.meshgrid(*(axis for axis, _ in axes), indexing="ij"), -1).reshape(
        -1, len(axes)
    )
    likelihood, prior = (np.where(np.isnan(part), -np.inf, part)[:, 0] for part in tape(cells))
    widths = np.meshgrid(*(np.log(np.diff(edges)) for _, edges in axes), indexing="ij", sparse=True)
    # A density that is infinite at the very end of a range has no weight at that one point.
    prior = np.where(prior < np.inf, prior + np.ravel(sum(widths)), -np.inf)
    if not np.isfinite((prior + likelihood).max()):
        raise InputError("The data are impossible at every point of this grid. Use more points.")
    weights = normalised(prior + likelihood)
    shaped, summaries, notes = weights.reshape([count] * len(axes)), {}, []
    for k, (name, (axis, edges)) in enumerate(zip(space.coordinates, axes, strict=True)):
        marginal = np.moveaxis(shaped, k, 0).reshape(count, -1).sum(axis=1)
        mean, below = marginal @ axis, np.append(0, np.cumsum(marginal))
        sd, positive = math.sqrt(marginal @ (axis - mean) ** 2), 1 - np.interp(0, edges, below)
        summaries[name] = [mean, sd, *np.interp(levels, below, edges), max(positive, 0.0)]
        own = pilot.values[space.names.index(name)]
        if max(
            abs(summaries[name][2 + q] - np.quantile(own, levels[q])) for q in range(3)
        ) > 0.1 * np.subtract(*np.quantile(own, [0.975, 0.025])):
            notes.append(
                f"The grid is too coarse or too narrow for {name}, whose summary is rough."
            )
    rng, total = stream(sampling.seed, "grid"), _count(sampling)
    picks = np.searchsorted(np.cumsum(weights), (rng.permutation(total) + 0.5) / total)
    places = zip(np.unravel_index(picks, shaped.shape), axes, strict=True)
    draws = np.column_stack([rng.uniform(edges[at], edges[at + 1]) for at, (_, edges) in places])
    columns = {"prior": normalised(prior), "likelihood": np.exp(likelihood), "posterior": weights}
    return Solution(
        method=f"grid of {len(cells):,} points", summaries=summaries, notes=tuple(notes),
        evidence=Evidence(float(special.logsumexp(prior + likelihood)), math.nan, True),
        grid=dict(zip(space.coordinates, cells.T, strict=True)) | columns,
        **_from_draws(graph.report(draws), CHAINS, levels),
    )  # fmt: skip
