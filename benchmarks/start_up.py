"""Time `tercet diagnostic` beside `python -c "import pandas"`, which it must not exceed."""

import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

ROUNDS = 9
TERCET = Path(sysconfig.get_path("scripts")) / "tercet"
DIAGNOSTIC = [TERCET, "diagnostic", "--prevalence", "1%"]
RATES = ["--sensitivity", "90%", "--specificity", "95%"]
COMMANDS = {
    "import pandas": [sys.executable, "-c", "import pandas"],
    "tercet diagnostic": [*DIAGNOSTIC, *RATES],
    "with --json": [*DIAGNOSTIC, *RATES, "--json"],
    "from counts": [*DIAGNOSTIC, "--tp", "45", "--fn", "5", "--fp", "2", "--tn", "48"],
}


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main():
    # In turns, so that a busy moment slows them all alike.
    rounds = [{name: seconds(command) for name, command in COMMANDS.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in COMMANDS}
    peer = medians.pop("import pandas")
    print("| Command | tercet | import pandas | Ratio | Target | Result |\n" + "| --- " * 6 + "|")
    for name, ours in medians.items():
        times = f"{1000 * ours:.0f} ms | {1000 * peer:.0f} ms | {ours / peer:.2f}×"
        print(f"| {name} | {times} | ≤ 1× | {'met' if ours <= peer else '**missed**'} |")


if __name__ == "__main__":
    main()
