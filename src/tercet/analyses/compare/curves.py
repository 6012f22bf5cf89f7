"""Several curves through the same rows, ranked by AIC and by their evidence."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from tercet.analyses.compare.comparison import ITSELF, Comparison
from tercet.analyses.curves.curve import Curve
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.testing import units_of
from tercet.errors import InputError
from tercet.inference.precision import UNKNOWN, Evidence, judged
from tercet.messages import Code, has_code


def _parts(model: Model) -> list[str]:
    rows = model.rows
    own = ", ".join(name for name in model.names if name in model.separate)
    dispersion = [rows.by.name] * model.sigma_by_level + [model.sigma_trend]
    return [
        model.shape.words if not model.shape.is_written else model.shape.text.format(),
        ", ".join(f"{n} = {x:g}" for n, x in model.fixed.items() if n not in model.shape.known),
        own and f"{own} by {rows.by.name}",
        f"{', '.join(model.random)} varying with {rows.grouping}" if rows.group else "",
        rows.family,
        f"dispersion ~ {' + '.join(filter(None, dispersion))}" * any(dispersion),
    ]


def _names(models: Sequence[Model]) -> list[str]:
    """The shape, with whatever else tells them apart."""
    parts = list(map(_parts, models))
    differing = [j for j, own in enumerate(zip(*parts, strict=True)) if not j or len(set(own)) > 1]
    return ["; ".join(own[j] for j in differing if own[j]) for own in parts]


def _constraints(smaller: Model, larger: Model) -> list[str] | None:
    """The parameters that the first fixes or shares, if that is all that sets it apart."""

    def fixed(model: Model) -> dict[str, float]:  # The five-parameter curve holds the others.
        return ({"asymmetry": 1.0} if "asymmetry" not in model.shape.kinds else {}) | dict(
            model.fixed
        )

    def setting(model: Model) -> tuple[Any, ...]:
        family = "ec50" if model.shape.position == "ec50" else model.shape.text
        return family, model.rows.across, [extra.name for extra in model.extras]

    is_split_alike = not smaller.separate or smaller.rows.by.name == larger.rows.by.name
    is_inside = (
        fixed(larger).items() <= fixed(smaller).items() and smaller.separate <= larger.separate
    )
    if not (setting(smaller) == setting(larger) and is_split_alike and is_inside):
        return None
    # A chance fixed at 0 or 1 is on a boundary, where the usual reference does not hold.
    freed = [each for each in larger.parameters if each.name in smaller.fixed]
    if any(each.link == "logit" and smaller.fixed[each.name] in (0, 1) for each in freed):
        return None
    return [
        n for n in larger.names if n not in smaller.names or n in larger.separate - smaller.separate
    ]


class CurveComparison(Comparison):
    def __init__(self, curves: Sequence[Curve], criterion: str) -> None:
        self._models = models = [each.fitted_curve.model for each in curves]
        first = models[0].rows
        for other in (model.rows for model in models[1:]):
            if other.is_share != first.is_share or not np.array_equal(
                [other.y, other.sides], [first.y, first.sides]
            ):
                raise InputError(
                    "These curves are not of the same responses, so they cannot be compared. Fit "
                    "them all to one table, without the rows that any of them drops."
                )
        super().__init__(curves, _names(models), [], criterion)

    def _against_first(self) -> tuple[list[Evidence], list[str]]:
        def improper(curve: Curve) -> set[str]:
            sigmas = {e.name for e in curve.fitted_curve.model.extras if e.kind == "sigma"}
            return sigmas - set(curve.fitted_curve.stated)

        first, factors = self.fits[0], [ITSELF]
        for other in self.fits[1:]:
            own, base = other.bayes, first.bayes
            error = float(np.hypot(own.log_evidence_error, base.log_evidence_error))
            found = judged(own.log_evidence - base.log_evidence, error)
            factors.append(found if improper(other) == improper(first) else UNKNOWN)
        note = Code.NO_ANSWER.note(
            "There is no Bayes factor between curves with different sets of sigmas, whose default "
            "priors are improper. State a prior for each sigma."
        )
        return factors, [note] if any(found is UNKNOWN for found in factors) else []

    def _nested(self) -> list[list[Any]]:
        found = []
        for a, b in permutations(range(len(self.fits)), 2):
            smaller, larger = self._models[a], self._models[b]
            if names := _constraints(smaller, larger):
                ratio = max(self.fits[b].likelihood.loglik - self.fits[a].likelihood.loglik, 0.0)
                units = units_of(larger, names, set(names) <= set(smaller.names))
                is_plain = larger.is_least_squares
                test = units.test(2 * ratio, larger.size - smaller.size, is_plain).completed()
                found.append([self._names[a], self._names[b], *test])
        return found

    def _model_notes(self) -> Iterator[str]:
        for number, curve in enumerate(self.fits, 1):
            failed = (
                note for note in curve.frequentist.notes if has_code(note, Code.NOT_CONVERGED)
            )
            yield from (f"Model {number}: {note}" for note in failed)
