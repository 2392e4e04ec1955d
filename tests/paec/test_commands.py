import importlib.util
import json
import sys

import pytest
import sacrebleu
from helpers import ROOT, run, short_sentences, write_lines, write_pair

import paec


def test_evaluate_gives_sacrebleu_s_scores_of_the_saved_hypotheses(cli, t5_store, tmp_path):
    pairs = short_sentences()[200:216]
    files = write_pair(tmp_path / "test", pairs)
    result = cli("evaluate", t5_store, *files, "--json", "--save-hypotheses", tmp_path / "out")
    scores = json.loads(result.out)
    assert list(scores) == ["none", "vanilla", "auto"]
    references = [[target for _, target in pairs]]
    for name, score in scores.items():
        hypotheses = (tmp_path / f"out/{name}.txt").read_text("utf-8").splitlines()
        assert score["bleu"] == pytest.approx(sacrebleu.corpus_bleu(hypotheses, references).score)
        assert score["chrf"] == pytest.approx(sacrebleu.corpus_chrf(hypotheses, references).score)
        assert score["bleu_signature"].startswith("BLEU|nrefs:1|bs:1000|")
        assert score["chrf_signature"].startswith("chrF2|")
        assert score["ms_per_sentence"] > 0
    assert scores["none"]["bleu_p_value"] is None
    assert 0 < scores["vanilla"]["bleu_p_value"] <= 1


def test_evaluate_takes_translate_s_options(cli, tiny_store, tmp_path):
    files = write_pair(tmp_path / "test", short_sentences()[300:304])
    options = ["--beam", 2, "--k", 2, "--lambda", 0.6, "--index", "exact", "--no-exact-matches"]
    result = cli(
        "evaluate", tiny_store, *files, "--controllers", "vanilla", "-o", tmp_path, *options
    )
    assert result.out.startswith("controller ")
    saved = (tmp_path / "vanilla.txt").read_text("utf-8")
    assert saved == cli("translate", tiny_store, files[0], *options).out
    assert saved != cli("translate", tiny_store, files[0]).out


def test_equal_systems_do_not_differ_significantly(cli, tiny_store, tmp_path):
    files = write_pair(tmp_path / "test", short_sentences()[300:304])
    scores = json.loads(cli("evaluate", tiny_store, *files, "--lambda", 0, "--json").out)
    assert scores["vanilla"]["bleu_p_value"] == scores["vanilla"]["chrf_p_value"] == 1


def test_evaluate_refuses_files_that_do_not_match(cli, tiny_store, tmp_path):
    two, one = write_lines(tmp_path / "two", "ab"), write_lines(tmp_path / "one", "a")
    cli("evaluate", tiny_store, two, one).assert_refused("two has 2 lines", "one has 1")
    cli("evaluate", tiny_store, one, write_lines(tmp_path / "blank", [""])).assert_refused("blank")


def test_demo_shows_sentences_and_both_scores(cli, tmp_path):
    result = cli("demo", "-o", tmp_path, "--pairs", 160)
    assert result.status == 0
    for text in ("model alone", "with memory", "\nnone ", "\nauto "):
        assert text in result.out
    assert "flatters" not in result.err


def test_without_fairseq_a_checkpoint_says_how_to_install_it(
    cli, tiny_store, tmp_path, monkeypatch
):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "fairseq" else find(n))
    files = write_pair(tmp_path / "m", [("a", "b")])
    result = cli("build", tmp_path / "s", *files, "--model", "m.pt", "--from", "en", "--to", "de")
    result.assert_refused("m.pt", "pip<24.1", "paec-esm[fairseq]")
    cli("prepare", tiny_store, files[0], "-o", tmp_path / "d").assert_refused("paec-esm[fairseq]")


def test_the_command_line_loads_no_heavy_library():
    code = "import sys, paec.cli; print({'torch', 'numpy', 'faiss', 'fairseq'} & set(sys.modules))"
    assert run(sys.executable, "-c", code, cwd=ROOT).stdout == "set()\n"


def test_every_public_name_exists():
    assert [getattr(paec, name).__name__ for name in paec.__all__] == paec.__all__
