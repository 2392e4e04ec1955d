"""Decoding time of `none` against transformers' `generate`, and of `vanilla` against `none`.

    python benchmarks/paec_speed.py STORE SOURCE [--batch-sizes 1,32] [--threads 1]

STORE must be t5-small's. The systems take turns on each batch, so all see the same load. They get
the same length-sorted batches of lines that need no splitting, and the same length limits.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import faiss
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from paec import Translator
from paec_control.text.normalising import normalise
from paec_control.text.splitting import SENTENCE_PIECES, split_sentences

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "


class Generate:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval()

    def length(self, line: str) -> int:
        return len(self.tokenizer(line).input_ids)

    def translate(self, lines: list[str]) -> list[str]:
        inputs = self.tokenizer(
            [PREFIX + line for line in lines], padding=True, return_tensors="pt"
        )
        limit = 3 * max(map(self.length, lines)) + 10
        with torch.inference_mode():
            tokens = self.model.generate(**inputs, max_new_tokens=limit, num_beams=1)
        return self.tokenizer.batch_decode(tokens, skip_special_tokens=True)


def measure(store: Path, lines: list[str], batch_size: int, generate: Generate) -> None:
    options = {"batch_size": batch_size, "exact_matches": False}
    systems = {name: Translator(store, controller=name, **options) for name in ("none", "vanilla")}
    systems["generate"] = generate
    for system in systems.values():
        system.translate(lines[:1])
    warm = {name: systems[name].stats["tokens"] for name in ("none", "vanilla")}
    seconds, outputs = defaultdict(float), defaultdict(list)
    lines = sorted(lines, key=generate.length)
    for start in range(0, len(lines), batch_size):
        for name, system in systems.items():
            began = time.perf_counter()
            outputs[name] += system.translate(lines[start : start + batch_size])
            seconds[name] += time.perf_counter() - began
    tokens = {name: systems[name].stats["tokens"] - before for name, before in warm.items()}
    pairs = zip(outputs["none"], outputs["generate"], strict=True)
    # PAEC restores the characters that generate loses as <unk>, so compare what t5-small can write.
    same = sum(writable(ours, generate) == writable(theirs, generate) for ours, theirs in pairs)
    print(
        f"| {batch_size} | {1000 * seconds['generate'] / tokens['none']:.2f} "
        f"| {1000 * seconds['none'] / tokens['none']:.2f} "
        f"| {1000 * seconds['vanilla'] / tokens['vanilla']:.2f} "
        f"| {seconds['none'] / seconds['generate']:.2f} "
        f"| {seconds['vanilla'] / seconds['none']:.2f} "
        f"| {same} of {len(lines)} |",
        flush=True,
    )


def writable(text: str, generate: Generate) -> str:
    tokens = generate.tokenizer(text).input_ids
    return generate.tokenizer.decode(tokens, skip_special_tokens=True).replace(" ", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--batch-sizes", default="1,32")
    parser.add_argument("--lines", type=int, default=256, help="an eighth of them at batch size 1")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    faiss.omp_set_num_threads(arguments.threads)
    generate = Generate()
    lines = arguments.source.read_text("utf-8").splitlines()
    single = [line for line in lines if len(split_sentences(normalise(line), "en")) == 1]
    lines = [line for line in single if generate.length(line) <= SENTENCE_PIECES][: arguments.lines]
    print(
        "| Batch | generate, ms/token | none | vanilla | none ÷ generate | vanilla ÷ none | Same |"
    )
    print("|---" * 7 + "|")
    for batch_size in map(int, arguments.batch_sizes.split(",")):
        measure(arguments.store, lines[::8] if batch_size == 1 else lines, batch_size, generate)


if __name__ == "__main__":
    main()
