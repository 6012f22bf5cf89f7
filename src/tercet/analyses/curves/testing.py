"""Small-sample references for likelihood ratios.

In a normal linear model of N units with df left over, the deviance D of q constraints gives the
exact F = (exp(D/N) - 1) df/q. For least squares that is the extra sum of squares test (Bates and
Watts 1988). With groups, the units are those that carry the parameter (Pinheiro and Bates 2000).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tercet.analyses.curves.maximum import Maximum
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.noise import deep
from tercet.design.terms import constant_within
from tercet.inference.references import (
    BARTLETT,
    ChiSquare,
    Fisher,
    chi_square_drop,
    normal_theory,
)
from tercet.regression.testing.bartlett import excess
from tercet.results.rows import TestRow, judged


class Units(NamedTuple):
    size: float = math.inf  # Infinite where no variance is estimated from them.
    spare: float = math.inf

    def drop(self, level: float) -> float:
        """Of the log-likelihood, at the ends of a confidence interval."""
        if math.isinf(self.spare):
            return chi_square_drop(level)
        return self.size / 2 * math.log1p(Fisher(1, self.spare).critical(level) / self.spare)

    def factor(self, df: int) -> float:
        return 1.0 if math.isinf(self.spare) else normal_theory(df, *self).factor

    def test(self, deviance: float, df: int, is_least_squares: bool) -> TestRow:
        plain = ChiSquare(df)
        if math.isinf(self.spare):
            return judged(deviance, plain, plain)
        f = math.expm1(min(deviance / self.size, 700)) * self.spare / df
        row = judged(f, Fisher(df, self.spare), Fisher(df, self.spare))
        return (
            row if is_least_squares else row._replace(test="F from LR", p_plain=plain.p(deviance))
        )


def is_between(model: Model) -> bool:
    """Whether each group has just one of the curves."""
    return bool(model.rows.group and constant_within(model.rows.by.codes, model.rows.group))


def within(model: Model) -> Units:
    """The measured rows, less what the groups' own effects use up."""
    rows = model.rows
    if rows.family == "binomial":
        return Units()
    count, used = int(np.sum(rows.sides == 0)), model.n_coefficients + len(model.noise.extras) - 1
    if rows.units:
        count -= len(rows.units.levels) * len(model.random)
        several = len(model.levels) if is_between(model) or rows.is_nested else 1
        used -= sum(several if name in model.separate else 1 for name in model.random)
    return Units(max(count, used + 1), max(count - used, 1))


def units_of(model: Model, names: Sequence[str], is_comparison: bool = False) -> Units:
    """Those that carry an estimate made from these parameters."""
    varying = [name for name in names if name in model.random]
    if not (varying and (rows := model.rows).group and rows.units):
        return within(model)
    count = len(rows.group.levels)
    if is_comparison and rows.is_nested:  # As in a randomised block design.
        count = len(rows.units.levels) - count
        return Units(count, count - len(model.levels) + 1)
    if is_comparison and not is_between(model):
        return within(model)
    several = is_between(model) and any(name in model.separate for name in varying)
    return Units(count, max(count - (len(model.levels) if several else 1), 1))


def _binomial_factor(model: Model, null: Maximum, df: int) -> float:
    """Cordeiro's (1983), for the logistic models that touch the two curves at the null fit."""
    level, table = model.cells.level, null.table
    mean, slopes = model.sloped([deep(row[level]) for row in table], model.cell_columns)
    p = mean.ravel().clip(1e-12, 1 - 1e-12)
    weights, gains = model.cells.size * p * (1 - p), []
    for each in (model, null.model):
        design = each.jacobian(slopes, level) / (p * (1 - p))
        design /= np.sqrt(np.square(design) @ weights + 1e-300)[:, None]
        gains.append(
            excess(design, weights, weights * (1 - 2 * p), weights * (1 - 6 * p * (1 - p)))
        )
    return max(1 + (gains[0] - gains[1]) / df, 1.0)


def term_test(model: Model, term: str, null: Maximum, deviance: float, df: int) -> TestRow:
    rows, names = model.rows, model.tested_by(term)
    if rows.family == "binomial" and names and not model.random:
        reference = ChiSquare(df, _binomial_factor(model, null, df), BARTLETT)
        return judged(deviance, reference, ChiSquare(df))
    each = [units_of(model, [name], True) for name in names] or [within(model)]
    if not names and rows.group and constant_within(rows.x, rows.group):
        each = [Units(count := len(rows.group.levels), max(count - model.n_coefficients, 1))]
    if not model.random or len(each) == 1:
        return each[0].test(deviance, df, model.is_least_squares)
    # The deviance is a sum over parameters with different units, and so is its expectation.
    factor = sum(units.factor(df // len(each)) for units in each) / len(each)
    return judged(deviance, ChiSquare(df, factor, BARTLETT), ChiSquare(df))
