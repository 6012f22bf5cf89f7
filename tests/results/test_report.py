"""Reports: what they hold, how they are written, and how a browser shows them."""

import base64
import hashlib
import html
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from browser import PROGRAM, chromium
from click.testing import CliRunner
from support import ROOT

import tercet as tc
from tercet.cli.commands import tercet

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tercet.TercetWarning")]
EXAMPLES = ROOT / "examples"
IRIS, LABELS = EXAMPLES / "iris.csv", ["<script>alert(1)</script>", "$a$ [é]", "对照", "x" * 90]
COMMANDS = [
    'fit iris.csv "Petal.Length ~ Species"',
    'compare iris.csv "Sepal.Width ~ 1" "Sepal.Width ~ Species"',
    'means iris.csv "Sepal.Width ~ Species" Species',
    'contrasts iris.csv "Sepal.Width ~ Species" Species',
    'slopes iris.csv "Sepal.Width ~ Species * Petal.Width" Petal.Width --by Species',
    "describe iris.csv",
    'survival gehan.csv "Surv(weeks, relapsed) ~ treatment"',
    'curve ryegrass.csv "rootl ~ conc"',
    'meta bcg_effects.csv "yi ~ 1"',
    'roc pima.csv "diabetes ~ glucose"',
    'ttest birthwt.csv "bwt ~ smoke"',
    'anova iris.csv "Sepal.Width ~ Species"',
    'ranktest iris.csv "Sepal.Width ~ Species"',
    "correlation iris.csv Sepal.Width Petal.Width",
    "contingency birthwt.csv smoke low",
    "proportion birthwt.csv low",
    'permutation birthwt.csv "bwt ~ smoke"',
    'signal mammals.csv "log(bodyMass)" --tree mammals.nwk',
    "pic mammals.csv bodyMass --tree mammals.nwk",
    "power ttest --effect 0.67 --power 0.8",
    'screen iris.csv "~ Species" --responses "Petal*"',
    "bayes dice.csv --observed 1,3",
    "diagnostic --prevalence 1% --sensitivity 90% --specificity 95%",
    "model puromycin.csv michaelis_menten.txt",
]


def awkward_labels():
    y = np.random.default_rng(0).normal(size=40)
    return tc.fit("`<b>$y$` ~ g", {"<b>$y$": y, "g": LABELS * 10})


def many_levels():
    y = np.random.default_rng(0).normal(size=300)
    return tc.fit("y ~ g", {"y": y, "g": [f"population {j % 60}" for j in range(300)]})


def test_the_commands_here_are_all_of_them():
    analyses = set(tercet.list_commands(None)) - {"effect-sizes"}  # It only adds columns.
    assert {line.split()[0] for line in COMMANDS} == analyses


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_every_command_writes_a_report_that_says_how_to_repeat_it(line, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    arguments = [*shlex.split(line), "--report", str(tmp_path / "out.html")]
    run = CliRunner().invoke(tercet, arguments, catch_exceptions=False)
    assert run.exit_code == 0, run.output
    page = html.unescape((tmp_path / "out.html").read_text(encoding="utf-8"))
    shown = re.search("<pre>(.*?)</pre>", page)[1]
    assert shlex.split(shown) == ["tercet", *arguments] and "'" not in shown
    assert "<h2>The answer</h2>" in page
    if arguments[1].endswith(".csv"):
        assert hashlib.sha256(Path(arguments[1]).read_bytes()).hexdigest() in page


def test_parts_come_in_order_and_the_call_can_be_run():
    fit = tc.fit("Sepal.Width ~ Species", IRIS, seed=7)
    page = fit.report()
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "The answer", "For the paper", "The data", "Three answers", "Checks",
        "Priors and their influence", "Reproduce it",
    ]  # fmt: skip
    code = html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1])
    assert code == f"import tercet as tc\ntc.fit('Sepal.Width ~ Species', {str(IRIS)!r}, seed=7)"
    derived = fit.means("Species").report()
    assert hashlib.sha256(IRIS.read_bytes()).hexdigest() in derived and "<td>7</td>" in derived
    assert pickle.loads(pickle.dumps(tc.fit)) is tc.fit


def test_labels_stay_text():
    page = awkward_labels().report()
    assert "<script" not in page and "<b>" not in page
    picture = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]*)", page)[1]).decode()
    assert "<script" not in picture and all(f">{label}<" in picture for label in LABELS[1:3])


def test_a_report_never_replaces_its_input_and_a_bad_path_fails_first(tmp_path):
    data = tmp_path / "data.html"
    data.write_bytes(IRIS.read_bytes())
    with pytest.raises(tc.InputError, match="also an input"):
        tc.fit("Sepal.Width ~ Species", data).means("Species").report(data)
    for path, problem in ((data, "also an input"), (tmp_path / "no" / "a.html", "no folder")):
        run = CliRunner().invoke(tercet, ["fit", str(data), "absent ~ 1", "--report", str(path)])
        assert run.exit_code == 2 and problem in run.output
    assert data.read_bytes() == IRIS.read_bytes()


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_fit_saves_a_plot(name, start, tmp_path):
    arguments = ["fit", str(IRIS), "Sepal.Width ~ Species", "--kind", "null"]
    assert CliRunner().invoke(tercet, arguments).exit_code == 2
    assert CliRunner().invoke(tercet, [*arguments, "--plot", str(tmp_path / name)]).exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    if PROGRAM is None:
        pytest.skip("Chromium is not installed.")
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


SHOWN = {
    "labels": awkward_labels,
    "levels": many_levels,
    "sleepstudy": lambda: tc.fit("Reaction ~ Days + (Days|Subject)", EXAMPLES / "sleepstudy.csv"),
    "diagnostic": lambda: tc.diagnostic(prevalence=0.01, sensitivity=0.9, specificity=0.95),
}


@pytest.mark.parametrize("name", SHOWN)
def test_a_phone_shows_it_with_no_error_request_or_sideways_scrolling(name, page, tmp_path):
    SHOWN[name]().report(path := tmp_path / "report.html")
    assert path.stat().st_size < 5e6
    page.open(path, width=390)
    sizes = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert sizes and all(sizes)
    assert page.evaluate("(e => e.scrollWidth - e.clientWidth)(document.documentElement)") == 0
    assert page.evaluate("[innerWidth, document.scripts.length]") == [390, 0]
    for event in ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
        assert not page.seen(event)
    requested = [event["request"]["url"] for event in page.seen("Network.requestWillBeSent")]
    assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]
