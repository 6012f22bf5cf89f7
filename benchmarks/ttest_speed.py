"""Time a t-test with all three answers beside pingouin's, which it must beat twice over.

Usage: python benchmarks/ttest_speed.py PYTHON_WITH_PINGOUIN
"""

import math
import subprocess
import sys

SETUP = """
import time, timeit, numpy as np, pandas as pd
y = np.random.default_rng(0).normal(size=60) + np.repeat([0.0, 0.5], 30)
data, first, second = pd.DataFrame({"y": y, "g": np.repeat(["a", "b"], 30)}), y[:30], y[30:]
"""
OURS = "import tercet as tc", "t = tc.ttest('y ~ g', data{}); "
TESTS = "t.frequentist.terms, t.likelihood.terms, t.bayes.terms"
CALLS = {
    "pingouin": ("import pingouin", "pingouin.ttest(first, second)"),
    "three tests": (OURS[0], OURS[1].format("") + TESTS),
    "with equal_var": (OURS[0], OURS[1].format(", equal_var=True") + TESTS),
    "all six tables": (OURS[0], OURS[1].format("") + "t.record"),
}


def seconds(python, imports, call):
    # Processor time, so that other work on the machine does not count.
    options = "timer=time.thread_time, number=5, repeat=25, globals=globals()"
    timing = f"print(min(timeit.repeat({call!r}, {options})) / 5)"
    code = f"{SETUP}\n{imports}\n{timing}"
    return float(subprocess.run([python, "-c", code], capture_output=True, check=True).stdout)


def main():
    peer = sys.argv[1] if sys.argv[1:] else sys.executable
    times = dict.fromkeys(CALLS, math.inf)
    for _ in range(3):  # In turns, so that a busy spell does not fall on one tool alone.
        for name, call in CALLS.items():
            python = peer if name == "pingouin" else sys.executable
            times[name] = min(times[name], seconds(python, *call))
    for name, time in times.items():
        print(f"{name:16}{1000 * time:7.2f} ms{times['pingouin'] / time:7.2f} times as fast")
    return int(times["pingouin"] < 2 * times["three tests"])


if __name__ == "__main__":
    sys.exit(main())
