"""Checkpoints made by fairseq-train, through fairseq's own commands and through `paec`."""

import argparse
import shlex
import shutil
import sys

import numpy as np
import pytest
import torch
from fairseq import checkpoint_utils
from helpers import ROOT, fairseq_lines, fairseq_texts, run, write_lines
from tiny_models import train_sentencepiece

from paec import Controller, Decision, Translator
from paec._hosts import host_of
from paec_control.store.store import Store
from paec_control.text.markup.marked import Marked

LANGUAGES = ["--from", "de", "--to", "en"]
LIMITS = ["--max-len-a", 3, "--max-len-b", 10]


def stock(work, path=None):
    return [work / "data", "-s", "de", "-t", "en", "--path", path or best(work), *LIMITS]


def knn(work, path=None, store=None):
    return [*stock(work, path), "--task", "knn_translation", "--knn-store", store or work / "store"]


def best(work):
    return work / "model/checkpoint_best.pt"


def lines_of(work, name):
    return (work.parent / name).read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def released(fairseq_work, tmp_path_factory):
    """A folder laid out like the WMT19 models: `args` checkpoints, dictionaries, fastBPE codes."""
    folder = tmp_path_factory.mktemp("released")
    for number in (1, 2):
        state = checkpoint_utils.load_checkpoint_to_cpu(str(best(fairseq_work)))
        arguments = argparse.Namespace(**{**vars(state.pop("cfg").model), "min_lr": -1})
        del arguments._name
        torch.manual_seed(number)
        for name, weight in state["model"].items():
            if number == 2 and name.endswith("fc2.weight"):
                weight += 0.05 * torch.randn_like(weight)
        state |= {"args": arguments, "extra_state": {"epoch": 1, "best": np.float64(3)}}
        torch.save(state, folder / f"model{number}.pt", _use_new_zipfile_serialization=False)
    for language in ("de", "en"):
        shutil.copy(fairseq_work / f"data/dict.{language}.txt", folder)
    codes = (fairseq_work / "bpe.codes").read_text("utf-8").splitlines()[1:]
    write_lines(folder / "bpecodes", [f"{code} 7" for code in codes])
    return folder


def test_the_example_reports_both_scores(fairseq_work):
    report = (fairseq_work / "stdout").read_text("utf-8").splitlines()[-3:]
    assert [line.split(": BLEU ")[0] for line in report] == ["none", "vanilla", "auto"]
    assert (fairseq_work / "none.en").read_text() != (fairseq_work / "vanilla.en").read_text()


@pytest.mark.parametrize("beam", [1, 5])
@pytest.mark.parametrize("flags", [["--knn-controller", "none"], ["--knn-lambda", 0]])
def test_no_retrieval_prints_stock_fairseq_s_hypotheses(generate, fairseq_work, beam, flags):
    search = ["--beam", beam, "--nbest", beam]
    expected = generate(*stock(fairseq_work), *search)
    found = generate(*knn(fairseq_work), *search, *flags)
    assert len(fairseq_lines(expected, "H")) == 16 * beam
    for kind in "HP":
        assert fairseq_lines(found, kind) == fairseq_lines(expected, kind)


@pytest.mark.parametrize("beam", [1, 4])
def test_prepare_s_command_and_translate_agree_at_any_batch_size(
    cli, generate, fairseq_work, tmp_path, beam, first_pass_only
):
    store, source = fairseq_work / "store", fairseq_work.parent / "test.de"
    command = shlex.split(cli("prepare", store, source, "-o", tmp_path / "d", "--beam", beam).out)
    expected = fairseq_texts(generate(*command[1:], "--batch-size", 1))
    for size in (1, 16):
        translator = Translator(store, beam=beam, batch_size=size, exact_matches=False)
        assert translator.translate(lines_of(fairseq_work, "test.de")) == expected


def test_interactive_retrieves_with_moses_and_bpe(fairseq_work):
    sources, targets = (lines_of(fairseq_work, f"train.{side}")[:4] for side in ("de", "en"))
    result = run(
        *("fairseq-interactive", *knn(fairseq_work), "--user-dir", "user_dir", "--beam", 3),
        *(
            "--tokenizer",
            "moses",
            "--bpe",
            "subword_nmt",
            "--bpe-codes",
            fairseq_work / "bpe.codes",
        ),
        *("--knn-k", 1, "--knn-lambda", 0.99, "--knn-index", "exact"),
        "--constraints",
        input="\n".join([*sources, f"{sources[0]}\tpassword"]),
        cwd=ROOT,
    )
    *free, constrained = fairseq_texts(result.stdout)
    assert free == targets
    assert "password" in constrained


class Remembering(Controller):
    def start(self, sources):
        return {"prefix": torch.empty(len(sources), 0).long()}

    def decide(self, observation):
        assert torch.equal(observation.state["prefix"], observation.tokens[:, :-1])
        observation.state["prefix"] = observation.tokens.clone()
        return Decision(self.settings.k)


@pytest.mark.parametrize(
    "flags",
    [
        ["--beam", 5],
        ["--sampling", "--beam", 2, "--nbest", 2],
        ["--diverse-beam-groups", 2, "--beam", 4],
        ["--prefix-size", 1, "--no-repeat-ngram-size", 2],
        ["--print-alignment"],
    ],
)
def test_fairseq_s_search_options_keep_retrieval_and_its_state(generate, fairseq_work, flags):
    own = ["--knn-controller", f"{__file__}:Remembering", "--knn-lambda", 0.5]
    found, alone = (
        generate(*knn(fairseq_work), *own, *flags),
        generate(*stock(fairseq_work), *flags),
    )
    assert fairseq_texts(found) != fairseq_texts(alone)
    assert len(fairseq_lines(found, "A")) == len(fairseq_lines(alone, "A"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--score-reference"], "--score-reference does not work with retrieval"),
        (["--iter-decode-with-beam", 2], "--iter-decode-with-beam"),
        (["--print-step"], "--print-step"),
        (["--knn-lambda", 2], "between 0 and 1"),
        (["--knn-index", "flat"], "unknown index"),
        (["--knn-controller", "best"], "unknown controller"),
        (["--knn-store", "gone"], "there is no store at gone"),
        (["-s", "en", "-t", "de"], "translates de to en, but the data is en to de"),
    ],
)
def test_what_retrieval_cannot_honour_is_refused(generate, fairseq_work, flags, message):
    with pytest.raises(SystemExit, match=message):
        generate(*knn(fairseq_work), *flags)


def test_old_checkpoints_and_ensembles(generate, fairseq_work, released):
    first, second = released / "model1.pt", released / "model2.pt"
    alone = generate(*knn(fairseq_work, first))
    assert fairseq_lines(alone, "H") == fairseq_lines(generate(*knn(fairseq_work)), "H")

    both = f"{second}:{first}"
    expected = fairseq_lines(generate(*stock(fairseq_work, both)), "H")
    assert fairseq_lines(generate(*knn(fairseq_work, both), "--knn-lambda", 0), "H") == expected
    assert fairseq_lines(generate(*knn(fairseq_work, both)), "H") != expected
    with pytest.raises(
        SystemExit, match=r"built with .*checkpoint_best\.pt.* not with .*model2\.pt"
    ):
        generate(*knn(fairseq_work, second))


def test_text_and_binarised_data_give_the_same_store(cli, fairseq_work, released, tmp_path):
    files = [fairseq_work.parent / f"train.{side}" for side in ("de", "en")]
    model = f"{released / 'model1.pt'}:{released / 'model2.pt'}"
    assert cli("build", tmp_path / "s", *files, "--model", model, *LANGUAGES).status == 0
    from_text, from_data = Store.open(tmp_path / "s"), Store.open(fairseq_work / "store")
    assert from_text.manifest.fingerprint == from_data.manifest.fingerprint
    plain = [n for n, segment in from_text.segments.select("1") if not Marked(segment.source).marks]
    assert len(plain) > 0.99 * from_text.manifest.segments  # markup is masked in text alone

    def rows_of(shard):
        rows = shard.entries.argsort(order=["segment", "position"])
        rows = rows[np.isin(shard.entries["segment"][rows], plain)]
        return shard.entries[rows].tolist(), shard.keys(rows)

    ours, theirs = rows_of(from_text.shard), rows_of(from_data.shard)
    assert ours[0] == theirs[0]
    torch.testing.assert_close(ours[1], theirs[1], rtol=0.01, atol=1e-4)  # a bit of bfloat16


def test_pieces_that_the_dictionary_lacks_come_out(cli, generate, released, tmp_path):
    pair = "Die Seite ist in Ordnung", "The page of Dvořák is ✓"
    memory, store = write_lines(tmp_path / "m.tsv", ["\t".join(pair)]), tmp_path / "s"
    cli(
        "build",
        store,
        memory,
        "--model",
        released / "model1.pt",
        *LANGUAGES,
        "--k",
        1,
        "--lambda",
        1,
    )
    translator = Translator(store, exact_matches=False)
    assert translator.translate(pair[0]) == pair[1]
    assert Translator(store, exact_matches=False, beam=3).translate(pair[0]) == pair[1]
    assert "Łódź" in Translator(store, controller="none").translate("Die Seite in Łódź")

    source = write_lines(tmp_path / "in", [pair[0]])
    command = shlex.split(cli("prepare", store, source, "-o", tmp_path / "d").out)
    assert fairseq_texts(generate(*command[1:])) == [pair[1]]


def test_a_sentencepiece_model_with_two_dictionaries(cli, fairseq_work, tmp_path):
    import sentencepiece

    sides = {side: lines_of(fairseq_work, f"train.{side}")[:60] for side in ("de", "en")}
    train_sentencepiece(tmp_path, "sentencepiece.bpe", sides["de"] + sides["en"], "bpe")
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "sentencepiece.bpe.model"))
    for side, lines in sides.items():
        write_lines(tmp_path / f"t.{side}", map(" ".join, processor.encode(lines, out_type=str)))
    pair, prefix = ["-s", "de", "-t", "en"], tmp_path / "t"
    run(
        "fairseq-preprocess",
        *pair,
        "--trainpref",
        prefix,
        "--validpref",
        prefix,
        "--destdir",
        tmp_path,
    )
    sizes = ["layers=1", "embed-dim=32", "ffn-embed-dim=32", "attention-heads=2"]
    run(
        *("fairseq-train", tmp_path, "--arch", "transformer", "--optimizer", "adam", "--lr", 0.01),
        *(f"--{part}coder-{size}" for part in ("en", "de") for size in sizes),
        *("--max-tokens", 4000, "--max-epoch", 1, "--num-workers", 0, "--save-dir", tmp_path),
        *("--eval-bleu", "--eval-bleu-args", '{"beam": 1, "max_len_b": 5}'),
    )
    model = ["--model", tmp_path / "checkpoint_last.pt", *LANGUAGES]
    assert cli("build", tmp_path / "s", tmp_path, *model, "--index", "exact").status == 0
    translator = Translator(tmp_path / "s", k=1, mix_weight=1, exact_matches=False)
    assert translator.translate(sides["de"][:3]) == sides["en"][:3]


def test_incremental_keys_equal_the_stored_ones(fairseq_work):
    store = Store.open(fairseq_work / "store")
    host, seen = host_of(store), []

    class Recording:
        uses_memory, extra_pieces, needs_attention = False, 0, False

        def mix(self, tokens, keys, log_probs, attended):
            seen.append(keys[0])
            return log_probs

        def reorder(self, order):
            pass

    (output,) = host.decode([[9, 20, 14]], Recording(), beam=1)
    forced = host.teacher_force([[9, 20, 14], [5] * 9], [output, [7]]).keys
    torch.testing.assert_close(torch.stack(seen), forced[: len(output) + 1], atol=1e-4, rtol=1e-4)


def test_faulty_checkpoints_and_companions_get_one_line(cli, fairseq_work, released, tmp_path):
    memory = write_lines(tmp_path / "m.tsv", ["Seite\tpage"])
    data = ["--dictionaries", fairseq_work / "data"]
    torch.save({"model": {}, "extra": shlex.shlex}, tmp_path / "unsafe.pt")
    for language in ("de", "en"):
        write_lines(tmp_path / f"dict.{language}.txt", ["a 1"])
    for arguments, mention in [
        ([memory, "--model", tmp_path / "gone.pt"], "no checkpoint"),
        ([memory, "--model", best(fairseq_work)], "--dictionaries"),
        ([memory, "--model", best(fairseq_work), *data], "--bpe-codes"),
        (
            [memory, "--model", best(fairseq_work), "--dictionaries", tmp_path],
            "dict.de.txt gives 5",
        ),
        ([memory, "--model", best(fairseq_work), *data, "--bpe-codes", memory], "m.tsv, line 1"),
        ([memory, "--model", memory, *data], "m.tsv"),
        ([memory, "--model", tmp_path / "unsafe.pt", *data], "not safe to load"),
        ([fairseq_work / "data", "--model", best(fairseq_work), "--split", "x"], "x.de-en.de.idx"),
    ]:
        cli("build", tmp_path / "s", *arguments, *LANGUAGES).assert_refused(mention)


def test_the_import_hook_is_idle_until_fairseq_is_imported():
    code = "import sys; print(sorted(m for m in sys.modules if 'fairseq' in m or 'torch' in m))"
    assert (
        run(sys.executable, "-c", code).stdout == "['fairseq_plugins', 'fairseq_plugins.compat']\n"
    )
