"""What real checkpoints of the encoder-decoder families have, and freshly saved ones lack."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_models import make_model

from paec import PaecError, Translator, build_store
from paec_control.models import prompts
from paec_control.models.huggingface import TransformersHost
from paec_control.pipeline.fitness import _ModelAlone
from paec_control.types import ModelSpec

SOURCES = [[9, 20, 14, 30], [40, 41]]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    return lambda name: root / name if (root / name).exists() else make_model(name, root / name)


def host_for(folder, source="en", target="de"):
    return TransformersHost(ModelSpec(str(folder), "transformers", source, target))


def configured(folder, copy, **settings):
    path = shutil.copytree(folder, copy) / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return host_for(copy)


def scores(host):
    return host.teacher_force(SOURCES, SOURCES, score=True).log_probs


@pytest.mark.parametrize("rule", ["word", "phrase", "suppress", "begin", "forced"])
def test_banned_and_forced_tokens_are_as_in_generate(made, tmp_path, rule):
    free = host_for(made("marian")).decode(SOURCES[:1], _ModelAlone(), 1)[0]
    settings = {
        "word": {"bad_words_ids": [[free[1]]], "renormalize_logits": True},
        "phrase": {"bad_words_ids": [free[:2]]},
        "suppress": {"suppress_tokens": [free[1]]},
        "begin": {"begin_suppress_tokens": [free[0]]},
        "forced": {"forced_bos_token_id": 17},
    }[rule]
    host = configured(made("marian"), tmp_path / "m", **settings)
    (output,) = host.decode(SOURCES[:1], _ModelAlone(), 1)
    before, after, start = host.prompt
    expected = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "m").generate(
        torch.tensor([[*before, *SOURCES[0], *after]]),
        min_new_tokens=len(start),
        max_new_tokens=len(start) - 1 + len(output),
        sequence_bias=[[[host.pad], -1e9]],
    )
    assert [*start, *output] == expected[0].tolist()
    assert [*start[1:], *output] != free


def test_a_forced_language_tag_gives_way_to_the_store_s(made, tmp_path):
    plain = host_for(made("mbart50"))
    english = plain.prompt.before_source[0]
    host = configured(made("mbart50"), tmp_path / "m", forced_bos_token_id=english)
    assert host.prompt == plain.prompt


def test_the_length_penalty_ranks_a_beam(made, tmp_path):
    class Ending(_ModelAlone):
        def mix(self, tokens, keys, log_probs, attended=None):
            log_probs[:, 0] = log_probs.amax(1) - 0.01
            return log_probs

    short, long = (
        configured(made("marian"), tmp_path / str(penalty), length_penalty=penalty).decode(
            SOURCES[:1], Ending(), 4
        )[0]
        for penalty in (0.0, 3.0)
    )
    assert len(short) < len(long)


@pytest.mark.parametrize(
    ("family", "stale"), [("marian", "lm_head.weight"), ("t5", "encoder.embed_tokens.weight")]
)
def test_a_stale_copy_of_the_embeddings_is_not_used(made, tmp_path, family, stale):
    path = shutil.copytree(made(family), tmp_path / "m") / "model.safetensors"
    weights = load_file(path)
    shared = next(weight for name, weight in weights.items() if name.endswith("shared.weight"))
    save_file(weights | {stale: torch.randn_like(shared)}, path, {"format": "pt"})
    torch.testing.assert_close(scores(host_for(tmp_path / "m")), scores(host_for(made(family))))


def test_an_output_layer_of_its_own_is_kept(made, tmp_path):
    folder = shutil.copytree(made("marian"), tmp_path / "m")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    model.config.tie_word_embeddings = False
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    model.config.save_pretrained(folder)
    assert not torch.allclose(scores(host_for(folder)), scores(host_for(made("marian"))))


def test_a_tokenizer_may_be_only_a_sentencepiece_model(made, tmp_path):
    folder = shutil.copytree(made("t5"), tmp_path / "m")
    (folder / "tokenizer.json").unlink()
    (folder / "made.model").rename(folder / "spiece.model")
    found, expected = (host_for(each).tokenizer for each in (folder, made("t5")))
    assert found.split_source("Save the page") == expected.split_source("Save the page")


@pytest.mark.parametrize(
    ("family", "tags"),
    [
        (
            "nllb",
            {"zh-TW": "zho_Hant", "zh": "zho_Hans", "sr": "srp_Cyrl", "no": "nob_Latn"}
            | {"nb": "nob_Latn", "ps": "pbt_Arab", "ko": "kor_Hang", "ar": "arb_Arab"}
            | {"sr-Latn": None, "sr@latin": None, "uz-Cyrl": None, "pa-Arab": None},
        ),
        ("mbart50", {"zh-CN": "zh_CN", "zh-TW": None, "pt-BR": "pt_XX", "ps": "ps_AF"}),
        ("m2m100", {"nb": "__no__", "zh-TW": None, "fil": "__tl__"}),
    ],
)
def test_a_language_keeps_its_script(made, family, tags):
    host, tokenizer = (
        host_for(made(family)),
        transformers.AutoTokenizer.from_pretrained(made(family)),
    )
    for language, tag in tags.items():
        spec = ModelSpec("m", "transformers", "en", language)
        if tag is None:
            with pytest.raises(PaecError, match="in another script"):
                host.for_spec(spec)
        else:
            assert host.for_spec(spec).prompt.before_target[-1] == tokenizer.convert_tokens_to_ids(
                tag
            )


def test_a_store_that_was_built_in_another_script_still_opens(made, tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(
            prompts, "match_language", lambda code, *_, **__: {"en": "en_XX"}.get(code, "zh_CN")
        )
        languages = {"source_language": "en", "target_language": "zh-TW"}
        build_store(
            tmp_path / "s", [("Save", "儲存")], model=made("mbart50"), lazy=True, **languages
        )
    assert Translator(tmp_path / "s").translate(["Save", "Open it"])[0] == "儲存"
    assert "in another script" in caplog.text
