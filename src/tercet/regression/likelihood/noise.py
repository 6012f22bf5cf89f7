"""Whether a model of measurements leaves any noise to test its terms against."""

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.design import cells_of
from tercet.errors import InputError
from tercet.messages import counted
from tercet.numerics.rounding import EPSILON, relative_error
from tercet.regression.covariance.space import OfSpace
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.problems import AnyProblem, residuals_from
from tercet.regression.likelihood.rivals import resistant_line
from tercet.regression.model.model import Model
from tercet.regression.model.predictor import SidePredictor


def _rounding_variance(model: Model, y: Array, rows: Indices | slice = slice(None)) -> float:
    """What rounding alone, of the data and in solving, would leave in each squared residual."""
    link, raw, y = model.family.link, model.response.y[rows], y[rows]
    own = relative_error(raw) * np.abs(raw / link.slope(link.forward(raw)))
    on_link_scale = 2 * EPSILON * (np.abs(y) + np.abs(model.frame.offset[rows]))
    # A constant is solved for exactly, and the rest of the fit to about 13 digits.
    varying = y - y.mean() if model.frame.fixed.intercept else y
    return float(np.mean((own + on_link_scale) ** 2) + 1e-26 * np.mean(varying**2))


def _check_repeats(model: Model, space: OfSpace, y: Array) -> None:
    """If the terms can fit all differences within places, a nugget of zero is infinitely likely."""
    first = np.unique(space.sites.of_row, return_index=True)[1][space.sites.of_row]
    if not len(repeats := np.flatnonzero(first != np.arange(model.n))):
        return
    columns = np.vstack([model.design.basis, y]).T
    within = columns[repeats] - columns[first[repeats]]
    terms = np.where(np.abs(within[:, :-1]) > 1e-9, within[:, :-1], 0)
    left = within[:, -1] - terms @ np.linalg.lstsq(terms, within[:, -1], rcond=1e-9)[0]
    if np.abs(left).max() <= 1e-9 * y.std():
        rows = map(model.table.row_name, model.frame.rows[[first[repeats[0]], repeats[0]]].tolist())
        raise InputError(
            f"Some rows share a place, as {' and '.join(rows)} do, but they are too few or too "
            "alike to show how much rows at one place differ. Keep one row for each place, or "
            "their mean."
        )


def _mostly_exact(model: Model, y: Array) -> bool:
    """Whether so many rows lie on one line that, on 2 df, the likelihood has no bound."""
    basis = model.design.basis
    sizes = np.abs(y - resistant_line(basis, y)[0] @ basis)
    nearest = np.argsort(sizes)[: (len(basis) + 2 * len(y)) // 3 + 1]
    return _fits_exactly(model, y, nearest)


def _fits_exactly(model: Model, y: Array, rows: Indices) -> bool:
    columns, left = model.design.basis[:, rows].T, y[rows]
    for _ in range(2):  # The second pass removes the first's rounding error.
        left = left - columns @ np.linalg.lstsq(columns, left)[0]
    return bool(np.mean(left**2) <= _rounding_variance(model, y, rows))


def _check_levels(model: Model, side: SidePredictor, y: Array) -> None:
    """A level with a dispersion of its own has a likelihood without bound, if it fits exactly."""
    for term in side.terms:
        if term.covariates:
            continue
        cell, examples = cells_of(term.factors, model.n)
        cells = np.split(np.argsort(cell, kind="stable"), np.cumsum(np.bincount(cell))[:-1])
        for rows, example in zip(cells, examples, strict=True):
            seen = model.response.censoring
            known = rows[seen.sides[rows] == 0] if seen else rows
            if not len(known) or _fits_exactly(model, y, known):
                levels = ", ".join(f"{f.name} = {f.levels[f.codes[example]]}" for f in term.factors)
                raise InputError(
                    f'The terms can predict "{model.response.name}" exactly in the '
                    f"{counted(len(rows), 'row')} with {levels}, which leaves no scatter there "
                    f"for {side.named(term.name)} to describe. Merge or drop that level, or use "
                    "fewer terms."
                )


def _check_censored(model: Model, problem: GeneralisedProblem, y: Array) -> None:
    """Sigma can fall to zero only if the known values fit exactly, and no bound then objects."""
    assert model.response.censoring
    known = np.flatnonzero(model.response.censoring.is_exact)
    if len(known) and not _fits_exactly(model, y, known):
        return
    best = problem.ungrouped().fit()
    if best.dispersion < 1e-4 * problem.unit or (not len(known) and best.loglik > -1e-6):
        raise InputError(
            f'The terms can place every "{model.response.name}" at its value or within its bounds, '
            "so there is no noise to test them against. Use fewer terms or, for times to an event, "
            'the family "cox".'
        )


def check_noise(model: Model, problem: AnyProblem) -> None:
    if model.known_variance:
        return
    name, y = model.response.name, model.family.link.forward(model.response.y) - model.frame.offset
    basis = model.design.basis
    if isinstance(problem, GaussianProblem):
        squares = problem.squares
    else:
        squares = (residuals_from(residuals_from(y, basis), basis) ** 2).sum()
    if not squares > len(y) * _rounding_variance(model, y):
        raise InputError(
            f'The terms predict "{name}" exactly, so there is no noise to test them against. '
            "Check whether it was calculated from them."
        )
    if model.response.censoring and isinstance(problem, GeneralisedProblem):
        _check_censored(model, problem, y)
    for side in model.sides:
        _check_levels(model, side, y)
    if model.residual and model.frame.series:
        for values in (y, residuals_from(y, basis)):
            model.residual.check_scatter(values, name)
    if isinstance(model.residual, OfSpace):
        _check_repeats(model, model.residual, y)
    if model.family.heavy_tailed and _mostly_exact(model, y):
        raise InputError(
            f'The terms predict "{name}" exactly in over two thirds of the rows, as when most '
            "values are tied. A Student model would call the others outliers and find no noise. "
            'Use the family "gaussian", or "ordinal" for scores.'
        )
    if not (model.mixed and isinstance(problem, GaussianProblem)):
        return
    # A tree among the residuals' stand-ins could always fit exactly, so there is no telling.
    if any(len(block.grouping.levels) * len(block.columns) >= model.n for block in model.blocks):
        return  # Likewise relatives with one row each.
    if len(problem.pattern.block) == len(model.block_of) and problem.groups_fit_exactly():
        if model.wiggles:
            raise InputError(
                f'The smooths and other terms could predict "{name}" exactly, which leaves no '
                "scatter to judge them by. Lower k, as in s(x, k = 4), or drop a term."
            )
        terms = " + ".join(block.term.name for block in model.blocks) or "an effect of each species"
        raise InputError(
            f'With {terms}, the terms predict "{name}" exactly, which leaves no variation within '
            "the groups. If it was measured once for each group, keep one row for each and remove "
            "the group term."
        )
