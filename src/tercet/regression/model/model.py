"""Everything that the three answers share: rows, response, predictors, covariances and priors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Annotated

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.design.design import Design
from tercet.design.frame import Frame
from tercet.design.terms import Factor, Term
from tercet.inputs.columns.table import Table
from tercet.messages import counted, listing
from tercet.options.kinds import Column, Formula
from tercet.options.models import ModelOptions
from tercet.regression.covariance.covariance import Covariance, Residual
from tercet.regression.covariance.groups import Block, count_redundant
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.covariance.zero_groups import OfZeros
from tercet.regression.model.predictor import Predictor, SidePredictor
from tercet.regression.model.replication import (
    left_out_units,
    outermost,
    pseudoreplication,
    reused_labels,
)
from tercet.regression.model.stated_priors import PriorChoice, PriorNames
from tercet.regression.model.studies import OVERALL, left_out_studies, shared_sources
from tercet.regression.parameters import Contrast, Layout, Parameter
from tercet.regression.response.family import Family, Given, Noise
from tercet.regression.response.laws import RowLaws
from tercet.regression.response.response import Response
from tercet.regression.sparse.pattern import Effects

_MOST_KINDS = 200
JOINT = "joint:"


class Specification(ModelOptions):
    """What the user asked for, with any tree, pedigree and matrix read."""

    formula: Annotated[str, Formula("Of the mean.")]
    variance: Annotated[str | None, Column("Known sampling variances.")] = None
    label: Annotated[str | None, Column("Names the rows.")] = None


@dataclass(frozen=True, kw_only=True)
class Model:
    asked: Specification
    table: Table
    frame: Frame
    family: Family
    family_reason: str | None = None  # Why it was chosen, where the user did not choose.
    response: Response
    design: Design
    priors: PriorChoice
    sides: tuple[SidePredictor, ...] = ()  # The dispersion's comes first.
    # Group terms, smooths, those of zeros, and structures.
    covariances: tuple[Covariance, ...] = ()
    larger: Design | None = None  # As for a `Predictor`.

    @property
    def gaussian(self) -> bool:
        return self.family.normal

    @property
    def known_variance(self) -> float:
        """sigma², where the rows' variances are known, and otherwise zero."""
        return self.noise.constant if self.gaussian else 0.0

    @property
    def has_only_sigma(self) -> bool:
        """Whether it is a linear model, with exact answers."""
        return self.gaussian and self.scale_count == 1 and not self.known_variance

    @property
    def n(self) -> int:
        return len(self.frame.rows)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.frame.fixed.terms

    @cached_property
    def mean(self) -> Predictor:
        flat = self.family.link.flat_intercept
        groupings = (own for each in self.covariances for own in each.intercept_groupings)
        return Predictor(
            frame=self.frame,
            design=self.design,
            priors=self.priors,
            terms=self.terms,
            flat_intercept=flat,
            intercept_groupings=tuple(groupings),
            larger=self.larger,
            widths={OVERALL: 2.0} if self.known_variance else {},  # As for a one-sample t-test.
        )

    @property
    def has_intercept(self) -> bool:
        """False where thresholds or a baseline hazard take its place."""
        return not (self.family.ordered or self.family.partial)

    @property
    def is_timed(self) -> bool:
        """Whether the response is times to an event, some of which may still lie ahead."""
        seen = self.response.censoring
        return bool(seen and seen.event and (seen.entry is not None or seen.lower.min() >= 0))

    @cached_property
    def to_basis(self) -> Array:
        """As the design's. Where only differences are known, it measures from the average row."""
        to_basis = self.design.to_basis
        return to_basis * (np.arange(self.design.rank) > 0) if self.family.partial else to_basis

    def in_basis(self, matrix: Array) -> Array:
        """The coordinates of columns × rows, as `NewRows` holds them. Bends stay as they are."""
        width = len(self.to_basis)
        return np.concatenate([self.to_basis.T @ matrix[:width], matrix[width:]])

    def can_estimate(self, matrix: Array) -> Mask:
        return self.design.can_estimate(matrix[: len(self.to_basis)])

    @property
    def rank(self) -> int:
        """How many coefficients the engines have."""
        return self.design.rank * self.family.predictors

    def for_each_predictor(self, columns: Array) -> Array:
        """From columns in the design's basis, to those among the engines' coefficients."""
        count = self.family.predictors
        return columns if count == 1 else np.kron(np.eye(count), columns)

    @property
    def predictors(self) -> int:
        """How many values eta has for each row. They lie one predictor after another."""
        return self.family.predictors + bool(self.zero_groups)

    @property
    def parameter_count(self) -> int:
        return self.rank - int(self.family.partial) + self.scale_count

    @property
    def prior_names(self) -> PriorNames:
        return PriorNames(self.frame, self.family, self.covariances)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The group terms."""
        return tuple(each for each in self.covariances if isinstance(each, Block))

    @property
    def structures(self) -> tuple[Covariance, ...]:
        """Series, space, a tree and the like."""
        return tuple(each for each in self.covariances if each.correlates_rows)

    @cached_property
    def wiggles(self) -> tuple[Wiggle, ...]:
        return tuple(each for each in self.covariances if isinstance(each, Wiggle))

    @cached_property
    def zero_groups(self) -> tuple[OfZeros, ...]:
        return tuple(each for each in self.covariances if isinstance(each, OfZeros))

    @property
    def has_groups(self) -> bool:
        """Whether any latent effects are noise about the mean, as those of a smooth are not."""
        return any(each.sizes for each in (*self.blocks, *self.structures))

    @cached_property
    def lines(self) -> tuple[Term, ...]:
        """The terms that are no smooths."""
        smooths = {each.name for each in self.frame.smooths}
        return tuple(term for term in self.terms if term.name not in smooths)

    @cached_property
    def residual(self) -> Residual | None:
        return next((each for each in self.structures if isinstance(each, Residual)), None)

    @cached_property
    def block_of(self) -> Indices:
        """For each effect, the number of its block of Λ."""
        sizes = [size for covariance in self.covariances for size in covariance.sizes]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def mixed(self) -> bool:
        """Whether it has any latent effects."""
        return len(self.block_of) > 0

    @property
    def scattered(self) -> bool:
        """Whether the dispersion has a formula."""
        return any(side.scales_dispersion for side in self.sides)

    @property
    def zeros(self) -> SidePredictor | None:
        """The predictor of extra zeros, or of a hurdle."""
        return next((side for side in self.sides if not side.scales_dispersion), None)

    @property
    def inflated(self) -> bool:
        return self.zeros is not None

    @property
    def bends_mean(self) -> bool:
        """Whether the mean of the response is not the inverse link of a line."""
        return self.inflated or self.family.bends_mean

    @cached_property
    def in_both_parts(self) -> dict[str, tuple[Term, Term]]:
        """The mean's terms that the zeros have too, by the name of their joint test."""
        pairs = product(self.lines, self.zeros.terms if self.zeros else ())
        return {
            JOINT + own.name: (own, other) for own, other in pairs if own.powers == other.powers
        }

    def places(self) -> Iterator[tuple[Covariance, slice]]:
        """Each covariance, and its effects in Λ."""
        first = 0
        for covariance in self.covariances:
            yield covariance, slice(first, first := first + sum(covariance.sizes))

    def effects(self) -> list[Effects]:
        found = []
        for covariance in self.covariances:
            for own in covariance.effects():
                if own.dependence and covariance.parameters:
                    first = self.layout.place(covariance.parameters[0]).start
                    own = own._replace(dependence=own.dependence.reading(first))
                found.append(own)
        return found

    @cached_property
    def family_parameters(self) -> tuple[Parameter, ...]:
        return self.family.parameters(self.response)

    @cached_property
    def layout(self) -> Layout:
        of_covariances = (each for covariance in self.covariances for each in covariance.parameters)
        return Layout((*self.family_parameters, *self.sides, *of_covariances))

    def values_of(self, parameters: Sequence[Parameter], extra: Array) -> Array:
        """Those of these neighbours in the layout, from one point's extras or from a stack."""
        if not parameters:
            return extra[..., :0]
        first, last = self.layout.place(parameters[0]), self.layout.place(parameters[-1])
        return extra[..., first.start : last.stop]

    def with_response(self, y: Array) -> "Model":
        return replace(self, response=self.response.recorded(y))

    def without(self, covariance: Covariance) -> "Model":
        """The model that it is tested against."""
        kept = (covariance.null() if each is covariance else each for each in self.covariances)
        return replace(self, covariances=tuple(each for each in kept if each is not None))

    def keeping(self, side: SidePredictor, terms: tuple[Term, ...]) -> "Model":
        sides = (side.keeping(terms) if each is side else each for each in self.sides)
        return replace(self, sides=tuple(sides))

    @property
    def term_names(self) -> list[str]:
        """Of all that the answers test."""
        names = [term.name for term in self.terms]
        names += [side.named(term.name) for side in self.sides for term in side.terms]
        bends = (each.name for each in self.wiggles if not each.smooth.bends.is_cyclic)
        structures = (each.name for each in self.structures if each.is_term)
        return [*names, *self.in_both_parts, *bends, *structures]

    @property
    def prefixes(self) -> list[str]:
        """Of the printed names, for each set of the mean's coefficients."""
        several = self.family.predictors > 1
        return [f"{label}:" for label in self.response.categories[1:]] if several else [""]

    @cached_property
    def contrasts(self) -> dict[str, Contrast | None]:
        """Each printed coefficient, or None if it cannot be estimated."""
        contrasts = {
            prefix + name: None if row is None else Contrast(np.kron(weights, row))
            for prefix, weights in zip(self.prefixes, self.family.layers, strict=False)
            for name, row in self.mean.coefficient_rows.items()
        }
        if not self.has_intercept:
            del contrasts["Intercept"]
        return contrasts | self.layout.contrasts(self.design.contrasts[0])

    @cached_property
    def estimable(self) -> dict[str, Contrast]:
        return {name: found for name, found in self.contrasts.items() if found is not None}

    @property
    def dispersion_name(self) -> str | None:
        """If it is printed as it is, and not as the intercept of its formula."""
        dispersion = self.family.dispersion
        return dispersion.name if dispersion and not self.scattered else None

    @cached_property
    def owners(self) -> dict[str, Parameter | Covariance]:
        """Of each value that is printed after the coefficients and the dispersion."""
        owners: list[Parameter | Covariance] = [*self.family_parameters]
        for covariance in self.covariances:
            owners += [covariance, *covariance.parameters]
        return {name: owner for owner in owners for name in owner.names} | self.heritable

    @cached_property
    def heritable(self) -> dict[str, Block]:
        """The random intercepts of relatives, by the name of their share of the variance."""
        related = [each for each in self.blocks if each.relates_levels]
        sloped = {each.grouping.name for each in related if each.effect_names != ["1"]}
        found = [each for each in related if each.grouping.name not in sloped]
        return {"heritability" + f"({x.grouping.name})" * (len(found) > 1): x for x in found}

    @cached_property
    def saturating(self) -> tuple[int, ...]:
        """Relatives' effects that have a level for each row, and so could stand in for sigma."""
        places = zip(self.blocks if self.gaussian else (), self.places(), strict=False)
        return tuple(own.start for x, (_, own) in places if len(x.grouping.levels) == self.n)

    @property
    def has_relatives(self) -> bool:
        return any(each.relates_levels for each in self.covariances)

    def variances(self, factors: Array, nuisances: Array) -> dict[str, Array]:
        """On the link scale, averaged over the rows (Nakagawa, Johnson and Schielzeth 2017)."""
        found: dict[str, Array] = {}
        for covariance, own in self.places():
            found |= covariance.variances(factors[:, own, own])
        residual = self.family.residual_variances(self.response, nuisances[:, 0])
        if self.scattered and self.gaussian:
            rows, counts = self._kinds_of_scatter
            sds = self.fitted_laws(np.zeros(len(rows)), nuisances, rows).given.dispersion
            residual = np.square(sds) @ counts / counts.sum()
        return found | {"residual": residual}

    @cached_property
    def _kinds_of_scatter(self) -> tuple[Indices, Indices]:
        """Rows that stand for all in the dispersion's formula, and for how many each does."""
        basis = self.sides[0].basis.round(9)
        _, rows, counts = np.unique(basis, axis=1, return_index=True, return_counts=True)
        firsts = np.arange(0, len(rows), -(-len(rows) // _MOST_KINDS))
        middles = (firsts + np.append(firsts[1:], len(rows))) // 2
        return rows[middles], np.add.reduceat(counts, firsts)

    def shares(self, factors: Array, nuisances: Array) -> dict[str, Array]:
        parts = self.variances(factors, nuisances)
        total = sum(parts.values())
        return {name: variance / total for name, variance in parts.items()}

    @property
    def sd_names(self) -> list[str]:
        return [name for covariance in self.covariances for name in covariance.sd_names]

    @property
    def scale_names(self) -> list[str]:
        """All that is printed after the coefficients."""
        return [self.dispersion_name, *self.owners] if self.dispersion_name else [*self.owners]

    @cached_property
    def redundant_scales(self) -> int:
        """How many of those add nothing to the others."""
        return count_redundant(self.blocks)

    @cached_property
    def scale_count(self) -> int:
        """How many parameters there are besides the mean's coefficients."""
        of_effects = sum(len(covariance.names) for covariance in self.covariances)
        dispersions = 1 if self.family.dispersion else 0
        return dispersions + self.layout.size + of_effects - self.redundant_scales

    @cached_property
    def noise(self) -> Noise:
        return self.family.noise(self.response)

    @cached_property
    def sigma_unit(self) -> float:
        """Engines see weights with a mean of 1; the printed sigma is that of a weight of 1."""
        return float(np.sqrt(self.response.size.mean())) if self.gaussian else 1.0

    @cached_property
    def row_sizes(self) -> Array:
        """Each row's trials or frequency, or its weight as the engines see it."""
        return self.response.size / self.sigma_unit**2

    def printed_dispersion(self, dispersion: Array) -> Array:
        assert self.family.dispersion
        with np.errstate(divide="ignore"):
            return (dispersion * self.sigma_unit) ** float(self.family.dispersion.power)

    def printed_scales(self, factors: Array, nuisances: Array) -> dict[str, Array]:
        """By `scale_names`, from a stack of Λ and one of nuisance values."""
        found = {}
        if self.dispersion_name:
            found[self.dispersion_name] = self.printed_dispersion(nuisances[:, 0])
        with np.errstate(divide="ignore", invalid="ignore"):  # As with an SD of zero.
            for parameter, own in self.layout:
                values = parameter.printed(nuisances[:, 1:][:, own])
                found.update(zip(parameter.names, values, strict=True))
            for covariance, own in self.places():
                values = covariance.printed(factors[:, own, own])
                found.update(zip(covariance.names, values, strict=True))
            for name, block in self.heritable.items():
                found[name] = self.shares(factors, nuisances)[block.name]
        return {name: found[name] for name in self.scale_names}

    def fixed_part(self, coefficients: Array, rows: Indices | slice = slice(None)) -> Array:
        """The linear predictor without group effects."""
        basis, offset = self.design.basis[:, rows], self.frame.offset[rows]
        parts = [own @ basis + offset for own in self.sets_of(coefficients)]
        parts += [np.zeros_like(parts[0])] * bool(self.zero_groups)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def sets_of(self, coefficients: Array) -> list[Array]:
        """Those of each of the mean's predictors, in the design's basis."""
        count = self.family.predictors
        parts = np.split(coefficients, count, axis=-1)
        return list(np.tensordot(self.family.layers[:count], parts, 1)) if count > 1 else parts

    def entries(self, rows: Indices | slice) -> Indices | slice:
        """Of these rows in eta."""
        if self.predictors == 1:
            return rows
        return np.add.outer(self.n * np.arange(self.predictors), np.arange(self.n)[rows]).ravel()

    def laws(self, eta: Array, nuisance: Array, size: Array, bases: Sequence[Array]) -> RowLaws:
        """For rows with these sizes, and these bases of the side predictors.

        Either eta is for rows and `nuisance` is one point, or both have a first axis of draws.
        """
        extra, grouped = nuisance[..., 1:], None
        if self.zero_groups and eta.shape[-1] > len(size):  # Or else their effects are zero.
            eta, grouped = np.split(eta, 2, axis=-1)
        own = self.values_of(self.family_parameters, extra)
        laws = RowLaws(self.family, Given(eta, size, nuisance[..., :1], own))
        for side, basis in zip(self.sides, bases, strict=True):
            linear = extra[..., self.layout.place(side)] @ basis
            is_grouped = grouped is not None and side is self.zeros
            laws = side.applied(laws, linear + grouped if is_grouped else linear)
        return laws

    def expected(self, laws: RowLaws) -> Array:
        """The mean; for an ordinal response, that of its categories' scores."""
        if self.response.categories:
            return np.tensordot(self.response.scores, self.family.chances(laws.given), 1)
        return laws.mean

    def fitted_laws(
        self, eta: Array, nuisance: Array, rows: Indices | slice = slice(None)
    ) -> RowLaws:
        bases = [side.basis[:, rows] for side in self.sides]
        laws, seen = self.laws(eta, nuisance, self.row_sizes[rows], bases), self.response.censoring
        return laws.at(censoring=seen.only(rows)) if seen else laws

    @cached_property
    def outermost(self) -> list[Factor]:
        return outermost(self.frame)

    @cached_property
    def left_out_units(self) -> list[Factor]:
        if not self.terms:
            return []
        if self.known_variance:
            return left_out_studies(self.frame, self.table)
        ones = np.ones(self.n)
        found = left_out_units(self.frame, self.table, lambda unit: self.design.absorbs(unit, ones))
        seen = self.response.censoring
        if seen and seen.entry is not None:  # Episodes that end in at most one event count as one.
            return [unit for unit in found if np.bincount(unit.codes, seen.is_exact).max() > 1]
        return found

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Notes about the data and the design that bear on every table."""
        about_units = shared_sources if self.known_variance else pseudoreplication
        notes = [*self.frame.notes, *about_units(self.frame, self.left_out_units)]
        lost = [name for name, contrast in self.contrasts.items() if contrast is None]
        if lost:
            names = listing(lost, limit=8)
            notes.append(
                f"{names} cannot be estimated: a combination of levels has no rows, or the column "
                "repeats what others already say. Degrees of freedom count only what can be "
                "estimated, and the other coefficients are those with these set to zero."
            )
        if self.redundant_scales:
            notes.append(
                "The group terms overlap, so some of their variance could belong to either: "
                f"{counted(self.redundant_scales, 'redundant parameter')}. The fit and its tests "
                "hold, but the separate SDs and correlations are arbitrary. For factors f and g, "
                "(1|id) + (1|id:f) + (1|id:g) has no overlap."
            )
        return tuple(notes)

    @property
    def remarks(self) -> tuple[str, ...]:
        """Notes that say how something was understood."""
        return (*self.response.notes, *reused_labels(self.frame))
