"""What a GPU gains over this machine's processor, in both halves. `make gpu` runs it.

    PYTHONPATH=tests/support python benchmarks/gpu.py [--model NAME] [--device cuda]

By default the model has t5-small's shape and random weights, so nothing is downloaded. The memory
is the demo's. Each figure follows a run to warm up, and the short ones are the best of three.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers
from helpers import demo_pairs
from tiny_models import make_model

from esm_sim.cli import main as esm
from paec import build_store
from paec._hosts import host_of
from paec_control.controllers.examples import examples_from
from paec_control.controllers.registry import make_controller
from paec_control.decoding.retrieval import Retrieval
from paec_control.store.store import Store

T5_SMALL = {"vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_heads": 8}
LAYERS, SOURCE_TOKENS = 6, 8
Timings = Iterator[tuple[str, float]]


def milliseconds(work: Callable[[], int], runs: int = 3) -> float:
    """For each of the things that `work` says it did. It must bring its result to the CPU."""
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        count = work()
        times.append(1000 * (time.perf_counter() - start) / count)
    return min(times)


def random_model(folder: Path) -> Path:
    config = transformers.AutoConfig.from_pretrained(make_model("t5", folder))
    config.update(T5_SMALL | {"num_layers": LAYERS, "num_decoder_layers": LAYERS})
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    return folder


def paec_timings(path: Path, device: str) -> Timings:
    with contextlib.closing(Store.open(path)) as store:
        host = host_of(store, device=device)
        sources, targets, _ = zip(*examples_from(store, host, None, 256), strict=True)
        sources = [source[:SOURCE_TOKENS] for source in sources]
        targets = [target[: 2 * SOURCE_TOKENS] for target in targets]
        yield "Keying, a token", milliseconds(lambda: len(host.teacher_force(sources, targets)[0]))
        queries = store.shard.keys(store.shard.sample_rows(32))
        yield "Search, a query of 32", milliseconds(lambda: len(store.search(queries, 16).tokens))
        for name in ("none", "auto"):
            retrieval = Retrieval(store, make_controller(path, name), host)
            for size in (1, 32, 256):

                def decode(batch=sources[:size], retrieval=retrieval) -> int:
                    outputs = host.decode(batch, retrieval.step(batch), 1)
                    return sum(len(output) + 1 for output in outputs)

                yield (
                    f"`{name}`, a token, batch {size}",
                    milliseconds(decode, 3 if size < 99 else 1),
                )


def esm_timings(device: str) -> Timings:
    def evaluate(episodes: int) -> float:
        options = f"--episodes={episodes}", "--seeds=1", "--latency-steps=0", "--methods=esm"
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            assert esm(["evaluate", "navigation", *options, f"--device={device}"]) == 0
        return 1000 * (time.perf_counter() - start) / episodes

    evaluate(1)
    yield "`esm evaluate navigation`, an episode of 100", evaluate(100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="one that translates English to German")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        store, model = Path(name) / "store", arguments.model or random_model(Path(name) / "model")
        languages = {"source_language": "en", "target_language": "de"}
        build_store(store, demo_pairs(), model=model, device=arguments.device, **languages)
        print(f"| ms | CPU, {torch.get_num_threads()} threads | {arguments.device} | Speed-up |")
        timings = ([*paec_timings(store, d), *esm_timings(d)] for d in ("cpu", arguments.device))
        for (work, here), (_, there) in zip(*timings, strict=True):
            print(f"| {work} | {here:.3g} | {there:.3g} | {here / there:.2g} |")


if __name__ == "__main__":
    main()
