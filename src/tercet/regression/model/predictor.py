"""Linear predictors: the mean's, and those of a family's other parameters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.build_frame import build_frame
from tercet.design.design import Design
from tercet.design.frame import Frame
from tercet.design.terms import Factor, Term
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.regression.model.stated_priors import PriorChoice, PriorNames, choose_priors
from tercet.regression.parameters import Parameter
from tercet.regression.response.family import Family
from tercet.regression.response.laws import RowLaws
from tercet.regression.response.response import Response


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictor:
    frame: Frame
    design: Design
    priors: PriorChoice
    terms: tuple[Term, ...]  # Those of the formula that this model keeps.
    flat_intercept: bool
    # For each latent effect: its grouping if it is a random intercept, and else None.
    intercept_groupings: tuple[Factor | None, ...] = ()
    larger: Design | None = None  # Of a model that this is part of, and takes its priors from.
    widths: Mapping[str, float] = field(default_factory=dict)  # Multiply terms' default priors.

    @property
    def coefficient_rows(self) -> dict[str, Array | None]:
        """Each printed coefficient in the design's basis, or None if it cannot be estimated."""
        design = self.design
        rows = zip(design.predictors.column_names, design.contrasts, design.estimable, strict=True)
        return {name: row if known else None for name, row, known in rows}


@dataclass(frozen=True, kw_only=True, eq=False)
class SidePredictor(Predictor, Parameter):
    """Of anything but the mean. Its coefficients, in `basis`, are among the extras."""

    formula: str
    family: Family
    response: Response

    option: ClassVar[str]  # Its name for users, which also leads the names of its terms.
    title: ClassVar[str]
    example: ClassVar[str]
    # Whether it multiplies the dispersion, which then stands for its intercept.
    scales_dispersion: ClassVar[bool] = False

    @classmethod
    def read(cls, text: object, formula: str, table: Table, rows: Indices) -> Frame:
        left, tilde, right = str(text).rpartition("~")
        if left.strip() or not isinstance(text, str):
            raise InputError(
                f'Write {cls.option} as a formula without a response, such as "~ 1" or '
                f'"~ {cls.example}".'
            )
        response = formula.partition("~")[0]
        try:
            frame = build_frame(f"{response}~{right}", table, rows=rows, censorable=True)
        except InputError as error:
            # The response is only borrowed, and must not appear in a suggested spelling.
            problem = str(error).replace(f"{response.lstrip()}~", "~")
            raise InputError(f"In the {cls.title}: {problem}") from None
        if (
            (frame.groups and cls.scales_dispersion)
            or frame.series
            or frame.smooths
            or frame.space
            or frame.strata
            or frame.offset.any()
            or not frame.fixed.intercept
        ):
            raise InputError(
                f'The {cls.title} "{tilde}{right}" takes only an intercept'
                f"{' and fixed' if cls.scales_dispersion else ', fixed and group'} terms. Remove "
                "any other term, offset, 0 or - 1. For a curve, use ns(x, 3)."
            )
        return frame

    @classmethod
    def check_family(cls, family: Family, response: Response) -> None:
        """Refuse one that cannot have this predictor."""
        raise NotImplementedError

    @classmethod
    def named(cls, name: str) -> str:
        return f"{cls.option}:{name}"

    @classmethod
    def owns_prior(cls, name: str) -> bool:
        """Those of its group terms are the model's."""
        return name.startswith(cls.named("")) and not re.search(r"\(.*\|.*\)$", name)

    @classmethod
    def chosen_priors(cls, priors: str | Mapping[str, str] | None, frame: Frame) -> PriorChoice:
        """Those of the model's that are for it."""
        if isinstance(priors, Mapping):
            prefix = cls.named("")
            named = {str(name).strip(): text for name, text in priors.items()}
            priors = {n.removeprefix(prefix): named[n] for n in named if cls.owns_prior(n)}
        return choose_priors(priors, PriorNames(frame))

    @property
    def scale_name(self) -> str:
        """Of its values, such as "log odds"."""
        raise NotImplementedError

    @property
    def spread(self) -> float:
        """The scale s of its effects' default priors."""
        raise NotImplementedError

    @property
    def endless_note(self) -> str:
        """What to say where a coefficient of its own has no finite estimate."""
        raise NotImplementedError

    def check_rows(self) -> None:
        """Refuse a response that cannot inform its terms."""

    def applied(self, laws: RowLaws, linear: Array) -> RowLaws:
        """The rows' distributions, given its coefficients times their basis."""
        raise NotImplementedError

    def keeping(self, terms: tuple[Term, ...]) -> Self:
        return replace(self, terms=terms)

    @cached_property
    def columns(self) -> Array:
        """What its coefficients multiply, in the design's basis, whose first row is constant."""
        whole = len(self.terms) == len(self.frame.fixed.terms)
        columns = np.eye(self.design.rank) if whole else self.design.subspace(self.terms)
        return columns[:, 1:] if self.scales_dispersion else columns

    @cached_property
    def basis(self) -> Array:
        return self.columns.T @ self.design.basis

    @property
    def to_values(self) -> Array:
        """From printed effects in the design's basis."""
        return self.columns.T

    @property
    def size(self) -> int:
        return self.columns.shape[1]

    def theta(self, values: Array) -> Array:
        """But for the linear map that its priors set."""
        return values
