"""Time smooths, space and the newer families beside R, and a smooth as its rows grow tenfold.

    python benchmarks/field.py [--rscript PATH] [--match TEXT]

Both tools start from a table in memory and find the maximum likelihood. The quickest peer counts.
"""

import argparse
import math
import resource
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from curves import heading, least_time, printed

import tercet as tc

DATA = Path(__file__).parents[1] / "tests" / "data"
IN_R = """suppressMessages({{library({package}); d <- read.csv("{file}", stringsAsFactors = TRUE)}})
once <- function() system.time(suppressWarnings({call}))[[3]]
first <- once(); cat(if (first > 3) first else min(replicate(5, once())))"""


def curved(rows):
    rng = np.random.default_rng(1)
    x, z = rng.random((2, rows))
    g, eta = rng.integers(30, size=rows), np.sin(6 * x) + (z - 0.5) ** 2
    eta += rng.normal(0, 0.3, 30)[g]
    columns = {"x": x, "z": z, "g": [f"g{each}" for each in g]}
    return pd.DataFrame(columns | {"y": rng.normal(eta), "count": rng.poisson(np.exp(eta))})


def mapped(rows):
    rng = np.random.default_rng(2)
    east, north, x = rng.random((3, rows))
    waves = rng.standard_t(1, (2, 400)) / 0.15
    eta = np.cos(np.outer(east, waves[0]) + np.outer(north, waves[1]) + 7 * rng.random(400))
    eta = eta.sum(axis=1) / 20 + x
    columns = {"east": east, "north": north, "x": x}
    return pd.DataFrame(columns | {"y": rng.normal(eta, 0.4), "count": rng.poisson(np.exp(eta))})


def by_mgcv(formula, family, rows):
    calls = {"gam": f'gam({formula}, {family}, d, method = "ML")'} if rows <= 100_000 else {}
    calls["bam"] = f"bam({formula}, {family}, d)"
    calls["bam, discrete"] = f"bam({formula}, {family}, d, discrete = TRUE)"
    return {name: ("mgcv", call) for name, call in calls.items()}


def by_tmb(formula, more):
    return {"glmmTMB": ("glmmTMB", f"glmmTMB({formula}, d, {more})")}


def cases():
    """Each one's name, a function for its table, our formula and options, and the peers' calls."""
    for rows in (1_000, 10_000, 1_000_000):
        for left, family in ("y", "gaussian"), ("count", "poisson"):
            for right in ("s(x)", "s(x) + s(z) + s(g, bs = 're')")[: 1 + (rows < 1e6)]:
                formula = f"{left} ~ {right}"
                peers = by_mgcv(formula, family, rows)
                name = f"{family}, {right.count('s(')} terms"
                yield name, lambda n=rows: curved(n), formula, {"family": family}, peers

    def read(name):
        return lambda: pd.read_csv(DATA / f"{name}.csv")

    formula = "size ~ treat + s(Time, by = treat, k = 5) + s(tree, bs = 're')"
    yield "Sitka", read("Sitka"), formula, {}, by_mgcv(formula, "gaussian", 0)
    for name, table, fixed, axes, start in [
        (
            "wheat",
            read("Wheat2"),
            "yield ~ variety + latitude + longitude",
            "latitude, longitude",
            10,
        ),
        ("map", lambda: mapped(1000), "y ~ x", "east, north", 0.1),
    ]:
        form = f"corExp(c({start}, 0.2), ~ {axes.replace(',', ' +')}, nugget = TRUE)"
        peers = {"nlme": ("nlme", f'gls({fixed}, d, {form}, method = "ML")')}
        yield name, table, f"{fixed} + spatial({axes})", {}, peers
    call = "glmmTMB(count ~ x + exp(at + 0|all) + (1|at), family = poisson, "
    call += "transform(d, at = numFactor(east, north), all = 1))"
    counts = "count ~ x + spatial(east, north)", {"family": "poisson"}
    yield "map of counts", lambda: mapped(200), *counts, {"glmmTMB": ("glmmTMB", call)}
    formula = "themisto ~ log(length) + (1|trip)"
    yield "cod", read("codstom"), formula, {"family": "tweedie"}, by_tmb(formula, "tweedie()")
    formula = "count ~ spp + mined + (1|site)"
    for option, family, zeros in [
        ("hurdle", "truncated_nbinom2()", "~ mined + cover"),
        ("hurdle", "truncated_nbinom2()", "~ mined + (1|site)"),
        ("zi", "nbinom2()", "~ mined + (1|site)"),
    ]:
        options, peers = {"family": "negbin", option: zeros}, by_tmb(formula, f"{family}, {zeros}")
        name = f"Salamanders, {option} {zeros.replace('|', ' given ')}"
        yield name, read("Salamanders"), formula, options, peers

    def cover():
        table = curved(1000)
        return table.assign(cover=(table["y"] / 4 + 0.4).clip(0, 1))

    formula = "cover ~ x + z + (1|g)"
    yield "cover", cover, formula, {"family": "ordbeta"}, by_tmb(formula, "ordbeta()")


def likelihood(asked):
    heading("Data", "Rows", "tercet", "Quickest peer", "Its time", "Times as fast")
    for name, make, formula, options, peers in cases():
        if asked.match not in name:
            continue
        table, times = make(), {}
        seconds, _ = least_time(lambda: tc.fit(formula, table, **options).likelihood.loglik, 4)  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(file := Path(folder) / "table.csv")
            for peer, (package, call) in peers.items() if asked.rscript else ():
                script = IN_R.format(package=package, file=file.as_posix(), call=call)
                times[peer] = float(printed(asked.rscript, "-e", script) or math.inf)
        peer, theirs = min(times.items(), key=lambda pair: pair[1], default=("", math.nan))
        shown = (
            f"{1e3 * seconds:,.0f} ms | {peer} | {1e3 * theirs:,.0f} ms | {theirs / seconds:.1f}"
        )
        print(f"| {name} | {len(table):,} | {shown} |", flush=True)


def growth():
    heading("Model", "Rows", "All three answers", "Peak memory so far")
    for formula, make, sizes in [
        ("y ~ x + spatial(east, north)", mapped, (2_001, 20_010)),
        ("y ~ s(x)", curved, (100_000, 1_000_000)),
    ]:
        for table in map(make, sizes):
            seconds, _ = least_time(lambda: tc.fit(formula, table).full(), 1)  # noqa: B023
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            print(
                f"| {formula} | {len(table):,} | {seconds:.1f} s | {memory:,.0f} MB |", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="with mgcv, nlme and glmmTMB")
    parser.add_argument("--match", default="", help='only cases with this, or "growth"')
    warnings.simplefilter("ignore", tc.TercetWarning)
    if (asked := parser.parse_args()).match in "growth":
        growth()
    likelihood(asked)
