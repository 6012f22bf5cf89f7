"""A curve's model: which parameters differ between levels or vary between groups, and where each
lies among the coordinates. Those are the noise's extras, the groups' SDs, and the coefficients.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tercet.analyses.curves.forms.parameters import Parameter
from tercet.analyses.curves.forms.shapes import FLAT, LOG_OF_ZERO, Extent, Shape
from tercet.analyses.curves.noise import (
    Betabinomial,
    Binomial,
    Censored,
    Extra,
    Noise,
    Normal,
    deep,
)
from tercet.analyses.curves.rows import Cells, Rows, cells_of_rows
from tercet.arrays import Array, Indices
from tercet.design.terms import Factor
from tercet.numerics.terms import leaf
from tercet.written.language.tape import Tape


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    rows: Rows
    extent: Extent
    shape: Shape
    parameters: Sequence[Parameter]  # Those that are estimated.
    fixed: Mapping[str, float]
    separate: frozenset[str]  # With a value for each level.
    random: Sequence[str]
    sigma_by_level: bool = False
    sigma_trend: str = ""

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def levels(self) -> tuple[str, ...]:
        return self.rows.by.levels

    @cached_property
    def cells(self) -> Cells:
        return cells_of_rows(self.rows, merged=self.rows.family != "betabinomial")

    @cached_property
    def noise(self) -> Noise:
        if self.rows.family == "gaussian":
            kind = Censored if self.rows.response.censoring else Normal
            return kind(self.rows, self.cells, self.sigma_by_level, self.sigma_trend)
        return (Binomial if self.rows.family == "binomial" else Betabinomial)(self.rows, self.cells)

    @property
    def is_least_squares(self) -> bool:
        return type(self.noise) is Normal and len(self.extras) == 1

    @cached_property
    def groupings(self) -> list[Factor]:
        """That of each effect. Those of nested curves come before their group's."""
        rows = self.rows
        each = [rows.units, rows.group] if rows.is_nested else [rows.group]
        return [grouping for grouping in each if grouping for _ in self.random]

    @cached_property
    def varying(self) -> list[int]:
        """The number of the parameter that each effect moves."""
        return [self.names.index(name) for name in self.random] * (1 + self.rows.is_nested)

    @cached_property
    def extras(self) -> list[Extra]:
        """All that comes before the coefficients."""
        pairs = zip((self.parameters[j] for j in self.varying), self.groupings, strict=True)
        sds = (Extra(f"sd({own.link_text}|{by.name})", "sd", own.step) for own, by in pairs)
        return [*self.noise.extras, *sds]

    @property
    def of_noise(self) -> slice:
        return slice(0, len(self.noise.extras))

    @property
    def of_sds(self) -> slice:
        return slice(len(self.noise.extras), len(self.extras))

    @cached_property
    def place(self) -> Indices:
        """Parameters × levels: the coordinate of each."""
        counts = np.array([len(self.levels) if n in self.separate else 1 for n in self.names])
        first = len(self.extras) + np.cumsum(counts) - counts
        return first[:, None] + np.arange(len(self.levels)) * (counts > 1)[:, None]

    @cached_property
    def size(self) -> int:
        return int(self.place.max()) + 1

    @property
    def n_coefficients(self) -> int:
        return self.size - len(self.extras)

    @cached_property
    def own(self) -> list[slice]:
        """Each parameter's coordinates."""
        return [slice(row[0], row[-1] + 1) for row in self.place.tolist()]

    @cached_property
    def _scales(self) -> tuple[Array, Array, Array]:
        found = np.zeros((3, self.size, 1))
        found[1, self.of_noise] = 1.0
        for k, extra in enumerate(self.extras[self.of_sds], self.of_sds.start):
            found[:, k, 0] = 0.0, extra.unit, True
        for own, each in zip(self.own, self.parameters, strict=True):
            found[:, own, 0] = np.array([[each.centre], [each.unit], [each.stretched]])
        return found[0], found[1], found[2] > 0

    def links(self, points: Array) -> Array:
        """Coordinates × points. SDs keep their signs, and the noise's extras stay as they are."""
        centre, unit, stretched = self._scales
        return centre + unit * np.where(stretched, np.sinh(points.T), points.T)

    def link_slopes(self, points: Array) -> Array:
        _, unit, stretched = self._scales
        return unit * np.where(stretched, np.cosh(points.T), 1.0)

    def point_of(self, links: Array) -> Array:
        centre, unit, stretched = (part[:, 0] for part in self._scales)
        return np.where(stretched, np.arcsinh((links - centre) / unit), (links - centre) / unit)

    def spread_out(self, links: Array, level: Indices) -> list[Array]:
        """Each parameter's link at these levels, as levels × 1 × points."""
        return [
            links[own, None] if own.stop - own.start == 1 else links[own].take(level, 0)[:, None]
            for own in self.own
        ]

    def values_of(self, links: Sequence[Any]) -> dict[str, Any]:
        """All the shape's parameters as printed, from a link for each that is estimated."""
        free = {p.name: p.shown(link) for p, link in zip(self.parameters, links, strict=True)}
        return {name: np.float64(value) for name, value in self.fixed.items()} | free

    @cached_property
    def tape(self) -> Tape:
        count = len(self.parameters)
        leaves = [leaf(slice(j, j + 1)) for j in range(count + len(self.rows.columns))]
        return Tape(self.shape.formula(*leaves[count:], **self.values_of(leaves[:count])))

    def prepared(self, columns: Sequence[Array]) -> list[Array]:
        """As the shape takes them."""
        x = columns[0]
        if self.shape.takes_logs:
            x = np.where(x > 0, np.log(np.where(x > 0, x, 1.0)), LOG_OF_ZERO)
        return [x, *columns[1:]]

    @cached_property
    def cell_columns(self) -> list[Array]:
        return [deep(column) for column in self.prepared(self.cells.columns)]

    def mean(self, links: Sequence[Array], columns: Sequence[Array]) -> Array:
        return self.tape.entrywise([*links, *columns])[0]

    def sloped(
        self, links: Sequence[Array], columns: Sequence[Array], wanted: Iterable[int] | None = None
    ) -> tuple[Array, list[Array]]:
        """The mean, and its slope in each link that is wanted. By default all are."""
        wanted = range(len(links)) if wanted is None else wanted
        mean, slopes = self.tape.entrywise([*links, *columns], tuple(wanted))
        if self.shape.is_written:  # An expression can meet 0 × infinity at a dose of zero.
            slopes = [np.where(np.isfinite(slope), slope, 0.0) for slope in slopes]
        return mean, slopes

    def jacobian(self, slopes: Sequence[Array], level: Indices) -> Array:
        """Coordinates × rows, from the slopes at one point."""
        found, rows = np.zeros((self.size, len(level))), np.arange(len(level))
        for place, slope in zip(self.place, slopes, strict=True):
            found[place[level], rows] = np.ravel(slope)
        return found

    @property
    def terms(self) -> list[str]:
        """Each parameter that differs, and then all of them; or, for one curve, the dose."""
        if len(self.levels) == 1:
            return [self.rows.across]
        own = [name for name in self.names if name in self.separate]
        return [*own, self.rows.by.name] if len(own) > 1 else own

    def tested_by(self, term: str) -> list[str]:
        """The parameters whose differences it is about. None for the dose."""
        return [
            name
            for name in self.names
            if name in self.separate and term in (name, self.rows.by.name)
        ]

    def without(self, term: str) -> "Model":
        if names := self.tested_by(term):
            return replace(self, separate=self.separate - set(names))
        level = FLAT.kinds["level"]("level", self.extent)
        random = ("level",) if self.random else ()
        return replace(
            self, shape=FLAT, parameters=[level], fixed={}, random=random, sigma_trend=""
        )
