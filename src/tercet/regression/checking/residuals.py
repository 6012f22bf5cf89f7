"""A fit as weighted least squares at its maximum, which gives residuals and leverages."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices
from tercet.regression.likelihood.bends import information
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.layers import in_layers
from tercet.regression.likelihood.simulation import group_parts
from tercet.regression.model.model import Model
from tercet.regression.response.laws import RowLaws
from tercet.regression.response.rows import row_derivatives
from tercet.regression.sparse.algebra import add_effects
from tercet.regression.sparse.reduction import (
    Elimination,
    Reduction,
    cross_products,
    effects_from,
    group_leverage,
)


def _from_others(model: Model, laws: RowLaws, extra: Array, values: Array) -> tuple[Array, Array]:
    """The mean of each residual given all the others, and how many times as precise it then is."""
    assert model.residual
    sds, own = laws.given.dispersion / np.sqrt(laws.given.size), model.residual.parameters
    mean, precision = model.residual.given_others(model.values_of(own, extra), values / sds)
    return sds * mean, precision


def laws_given_others(model: Model, eta: Array, nuisance: Array) -> RowLaws:
    """Each row's distribution, given its group effects and the rows that it is correlated with."""
    laws = model.fitted_laws(eta, nuisance)
    if not model.residual:
        return laws
    residuals = model.family.link.forward(model.response.y) - eta
    shift, precision = _from_others(model, laws, nuisance[1:], residuals)
    return laws.at(eta=eta + shift, size=laws.given.size * precision)


def row_effects(fits: Fits, effects: Array, rows: Indices | slice = slice(None)) -> Array | float:
    """Zb, for one vector of effects or a stack. A tree that shapes the residuals is left out."""
    model, pattern = fits.model, fits.problem.pattern
    entries, rows = np.flatnonzero(pattern.entry[:, 0] < len(model.block_of)), model.entries(rows)
    return sum(pattern.z[a, rows] * effects[..., pattern.place[a, rows]] for a in entries)


def layered_gains(fits: Fits, columns: Array) -> Array:
    """As `Linearised.gains`, where each column would have a coefficient for several categories."""
    problem, at, gains = fits.problem, fits.best.estimate, []
    assert isinstance(problem, GeneralisedProblem)
    scores, rank = (
        row_derivatives(problem.rows, problem.at_modes(at), at.nuisance)[1],
        len(problem.design),
    )
    for column in columns:
        added = in_layers(fits.model, column[None])
        known = information(fits, at, np.vstack([problem.design, added]), [])
        left = (known - known[:, :rank] @ np.linalg.lstsq(known[:rank, :rank], known[:rank])[0])[
            rank:, rank:
        ]
        is_new = np.linalg.eigvalsh(left)[0] > 1e-7 * known[-1, -1]
        gains.append((added @ scores) @ np.linalg.solve(left, added @ scores) if is_new else -1.0)
    return np.array(gains)


class Linearised:
    """Group effects are at their modes, and a row is predicted from those it is correlated with."""

    def __init__(self, fits: Fits) -> None:
        self.fits, self.model, self.best = fits, fits.model, fits.best.estimate
        model, best = self.model, self.best
        fixed = model.fixed_part(best.coefficients)
        eta = fixed + (row_effects(fits, fits.group_effects) if model.mixed else 0.0)
        self.laws = laws_given_others(model, eta, best.nuisance)
        self.fixed, self.eta = fixed[: model.n], eta[: model.n]  # Without the zeros' groups.
        self.effects = self.eta - self.fixed
        self.errors, self.weights = self.laws.working(model.response.y)
        # The residuals that `swept` would turn into the errors.
        predicted = self.laws.given.eta - self.eta if model.residual else self.effects
        self.raw = self.errors + predicted

    def _eliminated(self, columns: Array, values: Array) -> Elimination:
        pattern = self.fits.problem.pattern
        products = cross_products(pattern, columns, self.weights, self.weights * values)
        return Reduction(pattern, products).at(self.best.factor, self.best.extra)

    def _spread(self, u: Array) -> Array:
        pattern, found = self.fits.problem.pattern, np.zeros(self.model.n)
        add_effects(pattern, effects_from(pattern, self.best.factor, u), found)
        return found

    def swept(self, columns: Array) -> Array:
        """Less what groups or relatives predict of them, so that weights × this is V⁻¹columns."""
        model, best = self.model, self.best
        if model.residual:
            plain = model.fitted_laws(self.eta, best.nuisance)
            return columns - [_from_others(model, plain, best.extra, each)[0] for each in columns]
        if not model.mixed:
            return columns
        found = self._eliminated(columns, np.zeros(model.n))
        return columns + [self._spread(found.spherical(unit)) for unit in np.eye(len(columns))]

    @cached_property
    def basis(self) -> Array:
        """The design, swept, and turned so that its coefficients have unit covariance."""
        swept = self.swept(self.model.design.basis)
        values, vectors = np.linalg.eigh((swept * self.weights) @ self.model.design.basis.T)
        kept = values > 1e-10 * values.max()
        return (vectors[:, kept] / np.sqrt(values[kept])).T @ swept

    @cached_property
    def fixed_leverage(self) -> Array:
        return self.weights * np.einsum("ji,ji->i", self.basis, self.basis)

    @cached_property
    def group_leverage(self) -> Array:
        model = self.model
        if not model.mixed or model.residual:
            return np.zeros(model.n)
        found = self._eliminated(model.design.basis[:1], np.zeros(model.n))
        return group_leverage(found, self.best.factor, self.weights).clip(0, 1)

    @cached_property
    def left(self) -> Array:
        """One less the leverage: the share of a row's variance that its residual keeps."""
        return np.maximum(1 - self.group_leverage - self.fixed_leverage, 1e-12)

    @cached_property
    def df(self) -> float:
        return float(self.left.sum())

    @cached_property
    def pearson(self) -> Array:
        return self.errors * np.sqrt(self.weights)

    @cached_property
    def ratio(self) -> float:
        """Of the variance seen to the variance that the fit expects."""
        return float(self.pearson @ self.pearson / self.df)

    @cached_property
    def scale(self) -> float:
        """The variance of the Pearson residuals that other checks should assume."""
        family, response = self.model.family, self.model.response
        if family.is_scaled_by_residuals:
            return self.ratio
        is_fixed = response.binary or response.categories or response.censoring
        return 1.0 if is_fixed else max(self.ratio, 1.0)

    @cached_property
    def studentised(self) -> Array:
        """Zero for a row that has a coefficient to itself."""
        return np.where(self.left > 1e-8, self.pearson / np.sqrt(self.scale * self.left), 0)

    @cached_property
    def cook(self) -> Array:
        """Cook's distance, for the fixed coefficients."""
        distance = self.studentised**2 * self.fixed_leverage / self.left / len(self.basis)
        return distance / (self.model.response.size if self.model.response.categories else 1)

    def null_errors(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """What `errors` would be for new data from this model, with its variances as they are."""
        model, best, weights = self.model, self.best, self.weights
        given = model.fitted_laws(self.eta, best.nuisance).given
        for size in np.diff([*range(0, count, 20), count]):
            raw = rng.standard_normal((size, model.n)) / np.sqrt(weights)
            if residual := model.residual:
                own = model.values_of(residual.parameters, best.extra)
                raw = np.array([residual.draw(own, rng) for _ in raw])
                raw *= given.dispersion / np.sqrt(given.size)
            elif model.mixed:
                pattern = self.fits.problem.pattern.at(best.extra)
                normals = rng.standard_normal((size, len(pattern.begin)))
                raw += group_parts(pattern, best.factor, normals)[:, : model.n]
            yield from self.swept(raw) - ((raw * weights) @ self.basis.T) @ self.basis

    def gains(self, columns: Array) -> Array:
        """The score statistic for adding each, with the variances held. -1 where it is not new."""
        own = np.einsum("ji,ji->j", columns * self.weights, self.swept(columns))
        shared = (columns * self.weights) @ self.basis.T
        left = own - (shared**2).sum(axis=1)
        followed = shared @ (self.basis @ (self.weights * self.raw))
        scores = columns @ (self.weights * self.errors) - followed
        return np.where(left > 1e-7 * own, scores**2 / left / self.scale, -1.0)

    def quantiles(self, rng: np.random.Generator) -> Array:
        """Randomised quantile residuals (Dunn and Smyth 1996), uniform if the model is right.

        Group effects are drawn given the data, since their modes fit too well (Waagepetersen 2006).
        """
        model, laws, y = self.model, self.laws, self.model.response.y
        if model.mixed and not model.residual:
            found = self._eliminated(model.design.basis[:1], self.raw)
            u = found.spherical(np.zeros(1), rng.standard_normal(found.solved.shape[1]))
            laws = laws.at(eta=self.fixed + self._spread(u))
        upper = laws.at_most(y)
        if model.response.censoring or not model.family.continuous:
            upper -= rng.random(model.n) * (upper - laws.below(y))
        return upper.clip(1e-15, 1 - 1e-15)
