"""Compare tercet's answers, averaged over seeds, with stored ones."""

import numpy as np
from study import Row

import tercet as tc

MOST_ERRORS = 4
SEEDS = 5


def compare(measure, seeds, case):
    """`measure(fit, stored)` gives a value and its Monte Carlo error for each stored name."""
    stored = case.stored()
    fits = (tc.fit(case.formula, case.path, family=case.family, seed=s) for s in range(seeds))
    runs = [measure(fit, stored) for fit in fits]
    gaps, distances = {}, {}
    for name, expected in stored.items():
        values, errors = np.transpose([(run[name]["value"], run[name]["error"]) for run in runs])
        gaps[name] = values.mean() - expected["value"]
        distances[name] = gaps[name] / np.hypot(np.linalg.norm(errors) / seeds, expected["error"])
    worst = max(distances, key=lambda name: abs(distances[name]))
    cells = {
        "Case": case.name,
        "Numbers": str(len(stored)),
        "RMS z": f"{np.sqrt(np.mean(np.square(list(distances.values())))):.2f}",
        "Worst z": f"{distances[worst]:+.1f}",
        "Where": worst,
        "Difference": f"{gaps[worst]:+.4f}",
    }
    return Row(cells, all(abs(z) <= MOST_ERRORS for z in distances.values()))
