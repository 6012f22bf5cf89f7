"""The models that every tool fits."""

from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE / "work"  # Git-ignored: tables, compile caches and raw rows.


@dataclass(frozen=True, slots=True)
class Workload:
    """A model in lme4's syntax. `tables.py` makes the table of the same name."""

    formula: str
    family: str
    has_tree: bool = False  # Beside the table, ending in .nwk.


NESTED = "y ~ treatment + x + (1 | site/plot)"
PLOTS = "y ~ treatment + x + (1 | site:plot)"
TREES = ("tree-10k", "tree-100k", "ladder-100k")
WRITTEN = {
    "kinetics": "rate ~ normal(V * conc / (K + conc), s); "
    "V ~ normal(200, 100); K ~ exponential(1); s ~ half_normal(20)",
    "schools": "y ~ normal(theta[school], se); theta[school] ~ normal(mu, tau); "
    "mu ~ normal(0, 5); tau ~ half_cauchy(5)",
}
WORKLOADS = {
    **{name: Workload(text, "written") for name, text in WRITTEN.items()},
    "iris": Workload("Petal_Length ~ Species", "gaussian"),
    "birthwt": Workload("low ~ age + lwt + smoke + ht + ui", "binomial"),
    "quine": Workload("Days ~ Eth + Sex + Age + Lrn", "negbin"),
    "sleepstudy": Workload("Reaction ~ Days + (Days | Subject)", "gaussian"),
    "cbpp": Workload("cbind(incidence, healthy) ~ period + (1 | herd)", "binomial"),
    "grouseticks": Workload(
        "TICKS ~ YEAR + HEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", "poisson"
    ),
    "logistic-100k": Workload("y ~ " + " + ".join(f"x{j}" for j in range(1, 21)), "binomial"),
    "InstEval": Workload("y ~ service + (1 | s) + (1 | d)", "gaussian"),
    "nested-100k": Workload(NESTED, "gaussian"),
    "nested-1m": Workload(NESTED, "gaussian"),
    "nested-binary-100k": Workload(PLOTS, "binomial"),
    "nested-binary-1m": Workload(PLOTS, "binomial"),
    "genes-20k": Workload("~ treatment", "gaussian"),
    "counts-1k": Workload("~ treatment", "negbin"),
    "sleep-intercepts": Workload("Reaction ~ Days + (1 | Subject)", "gaussian"),
    **dict.fromkeys(TREES, Workload("y ~ x", "gaussian", has_tree=True)),
}
