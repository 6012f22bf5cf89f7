"""Fits the wider models that doubts call for, and puts a fit's doubts as a trial takes them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tercet.errors import InputError
from tercet.regression.answers.fitted import FittedModel, fitted_to
from tercet.regression.doubts.claims import Change, Claim, Suspicion
from tercet.regression.doubts.registry import suspicions
from tercet.regression.likelihood.fits import alike
from tercet.regression.parameters import Contrast
from tercet.results.rows import TestRow
from tercet.results.trial import Doubt, Wider

# Puts the original question to a wider model, which the text describes.
Asking = Callable[[FittedModel, str, Suspicion], Wider]


def _described(wider: FittedModel, change: Change) -> str:
    asked = wider.model.asked
    shown = {"family": None if asked.family in (None, "gaussian") else asked.family}
    shown |= {"dispersion": asked.dispersion, "zi": asked.zi, "hurdle": asked.hurdle}
    options = [f'{name}="{value}"' for name, value in shown.items() if value]
    return ", ".join([asked.formula.strip(), *options, *filter(None, [change.remark])])


def _stated(written: FittedModel) -> list[Any]:
    """The user's priors and then, for a model that lacks some parameters, those of the mean."""
    priors, model = written.model.asked.priors, written.model
    if not isinstance(priors, Mapping):
        return [priors]
    gone = {*model.scale_names, *(each.name for each in model.covariances)}
    return [priors, {name: text for name, text in priors.items() if str(name).strip() not in gone}]


def _fitted(written: FittedModel, change: Change) -> FittedModel | None:
    """None if the model is refused, or its fit fails."""
    if (key := repr([change.options, change.table and change.table.names])) in written.widenings:
        return written.widenings[key]
    model, found = written.model, None
    rows = written.rows if change.rows is None else change.rows
    for priors in _stated(written):
        asked = replace(model.asked, **{"quadrature": None, "priors": priors, **change.options})
        try:
            wider = fitted_to(asked, change.table or model.table, rows)
            with wider.working():
                found = wider if wider.has_maximum and wider.tests.estimate.converged else None
        except InputError:
            continue
        break
    written.widenings[key] = found
    return found


def _widened(written: FittedModel, suspicion: Suspicion, ask: Asking) -> Wider | None:
    for changes in suspicion.wider():
        found = [(wider, change) for change in changes if (wider := _fitted(written, change))]
        if found:
            # They share their mean, so AIC differs only by these.
            fits = alike([wider.fits for wider, _ in found])
            merits = [each.best.estimate.loglik - each.model.scale_count for each in fits]
            wider, change = found[merits.index(max(merits))]
            return replace(ask(wider, _described(wider, change), suspicion), blames=change.blames)
    return None


def _tested(fitted: FittedModel, claim: Claim) -> TestRow:
    tests = fitted.tests
    return tests.term(claim.term) if claim.term else tests.single(Contrast(claim.contrast))


def doubts_about(fitted: FittedModel, claim: Claim, ask: Asking) -> Iterator[Doubt]:
    for each in suspicions(fitted.model, claim):
        if each.applies and not each.applies(fitted.fits, _tested(fitted, claim).p):
            continue
        is_screened = each.screened and fitted.model.family.predictors == 1
        screen = partial(fitted.screens.screened, claim, each) if is_screened else None
        widen = partial(_widened, fitted, each, ask)
        yield Doubt(each.assumption, each.reason, screen, widen, each.advice)
