"""The true integral over any group effects, by sequential importance sampling from a stand-in.

The effects are taken from the root of the Cholesky factor's elimination tree downwards, each given
those above it. Effects on which no others depend are summed by Gauss-Hermite quadrature. The rest
are drawn, and the particles are resampled when their weights grow uneven (Lindsten, Helske and
Vihola 2018). So slopes in one grouping need no random numbers at all.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tercet.arrays import Array, Indices
from tercet.numerics.arithmetic import exp, log
from tercet.numerics.compiled import inner, kernel
from tercet.numerics.streams import stream
from tercet.numerics.threads import check_stop, pieces
from tercet.regression.integrals.propagation import (
    EFFECT,
    TOTAL,
    Points,
    Sites,
    Solved,
    StandIn,
    add_misfit,
    make_points,
)
from tercet.regression.integrals.quadrature import normal_rule
from tercet.regression.sparse.algebra import fill
from tercet.regression.sparse.pattern import Pattern, elimination_tree

MOST_SUMMED = 3  # Effects in one quadrature. Under effects that are drawn, one fewer.
CHUNK = 512  # Points that are evaluated at a time.
# Rows of the work array, by particle.
WEIGHT, SHARE, CENTRE, CHOSEN = range(4)


class Walk(NamedTuple):
    """A step draws one effect, or sums a chain of them, then takes the sites that it completes."""

    effects: Indices  # In the order of the walk.
    first_effect: Indices  # Of each step, then the end.
    draw: Indices  # Each step's row of normal scores, or -1 if it sums.
    sites: Indices
    first_site: Indices
    depth: Indices  # Of each effect in the tree. A particle holds one effect for each depth.
    company: Indices  # For each row of scores, how many are drawn under the same root.


class Grids(NamedTuple):
    """Product rules in 0, 1, 2 ... dimensions, one after another."""

    first: Indices
    nodes: Array  # Dimensions × points.
    log_weights: Array


class State(NamedTuple):
    path: Array  # Depth × particles: u less its mean.
    work: Array
    loadings: Array  # Of the chain's effects on its scores, then of one site's t.
    points: Points


@cache
def _grids(count: int, most: int) -> Grids:
    nodes, log_weights = normal_rule(count)
    parts, logs = [], []
    for size in range(most + 1):
        index = np.indices((count,) * size).reshape(size, count**size).T
        parts.append(np.pad(nodes[index].T, ((0, MOST_SUMMED - size), (0, 0))))
        logs.append(log_weights[index].sum(axis=1))
    points = np.ascontiguousarray(np.hstack(parts))
    return Grids(np.cumsum([0, *map(len, logs)]), points, np.concatenate(logs))


@kernel
def _order_tree(parent: Indices, depth: Indices, size: Indices, position: Indices) -> None:
    """Each effect's depth, the size of its subtree, and its place in a depth-first walk."""
    count = len(parent)
    for j in range(count):
        size[parent[j]] += size[j]
    position[count] = size[count] - 1  # The roots' parent.
    end = depth[count + 1 :]
    end[count] = count
    # Parents come after their children. Later children are taken last, so the finest are first.
    for j in range(count - 1, -1, -1):
        depth[j], end[j] = depth[parent[j]] + 1, end[parent[j]]
        position[j] = end[j] - size[j]
        end[parent[j]] = position[j]


def plan_walk(pattern: Pattern) -> Walk:
    count, parent = len(pattern.begin), elimination_tree(pattern)
    depth, size = np.full(2 * count + 2, -1), np.ones(count + 1, np.int64)
    position = np.empty(count + 1, np.int64)
    _order_tree(parent, depth, size, position)
    effects, owner = np.argsort(position[:count]), position[pattern.place.min(axis=0)]
    depths, sizes = depth[effects], size[effects]
    roots = np.flatnonzero(depths == 0)
    component = np.cumsum(depths == 0) - 1
    # A chain is an effect with all those under it, if they are in line and only the last has sites.
    owned = np.append(0, np.cumsum(np.bincount(owner, minlength=count)))
    last = np.arange(count) + sizes - 1
    chained = (depths[last] - depths == sizes - 1) & (owned[last] == owned[:-1])
    summed = chained & (sizes <= np.where(sizes[roots][component] <= MOST_SUMMED, MOST_SUMMED, 2))
    continues = np.append(False, summed[:-1] & (sizes[:-1] > 1))
    first_effect = np.append(np.flatnonzero(~continues), count)
    drawn = ~summed[first_effect[:-1]]
    return Walk(
        effects=effects,
        first_effect=first_effect,
        draw=np.where(drawn, np.cumsum(drawn) - 1, -1),
        sites=np.argsort(owner, kind="stable"),
        first_site=owned[first_effect],
        depth=depth[:count],
        company=np.bincount(component[~summed])[component[~summed]],
    )


@inner
def _level_weights(work: Array) -> tuple[float, float]:
    """Write the particles' SHARE. Returns the log of their mean weight, and their efficiency."""
    logs, shares, top = work[WEIGHT], work[SHARE], -math.inf
    for m in range(len(logs)):
        top = max(top, logs[m])
    total = squares = 0.0
    for m in range(len(logs)):
        shares[m] = exp(logs[m] - top)
        total += shares[m]
        squares += shares[m] * shares[m]
    for m in range(len(logs)):
        shares[m] /= total
    return top + math.log(total / len(logs)), total * total / (squares * len(logs))


@inner
def _resample(path: Array, work: Array, uniform: float) -> None:
    """Systematically, by the particles' SHARE."""
    count, source, reached = path.shape[1], 0, work[SHARE, 0]
    for m in range(count):
        while reached < (m + uniform) / count and source < count - 1:
            source += 1
            reached += work[SHARE, source]
        work[CHOSEN, m] = source
    for row in path:
        for m in range(count):
            work[CENTRE, m] = row[m]
        for m in range(count):
            row[m] = work[CENTRE, np.int64(work[CHOSEN, m])]


@inner
def _condition(
    pattern: Pattern, values: Array, depth: Indices, j: int, top: int, state: State, count: int
) -> None:
    """Effect j's mean given those above, and its loadings on the chain from depth `top`."""
    own, place = state.path[depth[j]][:count], depth[j] - top
    pivot, loadings = values[pattern.begin[j]], state.loadings
    fill(own, 0.0)
    fill(loadings[place], 0.0)
    loadings[place, place] = 1 / pivot
    for at in range(np.int64(pattern.begin[j]) + 1, np.int64(pattern.end[j])):
        above, slope = depth[pattern.row[at]], -values[at] / pivot
        if slope == 0:  # A dense factor also stores effects that are not above.
            continue
        other = state.path[above]
        for m in range(count):
            own[m] += slope * other[m]
        if above >= top:
            for d in range(MOST_SUMMED):
                loadings[place, d] += slope * loadings[above - top, d]


@inner
def _place_site(
    pattern: Pattern,
    s: int,
    factor: Array,
    depth: Indices,
    top: int,
    state: State,
    first: int,
    count: int,
) -> None:
    """Site s's t less its mean: its CENTRE in some particles, and its loadings on the chain."""
    centre, own = state.work[CENTRE][:count], state.loadings[MOST_SUMMED]
    fill(centre, 0.0)
    fill(own, 0.0)
    entry = pattern.entry
    for a in range(len(entry)):
        scaled, level = 0.0, depth[pattern.place[a, s]]
        for c in range(entry[a, 1], entry[a, 1] + entry[a, 2]):
            scaled += pattern.z[c, s] * factor[entry[c, 0], entry[a, 0]]
        effect = state.path[level][first:]
        for m in range(count):
            centre[m] += scaled * effect[m]
        if level >= top:
            for d in range(MOST_SUMMED):
                own[d] += scaled * state.loadings[level - top, d]


@kernel
def _take_steps(
    sites: Sites,
    solved: Solved,
    base: Array,
    factor: Array,
    nuisance: Array,
    walk: Walk,
    grids: Grids,
    scores: Array,
    widths: Array,
    uniforms: Array,
    state: State,
    start: int,
    stop: int,
) -> float:
    """Returns the log of the weight that these steps took out of the particles."""
    pattern = sites.pattern
    work = state.work
    points = state.points
    found = 0.0
    weights, effect, total = work[WEIGHT], points.work[EFFECT], points.work[TOTAL]
    own = state.loadings[MOST_SUMMED]
    for step in range(start, stop):
        chain = walk.effects[walk.first_effect[step] : walk.first_effect[step + 1]]
        top, draw = walk.depth[chain[0]], walk.draw[step]
        alone = top == 0 and draw < 0  # Then all the particles agree.
        count = 1 if alone else len(weights)
        if draw >= 0:
            mean, efficiency = _level_weights(work)
            if top == 0 or efficiency < 0.5:
                _resample(state.path[:top], work, uniforms[draw])
                fill(weights, 0.0)
                found += mean
        for j in chain:
            _condition(pattern, solved.values, walk.depth, j, top, state, count)
        dimensions = len(chain)
        own_sites = walk.sites[walk.first_site[step] : walk.first_site[step + 1]]
        if draw >= 0:
            width = widths[draw]
            for m in range(count):
                score = scores[draw, m]
                state.path[top, m] += width * score * state.loadings[0, 0]
                weights[m] += math.log(width) - (width * width - 1) * score * score / 2
            top, dimensions = top + 1, 0
        if not len(own_sites):
            continue
        lone = dimensions > 1 and len(own_sites) == 1  # One t has one dimension.
        begin = grids.first[1 if lone else dimensions]
        nodes = grids.first[2 if lone else dimensions + 1] - begin
        for first in range(0, count, max(CHUNK // nodes, 1)):
            some = min(max(CHUNK // nodes, 1), count - first)
            for k in range(nodes):
                fill(total[k * some : (k + 1) * some], grids.log_weights[begin + k])
            for s in own_sites:
                _place_site(pattern, s, factor, walk.depth, top, state, first, some)
                if lone:
                    own[0] = math.sqrt(own[0] ** 2 + own[1] ** 2 + own[2] ** 2)
                for k in range(nodes):
                    move, target = 0.0, effect[k * some :]
                    for d in range(MOST_SUMMED):
                        move += own[d] * grids.nodes[d, begin + k]
                    for m in range(some):
                        target[m] = work[CENTRE, m] + move
                add_misfit(sites, s, solved.by_site, base, nuisance, points, nodes * some)
            _sum_nodes(total, nodes, work[CENTRE][:some], work[SHARE][:some])
            for m in range(some):
                if alone:
                    found += work[SHARE, m]
                else:
                    weights[first + m] += work[SHARE, m]
    if stop == len(walk.draw):
        found += _level_weights(work)[0]
    return found


@inner
def _sum_nodes(logs: Array, nodes: int, top: Array, out: Array) -> None:
    """The log of each particle's sum, from logs that are nodes × particles."""
    count = len(out)
    fill(top, -math.inf)
    fill(out, 0.0)
    for k in range(nodes):
        row = logs[k * count :]
        for m in range(count):
            top[m] = max(top[m], row[m])
    for k in range(nodes):
        row = logs[k * count :]
        for m in range(count):
            out[m] += exp(row[m] - top[m])
    for m in range(count):
        out[m] = top[m] + log(out[m])


def spread_scores(effects: int, particles: int, rng: np.random.Generator) -> Array:
    """Mirrored pairs cancel skew. Each effect fills every stratum, in an order of its own."""
    if not (half := particles // 2):
        return np.zeros((effects, 1))
    strata = rng.permuted(np.tile(np.arange(half), (effects, 1)), axis=1)
    scores = ndtri((strata + rng.random((effects, 1))) / half)
    return np.hstack([scores, -scores])


@dataclass(frozen=True)
class Particles:
    sites: Sites

    @cached_property
    def walk(self) -> Walk:
        return plan_walk(self.sites.pattern)

    @property
    def draws(self) -> int:
        return len(self.walk.company)

    @cached_property
    def _dimensions(self) -> Indices:
        """Of each step's quadrature."""
        walk = self.walk
        lengths = np.where(walk.draw < 0, np.diff(walk.first_effect), 0)
        return np.where(np.diff(walk.first_site) == 1, lengths.clip(max=1), lengths)

    @cached_property
    def _rows_by_dimensions(self) -> Array:
        rows = np.diff(self.sites.first_row)[self.walk.sites]
        return np.bincount(self._dimensions.repeat(np.diff(self.walk.first_site)), rows)

    @property
    def dimensions(self) -> int:
        """Of the largest quadrature."""
        return max(len(self._rows_by_dimensions) - 1, 1)

    def cost(self, nodes: int, particles: int) -> float:
        """Rough nanoseconds for one estimate."""
        rows = self._rows_by_dimensions
        points = float(rows @ float(nodes) ** np.arange(len(rows)))
        drawing = 40 * self.draws + len(self.sites.pattern.row) / 2
        return particles * ((1 + self.sites.rows.cost) * points + drawing) + 100 * rows.sum()

    def _widths(self, stand_in: StandIn, factor: Array) -> Array:
        """By which each effect's draws are widened, to reach a long tail.

        A lone draw is a quadrature, and gains by it always. Among several, it makes the weights
        uneven, so it is kept for effects that are wide enough to be skewed.
        """
        walk, pattern = self.walk, self.sites.pattern
        sds = np.empty(len(walk.depth))
        for sd, (first, size, levels, start), own in zip(
            np.linalg.norm(factor, axis=0), pattern.block, range(len(factor)), strict=True
        ):
            sds[start + own - first : start + levels * size : size] = sd
        drawn = walk.effects[walk.first_effect[:-1][walk.draw >= 0]]
        spreads = sds[drawn] / stand_in.solved.values[pattern.begin[drawn]]
        return 1 + 0.6 / walk.company * np.where(walk.company > 1, np.minimum(spreads, 1) ** 2, 1)

    def log_likelihood(
        self,
        stand_in: StandIn,
        base: Array,
        factor: Array,
        nuisance: Array,
        nodes: int,
        particles: int,
        replicate: int,
    ) -> float:
        """The log of an unbiased estimate. One particle stays at the mean, to try the nodes."""
        walk, rng = self.walk, stream(0, "particles", particles, replicate)
        scores = spread_scores(self.draws, particles, rng)
        grids = _grids(nodes, self.dimensions)
        state = State(
            np.empty((walk.depth.max() + 1, particles)),
            np.zeros((4, particles)),
            np.empty((MOST_SUMMED + 1, MOST_SUMMED)),
            make_points(self.sites.rows, max(CHUNK, int(np.diff(grids.first).max()))),
        )
        given = self.sites, stand_in.solved, base, factor, nuisance, walk, grids, scores
        widths = self._widths(stand_in, factor / self.sites.rows.bend(nuisance))
        total, uniforms, steps = stand_in.constant, rng.random(self.draws), len(walk.draw)
        for piece in pieces(steps, self.cost(nodes, particles) / steps, steps):
            check_stop()
            total += _take_steps(*given, widths, uniforms, state, piece.start, piece.stop)
        return total
