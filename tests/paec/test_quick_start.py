"""What needs no model waits for none."""

import json
import shutil
import sys

import pytest
from helpers import ROOT, demo_pairs, run, write_lines

import paec
from paec_control.pipeline import pipeline

PROGRAM = """
import json, sys
import paec, paec.cli
for command in json.loads(sys.argv[1]):
    assert paec.cli.main(command) == 0, command
    assert not {"torch", "transformers"} & set(sys.modules), command
print(paec.Translator(sys.argv[2]).translate(sys.argv[3]))
assert not {"torch", "transformers"} & set(sys.modules)
"""


def test_commands_that_need_no_model_import_no_pytorch(tiny_store, tmp_path):
    store, pairs = shutil.copytree(tiny_store, tmp_path / "store"), demo_pairs()
    new = write_lines(tmp_path / "new.tsv", ["en\tde", "The otter swims.\tDer Otter schwimmt."])
    commands = [
        ["export", store, tmp_path / "memory.tmx"],
        ["add", store, new, "--dry-run"],
        ["remove", store, "--source", pairs[1][0]],
        ["compact", store],
        ["remove", store, "--source", pairs[2][0], "--purge"],
        ["history", store],
        ["info", store],
        ["terms", store, "list"],
        ["terms", store, "mine"],
    ]
    listed = json.dumps(commands, default=str)
    result = run(sys.executable, "-c", PROGRAM, listed, store, pairs[0][0], cwd=ROOT)
    assert result.stdout.splitlines()[-1] == pairs[0][1]


def test_a_model_that_was_loaded_before_needs_no_transformers(tiny_store):
    paec.Translator(tiny_store).translate("The otter swims.")
    program = (
        "import sys, paec; paec.Translator(sys.argv[1]).translate('The otter swims.');"
        "print(*{'torch', 'transformers'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", program, tiny_store, cwd=ROOT).stdout == "torch\n"


def test_a_look_up_gives_what_the_whole_pipeline_does(tiny_store, monkeypatch):
    texts = [
        f" {source}\t" if n % 3 else source for n, (source, _) in enumerate(demo_pairs()[:300])
    ]
    texts += ["", " \t", "\n"]
    with paec.Translator(tiny_store, glossary={"page": "Seite"}) as quick:
        found, counts = quick.assess(texts), quick.stats
        assert quick._engine._pipeline is None and counts["glossary_terms"]
        quick.translate("The otter swims.")
        assert quick.stats["sentences"] == counts["sentences"] + 1
    monkeypatch.setattr(pipeline, "exact_translation", lambda *arguments: None)
    with paec.Translator(tiny_store, glossary={"page": "Seite"}, index="ivfpq") as whole:
        assert whole.assess(texts) == found
        assert whole.stats | {"decode_seconds": 0} == counts | {"decode_seconds": 0}


@pytest.mark.parametrize(
    "option",
    [{"model": "/none"}, {"controller": "x"}, {"device": "x"}, {"precision": "x"}, {"k": 0}],
)
def test_a_bad_argument_is_still_refused_at_once(tiny_store, option):
    with pytest.raises(paec.PaecError):
        paec.Translator(tiny_store, **option)


@pytest.mark.parametrize("name", ["vanilla.json", "auto.safetensors"])
def test_a_damaged_controller_is_still_refused_at_once(tiny_store, tmp_path, name):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    (store / "controllers" / name).write_bytes(b"x")
    with pytest.raises(paec.PaecError, match=name):
        paec.Translator(store)
