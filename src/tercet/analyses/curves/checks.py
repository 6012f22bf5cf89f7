"""Whether a curve suits its data. A finding needs a small p and a departure that matters."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, log_ndtr, ndtri_exp, stdtr, xlogy

from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.predicting import simulate
from tercet.arrays import Array, Indices
from tercet.design.design import orthonormalise
from tercet.messages import Code
from tercet.numerics.streams import stream
from tercet.regression.checking.check import PlainCheck
from tercet.regression.checking.checks import (
    FINDING,
    LEAST_DF,
    MEASURES,
    SERIOUS,
    Outcome,
    anderson_darling,
    as_finding,
    thirds,
)
from tercet.results.working import lazy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {"lack of fit": "misfit / scatter, as variances"} | {
    name: MEASURES[name] for name in ("distribution", "dispersion", "variances", "influence")
}


def _one_way(values: Array, cell: Indices) -> tuple[float, float, int]:
    """The sums of squares between and within cells, and their number."""
    counts = np.bincount(cell)
    means = np.bincount(cell, values) / np.maximum(counts, 1)
    between = float(counts @ (means - values.mean()) ** 2)
    return between, float(np.sum((values - means[cell]) ** 2)), int(np.count_nonzero(counts))


def _residuals(fitted: FittedCurve) -> Array:
    """Pearson's. A censored row's is drawn from beyond its limit (Dunn and Smyth 1996)."""
    rows, mean = fitted.model.rows, fitted.linearised.mean
    found = (rows.y - mean) / np.sqrt(fitted.variance_at(mean, rows.by.codes, rows.response.size))
    at = np.flatnonzero(rows.sides)
    at = at[np.argsort(fitted.model.cells.of_row[at])]  # Whatever the order of the rows.
    logs = -stream(fitted.asked.seed, "residuals").standard_exponential(len(at))
    found[at] = -rows.sides[at] * ndtri_exp(logs + log_ndtr(-rows.sides[at] * found[at]))
    return found


class Checks:
    def __init__(self, fitted: FittedCurve) -> None:
        self.model, self.rows, self.fit = fitted.model, fitted.model.rows, fitted.linearised
        self.pearson = _residuals(fitted)
        slopes = np.nan_to_num(self.fit.slopes[len(self.model.extras) :] / self.fit.sd)
        self.leverage = np.square(orthonormalise(slopes.T, tolerance=1e-7)[0]).sum(axis=1)
        self.left = np.maximum(1 - self.leverage - self._of_groups(), 1e-12)
        self.df = float(self.left.sum())
        self.ratio = float(self.pearson @ self.pearson / self.df)
        scale = max(self.ratio, 1.0) if self.rows.is_share else self.ratio
        self.studentised = np.where(self.left > 1e-8, self.pearson / np.sqrt(scale * self.left), 0)
        self.cook = self.studentised**2 * self.leverage / self.left / self.model.n_coefficients
        self.usable = fitted.maximum.best.converged and self.df >= LEAST_DF - 1e-6

    def _of_groups(self) -> Array | float:
        """Each row's leverage on its own group's effects, in what the coefficients leave."""
        if not (group := self.rows.group):
            return 0.0
        z = (self.fit.effects / self.fit.sd).T
        products = np.tile(np.eye(z.shape[1]), (len(group.levels), 1, 1))
        np.add.at(products, group.codes, z[:, :, None] * z[:, None])
        own = np.einsum("ni,nij,nj->n", z, np.linalg.inv(products)[group.codes], z)
        return own * (1 - self.leverage)

    def outcomes(self) -> dict[str, Outcome]:
        checks = (
            self._lack_of_fit,
            self._distribution,
            self._dispersion,
            self._variances,
            self._influence,
        )
        pairs = zip(_MEASURES, checks, strict=True)
        return {name: check() if self.usable else Outcome() for name, check in pairs}

    def _lack_of_fit(self) -> Outcome:
        """The residuals' mean at each dose, against the pure error of its replicates."""
        rows = self.rows
        cell = np.unique([rows.by.codes, *rows.columns], axis=1, return_inverse=True)[1].ravel()
        between, within, count = _one_way(self.pearson, cell)
        df = count - self.model.n_coefficients
        if df < 1 or rows.is_share or self.df - df < LEAST_DF - 1e-6 or not within > 0:
            return Outcome()
        f = (between + rows.n * self.pearson.mean() ** 2) / df / (within / (self.df - df))
        p = fdtrc(df, self.df - df, f)
        if not (p < FINDING and f * df > 0.1 * self.df):
            return Outcome(f, p)
        problem = (
            f"Lack of fit: the means at some values of {rows.across} lie further from the curve "
            "than their replicates explain, so the intervals may be too narrow."
        )
        advice = (
            "Look at the figure, and try another shape. If the replicates are wells of one "
            "dilution, average them first."
        )
        return Outcome(f, p, problem, advice, bool(p < SERIOUS and f * df > 0.25 * self.df))

    def _distribution(self) -> Outcome:
        if self.rows.is_share or self.rows.n < 8:
            return Outcome()
        z = np.sort(self.studentised)
        value, p = anderson_darling((z - z.mean()) / z.std(ddof=1))
        if not (p < FINDING and value > 0.003 * self.rows.n):
            return Outcome(value, p)
        advice = "Unequal variances or a stray row can cause this: look at those checks first."
        return Outcome(value, p, "The residuals are not normal.", advice)

    def _dispersion(self) -> Outcome:
        rows, mean = self.rows, self.fit.mean
        if rows.family != "binomial" or rows.response.binary:
            return Outcome()
        # A rare outcome in a tail inflates Pearson's statistic, and the deviance far less.
        parts = xlogy(rows.y, rows.y / mean) + xlogy(1 - rows.y, (1 - rows.y) / (1 - mean))
        ratio = min(self.ratio, 2 * float(np.nansum(rows.response.size * parts)) / self.df)
        if not ((p := chdtrc(self.df, ratio * self.df)) < FINDING and ratio > 1.3):
            return Outcome(ratio, p)
        problem = (
            f"The counts lie {ratio:.3g} times as far from the curve, in variance, as binomial "
            "counts would, so the intervals are too narrow."
        )
        return Outcome(ratio, p, problem, 'Try family="betabinomial", or another shape.', True)

    def _variances(self) -> Outcome:
        """Levene's test, across the levels and across thirds of the fitted values."""
        rows, sizes, tests = self.rows, np.abs(self.studentised), []
        divisions = {"mean": thirds(self.fit.mean), rows.by.name: rows.by.codes}
        for name, cell in () if rows.is_share else divisions.items():
            between, within, count = _one_way(sizes, cell)
            if count > 1 and rows.n >= 4 * count and (df := self.df - count) >= LEAST_DF:
                means = [sizes[cell == each].mean() for each in np.unique(cell)]
                p = fdtrc(count - 1, df, between / (count - 1) / max(within / df, 1e-12))
                tests.append((p, name, max(means) / max(min(means), 1e-12)))
        if not tests:
            return Outcome()
        p, name, ratio = min(tests)
        if not ((p := min(p * len(tests), 1.0)) < FINDING and ratio >= 1.5):
            return Outcome(ratio, p)
        problem = (
            f"Unequal variances: the scatter changes with {'the ' * (name == 'mean')}{name}, and "
            f"is {min(ratio, 999):.3g} times as large at its widest as at its narrowest, so some "
            "intervals are too narrow and others too wide."
        )
        name = "log(mean)" if name == "mean" and rows.y.min() > 0 else name
        advice = f'Try dispersion="~ {name}".'
        return Outcome(ratio, p, problem, advice, bool(p < SERIOUS and ratio >= 2))

    def _influence(self) -> Outcome:
        """The row that lies furthest from the curve fitted without it, by Bonferroni's rule."""
        rows, df, worst = self.rows, self.df, int(np.abs(self.studentised).argmax())
        if rows.is_share:
            return Outcome(self.cook.max())
        t = abs(self.studentised[worst])
        p = min(2 * rows.n * stdtr(df - 1, -t * math.sqrt((df - 1) / max(df - t**2, 1e-12))), 1)
        if not (p < FINDING and self.cook[worst] > max(4 / rows.n, 0.01)):
            return Outcome(self.cook.max(), p)
        problem = (
            f"Influence: {rows.table.row_name(int(rows.frame.rows[worst]))} lies far from the "
            f"curve and pulls it (Cook's distance {self.cook[worst]:.3g})."
        )
        advice = "Look for a mistake. If there is none, report the curve with and without that row."
        return Outcome(
            self.cook.max(), p, problem, advice, bool(p < SERIOUS and self.cook[worst] > 0.5)
        )


def serious_notes(fitted: FittedCurve) -> list[str]:
    found = Checks(fitted).outcomes().items()
    return [Code.MISFIT.note(str(as_finding(name, each))) for name, each in found if each.serious]


class CurveCheck(PlainCheck):
    workspace: FittedCurve
    _measures = _MEASURES
    _if_none = "There are too few spare rows for any check."

    def __init__(self, fitted: FittedCurve) -> None:
        self.workspace = fitted

    @cached_property
    def _checks(self) -> Checks:
        return Checks(self.workspace)

    def _run(self) -> dict[str, Outcome]:
        return self._checks.outcomes()

    @lazy
    def residuals(self) -> pd.DataFrame:
        """By position in the table: `fitted`, the studentised `normal`, `leverage` and `cook`."""
        own = self._checks
        found = [own.fit.mean, own.studentised, 1 - own.left, own.cook]
        return pd.DataFrame(
            np.transpose(found), own.rows.frame.rows, ["fitted", "normal", "leverage", "cook"]
        )

    def plot(self) -> "Figure":
        """Residuals against the normal and the fit, influence, and the posterior predictive."""
        from tercet.regression.checking.plots import check_figure

        rows = self.workspace.model.rows
        with self.workspace.working():
            sets = simulate(self.workspace, int(np.clip(2e6 / rows.n, 4, 40)), "posterior", None)
            sets = rows.response.recorded(sets.T).y.reshape(-1, rows.n)
        return check_figure(
            self.residuals, rows.y, sets / rows.response.size, rows.response.name, ()
        )
