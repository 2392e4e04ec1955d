"""Decoding time of each system, as a ratio to `none`.

    python benchmarks/paec_speed.py STORE SOURCE REFERENCE [--systems auto,generate] [--beams 1,4]

STORE must be t5-small's. The systems take turns on each batch, so all see the same load, and a
ratio is the median over the repeats. All get the same length-sorted batches of lines that need no
splitting, and none may use an exact match.

A system is a controller, with ":int8" if wanted; "exact", which is vanilla with exact search;
"generate", transformers' own; or "ct2" and "ct2:int8", for which: pip install ctranslate2.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import faiss
import sacrebleu
import torch
from paec_stores import MODEL, lines_of
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from paec import Translator
from paec_control.text.normal_forms import normalise
from paec_control.text.sentences import SENTENCE_PIECES, split_sentences

PREFIX = "translate English to German: "
SYSTEMS = "auto,auto:int8,vanilla,exact,generate,ct2,ct2:int8"
TOKENIZER = AutoTokenizer.from_pretrained(MODEL)
System = Callable[[list[str]], list[str]]


def length(line: str) -> int:
    return len(TOKENIZER(line).input_ids)


def limit(lines: list[str]) -> int:
    return 3 * max(map(length, lines)) + 10


def generate(beam: int) -> System:
    model = AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval()

    @torch.inference_mode()
    def translate(lines: list[str]) -> list[str]:
        inputs = TOKENIZER([PREFIX + line for line in lines], padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=limit(lines), num_beams=beam)
        return TOKENIZER.batch_decode(tokens, skip_special_tokens=True)

    return translate


def ctranslate2(beam: int, precision: str) -> System:
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(folder, force=True)
        threads = torch.get_num_threads()
        model = ctranslate2.Translator(folder, compute_type=precision, intra_threads=threads)

    def translate(lines: list[str]) -> list[str]:
        pieces = [[*TOKENIZER.tokenize(PREFIX + line), "</s>"] for line in lines]
        results = model.translate_batch(pieces, beam_size=beam, max_decoding_length=limit(lines))
        tokens = [TOKENIZER.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return TOKENIZER.batch_decode(tokens, skip_special_tokens=True)

    return translate


def system(title: str, store: Path, batch_size: int, beam: int) -> System:
    name, _, precision = title.partition(":")
    precision = precision or "float32"
    if name == "generate":
        return generate(beam)
    if name == "ct2":
        return ctranslate2(beam, precision)
    choice = (
        {"controller": "vanilla", "index": "exact"} if name == "exact" else {"controller": name}
    )
    options = {"batch_size": batch_size, "beam": beam, "precision": precision}
    return Translator(store, exact_matches=False, **choice, **options).translate


def measure(arguments: argparse.Namespace, pairs: list, batch_size: int, beam: int) -> None:
    names = ["none", *arguments.systems.split(",")]
    systems = {name: system(name, arguments.store, batch_size, beam) for name in names}
    lines, references = zip(*sorted(pairs, key=lambda pair: length(pair[0])), strict=True)
    for translate in systems.values():
        translate([lines[0]])
    seconds = {name: [0.0] * arguments.repeats for name in names}
    outputs: dict[str, list[str]] = {name: [] for name in names}
    for repeat, start in itertools.product(
        range(arguments.repeats), range(0, len(lines), batch_size)
    ):
        for name, translate in systems.items():
            began = time.perf_counter()
            found = translate(list(lines[start : start + batch_size]))
            seconds[name][repeat] += time.perf_counter() - began
            outputs[name] += [] if repeat else found
    for name in names:
        ratios = [ours / plain for ours, plain in zip(seconds[name], seconds["none"], strict=True)]
        per_token = 1000 * statistics.median(seconds[name]) / sum(map(length, outputs[name]))
        bleu = sacrebleu.corpus_bleu(outputs[name], [references], force=True).score
        print(
            f"| {batch_size} | {beam} | {name} | {per_token:.2f} "
            f"| {statistics.median(ratios):.2f} | {bleu:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("test", type=Path, nargs=2)
    parser.add_argument("--systems", default=SYSTEMS)
    parser.add_argument("--batch-sizes", default="1,32")
    parser.add_argument("--beams", default="1,4")
    parser.add_argument("--lines", type=int, default=128, help="a quarter of them at batch size 1")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    faiss.omp_set_num_threads(arguments.threads)
    pairs = [
        (line, reference)
        for line, reference in zip(*map(lines_of, arguments.test), strict=True)
        if len(split_sentences(normalise(line), "en")) == 1 and length(line) <= SENTENCE_PIECES
    ]
    pairs = pairs[:: max(len(pairs) // arguments.lines, 1)][: arguments.lines]
    print("| Batch | Beam | System | ms a token | Time ÷ none | BLEU |\n" + "|---" * 6 + "|")
    for beam in map(int, arguments.beams.split(",")):
        for size in map(int, arguments.batch_sizes.split(",")):
            measure(arguments, pairs[::4] if size == 1 else pairs, size, beam)


if __name__ == "__main__":
    main()
