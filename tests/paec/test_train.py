"""`paec train`, and the controllers it makes, in both hosts."""

import json
import re
import shlex
import shutil
from html.parser import HTMLParser

import pytest
import torch
from filelock import FileLock
from helpers import BRIEF_TRAINING, fairseq_texts, new_sentences, short_sentences, write_pair

from paec import PaecError, Translator, build_store
from paec._hosts import host_of
from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.paper.collector import Collector
from paec_control.controllers.paper.controller import Paec
from paec_control.decoding import signals
from paec_control.store import tensor_files
from paec_control.store.store import Store

SOURCES = [source for source, _ in new_sentences(6)]


@pytest.fixture
def copy(trained_store, tmp_path):
    return shutil.copytree(trained_store, tmp_path / "a store")


def train(cli, store, *flags):
    return cli("train", store, "--controller", "paec", *BRIEF_TRAINING, *flags)


@pytest.mark.parametrize("name", ["paec", "paec-online", "adaptive"])
def test_an_untrained_controller_prints_its_command(cli, t5_store, name):
    command = f"paec train {t5_store} --controller {name.removesuffix('-online')}"
    cli("translate", t5_store, "--controller", name).assert_refused(command)


@pytest.mark.parametrize(
    ("name", "beam"), [("paec", 3), ("paec-online", 1), ("adaptive", 1), ("auto", 3)]
)
def test_both_hosts_and_any_batch_size_agree(
    cli, generate, trained_store, tmp_path, name, beam, first_pass_only
):
    files = write_pair(tmp_path / "test", new_sentences(6))
    command = shlex.split(cli("prepare", trained_store, *files, "-o", tmp_path / "data").out)[1:]
    theirs = fairseq_texts(generate(*command, "--knn-controller", name, "--beam", beam))
    translator = Translator(trained_store, controller=name, beam=beam, batch_size=1)
    pairs = zip(theirs, translator.translate(SOURCES), strict=True)
    plain = [pair for pair in pairs if not re.search("<unk>|Ä|Ö", "".join(pair))]
    assert len(plain) >= 3 and all(a == b for a, b in plain)
    assert translator.stats["retrieval_rate"] > 0


def test_each_beam_has_its_own_state(trained_store):
    seen = []

    class Watched(Paec):
        def observe(self, observation, sensed, chosen):
            seen.append((observation, sensed.state))

    translator = Translator(trained_store, controller=Watched, beam=3)
    translator.translate(SOURCES[:2])
    host = host_of(Store.open(trained_store))
    observation, state = seen[4]
    assert state.shape == (6, 11) and len(state.unique(dim=0)) == 6
    assert state.min() >= 0 and state.max() <= 1
    # Stability and volatility depend on a hypothesis's whole past: work them out from its tokens.
    tokenizer, vocabulary = host.tokenizer, host.tokenizer.target_vocabulary
    sources = [tokenizer.source_vocabulary.ids(tokenizer.split_source(s)) for s in SOURCES[:2]]
    sources.sort(key=len, reverse=True)
    for row, sentence in enumerate(observation.sentences.tolist()):
        tokens = observation.tokens[row]
        written = tokens.where(tokens < len(vocabulary), vocabulary.unk).tolist()
        keys, log_probs = host.teacher_force([sources[sentence]], [written], score=True)
        cosines = torch.cosine_similarity(keys[:-1], keys[-1:])
        deviation = signals.confidence(log_probs.topk(10).values).std(correction=0)
        assert state[row, 9:].tolist() == pytest.approx(
            [0.5 + cosines.mean().item() / 2, deviation.item()], abs=2e-3
        )


def test_a_finished_run_is_reused_and_a_stopped_one_resumes(cli, copy, monkeypatch):
    before, batches, collect = (
        tensor_files.load(copy / "controllers/paec.safetensors"),
        [],
        Collector.collect,
    )
    monkeypatch.setattr(Collector, "collect", lambda *given: batches.append(1) or collect(*given))
    (copy / "training/default/probing.000.safetensors").unlink()
    (copy / "training/default/dagger-1.000.safetensors").write_bytes(b"cut short")
    certificate = json.loads(train(cli, copy, "--json").out)
    assert len(batches) == 2
    after = tensor_files.load(copy / "controllers/paec.safetensors")
    assert after.facts["certificate"] == certificate
    torch.testing.assert_close(after.tensors, before.tensors, atol=0.02, rtol=0)


def test_no_training_sentence_retrieves_itself(cli, copy, monkeypatch):
    shutil.rmtree(copy / "training")
    nearest, weighed = [], Auto.weighed

    def spy(auto, observation, rows, hidden, searches):
        found, shares = weighed(auto, observation, rows, hidden, searches)
        if observation.keys.any():  # not the idle step that loads the kernels
            assert all(map(len, hidden))
            nearest.append(found.distances.min())
        return found, shares

    monkeypatch.setattr(Auto, "weighed", spy)
    assert train(cli, copy, "--set", "epochs=1").status == 0
    assert min(nearest) > 1  # a key is within 0.1 of its own stored copy


def test_a_native_fairseq_model(cli, generate, fairseq_work, tmp_path):
    store = shutil.copytree(fairseq_work / "store", tmp_path / "store")
    assert train(cli, store).status == 0
    command = [
        fairseq_work / "data",
        "-s",
        "de",
        "-t",
        "en",
        "--beam",
        2,
        "--task",
        "knn_translation",
    ]
    command += ["--path", fairseq_work / "model/checkpoint_best.pt", "--knn-store", store]
    for name in ("paec", "paec-online"):
        # Attention must find the source's tokens wherever the padding is.
        padded, alone = (
            fairseq_texts(generate(*command, "--knn-controller", name, "--batch-size", size), "H")
            for size in (16, 1)
        )
        assert len(padded) == 16 and sum(map(str.__eq__, padded, alone)) >= 15


def test_adaptive_learns_from_a_dev_set(cli, copy, tmp_path):
    files = write_pair(tmp_path / "dev", short_sentences()[300:340])
    before = tensor_files.load(copy / "controllers/adaptive.safetensors").facts["tokens"]
    assert cli("train", copy, "--controller", "adaptive", "--dev", *files).status == 0
    assert (
        300 < tensor_files.load(copy / "controllers/adaptive.safetensors").facts["tokens"] < before
    )
    few = write_pair(tmp_path / "few", short_sentences()[:3])
    cli("train", copy, "--controller", "adaptive", "--dev", *few).assert_refused("3 usable")


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--set", "epoch=3"], "epochs"),
        (["--set", "epochs"], "NAME=VALUE"),
        (["--set", "epochs=0"], "at least 1"),
        (["--set", "rate=nan"], "a number"),
        (["--set", "rate=0"], "above 0"),
        (["--set", "gumbel=maybe"], "true or false"),
        (["--set", "width=20"], "multiple"),
        (["--set", "text_inputs=true"], "true_sensors"),
        (["--dev", "missing.en", "missing.de"], "missing.en"),
        (["--controller", "adaptive"], "--set"),
    ],
)
def test_bad_settings_are_refused(cli, trained_store, flags, mention):
    train(cli, trained_store, *flags).assert_refused(mention)


def test_one_training_at_a_time(cli, copy):
    with FileLock(copy / "training/lock"):
        train(cli, copy).assert_refused("another paec train")


@pytest.mark.parametrize("name", ["paec", "adaptive", "auto"])
def test_a_damaged_or_newer_controller_is_refused(copy, name):
    path = copy / f"controllers/{name}.safetensors"
    whole, saved = path.read_bytes(), tensor_files.load(path)
    for damaged in (b"", whole[:-9], whole[:-2] + bytes([whole[-2] ^ 1, whole[-1]])):
        path.write_bytes(damaged)
        with pytest.raises(PaecError, match=f"is damaged.*paec train '{copy}' --controller {name}"):
            Translator(copy, controller=name)
    tensor_files.save(path, saved.tensors, saved.facts | {"format_version": 99})
    with pytest.raises(PaecError, match="format version 99"):
        Translator(copy, controller=name)


def test_trained_controllers_outlive_a_rebuild_but_not_a_change_of_model(cli, copy, tiny_model):
    options = {"source_language": "en", "target_language": "de", "overwrite": True}
    build_store(copy, short_sentences()[:5], model="google-t5/t5-small", **options)
    assert Translator(copy, controller="paec").translate(SOURCES[0])
    build_store(copy, short_sentences()[:5], model=tiny_model, **options)
    with pytest.raises(PaecError, match="trained for another model"):
        Translator(copy, controller="paec")
    assert json.loads(cli("info", copy, "--json").out)["controllers"] == ["none", "vanilla", "auto"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report(cli, trained_store, tmp_path):
    hostile = "<script>alert(1)</script> costs $5 and $6 in Paris"
    pairs = [(hostile, "<b>x</b>"), ("", ""), short_sentences()[0], *new_sentences(2)]
    files, report = write_pair(tmp_path / "<i>", pairs), tmp_path / "report.html"
    scores = json.loads(cli("evaluate", trained_store, *files, "--report", report, "--json").out)
    assert list(scores) == ["none", "vanilla", "adaptive", "paec", "paec-online", "auto"]
    page = Page(report)
    assert hostile in page.text and not page.tags & {"script", "b", "i", "link"}
    assert len(page.addresses) >= 4 and all(a.startswith("data:image/svg") for a in page.addresses)
    for words in (
        "McNemar",
        "High risk",
        "NOT CERTIFIED",
        "Risk against chrF",
        "paec and paec-online",
    ):
        assert words in page.text
    for score in scores.values():
        assert f"{score['risk_chrf_correlation']:.2f}" in page.text
        assert 0 < score["mean_energy"] < 2 and f"{score['mean_energy']:.3f}" in page.text
    cli("evaluate", trained_store, *files, "--report", files[0]).assert_refused(files[0])
