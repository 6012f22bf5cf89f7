"""Covariance matrices near an estimate, written Λ(I + E)Λ' so that V is linear in E."""

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.optimise import Differenced
from tercet.regression.covariance.covariance import Linear
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.problems import side_columns
from tercet.regression.model.model import Model
from tercet.regression.parameters import NONE
from tercet.regression.sparse.charts import Chart
from tercet.regression.sparse.pattern import Effects, make_pattern
from tercet.regression.sparse.reduction import Reduction, cross_products


def _linearised(model: Model, factor: Array, extra: Array, sds: Array) -> Linear | None:
    """All the covariances together, if one has a linear form. `sds` are the rows' over sigma."""
    parts, changed = [], False
    for covariance, place in model.places():
        own = [extra[model.layout.place(each)] for each in covariance.parameters]
        part = covariance.linearised(factor[place, place], np.concatenate([NONE, *own]))
        if part and covariance is model.residual:
            scaled = [each._replace(columns=each.columns * sds) for each in part.effects]
            part = part._replace(effects=scaled)
        changed = changed or part is not None
        parts.append(part or Linear(covariance.effects(), factor[place, place]))
    if not changed:
        return None
    effects = [each for part in parts for each in part.effects]
    whole = np.zeros((len(_blocks_of(effects)),) * 2)
    first = 0
    for part in parts:
        place = slice(first, first := first + len(part.factor))
        whole[place, place] = part.factor
    return Linear(effects, whole, min(part.noise for part in parts))


def _blocks_of(effects: list[Effects]) -> Indices:
    return np.repeat(np.arange(len(effects)), [len(each.columns) for each in effects])


class LinearCovariance:
    """Changes are E's lower triangles and then, given `rows`, shares of the residual variance."""

    def __init__(
        self,
        reduction: Reduction,
        block_of: Indices,
        factor: Array,
        extra: Array,
        weight: float,
        rows: int = 0,
        spreads: Array = NONE,
    ) -> None:
        """`weight` is the sum of the rows' weights. Without `rows` those weights are known.

        `spreads` are orthonormal columns for the rows' log SDs, whose coefficients lead `extra`.
        """
        self.reduction, self.chart, self.rows = reduction, Chart(block_of), rows
        self.extra, self.size = extra, self.chart.size + (1 + len(spreads) if rows else 0)
        self.spreads = spreads
        # Slightly inside the boundary, so that differences can be taken in every direction.
        margin = 0.01 * reduction.pattern.block[: len(block_of), 2] / weight
        self.root = np.linalg.cholesky(factor @ factor.T + np.diag(margin))

    def _residuals(self, shares: Array) -> tuple[Array, Array]:
        """sigma² over its estimate, and the extras."""
        if not len(self.spreads):
            return 1 + shares.sum(axis=1), self.extra
        directions = self.spreads / np.abs(self.spreads).max(axis=1, keepdims=True)
        # Exact for factors. For a covariate, the nearest that the formula can describe.
        logs = np.log1p(shares[:, :1] + shares[:, 1:] @ directions)
        extras = np.tile(self.extra, (len(shares), 1))
        extras[:, : len(self.spreads)] += logs @ self.spreads.T / (2 * self.rows)
        return np.exp(logs.mean(axis=1)), extras

    def solved(self, changes: Array) -> tuple[Array, Array, Array]:
        """For each row: REML's half log determinant, the squares left, and (X'V⁻¹X)⁻¹."""
        lower = self.chart.factors(changes[:, : self.chart.size])
        middle = np.eye(len(self.root)) + (lower + lower.transpose(0, 2, 1)) / 2
        noise, extras = self._residuals(changes[:, self.chart.size :])
        scales = noise[:, None, None]
        halves, reduced = self.reduction(self.root @ np.linalg.cholesky(middle / scales), extras)
        reduced = reduced / scales
        inverse, cross = np.linalg.inv(reduced[:, :-1, :-1]), reduced[:, :-1, -1:]
        halves = halves + (self.rows * np.log(noise) - np.linalg.slogdet(inverse)[1]) / 2
        return halves, reduced[:, -1, -1] - (cross.mT @ inverse @ cross).ravel(), inverse

    def inverse_information(self, step: float) -> Array:
        # As V is linear in the changes, the curvature of log|V|/2 is the expected information.
        halves = Differenced(lambda changes: self.solved(changes)[0], step=step)
        curvature = halves.curvature(np.zeros(self.size))
        # Scaled, since the residual variance can be known a million times better than the rest.
        scales = np.ones(self.size)
        scales[self.chart.size :] = max(self.rows, 1) ** -0.5
        both = np.outer(scales, scales)
        return np.linalg.pinv(curvature * both, 1e-9, hermitian=True) * both


def near(model: Model, problem: GaussianProblem, relative: Array, extra: Array) -> LinearCovariance:
    """About these values of Λ/sigma and the extras."""
    rows, spreads = problem.rows, side_columns(model, scaling=True)
    sds = np.exp(extra[: len(spreads)] @ spreads) / np.sqrt(model.row_sizes)
    if linear := _linearised(model, relative, extra, sds):
        pattern, weights = make_pattern(linear.effects, rows), 1 / (linear.noise * sds**2)
        products = cross_products(pattern, model.design.basis, weights, weights)
        reduction, block_of = Reduction(pattern, products), _blocks_of(linear.effects)
        return LinearCovariance(reduction, block_of, linear.factor, NONE, weights.sum())
    return LinearCovariance(
        problem.reduction,
        problem.block_of,
        relative,
        extra,
        rows,
        0 if problem.known_variance else rows,
        spreads,
    )
