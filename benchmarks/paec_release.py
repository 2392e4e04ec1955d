"""A product's old release is the memory, and what the next one added is the job.

    python benchmarks/paec_release.py RELEASE WORK [--split dev] [--systems none,auto]

RELEASE holds memory.po, dev.po and test.po, and its name ends with the target language. Results
are kept in WORK, so a stopped run goes on. Times are CPU seconds. `shipped` is `auto` with
the weights that ship with PAEC, not tuned on this store.
"""

import argparse
import json
import resource
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import polib
from paec_fine_tuning import epochs, pipeline_with
from paec_stores import MODEL, paec
from rapidfuzz import fuzz, process
from sacrebleu.metrics import BLEU, CHRF

from paec._hosts import host_of
from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.auto.networks import Networks, unit_of_shard
from paec_control.controllers.registry import make_controller
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store
from paec_control.types import Unit

SYSTEMS = "none,fuzzy match,vanilla,adaptive,fine-tuned,shipped,auto"
BAD_CHRF, HARM = 40, 20
EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16)
"""Those of fine-tuning that are scored on dev."""


def pairs_of(path: Path) -> list[tuple[str, str]]:
    return [(entry.msgid, entry.msgstr) for entry in polib.pofile(str(path)) if entry.msgstr]


def kept(path: Path, make: Callable[[], object]):
    if not path.exists():
        path.write_text(json.dumps(make(), ensure_ascii=False, indent=1), "utf-8")
    return json.loads(path.read_text("utf-8"))


def seconds_of(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    paec(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def decoded(pipeline: TextPipeline, sources: Sequence[str]) -> dict:
    """A failed segment counts with the text that `paec translate` gives for it."""
    pipeline.translate_units([Unit("One sentence to warm up, which is not timed.")])
    start = time.process_time()
    found = pipeline.translate_units([Unit(source) for source in sources])
    return {"texts": [each.text for each in found], "seconds": time.process_time() - start}


class Release:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._options, self.folder = arguments, arguments.release
        self.work = arguments.work / self.folder.name
        self.work.mkdir(parents=True, exist_ok=True)
        self.store, self._device = self.work / "store", ("--device", arguments.device)
        languages = "--from", "en", "--to", self.folder.name.rpartition("-")[2]
        command = "build", self.store, self.folder / "memory.po", "--model", MODEL, *languages
        self._build = kept(self.work / "build.json", lambda: seconds_of(*command, *self._device))

    def result(self, system: str, split: str) -> dict:
        sources = [source for source, _ in pairs_of(self.folder / f"{split}.po")]
        return kept(self.work / f"{system}.{split}.json", lambda: self._run(system, sources))

    def fine_tuned(self, store: Store, rate: float) -> list[dict]:
        """The scores on dev, until two in a row are no better. The best weights are kept. Their
        set-up time is that of their own training, without the search for them."""

        def train() -> list[dict]:
            sources, references = zip(*pairs_of(self.folder / "dev.po"), strict=True)
            runs, latest = [], self.work / f"latest-{rate}"
            for number, seconds in enumerate(epochs(store, rate, latest), 1):
                if number not in EPOCHS:
                    continue
                texts = self._decoded_by(latest, store, sources)["texts"]
                score = CHRF().corpus_score(texts, [references]).score
                runs.append({"rate": rate, "epochs": number, "dev chrF": score, "set-up": seconds})
                print(runs[-1], flush=True)
                best = max(runs, key=lambda run: run["dev chrF"])
                if best is runs[-1]:
                    shutil.copytree(latest, self._model(rate), dirs_exist_ok=True)
                if best not in runs[-2:] or number == EPOCHS[-1]:
                    break
            return runs

        return kept(self.work / f"fine-tuning-{rate}.json", train)

    def _run(self, system: str, sources: list[str]) -> dict:
        if system == "fuzzy match":
            memory, start = dict(pairs_of(self.folder / "memory.po")), time.process_time()
            stored = list(memory)
            best = (process.extractOne(source, stored, scorer=fuzz.ratio) for source in sources)
            texts = [memory[match[0]] for match in best]
            return {"texts": texts, "seconds": time.process_time() - start, "set-up": 0}
        with closing(Store.open(self.store)) as store:
            host = host_of(store, device=self._options.device)
            if system == "fine-tuned":
                rates = map(float, self._options.rates.split(","))
                runs = [run for rate in rates for run in self.fine_tuned(store, rate)]
                best = max(runs, key=lambda run: run["dev chrF"])
                return best | self._decoded_by(self._model(best["rate"]), store, sources)
            set_up = 0 if system == "none" else self._build
            if system in ("adaptive", "paec"):
                command = "train", self.store, "--controller", system, *self._device
                set_up += kept(self.work / f"{system}.json", lambda: seconds_of(*command))
            controller = make_controller(self.store, "auto" if system == "shipped" else system)
            if system == "shipped":
                unit = unit_of_shard(store.shard)
                controller = Auto(controller.settings, Networks.shipped(unit))
            pipeline = TextPipeline(store, host, controller, batch_size=self._options.batch_size)
            return decoded(pipeline, sources) | {"set-up": set_up}

    def _decoded_by(self, model: Path, store: Store, sources: Sequence[str]) -> dict:
        return decoded(pipeline_with(store, model, self._options.batch_size), sources)

    def _model(self, rate: float) -> Path:
        return self.work / f"model-{rate}"


def row(system: str, result: dict, alone: dict, references: list[str]) -> str:
    def by_line(texts: list[str]) -> np.ndarray:
        pairs = zip(texts, references, strict=True)
        return np.array([CHRF().sentence_score(text, [right]).score for text, right in pairs])

    texts, scores = result["texts"], by_line(result["texts"])
    if "rate" in result:
        system += f", rate {result['rate']}, {result['epochs']} epochs"
    cells = [
        system,
        f"{CHRF().corpus_score(texts, [references]).score:.1f}",
        f"{BLEU().corpus_score(texts, [references]).score:.1f}",
        sum(map(str.__eq__, texts, references)),
        f"{100 * np.mean(scores < BAD_CHRF):.1f}",
        f"{100 * np.mean(scores <= by_line(alone['texts']) - HARM):.1f}",
        f"{result['set-up'] / 60:.1f}",
        f"{result['seconds'] / alone['seconds']:.2f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--systems", default=SYSTEMS)
    parser.add_argument("--rates", default="5e-4,1e-3,2e-3", help="to try for fine-tuning")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int, default=32)
    arguments = parser.parse_args()
    release = Release(arguments)
    references = [target for _, target in pairs_of(arguments.release / f"{arguments.split}.po")]
    alone = release.result("none", arguments.split)
    print("| System | chrF | BLEU | Equal | Bad, % | Harmed, % | Set-up, min | Time |")
    for system in arguments.systems.split(","):
        print(row(system, release.result(system, arguments.split), alone, references), flush=True)


if __name__ == "__main__":
    main()
