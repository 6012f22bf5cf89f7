"""A model with all that has been worked out for it. Analyses that build on a fit take this."""

from typing import Any

from tercet.arrays import Indices
from tercet.inference.references import chi_square_drop
from tercet.inputs.columns.table import Table
from tercet.regression.answers.fit_notes import fit_warnings
from tercet.regression.answers.posterior import FitPosterior
from tercet.regression.doubts.screens import Screens
from tercet.regression.likelihood.bends import FittedBends
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.intervals import Intervals, profiles_of
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.model.building import build_model
from tercet.regression.model.model import Specification
from tercet.regression.parameters import Contrast
from tercet.regression.posterior.posteriors import Posteriors
from tercet.regression.testing.gaussian_tests import GaussianTests
from tercet.regression.testing.meta_tests import MetaTests
from tercet.regression.testing.ratio_tests import RatioTests
from tercet.results.record import Settings
from tercet.results.rows import SupportRow
from tercet.results.working import Workspace, lazy


class FittedModel(Workspace):
    """Each part is computed on first use. Use it inside `working()`."""

    def __init__(self, fits: Fits, rows: Indices | None = None) -> None:
        """`rows` are those to which `build_model` was limited."""
        super().__init__()
        self.fits, self.model, self.rows = fits, fits.model, rows
        self.posterior = FitPosterior(Posteriors(fits), self)
        self.widenings: dict[str, FittedModel | None] = {}  # By how each differs from this model.

    def __reduce__(self) -> tuple[Any, ...]:
        """Only what was asked is pickled, since the engines hold compiled code and can be rerun."""
        history = self.fits.laplace_allowed, self.fits.restarts
        return _restored, (type(self), self.model.asked, self.model.table, self.rows, *history)

    @property
    def workspace(self) -> Workspace:
        return self

    @property
    def revision(self) -> int:
        """It rises when one answer finds a point that beats the maximum."""
        return len(self.fits.restarts)

    @property
    def settings(self) -> Settings:
        asked = self.model.asked
        return Settings(asked.level, asked.prior_odds, asked.seed)

    @property
    def maximum(self) -> Estimate:
        return self.fits.best.estimate

    @property
    def has_maximum(self) -> bool:
        return not self.model.family.quasi and self.maximum.converged

    @property
    def warnings(self) -> list[str]:
        """The notes that bear on every table."""
        return fit_warnings(self.fits)

    @lazy
    def profiles(self) -> Intervals:
        return profiles_of(self.fits)

    @lazy
    def tests(self) -> GaussianTests | RatioTests:
        if self.model.known_variance:
            return MetaTests(self.fits)
        if self.model.gaussian:
            return GaussianTests(self.fits)
        return RatioTests(self.fits, self.profiles)

    @lazy
    def bends(self) -> FittedBends:
        """At the estimates that the tests use."""
        return FittedBends(self.fits, self.tests.estimate)

    @lazy
    def likeliest_bends(self) -> FittedBends:
        return FittedBends(self.fits, self.maximum) if self.model.gaussian else self.bends

    @lazy
    def screens(self) -> Screens:
        return Screens(self.fits, lambda: self.tests.covariance, lambda: self.bends.degrees)

    def support(self, contrast: Contrast) -> SupportRow:
        interval = self.profiles.of_contrast(contrast, chi_square_drop(self.model.asked.level))
        return SupportRow(self.profiles.estimated(contrast, interval), *interval)


def fitted_to(asked: Specification, table: Table, rows: Indices | None = None) -> FittedModel:
    return FittedModel(Fits(build_model(asked, table, rows)), rows)


def _restored(
    kind: type[FittedModel],
    asked: Specification,
    table: Table,
    rows: Indices | None,
    laplace_allowed: bool,
    restarts: tuple[Estimate, ...],
) -> FittedModel:
    fits = Fits(build_model(asked, table, rows), laplace_allowed)
    fits.restarts = restarts
    return kind(fits, rows)
