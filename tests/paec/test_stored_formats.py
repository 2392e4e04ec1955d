"""What an earlier release wrote still opens. Never make these fixtures again: add new ones."""

import json
import shlex
import shutil

import pytest
from helpers import ROOT, fairseq_texts, write_lines

from paec import Translator

ONLY_THE_KEYS = {"k": 1, "mix_weight": 1, "exact_matches": False}


@pytest.fixture
def memory(tmp_path, monkeypatch):
    """Enters a copy of the fixtures, whose models are named by relative paths."""
    folder = shutil.copytree(ROOT / "tests/fixtures/paec_v1", tmp_path / "v1")
    monkeypatch.chdir(folder)
    return dict(row.split("\t") for row in (folder / "memory.tsv").read_text("utf-8").splitlines())


@pytest.mark.parametrize("store", ["t5-store", "fairseq-store"])
def test_a_version_1_store(cli, memory, store):
    facts = json.loads(cli("info", store, "--json").out)
    assert (facts["format_version"], facts["segments"]) == (1, 3)
    assert (facts["vanilla"]["k"], facts["vanilla"]["mix_weight"]) == (8, 0.45)
    for options in ({}, ONLY_THE_KEYS):
        assert Translator(store, **options).translate(memory) == list(memory.values())


def test_a_version_1_wrapping_checkpoint(cli, generate, memory, tmp_path):
    source = write_lines(tmp_path / "source", memory)
    command = shlex.split(cli("prepare", "t5-store", source, "-o", "data").out)[1:]
    output = generate(*command, "--path", "wrapped.pt", "--knn-k", 1, "--knn-lambda", 1)
    assert fairseq_texts(output) == list(memory.values())
