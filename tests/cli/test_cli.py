"""The command line. Whole processes are started only for what belongs to a process."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import ROOT

import tercet as tc
from tercet.cli.commands import tercet
from tercet.cli.reading import chosen_priors

IRIS, FORMULA = "examples/iris.csv", "Petal.Length ~ Species"
COMMAND = [sys.executable, "-m", "tercet"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


def run(*arguments, stdin=None):
    return CliRunner().invoke(tercet, arguments, input=stdin, catch_exceptions=False)


def run_json(*arguments, stdin=None):
    outcome = run(*arguments, "--json", stdin=stdin)
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout, parse_constant=pytest.fail)


def help_examples():
    lines = "".join(run(name, "--help").stdout for name in tercet.list_commands(None)).splitlines()
    return [line.strip() for line in lines if line.strip().startswith("tercet ")]


def test_version():
    assert run("--version").stdout == f"tercet {tc.__version__}\n"


@pytest.mark.parametrize("arguments", [["--version"], ["fit", "--help"]])
def test_help_and_version_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tercet", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "rich"}


@pytest.mark.parametrize("example", help_examples())
def test_the_examples_in_help_run_and_fit_80_columns(example):
    outcome = run(*shlex.split(example)[1:])
    assert outcome.exit_code == 0, outcome.stderr
    assert len(example) <= 76
    assert "--json" in example or max(map(len, outcome.stdout.splitlines())) <= 80


def test_fit_prints_what_the_library_prints():
    assert run("fit", IRIS, FORMULA).stdout == f"{tc.fit(FORMULA, IRIS)}\n"


def test_json_holds_the_numbers():
    content = run_json("fit", IRIS, FORMULA, "--level", "0.9", "--seed", "3", "--prior-odds", "2")
    assert content["frequentist"]["terms"]["Species"]["statistic"] == pytest.approx(1180.16, 1e-5)
    assert [content[key] for key in ("n", "level", "seed", "prior_odds")] == [150, 0.9, 3, 2]


def test_standard_input_with_reader_options():
    text = "größe;x\n1,5;1\n2,25;2\n2,75;3\n4,5;4\n?;5\n5,5;6\n".encode("cp850")
    options = ["--decimal", ",", "--missing", "?", "--encoding", "cp850"]
    content = run_json("fit", "-", "größe ~ x", *options, stdin=text)
    assert content["n"] == 5


def test_flat_priors_give_null_bayes_factors():
    content = run_json("fit", IRIS, FORMULA, "--prior", "flat")
    assert content["bayes"]["terms"]["Species"]["log_bf"] is None


def test_groups_join_the_json():
    formula = "Reaction ~ Days + (1 | Subject)"
    content = run_json("fit", "examples/sleepstudy.csv", formula, "--groups")
    assert content["groups"]["table"]["(1|Subject)"]["p"] < 0.01


def test_compare_reads_standard_input_once():
    content = run_json("compare", "-", "Petal.Length ~ 1", FORMULA, stdin=Path(IRIS).read_bytes())
    assert [round(row["weight"]) for row in content["table"].values()] == [0, 1]


@pytest.mark.parametrize(
    ("statements", "prior_set", "priors"),
    [
        ([], None, None),
        ([], "default", None),
        ([], "jzs", "jzs"),
        (["flat"], None, "flat"),
        (["age[>=5] = normal(0, 1)"], "default", {"age[>=5]": "normal(0, 1)"}),
    ],
)
def test_prior_options(statements, prior_set, priors):
    assert chosen_priors(statements, prior_set) == priors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", FORMULA, IRIS], f'tercet fit {IRIS} "{FORMULA}"'),
        (["compare", "y ~ 1", "y ~ x", IRIS], f'tercet compare {IRIS} "y ~ 1" "y ~ x"'),
        (["fit", IRIS, "y", "~", "x"], "one formula, inside quotes"),
        (["compare", IRIS, FORMULA], "two formulas or more"),
        (["fit", IRIS, FORMULA, "--prior", "normal(0, 1)"], "a name and a value"),
        (["fit", IRIS, FORMULA, "--prior", "a=flat", "--prior", "a=flat"], 'gives "a" twice'),
        (["fit", IRIS, FORMULA, "--priors", "jzs", "--prior", "a=flat"], "Choose either"),
        (["fit", "absent\x1b[2J.csv", FORMULA], "There is no file"),
        (["screen", "~Species", IRIS, "--responses", "P*"], f'screen {IRIS} "~Species"'),
        (["power", "ttest", "--n", "9", "--effect", "1", "--level", "0.01"], "use --alpha"),
        (["model", "y ~ poisson(m); m ~ flat()", "--data", "y=1", "--data", "y=2"], "twice"),
        (["ttest", IRIS, "Sepal.Width ~ 1", "--kind", "data"], "--plot FILE"),
        (["fit", IRIS, "Petal.Length ~ Specis"], "Species"),
    ],
)
def test_a_mistake_prints_only_its_message(arguments, message):
    outcome = run(*arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr
    assert "Usage" not in outcome.stderr
    assert "\x1b" not in outcome.stderr


def test_the_process_exits_2_on_a_mistake():
    process = subprocess.run([*COMMAND, "fit", FORMULA, IRIS], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith("The data come first")


def test_notes_are_printed_once_even_on_a_narrow_stdout():
    process = subprocess.run(
        [*COMMAND, "fit", "-", "数 ~ 1", "--family", "poisson"],
        input="数\n0\n1\n0\n27\n2\n41\n".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert b"Notes" in process.stdout


def test_text_for_a_paper_prints_on_a_narrow_stdout():
    outcome = CliRunner(charset="cp1252").invoke(tercet, ["fit", IRIS, FORMULA, "--paper"])
    assert "delta AIC = " in outcome.stdout


def test_tests_draw_plots_and_any_result_prints_as_markdown(tmp_path):
    run("anova", IRIS, FORMULA, "--plot", str(tmp_path / "a.svg"), "--kind", "data")
    assert "versicolor" in (tmp_path / "a.svg").read_text()
    assert run("describe", IRIS, "--markdown").stdout.startswith("## 150 rows")


@pytest.mark.parametrize("command", [["describe", "-"], ["contingency", "-", "x", "y\x1b[2J" * 20]])
def test_names_in_headings_and_labels_stay_text_and_fit_80_columns(command):
    levels = ["long " * 20 + "a", "b\x1b[31A"]
    rows = [f"{x},{y}" for x in "uv" for y in levels * 3]
    outcome = run(*command, stdin="\n".join(["x," + "y\x1b[2J" * 20, *rows]))
    assert outcome.exit_code == 0, outcome.stderr
    assert max(map(len, outcome.stdout.splitlines())) <= 80
    assert len(outcome.stdout.splitlines()) < 80
    assert "x1b[31A" in outcome.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_named():
    arguments = ["bayes", "--prior", "a=1,b=1", "--likelihood", "a=0.5,b=1"]
    with open("/dev/full", "w") as full:
        process = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE)
    assert process.returncode == 2
    assert process.stderr.startswith(b"Cannot print the result: No space")


@posix_only
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert process.stderr == b""


@posix_only
def test_ctrl_c_exits_130_without_a_traceback():
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "fit", "-", "y ~ x"], stdin=pipe, stderr=pipe) as process:
        # More than a pipe holds, so the command is at work by the time this returns.
        process.stdin.write(b"1,2\n" * 1_000_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].strip() == b""
    assert process.returncode == 130


@pytest.mark.slow
def test_a_hurdle_and_a_check_along_a_column():
    data, formula = ROOT / "tests" / "data" / "Salamanders.csv", "count ~ mined"
    options = "--family", "poisson", "--hurdle", "~ cover", "--along", "DOY"
    outcome = run("fit", str(data), formula, *options)
    fit = tc.fit(formula, data, family="poisson", hurdle="~ cover")
    assert outcome.exit_code == 0
    assert "hurdle:cover" in outcome.stdout
    check = " ".join(str(fit.check(along="DOY")).split())
    assert "Moran's I" in check and check in " ".join(outcome.stdout.split())
