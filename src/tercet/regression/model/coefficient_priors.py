"""Coordinates in which the coefficients' priors are independent blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.design import Design, cells_of, orthonormalise, products_of
from tercet.design.terms import Factor, Term
from tercet.distributions.priors import FLAT, student_t
from tercet.distributions.shapes import Distribution, Shape
from tercet.errors import InputError
from tercet.regression.model.predictor import Predictor
from tercet.regression.model.stated_priors import CENTRED_INTERCEPT
from tercet.regression.response.family import Family

# The "medium" scales of Rouder et al. (2012) and Rouder and Morey (2012), in multiples of s.
FACTOR_SCALE = 0.5
COVARIATE_SCALE = math.sqrt(2) / 4
INTERCEPT_DF, INTERCEPT_SCALE = 3, 2.5
# With less of its length left than this, a column repeats the others but for rounding.
LEAST_LEFT = 1e-6


@dataclass(frozen=True, slots=True)
class PriorBlock:
    """Either one coefficient with its own distribution, or a multivariate t of scale s."""

    name: str
    size: int
    distribution: Distribution | None = None
    unit: float = 1.0  # The distribution is that of unit × the coordinate.
    stated: bool = False
    counted: tuple[float, ...] = ()  # How much of each latent effect's variance is part of s².

    @property
    def flat(self) -> bool:
        return self.distribution is not None and not self.distribution.proper


@dataclass(frozen=True, slots=True)
class Coordinates:
    columns: Array  # In the design's basis.
    blocks: tuple[PriorBlock, ...]


def for_each_predictor(coordinates: Coordinates, family: Family) -> Coordinates:
    """The log odds of any two categories get the priors of a logistic model, and share each g."""
    if (count := family.predictors) == 1:
        return coordinates
    ends, columns, blocks = np.cumsum([block.size for block in coordinates.blocks]), [], []
    for block, own in zip(coordinates.blocks, np.hsplit(coordinates.columns, ends), strict=False):
        if (
            block.distribution is not None and not block.flat
        ):  # An intercept's is in multiples of s.
            own = own * INTERCEPT_SCALE / math.sqrt(family.link.noise_variance)
            block = replace(block, distribution=None)
        columns.append(np.kron(np.eye(count), own) / math.sqrt(count))
        blocks += [block] * count if block.flat else [replace(block, size=count * block.size)]
    return Coordinates(
        np.hstack([np.empty((count * len(coordinates.columns), 0)), *columns]), tuple(blocks)
    )


def _cell_contrasts(term: Term, design: Design) -> Array:
    """Orthonormal contrasts among the cells that occur, free of the terms that this one contains.

    With every cell present, these span the Kronecker product of sum-to-zero contrasts.
    """
    example = cells_of(term.factors, design.rows)[1]
    margins = [np.ones((len(example), 1))]
    for inner in filter(term.contains, design.predictors.terms):
        cell = cells_of(inner.factors, design.rows)[0][example]
        margins.append(np.eye(cell.max() + 1)[cell])
    taken = orthonormalise(np.hstack(margins))[0]
    return np.linalg.qr(taken, mode="complete")[0][:, taken.shape[1] :]


def _centred(columns: Array, design: Design) -> Array:
    return columns - np.outer(design.constant, design.constant @ columns)


def _covariate_columns(term: Term, design: Design, constant: bool, larger: Design) -> Array:
    """Mixed so that what the terms of `larger` that do not contain it leave of them is white."""
    own = inside = design.new_part(term, constant)
    if larger is not design:
        inside = larger.basis @ (own.T @ design.basis).T / design.rows
    others = [
        t for t in larger.predictors.terms if t.powers != term.powers and not t.contains(term)
    ]
    taken = larger.subspace(others, constant)
    _, left, axes = np.linalg.svd(inside - taken @ (taken.T @ inside), full_matrices=False)
    # The data say nothing of a direction that the others repeat, so it keeps its own scale.
    return COVARIATE_SCALE * own @ (axes.T / np.where(left > LEAST_LEFT, left, 1.0)) @ axes


def _factor_columns(term: Term, design: Design) -> Array:
    return FACTOR_SCALE * _centred(design.span(term) @ _cell_contrasts(term, design), design)


def _jzs_columns(term: Term, design: Design, constant: bool) -> Array:
    """Products of centred covariates and contrasts, as R's BayesFactor forms them."""
    own = design.new_part(term, constant)
    if not term.factors:  # Covariates are whitened together, so only their joint span matters.
        return own
    parts = [each.values - each.values.mean(axis=1, keepdims=True) for each in term.covariates]
    for factor in term.factors:
        contrasts = np.linalg.qr(np.ones((len(factor.levels), 1)), mode="complete")[0][:, 1:]
        parts.append(contrasts[factor.codes].T)
    products = products_of(parts, design.rows)
    columns = design.basis @ products.T / design.rows
    inside = design.subspace([term, *filter(term.contains, design.predictors.terms)], constant)
    spanned = np.isclose(((inside.T @ columns) ** 2).sum(), (products**2).sum() / design.rows)
    # Without its main effects, an interaction of centred columns would be another model.
    return _centred(columns, design) if constant and spanned and columns.shape == own.shape else own


def _without_repeats(named: list[tuple[str, Array]]) -> list[tuple[str, Array]]:
    """Each set of columns, less the directions that the earlier sets already span."""
    kept, seen = [], np.empty((len(named[0][1]), 0))
    for name, columns in named:
        _, lengths, directions = np.linalg.svd(columns - seen @ (seen.T @ columns), False)
        new = directions[lengths > 1e-8]
        kept.append((name, columns if len(new) == columns.shape[1] else columns @ new.T))
        seen = np.hstack([seen, orthonormalise(kept[-1][1], seen)[0]])
    return [(name, columns) for name, columns in kept if columns.shape[1]]


def _widened(prior: Distribution, scale: float) -> Distribution:
    """Stretched about its location or, if it is uniform, about its middle."""
    if scale == 1 or not prior.proper:
        return prior
    centre = (prior.lower + prior.upper) / 2 if prior.shape == Shape.FLAT else prior.location
    location, lower, upper = (
        centre + scale * (x - centre) for x in (prior.location, prior.lower, prior.upper)
    )
    return replace(prior, location=location, scale=scale * prior.scale, lower=lower, upper=upper)


def _printed_from(columns: Array, design: Design, printed: Indices) -> tuple[Array, Array]:
    """A length for each of these coefficients, and each times it as a function of `columns`."""
    if design.predictors.centring and design.estimable.all():
        # The columns as written are too nearly parallel to solve with.
        lengths = 1 / np.linalg.norm(design.contrasts[printed], axis=1)
        return lengths, lengths[:, None] * design.contrasts[printed] @ columns
    lengths = np.linalg.norm(design.columns[:, printed], axis=0)
    return lengths, np.linalg.lstsq(design.columns[:, printed] / lengths, columns, rcond=1e-15)[0]


class CoefficientPriors:
    """For a predictor and each of its sub-models. `scale` widens the priors of all the effects."""

    def __init__(self, predictor: Predictor, scale: float = 1.0) -> None:
        self.predictor, self.design, self.scale = predictor, predictor.design, scale
        self.choice = predictor.priors
        self._columns: dict[tuple[str, bool], Array] = {}

    def columns_of(self, term: Term, constant: bool) -> Array:
        """Those whose coefficients have a multivariate t prior of scale s."""
        if (term.name, constant) not in self._columns:
            design = self.design
            if not term.covariates:
                columns = _factor_columns(term, design)
            elif self.choice.scheme == "jzs":
                columns = _jzs_columns(term, design, constant)
            else:
                columns = _covariate_columns(
                    term, design, constant, self.predictor.larger or design
                )
            self._columns[term.name, constant] = columns * self.predictor.widths.get(term.name, 1)
        return self._columns[term.name, constant]

    @cached_property
    def _between(self) -> list[Array | None]:
        """For each random intercept, the mean products of the basis's means in its groups."""
        design = self.design

        def products(grouping: Factor) -> Array:
            sums = design.sums_by_cell(grouping.codes, np.ones(design.rows))
            return sums * (design.rows / np.bincount(grouping.codes)) @ sums.T

        groupings = self.predictor.intercept_groupings
        return [None if grouping is None else products(grouping) for grouping in groupings]

    def counted(self, term: Term, constant: bool) -> tuple[float, ...]:
        """How much of each latent effect's variance is part of the term's s².

        A random intercept is noise only to the share of the term that lies between its groups.
        """
        columns = self.columns_of(term, constant)
        if self.choice.scheme == "jzs" or not columns.size:
            return (0.0,) * len(self.predictor.intercept_groupings)
        unit = columns / np.linalg.norm(columns)
        return tuple(
            1.0 if between is None else max(float(np.vdot(unit, between @ unit)), 0.0)
            for between in self._between
        )

    def spans_constant(self, terms: Sequence[Term]) -> bool:
        """Without an intercept, a factor's levels still have a mean, which is given its prior."""
        return self.design.predictors.intercept or any(not term.covariates for term in terms)

    def intercept(self) -> PriorBlock:
        prior = self.choice.stated.get(CENTRED_INTERCEPT)
        stated = prior is not None
        if prior is None:
            flat = self.predictor.flat_intercept or self.choice.scheme == "flat"
            prior = FLAT if flat else student_t(INTERCEPT_DF, 0, INTERCEPT_SCALE)
        offset = self.predictor.frame.offset.mean()
        return PriorBlock("Intercept", 1, prior.shifted(-offset), stated=stated)

    def _defaults(self, terms: Sequence[Term]) -> list[tuple[str, Array]]:
        constant = self.spans_constant(terms)
        named = [("Intercept", self.design.constant[:, None])] if constant else []
        # Coarser terms first, so that the order of writing does not decide who keeps a repeat.
        ordered = sorted(
            ((term, self.columns_of(term, constant)) for term in terms),
            key=lambda pair: (sum(pair[0].powers.values()), pair[1].shape[1], pair[0].name),
        )
        named += [(term.name, columns) for term, columns in ordered if columns.shape[1]]
        widths = (self.columns_of(term, constant).shape[1] for term in self.design.predictors.terms)
        everything = sum(widths) + (1 if constant else 0)
        if named and (everything != self.design.rank or not self.design.estimable.all()):
            named = _without_repeats(named)
        if self.choice.scheme == "jzs":
            numeric = {term.name for term in terms if term.covariates}
            if shared := [columns for name, columns in named if name in numeric]:
                named = [pair for pair in named if pair[0] not in numeric]
                named.append(("", COVARIATE_SCALE * orthonormalise(np.hstack(shared))[0]))
        return named

    def coordinates(self, terms: Sequence[Term]) -> Coordinates:
        defaults = self._defaults(terms)
        named = [(n, own if n == "Intercept" else own * self.scale) for n, own in defaults]
        blocks, constant = [], self.spans_constant(terms)
        counted = {term.name: self.counted(term, constant) for term in terms}
        columns = np.hstack([np.empty((self.design.rank, 0)), *(own for _, own in named)])
        for name, own in named:
            if name == "Intercept":
                blocks.append(self.intercept())
            elif self.choice.scheme == "flat":
                blocks += [PriorBlock(name, 1, FLAT, stated=True)] * own.shape[1]
            else:
                blocks.append(PriorBlock(name, own.shape[1], counted=counted.get(name, ())))
        if self.choice.stated.keys().isdisjoint(self.design.predictors.column_names):
            return Coordinates(columns, tuple(blocks))
        return self._with_stated(terms, columns, blocks)

    def _with_stated(
        self, terms: Sequence[Term], columns: Array, defaults: list[PriorBlock]
    ) -> Coordinates:
        """Make each coefficient with a stated prior a coordinate, in place of its default's."""
        design, stated = self.design, self.choice.stated
        names = design.predictors.column_names
        owners = {0: "Intercept"} if design.predictors.intercept else {}
        for term in terms:
            owners |= dict.fromkeys(range(len(names))[design.positions[term.name]], term.name)
        printed = np.array(list(owners), dtype=int)
        if not design.estimable.all():
            printed = printed[orthonormalise(design.columns[:, printed])[1]]
        lengths, functions = _printed_from(columns, design, printed)
        rows, blocks, first = [], [], 0
        for j in (j for j in range(len(printed)) if names[printed[j]] in stated):
            name = names[printed[j]]
            rows.append(functions[j : j + 1])
            is_effect = owners[printed[j]] != "Intercept"
            prior = _widened(stated[name], self.scale) if is_effect else stated[name]
            blocks.append(PriorBlock(name, 1, prior, 1 / lengths[j], stated=True))
        for block in defaults:
            own, first = slice(first, first + block.size), first + block.size
            owner = block.name
            if owner == "Intercept" and not design.predictors.intercept:
                owner = next(term.name for term in terms if not term.covariates)
            members = [j for j in range(len(printed)) if owners[printed[j]] == owner]
            left = [j for j in members if names[printed[j]] not in stated]
            if members and not left:
                continue
            # What is left of a term keeps the default's marginal distribution.
            part = np.eye(block.size)
            if len(left) < len(members):
                part = orthonormalise(functions[left, own].T)[0].T
            rows.append(np.zeros((len(part), columns.shape[1])))
            rows[-1][:, own] = part
            blocks.append(replace(block, size=len(part)))
        change = np.vstack([np.empty((0, columns.shape[1])), *rows])
        if len(printed) != len(change) or change.shape[0] != change.shape[1]:
            raise InputError(
                "These priors cannot be matched to the coefficients, because terms overlap or the "
                "intercept is missing. Keep the intercept, and remove any repeated term."
            )
        return Coordinates(columns @ np.linalg.inv(change), tuple(blocks))
