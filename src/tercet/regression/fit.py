"""Three answers from one formula."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tercet.design.rows import read_weights
from tercet.errors import InputError
from tercet.inputs.tables.appending import stack
from tercet.inputs.tables.reading import table_of
from tercet.numerics.threads import serial_blas
from tercet.options.declared import method_takes, takes
from tercet.options.figures import LegendOptions
from tercet.options.models import ContrastOptions, FitOptions, MeansOptions, SlopeOptions
from tercet.progress import announce
from tercet.regression.answers.description import describe_model
from tercet.regression.answers.fitted import FittedModel, fitted_to
from tercet.regression.answers.sources import FitAnswers
from tercet.regression.answers.widening import doubts_about
from tercet.regression.checking.checks import lasting_notes, serious_notes
from tercet.regression.covariance.wiggles import CURVED
from tercet.regression.doubts.claims import Claim, Suspicion
from tercet.regression.doubts.controls import against_the_constant
from tercet.regression.model.building import with_relatives_read
from tercet.regression.model.model import JOINT, Model, Specification
from tercet.regression.post.fit_summary import FitSummary
from tercet.render.document import Document, Item, Plots, Role
from tercet.render.journal.panels import Plate
from tercet.render.waiting import showing_progress
from tercet.results.analysis import Account, Doubted
from tercet.results.calls import remembered
from tercet.results.prose.paper import fit_paper
from tercet.results.prose.result import fit_document
from tercet.results.prose.sizes import means_sentences
from tercet.results.trial import Doubt, Wider
from tercet.results.working import lazy, quietly, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tercet.regression.checking.check import Check
    from tercet.regression.checking.sensitivity import Sensitivity
    from tercet.regression.post.groups import GroupTests
    from tercet.regression.post.means import Means
    from tercet.results.coverage import Coverage


class Fit(FitAnswers, Doubted):
    """A model with its three answers. Each table is computed when it is first used."""

    @property
    def formula(self) -> str:
        return self.fitted_model.model.asked.formula

    @property
    def family(self) -> str:
        return self.fitted_model.model.family.name

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self.fitted_model.model.n

    def _remarks(self) -> Sequence[str]:
        return lasting_notes(self.fitted_model.fits)

    def _doubts(self, term: str) -> Iterable[Doubt]:
        fitted = self.fitted_model
        model, name = fitted.model, term
        if term in model.term_names[len(model.terms) :]:  # It may be a further test of a term.
            name = term.removeprefix(CURVED).removeprefix(JOINT)
        for own in (each for each in model.terms if each.name == name):
            wiggle = next((each for each in model.wiggles if each.smooth.name == name), None)
            variables = tuple(variable for variable, _ in own.coding)
            variables = (wiggle.smooth.x, *own.factors) if wiggle else variables
            claim = Claim(variables, lambda: self.likelihood.terms["log_lr"][term], own)
            claim = replace(claim, wiggle=wiggle, of_bends=name != term)
            yield from doubts_about(fitted, claim, self._wider)

    @lazy
    def _wider_fits(self) -> dict[str, "Fit"]:
        return {}

    def _like(self, fitted: FittedModel) -> "Fit":
        """The result for another model of the same question."""
        return Fit(fitted)

    def _wider(self, fitted: FittedModel, formula: str, suspicion: Suspicion) -> Wider:
        fit = self._wider_fits.setdefault(formula, self._like(fitted))
        if not (anchor := suspicion.anchor):
            kept = () if suspicion.same_rows else tuple(self._of_the_whole())
            return Wider(fit, formula, suspicion.renamed, kept, same_rows=suspicion.same_rows)
        said = against_the_constant(anchor, self.fitted_model.model, fit.frequentist.coefficients)
        return Wider(fit, formula, sentences=said, same_rows=False)

    def _of_the_whole(self) -> Iterator[str]:
        """What still holds where a wider model divides the follow-up."""
        for table in self._summary.means() if self.fitted_model.model.is_timed else ():
            yield from means_sentences(table)

    def _sizes(self, term: str) -> tuple[Iterable[str], float]:
        [own] = (
            each for each in describe_model(self.fitted_model.model).terms if each.name == term
        )
        if own.kind in ("variance", "smooth", "bend"):
            return (), math.nan
        return own.coefficients, math.nan if own.within or own.kind == "curve" else 0.0

    @property
    def as_written(self) -> Account:
        told: dict[str, Any] = {"summary": self._summary}
        return Account(
            partial(fit_document, **told), partial(fit_paper, **told), self._own_exhibits
        )

    @cached_property
    def _summary(self) -> FitSummary:
        return FitSummary(self)

    def document(self) -> Document:
        with self.workspace.working():
            return super().document()

    def _paper(self) -> Document:
        with self.workspace.working():
            return super()._paper()

    def plate(self, options: LegendOptions) -> Plate:
        """What its figure shows."""
        from tercet.regression.post.fit_figure import FitFigure
        from tercet.regression.post.survival_figure import SurvivalFigure

        wider = self.trial.ruling.safer
        if wider and wider.same_rows:
            with quietly():
                return wider.result.plate(options)
        with self.workspace.working():
            kind = SurvivalFigure if self.fitted_model.model.is_timed else FitFigure
            return kind(self, self._summary, options, self.safer()).plate()

    def _own_exhibits(self) -> Iterator[Item]:
        from tercet.regression.post.fit_plots import report_plots
        from tercet.render.plots.panels import panel_by_panel

        captions = {
            Role.CHECKS: "What is left after the fit, and data simulated from it.",
            Role.PRIORS: "The answers as the priors of the effects are made narrower or wider.",
        }
        with self.workspace.working():
            yield from report_plots(self)
            for role, found in (Role.CHECKS, self._check), (Role.PRIORS, self._sensitivity):
                yield from (replace(section, role=role) for section in found.document())
                with suppress(InputError):  # Its notes say why there is nothing to plot.
                    panels = panel_by_panel(found.plot(), "Width of the priors, as a multiple")
                    yield Plots(captions[role], panels, role)

    @lazy
    def _groups(self) -> "GroupTests":
        from tercet.regression.post.groups import GroupTests

        return GroupTests(self.fitted_model)

    @remembered
    def groups(self) -> "GroupTests":
        """Whether each group term is needed, three ways, and each group's own effect."""
        return self._groups

    @lazy
    def _check(self) -> "Check":
        from tercet.regression.checking.check import Check

        return Check(self.fitted_model)

    @remembered
    def check(self, along: str | Sequence[str] | None = None) -> "Check":
        """Whether the model suits the data: residuals, influence, and leave-one-out prediction.

        Args:
            along: A column of times, or columns of coordinates, to test for correlation along.
        """
        from tercet.regression.checking.check import Check

        if along is None:
            return self._check
        return Check(self.fitted_model, [along] if isinstance(along, str) else list(along))

    @lazy
    def _sensitivity(self) -> "Sensitivity":
        from tercet.regression.checking.sensitivity import Sensitivity

        return Sensitivity(self.fitted_model)

    @remembered
    def sensitivity(self) -> "Sensitivity":
        """Bayes factors and estimates with the effects' priors a quarter to four times as wide."""
        return self._sensitivity

    @remembered
    @method_takes(MeansOptions)
    def means(self, options: MeansOptions) -> "Means":
        """Each level's mean, over the other factors or within those `by`, on either `scale`."""
        from tercet.regression.post.levels import Where
        from tercet.regression.post.means import AskedMeans, means

        where = Where(options.factor, options.by, options.at)
        with self.workspace.working():
            asked = AskedMeans(where, options.scale, options.include_zeros)
            return means(self.fitted_model, asked, self)

    @remembered
    @method_takes(SlopeOptions)
    def slopes(self, options: SlopeOptions) -> "Means":
        """A covariate's slope at its mean, over the factors or within those `by`."""
        from tercet.regression.post.contrasts import Asked, contrasts
        from tercet.regression.post.levels import Where

        where, slope = Where(None, options.by, options.at), options.covariate
        with self.workspace.working():
            asked = Asked(where, scale=options.scale, adjust=options.adjust, slope=slope)
            return contrasts(self.fitted_model, asked, self)

    @remembered
    @method_takes(ContrastOptions)
    def contrasts(self, options: ContrastOptions) -> "Means":
        """All pairs of means, or each against a `control`. The "response" scale gives ratios."""
        from tercet.regression.post.contrasts import Asked, contrasts
        from tercet.regression.post.levels import Where

        where = Where(options.factor, options.by, options.at)
        with self.workspace.working():
            asked = Asked(where, *(getattr(options, name) for name in Asked._fields[1:]))
            return contrasts(self.fitted_model, asked, self)

    def predict(self, new: Any = None, *, kind: str = "mean", group: str = "known") -> pd.DataFrame:
        """Predictions on the response scale, for new rows or else for the rows fitted.

        Args:
            new: A table with the model's predictors.
            kind: "mean" for the expected response, "median", or "observation" for one more
                measurement. A Cox model gives the hazard, as a multiple of the average row's.
            group: "known" uses a group's own effect wherever its label was in the fit, and treats
                other rows as from a new group. "new" treats all so. "typical" sets effects to zero.
        """
        from tercet.regression.post.predict import predict

        with self.workspace.working():
            found = predict(self.fitted_model, new, kind, group)
            warn([*serious_notes(self.fitted_model.fits), *self.trial.ruling.notes_for_others])
        return found

    @remembered
    def update(self, more_rows: Any, *, weights: ArrayLike | None = None) -> "Fit":
        """A new fit of the old rows and these. It needs `weights` if the fit's were numbers."""
        model, asked = self.fitted_model.model, self.fitted_model.model.asked
        table = stack(model.table, more_rows, model.frame.columns)
        if asked.weights is None or isinstance(asked.weights, str):
            if weights is not None:
                raise InputError("The fit was not given weights as numbers, so new rows take none.")
        elif weights is None or isinstance(weights, str):
            raise InputError(
                "The fit's weights were numbers, so give the new rows' with weights=[...]."
            )
        else:
            more = np.asarray(read_weights(weights, table.parts[-1]))
            asked = replace(asked, weights=np.concatenate([np.asarray(asked.weights, float), more]))
        with self.workspace.working():  # All rows are fitted again, so that nothing is lost.
            return self._like(fitted_to(asked, table))

    def plot(self, kind: str = "data", *names: str, steps: int | None = None) -> "Figure":
        """The "data", "null", "profile", "prior", "intervals", "groups", "trace" or "belief" plot.

        "joint" draws the posterior of two parameters, and "prior-predictive" the priors' data.

        Args:
            names: The predictors, terms, parameters or groupings to show. Default: the first few.
            steps: For "belief", how many steps the rows arrive in. Default: one for each update.
        """
        from tercet.regression.post.fit_plots import plot

        model = self.fitted_model.model
        if kind == "data" and (model.is_timed or model.family.predictors > 1):
            return self.figure(across=next(iter(names), None))
        if kind in ("data", "null", "intervals") and (safer := self.safer()) is not self:
            with suppress(InputError):  # It may lack a parameter that is named.
                return safer.plot(kind, *names, steps=steps)
        with self.workspace.working():
            return plot(self, kind, names, steps)

    def simulate(
        self,
        n: int = 1,
        *,
        source: str = "fit",
        truth: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """New responses for the rows fitted, with new group effects: a column for each of n sets.

        Args:
            source: "fit" uses the estimates. "posterior" and "prior" draw parameters for each set.
            truth: Values to use in place of some estimates, by their printed names.
        """
        from tercet.regression.post.simulate import simulate

        with self.workspace.working():
            return simulate(self.fitted_model, n, source, truth, seed)

    @remembered
    def coverage(
        self,
        repeats: int = 200,
        *,
        truth: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> "Coverage":
        """How often each kind of interval holds the truth: the estimates, or values given."""
        from tercet.regression.post.simulate import coverage

        return coverage(self.fitted_model, repeats, truth, seed)


def _check_quadrature(model: Model) -> None:
    if (model.asked.quadrature or 1) == 1 or model.gaussian:
        return
    if model.family.partial:
        raise InputError("A Cox model's groups share their risk sets, so it takes no quadrature.")
    is_plain = len(model.covariances) < 2 and model.covariances == model.blocks
    is_plain = is_plain and not model.has_relatives and model.predictors == 1
    if not is_plain or any(block.term.effects.terms for block in model.blocks):
        raise InputError(
            "A number of nodes needs a single group term such as (1|herd). Leave the option out "
            "for the true likelihood, or give 1 for the Laplace approximation."
        )


@takes(FitOptions)
def fit(options: FitOptions) -> Fit:
    """Fit a linear, generalised, mixed, survival or phylogenetic model, for its three answers."""
    if not isinstance(options.formula, str):
        raise InputError('The formula comes first, as text: fit("y ~ x", data).')
    # Copies, since the answers are computed later and the user may change these by then.
    priors = dict(options.priors) if isinstance(options.priors, Mapping) else options.priors
    kept = {"priors": priors, "weights": copy(options.weights)}
    asked = Specification(formula=options.formula, **options.of_the_model() | kept)
    with showing_progress(), serial_blas:
        if options.tree is not None:
            from tercet.inputs.trees.reading import read_tree

            announce("Reading the tree")
            asked = replace(asked, tree=read_tree(options.tree))
        elif options.species is not None or options.evolution is not None:
            raise InputError("The options species and evolution need a tree. Give one too.")
        asked = with_relatives_read(asked)
        announce("Reading the table")
        fitted = fitted_to(asked, table_of(options))
    _check_quadrature(fitted.model)
    if fitted.model.family.continuous:  # A response without noise is refused now.
        with fitted.working():
            _ = fitted.fits.problem
    return Fit(fitted)
