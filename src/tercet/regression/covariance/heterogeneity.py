"""How far true effects differ between rows whose sampling variances are known."""

import numpy as np

from tercet.arrays import Array
from tercet.design.terms import Factor
from tercet.regression.covariance.correlated import Correlated

TERM, TAU = "heterogeneity", "tau"


class Heterogeneity(Correlated):
    is_term = True
    sd_names = (TAU,)

    @classmethod
    def of(cls, rows: int) -> "Heterogeneity":
        each = Factor("row", np.arange(rows), ("",) * rows)
        ones = {"columns": np.ones((1, rows)), "to_printed": np.ones((1, 1))}
        return cls(name=TERM, grouping=each, effect_names=["1"], parts=(1,), **ones)

    def units(self) -> list[tuple[Factor, Array]]:
        """None: a row's own effect is like its noise, and no level above it."""
        return []

    def edge_note(self, name: str, value: float) -> str | None:
        if value:
            return None
        return (
            "The maximum-likelihood estimate of tau is zero. That does not show that the rows "
            "share one true effect: its intervals say how large it could still be."
        )
