"""Tiny Hugging Face models of every supported family, with random weights and real tokenizers."""

import json

import sentencepiece
import tokenizers
import torch
import transformers
from helpers import demo_pairs

FAMILIES = [
    "t5",
    "t5-gated",
    "mt5",
    "marian",
    "marian-separate",
    "m2m100",
    "nllb",
    "mbart",
    "mbart50",
]


def train_sentencepiece(folder, name, texts, kind="unigram", size=200, **ids):
    """Trained without Ä, so that the vocabulary lacks it as t5-small's does."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for text in texts if "Ä" not in text),
        model_prefix=str(folder / name),
        vocab_size=size,
        model_type=kind,
        character_coverage=0.999,
        num_threads=1,
        minloglevel=2,
        **ids,
    )
    processor = sentencepiece.SentencePieceProcessor(model_file=str(folder / f"{name}.model"))
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(size)]


def make_model(family, folder, seed=0, width=32):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    texts = [text for pair in demo_pairs()[:600] for text in pair]
    tokenizer, config = _MAKERS[family.split("-")[0]](family, folder, texts, width)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    with torch.no_grad():  # fresh biases and norms are all alike, which would hide mix-ups
        for name, parameter in [*model.named_parameters(), *model.named_buffers()]:
            if "bias" in name or "norm" in name:
                parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _t5(family, folder, texts, width):
    pieces = train_sentencepiece(folder, "made", texts, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer(vocab=pieces, extra_ids=2)
    config = (transformers.MT5Config if family == "mt5" else transformers.T5Config)(
        vocab_size=len(tokenizer) + 6,
        d_model=width,
        d_kv=8,
        d_ff=24,
        num_layers=2,
        num_heads=2,
        feed_forward_proj="relu" if family == "t5" else "gated-gelu",
        tie_word_embeddings=family == "t5",
        decoder_start_token_id=0,
        task_specific_params={"translation_en_to_de": {"prefix": "to German: "}},
    )
    return tokenizer, config


def _sizes(tokenizer, width):
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    return {
        **{f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in sizes.items()},
        "d_model": width,
        "init_std": 0.3,
        "scale_embedding": True,
        "max_position_embeddings": 128,
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "forced_eos_token_id": None,
    }


def _marian(family, folder, texts, width):
    separate = family == "marian-separate"
    source = [piece for piece, _ in train_sentencepiece(folder, "s", texts[0::2], size=150)[3:]]
    target = [piece for piece, _ in train_sentencepiece(folder, "t", texts[1::2], size=150)[3:]]
    lists = [source, target[::-1]] if separate else [[*source, *target, ">>deu<<", ">>fra<<"]] * 2
    for name, pieces in zip(("s.json", "t.json"), lists, strict=True):
        ordered = dict.fromkeys(["</s>", "<unk>", *pieces, "<pad>"])
        (folder / name).write_text(json.dumps({piece: i for i, piece in enumerate(ordered)}))
    tokenizer = transformers.MarianTokenizer(
        *(str(folder / name) for name in ("s.model", "t.model", "s.json")),
        target_vocab_file=str(folder / "t.json") if separate else None,
        separate_vocabs=separate,
        source_lang="en",
        target_lang="de" if separate else "mul",
    )
    config = transformers.MarianConfig(
        vocab_size=len(ordered),
        decoder_vocab_size=len(ordered),
        share_encoder_decoder_embeddings=not separate,
        decoder_start_token_id=tokenizer.pad_token_id,
        activation_function="swish",
        **_sizes(tokenizer, width),
    )
    return tokenizer, config


def _m2m100(family, folder, texts, width):
    pieces = [piece for piece, _ in train_sentencepiece(folder, "made", texts, "bpe")[3:]]
    ids = {piece: i for i, piece in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces])}
    if family == "nllb":
        merges = [
            (piece[:cut], piece[cut:])
            for piece in pieces
            for cut in range(1, len(piece))
            if piece[:cut] in ids and piece[cut:] in ids
        ]
        tokenizer = transformers.NllbTokenizer(vocab=ids, merges=merges)
    else:
        (folder / "made.json").write_text(json.dumps(ids))
        tokenizer = transformers.M2M100Tokenizer(
            str(folder / "made.json"), str(folder / "made.model")
        )
    size = len(ids) + 210
    return tokenizer, transformers.M2M100Config(vocab_size=size, **_sizes(tokenizer, width))


def _mbart(family, folder, texts, width):
    special = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")]
    kind = transformers.MBartTokenizer if family == "mbart" else transformers.MBart50Tokenizer
    tokenizer = kind(vocab=[*special, *train_sentencepiece(folder, "made", texts)[3:]])
    return tokenizer, transformers.MBartConfig(
        vocab_size=len(tokenizer), **_sizes(tokenizer, width)
    )


_MAKERS = {
    **{"t5": _t5, "mt5": _t5, "marian": _marian, "m2m100": _m2m100, "nllb": _m2m100},
    **{"mbart": _mbart, "mbart50": _mbart},
}


def _each_turn(user, assistant, start=""):
    """A chat template, from what stands around a turn's {}."""
    turns = [turn.replace("{}", "{{ turn.content | trim }}") for turn in (user, assistant)]
    return (
        start + "{% for turn in messages %}{% if turn.role == 'assistant' %}" + turns[1]
        + "{% else %}" + turns[0] + "{% endif %}{% endfor %}"
    ).replace("\n", "{{ '\\n' }}")  # fmt: skip


_NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
_CHATML = _each_turn(*["<|im_start|>{{ turn.role }}\n{}<|im_end|>\n"] * 2)
_HEADED = "<|start_header_id|>{{ turn.role }}<|end_header_id|>\n\n{}<|eot_id|>"
_GEMMA = (
    ["<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>"],
    _each_turn(
        *(f"<start_of_turn>{role}\n{{}}<end_of_turn>\n" for role in ("user", "model")),
        _NO_SYSTEM + "<bos>",
    ),
)
CHAT_FAMILIES = {
    # Whether its vocabulary is of bytes; its special tokens, from the end of text on; its template.
    "llama": (
        True,
        ["<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
        _each_turn(_HEADED, _HEADED, "{{ strftime_now('%d %b %Y') }}"),
    ),
    "qwen3": (True, ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], _CHATML),
    "gemma2": (False, *_GEMMA),
    "gemma3_text": (False, *_GEMMA),
    # Its [INST] is no token.
    "mistral": (
        False,
        ["</s>", "<s>"],
        _each_turn(" [INST] {} [/INST]", " {}</s>", _NO_SYSTEM + "<s>"),
    ),
}


def make_chat_model(family, folder, like=None, **settings):
    """A model of the type `family`, with the tokenizer and template of the family `like`."""
    is_byte_level, special, template = CHAT_FAMILIES[like or family]
    texts = [text for pair in demo_pairs()[:600] for text in pair]
    backend = (_byte_level if is_byte_level else _byte_fallback)(texts, special)
    tokenizer = transformers.TokenizersBackend(
        tokenizer_object=backend, eos_token=special[0], chat_template=template
    )
    tokenizer.add_tokens(["<think>"])
    sizes = {"hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 2, "head_dim": 8}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024}
    sizes |= {"initializer_range": 0.3, "bos_token_id": None, "pad_token_id": None}
    if family.startswith(("gemma", "mistral")):
        sizes |= {"sliding_window": 20}
    if family.startswith("gemma"):
        sizes |= {"layer_types": ["sliding_attention", "full_attention"]}
    if family == "gemma2":
        sizes |= {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 8.0}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer) + 5, eos_token_id=0, **sizes | settings
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _byte_level(texts, special):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=900, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(texts, trainer)
    return backend


def _byte_fallback(texts, special):
    """As SentencePiece's BPE is converted: the bytes are ordinary pieces."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256))]
    texts = [*texts, *["[/INST] [INST]"] * 50]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=900, special_tokens=pieces, show_progress=False
    )
    backend.train_from_iterator(texts, trainer)
    content = json.loads(backend.to_str())
    del content["added_tokens"][len(special) :]
    return tokenizers.Tokenizer.from_str(json.dumps(content))
