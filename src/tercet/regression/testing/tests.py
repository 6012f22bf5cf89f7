"""What the tests of every family share. The design alone chooses among their methods."""

from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import Term
from tercet.inference.references import Fisher
from tercet.regression.likelihood.fits import Fits, Nested
from tercet.regression.likelihood.problem import Estimate
from tercet.regression.model.model import Model
from tercet.regression.parameters import Contrast, Interval
from tercet.regression.testing.bootstrap import Factors
from tercet.regression.testing.smooth_tests import smooth_test
from tercet.regression.testing.units import Units
from tercet.results.rows import ConfidenceRow, TestRow

EVERY_P = (0.0, 1.0)


class Shared:
    """What the tests of many responses to one design have in common."""

    def __init__(self, model: Model) -> None:
        self.model, self.factors = model, Factors()
        # By Gaussian hypothesis: whether a likelihood ratio tests it, and any exact F.
        self.by_ratio: dict[tuple[bytes, bool], bool] = {}
        self.exact: dict[bytes, Fisher | None] = {}
        self.wanted = EVERY_P  # A term's p outside this range need only be on the right side of it.

    @cached_property
    def units(self) -> Units:
        return Units(self.model)


class Tests:
    def __init__(self, fits: Fits, estimate: Estimate) -> None:
        self.fits, self.model, self.estimate = fits, fits.model, estimate
        self.shared = Shared(self.model)
        self._terms: dict[str, TestRow] = {}

    @property
    def basis(self) -> str:
        """The method, in words, before any correction."""
        raise NotImplementedError

    @cached_property
    def covariance(self) -> Array:
        """Of the coefficients."""
        raise NotImplementedError

    @property
    def units(self) -> Units:
        return self.shared.units

    def _term(self, term: Term) -> TestRow:
        raise NotImplementedError

    def term(self, term: Term) -> TestRow:
        if self.model.wiggles and term.name in self.fits.model_pairs:
            return self.pair(term.name)
        if term.name not in self._terms:
            self._terms[term.name] = self._term(term)
        return self._terms[term.name]

    def pair(self, name: str) -> TestRow:
        """For one of `model_pairs`. That of a variance can take a thousand fits."""
        if name not in self._terms:
            pair = self.fits.model_pairs[name]
            self._terms[name] = smooth_test(pair, self.units) if pair.wiggle else self._pair(name)
        return self._terms[name]

    def _pair(self, name: str) -> TestRow:
        pair = self.fits.model_pairs[name]
        return self.between(pair.larger, pair.smaller)

    def term_of(self, row: Array) -> Term | None:
        """The term whose test is that of this contrast alone, so that the two must agree."""
        design, terms = self.model.design, self.model.terms
        for term in self.model.lines if len(row) == design.rank else ():
            own = design.contrasts[design.positions[term.name]]
            lengths = np.linalg.norm(own) * np.linalg.norm(row)
            if len(own) == 1 and abs(own[0] @ row) > (1 - 1e-12) * lengths:
                return None if any(other.contains(term) for other in terms) else term
        return None

    def nested(self, pair: Nested, shift: Array | float = 0.0) -> TestRow:
        """`shift` is the smaller model's extra offset, in the design's basis."""
        raise NotImplementedError

    def between(self, larger: Fits, smaller: Fits) -> TestRow:
        """For a term of a side predictor, or for a covariance."""
        raise NotImplementedError

    def single(self, contrast: Contrast) -> TestRow:
        """That it is zero."""
        raise NotImplementedError

    def _contrast(self, contrast: Contrast, level: float) -> ConfidenceRow:
        raise NotImplementedError

    def contrast(self, contrast: Contrast, level: float | None = None) -> ConfidenceRow:
        if not self.estimate.converged:
            return ConfidenceRow()
        return self._contrast(contrast, level or self.model.asked.level)

    def degrees(self, contrasts: Array) -> Array:
        """Those of a t interval for each row, where there are too many rows to test."""
        raise NotImplementedError

    def scales(self) -> dict[str, tuple[float, Interval]]:
        raise NotImplementedError
