"""The models whose answers were computed without tercet, and where those answers are stored."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

STORED = Path(__file__).parent / "stored"
DATA = Path(__file__).parents[1] / "tests" / "data"
QUANTILES = (0.025, 0.5, 0.975)


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    terms: tuple[str, ...]
    groups: tuple[str, ...] = ()  # Each is "(1|grouping)" or "(slope|grouping)".
    response: str = "y"
    file: Path | None = None

    @property
    def formula(self):
        return f"{self.response} ~ {' + '.join(self.terms + self.groups)}"

    @property
    def path(self):
        return self.file or STORED / f"{self.name}.csv"

    def table(self):
        return pd.read_csv(self.path)

    def stored(self):
        return json.loads((STORED / f"{self.name}.json").read_text())

    def store(self, answers):
        lines = [
            f"{json.dumps(name)}: {json.dumps({k: float(f'{v:.6g}') for k, v in row.items()})}"
            for name, row in answers.items()
        ]
        (STORED / f"{self.name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


FLOWER = ("Sepal.Length", "Sepal.Width", "Petal.Length", "Petal.Width")
SAMPLED = [
    Case("binary_crossed", "binomial", ("x", "f"), ("(1|a)", "(1|b)")),
    Case("poisson_slopes", "poisson", ("x",), ("(x|a)",)),
    Case("negbin_crossed", "negbin", ("x",), ("(1|a)", "(1|b)")),
    Case("binary_factor_slopes", "binomial", ("f",), ("(f|a)",)),
    Case("separated", "binomial", FLOWER, response="setosa", file=DATA / "iris_setosa.csv"),
    Case("forty_columns", "binomial", tuple(f"x{j}" for j in range(1, 41))),
]
TINY = [
    Case("tiny_binary_crossed", "binomial", ("x",), ("(1|a)", "(1|b)")),
    Case("tiny_poisson_slopes", "poisson", ("x",), ("(x|a)",)),
    Case("tiny_negbin_crossed", "negbin", ("f",), ("(1|a)", "(1|b)")),
    Case("tiny_binary_factor_slopes", "binomial", ("f",), ("(f|a)",)),
]


def split_group(term):
    """The slope ("1" if there is none) and the grouping."""
    return term.strip("()").split("|")
