"""Responses simulated from a fit, as smooth functions of it that ignore the order of the rows.

The random numbers are fixed, and go to the rows in an order that the data themselves set.
"""

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.terms import Factor
from tercet.numerics.streams import stream
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.likelihood.simulation import group_parts
from tercet.regression.model.model import Model
from tercet.regression.sparse.charts import symmetric_root
from tercet.regression.sparse.pattern import Pattern


def _rounded(values: Array) -> Array:
    """Centred and scaled, so that rounding error breaks no ties."""
    spread = np.ptp(values)
    if spread <= 1e-11 * np.abs(values).max():
        return np.zeros(len(values))
    return np.round((values - values.mean()) / spread, 7)


def _level_ranks(factor: Factor, keys: list[Array], ties: bool = False) -> Indices:
    sums = np.array([np.bincount(factor.codes, key).round(5) + 0.0 for key in keys])
    ranks = np.unique(sums, axis=1, return_inverse=True)[1]
    return (ranks if ties else np.argsort(np.argsort(ranks, kind="stable")))[factor.codes]


def _side(*products: Array) -> float:
    """The sign of the first sum that is not zero."""
    sums = (each.sum() for each in products if abs(each.sum()) > 1e-6 * np.abs(each).sum())
    return float(np.sign(next(sums, 1.0)))


def _sides(model: Model, y: Array) -> list[float]:
    """Which end counts as high, whatever the categories are called. Both, if they are alike."""
    if not model.family.categorical:
        return [1.0]
    is_symmetric = _side(y**3) == _side(-(y**3))
    if is_symmetric and any(term.covariates for term in model.terms):
        return [1.0, -1.0]
    return [_side(y**3, y * (model.design.basis**2).sum(axis=0))]


def _canonical_orders(model: Model, y: Array) -> list[Indices]:
    """Two rows that swap places change the draws, so what cannot change gradually counts first.

    A continuous response only breaks ties of the design, among rows that are exchangeable. Other
    rows that are sorted by a lone covariate swap only when they are equal. It has no right way up,
    so there is an order for each; and likewise for two levels whose responses are alike.
    """
    frame, discrete = model.frame, not model.family.continuous
    terms = [*model.terms, *(term for side in model.sides for term in side.terms)]
    terms += [term for group in frame.groups for term in group.effects.terms]
    variables = [variable for term in terms for variable, _ in term.coding]
    variables += [each.grouping for each in frame.groups] + ([frame.strata] if frame.strata else [])
    variables += [each.x for each in frame.smooths]
    variables += [variable for each in frame.series for variable in (each.grouping, each.time)]
    factors = {each.name: each for each in variables if isinstance(each, Factor)}
    covariates = {each.name: each.values for each in variables if not isinstance(each, Factor)}
    covariates |= {frame.space.name: frame.space.coordinates} if frame.space else {}
    along = [_rounded(row) for rows in covariates.values() for row in rows]
    numbers = [_rounded(model.response.size), _rounded(frame.offset), *along]
    keys = [(model.design.basis**2).sum(axis=0), *(x**2 for x in numbers)]
    keys = [_rounded(key) for key in keys] + [x * _side(x**3, x * y) for x in numbers]
    lasting = [np.ones(model.n), *([y, y**2, y**3] if discrete else [])]
    coarsest_first = sorted(factors.values(), key=lambda factor: len(factor.levels))
    kinds = [_level_ranks(factor, lasting, ties=True) for factor in coarsest_first]
    levels = [_level_ranks(factor, [*lasting, *keys, y]) for factor in coarsest_first]
    ways = [along, [-along[0]]] if discrete and len(along) == 1 else [[]]
    if len(ways) > 1 and kinds and levels[0].max() == 1 and not kinds[0].any():
        ways = [[sign * levels[0], *way] for sign in (1, -1) for way in ways]
    return [np.lexsort([*kinds, *lasting, *way, *keys, *levels, y][::-1]) for way in ways]


class NullData:
    """Arrays are replicates × rows."""

    def __init__(self, model: Model, pattern: Pattern, count: int) -> None:
        self.model, self.pattern = model, pattern
        y = _rounded(model.family.observed(model.response.y, model.response.size))
        if seen := model.response.censoring:  # Rows with one y can differ in these.
            y = (
                y
                + 3e-8 * seen.sides
                + 1e-8 * _rounded(np.nan_to_num(seen.upper - seen.values, posinf=0))
            )
            y = y if seen.entry is None else y + 1e-9 * _rounded(seen.entry)
        ways = [(s, order) for s in _sides(model, y) for order in _canonical_orders(model, s * y)]
        self.signs = np.array([[side] for side, _ in ways])
        self.places, self.rng = np.argsort([order for _, order in ways]), stream(0, "bootstrap")
        # Each order takes the same numbers. Only the dearer models share the count between them.
        self.shape = count // len(ways) if model.scale_count else count, model.n

    def _placed(self, numbers: Array) -> Array:
        return (self.signs * numbers[:, self.places]).reshape(-1, self.model.n)

    def _normals(self) -> Array:
        return self._placed(self.rng.standard_normal(self.shape))

    def _group_parts(self, at: Estimate) -> Array:
        """By the symmetric root of their covariance, which no order of the effects can change."""
        if not self.model.mixed:
            return np.zeros((self.shape[0] * len(self.places), self.model.n))
        pattern = self.pattern.at(at.extra)
        loadings = group_parts(pattern, at.factor, np.eye(len(pattern.begin)))
        _, sds, axes = np.linalg.svd(loadings, full_matrices=False)
        return (self._normals() @ axes.T * sds) @ axes

    def responses(self, at: Estimate) -> Array:
        """Of a family that is not Gaussian."""
        eta = self.model.fixed_part(at.coefficients) + self._group_parts(at)
        shares = 0.5 + self._placed(self.rng.random(self.shape) - 0.5)
        return self.model.fitted_laws(eta, at.nuisance).from_uniform(shares)

    def errors(self, at: Estimate) -> Array:
        """Of a Gaussian response about its fixed part, in units of sigma."""
        model, errors = self.model, self._normals()
        if residual := model.residual:
            values, identity = model.values_of(residual.parameters, at.extra), np.eye(model.n)
            means, precisions = zip(
                *(residual.given_others(values, e) for e in identity), strict=True
            )
            errors = errors @ symmetric_root(np.linalg.inv((identity - means) * precisions))
        given = model.fitted_laws(np.zeros(model.n), at.nuisance).given
        errors = errors * given.dispersion / np.sqrt(given.size) + self._group_parts(at)
        return errors / at.dispersion
