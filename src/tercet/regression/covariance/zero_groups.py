"""Group terms in the formula of the extra zeros. They are independent of those of the counts."""

from dataclasses import dataclass
from functools import cached_property

from tercet.arrays import Array
from tercet.design.terms import Factor
from tercet.regression.covariance.correlated import Correlated, correlation_names
from tercet.regression.covariance.covariance import Covariance, one_level
from tercet.regression.covariance.groups import Block


@dataclass(frozen=True, kw_only=True, eq=False)
class OfZeros(Correlated):
    block: Block
    prefix: str

    correlates_rows = False

    @classmethod
    def of(cls, block: Block, prefix: str) -> "OfZeros":
        kept = ("grouping", "effect_names", "columns", "to_printed", "parts")
        known = {name: getattr(block, name) for name in kept}
        return cls(name=prefix + block.name, block=block, prefix=prefix, **known)

    @cached_property
    def sd_names(self) -> tuple[str, ...]:
        return tuple(self.prefix + name for name in self.block.sd_names)

    @cached_property
    def correlation_names(self) -> tuple[str, ...]:
        names = correlation_names(self.effect_names, self.grouping.name)
        return tuple(self.prefix + name for name in names)

    @property
    def intercept_groupings(self) -> tuple[Factor | None, ...]:
        return (one_level(len(self.grouping.codes)),) * len(self.columns)

    def same_as(self, other: Covariance) -> bool:
        return isinstance(other, OfZeros) and self.block.name == other.block.name

    def units(self) -> list[tuple[Factor, Array]]:
        return []

    def variances(self, factors: Array) -> dict[str, Array]:
        return {}
