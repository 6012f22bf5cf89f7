"""Effect sizes with known sampling variances, pooled three ways."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import pandas as pd

from tercet.analyses.meta import pooled, words
from tercet.analyses.meta.checks import MetaCheck
from tercet.analyses.meta.figure import panel_of, said_of
from tercet.errors import InputError
from tercet.inputs.tables.reading import table_of
from tercet.numerics.threads import serial_blas
from tercet.options.declared import takes
from tercet.options.figures import FigureOptions, LegendOptions
from tercet.options.meta import MetaOptions
from tercet.options.quantities import chosen_from
from tercet.regression.answers.description import describe_model
from tercet.regression.answers.fitted import FittedModel, fitted_to
from tercet.regression.fit import Fit
from tercet.regression.model.model import Specification
from tercet.regression.testing.meta_tests import MetaTests
from tercet.render import numbers
from tercet.render.data import plain
from tercet.render.document import Document, Item, Plots, Role
from tercet.render.journal.forest_panel import Forest, Funnel
from tercet.render.journal.panels import Plate
from tercet.render.waiting import showing_progress
from tercet.results.analysis import Account
from tercet.results.prose.paper import story_paper
from tercet.results.prose.result import story_document
from tercet.results.record import Result, Story
from tercet.results.working import lazy, quietly

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FUNNEL = (
    "Each effect against its standard error. Without heterogeneity, {} would lie in the triangle. "
    "A lopsided base may mean that small studies with dull results went unpublished."
)


class Meta(Fit):
    """A fit in which each row's variance is known, and its true effect has the SD `tau`."""

    def _like(self, fitted: FittedModel) -> "Meta":
        return Meta(fitted)

    @lazy
    def i_squared(self) -> pd.DataFrame:
        """The share of the variance that is not sampling error: its `total`, and by level."""
        return pooled.i_squared(self.fitted_model)

    @lazy
    def prediction_interval(self) -> pd.Series | None:
        """For the true effect in a new study. With moderators it is None: use `predict`."""
        fitted = self.fitted_model
        return pooled.prediction_interval(fitted) if pooled.is_pooled(fitted.model) else None

    @lazy
    def q(self) -> pd.Series:
        """Cochran's test of whether the terms leave more than sampling error."""
        tests = self.fitted_model.tests
        assert isinstance(tests, MetaTests)
        return pd.Series({name: getattr(tests.cochran, name) for name in ("statistic", "df", "p")})

    @lazy
    def record(self) -> Result:
        return Result(model=describe_model(self.fitted_model.model), **self._answers())

    @lazy
    def _check(self) -> MetaCheck:  # type: ignore[override]
        return MetaCheck(self.fitted_model, self._funnel)

    def _story(self, record: Result, in_a_paper: bool) -> Story:
        said = words.sentences_of(self.record, self.i_squared, self.prediction_interval, in_a_paper)
        if not in_a_paper:
            said = chain(said, words.too_alike(self.q))
        return words.story_of(self.fitted_model.model, record, tuple(said))

    def _own_document(self, record: Result) -> Document:
        return story_document(record, self._story(record, False))

    def _own_paper(self, record: Result) -> Document:
        model = self.fitted_model.model
        history = (*words.methods_of(model, record), *record.history)
        question = replace(record.model, formula=f"{model.response.name} ~ 1")
        told = replace(record, history=history, model=question)
        return story_paper(told, self._story(record, True), estimates=False)

    @property
    def as_written(self) -> Account:
        return Account(self._own_document, self._own_paper, self._own_exhibits)

    def to_dict(self) -> dict[str, Any]:
        prediction = self.prediction_interval
        more = {
            "sampling_variance": self.fitted_model.model.asked.variance,
            "i_squared": self.i_squared,
            "q": self.q.to_dict(),
            "prediction_interval": None if prediction is None else prediction.to_dict(),
        }
        return super().to_dict() | plain(more)

    def plate(self, options: LegendOptions) -> Plate:
        """A forest plot or, with `across`, the effects against that moderator."""
        if options.across is not None:
            if pooled.is_pooled(self.fitted_model.model):
                raise InputError(f"The model has no moderator to draw. Add {options.across} to it.")
            return super().plate(options)
        if options.split or options.error or options.log or options.order:
            raise InputError("A forest plot takes no split, error, log or order. Leave them out.")
        followed = self.safer()
        with followed.workspace.working(), quietly():
            panel = panel_of(followed, followed.prediction_interval, Forest)
            return Plate("Forest plot", [panel], list(said_of(followed, panel)))

    def _funnel(self) -> "Figure":
        from tercet.render.journal.choices import Choices
        from tercet.render.journal.plate import draw_plate

        with self.workspace.working():
            plate = Plate("Funnel plot", [panel_of(self, self.prediction_interval, Funnel)], ())
        return draw_plate(plate, Choices(plate, FigureOptions()))

    def plot(self, kind: str = "forest", *names: str, steps: int | None = None) -> "Figure":
        """The "forest" or "funnel" plot, or any of a fit's."""
        from tercet.regression.post.fit_plots import KINDS

        kind = chosen_from("plot", kind, ("forest", "funnel", *KINDS))
        if kind == "forest" or (kind == "data" and pooled.is_pooled(self.fitted_model.model)):
            return self.figure()
        if kind == "funnel":
            return self._funnel() if self.safer() is self else self.safer().plot(kind)
        return super().plot(kind, *names, steps=steps)

    def _own_exhibits(self) -> Iterator[Item]:
        from tercet.regression.post.fit_plots import report_plots
        from tercet.render.plots.panels import panel_by_panel

        with self.workspace.working():
            yield from report_plots(self, with_data=not pooled.is_pooled(self.fitted_model.model))
            yield from (replace(section, role=Role.CHECKS) for section in self._check.document())
            caption = _FUNNEL.format(numbers.level_percent(self.level))
            yield Plots(caption, panel_by_panel(self._funnel(), ""), Role.CHECKS)
            yield from (replace(each, role=Role.PRIORS) for each in self._sensitivity.document())


@takes(MetaOptions)
def meta(options: MetaOptions) -> Meta:
    """Pool effect sizes whose sampling variances are known, with any moderators and levels."""
    if not isinstance(options.formula, str):
        raise InputError('The formula comes first, as text: meta("yi ~ 1", data).')
    names = "formula", "level", "seed", "prior_odds", "variance", "label", "species"
    given = {name: getattr(options, name) for name in names}
    given["priors"] = (
        dict(options.priors) if isinstance(options.priors, Mapping) else options.priors
    )
    with showing_progress(), serial_blas:
        if options.tree is not None:
            from tercet.inputs.trees.reading import read_tree

            given["tree"] = read_tree(options.tree)
        elif options.species is not None:
            raise InputError("The option species needs a tree. Give one too.")
        table = table_of(options)
        if options.label is not None:
            table.contents(options.label)
        fitted = fitted_to(Specification(family="gaussian", **given), table)
        with fitted.working():
            _ = fitted.fits.problem
    return Meta(fitted)
