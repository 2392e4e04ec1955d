"""Every model family against transformers' own tokenizer, forward pass and `generate`."""

import pytest
import torch
import transformers
from helpers import short_sentences
from tiny_models import FAMILIES, make_model

from paec import PaecError, Translator, build_store
from paec_control import linear
from paec_control.models.huggingface import TransformersHost
from paec_control.types import ModelSpec

PAIRS = short_sentences()[:5]
TAGS = {
    "m2m100": ("en", "de"),
    "nllb": ("eng_Latn", "deu_Latn"),
    "mbart": ("en_XX", "de_DE"),
    "mbart50": ("en_XX", "de_DE"),
}
PREFIXES = {
    "t5": "to German: ",
    "t5-gated": "to German: ",
    "mt5": "to German: ",
    "marian": ">>deu<< ",
}


class Alone:
    """A step that records the keys and changes nothing."""

    uses_memory, extra_pieces, needs_attention = False, 0, False

    def __init__(self):
        self.keys = []

    def mix(self, tokens, keys, log_probs, attended):
        self.keys.append(keys)
        self.attended = attended
        return log_probs

    def draft(self, tokens):
        return []

    def reorder(self, order):
        pass


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    return request.param, make_model(request.param, tmp_path_factory.mktemp(request.param))


def host_for(folder, source="en", target="de", key_layer=-1):
    return TransformersHost(ModelSpec(str(folder), "transformers", source, target, key_layer))


def tokens_of(host, pairs):
    tokenizer = host.tokenizer
    sources = [tokenizer.source_vocabulary.ids(tokenizer.split_source(s)) for s, _ in pairs]
    return sources, [tokenizer.target_vocabulary.ids(tokenizer.split_target(t)) for _, t in pairs]


def reference(name, folder, source, target):
    """The model, its input, and the decoder's input, all as transformers' manual has them."""
    tags = dict(zip(("src_lang", "tgt_lang"), TAGS.get(name, ()), strict=False))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **tags)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    batch = tokenizer(PREFIXES.get(name, "") + source, text_target=target, return_tensors="pt")
    labels = batch["labels"][0].tolist()
    if name == "mbart":
        previous = [labels[-1], *labels[:-2]]
    else:
        previous = [2 if name == "mbart50" else model.config.decoder_start_token_id, *labels[:-1]]
    return model, batch["input_ids"], torch.tensor([previous])


def test_attention_is_that_of_transformers(tiny_model):
    host = host_for(tiny_model)
    sources, _ = tokens_of(host, PAIRS)
    run, before = host.start(sources, watch=True), host.prompt.before_source
    host.predict(run, torch.empty(len(sources), 0).long())
    found = host.attended(run)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        tiny_model, attn_implementation="eager"
    )
    for row, source in enumerate(sources):
        inputs, start = torch.tensor([[*before, *source, 1]]), torch.tensor([[0]])
        output = model.eval()(inputs, decoder_input_ids=start, output_attentions=True)
        weights = output.cross_attentions[-1][0, :, 0].mean(0)
        torch.testing.assert_close(found.weights[row, : len(source)], weights[len(before) : -1])
        context = weights @ output.encoder_last_hidden_state[0]
        torch.testing.assert_close(found.context[row], context, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("key_layer", [0, -1])
def test_keys_and_probabilities_are_the_model_s(family, key_layer):
    name, folder = family
    host = host_for(folder, key_layer=key_layer)
    sources, targets = tokens_of(host, PAIRS)
    forced = host.teacher_force(sources, targets, score=True)

    model, source, previous = reference(name, folder, *PAIRS[0])
    decoder, seen = model.get_decoder(), []
    if name in ("t5", "t5-gated", "mt5"):
        block = decoder.block[key_layer].layer[-1].DenseReluDense
    else:
        block = decoder.layers[key_layer].fc1
    block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    with torch.no_grad():
        logits = model(input_ids=source, decoder_input_ids=previous).logits
    count = len(targets[0]) + 1
    close = {"atol": 1e-3, "rtol": 1e-3}
    torch.testing.assert_close(forced.log_probs[:count], logits[0, -count:].log_softmax(1), **close)
    torch.testing.assert_close(forced.keys[:count], seen[0][0, -count:], **close)
    torch.testing.assert_close(host.teacher_force(sources, targets).keys, forced.keys)


def test_greedy_search_equals_generate_and_its_keys_equal_the_forced_ones(family):
    name, folder = family
    host, step = host_for(folder), Alone()
    sources, _ = tokens_of(host, PAIRS[:1])
    (output,) = host.decode(sources, step, beam=1)

    model, source, _ = reference(name, folder, *PAIRS[0])
    start = host.prompt.before_target
    expected = model.generate(
        source,
        decoder_input_ids=torch.tensor([start]),
        decoder_start_token_id=start[0],
        min_new_tokens=1,
        max_new_tokens=len(output),
        suppress_tokens=[host.pad],
    )
    assert output == expected[0, len(start) :].tolist()
    forced = host.teacher_force(sources, [output]).keys
    torch.testing.assert_close(torch.cat(step.keys), forced[: len(step.keys)], atol=1e-3, rtol=1e-3)


def test_a_store_teaches_even_a_random_model_its_memory(family, tmp_path):
    pairs = [*PAIRS, ("Changes to {name}", "Änderungen an {name}")]
    build_store(tmp_path / "s", pairs, model=family[1], source_language="en", target_language="de")
    for beam in (1, 3):
        options = {"k": 1, "mix_weight": 1, "exact_matches": False, "beam": beam}
        translator = Translator(tmp_path / "s", **options)
        assert translator.translate([source for source, _ in pairs]) == [t for _, t in pairs]


@pytest.mark.parametrize("languages", [("en", "kl"), ("kl", "de")])
def test_a_language_the_model_lacks_is_refused(family, languages):
    with pytest.raises(PaecError, match=r"does not translate .*kl.*; it has"):
        host_for(family[1], *languages)


@pytest.mark.parametrize("kernel", [linear.half_stored, linear.packed])
def test_each_kernel_computes_in_float32(kernel):
    if not linear.works(kernel):
        pytest.skip("this processor lacks it")
    weight, bias, inputs = (
        torch.randn(70, 33).half().float(),
        torch.randn(70),
        torch.randn(5, 2, 33),
    )
    expected = (inputs.double() @ weight.double().T + bias).float()
    torch.testing.assert_close(kernel(weight, bias)(inputs), expected, atol=2e-5, rtol=0)


def test_weights_are_stored_in_half_only_without_loss():
    for weight in (torch.randn(300, 8), torch.full((8, 8), 2.0**17)):
        assert linear.kernel_for(weight) is not linear.half_stored


def test_plain_linear_layers_stand_in_where_the_operators_are_missing(tiny_model, monkeypatch):
    packed = host_for(tiny_model)
    sources, targets = tokens_of(packed, PAIRS)
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", None)
    monkeypatch.setattr(torch.ops.quantized, "linear_prepack_fp16", None)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    monkeypatch.setattr(linear, "works", linear.works.__wrapped__)
    assert linear.kernel_for(torch.ones(8, 8)) is linear.plain
    found, expected = (
        h.teacher_force(sources, targets).keys for h in (host_for(tiny_model), packed)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
