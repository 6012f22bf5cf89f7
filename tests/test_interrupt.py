"""Ctrl-C stops a long fit within a second."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
FORMULA = "y ~ x + (x|a) + (1|b)"
# Each first loads the library, so that the signal falls in the fit and not in an import.
READY = "import sys, tercet as tc; tc.fit; print('ready', flush=True)\n"
SCRIPTS = {
    "command": f"from tercet.cli.main import main\nsys.argv[1:1] = ['fit']\n{READY}main()",
    "library": f"{READY}print(tc.fit(sys.argv[2], sys.argv[1]))",
}


@pytest.mark.parametrize(("route", "status"), [("command", 130), ("library", -signal.SIGINT)])
def test_ctrl_c_stops_a_long_fit_within_a_second(route, status, tmp_path):
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(300, size=30_000), rng.integers(300, size=30_000), rng.random(30_000)
    y = rng.logistic(size=30_000) < x + rng.normal(size=300)[a] + rng.normal(size=300)[b]
    pd.DataFrame({"y": y, "x": x, "a": a, "b": b}).to_csv(tmp_path / "long.csv", index=False)
    script = f"import sys\n{SCRIPTS[route]}"
    arguments = [sys.executable, "-c", script, tmp_path / "long.csv", FORMULA]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"ready"
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=1)
        finally:
            process.kill()
    assert (process.returncode, output) == (status, b"")
    assert route == "library" or not errors.strip()
