"""False-positive rates.

No fixed term has an effect. Each test should give p < 0.05 in 3-7% of data sets.
"""

import math
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
from responses import draw_response
from study import Row, generator

import tercet as tc

LEVEL, LOWEST, HIGHEST = 0.05, 0.03, 0.07
REPLICATES, MOST_ROUNDS = 1000, 4
MOST_UNANSWERED = 0.01
INTERCEPTS = {"gaussian": 0.0, "poisson": 1.0, "negbin": 1.5, "binomial": 0.0}
TESTS = {"treatment": "Treatment", "x": "Covariate", "(1|g)": "Variance"}


@dataclass(frozen=True)
class Cell:
    family: str
    kind: str  # "intercepts", "slopes", "variance" or "ungrouped".
    groups: int
    levels: int
    rows: tuple[int, int]  # In the first group and the last.
    sd: float = 0.0
    trials: int = 1

    @property
    def name(self):
        family = self.family
        if family == "binomial":
            family = "binary" if self.trials == 1 else f"binomial of {self.trials}"
        rows = "-".join(map(str, sorted(set(self.rows))))
        if self.kind == "ungrouped":
            return f"{family}, ungrouped, {self.levels} levels of {rows}"
        design = f"{self.groups} groups of {rows}, {self.levels} levels, SD {self.sd:g}"
        return f"{family}, {self.kind}, {design}"

    @property
    def formula(self):
        response = "y" if self.trials == 1 else f"cbind(y, {self.trials} - y)"
        groups = {"ungrouped": "", "slopes": " + x + (x|g)"}.get(self.kind, " + x + (1|g)")
        return f"{response} ~ treatment{groups}"

    @property
    def lowest(self):
        """A test may be conservative if a variance is truly zero, or with only a few 0s and 1s."""
        binary = self.family == "binomial" and self.trials == 1
        excused = binary if self.kind == "ungrouped" else self.kind != "variance" and not self.sd
        return 0.0 if excused else LOWEST

    def simulate(self, rng):
        sizes = np.linspace(*self.rows, self.groups).round().astype(int)
        g = np.repeat(np.arange(self.groups), sizes)
        x = rng.normal(size=len(g))
        intercepts, slopes = rng.normal(0, self.sd, (2, self.groups))
        eta = INTERCEPTS[self.family] + intercepts[g] + (self.kind == "slopes") * slopes[g] * x
        y = draw_response(self.family, eta, rng, self.trials)
        return {"y": y, "x": x, "g": g, "treatment": np.array(list("abc"))[g % self.levels]}


def cells():
    designs = [(6, 2, (5, 5)), (6, 3, (20, 20)), (8, 2, (5, 20)), (10, 3, (10, 10))]
    for family in INTERCEPTS:
        for design in designs:
            yield from (Cell(family, "intercepts", *design, sd) for sd in (0.5, 1))
        yield Cell(family, "intercepts", 8, 2, (10, 10), 0)
    for family in ("gaussian", "poisson", "binomial"):
        yield from (Cell(family, "slopes", groups, 2, (15, 15), 0.5) for groups in (6, 8, 10))
        yield Cell(family, "slopes", 8, 2, (15, 15), 1)
    yield Cell("gaussian", "slopes", 9, 3, (5, 20), 0.5)
    for family, trials in [("binomial", 1), ("binomial", 10), ("poisson", 1), ("negbin", 1)]:
        yield from (Cell(family, "ungrouped", 2, 2, (n, n), trials=trials) for n in (3, 5, 10))
    yield from (Cell(family, "variance", 8, 2, (5, 5)) for family in ("gaussian", "poisson"))


def _outcomes(cell, replicate):
    """The tests that rejected, or the reason that there was no answer."""
    data = cell.simulate(generator(cell.name, replicate))
    try:
        fit = tc.fit(cell.formula, data, family=cell.family, seed=replicate)
        p = (fit.groups() if cell.kind == "variance" else fit).frequentist.terms["p"]
    except tc.InputError:
        return {"refused": 1}
    except Exception as error:
        print(f"{cell.name}, replicate {replicate}: {error!r}", file=sys.stderr)
        return {"crashed": 1}
    return {**{test: int(value < LEVEL) for test, value in p.items()}, "nan": int(p.isna().any())}


def _is_close(cell, rate, count):
    error = math.sqrt(LEVEL * (1 - LEVEL) / count)
    return any(abs(rate - limit) < error for limit in (cell.lowest, HIGHEST) if limit)


def _row(replicates, cell):
    counts, done = Counter(), 0
    for _ in range(MOST_ROUNDS):
        for replicate in range(done, done + replicates):
            counts.update(_outcomes(cell, replicate))
        done += replicates
        rates = {test: counts[test] / done for test in TESTS if test in counts}
        if not any(_is_close(cell, rate, done) for rate in rates.values()):
            break
    shown = {title: f"{rates[test]:.1%}" if test in rates else "" for test, title in TESTS.items()}
    faults = "/".join(str(counts[kind]) for kind in ("refused", "nan", "crashed"))
    held = bool(rates) and all(cell.lowest <= rate <= HIGHEST for rate in rates.values())
    return Row(
        {"Design": cell.name, "Data sets": str(done), **shown, "Refused/NaN/crashed": faults},
        held and not counts["crashed"] and counts["nan"] <= MOST_UNANSWERED * done,
    )


def rows(options):
    return options.each(partial(_row, options.replicates or REPLICATES), cells())
