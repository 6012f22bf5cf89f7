"""Run the validation studies and print a Markdown table for each. Exits 1 if any row misses."""

import argparse
import importlib
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

from study import Options

import tercet as tc

# Each is a module whose `rows(options)` yields the rows of its tables.
STUDIES = [
    "model_checks",
    "false_positives",
    "interval_coverage",
    "group_tests",
    "few_units",
    "continuity",
    "tree_tests",
    "relatives",
    "meta_tests",
    "field_tests",
    "field_calibration",
    "variance_models",
    "survival_tests",
    "verdicts",
    "seed_spread",
    "posteriors",
    "evidence",
    "real_data",
    "variance_peaks",
    "shape_peaks",
    "true_integrals",
    "posterior_ranks",
    "model_probabilities",
    "survival_priors",
    "credible_intervals",
    "paired_factors",
    "permutation_tests",
    "roc_tests",
    "moderated_screens",
    "curve_plates",
    "curve_tests",
    "curve_calibration",
]

warnings.simplefilter("ignore", tc.TercetWarning)


def _line(cells):
    return "| " + " | ".join(text.replace("|", r"\|") for text in cells) + " |"


def report(name, options):
    study, passed, heading = importlib.import_module(name), True, []
    start = time.monotonic()
    print(f"\n## {study.__doc__.splitlines()[0].rstrip('.')}")
    for row in study.rows(options):
        cells = {**row.cells, "Result": "ok" if row.passed else "**miss**"}
        if list(cells) != heading:  # Other columns begin another table.
            heading = list(cells)
            print(f"\n{_line(heading)}\n{_line(['---'] * len(heading))}")
        print(_line(cells.values()), flush=True)
        passed &= row.passed
    print(f"\n{time.monotonic() - start:.0f} s")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)} (default: all)")
    parser.add_argument("--replicates", type=int, help="data sets or seeds for each row")
    parser.add_argument("--workers", type=int, default=1, help="processes (default: 1)")
    parser.add_argument("--match", default="", help="only the cases whose name holds this text")
    asked = parser.parse_args()
    if unknown := set(asked.studies) - set(STUDIES):
        parser.error(f"no study is named {', '.join(sorted(unknown))}")
    with ProcessPoolExecutor(asked.workers) as pool:
        options = Options(asked.replicates, asked.match, pool.map if asked.workers > 1 else map)
        passed = [report(name, options) for name in asked.studies or STUDIES]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
