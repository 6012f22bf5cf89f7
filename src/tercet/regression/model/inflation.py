"""Zero inflation and hurdles: a logistic model for whether a count is replaced by zero."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tercet.arrays import Array
from tercet.errors import InputError
from tercet.regression.model.predictor import SidePredictor
from tercet.regression.parameters import Contrast
from tercet.regression.response.family import Family
from tercet.regression.response.laws import RowLaws
from tercet.regression.response.links import LOGIT
from tercet.regression.response.response import Response

LARGEST_LOG_ODDS = 5.0  # At a posterior's mode.


class Inflation(SidePredictor):
    option, title, example = "zi", "zero inflation", "habitat"
    scale_name, verb = "log odds", "inflate"
    spread = math.sqrt(LOGIT.noise_variance)
    endless_note = (
        "In some or all rows the best share of extra zeros is 0 or 1, so a zi coefficient is "
        "infinite, with no standard error and an open interval. If it is 0, the counts alone "
        "explain those zeros. The posterior is finite only because of the prior."
    )

    @classmethod
    def check_family(cls, family: Family, response: Response) -> None:
        if not family.inflatable or family.quasi:
            raise InputError(
                f"The option {cls.option} is for counts, as in the poisson and negbin families, "
                f"not {family.name}. With zeros, use tweedie for amounts and ordbeta for shares."
            )
        if family.truncated and cls is Inflation:
            raise InputError(f"All the zeros of the {family.name} family are extra. Give hurdle.")
        if response.y.all():
            raise InputError(
                f'"{response.name}" has no zeros, so there are none to {cls.verb}. Leave out '
                f"{cls.option}."
            )

    @property
    def start(self) -> Array:
        zeros = max(int((self.response.y == 0).sum()), 1) / len(self.response.y)
        return math.log(zeros / 2) * self.basis.mean(axis=1)

    def moderated(self, values: Array) -> Array:
        log_odds = np.clip(values @ self.basis, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        return self.basis @ log_odds / len(log_odds)

    def applied(self, laws: RowLaws, linear: Array) -> RowLaws:
        return replace(laws, log_odds=linear)

    def contrasts(self, intercept: Array) -> Mapping[str, Contrast | None]:
        none = np.zeros_like(intercept)
        return {
            self.named(name): None
            if row is None
            else Contrast(none, np.append(0, row @ self.columns))
            for name, row in self.coefficient_rows.items()
        }


class Hurdle(Inflation):
    """Of a truncated family, so that every zero is an extra one."""

    option, title, verb = "hurdle", "hurdle", "model"
    endless_note = (
        "Some rows are all zeros, or have none, so a hurdle coefficient is infinite, with no "
        "standard error and an open interval. The posterior is finite only because of the prior."
    )

    @property
    def start(self) -> Array:
        zeros = np.clip(np.mean(self.response.y == 0), 0.01, 0.99)
        return math.log(zeros / (1 - zeros)) * self.basis.mean(axis=1)
