"""Time `tercet fit` on sleepstudy with --report, which may take three times as long as without."""

import statistics
import tempfile
from pathlib import Path

from start_up import TERCET, seconds

ROUNDS, TARGET = 5, 3
DATA = Path(__file__).parent.parent / "examples" / "sleepstudy.csv"
FIT = [TERCET, "fit", DATA, "Reaction ~ Days + (Days | Subject)"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        commands = FIT, [*FIT, "--report", Path(folder) / "sleep.html"]
        # In turns, so that a busy moment slows both alike. The first round fills the caches.
        rounds = [list(map(seconds, commands)) for _ in range(ROUNDS + 1)][1:]
    plain, reported = map(statistics.median, zip(*rounds, strict=True))
    verdict = "met" if reported <= TARGET * plain else "**missed**"
    print("| With --report | Without | Ratio | Target | Result |\n" + "| --- " * 5 + "|")
    print(
        f"| {reported:.2f} s | {plain:.2f} s | {reported / plain:.2f}× | ≤ {TARGET}× | {verdict} |"
    )


if __name__ == "__main__":
    main()
