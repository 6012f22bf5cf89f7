"""How a tree enters a model.

With one Gaussian row for each species, the tree shapes the residuals. Its share runs from no
structure at 0 to Brownian motion at 1, and is Pagel's λ or a function of OU's alpha. Otherwise each
species has a latent effect, the sum of a part that follows the tree and a part of its own.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.frame import Frame
from tercet.design.species import Matched, check_distinct
from tercet.errors import InputError
from tercet.inputs.trees.tree import Tree
from tercet.numerics.compiled import routine
from tercet.regression.covariance.covariance import Covariance, Residual, Route, SdPrior
from tercet.regression.covariance.groups import has_room_for_row_effects
from tercet.regression.covariance.pruning import Pruned, Rescaled, from_relatives, whiten
from tercet.regression.parameters import (
    NONE,
    QUARTER_TURN,
    Interval,
    Parameter,
    Profiler,
    Share,
    Written,
    beta_prior,
)
from tercet.regression.response.family import Family
from tercet.regression.response.response import Response
from tercet.regression.sparse.charts import Chart, ShareChart
from tercet.regression.sparse.dependence import Dependence, Filling, filled_by, on_parents
from tercet.regression.sparse.pattern import Effects

TERM, SD = "phylogeny", "sd(phylogeny)"
EVOLUTIONS = {"lambda": "Pagel's lambda", "brownian": "Brownian motion", "ou": "Ornstein-Uhlenbeck"}
SHORTEST = 1e-8  # Of the mean depth. A shorter branch is taken as none, which keeps sums exact.


@routine
def _fill_pulled(given: Filling) -> float:
    """The constants: how many tips; branches' lengths, and whether each has a parent; depths."""
    share, kinds, scale = given.values[0], given.kinds, 0.0
    alpha, tips = min(max((1 - share) / max(share, 1e-300), 1e-12), 1e15), int(given.constants[0])
    for tip in range(tips):
        scale -= math.expm1(-2 * alpha * given.constants[1 + 2 * kinds + tip]) / tips
    for kind in range(kinds):
        length, has_parent = given.constants[1 + kind], given.constants[1 + kinds + kind]
        sd = math.sqrt(-math.expm1(-2 * alpha * length) / scale)
        given.table[given.width * kind] = 1 / sd
        given.table[given.width * kind + 1] = -has_parent * math.exp(-alpha * length) / sd
    return 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class OnTree(Covariance):
    tree: Tree  # Scaled so that its tips have a mean depth of 1.
    column: str
    tip_of_row: Indices
    evolution: str
    structured: bool = True  # False in the model that the tree is tested against.
    name = TERM
    is_term = relates_levels = True

    def null(self) -> Covariance:
        return replace(self, structured=False)

    def same_as(self, other: Covariance) -> bool:
        if not isinstance(other, OnTree) or self.evolution != other.evolution:
            return False
        arrays = [(each.tree.parent, each.tree.length, each.tip_of_row) for each in (self, other)]
        return all(map(np.array_equal, *arrays))

    @property
    def description(self) -> str:
        tree = self.tree
        return f"{len(tree.tips):,} species of {tree.source}, {EVOLUTIONS[self.evolution]}"

    @cached_property
    def depths(self) -> Array:
        """Of each row's tip. One that has evolved for longer varies more."""
        return self.tree.depth[self.tree.tips][self.tip_of_row]

    @cached_property
    def brownian_effects(self) -> Effects:
        """The root's value is zero, and a node on a branch of no length joins its parent."""
        return self._on_branches(
            lambda parents, lengths: on_parents(parents, 1 + 0 * lengths, lengths)
        )

    @cached_property
    def pulled_effects(self) -> Effects:
        """The same under Ornstein-Uhlenbeck."""

        def dependence(parents: Indices, lengths: Array) -> Dependence:
            members, own, *_ = on_parents(parents, lengths, lengths)
            depths = self.tree.depth[self.tree.tips]
            constants = np.concatenate([[len(depths)], lengths, parents >= 0, depths])
            return filled_by(_fill_pulled, members, own, constants)

        return self._on_branches(dependence)

    def _on_branches(self, make: Callable[[Indices, Array], Dependence]) -> Effects:
        tree = self.tree
        free = tree.length > SHORTEST
        stand_in = np.where(free, np.arange(len(free)), tree.parent.clip(0))
        while not np.array_equal(stand_in, further := stand_in[stand_in]):
            stand_in = further
        number = np.where(free, free.sum() - np.cumsum(free), -1)[stand_in]  # From the tips up.
        parents, lengths = number[tree.parent[free]][::-1], tree.length[free][::-1]
        columns = np.ones((1, len(self.tip_of_row)))
        return Effects(self.tip_of_row, columns, make(parents, lengths), number[tree.tips])


class LatentTree(OnTree):
    """Under Pagel's lambda, the second effect is each species' own."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return (1,) * len(self._labels)

    @property
    def _labels(self) -> list[str]:
        labels = [TERM] if self.structured else []
        if self.evolution == "lambda":
            labels.append(f"{self.column}, apart from the tree")
        return labels

    def effects(self) -> list[Effects]:
        effects = [self.brownian_effects] if self.structured else []
        if self.evolution == "lambda":
            spreads = np.sqrt(self.depths)
            spreads[np.abs(spreads - 1) < 1e-9] = 1
            effects.append(Effects(self.tip_of_row, spreads[None]))
        return effects

    @property
    def sd_names(self) -> tuple[str, ...]:
        return (SD,) if self.sizes else ()

    @property
    def names(self) -> tuple[str, ...]:
        return (SD, "lambda") if len(self.sizes) == 2 else self.sd_names

    def printed(self, factors: Array) -> list[Array]:
        if not self.sizes:
            return []
        total = (factors**2).sum(axis=(1, 2))
        sds = np.sqrt(total)
        return [sds, factors[:, 0, 0] ** 2 / total] if len(self.sizes) == 2 else [sds]

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        if printed[SD] < 0:
            raise InputError(f"The true value of {SD} must be zero or more.")
        if len(self.sizes) == 1:
            return np.array([[printed[SD]]])
        [share] = Share("lambda").from_printed({"lambda": np.nan_to_num(printed["lambda"])})
        return printed[SD] * np.diag(np.sqrt([share, 1 - share]))

    def interval(self, name: str, first: int, profiler: Profiler) -> Interval:
        count = len(self.sizes)
        chart = ShareChart(profiler.block_of) if count == 2 else Chart(profiler.block_of)
        if name == SD:
            return profiler.of_sd(name, chart, chart.size - count)
        if profiler.interval(SD)[0] == 0:
            return 0.0, 1.0
        lower, upper = np.sort(np.sin(profiler.of_angle(chart, chart.size - 1, QUARTER_TURN)) ** 2)
        return float(lower), float(upper)

    def variances(self, factors: Array) -> dict[str, Array]:
        return {label: factors[:, j, j] ** 2 for j, label in enumerate(self._labels)}

    def sd_priors(self, written: Written) -> list[SdPrior]:
        count = len(self.sizes)  # A flat Dirichlet prior makes λ uniform.
        return [SdPrior(SD, count, total=math.sqrt(count))] if count else []

    def share_prior(self, written: Written) -> Array:
        return beta_prior("lambda", written) if len(self.sizes) == 2 else NONE

    def described_priors(self, written: Written, sd_text: Callable[[float], str]) -> dict[str, str]:
        defaults = {SD: sd_text(1.0), "lambda": "uniform(0, 1)"}
        return {name: written.get(name, defaults[name]) for name in self.names}


@dataclass(frozen=True)
class Pull(Share):
    """OU's alpha, as the share 1/(1 + alpha × height)."""

    height: float
    statable = False

    def grid(self, count: int) -> Array:
        """A strong pull is felt by sister species alone."""
        usual = super().grid(count)
        strong = self.values(np.geomspace(0.003, 0.2, count, endpoint=False))
        return np.append(strong, usual[usual > math.sin(0.2) ** 2])

    def described_priors(self, written: Written) -> dict[str, str]:
        return {self.name: "uniform(0, 1) on 1/(1 + alpha × tree depth)"}

    def printed(self, values: Array) -> list[Array]:
        return [(1 / values[:, 0] - 1) / self.height]

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        if printed[self.name] < 0:
            raise InputError(f"The true value of {self.name} must be zero or more.")
        return np.array([1 / (1 + printed[self.name] * self.height)])


@dataclass(frozen=True, kw_only=True, eq=False)
class PulledTree(LatentTree):
    """Latent effects under Ornstein-Uhlenbeck. An endless pull leaves each species its own."""

    height: float
    has_own: bool  # Whether that can be told from the family's noise.

    @property
    def _labels(self) -> list[str]:
        return [TERM] * (self.structured or self.has_own)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Pull("alpha", self.height),) * self.structured

    def effects(self) -> list[Effects]:
        own = Effects(self.tip_of_row, np.ones((1, len(self.tip_of_row))))
        return [self.pulled_effects] if self.structured else [own] * self.has_own


@dataclass(frozen=True, kw_only=True, eq=False)
class ResidualTree(OnTree, Residual):
    height: float  # The tips' mean depth in the user's units.
    by_reml = False  # As in phylolm.
    left_out = "one species, predicted from its relatives"

    @property
    def share(self) -> Share | None:
        if not self.structured or self.evolution == "brownian":
            return None
        return Pull("alpha", self.height) if self.evolution == "ou" else Share("lambda")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (self.share,) if self.share else ()

    @property
    def row_variances(self) -> Array:
        return np.ones_like(self.depths) if self.evolution == "ou" else self.depths

    def share_at(self, values: Array) -> float:
        return float(values[0]) if len(values) else float(self.structured)

    def branches(self, share: float) -> tuple[Array, Array]:
        """Each node as `memory` × its parent, plus noise of this variance."""
        tree = self.tree
        if self.evolution == "ou":  # From a root that is fixed at the optimum.
            alpha = np.clip((1 - share) / max(share, 1e-300), 1e-12, 1e15)
            scale = -np.expm1(-2 * alpha * tree.depth[tree.tips]).mean()
            return np.exp(-alpha * tree.length), -np.expm1(-2 * alpha * tree.length) / scale
        return self._pagel[0], np.array([share, 1 - share]) @ self._pagel[1:]

    @cached_property
    def _pagel(self) -> Array:
        """By node: a memory of 1, and the variances at λ = 1 and at λ = 0."""
        tree, parts = self.tree, np.zeros((3, len(self.tree.length)))
        parts[0], parts[1], parts[2, tree.tips] = 1, tree.length, tree.depth[tree.tips]
        return parts

    def stand_in_effects(self, groups: Sequence[Effects]) -> list[Effects]:
        if not (groups and self.structured):
            return []
        return [self.pulled_effects if self.evolution == "ou" else self.brownian_effects]

    def route(self, groups: Sequence[Effects], weights: Array, spreads: Array) -> Route | None:
        if not self.structured:
            return None
        if groups:
            return Rescaled
        return partial(Pruned, self.tree, self.tip_of_row, self.branches, weights)

    def draw(self, values: Array, rng: np.random.Generator) -> Array:
        memory, variance = self.branches(self.share_at(values))
        drawn = np.sqrt(variance) * rng.standard_normal(len(memory))
        above = self.tree.parent.clip(0)
        while above.any():  # Each pass doubles the stretch of ancestry that is summed.
            drawn = drawn + memory * drawn[above]
            memory, above = memory * memory[above], above[above]
        return drawn[self.tree.tips][self.tip_of_row]

    def _by_tip(self, values: Array) -> Array:
        by_tip = np.empty_like(values)
        by_tip[self.tip_of_row] = values
        return by_tip

    def given_others(self, values: Array, residuals: Array) -> tuple[Array, Array]:
        branches = self.branches(self.share_at(values))
        mean, variance = from_relatives(self.tree, *branches, self._by_tip(residuals))
        return mean[self.tip_of_row], 1 / variance[self.tip_of_row]

    def _statistics(self, design: Array, responses: Array) -> Array:
        """For each column of tips × responses: twice the best gain over no structure, on a grid."""
        columns, size, deviances = np.hstack([design, responses]), design.shape[1], []
        # Closer together near no structure, where estimates lie when there is none.
        angles = QUARTER_TURN * np.linspace(0, 1, 25 if self.share else 2) ** 1.5
        for share in np.sin(angles) ** 2:
            half_log, white = whiten(self.tree, *self.branches(share), columns)
            basis, rest = np.linalg.qr(white[:, :size])[0], white[:, size:]
            squares = np.einsum("ij,ij->j", rest, rest) - ((basis.T @ rest) ** 2).sum(axis=0)
            deviances.append(2 * half_log + len(columns) * np.log(squares))
        return deviances[0] - np.min(deviances if self.share else deviances[1:], axis=0)

    def exceedances(self, columns: Array, rng: np.random.Generator) -> Iterator[bool]:
        # The statistic does not depend on the coefficients or on sigma.
        design, response = np.split(self._by_tip(columns.T), [-1], axis=1)
        observed, sds = self._statistics(design, response)[0], self._by_tip(self.row_variances**0.5)
        batch = int(np.clip(1e6 // len(sds), 10, 250))
        while True:
            noise = sds[:, None] * rng.standard_normal((len(sds), batch))
            yield from self._statistics(design, noise) >= observed - 1e-7


def read_evolution(evolution: str | None) -> str:
    name = str(evolution or "lambda").strip().lower()
    name = {"bm": "brownian", "pagel": "lambda"}.get(name, name)
    if name not in EVOLUTIONS:
        raise InputError(f'The evolution is "lambda", "brownian" or "ou", not "{evolution}".')
    return name


def on_tree(
    matched: Matched, evolution: str, frame: Frame, family: Family, response: Response
) -> OnTree:
    tree = matched.tree
    one_row = len(matched.rows) == len(tree.tips)
    latent = not (one_row and family.normal and family.dispersion)
    # With one row each, a species' own part is the family's noise, unless that noise is fixed.
    has_noise = family.dispersion or not has_room_for_row_effects(family, response)
    own = latent and evolution != "brownian" and not (one_row and has_noise)
    if family.quasi:
        raise InputError(f"The {family.name} family has no likelihood, so it cannot take a tree.")
    if not latent and frame.weights is not None:
        raise InputError(
            "With one row for each species, the tree sets every row's variance, so weights cannot. "
            "Leave them out, or give each specimen its own row."
        )
    if not latent:
        check_distinct(tree)
    for term in frame.groups:
        if (
            own
            and evolution == "lambda"
            and term.grouping.name == matched.column
            and term.effects.intercept
        ):
            raise InputError(
                f"Lambda already gives each species an effect of its own, so {term.name} repeats "
                'it. Remove its intercept, or use the evolution "brownian".'
            )
    for name in (term.name for term in frame.fixed.terms):
        if name in (TERM, "alpha" if evolution == "ou" else "lambda"):
            raise InputError(
                f'"{name}" is also part of the tree model. Write the column as I({name}).'
            )
    height = float(tree.depth[tree.tips].mean())
    if not height > 0:
        raise InputError(f"Every branch of {tree.source} has length zero, so it says nothing.")
    shared: dict[str, Any] = {
        "tree": replace(tree, length=tree.length / height),
        "column": matched.column,
        "tip_of_row": matched.tip_of_row,
    }
    if latent and evolution == "ou":
        return PulledTree(**shared, evolution=evolution, height=height, has_own=own)
    if latent:
        return LatentTree(**shared, evolution="lambda" if own else "brownian")
    return ResidualTree(**shared, evolution=evolution, height=height)
