"""The default priors and the likelihoods, written out from their definition without tercet.

One draw's variables may have leading batch axes. `xp` is NumPy or JAX's NumPy.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from cases import split_group
from scipy.linalg import helmert

DF, LKJ = 3, 2
INTERCEPT_SCALE, FACTOR_SCALE, COVARIATE_SCALE = 2.5, 0.5, np.sqrt(2) / 4


def _as_printed(column):
    """A variable's columns as its coefficients are printed, with their names."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_frame().astype(float)
    dummies = pd.get_dummies(column, drop_first=True, dtype=float)
    return dummies.rename(columns=lambda level: f"{column.name}[{level}]")


def _whitened(column):
    centred = _as_printed(column).pipe(lambda each: each - each.mean()).to_numpy()
    return np.linalg.qr(centred)[0] * np.sqrt(len(column))


def _fixed_columns(column):
    if pd.api.types.is_numeric_dtype(column):
        return COVARIATE_SCALE * _whitened(column)
    codes, levels = pd.factorize(column, sort=True)
    contrasts = helmert(len(levels)).T[codes]
    return FACTOR_SCALE * (contrasts - contrasts.mean(axis=0))


class Columns:
    """An intercept and some variables, in the prior's coordinates and as printed."""

    def __init__(self, table, variables, code):
        parts = [np.ones((len(table), 1)), *(code(table[name]) for name in variables)]
        printed = pd.concat(
            [pd.DataFrame({"1": parts[0][:, 0]}), *(_as_printed(table[v]) for v in variables)],
            axis=1,
        )
        self.matrix, self.names = np.hstack(parts), list(printed)
        self.to_printed = np.linalg.lstsq(printed.to_numpy(), self.matrix, rcond=None)[0]
        self.part = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])


class Definition:
    def __init__(self, case):
        table = case.table()
        self.family, self.y = case.family, table[case.response].to_numpy(float)
        self.noise = np.pi**2 / 3 if case.family == "binomial" else 1.0
        self.fixed, self.groups = Columns(table, case.terms, _fixed_columns), {}
        for slope, grouping in map(split_group, case.groups):
            columns = Columns(table, [slope] * (slope != "1"), _whitened)
            self.groups[grouping] = (columns, *pd.factorize(table[grouping], sort=True))

    def _covariance(self, draw, grouping, xp):
        """Wishart, which has LKJ correlations, scaled so that each part's mean variance is SD²."""
        part = self.groups[grouping][0].part
        sd = np.sqrt(self.noise) * draw("half_t", f"sd {grouping}", (part.max() + 1,))[..., part]
        if len(part) == 1:
            return sd[..., None] ** 2
        root = draw("normal", f"wishart {grouping}", (len(part), len(part) + 2 * LKJ - 1))
        same = part[:, None] == part
        root = root * (sd / xp.sqrt((root**2).sum(-1) @ (same / same.sum(0))))[..., None]
        return root @ xp.swapaxes(root, -1, -2)

    def _group_term(self, draw, grouping, xp):
        """Its share of the linear predictor, its variance, and its printed values."""
        columns, codes, levels = self.groups[grouping]
        covariance = self._covariance(draw, grouping, xp)
        root = xp.sqrt(covariance) if len(columns.names) == 1 else xp.linalg.cholesky(covariance)
        standard = draw("normal", f"effects {grouping}", (len(levels), len(columns.names)))
        effects = standard @ xp.swapaxes(root, -1, -2)
        shown = columns.to_printed @ covariance @ columns.to_printed.T
        printed, own = {}, effects @ columns.to_printed.T
        for j, name in enumerate(columns.names):
            printed[f"sd({name}|{grouping})"] = xp.sqrt(shown[..., j, j])
            for k, level in enumerate(levels):
                printed[f"({name}|{grouping})[{level}]"] = own[..., k, j]
        for (i, first), (j, second) in combinations(enumerate(columns.names), 2):
            product = xp.sqrt(shown[..., i, i] * shown[..., j, j])
            printed[f"cor({first},{second}|{grouping})"] = shown[..., i, j] / product
        eta = (effects[..., codes, :] * columns.matrix).sum(-1)
        return eta, xp.trace(covariance, axis1=-2, axis2=-1), printed

    def evaluate(self, draw, xp, gammaln):
        """The log-likelihood and the printed parameters, given draw(distribution, name, shape)."""
        eta, variance, printed = 0.0, xp.asarray(self.noise), {}
        for grouping in self.groups:
            share, own, values = self._group_term(draw, grouping, xp)
            eta, variance, printed = eta + share, variance + own, printed | values
        if self.family == "binomial":
            beta = INTERCEPT_SCALE * draw("t", "intercept", (1,))
        else:
            beta = draw("flat", "intercept", (1,))
        if len(term := self.fixed.part[1:] - 1):
            precision = draw("chi_square", "mixing", (term.max() + 1,))[..., term] / DF
            slopes = draw("normal", "slopes", term.shape) * xp.sqrt(variance[..., None] / precision)
            beta = xp.concatenate([beta, slopes], axis=-1)
        eta, y, shown = eta + beta @ self.fixed.matrix.T, self.y, beta @ self.fixed.to_printed.T
        for j, name in enumerate(["Intercept", *self.fixed.names[1:]]):
            printed[name] = shown[..., j]
        if self.family == "binomial":
            rows = y * eta - xp.logaddexp(0, eta)
        elif self.family == "poisson":
            rows = y * eta - xp.exp(xp.minimum(eta, 300)) - gammaln(y + 1)
        else:
            shape = draw("exponential", "dispersion", (1,)) ** -2
            printed["shape"], log_odds = shape[..., 0], eta - xp.log(shape)
            # A rising factorial, as a difference of gammaln loses all digits for a large shape.
            steps = np.arange(y.max())
            rising = xp.log(shape + steps) @ (steps[:, None] < y).astype(float)
            rows = rising - gammaln(y + 1) + y * log_odds - (y + shape) * xp.logaddexp(0, log_odds)
        return rows.sum(-1), printed
