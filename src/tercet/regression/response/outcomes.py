"""The kind of family whose response is successes out of trials."""

from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from tercet.arrays import Array, Mask
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.inputs.columns.numerals import as_levels
from tercet.messages import listing, quote
from tercet.regression.response.family import Family
from tercet.regression.response.links import LOGIT, Link
from tercet.regression.response.response import Response, Source

_SUCCESS_WORDS = frozenset(
    {"yes", "y", "true", "t", "present", "positive", "pos", "success", "1", "+"}
)
_FAILURE_WORDS = frozenset(
    {"no", "n", "false", "f", "absent", "negative", "neg", "failure", "0", "-"}
)
# Each row's share of successes, what one is, and notes.
Shares = tuple[Array, str, tuple[str, ...]]


def two_values(values: Array) -> tuple[float, float] | None:
    low, high = values.min(), values.max()
    return (low, high) if low < high and ((values == low) | (values == high)).all() else None


def _choose_success(source: Source, levels: tuple[str, ...]) -> int:
    name, success = source.name, source.success
    if len(levels) == 1:
        raise source.constant(f'"{levels[0]}"')
    if len(levels) > 2:
        shown = listing(map(quote, levels[:5]), total=len(levels))
        raise InputError(
            f'The response "{name}" has {len(levels):,} values ({shown}), but a binomial model '
            f'needs two. Correct any stray value, use the family "multinomial" or "ordinal", or '
            f'model one against the rest: I({name} == "'
            f'{levels[-1][:30]}").'
        )
    if success is not None:
        wanted = f"{success:g}" if isinstance(success, float) else str(success)
        (wanted,) = as_levels([wanted], levels)
        for spellings in (levels, [level.lower() for level in levels]):
            for candidate in (wanted, wanted.lower()):
                if candidate in spellings:
                    return spellings.index(candidate)
        raise InputError(
            f'"{wanted}" is not a value of "{name}". '
            f'Success must be "{levels[0]}" or "{levels[1]}".'
        )
    # Sorting would put "Yes" before "no", and "+" before "-".
    first, second = (level.lower() for level in levels)
    return 0 if first in _SUCCESS_WORDS and second in _FAILURE_WORDS else 1


def _binary(source: Source, second: Mask, levels: tuple[str, ...]) -> Shares:
    chosen = _choose_success(source, levels)
    success, other = levels[chosen], levels[1 - chosen]
    notes: tuple[str, ...] = ()
    if source.success is None and success.lower() not in _SUCCESS_WORDS:
        notes = (f'To model "{other}" in place of "{success}", set success to "{other}".',)
    return (second == bool(chosen)).astype(float), f"{source.name} = {success}", notes


def _shares(source: Source, values: Array) -> Shares:
    name, pair = source.name, two_values(values)
    found: Shares = values, f"the share of trials given by {name}", ()
    if pair and (pair == (0, 1) or source.frame.weights is None or pair[0] < 0 or pair[1] > 1):
        found = _binary(source, values == pair[1], tuple(f"{value:.15g}" for value in pair))
    elif source.success is not None:
        raise InputError(f'Success picks one of two values, but "{name}" does not have two.')
    advice = (
        "Correct any third value. For counts out of a total write cbind(successes, failures), "
        "or give proportions with the trials as weights."
    )
    share = found[0]
    source.refuse((share < 0) | (share > 1), share, f'"{name}" must lie from 0 to 1', advice)
    return found


def log_ways(y: Array, trials: Array) -> Array:
    return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)


class Outcomes(Family):
    links: ClassVar[tuple[Link, ...]] = (LOGIT,)
    categorical = True
    if_misshapen = "a group term with one level for each row"

    def _check_pairs(self, source: Source, pairs: Array) -> None:
        name = source.name
        if source.frame.weights is not None or source.success is not None:
            raise InputError(
                f"{name} already gives the successes and the trials. Leave out weights and success."
            )
        advice = "Write cbind(successes, failures); failures are total - successes."
        for column in pairs:
            source.refuse(column < 0, column, f"The counts in {name} cannot be negative", advice)
            if not self.quasi:
                source.whole(column, f"The counts in {name} must be", advice)

    def read(self, source: Source) -> Response:
        variable, weights, name = source.frame.response, source.frame.weights, source.name
        size = np.ones(len(source.frame.rows)) if weights is None else weights
        if weights is not None and not self.quasi:
            size = source.whole(size, "Binomial weights are trials and must be", "Give the trials.")
        if isinstance(variable, Factor):
            share, counted, notes = _binary(source, variable.codes == 1, variable.levels)
        elif len(variable.values) == 2:
            self._check_pairs(source, variable.values)
            size = variable.values.sum(axis=0)
            share, counted, notes = variable.values[0] / size, f"the first count of {name}", ()
        else:
            share, counted, notes = _shares(source, variable.values[0])
        y, advice = share * size, "Write cbind(successes, failures), or give the trials as weights."
        if not self.quasi and weights is None:
            y = source.whole(y, f'"{name}" must be', advice)
        elif not self.quasi:  # A proportion printed to three decimals still names its count.
            slack = np.minimum(5.1e-4 * size, 0.5)
            y = source.whole(y, f'"{name}" times its trials must give', advice, slack)
        if not y.any() or (y == size).all():
            raise source.constant("a success" if y.any() else "a failure")
        return Response(name=name, y=y, size=size, success=counted, notes=notes)

    def observed(self, y: Array, size: Array) -> Array:
        return y / size

    def smoothed(self, response: Response) -> Array:
        return (response.y + 0.5) / (response.size + 1)

    def extremes(self, response: Response) -> dict[str, Array]:
        return {"no successes": response.y, "only successes": response.failures}
