"""How far true effects differ between rows whose sampling variances are known."""

import numpy as np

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

    def edge_note(self, name: str, value: float) -> str | None:
        if value:
            return None
        return (
            "The maximum-likelihood estimate of tau is zero: the rows differ no more than their "
            "sampling errors explain. Its intervals show how large it could still be."
        )
