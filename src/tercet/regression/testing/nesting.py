"""Whether one fitted model lies inside another, and the test between them if so."""

import math
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import constant_within
from tercet.regression.covariance.covariance import Covariance
from tercet.regression.covariance.groups import Block
from tercet.regression.likelihood.fits import Fits, Nested
from tercet.regression.likelihood.problems import side_columns
from tercet.regression.model.model import Model
from tercet.regression.testing.boundary_tests import boundary_test
from tercet.regression.testing.tests import Tests
from tercet.results.rows import TestRow


def _coordinates(columns: Array, basis: Array) -> Array | None:
    """Of `columns` in `basis` (both with rows last), if they lie in its span."""
    found = np.linalg.solve(basis @ basis.T, basis @ columns.T)
    left_over = ((columns - found.T @ basis) ** 2).sum()
    return found if left_over <= 1e-14 * (columns**2).sum() else None


def _block_inside(inner: Block, outer: Block) -> bool:
    a, b = inner.term.grouping, outer.term.grouping
    same_units = len(a.levels) == len(b.levels) and constant_within(a.codes, b)
    if (inner.relates_levels or outer.relates_levels) and not inner.same_as(outer):
        return False
    return same_units and _coordinates(inner.columns, outer.columns) is not None


def _same_distribution(small: Model, large: Model) -> bool:
    """Or a limit of it, as the Poisson is of the negative binomial."""
    first, second = small.family, large.family
    nested = first == second or (type(first) is second.limit and first.link == second.link)
    sizes = [model.response.size / model.response.size.mean() for model in (small, large)]
    same_data = np.allclose(*sizes) and np.array_equal(small.response.y, large.response.y)
    same_data = same_data and math.isclose(small.known_variance, large.known_variance)
    return nested and same_data and small.inflated == large.inflated


def _sides_inside(small: Model, large: Model) -> bool:
    for scaling in (True, False):
        inner, outer = side_columns(small, scaling), side_columns(large, scaling)
        if len(inner) > len(outer) or (len(inner) and _coordinates(inner, outer) is None):
            return False
    return True


def _is_held(inner: Covariance, large: Model) -> bool:
    return any(outer.holds(inner) and not outer.same_as(inner) for outer in large.structures)


def _structures_inside(small: Model, large: Model) -> bool:
    rest = [inner for inner in small.structures if not _is_held(inner, large)]
    for inner in (*small.wiggles, *small.zero_groups):
        if not any(map(inner.same_as, large.covariances)):
            return False
    kept = [any(inner.same_as(outer) for inner in rest) for outer in large.structures]
    # What is left out must leave nothing behind, as a tree leaves its species' own variances.
    added = [each for each, shared in zip(large.structures, kept, strict=True) if not shared]
    return sum(kept) == len(rest) and all(each.null() is None for each in added)


def nested_test(small: Fits, large: Fits, tests: Tests) -> TestRow | None:
    """None unless `small` is inside `large`."""
    inner, outer = small.model, large.model
    columns = _coordinates(inner.design.basis, outer.design.basis)
    shift = _coordinates((inner.frame.offset - outer.frame.offset)[None], outer.design.basis)
    blocks = [block for block in inner.blocks if not _is_held(block, outer)]
    inside = all(any(_block_inside(a, b) for b in outer.blocks) for a in blocks)
    inside = inside and _sides_inside(inner, outer) and _structures_inside(inner, outer)
    if columns is None or shift is None or not inside or not _same_distribution(inner, outer):
        return None
    if outer.scale_count > inner.scale_count:
        return boundary_test(small, large)
    if inner.design.rank == outer.design.rank:
        return None
    columns, shift = (
        outer.for_each_predictor(columns),
        np.tile(shift[:, 0], outer.family.predictors),
    )
    return tests.nested(Nested(large.best, replace(small.best, columns=columns)), shift)
