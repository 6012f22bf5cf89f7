"""A cluster-robust test in least squares: CR2 with Satterthwaite's df (Bell and McCaffrey 2002).

Several contrasts are tested as Box (1954) tests a quadratic form: the usual numerator over its
robust expectation, with both df reduced. Unlike Hotelling's T², that needs no more clusters than
contrasts, and it is the usual F wherever a balanced design's assumptions hold.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from tercet.arrays import Array, Indices
from tercet.design.design import orthonormalise
from tercet.results.trial import BLIND, Screened

SLIGHT = 2e-3  # A cluster's leverage, below which its correction is under 0.1%.
MANY_DF = 500
_FITTED_EXACTLY = 1 - 1e-8  # A leverage.
_CELLS_AT_ONCE = 4_000_000


class _Batch(NamedTuple):
    """Clusters of one size. Each one's rows are rotated until its hat matrix is diagonal."""

    x: Array  # Clusters × rows × columns.
    residuals: Array
    spare: Array  # 1 - leverage.
    first: Indices  # A row of each cluster.


def _rotated(x: Array, residuals: Array, first: Indices) -> _Batch:
    leverages = np.einsum("gmp,gmp->gm", x, x)
    size, columns = x.shape[1:]
    if size > 1 and leverages.sum(axis=1).max() > SLIGHT:
        if size <= columns:
            leverages, axes = np.linalg.eigh(x @ x.mT)
            x, residuals = axes.mT @ x, np.einsum("gmk,gm->gk", axes, residuals)
        else:  # Only as many directions as there are columns bear on any estimate.
            leverages, axes = np.linalg.eigh(x.mT @ x)
            lengths = np.sqrt(np.maximum(leverages, 1e-30))
            scores = (residuals[:, None] @ x @ axes)[:, 0]
            x = lengths[..., None] * axes.mT
            residuals = np.where(leverages > 1e-14, scores / lengths, 0.0)
    return _Batch(x, residuals, np.where(leverages < _FITTED_EXACTLY, 1 - leverages, 0.0), first)


def _batches(x: Array, residuals: Array, clusters: Indices | None) -> Iterator[_Batch]:
    count = len(residuals)
    if clusters is None:
        order, sizes = np.arange(count), np.ones(count, int)
    else:
        sizes = np.bincount(clusters)
        place = np.argsort(np.argsort(sizes, kind="stable"))
        order = np.argsort(place[clusters], kind="stable")
    start = 0
    for size in np.flatnonzero(numbers := np.bincount(sizes)):
        alike = order[start : (start := start + size * numbers[size])].reshape(-1, size)
        step = max(_CELLS_AT_ONCE // (size * x.shape[1]), 1)
        for rows in np.split(alike, range(step, len(alike), step)):
            yield _rotated(x[rows], residuals[rows], rows[:, 0])


class Spread(NamedTuple):
    covariance: Array  # Of the estimates.
    df: float  # Of its trace.


class Robust:
    """Of rows that are independent with a variance of 1, if the model as written is right."""

    def __init__(self, columns: Array, y: Array, clusters: Indices | None) -> None:
        """`columns` is rank × rows. With no `clusters`, each row is one."""
        self.size, (values, axes) = len(columns), np.linalg.eigh(columns @ columns.T)
        lengths = np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        # Inside, the coordinates are those in which the columns are orthonormal.
        self._to_inner, self._from_inner = (axes * lengths).T, axes / lengths
        x = columns.T @ self._from_inner
        self._estimates = y @ x
        residuals = y - x @ self._estimates
        self.dispersion = float(residuals @ residuals) / max(len(y) - len(columns), 1)
        self._batches = list(_batches(x, residuals, clusters))

    def of_contrasts(self, rows: Array) -> Array:
        """Orthonormal directions for the hypothesis that these functions are zero."""
        return orthonormalise((rows @ self._from_inner).T)[0]

    def between(self, larger: Array, smaller: Array) -> Array:
        """Likewise for what one subspace of the coefficients adds to another."""
        inside = orthonormalise(self._to_inner @ smaller)[0]
        return orthonormalise(self._to_inner @ larger, inside, 1e-7)[0]

    def inner(self, covariance: Array, directions: Array) -> Array:
        """A covariance of the coefficients, as that of these directions."""
        change = directions.T @ self._to_inner
        return change @ covariance @ change.T

    def _weights(self, batch: _Batch, directions: Array) -> tuple[Array, Array]:
        """Each residual's in the estimates, and those of the rows that leave no residual."""
        raw = batch.x.reshape(-1, len(directions)) @ directions
        raw, known = raw.reshape(*batch.spare.shape, -1), batch.spare > 0
        return raw / np.sqrt(np.where(known, batch.spare, np.inf))[..., None], raw[~known]

    def _scatter(self, directions: Array) -> float:
        """Half the variance of the trace of the robust covariance, if the model is right."""
        total, shared = 0.0, np.zeros((len(directions),) * 2)
        for batch in self._batches:
            whole = self._weights(batch, directions)[0]
            step = max(_CELLS_AT_ONCE // directions.size, 1)
            for part in (slice(at, at + step) for at in range(0, len(whole), step)):
                weights, x = whole[part], batch.x[part]
                if x.shape[1] == 1:  # For single rows, only the length of the weights matters.
                    weights = np.linalg.norm(weights, axis=2, keepdims=True)
                own, fitted = weights.mT @ (batch.spare[part, :, None] * weights), weights.mT @ x
                total += np.sum(own**2) - np.sum((fitted @ fitted.mT) ** 2)
                shared += np.tensordot(fitted, fitted, ((0, 1), (0, 1)))
        return total + float(np.sum(shared**2))

    def spread(self, directions: Array, variance: float, cells: Indices | None = None) -> Spread:
        """`variance` is the model's. Given each row's cell, the df are at most Welch's too."""
        count = directions.shape[1]
        covariance, bound, parts = np.zeros((count, count)), 0.0, []
        for batch in self._batches:
            weights, exact = self._weights(batch, directions)
            scores = np.einsum("gmq,gm->gq", weights, batch.residuals)
            covariance += scores.T @ scores + variance * exact.T @ exact
            squares = np.einsum("gmq,gmq->gm", weights, weights)
            whole, kept = squares.sum(axis=1), np.einsum("gm,gm->g", squares, batch.spare)
            bound += whole @ kept
            if cells is not None:
                spare = np.divide(kept, whole, out=np.zeros_like(kept), where=whole > 1e-20)
                parts.append([cells[batch.first], np.einsum("gq,gq->g", scores, scores), spare])
        scatter = bound if bound * MANY_DF < count**2 else self._scatter(directions)
        df = count**2 / max(scatter, 1e-12)
        if parts:
            cell, squares, spare = map(np.concatenate, zip(*parts, strict=True))
            shares = np.bincount(cell, squares) / covariance.trace()
            if welch := np.sum(shares**2 / np.maximum(np.bincount(cell, spare), 1)):
                df = min(df, 1 / welch)
        return Spread(covariance, df)

    def test(
        self,
        directions: Array,
        *,
        variance: float | None = None,
        cells: Indices | None = None,
        added: Array | float = 0.0,
        least: float = 0.0,
        ceiling: float = math.inf,
    ) -> Screened:
        """That the estimates in these directions are zero.

        Args:
            variance: Of the rows, if the model fixes it.
            added: A covariance that the rows do not show.
            least: The lowest variance to believe.
            ceiling: On the sum of squares, such as the deviance where Wald's form overstates it.
        """
        count, usual = directions.shape[1], variance or self.dispersion
        covariance, df = self.spread(directions, usual, cells)
        assumed = np.trace(usual * np.eye(count) + added)
        total = np.trace(covariance := covariance + added)
        if not total > 1e-12 * assumed:  # No scatter is left to judge by.
            return BLIND
        effective = total**2 / np.sum(covariance**2)
        if cells is None:
            df *= effective / count
        total = max(total, least * count)
        squares = min(np.sum((self._estimates @ directions) ** 2), ceiling * assumed / count)
        return Screened(float(fdtrc(effective, df, squares / total)), total / assumed, count)
