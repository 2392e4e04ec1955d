"""fairseq_from_scratch.sh runs in the `fairseq_work` fixture."""

import json
import sys
import zipfile

from helpers import BRIEF_TRAINING, ROOT, run, short_sentences, write_lines, write_pair

from paec_control.text.punctuation import with_source_punctuation


def test_pretrained_model(tmp_path):
    write_pair(tmp_path / "memory", short_sentences()[:30])
    write_pair(tmp_path / "test", short_sentences()[30:34])
    work = tmp_path / "a folder"
    result = run(ROOT / "examples/pretrained_model.sh", tmp_path, work, cwd=tmp_path)
    assert "\nauto " in result.stdout
    assert result.stdout.splitlines()[-1].startswith("fairseq-generate: BLEU ")
    sources, from_fairseq, from_paec = (
        path.read_text("utf-8").splitlines()
        for path in (
            tmp_path / "test.en",
            *(work / f"hypotheses/{n}.txt" for n in ("fairseq", "auto")),
        )
    )
    pairs = zip(sources, from_fairseq, strict=True)
    assert [with_source_punctuation(*pair, ("en", "de")) for pair in pairs] == from_paec


def test_custom_controller(cli, t5_store, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr(sys, "path", sys.path[:])
    source = write_lines(
        tmp_path / "in", ["The dashboard is not empty.", "We sell 25 cars in 1999."]
    )
    flags = ["--controller", "custom_controller:WhenUnsure", "--beam", 2, "--stats", tmp_path / "s"]
    flags += ["--lambda", 0.6, "--temperature", 50]
    assert "Schaltzentrale" in cli("translate", t5_store, source, *flags).out
    assert 0 < json.loads((tmp_path / "s").read_text())["retrieval_rate"] < 1


def test_demo_memory_from_catalogs(tmp_path):
    catalog = (
        'msgid "Up"\nmsgstr "Hoch"\n\nmsgid "%s up"\nmsgstr "%s hoch"\n\nmsgid "No"\nmsgstr ""\n'
    )
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.writestr("a/locale/de/LC_MESSAGES/django.po", catalog)
    result = run(sys.executable, ROOT / "examples/demo_memory_from_catalogs.py", tmp_path / "a.whl")
    assert result.stdout == "en\tde\nUp\tHoch\n"


def test_paper_pipeline_with_the_published_preset(tmp_path):
    write_pair(tmp_path / "memory", short_sentences()[:30])
    write_pair(tmp_path / "test", short_sentences()[30:33])
    flags = ["--preset", "published", *BRIEF_TRAINING, "--set", "dagger_rounds=0"]
    result = run(ROOT / "examples/paper_pipeline.sh", tmp_path, tmp_path / "work", *flags)
    assert "NOT CERTIFIED" in result.stdout and "none 0%" in result.stdout
    assert "\npaec-online " in result.stdout
    assert "The certificate of paec" in (tmp_path / "work/report.html").read_text("utf-8")
