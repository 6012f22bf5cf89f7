"""How flexible each fitted curve turned out to be."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tercet.regression.answers.fitted import FittedModel

NEARLY_ALL = 0.9  # Of the bends that k allows.


def smooth_table(fitted: FittedModel) -> pd.DataFrame:
    """The straight line counts for 1. A Gaussian response's variances are by REML."""
    smooths = [each.smooth for each in fitted.model.wiggles for _ in each.sizes]
    lines = np.array([not each.bends.is_cyclic for each in smooths], int)
    edf = lines + (fitted.bends.degrees if fitted.tests.estimate.converged else np.nan)
    names = [name for each in fitted.model.wiggles for name in each.smooth.curves]
    return pd.DataFrame({"edf": edf, "most": lines + [len(x.columns) for x in smooths]}, names)


def stiff_curves(fitted: FittedModel) -> Iterator[str]:
    if not fitted.model.wiggles:
        return
    table = smooth_table(fitted)
    for smooth in (each.smooth for each in fitted.model.wiggles):
        own = table.loc[smooth.curves]
        edf, most = own["edf"].max(), own["most"].max()
        could_grow = len(np.unique(smooth.x.values)) > most + 2
        if edf > NEARLY_ALL * most + 0.1 and could_grow:
            yield (
                f"{smooth.name} uses {edf:.1f} of its {most} degrees of freedom, so its curve may "
                f"be too stiff to follow the data. Try k = {2 * (most + 1)}."
            )
