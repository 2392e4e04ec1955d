import ast
import re

import pytest
from documents import doc_blocks, run_document
from helpers import ROOT

from esm_sim.cli import _parser

DOCS = ROOT / "docs"
PAGES = sorted(path.name for path in DOCS.glob("esm*.md") if "tutorial" not in path.name)
REFERENCE = (DOCS / "esm-reference.md").read_text("utf-8")


def test_the_tutorial_runs_and_its_repair_helps(tmp_path):
    output = run_document(DOCS / "esm-tutorial.md", tmp_path)
    assert float(re.search(r"esm minus frozen: \S+ \((\S+) to", output)[1]) > 10
    speeds = [float(speed) for speed in re.findall(r"^speed +(\S+),", output, re.M)]
    assert len(speeds) == 16 and 0.9 < max(speeds) <= 1


@pytest.mark.parametrize("page", PAGES)
def test_each_pages_python_runs_and_its_commands_parse(page, tmp_path, monkeypatch, brief_search):
    monkeypatch.chdir(tmp_path)
    names = dict.fromkeys(["loss", "weight", "gradient"], print)
    for language, code in doc_blocks(DOCS / page):
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^esm ([^#\n]*)", code, re.M):
            _parser().parse_args(command.split())


def test_the_reference_has_every_flag(esm):
    sections = re.findall(r"^### `esm (\w+)(.*?)(?=^##)", REFERENCE, re.M | re.S)
    assert {name for name, _ in sections} == set(re.findall(r"^    (\w+)", esm("-h")[1], re.M))
    for command, text in sections:
        flags = set(re.findall(r"^  (--[\w-]+)", esm(command, "-h")[1], re.M))
        assert flags and not {flag for flag in flags if flag not in text}


def test_the_reference_has_every_public_name():
    sources = (path.read_text("utf-8") for path in (ROOT / "esm_sim").rglob("*.py"))
    lists = [found[1] for s in sources if (found := re.search(r"__all__ = (\[.*?\])", s, re.S))]
    names = {name for text in lists for name in ast.literal_eval(text)}
    assert len(names) > 20
    assert names <= set(re.findall(r"\| `(?:\w+\.)*(\w+)[(`]", REFERENCE))
