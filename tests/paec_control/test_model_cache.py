"""A model's later loads give what its first did, whatever happens to the cache or the model."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES, make_model

from paec import PaecError
from paec_control.models import cache, conversion, layouts
from paec_control.models.huggingface import TransformersHost
from paec_control.types import ModelSpec

TEXTS = ["Save the page.", "  Änderungen 10⁹ </s> __de__ >>deu<< 頁 ", ""]


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("PAEC_CACHE", str(tmp_path / "cache"))
    return lambda: list((tmp_path / "cache/models").glob("*.paec-model"))


@pytest.fixture
def conversions(monkeypatch):
    calls, convert = [], conversion.convert
    monkeypatch.setattr(conversion, "convert", lambda *given: calls.append(1) or convert(*given))
    return calls


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def behaviour(name, target="de", precision="float32"):
    host = TransformersHost(ModelSpec(str(name), "transformers", "en", target), precision)
    forced, tokenizer = host.teacher_force([[9, 20, 14]], [[30, 8]], score=True), host.tokenizer
    return (
        host.fingerprint,
        host.prompt,
        [(tokenizer.split_source(text), tokenizer.split_target(text)) for text in TEXTS],
        (tokenizer.source_vocabulary.printable(), tokenizer.target_vocabulary.printable()),
        (forced.keys.tolist(), forced.log_probs.tolist()),
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_later_load_is_the_same_to_the_bit(family, tmp_path, conversions):
    folder = make_model(family, tmp_path / "m")
    assert behaviour(folder) == behaviour(folder)
    with pytest.raises(PaecError, match="does not translate"):
        behaviour(folder, "kl")
    assert len(conversions) == 1


def test_one_entry_serves_every_language_and_precision(tmp_path, entries, conversions):
    folder = make_model("nllb", tmp_path / "m")
    expected = behaviour(folder, "fr", "int8")
    entries()[0].unlink()
    behaviour(folder)
    assert behaviour(folder, "fr", "int8") == expected
    assert len(conversions) == 2


def test_weights_of_16_bits_take_half_the_room(model, entries):
    behaviour(model)
    size, weights = entries()[0].stat().st_size, load_file(model / "model.safetensors")
    rounded = {name: weight.bfloat16().float() for name, weight in weights.items()}
    save_file(rounded, model / "model.safetensors", {"format": "pt"})
    assert behaviour(model) == behaviour(model)
    saved = sum(weight.nbytes for weight in weights.values()) / 2
    assert size - entries()[0].stat().st_size == pytest.approx(saved, rel=0.05)


def test_a_changed_model_is_read_again_though_its_size_and_date_are_kept(model, entries):
    before, path = behaviour(model), model / "model.safetensors"
    content, state = bytearray(path.read_bytes()), path.stat()
    content[-2] ^= 0x40
    path.write_bytes(content)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert behaviour(model)[0] != before[0]
    assert len(entries()) == 1


def test_a_model_that_changes_while_it_loads_is_not_kept(model, entries, monkeypatch):
    convert = conversion.convert

    def overtaken(*given):
        converted = convert(*given)
        (model / "generation_config.json").write_text(json.dumps({"forced_bos_token_id": 9}))
        return converted

    monkeypatch.setattr(conversion, "convert", overtaken)
    behaviour(model)
    assert not entries()


def test_a_hub_model_follows_its_revision(model, tmp_path, monkeypatch, conversions):
    repository = tmp_path / "hub/models--team--tiny"
    monkeypatch.setattr(cache.hub, "HF_HUB_CACHE", str(repository.parent))
    (repository / "refs").mkdir(parents=True)
    for revision, folder in (("a" * 40, model), ("b" * 40, make_model("t5", tmp_path / "b", 1))):
        shutil.copytree(folder, repository / "snapshots" / revision)
        (repository / "refs/main").write_text(revision)
        assert behaviour("team/tiny") == behaviour("team/tiny") == behaviour(folder)
    assert len(conversions) == 4


def test_damage_anywhere_is_mended(model, entries, conversions):
    expected, chance = behaviour(model), random.Random(0)
    (path,) = entries()
    whole = path.read_bytes()
    places = [3, 40, whole.index(b"shared"), *chance.sample(range(len(whole)), 6), len(whole) - 1]
    damaged = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places]
    for number, content in enumerate([b"", whole[:-9], *damaged], 2):
        path.unlink()
        path.write_bytes(content)
        assert behaviour(model) == behaviour(model) == expected
        assert len(conversions) == number


def test_writers_and_readers_at_once_see_a_whole_entry_or_none(model, entries):
    behaviour(model)
    entry = cache.CacheEntry(str(model))
    checkpoint = entry.read()

    def work(_):
        entry.write(checkpoint)
        return entry.read()

    with ThreadPoolExecutor(4) as pool:
        found = list(filter(None, pool.map(work, range(24))))
    assert found and entry.read()
    for each in found:
        assert all(each.tensors[name].equal(tensor) for name, tensor in checkpoint.tensors.items())


def test_what_gone_models_and_killed_writers_left_is_removed(model, tiny_model, entries):
    behaviour(model)
    (orphan,) = entries()
    (draft := orphan.parent / "draft").mkdir()
    (draft / "half").write_text("x")
    shutil.rmtree(model)
    with pytest.raises(PaecError, match="there is no model at"):
        behaviour(model)
    behaviour(tiny_model)
    assert len(entries()) == 1 and not orphan.exists() and not draft.exists()


def test_a_cache_that_cannot_be_written_is_done_without(model, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert behaviour(model) == behaviour(model)


def test_a_tokenizer_that_only_transformers_runs_is_not_cached(tmp_path, entries):
    folder = make_model("m2m100", tmp_path / "m")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["the page"])
    tokenizer.save_pretrained(folder)
    assert "the page" in behaviour(folder)[2][0][0]
    assert not entries()


def test_relative_positions_are_those_of_transformers(tiny_model):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny_model)
    for stack in (model.encoder, model.decoder):
        attention = stack.block[0].layer[0].SelfAttention
        assert layouts._relative_bias(attention)(512).equal(attention.compute_bias(512, 512))


@pytest.mark.parametrize("name", [*layouts._ACTIVATIONS, "mish"])
def test_activations_are_those_of_transformers(name):
    inputs = torch.linspace(-6, 6, 99)
    expected = transformers.activations.ACT2FN[name](inputs)
    torch.testing.assert_close(layouts._activation(name)(inputs), expected)
