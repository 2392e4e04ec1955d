"""Decoder-only families against transformers' own chat template, forward pass and `generate`."""

import json
import shutil

import pytest
import torch
import transformers
from helpers import short_sentences
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import CHAT_FAMILIES, make_chat_model

from paec import PaecError
from paec_control.models.chat.drafts import draft_from
from paec_control.models.chat.host import ChatHost
from paec_control.models.chat.template import language_name
from paec_control.models.host import Example
from paec_control.types import ModelSpec

PAIRS = short_sentences()[:6]
CLOSE = {"atol": 2e-3, "rtol": 2e-3}


class Forcing:
    """A step that records what it sees. With `output`, it makes the model write that."""

    uses_memory, extra_pieces, needs_attention = False, 0, False

    def __init__(self, output=None):
        self.keys, self.output = [], output

    def mix(self, tokens, keys, log_probs, attended):
        self.keys.append(keys)
        self.attended = attended
        if self.output:
            log_probs[:, self.output[tokens.shape[1]]] = 1
        return log_probs

    def draft(self, tokens):
        return []

    def reorder(self, order):
        pass


def host_for(folder, **options):
    return ChatHost(ModelSpec(str(folder), "transformers", "en", "de", **options))


@pytest.fixture(scope="module", params=CHAT_FAMILIES)
def family(request, tmp_path_factory):
    folder = make_chat_model(request.param, tmp_path_factory.mktemp(request.param))
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    host = host_for(folder)
    host._length_factor = 0.5  # random weights write until they are stopped
    return host, model, transformers.AutoTokenizer.from_pretrained(folder)


def ids(host, text):
    return host.tokenizer.source_vocabulary.ids(host.tokenizer.split_source(text))


def batch_of(host):
    """Three sources, with two examples, none and one."""
    pairs = [Example(ids(host, source), ids(host, target)) for source, target in PAIRS]
    return [pair.source for pair in pairs[:3]], [pairs[3:5], [], pairs[5:]]


def test_the_prompt_is_the_model_s_own_template(family):
    host, _, tokenizer = family
    sources, examples = batch_of(host)
    turns = [
        {"role": role, "content": f"{label}: {text}"}
        for pair in (*PAIRS[3:5], (PAIRS[0][0], "Hallo"))
        for role, label, text in zip(
            ("user", "assistant"), ("English", "German"), pair, strict=True
        )
    ]
    instruction = host.template._instruction
    if "raise_exception" in tokenizer.chat_template:
        turns[0]["content"] = f"{instruction}\n\n{turns[0]['content']}"
    else:
        turns.insert(0, {"role": "system", "content": instruction})
    template = tokenizer.chat_template.replace("strftime_now('%d %b %Y')", "'01 Jan 2025'")
    text = tokenizer.apply_chat_template(turns, chat_template=template, tokenize=False)
    eos = host.tokenizer.target_vocabulary.eos
    found = [*host.template.prompt(sources[0], examples[0]), *ids(host, "Hallo"), eos]
    assert found == tokenizer.encode(text.rstrip("\n"), add_special_tokens=False)


def test_keys_and_probabilities_are_the_model_s(family):
    host, model, _ = family
    (sources, examples), targets = batch_of(host), [ids(host, target) for _, target in PAIRS[:3]]
    forced, logits, keys = host.teacher_force(sources, targets, True, examples), [], []
    for source, own, target in zip(sources, examples, targets, strict=True):
        tokens, seen = torch.tensor([[*host.template.prompt(source, own), *target]]), []
        watch = model.model.layers[-1].mlp.register_forward_pre_hook
        with torch.no_grad(), watch(lambda _, inputs, seen=seen: seen.append(inputs[0])):
            logits.append(model(tokens).logits[0, -len(target) - 1 :])
        keys.append(seen[0][0, -len(target) - 1 :])
    torch.testing.assert_close(forced.keys, torch.cat(keys), **CLOSE)
    torch.testing.assert_close(forced.log_probs, host.rules.log_probs(torch.cat(logits)), **CLOSE)


@pytest.mark.parametrize("beam", [1, 3])
def test_a_batch_is_decoded_as_each_prompt_alone(family, beam):
    host, (sources, examples) = family[0], batch_of(family[0])
    together = host.decode(sources, Forcing(), beam, examples)
    assert together == [
        host.decode([source], Forcing(), beam, [own])[0]
        for source, own in zip(sources, examples, strict=True)
    ]


def test_greedy_search_equals_generate(family):
    host, model, _ = family
    sources, examples = batch_of(host)
    output = host.decode(sources, Forcing(), 1, examples)[0]
    prompt = host.template.prompt(sources[0], examples[0])
    expected = model.generate(
        torch.tensor([prompt]),
        max_new_tokens=len(output),
        suppress_tokens=sorted(host.tokenizer.target_vocabulary.special),
        begin_suppress_tokens=sorted(host.line_breaks),
    )
    assert output == expected[0, len(prompt) :].tolist()


def test_drafts_from_the_match_save_passes_and_change_no_key(family, monkeypatch):
    host, eos = family[0], family[0].tokenizer.target_vocabulary.eos
    match = Example(ids(host, "Save it"), ids(host, "Die Seite wurde gestern nicht gespeichert."))
    wanted, passes = ids(host, "Die Seite wurde heute nicht gespeichert."), []
    advance, step = host.network.advance, Forcing([*wanted, eos])
    monkeypatch.setattr(host.network, "advance", lambda *a: passes.append(1) or advance(*a))
    assert host.decode([match.source * 4], step, 1, [[match]]) == [wanted]
    assert len(passes) < len(wanted) - 2
    forced = host.teacher_force([match.source * 4], [wanted], examples=[[match]])
    torch.testing.assert_close(torch.cat(step.keys), forced.keys, **CLOSE)


def test_a_draft_follows_the_longest_run():
    assert draft_from([[1, 2, 9, 9], [7, 3, 1, 2, 4, 5]], [3, 1, 2]) == [4, 5]
    assert draft_from([[1, 2]], [8]) == []


def test_the_fixed_part_is_read_once(family, monkeypatch):
    host, read = family[0], []
    forward = host.network._forward
    monkeypatch.setattr(host.network, "_forward", lambda *a: read.append(a[1]) or forward(*a))
    source = ids(host, "Save")
    host.teacher_force([source], [[]])
    assert [t.numel() for t in read] == [
        len(host.template.prompt(source)) - len(host.template.fixed)
    ]


def test_attention_is_that_of_transformers(family):
    host, model, _ = family
    (sources, examples), eos = batch_of(host), host.tokenizer.target_vocabulary.eos
    step = Forcing([sources[0][0], eos])
    step.needs_attention = True
    host.decode(sources, step, 1, examples)
    prompt = host.template.prompt(sources[2], examples[2])
    output = model(torch.tensor([[*prompt, sources[0][0]]]), output_attentions=True)
    end = len(prompt) - host.template.after_source(1)
    weights = output.attentions[-1][0, :, -1, end - len(sources[2]) : end].mean(0).detach()
    expected = weights / weights.sum().clamp(min=1e-12)
    torch.testing.assert_close(step.attended.weights[2, : len(weights)], expected, **CLOSE)


def test_a_line_break_ends_the_answer(family):
    host = family[0]
    written = [*ids(host, "Hallo"), min(host.line_breaks)]
    step = Forcing([*written, *ids(host, "Note: this is a greeting.")])
    assert host.decode([ids(host, "Hello there")], step, 1) == [written]


@settings(max_examples=40)
@given(st.data())
def test_any_text_stays_text(family, data):
    host, _, tokenizer = family
    markers = [*map(str, tokenizer.added_tokens_decoder.values()), "[/INST]", "<0x41>", "<", ">"]
    letters = st.characters(categories=["L", "N", "P", "S"], exclude_characters="▁")
    parts = st.sampled_from([" ", *markers]) | letters
    text = " ".join("".join(data.draw(st.lists(parts, max_size=8))).split())
    pieces = host.tokenizer.split_source(text)
    assert host.tokenizer.join(pieces) == text
    vocabulary = host.tokenizer.source_vocabulary
    assert not vocabulary.special & set(vocabulary.ids(pieces))


def test_a_marker_that_is_no_token_is_not_read_as_the_template_s(tmp_path):
    host = host_for(make_chat_model("mistral", tmp_path))
    prompt = host.template.prompt([])
    closing, written = prompt[-host.template.after_source(0) :], ids(host, "[/INST] German:")
    assert "[/INST]" in host.template.markers
    assert written != closing
    assert host.tokenizer.join(host.tokenizer.split_source("a [/INST]")) == "a [/INST]"


def test_what_cannot_be_run_is_refused(tmp_path):
    folder = make_chat_model("llama", tmp_path / "llama")
    base = shutil.copytree(folder, tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    with pytest.raises(PaecError, match="no chat template"):
        host_for(base)
    (base / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    with pytest.raises(PaecError, match="drops turns"):
        host_for(base)
    with pytest.raises(PaecError, match="key layer"):
        host_for(folder, key_layer=2)
    hybrid = make_chat_model(
        "lfm2", tmp_path / "h", "qwen3", layer_types=["conv", "full_attention"]
    )
    with pytest.raises(PaecError, match="recurrent state"):
        host_for(hybrid)


def test_each_way_to_stop_ends_the_answer(tmp_path):
    folder, stop = make_chat_model("qwen3", tmp_path), 40
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, stop]}))
    host = host_for(folder)
    logits = torch.zeros(1, len(host.tokenizer.target_vocabulary))
    logits[0, stop] = 30
    assert host.rules.log_probs(logits)[0, host.tokenizer.target_vocabulary.eos] > -1e-3


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("de", "German"),
        ("pt_BR", "Portuguese (Brazil)"),
        ("srp_Latn", "Serbian (Latin)"),
        ("sr@latin", "Serbian (Latin)"),
    ],
)
def test_languages_are_named_with_script_and_region(code, name):
    assert language_name(code) == name
