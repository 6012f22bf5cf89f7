"""Leave-one-out cross-validation from the posterior draws (Vehtari, Gelman and Gabry 2017)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tercet.arrays import Array, Indices
from tercet.inference.pareto import leave_one_out
from tercet.messages import Code
from tercet.numerics.log_weights import log_mean_exp
from tercet.numerics.streams import stream
from tercet.progress import announce
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.checking.residuals import laws_given_others, row_effects
from tercet.regression.model.model import Model

MOST_DRAWS, MOST_ROWS, BLOCK = 4000, 5000, 100


def left_out(model: Model) -> str:
    if model.residual:
        return model.residual.left_out
    if model.has_groups:
        return "one row, with the rest of its group kept: this does not test new groups"
    if model.response.size.max() == 1 or model.gaussian:
        return "one row"
    return "one observation" if model.response.categories else "one row, with all its trials"


def _log_densities(fitted: FittedModel, rows: Indices) -> Iterator[Array]:
    """Rows × draws, a block at a time."""
    model, fits, y = fitted.model, fitted.fits, fitted.model.response.y
    most = MOST_DRAWS // 2 if model.n > 1000 else MOST_DRAWS
    if model.residual:
        most = int(np.clip(4e6 / model.n, 200, 1000))
    (betas, _, nuisances), effects = fitted.posterior.thinned(most)

    def predictor(draws: int | slice, block: Indices | slice) -> Array:
        eta = model.fixed_part(betas[draws], block)
        return eta if effects is None else eta + row_effects(fits, effects[draws], block)

    if model.residual:  # Bürkner, Gabry and Vehtari (2021).
        densities = np.empty((len(rows), len(betas)))
        for j, nuisance in enumerate(nuisances):
            laws = laws_given_others(model, predictor(j, slice(None)), nuisance)
            densities[:, j] = laws.log_density(y)[rows]
        yield densities
        return
    for block in np.split(rows, range(BLOCK, len(rows), BLOCK)):
        eta = predictor(slice(None), block)
        yield model.fitted_laws(eta, nuisances, block).log_density(y[block]).T


@dataclass(frozen=True, slots=True)
class LooRecord:
    """Leave-one-out cross-validation. Its numbers are NaN where there is no posterior."""

    elpd: float  # The sum of each unit's log density, predicted without it.
    se: float
    p_loo: float  # The effective number of parameters.
    unit: str  # What is left out.
    largest_k: float
    k_limit: float
    unreliable: int  # How many units have a Pareto k above the limit.
    notes: tuple[str, ...]


class Loo:
    """Of all the rows, or of a random sample that depends only on their number."""

    def __init__(self, fitted: FittedModel) -> None:
        model, response = fitted.model, fitted.model.response
        rows, draws, notes = np.arange(model.n), MOST_DRAWS, list[str]()
        parts = [np.full((3, model.n), math.nan)]
        if model.family.quasi:
            notes.append(
                Code.NO_ANSWER.note("A quasi family has no posterior, so there is no LOO.")
            )
        elif model.family.partial:
            note = "A partial likelihood predicts no single row, so there is no LOO."
            notes.append(Code.NO_ANSWER.note(note))
        elif model.known_variance:
            notes.append(Code.NO_ANSWER.note("LOO is not offered for a meta-analysis."))
        else:
            if model.n > MOST_ROWS:
                rows = np.sort(stream(0, "loo rows").choice(model.n, MOST_ROWS, replace=False))
                notes.append(
                    f"LOO is scaled up from {MOST_ROWS:,} random rows, and its error allows for "
                    "that."
                )
            announce("Leaving each row out")
            parts = []
            for densities in _log_densities(fitted, rows):
                (elpd, k), draws = leave_one_out(densities), densities.shape[1]
                parts.append(np.array([elpd, log_mean_exp(densities), k]))
        # `within` is the log density of each when it is not left out.
        self.elpd, within, k = np.concatenate(parts, axis=1)
        counts = response.size if response.categories else np.ones(model.n)
        self._units, self._counts = counts.sum(), counts[rows]
        limit = min(1 - 1 / math.log10(draws), 0.7)
        if unreliable := int(np.count_nonzero(k > limit)):
            note = (
                f"LOO is unreliable for {unreliable:,} of {len(rows):,} rows, whose Pareto k "
                f"is above {limit:.2g}: the fit leans on them, so elpd is probably too high."
            )
            notes.append(Code.APPROXIMATE.note(note))
        totals = *self.total(self.elpd), self.total(within - self.elpd)[0]
        reliability = float(k.max()), limit, unreliable
        self.record = LooRecord(*totals, left_out(model), *reliability, tuple(notes))

    def total(self, values: Array) -> tuple[float, float]:
        """The sum over all units, and its standard error, which allows for sampling them."""
        units, counts = self._units, self._counts
        mean = np.average(values, weights=counts)
        variance = counts @ (values - mean) ** 2 / max(counts.sum() - 1, 1)
        return float(units * mean), float(units * math.sqrt(variance / counts.sum()))
