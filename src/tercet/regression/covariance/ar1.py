"""ar1(time | g): a correlation of phi^gap between two rows of one group.

Where over a third of the gaps are one step and the rest are whole steps, phi may be negative.
Otherwise time is continuous, and phi is not (Pinheiro and Bates 2000, section 5.3).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tercet.arrays import Array
from tercet.design.frame import Frame
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.messages import listing, quote
from tercet.numerics.compiled import routine
from tercet.regression.covariance.correlated import Correlated
from tercet.regression.covariance.covariance import Covariance
from tercet.regression.covariance.series import ResidualSeries, Series
from tercet.regression.parameters import Parameter, Share, Written
from tercet.regression.response.family import Family
from tercet.regression.sparse.dependence import Dependence, Filling, filled_by
from tercet.regression.sparse.pattern import Effects

LEAST_VARIANCE = 1e-8  # Of a node given its parent. It keeps a phi of 1 an ordinary point.
SHORT_STEP, LONG_STEP = 0.02, 1000  # In the units of time.


@routine
def _fill(given: Filling) -> float:
    """The constants are whether phi has a sign, and then each kind's gap in steps."""
    share, signed = given.values[0], given.constants[0]
    per_step = math.log(abs(2 * share - 1)) if signed else 1 - 1 / share
    for kind in range(given.kinds):
        gap = given.constants[1 + kind]
        log_memory = gap * per_step if gap < math.inf else -math.inf
        sd = math.sqrt(max(-math.expm1(2 * log_memory), LEAST_VARIANCE))
        sign = -1.0 if signed and share < 0.5 and gap % 2 == 1 else 1.0
        given.table[given.width * kind] = 1 / sd
        given.table[given.width * kind + 1] = -sign * math.exp(log_memory) / sd
    return 0.0


@dataclass(frozen=True)
class Memory(Share):
    """The correlation one `step` apart is 2 share - 1 or, without a sign, exp(1 - 1/share)."""

    step: float
    signed: bool
    statable = False

    @property
    def bounded(self) -> bool:
        return not self.signed

    def described_priors(self, written: Written) -> dict[str, str]:
        if self.signed:
            return {self.name: f"uniform(-1, 1) on the correlation of times {self.step:g} apart"}
        return {self.name: f"uniform(0, 1) on 1/(1 - {self.step:g} log(phi))"}

    def printed(self, values: Array) -> list[Array]:
        with np.errstate(divide="ignore"):
            shares = values[:, 0]
            per_step = 2 * shares - 1 if self.signed else np.exp(1 - 1 / shares)
        return [np.sign(per_step) * np.abs(per_step) ** (1 / self.step)]

    def from_printed(self, printed: Mapping[str, float]) -> Array:
        phi, lowest = printed[self.name], -1 if self.signed else 0
        if not lowest <= phi <= 1:
            raise InputError(f"The true value of {self.name} must be between {lowest} and 1.")
        if self.signed:
            return np.array([(1 + math.copysign(abs(phi) ** self.step, phi)) / 2])
        return np.array([1 / (1 - self.step * math.log(phi)) if phi else 0.0])

    def edge_note(self, name: str, value: float) -> str | None:
        if abs(value) == 1:
            return (
                f"The maximum-likelihood estimate of {name} is {value:.0f}, at its limit: the "
                "correlation does not fade with time, as with a random intercept."
            )
        if value == 0 and not self.signed and self.step > SHORT_STEP:
            return (
                f"The maximum-likelihood estimate of {name} is 0, at its limit: with uneven times "
                "it cannot be negative."
            )
        if not SHORT_STEP < self.step < LONG_STEP:
            return (
                f"{name} is the correlation one unit of time apart, but these times are typically "
                f"{self.step:g} apart, so it is too near 0 or 1 to read. Give the time in units "
                "nearer that gap; no other number will change."
            )
        return None


def _memory(gaps: Array) -> Memory:
    steps = gaps / gaps.min()
    if np.abs(steps - steps.round()).max() < 1e-6 and np.mean(steps < 1.5) > 1 / 3:
        return Memory("phi", float(f"{gaps.min():.10g}"), signed=True)
    return Memory("phi", float(f"{np.median(gaps):.10g}"), signed=False)


def _dependence(series: Series, memory: Memory) -> Dependence:
    steps = series.gaps / memory.step
    gaps, kind = np.unique(steps.round() if memory.signed else steps, return_inverse=True)
    return filled_by(_fill, series.members(1), kind, np.append(float(memory.signed), gaps))


@dataclass(frozen=True, kw_only=True, eq=False)
class ResidualAr1(ResidualSeries):
    memory: Memory

    @property
    def share(self) -> Share:
        return self.memory

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (self.memory,)

    @property
    def description(self) -> str:
        return self.series.described("first-order autoregressive", latent=False)

    def dependence(self) -> Dependence:
        return _dependence(self.series, self.memory)


@dataclass(frozen=True, kw_only=True, eq=False)
class LatentAr1(Correlated):
    series: Series
    memory: Memory

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (self.memory,)

    @property
    def description(self) -> str:
        return self.series.described("first-order autoregressive", latent=True)

    def effects(self) -> list[Effects]:
        nodes = np.argsort(self.series.rows)
        return [Effects(nodes, self.columns, _dependence(self.series, self.memory))]


def _with_numbers(series: Series) -> Series:
    """Labels are times only if they are numbers, since their spacing is otherwise a guess."""
    time = series.term.time
    if not isinstance(time, Factor):
        return series
    try:
        return replace(series, times=np.array(time.levels, float)[time.codes])
    except ValueError:
        raise InputError(
            f"{series.term.name} needs to know how far apart the times are, but {time.name} holds "
            f"labels ({listing(map(quote, time.levels[:4]), total=len(time.levels))}). Give the "
            "times as numbers, such as days since the start. Only unstructured() takes labels."
        ) from None


def ar1(series: Series, frame: Frame, family: Family) -> Covariance:
    series, term = _with_numbers(series), series.term
    gaps = series.gaps[series.earlier > 0]
    one_gap = series.earlier.max() == 1 and np.ptp(gaps) < 1e-9 * gaps.max()
    if one_gap and (other := series.has_intercept_in(frame)):
        raise InputError(
            f"With only two times in each {term.grouping.name}, {term.name} and {other} describe "
            "the same correlation. Keep one."
        )
    if family.normal:
        return ResidualAr1(series=series, memory=_memory(gaps))
    return LatentAr1(
        name=term.name,
        grouping=term.grouping,
        effect_names=["ar1"],
        columns=np.ones((1, len(series.rows))),
        to_printed=np.ones((1, 1)),
        parts=(1,),
        series=series,
        memory=_memory(gaps),
    )
