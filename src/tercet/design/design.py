"""The fixed effects as a subspace, with an orthonormal basis that hides units and level names."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.design.coding import WORKING_COPIES, centred_matrix, column_numbers, times_levels
from tercet.design.expansion import Centring, Remainder
from tercet.design.frame import Predictors
from tercet.design.terms import Factor, Term
from tercet.errors import InputError
from tercet.numerics.rounding import EPSILON

# A column is redundant when less than this share of its length is new.
TOLERANCE = 1e-9
LEAST_NEW = 1e-7  # Of a column's length, outside the earlier ones, to be estimated. As in R's lm.
_BLOCK = 64
_CELLS_AT_ONCE = 20_000_000


def _without(vectors: Array, basis: Array) -> Array:
    """What is left of one vector, or of each row, outside the span of orthonormal rows."""
    return vectors - (vectors @ basis.T) @ basis


def orthonormalise(
    columns: Array, against: Array | None = None, tolerance: float = TOLERANCE
) -> tuple[Array, Mask]:
    """Orthonormal columns for what these add to orthonormal `against`, and which added anything."""
    size, count = columns.shape
    known = 0 if against is None else against.shape[1]
    if against is None and 8 < count <= size:  # Usually none is redundant, and one QR is enough.
        q, r = np.linalg.qr(columns)
        if (np.abs(r.diagonal()) > tolerance * np.linalg.norm(columns, axis=0)).all():
            return q * np.sign(r.diagonal()), np.ones(count, bool)
    basis = np.empty((min(size, known + count), size))
    if against is not None:
        basis[:known] = against.T
    found, added = known, np.zeros(count, bool)
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    for first in range(0, count, _BLOCK):
        # Projecting a block at once uses BLAS's matrix products, which are ten times quicker.
        block = columns.T[first : first + _BLOCK]
        done = found if first else 0
        if done:
            block = _without(_without(block, basis[:done]), basis[:done])
        for j, column in enumerate(block, first):
            if found == size:
                break
            rest = _without(column, basis[done:found])
            # Twice is enough (Kahan). If much cancelled, rounding has brought back earlier blocks.
            has_cancelled = done and rest @ rest < 1e-4 * (column @ column)
            rest = _without(rest, basis[0 if has_cancelled else done : found])
            length = np.sqrt(rest @ rest)
            if length > tolerance * lengths[j]:
                basis[found], added[j] = rest / length, True
                found += 1
    return basis[known:found].T, added


def _triangle(matrix: Array) -> Array:
    """R with R'R = matrix @ matrix.T, by QR in blocks that fit in the cache."""
    block = max(512, 8 * len(matrix))
    if matrix.shape[1] <= 2 * block:
        return np.asarray(np.linalg.qr(matrix.T, mode="r"))
    starts = range(0, matrix.shape[1], block)
    parts = [np.linalg.qr(matrix[:, first : first + block].T, mode="r") for first in starts]
    return _triangle(np.concatenate(parts).T)


def _check_magnitudes(triangle: Array, names: Sequence[str]) -> None:
    """A column whose squares overflow or vanish would pass for a redundant one."""
    for name, size in zip(names, np.abs(triangle).max(axis=0).tolist(), strict=True):
        if size != 0 and not 1e-150 < size < 1e150:
            raise InputError(
                f"{name} is too {'small' if size < 1 else 'large'} to compute with. "
                "Use other units, or its logarithm."
            )


def cells_of(factors: Iterable[Factor], rows: int) -> tuple[Indices, Indices]:
    """Each row's combination of levels, numbered from 0, and one row of each combination."""
    cell = np.zeros(rows, np.int64)
    for factor in factors:
        cell = cell * len(factor.levels) + factor.codes
        cell = (np.cumsum(np.bincount(cell) > 0) - 1)[cell]
    example = np.empty(cell.max() + 1, np.int64)
    example[cell] = np.arange(rows)
    return cell, example


def products_of(columns: Iterable[Array], rows: int) -> Array:
    """Every product of one column from each set."""
    products = np.ones((1, rows))
    for values in columns:
        products = (products[:, None] * values).reshape(-1, rows)
    return products


def _combined_in_place(weights: Array, matrix: Array) -> Array:
    """weights @ matrix, written over the matrix so that a large design is held only once."""
    step = max(_CELLS_AT_ONCE // len(matrix), 1)
    if matrix.shape[1] <= step:
        return weights @ matrix
    for first in range(0, matrix.shape[1], step):
        rows = slice(first, first + step)
        matrix[: len(weights), rows] = weights @ matrix[:, rows]
    return matrix[: len(weights)]


class Design:
    """`basis` is rank × rows with mean squares of 1. Vectors are held as coordinates in it.

    It is built from the centred columns. `columns` and `contrasts` are for those as written.
    """

    def __init__(self, predictors: Predictors) -> None:
        self.predictors = predictors
        self.positions = predictors.positions  # Of each term's printed coefficients.
        self._centring = predictors.centring
        self._remainders = self._remainders_in(predictors.terms, predictors.intercept)
        self._spans: dict[Hashable, Array] = {}
        matrix = centred_matrix(predictors, WORKING_COPIES)
        self.rows = matrix.shape[1]
        triangle = _triangle(matrix) / np.sqrt(self.rows)
        _check_magnitudes(triangle, predictors.column_names)
        # Centring brings out the rounding in the data's last digits, which is nothing new.
        rounding = 16 * EPSILON * self._centring.distance if self._centring else 0.0
        self._tolerance = min(max(LEAST_NEW, rounding), 1e-3)
        order = self._order()
        directions, added = orthonormalise(triangle[:, order], tolerance=self._tolerance)
        kept = order[added]
        self.estimable = added[np.argsort(order)]
        self._centred = directions.T @ triangle  # Rank × centred columns.
        self.rank = len(self._centred)
        # A centred row of new data times this gives its coordinates.
        self.to_basis = np.zeros((len(matrix), self.rank))
        self.to_basis[kept] = np.linalg.inv(np.triu(self._centred[:, kept]))
        self.basis = _combined_in_place(self.to_basis.T, matrix)
        self.columns = self._centred  # Rank × printed coefficients.
        # A printed coefficient is this row times the coordinates; a redundant one has zeros.
        self.contrasts = self.to_basis
        if self._centring:
            mixture = self._as_written(self._centring)
            self.columns, self.contrasts = self._centred @ mixture, self.to_basis.copy()
            _check_magnitudes(self.columns, predictors.column_names)
            self.contrasts[kept] = np.linalg.solve(mixture[np.ix_(kept, kept)], self.to_basis[kept])

    def _remainders_in(self, terms: Sequence[Term], constant: bool) -> dict[str, list[Remainder]]:
        return self._centring.remainders(terms, constant) if self._centring else {}

    def _order(self) -> Indices:
        """The columns as written, except that each follows those that span what it has lost."""
        if not self._centring:
            return np.arange(len(self.predictors.column_names))
        places = np.zeros((len(self.predictors.column_names), 2), int)
        for at, term in enumerate(self.predictors.terms):
            own = places[self.positions[term.name]]
            own[:] = at, 0
            for k, remainder in enumerate(self._remainders.get(term.name, ())):
                own[column_numbers(term)[:, k]] = remainder.place
        return np.lexsort(places.T[::-1])

    def _as_written(self, centring: Centring) -> Array:
        """Each column as written, as a mixture of the centred ones."""
        mixture, known = np.eye(len(self.to_basis)), {}
        for term in self.predictors.terms:
            coding = tuple(zip(map(id, term.factors), term.all_levels, strict=True))
            for k, remainder in enumerate(self._remainders.get(term.name, ())):
                at = self.positions[term.name].start + column_numbers(term)[:, k]
                for monomial, coefficient in remainder.lost.items():
                    if (monomial, coding) not in known:
                        values = centring.columns([{monomial: 1.0}])[0]
                        known[monomial, coding] = self._mixture_of(
                            times_levels(values, term.coding)
                        )
                    mixture[:, at] += coefficient * known[monomial, coding]
        return mixture

    def _mixture_of(self, vectors: Array) -> Array:
        """Of the centred columns. Zeros are exact, since a large coefficient will multiply them."""
        coordinates = self.basis @ vectors.T / self.rows
        coordinates += self.basis @ (vectors - coordinates.T @ self.basis).T / self.rows
        mixture = self.to_basis @ coordinates
        parts = np.abs(mixture) * np.linalg.norm(self._centred, axis=0)[:, None]
        return np.where(parts > TOLERANCE * np.linalg.norm(coordinates, axis=0), mixture, 0.0)

    @cached_property
    def constant(self) -> Array:
        """The coordinates of a column of ones, which are also the means of the basis."""
        return self._centred[:, 0].copy() if self.predictors.intercept else self.basis.mean(axis=1)

    def sums_by_cell(self, cell: Indices, values: Array) -> Array:
        """The coordinates of `values` times each cell's indicator."""
        return np.array([np.bincount(cell, row * values) for row in self.basis]) / self.rows

    def absorbs(self, grouping: Factor, values: Array) -> bool:
        """Whether the model already has a separate multiple of `values` for each level."""
        if len(grouping.levels) > self.rank:
            return False
        explained = (self.sums_by_cell(grouping.codes, values) ** 2).sum()
        return bool(explained > (1 - TOLERANCE) * np.mean(values**2))

    def span(self, term: Term, remainders: list[Remainder] | None = None) -> Array:
        """Columns for each cell of a term's factors times its covariates, free of any coding.

        Given the term's `remainders` in a sub-model, without what the rest of that spans.
        """
        kept = [remainder.kept for remainder in remainders or ()]
        whole = [remainder.kept for remainder in self._remainders.get(term.name, ())]
        if not (term.factors and term.column_names) and kept == whole:
            return self._centred[:, self.positions[term.name]]
        if (key := (term.name, *map(tuple, kept))) not in self._spans:
            cell, _ = cells_of(term.factors, self.rows)
            if self._centring and kept:
                # As `products_of` orders them, with the last covariate's columns changing fastest.
                widths = [len(each.values) for each in term.covariates]
                order = np.arange(len(kept)).reshape(widths, order="F").ravel()
                products = self._centring.columns([kept[k] for k in order])
            else:
                products = products_of((each.values for each in term.covariates), self.rows)
            self._spans[key] = np.hstack([self.sums_by_cell(cell, row) for row in products])
        return self._spans[key]

    def subspace(self, terms: Iterable[Term], constant: bool = False) -> Array:
        """An orthonormal basis of the model with these terms, and the intercept if there is one."""
        terms, constant = list(terms), constant or self.predictors.intercept
        remainders = self._remainders_in(terms, constant)
        spans = [self.span(term, remainders.get(term.name)) for term in terms]
        ones = self.constant[:, None] if constant else np.empty((self.rank, 0))
        return orthonormalise(np.hstack([ones, *spans]), tolerance=self._tolerance)[0]

    def new_part(self, term: Term, constant: bool = False) -> Array:
        """A term's columns, orthogonal to the intercept and to the terms it contains, whitened."""
        inner = list(filter(term.contains, self.predictors.terms))
        remainders = self._remainders_in([*inner, term], constant or self.predictors.intercept)
        own = self.span(term, remainders.get(term.name))
        return orthonormalise(own, self.subspace(inner, constant), self._tolerance)[0]

    def type_two(self, term: Term) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
        """The terms that do not contain this one: with it, and without it."""
        larger = tuple(other for other in self.predictors.terms if not other.contains(term))
        return larger, tuple(other for other in larger if other is not term)

    def tests_own_column(self, term: Term) -> bool:
        """Whether its Type II test is that of its one coefficient, which needs no sub-models."""
        is_one_slope = not term.factors and len(term.column_names) == 1
        is_part = any(other.contains(term) for other in self.predictors.terms)
        return is_one_slope and not is_part and bool(self.estimable.all())

    def can_estimate(self, matrix: Array) -> Mask:
        """Whether each column of `matrix`, a centred row, has a mean that the data identify."""
        redundant = ~self.estimable
        if not redundant.any():
            return np.ones(matrix.shape[1], bool)
        recipe = self.to_basis @ self._centred[:, redundant]
        implied = recipe.T @ matrix
        scale = np.abs(recipe.T) @ np.abs(matrix) + np.abs(matrix[redundant])
        floor = np.sqrt((self._centred[:, redundant] ** 2).sum(axis=0))[:, None]
        return (np.abs(implied - matrix[redundant]) <= 1e-6 * (scale + floor) + 1e-12).all(axis=0)
