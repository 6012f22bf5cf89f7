"""The priors that a user asked for, checked against the model's parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tercet.design.frame import Frame
from tercet.design.monomials import source_of
from tercet.distributions.priors import read_distribution
from tercet.distributions.shapes import Distribution
from tercet.errors import InputError
from tercet.messages import nearest
from tercet.options.models import PRIOR_SETS
from tercet.regression.covariance.covariance import Covariance
from tercet.regression.response.family import Family

CENTRED_INTERCEPT = "centred Intercept"


@dataclass(frozen=True, slots=True)
class PriorChoice:
    scheme: str = "default"
    stated: dict[str, Distribution] = field(default_factory=dict)  # By parameter.
    written: dict[str, str] = field(default_factory=dict)  # By the name that the user gave.


def _squeezed(name: str) -> str:
    return "".join(name.replace("`", "").split())


@dataclass(frozen=True)
class PriorNames:
    """The names under which one predictor's priors may be stated; for the mean, all the rest's."""

    frame: Frame
    family: Family | None = None
    covariances: Sequence[Covariance] = ()

    @cached_property
    def covered(self) -> dict[str, tuple[Sequence[str], bool]]:
        """The parameters that take each name's distribution, and whether those are positive."""
        fixed = self.frame.fixed
        names: dict[str, tuple[Sequence[str], bool]] = {
            term.name: (term.column_names, False) for term in fixed.terms
        }
        names |= {name: ([name], False) for name in fixed.column_names}
        if self.family and self.family.predictors > 1:  # Those of one would single out a category.
            names = {}
        elif self.family and (self.family.ordered or self.family.partial):
            del names["Intercept"]
        elif fixed.intercept:
            names[CENTRED_INTERCEPT] = ([CENTRED_INTERCEPT], False)
        for covariance in self.covariances:
            if covariance.sd_names:
                names[covariance.name] = (covariance.sd_names, True)
                names |= {name: ([name], True) for name in covariance.sd_names}
        if self.family and self.family.dispersion:
            names[self.family.dispersion.name] = ([self.family.dispersion.name], True)
        return names

    @property
    def _others(self) -> list[str]:
        """Their owners read what is written for them."""
        parameters = (own for each in self.covariances for own in each.parameters)
        names = [name for each in self.covariances for name in each.names]
        return names + [name for parameter in parameters for name in parameter.names]

    def printed(self, given: object) -> str | None:
        """The parameter or term that a prior's name stands for, if this model has it."""
        spellings = {_squeezed(name): name for name in [*self.covered, *self._others]}
        if CENTRED_INTERCEPT in self.covered:
            spellings |= {"centeredIntercept": CENTRED_INTERCEPT, "(Intercept)": "Intercept"}
        typed = _squeezed(str(given))
        if typed not in spellings:  # It may have relevel(f, "b"), as the formula does, for f.
            for node in self.frame.recipe.formula.mentions:
                typed = typed.replace(_squeezed(node.text), _squeezed(source_of(node)))
        return spellings.get(typed)


def unknown_name(given: object, models: Sequence[PriorNames]) -> InputError:
    names = list(dict.fromkeys(name for model in models for name in model.covered))
    near = nearest(str(given), names) or ", ".join(names[:12])
    if any(model.family and model.family.predictors > 1 for model in models):
        return InputError(
            f'A prior was given for "{given}". In a multinomial model only the SDs of group terms '
            "take one, so that no category is singled out. sensitivity() tries other widths."
        )
    where = "the model" if len(models) == 1 else "any of the models"
    return InputError(f'A prior was given for "{given}", which is not in {where}. Try {near}.')


def _scheme(text: str | None, family: Family | None) -> str:
    scheme = (text or "default").strip().lower()
    if scheme not in PRIOR_SETS:
        raise InputError(
            f'There are no priors called "{text}". Choose "default", "jzs" or "flat", or '
            'name each parameter, as in {"dose": "normal(0, 5)"}.'
        )
    if scheme == "jzs" and family and not family.normal:
        raise InputError(
            f"JZS priors are for Gaussian responses, and this model is {family.name}. "
            "The default priors are their counterpart here."
        )
    return scheme


def choose_priors(priors: str | Mapping[str, str] | None, names: PriorNames) -> PriorChoice:
    if priors is None or isinstance(priors, str):
        return PriorChoice(_scheme(priors, names.family))
    if not isinstance(priors, Mapping):
        raise InputError(
            'Give priors as "jzs", "flat", or a dict such as {"dose": "normal(0, 5)"}.'
        )
    choice = PriorChoice()
    for given, text in priors.items():
        if (name := names.printed(given)) is None:
            raise unknown_name(given, [names])
        if not isinstance(text, str):
            raise InputError(f'Write the prior for {name} as text, such as "normal(0, 5)".')
        choice.written[name] = text.strip()
    distributed = [name for name in choice.written if name in names.covered]
    # A single coefficient's prior overrides its term's.
    for name in sorted(distributed, key=lambda name: name in names.covered[name][0]):
        covered, positive = names.covered[name]
        distribution = read_distribution(name, choice.written[name], positive)
        choice.stated.update(dict.fromkeys(covered, distribution))
    if {"Intercept", CENTRED_INTERCEPT} <= choice.stated.keys():
        raise InputError(f'Give a prior for "Intercept" or for "{CENTRED_INTERCEPT}", not both.')
    return choice
