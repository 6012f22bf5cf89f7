"""Every example in the README and the docs runs from the root of the repository."""

import re
import shlex
from pathlib import Path

import pytest
from checks import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands():
    scripts = (block.replace("\\\n", " ") for page in PAGES for block in blocks(page, "sh"))
    lines = (line for script in scripts for line in script.splitlines())
    return list(dict.fromkeys(line for line in lines if line.startswith("tercet ")))


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    assert "tc" in namespace


@pytest.mark.parametrize("line", commands())
def test_shell_examples_run(line):
    outcome = command(*shlex.split(line, comments=True)[1:])
    assert outcome.exit_code == 0, outcome.stderr
    assert outcome.stdout
