"""Likelihood-ratio tests, and the profile intervals that agree with them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.design.design import orthonormalise
from tercet.design.terms import Term
from tercet.errors import InputError
from tercet.inference.optimise import positive_inverse
from tercet.inference.references import (
    BARTLETT,
    BOOTSTRAP,
    ChiSquare,
    Fisher,
    Reference,
    chi_square_drop,
    normal_theory,
)
from tercet.regression.likelihood.fits import Fits, Nested, estimated_scales
from tercet.regression.likelihood.generalised import GeneralisedProblem
from tercet.regression.likelihood.intervals import Intervals
from tercet.regression.likelihood.problem import Coordinates, Estimate
from tercet.regression.parameters import Contrast, Interval
from tercet.regression.sparse.reduction import weighted_gram
from tercet.regression.testing.bootstrap import replicates_for
from tercet.regression.testing.boundary_tests import boundary_test
from tercet.regression.testing.tests import EVERY_P, Tests
from tercet.regression.testing.units import MOSTLY, Units
from tercet.results.rows import ConfidenceRow, TestRow, judged

# For each parameter. With more, D exceeds its df by a few percent at most, unless events are rare.
# The design cannot tell whether they are, so the cheapest models are simulated for longer.
FEW_OBSERVATIONS, FEW_FOR_RARE_EVENTS = 30, 100


def _factor(reference: Reference) -> float:
    return reference.factor


class RatioTests(Tests):
    def __init__(self, fits: Fits, intervals: Intervals) -> None:
        super().__init__(fits, fits.best.estimate)
        self.intervals, self.family = intervals, fits.model.family
        self.spare = self.model.n - self.model.rank
        self.dispersion = self._quasi_dispersion() if self.family.quasi else 1.0
        self._null_fits: dict[bytes, Estimate] = {}

    def _quasi_dispersion(self) -> float:
        response = self.model.response
        if self.fits.pearson < 1e-10 * response.y.sum():
            raise InputError(
                f'The terms predict "{response.name}" exactly, which leaves nothing to estimate '
                f'the dispersion from. Try the family "{self.family.twin}".'
            )
        return self.fits.pearson / self.spare

    @property
    def basis(self) -> str:
        return "F tests of the deviance" if self.family.quasi else "likelihood-ratio tests"

    @cached_property
    def _observed(self) -> tuple[Coordinates, Array]:
        """The inverse of the observed information."""
        problem = self.fits.problem_of(self.fits.best)
        assert isinstance(problem, GeneralisedProblem)
        objective = problem.objective()
        information = objective.curvature(objective.coordinates.of(self.estimate), central=True)
        return objective.coordinates, positive_inverse(information)

    @cached_property
    def covariance(self) -> Array:
        model, family = self.model, self.family
        if model.mixed or model.layout.parameters or family.errors == "observed":
            coordinates, inverse = self._observed
            own = slice(coordinates.scales, None)
            return inverse[own, own] * coordinates.unit**2
        given, tiny = self.fits.given, 1e-300 if family.continuous else 1e-15
        variance, slope = family.variance(given), family.link.slope(given.eta)
        weights = np.where(variance > tiny, slope**2 / np.maximum(variance, tiny), 0)
        scale = self.fits.pearson / self.spare if family.errors == "pearson" else 1.0
        return scale * positive_inverse(weighted_gram(model.design.basis, weights))

    def variance(self, contrast: Contrast) -> float:
        if not contrast.nuisance.size:
            return float(contrast.coefficients @ self.covariance @ contrast.coefficients)
        coordinates, inverse = self._observed
        direction = coordinates.direction(contrast)[0]
        return float(direction @ inverse @ direction)

    def shifted_variances(self, rows: Array, shift: Callable[[Array], Array]) -> Array:
        """Of each row's contrast plus a function of the nuisance values, by the delta method."""
        coordinates, inverse = self._observed
        x, slopes = coordinates.of(self.estimate), []
        for step in 1e-5 * np.eye(coordinates.size)[: coordinates.scales]:
            up, down = (shift(coordinates.nuisance(x + h)) for h in (step, -step))
            slopes.append(np.subtract(up, down, where=np.isfinite(up), out=0 * rows[:, 0]) / 2e-5)
        gradients = np.column_stack([*slopes, coordinates.unit * rows])
        return ((gradients @ inverse) * gradients).sum(axis=1)

    @cached_property
    def _observations(self) -> float:
        """Trials or frequencies, unless the scatter is estimated from the rows."""
        counted = self.family.categorical and not self.family.dispersion
        return float(self.model.response.size.sum()) if counted else self.model.n

    @property
    def _per_parameter(self) -> float:
        return self._observations / (self.model.rank + self.model.scale_count)

    def _without_simulation(self, rows: Array, rank: int, level: bool = False) -> Reference:
        """For rows in the design's basis, within a model of this rank."""
        df, found = len(rows), [ChiSquare(len(rows))]
        if self.family.quasi:
            return Fisher(df, self.spare)
        if self.family.dispersion or (self._per_parameter < FEW_OBSERVATIONS and not level):
            spent = rank + sum(side.size for side in self.model.sides)
            found.append(normal_theory(df, self._observations, self._observations - spent))
        if stratum := self.units.carrying(rows, MOSTLY):
            found.append(normal_theory(df, stratum.units, stratum.spare))
        return max(found, key=_factor)

    def _needs_simulation(self, rows: Array) -> bool:
        """Where theory gives no factor."""
        model = self.model
        if self.family.quasi or (self.family.dispersion and not (model.layout.size or model.mixed)):
            return False
        enough = FEW_OBSERVATIONS if model.scale_count else FEW_FOR_RARE_EVENTS
        return self._per_parameter < enough or self.units.are_few(rows)

    def _reference(self, larger: Array, tested: Array, null: Estimate, of_term: bool) -> Reference:
        """For orthonormal rows of the model with the `larger` columns, and its fit without them."""
        rows = tested @ larger.T
        if self._needs_simulation(rows) and (count := replicates_for(self.fits, of_term)):
            factor = self.shared.factors.of(self.fits, larger, tested, null, count)
            if self.family.categorical or self.family.dispersion:
                # The fit without the term can hide how little a handful of observations say.
                spare = self._observations - larger.shape[1]
                factor = max(factor, normal_theory(len(rows), self._observations, spare).factor)
            if math.isfinite(factor):
                return ChiSquare(len(rows), factor, BOOTSTRAP)
        return self._without_simulation(rows, larger.shape[1])

    def _row(self, reference: Reference, ratio: float, df: int) -> TestRow:
        if self.family.quasi:
            return judged(ratio / (self.dispersion * df), reference, reference)
        return judged(ratio, reference, ChiSquare(df))

    def nested(self, pair: Nested, shift: Array | float = 0.0) -> TestRow:
        if math.isnan(pair.log_ratio):
            return TestRow(df=pair.df)
        if self.shared.wanted != EVERY_P and not self.family.quasi:
            # No simulated factor is under 1, and none has been seen near twice that of theory.
            rough = self._without_simulation(pair.tested @ pair.larger.columns.T, pair.larger.rank)
            least, most = (
                ChiSquare(pair.df, f).p(2 * pair.log_ratio) for f in (1, 2 * rough.factor)
            )
            if least > self.shared.wanted[1] or most < self.shared.wanted[0]:
                return self._row(rough, 2 * pair.log_ratio, pair.df)
        null = replace(pair.smaller.estimate, coefficients=pair.smaller.coordinates + shift)
        reference = self._reference(pair.larger.columns, pair.tested, null, of_term=True)
        return self._row(reference, 2 * pair.log_ratio, pair.df)

    def _term(self, term: Term) -> TestRow:
        return self.nested(self.fits.type_two(term))

    def between(self, larger: Fits, smaller: Fits) -> TestRow:
        if larger.model.covariances != smaller.model.covariances:
            return boundary_test(smaller, larger)
        gain, df = larger.against(smaller).gain()
        if not df:
            return TestRow(df=0)
        added = np.zeros((0, 0))
        if (ours := larger.model.zeros) and (theirs := smaller.model.zeros):
            added = orthonormalise(ours.columns, theirs.columns)[0].T
        return self._row(self._of_side(df, added), 2 * gain, df)

    @cached_property
    def _units_of_zeros(self) -> Units:
        return Units(self.model, of_zeros=True)

    def _of_side(self, df: int, of_zeros: Array) -> Reference:
        """Every row informs such a parameter, unless the zeros' rows lie between groups."""
        found = self._without_simulation(np.zeros((df, self.model.rank)), self.model.rank)
        if of_zeros.any() and (stratum := self._units_of_zeros.carrying(of_zeros, MOSTLY)):
            return max(found, normal_theory(df, stratum.units, stratum.spare), key=_factor)
        return found

    def _pair(self, name: str) -> TestRow:
        """A joint test's Bartlett factor is the mean of its two parts', by their df."""
        model = self.model
        if not (model.zeros and name in model.in_both_parts):
            return super()._pair(name)
        (own, other), (gain, df) = model.in_both_parts[name], self.fits.model_pairs[name].gain()
        parts = [x for x in (self.term(own), self.pair(model.zeros.named(other.name))) if x.df]
        if not parts or math.isnan(gain):
            return TestRow(df=df)
        factor = np.average(
            [np.nan_to_num(x.correction, nan=1) for x in parts], weights=[x.df for x in parts]
        )
        reference = ChiSquare(
            df, float(factor), parts[0].test if parts[0].test == BOOTSTRAP else BARTLETT
        )
        return self._row(reference if factor > 1 else ChiSquare(df), 2 * gain, df)

    def _null_fit(self, contrast: Contrast) -> Estimate:
        """With the contrast held at zero."""
        fits, model = self.fits, self.model
        if (key := contrast.row.tobytes()) not in self._null_fits:
            # An approximate integral that serves at the maximum may not serve there.
            anew = model.gaussian or (model.mixed and fits.best.integration.nodes == 1)
            null = None
            if anew and not model.asked.quadrature and not contrast.nuisance.size:
                null = fits.without_contrast(contrast.coefficients).lifted
            usable = null and (null.converged or model.gaussian)
            self._null_fits[key] = null if null and usable else self.intervals.null_fit(contrast)
        return self._null_fits[key]

    def reference_of(self, contrast: Contrast) -> Reference:
        row, rank, zeros = contrast.coefficients, self.model.rank, self.model.zeros
        if contrast.nuisance.size and zeros and self.model.zero_groups:
            own = contrast.nuisance[1:][self.model.layout.place(zeros)]
            return self._of_side(1, (zeros.columns @ own)[None])
        if contrast.nuisance.size:
            return self._without_simulation(row[None], rank)
        if self.units.is_level(row):
            return self._without_simulation(row[None], rank, level=True)
        if (term := self.term_of(row)) and (found := self.term(term)).test == BOOTSTRAP:
            return ChiSquare(1, found.correction, BOOTSTRAP)
        tested = row[None] / np.linalg.norm(row)
        return self._reference(np.eye(rank), tested, self._null_fit(contrast), of_term=False)

    def single(self, contrast: Contrast) -> TestRow:
        ratio = 2 * max(self.estimate.loglik - self._null_fit(contrast).loglik, 0.0)
        return self._row(self.reference_of(contrast), ratio, 1)

    def interval(self, contrast: Contrast, level: float) -> Interval:
        drop = self.dispersion * self.reference_of(contrast).critical(level) / 2
        return self.intervals.of_contrast(contrast, drop)

    def _contrast(self, contrast: Contrast, level: float) -> ConfidenceRow:
        test, interval = self.single(contrast), self.interval(contrast, level)
        free = self.fits.separation.frees(contrast)
        error = math.nan if free else math.sqrt(self.variance(contrast))
        root = test.signed_root(self.estimate.value_of(contrast))
        value = self.intervals.estimated(contrast, interval)
        return ConfidenceRow(value, error, test.df_error, root, test.p, *interval)

    def degrees(self, contrasts: Array) -> Array:
        estimated = self.family.dispersion or self.family.quasi
        return np.minimum(self.units.degrees(contrasts), self.spare if estimated else np.inf)

    def scales(self) -> dict[str, tuple[float, Interval]]:
        model, estimate = self.model, self.estimate
        if self.family.quasi:
            return {"dispersion": (self.dispersion, (math.nan, math.nan))}
        drop = chi_square_drop(model.asked.level)
        return {
            name: (value, self.intervals.of_scale(name, drop))
            for name, value in estimated_scales(model, estimate).items()
        }
