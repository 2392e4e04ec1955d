"""Tiny Hugging Face models of every supported family, with random weights and real tokenizers."""

import json

import sentencepiece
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
