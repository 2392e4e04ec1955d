"""Decoding time of each system, as a ratio to the first.

    python benchmarks/paec_speed.py STORE SOURCE REFERENCE [--systems none,auto] [--beams 1,4]

STORE must be t5-small's. The systems take turns on each batch, so all see the same load, and a
ratio is the median over the repeats. All get the same length-sorted batches of lines that need no
splitting, and none may use an exact match. With --whole, a turn is all of the lines, as for a file,
and each system forms its own batches. Every repeat has new translators, whose caches are empty.

A system is a controller, with ":int8" if wanted; "exact", which is vanilla with exact search;
"generate", transformers' own; or "ct2" and "ct2:int8", for which: pip install ctranslate2.
"""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import sacrebleu
import torch
from paec_stores import MODEL, lines_of
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from paec import Translator
from paec_control.text.normal_forms import normalise
from paec_control.text.sentences import SENTENCE_PIECES, split_sentences

PREFIX = "translate English to German: "
SYSTEMS = "none,auto,auto:int8,vanilla,exact,generate,ct2,ct2:int8"
WARM_UP = [
    "The Council shall meet on 3 May 2004.",
    "Article 7 is amended, and its annex is deleted.",
]
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
TOKENIZER = AutoTokenizer.from_pretrained(MODEL)
System = Callable[[list[str]], list[str]]


def length(line: str) -> int:
    return len(TOKENIZER(line).input_ids)


def batches(lines: list[str], size: int) -> list[list[str]]:
    return [lines[start : start + size] for start in range(0, len(lines), size)]


def limit(lines: list[str]) -> int:
    return 3 * max(map(length, lines)) + 10


def generate(batch_size: int, beam: int) -> System:
    model = AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval()

    @torch.inference_mode()
    def translate(lines: list[str]) -> list[str]:
        inputs = TOKENIZER([PREFIX + line for line in lines], padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=limit(lines), num_beams=beam)
        return TOKENIZER.batch_decode(tokens, skip_special_tokens=True)

    return lambda lines: [text for batch in batches(lines, batch_size) for text in translate(batch)]


@functools.cache
def converted(precision: str) -> Any:
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(folder, force=True)
        threads = torch.get_num_threads()
        return ctranslate2.Translator(folder, compute_type=precision, intra_threads=threads)


def ctranslate2(batch_size: int, beam: int, precision: str) -> System:
    model = converted(precision)

    def translate(lines: list[str]) -> list[str]:
        pieces = [[*TOKENIZER.tokenize(PREFIX + line), "</s>"] for line in lines]
        results = model.translate_batch(
            pieces, beam_size=beam, max_batch_size=batch_size, max_decoding_length=limit(lines)
        )
        tokens = [TOKENIZER.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return TOKENIZER.batch_decode(tokens, skip_special_tokens=True)

    return translate


def system(title: str, store: Path, batch_size: int, beam: int) -> System:
    name, _, precision = title.partition(":")
    precision = precision or "float32"
    if name == "generate":
        return generate(batch_size, beam)
    if name == "ct2":
        return ctranslate2(batch_size, beam, precision)
    choice = (
        {"controller": "vanilla", "index": "exact"} if name == "exact" else {"controller": name}
    )
    options = {"batch_size": batch_size, "beam": beam, "precision": precision}
    return Translator(store, exact_matches=False, **choice, **options).translate


def measure(arguments: argparse.Namespace, pairs: list, batch_size: int, beam: int) -> None:
    names, clock = arguments.systems.split(","), CLOCKS[arguments.clock]
    lines, references = zip(*sorted(pairs, key=lambda pair: length(pair[0])), strict=True)
    seconds = {name: [0.0] * arguments.repeats for name in names}
    outputs: dict[str, list[str]] = {name: [] for name in names}
    for repeat in range(arguments.repeats):
        systems = {name: system(name, arguments.store, batch_size, beam) for name in names}
        for translate in systems.values():
            translate(WARM_UP)
        for turn in batches(list(lines), len(lines) if arguments.whole else batch_size):
            for name, translate in systems.items():
                began = clock()
                found = translate(turn)
                seconds[name][repeat] += clock() - began
                outputs[name] += [] if repeat else found
    for name in names:
        ratios = [own / first for own, first in zip(seconds[name], seconds[names[0]], strict=True)]
        per_token = 1000 * statistics.median(seconds[name]) / sum(map(length, outputs[name]))
        bleu = sacrebleu.corpus_bleu(outputs[name], [references], force=True).score
        print(
            f"| {batch_size} | {beam} | {name} | {per_token:.2f} "
            f"| {statistics.median(ratios):.2f} | {bleu:.2f} |",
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
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu, on a busy machine")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    faiss.omp_set_num_threads(arguments.threads)
    pairs = [
        (line, reference)
        for line, reference in zip(*map(lines_of, arguments.test), strict=True)
        if len(split_sentences(normalise(line), "en")) == 1 and length(line) <= SENTENCE_PIECES
    ]
    pairs = pairs[:: max(len(pairs) // arguments.lines, 1)][: arguments.lines]
    print("| Batch | Beam | System | ms a token | Time ÷ the first | BLEU |\n" + "|---" * 6 + "|")
    for beam in map(int, arguments.beams.split(",")):
        for size in map(int, arguments.batch_sizes.split(",")):
            measure(arguments, pairs[::4] if size == 1 else pairs, size, beam)


if __name__ == "__main__":
    main()
