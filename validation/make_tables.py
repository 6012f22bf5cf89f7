"""Simulate the tables in stored/. Their answers must be made again afterwards."""

import numpy as np
import pandas as pd
from cases import SAMPLED, TINY, split_group
from responses import draw_response
from study import generator


def simulate(case, rows, units):
    """Covariates are off-centre and factors unbalanced, so that errors of scaling show."""
    rng = generator(case.name)
    labels = {"a": units, "b": units // 2 + 1, "f": 3}
    table = pd.DataFrame(
        {
            name: [f"{name}{k:02}" for k in rng.permutation(np.arange(rows) % (n + 1) % n)]
            for name, n in labels.items()
        }
    )
    eta, columns = np.full(rows, 0.3), {"1": np.ones((rows, 1))}
    for term in case.terms:
        if term in labels:
            columns[term] = pd.get_dummies(table[term]).to_numpy(float)
        else:
            columns[term] = rng.normal(size=(rows, 1))
            table[term] = (3 + 2 * columns[term][:, 0]).round(1)
        eta += columns[term] @ rng.normal(0, 0.4, columns[term].shape[1])
    for slope, grouping in map(split_group, case.groups):
        codes = pd.factorize(table[grouping])[0]
        for effect in sorted({"1", slope}):
            effects = rng.normal(0, 0.7, (units, columns[effect].shape[1]))
            eta += (columns[effect] * effects[codes]).sum(axis=1)
    used = [*case.terms, *(split_group(term)[1] for term in case.groups)]
    return table[used].assign(y=draw_response(case.family, eta, rng))


if __name__ == "__main__":
    for case in SAMPLED:
        if not case.file:
            simulate(case, 120 if case.groups else 200, 10).to_csv(case.path, index=False)
    for case in TINY:
        rows = 12 if case.family != "binomial" else 24 if "f" in case.terms else 18
        simulate(case, rows, 3).to_csv(case.path, index=False)
