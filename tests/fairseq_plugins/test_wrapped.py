"""Hugging Face models through fairseq's commands."""

import json
import re
import shlex

import pytest
from helpers import (
    ROOT,
    fairseq_lines,
    fairseq_texts,
    new_sentences,
    run,
    write_lines,
    write_pair,
)
from tiny_models import make_model

from paec import Translator, build_store

PAIRS = [
    *new_sentences(7),
    ("Changes have not been saved.", "Änderungen nicht gespeichert."),
]
SOURCES = [source for source, _ in PAIRS]


@pytest.fixture
def prepared(cli, tmp_path):
    def call(store):
        result = cli(
            "prepare", store, *write_pair(tmp_path / "test", PAIRS), "-o", tmp_path / "data"
        )
        return shlex.split(result.out)[1:]

    return call


def without(arguments, *flags):
    """Drop flags that take one value."""
    places = {arguments.index(flag) + shift for flag in flags for shift in (0, 1)}
    return [argument for place, argument in enumerate(arguments) if place not in places]


@pytest.mark.parametrize("controller", ["none", "vanilla"])
def test_beam_search_is_the_same_in_both_hosts(generate, prepared, t5_store, controller):
    output = generate(*prepared(t5_store), "--beam", 4, "--knn-controller", controller)
    found = Translator(t5_store, beam=4, controller=controller).translate(SOURCES)
    # Only `paec translate` has the text layer, which mends or drops such letters.
    pairs = zip(fairseq_texts(output), found, strict=True)
    plain = [pair for pair in pairs if not re.search("<unk>|Ä|Ö", pair[0])]
    assert len(plain) >= len(SOURCES) // 2
    assert [text for text, _ in plain] == [text for _, text in plain]


def test_a_prefix_may_hold_an_unknown_piece(generate, prepared, t5_store):
    assert fairseq_texts(generate(*prepared(t5_store), "--prefix-size", 3))[-1].startswith("<unk>")


def test_the_two_hosts_agree_unless_fairseq_reports_a_failure(
    generate, prepared, t5_store, tmp_path
):
    output = generate(*prepared(t5_store), "--knn-report", tmp_path / "report")
    records = map(json.loads, (tmp_path / "report").read_text().splitlines())
    failed = {r["id"]: r["reasons"] for r in records if r["status"] == "failed"}
    assert failed == {6: ["it cannot spell “Öffentlichkeit”"]}
    found = Translator(t5_store, exact_matches=False).translate(SOURCES)
    pairs = enumerate(zip(fairseq_texts(output), found, strict=True))
    assert [number for number, (theirs, ours) in pairs if theirs != ours] == [6]
    assert "Änderungen" in fairseq_texts(output)[-1]
    assert "BLEU = " in output.splitlines()[-1]


@pytest.mark.parametrize("family", ["marian", "marian-separate", "nllb", "mbart"])
def test_other_families_wrap_too(generate, prepared, tmp_path, family):
    model = make_model(family, tmp_path / "model")
    build_store(tmp_path / "s", PAIRS, model=model, source_language="en", target_language="de")
    output = generate(*prepared(tmp_path / "s"), "--knn-k", 1, "--knn-lambda", 1, "--beam", 2)
    assert fairseq_texts(output) == [target for _, target in PAIRS]


@pytest.mark.parametrize("beam", [1, 5])
def test_none_prints_the_stock_task_s_hypotheses(generate, prepared, tiny_store, beam):
    arguments = [*prepared(tiny_store), "--beam", beam]
    expected = fairseq_lines(generate(*without(arguments, "--task", "--knn-store")), "H")
    assert len(expected) == len(PAIRS)
    assert fairseq_lines(generate(*arguments, "--knn-controller", "none"), "H") == expected


def test_a_changed_value_is_decoded_again_or_reported(cli, generate, t5_store, tmp_path):
    lines = [
        "The dose must be 7 mg.",
        "It was -5 °C at night.",
        "This page is locked. You cannot edit it. Ask an administrator.",
    ]
    source, report = write_lines(tmp_path / "test.en", lines), tmp_path / "report.jsonl"
    arguments = shlex.split(cli("prepare", t5_store, source, "-o", tmp_path / "data").out)[1:]
    arguments += ["--knn-report", report]

    def records(*flags):
        texts = fairseq_texts(generate(*arguments, *flags))
        found = sorted(map(json.loads, report.read_text().splitlines()), key=lambda r: r["id"])
        assert [(r["source"], r["translation"]) for r in found] == [*zip(lines, texts, strict=True)]
        return found

    dose, *_ = records("--knn-k", 1, "--knn-lambda", 0.99)  # its neighbour says 5 mg
    assert "7 mg" in dose["translation"] and dose["status"] == "review" and 0 < dose["risk"] < 1
    _, cold, long = records("--knn-controller", "none")
    assert "5" not in cold["translation"] and cold["status"] == "failed"
    assert "fewer sentences" in " ".join(long["reasons"])
    with pytest.raises(SystemExit, match="not an earlier report"):
        generate(*arguments, "--knn-report", source)


def test_interactive_reads_and_writes_plain_text(prepared, t5_store):
    arguments = without(prepared(t5_store), "--batch-size", "--post-process")
    arguments += ["--knn-lambda", 0.6, "--knn-temperature", 50]
    result = run("fairseq-interactive", *arguments, input="The dashboard is not empty.\n", cwd=ROOT)
    assert fairseq_texts(result.stdout) == ["Die Schaltzentrale ist nicht leer."]


@pytest.mark.parametrize("flag", ["--fp16", "--print-alignment", "--retain-dropout"])
def test_options_that_the_wrapper_cannot_honour_are_refused(generate, prepared, tiny_store, flag):
    with pytest.raises(SystemExit, match=f"{flag} does not work"):
        generate(*prepared(tiny_store), flag)


def test_a_store_refuses_another_wrapped_model(generate, prepared, tiny_store, t5_store):
    with pytest.raises(SystemExit, match=r"built with google-t5/t5-small .* not with .*tiny-t5"):
        generate(*prepared(tiny_store), "--knn-store", t5_store)


def test_prepare_replaces_only_its_own_files(cli, prepared, tiny_store, tmp_path):
    prepared(tiny_store)
    notes = write_lines(tmp_path / "data/notes", ["mine"])
    assert cli("prepare", tiny_store, notes, "-o", tmp_path / "data").status == 0
    assert notes.exists()
    assert not (tmp_path / "data/test.en-de.de.idx").exists()
    cli("prepare", tiny_store, notes, "-o", tmp_path).assert_refused("not made by paec prepare")
    long = write_lines(tmp_path / "long", ["a", "word " * 600])
    cli("prepare", tiny_store, long, "-o", tmp_path / "data").assert_refused("long, line 2")
