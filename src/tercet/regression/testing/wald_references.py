"""The distribution of a Wald F whose variances were estimated by REML."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.inference.references import UNBOUNDED, Fisher
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.testing.bartlett import variance_columns
from tercet.regression.testing.kenward_roger import KenwardRoger
from tercet.regression.testing.linear_covariance import near
from tercet.regression.testing.satterthwaite import Satterthwaite, combined
from tercet.regression.testing.tests import Shared

FEW_SERIES = 400  # Beyond this, even twelve free times leave a correction of a few percent.
FEW_ROWS = 100  # In a level that has its own variance.


class WaldReferences:
    def __init__(
        self, problem: GaussianProblem, estimate: Estimate, shared: Shared, by_reml: bool
    ) -> None:
        self.problem, self.estimate, self.by_reml = problem, estimate, by_reml
        self.model, self.units, self.exact = shared.model, shared.units, shared.exact

    @cached_property
    def _satterthwaite(self) -> Satterthwaite:
        return Satterthwaite(self.problem, self.estimate)

    @cached_property
    def _kenward_roger(self) -> KenwardRoger:
        return KenwardRoger(
            near(self.model, self.problem, self.estimate.relative, self.estimate.extra)
        )

    def plain(self, contrasts: Array) -> Fisher:
        """As lmerTest has it, or on a tree phylolm."""
        if not self.by_reml:
            return Fisher(len(contrasts), self.problem.count)
        return Fisher(len(contrasts), combined(self._satterthwaite.degrees(self._parts(contrasts))))

    def _parts(self, contrasts: Array) -> Array:
        """Uncorrelated rows with the same span."""
        spread = contrasts @ self._satterthwaite.covariance @ contrasts.T
        return np.linalg.eigh(spread)[1].T @ contrasts

    @cached_property
    def _clearance(self) -> float:
        """How many standard errors lie between zero and the nearest group variance, up to 1."""
        relative = self.estimate.relative
        levels = self.problem.pattern.block[: len(relative), 2]
        scaled = relative / np.sqrt(levels / self.model.n * np.sqrt(2 / levels))[:, None]
        return float(np.linalg.eigvalsh(scaled @ scaled.T).min(initial=1.0).clip(0))

    def degrees(self, contrasts: Array) -> Array:
        """Satterthwaite's. The observed information takes a variance of zero as known, which makes
        the df leap there, so near zero the expected information takes over."""
        if not self.by_reml:
            return np.full(len(contrasts), float(self.problem.count))
        found, weight = self._satterthwaite.degrees(contrasts), self._clearance
        if weight == 1:
            return found
        expected = self._kenward_roger.degrees(contrasts)
        # Without a sigma to estimate, Satterthwaite's can be infinite at zero.
        return weight * found + (1 - weight) * expected if weight else expected

    @cached_property
    def _at_arbitrary_variances(self) -> list[KenwardRoger]:
        """Two unrelated sets. What is alike at both is a property of the design."""
        block_of = self.problem.block_of
        within = np.tril(block_of[:, None] == block_of)
        entries = 1 + np.sqrt(np.arange(within.size)).reshape(within.shape) % 1
        return [
            KenwardRoger(near(self.model, self.problem, within * each, self.estimate.extra), 1e-3)
            for each in (0.2 * entries, entries.T**2)
        ]

    @property
    def _has_only_groups(self) -> bool:
        return not (self.model.structures or self.model.sides)

    @property
    def _is_linear(self) -> bool:
        """Whether V is, in its parameters. Kenward and Roger's formulas rely on that."""
        return all(each.free_groups for each in self.model.structures)

    def _is_orthogonal(self, contrasts: Array) -> bool:
        """Whether their estimates are the same whatever the variances."""
        if not self._is_linear:
            return False
        points = self._at_arbitrary_variances if self._has_only_groups else [self._kenward_roger]
        return all(each.inflation(contrasts) < 1e-6 for each in points)

    def _is_balanced(self, contrasts: Array) -> bool:
        """Whether one mean square is also their whole error, as in an analysis of variance."""
        if not (self._has_only_groups and self._is_orthogonal(contrasts)):
            return False
        degrees = np.array([each.degrees(contrasts) for each in self._at_arbitrary_variances])
        return bool(np.abs(degrees - degrees.mean().round()).max() < 1e-4 * degrees.mean())

    def serves(self, contrasts: Array, of_term: bool) -> bool:
        """Whether F holds its level however few the units are."""
        if of_term and self._has_only_groups:
            return self._is_balanced(contrasts)
        return self._is_orthogonal(contrasts)

    def _balanced(self, contrasts: Array) -> Fisher | None:
        """The exact F, which the design alone sets, if there is one."""
        if (key := contrasts.round(9).tobytes()) not in self.exact:
            self.exact[key] = None
            if self._is_balanced(contrasts):
                found = self._at_arbitrary_variances[0].reference(contrasts)
                df_error, factor = round(found.df_error, 2), round(found.factor, 4)
                name = "F" if factor == 1 else found.name
                self.exact[key] = Fisher(found.df, df_error, name, factor)
        return self.exact[key]

    def _unbounded(self, found: Fisher, contrasts: Array, values: Array) -> Fisher:
        """REML stops a variance at zero, where an analysis of variance goes on (Nelder 1954)."""
        if self.estimate.factor.diagonal().all():
            return found
        free = self._at_arbitrary_variances[0].rescored(self.estimate.dispersion)
        found = replace(found, name=UNBOUNDED)
        return _moved(found, contrasts, values, self._satterthwaite.covariance, free)

    def _of_few(self, contrasts: Array) -> Fisher | None:
        """Where the variances are too many, or their rows or groups too few, for Satterthwaite."""
        model = self.model
        if not self._is_linear:
            return None
        if any(0 < each.free_groups < FEW_SERIES + model.design.rank for each in model.covariances):
            return self._kenward_roger.reference(contrasts)
        if model.scattered and (variance_columns(model) ** 2).sum(0).max() > model.n / FEW_ROWS:
            return self._kenward_roger.welch(contrasts)
        if self.units.are_few(contrasts) and not self._is_orthogonal(contrasts):
            return self._kenward_roger.reference(contrasts)
        return None

    def corrected(self, contrasts: Array, values: Array, of_term: bool) -> Fisher:
        """For the hypothesis that these rows, whose estimates are `values`, are zero."""
        if not self.by_reml:
            return self.plain(contrasts)
        if self.units.are_few(contrasts) and (exact := self._balanced(contrasts)):
            return self._unbounded(exact, contrasts, values)
        if found := self._of_few(contrasts):
            plain, excess = self._kenward_roger.covariance, self._kenward_roger.excess
            return _moved(found, contrasts, values, plain, plain + excess)
        most = self.units.degrees(contrasts).min() if of_term else math.inf
        df_error = min(combined(self.degrees(self._parts(contrasts))), most)
        return Fisher(len(contrasts), float(df_error))


def wald_f(contrasts: Array, values: Array, covariance: Array) -> float:
    return float(values @ np.linalg.solve(contrasts @ covariance @ contrasts.T, values)) / len(
        values
    )


def _moved(found: Fisher, contrasts: Array, values: Array, printed: Array, meant: Array) -> Fisher:
    """The same test, of an F that is worked out on the `printed` covariance of the coefficients."""
    values = values if values.any() else np.ones(len(values))
    ratio = wald_f(contrasts, values, printed) / wald_f(contrasts, values, meant)
    return replace(found, factor=found.factor * max(ratio, 1e-6))
