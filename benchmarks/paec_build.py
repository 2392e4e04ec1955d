"""The time and memory of a build up to its index, against the model's bare forward passes.

    python benchmarks/paec_build.py SOURCE TARGET [--pairs 400]

The bare passes are transformers' encoder and decoder, with no output layer, on the same
length-sorted batches, already tokenised. Memory is traced while a small model keys the text
over and over, to a size that would take t5-small an hour. Linux only.
"""

import argparse
import itertools
import re
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer, T5Config, T5ForConditionalGeneration

from paec_control.building import begin_store
from paec_control.formats.pairs import read_pair
from paec_control.models.batches import length_sorted_batches
from paec_control.models.huggingface import TransformersHost
from paec_control.store.additions import add_to_build
from paec_control.store.backfill import fill_keys, local_keyer
from paec_control.store.intake import Delivery, Intake
from paec_control.store.keys import BATCH_TOKENS
from paec_control.store.segments import SegmentDatabase
from paec_control.types import ModelSpec

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "


def key(segments, host) -> tuple[float, int]:
    """Seconds to read, store, tokenise, key and write; and the number of entries."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        database = SegmentDatabase.create(Path(folder))
        intake = Intake(database, [Delivery(segments)], "the benchmark")
        add_to_build(intake, database.folder)
        begin_store(database, host, ModelSpec(MODEL, "transformers", "en", "de"))
        fill_keys(database, host, local_keyer(host))
        return time.perf_counter() - began, database.manifest().entries


def bare_passes(segments) -> float:
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()
    sources = tokenizer([PREFIX + segment.source for segment in segments]).input_ids
    targets = tokenizer([segment.target for segment in segments]).input_ids
    lengths = [max(len(s), len(t)) for s, t in zip(sources, targets, strict=True)]
    seconds = 0.0
    for batch in length_sorted_batches(lengths, max_tokens=BATCH_TOKENS):
        source, target = (
            tokenizer.pad({"input_ids": [side[i] for i in batch]}, return_tensors="pt")
            for side in (sources, targets)
        )
        began = time.perf_counter()
        with torch.inference_mode():
            model(**source, decoder_input_ids=target.input_ids, use_cache=False)
        seconds += time.perf_counter() - began
    return seconds


def peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def trace_memory(segments) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"d_model": 64, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 1}
        config = T5Config(**sizes, decoder_start_token_id=0)
        T5ForConditionalGeneration(config).save_pretrained(folder)
        AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
        host = TransformersHost(
            ModelSpec(folder, "transformers", "en", "de", options={"prefix": ""})
        )
    for count in (8192, 16_384, 65_536):
        copies = enumerate(itertools.islice(itertools.cycle(segments), count))
        _, entries = key((s._replace(source=f"{n} {s.source}") for n, s in copies), host)
        print(f"{entries:,} entries: peak memory {peak_megabytes():.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--pairs", type=int, default=400, help="how many to time")
    arguments = parser.parse_args()
    segments = list(read_pair(arguments.source, arguments.target))
    trace_memory(segments)  # first, while the peak is still its own
    segments = segments[:: max(len(segments) // arguments.pairs, 1)][: arguments.pairs]
    seconds, entries = key(segments, TransformersHost(ModelSpec(MODEL, "transformers", "en", "de")))
    bare = bare_passes(segments)
    print(f"{entries:,} entries: {seconds:.1f} s, bare {bare:.1f} s, ratio {seconds / bare:.2f}")


if __name__ == "__main__":
    main()
