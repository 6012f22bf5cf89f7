"""Any fit as least squares on whitened rows, where a robust test can screen its findings."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from tercet.arrays import Array
from tercet.design.design import cells_of
from tercet.design.terms import Factor
from tercet.regression.covariance.series import ResidualSeries
from tercet.regression.covariance.wiggles import Wiggle
from tercet.regression.doubts.claims import Claim, Suspicion
from tercet.regression.doubts.robust import Robust
from tercet.regression.likelihood.bends import columns_of, curves_of, places_of
from tercet.regression.likelihood.fits import Fits
from tercet.regression.model.replication import is_nested
from tercet.regression.sparse.algebra import add_effects
from tercet.results.trial import BLIND, Screened


def whiten(rows: Array, effects: Array, grouping: Factor) -> None:
    """In place, by (I + UU')^(-1/2) in each group. U is `effects`, as columns × rows."""
    codes, count = grouping.codes, len(grouping.levels)

    def sums(others: Array) -> Array:
        products = [[np.bincount(codes, u * v, count) for v in others] for u in effects]
        return np.moveaxis(np.array(products), -1, 0)

    values, axes = np.linalg.eigh(sums(effects))
    roots = np.sqrt(1 + np.maximum(values, 0))
    shrunk = (axes / (roots * (1 + roots))[:, None]) @ axes.mT @ sums(rows)
    for j, row in enumerate(rows):
        for k, effect in enumerate(effects):
            row -= effect * shrunk[:, k, j][codes]


class Screens:
    def __init__(
        self, fits: Fits, covariance: Callable[[], Array], degrees: Callable[[], Array]
    ) -> None:
        """These give that of the coefficients, and the effective df of each curve's bends."""
        self._degrees = degrees
        self.fits, self.model, self._covariance = fits, fits.model, covariance
        self._made: dict[tuple[str | None, Wiggle | None], tuple[Robust, bool]] = {}

    @cached_property
    def _working(self) -> tuple[Array, Array]:
        """The response on the link scale less any offset, and its rows' precisions."""
        model, fits, eta = self.model, self.fits, self.fits.linear_predictor
        nuisance = fits.best.estimate.nuisance
        residuals, precisions = model.fitted_laws(eta, nuisance).working(model.response.y)
        return residuals + eta[: model.n] - model.frame.offset, np.broadcast_to(precisions, model.n)

    def _crossed_part(self, left_out: list[int]) -> Array:
        """What the effects of these group terms add to the linear predictor."""
        pattern, block_of = self.fits.problem.pattern, self.model.block_of
        effects, part = np.zeros_like(self.fits.group_effects), np.zeros(self.model.n)
        for number in left_out:
            _, size, levels, start = pattern.block[np.argmax(block_of == number)]
            own = slice(start, start + size * levels)
            effects[own] = self.fits.group_effects[own]
        add_effects(pattern, effects, part)
        return part

    def _leading(self, wiggle: Wiggle | None) -> Iterator[Array]:
        """A smooth is screened as a fixed curve of about as many df as it was found to have."""
        degrees = dict(zip(curves_of(self.fits), self._degrees(), strict=True)) if wiggle else {}
        for curve in curves_of(self.fits, wiggle) if wiggle else ():
            yield columns_of(self.fits, curve)[: math.ceil(degrees[curve] + 0.01), : self.model.n]

    def _whitened(self, within: Factor | None, wiggle: Wiggle | None) -> tuple[Array, bool]:
        """[X y], mixed only inside the levels of `within`; and if any group term crosses it."""
        model, best = self.model, self.fits.best.estimate
        y, precisions = self._working
        inside, left_out = [], []
        for number, (block, (_, own)) in enumerate(zip(model.blocks, model.places(), strict=False)):
            if within and is_nested(block.grouping, within):
                inside.append((block.grouping, best.factor[own, own].T @ block.columns))
            else:
                left_out.append(number)
        left_out += [model.block_of[curve] for curve in curves_of(self.fits)]
        if left_out:
            y = y - self._crossed_part(left_out)
        bends = list(self._leading(wiggle))
        for curve, kept in zip(curves_of(self.fits, wiggle), bends, strict=False):
            y = y + self.fits.group_effects[places_of(self.fits, curve)[: len(kept)]] @ kept
        inside.sort(key=lambda pair: len(pair[0].levels))
        rows = np.vstack([model.design.basis, *bends, y, *(effects for _, effects in inside)])
        rows *= np.sqrt(precisions)
        series = model.residual
        if (
            within
            and isinstance(series, ResidualSeries)
            and is_nested(series.series.term.grouping, within)
        ):
            rows = series.innovations(model.values_of(series.parameters, best.extra), rows)
        for grouping, effects in reversed(inside):  # The finest first.
            rows, mixed = np.split(rows, [len(rows) - len(effects)])
            whiten(rows, mixed, grouping)
        return rows, bool(left_out)

    def _robust(self, clusters: Factor | None, wiggle: Wiggle | None) -> tuple[Robust, bool]:
        if (key := (clusters.name if clusters else None, wiggle)) not in self._made:
            within = clusters or next(iter(self.model.outermost), None)
            rows, crossed = self._whitened(within, wiggle)
            self._made[key] = (
                Robust(rows[:-1], rows[-1], clusters.codes if clusters else None),
                crossed,
            )
        return self._made[key]

    def _directions(self, robust: Robust, claim: Claim) -> Array:
        design, term = self.model.design, claim.term
        if term is None:
            return robust.of_contrasts(np.atleast_2d(claim.contrast))
        larger, smaller = design.type_two(term)
        if claim.wiggle:
            bends = robust.size - design.rank
            inside = np.pad(
                design.subspace(larger if claim.of_bends else smaller), [(0, bends), (0, 0)]
            )
            return robust.between(block_diag(design.subspace(larger), np.eye(bends)), inside)
        if design.tests_own_column(term):
            return robust.of_contrasts(design.contrasts[design.positions[term.name]])
        return robust.between(design.subspace(larger), design.subspace(smaller))

    def screened(self, claim: Claim, suspicion: Suspicion) -> Screened:
        model, family = self.model, self.model.family
        if not all(np.isfinite(values).all() for values in self._working):
            return BLIND
        robust, crossed = self._robust(suspicion.clusters, claim.wiggle)
        directions = self._directions(robust, claim)
        if self.fits.separation and self._is_infinite(claim):
            return BLIND  # Wald's test says nothing there.
        variance = robust.dispersion if family.is_scaled_by_residuals else 1.0
        added: Array | float = 0.0
        # The other effects were taken as known, and the model knows better.
        if crossed and not claim.wiggle:
            spare = robust.inner(self._covariance(), directions)
            values, axes = np.linalg.eigh(spare - variance * np.eye(len(spare)))
            added = axes * np.maximum(values, 0) @ axes.T
        found = robust.test(
            directions,
            variance=variance,
            cells=cells_of(suspicion.cells, model.n)[0] if suspicion.cells else None,
            added=added,
            least=robust.dispersion if suspicion.pooled else 0.0,
            ceiling=math.inf if model.gaussian or family.quasi else 2 * claim.log_ratio(),
        )
        return found._replace(rough=suspicion.rough)

    def _is_infinite(self, claim: Claim) -> bool:
        design = self.model.design
        rows = design.contrasts[design.positions[claim.term.name]] if claim.term else claim.contrast
        return bool(self.fits.separation.affects(np.atleast_2d(rows)).any())
