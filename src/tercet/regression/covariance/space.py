"""spatial(east, north): a correlation that fades exponentially with distance (Cressie 1993).

It shapes a Gaussian response's residuals. In any other family each site has a latent effect, whose
nugget is the family's own noise, unless that noise is fixed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas, lapack

from tercet.arrays import Array, Indices
from tercet.design.frame import Space
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.numerics.dense import lapack_arguments
from tercet.numerics.threads import check_stop
from tercet.regression.covariance import distances
from tercet.regression.covariance.correlated import Correlated
from tercet.regression.covariance.covariance import Covariance, Residual, Route
from tercet.regression.covariance.groups import has_room_for_row_effects
from tercet.regression.covariance.whitening import Sequential
from tercet.regression.parameters import Interval, Parameter, Profiler, Share, Written
from tercet.regression.response.family import Family
from tercet.regression.response.response import Response
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.dependence import Dependence, sparsest_order
from tercet.regression.sparse.pattern import Effects, Pattern
from tercet.regression.sparse.reduction import (
    Products,
    Reduced,
    Reduction,
    effects_from,
    prior_root,
)
from tercet.results.prose.citations import cited

# Rows of a Gaussian response, and sites of any other, up to which no approximation is made.
MOST_EXACT, MOST_EXACT_LATENT = 2_000, 500
LATENT_NEIGHBOURS, MOST_LATENT = 20, 20_000
LEAST_SITES = 5
LONGEST = 100  # Of the range, in multiples of the sites' spread.


@dataclass(frozen=True)
class Reach(Share):
    """The range, as the share range/(range + unit)."""

    unit: float
    slowest: float  # The unit over the longest range.

    statable = False

    def described_priors(self, written: Written) -> dict[str, str]:
        return {self.name: f"uniform(0, 1) on range/(range + {self.unit:.3g})"}

    def rates(self, shares: Array) -> Array:
        return distances.decay_rate.py_func(shares, self.slowest)  # type: ignore[attr-defined]

    def printed(self, values: Array) -> list[Array]:
        return [self.unit / self.rates(values[:, 0]) * (values[:, 0] > 0)]

    def interval(self, name: str, profiler: Profiler) -> Interval:
        lower, upper = super().interval(name, profiler)
        return lower, math.inf if upper * self.slowest > 0.999 * self.unit else upper

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        size = printed[self.name] / self.unit
        if not 0 <= size * self.slowest <= 1 + 1e-9:
            raise InputError(f"The true range must be from 0 to {self.unit / self.slowest:.3g}.")
        return np.array([min(size / (size + 1 - size * self.slowest), 1.0)])

    def edge_note(self, name: str, value: float) -> str | None:
        if value * self.slowest / self.unit < 0.1:
            return None
        return (
            "The best range is far longer than the map, so these data cannot tell it from the SD. "
            "Differences between rows still hold. A trend across the map may be the cause: add "
            "the coordinates as fixed terms."
        )


@dataclass(frozen=True, eq=False)
class Sites:
    space: Space
    coordinates: Array  # 3 × sites, in the reach's unit.
    of_row: Indices
    reach: Reach

    @classmethod
    def of(cls, space: Space) -> "Sites":
        """The unit lies midway, on a log scale, between the sites' spacing and their spread."""
        from scipy.spatial import KDTree

        centred = space.coordinates - space.coordinates.min(axis=1, keepdims=True)
        span = centred.max() or 1.0
        points, of_row = np.unique((centred / span).round(10).T, axis=0, return_inverse=True)
        if len(points) < LEAST_SITES:
            raise InputError(
                f"{space.name} needs at least {LEAST_SITES} different places, but there "
                f"{'is 1' if len(points) == 1 else f'are {len(points)}'}. Use a factor for them."
            )
        spacing = np.median(KDTree(points).query(points, [2])[0])
        spread = math.sqrt(2 * points.var(axis=0).sum())
        unit = math.sqrt(spacing * spread)
        coordinates = np.zeros((3, len(points)))
        coordinates[: len(centred)] = points.T / unit
        reach = Reach(
            "range", float(f"{unit * span:.12g}"), float(f"{unit / spread / LONGEST:.12g}")
        )
        return cls(space, coordinates, of_row.ravel(), reach)

    @property
    def count(self) -> int:
        return self.coordinates.shape[1]

    def described(self, what: str, has_nugget: bool, neighbours: int) -> str:
        nugget = ", with a nugget" * has_nugget
        text = f"exponentially correlated {what} at {self.count:,} places{nugget}"
        if not neighbours:
            return text
        text += f", by Vecchia's approximation on {neighbours} neighbours"
        return cited(text, "Vecchia 1988", in_a_paper=f"{text} (Vecchia 1988)")


@dataclass(frozen=True, kw_only=True, eq=False)
class OfSpace(Residual):
    sites: Sites

    relates_levels = True
    left_out = "one row, predicted from its neighbours"

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.sites.space.name

    @property
    def share(self) -> Share:
        return self.sites.reach

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Share("nugget"), self.share

    @cached_property
    def coordinates(self) -> Array:
        return np.ascontiguousarray(self.sites.coordinates[:, self.sites.of_row])


class NearResiduals(OfSpace, Sequential):
    @property
    def description(self) -> str:
        return self.sites.described("residuals", True, distances.MOST_NEIGHBOURS)

    @cached_property
    def _dependence(self) -> Dependence:
        slowest = self.sites.reach.slowest
        return distances.by_neighbours(self.coordinates, True, slowest, distances.MOST_NEIGHBOURS)

    def among_rows(self) -> Dependence:
        return self._dependence


class ExactResiduals(OfSpace):
    @property
    def description(self) -> str:
        return self.sites.described("residuals", True, 0)

    def factor(self, values: Array) -> tuple[Array, float]:
        """L, of which only the lower triangle is written, and log|L|."""
        check_stop()
        out, rate = np.empty((len(self.sites.of_row),) * 2), self.sites.reach.rates(values[1])
        return out.T, distances.factor_of(
            self.coordinates, values[0], rate, out, lapack_arguments()
        )

    def route(self, groups: Sequence[Effects], weights: Array, spreads: Array) -> Route:
        return partial(_Dense, self, np.sqrt(weights), spreads)

    def draw(self, values: Array, rng: np.random.Generator) -> Array:
        factor = self.factor(values)[0]
        return blas.dtrmv(factor, rng.standard_normal(len(factor)), lower=1)

    @cached_property
    def _last(self) -> dict[bytes, Array]:
        return {}

    def given_others(self, values: Array, residuals: Array) -> tuple[Array, Array]:
        if (precision := self._last.get(values.tobytes())) is None:
            precision = lapack.dpotri(self.factor(values)[0], lower=1, overwrite_c=1)[0]
            self._last.clear()
            self._last[values.tobytes()] = precision
        own = precision.diagonal()
        return residuals - blas.dsymv(1.0, precision, residuals, lower=1) / own, own


class _Dense(Reduction):
    """The rows are whitened by a full factor, and so are the columns of any group effects."""

    def __init__(
        self,
        residual: ExactResiduals,
        roots: Array,
        spreads: Array,
        pattern: Pattern,
        products: Products,
        columns: Array,
    ) -> None:
        super().__init__(pattern, products)
        self.residual, self.roots, self.spreads, self.columns = residual, roots, spreads, columns
        (count, rows), effects, self.reads_extras = columns.shape, len(pattern.begin), True
        self.cost = 5e4 + rows**2 * (1.5 + rows / 100 + (count + effects) / 25)
        # Draws of u, which are independent standard normals' weights in it.
        self._spherical, correlate = np.eye(effects), prior_root(pattern)
        for u in self._spherical:
            correlate(u)

    def _effects(self, factor: Array) -> Array:
        found = [effects_from(self.pattern, factor, u) for u in self._spherical]
        return np.reshape(found, self._spherical.shape)

    def _one(self, factor: Array, extra: Array) -> tuple[float, Array, Array, Array]:
        """log|V|/2 and the reduced columns; and the effects' factor, with their solved columns."""
        count, of_spreads = len(self.columns), len(self.spreads)
        columns = np.vstack([self.columns, np.zeros((len(self._spherical), len(self.roots)))])
        for effects, column in zip(self._effects(factor), columns[count:], strict=True):
            add_effects(self.pattern, effects, column)
        log_sds = extra[:of_spreads] @ self.spreads
        lower, half_log = self.residual.factor(extra[of_spreads:])
        columns *= self.roots * np.exp(-log_sds)
        white = blas.dtrsm(1.0, lower, columns.T, lower=1, overwrite_b=1)
        gram, half_log = white.T @ white, half_log + log_sds.sum()
        if count == len(gram):
            return half_log, gram, gram[:0, :0], gram[:0]
        root = lapack.dpotrf(gram[count:, count:] + np.eye(len(self._spherical)), lower=1)[0]
        solved = blas.dtrsm(1.0, root, gram[count:, :count], lower=1)
        reduced = gram[:count, :count] - solved.T @ solved
        return half_log + np.log(root.diagonal()).sum(), reduced, root, solved

    def run(self, factors: Array, extras: Array) -> Reduced:
        out = self.room(len(factors))
        for m, point in enumerate(zip(factors, extras, strict=True)):
            out.log_determinants[m], out.reduced[m], _, _ = self._one(*point)
        return out

    def effects(self, factor: Array, extra: Array, beta: Array, noise: Array | float) -> Array:
        if not factor.size:
            return np.empty(0)
        root, solved = self._one(factor, extra)[2:]
        scores = blas.dtrsv(root, solved[:, -1] - solved[:, :-1] @ beta + noise, lower=1, trans=1)
        return scores @ self._effects(factor)


@dataclass(frozen=True, kw_only=True, eq=False)
class LatentField(Correlated):
    sites: Sites
    has_nugget: bool

    relates_levels = True
    sd_names = ("sd(spatial)",)

    @property
    def _neighbours(self) -> int:
        return LATENT_NEIGHBOURS * (self.sites.count > MOST_EXACT_LATENT)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *[Share("nugget")] * self.has_nugget, self.sites.reach

    @property
    def description(self) -> str:
        return self.sites.described("effects", self.has_nugget, self._neighbours)

    def units(self) -> list[tuple[Factor, Array]]:
        return []

    def edge_note(self, name: str, value: float) -> str | None:
        note = f"The best {name} is zero, so these data say nothing of the range."
        return None if value else note

    @cached_property
    def _effects(self) -> Effects:
        sites = self.sites
        given = sites.coordinates, self.has_nugget, sites.reach.slowest
        if not self._neighbours:
            dependence, known = distances.whole(*given)
            return Effects(sites.of_row, self.columns, dependence, known=known)
        dependence = distances.by_neighbours(*given, self._neighbours)
        nodes = sparsest_order(dependence)
        dependence = dependence._replace(members=nodes[dependence.members])
        return Effects(sites.of_row, self.columns, dependence, nodes)

    def effects(self) -> list[Effects]:
        return [self._effects]


def in_space(space: Space, family: Family, response: Response) -> Covariance:
    sites, rows = Sites.of(space), len(response.y)
    if family.normal:
        return (ExactResiduals if rows <= MOST_EXACT else NearResiduals)(sites=sites)
    if sites.count > MOST_LATENT:
        raise InputError(
            f"{space.name} has {sites.count:,} places, and the limit for the {family.name} family "
            f"is {MOST_LATENT:,}. Round the coordinates, so that near rows share a place."
        )
    has_room = has_room_for_row_effects(family, response) and not family.dispersion
    return LatentField(
        name=space.name,
        grouping=Factor("place", sites.of_row, ("",) * sites.count),
        effect_names=["1"],
        columns=np.ones((1, rows)),
        to_printed=np.ones((1, 1)),
        parts=(1,),
        sites=sites,
        has_nugget=bool(has_room or rows >= 2 * sites.count),
    )
