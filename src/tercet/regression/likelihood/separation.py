"""The ways in which coefficients can grow without limit while the likelihood never falls."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tercet.arrays import Array, Mask
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.partial import PartialProblem
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.parameters import Contrast
from tercet.regression.response.family import CERTAIN
from tercet.regression.sparse.reduction import weighted_gram

# Linear functions of the log dispersion, the extras and the coefficients, and +1, -1 or 0 for each:
# whether its rows are fitted best by its being endlessly high, or low, or neither.
Margins = tuple[Array, Array]
VANISHED = 1e-3  # A dispersion, beside the other variation in its row.


@dataclass(frozen=True, slots=True)
class Separation:
    """A move along `directions` is free if it has no negative product with a column of `rows`."""

    directions: Array = field(default_factory=lambda: np.empty((0, 0)))
    rows: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __bool__(self) -> bool:
        return self.directions.size > 0

    def _along(self, rows: Array) -> Array:
        """The coefficients come last, so that a function of those alone needs no padding."""
        return self.directions[len(self.directions) - rows.shape[-1] :]

    def frees(self, contrast: Contrast) -> bool:
        return bool(self.affects(contrast.row))

    def affects(self, contrasts: Array) -> Mask:
        """For each row, whether it is left without a finite estimate."""
        if not self:
            return np.zeros(contrasts.shape[:-1], bool)
        free = np.linalg.norm(contrasts @ self._along(contrasts), axis=-1)
        return free > 1e-5 * np.linalg.norm(contrasts, axis=-1)

    def unbounded_above(self, contrast: Array) -> bool:
        """By Farkas' lemma it is, unless minus the contrast is a positive sum of the rows."""
        if not self.affects(contrast):
            return False
        from scipy.optimize import nnls  # Slow to import, and seldom needed.

        wanted = -contrast @ self._along(contrast)
        wanted /= np.linalg.norm(wanted)
        # Rows that the free directions leave alone hold only rounding error.
        rows = self.rows[:, np.linalg.norm(self.rows, axis=0) > 1e-7]
        if not rows.size:  # SciPy's solver would crash.
            return True
        return bool(nnls(rows, wanted, maxiter=100 * len(wanted) + 3 * rows.shape[1])[1] > 1e-7)


def _padded(functions: Array, first: int, estimate: Estimate) -> Array:
    size = 1 + len(estimate.extra) + len(estimate.coefficients)
    return np.pad(functions, [(first, size - first - len(functions)), (0, 0)])


def dispersion_margins(columns: Array, first: int, ratios: Array, estimate: Estimate) -> Margins:
    """For the columns of its formula, whose coefficients begin at nuisance value `first`."""
    functions = _padded(columns, first, estimate)
    functions[0] = 1
    return functions, np.where(ratios < VANISHED, -1, np.where(ratios > 1 / VANISHED**2, 1, 0))


def _margins(problem: GeneralisedProblem, estimate: Estimate) -> Iterator[Margins]:
    rows, design, nuisance = problem.rows, problem.design, estimate.nuisance
    for own, which, ends in problem.family.margins(rows, problem.base(estimate), nuisance):
        functions = _padded(own, 1, estimate)
        functions[len(nuisance) :] = design[:, which]
        yield functions, ends
    if len(rows.inflation):
        log_odds = estimate.extra[rows.zeros_place] @ rows.inflation
        ends = np.where(np.abs(log_odds) > CERTAIN, np.sign(log_odds), 0)
        yield _padded(rows.inflation, 1 + rows.zeros_place.start, estimate), ends
    if problem.scattered and problem.family.limit:
        ratios = rows.dispersions(nuisance) * np.ones(len(rows.y))
        columns = rows.columns[: rows.of_dispersion]
        yield dispersion_margins(columns, rows.parameters, ratios, estimate)


def free_directions(margins: list[Margins], has_every_row: bool = True) -> Separation:
    """Rows at an end say nothing more, and the rest may leave some directions free."""
    if has_every_row and not any(ends.any() for _, ends in margins):
        return Separation()
    functions, ends = map(np.hstack, zip(*margins, strict=True))
    gram = weighted_gram(functions, (ends == 0).astype(float))
    gram += len(ends) * np.diag(~functions.any(axis=1))  # What has no margin is not free.
    values, vectors = np.linalg.eigh(gram)
    directions = vectors[:, values < 1e-12 * len(ends)]
    return Separation(directions, directions.T @ functions[:, ends != 0] * ends[ends != 0])


def find_separation(problem: GeneralisedProblem, best: Estimate) -> Separation:
    """Only the fixed effects matter to the mean's, which is sought without any groups."""
    plain, estimate = problem.ungrouped(), best
    if len(problem.block_of) and (problem.family.takes_censoring or not problem.family.continuous):
        estimate = plain.fit()
        if len(problem.rows.columns) or problem.scattered:  # These depend on what groups explain.
            estimate = replace(estimate, dispersion=best.dispersion, extra=best.extra)
    if isinstance(plain, PartialProblem):
        return Separation(*plain.flat_directions(estimate))
    found = free_directions(list(_margins(plain, estimate)), not problem.family.truncated)
    if best.unbounded and not found:  # The coefficients and any cuts grow in step with the SDs.
        growing = np.append(np.zeros(1 + len(best.extra)), best.coefficients)
        growing[1 : problem.rows.parameters] = best.nuisance[1 : problem.rows.parameters]
        return Separation(growing[:, None] / np.linalg.norm(growing), np.ones((1, 1)))
    return found
